"""Candidate captions for an image: whole training captions, and sentences composed of their phrases."""

import re
from collections import Counter
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from refgame_lib.agents.pretrained import Pretrained
from refgame_lib.agents.protocol import Image
from refgame_lib.agents.word_encoder import WordEncoder, create_indicator_matrix
from refgame_lib.data.names import CategoryMatcher

RETRIEVED_COUNT, COMPOSED_COUNT = 60, 24
MAX_COMPOSED_WORDS, MAX_PHRASES = 11, 3
WORD_COST = 0.05  # a word adds value only if its weight in the image's unit vector exceeds this
TRUTH_WEIGHT, SALIENCE_WEIGHT = 0.12, 0.07  # of the categories that a candidate names
CONTRAST = 0.8  # how much of a word's value is lost if a remembered distractor shares it
LINKING_WORDS = "on|in|with|at|near|next to|under|behind|by|beside|inside|over|and"
PHRASE_BOUNDARY = re.compile(rf" (?=(?:{LINKING_WORDS}) )")
DANGLING_END = re.compile(rf"\b(?:{LINKING_WORDS}|a|the|of|it|is|are)$")


class Phrases(NamedTuple):
    texts: list[str]
    words: Any  # sparse (texts, words)
    categories: Any  # sparse (texts, categories)
    lengths: np.ndarray  # in words


class CaptionSource:
    """Proposes captions from the training captions of the Speaker's `encoder`. All results are cached."""

    def __init__(self, encoder: WordEncoder) -> None:
        self.encoder, self.names = encoder, encoder.texts["category_names"]
        self.matcher = CategoryMatcher(self.names)
        parts = [PHRASE_BOUNDARY.split(caption) for caption in encoder.captions]
        counts = Counter(phrase for _, *phrases in parts for phrase in phrases)
        continuations = [p for p, count in counts.items() if count > 1 and not DANGLING_END.search(p)]
        self.openings = self.index_phrases(
            sorted({first for first, *_ in parts if not DANGLING_END.search(first)} or parts[0][:1])
        )
        self.continuations = self.index_phrases(sorted(continuations))
        self.predict_outputs = lru_cache(1024)(lambda image: encoder.predict_outputs(image.features[None]))
        self.propose_captions = lru_cache(4096)(self._propose_captions)

    def index_phrases(self, texts: list[str]) -> Phrases:
        """Return `texts` with their words and the categories that they name."""
        named = [sorted({self.names.index(name) for name in self.matcher.find_categories(text)}) for text in texts]
        lengths = np.array([len(text.split()) for text in texts])
        return Phrases(texts, self.encoder.index_words(texts), create_indicator_matrix(named, len(self.names)), lengths)

    def _propose_captions(self, target: Image, memory: tuple[Image, ...]) -> tuple[Phrases, np.ndarray]:
        """Return candidates for `target` against its `memory`, and how specific and true each is."""
        encoder, outputs = self.encoder, self.predict_outputs(target)
        weights = highlighted = encoder.highlight_words(outputs)[0]
        if memory:
            shared = np.max([encoder.highlight_words(self.predict_outputs(image))[0] for image in memory], axis=0)
            weights = highlighted - CONTRAST * np.minimum(highlighted, shared)
        presence, salience = np.split(outputs[0, len(encoder.words) :], 2)
        category_values = TRUTH_WEIGHT * np.log(presence.clip(0.01)) + SALIENCE_WEIGHT * salience
        word_values = (weights - WORD_COST) * encoder.word_weights / 5
        openings = np.argsort(-self._score_phrases(self.openings, word_values, category_values))[:COMPOSED_COUNT]
        texts = [self._complete_sentence(index, word_values.copy(), category_values.copy()) for index in openings]
        texts += [encoder.captions[n] for n in np.argsort(-encoder.score_captions(outputs)[0])[:RETRIEVED_COUNT]]
        candidates = self.index_phrases(list(dict.fromkeys(texts)))
        return candidates, candidates.words @ word_values + candidates.categories @ category_values

    def _complete_sentence(self, index: int, word_values: np.ndarray, category_values: np.ndarray) -> str:
        """Extend the opening `index` greedily. The values are changed in place, so that nothing is said twice."""
        phrases, texts = self.openings, []
        while True:
            texts.append(phrases.texts[index])
            words, categories = (m.indices[m.indptr[index] : m.indptr[index + 1]] for m in phrases[1:3])
            word_values[words], category_values[categories] = -0.1 * (self.encoder.word_weights[words] > 2.3), -1
            phrases, free_words = self.continuations, MAX_COMPOSED_WORDS - len(" ".join(texts).split())
            scores = self._score_phrases(phrases, word_values, category_values) * (phrases.lengths <= free_words)
            if len(texts) == MAX_PHRASES or scores.max(initial=0) <= 0:
                return " ".join(texts)
            index = scores.argmax()

    @staticmethod
    def _score_phrases(phrases: Phrases, word_values: np.ndarray, category_values: np.ndarray) -> np.ndarray:
        return (phrases.words @ word_values + phrases.categories @ category_values) / np.sqrt(phrases.lengths + 2)


@lru_cache(maxsize=2)
def get_caption_source(pretrained: Pretrained) -> CaptionSource:
    """Return this process's source of captions for the Speaker `pretrained`, which has an encoder."""
    encoder = pretrained.model.captioner.encoder
    assert encoder
    return CaptionSource(encoder)
