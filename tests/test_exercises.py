"""Each exercise's checker accepts the notebook's solution, and explains a typical mistake."""

import re

import nbformat
import pytest

from refgame_lib import Speaker
from refgame_lib.cli.notebook_paths import choose_notebooks
from refgame_lib.exercises import EXERCISES, check_solution

# By exercise: a part of its solution, a wrong replacement, and a part of the hint that this must draw.
MISTAKES = {
    "literal_listener": ("s0 * belief[:, None]", "s0", "belief"),
    "pragmatic_speaker": ("s0 * l0**alpha", "(s0 * l0) ** alpha", "Only L0"),
    "update_belief": ("belief * s0[:, symbol]", "s0[:, symbol]", "start from the belief"),
    "beam_search": ("while live:", "while not finished:", "first caption to end"),
    "is_hidden": ('bool(words & {unknown, unknown + "s"})', 'unknown in " ".join(captions)', "whole words"),
    "choose_image": (".sum(axis=0)", ".max(axis=0)", "product"),
    "update_memory": ("memory | {choice}", "{choice}", "already there"),
    "likelihood_step": ("logits + rate", "logits - rate", "add it"),
    "paired_interval": ("ddof=1", "ddof=0", "ddof=1"),
    "compute_gap": (
        "(expert_unknown - layman_unknown) - (expert_known - layman_known)",
        "layman_known - layman_unknown",
        "both",
    ),
    "compute_crossing": (" if t != c", "", "mistakes only"),
    "count_mentions": (r"s?\b", "s?", "whole words"),
    "give_verdict": ("-smallest_effect < low and", "-smallest_effect < low < 0 and", "negligible effect first"),
    "StubbornSpeaker": ("if not outcome.correct", "if True", "repeat a caption"),
    "compute_groundedness": (".clip(min=1)).mean()", ".clip(min=1)).max()", "average"),
}


def read_exercises():
    """Return each exercise's unsolved cell and its folded solution, by name."""
    exercises = {}
    for path in choose_notebooks():
        sources = [cell.source for cell in nbformat.read(path, 4).cells]
        for source, following in zip(sources, sources[1:], strict=False):
            if match := re.search(r"exercises\.check\((\w+)\)", source):
                solution = re.match(r"<details>.*?```python\n(.*?)```", following, re.DOTALL)[1]
                exercises[match[1]] = source[: match.start()], solution
    return exercises


NOTEBOOK_EXERCISES = read_exercises()


def check_source(name, source):
    exec(source, variables := {"Speaker": Speaker})
    return check_solution(variables[name])


def test_notebooks_and_checkers_have_the_same_exercises():
    assert NOTEBOOK_EXERCISES.keys() == EXERCISES.keys() == MISTAKES.keys()


@pytest.mark.parametrize("name", EXERCISES)
def test_checker(name):
    (unsolved, solution), (part, replacement, hint) = NOTEBOOK_EXERCISES[name], MISTAKES[name]
    assert check_source(name, unsolved) == "Not solved yet."
    assert check_source(name, solution) == "Right."
    message = check_source(name, solution.replace(part, replacement))
    assert message.startswith("Not yet") and hint in message


@pytest.mark.parametrize("body", ["return None", "return 'cow'", "return [[1], [1, 2]]", "return 1 / 0"])
def test_no_answer_stops_a_notebook(body):
    for name in EXERCISES:
        assert check_source(name, f"def {name}(*arguments): {body}").startswith("Not yet")
