"""Vary one thing at a time between our method and the released code, and estimate each claim. See docs/results.md."""

import argparse
from functools import cached_property
from pathlib import Path
from typing import Any
from unittest import mock

import pandas as pd

from refgame_lib import Run
from refgame_lib.agents.checkpoint import encode_checkpoint
from refgame_lib.agents.model import Learner
from refgame_lib.agents.search import Search
from refgame_lib.agents.speakers import PAPER_SPEAKERS, PaperSpeaker
from refgame_lib.agents.vocabulary import Vocabulary
from refgame_lib.analysis import claims
from refgame_lib.analysis.language import with_counts
from refgame_lib.analysis.tagger import load_tagger
from refgame_lib.settings import FORMAT_1_SETTINGS
from refgame_lib.training.trainer import Trainer

# The backbone, the pretraining and the search of version 0.1.0.
FIRST_RELEASE = FORMAT_1_SETTINGS | {"backbone": "resnet50.a1_in1k", "embedding": 256, "hidden": 256, "alpha": 10}
FIRST_RELEASE |= {"epochs": 5, "listener_epochs": 4, "weight_decay": 0.1, "min_count": 4, "data_version": 2}
FIRST_RELEASE |= {"standardise": True, "feature_dropout": 0.5, "word_loss": 25}
# The settings of each variation. The second and third change code instead, below.
VARIATIONS: dict[str, dict[str, Any]] = {
    "baseline": {},
    "unzeroed-gradients": {},
    "shared-vocabulary": {},
    "released-search": {"alpha": 100, "belief": "last"},
    "short-captions": {"min_length": 10},
    "first-release": FIRST_RELEASE,
}


class AccumulatingLearner(Learner):
    """Never clears the gradients of the projection and of BatchNorm, as in the released code."""

    def apply_gradients(self) -> None:
        weights = [*self.captioner.project.parameters(), *self.captioner.norm.parameters()]
        gradients = [weight.grad for weight in weights]
        super().apply_gradients()
        for weight, gradient in zip(weights, gradients, strict=True):
            weight.grad = gradient


class AccumulatingSpeaker(PaperSpeaker):
    @cached_property
    def model(self) -> Learner:
        return AccumulatingLearner(self.pretrained.model, self.rate)


def train_layman_with_shared_vocabulary(run: Run) -> None:
    """Give `run` a Layman that has the Expert's vocabulary, so that an unknown name is an untrained word."""
    if not (run.folder / (name := "models/layman.safetensors")).exists():
        with mock.patch.object(Vocabulary, "from_captions", return_value=run.model("expert").model.vocabulary):
            trainer = Trainer(job := run.model_stage.create_job("layman"))
        losses = [trainer.train_epoch(number + 1) for number in range(job.config.epochs)]
        run.write(name, encode_checkpoint(trainer.captioner, losses, trainer.device))


def play_variation(variation: str, run: Run) -> pd.DataFrame:
    """Return the three experiments' counted exchanges in `run`, which has the settings of `variation`."""
    if variation == "shared-vocabulary":
        train_layman_with_shared_vocabulary(run)
    pretrained, search = run.models("speaker", "layman", "expert")[0], Search.of(run.settings)
    speakers: list = [
        {f"unzeroed_{name}": AccumulatingSpeaker(pretrained, search, run.settings.likelihood_rate, **switches)}
        if variation == "unzeroed-gradients" and switches.get("lh")
        else name
        for name, switches in PAPER_SPEAKERS.items()
    ]
    rows = pd.concat([run.play(experiment, speakers) for experiment in ("entity", "domain", "peer")], ignore_index=True)
    rows["speaker"] = rows["speaker"].str.removeprefix("unzeroed_")
    return with_counts(run, rows, load_tagger(run.settings)).assign(run=run.folder.name)


def estimate_claims(variation: str, seed_count: int, directory: Path, **overrides: Any) -> pd.DataFrame:
    """Return each claim's effect and uncorrected interval under `variation`, over `seed_count` runs in `directory`."""
    settings = overrides | VARIATIONS[variation] | {"seeds": 1}
    runs = (Run(directory / variation / f"seed={seed}", **settings, seed=seed) for seed in range(seed_count))
    rows = pd.concat([play_variation(variation, run) for run in runs], ignore_index=True)
    columns = ["id", "estimate", "uncorrected_low", "uncorrected_high", "unit", "seed_count"]
    return claims.scorecard(claims.claims(rows))[columns].assign(variation=variation).set_index("variation").round(4)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("variations", nargs="*", help=f"by default all of {', '.join(VARIATIONS)}")
    parser.add_argument("--seed-count", type=int, default=2)
    parser.add_argument("--data", help="by default the photos of coco-small are fetched")
    parser.add_argument("--out", type=Path, default=Path("runs/ablations"))
    options = parser.parse_args()
    if unknown_names := set(options.variations) - VARIATIONS.keys():
        parser.error(f"no variation {', '.join(unknown_names)}")
    table = pd.concat(
        estimate_claims(name, options.seed_count, options.out, profile="coco-small", data=options.data)
        for name in options.variations or VARIATIONS
    )
    table.to_csv(options.out / "ablations.csv")
    print(table.pivot_table("estimate", "id", "variation", sort=False).round(2))
