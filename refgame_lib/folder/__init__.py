"""The run folder: one set of settings, and the record of the results that they gave."""

import io
import json
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from refgame_lib.folder import record as records
from refgame_lib.folder.exchange_files import read_exchange_files
from refgame_lib.runtime.errors import InputError, logger, validate_name
from refgame_lib.runtime.locks import hold_lock
from refgame_lib.settings import PATH_SETTINGS, Settings, create_settings, validate_path
from refgame_lib.store import CODECS, Store, write_atomically

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class RunFolder:
    """The files of one run. Opening and reading need neither the data nor torch; the first write creates the folder.

    Args:
        out: The directory; by default, one under runs/ that is named after the settings.
        **overrides: Settings that differ from the profile's or, in an existing `out`, from the stored ones.
    """

    def __init__(self, out: str | Path | None = None, **overrides: Any) -> None:
        validate_path("out", out)
        given = {name: value for name, value in overrides.items() if not (name in PATH_SETTINGS and value == "")}
        excluded = create_settings(**given).exclude_images  # validates names and types before any path is resolved
        given = {name: value for name, value in given.items() if value is not None}
        given |= {"exclude_images": records.expand_list_files(excluded)} if excluded else {}
        given |= {name: records.resolve_path(given[name]) for name in PATH_SETTINGS if name in given}
        self.settings = create_settings(**given)
        self.folder = records.find_default_directory(self.settings) if out is None else records.resolve_path(out)
        stored_record = records.read_record(self.folder)
        if stored_record and out is not None:
            self.settings = records.restore_settings(stored_record, **given)
        self.record = self._validate_record(stored_record or records.create_record(self.settings))

    @classmethod
    def open(cls, folder: str | Path) -> Self:
        """Return the existing run in the directory `folder`."""
        if not (records.resolve_path(folder) / "settings.json").exists():
            raise InputError(f"{folder} is not a run folder: it has no settings.json")
        return cls(folder)

    @cached_property
    def store(self) -> Store:
        return Store(records.resolve_path(self.settings.cache or "runs/cache"))

    def write(self, name: str, data: bytes | str) -> None:
        """Write `data` atomically to the relative path `name`."""
        if not (self.folder / "settings.json").exists():
            self.update_record()
        write_atomically(self.folder / name, data)

    def read(self, name: str) -> Any:
        """Return the decoded JSON or Parquet file at the relative path `name`, or None if it is absent."""
        try:
            return CODECS[Path(name).suffix][1]((self.folder / name).read_bytes())
        except FileNotFoundError:
            return None
        except ValueError as error:
            raise InputError(f"{self.folder / name} is damaged ({error}); restore it from a copy") from error

    def write_json(self, name: str, value: object) -> None:
        """Write `value` as JSON to the relative path `name`."""
        self.write(name, json.dumps(value))

    def save_figure(self, name: str, figure: "Figure") -> "Figure":
        """Write `figure` to figures/`name`.png and .pdf, and return it."""
        for file_format, metadata in (("png", {}), ("pdf", {"CreationDate": None})):
            buffer = io.BytesIO()
            figure.savefig(buffer, format=file_format, dpi=130, metadata=metadata)
            self.write(f"figures/{name}.{file_format}", buffer.getvalue())
        return figure

    def list_exchange_files(self) -> list[Path]:
        """Return the paths of the Parquet files in exchanges/."""
        return sorted(self.folder.glob("exchanges/[!.]*.parquet"))

    def exchanges(self, experiments: Iterable[str] | None = None) -> pd.DataFrame:
        """Return one row per stored exchange, of the named `experiments` or of all."""
        if not (tables := read_exchange_files(self.list_exchange_files())):
            raise InputError(f"{self.folder} has no exchanges yet; run notebook 03, or `refgame run`")
        rows = pd.concat(tables, ignore_index=True)
        return rows if experiments is None else rows[rows["experiment"].isin(list(experiments))].reset_index(drop=True)

    def read_saved_games(self) -> list[pd.DataFrame]:
        """Return the exchanges of each game that a person played, with its file's name in the column `game`."""
        paths = sorted(self.folder.glob("played/[!.]*.parquet"))
        return [rows.assign(game=path.stem) for path in paths for rows in read_exchange_files([path])]

    def read_table(self, name: str) -> pd.DataFrame:
        """Return tables/`name`.parquet. docs/runs.md lists the tables."""
        validate_name(f"table in {self.folder} named", name, [p.stem for p in self.folder.glob("tables/*.parquet")])
        return self.read(f"tables/{name}.parquet").rename(columns={"share": "area_fraction"})  # format 1's name

    def update_record(self, **sections: dict[str, Any]) -> None:
        """Merge each of `sections` into the section of that name in settings.json."""
        with hold_lock(self.folder / ".record.lock"):
            record = self._validate_record(records.read_record(self.folder) or self.record)
            merged = {name: record.get(name, {}) | section for name, section in sections.items()}
            self._write_record(record | merged | {"format": records.FORMAT_VERSION})

    def register_inputs(self, digests: Sequence[str], may_archive: bool) -> None:
        """Tie the folder to its input files, so that results of different inputs are never mixed.

        Args:
            digests: The digest of the inputs, followed by its equivalents in earlier formats.
            may_archive: If the inputs have changed, whether to archive the results or to raise an `InputError`.
        """
        stored_digest = self.record.get("inputs", {}).get("data")
        is_same_path = self.record["settings"]["data"] == self.settings.data
        if not (self.folder / "settings.json").exists():
            self.record["inputs"] = {"data": digests[0]}
        elif stored_digest is None or (stored_digest in digests and not is_same_path):
            self.update_record(inputs={"data": digests[0]}, settings={"data": self.settings.data})
        elif stored_digest not in digests:
            if not is_same_path:
                raise self._create_other_data_error(self.record)
            if not may_archive:
                raise InputError(
                    f"the input files have changed since {self.folder} was written, so nothing can be added to it. "
                    "Restore them, or start again with `refgame run`, which archives the earlier results."
                )
            self._archive(digests[0])

    def _archive(self, new_digest: str) -> None:
        """Move all results to superseded/N. An interrupted call is completed by the next one."""
        archives, temp_directory = self.folder / "superseded", self.folder / "superseded" / ".incomplete"
        inputs = [Path(path) for name in PATH_SETTINGS if (path := getattr(self.settings, name))]
        with hold_lock(self.folder / ".record.lock"):
            self.record = records.read_record(self.folder) or self.record
            if self.record["inputs"]["data"] == new_digest:  # another process has done it
                return
            write_atomically(temp_directory / "settings.json", (self.folder / "settings.json").read_bytes())
            for path in set(self.folder.glob("[!.]*")) - {archives, self.folder / "settings.json"}:
                if not any(input_path.is_relative_to(path) for input_path in inputs):
                    path.rename(temp_directory / path.name)
            number = 1 + max((int(path.name) for path in archives.iterdir() if path.name.isdecimal()), default=0)
            temp_directory.rename(archives / str(number))
            self._write_record(records.create_record(self.settings) | {"inputs": {"data": new_digest}})
        logger.warning(f"The input files have changed. The earlier results are now in {archives / str(number)}.")

    def _write_record(self, record: dict[str, Any]) -> None:
        write_atomically(self.folder / "settings.json", json.dumps(record, indent=1))
        self.record = record

    def _validate_record(self, record: dict[str, Any]) -> dict[str, Any]:
        stored = records.restore_settings(record)
        if names := self.settings.list_differences(stored):
            conflicts = (f"{n} is {getattr(stored, n)!r} there, not {getattr(self.settings, n)!r}" for n in names)
            raise InputError(
                f"{self.folder} holds a run with other settings: {', '.join(conflicts)}. Give another `out`."
            )
        if "inputs" in record and (stored.data is None) != (self.settings.data is None):
            raise self._create_other_data_error(record)
        return record

    def _create_other_data_error(self, record: dict[str, Any]) -> InputError:
        stored, requested = (data or "the profile's own" for data in (record["settings"]["data"], self.settings.data))
        return InputError(
            f"{self.folder} holds a run on other data: {stored}, not {requested}. To continue that run, use `refgame "
            f'run --out "{self.folder}"`. For a new one, add `--out FOLDER` (with make, ARGS="--out FOLDER").'
        )


def load_runs(folders: Iterable[str | Path], *settings: str) -> pd.DataFrame:
    """Return the exchanges of several runs as one table, with each folder's name in the column `run`.

    If two folders have one name, that column has their paths. `measures.measure` keeps the runs' contexts apart.

    Args:
        folders: Run folders. One that has no exchanges is skipped with a warning.
        *settings: Names of settings. Each adds a column `run_<name>`.
    """
    for name in settings:
        validate_name("setting", name, Settings.model_fields)
    tables, runs = [], list({run.folder: run for run in map(RunFolder.open, folders)}.values())
    has_unique_names = len({run.folder.name for run in runs}) == len(runs)
    for run in runs:
        if run.list_exchange_files():
            columns = {f"run_{name}": getattr(run.settings, name) for name in settings}
            tables.append(
                run.exchanges().assign(run=run.folder.name if has_unique_names else str(run.folder), **columns)
            )
        else:
            logger.warning(f"{run.folder} has no exchanges, and is skipped.")
    if not tables:
        raise InputError("`folders` holds no run with exchanges")
    return pd.concat(tables, ignore_index=True)
