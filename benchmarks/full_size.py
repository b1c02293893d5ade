"""Generated annotations and features of COCO 2014's size, through contexts, partitions and the start of pretraining."""

import json
import sys
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd

from benchmarks.timing import time_call
from refgame_lib.data import backbone
from refgame_lib.data.domains import COCO_UNKNOWN
from refgame_lib.experiments import contexts, inputs
from refgame_lib.run import Run
from refgame_lib.training.examples import CaptionDataset
from refgame_lib.training.trainer import Trainer

SPLITS = {"train2014": range(82_783), "val2014": range(82_783, 123_287)}
INSTANCE_COUNT, POLYGON_LENGTH, BATCH_COUNT = 7, 50, 20  # the first two are about as in COCO


def write_dataset(root: Path) -> None:
    rng = np.random.default_rng(0)
    words = np.array(["".join(rng.choice(list("etaoinshr"), rng.integers(2, 8))) for _ in range(25_000)])
    names = [*COCO_UNKNOWN, *words[-69:] + "x"]
    categories = [{"id": n, "name": name, "supercategory": f"domain {n % 11}"} for n, name in enumerate(names)]
    (root / "annotations").mkdir()
    for split, ids in SPLITS.items():
        (root / split).mkdir()
        images = [{"id": n, "file_name": f"{n}.jpg", "width": 640, "height": 480} for n in ids]
        sentences = words[rng.zipf(1.3, (5 * len(ids), 10)) % len(words)].tolist()
        captions = [{"image_id": ids[n // 5], "caption": " ".join(tokens)} for n, tokens in enumerate(sentences)]
        polygon = [rng.uniform(0, 480, POLYGON_LENGTH).round(2).tolist()]
        instances = [
            {"image_id": image, "category_id": category, "area": area, "segmentation": polygon, "bbox": [0, 0, 9, 9]}
            for image in ids
            for category, area in zip(
                rng.choice(rng.integers(80, size=3), INSTANCE_COUNT).tolist(),
                rng.exponential(20_000, INSTANCE_COUNT),
                strict=True,
            )
        ]
        for kind, content in (
            ("captions", {"annotations": captions}),
            ("instances", {"annotations": instances, "categories": categories}),
        ):
            (root / f"annotations/{kind}_{split}.json").write_text(json.dumps({"images": images, **content}))


def create_random_features(paths: list[Path], _config: object) -> dict[str, np.ndarray]:
    features = np.random.default_rng(int(paths[0].stem)).random((len(paths), 2048), np.float32)
    return {"features": features, "is_gpu": np.array([False])}


def create_image_table(_root: Path, files: list[str], *_: object) -> pd.DataFrame:
    return pd.DataFrame({"digest": files, "pixel_digest": files})


def start_pretraining(root: Path) -> None:
    """There are no photos, so reading images and the backbone are replaced. All else is the `paper` profile."""
    with (
        mock.patch.object(inputs, "check_images", create_image_table),
        mock.patch.multiple(backbone, validate_backbone=lambda *_: 2048, encode_images=create_random_features),
        mock.patch.multiple(contexts, encode_thumbnail=lambda _: b"", compute_file_digest=str),
    ):
        run = Run(root / "run", profile="paper", data=root, cache=root / "cache", jobs=1)
        print(f"{len(run.dataset.images)} images, {len(run.dataset.captions)} captions, {len(run.contexts)} contexts")
        for name in ("speaker", "layman"):
            trainer = Trainer(run.model_stage.create_job(name))
            dataset = CaptionDataset(trainer.captions, trainer.vocabulary)
            dataset.create_batches = mock.Mock(
                return_value=dataset.create_batches(run.settings.batch_size, np.random.default_rng(0))[:BATCH_COUNT]
            )
            with (
                mock.patch("refgame_lib.training.trainer.CaptionDataset", return_value=dataset),
                mock.patch.object(trainer, "compute_held_out_loss"),
            ):
                print(f"{name}: {time_call(partial(trainer.train_epoch, 1)) / BATCH_COUNT:.2f} s a batch")


if __name__ == "__main__":
    {"write": write_dataset, "start": start_pretraining}[sys.argv[1]](Path(sys.argv[2]))
