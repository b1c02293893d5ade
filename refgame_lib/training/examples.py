"""Captions as batches of tokens, and the auxiliary word loss."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from refgame_lib.agents.captioner import apply_linear, pad_sequences
from refgame_lib.agents.vocabulary import UNKNOWN, Vocabulary


class CaptionDataset:
    """The `captions` as tokens of `vocabulary`."""

    def __init__(self, captions: Sequence[str], vocabulary: Vocabulary) -> None:
        self.tokens = [np.array(vocabulary.encode(caption), np.int32) for caption in captions]
        self.lengths = np.array([len(tokens) for tokens in self.tokens])

    def create_batches(self, size: int, rng: np.random.Generator) -> list[list[np.ndarray]]:
        """Return batches of about `size` caption indices, shuffled by `rng`. Each batch is two groups.

        A group has captions of about one length, so little padding. One group is of the shorter captions and one of the
        longer: whole batches of one length gave a worse held-out loss. No batch is a single caption, which BatchNorm
        cannot take.
        """
        count = len(self.lengths)
        by_length, batches = np.argsort(self.lengths + rng.random(count)), -(-count // size)
        strata = [np.array_split(stratum, batches) for stratum in np.array_split(by_length, 2)]
        shuffled = [[groups[n] for n in rng.permutation(batches)] for groups in strata]
        return [[group for group in groups if len(group)] for groups in zip(*shuffled, strict=True)]


class WordLoss(nn.Module):
    """A second task, for pretraining only: from the image embedding alone, predict the words of all of its captions.

    With few photos, this teaches the projection much sooner than what reaches it through the LSTM. The `captions`
    are of the images `rows`, `words` is their vocabulary, and `embedding` is the size of an image embedding.
    """

    def __init__(self, captions: Sequence[str], rows: np.ndarray, words: Vocabulary, embedding: int) -> None:
        super().__init__()
        bags: list[list[int]] = [[] for _ in range(rows.max() + 1)]
        for row, caption in zip(rows, captions, strict=True):
            bags[row] += sorted(set(words.encode(caption)[1:-1]))
        self.bags = [np.array(bag, np.int32) for bag in bags]
        self.predict = nn.Linear(embedding, len(words))
        counts = np.bincount(np.concatenate(self.bags), minlength=len(words)) + 1e-3
        self.predict.bias.data = torch.tensor(np.log(counts / counts.sum()), dtype=torch.float32)

    def forward(self, images: Tensor, rows: np.ndarray) -> Tensor:
        """Return the mean cross-entropy of a word, given embedded `images` and their `rows` in the dataset."""
        bags = pad_sequences([self.bags[row] for row in rows]).T.to(images.device)  # (batch, words)
        is_word = bags >= UNKNOWN
        return (
            -(apply_linear(self.predict, images).log_softmax(-1).gather(1, bags) * is_word)
            .sum(1)
            .div(is_word.sum(1))
            .mean()
        )
