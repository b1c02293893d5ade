"""Every notebook end to end on tiny settings, through the command line and through plain papermill."""

import contextlib
import json
import re
import shutil
import subprocess
import sys

import nbformat
import pandas as pd
import papermill
import pytest
from filelock import FileLock
from typer.testing import CliRunner

from refgame_lib.agents.protocol import Speaker
from refgame_lib.cli.commands import app
from refgame_lib.cli.notebook_paths import choose_notebooks
from refgame_lib.data.demo import write_world
from refgame_lib.run import Run
from tests.conftest import (
    ROOT,
    SHARED_DIRECTORY,
    TINY_SETTINGS,
    format_arguments,
    skip_unless_exists,
    write_recorded_games,
)

pytestmark = pytest.mark.xdist_group("notebooks")
MARKUP_TEXT = "<b>50% & more</b>"


def run_refgame(*arguments, cwd):
    """Run the command in this process, which saves its imports. test_long_runs.py starts it as a program."""
    with contextlib.chdir(cwd):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture(scope="module")
def finished_run(cache, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cli")
    arguments = ["run", "--out", "run{1}", "--jobs", 1, *format_arguments(TINY_SETTINGS | {"cache": cache})]
    return folder / "run{1}", run_refgame(*arguments, cwd=folder), arguments


def test_every_notebook_runs_and_the_folder_is_as_promised(finished_run):
    run, printed, _ = finished_run
    expected = [f"figures/figure{n}.{kind}" for n in range(1, 10) for kind in ("png", "pdf")]
    expected += [f"notebooks/{path.name}" for path in choose_notebooks()]
    expected += [f"models/{name}.safetensors" for name in ("speaker", "layman", "expert")]
    expected += ["settings.json", "contexts.json", "partitions.json", "table1.csv", "table1.md", "table1.tex"]
    assert len(choose_notebooks()) == 15 and [name for name in expected if not (run / name).stat().st_size] == []
    assert pd.read_csv(run / "claims.csv")["id"].tolist() == [f"C{n}" for n in range(1, 18)]
    assert len(pd.read_csv(run / "emergent.csv")) == 8 * 3
    assert pd.read_csv(run / "table1.csv")["speaker"].tolist() == ["fixed", "lh", "rsa", "rsa_lh", "rsa_lh_reset"]
    assert set(re.findall(r'(?:src|href)="(\w+)', (run / "report.html").read_text())) == {"data"}
    rows = pd.read_parquet(run / "exchanges/entity-rsa-layman.parquet").query("turn == 4")
    assert re.search(rf"^rsa +{rows['correct'].mean():.2f} ", printed, re.MULTILINE)
    assert printed.index("[8/15]") < printed.index("Accuracy at turn 4") < printed.index("[9/15]")


def test_a_rerun_skips_what_is_finished_and_remakes_what_is_gone(finished_run):
    run, _, arguments = finished_run
    assert run_refgame(*arguments, cwd=run.parent).count("finished earlier") == 15
    (run / "figures/figure9.pdf").unlink()
    assert run_refgame(*arguments, "--only", "05", "--only", "06", cwd=run.parent).count("finished earlier") == 1
    assert (run / "figures/figure9.pdf").exists()


def test_a_rerun_adds_the_judge_and_the_recorded_games_that_the_first_run_lacked(finished_run, tmp_path):
    directory = shutil.copytree(finished_run[0], tmp_path / "copy")
    (directory / "tables/judgments.parquet").unlink()
    run_refgame("run", "--out", directory, "--only", "02", "-p", "judge", "false", "--jobs", 1, cwd=tmp_path)
    run_refgame("run", "--out", directory, "--only", "02", "--jobs", 1, cwd=tmp_path)
    assert (directory / "tables/judgments.parquet").exists()
    write_recorded_games(tmp_path / "games")
    options = format_arguments({"recorded_games": "games", "judge": False, "jobs": 1})
    run_refgame("run", "--out", directory, "--only", "13", *options, cwd=tmp_path)
    assert len(pd.read_parquet(directory / "tables/recorded_games.parquet")) == 16


def test_a_rerun_adds_a_users_speaker_to_the_outputs(finished_run, tmp_path):
    class ConstantSpeaker(Speaker):
        def describe(self, target, listener):
            return "a red cow"

    directory = shutil.copytree(finished_run[0], tmp_path / "copy")
    Run(directory, jobs=1).play("entity", {"mine": ConstantSpeaker()})
    run_refgame("run", "--out", directory, "--only", "07", cwd=tmp_path)
    assert pd.read_csv(directory / "table1.csv").set_index("speaker").loc["mine", "known length"] == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-p", "alhpa", "3"], "did you mean 'alpha'"),
        (["-p", "alpha"], "-p NAME VALUE"),
        (["-p", "alpha", "-1"], "alpha = '-1'"),
        (["-p", "alpha", "1", "-p", "alpha", "2"], "given twice"),
        (["--only", "entity_adaption"], "did you mean '03_entity_adaptation'"),
        (["--data", "nowhere"], "no data folder"),
        (["-p", "demo_images", "100", "-p", "unknown", "cows"], "did you mean 'cow'"),
    ],
)
def test_the_command_line_explains_bad_input(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(app, ["run", *arguments])
    assert result.exit_code == 2 and message in result.output
    assert not list(tmp_path.glob("runs/[!c]*")) + list(tmp_path.glob("runs/coco*"))  # a refusal leaves no run folder


def test_a_second_run_on_one_folder_is_refused(create_run, tmp_path):
    with FileLock(create_run().folder / ".run.lock"):
        result = CliRunner().invoke(app, ["run", "--out", str(tmp_path / "run")])
    assert result.exit_code == 2 and "another `refgame run`" in result.output


def test_help_imports_nothing_heavy():
    code = "import sys, refgame_lib.cli.commands; print({'torch', 'pandas', 'numpy', 'papermill'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_init_copies_the_notebooks_and_overwrites_none(tmp_path):
    assert CliRunner().invoke(app, ["init", str(tmp_path)]).exit_code == 0
    assert len(choose_notebooks(directory=tmp_path)) == 15
    (tmp_path / "00_tour.ipynb").write_text("mine")
    assert CliRunner().invoke(app, ["init", str(tmp_path)]).exit_code == 2
    assert (tmp_path / "00_tour.ipynb").read_text() == "mine"


def test_plain_papermill_refuses_a_misspelt_name_and_reads_false(tmp_path):
    notebook = nbformat.read(ROOT / "notebooks/06_confusion_matrices.ipynb", 4)
    notebook.cells = notebook.cells[:4]  # as far as `start`
    nbformat.write(notebook, path := tmp_path / "head.ipynb")
    with pytest.raises(papermill.PapermillExecutionError, match="no setting 'alhpa'; did you mean 'alpha'"):
        papermill.execute_notebook(path, None, {"alhpa": 3}, cwd=tmp_path)
    notebook.cells.append(nbformat.v4.new_code_cell("run.update_record()"))
    nbformat.write(notebook, path)
    papermill.execute_notebook(path, None, {"word_encoder": "false"}, cwd=tmp_path)
    stored = json.loads((tmp_path / "runs/demo-word_encoder=False/settings.json").read_text())
    assert stored["settings"]["word_encoder"] is False


@skip_unless_exists(SHARED_DIRECTORY / "nltk_data")
def test_the_paper_profile_on_two_splits_with_markup_in_names(tmp_path, cache, monkeypatch):
    """Only sizes and the backbone are overridden. One category is called as a tag, and one as a formula."""
    monkeypatch.setenv("NLTK_DATA", str(SHARED_DIRECTORY / "nltk_data"))  # for the kernel
    monkeypatch.setattr("nltk.data.path", [str(SHARED_DIRECTORY / "nltk_data")])
    write_world(data := tmp_path / "coco", range(1, 151), "train2014")
    write_world(data, range(151, 301), "val2014")
    for path in data.glob("annotations/instances_*.json"):
        path.write_text(path.read_text().replace('"cow"', f'"{MARKUP_TEXT}"').replace('"spade"', '"=1+1"'))
    sizes = {"backbone": "resnet18.a1_in1k", "image_size": 64, "embedding": 16, "hidden": 16, "epochs": 1}
    sizes |= {"listener_epochs": 1, "contexts_per_domain": 2, "turns": 2, "seeds": 1, "max_steps": 20}
    only = ["--only", "09"]  # it plays all three experiments, and its report has every figure and table
    others = {"unknown": f"{MARKUP_TEXT},=1+1", "cache": cache, "jobs": 1, "judge": False}
    run_refgame(
        "run",
        "--profile",
        "paper",
        "--data",
        data,
        "--out",
        "run",
        *only,
        *format_arguments(sizes | others),
        cwd=tmp_path,
    )
    rows = pd.read_parquet(tmp_path / "run/exchanges")
    assert rows["target"].min() > 150 >= max(json.loads((tmp_path / "run/partitions.json").read_text())["expert"])
    assert {MARKUP_TEXT, "=1+1"} < set(rows["target_category"]) and rows["experiment"].nunique() == 3
    assert MARKUP_TEXT not in (tmp_path / "run/report.html").read_text()


@pytest.mark.parametrize("path", choose_notebooks(), ids=lambda path: path.stem)
def test_committed_notebooks_have_outputs_and_no_widget_state(path):
    notebook = nbformat.read(path, 4)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert [tag for cell in code for tag in cell.metadata.get("tags", [])] == ["parameters"]
    assert all(cell.execution_count for cell in code)
    assert any("image/png" in output.get("data", {}) for cell in code for output in cell.outputs)
    assert "widgets" not in notebook.metadata and "vnd.jupyter.widget" not in path.read_text()
