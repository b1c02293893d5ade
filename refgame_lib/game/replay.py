"""Restoration of an agent's state at any exchange of a stored game."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

import pandas as pd

from refgame_lib.agents.protocol import Agent, Image, Outcome
from refgame_lib.game.copying import copy_agent
from refgame_lib.game.loop import start_game

A = TypeVar("A", bound=Agent)


def replay_games(agent: A, rows: pd.DataFrame, images: Mapping[Any, Image]) -> Iterator[tuple[A, Any, Outcome]]:
    """Make a fresh copy of `agent` observe `rows`, the exchanges of one task. `images` maps their ids to images.

    Yields:
        The copy as it was just before an exchange, that exchange's row, and its outcome.
    """
    agent = copy_agent(agent)
    agent.start_domain()
    for row in rows.sort_values(["position", "step"]).itertuples():
        if row.step == 1:
            start_game(agent, [images[image] for image in row.images], ("replay", row.context), 0)
        outcome = Outcome(row.listener, images[row.target], row.caption, images[row.choice])
        yield agent, row, outcome
        agent.observe(outcome)


def restore_agent(agent: A, rows: pd.DataFrame, images: Mapping[Any, Image], position: int, step: int) -> A:
    """Return `agent` as it was just before `step` of the context at `position`. See `replay_games` for the rest."""
    return next(
        state for state, row, _ in replay_games(agent, rows, images) if (row.position, row.step) == (position, step)
    )
