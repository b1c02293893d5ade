"""Fitting a `WordEncoder` to one partition, and the inputs that it gives the captioner during pretraining."""

from collections import Counter

import numpy as np
import pandas as pd
import torch

from refgame_lib.agents.rsa import log_normalize
from refgame_lib.agents.word_encoder import Encoding, WordEncoder, create_indicator_matrix, normalize_rows
from refgame_lib.data.names import CategoryMatcher
from refgame_lib.runtime.seeds import create_rng
from refgame_lib.training.jobs import TrainingJob

MAX_IMAGES, MAX_WORDS = 8000, 4000  # fitting takes memory in the square of the first, and time in its cube
RIDGE_PENALTY = 0.5
SALIENT_AREA_FRACTION = 0.15
MAX_RETRIEVED_LENGTH = 57  # letters and spaces, which is what the paper's decoder can say
MIN_TEMPERATURE, MAX_TEMPERATURE = 0.005, 0.04  # of retrieval during pretraining
BLOCK_SIZE = 256  # images scored at a time


def fit_encoder(job: TrainingJob, features: np.ndarray, rows: np.ndarray) -> tuple[WordEncoder, np.ndarray]:
    """Fit an encoder to the training captions of `job`, whose images have the `rows` of `features`.

    Returns:
        The encoder, and its outputs (images, outputs) for `features`. Each image's come from a fit without that image,
        so that the captioner trains on predictions that are as uncertain as those in games.
    """
    texts = job.train["caption"].tolist()
    counts = Counter(word for text in texts for word in text.split())
    words = sorted(word for word, count in counts.most_common(MAX_WORDS) if count >= job.config.min_count)
    sample = np.sort(create_rng(job.config.seed, "encoder").permutation(len(features))[:MAX_IMAGES])
    mean, deviation = features.mean(0), features.std(0) + 0.01 * features.std(0).mean() + 1e-6
    arrays = {"mean": mean, "deviation": deviation, "base_rates": np.zeros(len(words))}
    arrays["directions"] = normalize_rows((features[sample] - mean) / deviation).astype(np.float16)
    encoder = WordEncoder(arrays, {"words": words, "captions": []})
    membership = create_indicator_matrix(rows[:, None].tolist(), len(features)).T.tocsr()[sample]
    targets = (membership @ encoder.index_words(texts)).toarray() / membership.sum(axis=1)[:, None]
    stored: dict[str, list] = {"words": words, "captions": [], "categories": []}
    if job.objects is not None:
        areas = job.objects.pivot(index="image", columns="category", values="area_fraction")
        areas = areas.reindex(index=job.train["image"].unique()[sample], columns=list(job.categories))
        salience = (areas.fillna(0) / SALIENT_AREA_FRACTION).clip(upper=1)
        targets = np.hstack([targets, areas.notna(), salience], dtype=np.float32)
        stored |= _select_captions(job.train[np.isin(rows, sample)], set(words), list(job.categories))
    arrays["base_rates"] = targets.mean(0)
    kernel = torch.from_numpy(encoder.compute_kernel(features[sample]))
    kernel.diagonal().add_(RIDGE_PENALTY)
    inverse = torch.cholesky_inverse(torch.linalg.cholesky(kernel))
    coefficients = (inverse @ torch.from_numpy(targets - arrays["base_rates"])).numpy()
    encoder = WordEncoder(arrays | {"coefficients": coefficients.astype(np.float16)}, stored)
    outputs = np.empty((len(features), targets.shape[1]), np.float16)
    outputs[sample] = (targets - coefficients / inverse.diagonal().numpy()[:, None]).clip(0, 1)  # leave-one-out
    others = np.setdiff1d(np.arange(len(features)), sample)
    for block in np.split(others, range(BLOCK_SIZE, len(others), BLOCK_SIZE)):
        outputs[block] = encoder.predict_outputs(features[block])
    return encoder, outputs


def _select_captions(captions: pd.DataFrame, words: set[str], categories: list[str]) -> dict[str, list]:
    """Return the distinct captions that the Speaker can say and that name no category twice, and their categories."""
    matcher, index = CategoryMatcher(categories), {name: number for number, name in enumerate(categories)}
    named = {text: [index[name] for name in matcher.find_categories(text)] for text in captions["caption"].unique()}
    texts = [t for t, names in named.items() if len(t) <= MAX_RETRIEVED_LENGTH and len(set(names)) == len(names)]
    texts = [text for text in texts if words.issuperset(text.split())] or list(named)
    return {"captions": texts, "category_names": categories, "categories": [sorted(set(named[text])) for text in texts]}


class RetrievalSampler:
    """Draws the Speaker's training examples: people's captions of an image, or captions that its encoder retrieves.

    Args:
        encoder: The Speaker's encoder.
        outputs: Its leave-one-out outputs for the training images.
        captions: The training captions.
        rows: The row of `outputs` of each caption's image.
    """

    def __init__(self, encoder: WordEncoder, outputs: np.ndarray, captions: list[str], rows: np.ndarray) -> None:
        self.encoder, self.outputs, self.captions, self.rows = encoder, outputs, captions, rows
        self.caption_words, blocks = encoder.index_words(captions), []
        counts, index = Counter(captions), {text: number for number, text in enumerate(encoder.captions)}
        # An image must not retrieve a caption that only it has, because no played image can.
        own = np.array([index.get(text, -1) if counts[text] == 1 else -1 for text in captions])
        for start in range(0, len(outputs), BLOCK_SIZE):
            scores = encoder.score_captions(outputs[start : start + BLOCK_SIZE].astype(np.float32))
            is_own = (own >= 0) & (rows // BLOCK_SIZE == start // BLOCK_SIZE)
            scores[rows[is_own] - start, own[is_own]] = -1
            blocks.append(encoder.retrieve_captions(np.ascontiguousarray(scores)))
        self.indices, self.scores = map(np.concatenate, zip(*blocks, strict=True))

    def sample_captions(self, retrieved_fraction: float, rng: np.random.Generator) -> list[str]:
        """Return one epoch's captions. Each is replaced by a retrieved one with probability `retrieved_fraction`."""
        count = len(self.captions)
        temperatures = np.exp(rng.uniform(np.log(MIN_TEMPERATURE), np.log(MAX_TEMPERATURE), (count, 1)))
        log_weights = log_normalize(self.scores[self.rows] / temperatures, axis=1)
        draws = self.indices[self.rows, (log_weights + rng.gumbel(size=log_weights.shape)).argmax(1)]
        is_retrieved = rng.random(count) < retrieved_fraction
        # With an image's own caption, the input moves toward that caption's words: this teaches the LSTM to follow it.
        self.weights, self.own_weights = np.exp(log_weights), (rng.random(count) * ~is_retrieved).astype(np.float32)
        triples = zip(self.captions, draws, is_retrieved, strict=True)
        return [self.encoder.captions[draw] if is_replaced else text for text, draw, is_replaced in triples]

    def encode_examples(self, examples: np.ndarray) -> Encoding:
        """Return the encoding of the captions with the indices `examples`, as `sample_captions` last drew them."""
        rows, own_weights = self.rows[examples], self.own_weights[examples, None]
        retrieved_words = self.encoder.average_captions(self.indices[rows], self.weights[examples])
        words = own_weights * self.caption_words[examples].toarray() + (1 - own_weights) * retrieved_words
        return self.encoder.create_encoding(self.outputs[rows].astype(np.float32), words)
