"""The paper's claims, each as effects that must all be positive, and the rule that gives their verdicts."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from refgame_lib.analysis.intervals import Interval, interval
from refgame_lib.analysis.measures import measure, mistakes_within_type
from refgame_lib.analysis.style import PAPER_STYLES

Effects = dict[str, pd.Series]  # by name, a paired difference for each context or domain
LEARNERS, COMBINED, SINGLE = ("lh", "rsa_lh", "rsa_lh_reset"), ("rsa_lh", "rsa_lh_reset"), ("lh", "rsa")
ACCURACY, PERCENT, WORDS, MISTAKES = "accuracy", "% of words", "words per caption", "fraction of mistakes"
# The smallest effect of interest in each unit. These were fixed before the published runs.
SMALLEST_EFFECTS = {ACCURACY: 0.03, PERCENT: 0.5, WORDS: 0.25, MISTAKES: 0.05}

# For each claim: its text, where the paper makes it, and its unit.
STATEMENTS = {
    "C1": ("With Fixed, the Layman is less accurate on unknown than on known targets", "§6.1", ACCURACY),
    "C2": ("RSA beats Fixed at the last turn, on unknown and on known targets", "§6.1", ACCURACY),
    "C3": ("RSA is the best of the five, and RSA LH comes closest", "§6.1", ACCURACY),
    "C4": ("LH falls below Fixed on known targets", "§6.1", ACCURACY),
    "C5": ("RSA LH-reset improves from the middle two turns to the last two", "§6.1", ACCURACY),
    "C6": ("In domain adaptation every speaker that learns falls below Fixed", "§6.1", ACCURACY),
    "C7": ("The Expert listener is more accurate than the Layman", "§6.2: 0.62 against 0.57", ACCURACY),
    "C8": ("RSA also helps with the Expert listener", "§6.2: 0.84 against 0.62", ACCURACY),
    "C9": ("RSA LH and RSA LH-reset use more adjectives for unknown than for known targets", "§6.3: by 1.6", PERCENT),
    "C10": ("Mentions of unknown categories fall over the turns", "§6.3, but its Table 1 has a rise for RSA", PERCENT),
    "C11": ("RSA LH and RSA LH-reset shorten captions of known targets the most", "§6.3", WORDS),
    "C12": ("The Listener rarely confuses known with unknown: under a third of mistakes cross", "§6.4", MISTAKES),
    "C13": ("Mentions of known categories rise over the turns, except with RSA", "§6.3: by 0.12 to 0.39", PERCENT),
    "C14": ("RSA LH and RSA LH-reset increase their adjectives the most", "§6.3: by 0.01 to 0.61", PERCENT),
    "C15": ("With the Expert, RSA LH declines in the last turns while RSA LH-reset keeps improving", "§6.2", ACCURACY),
    "C16": ("At the last turn, RSA LH and RSA LH-reset have longer captions of unknown targets than LH", "§6.3", WORDS),
    "C17": ("With Fixed, the Layman's deficit against the Expert is larger on unknown targets", "§6.1, §6.2", ACCURACY),
}


class Claim(NamedTuple):
    id: str
    claim: str
    paper: str
    unit: str
    effects: Effects


def weakest(effects: Effects, tail: float = 0.025) -> tuple[str, Interval]:
    """Return the name of the smallest of `effects`, and an interval for the smallest with `tail` outside each end.

    Its low end is the lowest of the effects' own. Its high end is the lowest of theirs after a Bonferroni
    correction, or a claim with many parts would often be contradicted by chance.
    """
    intervals = {name: interval(effect, tail) for name, effect in effects.items()}
    high = np.min([interval(effect, tail / len(effects)).high for effect in effects.values()])
    name = min(intervals, key=lambda name: intervals[name].estimate)
    return name, Interval(intervals[name].estimate, float(np.min([i.low for i in intervals.values()])), float(high))


def verdict(effect: Interval, smallest_effect: float = 0.0) -> str:
    """Return "negligible" if the interval `effect` is within ± `smallest_effect`, and otherwise judge its sign."""
    low, high = round(effect.low, 9), round(effect.high, 9)  # rounding error is no effect
    if -smallest_effect < low and high < smallest_effect:
        return "negligible"
    return "holds" if low > 0 else "contradicted" if high < 0 else "unclear"


def claims(rows: pd.DataFrame) -> list[Claim]:
    """Return C1 to C17, from the three experiments' `rows` with their words, adjectives and mentions counted."""
    listeners = rows["experiment"].map({"entity": "layman", "domain": "layman", "peer": "expert"})
    rows = rows[(rows["listener"] == listeners) & rows["speaker"].isin(PAPER_STYLES)]
    parts, last = dict(list(rows.groupby(["experiment", "speaker"]))), int(rows["turn"].max())

    def get_measure(
        speaker: str,
        known: bool | None = None,
        name: str = "accuracy",
        turns: Sequence[int] = (last,),
        experiment: str = "entity",
    ) -> pd.Series:
        part = parts[experiment, speaker]
        part = part[part["turn"].isin([max(t, 1) for t in turns]) & (known is None or part["target_known"] == known)]
        return measure(part, name, ["domain" if experiment == "domain" else "context"])

    def get_peer_accuracy(speaker: str, known: bool | None = None) -> pd.Series:
        return get_measure(speaker, known, experiment="peer")

    def compute_rise(speaker: str, known: bool | None, name: str) -> pd.Series:
        return get_measure(speaker, known, name) - get_measure(speaker, known, name, [1])

    def compute_late_gain(speaker: str, first_turn: int, experiment: str) -> pd.Series:
        """Emptying the memory makes odd and even turns alternate, so pairs of turns are compared."""
        late, early = (get_measure(speaker, turns=[t, t + 1], experiment=experiment) for t in (last - 1, first_turn))
        return late - early

    def map_speakers(speakers: Sequence[str], effect: Callable[[str], pd.Series]) -> Effects:
        return {PAPER_STYLES[speaker].label: effect(speaker) for speaker in speakers}

    def compare_speakers(winners: Sequence[str], losers: Sequence[str], value: Callable = get_measure) -> Effects:
        pairs = [(a, b) for a in winners for b in losers]
        return {f"{PAPER_STYLES[a].label} over {PAPER_STYLES[b].label}": value(a) - value(b) for a, b in pairs}

    def compare_changes(change: Callable[[str], pd.Series]) -> Effects:
        """The combined speakers do change, and by more than LH and RSA alone."""
        return map_speakers(COMBINED, change) | compare_speakers(COMBINED, SINGLE, change)

    types = {"unknown targets": False, "known targets": True}
    deficits = {known: get_peer_accuracy("fixed", known) - get_measure("fixed", known) for known in (False, True)}
    effects = {
        "C1": {"known over unknown": get_measure("fixed", True) - get_measure("fixed", False)},
        "C2": {label: get_measure("rsa", known) - get_measure("fixed", known) for label, known in types.items()},
        "C3": compare_speakers(["rsa"], ["fixed", *LEARNERS])
        | compare_speakers(["rsa_lh"], ["fixed", "lh", "rsa_lh_reset"]),
        "C4": compare_speakers(["fixed"], ["lh"], lambda s: get_measure(s, True)),
        "C5": {"the gain": compute_late_gain("rsa_lh_reset", last // 2, "entity")},
        "C6": compare_speakers(["fixed"], LEARNERS, lambda s: get_measure(s, experiment="domain")),
        "C7": {"with Fixed": get_peer_accuracy("fixed") - get_measure("fixed")},
        "C8": compare_speakers(["rsa"], ["fixed"], get_peer_accuracy),
        "C9": map_speakers(
            COMBINED, lambda s: get_measure(s, False, "adjectives") - get_measure(s, True, "adjectives")
        ),
        "C10": map_speakers(["rsa", *LEARNERS], lambda s: -compute_rise(s, False, "mentions")),
        "C11": compare_changes(lambda s: -compute_rise(s, True, "length")),
        "C12": {"margin under one third": mistakes_within_type(rows[rows["experiment"] == "entity"]) - 2 / 3},
        "C13": map_speakers(LEARNERS, lambda s: compute_rise(s, True, "mentions"))
        | {"RSA's fall": -compute_rise("rsa", True, "mentions")},
        "C14": compare_changes(lambda s: compute_rise(s, None, "adjectives")),
        "C15": {
            "RSA LH's fall": -compute_late_gain("rsa_lh", last - 3, "peer"),
            "RSA LH-reset's rise": compute_late_gain("rsa_lh_reset", last - 3, "peer"),
        },
        "C16": compare_speakers(COMBINED, ["lh"], lambda s: get_measure(s, False, "length")),
        "C17": {"unknown over known": deficits[False] - deficits[True]},
    }
    return [Claim(name, *STATEMENTS[name], effects[name]) for name in STATEMENTS]


def scorecard(claim_list: Sequence[Claim]) -> pd.DataFrame:
    """Return a row for each of `claim_list`. `low`, `high` and the verdict are corrected for the number of claims."""
    records = []
    for claim in claim_list:
        part, effect = weakest(claim.effects, 0.025 / len(claim_list))
        uncorrected, values = weakest(claim.effects)[1], claim.effects[part]
        is_pooled = "run" in values.index.names
        record = {"id": claim.id, "claim": claim.claim, **effect._asdict()}
        record |= {"verdict": verdict(effect, SMALLEST_EFFECTS[claim.unit]), "unit": claim.unit, "weakest_part": part}
        record |= {"paper": claim.paper, "seed_count": len(values.index.unique("run")) if is_pooled else 1}
        record |= {"uncorrected_low": uncorrected.low, "uncorrected_high": uncorrected.high}
        floor = estimate_floor(values, 0.025 / len(claim_list)) if is_pooled else np.nan
        records.append(record | {"smallest_effect": SMALLEST_EFFECTS[claim.unit], "half_width_floor": floor})
    return pd.DataFrame(records)


def estimate_floor(values: pd.Series, tail: float) -> float:
    """Return the half-width, with `tail` outside each end, that the pooled `values` would keep with unlimited runs."""
    cells = values.groupby(level=["run", "domain"]).mean().unstack("domain")
    means, residuals = cells.mean(), cells.sub(cells.mean(axis=1), axis=0)
    # The domains' means vary partly because the runs are few; that part is removed.
    remaining = max(1 - residuals.var().mean() / len(cells) / means.var(), 0) if means.var() > 0 else 0
    return (interval(means, tail).high - means.mean()) * remaining**0.5


def parts_of(claim: Claim) -> pd.DataFrame:
    """Return each effect of `claim`, with its own 95% interval."""
    return pd.DataFrame([interval(effect) for effect in claim.effects.values()], index=list(claim.effects))
