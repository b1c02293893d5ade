"""The fixed encoder of the small profiles: from an image's features to the words that its captions would use.

A kernel ridge regression predicts each word's probability. The Speaker's encoder also predicts the annotated
categories, and retrieves the training captions that fit both predictions. Games never change an encoder.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from refgame_lib.agents.rsa import log_normalize
from refgame_lib.runtime.seeds import create_rng

SKETCH_SIZE = 512  # of the random projection that the captioner receives
RETRIEVED_COUNT = 32
RETRIEVAL_TEMPERATURE = 0.01
RETRIEVAL_WEIGHT = 0.25  # of the retrieved captions' words in the evidence, beside the regression's
TRUTH_WEIGHT, SALIENCE_WEIGHT = 0.05, 0.09  # in a caption's score, beside the cosine of its words


class Encoding(NamedTuple):
    sketch: np.ndarray  # (images, SKETCH_SIZE): the captioner's image input
    evidence: np.ndarray  # (images, words): the probability that a caption has each word


class ImageInputs(NamedTuple):
    features: np.ndarray  # (batch, features): the backbone's, or an encoder's sketch
    log_ratios: np.ndarray | None = None  # (batch, groups of the lexicon), with an encoder

    def select_rows(self, rows: Any) -> "ImageInputs":
        """Return the inputs of the images at the index `rows`."""
        return ImageInputs(self.features[rows], None if self.log_ratios is None else self.log_ratios[rows])


def normalize_rows(rows: np.ndarray) -> np.ndarray:
    """Return `rows` scaled to unit length along the last axis."""
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True).clip(1e-12)


def create_indicator_matrix(rows: Sequence[Sequence[int]], column_count: int) -> Any:
    """Return a sparse matrix of `column_count` columns that has a 1 at each index in each of `rows`."""
    from scipy import sparse  # slow to import

    indices = np.array([index for row in rows for index in row], int)
    offsets = np.cumsum([0, *map(len, rows)])
    return sparse.csr_array((np.ones(len(indices), np.float32), indices, offsets), (len(rows), column_count))


class WordEncoder:
    """`training.encoder.fit_encoder` creates the arguments, and a checkpoint stores them.

    Args:
        arrays: The features' `mean` and `deviation`; the training images' `directions` (images, features); and the
            regression's `coefficients` (images, outputs) and `base_rates` (outputs,). The outputs are the words, then
            the presence of each category, then its salience.
        texts: The sorted `words`; and, for the Speaker, the `captions` to retrieve, and the `categories` that each
            names as indices into `category_names`.
    """

    def __init__(self, arrays: dict[str, np.ndarray], texts: dict[str, list]) -> None:
        self.arrays, self.texts = {name: array.astype(np.float32) for name, array in arrays.items()}, texts
        self.words, self.captions = texts["words"], texts["captions"]
        self.word_index = {word: index for index, word in enumerate(self.words)}
        self.base_rates = self.arrays["base_rates"][: len(self.words)]
        self.word_weights = -np.log(self.base_rates.clip(1e-6, 0.99))  # rare words say more
        signs = create_rng("sketch").integers(2, size=(len(self.words), SKETCH_SIZE), dtype=np.int8)
        self.projection = (2 * signs - 1).astype(np.float32) * 0.2

    def __deepcopy__(self, memo: dict) -> "WordEncoder":
        return self

    def compute_kernel(self, features: np.ndarray) -> np.ndarray:
        """Return the similarity (images, training images) of `features` (images, features) to the training images."""
        directions = normalize_rows((features - self.arrays["mean"]) / self.arrays["deviation"])
        return np.exp(directions @ self.arrays["directions"].T - 1)

    def predict_outputs(self, features: np.ndarray) -> np.ndarray:
        """Return the regression's probabilities (images, outputs) for `features` (images, features)."""
        return (self.compute_kernel(features) @ self.arrays["coefficients"] + self.arrays["base_rates"]).clip(0, 1)

    def index_words(self, captions: Sequence[str]) -> Any:
        """Return a sparse matrix (captions, words) that marks the words of each of `captions`."""
        rows = [sorted({self.word_index[w] for w in text.split() if w in self.word_index}) for text in captions]
        return create_indicator_matrix(rows, len(self.words))

    @cached_property
    def caption_words(self) -> Any:
        return self.index_words(self.captions)

    @cached_property
    def caption_norms(self) -> np.ndarray:
        return np.sqrt(self.caption_words @ self.word_weights**2).clip(1e-6)

    @cached_property
    def caption_categories(self) -> Any:
        category_count = (len(self.arrays["base_rates"]) - len(self.words)) // 2
        return create_indicator_matrix(self.texts["categories"], category_count)

    def highlight_words(self, outputs: np.ndarray) -> np.ndarray:
        """Return unit vectors (images, words) of how far `outputs` raise each word above its base rate."""
        excess = np.sqrt(outputs[:, : len(self.words)]) - np.sqrt(self.base_rates)
        return normalize_rows(excess.clip(0) * self.word_weights)

    def score_captions(self, outputs: np.ndarray) -> np.ndarray:
        """Return how well (images, captions) each stored caption fits `outputs`: specific, true and salient."""
        presence, salience = np.split(outputs[:, len(self.words) :], 2, axis=1)
        scores = (
            self.caption_words @ (self.highlight_words(outputs) * self.word_weights).T / self.caption_norms[:, None]
        )
        scores += TRUTH_WEIGHT * (self.caption_categories @ np.log(presence.clip(0.01)).T)
        return (scores + SALIENCE_WEIGHT * (self.caption_categories @ salience.T).clip(max=1.5)).T

    def retrieve_captions(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices and the values (images, RETRIEVED_COUNT) of the best `scores` (images, captions)."""
        indices = np.argpartition(-scores, min(RETRIEVED_COUNT, scores.shape[1]) - 1, axis=1)[:, :RETRIEVED_COUNT]
        return indices, np.take_along_axis(scores, indices, 1)

    def average_captions(self, indices: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the mean (images, words) of the words of the stored captions `indices`, under `weights`."""
        selection = create_indicator_matrix(indices.tolist(), len(self.captions))
        selection.data[:] = weights.ravel()
        return (selection @ self.caption_words).toarray()

    def create_encoding(self, outputs: np.ndarray, retrieved_words: np.ndarray | None = None) -> Encoding:
        """Return the encoding of the regression's `outputs` and, for the Speaker, of its `retrieved_words`."""
        evidence = outputs[:, : len(self.words)]
        if retrieved_words is None:
            return Encoding(self.highlight_words(outputs) @ self.projection, evidence)
        sketch = normalize_rows(retrieved_words * self.word_weights) @ self.projection
        return Encoding(sketch, (1 - RETRIEVAL_WEIGHT) * evidence + RETRIEVAL_WEIGHT * retrieved_words)

    def encode_features(self, features: np.ndarray) -> Encoding:
        """Return the encoding of `features` (images, features)."""
        outputs = self.predict_outputs(features)
        if not self.captions:
            return self.create_encoding(outputs)
        indices, scores = self.retrieve_captions(self.score_captions(outputs))
        weights = np.exp(log_normalize(scores / RETRIEVAL_TEMPERATURE, axis=1))
        return self.create_encoding(outputs, self.average_captions(indices, weights))
