"""`refgame run`: validates the inputs, runs the notebooks that are out of date, and prints a summary."""

import contextlib
import json
import time
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from refgame_lib.analysis.measures import last_turn
from refgame_lib.analysis.tagger import load_tagger
from refgame_lib.cli.notebook_paths import choose_notebooks, format_path
from refgame_lib.experiments import judging, recorded
from refgame_lib.experiments.registry import AGENTS
from refgame_lib.folder.exchange_files import read_exchange_files
from refgame_lib.run import Run
from refgame_lib.runtime.digests import compute_digest, compute_file_digest
from refgame_lib.runtime.locks import hold_lock
from refgame_lib.runtime.sources import PACKAGE_DIRECTORY

LAST_PAPER_NOTEBOOK, EMERGENT_NOTEBOOK = "07", "12"
SUMMARY_COLUMNS = [("entity", "layman"), ("domain", "layman"), ("peer", "expert")]


def run_notebooks(overrides: dict[str, Any], only: Sequence[str] = (), directory: Path | None = None) -> None:
    """Run the notebooks of `directory` (those in `only`, if any) with the setting `overrides`."""
    paths = choose_notebooks(only, directory)
    run = Run(**overrides)
    data = run.settings.data or f"the profile's own (version {run.settings.data_version})"
    print(f"Profile {run.settings.profile}, data: {data}, in {format_path(run.folder)}", flush=True)
    lock = hold_lock(run.folder / ".run.lock", f"another `refgame run` is working in {run.folder}; give another --out")
    with contextlib.ExitStack() as stack:
        if is_existing := run.folder.exists():
            stack.enter_context(lock)
        if image_notebooks := [path for path in paths if not path.name.startswith(EMERGENT_NOTEBOOK)]:
            run.input_stage.validate()
            if not all(_is_up_to_date(run, path) for path in image_notebooks):
                load_tagger(run.settings)
        if not is_existing:  # only now, so that a refused run leaves nothing
            stack.enter_context(lock)
        kernel = None
        for number, path in enumerate(paths, 1):
            print(f"[{number}/{len(paths)}] {path.stem}", flush=True)
            if _is_up_to_date(run, path):
                print("  finished earlier", flush=True)
            else:
                from refgame_lib.cli.execution import Kernel  # slow to import

                start_time = time.monotonic()
                with contextlib.ExitStack() as notebook_stack:
                    if kernel and directory is None:
                        kernel.clear_variables()
                    else:  # a user's notebook may change the interpreter's state, so each has its own kernel
                        kernel = (notebook_stack if directory else stack).enter_context(Kernel())
                    _execute_and_stamp(run, path, kernel)
                print(f"  done in {time.monotonic() - start_time:.0f} s", flush=True)
            if kernel and path.name.startswith(LAST_PAPER_NOTEBOOK) and path != paths[-1]:
                print(f"\nThe paper's experiments are done.\n{format_summary(run)}\n", flush=True)
    print(f"\n{format_summary(run)}")


def format_summary(run: Run) -> str:
    """Return the accuracies of `run` at the last turn, and the list of its outputs."""
    names = ("figures", "table1.md", "claims.csv", "report.html", "emergent.csv", "exchanges", "notebooks")
    outputs = f"In {format_path(run.folder)}: {', '.join(name for name in names if (run.folder / name).exists())}"
    paths = [path for pair in SUMMARY_COLUMNS for path in run.folder.glob("exchanges/{}-*-{}.parquet".format(*pair))]
    if not (tables := read_exchange_files(paths)):
        return outputs
    table = last_turn(pd.concat(tables)).pivot_table("correct", "speaker", ["experiment", "listener"])
    speakers = dict.fromkeys([*AGENTS, *table.index])
    table = table.reindex(index=speakers, columns=SUMMARY_COLUMNS)
    table = table.dropna(how="all").dropna(how="all", axis=1).rename_axis(None)
    heading = f"Accuracy at turn {run.settings.turns} ({run.settings.profile} profile; chance is 0.25)"
    return f"{heading}\n{table.to_string(float_format='%.2f', na_rep='')}\n{outputs}"


def _is_up_to_date(run: Run, path: Path) -> bool:
    """Return whether the notebook at `path` has run on this code and these games, and the folder has lost no file."""
    with contextlib.suppress(OSError, ValueError, KeyError):
        stamp = json.loads((run.folder / "notebooks" / f".{path.stem}.json").read_bytes())
        has_files = all((run.folder / name).stat().st_size for name in stamp["files"])
        is_complete = set(_list_optional_tables(run, path)) <= set(stamp["files"])
        return has_files and is_complete and stamp["key"] == _compute_stamp_key(run, path)
    return False


def _list_optional_tables(run: Run, path: Path) -> list[str]:
    """Return the tables that the notebook at `path` should write, but finishes without if a download fails."""
    code, settings = _read_code(path), run.settings
    uses_judge = settings.judge and ("run.judge(" in code or "run.evaluate(" in code)
    replays_games = "run.replay_recorded_games(" in code and bool(settings.recorded_games or not settings.is_demo_world)
    return [judging.TABLE_NAME] * uses_judge + [recorded.TABLE_NAME] * replays_games


def _read_code(path: Path) -> str:
    cells = json.loads(path.read_bytes())["cells"]
    return "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")


def _execute_and_stamp(run: Run, path: Path, kernel: Any) -> None:
    run.update_record()
    (run.folder / (stamp_name := f"notebooks/.{path.stem}.json")).unlink(missing_ok=True)
    kernel.execute_notebook(run, path)
    names = [file.relative_to(run.folder).as_posix() for file in run.folder.rglob("[!.]*") if file.is_file()]
    names = [name for name in names if not name.startswith(("superseded/", "replaced/", "played/", "notebooks/"))]
    names = [name for name in (*names, f"notebooks/{path.name}") if (run.folder / name).stat().st_size]
    run.write_json(stamp_name, {"key": _compute_stamp_key(run, path), "files": names})


def _compute_stamp_key(run: Run, notebook_path: Path) -> str:
    sources = ["".join(cell["source"]) for cell in json.loads(notebook_path.read_bytes())["cells"]]
    user_files = [path for path in run.list_exchange_files() if not set(path.stem.split("-")[1:]) <= AGENTS.keys()]
    options = [run.settings.judge, run.settings.recorded_games] * ("recorded_games" in _read_code(notebook_path))
    return compute_digest(
        [sources, options, _compute_library_digest(), [compute_file_digest(path) for path in user_files]]
    )


@cache
def _compute_library_digest() -> str:
    """Return a digest of the library's text. Notebooks display its docstrings and fill its templates."""
    paths = sorted([*PACKAGE_DIRECTORY.rglob("*.py"), *PACKAGE_DIRECTORY.glob("templates/*.*")])
    return compute_digest(b"".join(path.read_bytes() for path in paths))
