"""How an encoder's evidence about words biases a captioner's next symbol.

A word-level captioner adds each word's log-ratio, evidence over base rate, to that word's logit. A character-level
one adds to each letter's logit the log-ratio of all the words that the current word could become with that letter.
"""

import copy
from bisect import bisect_left
from collections.abc import Sequence

import numpy as np

from refgame_lib.agents.vocabulary import END, SPACE, Vocabulary

BASE_RATE_SMOOTHING, MIN_EVIDENCE = 0.3, 0.001


class Lexicon:
    """A trie of the sorted `words`, which have `base_rates`, over the symbols of `vocabulary`.

    Attributes:
        transitions: By (state, symbol), the next state. State 0 starts a word.
        groups: By (state, symbol), the index of the group of words that this symbol leads to.
    """

    def __init__(self, words: Sequence[str], base_rates: np.ndarray, vocabulary: Vocabulary) -> None:
        prefixes = sorted({word[:end] for word in words for end in range(len(word) + 1)} | {""})
        prefixes = prefixes if vocabulary.is_character_level else [""]
        states = {prefix: state for state, prefix in enumerate(prefixes)}
        # A group is a range of words: those that start with a prefix, or one word alone. Group 0 is all words.
        ranges = [(bisect_left(words, prefix), bisect_left(words, prefix + "~")) for prefix in prefixes]
        self.starts, self.stops = np.array([*ranges, *((index, index + 1) for index in range(len(words)))]).T
        # The last state is outside the lexicon. A symbol that leads to no word keeps its state's group: no bias.
        self.groups = np.repeat(np.r_[: len(prefixes), 0][:, None], len(vocabulary), axis=1)
        self.transitions = np.full_like(self.groups, len(prefixes) * vocabulary.is_character_level)
        self.transitions[:, : SPACE + 1] = 0
        for prefix in prefixes[1:]:
            cell = states[prefix[:-1]], vocabulary.index[prefix[-1]]
            self.groups[cell] = self.transitions[cell] = states[prefix]
        for group, word in enumerate(words, len(prefixes)):
            cell = (states[word], [END, SPACE]) if vocabulary.is_character_level else (0, vocabulary.index[word])  # type: ignore[assignment]
            self.groups[cell] = group
        self.smoothing = BASE_RATE_SMOOTHING * base_rates + MIN_EVIDENCE
        self.base_masses = self._sum_groups(base_rates[None])

    def __deepcopy__(self, memo: dict) -> "Lexicon":
        return self

    def add_symbols(self, count: int) -> "Lexicon":
        """Return a word-level lexicon with `count` more symbols, about which there is no evidence."""
        lexicon = copy.copy(self)
        lexicon.groups, lexicon.transitions = (np.pad(a, ((0, 0), (0, count))) for a in (self.groups, self.transitions))
        return lexicon

    def compute_log_ratios(self, evidence: np.ndarray) -> np.ndarray:
        """Return each group's log-ratio (images, groups), given the `evidence` (images, words)."""
        return np.log((self._sum_groups(evidence) / self.base_masses).astype(np.float32))

    def find_groups(self, tokens: np.ndarray) -> np.ndarray:
        """Return the group (length, batch, symbols) of each next symbol before each of `tokens` (length, batch)."""
        states = np.zeros_like(tokens)
        for position in range(1, len(tokens)):
            states[position] = self.transitions[states[position - 1], tokens[position - 1]]
        return self.groups[states if states.any() else states[:1]]  # all the same at word level: they broadcast

    def _sum_groups(self, evidence: np.ndarray) -> np.ndarray:
        totals = np.zeros((len(evidence), evidence.shape[1] + 1))
        np.cumsum(evidence + self.smoothing, axis=1, dtype=float, out=totals[:, 1:])
        return (totals[:, self.stops] - totals[:, self.starts]).clip(MIN_EVIDENCE)
