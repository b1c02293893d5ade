"""The symbols that a captioner reads and writes: characters or words."""

import string
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

PAD, START, END = 0, 1, 2
SPACE = UNKNOWN = 3  # the fourth symbol is the space among characters, and <unk> among words


@dataclass(frozen=True)
class Vocabulary:
    symbols: tuple[str, ...]

    @classmethod
    def from_captions(cls, captions: Iterable[str], min_count: int) -> "Vocabulary":
        """Return the vocabulary of the words that occur at least `min_count` times in `captions`."""
        counts = Counter(word for caption in captions for word in caption.split())
        return cls(("&", "^", "$", "<unk>", *sorted(word for word in counts if counts[word] >= min_count)))

    @property
    def is_character_level(self) -> bool:
        return self.symbols[SPACE] == " "

    @cached_property
    def index(self) -> dict[str, int]:
        return {symbol: token for token, symbol in enumerate(self.symbols)}

    def __len__(self) -> int:
        return len(self.symbols)

    def encode(self, caption: str) -> list[int]:
        """Return the tokens of the normalized `caption`, between the start symbol and the end symbol."""
        symbols = caption if self.is_character_level else caption.split()
        return [START, *[self.index.get(symbol, UNKNOWN) for symbol in symbols], END]

    def decode(self, tokens: Iterable[int]) -> str:
        """Return the caption that `tokens` spell, without special symbols."""
        separator = "" if self.is_character_level else " "
        return separator.join(self.symbols[token] for token in tokens if token > END).strip()


CHARACTERS = Vocabulary(tuple("&^$ " + string.ascii_lowercase))
