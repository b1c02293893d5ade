"""The input stage: the data set, its domains, and its images' features. Only this stage reads the user's files."""

import os
from collections.abc import Collection, Sequence
from dataclasses import asdict
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pandas as pd

from refgame_lib.agents.protocol import Image
from refgame_lib.data.coco import Dataset, load_dataset
from refgame_lib.data.coco_small import fetch_coco_small
from refgame_lib.data.contexts import Context, Pool, find_candidates, images_of
from refgame_lib.data.contexts_file import read_contexts
from refgame_lib.data.demo import create_demo_world, select_distinct_scenes
from refgame_lib.data.domains import Domain, DomainConfig, choose_domains
from refgame_lib.data.download import RELEASE_BY_PROFILE, fetch_coco
from refgame_lib.data.features import FeatureConfig, Features
from refgame_lib.data.image_check import check_images
from refgame_lib.data.images import read_image
from refgame_lib.data.layout import find_splits
from refgame_lib.folder import RunFolder
from refgame_lib.folder.record import compute_format_1_digests, resolve_path
from refgame_lib.runtime.digests import compute_digest, compute_file_digest
from refgame_lib.runtime.errors import InputError
from refgame_lib.runtime.workers import Workers, connect_cluster
from refgame_lib.training.memory import validate_memory


class InputStage:
    """The inputs of the run in `folder`. With `may_archive`, changed input files archive its results."""

    def __init__(self, folder: RunFolder, workers: Workers, may_archive: bool) -> None:
        self.folder, self.settings, self.workers = folder, folder.settings, workers
        self.is_archive = folder.folder.parent.name == "superseded"
        self.may_archive = may_archive and not self.is_archive
        backbone = self.settings.backbone
        self.backbone_directory = backbone.partition(":")[2] if backbone.startswith("local-dir:") else None
        # A profile's own data never changes within a `data_version`, so only these paths need to be compared.
        self.user_paths = list(filter(None, [self.settings.data, self.settings.contexts_file, self.backbone_directory]))

    @cached_property
    def dataset(self) -> Dataset:
        settings, root = self.settings, self._prepare_data_directory()
        is_val2017 = (settings.profile, settings.data, settings.data_version) == ("coco-small", None, 1)
        splits = find_splits(
            root, settings.splits or ["val2017"] * is_val2017, requires_training_split=settings.profile == "paper"
        )
        dataset = load_dataset(root, splits, self.folder.store)
        return dataset.exclude_images(settings.exclude_images) if settings.exclude_images else dataset

    @cached_property
    def domains(self) -> list[Domain]:
        return choose_domains(self.dataset, self.settings.create_config(DomainConfig))

    @cached_property
    def given_contexts(self) -> list[Context]:
        path = self.settings.contexts_file
        return read_contexts(Path(path), self.dataset, self.domains) if path else []

    @cached_property
    def pools(self) -> dict[str, Pool]:
        pools = find_candidates(self.dataset, self.domains, self.settings.salience)
        if self.settings.is_demo_world:
            pools = {name: (select_distinct_scenes(u), select_distinct_scenes(k)) for name, (u, k) in pools.items()}
        if not any(min(map(len, pool)) >= 2 for pool in pools.values()):
            raise InputError(
                f"{self.dataset.instances}: no domain has two salient images of its unknown category and two of "
                "known ones; lower `salience`, or choose another `unknown`"
            )
        return pools

    @cached_property
    def playable_ids(self) -> list:
        """The images that a context may hold."""
        return images_of(self.given_contexts) or [i for pool in self.pools.values() for i in pool[0] + pool[1]]

    @cached_property
    def features(self) -> Features:
        """Reading this validates all inputs against the run folder, and computes no feature."""
        dataset, images, store = self.dataset, self.dataset.images, self.folder.store
        # Images that only a game can need come last, so that other contexts leave the training shards unchanged.
        images = pd.concat([images[images["train"]], images[~images["train"] & images.index.isin(self.playable_ids)]])
        validate_memory(self.settings, self._feature_count, dataset.captions["caption"])
        table = check_images(dataset.root, images["file"].tolist(), store, self.workers).assign(image=images.index)
        digests = table["digest"].tolist()
        contexts = [asdict(context) for context in self.given_contexts]
        data = [dataset.file_digests, digests] if self.settings.data else None
        equivalents = compute_format_1_digests(dataset.file_digests, digests, contexts)
        if not self.user_paths:
            equivalents.append(self.folder.record.get("inputs", {}).get("data"))
        digest = compute_digest([data, contexts, self._feature_config.weights_digest])
        self.folder.register_inputs([digest, *equivalents], self.may_archive)
        return Features(store, images["file"].map(partial(os.path.join, dataset.root)), table, self._feature_config)

    @cached_property
    def originals(self) -> dict:
        """For each image, the id of one image with the same pixels, which is the same for all copies."""
        images = self.features.images
        # Playable images first, so that each group of copies that has one is represented by it.
        images = images.iloc[np.argsort(~images["image"].isin(self.playable_ids).to_numpy(), kind="stable")]
        first_ids = images.groupby("pixel_digest")["image"].transform("first")
        return dict(zip(images["image"].tolist(), first_ids.tolist(), strict=True))

    def add_copies(self, ids: Collection) -> list:
        """Return the images `ids`, and every image that has the same pixels as one of them."""
        originals = {self.originals.get(image, image) for image in ids}
        return [*ids, *(image for image, original in self.originals.items() if original in originals)]

    def validate(self) -> None:
        """Raise any error that the inputs would, before long work. A received folder may lack its input files."""
        if self.settings.scheduler:
            connect_cluster(self.settings.scheduler)
        if self.settings.device not in ("auto", "cpu"):
            from refgame_lib.runtime.device import resolve_device  # slow to import

            resolve_device(self.settings.device)
        self.may_archive |= all(Path(path).exists() for path in self.user_paths) and not self.is_archive
        self.verify_user_files()
        if not (self.folder.folder / "contexts.json").exists():
            _ = self.features

    def verify_user_files(self) -> None:
        """Archive the run's results if the user's input files have changed, provided that `may_archive` is set."""
        if self.may_archive and self.user_paths:
            _ = self.features

    def compute_features(self, ids: Sequence) -> np.ndarray:
        """Return the features of the images `ids`, as (ids, features)."""
        self.features.compute_missing(ids, self.workers)
        return self.features.read(ids)

    def load_images(self, paths: Sequence[str | Path]) -> list[Image]:
        """Return the image files at `paths`, which need not be in the data set. Each one's id is its path as given."""
        files, store, _ = [str(resolve_path(path)) for path in paths], self.folder.store, self._feature_count
        table = check_images(Path(files[0]).parent, files, store, self.workers).assign(image=range(len(files)))
        features = Features(store, pd.Series(files), table, self._feature_config)
        features.compute_missing(range(len(files)), self.workers)
        rows = zip(paths, features.read(range(len(files))), files, strict=True)
        return [Image(str(path), row.tobytes(), partial(read_image, Path(file))) for path, row, file in rows]

    @cached_property
    def _feature_config(self) -> FeatureConfig:
        files = sorted(Path(self.backbone_directory).glob("[!.]*")) if self.backbone_directory else []
        digest = "".join(compute_file_digest(file) for file in files if file.is_file())
        return self.settings.create_config(FeatureConfig, weights_digest=digest)

    @cached_property
    def _feature_count(self) -> int:
        """Reading this validates the backbone."""

        def validate() -> int:
            from refgame_lib.data.backbone import validate_backbone  # slow to import

            return validate_backbone(self.settings.backbone, self.settings.image_size, self.settings.pooling)

        return self.folder.store.get("backbones.json", self._feature_config, validate)

    def _prepare_data_directory(self) -> Path:
        settings = self.settings
        if settings.data is not None:
            return Path(settings.data)
        _ = self._feature_count  # before a download
        if settings.profile == "demo":
            return create_demo_world(self.folder.store.root / "demo", settings.demo_images)
        if settings.profile == "coco-small" and settings.data_version == 2:
            return fetch_coco_small(settings.downloads)
        return fetch_coco(RELEASE_BY_PROFILE[settings.profile], settings.downloads)
