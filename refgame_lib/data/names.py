"""The words with which captions name a category, however the annotation file spells that category."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache

import inflection

from refgame_lib.data.synonyms import SYNONYMS
from refgame_lib.data.text import normalize_text

# The singular of these is another word: "short" names no shorts, and "a ski slope" no skis.
PLURAL_ONLY = {"shorts", "glasses", "skis", "pants", "jeans", "trousers", "scissors", "goggles", "sunglasses", "tights"}
PLURAL_ONLY |= {"spectacles", "shears", "tongs", "pliers", "briefs", "trunks", "overalls", "slacks", "greens", "fries"}
PLURAL_ONLY |= {"blinds", "scales", "compasses", "braces", "crisps", "news", "lens", "clothes", "checkers", "draughts"}
_EXTRA_PLURALS = (("fe?$", "ves"), ("us$", "i"), ("oo(?=th$)", "ee"), ("(?<=[os])$", "es"), ("$", "s"))
_COLORS = "red|yellow|green|blue|purple|pink|brown|black|white|gray|grey|silver|gold|tan"
# "orange" is the fruit only where a noun can stand: before the end, a function word, a verb or a part of the fruit.
_AFTER_FRUIT = "and|or|on|in|at|by|with|next|near|beside|that|is|are|has|sits|sitting|cut|sliced|slices?|peel|half"
_ORANGE_COLOR = re.compile(
    rf"\b(?:is|are|painted|bright|wearing|in|colored|(?:{_COLORS})(?: and| or)?) orange\b"
    rf"|\borange (?:and |or )?(?:{_COLORS})\b|\borange(?= (?!(?:{_AFTER_FRUIT})\b))"
)


def normalize_name(name: str) -> str:
    """Return a category's `name` as tables show it: in lower case, with single spaces."""
    visible = "".join(c for c in unicodedata.normalize("NFKC", name) if c.isprintable() or c.isspace())
    return " ".join(visible.lower().split())


def list_spellings(name: str) -> list[str]:
    """Return the plain names in an exporter's `name`: "cow_(farm_animal)" gives "cow", and "tv/monitor" two names."""
    name = re.sub(r"(?<=\S)[\s_]*(?:\(.*?\)|\[.*?\])|\.n\.\d+$|^n\d{8}", " ", name)  # qualifiers, WordNet ids
    leaf = re.split(r"--|::| > ", name)[-1]  # of a path in a taxonomy
    return [spelling for part in re.split(r"[/,;|]|[ _]or[ _]", leaf) if (spelling := normalize_text(part))]


def compute_name_key(name: str) -> str:
    """Return a key that is equal for "Potted Plant", "potted_plant", "pottedplant" and "potted plant (indoor)"."""
    return "".join(list_spellings(name)[:1]).replace(" ", "") or name


_SYNONYMS_BY_KEY = {compute_name_key(category): names.split(", ") for category, names in SYNONYMS.items()}


def list_synonyms(category: str) -> list[str]:
    """Return the listed synonyms of `category`."""
    return _SYNONYMS_BY_KEY.get(compute_name_key(category), [])


@cache
def list_word_forms(name: str) -> frozenset[str]:
    """Return each spelling of `name`, singular and plural. A few forms are non-words, which match nothing."""
    forms = set(spellings := list_spellings(name))
    for spelling in set(spellings) - PLURAL_ONLY:
        forms |= {inflection.singularize(spelling), inflection.pluralize(spelling)}
        forms |= {re.sub(ending, plural, spelling) for ending, plural in _EXTRA_PLURALS}
    return frozenset(forms - {""})


def create_name_pattern(names: Iterable[str]) -> str:
    """Return a regular expression for any form of `names` in a normalized caption, with its words joined or not."""
    forms = sorted({form for name in names for form in list_word_forms(name)}, key=lambda form: (-len(form), form))
    # No optional space after the first letter: the "s" of "a man s hip" starts no ship.
    patterns = [form[:2].replace(" ", " ?") + "".join(f" ?{c}" for c in form[2:] if c != " ") for form in forms]
    return rf"\b(?:{'|'.join(patterns) or '#'})\b"  # no caption has a '#'


class CategoryMatcher:
    """Finds `categories` in captions, with or without `synonyms`. The longest name wins, so a hot dog is no dog."""

    def __init__(self, categories: Iterable[str], synonyms: bool = True) -> None:
        categories = list(categories)
        names = [(name, category) for category in categories if synonyms for name in list_synonyms(category)]
        names += [(category, category) for category in categories]
        forms = [(form, category) for name, category in names for form in list_word_forms(name)]
        forms += [(form, category) for category in categories for form in list_spellings(category)]  # these win
        self.categories = {form.replace(" ", ""): category for form, category in forms}
        self.pattern = re.compile(create_name_pattern(name for name, _ in names))

    def find_categories(self, caption: str) -> list[str]:
        """Return the category of each name in the normalized `caption`. The color orange is no name."""
        if "orange" in caption:
            caption = _ORANGE_COLOR.sub("#", caption)
        return [self.categories[name.replace(" ", "")] for name in self.pattern.findall(caption)]
