"""Captions as the agents read them."""

import html
import re
import unicodedata

MAX_CAPTION_LENGTH = 200  # letters and spaces; about 1 COCO caption in 10,000 is longer

# Latin letters that Unicode does not split into a plain letter and an accent.
_ASCII_LETTERS = str.maketrans({"æ": "ae", "œ": "oe", "ø": "o", "ł": "l", "đ": "d", "ð": "d", "þ": "th", "ı": "i"})
_ENTITY = re.compile(r"&(?:amp;)*(#?\w+;)")
_INLINE_TAG = re.compile(r"</?(?:b|i|u|em|strong|mark)>", re.IGNORECASE)
_TAG_OR_MARKER = re.compile(
    r"<[/|!]?[a-z-][^<>]*>|\[(?:cls|sep|pad|unk|start|end|[bse]os)\]|\b(?:startseq|endseq)\b|\x1b\[[\d;]*m",
    re.IGNORECASE,
)


def remove_markup(text: str) -> str:
    """Return `text` with HTML entities decoded, and without HTML tags, terminal colors or markers such as <start>."""
    text = _ENTITY.sub(lambda match: html.unescape(f"&{match[1]}"), text)
    return _TAG_OR_MARKER.sub(" ", _INLINE_TAG.sub("", text))


def fold_text(text: str) -> str:
    """Return `text` in lower case, without accents or invisible formatting characters."""
    if text.isascii():
        return text.lower()
    decomposed = unicodedata.normalize("NFKD", text).casefold()
    return "".join(c for c in decomposed if unicodedata.category(c) not in ("Mn", "Cf")).translate(_ASCII_LETTERS)


def normalize_text(text: str) -> str:
    """Return `text` as words of `a` to `z` with single spaces. Overlong text is truncated at a word."""
    plain = " ".join(re.findall("[a-z]+", fold_text(text)))
    if len(plain) <= MAX_CAPTION_LENGTH:
        return plain
    return plain[: MAX_CAPTION_LENGTH + 1].rsplit(" ", 1)[0][:MAX_CAPTION_LENGTH]


def is_spellable(text: str) -> bool:
    """Return whether `text` has letters, and only ones that fold to `a` to `z`."""
    folded = fold_text(text)
    return bool(re.search("[a-z]", folded)) and (folded.isascii() or not re.search(r"[^\W\d_a-z]", folded))
