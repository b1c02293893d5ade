"""A handle on a pretrained model: cheap to copy and to send to workers, and loaded on first use."""

from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from refgame_lib.agents.checkpoint import read_captioner
from refgame_lib.runtime.digests import compute_file_digest

if TYPE_CHECKING:
    from refgame_lib.agents.model import Learner, Model


@dataclass(frozen=True)
class Pretrained:
    path: Path = field(repr=False, compare=False)
    digest: str

    @classmethod
    def from_path(cls, path: Path) -> "Pretrained":
        """Return the handle of the checkpoint at `path`."""
        return cls(path.resolve(), _get_digest(path, path.stat().st_ctime_ns))

    @property
    def model(self) -> "Model":
        """The frozen model. All agents of a process share it, and so its cached results."""
        return _load_model(self)

    def learner(self, rate: float) -> "Learner":
        """Return a trainable copy of the model, with the learning rate `rate`."""
        from refgame_lib.agents.model import Learner

        return Learner(self.model, rate)


@lru_cache(maxsize=64)
def _get_digest(path: Path, _change_time: int) -> str:
    return compute_file_digest(path)


@lru_cache(maxsize=8)
def _load_model(pretrained: Pretrained) -> "Model":
    from refgame_lib.agents.model import Model  # torch is slow to import, and stored games need none

    return Model(read_captioner(pretrained.path))
