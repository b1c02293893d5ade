"""A speaker's index of its own pretraining images. None of them is in any context."""

from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
import pandas as pd

from refgame_lib.agents.protocol import Image
from refgame_lib.agents.word_encoder import normalize_rows
from refgame_lib.data.features import Features
from refgame_lib.runtime.seeds import create_rng
from refgame_lib.store import Store, code_digest, compute_key

MAX_IMAGES = 8000


@dataclass(frozen=True)
class TrainingImageIndex:
    """A handle, like `Pretrained`: each process loads the arrays once."""

    store: Store = field(compare=False)
    key: str

    @classmethod
    def build(cls, captions: pd.DataFrame, features: Features, seed: int) -> "TrainingImageIndex":
        """Index the images of the training `captions` by their `features`. `seed` samples them if they are too many."""
        by_image = captions.groupby("image")["caption"].agg(list)
        by_image = by_image.iloc[np.sort(create_rng(seed, "album").permutation(len(by_image))[:MAX_IMAGES])]
        store, key = features.store, compute_key([by_image.reset_index(), features, code_digest(__file__)])
        store.get("index.json", key, by_image.tolist)
        store.get("index.safetensors", key, lambda: {"features": features.read(by_image.index)})
        return cls(store, key)

    def find_nearest_neighbors(self, image: Image, count: int) -> list[tuple[Image, list[str]]]:
        """Return the `count` training images that are most similar to `image`, each with its captions."""
        return _find_nearest_neighbors(self, image, count)


@lru_cache(maxsize=2)
def _load_index(index: TrainingImageIndex) -> tuple[np.ndarray, np.ndarray, list[list[str]]]:
    features = index.store.read("index.safetensors", index.key)["features"]
    return features, normalize_rows(features - features.mean(0)), index.store.read("index.json", index.key)


@lru_cache(maxsize=1024)
def _find_nearest_neighbors(index: TrainingImageIndex, image: Image, count: int) -> list[tuple[Image, list[str]]]:
    features, directions, captions = _load_index(index)
    rows = np.argsort(-(directions @ (image.features - features.mean(0))))[:count].tolist()
    return [(Image.from_features(f"training image {row}", features[row]), captions[row]) for row in rows]
