"""The input of one model's pretraining."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd

from refgame_lib.data.features import Features
from refgame_lib.store import code_digest, compute_key


@dataclass(frozen=True)
class TrainingConfig:
    """Each field is the setting of the same name. For a word-level model, `epochs` and `dropout` are the listeners'."""

    device: str = field(compare=False)
    seed: int
    weights_seed: int
    embedding: int
    hidden: int
    image_input: str
    standardise: bool
    embedding_scale: float
    epochs: int
    batch_size: int
    learning_rate: float
    one_cycle: bool
    weight_decay: float
    dropout: float
    feature_dropout: float
    word_loss: float
    min_count: int
    word_encoder: bool
    retrieved_fraction: float


@dataclass(frozen=True)
class TrainingJob:
    """All that pretraining reads, and so the key of its results."""

    name: str  # "speaker" learns characters, and all others words. The name also seeds the weights.
    train: pd.DataFrame  # columns: image, caption
    held_out: pd.DataFrame
    features: Features
    config: TrainingConfig
    objects: pd.DataFrame | None = None  # of the training images; only the Speaker's encoder learns from these
    categories: tuple[str, ...] = ()

    @cached_property
    def key(self) -> str:
        return compute_key([self, code_digest("training")])

    def read_losses(self) -> list[dict[str, Any]]:
        """Return the losses of the epochs that have ended."""
        return self.features.store.read("losses.json", self.key) or []
