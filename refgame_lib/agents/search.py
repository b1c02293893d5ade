"""The parameters of the beam search, and the mask that keeps captions well formed."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from refgame_lib.agents.vocabulary import END, PAD, SPACE, START, UNKNOWN
from refgame_lib.settings import Settings

MASKED_LOGIT = -1e30  # the log-weight of a forbidden symbol; finite, so that RSA's ratios stay numbers
FUNCTION_WORDS = ("the", "and", "with", "are", "its", "his", "her", "some", "their")


@dataclass(frozen=True)
class Search:
    alpha: float
    belief: str = "cumulative"
    beam: int = 5
    max_steps: int = 59  # symbols, counting the start and the end
    min_length: int = 10  # symbols between the start and the end
    masked: bool = True
    block_repeats: bool = False  # a character-level caption may not start two content words with the same four letters
    result_count: int = 1  # how many of the best captions to return

    @classmethod
    def of(cls, settings: Settings) -> "Search":
        """Return the search that `settings` describe."""
        min_length = min(settings.min_length, max(10, settings.max_steps * 2 // 3))  # it must leave steps to end in
        return cls(
            settings.alpha,
            settings.belief,
            settings.beam,
            settings.max_steps,
            min_length,
            block_repeats=settings.block_repeats,
        )

    def convert_to_words(self) -> "Search":
        """Return the same search for a word-level speaker, at four characters to a word."""
        return replace(self, min_length=max(3, self.min_length // 5), max_steps=self.max_steps // 4 + 2)


@cache
def create_masks(symbol_count: int, is_character_level: bool) -> np.ndarray:
    """Return the log-weight, 0 or MASKED_LOGIT, of each next symbol, by [may end, last symbol, next symbol].

    The last symbol is PAD before the first step, and any letter or word counts as SPACE + 1.

    Args:
        symbol_count: The size of the vocabulary.
        is_character_level: Whether the symbols are characters, and not words.
    """
    mask = np.zeros((2, SPACE + 2, symbol_count), np.float32)
    mask[:, :, [PAD, START]] = MASKED_LOGIT
    mask[0, :, END] = MASKED_LOGIT
    if is_character_level:
        mask[:, [START, SPACE], SPACE] = mask[:, SPACE, END] = MASKED_LOGIT
    else:
        mask[:, :, UNKNOWN] = MASKED_LOGIT
    mask[:, PAD] = MASKED_LOGIT
    mask[:, PAD, START] = 0
    return mask


def list_repeating_symbols(text: str) -> list[str]:
    """Return the characters with which the unfinished caption `text` would repeat a content word."""
    if text[-4:-3] != " " or " " in text[-3:] or f" {text[-3:]}" not in f" {text[:-4]}":
        return []
    words = [word for word in text[:-4].split() if word.startswith(text[-3:]) and word not in FUNCTION_WORDS]
    return [symbol for word in words for symbol in (word[3:4] or " $s")]
