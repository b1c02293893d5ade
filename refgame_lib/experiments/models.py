"""The model stage: the pretrained captioners. A model that the run folder holds is never trained again."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path

from refgame_lib.agents.checkpoint import read_about
from refgame_lib.agents.pretrained import Pretrained
from refgame_lib.beyond.training_index import TrainingImageIndex
from refgame_lib.experiments.contexts import ContextStage
from refgame_lib.runtime.errors import validate_name
from refgame_lib.training.jobs import TrainingConfig, TrainingJob
from refgame_lib.training.parallel import train_models

MODELS = ("speaker", "expert", "layman", "own_listener", "other_layman", "retriever")


class ModelStage:
    """The models that are trained on the partitions of `contexts`."""

    def __init__(self, contexts: ContextStage) -> None:
        self.contexts, self.inputs, self.folder = contexts, contexts.inputs, contexts.folder

    def get_models(self, *names: str) -> list[Pretrained]:
        """Return the models `names`. Those that the run folder lacks are trained in parallel."""
        for name in names:
            validate_name("model", name, MODELS)
        self.inputs.verify_user_files()
        if jobs := [self.create_job(name) for name in MODELS if name in names and not self._get_path(name).exists()]:
            for job, checkpoint in zip(jobs, train_models(jobs, self.inputs.workers), strict=True):
                self.folder.write(f"models/{job.name}.safetensors", checkpoint)
                self.folder.update_record(devices={job.name: read_about(self._get_path(job.name))["device"]})
        return [Pretrained.from_path(self._get_path(name)) for name in names]

    def create_job(self, name: str) -> TrainingJob:
        """Return the training job of the model `name`."""
        settings, dataset = self.folder.settings, self.inputs.dataset
        partition = self.contexts.partitions["layman" if name == "layman" else "expert"]
        if name == "other_layman":
            partition = self.contexts.create_layman_partition(partition, self.contexts.other_unknown)
        word_level = {"epochs": settings.listener_epochs, "dropout": settings.listener_dropout}
        # The retriever is a Speaker's encoder alone, for runs whose Speaker has none. Its captioner is never used.
        overrides: dict[str, dict] = {
            "speaker": {},
            "retriever": {"word_encoder": True, "epochs": 0, "hidden": 1, "embedding": 1},
        }
        config = settings.create_config(TrainingConfig, **overrides.get(name, word_level))
        train, held_out = dataset.select_captions(partition.train), dataset.select_captions(partition.held_out)
        job = TrainingJob(name, train, held_out, self.inputs.features, config)
        if name not in overrides:
            return job
        objects = dataset.objects[dataset.objects["image"].isin(partition.train)]
        return replace(job, objects=objects, categories=tuple(dataset.categories["category"]))

    @cached_property
    def training_index(self) -> TrainingImageIndex:
        """The index of the Speaker's pretraining images."""
        job = self.create_job("speaker")
        job.features.compute_missing(job.train["image"].tolist(), self.inputs.workers)
        return TrainingImageIndex.build(job.train, job.features, job.config.seed)

    def _get_path(self, name: str) -> Path:
        return self.folder.folder / "models" / f"{name}.safetensors"
