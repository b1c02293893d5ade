"""A captioner as a safetensors file, with its vocabulary, sizes and losses inside."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from safetensors import SafetensorError, safe_open

from refgame_lib.agents.vocabulary import Vocabulary
from refgame_lib.agents.word_encoder import WordEncoder
from refgame_lib.runtime.errors import InputError, validate_format_version

if TYPE_CHECKING:
    from refgame_lib.agents.captioner import Captioner

FORMAT_VERSION = 2  # format 1 is the same without an encoder
ENCODER_PREFIX = "encoder."


def encode_checkpoint(captioner: "Captioner", losses: list[dict[str, float]], device: str = "cpu") -> bytes:
    """Return the checkpoint of `captioner`, with the `losses` of its epochs and the `device` that trained it."""
    from safetensors.numpy import save

    metadata = {"format": FORMAT_VERSION, "vocabulary": captioner.vocabulary.symbols, "sizes": captioner.sizes}
    weights = {name: tensor.cpu().numpy() for name, tensor in captioner.state_dict().items()}
    if encoder := captioner.encoder:
        # The two large arrays were rounded to float16 when they were fitted.
        arrays: dict[str, Any] = {
            n: array.astype(np.float16) if array.ndim == 2 else array for n, array in encoder.arrays.items()
        }
        arrays["texts"] = np.frombuffer(json.dumps(encoder.texts).encode(), np.uint8)
        weights |= {ENCODER_PREFIX + name: np.ascontiguousarray(array) for name, array in arrays.items()}
    # One entry, because safetensors writes several in no fixed order.
    return save(weights, {"refgame": json.dumps(metadata | {"losses": losses, "device": device})})


def read_about(path: Path) -> dict[str, Any]:
    """Return the metadata of the checkpoint at `path`: format, vocabulary, sizes and losses. It needs no torch."""
    try:
        with safe_open(path, "numpy") as file:
            metadata = json.loads((file.metadata() or {})["refgame"])
    except (SafetensorError, KeyError, OSError) as error:
        raise InputError(f"{path} is missing, damaged or not a refgame model; restore it from a copy") from error
    validate_format_version(path, metadata["format"], FORMAT_VERSION)
    return metadata


def read_captioner(path: Path) -> "Captioner":
    """Return the captioner in the checkpoint at `path`, in evaluation mode."""
    import torch
    from safetensors.numpy import load_file

    from refgame_lib.agents.captioner import Captioner
    from refgame_lib.runtime.device import configure_process

    configure_process()
    metadata = read_about(path)
    weights, encoder = load_file(path), None
    if arrays := {
        n.removeprefix(ENCODER_PREFIX): weights.pop(n) for n in list(weights) if n.startswith(ENCODER_PREFIX)
    }:
        texts = json.loads(arrays.pop("texts").tobytes())
        encoder = WordEncoder(arrays, texts)
    with torch.random.fork_rng([]):  # the initial weights must not advance the user's generator
        captioner = Captioner(Vocabulary(tuple(metadata["vocabulary"])), **metadata["sizes"], encoder=encoder)
    captioner.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
    return captioner.eval()
