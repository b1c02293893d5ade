"""A speaker that chooses among true candidate captions with a model of each listener."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np

from refgame_lib.agents.pretrained import Pretrained
from refgame_lib.agents.protocol import Image, Outcome, Speaker
from refgame_lib.beyond.candidates import CaptionSource, get_caption_source

DISTRACTOR_COUNT = 3
EVIDENCE_WEIGHT = 0.6  # of the encoder's evidence, in the listener's score
UNSEEN_MARGIN, UNSEEN_WEIGHT = 1.3, 0.08  # the margin over an unseen image: a constant, and this much of the evidence
LEARNING_RATE = 0.15
# The chosen caption's probability is the highest of many estimates, so it is shrunk toward a typical success rate.
TYPICAL_SUCCESS, SHRINKAGE = 0.82, 0.5


@lru_cache(maxsize=1024)
def compute_word_evidence(source: CaptionSource, image: Image) -> np.ndarray:
    """Return the log of how much likelier each word is for `image` than for any image, by the encoder of `source`."""
    base_rates = source.encoder.base_rates
    ratios = (source.predict_outputs(image)[0, : len(base_rates)] + base_rates + 0.002) / (2 * base_rates + 0.002)
    return np.log(ratios * base_rates.sum() / (ratios @ base_rates))


@dataclass
class ModellingSpeaker(Speaker):
    """Like RSA, it remembers only the images that were mis-selected for a target.

    It models a listener's score for an image as a sum over the caption's words: of its own encoder's evidence, and of
    an association between that word and that image, which it learns from that listener's choices. The images that it
    has not seen share one score. It says the candidate with the best sum of log-probability of success and fit.
    """

    pretrained: Pretrained  # a Speaker with an encoder
    swap_after: int | None = None  # a control: after this many turns of a game, swap the models of two listeners
    associations: dict = field(default_factory=dict, init=False, compare=False)  # by listener, then image: (words,)
    memories: dict = field(default_factory=lambda: defaultdict(set), init=False, compare=False)
    outcomes: dict = field(default_factory=lambda: defaultdict(list), init=False, compare=False)
    exchange_count: int = field(default=0, init=False, compare=False)

    @property
    def source(self) -> CaptionSource:
        return get_caption_source(self.pretrained)

    def start_context(self) -> None:
        self.memories.clear()
        self.outcomes.clear()
        self.exchange_count = 0

    def memory(self, target: Image) -> list[Image]:
        return sorted(self.memories[target], key=lambda image: image.id)

    def describe(self, target: Image, listener: str) -> str:
        candidates, fits = self.source.propose_captions(target, tuple(self.memory(target)))
        success = self.predict_choices(candidates.words, target, listener)[:, 0]
        index = np.argmax(np.log(success) + fits)
        prior = SHRINKAGE * TYPICAL_SUCCESS + (1 - SHRINKAGE) * float(success[index])
        outcomes = self.outcomes[listener, target, candidates.texts[index]]
        self.log_values(predicted_success=(prior + sum(outcomes)) / (1 + len(outcomes)))
        return candidates.texts[index]

    def predict_choices(self, words: Any, target: Image, listener: str) -> np.ndarray:
        """Return how `listener` would choose for captions of `target` with `words`, a sparse (captions, words).

        The columns are the probabilities of the target, of each image in its memory, and of any unseen image.
        """
        images, associations = [target, *self.memory(target)], self._get_associations(listener)
        evidence = [compute_word_evidence(self.source, image) for image in images]
        weights = [EVIDENCE_WEIGHT * row + associations[image] for row, image in zip(evidence, images, strict=True)]
        scores = words @ np.stack([*weights, (EVIDENCE_WEIGHT - UNSEEN_WEIGHT) * evidence[0]]).T
        scores[:, -1] -= UNSEEN_MARGIN
        odds = np.exp(scores - scores.max(1, keepdims=True)) + 1e-9
        odds[:, -1] *= DISTRACTOR_COUNT + 1 - len(images)
        return odds / odds.sum(1, keepdims=True)

    def observe(self, outcome: Outcome) -> None:
        """Take one gradient step on the log-probability of the listener's choice in `outcome`."""
        target, encoder = outcome.target, self.source.encoder
        self.outcomes[outcome.listener, target, outcome.caption].append(outcome.correct)
        if not outcome.correct:
            self.memories[target].add(outcome.choice)
        words, associations = encoder.index_words([outcome.caption]), self._get_associations(outcome.listener)
        step = LEARNING_RATE * encoder.word_weights[words.indices] / 4  # rare words take larger steps
        predicted = self.predict_choices(words, target, outcome.listener)[0]
        for image, probability in zip([target, *self.memory(target)], predicted, strict=False):
            associations[image][words.indices] += step * ((image == outcome.choice) - probability)
        self.exchange_count += 1

    def _get_associations(self, listener: str) -> dict[Image, np.ndarray]:
        if self.swap_after is not None and self.exchange_count >= self.swap_after * (DISTRACTOR_COUNT + 1):
            listener = next((other for other in self.associations if other != listener), listener)
        word_count = len(self.source.encoder.words)
        return self.associations.setdefault(listener, defaultdict(lambda: np.zeros(word_count, np.float32)))
