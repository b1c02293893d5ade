"""Whole commands from an empty cache, beside those of the first release."""

import io
import os
import statistics
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.timing import REPEAT_COUNT, time_command

ROOT = Path(__file__).parents[1]
BASELINE_COMMIT = "b529f9f"
PAPER_NOTEBOOKS = [word for number in range(8) for word in ("--only", f"{number:02}")]


def time_pipeline(source: Path, module: str, arguments: list[str]) -> dict[str, float]:
    """Return the seconds of each command, with the library in `source`, whose `module` has the command line."""
    with tempfile.TemporaryDirectory() as directory:

        def time_python(*words: object) -> float:
            environment = os.environ | {"PYTHONPATH": str(source)}
            return time_command(sys.executable, *words, cwd=directory, env=environment)["seconds"]

        run = ["-c", f"from {module} import app; app()", "run", "--out", "run", *arguments]
        notebook = ["-m", "papermill", source / "notebooks/03_entity_adaptation.ipynb", "03.ipynb", "-r", "out", "run"]
        seconds = {"paper_results": time_python(*run, *PAPER_NOTEBOOKS)}
        seconds["all_notebooks"] = seconds["paper_results"] + time_python(*run)
        for name, words in {"nothing_to_do": run, "cached_notebook_03": notebook}.items():
            seconds[name] = statistics.median(time_python(*words) for _ in range(REPEAT_COUNT))
        return seconds


def measure_pipeline(name: str, arguments: list[str]) -> dict[str, Any]:
    """Time `refgame run` with `arguments`, here and at `BASELINE_COMMIT`. `name` starts the keys of the results."""
    with tempfile.TemporaryDirectory() as directory:
        archive = subprocess.check_output(["git", "archive", BASELINE_COMMIT], cwd=ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as file:
            file.extractall(directory, filter="data")
        ours = time_pipeline(ROOT, "refgame_lib.cli.commands", arguments)
        baseline = time_pipeline(Path(directory), "refgame_lib.cli", arguments)
    return {
        f"{name}_{key}": {"seconds": ours[key], "baseline": baseline[key], "ratio": ours[key] / baseline[key]}
        for key in ours
    }
