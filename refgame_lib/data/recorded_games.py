"""Reference games between people, collected by Hawkins et al. (2020) and repackaged by Hua and Artzi (2024)."""

import re
import shutil
import zipfile
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from refgame_lib.data.download import download_file, get_download_directory
from refgame_lib.runtime.digests import compute_digest, compute_file_digest
from refgame_lib.runtime.errors import InputError, format_list
from refgame_lib.runtime.locks import hold_lock

URL = "https://codeload.github.com/lil-lab/ICCA/zip/e0d286c9e3a56a1fed7cbb42a0bf3c01767ad551"
# Of the games' files. GitHub does not promise the same archive bytes for a commit, so the archive has no digest.
CONTENT_DIGEST = "903110393654e3e84fb3ce03"
REQUIRED_COLUMNS = ("trialNum", "repNum", "targetImg", "context_id", "msg", "correct")


@dataclass(frozen=True)
class RecordedGame:
    name: str
    context_id: int
    image_paths: list[Path]  # four, sorted by name
    trials: pd.DataFrame  # in order of play: repetition (from 1), target (a file name), message, correct (the person)

    @property
    def is_tuning(self) -> bool:
        """Whether settings may be chosen on this game, which is then not reported."""
        return self.context_id % 3 == 0


def parse_coco_id(path: Path | str) -> int | None:
    """Return the number at the end of a file name such as COCO_val2014_000000391269.jpg, or None."""
    match = re.search(r"(\d{12})\.\w+$", str(path))
    return int(match[1]) if match else None


def read_recorded_games(directory: Path) -> list[RecordedGame]:
    """Return the games under `directory`. Each is a directory with four images and one trials_for_*.csv."""
    if not (paths := sorted(directory.rglob("trials_for_*.csv"))):
        raise InputError(f"recorded_games: {directory} holds no trials_for_*.csv; see docs/recorded-games.md")
    return [_read_game(path) for path in paths]


def _read_game(path: Path) -> RecordedGame:
    try:
        table = pd.read_csv(path, dtype=str, keep_default_na=False)  # a message such as "NA" or "1" stays text
        if missing := [column for column in REQUIRED_COLUMNS if column not in table]:
            raise ValueError(f"it lacks the comma-separated columns {format_list(missing)}")
        table = table[(table != "").any(axis=1)].astype({"trialNum": int, "repNum": int, "context_id": int})
        correct = table["correct"].str.strip().str.lower().map({"true": True, "false": False, "1": True, "0": False})
        if correct.isna().any():
            raise ValueError("`correct` must be True or False in each row")
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read the trials in {path}: {error}") from error
    names = sorted(set(targets := table["targetImg"].str.strip()))
    if len(names) != 4 or not all((path.parent / name).is_file() for name in names):
        raise InputError(f"{path}: targetImg must name four image files beside it, not {format_list(names)}")
    trials = pd.DataFrame(
        {"repetition": table["repNum"] + 1, "target": targets, "message": table["msg"], "correct": correct}
    )
    trials = trials.loc[table.sort_values("trialNum").index].reset_index(drop=True)
    return RecordedGame(path.parent.name, int(table["context_id"].iloc[0]), [path.parent / n for n in names], trials)


def compute_content_digest(directory: Path) -> str:
    """Return a digest of the names and contents of the images and trials in the game directories of `directory`."""
    paths = [*directory.glob("*/*.jpg"), *directory.glob("*/trials_for_*.csv")]
    return compute_digest({path.relative_to(directory).as_posix(): compute_file_digest(path) for path in paths})


def fetch_recorded_games(downloads: str | None) -> Path:
    """Return the directory of the 54 published games, fetched into `downloads` if need be."""
    directory = get_download_directory(downloads) / "recorded-games"
    with hold_lock(directory.with_suffix(".lock")):
        if directory.exists():
            return directory
        archive_path, temp_directory = download_file(URL, directory.with_suffix(".zip")), directory.with_suffix(".tmp")
        try:
            with zipfile.ZipFile(archive_path) as archive:
                archive.extractall(temp_directory, [name for name in archive.namelist() if "/src/ICCA_data/" in name])
            games = next(temp_directory.glob("*/src/ICCA_data"), None)
            if games is None or compute_content_digest(games) != CONTENT_DIGEST:
                raise zipfile.BadZipFile("the digest of its games differs from the expected one")
            return games.rename(directory)
        except zipfile.BadZipFile as error:
            raise InputError(f"cannot use {URL}: {error}. Run again, or give `recorded_games` a copy.") from error
        finally:
            archive_path.unlink()
            shutil.rmtree(temp_directory, ignore_errors=True)
