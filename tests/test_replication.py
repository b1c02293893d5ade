"""Replication over seeds, from Python and from the command line."""

import pandas as pd
import pytest
from typer.testing import CliRunner

from refgame_lib import InputError, Run, load_runs, replicate
from refgame_lib.analysis import claims, language, measures, pooled
from refgame_lib.analysis.tagger import load_tagger
from refgame_lib.cli.commands import app
from refgame_lib.game import tasks
from tests.conftest import TINY_SETTINGS, format_arguments

SETTINGS = TINY_SETTINGS | {"contexts_per_domain": 1, "seeds": 1, "epochs": 1, "turns": 3, "jobs": 1}


def test_replication_pools_its_runs_resumes_and_can_be_redrawn(tmp_path, cache, monkeypatch):
    monkeypatch.setattr(pooled, "draw_figures", lambda counts: {})  # the committed table's test draws them
    replication = replicate(2, out=tmp_path / "all", cache=cache, **SETTINGS)
    runs = [Run(directory) for directory in sorted(replication.directory.glob("seed=*"))]
    assert [run.settings.seed for run in runs] == [0, 1] and runs[0].contexts != runs[1].contexts
    tables = [language.with_counts(run, load_runs([run.folder]), load_tagger(run.settings)) for run in runs]
    rows = pd.concat(tables, ignore_index=True)
    pd.testing.assert_frame_equal(replication.scorecard, claims.scorecard(claims.claims(rows)))
    assert measures.confusion(replication.counts).equals(measures.confusion(rows))
    assert set(replication.scorecard["seed_count"]) == {2}

    monkeypatch.setattr(tasks, "play_game", None)
    arguments = ["replicate", "--seed-count", "2", "--out", str(replication.directory), "-p", "cache", str(cache)]
    assert "2 seeds." in CliRunner().invoke(app, [*arguments, *format_arguments(SETTINGS)]).output
    assert "other settings" in CliRunner().invoke(app, arguments).output
    CliRunner().invoke(
        app, ["redraw", str(replication.directory / "replication.parquet"), "--out", str(tmp_path / "x")]
    )
    assert (tmp_path / "x/claims.csv").read_text() == (replication.directory / "claims.csv").read_text()


def test_weights_seed_redraws_the_weights_alone(create_run, played_run):
    run = create_run(weights_seed=1)
    assert (run.contexts, run.partitions) == (played_run.contexts, played_run.partitions)
    assert run.model("layman") != played_run.model("layman")


@pytest.mark.parametrize(("arguments", "message"), [((1,), "from 2 to"), ((3, "weight"), "did you mean 'weights'")])
def test_invalid_replication_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        replicate(*arguments)
