"""settings.json, the record of a run folder: its settings, and where its results came from."""

import json
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import quote

from refgame_lib.runtime.digests import compute_digest
from refgame_lib.runtime.errors import InputError, validate_format_version
from refgame_lib.settings import FORMAT_1_SETTINGS, Settings, create_settings

FORMAT_VERSION = 2
LIBRARIES = ("refgame", "torch", "timm", "numpy", "pandas", "pillow", "nltk", "scipy")
# Format 1 mixed a digest of its loader's syntax tree into the input digest: on Python 3.11, on 3.12, and on later ones.
FORMAT_1_LOADER_DIGESTS = ("d057967ade7ee3bcb5990f7c", "f7a6dd78ddd566432e6338cb", "416018f922e241ff941234a4")


def resolve_path(path: object) -> Path:
    """Return `path` as an absolute one, from the working directory or, in `notebooks/`, from its parent."""
    root = Path.cwd().parent if Path.cwd().name == "notebooks" else Path.cwd()
    return (root / Path(str(path)).expanduser()).resolve()


def expand_list_files(names: Sequence[str]) -> list[str]:
    """Return `names`, with each one that ends in .txt replaced by the lines of that file."""
    try:
        texts = [resolve_path(name).read_text("utf-8-sig") if name.endswith(".txt") else name for name in names]
    except (OSError, ValueError) as error:
        raise InputError(f"exclude_images: cannot read a list of images: {error}") from error
    return sorted({line.strip() for text in texts for line in text.splitlines()} - {""})


def create_record(settings: Settings) -> dict[str, Any]:
    """Return the record of a new run with `settings`."""
    versions = {name: version(name) for name in LIBRARIES}
    return {"format": FORMAT_VERSION, "settings": settings.model_dump(mode="json"), "versions": versions}


def read_record(directory: Path) -> dict[str, Any] | None:
    """Return the record in `directory`, or None if the directory is absent or empty. Other content is an error."""
    path, advice = directory / "settings.json", "give `out` a new or empty folder"
    has_files = directory.is_file() or any(directory.glob("[!.]*"))  # first, as another process may be creating it
    if not path.exists():
        if has_files:
            raise InputError(f"{directory} has files that are not a run's; {advice}")
        return None
    try:
        record = json.loads(path.read_bytes())
        validate_format_version(path, record["format"], FORMAT_VERSION)
        record["settings"]["profile"], record["versions"]["refgame"]
    except InputError:
        raise
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is not a refgame run's; {advice}") from error
    return record


def restore_settings(record: dict[str, Any], **overrides: Any) -> Settings:
    """Return the settings of `record` with `overrides`, without those that describe the machine that wrote it."""
    stored = (
        FORMAT_1_SETTINGS | record["settings"] | dict.fromkeys(("judge", "jobs", "device", "scheduler", "downloads"))
    )
    stored |= {name: None for name in ("cache", "recorded_games") if not Path(stored.get(name) or "").is_dir()}
    return create_settings(**stored | overrides)


def format_directory_name(settings: Settings) -> str:
    """Return the profile of `settings`, then each override that changes results: "demo-alpha=3"."""
    parts: list[str] = [settings.profile]
    for name in settings.list_differences(create_settings(profile=settings.profile)):
        items = value if isinstance(value := getattr(settings, name), tuple) else [value]
        text = ",".join(repr(item).removesuffix(".0") if isinstance(item, float) else str(item) for item in items)
        parts.append(f"{name}={quote(text, safe=',')}")
    name = "-".join(parts)
    return name if len(name) <= 120 else f"{name[:100]}-{compute_digest(name)[:12]}"


def find_default_directory(settings: Settings) -> Path:
    """Return the run folder for `settings` under runs/. If a run with earlier defaults has its name, add a number."""
    name, number = format_directory_name(settings), 1
    directory = resolve_path(Path("runs", name))
    while (record := read_record(directory)) and settings.list_differences(restore_settings(record)):
        number += 1
        directory = directory.with_name(f"{name}-{number}")
    return directory


def compute_format_1_digests(annotations: Sequence[str], images: Sequence[str], contexts: list[dict]) -> list[str]:
    """Return the input digests that format 1 may have recorded for these file digests and given `contexts`."""
    loader_inputs = [compute_digest([annotations, loader]) for loader in FORMAT_1_LOADER_DIGESTS]
    return [compute_digest([digest, images, contexts]) for digest in loader_inputs]
