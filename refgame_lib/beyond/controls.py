"""Reference agents. A new speaker's gain means little unless it exceeds theirs."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from refgame_lib.agents.listener import PaperListener
from refgame_lib.agents.protocol import FullContextSpeaker, Image, Outcome, Speaker
from refgame_lib.agents.speakers import PaperSpeaker

RANDOM_WORD_COUNT = 3
BEAM_FACTORS = (10, 40, 160)  # few hypotheses of a beam may end, so a retry widens it until it has a new caption


class RepeatingSpeaker(Speaker):
    """Repeats a caption that has just succeeded, and otherwise proposes another."""

    @cached_property
    def outcomes(self) -> dict[Image, list[Outcome]]:
        return defaultdict(list)

    def start_context(self) -> None:
        super().start_context()
        self.outcomes.clear()

    def describe(self, target: Image, listener: str) -> str:
        outcomes = self.outcomes[target]
        if outcomes and outcomes[-1].correct:
            return outcomes[-1].caption
        return self.propose_caption(target, {outcome.caption for outcome in outcomes if not outcome.correct})

    def propose_caption(self, target: Image, failed: set[str]) -> str:
        """Return a caption of `target`, given the captions that have `failed` for it."""
        raise NotImplementedError

    def observe(self, outcome: Outcome) -> None:
        super().observe(outcome)
        self.outcomes[outcome.target].append(outcome)


@dataclass
class RetrySpeaker(RepeatingSpeaker, PaperSpeaker):
    """Says the best caption that has not failed: a literal one or, with `rsa`, a pragmatic one."""

    def propose_caption(self, target: Image, failed: set[str]) -> str:
        images = [target, *self.memory(target)]
        if (best := self.model.say(images, self.search)) not in failed:
            return best
        for factor in BEAM_FACTORS:
            candidates = self.model.list_candidates(images, self.search, factor * (len(failed) // 10 + 1))
            if caption := next((caption for caption, _ in candidates if caption not in failed), None):
                return caption
        return best


@dataclass
class RandomWordsSpeaker(RepeatingSpeaker):
    """Ignores the image, and says random `words`."""

    words: tuple[str, ...]
    shared_attributes = ("words",)

    def propose_caption(self, target: Image, failed: set[str]) -> str:
        return " ".join(self.words[index] for index in self.rng.integers(len(self.words), size=RANDOM_WORD_COUNT))


@dataclass
class HumanSpeaker(RepeatingSpeaker):
    """Says one of the target's own `captions` from the data set, the same one throughout a game."""

    captions: dict[str, list[str]]  # by image id, as text
    shared_attributes = ("captions",)

    def propose_caption(self, target: Image, failed: set[str]) -> str:
        captions = list(failed) or self.captions.get(str(target.id), [""])
        return captions[self.rng.integers(len(captions))]


@dataclass
class FullContextRsaSpeaker(FullContextSpeaker, PaperSpeaker):
    """RSA against all three other images, from the first turn."""

    def memory(self, target: Image) -> list[Image]:
        return sorted((image for image in self.context if image != target), key=lambda image: image.id)


@dataclass
class SamplingListener(PaperListener):
    """Draws its choice from the probabilities of a `PaperListener`, so a caption that succeeded can fail later."""

    def interpret(self, caption: str, images: Sequence[Image]) -> np.ndarray:
        return self.rng.multinomial(1, super().interpret(caption, images))
