"""The training loop of the tabular learners, with greedy evaluation at checkpoints."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from refgame_lib.emergent.games import PAD_TOKEN, Game
from refgame_lib.emergent.learners import Learner

CHECKPOINT_COUNT = 40  # evenly spaced, in addition to the checkpoint before training


class Transcript(NamedTuple):
    """The greedy messages and guesses for every case, at each checkpoint of each run.

    Attributes:
        game: The game played.
        episodes: Number of training episodes completed, from 0 to the total, shape [checkpoint].
        messages: Tokens or `PAD_TOKEN`, shape [checkpoint, run, case, position].
        guesses: Indices into `game.goals`, shape [checkpoint, run, case].
    """

    game: Game
    episodes: np.ndarray
    messages: np.ndarray
    guesses: np.ndarray


def validate_minimum(minimum: int, **arguments: int) -> None:
    """Raise a ValueError that names the first of the keyword `arguments` whose value is less than `minimum`."""
    for name, value in arguments.items():
        if value < minimum:
            raise ValueError(f"`{name}` must be at least {minimum}, got {value}")


def _evaluate_all_cases(agents: Learner) -> tuple[np.ndarray, np.ndarray]:
    """Return the greedy messages, shape [run, case, position], and guesses, shape [run, case]."""
    episodes = [agents.play_episode(np.full_like(agents.run_indices, case)) for case in range(len(agents.game.cases))]
    first_tokens = [episode.first_token.action for episode in episodes]
    second_tokens = [np.where(episode.is_pair, episode.second_token.action, PAD_TOKEN) for episode in episodes]
    guesses = [episode.guess.action for episode in episodes]
    return np.array([first_tokens, second_tokens], np.int16).T, np.array(guesses, np.int16).T


def train(game: Game, learner: type[Learner], runs: int = 100, episodes: int = 80_000, seed: int = 0) -> Transcript:
    """Train independent runs of one learner on one game.

    Args:
        game: The game to learn.
        learner: A subclass of `Learner`.
        runs: Number of runs.
        episodes: Number of training episodes per run.
        seed: Run i uses a generator seeded with (seed, i), so its result does not depend on `runs`.

    Returns:
        The greedy evaluation at each checkpoint. The last checkpoint is the end of training.
    """
    validate_minimum(1, runs=runs, episodes=episodes)
    validate_minimum(0, seed=seed)
    generators = [np.random.default_rng([seed, run]) for run in range(runs)]
    agents = learner(game, generators)
    checkpoints = np.unique(np.linspace(0, episodes, CHECKPOINT_COUNT + 1).astype(int))
    evaluations = [_evaluate_all_cases(agents)]
    for start, stop in pairwise(checkpoints):
        # Shape [episode, 4, run]: one sample for the case and one for each of the three decisions.
        noise = np.stack([generator.random((stop - start, 4)) for generator in generators], axis=-1)
        progress = np.arange(start, stop) / episodes
        cases = game.sample_cases(noise[:, 0], progress[:, None])
        for episode_progress, episode_cases, decision_noise in zip(progress.tolist(), cases, noise[:, 1:], strict=True):
            agents.progress = episode_progress
            agents.update_tables(agents.play_episode(episode_cases, decision_noise))
        evaluations.append(_evaluate_all_cases(agents))
    messages, guesses = zip(*evaluations, strict=True)
    return Transcript(game, checkpoints, np.stack(messages), np.stack(guesses))
