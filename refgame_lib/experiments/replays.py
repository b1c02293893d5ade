"""Forgetting, measured by replaying stored games to restore a speaker's weights."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from refgame_lib.agents.protocol import Image, Speaker
from refgame_lib.experiments.models import ModelStage
from refgame_lib.experiments.registry import create_agent
from refgame_lib.game.replay import replay_games

HELD_OUT_CAPTION_COUNT = 64


@dataclass(frozen=True)
class ForgettingJob:
    speaker: Any
    rows: pd.DataFrame  # of one speaker, domain and order of targets
    images: list[Image]
    captions: list[str]
    caption_images: list[Image]

    def __call__(self) -> list[dict]:
        """Return the speaker's loss on `captions` before each context of `rows`, and after the last."""
        records, rows = [], self.rows.assign(images=[[image.id for image in self.images]] * len(self.rows))
        for speaker, row, _ in replay_games(self.speaker, rows, {image.id: image for image in self.images}):
            if row.step == 1:
                records.append(self._measure_loss(speaker, row, row.position - 1))
        return [*records, self._measure_loss(speaker, row, row.position)]

    def _measure_loss(self, speaker: Any, row: Any, context_count: int) -> dict:
        model = speaker.model
        losses = model.captioner.compute_caption_losses(self.captions, model.prepare_inputs(self.caption_images))
        loss = losses.sum().item() / sum(len(caption) + 2 for caption in self.captions)
        return {"speaker": row.speaker, "domain": row.domain, "played": context_count, "loss": loss}


def measure_forgetting(models: ModelStage, rows: pd.DataFrame) -> pd.DataFrame:
    """Return each speaker's held-out loss after each context of the domain adaptation `rows` of `models`."""
    held_out = models.create_job("speaker").held_out.drop_duplicates("image").head(HELD_OUT_CAPTION_COUNT)
    ids, captions = held_out["image"].tolist(), held_out["caption"].tolist()
    caption_images = list(map(Image.from_features, ids, models.inputs.compute_features(ids)))
    speakers = {name: create_agent(name, Speaker, models, models.folder.settings) for name in rows["speaker"].unique()}
    columns = ["speaker", "listener", "domain", "context", "position", "step", "target", "choice", "caption"]
    jobs = []
    for (name, _, _), task_rows in rows.groupby(["speaker", "seed", "domain"]):
        images = [models.contexts.images[image] for image in task_rows["target"].unique()]
        jobs.append(ForgettingJob(speakers[name], task_rows[columns], images, captions, caption_images))
    results = models.folder.store.get_all("forgetting.json", jobs, models.inputs.workers, "replaying games")
    return pd.DataFrame([record for result in results for record in result])
