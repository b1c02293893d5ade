"""Table 1: language at the last turn, with the first turn minus the last in parentheses."""

import pandas as pd

from refgame_lib.analysis.export import to_csv, to_latex, to_markdown
from refgame_lib.analysis.figures import with_layman
from refgame_lib.analysis.measures import measure
from refgame_lib.analysis.style import get_style, sort_agents
from refgame_lib.folder import RunFolder

COLUMNS = [f"{kind} {name}" for kind in ("unknown", "known") for name in ("length", "adjectives", "mentions")]

# As printed by Greco et al. 2023 (CC BY). Their lengths are sums over captions.
PAPERS = pd.DataFrame(
    [
        ["Fixed", "1060", "4.53", "9.67", "1756", "4.65", "10.08"],
        ["LH", "730 (280)", "5.32 (0.66)", "10.27 (0.56)", "1691 (167)", "5.41 (-1)", "10.35 (-0.39)"],
        ["RSA", "806 (280)", "5.05 (-0.52)", "10.17 (-0.5)", "1487 (269)", "5.38 (-0.73)", "10.17 (-0.49)"],
        ["RSA LH", "778 (228)", "6.14 (-0.17)", "10.67 (0.16)", "1377 (481)", "4.41 (-0.01)", "10.09 (-0.12)"],
        ["RSA LH-reset", "929 (77)", "6.59 (-0.61)", "10.12 (0.71)", "1425 (433)", "5.01 (-0.61)", "10.31 (-0.36)"],
    ],
    columns=["speaker", *COLUMNS],
)


def table1(rows: pd.DataFrame) -> pd.DataFrame:
    """Return each speaker's measures in `rows` at the last turn, and their `drop` since the first.

    `summed length` is the paper's form of length: the words of all captions of one turn, in one order of targets.
    """
    rows = with_layman(rows, "entity")
    columns = {}
    for kind, known in (("unknown", False), ("known", True)):
        subset = rows[rows["target_known"] == known]
        values = {
            name: measure(subset, name, ["speaker", "turn", "context"])
            for name in ("length", "adjectives", "mentions", "mentions_with_synonyms")
        }
        sums = subset.groupby(["speaker", "turn"])
        exchange_counts = sums["exchange_count"].sum() if "exchange_count" in rows else sums.size()
        context_count = subset.groupby("run" if "run" in rows else lambda _: 0)["context"].nunique().mean()
        values["summed length"] = sums["words"].sum() / exchange_counts * 2 * context_count
        for name, series in values.items():
            by_turn = series.groupby(["speaker", "turn"]).mean().unstack()
            columns[f"{kind} {name}"] = by_turn.iloc[:, -1]
            columns[f"{kind} {name} drop"] = by_turn.iloc[:, 0] - by_turn.iloc[:, -1]
    table = pd.DataFrame(columns)
    return table.loc[sort_agents(table.index)].reset_index()


def as_printed(table: pd.DataFrame, summed: bool = False) -> pd.DataFrame:
    """Return `table` in the paper's layout. `summed` selects the paper's form of length."""
    cells = {"speaker": [get_style(speaker).label for speaker in table["speaker"]]}
    for column in COLUMNS:
        source, digits = (
            (column.replace("length", "summed length"), 0) if summed and "length" in column else (column, 2)
        )
        pairs = zip(table[source], table[f"{source} drop"], strict=True)
        cells[column] = [f"{value:.{digits}f} ({drop:z.{digits}f})" for value, drop in pairs]
    return pd.DataFrame(cells)


def format_files(table: pd.DataFrame, profile: str, turns: int) -> dict[str, str]:
    """Return `table` as CSV, Markdown and LaTeX, by file name. Its note names `profile` and the number of `turns`."""
    printed = as_printed(table)
    note = (
        f"Table 1 ({profile} profile): turn {turns}, with turn 1 minus turn {turns} in parentheses. Length is in words "
        "per caption; the others are percentages of words."
    )
    files = {"table1.md": f"{note}\n\n{to_markdown(printed)}", "table1.tex": f"% {note}\n{to_latex(printed)}"}
    return files | {"table1.csv": to_csv(table.round(4))}


def save_table1(run: RunFolder, table: pd.DataFrame) -> None:
    """Write `table` to the folder of `run`, as CSV, Markdown and LaTeX."""
    for name, text in format_files(table, run.settings.profile, run.settings.turns).items():
        run.write(name, text)
