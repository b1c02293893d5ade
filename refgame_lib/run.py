"""`Run`, the facade of the pipeline. It delegates to the run folder and to the stages."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from refgame_lib.agents.pretrained import Pretrained
from refgame_lib.agents.protocol import Image, Listener, Speaker
from refgame_lib.agents.speakers import PAPER_SPEAKERS
from refgame_lib.data.coco import Dataset
from refgame_lib.data.contexts import Context
from refgame_lib.data.domains import Domain
from refgame_lib.data.partition import Partition
from refgame_lib.data.thumbnails import Thumbnails
from refgame_lib.experiments.contexts import ContextStage
from refgame_lib.experiments.games import GameStage
from refgame_lib.experiments.inputs import InputStage
from refgame_lib.experiments.judging import JudgingStage
from refgame_lib.experiments.models import ModelStage
from refgame_lib.experiments.recorded import replay_recorded_games
from refgame_lib.experiments.registry import Agents, create_agent
from refgame_lib.folder import RunFolder
from refgame_lib.game.tasks import GameContext
from refgame_lib.runtime.workers import Workers

if TYPE_CHECKING:
    from refgame_lib.analysis.evaluation import Evaluation


class Run(RunFolder):
    """A run folder that computes what it lacks: `Run(profile="demo", alpha=3).play("entity")` runs every stage.

    The properties below are read from the folder. In a new folder, the first read computes and writes them.

    Args:
        out: The directory; by default, one under runs/ that is named after the settings. Given `out` and no input
            path, the run is used as it was recorded, even if its input files have changed or are absent.
        **overrides: Any settings of docs/settings.md.
    """

    def __init__(self, out: str | Path | None = None, **overrides: Any) -> None:
        super().__init__(out, **overrides)
        names_inputs = out is None or any(overrides.get(name) for name in ("data", "contexts_file", "backbone"))
        self.input_stage = InputStage(self, Workers(self.settings.jobs, self.settings.scheduler), names_inputs)
        self.context_stage = ContextStage(self.input_stage)
        self.model_stage = ModelStage(self.context_stage)
        self.game_stage = GameStage(self.model_stage)
        self.judging_stage = JudgingStage(self.context_stage)

    @property
    def dataset(self) -> Dataset:
        """The images, captions and objects. This one always needs the data."""
        return self.input_stage.dataset

    @property
    def domains(self) -> list[Domain]:
        """The domains that are played."""
        return self.context_stage.domains

    @property
    def contexts(self) -> list[Context]:
        """The reported contexts or, with the setting `tuning`, those reserved for choosing settings."""
        return self.context_stage.contexts

    @property
    def boards(self) -> list[GameContext]:
        """The contexts, with their images' features and categories."""
        return self.context_stage.game_contexts

    @property
    def images(self) -> dict[int | str, Image]:
        """The played images as agents receive them, by id."""
        return self.context_stage.images

    @property
    def thumbnails(self) -> Thumbnails:
        """Small copies of the played images."""
        return self.context_stage.thumbnails

    @property
    def partitions(self) -> dict[str, Partition]:
        """The images of the "expert", which are also the Speaker's, and of the "layman"."""
        return self.context_stage.partitions

    def captions_of(self, ids: Sequence) -> pd.DataFrame:
        """Return people's captions of the images `ids`, with the columns `image` and `caption`."""
        return self.dataset.select_captions(ids)

    def load_images(self, *paths: str | Path) -> list[Image]:
        """Return the image files at `paths` as agents receive them. They need not be in the data set."""
        return self.input_stage.load_images(paths)

    def model(self, name: str) -> Pretrained:
        """Return the pretrained model `name`, such as "speaker", "layman" or "expert"."""
        return self.models(name)[0]

    def models(self, *names: str) -> list[Pretrained]:
        """Return the pretrained models `names`. Those that are missing are trained in parallel."""
        return self.model_stage.get_models(*names)

    def speaker(self, name: str) -> Speaker:
        """Return the library's speaker `name`, in its state before any game."""
        return create_agent(name, Speaker, self.model_stage, self.settings)

    def listener(self, name: str) -> Listener:
        """Return the library's listener `name`, in its state before any game."""
        return create_agent(name, Listener, self.model_stage, self.settings)

    def play(
        self, experiment: str, speakers: Agents = tuple(PAPER_SPEAKERS), listeners: Agents | None = None
    ) -> pd.DataFrame:
        """Play each speaker with each listener, add the exchanges to the run folder, and return them.

        Args:
            experiment: "entity", "domain", "peer" or "two_laymen".
            speakers: Names of the library's speakers, whose stored games are reused; or {name: agent} for your own,
                whose games are always played again; or a list of both.
            listeners: The same for listeners; by default, the experiment's.
        """
        return self.game_stage.play(experiment, speakers, listeners)

    def variation(self, speaker: str, listener: str = "layman", **overrides: Any) -> pd.DataFrame:
        """Return entity adaptation in one order of targets, without adding it to the run folder.

        Args:
            speaker: The name of a library speaker.
            listener: The name of a library listener.
            **overrides: Other values of `alpha`, `belief`, `beam`, `max_steps` or `likelihood_rate`.
        """
        return self.game_stage.play_variation(speaker, listener, overrides)

    def judge(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return the exchanges `rows` with `judge_correct`: whether an independent judge finds the target.

        It is NaN where there is no judge, or where an agent is built on the judge's model.
        """
        return self.judging_stage.judge_rows(rows)

    def evaluate(self, speakers: Agents = (), baseline: str = "fixed") -> "Evaluation":
        """Play `speakers` (as in `play`) and the reference speakers, and compare each with the speaker `baseline`."""
        from refgame_lib.experiments.evaluation import evaluate_speakers  # it imports matplotlib, which is slow

        return evaluate_speakers(self.game_stage, self.judging_stage, speakers, baseline)

    def replay_recorded_games(self, listeners: Agents = ("expert", "adaptive")) -> pd.DataFrame:
        """Replay people's games to `listeners` (as in `play`), store their choices, and return one row for each."""
        return replay_recorded_games(self.model_stage, listeners)
