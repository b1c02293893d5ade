"""What commit b529f9f released keeps working: its run folders, its notebooks and the code of its manual."""

import hashlib
import json
import shutil

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file

from refgame_lib import Run, load_runs
from refgame_lib.data.demo import write_world
from refgame_lib.folder.record import compute_format_1_digests
from refgame_lib.widgets.inspector import Inspector
from tests.conftest import FIXTURES, TINY_SETTINGS, read_tree

RELEASED_CODE = json.loads((FIXTURES / "released-code.json").read_text())


@pytest.fixture
def directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(FIXTURES / "format1", tmp_path / "format1")


def test_format_1_folder_opens_whole_without_a_cache(directory):
    run, stored_settings = Run(directory, jobs=1), json.loads((directory / "settings.json").read_text())["settings"]
    assert run.settings.model_dump(mode="json", include=set(stored_settings)) == stored_settings | {
        "cache": None,
        "jobs": 1,
    }
    pd.testing.assert_frame_equal(run.exchanges(), pd.read_parquet(directory / "exchanges"))
    assert set(load_runs([directory])["speaker"]) == {"fixed", "rsa", "rsa_lh", "mine"}
    assert [vars(context) for context in run.contexts] == json.loads((directory / "contexts.json").read_text())
    assert {n: part.train for n, part in run.partitions.items()} == json.loads(
        (directory / "partitions.json").read_text()
    )
    assert not set(run.partitions["expert"].held_out) & {*run.images, *run.partitions["expert"].train}
    for name in ("speaker", "layman", "expert"):
        weights = run.model(name).model.captioner.state_dict()
        for key, expected in load_file(directory / f"models/{name}.safetensors").items():
            assert np.array_equal(weights[key], expected)
    pixels = {str(i): hashlib.sha256(run.dataset.read_image(i, 96).tobytes()).hexdigest()[:12] for i in run.images}
    assert pixels == json.loads((FIXTURES / "format1-pixels.json").read_text())
    inspector = Inspector(run)
    inspector.choose(speaker="mine")
    assert f"a red cow number {inspector.get_row().target}" in json.dumps(inspector.content)
    assert read_tree(directory) == read_tree(FIXTURES / "format1")

    expected = run.play("entity", ["fixed", "rsa", "rsa_lh"])
    shutil.rmtree(directory / "exchanges")
    replayed = run.play("entity", ["fixed", "rsa", "rsa_lh"])
    pd.testing.assert_frame_equal(*(rows.drop(columns="listener_probs") for rows in (replayed, expected)))
    assert np.stack(replayed["listener_probs"]) == pytest.approx(np.stack(expected["listener_probs"]), abs=1e-3)


def test_format_1_input_digest_is_recognized(directory, tmp_path, cache):
    """The fixture's digest covers the demo's files, so it also identifies them when they are given as `data`."""
    write_world(tmp_path / "data", range(1, 201))
    record = json.loads((directory / "settings.json").read_text())
    record["settings"]["data"] = str(tmp_path / "data")
    (directory / "settings.json").write_text(json.dumps(record))
    run = Run(directory, data=tmp_path / "data", cache=cache, jobs=1)
    digests = compute_format_1_digests(run.dataset.file_digests, run.input_stage.features.images["digest"].tolist(), [])
    assert record["inputs"]["data"] in digests and not (directory / "superseded").exists()


@pytest.mark.xdist_group("released")
@pytest.mark.parametrize("name", RELEASED_CODE)
def test_released_code_runs_unchanged(name, played_run, shell, cache, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    directory = shutil.copytree(played_run.folder, tmp_path / "runs/demo")
    parameters = TINY_SETTINGS | {"out": str(directory), "cache": str(cache), "jobs": 1}
    shell.user_ns["run"] = Run(**parameters)
    for cell in RELEASED_CODE[name]:
        shell.run_cell(cell, store_history=True).raise_error()
        if "notebook.watch(" in cell:
            shell.run_cell("# Parameters\n" + "".join(f"{key} = {value!r}\n" for key, value in parameters.items()))
    assert shell.user_ns["run"].folder == directory and shell.execution_count > len(RELEASED_CODE[name])
