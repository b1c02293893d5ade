"""Contexts given in a file: a run's contexts.json, or either list that the paper's authors published."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field
from typing_extensions import TypedDict

from refgame_lib.data.coco import Dataset
from refgame_lib.data.contexts import Context
from refgame_lib.data.domains import Domain
from refgame_lib.data.names import compute_name_key
from refgame_lib.data.schema import Id, Name, read_json, validate_content
from refgame_lib.runtime.errors import InputError, format_list, logger

IdPair = Annotated[list[Id], Field(min_length=2, max_length=2)]
FourIds = Annotated[list[Id], Field(min_length=4, max_length=4)]


class ContextRecord(TypedDict):
    id: int
    unknown_category: Name
    unknown: IdPair
    known: IdPair


class AdaptationRecord(TypedDict):
    """An entry of the authors' file of 66 contexts, which does not say which two images are unknown."""

    context_id: int
    unknown_label: Name
    neighbor_names: FourIds


def read_contexts(path: Path, dataset: Dataset, domains: Sequence[Domain]) -> list[Context]:
    """Return the contexts in the file `path` that `dataset` and `domains` can play. The others are counted."""
    records = _read_records(path, dataset)
    ids = {str(image): image for image in dataset.images.index.tolist()}
    domain_by_key = {compute_name_key(domain.unknown): domain for domain in domains}
    if names := {
        r["unknown_category"] for r in records if compute_name_key(r["unknown_category"]) not in domain_by_key
    }:
        raise InputError(
            f"{path} has the unknown_category {format_list(sorted(names))}, and this run has "
            f"{format_list(domain.unknown for domain in domains)}; set `unknown` to the file's categories"
        )
    contexts, seen_keys = [], set()
    dropped = Counter({"duplicates": 0, "with one image twice": 0, "with images not in the data": 0})
    for record in records:
        domain = domain_by_key[compute_name_key(record["unknown_category"])]
        key = (domain.name, *sorted(record["unknown"]), *sorted(record["known"]))
        if key in seen_keys:
            dropped["duplicates"] += 1
        elif len(set(key[1:])) < 4:
            dropped["with one image twice"] += 1
        elif not set(key[1:]) <= ids.keys():
            dropped["with images not in the data"] += 1
        else:
            images = [ids[image] for image in record["unknown"]], [ids[image] for image in record["known"]]
            contexts.append(Context(record["id"], domain.name, domain.unknown, *images))
        seen_keys.add(key)
    counts = ", ".join(f"{count} {reason}" for reason, count in dropped.items())
    report = f"{path}: {len(contexts)} of {len(records)} contexts can be played; left out: {counts}."
    if not contexts:
        raise InputError(report)
    logger.warning(report)
    return sorted(contexts, key=lambda context: context.domain)


def _read_records(path: Path, dataset: Dataset) -> list[ContextRecord]:
    content = read_json(path)
    if isinstance(content, dict):
        entries = validate_content(path, content, dict[int, tuple[FourIds, FourIds]])
        content = [_convert_labelled_entry(number, *entry) for number, entry in entries.items()]
    elif isinstance(content, list) and any(isinstance(item, dict) and "neighbor_names" in item for item in content):
        content = _convert_adaptation_records(validate_content(path, content, list[AdaptationRecord]), dataset)
    records = validate_content(path, content, list[ContextRecord])
    by_id = {record["id"]: record for record in records}
    if duplicate_ids := [record["id"] for record in records if by_id[record["id"]] != record]:
        raise InputError(f"{path}: different contexts share the id {format_list(duplicate_ids)}")
    return records


def _convert_labelled_entry(number: int, images: list[str], labels: list[str]) -> dict[str, Any]:
    unknown_label = next((label for label in labels if label != "known_category"), "")
    return {
        "id": number,
        "unknown_category": unknown_label.removeprefix("unknown_"),
        "unknown": [image for image, label in zip(images, labels, strict=True) if label == unknown_label],
        "known": [image for image, label in zip(images, labels, strict=True) if label == "known_category"],
    }


def _convert_adaptation_records(records: list[AdaptationRecord], dataset: Dataset) -> list[dict[str, Any]]:
    """The unknown images of a context are the two in which its unknown category is largest."""
    id_by_file = {file.rpartition("/")[2]: str(image) for image, file in dataset.images["file"].items()}
    keys = {name: compute_name_key(name) for name in dataset.categories["category"]}
    areas = {(str(image), keys[name]): area for image, name, area in dataset.objects.itertuples(index=False)}
    has_unique_ids, converted = len({record["context_id"] for record in records}) == len(records), []
    for index, record in enumerate(records):
        category, names = record["unknown_label"].removeprefix("unknown_"), record["neighbor_names"]
        ids = [
            id_by_file.get(name.rpartition("/")[2], re.sub(r"^(?:.*_)?0*(\d+)\.\w+$", r"\1", name)) for name in names
        ]
        ids.sort(key=lambda image: -areas.get((image, compute_name_key(category)), -1))
        number = record["context_id"] if has_unique_ids else index
        converted.append({"id": number, "unknown_category": category, "unknown": ids[:2], "known": ids[2:]})
    return converted
