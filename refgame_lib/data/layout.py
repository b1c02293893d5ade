"""Finding the annotation files and image directories of a data set in COCO format."""

import os
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from refgame_lib.runtime.errors import InputError, format_list, format_suggestion, logger


@dataclass(frozen=True)
class Split:
    name: str  # "val2017" for captions_val2017.json, "" for captions.json
    captions: Path
    instances: Path
    images: Path


def find_splits(root: Path, split_names: Sequence[str] = (), requires_training_split: bool = False) -> list[Split]:
    """Return one split of `root`, or a training split and then a validation split.

    Args:
        root: The data directory.
        split_names: The splits to use; by default, all that are complete.
        requires_training_split: Whether it is an error, and not a warning, if by default a split is skipped.
    """
    if not root.is_dir():
        raise InputError(f"no data folder {root}; give `data` a folder that holds annotations/ and the images")
    captions, instances = _find_annotation_files(root, "captions"), _find_annotation_files(root, "instances")
    names = sorted(captions.keys() & instances.keys())
    if not names:
        raise InputError(
            f"{root}: the captions ({format_list(p.name for p in captions.values())}) and the instances "
            f"({format_list(p.name for p in instances.values())}) are from different splits; give both files of one"
        )
    for name in split_names:
        if name not in names:
            raise InputError(f"{root} has no annotations for the split {name!r}{format_suggestion(name, names)}")
    names = list(split_names) or names
    directories = {name: next((f for f in (root / name, root / "images" / name) if f.is_dir()), None) for name in names}
    if "" in names or not any(directories.values()):
        directories = dict.fromkeys(names, root / "images" if (root / "images").is_dir() else root)
    # COCO's annotation archive covers both splits, even when only one split's images were unpacked.
    splits = [
        Split(name, captions[name], instances[name], directory or root / name)
        for name, directory in directories.items()
        if directory or split_names
    ]
    skipped = sorted((captions.keys() | instances.keys()) - {split.name for split in splits})
    is_validation_only = len(splits) == 1 and "val" in splits[0].name.lower()
    if not split_names and (skipped or (requires_training_split and is_validation_only)):
        cause = f"{root} lacks the images or an annotation file of the split {format_list(skipped or ['train'])}"
        if requires_training_split and len(splits) == 1:
            raise InputError(f"{cause}. To train and play on one split, set `splits` to {splits[0].name!r}.")
        logger.warning(f"{cause}, which is skipped. Set `splits` to silence this message.")
    return splits if len(splits) == 1 else _select_train_and_val(root, splits)


def locate_files(root: Path, split: Split, file_names: Sequence[str]) -> list[str]:
    """Return the path under `root` of each of the `file_names` of `split`.

    A name that matches no file may repeat the image directory ("images/a.jpg"), or differ from its file in Unicode
    form or in case. It is matched if exactly one file fits.
    """
    prefix = "" if split.images == root else f"{split.images.relative_to(root).as_posix()}/"
    top_level = set(os.listdir(split.images)) if split.images.is_dir() else set()
    paths = [name if os.path.isabs(name) else prefix + name for name in file_names]
    unmatched = [
        n for n, name in enumerate(file_names) if name not in top_level and not os.path.exists(root / paths[n])
    ]
    candidates: dict[str, list[str]] = {}
    for path in split.images.rglob("*") if unmatched else []:
        name = path.relative_to(split.images).as_posix()
        candidates.setdefault(_fold_file_name(name), []).append(prefix + name)
    for index in unmatched:
        name = _fold_file_name(file_names[index])
        stripped_name = f"/{name}".rpartition(f"/{_fold_file_name(split.images.name)}/")[2]
        if len(matches := candidates.get(name) or candidates.get(stripped_name, [])) == 1:
            paths[index] = matches[0]
        elif (root / file_names[index]).is_file():
            paths[index] = file_names[index]
    return paths


def _fold_file_name(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


def _find_annotation_files(root: Path, kind: str) -> dict[str, Path]:
    files = {
        match[1]: path
        for path in [*sorted(root.glob("*")), *sorted(root.glob("[aA]nnotations/*"))]
        if (match := re.fullmatch(rf"{kind}[_-]?(.*)\.json", path.name, re.IGNORECASE))
    }
    if not files:
        raise InputError(f"{root} has no annotations/{kind}.json or annotations/{kind}_<split>.json")
    return files


def _select_train_and_val(root: Path, splits: list[Split]) -> list[Split]:
    train, val = ([split for split in splits if kind in split.name.lower()] for kind in ("train", "val"))
    names = format_list(split.name for split in splits)
    if len({year for split in train + val for year in re.findall(r"20\d\d", split.name)}) > 1:
        raise InputError(f"{root} mixes years ({names}), whose splits overlap; name one year's in `splits`")
    if len(train) != 1 or len(val) != 1:
        raise InputError(f"{root} has the splits {names}; name one, or a train and a val one, in `splits`")
    return train + val
