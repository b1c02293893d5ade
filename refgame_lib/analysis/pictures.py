"""Still pictures of contexts and games: the paper's Figures 1, 2 and 4."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from refgame_lib.analysis.moments import biggest_repair
from refgame_lib.analysis.style import Plot, apply_style, get_style
from refgame_lib.data.coco import Dataset, ImageId
from refgame_lib.data.thumbnails import Thumbnails

ImageSource = Dataset | Thumbnails
LETTERS = "ABCD"
SUCCESS_COLOR, FAILURE_COLOR = "#00704F", "#B84A00"


def _draw_image(ax: Axes, dataset: ImageSource, image: ImageId, title: str, size: int = 160) -> None:
    ax.imshow(dataset.read_image(image, size))
    ax.set(xticks=[], yticks=[])
    ax.set_title(title, fontsize=9)


@apply_style
def gallery(dataset: ImageSource, rows: Sequence[Sequence[tuple[ImageId, str]]], title: str = "") -> Plot:
    """Return `rows` of (image id, text) from `dataset` as a grid under `title`."""
    columns = max(map(len, rows))
    figure = Plot(2.1 * columns, 2.0 * len(rows) + 0.4, title)
    for row, axes in zip(rows, figure.add_grid(len(rows), columns), strict=True):
        for ax, (image, text) in zip(axes, row, strict=False):
            _draw_image(ax, dataset, image, "\n".join(textwrap.fill(line, 28) for line in text.split("\n")))
        for ax in axes[len(row) :]:
            ax.axis("off")
    return figure


def _draw_context(axes: Sequence[Axes], dataset: ImageSource, images: Sequence[ImageId]) -> None:
    for index, (ax, image) in enumerate(zip(axes, images, strict=True)):
        _draw_image(ax, dataset, image, f"{LETTERS[index]} ({'known' if index >= 2 else 'unknown'})")


def format_letters(row: Any, images: Sequence[ImageId]) -> str:
    """Return the letters that `images` have in the context of `row`."""
    return ", ".join(LETTERS[list(row.images).index(image)] for image in images)


@apply_style
def exchange(dataset: ImageSource, row: Any, title: str = "Figure 1. One exchange") -> Plot:
    """Return both sides of the exchange `row` under `title`, with images from `dataset`."""
    figure = Plot(10, 3.3, title)
    left, right = figure.subfigures(1, 2, squeeze=False, width_ratios=[1, 4], wspace=0.06).flat
    left.suptitle("The Speaker sees")
    _draw_image(left.subplots(), dataset, row.target, f"the target, {format_letters(row, [row.target])}")
    right.suptitle(f"The {get_style(row.listener).label} hears “{row.caption}”")
    axes = right.subplots(1, 4)
    _draw_context(axes, dataset, row.images)
    for ax, image, probability in zip(axes, row.images, row.listener_probs, strict=True):
        verdict = f"\nchoice: {'✓ right' if row.correct else '✗ wrong'}" if image == row.choice else "\n"
        ax.set_xlabel(f"probability {probability:.2f}{verdict}")
    return figure


@apply_style
def transcript(dataset: ImageSource, parts: Mapping[str, pd.DataFrame], title: str) -> Plot:
    """Return a context's images from `dataset` and, under each heading of `parts`, a list of exchanges."""
    lines = sum(len(rows) + 2.5 for rows in parts.values())
    figure = Plot(9, 2.4 + 0.21 * lines, title)
    top, bottom = figure.subfigures(2, 1, squeeze=False, height_ratios=[2.0, 0.21 * lines]).flat
    _draw_context(top.subplots(1, 4), dataset, next(iter(parts.values()))["images"].iloc[0])
    ax = bottom.subplots()
    ax.set(xlim=(0, 1), ylim=(lines, -0.5))
    ax.axis("off")
    y, columns = 0.0, (0, 0.06, 0.12, 0.2, 0.3, 0.9)
    for heading, rows in parts.items():
        ax.text(0, y + 0.3, heading, fontweight="bold")
        for x, name in zip(columns, ("turn", "step", "target", "memory", "caption", "choice"), strict=True):
            ax.text(x, y + 1.3, name, style="italic", fontsize=9)
        for n, row in enumerate(rows.itertuples()):
            cells = (
                row.turn,
                row.step,
                format_letters(row, [row.target]),
                format_letters(row, row.memory) or "–",
                row.caption,
            )
            for x, cell in zip(columns, cells, strict=False):
                ax.text(x, y + 2.3 + n, str(cell), fontsize=9)
            mark, color = ("✓", SUCCESS_COLOR) if row.correct else ("✗", FAILURE_COLOR)
            ax.text(columns[-1], y + 2.3 + n, f"{format_letters(row, [row.choice])} {mark}", fontsize=9, color=color)
        y += len(rows) + 2.5
    return figure


def figure4(dataset: ImageSource, rows: pd.DataFrame, profile: str, speaker: str = "rsa_lh_reset") -> Plot:
    """Return one unknown target's turns with both listeners: the `biggest_repair` by `speaker` in `rows`."""
    rows = rows[(rows["speaker"] == speaker) & (rows["experiment"] != "domain") & ~rows["target_known"]]
    example = biggest_repair(rows[rows["listener"] == "layman"])
    target_rows = rows[(rows[["seed", "context", "target"]] == example[["seed", "context", "target"]]).all(axis=1)]
    parts = {
        f"With the {get_style(name).label}": target_rows[target_rows["listener"] == name]
        for name in ("layman", "expert")
    }
    return transcript(dataset, parts, f"Figure 4. {get_style(speaker).label} describes one target ({profile} profile)")
