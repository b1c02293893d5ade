"""The frozen pretrained network that turns an image into a vector of features."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from torchvision.transforms.v2.functional import normalize

from refgame_lib.data.images import read_image
from refgame_lib.runtime.device import configure_process, resolve_device
from refgame_lib.runtime.errors import InputError, format_suggestion

POOLING_REQUIREMENTS = {"patches": "num_prefix_tokens", "stages": "forward_intermediates"}  # attributes of a model


class Backbone:
    """The pretrained timm model `name` without its classifier, for square images of `size` pixels, on `device`.

    With `pooling` "patches", a vision transformer's features are its class token and the mean of its patch tokens.
    With "stages", they are the spatial means of all of a network's stages; the early ones keep color and texture.
    A backbone that lacks those parts is pooled in its own way.
    """

    def __init__(self, name: str, size: int, pooling: str = "default", device: str = "cpu") -> None:
        configure_process()
        self.model, self.device = _load_model(name, size).to(device, memory_format=torch.channels_last), device
        self.pooling = pooling if getattr(self.model, POOLING_REQUIREMENTS.get(pooling, "forward"), None) else "default"
        self.mean, self.std = ((255 * torch.tensor(self.model.pretrained_cfg[key])).tolist() for key in ("mean", "std"))
        self.batch_size = 64 if device != "cpu" else 4 if size > 128 else 16  # on a CPU, what fits its caches

    @torch.no_grad()
    def encode_pixels(self, pixels: np.ndarray) -> np.ndarray:
        """Return the features (images, features) of the bytes `pixels` (images, size, size, 3)."""
        inputs = normalize(torch.from_numpy(pixels).to(self.device).permute(0, 3, 1, 2).float(), self.mean, self.std)
        with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
            if self.pooling == "stages":
                stages = self.model.forward_intermediates(inputs, intermediates_only=True)
                return torch.cat([stage.mean((2, 3)) for stage in stages], 1).cpu().numpy()
            if self.pooling == "default":
                return self.model(inputs).cpu().numpy()
            tokens = self.model.forward_features(inputs)
        return torch.cat([tokens[:, 0], tokens[:, self.model.num_prefix_tokens :].mean(1)], 1).cpu().numpy()


def _load_model(name: str, size: int) -> Any:
    if ":" not in name and not timm.is_model(name):
        raise InputError(f"backbone: timm has no model {name!r}{format_suggestion(name, timm.list_pretrained())}")
    try:
        model: Any = timm.create_model(name, pretrained=True, num_classes=0)
    except Exception as error:  # timm, the hub client and the HTTP library each raise their own
        raise InputError(
            f"cannot load the backbone {name!r}: {error}\nIts weights come from huggingface.co: check the name "
            "and the connection, or copy a Hugging Face cache that has them and point HF_HOME at it."
        ) from error
    native_size = model.pretrained_cfg["input_size"][-1]
    if model.pretrained_cfg.get("fixed_input_size") and native_size != size:
        try:
            model = timm.create_model(name, pretrained=True, num_classes=0, img_size=size)
        except (TypeError, RuntimeError, AssertionError, ValueError):
            raise InputError(f"the backbone {name!r} takes only image_size = {native_size}") from None
    return model.eval()


def validate_backbone(name: str, size: int, pooling: str) -> int:
    """Return the feature count of `Backbone(name, size, pooling)`; raise an `InputError` if it cannot encode."""
    backbone = Backbone(name, size, pooling)
    try:
        return backbone.encode_pixels(np.zeros((1, size, size, 3), np.uint8)).shape[1]
    except (RuntimeError, AssertionError, ValueError) as error:
        native_size = backbone.model.pretrained_cfg["input_size"][-1]
        raise InputError(f"the backbone {name!r} fails at image_size = {size} ({error}); try {native_size}") from None


@lru_cache(maxsize=1)
def _get_backbone(name: str, size: int, pooling: str, device: str, _weights_digest: str) -> Backbone:
    return Backbone(name, size, pooling, device)


def encode_images(paths: Sequence[Path], config: Any) -> dict[str, np.ndarray]:
    """Return the `features` of the image files `paths` under the `FeatureConfig` `config`, and `is_gpu`."""
    device, size = resolve_device(config.device), config.image_size
    backbone, batches = _get_backbone(config.backbone, size, config.pooling, device, config.weights_digest), []
    with ThreadPoolExecutor(1 if device == "cpu" else 8) as pool:  # decodes while the network runs
        images = pool.map(lambda path: np.asarray(read_image(path, size)), paths)
        while batch := list(islice(images, backbone.batch_size)):
            padding = [np.zeros_like(batch[0])] * (backbone.batch_size - len(batch))  # one shape, so one rounding
            batches.append(backbone.encode_pixels(np.stack(batch + padding))[: len(batch)])
    features = np.concatenate(batches)
    if not np.isfinite(features).all():
        raise InputError(f"the backbone {config.backbone!r} gives features that are not finite; check its weights")
    return {"features": features, "is_gpu": np.array([device != "cpu"])}
