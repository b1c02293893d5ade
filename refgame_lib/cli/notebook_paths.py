"""The paths of the notebooks."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from refgame_lib.runtime.errors import InputError, format_list, format_suggestion
from refgame_lib.runtime.sources import find_resource

NOTEBOOK_DIRECTORY = find_resource("notebooks")


def choose_notebooks(only: Sequence[str] = (), directory: Path | None = None) -> list[Path]:
    """Return the numbered notebooks of `directory` in order; or those that `only` names, by number or by name."""
    paths = sorted((directory or NOTEBOOK_DIRECTORY).glob("[0-9][0-9]_*.ipynb"))
    if not paths:
        raise InputError(f"{directory} has no notebook with a name like 03_entity_adaptation.ipynb")
    names = {path: (path.stem, path.stem[:2], path.stem[3:]) for path in paths}
    requested = [Path(name).stem.zfill(2) for name in only]
    for name in requested:
        if not any(name in aliases for aliases in names.values()):
            raise InputError(f"no notebook {name!r}{format_suggestion(name, [path.stem for path in paths])}")
    return [path for path in paths if not requested or set(requested) & set(names[path])]


def copy_notebooks(directory: Path) -> None:
    """Copy the notebooks into `directory`, unless that would overwrite a file."""
    paths = choose_notebooks()
    if existing := [path.name for path in paths if (directory / path.name).exists()]:
        raise InputError(f"{directory} already has {format_list(existing)}; give another folder")
    directory.mkdir(parents=True, exist_ok=True)
    for path in paths:
        shutil.copyfile(path, directory / path.name)


def format_path(path: Path) -> Path:
    """Return `path` relative to the working directory, if it lies there."""
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
