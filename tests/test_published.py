"""The README, docs/results.md and figures/ agree with the committed table of counts."""

import re

import pandas as pd
import pytest

from refgame_lib.analysis import claims, figures, pooled
from refgame_lib.analysis.intervals import interval
from refgame_lib.analysis.measures import last_turn, measure
from tests.conftest import ROOT

TABLE_PATH = ROOT / "figures/replication.parquet"
INTERVAL_PATTERN = r"[+-]?[\d.]+ \[[+-]?[\d.]+, [+-]?[\d.]+\]"
pytestmark = pytest.mark.xdist_group("published")


@pytest.fixture(scope="module")
def counts():
    return pooled.read_counts(TABLE_PATH)


def read_page(name):
    return (ROOT / name).read_text().replace("−", "-")


def test_the_readmes_intervals_are_the_tables(counts):
    entity = last_turn(counts).query("experiment == 'entity'")
    layman, judge = (measure(entity, name, ["speaker", "context"]) for name in ("accuracy", "judge"))
    speakers = ["fixed", "rsa", "retry", "random_words", "human"]
    expected = [f"{interval(values[speaker]):.2f}" for speaker in speakers for values in (layman, judge)]
    first_turns = counts.query("experiment == 'domain' and turn == 1 and position > 1")
    first = measure(first_turns, "accuracy", ["speaker", "domain"])
    effects = [layman["rsa"] - layman["fixed"], judge["rsa"] - judge["fixed"], first["rsa_lh"] - first["fixed"]]
    effects.append(claims.claims(counts)[16].effects["unknown over known"])
    expected += [f"{interval(effect):+.2f}" for effect in effects]
    assert re.findall(INTERVAL_PATTERN, read_page("README.md")) == expected


def test_the_committed_scorecard_and_results_are_the_tables(counts):
    scorecard, page = claims.scorecard(claims.claims(counts)), read_page("docs/results.md")
    pd.testing.assert_frame_equal(pd.read_csv(ROOT / "figures/claims.csv"), scorecard, atol=1e-5)
    assert set(scorecard["seed_count"]) == {10} and TABLE_PATH.stat().st_size < 1.5e6
    for row in scorecard.itertuples():
        effect = re.escape(f"{row.estimate:+z.2f} [{row.low:+z.2f}, {row.high:+z.2f}]")
        assert re.search(rf"\| {row.id} \|.*{effect}.*{row.verdict}", page)
    totals = scorecard["verdict"].value_counts()
    sentence = "{holds} hold, {contradicted} are contradicted, {negligible} is negligible and {unclear} are unclear"
    assert sentence.format(**totals) in read_page("README.md")
    for row in pooled.format_results(counts).itertuples(index=False):
        assert re.sub(" +", " ", f"| {' | '.join(row)} |") in page


def test_the_pooled_figures_are_committed_and_plot_the_tables_means(counts):
    plots = pooled.draw_figures(counts)
    assert all((ROOT / f"figures/{name}.png").exists() for name in plots)
    rows = figures.with_layman(counts, "entity").query("speaker == 'fixed' and not target_known")
    fixed_curve = plots["figure3"].axes[0].lines[0]
    assert fixed_curve.get_ydata() == pytest.approx(rows["correct"].sum() / rows["exchange_count"].sum())
