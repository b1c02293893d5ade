"""The figures. Each is returned closed, so that a notebook displays it exactly once."""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from refgame_lib.emergent.games import Game, Values
from refgame_lib.emergent.measures import chance, groundedness, value_shares
from refgame_lib.emergent.studies import LABELS
from refgame_lib.emergent.training import Transcript

from . import games

SHAPE_MARKERS = ("o", "s", "^", "*")
COLOUR_HEX_CODES = ("#0072B2", "#E69F00", "#009E73", "#CC79A7")
LEARNER_COLOURS = {"q": "#56B4E9", "q_mc": "#009E73", "reinforce": "#0072B2", "pragmatic": "#D55E00"}
LEARNER_MARKERS = {"q": "s", "q_mc": "^", "reinforce": "o", "pragmatic": "D"}
MEASURE_LABELS = {
    "own_words": "pairs said in own words",
    "held_out_accuracy": "held-out pairs understood",
    "held_out_own_words": "held-out pairs said in own words",
}
Z_95 = 1.96  # half-width of a 95% confidence interval, in standard errors


def _create_figure(shape: tuple[int, int], size: tuple[float, float], **options: Any) -> tuple[Figure, np.ndarray]:
    """Return a closed figure of `size` inches and its array of axes, whose `shape` is (rows, columns)."""
    figure, axes = plt.subplots(*shape, figsize=size, squeeze=False, layout="constrained", **options)
    plt.close(figure)
    sns.despine(figure)
    return figure, axes


def _draw_value_marker(ax: Axes, x: float, y: float, values: Values, size: float = 18) -> None:
    """Draw a referent as a filled marker, a shape as an unfilled marker, and a colour as a horizontal bar."""
    marker = next((SHAPE_MARKERS[value] for value in values if value < 4), "_")
    colour = next((COLOUR_HEX_CODES[value - 4] for value in values if value >= 4), None)
    edge_width = 7 if marker == "_" else 1
    ax.plot(x, y, marker=marker, ms=size, mec=colour or "black", mfc=colour or "white", mew=edge_width, clip_on=False)


def referents() -> Figure:
    """Return a figure of the 16 referents, with shapes as columns and colours as rows."""
    figure, ((ax,),) = _create_figure((1, 1), (3.6, 2.6))
    for shape, colour in games.REFERENTS:
        _draw_value_marker(ax, shape, colour, (shape, colour))
    ax.set(xlim=(-0.5, 3.5), ylim=(7.5, 3.5), title="The 16 referents")
    ax.set_xticks(range(4), games.SHAPES)
    ax.set_yticks(range(4, 8), games.COLOURS)
    return figure


def utilities(game: Game, referent: Values) -> Figure:
    """Plot the utility of each guess in each task.

    Args:
        game: The game that defines the utility.
        referent: The true (shape, colour) values.

    Returns:
        An annotated heat map with tasks as rows and guesses as columns.
    """
    figure, ((ax,),) = _create_figure((1, 1), (9, 2))
    table = game.utilities[[game.cases.index((referent, task)) for task in game.tasks]]
    annotations = [[f"{utility:g}".replace("0.", ".") for utility in row] for row in table]
    sns.heatmap(table, annot=annotations, fmt="", cmap="Greys", vmin=0, vmax=3, cbar=False, ax=ax)
    plt.setp([text for text in ax.texts if text.get_text() == "0"], alpha=0.4)
    for column, guess in enumerate(game.goals):
        _draw_value_marker(ax, column + 0.5, len(table) + 0.5, guess, 13)
    ax.set_yticks(np.arange(len(table) + 1) + 0.5, [*(f"task: {task}" for task in game.tasks), "guess"], rotation=0)
    ax.set(xticks=[], ylim=(len(table) + 1, 0))
    ax.set_title(f"Utility when the referent is the {games.format_values(referent)}")
    ax.grid(False)
    return figure


def exchange(transcript: Transcript, run: int, referent: Values) -> Figure:
    """Plot the message, guess and utility for one referent at the last checkpoint.

    Args:
        transcript: The result of `training.train`.
        run: Index of the run.
        referent: The (shape, colour) values.

    Returns:
        A figure with one row per task.
    """
    game = transcript.game
    headers = ("referent", "task", "A-bot sees", "A-bot says", "Q-bot guesses", "utility")
    figure, ((ax,),) = _create_figure((1, 1), (7.5, 0.6 + 0.5 * len(game.tasks)))
    ax.set(xlim=(-0.5, len(headers) - 0.5), ylim=(len(game.tasks) - 0.5, -1.1))
    ax.axis("off")
    for x, header in enumerate(headers):
        ax.text(x, -0.8, header, ha="center", va="center", weight="bold")
    for y, task in enumerate(game.tasks):
        case = game.cases.index((referent, task))
        guess = game.goals[transcript.guesses[-1, run, case]]
        message = " ".join(f"t{token}" for token in transcript.messages[-1, run, case] if token != games.PAD_TOKEN)
        for x, values in ((0, referent), (2, games.get_goal(referent, task)), (4, guess)):
            _draw_value_marker(ax, x, y, values)
        for x, text in ((1, task), (3, message), (5, f"{game.utility(guess, referent, task):g}")):
            ax.text(x, y, text, ha="center", va="center")
    return figure


def heat_maps(game: Game, codes: Mapping[str, np.ndarray]) -> Figure:
    """Plot `measures.value_shares` for several codes.

    Args:
        game: The game that the codes encode.
        codes: Messages of shape [case, position], keyed by subplot title.

    Returns:
        A figure with one heat map per code. Tokens are sorted by their most frequent value.
    """
    figure, (axes,) = _create_figure((1, len(codes)), (0.8 + 2.4 * len(codes), 3.2))
    for ax, (name, messages) in zip(axes, codes.items(), strict=True):
        fractions = value_shares(messages, game.case_referent, game.vocabulary)
        token_order = np.argsort(fractions.argmax(1), kind="stable")
        table = pd.DataFrame(fractions[token_order], [f"t{token}" for token in token_order], games.VALUE_NAMES)
        sns.heatmap(table, cmap="Blues", vmin=0, vmax=1, square=True, cbar=False, ax=ax)
        ax.tick_params(axis="y", rotation=0)
        ax.set_title(f"{name}\nG = {groundedness(messages, game.case_referent, game.vocabulary):.2f}", size=10)
    figure.colorbar(axes[0].collections[0], ax=axes, label="C(u, a) / C(u)", shrink=0.8)
    return figure


def time_course(scores: pd.DataFrame) -> Figure:
    """Plot groundedness and accuracy against the number of training episodes.

    Args:
        scores: The result of `studies.measure` for `studies.CELLS`.

    Returns:
        A figure with one column per game. Each line is a learner's mean over runs, with its 95% confidence interval.
    """
    figure, axes = _create_figure((2, len(games.GAMES)), (9, 5.4), sharex=True, sharey=True)
    for column, (name, game) in zip(axes.T, games.GAMES.items(), strict=True):
        for ax, measure in zip(column, ("groundedness", "accuracy"), strict=True):
            for learner, colour in LEARNER_COLOURS.items():
                rows = scores[(scores["game"] == name) & (scores["learner"] == learner)]
                style = {"color": colour, "marker": LEARNER_MARKERS[learner], "ms": 5, "mew": 0, "markevery": 5}
                sns.lineplot(
                    rows,
                    x="episode",
                    y=measure,
                    errorbar=("se", Z_95),
                    label=LABELS[learner],
                    legend=False,
                    ax=ax,
                    **style,
                )
            if game.curriculum:
                curriculum_end = games.CURRICULUM_FRACTION * rows["episode"].max()
                ax.axvspan(0, curriculum_end, color="0.93", zorder=0, label="no pairs yet")
            ax.set(xlabel="episodes", ylim=(0, 1.03))
        column[0].axhline(chance(game), color="black", ls=":", label="chance")
        column[0].set_title(LABELS[name])
        column[1].locator_params(axis="x", nbins=5)
    figure.legend(*axes[0, 1].get_legend_handles_labels(), frameon=False, loc="outside lower center", ncols=3)
    figure.suptitle(f"Means of {scores['run'].nunique()} runs, with 95% bands", size=10)
    return figure


def study(rows: pd.DataFrame, measures: Sequence[str]) -> Figure:
    """Plot each condition's runs, with their mean and its 95% confidence interval.

    Args:
        rows: The result of `studies.study`.
        measures: The columns of `rows` to plot.

    Returns:
        A figure with one subplot per measure and one row per condition.
    """
    conditions = rows["condition"].unique()
    figure, (axes,) = _create_figure((1, len(measures)), (9, 1.3 + 0.35 * len(conditions)), sharey=True)
    jitter_rng = np.random.default_rng(0)  # sns.stripplot would sample its jitter from NumPy's global generator
    for ax, measure in zip(axes, measures, strict=True):
        for y, (_, condition_rows) in enumerate(rows.groupby("condition", sort=False)):
            learner, values = condition_rows["learner"].iloc[0], condition_rows[measure]
            colour, marker = LEARNER_COLOURS.get(learner, "#CC79A7"), LEARNER_MARKERS.get(learner, "v")
            ax.plot(values, y + jitter_rng.uniform(-0.25, 0.25, len(values)), ".", color=colour, alpha=0.25, ms=4)
            ax.errorbar(values.mean(), y, xerr=Z_95 * values.sem(), color="black", marker=marker, mfc=colour)
        if measure == "groundedness":
            ax.axvline(chance(games.MULTITASK), color="black", ls=":", label="chance")
            ax.legend(frameon=False, loc="upper left")
        ax.set(xlabel=MEASURE_LABELS.get(measure, measure), xlim=(-0.04, 1.04))
    axes[0].set(yticks=range(len(conditions)), yticklabels=conditions, ylim=(len(conditions) - 0.5, -0.5))
    figure.suptitle(f"4x4 Multitask: {rows['run'].nunique()} runs, their mean and its 95% interval", size=10)
    return figure


def task_and_talk(history: pd.DataFrame) -> Figure:
    """Plot the Task & Talk measures against the number of updates.

    Args:
        history: The result of `task_and_talk.train`, or several concatenated.

    Returns:
        A figure with one subplot per measure. Each run is a line through at most 20 evenly spaced evaluations, with
        a marker at the last.
    """
    subplots = {  # column: (title, value for a code with one question per attribute)
        "seen": ("accuracy,\nseen objects", 1),
        "unseen": ("accuracy,\nunseen objects", 1),
        "groundedness": ("groundedness\nof the answer", 0.5),
        "groundedness_with_question": ("groundedness of\nquestion and answer", 1),
    }
    figure, (axes,) = _create_figure((1, len(subplots)), (10, 3.3), sharex=True, sharey=True)
    for ax, (measure, (title, reference_value)) in zip(axes, subplots.items(), strict=True):
        for (recipe, run), rows in history.groupby(["recipe", "run"]):
            colour, marker = ("#0072B2", "o") if recipe == "aided" else ("#E69F00", "s")
            style = {"c": colour, "lw": 0.7, "alpha": 0.8, "marker": marker, "ms": 4, "markevery": [-1]}
            subsample = rows.iloc[np.unique(np.linspace(0, len(rows) - 1, 20).astype(int))]
            ax.plot(subsample["update"], subsample[measure], label=f"{recipe} recipe" if run == 0 else None, **style)
        ax.axhline(reference_value, color="black", ls="--", lw=0.8, label="one question for each attribute")
        ax.set(xlabel="updates", title=title, ylim=(-0.03, 1.03))
    figure.legend(*axes[0].get_legend_handles_labels(), frameon=False, loc="outside lower center", ncols=3)
    figure.suptitle("Task & Talk, one line a run", size=10)
    return figure
