"""The 6,742 photos of the `coco-small` profile, fetched from COCO by id with their official annotations."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from refgame_lib.data import download
from refgame_lib.data.schema import read_json
from refgame_lib.runtime.errors import InputError, format_list
from refgame_lib.runtime.locks import hold_lock
from refgame_lib.runtime.workers import create_progress_bar
from refgame_lib.store import write_atomically

IDS_PATH = Path(__file__).with_name("coco_ids.json")
SPLITS = ("train2017", "val2017")
CONNECTION_COUNT = 8


def read_ids(name: str) -> list[int]:
    """Return the COCO image ids of the list `name`: "coco-small", or "recorded games" for the photos of those."""
    return json.loads(IDS_PATH.read_bytes())[name]


def fetch_coco_small(downloads: str | None) -> Path:
    """Return the directory of the subset, as one split. What is missing is fetched into `downloads`."""
    parent = download.get_download_directory(downloads)
    root, ids = parent / "coco-small", set(read_ids("coco-small"))
    with hold_lock(parent / "coco-small.lock"):
        if not (root / "annotations/instances.json").exists():  # it is written last
            source = download.fetch_archives(download.RELEASES["coco2017"][:1], parent / "coco2017") / "annotations"
            captions, instances = (_select_records(source, kind, ids) for kind in ("captions", "instances"))
            if absent_ids := ids - {record["id"] for record in instances["images"]}:
                raise InputError(
                    f"{source} lacks the images {format_list(sorted(absent_ids))}; delete it and run again"
                )
            _download_photos(instances["images"], root / "images")
            write_atomically(root / "annotations/captions.json", json.dumps(captions))
            write_atomically(root / "annotations/instances.json", json.dumps(instances))
    return root


def _select_records(directory: Path, kind: str, ids: set[int]) -> dict:
    """Return the records of the images `ids` in both splits' files of `kind`. Each image gains its `split`."""
    selected: dict = {"images": [], "annotations": []}
    for split in SPLITS:
        content = read_json(directory / f"{kind}_{split}.json")
        selected["images"] += [record | {"split": split} for record in content.pop("images") if record["id"] in ids]
        selected["annotations"] += [record for record in content.pop("annotations") if record["image_id"] in ids]
        selected |= content  # the categories, the licenses and the credits
    return selected


def _download_photos(records: list[dict], directory: Path) -> None:
    def download_photo(record: dict) -> None:
        download.download_file(
            f"{download.HOST}{record['split']}/{record['file_name']}", directory / record["file_name"]
        )

    with ThreadPoolExecutor(CONNECTION_COUNT) as pool, create_progress_bar("fetching photos", len(records)) as bar:
        for _ in pool.map(download_photo, records):  # a failure cancels the downloads that have not begun
            bar.update()
