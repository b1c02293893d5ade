"""The style of every figure, with one color, marker and label for each agent."""

import io
import zlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, TypeVar

import matplotlib
import pandas as pd
from matplotlib.figure import Figure

F = TypeVar("F", bound=Callable)


class AgentStyle(NamedTuple):
    label: str
    color: str
    marker: str


# The paper's five take Okabe and Ito's colors, which color-blind readers can tell apart.
PAPER_STYLES = {
    "fixed": AgentStyle("Fixed", "#444444", "o"),
    "lh": AgentStyle("LH", "#E69F00", "s"),
    "rsa": AgentStyle("RSA", "#0072B2", "^"),
    "rsa_lh": AgentStyle("RSA LH", "#009E73", "D"),
    "rsa_lh_reset": AgentStyle("RSA LH-reset", "#CC79A7", "v"),
}
EXTRA_STYLES = {
    "retry": AgentStyle("retry", "#56B4E9", "x"),
    "human": AgentStyle("people's captions", "#8C510A", "h"),
    "random_words": AgentStyle("random words", "#999999", "."),
    "rsa_retry": AgentStyle("RSA retry", "#117733", "1"),
    "rsa_reset": AgentStyle("RSA reset", "#882255", "2"),
    "full_context": AgentStyle("full context", "#332288", "p"),
    "verbose": AgentStyle("verbose", "#BBAA66", "+"),
    "modelling": AgentStyle("modelling", "#D55E00", "*"),
    "modelling_swapped": AgentStyle("modelling, swapped", "#EE8866", "X"),
    "rsa_lh_anchored": AgentStyle("RSA LH, anchored", "#7744CC", "P"),
    "word_fixed": AgentStyle("word-level Fixed", "#999933", "<"),
    "word_rsa": AgentStyle("word-level RSA", "#44AA99", ">"),
}
LISTENER_STYLES = {
    "layman": AgentStyle("Layman", "#444444", "o"),
    "expert": AgentStyle("Expert", "#882255", "p"),
    "other_layman": AgentStyle("second layman", "#009E73", "D"),
    "learning": AgentStyle("learning layman", "#D55E00", "s"),
    "sampling_layman": AgentStyle("sampling Layman", "#56B4E9", "x"),
    "adaptive": AgentStyle("adaptive listener", "#E69F00", "*"),
}
STYLES = PAPER_STYLES | EXTRA_STYLES | LISTENER_STYLES
USER_COLORS, USER_MARKERS = ("#AA4499", "#E31A1C", "#000000", "#661100", "#6699CC", "#33BB22", "#FF66BB"), "8dH34"
RC_PARAMS: Any = {"font.family": "DejaVu Sans", "font.size": 9.7, "axes.titlesize": 10.5, "axes.labelsize": 10.5}
RC_PARAMS |= {"axes.grid": True, "axes.axisbelow": True, "axes.edgecolor": ".8", "grid.color": ".85"}
RC_PARAMS |= {"xtick.bottom": False, "ytick.left": False, "lines.linewidth": 1.2, "lines.markersize": 4.8}
RC_PARAMS |= {"text.parse_math": False, "pdf.fonttype": 42, "ps.fonttype": 42}  # a $ stays text; no Type 3 fonts


def apply_style(function: F) -> F:
    """Decorate `function` to run under `RC_PARAMS`, so that the user's own settings of matplotlib stay unchanged."""
    return matplotlib.rc_context(RC_PARAMS)(function)


def get_style(name: str) -> AgentStyle:
    """Return the style of the agent `name`."""
    checksum = zlib.crc32(name.encode())
    return STYLES.get(name) or AgentStyle(name, USER_COLORS[checksum % 7], USER_MARKERS[checksum % 5])


def assign_styles(
    names: Iterable[str], labels: Mapping | None = None, colors: Mapping | None = None
) -> dict[str, AgentStyle]:
    """Return distinct styles for the agents `names`, in order. `labels` and `colors` override the defaults, by name."""
    styles, used_indices = {}, set[int]()
    for name in sort_agents(names):
        label, color, marker = get_style(name)
        if name not in STYLES:
            # The 7 colors and 5 markers give 35 pairs. Colors repeat only after the seventh agent.
            start, period = zlib.crc32(name.encode()), 7 if len(used_indices) < 7 else 35
            index = next(
                (n for n in range(start, start + 35) if n % period not in {i % period for i in used_indices}), start
            )
            used_indices.add(index % 35)
            color, marker = USER_COLORS[index % 7], USER_MARKERS[index % 5]
        styles[name] = AgentStyle((labels or {}).get(name, label), (colors or {}).get(name, color), marker)
    return styles


def sort_agents(names: Iterable[str]) -> list[str]:
    """Return the distinct `names`: the paper's agents first, then the library's others, then the user's."""
    present = set(names)
    return [name for name in dict.fromkeys([*STYLES, *sorted(present)]) if name in present]


def paper_rows(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the `rows` of the paper's agents and the user's, without the library's other agents."""
    is_extra = rows["speaker"].isin(EXTRA_STYLES) | rows["listener"].isin(LISTENER_STYLES.keys() - {"layman", "expert"})
    return rows[~is_extra & rows["experiment"].isin(["entity", "domain", "peer"])]


class Plot(Figure):
    """A figure of `width` by `height` inches, which displays itself in a notebook and is unknown to pyplot."""

    def __init__(self, width: float, height: float, title: str = "") -> None:
        super().__init__((width, height), layout="constrained")
        if title:
            self.suptitle(title, fontweight="bold")

    @apply_style
    def savefig(self, *arguments: Any, **options: Any) -> None:
        """As matplotlib's, which creates ticks and embeds fonts only now."""
        super().savefig(*arguments, **options)

    def add_grid(self, rows: int = 1, columns: int = 1, **options: Any) -> Any:
        """Return an array (`rows`, `columns`) of new axes. `options` are those of `subplots`."""
        return self.subplots(rows, columns, squeeze=False, **options)

    def add_legend(self, handles: list, labels: list[str]) -> None:
        """Add one legend of `handles` and `labels`, below all panels."""
        widths = [(0.65 + 0.075 * len(label)) / self.get_figwidth() for label in labels]  # estimated, as fractions
        column_count = len(labels) if sum(widths) < 1 else max(1, int(1 / max(widths)))
        self.legend(handles, labels, loc="outside lower center", ncols=column_count, frameon=False)

    def render_png(self, dpi: int = 80) -> bytes:
        """Return the figure as a PNG file of `dpi` pixels per inch."""
        self.savefig(buffer := io.BytesIO(), format="png", dpi=dpi)
        return buffer.getvalue()

    def _repr_png_(self) -> bytes:
        return self.render_png()
