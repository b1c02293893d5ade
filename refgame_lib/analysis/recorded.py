"""People's recorded games beside our agents: listeners' accuracy, and the length of messages."""

from collections.abc import Sequence

import pandas as pd

from refgame_lib.analysis import figures
from refgame_lib.analysis.intervals import curve
from refgame_lib.analysis.style import Plot
from refgame_lib.data.recorded_games import RecordedGame
from refgame_lib.data.text import normalize_text


def combine_with_people(choices: pd.DataFrame, games: Sequence[RecordedGame]) -> pd.DataFrame:
    """Return the reported games' `choices` and the people's own in `games`, with `correct` and `context`."""
    people = pd.concat(game.trials.assign(game=game.name, listener="people", tuning=game.is_tuning) for game in games)
    people["words"] = [len(normalize_text(message).split()) for message in people.pop("message")]
    rows = pd.concat([people, choices.assign(correct=choices["target"] == choices["choice"])], ignore_index=True)
    return rows[~rows["tuning"]].assign(context=rows["game"].map({game.name: game.context_id for game in games}))


def summarize_accuracy(rows: pd.DataFrame) -> pd.DataFrame:
    """Return each listener's accuracy in the combined `rows`: at the first and last repetition, and overall."""
    parts = {f"repetition {n}": rows[rows["repetition"] == n] for n in (1, rows["repetition"].max())} | {"mean": rows}
    return pd.DataFrame({name: part.groupby("listener")["correct"].mean() for name, part in parts.items()})


def plot_comparison(rows: pd.DataFrame, exchanges: pd.DataFrame, profile: str) -> Plot:
    """Return accuracy and length by repetition, for the recorded `rows` and our counted `exchanges` of `profile`."""
    accuracy = {str(name): curve(table, "accuracy", "repetition") for name, table in rows.groupby("listener")}
    lengths = {"people": curve(rows[rows["listener"] == "people"], "length", "repetition")}
    for name, table in exchanges[exchanges["turn"] <= rows["repetition"].max()].groupby("speaker"):
        lengths[str(name)] = curve(table, "length")
    panels = {"accuracy on people's messages": accuracy, "words per message": lengths}
    return figures.bands(f"Games between people, and our agents ({profile} profile)", "repetition", panels)
