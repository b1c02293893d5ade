"""Incremental RSA beam search, with all hypotheses and images in one batch."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from refgame_lib.agents.rsa import log_normalize, rsa_step
from refgame_lib.agents.search import MASKED_LOGIT, Search, create_masks, list_repeating_symbols
from refgame_lib.agents.vocabulary import END, PAD, SPACE

if TYPE_CHECKING:
    from refgame_lib.agents.stepper import Stepper


class Hypothesis(NamedTuple):
    score: float  # summed log S1
    tokens: tuple[int, ...]


class BeamState:
    """The live hypotheses of one search, which all have the same length.

    Args:
        stepper: The captioner's LSTM.
        images: Image embeddings (images, embedding): the target, then its memory.
        search: The parameters of the search.
        log_ratios: The images' `ImageInputs.log_ratios`, for a captioner with an encoder.
    """

    def __init__(self, stepper: "Stepper", images: Any, search: Search, log_ratios: Any = None) -> None:
        self.stepper, self.search = stepper, search
        self.lexicon, self.lexicon_states = stepper.captioner.lexicon, np.zeros(1, int)
        self.word_bias: Any = stepper.captioner.evidence_weight.item() * log_ratios if self.lexicon else None
        self.tokens: list[tuple[int, ...]] = [()]
        self.history: list[tuple[list, np.ndarray, np.ndarray]] = []  # by length: tokens, activated gates, cells
        self.vocabulary = vocabulary = stepper.captioner.vocabulary
        self.masks = create_masks(len(vocabulary), vocabulary.is_character_level)
        self.image_gates = stepper.project_input(images)  # (images, 4H)
        self.gates = (self.image_gates + stepper.bias)[None]  # (hypotheses, images, 4H)
        self.cell = np.zeros((1, len(images), stepper.hidden), np.float32)
        self.belief = np.full((1, len(images)), -np.log(len(images)))  # (hypotheses, images)
        self.last_tokens = np.array([PAD])

    def predict_symbols(self) -> np.ndarray:
        """Return log S1 of each next symbol, as (hypotheses, symbols)."""
        search, gates, length = self.search, self.gates, len(self.history)
        logits, self.lstm_state, self.cell = self.stepper.advance(gates, self.cell)
        self.history.append((self.tokens, gates, self.cell))
        if self.lexicon:
            logits += self.word_bias.take(self.lexicon.groups.take(self.lexicon_states, 0), 1).swapaxes(0, 1)
        if search.masked:
            logits += self.masks[int(length > search.min_length)].take(self.last_tokens, 0, mode="clip")[:, None]
        self.s0 = log_normalize(logits.astype(float, copy=False), axis=-1)  # (hypotheses, images, symbols)
        s1, self.beliefs = rsa_step(self.s0, self.belief, search.alpha, search.belief)
        return self._block_repeats(s1.copy()) if search.block_repeats and self.vocabulary.is_character_level else s1

    def _block_repeats(self, s1: np.ndarray) -> np.ndarray:
        """S1 is not normalized again, so the search abandons a repeated word and is not pushed to misspell it."""
        for row, tokens in enumerate(self.tokens):
            if len(tokens) > 4 and tokens[-4] == SPACE:
                for symbol in list_repeating_symbols("".join(map(self.vocabulary.symbols.__getitem__, tokens[1:]))):
                    s1[row, self.vocabulary.index[symbol]] = MASKED_LOGIT
        return s1

    def extend_hypotheses(self, parents: Sequence[int], symbols: Sequence[int]) -> None:
        """Replace the hypotheses: the n-th is hypothesis `parents[n]` followed by `symbols[n]`."""
        self.tokens = [(*self.tokens[parent], symbol) for parent, symbol in zip(parents, symbols, strict=True)]
        rows, self.last_tokens = np.array(parents), np.array(symbols)
        distinct = list(dict.fromkeys(parents))  # the recurrent product is needed once for each surviving parent
        states = self.lstm_state.take(distinct, 0)
        gates = self.stepper.multiply_recurrent(states.reshape(-1, states.shape[2])).reshape(*states.shape[:2], -1)
        self.gates = gates if len(distinct) == len(rows) else gates.take([*map(distinct.index, parents)], 0)
        self.cell = self.cell.take(rows, 0)
        self.gates += self.stepper.token_gates.take(self.last_tokens, 0)[:, None]
        if self.stepper.captioner.every_step:
            self.gates += self.image_gates
        if self.lexicon:
            self.lexicon_states = self.lexicon.transitions[self.lexicon_states[rows], self.last_tokens]
        self.belief = self.beliefs[rows, :, self.last_tokens]

    def get_activations(self, tokens: Sequence[int]) -> tuple[np.ndarray, ...] | None:
        """Return the target's activated gates and cells before each of `tokens`; None if the search pruned them."""
        if len(tokens) > len(self.history) or tuple(tokens[:-1]) not in self.history[len(tokens) - 1][0]:
            return None
        rows = [hypotheses.index(tuple(tokens[:n])) for n, (hypotheses, _, _) in enumerate(self.history[: len(tokens)])]
        pairs = [(gates[row, 0], cells[row, 0]) for row, (_, gates, cells) in zip(rows, self.history, strict=False)]
        return tuple(map(np.array, zip(*pairs, strict=True)))


def beam_search(state: BeamState, min_score: float = MASKED_LOGIT / 2) -> list[Hypothesis]:
    """Run the search of the new `state`. Return the best finished hypotheses, or else the best unfinished ones.

    Scores only fall, so a hypothesis is dropped once it is at or below `min_score` or the finished ones. This is exact:
    a finished result is the one that the search would give without dropping any.
    """
    search, scores = state.search, np.zeros(1)
    finished: list[Hypothesis] = []
    for _ in range(search.max_steps):
        extensions = state.predict_symbols() + scores[:, None]  # (hypotheses, symbols)
        flat = extensions.ravel()
        (indices,) = (flat > min_score).nonzero()
        if len(indices) > search.beam:
            indices = flat.argpartition(-search.beam)[-search.beam :]
        survivors = []
        for score, index in sorted(zip(flat[indices].tolist(), indices.tolist(), strict=True), reverse=True):
            parent, symbol = divmod(index, extensions.shape[1])
            if score <= min_score:
                break
            if symbol != END:
                survivors.append((score, parent, symbol))
                continue
            finished = sorted([*finished, Hypothesis(score, (*state.tokens[parent], END))], reverse=True)
            del finished[search.result_count :]
            if len(finished) == search.result_count:
                min_score = finished[-1].score
        if not survivors:
            break
        totals, parents, symbols = zip(*survivors, strict=True)
        scores = np.array(totals)
        state.extend_hypotheses(parents, symbols)
    return finished or list(map(Hypothesis, scores.tolist(), state.tokens))[: search.result_count]


class Trace(NamedTuple):
    """The distributions along one caption, in log-probabilities, with a row for each token."""

    s0: np.ndarray  # (tokens, symbols), for the target
    s1: np.ndarray  # (tokens, symbols)
    belief: np.ndarray  # (tokens, images), after the token


def trace_tokens(state: BeamState, tokens: list[int]) -> Trace:
    """Advance the new `state` along `tokens`, and return its distributions at each."""
    rows = []
    for token in tokens:
        s1 = state.predict_symbols()
        state.extend_hypotheses([0], [token])
        rows.append((state.s0[0, 0], s1[0], state.belief[0]))
    return Trace(*map(np.array, zip(*rows, strict=True)))
