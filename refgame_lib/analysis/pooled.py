"""The outputs of a replication, drawn from its table of counts alone."""

import io
from pathlib import Path

import pandas as pd

from refgame_lib.analysis import claims, export, figures, table1
from refgame_lib.analysis.intervals import interval
from refgame_lib.analysis.measures import last_turn, measure
from refgame_lib.analysis.style import Plot, get_style, paper_rows, sort_agents
from refgame_lib.analysis.summary import COUNT_COLUMNS, KEY_COLUMNS
from refgame_lib.runtime.errors import InputError
from refgame_lib.store import write_atomically

TABLE_NAME = "replication.parquet"
# For each column of the table of results: its experiment and its measure, at the last turn.
RESULT_COLUMNS = {
    "Layman": ("entity", "accuracy"),
    "Layman, domain adaptation": ("domain", "accuracy"),
    "Expert": ("peer", "accuracy"),
    **{label: ("entity", label.removesuffix(", %")) for label in ("judge", "naming, %", "hallucination, %")},
}


def read_counts(path: Path) -> pd.DataFrame:
    """Return the replication's table of counts at `path`."""
    try:
        return pd.read_parquet(path)[["profile", "run", *KEY_COLUMNS, *COUNT_COLUMNS]]
    except (OSError, ValueError, KeyError) as error:
        raise InputError(f"{path} is not a replication's {TABLE_NAME}: {error}") from error


def format_results(counts: pd.DataFrame) -> pd.DataFrame:
    """Return each speaker's last-turn measures in `counts`, with their intervals, as text."""
    cells: dict[str, dict[str, str]] = {name: {} for name in sort_agents(counts["speaker"].unique())}
    for column, (experiment, name) in RESULT_COLUMNS.items():
        for speaker, rows in last_turn(counts[counts["experiment"] == experiment]).groupby("speaker"):
            if pd.notna((result := interval(measure(rows, name)).clip(name)).estimate):
                cells[str(speaker)][column] = format(result, "z.0f" if "%" in column else "z.2f")
    return pd.DataFrame([{"speaker": get_style(name).label} | row for name, row in cells.items()]).fillna("")


def draw_figures(counts: pd.DataFrame) -> dict[str, Plot]:
    """Return the pooled figures of `counts`, by name."""
    profile = f"{counts['run'].nunique()} seeds, {counts['profile'].iloc[0]}"
    rows, entity = paper_rows(counts), counts[counts["experiment"] == "entity"]
    domain, last = rows[rows["experiment"] == "domain"], counts["turn"].max()
    positions = [[(f"turn {turn}", domain[domain["turn"] == turn], "accuracy") for turn in (1, last)]]
    controls = entity[entity["speaker"].isin(["fixed", "rsa", "rsa_lh_reset", "rsa_reset", "retry", "random_words"])]
    return {
        "figure3": figures.figure3(rows, profile),
        "figure5": figures.figure5(rows, profile),
        **figures.language_figures(rows, profile),
        "figure9": figures.figure9(figures.with_layman(rows, "entity"), profile),
        "forgetting": figures.curves(f"Domain adaptation, by position ({profile} profile)", positions, "position"),
        "controls": figures.curves(f"RSA beside the controls ({profile} profile)", [figures.by_type(controls)]),
    }


def write_outputs(counts: pd.DataFrame, directory: Path) -> pd.DataFrame:
    """Write the figures, tables and scorecard of `counts` to `directory`, and return the scorecard."""
    scorecard = claims.scorecard(claims.claims(counts))
    files: dict[str, bytes | str] = {f"{name}.png": plot.render_png(130) for name, plot in draw_figures(counts).items()}
    files |= {"claims.csv": export.to_csv(scorecard.round(6)), "results.md": export.to_markdown(format_results(counts))}
    files |= table1.format_files(table1.table1(counts), counts["profile"].iloc[0], counts["turn"].max())
    for name, data in files.items():
        write_atomically(directory / name, data)
    return scorecard


def encode_counts(counts: pd.DataFrame) -> bytes:
    """Return `counts` as a small Parquet file."""
    counts.to_parquet(buffer := io.BytesIO(), index=False, compression="zstd", compression_level=15)
    return buffer.getvalue()
