"""The one architecture of all agents: an LSTM that predicts a caption from an image's features."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from refgame_lib.agents.lexicon import Lexicon
from refgame_lib.agents.vocabulary import PAD, Vocabulary
from refgame_lib.agents.word_encoder import Encoding, ImageInputs, WordEncoder


class Captioner(nn.Module):
    """The names of the buffers, the layers and the `sizes` are the checkpoint format, and must not change.

    Args:
        vocabulary: The symbols that the LSTM reads and predicts.
        features: The length of the backbone's feature vector.
        embedding: The size of the LSTM's input.
        hidden: The size of the LSTM's state.
        image_input: "first_step", or "every_step" to add the image embedding to each token's as well.
        standardise: Whether to apply `standardize_features`. It has no effect with an `encoder`.
        encoder: Replaces the features by a sketch of the predicted words, which also bias the logits.
    """

    centre: Tensor
    spread: Tensor

    def __init__(
        self,
        vocabulary: Vocabulary,
        features: int,
        embedding: int,
        hidden: int,
        image_input: str = "first_step",
        standardise: bool = False,
        encoder: WordEncoder | None = None,
    ) -> None:
        super().__init__()
        self.vocabulary, self.every_step = vocabulary, image_input == "every_step"
        self.standardise, self.encoder = standardise and not encoder, encoder
        self.sizes: dict = {"features": features, "embedding": embedding, "hidden": hidden}
        self.sizes |= {"image_input": image_input, "standardise": standardise}
        self.register_buffer("centre", torch.zeros(features))
        self.register_buffer("spread", torch.ones(features))
        self.project = nn.Linear(features, embedding)
        self.norm = nn.BatchNorm1d(embedding)
        self.embed = nn.Embedding(len(vocabulary), embedding)
        self.lstm = nn.LSTM(embedding, hidden)
        self.out = nn.Linear(hidden, len(vocabulary))
        self.lexicon = Lexicon(encoder.words, encoder.base_rates, vocabulary) if encoder else None
        if encoder:
            self.evidence_weight = nn.Parameter(torch.ones(()))

    def prepare_inputs(self, features: np.ndarray) -> ImageInputs:
        """Return what the trainable layers receive for the backbone's `features` (batch, features)."""
        return self.convert_encoding(self.encoder.encode_features(features)) if self.encoder else ImageInputs(features)

    def convert_encoding(self, encoding: Encoding) -> ImageInputs:
        """Return what the trainable layers receive for the encoder's `encoding`."""
        assert self.lexicon
        return ImageInputs(encoding.sketch, self.lexicon.compute_log_ratios(encoding.evidence))

    def standardize_features(self, features: Tensor) -> Tensor:
        """Return the signed square roots of `features`, scaled by the statistics of pretraining, if `standardise`."""
        if not self.standardise:
            return features
        return (features.sign() * features.abs().sqrt() - self.centre) / self.spread

    def see(self, features: Tensor, dropout: float = 0.0) -> Tensor:
        """Return image embeddings (batch, embedding) for `features` (batch, features), after `dropout` on those."""
        return self.norm(apply_linear(self.project, apply_dropout(self.standardize_features(features), dropout)))

    def forward(self, images: Tensor, tokens: Tensor, dropout: float = 0.0, log_ratios: Any = None) -> Tensor:
        """Return log-probabilities (length, batch, symbols) of `tokens` (length, batch), given embedded `images`."""
        states, _ = self.lstm(self.inputs(images, tokens, dropout))
        return self.predict_tokens(states, tokens, dropout, log_ratios)

    def inputs(self, images: Tensor, tokens: Tensor, dropout: float = 0.0) -> Tensor:
        """Return the LSTM's input (length, batch, embedding): embedded `images`, then `tokens` but the last."""
        embedded = apply_dropout(self.embed(tokens[:-1]), dropout)
        return torch.cat([images[None], embedded + images if self.every_step else embedded])

    def predict_tokens(self, states: Tensor, tokens: Tensor, dropout: float = 0.0, log_ratios: Any = None) -> Tensor:
        """Return log-probabilities from the LSTM's `states` before `tokens`, biased by an encoder's `log_ratios`."""
        logits = apply_linear(self.out, apply_dropout(states, dropout))
        if self.lexicon:
            bias = log_ratios[np.arange(len(log_ratios))[:, None], self.lexicon.find_groups(tokens.cpu().numpy())]
            logits = logits + self.evidence_weight * torch.from_numpy(bias).to(logits.device)
        return logits.log_softmax(-1)

    def compute_losses(self, images: Tensor, tokens: Tensor, dropout: float = 0.0, log_ratios: Any = None) -> Tensor:
        """Return the cross-entropy (length, batch) of each of `tokens` given embedded `images`; 0 for padding."""
        log_probs = self(images, tokens, dropout, log_ratios).flatten(0, 1)
        return functional.nll_loss(log_probs, tokens.flatten(), ignore_index=PAD, reduction="none").view_as(tokens)

    def compute_caption_losses(self, captions: Sequence[str], inputs: ImageInputs) -> Tensor:
        """Return the cross-entropy (length, batch) of each token of `captions`, given their rows of `inputs`."""
        tokens = pad_sequences([self.vocabulary.encode(caption) for caption in captions])
        return self.compute_losses(self.see(torch.from_numpy(inputs.features)), tokens, 0, inputs.log_ratios)


def pad_sequences(sequences: Sequence) -> Tensor:
    """Return token `sequences` as the columns of one tensor, padded to the longest."""
    tokens = np.full((max(map(len, sequences)), len(sequences)), PAD)
    for column, sequence in enumerate(sequences):
        tokens[: len(sequence), column] = sequence
    return torch.from_numpy(tokens)


def apply_dropout(values: Tensor, probability: float) -> Tensor:
    """Zero each of `values` with `probability`. On a CPU this is several times faster than torch's dropout."""
    return values * torch.rand_like(values).ge_(probability).div_(1 - probability) if probability else values


def apply_linear(layer: nn.Linear, values: Tensor) -> Tensor:
    """Return `layer(values)`. A large product uses oneDNN, which is twice as fast as torch's BLAS on AMD processors."""
    if values.is_cpu and values.numel() * layer.out_features > 2e7 and torch.backends.mkldnn.is_available():
        return layer(values.flatten(0, -2).to_mkldnn()).to_dense().view(*values.shape[:-1], -1)
    return layer(values)
