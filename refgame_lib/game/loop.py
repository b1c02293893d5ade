"""The repeated reference game: the paper's Algorithm 2."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np

from refgame_lib.agents.protocol import Agent, FullContextSpeaker, Image, Listener, Outcome, Speaker
from refgame_lib.runtime.errors import InputError
from refgame_lib.runtime.seeds import create_rng


class Exchange(NamedTuple):
    """One caption and one choice. The fields are columns of the table of exchanges."""

    listener: str
    turn: int
    target: int | str
    choice: int | str
    caption: str
    memory: list[int | str]
    listener_probs: list[float]
    logged_values: dict[str, Any]  # more columns, from `Agent.log_values`


def play_game(
    speaker: Speaker, listeners: Mapping[str, Listener], images: Sequence[Image], turns: int, seed: object
) -> Iterator[Exchange]:
    """Yield the exchanges of one game.

    Args:
        speaker: Describes each target.
        listeners: By name. Several listeners take the turns in rotation.
        images: The context. In each turn, every image is the target once.
        turns: The number of turns.
        seed: A JSON value that determines every random draw.
    """
    tie_break_rng, shuffle_rng = create_rng(seed, "lot"), create_rng(seed, "shuffle")
    for role, agent in enumerate((speaker, *listeners.values())):
        start_game(agent, images, seed, role)
    for turn, (name, listener) in zip(range(1, turns + 1), cycle(listeners.items())):
        for target in order_targets(images, turn, seed):
            caption = validate_caption(speaker.describe(target, name))
            memory = [image.id for image in speaker.memory(target)]
            probs = ask_listener(listener, caption, images, shuffle_rng)
            choice = images[select_argmax(probs, tie_break_rng)]
            outcome = Outcome(name, target, caption, choice)
            speaker.observe(outcome)
            listener.observe(outcome)
            yield Exchange(name, turn, target.id, choice.id, caption, memory, probs, _pop_logs(speaker, listener))


def start_game(agent: Agent, images: Sequence[Image], seed: object, role: int) -> None:
    """Prepare `agent` for the game about `images` with `seed`. `role` is 0 for the speaker, from 1 for listeners."""
    vars(agent)["_game_rng"] = create_rng(seed, "agent", role)
    if isinstance(agent, FullContextSpeaker):
        agent.context = [images[index] for index in agent.rng.permutation(len(images))]
    agent.start_context()


def ask_listener(listener: Listener, caption: str, images: Sequence[Image], rng: np.random.Generator) -> list[float]:
    """Return the probabilities of `listener` for `caption`, in the order of `images`. `rng` shuffles them for it."""
    order = rng.permutation(len(images)).tolist()
    probs = validate_probabilities(listener.interpret(caption, [images[index] for index in order]), len(images))
    return [probs[order.index(index)] for index in range(len(images))]


def _pop_logs(speaker: Speaker, listener: Listener) -> dict[str, Any]:
    logs = {"speaker": vars(speaker).pop("_logged_values", {}), "listener": vars(listener).pop("_logged_values", {})}
    if "probs" in logs["listener"]:
        raise InputError("`listener_probs` is a column of every exchange; log the value under another name")
    return {f"{role}_{name}": value for role, values in logs.items() for name, value in values.items()}


def order_targets(images: Sequence[Image], turn: int, seed: object) -> list[Image]:
    """Return `images` in the order of `turn`, which depends on `seed` and not on the agents."""
    return [images[index] for index in create_rng(seed, "order", turn).permutation(len(images))]


def select_argmax(probs: Sequence[float], tie_break_rng: np.random.Generator) -> int:
    """Return the index of the highest of `probs`. `tie_break_rng` chooses among those equal to within rounding."""
    draw, highest = tie_break_rng.random(), max(probs)
    indices = [index for index, prob in enumerate(probs) if prob >= highest * (1 - 1e-5)]
    return indices[int(draw * len(indices))]


def validate_caption(caption: object) -> str:
    """Return a speaker's `caption`, or raise an `InputError` if it is not a string."""
    if not isinstance(caption, str):
        raise InputError(f"a speaker's `describe` must return a string, not {caption!r}")
    return caption


def validate_probabilities(answer: object, image_count: int) -> list[float]:
    """Return a listener's `answer` as `image_count` probabilities, or raise an `InputError`."""
    weights = np.asarray(answer, float)
    if weights.shape != (image_count,) or not (weights.min() >= 0 and 0 < weights.sum() < np.inf):
        raise InputError(f"a listener's `interpret` must return {image_count} probabilities, not {answer!r}")
    return (weights / weights.sum()).tolist()
