"""Validation of image files, before any long work."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from PIL import Image

from refgame_lib.data.images import read_image
from refgame_lib.runtime.digests import compute_digest, compute_file_digest
from refgame_lib.runtime.errors import InputError, format_list
from refgame_lib.runtime.workers import Workers
from refgame_lib.store import Store, write_atomically

MAX_FILE_BYTES = 200_000_000
MAX_PIXELS = 80_000_000  # COCO's images have at most 640 x 640
FILES_PER_JOB = 256


@dataclass(frozen=True)
class ImageCheckJob:
    root: str
    file_stats: list[tuple[str, int, int, int]]  # the relative path, the size, and the two change times

    def __call__(self) -> list[tuple[str, str, str]]:
        """Return each file's digest, the digest of its pixels, and an error message that is empty if it decodes."""
        results = []
        for file, *_ in self.file_stats:
            try:
                with Image.open(path := Path(self.root, file)) as image:
                    if image.width * image.height > MAX_PIXELS:
                        raise ValueError(f"over the limit of {MAX_PIXELS:,} pixels")
                results.append((compute_file_digest(path), compute_digest(read_image(path).tobytes()), ""))
            except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
                results.append(("", "", str(error)))
        return results


def check_images(root: Path, files: Sequence[str], store: Store, workers: Workers) -> pd.DataFrame:
    """Return the `digest` and the `pixel_digest` of each of `files` under `root`, or raise an `InputError`.

    `workers` decode the files. `store` caches the results until a file changes.
    """
    file_stats, errors = [], {}
    for file in files:
        try:
            stat = os.stat(os.path.join(root, file))
        except OSError as error:
            errors[file] = "missing" if isinstance(error, FileNotFoundError) else str(error.strerror)
            continue
        if stat.st_size > MAX_FILE_BYTES:
            errors[file] = f"over the limit of {MAX_FILE_BYTES:,} bytes"
        file_stats.append((file, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))
    _reject_files(root, errors, store)
    jobs = [ImageCheckJob(str(root), file_stats[n : n + FILES_PER_JOB]) for n in range(0, len(files), FILES_PER_JOB)]
    results = [result for part in store.get_all("images.json", jobs, workers, "checking images") for result in part]
    _reject_files(root, {file: result[2] for file, result in zip(files, results, strict=True) if result[2]}, store)
    return pd.DataFrame([result[:2] for result in results], columns=["digest", "pixel_digest"])


def _reject_files(root: Path, errors: dict[str, str], store: Store) -> None:
    if errors:
        list_path = store.root / f"bad-images-{compute_digest(list(errors))[:8]}.txt"
        write_atomically(list_path, "\n".join(errors).encode(errors="replace") + b"\n")
        raise InputError(
            f"the file_name of {len(errors)} images in {root} gives no usable file: "
            f"{format_list(f'{file} ({message})' for file, message in errors.items())}. Replace them, or leave them "
            f"out with `-p exclude_images {list_path}`, a file that lists them all."
        )
