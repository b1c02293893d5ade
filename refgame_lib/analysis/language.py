"""A run's exchanges with all of their language counted."""

import numpy as np
import pandas as pd

from refgame_lib.analysis import measures
from refgame_lib.analysis.tagger import Tagger
from refgame_lib.folder import RunFolder
from refgame_lib.judges.demo import check_statements


def with_counts(run: RunFolder, rows: pd.DataFrame, tagger: Tagger | None = None) -> pd.DataFrame:
    """Return `rows` of `run` with words, mentions, hallucinations, `is_true` and, by any `tagger`, adjectives."""
    categories = run.read_table("categories")["category"].tolist()
    rows = measures.count_words(rows, run.read_table("words")["word"].tolist())
    rows = measures.count_mentions(rows, categories)
    rows = measures.find_hallucinations(rows, run.read_table("objects"), categories)
    is_true = ~rows["hallucinates"]
    if run.settings.is_demo_world:  # there, every attribute can be checked
        pairs = list(zip(rows["caption"].tolist(), rows["target"].tolist(), strict=True))
        results = {pair: all(check_statements(*pair)) for pair in set(pairs)}
        is_true &= np.array([results[pair] for pair in pairs], bool)
    rows = rows.assign(is_true=is_true)
    return measures.count_adjectives(rows, tagger, categories) if tagger else rows
