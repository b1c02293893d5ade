"""Selection of example exchanges, among the rows of one speaker."""

import difflib

import numpy as np
import pandas as pd

TARGET_COLUMNS = ["listener", "seed", "context", "target"]
MAX_DIFF_WORDS = 200  # the comparison is quadratic, so longer captions count as replaced whole


def _add_target_probability(rows: pd.DataFrame) -> pd.DataFrame:
    is_target = np.stack(rows["images"].tolist()) == rows["target"].to_numpy()[:, None]
    return rows.assign(target_prob=np.stack(rows["listener_probs"].tolist())[is_target]).reset_index(drop=True)


def biggest_repair(rows: pd.DataFrame) -> pd.Series:
    """Return the exchange of `rows` in which the target's probability rose most since its previous turn.

    If `rows` come from `with_counts`, these conditions come first, in this order: a new caption turns a failure into a
    success; every caption of the target in that game is true; the target is unknown; the failure was at turn 1; and the
    failed caption named the target.
    """
    rows = _add_target_probability(rows.sort_values("step"))
    groups = rows.groupby([column for column in TARGET_COLUMNS if column in rows])
    ranks = {"gain": groups["target_prob"].diff().fillna(-2)}
    if "is_true" in rows:
        previous = groups[["correct", "caption", "names_target"]].shift()
        is_repair = rows["correct"] & previous["correct"].eq(False) & (rows["caption"] != previous["caption"])
        conditions = [is_repair, groups["is_true"].transform("all"), ~rows["target_known"], rows["turn"] == 2]
        ranks = dict(zip("abcde", [*conditions, previous["names_target"].eq(True)], strict=True)) | ranks
    return rows.loc[pd.DataFrame(ranks).sort_values(list(ranks), ascending=False, kind="stable").index[0]]


def find_hardest_target(rows: pd.DataFrame) -> pd.Series:
    """Return the last exchange in `rows` of the target that failed most often; of several, the least probable."""
    rows = _add_target_probability(rows.sort_values("step"))
    groups = rows.groupby([column for column in TARGET_COLUMNS if column in rows])
    ranked = rows.assign(successes=groups["correct"].transform("sum"), prob=groups["target_prob"].transform("mean"))
    return ranked.sort_values(["successes", "prob", "step"], ascending=[True, True, False]).iloc[0]


def diff_words(before: str, after: str) -> list[tuple[str, str]]:
    """Return the words of the captions `before` and `after` in reading order, each marked "same", "old" or "new"."""
    old, new = before.split(), after.split()
    operations: list = [("equal" if old == new else "replace", 0, len(old), 0, len(new))]
    if max(len(old), len(new)) <= MAX_DIFF_WORDS:
        operations = difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    words = []
    for kind, old_start, old_end, new_start, new_end in operations:
        words += [] if kind == "equal" else [(word, "old") for word in old[old_start:old_end]]
        words += [(word, "same" if kind == "equal" else "new") for word in new[new_start:new_end]]
    return words
