"""The paper's Figures 3 and 5 to 9, and other curves, from a table of exchanges. Each shows every agent in its rows."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from refgame_lib.analysis.intervals import curve, interval
from refgame_lib.analysis.measures import confusion, last_turn, measure
from refgame_lib.analysis.style import AgentStyle, Plot, apply_style, assign_styles, get_style, paper_rows, sort_agents

AXIS_LABELS = {
    "accuracy": "accuracy (fraction of exchanges)",
    "length": "length (words per caption)",
    "adjectives": "adjectives (% of words)",
    "mentions": "mentions (% of words)",
    "mentions_with_synonyms": "with synonyms (% of words)",
    "position": "position of the context in its domain",
}
TARGET_TYPES = {"unknown": False, "known": True}
Panel = tuple[str, pd.DataFrame, str]  # its title, its rows, its measure


@apply_style
def curves(
    title: str,
    panels: Sequence[Sequence[Panel]],
    along: str = "turn",
    labels: Mapping[str, str] | None = None,
    colors: Mapping[str, str] | None = None,
    size: tuple[float, float] | None = None,
) -> Plot:
    """Return a grid of panels, with a curve and a 95% band for each speaker.

    Args:
        title: The figure's title.
        panels: Rows of (title, exchanges, name of a measure).
        along: The column on the x axes.
        labels: Other legend labels, by speaker.
        colors: Other colors, by speaker.
        size: The width and the height, in inches.
    """
    styles = assign_styles(
        [name for row in panels for _, rows, _ in row for name in rows["speaker"].unique()], labels, colors
    )
    figure = Plot(*size or (max(6.0, 4.2 * len(panels[0])), 1.1 + 2.8 * len(panels) + len(styles) // 6 * 0.25), title)
    has_one_measure = len({name for row in panels for _, _, name in row}) == 1
    axes = figure.add_grid(len(panels), len(panels[0]), sharex=True, sharey=True if has_one_measure else "row")
    lines: dict = {}
    for row, row_axes in zip(panels, axes, strict=True):
        for (heading, rows, name), ax in zip(row, row_axes, strict=True):
            lines |= _draw_panel(ax, rows, name, along, styles)
            ax.set(title=heading, xlabel=AXIS_LABELS.get(along, along), ylabel=AXIS_LABELS.get(name, name))
            ax.label_outer()
    legend = {name: style.label for name, style in styles.items()} | ({None: "chance"} if None in lines else {})
    figure.add_legend([lines[name] for name in legend], list(legend.values()))
    return figure


def _draw_panel(
    ax: Axes, rows: pd.DataFrame, name: str, along: str, styles: Mapping[str, AgentStyle], has_bands: bool = True
) -> dict:
    lines = {}
    # In domain adaptation the contexts of a domain share a speaker's weights, so the domains are the units.
    unit = "domain" if rows["experiment"].isin(["domain", "two_laymen"]).any() else "context"
    for speaker, subset in rows.groupby("speaker"):
        (_, color, marker), band = styles[str(speaker)], curve(subset, name, along, unit)
        if has_bands:
            ax.fill_between(band.index, band["low"], band["high"], color=color, alpha=0.09, linewidth=0)
        (lines[speaker],) = ax.plot(band.index, band["estimate"], color=color, marker=marker, markersize=5)
    if name == "accuracy":
        lines[None] = ax.axhline(0.25, color="black", linestyle=":", linewidth=1)
    ax.xaxis.set_major_locator(MaxNLocator(10, integer=True))
    return lines


def by_type(rows: pd.DataFrame, name: str = "accuracy", heading: str = "") -> list[Panel]:
    """Return two panels of the measure `name` in `rows`, by target type. `heading` starts their titles."""
    return [
        (f"{heading}{kind} targets", rows[rows["target_known"] == known], name) for kind, known in TARGET_TYPES.items()
    ]


def with_layman(rows: pd.DataFrame, experiment: str) -> pd.DataFrame:
    """Return the `paper_rows` of `experiment` in which the Layman listens."""
    return paper_rows(rows[(rows["experiment"] == experiment) & (rows["listener"] == "layman")])


def figure3(rows: pd.DataFrame, profile: str, **options: Any) -> Plot:
    """Return the Layman's accuracy in `rows` by turn. The title names `profile`; `options` are those of `curves`."""
    parts = {name: rows[(rows["experiment"] == name) & (rows["listener"] == "layman")] for name in ("entity", "domain")}
    panels = [by_type(subset, heading=f"{name} adaptation, ") for name, subset in parts.items() if len(subset)]
    return curves(f"Figure 3. The Layman's accuracy ({profile} profile)", panels, **options)


def figure5(rows: pd.DataFrame, profile: str, **options: Any) -> Plot:
    """Return each listener's accuracy in `rows` by turn. The title names `profile`; `options` are those of `curves`."""
    panels = []
    for listener in sort_agents(rows["listener"].unique()):
        subset = rows[rows["listener"] == listener]
        heading = f"with the {get_style(listener).label}"
        # Entity and peer games are the same experiment. Other games appear for agents that played nothing else.
        is_entity = subset["experiment"].isin(["entity", "peer"])
        others = subset[~subset["speaker"].isin(subset.loc[is_entity, "speaker"])]
        panels += [(heading, subset[is_entity], "accuracy")] * int(is_entity.any())
        panels += [(f"{heading} ({name})", part, "accuracy") for name, part in others.groupby("experiment")]
    return curves(f"Figure 5. Accuracy by listener, all targets ({profile} profile)", [panels], **options)


def language_figures(rows: pd.DataFrame, profile: str) -> dict[str, Plot]:
    """Return Figures 6 to 8 by name, from `rows` that `with_counts` returned. The titles name `profile`."""
    rows = rows[(rows["experiment"] == "entity") & (rows["listener"] == "layman")]
    mentions = ["mentions", "mentions_with_synonyms"]
    return {
        "figure6": _plot_language(f"Figure 6. Caption length ({profile} profile)", rows, ["length"]),
        "figure7": _plot_language(f"Figure 7. Adjectives ({profile} profile)", rows, ["adjectives"]),
        "figure8": _plot_language(f"Figure 8. Mentions of the target's category ({profile} profile)", rows, mentions),
    }


@apply_style
def _plot_language(title: str, rows: pd.DataFrame, names: Sequence[str]) -> Plot:
    """Contexts differ far more than speakers do, so the intervals are of paired changes, in a panel of their own."""
    figure, styles = Plot(10.5, 1.1 + 2.7 * len(names), title), assign_styles(rows["speaker"].unique())
    for name, (*curve_axes, change_ax) in zip(names, figure.add_grid(len(names), 3), strict=True):
        curve_axes[1].sharey(curve_axes[0])
        for column, ((heading, subset, _), ax) in enumerate(zip(by_type(rows, name), curve_axes, strict=True)):
            lines = _draw_panel(ax, subset, name, "turn", styles, has_bands=False)
            ax.set(title=heading, xlabel="turn", ylabel="" if column else AXIS_LABELS[name])
            first, last = (
                measure(p, name, ["speaker", "context"]) for p in (subset[subset["turn"] == 1], last_turn(subset))
            )
            for offset, (speaker, style) in zip(np.linspace(-0.3, 0.3, len(styles)), styles.items(), strict=True):
                change = interval(last[speaker] - first[speaker])
                change_ax.errorbar(
                    column + offset,
                    change.estimate,
                    change.high - change.estimate,
                    color=style.color,
                    marker=style.marker,
                )
        change_ax.axhline(0, color="black", linewidth=0.8)
        change_ax.set(title="last turn minus first, 95% intervals", xticks=[0, 1], xticklabels=list(TARGET_TYPES))
    figure.add_legend([lines[speaker] for speaker in styles], [style.label for style in styles.values()])
    return figure


@apply_style
def figure9(rows: pd.DataFrame, profile: str, listener: str = "layman") -> Plot:
    """Return each speaker's confusion matrices in `rows`. The title names `profile` and `listener`."""
    from seaborn import heatmap  # slow to import

    speakers = sort_agents(rows["speaker"].unique())
    title = f"Figure 9. What the {get_style(listener).label} chose, all turns ({profile} profile)"
    figure = Plot(max(7.0, 2.1 * len(speakers)), 4.8, title)
    figure.set_layout_engine("none")  # `heatmap` draws the whole figure, which would solve the layout for each panel
    for speaker, column in zip(speakers, figure.add_grid(2, len(speakers)).T, strict=True):
        for ax, kind in zip(column, ("all choices", "mistakes"), strict=True):
            counts = confusion(rows[rows["speaker"] == speaker], mistakes_only=kind == "mistakes")
            fractions = counts.div(counts.sum(axis=1).clip(lower=1), axis=0)
            notes = fractions.map("{:.0%}".format) + counts.map("\n({})".format)
            heatmap(fractions, vmin=0, vmax=1, cmap="Blues", annot=notes, fmt="", cbar=False, ax=ax)
            ax.set_title(f"{get_style(speaker).label}: {kind}", fontsize=9)
            ax.grid(False)
            ax.label_outer()
    figure.set_layout_engine("constrained")
    return figure


@apply_style
def learning_curves(losses: Mapping[str, pd.DataFrame], profile: str) -> Plot:
    """Return a panel for each model's table of `losses`. The title names `profile`."""
    figure = Plot(3.0 * len(losses), 3.0, f"Pretraining ({profile} profile)")
    for ax, (name, table) in zip(figure.add_grid(1, len(losses))[0], losses.items(), strict=True):
        ax.plot(table["epoch"], table["train"], "o--", color="#999999", label="training")
        ax.plot(table["epoch"], table["held_out"], "s-", color="#0072B2", label="held out")
        ax.set(title=name, xlabel="epoch", ylabel=f"nats per {'character' if name == 'speaker' else 'word'}")
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    figure.axes[0].legend()
    return figure


@apply_style
def bands(title: str, xlabel: str, panels: Mapping[str, Mapping[str, pd.DataFrame]], named: bool = False) -> Plot:
    """Return a row of panels with one band per agent.

    Args:
        title: The figure's title.
        xlabel: The label of the x axes.
        panels: By y label and agent, a table of `estimate`, `low` and `high`.
        named: Whether to show the tables' index as evenly spaced labels.
    """
    figure, styles = Plot(max(6.0, 4.2 * len(panels)), 3.8, title), assign_styles(n for p in panels.values() for n in p)
    lines = {}
    for ax, (ylabel, tables) in zip(figure.add_grid(1, len(panels))[0], panels.items(), strict=True):
        for name, table in tables.items():
            _, color, marker = styles[name]
            x = [f"{value:g}" for value in table.index] if named else table.index
            ax.fill_between(x, table["low"], table["high"], color=color, alpha=0.15, linewidth=0)
            (lines[name],) = ax.plot(x, table["estimate"], color=color, marker=marker)
        ax.set(xlabel=xlabel, ylabel=ylabel)
    figure.add_legend([lines[name] for name in styles], [style.label for style in styles.values()])
    return figure
