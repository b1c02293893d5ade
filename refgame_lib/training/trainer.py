"""Training of a captioner on people's captions, one epoch at a time."""

from itertools import chain

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from refgame_lib.agents import checkpoint
from refgame_lib.agents.captioner import Captioner, pad_sequences
from refgame_lib.agents.vocabulary import CHARACTERS, Vocabulary
from refgame_lib.agents.word_encoder import SKETCH_SIZE, ImageInputs
from refgame_lib.runtime.device import configure_process, resolve_device
from refgame_lib.runtime.errors import InputError
from refgame_lib.runtime.seeds import create_rng
from refgame_lib.training.encoder import RetrievalSampler, fit_encoder
from refgame_lib.training.examples import CaptionDataset, WordLoss
from refgame_lib.training.jobs import TrainingJob

WARM_UP_FRACTION = 0.15  # of a one-cycle schedule, during which the rate rises


class Trainer:
    """The model and the optimizer of one `job`."""

    def __init__(self, job: TrainingJob) -> None:
        configure_process()
        self.job, config, self.captions = job, job.config, job.train["caption"].tolist()
        self.device = resolve_device(config.device)
        words = Vocabulary.from_captions(self.captions, config.min_count)
        self.vocabulary = CHARACTERS if job.name == "speaker" else words
        self.rows, ids = pd.factorize(job.train["image"])
        self.features, encoder, self.sampler = job.features.read(ids), None, None
        if config.word_encoder:
            encoder, self.features = fit_encoder(job, self.features, self.rows)
            if encoder.captions:
                self.sampler = RetrievalSampler(encoder, self.features, self.captions, self.rows)
        self._seed_generators("weights")
        sizes = (config.embedding, config.hidden, config.image_input, config.standardise)
        feature_count = SKETCH_SIZE if encoder else self.features.shape[1]
        self.captioner = captioner = Captioner(self.vocabulary, feature_count, *sizes, encoder=encoder)
        captioner.embed.weight.data *= config.embedding_scale  # a smaller scale gives the image more influence
        if config.standardise and not encoder:
            deviation, mean = torch.std_mean(captioner.standardize_features(torch.from_numpy(self.features)), 0)
            captioner.centre, captioner.spread = mean, deviation + 0.01 * deviation.mean() + 1e-6
        self.word_loss = WordLoss(self.captions, self.rows, words, config.embedding) if config.word_loss else None
        self.modules = nn.ModuleList(filter(None, [captioner, self.word_loss])).to(self.device)
        self.optimizer = torch.optim.AdamW(self.modules.parameters(), weight_decay=config.weight_decay, fused=True)

    def train_epoch(self, number: int) -> dict[str, float]:
        """Train epoch `number`, counted from 1. Return the losses, in nats per symbol."""
        job, config, captioner = self.job, self.job.config, self.captioner.train()
        rng = self._seed_generators(number)
        captions = self.sampler.sample_captions(config.retrieved_fraction, rng) if self.sampler else self.captions
        dataset = CaptionDataset(captions, self.vocabulary)
        batches, mean_length = dataset.create_batches(config.batch_size, rng), float(dataset.lengths.mean())
        total = torch.zeros((), device=self.device)
        for step, groups in enumerate(batches):
            progress = (number - 1 + (step + 0.5) / len(batches)) / job.config.epochs
            rate_factor = (
                min(progress / WARM_UP_FRACTION, (1 - progress) / (1 - WARM_UP_FRACTION)) if config.one_cycle else 1
            )
            self.optimizer.param_groups[0]["lr"] = config.learning_rate * rate_factor
            rows = self.rows[examples := np.concatenate(groups)]
            images, summed = self._compute_loss(dataset, groups, self._prepare_inputs(examples))
            loss = summed / len(rows)
            if self.word_loss:
                loss = loss + config.word_loss * self.word_loss(images, rows)
            self.optimizer.zero_grad()
            (loss / mean_length).backward()
            self.optimizer.step()
            total += summed.detach()
            if (step % 100 == 0 or step == len(batches) - 1) and not (total + captioner.out.weight.sum()).isfinite():
                raise InputError(
                    f"pretraining of {job.name!r} diverged in epoch {number}: its loss is not finite. Lower "
                    f"`learning_rate` (now {config.learning_rate:g}), `weight_decay`, `embedding_scale` or `word_loss`."
                )
        train_loss = total.item() / int(dataset.lengths.sum())
        return {"epoch": number, "train": train_loss, "held_out": self.compute_held_out_loss()}

    @torch.no_grad()
    def compute_held_out_loss(self) -> float:
        """Return the loss on the held-out captions, in nats per symbol."""
        if self.job.held_out.empty:
            return float("nan")
        rows, ids = pd.factorize(self.job.held_out["image"])
        inputs, total = self.captioner.eval().prepare_inputs(self.job.features.read(ids)), 0.0
        dataset = CaptionDataset(self.job.held_out["caption"].tolist(), self.vocabulary)
        for groups in dataset.create_batches(256, np.random.default_rng(0)):
            total += self._compute_loss(dataset, groups, inputs.select_rows(rows[np.concatenate(groups)]))[1].item()
        return total / int(dataset.lengths.sum())

    def _prepare_inputs(self, examples: np.ndarray) -> ImageInputs:
        encoder, features = self.captioner.encoder, self.features[self.rows[examples]]
        if not encoder:
            return ImageInputs(features)
        if self.sampler:
            return self.captioner.convert_encoding(self.sampler.encode_examples(examples))
        return self.captioner.convert_encoding(encoder.create_encoding(features.astype(np.float32)))

    def _compute_loss(
        self, dataset: CaptionDataset, groups: list[np.ndarray], inputs: ImageInputs
    ) -> tuple[Tensor, Tensor]:
        """Return the image embeddings and the summed cross-entropy of the batch `groups`."""
        captioner, config = self.captioner, self.job.config
        feature_dropout, dropout = (config.feature_dropout, config.dropout) if captioner.training else (0, 0)
        images, losses = captioner.see(torch.from_numpy(inputs.features).to(self.device), feature_dropout), []
        bounds = np.cumsum([0, *map(len, groups)])
        for group, rows in zip(groups, map(slice, bounds, bounds[1:]), strict=False):
            tokens = pad_sequences([dataset.tokens[index] for index in group]).to(self.device)
            losses.append(
                captioner.compute_losses(images[rows], tokens, dropout, inputs.select_rows(rows).log_ratios).sum()
            )
        return images, torch.stack(losses).sum()

    def export_state(self) -> dict[str, np.ndarray]:
        """Return the weights and Adam's moments, which are all that the next epoch depends on."""
        moments = self.optimizer.state_dict()["state"]
        named = ((f"adam/{n}/{name}", value) for n, values in moments.items() for name, value in values.items())
        return {name: value.cpu().numpy() for name, value in chain(self.modules.state_dict().items(), named)}

    def restore_state(self, state: dict[str, np.ndarray]) -> None:
        """Load a `state` from `export_state`."""
        tensors = {name: torch.tensor(value) for name, value in state.items()}
        moments: dict[int, dict[str, Tensor]] = {}
        for key in [key for key in tensors if key.startswith("adam/")]:
            _, number, name = key.split("/")
            moments.setdefault(int(number), {})[name] = tensors.pop(key)
        self.modules.load_state_dict(tensors)
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": moments})

    def _seed_generators(self, purpose: object) -> np.random.Generator:
        config = self.job.config
        rng = create_rng(config.seed, self.job.name, purpose, *[config.weights_seed] * bool(config.weights_seed))
        torch.manual_seed(int(rng.integers(2**62)))
        return rng


def pretrain(job: TrainingJob) -> bytes:
    """Return the checkpoint for `job`. Each epoch is cached as it ends, so a later call resumes."""
    store, trainer, losses = job.features.store, Trainer(job), job.read_losses()
    if (state := store.read("epochs.safetensors", [job.key, len(losses)])) is not None:
        trainer.restore_state(state)
    else:
        losses = []
    for number in range(len(losses) + 1, job.config.epochs + 1):
        losses.append(trainer.train_epoch(number))
        store.write("epochs.safetensors", [job.key, number], trainer.export_state())
        store.write("losses.json", job.key, losses)
        store.get_path("epochs.safetensors", [job.key, number - 1]).unlink(missing_ok=True)
    return checkpoint.encode_checkpoint(trainer.captioner, losses, trainer.device)
