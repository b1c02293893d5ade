"""Features and pretraining, each beside a plain loop. Both sides have one core, and the same inputs."""

import contextlib
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import timm
import torch
from PIL import Image
from torch.utils.data import DataLoader
from torchvision import transforms

from benchmarks.timing import time_call
from refgame_lib.agents import captioner
from refgame_lib.data.backbone import encode_images
from refgame_lib.run import Run
from refgame_lib.training.examples import CaptionDataset
from refgame_lib.training.trainer import Trainer

IMAGE_COUNT = 128
PLAIN_LAYERS = {"apply_linear": lambda layer, values: layer(values), "apply_dropout": torch.nn.functional.dropout}


class PhotoDataset(torch.utils.data.Dataset):
    def __init__(self, paths: list[Path], size: int) -> None:
        resize = transforms.Resize((size, size), transforms.InterpolationMode.BICUBIC)
        normalize = transforms.Normalize(timm.data.IMAGENET_DEFAULT_MEAN, timm.data.IMAGENET_DEFAULT_STD)
        self.paths, self.transform = paths, transforms.Compose([resize, transforms.ToTensor(), normalize])

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> torch.Tensor:
        return self.transform(Image.open(self.paths[index]).convert("RGB"))


def measure_features(run: Run) -> dict[str, Any]:
    """Loading the model is part of both times. The plain loop computes the class token, our features' first half."""
    settings, results = run.settings, {}
    paths = [run.dataset.get_path(image) for image in run.dataset.images.index[-IMAGE_COUNT:]]
    config = replace(run.input_stage.features.config, device="cpu")

    @torch.no_grad()
    def encode_plainly() -> None:
        model = timm.create_model(
            settings.backbone, pretrained=True, num_classes=0, img_size=settings.image_size
        ).eval()
        batches = DataLoader(PhotoDataset(paths, settings.image_size), 32)
        results["plain"] = torch.cat([model(batch) for batch in batches]).numpy()

    plain_seconds, seconds = time_call(encode_plainly), time_call(lambda: results.update(encode_images(paths, config)))
    return {
        "features_ms_per_image": 1000 * seconds / len(paths),
        "features_plain_ms_per_image": 1000 * plain_seconds / len(paths),
        "features_largest_difference": float(abs(results["plain"] - np.hsplit(results["features"], 2)[0]).max()),
        "features_speedup": plain_seconds / seconds,
    }


def create_plain_batches(dataset: CaptionDataset, size: int, rng: np.random.Generator) -> list[list[np.ndarray]]:
    """Return shuffled batches of about `size` captions of `dataset`, each to be padded to its longest."""
    count = len(dataset.tokens)
    return [[batch] for batch in np.array_split(rng.permutation(count), -(-count // size))]


def measure_pretraining(run: Run) -> dict[str, Any]:
    """One epoch of the Speaker and of the Expert. The plain way has shuffled batches and torch's own layers."""
    results, seconds = {}, {"": 0.0, "plain_": 0.0}
    for name in ("speaker", "expert"):
        job = run.model_stage.create_job(name)
        job = replace(job, config=replace(job.config, epochs=1, device="cpu"))
        for prefix in seconds:
            trainer, losses = Trainer(job), {}
            with contextlib.ExitStack() as stack:
                if prefix:
                    trainer.optimizer = torch.optim.AdamW(
                        trainer.modules.parameters(), weight_decay=job.config.weight_decay
                    )
                    stack.enter_context(mock.patch.multiple(captioner, **PLAIN_LAYERS))
                    stack.enter_context(mock.patch.object(CaptionDataset, "create_batches", create_plain_batches))
                seconds[prefix] += time_call(lambda t=trainer, result=losses: result.update(t.train_epoch(1)))
            results[f"pretraining_{prefix}{name}_loss"] = losses["held_out"]
    results |= {f"pretraining_{prefix}seconds": total for prefix, total in seconds.items()}
    return results | {"pretraining_speedup": seconds["plain_"] / seconds[""]}
