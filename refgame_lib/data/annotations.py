"""One split's captions file and instances file, as four tables."""

import unicodedata
from collections import defaultdict
from pathlib import Path
from typing import Any

import pandas as pd

from refgame_lib.data.geometry import compute_area_fraction
from refgame_lib.data.schema import CaptionsFile, InstancesFile, read_json, validate_content
from refgame_lib.data.text import is_spellable, normalize_text, remove_markup
from refgame_lib.runtime.errors import InputError, format_list, logger

MAX_UNSPELLABLE_FRACTION = 0.01  # up to this fraction of captions is skipped with a warning; more is an error


def read_split(captions_path: Path, instances_path: Path) -> dict[str, pd.DataFrame]:
    """Return the `images`, `captions`, `objects` and `categories` in the two files, with ids as text."""
    content = _read_file(captions_path, CaptionsFile, "caption", "holds no captions")
    captions = _create_caption_table(content, captions_path)
    captioned_files = {r["id"]: name for r in content.get("images") or [] if (name := r.get("file_name"))}
    content = _read_file(instances_path, InstancesFile, "category_id", "holds captions, not instances")
    images, categories = (_index_records(content, kind, instances_path) for kind in ("images", "categories"))
    files = {image: _normalize_file_name(record["file_name"]) for image, record in images.items()}
    captioned_files = {image: _normalize_file_name(name) for image, name in captioned_files.items()}
    unlisted_ids = set(captions["image"].tolist()) - files.keys()
    invalid_ids = unlisted_ids - captioned_files.keys() if captioned_files.keys() & files.keys() else unlisted_ids
    conflicts = [i for i, name in captioned_files.items() if i in files and not _is_same_file(name, files[i])]
    for problem, ids in (("an image_id that is no id in", invalid_ids), ("another file_name than", conflicts)):
        if ids:
            raise InputError(
                f"{captions_path} has {problem} the images of {instances_path} ({format_list(sorted(ids))}); "
                "are the two files from different splits?"
            )
    if unlisted_ids:
        logger.warning(f"{len(unlisted_ids)} images are listed only in {captions_path}, so they have no objects.")
    files |= {image: captioned_files[image] for image in unlisted_ids}
    objects = _create_object_table(content, images, categories, instances_path)
    used_ids = {record["category_id"] for record in content["annotations"]}
    category_rows = [(r["name"], r.get("supercategory", "none"), r["id"] in used_ids) for r in categories.values()]
    return {
        "images": pd.DataFrame({"image": list(files), "file": list(files.values())}, dtype="str"),
        "captions": captions,
        "objects": objects,
        "categories": pd.DataFrame(category_rows, columns=["category", "domain", "is_used"]),
    }


def _read_file(path: Path, schema: Any, required_field: str, swapped_message: str) -> Any:
    content = read_json(path)
    records = content.get("annotations") if isinstance(content, dict) else None
    other_field = "category_id" if required_field == "caption" else "caption"
    is_swapped = isinstance(records, list) and all(
        isinstance(record, dict) and other_field in record and required_field not in record for record in records
    )
    if is_swapped and (records or required_field == "caption"):
        raise InputError(f"{path} {swapped_message} in `annotations`; are the captions and instances files swapped?")
    return validate_content(path, content, schema)


def _index_records(content: Any, kind: str, path: Path) -> dict[str, Any]:
    records = {record["id"]: record for record in content[kind]}
    if duplicate_ids := [record["id"] for record in content[kind] if records[record["id"]] != record]:
        raise InputError(f"{path}: different {kind} share the id {format_list(duplicate_ids)}")
    return records


def _normalize_file_name(name: str) -> str:
    return name.replace("\\", "/").removeprefix("./")


def _is_same_file(first: str, second: str) -> bool:
    """Return whether two file names are equal, but for their Unicode form and leading directories."""
    shorter, longer = sorted((f"/{unicodedata.normalize('NFC', name)}" for name in (first, second)), key=len)
    return longer.endswith(shorter)


def _create_caption_table(content: CaptionsFile, path: Path) -> pd.DataFrame:
    rows, unspellable = [], []
    for record in content["annotations"]:
        for caption in [] if record.get("is_rejected") or record.get("is_precanned") else record["caption"]:
            if is_spellable(text := remove_markup(caption)):
                rows.append((record["image_id"], normalize_text(text)))
            else:
                unspellable.append(f"{caption[:40]!r} (image {record['image_id']})")
    if unspellable:
        message = f"{path}: the Speaker's letters, a to z, cannot spell the caption {format_list(unspellable, 5)}"
        if len(unspellable) > MAX_UNSPELLABLE_FRACTION * (len(rows) + len(unspellable)):
            raise InputError(f"{message}. Transliterate or remove these captions.")
        logger.warning(f"{message}. These captions are left out.")
    return pd.DataFrame(rows, columns=["image", "caption"], dtype="str")


def _create_object_table(content: InstancesFile, images: dict, categories: dict, path: Path) -> pd.DataFrame:
    fractions: dict[tuple[str, str], float] = defaultdict(float)
    errors = []
    for index, record in enumerate(content["annotations"]):
        image, category = images.get(record["image_id"]), categories.get(record["category_id"])
        try:
            if image is None:
                raise ValueError(f"image_id = {record['image_id']} is no id in `images`")
            if category is None:
                raise ValueError(f"category_id = {record['category_id']} is no id in `categories`")
            if min(image.get("width") or 0, image.get("height") or 0) < 1:
                raise ValueError(f"its image {image['id']} needs a width and a height in pixels")
            fractions[image["id"], category["name"]] += compute_area_fraction(record, image["width"], image["height"])
        except ValueError as error:
            errors.append(f"annotations[{index}]: {error}")
    if errors:
        raise InputError(f"{path}: {format_list(errors, 5)}")
    return pd.DataFrame(
        [(*key, value) for key, value in fractions.items()], columns=["image", "category", "area_fraction"]
    )
