"""The paper's measures, and our own, from the table of exchanges."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from refgame_lib.analysis.tagger import Tagger
from refgame_lib.data.names import CategoryMatcher
from refgame_lib.data.text import normalize_text
from refgame_lib.runtime.errors import validate_name

# A measure is a count, divided by another count (or by the number of captions), times a scale.
MEASURES = {
    "accuracy": ("correct", None, 1),
    "length": ("words", None, 1),
    "adjectives": ("adjectives", "words", 100),
    "mentions": ("mentions", "words", 100),
    "mentions_with_synonyms": ("mentions_with_synonyms", "words", 100),
    "non_words": ("non_words", "words", 100),
    "hallucination": ("hallucinates", None, 100),
    "naming": ("names_target", None, 100),
    "repetition": ("repeats_noun", None, 100),
    "judge": ("judge_correct", None, 1),
    "transfer": ("transfer_correct", None, 1),
    "within_type": ("within", "mistakes", 1),
    "loss": ("loss", None, 1),
}
MAXIMUM_BY_MEASURE = {name: scale for name, (_, _, scale) in MEASURES.items()} | {"length": np.inf, "loss": np.inf}


def _factorize_captions(rows: pd.DataFrame) -> tuple[np.ndarray, list[str]]:
    """Return each row's index among the distinct captions of `rows`, and those captions, normalized."""
    codes, captions = pd.factorize(rows["caption"])
    return codes, [normalize_text(caption) for caption in captions]


def count_words(rows: pd.DataFrame, vocabulary: Collection[str]) -> pd.DataFrame:
    """Return `rows` with `words`, and `non_words`: those outside `vocabulary`."""
    codes, captions = _factorize_captions(rows)
    known, words = set(vocabulary), [caption.split() for caption in captions]
    return rows.assign(
        words=np.array([len(tokens) for tokens in words])[codes],
        non_words=np.array([sum(word not in known for word in tokens) for tokens in words])[codes],
    )


def count_adjectives(rows: pd.DataFrame, tagger: Tagger, categories: Collection[str]) -> pd.DataFrame:
    """Return `rows` with `adjectives`, by `tagger`. Words in a name of `categories`, such as "potted", do not count."""
    codes, captions = _factorize_captions(rows)
    names = CategoryMatcher(categories, synonyms=False).pattern

    def count_in_caption(caption: str) -> int:
        blanked = names.sub(lambda name: " ".join("#" * len(name[0].split())), caption).split()
        tags = zip(tagger(caption.split()), blanked, strict=True)
        return sum(tag in ("JJ", "JJR", "JJS") and word != "#" for (_, tag), word in tags)

    return rows.assign(adjectives=np.array([count_in_caption(caption) for caption in captions])[codes])


def count_mentions(rows: pd.DataFrame, categories: Collection[str]) -> pd.DataFrame:
    """Return `rows` with `mentions` of the target's category among `categories`, and whether one is repeated."""
    codes, captions = _factorize_captions(rows)
    counts = {}
    for column, synonyms in (("mentions", False), ("mentions_with_synonyms", True)):
        named = list(map(CategoryMatcher(categories, synonyms).find_categories, captions))
        counts[column] = [named[n].count(name) for n, name in zip(codes, rows["target_category"].tolist(), strict=True)]
    repeats = np.array([len(names) != len(set(names)) for names in named], bool)[codes]
    return rows.assign(**counts, names_target=np.greater(counts["mentions_with_synonyms"], 0), repeats_noun=repeats)


def find_hallucinations(rows: pd.DataFrame, objects: pd.DataFrame, categories: Collection[str]) -> pd.DataFrame:
    """Return `rows` with `hallucinates`: the caption names one of `categories` that the target's `objects` lack."""
    codes, captions = _factorize_captions(rows)
    named = [set(names) for names in map(CategoryMatcher(categories).find_categories, captions)]
    present = {image: set(group["category"]) for image, group in objects.groupby("image")}
    targets = zip(codes, rows["target"].tolist(), strict=True)
    return rows.assign(hallucinates=[not named[n] <= present.get(target, set()) for n, target in targets])


def measure(rows: pd.DataFrame, name: str, by: Sequence[str] = ("context",)) -> pd.Series:
    """Return the measure `name` within each group `by` of `rows`, which are exchanges or their summary.

    A context's id means something only in its own run. So if `rows` hold several runs, groups by context or by domain
    are also split by `run` and `domain`, which tells `interval` how to pool them.
    """
    validate_name("measure", name, MEASURES)
    (count, denominator, scale), keys = MEASURES[name], list(by)
    if "run" in rows and {"context", "domain"} & set(by) and rows["run"].nunique() > 1:
        keys += [key for key in ("run", "domain") if key not in by]
    totals = rows[denominator] if denominator else rows.get("exchange_count", 1)
    table = rows[keys].assign(count=rows[count].astype(float), total=totals * rows[count].notna())
    sums = table.groupby(keys).sum()
    return (scale * sums["count"] / sums["total"]).rename(name)


def last_turn(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the `rows` of the last turn of their run."""
    return rows[rows["turn"] == (rows.groupby("run")["turn"].transform("max") if "run" in rows else rows["turn"].max())]


def _count_outcomes(rows: pd.DataFrame) -> pd.DataFrame:
    """Add the `mistakes`, and those that chose an image of the other type (`crossed`) or of the same (`within`)."""
    crossed = rows["crossed"] if "crossed" in rows else (rows["target_known"] != rows["choice_known"]).astype(int)
    mistakes = rows.get("exchange_count", 1) - rows["correct"].astype(int)
    return rows.assign(mistakes=mistakes, crossed=crossed, within=mistakes - crossed)


def confusion(rows: pd.DataFrame, mistakes_only: bool = False) -> pd.DataFrame:
    """Count the choices (columns) in `rows` by target (rows), unknown against known; or the `mistakes_only`."""
    sums = _count_outcomes(rows).groupby("target_known")[["correct", "within", "crossed"]].sum()
    sums = sums.reindex([False, True], fill_value=0)
    same, other = (sums["within"] + sums["correct"] * (not mistakes_only)).tolist(), sums["crossed"].tolist()
    labels = [pd.Index(["unknown", "known"], name=name) for name in ("target", "choice")]
    return pd.DataFrame([[same[0], other[0]], [other[1], same[1]]], *labels)


def mistakes_within_type(rows: pd.DataFrame) -> pd.Series:
    """Return, for each context of `rows`, the fraction of mistakes that chose the other image of the target's type."""
    return measure(_count_outcomes(rows), "within_type").dropna()
