"""Intervals and verdicts, on simulated games whose effects are known."""

import itertools

import numpy as np
import pandas as pd
import pytest

from refgame_lib.analysis import claims, intervals, measures
from refgame_lib.analysis.intervals import Interval


def test_interval_of_one_run_is_students():
    values = pd.Series(np.random.default_rng(0).normal(size=11))
    half_width = 2.228139 * values.sem()  # t at 10 degrees of freedom
    assert intervals.interval(values)[1:] == pytest.approx((values.mean() - half_width, values.mean() + half_width))


def simulate_effect(rng, effect, deviations, run_count=10):
    """Return an effect for each run and context. A domain's 6 contexts draw from 12 images that all runs share."""
    run_deviation, domain_deviation, image_deviation = deviations
    index = pd.MultiIndex.from_product([range(run_count), range(11), range(6)], names=["run", "domain", "context"])
    image_effects = rng.normal(0, image_deviation, (11, 12))
    values = image_effects[np.arange(11)[:, None, None], rng.integers(12, size=(run_count, 11, 6, 4))].mean(-1)
    values += rng.normal(0, run_deviation, (run_count, 1, 1)) + rng.normal(0, domain_deviation, (11, 1))
    return pd.Series((effect + values + rng.normal(0, 0.2, values.shape)).ravel(), index)


@pytest.mark.parametrize("deviations", [(0.04, 0, 0), (0, 0, 0.25), (0.03, 0.03, 0.15)])
def test_pooled_interval_covers_the_true_effect(deviations):
    rng = np.random.default_rng(0)
    results = [intervals.interval(simulate_effect(rng, 0.1, deviations)) for _ in range(400)]
    assert 0.92 <= np.mean([result.low < 0.1 < result.high for result in results]) <= 0.98


@pytest.mark.parametrize("effects", [(0, 0, 0), (0, 0.3, 0.3)])
def test_interval_of_several_parts_covers_the_smallest(effects):
    rng = np.random.default_rng(0)
    parts = (
        {n: simulate_effect(rng, effect, (0.03, 0.03, 0.15)) for n, effect in enumerate(effects)} for _ in range(100)
    )
    assert np.mean([(result := claims.weakest(part)[1]).low < 0 < result.high for part in parts]) >= 0.92


def test_pairing_across_runs_keeps_each_runs_contexts_apart():
    rows = pd.DataFrame(
        [(run, "animal", 1, speaker, correct) for run, outcomes in (("a", [1, 0]), ("b", [0, 1]))
         for speaker, correct in zip(("rsa", "fixed"), outcomes, strict=True)],
        columns=["run", "domain", "context", "speaker", "correct"],
    )  # fmt: skip
    accuracy = measures.measure(rows, "accuracy", ["speaker", "context"])
    assert (accuracy["rsa"] - accuracy["fixed"]).tolist() == [1, -1]


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        (0.01, 0.05, "holds"),
        (-0.05, -0.01, "contradicted"),
        (0.01, 0.02, "negligible"),
        (-0.02, 0.02, "negligible"),
        (-0.01, 0.05, "unclear"),
        (np.nan, np.nan, "unclear"),
    ],
)
def test_verdict(low, high, expected):
    assert claims.verdict(Interval((low + high) / 2, low, high), 0.03) == expected


def create_counts(sign):
    """Return counts in which every claim is true (`sign` 1), false (-1), or has no effect (0)."""
    rows, gains = [], {"fixed": 0, "lh": -4, "rsa": 12, "rsa_lh": 8, "rsa_lh_reset": 4}
    experiments = {"entity": "layman", "domain": "layman", "peer": "expert"}
    for experiment, speaker, turn, known, context in itertools.product(
        experiments, gains, range(1, 11), (0, 1), (1, 2)
    ):
        is_late, is_combined, is_peer = turn >= 9, speaker.startswith("rsa_lh"), experiment == "peer"
        correct = (
            is_late * gains[speaker] + (8 if is_peer else 4 * known) - 14 * (experiment == "domain" and "lh" in speaker)
        )
        correct += 12 * (is_peer and speaker == "rsa_lh" and turn in (7, 8))
        correct = (
            30
            + sign * correct
            + 10 * (speaker == "rsa_lh_reset" and turn % 2 == 0 and experiment != "domain" and not sign)
        )
        words = 20 + sign * is_late * is_combined * (-4 if known else 2)
        mentions = 10 + sign * is_late * (2 if known and speaker != "rsa" else -2)
        adjectives = 10 + sign * is_late * is_combined * (4 - 2 * known)
        keys = (experiment, experiments[experiment], speaker, turn, bool(known), context, str(context))
        counts = (60, correct, (60 - correct) * (1 / 3 - sign / 6), 60 * words, 0.6 * words * adjectives)
        rows.append((*keys, *counts, 0.6 * words * mentions))
    columns = "experiment listener speaker turn target_known context domain"
    return pd.DataFrame(
        rows, columns=[*columns.split(), "exchange_count", "correct", "crossed", "words", "adjectives", "mentions"]
    )


@pytest.mark.parametrize(("sign", "expected"), [(1, "holds"), (-1, "contradicted"), (0, "negligible")])
def test_each_claim_on_games_where_it_is_true_false_or_null(sign, expected):
    scorecard = claims.scorecard(claims.claims(create_counts(sign))).set_index("id")
    # In the null games RSA LH-reset alternates between odd and even turns, which must not pass C5 or C15. Its even
    # last turn does put it above RSA, against C3.
    exceptions = {} if sign else {"C3": "contradicted"}
    assert scorecard["verdict"].to_dict() == {f"C{n}": expected for n in range(1, 18)} | exceptions
    if sign == 1:
        assert scorecard.loc[["C1", "C2", "C12", "C16", "C17"], "estimate"].tolist() == pytest.approx(
            [4 / 60, 0.2, 1 / 6, 2, 4 / 60]
        )
