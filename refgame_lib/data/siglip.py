"""SigLIP's embeddings of images and texts, cached one by one. It needs the extra `judge`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from importlib.util import find_spec
from typing import Any

import numpy as np
from PIL import Image

from refgame_lib.runtime.errors import InputError
from refgame_lib.runtime.workers import Workers
from refgame_lib.store import Store, code_digest

MODEL_NAME = "google/siglip-base-patch16-224"
IMAGE_SIZE, TEXT_LENGTH = 224, 64  # the model was trained on texts padded to this many tokens
TEXT_BATCH_SIZE, ITEMS_PER_TASK = 8, 64
ENTRY_NAME = "siglip.safetensors"


class ModelUnavailableError(InputError):
    """The extra `judge` is not installed, or SigLIP's weights cannot be fetched."""


@dataclass(frozen=True)
class Siglip:
    """A handle that is cheap to copy. `store` caches the embeddings, and `device` is the setting of that name."""

    store: Store
    device: str = "cpu"

    def embed(self, items: Sequence[str | Image.Image], workers: Workers | None = None) -> np.ndarray:
        """Return unit vectors (items, 768) for `items`, which are texts or images. `workers` compute missing ones."""
        inputs = [item.lower() if isinstance(item, str) else _resize_image(item) for item in items]
        keys = [self.store.get_path(ENTRY_NAME, [value, code_digest(__file__)]).stem for value in inputs]
        vectors = {key: self.store.read(ENTRY_NAME, key) for key in set(keys)}
        missing = list({key: value for key, value in zip(keys, inputs, strict=True) if vectors[key] is None}.items())
        if missing and not find_spec("transformers"):
            raise ModelUnavailableError("SigLIP needs transformers: in the checkout, run pip install '.[judge]'")
        starts = range(0, len(missing), ITEMS_PER_TASK)
        tasks = [partial(self._compute_embeddings, dict(missing[n : n + ITEMS_PER_TASK])) for n in starts]
        for computed in (workers or Workers()).map(tasks, "SigLIP" if workers else ""):
            vectors |= computed
        return np.array([vectors[key]["vector"] for key in keys])

    def _compute_embeddings(self, inputs: dict[str, Any]) -> dict[str, dict[str, np.ndarray]]:
        import torch

        model, tokenizer = _load_model(self.device)
        texts = [key for key, value in inputs.items() if isinstance(value, str)]
        vectors: dict[str, torch.Tensor] = {}
        with torch.no_grad():
            for start in range(0, len(texts), TEXT_BATCH_SIZE):
                keys = texts[start : start + TEXT_BATCH_SIZE]
                options = {"padding": "max_length", "max_length": TEXT_LENGTH, "truncation": True}
                tokens = torch.tensor(tokenizer([inputs[key] for key in keys], **options)["input_ids"])
                vectors.update(zip(keys, model.text_model(tokens.to(model.device)).pooler_output, strict=True))
            for key in inputs.keys() - texts:
                pixels = torch.tensor(inputs[key]).permute(2, 0, 1)[None].to(model.device) / 127.5 - 1
                vectors[key] = model.vision_model(pixels).pooler_output[0]
        unit_vectors = {key: {"vector": (vector / vector.norm()).cpu().numpy()} for key, vector in vectors.items()}
        return {key: self.store.write(ENTRY_NAME, key, value) for key, value in unit_vectors.items()}


def _resize_image(image: Image.Image) -> np.ndarray:
    return np.array(image.convert("RGB").resize((IMAGE_SIZE, IMAGE_SIZE), Image.Resampling.BICUBIC))


@cache
def _load_model(device: str) -> tuple[Any, Any]:
    from refgame_lib.runtime.device import configure_process, resolve_device

    configure_process()
    try:
        from transformers import AutoModel, AutoTokenizer, logging

        logging.set_verbosity_error()
        logging.disable_progress_bar()
        model, tokenizer = AutoModel.from_pretrained(MODEL_NAME), AutoTokenizer.from_pretrained(MODEL_NAME)
    except Exception as error:  # transformers, the hub client and the HTTP library each raise their own
        raise ModelUnavailableError(f"cannot load {MODEL_NAME}: {str(error).strip().splitlines()[0]}") from error
    return model.eval().to(resolve_device(device)), tokenizer
