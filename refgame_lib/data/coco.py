"""A data set in COCO format: its splits, merged into four tables."""

import gc
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import pandas as pd
from PIL import Image

from refgame_lib.data.annotations import read_split
from refgame_lib.data.images import read_image
from refgame_lib.data.layout import Split, locate_files
from refgame_lib.data.schema import validate_file_size
from refgame_lib.runtime.digests import compute_file_digest
from refgame_lib.runtime.errors import InputError, format_list
from refgame_lib.store import Store, code_digest

ImageId = int | str
TABLES = ("images", "captions", "objects", "categories")


@dataclass(frozen=True)
class Dataset:
    root: Path
    instances: Path  # the file that lists the categories, for messages
    images: pd.DataFrame  # by image id: file (under root), train and play (what the image may be used for)
    captions: pd.DataFrame  # image, caption (normalized)
    objects: pd.DataFrame  # image, category, area_fraction (of the image, summed over instances)
    categories: pd.DataFrame  # category, domain (its super-category, or "")
    file_digests: list[str]  # of the annotation files

    def get_path(self, image: ImageId) -> Path:
        """Return the path of the file of `image`."""
        return self.root / self.images.at[image, "file"]

    def read_image(self, image: ImageId, size: int) -> Image.Image:
        """Return `image`, resized to a square of `size` pixels."""
        return read_image(self.get_path(image), size)

    def select_captions(self, ids: Collection[ImageId]) -> pd.DataFrame:
        """Return the rows of `captions` of the images `ids`."""
        return self.captions[self.captions["image"].isin(ids)]

    def exclude_images(self, names: Collection[str]) -> "Dataset":
        """Return the data set without the images whose id, file name or path under the root is in `names`."""
        files = self.images["file"]
        aliases = [pd.Series(files.index.astype(str), files.index), files, files.str.replace(".*/", "", regex=True)]
        if unmatched := set(names).difference(*(alias.tolist() for alias in aliases)):
            raise InputError(f"exclude_images: {self.instances} lists no image {format_list(sorted(unmatched))}")
        ids = [image for alias in aliases for image in alias.index[alias.isin(names)]]
        captions, objects = (table[~table["image"].isin(ids)] for table in (self.captions, self.objects))
        return replace(self, images=self.images.drop(ids), captions=captions, objects=objects)


def load_dataset(root: Path, splits: Sequence[Split], store: Store) -> Dataset:
    """Return the `splits` of the data in `root`: one, or a training and a validation split. `store` caches them."""
    paths = [path for split in splits for path in (split.captions, split.instances)]
    for path in paths:
        validate_file_size(path)
    file_digests = [compute_file_digest(path) for path in paths]
    key, parse = [file_digests, code_digest("data/coco.py")], cache(lambda: _merge_splits(splits))

    def get_table(name: str) -> pd.DataFrame:
        return store.get("annotations.parquet", [key, name], lambda: parse()[name])

    images, captions, objects, categories = map(get_table, TABLES)
    for split, column in zip(splits, ("train", "play"), strict=False):
        images.loc[images[column], "file"] = locate_files(root, split, images.loc[images[column], "file"].tolist())
    if len(duplicates := images.loc[images["file"].duplicated(), "file"]):
        raise InputError(
            f"{format_list(split.instances for split in splits)}: an image is in both splits, or one file_name has "
            f"two ids, so a played image could be trained on. Keep one record of: {format_list(duplicates)}"
        )
    return Dataset(root, splits[-1].instances, images.set_index("image"), captions, objects, categories, file_digests)


def _merge_splits(splits: Sequence[Split]) -> dict[str, pd.DataFrame]:
    was_collecting = gc.isenabled()
    gc.disable()  # the collector would scan millions of records again and again, and they hold no cycles
    try:
        parts = [read_split(split.captions, split.instances) for split in splits]
    finally:
        if was_collecting:
            gc.enable()
    for part in parts:
        part["images"] = part["images"].assign(train=part is parts[0], play=part is parts[-1])
    if len(parts) == 2 and set(parts[0]["images"]["image"].tolist()) & set(parts[1]["images"]["image"].tolist()):
        for name in TABLES[:3]:  # ids restart in each split; the validation images, which are played, keep theirs
            parts[0][name]["image"] = "train/" + parts[0][name]["image"].astype("str")
    tables = {name: pd.concat([part[name] for part in parts], ignore_index=True) for name in TABLES}
    is_numeric = tables["images"]["image"].str.fullmatch(r"0|[1-9][0-9]{0,17}").all()
    for name in TABLES[:3]:  # sorted, so that the order within the files does not matter
        table = tables[name].astype({"image": "int64" if is_numeric else "str"})
        tables[name] = table.sort_values(list(table.columns[:2]), ignore_index=True)
    return tables | {"categories": _merge_categories(tables["categories"], splits[-1].instances)}


def _merge_categories(categories: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Keep one row per name. A namesake without instances, such as an exporter's root category, gives way."""
    categories = categories.replace({"domain": {"none": ""}}).assign(has_domain=lambda table: table["domain"] != "")
    used = categories[categories["is_used"] & categories["has_domain"]].drop_duplicates()
    if len(conflicts := used[used["category"].duplicated(keep=False)]):
        raise InputError(
            f"{path}: one category name is in two values of `supercategory`, which captions cannot tell apart: "
            f"{format_list(f'{row.category!r} in {row.domain!r}' for row in conflicts.itertuples())}. Rename one."
        )
    categories = categories.sort_values(["category", "is_used", "has_domain"], ascending=[True, False, False])
    return categories.drop_duplicates("category", ignore_index=True)[["category", "domain"]]
