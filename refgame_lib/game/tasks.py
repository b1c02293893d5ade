"""Games as tasks for workers, and their exchanges as rows."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np

from refgame_lib.agents.protocol import Image, Listener, Speaker
from refgame_lib.data.contexts import Context
from refgame_lib.game.copying import copy_agent
from refgame_lib.game.loop import Exchange, play_game
from refgame_lib.runtime.seeds import create_rng
from refgame_lib.runtime.workers import create_progress_bar


@dataclass(frozen=True)
class GameContext:
    """A context with its images' features and categories, ready to be played."""

    context: Context
    position: int  # in its domain, from 1
    images: tuple[Image, ...]  # two unknown, then two known
    categories: tuple[str, ...]


@dataclass(frozen=True)
class GameTask:
    """The games that one fresh copy of the agents plays in sequence. With library agents, it is its own cache key."""

    speaker: Speaker
    listeners: tuple[tuple[str, Listener], ...]  # with their names, in the order of their turns
    contexts: Sequence[GameContext]
    turns: int
    seed: int  # of the run
    order: int  # the index of the order of targets

    def __call__(self) -> list[list[Exchange]]:
        """Return the exchanges of each context."""
        speaker, listeners = copy_agent(self.speaker), {name: copy_agent(agent) for name, agent in self.listeners}
        for role, agent in enumerate((speaker, *listeners.values())):
            vars(agent)["_game_rng"] = create_rng(self.seed, self.order, self.contexts[0].context.id, "domain", role)
            agent.start_domain()
        return [
            list(play_game(speaker, listeners, game.images, self.turns, (self.seed, self.order, game.context.id)))
            for game in self.contexts
        ]


def group_contexts(contexts: Sequence[GameContext], by_domain: bool) -> list[list[GameContext]]:
    """Split `contexts` wherever agents are reset: after each domain if `by_domain`, and otherwise after each one."""
    return [list(group) for _, group in groupby(contexts, lambda g: g.context.domain if by_domain else g.context.id)]


def create_rows(game: GameContext, exchanges: Sequence[Sequence], labels: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Return the `exchanges` of one `game` as rows by column name. `labels` has its experiment, speaker and seed."""
    context, rows = game.context, []
    common = {**labels, "domain": context.domain, "context": context.id, "position": game.position}
    for step, exchange in enumerate(map(Exchange._make, exchanges), 1):
        row = common | exchange._asdict() | exchange.logged_values | {"step": step, "images": context.images}
        row |= {"target_known": exchange.target in context.known, "choice_known": exchange.choice in context.known}
        row["target_category"] = game.categories[context.images.index(exchange.target)]
        del row["logged_values"]
        rows.append(row | {"correct": exchange.choice == exchange.target})
    return rows


def play_user_tasks(tasks: Sequence[GameTask], label: str = "") -> list[list[list[Exchange]]]:
    """Play `tasks` in this process, with the global generators seeded for each, which users' agents may draw from."""
    import torch

    results, python_state, numpy_state = [], random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng([]), create_progress_bar(label, len(tasks)) as bar:
            for task in tasks:
                seed = int(create_rng(task.seed, task.order, task.contexts[0].context.id, "global").integers(2**32))
                for seed_generator in (random.seed, np.random.seed, torch.manual_seed):
                    seed_generator(seed)
                results.append(task())
                bar.update()
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
    return results
