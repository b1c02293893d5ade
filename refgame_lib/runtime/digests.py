"""SHA-256 digests. Run folders and seeds depend on these values, so they must never change."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path


def compute_digest(value: object, serialize: Callable[[object], object] | None = None) -> str:
    """Return 24 hexadecimal digits that identify a value.

    Args:
        value: Bytes, or a value that JSON can encode.
        serialize: Converts any other object in `value` to one that JSON can encode.
    """
    data = value if isinstance(value, bytes) else json.dumps(value, sort_keys=True, default=serialize).encode()
    return hashlib.sha256(data).hexdigest()[:24]


def compute_file_digest(path: Path) -> str:
    """Return the digest of the content of the file at `path`."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:24]
