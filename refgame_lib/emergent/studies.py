"""The experiments, each a (game name, learner name) pair, and their result tables."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
import pandas as pd

from refgame_lib.emergent.games import GAMES, MULTITASK
from refgame_lib.emergent.learners import LEARNERS, PrefixReinforce
from refgame_lib.emergent.measures import chance, groundedness, is_compositional_message, is_correct_guess
from refgame_lib.emergent.training import Transcript, train
from refgame_lib.runtime.workers import Workers

Experiment = tuple[str, str]  # keys of ALL_GAMES and ALL_LEARNERS

ALL_GAMES = GAMES | {
    "no_curriculum": replace(MULTITASK, curriculum=False),
    "no_partial_credit": replace(MULTITASK, partial_credit=0.0),
    "exact_match": replace(MULTITASK, partial_credit=0.0, accept_pairs=False),
    # Each shape and each colour occurs in three training referents.
    "held_out": replace(MULTITASK, held_out=((0, 4), (1, 5), (2, 6), (3, 7))),
}
ALL_LEARNERS = LEARNERS | {"prefix": PrefixReinforce}
LABELS = {
    "baseline": "4x4 Baseline",
    "multitask": "4x4 Multitask",
    "q": "Q-learning",
    "q_mc": "Q-learning (MC)",
    "reinforce": "REINFORCE",
    "pragmatic": "Pragmatic REINFORCE",
}

CELLS: list[Experiment] = list(product(GAMES, LEARNERS))  # the experiments of the slides' results table
PUBLISHED_GROUNDEDNESS = dict(zip(CELLS, (0.153, 0.151, 0.150, 0.153, 0.181, 0.182, 0.188, 0.874), strict=True))
ABLATIONS = {
    "nothing removed": ("multitask", "pragmatic"),
    "no curriculum": ("no_curriculum", "pragmatic"),
    "no partial credit": ("no_partial_credit", "pragmatic"),
    "exact match only": ("exact_match", "pragmatic"),
    "scoring the whole prefix": ("multitask", "prefix"),
    "no pragmatics": ("multitask", "reinforce"),
}
HELD_OUT = {LABELS[learner]: ("held_out", learner) for learner in LEARNERS}
# The experiments that the `emergent_long` setting adds.
LONG = [experiment for experiment in (ABLATIONS | HELD_OUT).values() if experiment not in CELLS]

_ARRAY_FIELDS = ("episodes", "messages", "guesses")  # of Transcript


def train_all(
    experiments: Sequence[Experiment], runs: int = 100, episodes: int = 80_000, seed: int = 0, jobs: int = 1
) -> dict[str, np.ndarray]:
    """Train each experiment with `training.train`.

    Args:
        experiments: (game name, learner name) pairs.
        runs: Number of runs per experiment.
        episodes: Number of training episodes per run.
        seed: Non-negative random seed.
        jobs: Number of worker processes, or -1 for one per core. Does not affect the result.

    Returns:
        The arrays of each `Transcript`, keyed by 'game/learner/field' and contiguous for serialisation.
    """
    for game, learner in experiments:
        for kind, name, registry in (("game", game, ALL_GAMES), ("learner", learner, ALL_LEARNERS)):
            if name not in registry:
                raise ValueError(f"unknown {kind} {name!r} in `experiments`, expected one of {', '.join(registry)}")
    trained = Workers(jobs).map(
        [partial(train, ALL_GAMES[game], ALL_LEARNERS[learner], runs, episodes, seed) for game, learner in experiments]
    )
    return {
        f"{game}/{learner}/{field}": np.ascontiguousarray(getattr(transcript, field))
        for (game, learner), transcript in zip(experiments, trained, strict=True)
        for field in _ARRAY_FIELDS
    }


def transcripts(experiments: Iterable[Experiment], arrays: Mapping[str, np.ndarray]) -> dict[Experiment, Transcript]:
    """Rebuild transcripts from their arrays.

    Args:
        experiments: The (game name, learner name) pairs to rebuild.
        arrays: The result of `train_all`.

    Returns:
        The transcript of each experiment.
    """
    return {
        (game, learner): Transcript(ALL_GAMES[game], *(arrays[f"{game}/{learner}/{field}"] for field in _ARRAY_FIELDS))
        for game, learner in experiments
    }


def measure(trained: Mapping[Experiment, Transcript]) -> pd.DataFrame:
    """Compute the measures at every checkpoint.

    Args:
        trained: The result of `transcripts`.

    Returns:
        One row per `game`, `learner`, `episode` and `run`. `groundedness` covers all cases, `accuracy` the training
        cases, and `own_words` (the fraction of compositional messages) the two-attribute training cases.
        `held_out_own_words` and `held_out_accuracy` cover the two-attribute held-out cases. A measure that is
        undefined for a game is NaN, or absent if it is undefined for every game.
    """
    tables = []
    for (game_name, learner), (game, episodes, messages, guesses) in trained.items():
        is_correct, is_held_out = is_correct_guess(game, guesses), game.case_is_held_out
        columns = {"groundedness": groundedness(messages, game.case_referent, game.vocabulary)}
        columns["accuracy"] = is_correct[..., ~is_held_out].mean(-1)
        if game.has_single_attribute_tasks:
            is_compositional = is_compositional_message(game, messages)
            columns["own_words"] = is_compositional[..., game.case_is_pair & ~is_held_out].mean(-1)
            if game.held_out:
                columns["held_out_own_words"] = is_compositional[..., game.case_is_pair & is_held_out].mean(-1)
                columns["held_out_accuracy"] = is_correct[..., game.case_is_pair & is_held_out].mean(-1)
        levels = [[game_name], [learner], episodes, range(messages.shape[1])]
        index = pd.MultiIndex.from_product(levels, names=["game", "learner", "episode", "run"])
        tables.append(pd.DataFrame({column: values.ravel() for column, values in columns.items()}, index))
    return pd.concat(tables).reset_index()


def final(scores: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of `scores`, a result of `measure`, at the last checkpoint, without the `episode` column."""
    return scores[scores["episode"] == scores["episode"].max()].drop(columns="episode")


def results_table(scores: pd.DataFrame) -> pd.DataFrame:
    """Aggregate the last checkpoint over runs.

    Args:
        scores: The result of `measure`, for experiments in `CELLS`.

    Returns:
        One row per (game, learner): the means of `groundedness`, `accuracy` and `own_words`, and the standard
        deviation (`deviation`), chance level (`chance`) and published value (`slides`) of groundedness.
    """
    by_experiment = final(scores).groupby(["game", "learner"], sort=False)
    table = by_experiment[["groundedness", "accuracy", "own_words"]].mean()
    chance_levels = {name: chance(game) for name, game in GAMES.items()}
    table.insert(1, "deviation", by_experiment["groundedness"].std())
    table.insert(2, "chance", [chance_levels[game] for game, _ in table.index])
    table.insert(3, "slides", [PUBLISHED_GROUNDEDNESS[experiment] for experiment in table.index])
    return table


def study(scores: pd.DataFrame, conditions: Mapping[str, Experiment]) -> pd.DataFrame:
    """Select the last checkpoint of the experiments that a study compares.

    Args:
        scores: The result of `measure`.
        conditions: The experiment of each condition name, such as `ABLATIONS` or `HELD_OUT`.

    Returns:
        One row per `condition` and `run`, without the columns that are entirely NaN.
    """
    records = [(name, *experiment) for name, experiment in conditions.items()]
    condition_table = pd.DataFrame(records, columns=["condition", "game", "learner"])
    return condition_table.merge(final(scores)).dropna(axis="columns", how="all")


def study_table(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the mean over runs of each measure in `rows`, a result of `study`, indexed by condition."""
    return rows.drop(columns="run").groupby("condition", sort=False).mean(numeric_only=True)
