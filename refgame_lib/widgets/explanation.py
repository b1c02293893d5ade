"""The numbers behind a speaker's caption and a listener's choice."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from refgame_lib.agents.protocol import Image
from refgame_lib.agents.search import Search
from refgame_lib.analysis.pictures import LETTERS
from refgame_lib.analysis.style import Plot, apply_style

if TYPE_CHECKING:
    from refgame_lib.agents.model import Model


class Explanation:
    """A caption, decoded again with its distributions. Arrays have a row for each symbol after the start symbol.

    Args:
        model: The speaker's model.
        images: The target, then its memory.
        context: The game's four images.
        search: The parameters of the search.
        labels: The names of the images of `context`.
    """

    def __init__(
        self,
        model: "Model",
        images: Sequence[Image],
        context: Sequence[Image],
        search: Search,
        labels: Sequence[str] = LETTERS,
    ) -> None:
        self.vocabulary = model.vocabulary
        self.caption = model.say(images, search)
        self.letters = [labels[context.index(image)] for image in images]
        tokens = model.vocabulary.encode(self.caption)[1:]
        self.symbols = [model.vocabulary.symbols[token] for token in tokens]
        s0, s1, belief = (logs[1:] for logs in model.trace_caption(self.caption, images, search))
        self.s0, self.s1, self.belief = np.exp(s0), np.exp(s1), np.exp(belief)
        self.moved = (s1 - s0)[np.arange(len(tokens)), tokens].clip(-99)  # log S1 - log S0 of each symbol

    def runners_up(self, position: int, count: int = 5) -> list[tuple[str, float, float]]:
        """Return the `count` likeliest symbols under S1 at `position` (from 1), each with its S0 and its S1."""
        s0, s1 = self.s0[position - 1], self.s1[position - 1]
        return [(self.vocabulary.symbols[n], float(s0[n]), float(s1[n])) for n in np.argsort(-s1)[:count]]

    def to_json(self) -> dict[str, Any]:
        """Return the values that the per-character view draws."""
        rows = (self.runners_up(position) for position in range(1, len(self.symbols) + 1))
        return {
            "symbols": self.symbols,
            "separator": "" if self.vocabulary.is_character_level else " ",
            "shifts": self.moved.round(2).tolist(),
            "alternatives": [[(symbol, round(s0, 3), round(s1, 3)) for symbol, s0, s1 in row] for row in rows],
            "belief": self.belief.round(2).tolist(),
            "labels": self.letters,
        }

    @apply_style
    def plot(self, title: str = "Why this caption") -> Plot:
        """Return a figure, under `title`, of RSA's shift of each symbol and of the belief."""
        figure, positions = Plot(9, 3.8, title), np.arange(len(self.symbols))
        top, bottom = figure.add_grid(2, 1, sharex=True)[:, 0]
        top.bar(positions, self.moved, color=np.where(self.moved > 0, "#0072B2", "#E69F00"))
        top.set(ylabel="log S1 − log S0\n(nats)")
        for letter, curve, dashes in zip(self.letters, self.belief.T, ("-", "--", ":", "-."), strict=False):
            bottom.plot(positions, curve, dashes, label=letter + " (target)" * (letter == self.letters[0]))
        bottom.set(ylabel="belief", ylim=(-0.05, 1.05), xticks=positions, xticklabels=self.symbols)
        bottom.legend(loc="center right")
        return figure


def explain_choice(
    model: "Model", caption: str, target: Image, context: Sequence[Image], labels: Sequence[str]
) -> dict:
    """Return, as JSON values, how each word of `caption` moves a listener's `model` toward `target` in `context`.

    A word's margin is its log-likelihood under the target minus that under the likeliest distractor. `labels` name the
    images of the context.
    """
    scores, target_index = model.score_tokens(caption, tuple(context)), context.index(target)
    ranking, words = np.argsort(-scores.sum(0, dtype=float)).tolist(), [*caption.split(), "$"]
    distractor = next(index for index in ranking if index != target_index)
    margins = (scores[1:, target_index] - scores[1:, distractor]).astype(float).round(2).tolist()
    known = [word in model.vocabulary.index for word in words]
    return {
        "choice": labels[ranking[0]],
        "distractor": labels[distractor],
        "words": words,
        "known": known,
        "margins": margins,
    }
