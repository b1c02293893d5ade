"""A replication: the paper's experiments over several seeds, pooled."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from refgame_lib.agents.speakers import PAPER_SPEAKERS
from refgame_lib.analysis import pooled
from refgame_lib.analysis.language import with_counts
from refgame_lib.analysis.measures import last_turn
from refgame_lib.analysis.summary import summarize_exchanges
from refgame_lib.analysis.tagger import load_tagger
from refgame_lib.folder.record import format_directory_name, resolve_path
from refgame_lib.run import Run
from refgame_lib.runtime.errors import InputError, logger, validate_name
from refgame_lib.settings import create_settings, validate_path
from refgame_lib.store import write_atomically

CONTROLS = ("human", "random_words", "retry", "rsa_retry", "rsa_reset")
SEED_SETTINGS = {"all": "seed", "weights": "weights_seed"}
MAX_SEEDS = 1000


@dataclass(frozen=True)
class Replication:
    directory: Path  # holds a run folder for each seed, and the pooled outputs
    counts: pd.DataFrame  # by run, context, turn and target type; measures, claims and figures accept it
    scorecard: pd.DataFrame


def replicate(
    seed_count: int = 10, redraw: str = "all", out: str | Path | None = None, **overrides: Any
) -> Replication:
    """Run the paper's experiments and the controls for several seeds, and pool them. A second call resumes.

    Args:
        seed_count: The number of seeds, which count up from the setting that `redraw` selects.
        redraw: "all" redraws the contexts, the weights and the orders of targets; "weights" redraws the weights alone.
        out: The directory; by default, one under runs/replications/.
        **overrides: Any settings. Each run plays one order of targets, unless `seeds` says otherwise.
    """
    validate_name("value of `redraw`", redraw, SEED_SETTINGS)
    validate_path("out", out)
    if type(seed_count) is not int or not 2 <= seed_count <= MAX_SEEDS:
        raise InputError(f"the number of seeds must be an integer from 2 to {MAX_SEEDS}, not {seed_count!r}")
    settings, seed_setting = create_settings(**overrides), SEED_SETTINGS[redraw]
    name = format_directory_name(settings) + "-weights" * (redraw == "weights")
    directory, tables = resolve_path(out or Path("runs", "replications", name)), []
    if (directory / "settings.json").exists() or (any(directory.glob("[!.]*")) and not any(directory.glob("*seed=*"))):
        raise InputError(f"{directory} has files that are not a replication's; give `out` a new or empty folder")
    # Every setting is given, so that an existing folder with other settings is refused, not adopted.
    given = settings.model_dump() | {"seeds": overrides.get("seeds") or 1}
    for number, seed in enumerate(range(given[seed_setting], given[seed_setting] + seed_count), 1):
        logger.warning(f"[{number}/{seed_count}] {seed_setting} {seed}")
        run = Run(directory / f"{seed_setting}={seed}", **given | {seed_setting: seed})
        tables.append(count_experiments(run).assign(run=run.folder.name, profile=settings.profile))
    counts = pd.concat(tables, ignore_index=True)
    write_atomically(directory / pooled.TABLE_NAME, pooled.encode_counts(counts))
    return Replication(directory, counts, pooled.write_outputs(counts, directory))


def count_experiments(run: Run) -> pd.DataFrame:
    """Play the three experiments and the controls in `run`, and return their counts."""
    run.input_stage.validate()
    tagger = load_tagger(run.settings)
    run.models("speaker", "layman", "expert")  # in parallel
    entity = run.play("entity", [*PAPER_SPEAKERS, *CONTROLS])
    entity["judge_correct"] = run.judge(last_turn(entity))["judge_correct"]
    rows = pd.concat([entity, run.play("domain"), run.play("peer", [*PAPER_SPEAKERS, "human"])], ignore_index=True)
    return summarize_exchanges(with_counts(run, rows, tagger))
