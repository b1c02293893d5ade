"""Checkers for the notebooks' coding exercises. Each case isolates one mistake, and its hint names that mistake."""

import copy
import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from refgame_lib.agents.protocol import Image, Outcome
from refgame_lib.runtime.errors import validate_name


class Case(NamedTuple):
    arguments: tuple
    expected: Any
    hint: str


def _get_next_symbols(table: dict[str, dict[str, float]], prefix: str) -> dict[str, float]:
    return table.get(prefix, {"$": 1.0})


def _play_script(speaker_class: type, choices: list[int]) -> list[str]:
    """Return what a speaker says of one target, as a listener makes `choices`. The target is image 0."""
    images, speaker, captions = [Image.from_features(n, np.zeros(1)) for n in range(2)], speaker_class(), []
    speaker.options = ["a cow", "a red cow", "a big red cow"]
    speaker.start_context()
    for choice in choices:
        captions.append(speaker.describe(images[0], "layman"))
        speaker.observe(Outcome("layman", images[0], captions[-1], images[choice]))
    return captions


_S0, _UNIFORM = np.array([[0.5, 0.5], [0.9, 0.1]]), np.array([0.5, 0.5])
_L0 = np.array([[5 / 14, 5 / 6], [9 / 14, 1 / 6]])
_TREE = partial(_get_next_symbols, {"": {"a": 0.6, "b": 0.4}, "a": {"x": 0.4, "y": 0.35, "z": 0.25}})
_EARLY_END = partial(_get_next_symbols, {"": {"a": 0.7, "$": 0.3}, "a": {"b": 0.9, "$": 0.1}})
EXERCISES: dict[str, list[Case]] = {
    "literal_listener": [
        Case((_S0, _UNIFORM), _L0, "The listener chooses among images, so each column must sum to 1."),
        Case(
            (_S0, np.array([0.9, 0.1])), [[5 / 6, 45 / 46], [1 / 6, 1 / 46]], "Multiply each row by its image's belief."
        ),
    ],
    "pragmatic_speaker": [
        Case(
            (_S0, _L0, 1), [[0.3, 0.7], [0.972, 0.028]], "The speaker chooses among words, so each row must sum to 1."
        ),
        Case((_S0, _L0, 0), _S0, "Only L0 is raised to the power α, so at α = 0 the speaker is literal."),
    ],
    "update_belief": [
        Case((_S0, _UNIFORM, [1]), [5 / 6, 1 / 6], "After one symbol the belief is that symbol's column of L0."),
        Case(
            (_S0, _UNIFORM, [1, 0]), [25 / 34, 9 / 34], "Each symbol must start from the belief that the last one left."
        ),
    ],
    "beam_search": [
        Case((_TREE, 1), "ax$", "With a beam of 1, take the likeliest symbol at each step, until `$`."),
        Case((_TREE, 2), "b$", "Rank prefixes by the product of all their probabilities, and keep `beam` of them."),
        Case((_EARLY_END, 2), "ab$", "The first caption to end need not be the best: go on while a prefix could win."),
    ],
    "is_hidden": [
        Case(
            (["cow", "cat"], ["a cat"], "cow"),
            True,
            "An image that shows the category is hidden, whatever its captions.",
        ),
        Case(
            ([], ["a cat", "two cows"], "cow"),
            True,
            "An image is hidden if any caption names the category, as a plural too.",
        ),
        Case((["person"], ["a cowboy"], "cow"), False, "Compare whole words: a cowboy is no cow."),
    ],
    "choose_image": [
        Case((np.log([[0.1, 0.5]]),), 1, "Return the index of the highest likelihood."),
        Case(
            (np.log([[0.9, 0.4], [0.01, 0.4]]),),
            1,
            "A caption's likelihood is a product: sum the logarithms over words.",
        ),
    ],
    "update_memory": [
        Case(({1}, 0, 2, False), {1, 2}, "After a mistake, the chosen image joins the images that are already there."),
        Case(({1}, 0, 0, False), {1}, "After a success, plain RSA keeps its memory, and the target never joins it."),
        Case(({1}, 0, 0, True), set(), "With `reset`, a success empties the memory."),
        Case(({1}, 0, 2, True), {1, 2}, "With `reset`, a mistake still adds to the memory."),
    ],
    "likelihood_step": [
        Case(
            (np.zeros(2), 0, 1.0), [0.5, -0.5], "The gradient of log p[symbol] is the one-hot vector minus p; add it."
        ),
        Case(
            (np.log([3.0, 1.0]), 1, 0.1),
            [math.log(3) - 0.075, 0.075],
            "Use the softmax of the logits, and multiply by `rate`.",
        ),
    ],
    "paired_interval": [
        Case((np.array([0.2, 0.6, 0.9]), np.array([0.1, 0.5, 0.8])), [0.1, 0.1], "Subtract within each context first."),
        Case((np.array([1.0, 0.0]), np.zeros(2)), [-0.5, 1.5], "The standard error is std(ddof=1) / sqrt(n)."),
    ],
    "compute_gap": [
        Case(
            (0.5, 0.7, 0.7, 0.7),
            0.2,
            "The deficit is the Expert minus the Layman; subtract the known one from the unknown one.",
        ),
        Case(
            (0.5, 0.7, 0.5, 0.7), 0.0, "If unknown images are harder for both listeners, there is no gap in knowledge."
        ),
    ],
    "compute_crossing": [
        Case(([0, 0, 3], [1, 2, 0]), 2 / 3, "Images 0 and 1 are unknown, and 2 and 3 are known."),
        Case(([0, 1, 2], [0, 1, 0]), 1.0, "Count mistakes only: a right answer is in neither part of the fraction."),
    ],
    "count_mentions": [
        Case(("a cow near two cows", "cow"), 2, "Count the singular and the plural."),
        Case(("a cowboy at a stop sign", "cow"), 0, "Count whole words only."),
        Case(("a cowboy at a stop sign", "stop sign"), 1, "A name can have several words."),
    ],
    "give_verdict": [
        Case((0.02, 0.1, 0.03), "holds", "An interval above zero that reaches past the smallest effect holds."),
        Case(
            (-0.1, -0.02, 0.03),
            "contradicted",
            "An interval below zero that reaches past the smallest effect contradicts.",
        ),
        Case((0.01, 0.02, 0.03), "negligible", "Test for a negligible effect first: its sign does not matter."),
        Case((-0.01, 0.1, 0.03), "unclear", "An interval that includes zero and a large effect is unclear."),
    ],
    "StubbornSpeaker": [
        Case(([0, 0],), ["a cow", "a cow"], "Start with the first option, and repeat a caption that succeeded."),
        Case(([1, 0, 0],), ["a cow", "a red cow", "a red cow"], "Move to the next option only after a failure."),
        Case(([1] * 4,), ["a cow", "a red cow", "a big red cow", "a big red cow"], "Stay at the last option."),
    ],
    "compute_groundedness": [
        Case(
            (np.array([[3, 1], [0, 2]]),),
            0.875,
            "Divide each token's largest count by its uses, then average over tokens.",
        ),
        Case((np.array([[2, 0], [0, 0]]),), 0.5, "An unused token scores 0, and still counts in the mean."),
    ],
}


def check_solution(solution: Callable) -> str:
    """Return what is wrong with `solution`, a function or class named after its exercise, or that it is right.

    It never raises for an unsolved or wrong solution, so that a batch run goes on.
    """
    validate_name("exercise", solution.__name__, EXERCISES)
    call = partial(_play_script, solution) if isinstance(solution, type) else solution
    for arguments, expected, hint in EXERCISES[solution.__name__]:
        try:
            actual = call(*copy.deepcopy(arguments))
        except NotImplementedError:
            return "Not solved yet."
        except Exception as error:  # the reader's code can fail in any way
            return f"Not yet: it raised {type(error).__name__}: {error}. {hint}"
        if not _is_close(actual, expected):
            shown = ", ".join(_format_value(value) for value in arguments if not callable(value))
            return (
                f"Not yet. {hint}\nGiven {shown}, it returned {_format_value(actual)}, not {_format_value(expected)}."
            )
    return "Right."


def check(solution: Callable) -> None:
    """Print the result of `check_solution` for `solution`."""
    print(check_solution(solution))


def _is_close(actual: Any, expected: Any) -> bool:
    if np.asarray(expected).dtype.kind not in "fi":
        return bool(np.array_equal(actual, expected))
    try:
        return np.shape(actual) == np.shape(expected) and np.allclose(actual, expected, atol=1e-6)
    except (TypeError, ValueError):
        return False


def _format_value(value: Any) -> str:
    return repr(value.round(3).tolist() if isinstance(value, np.ndarray | np.number) else value)
