"""Backbone features, computed once per image and cached in shards."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from refgame_lib.runtime.workers import Workers
from refgame_lib.store import Store

ENTRY_NAME = "features.safetensors"
SHARD_SIZE = 256
MAX_GPU_JOBS = 2  # processes that share one GPU; each decodes files in threads


@dataclass(frozen=True)
class FeatureConfig:
    """The settings of the same names. `weights_digest` identifies the files of a `local-dir:` backbone."""

    backbone: str
    image_size: int
    pooling: str
    weights_digest: str
    device: str = field(compare=False)


@dataclass(frozen=True)
class FeatureJob:
    """One shard of images."""

    paths: list[str] = field(compare=False)
    file_digests: list[str]
    config: FeatureConfig

    def __call__(self) -> dict[str, np.ndarray]:
        from refgame_lib.data.backbone import encode_images  # torch and timm are slow to import

        return encode_images([Path(path) for path in self.paths], self.config)


@dataclass(frozen=True)
class Features:
    """The location of each image's features. Workers receive this, and read the shards themselves."""

    store: Store = field(compare=False)
    paths: pd.Series = field(compare=False)  # by image id
    images: pd.DataFrame  # columns: image (in the order of `paths`), digest (of its file), pixel_digest
    config: FeatureConfig

    def compute_missing(self, ids: Sequence, workers: Workers) -> None:
        """Make `workers` compute the shards that hold the images `ids` and are not cached."""
        jobs = [self._create_job(shard) for shard in np.unique(self._find_rows(ids) // SHARD_SIZE)]
        if missing := [job for job in jobs if not self.store.get_path(ENTRY_NAME, job).exists()]:
            from refgame_lib.runtime.device import resolve_device

            if not workers.scheduler and resolve_device(self.config.device) != "cpu":
                workers = replace(workers, jobs=min(workers.process_count, MAX_GPU_JOBS))
            workers.map([partial(_cache_shard, self.store, job) for job in missing], "image features")

    def read(self, ids: Sequence) -> np.ndarray:
        """Return the features of the images `ids`, as (ids, features)."""
        shards, offsets = np.divmod(self._find_rows(ids), SHARD_SIZE)
        features = np.empty((0, 0), np.float32)
        for shard in np.unique(shards):
            block = self._read_shard(shard)["features"]
            if not features.size:
                features = np.empty((len(ids), block.shape[1]), np.float32)
            features[shards == shard] = block[offsets[shards == shard]]
        return features

    def read_device(self, ids: Sequence) -> str:
        """Return the kind of device that computed the features of the images `ids`: "cpu", "cuda" or "cpu, cuda"."""
        flags = {self._read_shard(shard)["is_gpu"].item() for shard in np.unique(self._find_rows(ids) // SHARD_SIZE)}
        return ", ".join("cuda" if is_gpu else "cpu" for is_gpu in sorted(flags))

    def _find_rows(self, ids: Sequence) -> np.ndarray:
        rows = self.paths.index.get_indexer(ids)
        if (rows < 0).any():
            raise KeyError(f"no features for image {ids[rows.argmin()]!r}")
        return rows

    def _read_shard(self, shard: int) -> dict[str, np.ndarray]:
        return self.store.get(ENTRY_NAME, job := self._create_job(shard), job)

    def _create_job(self, shard: int) -> FeatureJob:
        rows = slice(shard * SHARD_SIZE, (shard + 1) * SHARD_SIZE)
        return FeatureJob(self.paths.iloc[rows].tolist(), self.images["digest"].iloc[rows].tolist(), self.config)


def _cache_shard(store: Store, job: FeatureJob) -> None:
    store.get(ENTRY_NAME, job, job)  # returns nothing, so that the features do not travel back from the worker
