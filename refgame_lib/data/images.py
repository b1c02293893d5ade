"""Decoding of image files."""

from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image, ImageOps


def read_image(path: Path | BinaryIO, size: int | None = None) -> Image.Image:
    """Return the image at `path` as a viewer shows it (upright, RGB, on white), resized to a square of any `size`."""
    with Image.open(path) as file:
        if size:
            file.draft(None, (2 * size, 2 * size))  # a large JPEG is decoded at a fraction of its size
        image = ImageOps.exif_transpose(file)
    if image.mode.startswith("I;16"):  # `convert` would clip 16-bit grey at 255
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB").resize((size, size) if size else image.size, Image.Resampling.BICUBIC)
