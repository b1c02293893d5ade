"""Why this caption: the exchange shown in an inspector, decoded again with any α and memory."""

from dataclasses import replace
from typing import Any

import traitlets

from refgame_lib.agents.listener import PaperListener
from refgame_lib.agents.speakers import PaperSpeaker
from refgame_lib.analysis.game_index import GameIndex
from refgame_lib.analysis.style import Plot, get_style
from refgame_lib.experiments.registry import EXPERIMENTS, LISTENERS, SPEAKERS
from refgame_lib.game.replay import restore_agent
from refgame_lib.run import Run
from refgame_lib.widgets.explanation import Explanation, explain_choice
from refgame_lib.widgets.inspector import Inspector, get_time
from refgame_lib.widgets.view import View


class ExchangeExplainer:
    """The agents of `run` as they were just before the exchange `row` of `index`.

    Attributes:
        speaker: None, unless it takes its caption from one RSA search.
    """

    def __init__(self, run: Run, index: GameIndex, row: Any) -> None:
        self.run, self.rows, self.row = run, index.rows, row
        ids, self.labels = index.get_layout(row)
        self.context, self.target = [run.images[image] for image in ids], run.images[row.target]
        self.memory = [position for position, image in enumerate(ids) if image in list(row.memory)]
        speaker = run.speaker(row.speaker) if row.speaker in SPEAKERS else None
        is_one_search = isinstance(speaker, PaperSpeaker) and type(speaker).describe is PaperSpeaker.describe
        self.speaker = self._restore(speaker, "speaker") if is_one_search else None
        listener = run.listener(row.listener) if self.speaker and row.listener in LISTENERS else None
        self.listener = self._restore(listener, "listener") if isinstance(listener, PaperListener) else None

    def decode_caption(self, alpha: float, memory: list[int]) -> Explanation:
        """Return the speaker's caption with `alpha`, and with the images at the positions `memory` remembered."""
        assert self.speaker
        images = sorted({self.context[position] for position in memory} - {self.target}, key=lambda image: image.id)
        return Explanation(
            self.speaker.model,
            [self.target, *images],
            self.context,
            replace(self.speaker.search, alpha=alpha),
            self.labels,
        )

    def describe_caption(self, explanation: Explanation) -> dict[str, Any]:
        """Return `explanation` and the listener's response to it, as JSON values."""
        choice = self.listener and explain_choice(
            self.listener.model, explanation.caption, self.target, self.context, self.labels
        )
        return explanation.to_json() | {"listener": choice}

    def _restore(self, agent: Any, role: str) -> Any:
        row, rows, experiment = self.row, self.rows, EXPERIMENTS.get(self.row.experiment)
        columns = ["experiment", "speaker", "seed", "domain" if experiment and experiment.by_domain else "context"]
        columns += ["listener"] * (role == "listener" or not (experiment and experiment.listeners_alternate))
        for column in columns + ["game"] * (row.experiment == "play" and "game" in rows):
            rows = rows[rows[column] == getattr(row, column)]
        return restore_agent(agent, rows, self.run.images, row.position, row.step)


def explain_exchange(run: Run, row: Any) -> dict[str, Any] | None:
    """Return the per-character view of the exchange `row` of `run` as JSON values, if its speaker has one."""
    explainer = ExchangeExplainer(
        run, GameIndex(run.play(row.experiment, row.speaker, row.listener), run.settings.seed), row
    )
    return explainer.speaker and explainer.describe_caption(
        explainer.decode_caption(run.settings.alpha, explainer.memory)
    )


class Why(View):
    """Explains the exchange of `run` that `inspector` shows. If that cell runs again, it follows the new one."""

    view_name = traitlets.Unicode("why").tag(sync=True)
    exchange: Any = traitlets.Dict().tag(sync=True)
    explanation = traitlets.Any().tag(sync=True)
    alpha = traitlets.CFloat().tag(sync=True)
    memory: Any = traitlets.List().tag(sync=True)  # positions in the context

    def __init__(self, run: Run, inspector: Inspector) -> None:
        super().__init__(run)
        self.inspector, self.creation_time, self.load_count = inspector, get_time(), 0
        self.why: Explanation | None = None
        self.load_exchange()

    def load_exchange(self) -> None:
        """Take the inspector's exchange, and restore both agents to that moment."""
        self.inspector = self.inspector.find_successor(self.creation_time)
        row = self.inspector.get_row()
        self.explainer = explainer = ExchangeExplainer(self.run, self.inspector.index, row)
        text, images = f"{get_style(row.speaker).label}, context {row.context}, step {row.step}: “{row.caption}”.", []
        if explainer.speaker:
            pairs = zip(explainer.labels, explainer.context, strict=True)
            images = [{"label": label, "is_target": image == explainer.target} for label, image in pairs]
        else:
            text += " This caption does not come from one RSA search; choose one of the paper's speakers."
        self.load_count += 1  # so that the browser resets its controls even for the same exchange
        self.alpha, self.memory = self.run.settings.alpha, explainer.memory
        self.exchange = {"text": text, "images": images, "load_count": self.load_count}
        self._decode_caption()

    def handle_message(self, message: dict[str, Any]) -> None:
        self.load_exchange()

    def draw_still(self) -> Plot:
        return self.why.plot() if self.why else self.inspector.draw_still()

    @traitlets.observe("alpha", "memory")
    def _decode_caption(self, _change: Any = None) -> None:
        self.why = self.explainer.decode_caption(self.alpha, self.memory) if self.explainer.speaker else None
        self.explanation = self.why and self.explainer.describe_caption(self.why)
