"""Each feature on the demo at the usual size and at ten times it, through the library, papermill and the command."""

import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.timing import time_call, time_command
from refgame_lib import Run
from refgame_lib.analysis import claims, pooled
from refgame_lib.analysis.language import with_counts
from refgame_lib.analysis.moments import diff_words
from refgame_lib.analysis.report import create_inspector_state
from refgame_lib.cli.notebook_paths import choose_notebooks
from refgame_lib.runtime.sources import find_resource
from refgame_lib.widgets.inspector import Inspector
from tests.conftest import write_recorded_games

REFGAME = Path(sys.executable).with_name("refgame")


def time_features(directory: Path, scale: int) -> dict[str, float]:
    """Return each feature's seconds with `scale` times the contexts, seeds, recorded games or words, in `directory`."""
    for number in range(27 * scale):
        write_recorded_games(directory / f"games/{number}")
    settings = {"contexts_per_domain": 6 * scale, "seeds": 1, "jobs": 1, "recorded_games": directory / "games"}
    run = Run(directory / "run", cache=directory / "cache", **settings)
    run.models("speaker", "layman", "expert")
    counts = pooled.read_counts(find_resource("figures/replication.parquet"))
    counts = pd.concat([counts.assign(run=counts["run"] + f"/{number}") for number in range(scale)], ignore_index=True)
    counts.to_parquet(directory / "counts.parquet")
    seconds = {"evaluate": time_call(partial(run.evaluate, ["rsa", "modelling"]))}
    rows = with_counts(run, run.play("entity", ["fixed", "rsa"]))
    (run.folder / "tables/judgments.parquet").unlink()
    calls = {
        "judge": partial(run.judge, rows),
        "recorded_games": partial(run.replay_recorded_games, "expert"),
        "inspector": partial(Inspector, run),
        "static_inspector": partial(create_inspector_state, rows, run.thumbnails),
        "word_diff": partial(diff_words, "a red cow " * 60 * scale, "a cow red " * 60 * scale),
        "pooled_scorecard": lambda: claims.scorecard(claims.claims(counts)),
    }
    seconds |= {name: time_call(call) for name, call in calls.items()}
    papermill = [sys.executable, "-m", "papermill", *choose_notebooks(["02"]), directory / "02.ipynb"]
    commands = {
        "judge_notebook": [*papermill, "-r", "out", run.folder],
        "judge_command": [REFGAME, "run", "--out", run.folder, "--only", "02"],
        "redraw_command": [REFGAME, "redraw", directory / "counts.parquet"],
    }
    return seconds | {name: time_command(*command)["seconds"] for name, command in commands.items()}


def measure_scaling() -> dict[str, Any]:
    """Return each feature's seconds at both sizes."""
    with tempfile.TemporaryDirectory() as directory:
        usual, large = (time_features(Path(directory, str(scale)), scale) for scale in (1, 10))
    return {f"scaling_{name}_seconds": [usual[name], large[name]] for name in usual}
