"""Tabular learners. Each holds a speaker (A-bot) and a listener (Q-bot), vectorised over independent runs."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from refgame_lib.emergent.games import Game

INITIAL_EPSILON = 0.1
Q_LEARNING_RATE = 0.1
REINFORCE_LEARNING_RATE = 0.3
MIN_TOKEN_WEIGHT = 1e-9  # keeps a token's probability positive when its expected utility is 0


@cache
def _get_upper_triangular_ones(size: int) -> np.ndarray:
    return np.triu(np.ones((size, size)))


def _accumulate_rows(weights: np.ndarray) -> np.ndarray:
    # Equals weights.cumsum(1). On rows this short, a matrix product is several times faster than cumsum or sum.
    return weights @ _get_upper_triangular_ones(weights.shape[1])


def normalise_rows(weights: np.ndarray) -> np.ndarray:
    """Return the non-negative `weights`, shape [row, action], scaled so that each row sums to 1."""
    return weights / _accumulate_rows(weights)[:, -1:]


def sample_actions(probabilities: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Sample one action per row by inverse transform sampling.

    Args:
        probabilities: Action probabilities, shape [row, action].
        noise: Uniform samples in [0, 1), shape [row].

    Returns:
        Action indices, shape [row].
    """
    return (_accumulate_rows(probabilities) > noise[:, None]).argmax(1)


def select_argmax(scores: np.ndarray) -> np.ndarray:
    """Return the index of the first maximum in each row of `scores`, shape [row, action].

    Scores within 1e-12 of the maximum are ties, so rounding error, which varies with the row count, has no effect.
    """
    return (scores >= scores.max(1, keepdims=True) - 1e-12).argmax(1)


class ActionTable:
    """The action values or probabilities of every run.

    Attributes:
        entries: Shape [run, state, action]. The constructor's argument.
        rows: A view of `entries`, shape [run * state, action].
        row_offsets: Index into `rows` of each run's state 0, shape [run].
    """

    def __init__(self, entries: np.ndarray) -> None:
        run_count, state_count, action_count = entries.shape
        self.rows = entries.reshape(run_count * state_count, action_count)
        self.entries = self.rows.reshape(entries.shape)
        self.row_offsets = np.arange(run_count) * state_count


class Decision(NamedTuple):
    """One action in each run, with the data that its update needs.

    Attributes:
        table: The table that the action was selected from.
        row_index: Indices into `table.rows`, shape [run].
        scores: Action values or probabilities after pragmatic weighting, shape [run, action].
        action: The selected action indices, shape [run].
    """

    table: ActionTable
    row_index: np.ndarray
    scores: np.ndarray
    action: np.ndarray


class Episode(NamedTuple):
    """One episode in each run.

    Attributes:
        first_token: The speaker's first decision.
        second_token: The speaker's second decision. Computed in every run, but sent and updated only where `is_pair`.
        guess: The listener's decision. Its action is an index into `Game.goals`.
        is_pair: Whether the task requests both attributes, shape [run].
        reward: The utility of the guess, shape [run].
    """

    first_token: Decision
    second_token: Decision
    guess: Decision
    is_pair: np.ndarray
    reward: np.ndarray


class Learner(ABC):
    """A tabular speaker and listener for each of several independent runs.

    Args:
        game: The game to learn.
        generators: One random generator per run, used to initialise the tables.

    Attributes:
        progress: Fraction of training completed. The training loop sets it.
        first_token_table: Its state is the goal index.
        second_token_table: With V tokens, its state is goal index * V + first token.
        listener_table: Its state is u for the one-token message u, and V + u * V + v for the message (u, v).
    """

    def __init__(self, game: Game, generators: Sequence[np.random.Generator]) -> None:
        self.game = game
        self.run_indices = np.arange(len(generators))
        self.progress = 0.0
        goal_count, token_count = len(game.goals), game.vocabulary

        def create_table(action_mask: np.ndarray) -> ActionTable:
            return ActionTable(np.stack([self.initialise_entries(action_mask, generator) for generator in generators]))

        second_token_mask = ~np.eye(token_count, dtype=bool) | game.allow_repeats
        self.first_token_table = create_table(np.ones((goal_count, token_count), bool))
        self.second_token_table = create_table(np.tile(second_token_mask, (goal_count, 1)))
        self.listener_table = create_table(np.ones((token_count + token_count**2, goal_count), bool))

    def play_episode(self, cases: np.ndarray, noise: Sequence[np.ndarray | None] = (None, None, None)) -> Episode:
        """Play one episode in each run, without updating the tables.

        Args:
            cases: Indices into `game.cases`, shape [run].
            noise: Uniform samples in [0, 1) for the first token, the second token and the guess, shape [3, run].
                None selects greedily.

        Returns:
            The decisions and rewards.
        """
        token_count, goals, is_pair = self.game.vocabulary, self.game.case_goal[cases], self.game.case_is_pair[cases]
        weights = self.compute_first_token_weights(cases)
        first = self._select_action(self.first_token_table, goals, noise[0], weights)
        weights = self.compute_second_token_weights(cases, first.action, weights)
        second = self._select_action(self.second_token_table, goals * token_count + first.action, noise[1], weights)
        listener_states = np.where(is_pair, (first.action + 1) * token_count + second.action, first.action)
        guess = self._select_action(self.listener_table, listener_states, noise[2])
        return Episode(first, second, guess, is_pair, self.game.utilities[cases, guess.action])

    def _select_action(
        self, table: ActionTable, states: np.ndarray, noise: np.ndarray | None, weights: np.ndarray | None = None
    ) -> Decision:
        row_index = table.row_offsets + states
        scores = table.rows.take(row_index, axis=0)
        if weights is not None:
            scores = normalise_rows(scores * weights)
        action = select_argmax(scores) if noise is None else self.sample_training_actions(scores, noise)
        return Decision(table, row_index, scores, action)

    def compute_first_token_weights(self, cases: np.ndarray) -> np.ndarray | None:
        """Compute the factors that multiply the speaker's policy for the first token.

        Args:
            cases: Indices into `game.cases`, shape [run].

        Returns:
            Weights of shape [run, token], or None, the default, for an unweighted policy.
        """
        return None

    def compute_second_token_weights(
        self, cases: np.ndarray, first_tokens: np.ndarray, first_token_weights: np.ndarray | None
    ) -> np.ndarray | None:
        """Compute the factors that multiply the speaker's policy for the second token.

        Args:
            cases: Indices into `game.cases`, shape [run].
            first_tokens: The tokens already selected, shape [run].
            first_token_weights: The result of `compute_first_token_weights`.

        Returns:
            Weights of shape [run, token], or None for an unweighted policy. By default, `first_token_weights`.
        """
        return first_token_weights

    @abstractmethod
    def initialise_entries(self, action_mask: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        """Create one run's initial entries of a table.

        Args:
            action_mask: True for valid actions, shape [state, action].
            generator: The run's random generator.

        Returns:
            Entries of shape [state, action].
        """

    @abstractmethod
    def sample_training_actions(self, scores: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """Sample from the exploration policy.

        Args:
            scores: Action values or probabilities, shape [run, action].
            noise: Uniform samples in [0, 1), shape [run].

        Returns:
            Action indices, shape [run].
        """

    @abstractmethod
    def update_tables(self, episode: Episode) -> None:
        """Update, in place, the rows used by `episode`, the latest result of `play_episode`."""


class QLearning(Learner):
    """One-step Q-learning. Table entries are action values."""

    def initialise_entries(self, action_mask: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        """Return optimistic values in [1, 1.01) where `action_mask` is true, and -inf elsewhere."""
        return np.where(action_mask, 1 + generator.uniform(0, 0.01, action_mask.shape), -np.inf)

    def sample_training_actions(self, scores: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """Return ε-greedy actions for `scores`. ε decays linearly from `INITIAL_EPSILON` to 0 with `progress`."""
        epsilon = INITIAL_EPSILON * (1 - self.progress)
        actions = scores.argmax(1)
        (exploring_runs,) = (noise < epsilon).nonzero()
        action_mask = np.isfinite(scores.take(exploring_runs, axis=0)).astype(float)
        # Conditional on noise < epsilon, noise / epsilon is uniform in [0, 1).
        actions[exploring_runs] = sample_actions(normalise_rows(action_mask), noise[exploring_runs] / epsilon)
        return actions

    def update_tables(self, episode: Episode) -> None:
        """Move the value of each action in `episode` towards its target, by `Q_LEARNING_RATE`."""
        self._update_values(episode.guess, episode.reward, Q_LEARNING_RATE)
        self._update_values(episode.second_token, episode.reward, Q_LEARNING_RATE * episode.is_pair)
        self._update_values(episode.first_token, self._compute_first_token_target(episode), Q_LEARNING_RATE)

    def _compute_first_token_target(self, episode: Episode) -> np.ndarray:
        next_values = self.second_token_table.rows.take(episode.second_token.row_index, axis=0)
        return np.where(episode.is_pair, next_values[self.run_indices, next_values.argmax(1)], episode.reward)

    def _update_values(self, decision: Decision, target: np.ndarray, learning_rate: float | np.ndarray) -> None:
        value = decision.scores[self.run_indices, decision.action]
        decision.table.rows[decision.row_index, decision.action] = value + learning_rate * (target - value)


class MonteCarloQLearning(QLearning):
    """Q-learning whose target for the first token is the episode's reward, not the maximum second-token value."""

    def _compute_first_token_target(self, episode: Episode) -> np.ndarray:
        return episode.reward


class Reinforce(Learner):
    """REINFORCE without a baseline. Entries are softmax(logits), so adding d to a logit scales its entry by exp(d)."""

    def initialise_entries(self, action_mask: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        """Return the uniform distribution over the actions where `action_mask` is true."""
        return normalise_rows(action_mask.astype(float))

    def sample_training_actions(self, scores: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """Return actions sampled from the probabilities `scores`."""
        return sample_actions(scores, noise)

    def update_tables(self, episode: Episode) -> None:
        """Apply one policy gradient step for each decision in `episode`."""
        step_size = REINFORCE_LEARNING_RATE * episode.reward
        self._update_policy(episode.guess, step_size)
        self._update_policy(episode.second_token, step_size * episode.is_pair)
        self._update_policy(episode.first_token, step_size)

    def _update_policy(self, decision: Decision, step_size: np.ndarray) -> None:
        """Apply logits += step_size * (one_hot(action) - probabilities)."""
        logit_delta = decision.scores * -step_size[:, None]
        logit_delta[self.run_indices, decision.action] += step_size
        rows = decision.table.rows
        rows[decision.row_index] = normalise_rows(rows.take(decision.row_index, axis=0) * np.exp(logit_delta))


class PragmaticReinforce(Reinforce):
    """REINFORCE whose speaker weights each token, at both positions, by its expected utility as a one-token message."""

    def compute_first_token_weights(self, cases: np.ndarray) -> np.ndarray:
        """Return the expected utility of each one-token message, shape [run, token], for `cases`, shape [run]."""
        single_token_policy = self.listener_table.entries[:, : self.game.vocabulary]
        return self._compute_expected_utility(single_token_policy, cases)

    def _compute_expected_utility(self, listener_policy: np.ndarray, cases: np.ndarray) -> np.ndarray:
        """Return Σ_ŵ π_Q(ŵ | u) · U(ŵ), where π_Q is `listener_policy`, shape [run, token, guess]."""
        utilities = self.game.utilities.take(cases, axis=0)  # [run, guess]
        return MIN_TOKEN_WEIGHT + (listener_policy @ utilities[:, :, None])[:, :, 0]  # [run, token]


class PrefixReinforce(PragmaticReinforce):
    """An ablation of `PragmaticReinforce` that weights the second token by the expected utility of the full message."""

    def compute_second_token_weights(
        self, cases: np.ndarray, first_tokens: np.ndarray, first_token_weights: np.ndarray | None
    ) -> np.ndarray:
        """Return the expected utility of each token after `first_tokens`, shape [run, token]."""
        by_prefix = self.listener_table.entries.reshape(len(cases), -1, self.game.vocabulary, len(self.game.goals))
        return self._compute_expected_utility(by_prefix[self.run_indices, first_tokens + 1], cases)


LEARNERS = {"q": QLearning, "q_mc": MonteCarloQLearning, "reinforce": Reinforce, "pragmatic": PragmaticReinforce}
