"""Task & Talk (Kottur et al. 2017), with the minimal vocabulary and a memoryless A-bot.

A-bot's input is an object, and Q-bot's input is a task: an ordered pair of attributes. After two rounds of one
question token and one answer token, Q-bot guesses both values. Values are the integers 0 to 11, four per attribute.
A case is an (object, task) pair.

Two recipes train the same architecture. `published` is plain REINFORCE. `aided` is not in the paper, and needs fewer
updates: it scales up the initial weights, standardises the rewards and adapts an entropy bonus to a decaying target.
"""

from functools import partial
from itertools import permutations, product
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from refgame_lib.emergent.learners import sample_actions
from refgame_lib.emergent.measures import groundedness
from refgame_lib.emergent.training import validate_minimum
from refgame_lib.runtime.workers import Workers

OBJECTS = np.array(list(product(range(4), range(4, 8), range(8, 12))))  # [object, attribute] values
TASKS = np.array(list(permutations(range(3), 2)))  # [task, 2] attribute indices
CASE_OBJECT, CASE_TASK = np.divmod(np.arange(len(OBJECTS) * len(TASKS)), len(TASKS))  # [case] indices
CASE_GOAL = OBJECTS[CASE_OBJECT[:, None], TASKS[CASE_TASK]]  # [case, 2] values
VALUE_COUNT, QUESTION_COUNT, ANSWER_COUNT, ROUND_COUNT = 12, 3, 4, 2
UNSEEN_OBJECT_COUNT = 13  # 20% of 64
EMBEDDING_SIZE, HIDDEN_SIZE = 20, 50
BATCH_SIZE, FAILED_CASES_PER_BATCH = 1000, 800
SUCCESS_REWARD, FAILURE_REWARD = 1.0, -10.0
LEARNING_RATE, GRADIENT_CLIP_VALUE = 0.01, 5.0
EVALUATION_INTERVAL = 10  # updates; each evaluation also recomputes the failed cases
RECIPES = ("aided", "published")
AIDED_WEIGHT_GAIN = 3.0
INITIAL_ENTROPY_TARGETS = (0.8, 0.8, 0.8, 0.8, 1.3, 1.3)  # nats: question, answer, question, answer, guess, guess
INITIAL_ENTROPY_WEIGHT, ENTROPY_ADAPTATION_RATE = 0.05, 0.03


class Dialogue(NamedTuple):
    """A batch of dialogues, each of six decisions: two questions, two answers and two guesses.

    Attributes:
        questions: Q-bot's tokens, shape [case, round].
        answers: A-bot's tokens, shape [case, round].
        guesses: The values that Q-bot guesses, shape [case, 2].
        log_probability: Sum over the six decisions, shape [case].
        entropy: Policy entropy in nats, averaged over the cases, shape [decision].
    """

    questions: np.ndarray
    answers: np.ndarray
    guesses: np.ndarray
    log_probability: Tensor
    entropy: Tensor


class PrefixStates(NamedTuple):
    """Q-bot's LSTM states, computed once per distinct dialogue prefix instead of once per case.

    Attributes:
        hidden: Hidden states, shape [prefix, HIDDEN_SIZE].
        cell: Cell states, shape [prefix, HIDDEN_SIZE].
        prefix_index: Each case's row of `hidden` and `cell`, shape [case].
    """

    hidden: Tensor
    cell: Tensor
    prefix_index: np.ndarray


class AgentPair(nn.Module):
    """The networks of A-bot (attributes `a_*`) and Q-bot (attributes `q_*`)."""

    def __init__(self) -> None:
        super().__init__()
        self.a_value_embedding = nn.Embedding(VALUE_COUNT, EMBEDDING_SIZE)
        self.a_token_embedding = nn.Embedding(QUESTION_COUNT, EMBEDDING_SIZE)
        self.a_encoder = nn.LSTMCell(4 * EMBEDDING_SIZE, HIDDEN_SIZE)
        self.a_answer_head = nn.Linear(HIDDEN_SIZE, ANSWER_COUNT)
        # Rows: the answers, then the questions, then the tasks.
        self.q_token_embedding = nn.Embedding(ANSWER_COUNT + QUESTION_COUNT + len(TASKS), EMBEDDING_SIZE)
        self.q_encoder = nn.LSTMCell(EMBEDDING_SIZE, HIDDEN_SIZE)
        self.q_question_head = nn.Linear(HIDDEN_SIZE, QUESTION_COUNT)
        self.q_decoder = nn.LSTMCell(EMBEDDING_SIZE, HIDDEN_SIZE)
        self.q_guess_head = nn.Linear(HIDDEN_SIZE, VALUE_COUNT)

    def _compute_answer_logits(self) -> Tensor:
        """Return logits of shape [object * question, answer]. A-bot is memoryless, so they are its whole policy."""
        objects = self.a_value_embedding(torch.from_numpy(OBJECTS)).flatten(1).repeat_interleave(QUESTION_COUNT, 0)
        questions = self.a_token_embedding.weight.repeat(len(OBJECTS), 1)
        return self.a_answer_head(self.a_encoder(torch.cat([objects, questions], 1))[0])

    def _advance_states(self, lstm: nn.LSTMCell, states: PrefixStates, tokens: np.ndarray) -> PrefixStates:
        """Apply one step of `lstm` to `tokens`, indices into `q_token_embedding` of shape [case]."""
        token_count = self.q_token_embedding.num_embeddings
        prefix_keys, prefix_index = np.unique(states.prefix_index * token_count + tokens, return_inverse=True)
        parent_index, last_tokens = map(torch.from_numpy, np.divmod(prefix_keys, token_count))
        parent_state = states.hidden.index_select(0, parent_index), states.cell.index_select(0, parent_index)
        hidden, cell = lstm(self.q_token_embedding(last_tokens), parent_state)
        return PrefixStates(hidden, cell, prefix_index)

    def play_dialogues(self, cases: np.ndarray, generator: np.random.Generator | None = None) -> Dialogue:
        """Play one dialogue per case.

        Args:
            cases: Indices into `CASE_OBJECT` and `CASE_TASK`, shape [case].
            generator: Samples the actions. None selects them greedily.

        Returns:
            The actions, with their differentiable log-probabilities and entropies.
        """
        log_probabilities, entropies = [], []

        def select_actions(logits: Tensor, row_index: np.ndarray) -> np.ndarray:
            log_policy = logits.log_softmax(1)
            policy = log_policy.detach().double().exp().numpy().take(row_index, axis=0)
            actions = policy.argmax(1) if generator is None else sample_actions(policy, generator.random(len(cases)))
            log_probabilities.append(log_policy.take(torch.from_numpy(row_index * policy.shape[1] + actions)))
            entropies.append(-(log_policy.exp() * log_policy).sum(1).take(torch.from_numpy(row_index)).mean())
            return actions

        task_tokens, answer_logits = ANSWER_COUNT + QUESTION_COUNT + CASE_TASK[cases], self._compute_answer_logits()
        zeros = torch.zeros(1, HIDDEN_SIZE)
        states = self._advance_states(self.q_encoder, PrefixStates(zeros, zeros, np.zeros_like(cases)), task_tokens)
        questions, answers, guesses = [], [], []
        for _ in range(ROUND_COUNT):
            questions.append(select_actions(self.q_question_head(states.hidden), states.prefix_index))
            answers.append(select_actions(answer_logits, CASE_OBJECT[cases] * QUESTION_COUNT + questions[-1]))
            states = self._advance_states(self.q_encoder, states, ANSWER_COUNT + questions[-1])
            states = self._advance_states(self.q_encoder, states, answers[-1])
        for _ in range(2):
            states = self._advance_states(self.q_decoder, states, task_tokens)
            guesses.append(select_actions(self.q_guess_head(states.hidden), states.prefix_index))
        log_probability, entropy = torch.stack(log_probabilities).sum(0), torch.stack(entropies)
        return Dialogue(np.stack(questions, 1), np.stack(answers, 1), np.stack(guesses, 1), log_probability, entropy)


def create_agents(generator: np.random.Generator, weight_gain: float) -> AgentPair:
    """Initialise both agents without changing torch's global random state.

    Args:
        generator: Provides the seed of the initial parameters.
        weight_gain: Factor applied to the weight matrices of the LSTMs and of `a_answer_head`.

    Returns:
        The untrained agents.
    """
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(generator.integers(2**63))
        agents = AgentPair()
        for layer in (agents.a_encoder, agents.a_answer_head, agents.q_encoder, agents.q_decoder):
            for weight in (parameter for parameter in layer.parameters() if parameter.dim() == 2):
                weight.mul_(weight_gain)
    return agents


def compute_rewards(guesses: np.ndarray, cases: np.ndarray) -> np.ndarray:
    """Compute the reward of each dialogue.

    Args:
        guesses: Guessed values, shape [case, 2].
        cases: Indices into `CASE_GOAL`, shape [case].

    Returns:
        `SUCCESS_REWARD` where both values are correct and `FAILURE_REWARD` elsewhere, shape [case].
    """
    return np.where((guesses == CASE_GOAL[cases]).all(1), SUCCESS_REWARD, FAILURE_REWARD)


def compute_measures(dialogue: Dialogue, is_unseen: np.ndarray) -> dict[str, float]:
    """Compute accuracy and groundedness.

    Args:
        dialogue: The dialogues of all cases, in order.
        is_unseen: Whether the case's object is excluded from training, shape [case].

    Returns:
        `seen` and `unseen`: the fraction of those cases with both values correct. `unseen_one`: the fraction of
        unseen cases with at least one correct. `groundedness`: G of the answers. `groundedness_with_question`: G with
        each (question, answer) pair as one token.
    """
    is_correct, objects = dialogue.guesses == CASE_GOAL, OBJECTS[CASE_OBJECT]
    joint_tokens = dialogue.questions * ANSWER_COUNT + dialogue.answers
    return {
        "seen": is_correct[~is_unseen].all(1).mean(),
        "unseen": is_correct[is_unseen].all(1).mean(),
        "unseen_one": is_correct[is_unseen].any(1).mean(),
        "groundedness": float(groundedness(dialogue.answers, objects, ANSWER_COUNT)),
        "groundedness_with_question": float(groundedness(joint_tokens, objects, QUESTION_COUNT * ANSWER_COUNT)),
    }


def _train_agents(max_updates: int, generator: np.random.Generator, is_aided: bool) -> list[dict[str, float]]:
    """Train until accuracy on the seen objects is 1, or for `max_updates`. Return the measures of each evaluation."""
    is_unseen = np.isin(CASE_OBJECT, generator.permutation(len(OBJECTS))[:UNSEEN_OBJECT_COUNT])
    seen_cases, all_cases = np.flatnonzero(~is_unseen), np.arange(len(is_unseen))
    agents = create_agents(generator, AIDED_WEIGHT_GAIN if is_aided else 1.0)
    optimiser = torch.optim.Adam(agents.parameters(), LEARNING_RATE, fused=True)
    entropy_weights = torch.full([len(INITIAL_ENTROPY_TARGETS)], INITIAL_ENTROPY_WEIGHT)
    history = []
    for update in range(max_updates + 1):
        if update % EVALUATION_INTERVAL == 0 or update == max_updates:
            with torch.no_grad():
                evaluation = agents.play_dialogues(all_cases)
            history.append({"update": update, **compute_measures(evaluation, is_unseen)})
            failed_cases = seen_cases[compute_rewards(evaluation.guesses[seen_cases], seen_cases) == FAILURE_REWARD]
            if not len(failed_cases) or update == max_updates:
                break
        failed_sample = generator.choice(failed_cases, FAILED_CASES_PER_BATCH)
        cases = np.concatenate([failed_sample, generator.choice(seen_cases, BATCH_SIZE - FAILED_CASES_PER_BATCH)])
        dialogue = agents.play_dialogues(cases, generator)
        rewards = torch.from_numpy(compute_rewards(dialogue.guesses, cases)).float()
        if is_aided:
            advantages = (rewards - rewards.mean()) / (rewards.std() + 1e-6)
            objective = (advantages * dialogue.log_probability).mean() + entropy_weights @ dialogue.entropy
            # A decision's entropy weight increases while its entropy is below the target, and decreases above it.
            entropy_gap = torch.tensor(INITIAL_ENTROPY_TARGETS) * (1 - update / max_updates) - dialogue.entropy.detach()
            entropy_weights = entropy_weights * torch.exp(ENTROPY_ADAPTATION_RATE * entropy_gap.clamp(-1, 1))
        else:
            objective = (rewards * dialogue.log_probability).mean()
        optimiser.zero_grad()
        (-objective).backward()
        nn.utils.clip_grad_value_(agents.parameters(), GRADIENT_CLIP_VALUE)
        optimiser.step()
    return history


def _train_run(run: int, max_updates: int, seed: int, recipe: str) -> pd.DataFrame:
    previous_thread_count = torch.get_num_threads()
    torch.set_num_threads(1)  # makes the floating-point summation order independent of `jobs`
    try:
        history = _train_agents(max_updates, np.random.default_rng([seed, run]), recipe == "aided")
    finally:
        torch.set_num_threads(previous_thread_count)
    return pd.DataFrame([{"recipe": recipe, "run": run, **measures} for measures in history])


def train(runs: int = 4, updates: int = 2500, seed: int = 0, recipe: str = "aided", jobs: int = 1) -> pd.DataFrame:
    """Train independent pairs of agents.

    Args:
        runs: Number of runs.
        updates: Maximum number of gradient steps per run. A run stops early when its `seen` accuracy is 1.
        seed: Run i uses a generator seeded with (seed, i), so its result does not depend on `runs` or `jobs`.
        recipe: One of `RECIPES`.
        jobs: Number of worker processes, or -1 for one per core.

    Returns:
        One row per run and evaluation, with the columns `recipe`, `run`, `update` and those of `compute_measures`.
    """
    validate_minimum(1, runs=runs, updates=updates)
    validate_minimum(0, seed=seed)
    if recipe not in RECIPES:
        raise ValueError(f"`recipe` must be one of {', '.join(RECIPES)}, got {recipe!r}")
    histories = Workers(jobs).map([partial(_train_run, run, updates, seed, recipe) for run in range(runs)])
    return pd.concat(histories, ignore_index=True)


def final(history: pd.DataFrame) -> pd.DataFrame:
    """Return the last evaluation of each run in `history`, a result of `train`, indexed by (recipe, run)."""
    return history.groupby(["recipe", "run"]).last()
