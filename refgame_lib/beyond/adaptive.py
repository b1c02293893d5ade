"""A listener that learns its partner's way of speaking within a game."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from refgame_lib.agents.protocol import Image, Listener, Outcome
from refgame_lib.agents.rsa import log_normalize
from refgame_lib.data.siglip import Siglip
from refgame_lib.data.text import normalize_text

IMAGE_WEIGHT = 100  # of SigLIP's cosine between the message and the image
MEANING_WEIGHT, MIN_MEANING_COSINE = 8, 0.85  # of SigLIP's cosine with an earlier message about the image
WORDING_WEIGHT, WORDING_EXPONENT = 8, 4  # of the fraction of the message that an earlier one contains
IGNORED_WORDS = {"a", "an", "the", "of", "on", "in", "and", "with", "is", "are", "to", "at", "one"}


def list_trigrams(message: str) -> set[str]:
    """Return the three-letter pieces of the content words of `message`, which survive typing errors."""
    words = set(normalize_text(message).split()) - IGNORED_WORDS
    return {f" {word} "[start : start + 3] for word in words for start in range(len(word))}


@dataclass
class AdaptiveListener(Listener):
    """Scores an image by `siglip`, plus a bonus if the message resembles an earlier one about that image.

    A bonus is never negative, so an image gains nothing from not having been the target yet: there is no elimination.
    With `adapts` false there is no bonus, which is the control.
    """

    siglip: Siglip
    adapts: bool = True
    messages: dict[Image, list[str]] = field(default_factory=lambda: defaultdict(list), init=False, compare=False)
    vectors: dict[Image | str, np.ndarray] = field(default_factory=dict, init=False, compare=False)
    uses_judge_model = True

    def start_context(self) -> None:
        self.messages.clear()

    def interpret(self, caption: str, images: Sequence[Image]) -> np.ndarray:
        scores = [
            IMAGE_WEIGHT * self._embed(caption) @ self._embed(i) + self._compute_bonus(caption, i) for i in images
        ]
        return np.exp(log_normalize(np.array(scores, float), axis=0))

    def observe(self, outcome: Outcome) -> None:
        if self.adapts:
            self.messages[outcome.target].append(outcome.caption)

    def _compute_bonus(self, caption: str, image: Image) -> float:
        earlier, trigrams = self.messages[image], list_trigrams(caption)
        cosine = max((self._embed(caption) @ self._embed(message) for message in earlier), default=0)
        overlap = max((len(trigrams & list_trigrams(message)) for message in earlier), default=0) / (len(trigrams) or 1)
        meaning = max(0, cosine - MIN_MEANING_COSINE) / (1 - MIN_MEANING_COSINE)
        return MEANING_WEIGHT * meaning + WORDING_WEIGHT * overlap**WORDING_EXPONENT

    def _embed(self, item: Image | str) -> np.ndarray:
        if item not in self.vectors:
            (self.vectors[item],) = self.siglip.embed([item if isinstance(item, str) else item.pixels])
        return self.vectors[item]
