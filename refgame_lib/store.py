"""The cache: results stored under a key of everything that they depend on. It is safe to delete."""

import dataclasses
import gzip
import io
import json
import sys
import uuid
import zlib
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import safetensors.numpy

from refgame_lib.runtime.digests import compute_digest
from refgame_lib.runtime.errors import InputError, logger
from refgame_lib.runtime.locks import hold_lock
from refgame_lib.runtime.sources import PACKAGE_DIRECTORY, compute_source_digest
from refgame_lib.runtime.workers import Workers

T = TypeVar("T")

# The encoder and the decoder for each file suffix.
CODECS: dict[str, tuple[Callable[[Any], bytes], Callable[[bytes], Any]]] = {
    ".json": (lambda value: json.dumps(value).encode(), json.loads),
    ".parquet": (pd.DataFrame.to_parquet, lambda data: pd.read_parquet(io.BytesIO(data))),
    ".safetensors": (safetensors.numpy.save, safetensors.numpy.load),
    ".bytes": (bytes, bytes),
}


@cache
def code_digest(*parts: str) -> str:
    """Return a digest of library code and its imports. `parts` are modules or packages, relative to the library."""
    paths = [PACKAGE_DIRECTORY / part for part in parts]
    return compute_source_digest(file for path in paths for file in (path.rglob("*.py") if path.is_dir() else [path]))


def compute_key(value: object) -> str:
    """Return the cache key of `value`, which may hold JSON values, bytes, arrays, tables and dataclasses.

    A dataclass contributes its code and each field that it compares. A job that is a callable dataclass is therefore
    both the only input of its computation and the key of the result.
    """
    return compute_digest(value, _serialize)


def _serialize(value: Any) -> object:
    if isinstance(value, bytes | np.ndarray):
        return compute_digest(bytes(value))
    if isinstance(value, pd.DataFrame):
        return compute_digest(value.to_dict("list"))
    fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.compare}
    return [type(value).__name__, code_digest(str(sys.modules[type(value).__module__].__file__)), fields]


def write_atomically(path: Path, data: bytes | str) -> None:
    """Write `data` to `path`, so that readers see the old file or the new one and never a part."""
    temp_path = path.with_name(f".{uuid.uuid4().hex}.tmp")  # Parquet readers skip names that start with a dot
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        temp_path.write_bytes(data.encode() if isinstance(data, str) else data)
        temp_path.replace(path)
    except OSError as error:
        message = f"cannot write {path}: {error.strerror}. Finished work is kept: correct this and run again."
        raise InputError(message) from error
    finally:
        if temp_path.exists():
            temp_path.unlink()


@dataclasses.dataclass(frozen=True)
class Store:
    """A directory of results, shared by runs, processes and machines.

    Each method takes an entry's `name`, such as "features.safetensors", whose suffix selects the codec, and its `key`,
    which is any value that `compute_key` accepts. Entries are wrapped in uncompressed gzip for its checksum.
    """

    root: Path

    def get(self, name: str, key: object, compute: Callable[[], T]) -> T:
        """Return the stored result. If it is missing, one process calls `compute` and stores what it returns."""
        if (value := self.read(name, key)) is not None:
            return value
        with hold_lock(self.get_path(name, key).with_suffix(".lock")):
            if (value := self.read(name, key)) is not None:
                return value
            return self.write(name, key, compute())

    def get_all(self, name: str, jobs: Sequence[Callable[[], T]], workers: Workers, label: str = "") -> list[T]:
        """Return the result of each of `jobs`, which are their own keys. `workers` compute the missing ones."""
        keys = [compute_key(job) for job in jobs]
        values = [self.read(name, key) for key in keys]
        missing = [partial(self.get, name, keys[n], jobs[n]) for n, value in enumerate(values) if value is None]
        computed = iter(workers.map(missing, label))
        return [next(computed) if value is None else value for value in values]

    def read(self, name: str, key: object) -> Any:
        """Return the stored result, or None if it is missing or damaged."""
        path = self.get_path(name, key)
        try:
            # A power failure leaves an empty file, which Python accepts as gzip.
            data = gzip.decompress(path.read_bytes() or b"empty")
        except FileNotFoundError:
            return None
        except (gzip.BadGzipFile, EOFError, zlib.error):
            logger.warning(f"{path} is damaged, and will be rebuilt.")
            path.unlink(missing_ok=True)
            return None
        return CODECS[Path(name).suffix][1](data)

    def write(self, name: str, key: object, value: T) -> T:
        """Store `value` and return it as `read` would, so that a first run and a rerun see the same types."""
        encode, decode = CODECS[Path(name).suffix]
        data = encode(value)
        write_atomically(self.get_path(name, key), gzip.compress(data, compresslevel=0))
        return decode(data)

    def get_path(self, name: str, key: object) -> Path:
        """Return the path of an entry, whether or not it exists."""
        return self.root / Path(name).stem / f"{compute_key(key)}{Path(name).suffix}.gz"
