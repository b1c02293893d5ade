"""A layman who learns from each revealed target."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from refgame_lib.agents.listener import PaperListener
from refgame_lib.agents.protocol import Outcome
from refgame_lib.agents.vocabulary import UNKNOWN, Vocabulary
from refgame_lib.data.text import normalize_text


@dataclass
class LearningListener(PaperListener):
    """After each exchange, takes a likelihood step on the caption and the target, as LH does after a success.

    A new word joins the vocabulary, initialized with the weights of <unk>.
    """

    rate: float = 3e-4

    @cached_property
    def model(self) -> Any:
        return self.pretrained.learner(self.rate)

    def start_domain(self) -> None:
        vars(self).pop("model", None)

    def observe(self, outcome: Outcome) -> None:
        caption = normalize_text(outcome.caption)
        if new := sorted(set(caption.split()) - self.model.vocabulary.index.keys()):
            self.add_words(new)
        self.model.likelihood_step(caption, outcome.target)

    def add_words(self, words: list[str]) -> None:
        """Append `words` to the vocabulary."""
        from refgame_lib.agents.model import Learner, Model

        captioner, known = self.model.captioner, self.model.vocabulary.symbols
        rows = [*range(len(known)), *[UNKNOWN] * len(words)]
        for weights in (captioner.embed.weight, captioner.out.weight, captioner.out.bias):
            weights.grad, weights.data = None, weights.data[rows]
        captioner.vocabulary = Vocabulary((*known, *words))
        if captioner.lexicon:
            captioner.lexicon = captioner.lexicon.add_symbols(len(words))
        vars(self)["model"] = Learner(Model(captioner), self.rate)
