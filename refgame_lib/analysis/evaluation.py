"""The table that compares speakers on every measure, with intervals."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from refgame_lib.analysis import export, figures
from refgame_lib.analysis.intervals import Interval, interval
from refgame_lib.analysis.measures import last_turn, measure
from refgame_lib.analysis.style import Plot, get_style

# For each column: the listener of its games, whether it takes the last turn alone, and the measure.
COLUMNS = {
    "accuracy, all turns": ("layman", False, "accuracy"),
    "accuracy, last turn": ("layman", True, "accuracy"),
    "sampling, all turns": ("sampling_layman", False, "accuracy"),
    "sampling, last turn": ("sampling_layman", True, "accuracy"),
    "transfer": ("layman", True, "transfer"),
    "judge": ("layman", True, "judge"),
    "naming, %": ("layman", True, "naming"),
    "hallucination, %": ("layman", True, "hallucination"),
    "words": ("layman", True, "length"),
}


@dataclass(frozen=True)
class Evaluation:
    """Speakers' measures. In a notebook it shows itself as a table.

    Attributes:
        rows: The exchanges, with their language counted and the last turn judged.
        baseline: The speaker from which paired differences are taken.
        notes: By speaker, a remark that stands beside its name.
    """

    rows: pd.DataFrame
    baseline: str
    notes: Mapping[str, str]

    def to_frame(self, baseline: str | None = None) -> pd.DataFrame:
        """Return `estimate`, `low` and `high` by speaker and measure; with `baseline`, of differences from it."""
        records = {}
        for column, (listener, is_last_turn, name) in COLUMNS.items():
            rows = self.rows[self.rows["listener"] == listener]
            values = measure(last_turn(rows) if is_last_turn else rows, name, ["speaker", "context"]).unstack(0)
            for speaker in self.rows["speaker"].unique():
                scores = values[speaker]
                records[speaker, column] = (
                    interval(scores - values[baseline]) if baseline else interval(scores).clip(name)
                )
        return pd.DataFrame.from_dict(records, orient="index", columns=Interval._fields).set_axis(
            pd.MultiIndex.from_tuples(records, names=["speaker", "measure"])
        )

    def format_table(self, paired: bool = False) -> pd.DataFrame:
        """Return the table as text, with a row per speaker: its measures or, if `paired`, their differences."""
        cells: dict[str, dict[str, str]] = {}
        for (speaker, column), values in self.to_frame(self.baseline if paired else None).iterrows():
            spec = f"{'+' * paired}z.{0 if '%' in column else 1 if column == 'words' else 2}f"
            label = get_style(speaker).label + (f" ({self.notes[speaker]})" if speaker in self.notes else "")
            text = "n/a" if pd.isna(values["estimate"]) else format(Interval(*values), spec)
            cells.setdefault(speaker, {"speaker": label})[column] = text
        return pd.DataFrame(cells.values())

    def to_markdown(self, paired: bool = False) -> str:
        """Return `format_table(paired)` as Markdown."""
        return export.to_markdown(self.format_table(paired))

    def to_latex(self, paired: bool = False) -> str:
        """Return `format_table(paired)` as a LaTeX tabular."""
        return export.to_latex(self.format_table(paired))

    def plot(self, title: str = "Accuracy by turn") -> Plot:
        """Return every speaker's accuracy by turn with both listeners, under `title`."""
        groups = self.rows.groupby("listener")
        return figures.curves(
            title, [[(f"with the {get_style(str(n)).label}", rows, "accuracy") for n, rows in groups]]
        )

    def _repr_markdown_(self) -> str:
        heading = f"Paired differences from {export.escape_markdown(get_style(self.baseline).label)}:"
        return f"{self.to_markdown()}\n{heading}\n\n{self.to_markdown(paired=True)}"
