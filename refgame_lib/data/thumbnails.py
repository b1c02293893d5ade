"""Small copies of the played images, which a run folder keeps for figures and widgets."""

import io
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from PIL import Image

from refgame_lib.data.coco import ImageId
from refgame_lib.data.images import read_image
from refgame_lib.runtime.digests import compute_file_digest
from refgame_lib.runtime.errors import logger

THUMBNAIL_SIZE = 192


def encode_thumbnail(path: Path) -> bytes:
    """Return the image at `path` as a small square JPEG."""
    read_image(path, THUMBNAIL_SIZE).save(buffer := io.BytesIO(), "JPEG", quality=85)
    return buffer.getvalue()


def read_pixels(path: str, digest: str, thumbnail: bytes) -> Image.Image:
    """Return the image at `path` if that file still has `digest`, and otherwise its `thumbnail`."""
    if Path(path).is_file() and compute_file_digest(Path(path)) == digest:
        return read_image(Path(path))
    _warn_of_thumbnails(Path(path).parent)
    return read_image(io.BytesIO(thumbnail))


@cache
def _warn_of_thumbnails(directory: Path) -> None:
    logger.warning(
        f"The run's images are not in {directory}, so `pixels` gives their {THUMBNAIL_SIZE}-pixel thumbnails."
    )


@dataclass(frozen=True)
class Thumbnails:
    """JPEG bytes by image id. Figures accept this in place of a `Dataset`."""

    jpegs: Mapping[ImageId, bytes]

    def read_image(self, image: ImageId, size: int) -> Image.Image:
        """Return `image`, resized to a square of `size` pixels."""
        return read_image(io.BytesIO(self.jpegs[image]), size)
