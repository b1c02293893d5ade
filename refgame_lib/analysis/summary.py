"""The compact form of a table of exchanges: counts by context, turn and target type, with no captions."""

import pandas as pd

KEY_COLUMNS = ["experiment", "speaker", "listener", "domain", "context", "position", "turn", "target_known"]
COUNT_COLUMNS = ["correct", "crossed", "words", "adjectives", "mentions", "mentions_with_synonyms", "names_target"]
COUNT_COLUMNS += ["non_words", "hallucinates", "repeats_noun", "judge_correct", "exchange_count"]


def summarize_exchanges(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the counts of `rows`, which have their language counted. Measures and figures accept the result."""
    rows = rows.assign(crossed=rows["target_known"] != rows["choice_known"], exchange_count=1)
    return rows.groupby(KEY_COLUMNS)[COUNT_COLUMNS].sum(min_count=1).reset_index()
