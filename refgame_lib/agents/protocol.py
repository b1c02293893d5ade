"""The interfaces that the game loop requires of a speaker and of a listener."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import PIL.Image

from refgame_lib.runtime.errors import InputError


@dataclass(frozen=True)
class Image:
    """An image as an agent receives it. Images are equal when their ids and features are."""

    id: int | str
    data: bytes = field(repr=False)  # the features, as float32
    read_pixels: Callable[[], PIL.Image.Image] | None = field(default=None, repr=False, compare=False)

    @classmethod
    def from_features(cls, id: int | str, features: np.ndarray) -> "Image":
        """Return the image `id` with the backbone's `features` (features,), and no pixels."""
        return cls(id, np.asarray(features, np.float32).tobytes())

    @cached_property
    def features(self) -> np.ndarray:
        return np.frombuffer(self.data, np.float32)

    @property
    def pixels(self) -> PIL.Image.Image:
        """The picture in RGB, at its own size."""
        if self.read_pixels is None:
            raise InputError(f"the image {self.id!r} was made from features alone, so it has no pixels")
        return self.read_pixels()


def stack_features(images: Sequence[Image]) -> np.ndarray:
    """Return the features of `images`, as (images, features)."""
    return np.stack([image.features for image in images])


@dataclass(frozen=True)
class Outcome:
    """The result of one exchange, which both agents observe. `listener` is the listener's name."""

    listener: str
    target: Image
    caption: str
    choice: Image

    @property
    def correct(self) -> bool:
        return self.choice == self.target


class _GameRng:
    """A descriptor without `__set__`, so that an agent's own attribute named `rng` is never overwritten."""

    def __get__(self, agent: Any, _owner: type | None = None) -> np.random.Generator:
        return vars(agent or self).setdefault("_game_rng", np.random.default_rng(0))


class Agent:
    """Each domain is played by a fresh copy of the agent. In entity adaptation, so is each context.

    Attributes:
        rng: A generator that is seeded anew for each game, from the run's seed, the context and the order of targets.
        shared_attributes: Names of attributes that all copies share, such as a large model that never changes.
        uses_judge_model: Whether the agent is built on the judge's model. Its games then get no judge accuracy.
    """

    rng = _GameRng()
    shared_attributes: ClassVar[tuple[str, ...]] = ()
    uses_judge_model: ClassVar[bool] = False

    def start_domain(self) -> None:
        """Prepare for a sequence of contexts."""

    def start_context(self) -> None:
        """Prepare for a game about four new images."""

    def observe(self, outcome: Outcome) -> None:
        """Update the agent with the `outcome` of an exchange."""

    def log_values(self, **values: float | str) -> None:
        """Add `values` to the row of the current exchange, as columns `speaker_<name>` or `listener_<name>`."""
        vars(self).setdefault("_logged_values", {}).update(values)


class Speaker(Agent, ABC):
    @abstractmethod
    def describe(self, target: Image, listener: str) -> str:
        """Return a caption of `target` for the listener whose name is `listener`."""

    def memory(self, target: Image) -> Sequence[Image]:
        """Return the mis-selected images that the speaker remembers for `target`. The game only records them."""
        return ()


class FullContextSpeaker(Speaker):
    """A speaker that breaks the paper's rules, as an upper bound: `context` holds the game's four images."""

    context: Sequence[Image] = ()


class Listener(Agent, ABC):
    @abstractmethod
    def interpret(self, caption: str, images: Sequence[Image]) -> np.ndarray:
        """Return the probability that `caption` refers to each of `images`, which come in random order."""
