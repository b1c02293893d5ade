"""The paper's five speakers, as settings of one class."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from refgame_lib.agents.pretrained import Pretrained
from refgame_lib.agents.protocol import Image, Outcome, Speaker
from refgame_lib.agents.search import Search

PAPER_SPEAKERS: dict[str, dict[str, Any]] = {
    "fixed": {},
    "lh": {"lh": True},
    "rsa": {"rsa": True},
    "rsa_lh": {"rsa": True, "lh": True},
    "rsa_lh_reset": {"rsa": True, "lh": True, "reset": True},
}


@dataclass
class PaperSpeaker(Speaker):
    pretrained: Pretrained
    search: Search
    rate: float = 3e-4
    rsa: bool = False  # on failure, the chosen image joins the target's memory
    lh: bool = False  # on success, a likelihood step
    reset: bool = False  # on success, the target's memory is emptied

    memories: dict[Image, set[Image]] = field(default_factory=dict, init=False, compare=False)

    @cached_property
    def model(self) -> Any:
        """The shared pretrained model or, for a speaker that learns, a copy of its own."""
        return self.pretrained.learner(self.rate) if self.lh else self.pretrained.model

    def start_domain(self) -> None:
        vars(self).pop("model", None)  # return to the pretrained weights

    def start_context(self) -> None:
        self.memories = {}
        if self.lh:
            self.model.reset_optimizer()

    def memory(self, target: Image) -> list[Image]:
        return sorted(self.memories.get(target, ()), key=lambda image: image.id)

    def describe(self, target: Image, listener: str) -> str:
        return self.model.say([target, *self.memory(target)], self.search)

    def observe(self, outcome: Outcome) -> None:
        if outcome.correct:
            self.learn_from_success(outcome)
            if self.reset:
                self.memories.pop(outcome.target, None)
        elif self.rsa:
            self.memories.setdefault(outcome.target, set()).add(outcome.choice)

    def learn_from_success(self, success: Outcome) -> None:
        """Take a likelihood step on the caption and the target of `success`, if the speaker learns."""
        if self.lh:
            self.model.likelihood_step(success.caption, success.target)
