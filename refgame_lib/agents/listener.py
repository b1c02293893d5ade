"""The paper's listener: the Layman or the Expert, depending on its pretraining data."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from refgame_lib.agents.pretrained import Pretrained
from refgame_lib.agents.protocol import Image, Listener
from refgame_lib.agents.rsa import log_normalize
from refgame_lib.data.text import normalize_text

if TYPE_CHECKING:
    from refgame_lib.agents.model import Model


@dataclass
class PaperListener(Listener):
    pretrained: Pretrained

    @property
    def model(self) -> "Model":
        return self.pretrained.model

    def interpret(self, caption: str, images: Sequence[Image]) -> np.ndarray:
        """Return the likelihood of `caption` under each of `images`, normalized to sum to 1."""
        return np.exp(log_normalize(self.model.scores(normalize_text(caption), images), axis=0))
