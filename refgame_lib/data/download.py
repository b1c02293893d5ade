"""Downloads that resume and are verified, and COCO's archives, which are unpacked whole or not at all."""

import hashlib
import shutil
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partialmethod
from pathlib import Path

import platformdirs
from tqdm import tqdm

from refgame_lib.runtime.errors import InputError, logger
from refgame_lib.runtime.locks import hold_lock

HOST = "http://images.cocodataset.org/"  # plain HTTP: the checksums vouch for the files
ANNOTATION_EXPANSION = 4  # how many times its archive's size the annotations may take; photos do not shrink


@dataclass(frozen=True)
class Archive:
    path: str
    size: int
    sha256: str

    @property
    def name(self) -> str:
        return Path(self.path).name

    @property
    def directory_name(self) -> str:
        """The one directory inside."""
        return "annotations" if self.path.startswith("annotations") else Path(self.path).stem


# Sizes and checksums as listed by TensorFlow Datasets.
RELEASES = {
    "coco2017": (
        Archive(
            "annotations/annotations_trainval2017.zip",
            252907541,
            "113a836d90195ee1f884e704da6304dfaaecff1f023f49b6ca93c4aaae470268",
        ),
        Archive("zips/val2017.zip", 815585330, "4f7e2ccb2866ec5041993c9cf2a952bbed69647b115d0f74da7ce8f4bef82f05"),
    ),
    "coco2014": (
        Archive(
            "annotations/annotations_trainval2014.zip",
            252872794,
            "031296bbc80c45a1d1f76bf9a90ead27e94e99ec629208449507a4917a3bf009",
        ),
        Archive("zips/train2014.zip", 13510573713, "ede4087e640bddba550e090eae701092534b554b42b05ac33f0300b984b31775"),
        Archive("zips/val2014.zip", 6645013297, "fe9be816052049c34717e077d9e34aa60814a55679f804cd043e3cbee3b9fde0"),
    ),
}
RELEASE_BY_PROFILE = {"coco-small": "coco2017", "paper": "coco2014"}


class _DelayedBar(tqdm):
    __init__ = partialmethod(tqdm.__init__, delay=5)  # so that small files show no bar


def get_download_directory(downloads: str | None) -> Path:
    """Return the directory that the setting `downloads` names, or else the user's cache directory."""
    return Path(downloads or platformdirs.user_cache_dir("refgame"))


def download_file(url: str, path: Path, sha256: str | None = None) -> Path:
    """Download `url` to `path` and return `path`. An interrupted download resumes, in this call or in a later one.

    If `sha256` is given, the file must have that digest, even if it was there already.
    """
    from huggingface_hub.file_download import http_get  # it retries from the last byte after a stall or a reset

    partial_path = path.with_name(f"{path.name}.partial")
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial_path.open("ab") as file:
                http_get(url, file, resume_size=file.tell(), displayed_filename=path.name, tqdm_class=_DelayedBar)
        except Exception as error:  # the hub client and its HTTP library each raise their own
            # Status 416: the partial file already has every byte.
            if getattr(getattr(error, "response", None), "status_code", None) != 416:
                raise InputError(
                    f"cannot download {url}: {error}\nRun again to resume, or save it as {path}."
                ) from error
    source = path if path.exists() else partial_path
    with source.open("rb") as file:
        is_valid = sha256 in (None, hashlib.file_digest(file, "sha256").hexdigest())
    if not is_valid:
        partial_path.unlink(missing_ok=True)
        advice = f"{path} is incomplete or another file; delete it" if path.exists() else f"cannot download {url}"
        raise InputError(f"{advice}: its SHA-256 differs from the expected one. Then run again.")
    return source.replace(path)


def fetch_coco(release: str, downloads: str | None) -> Path:
    """Return the directory of `release`, fetched into `downloads` if need be. Archives there are used and kept."""
    return fetch_archives(RELEASES[release], get_download_directory(downloads) / release)


def fetch_archives(archives: Sequence[Archive], root: Path) -> Path:
    """Unpack into `root` each of COCO's `archives` that it lacks, and return `root`."""

    def find_missing() -> list[Archive]:
        return [archive for archive in archives if not (root / archive.directory_name).exists()]

    if find_missing():
        with hold_lock(root.with_suffix(".lock")):
            temp_directory = root.with_suffix(".tmp")
            shutil.rmtree(temp_directory, ignore_errors=True)  # what a killed run left
            _check_space(root.parent, find_missing())
            for archive in find_missing():
                path = download_file(HOST + archive.path, root.parent / archive.name, archive.sha256)
                _unpack_archive(path, temp_directory, root / archive.directory_name)
            shutil.rmtree(temp_directory, ignore_errors=True)
    return root


def _check_space(directory: Path, archives: list[Archive]) -> None:
    present_bytes = sum(path.stat().st_size for archive in archives for path in directory.glob(f"{archive.name}*"))
    download_bytes = sum(archive.size for archive in archives) - present_bytes
    unpacked_bytes = sum(
        a.size * (ANNOTATION_EXPANSION if a.directory_name == "annotations" else 1.05) for a in archives
    )
    required, free = download_bytes + unpacked_bytes, shutil.disk_usage(directory).free
    if required > free:
        raise InputError(
            f"COCO needs {required / 1e9:.1f} GB in {directory}, which has {free / 1e9:.1f} GB free. Free some space, "
            "set `downloads` to another folder, or give `data` a copy that you have."
        )
    logger.warning(f"Fetching {download_bytes / 1e9:.1f} GB of COCO into {directory}, using {required / 1e9:.1f} GB.")


def _unpack_archive(path: Path, temp_directory: Path, directory: Path) -> None:
    logger.warning(f"Unpacking {path.name}")
    try:
        with zipfile.ZipFile(path) as archive:
            archive.extractall(temp_directory)
        directory.parent.mkdir(exist_ok=True)
        (temp_directory / directory.name).rename(directory)
    except OSError as error:
        raise InputError(f"cannot unpack {path}: {error.strerror}; correct this and run again") from error
