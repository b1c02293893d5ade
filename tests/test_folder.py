"""A run folder is a record: it is reused as it is, can be moved, and is archived only when its data changes."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import timm
from safetensors.torch import save_file
from typer.testing import CliRunner

from refgame_lib import InputError, Run, Speaker, load_runs, settings
from refgame_lib.cli.commands import app
from refgame_lib.data.demo import write_world
from refgame_lib.folder import RunFolder
from refgame_lib.store import Store
from refgame_lib.widgets.inspector import Inspector
from refgame_lib.widgets.play import Play
from refgame_lib.widgets.why import Why
from tests.conftest import TINY_SETTINGS, read_tree

SMALL_SETTINGS = {"profile": "demo", "epochs": 1, "listener_epochs": 1, "contexts_per_domain": 1, "seeds": 1}


class ConstantSpeaker(Speaker):
    def describe(self, target, listener):
        return "a cow"


@pytest.fixture
def data_directory(tmp_path):
    write_world(tmp_path / "data", range(1, 121))
    return tmp_path / "data"


@pytest.fixture
def copied_directory(played_run, tmp_path, monkeypatch):
    """A copy of a run folder, on a machine that has neither its cache nor its data."""
    monkeypatch.chdir(tmp_path)
    directory = shutil.copytree(played_run.folder, tmp_path / "received")
    record = json.loads((directory / "settings.json").read_text())
    record["settings"] |= {"cache": str(tmp_path / "old cache"), "data": str(tmp_path / "absent data")}
    (directory / "settings.json").write_text(json.dumps(record))
    return directory


def edit_captions(data_directory, old, new):
    path = data_directory / "annotations/captions.json"
    path.write_text(path.read_text().replace(old, new))


def test_received_folder_is_inspected_and_played_without_data_or_cache(copied_directory, played_run, tmp_path):
    before, run = read_tree(copied_directory), Run(copied_directory, jobs=1)
    assert run.model("layman") == played_run.model("layman")
    assert (run.contexts, run.partitions, run.boards) == (played_run.contexts, played_run.partitions, played_run.boards)
    pd.testing.assert_frame_equal(run.play("entity"), played_run.play("entity"))
    inspector = Inspector(RunFolder.open(copied_directory))
    assert inspector.content == Inspector(played_run).content
    assert Why(run, inspector).why.caption == inspector.get_row().caption
    assert read_tree(copied_directory) == before
    Play(run).answer_exchange(0)
    (copied_directory / "exchanges/peer-rsa-expert.parquet").unlink()
    pd.testing.assert_frame_equal(run.play("peer", "rsa"), played_run.play("peer", "rsa"))
    assert not (tmp_path / "old cache").exists()


def test_changed_code_moves_and_recomputes_nothing(played_run, tmp_path, cache, monkeypatch):
    directory = shutil.copytree(played_run.folder, tmp_path / "run")
    before = read_tree(directory)
    monkeypatch.setattr(Store, "get_path", lambda *_: pytest.fail("the cache was consulted"))
    run = Run(directory, **TINY_SETTINGS, cache=cache)
    assert run.contexts == played_run.contexts and len(run.play("domain")) == 1600
    assert read_tree(directory) == before


def test_read_only_folder_is_read_without_a_write(copied_directory, played_run, monkeypatch):
    open_file = os.open

    def refuse_writes(path, flags, *arguments, **options):  # permission bits do not stop root
        assert not (flags & os.O_CREAT and Path(path).is_relative_to(copied_directory)), f"{path} was created"
        return open_file(path, flags, *arguments, **options)

    monkeypatch.setattr(os, "open", refuse_writes)
    monkeypatch.setattr(Path, "write_bytes", lambda path, _: pytest.fail(f"{path} was written"))
    run = Run(copied_directory)
    assert run.contexts == played_run.contexts and len(run.play("peer")) == 1600
    assert Inspector(run).get_row().speaker == "rsa"


def test_stray_files_in_exchanges_are_skipped_and_a_damaged_table_is_named(copied_directory, played_run):
    exchanges = copied_directory / "exchanges"
    for name in ("notes.txt", ".DS_Store", "._entity-rsa-layman.parquet", "junk.parquet"):
        (exchanges / name).write_text("not a table")
    pd.DataFrame({"x": [1]}).to_parquet(exchanges / "summary.parquet")
    shutil.copy(exchanges / "entity-rsa-layman.parquet", exchanges / "entity-rsa-layman (1).parquet")
    pd.testing.assert_frame_equal(RunFolder.open(copied_directory).exchanges(), played_run.exchanges())
    (exchanges / "entity-rsa-layman.parquet").write_bytes(b"PAR1")
    with pytest.raises(InputError, match="entity-rsa-layman.parquet is damaged"):
        RunFolder.open(copied_directory).exchanges()


def test_changed_data_archives_the_whole_run_and_reading_never_does(create_run, data_directory):
    def play():
        run = create_run(data=data_directory, **SMALL_SETTINGS)
        run.play("entity", {"mine": ConstantSpeaker()})
        run.write("figures/mine.txt", "the user's")
        return run, {name: data for name, data in read_tree(run.folder).items() if "superseded" not in name}

    run, first_files = play()
    edit_captions(data_directory, "grass", "lawn")
    assert Run(run.folder).contexts == run.contexts and not (run.folder / "superseded").exists()
    with pytest.raises(InputError, match="input files have changed"):
        Run(run.folder).model("expert")
    _, second_files = play()
    assert Run(run.folder / "superseded/1", data=data_directory).contexts == run.contexts
    assert read_tree(run.folder / "superseded/1") == first_files
    assert second_files["models/layman.safetensors"] != first_files["models/layman.safetensors"]

    image, other = run.contexts[0].images[0], run.contexts[-1].images[0]
    old_features = run.images[image].features
    run.dataset.read_image(other, 96).rotate(90).save(run.dataset.get_path(image))
    after, third_files = play()
    assert not np.array_equal(after.input_stage.compute_features([image])[0], old_features)
    shutil.rmtree(run.folder / "superseded/1")
    edit_captions(data_directory, "lawn", "meadow")
    assert create_run(data=data_directory, **SMALL_SETTINGS).contexts
    assert [read_tree(run.folder / "superseded" / number) for number in "23"] == [second_files, third_files]


def test_other_data_is_refused_and_moved_data_is_accepted(data_directory, tmp_path, cache, monkeypatch):
    monkeypatch.chdir(tmp_path)
    overrides = {"backbone": "resnet18.a1_in1k", "image_size": 64, "cache": cache, "jobs": 1}
    contexts = Run(data=data_directory, **overrides).contexts
    arguments = ["run", "--profile", "coco-small", "-p", "backbone", "resnet18.a1_in1k", "-p", "image_size", "64"]
    result = CliRunner().invoke(app, arguments)
    assert result.exit_code == 2 and f"other data: {data_directory}" in result.output and "--out" in result.output
    moved_directory = data_directory.rename(tmp_path / "moved")
    run = Run(data=moved_directory, **overrides)
    assert run.contexts == contexts and Run(run.folder).settings.data == str(moved_directory)
    write_world(data_directory, range(5, 125))
    with pytest.raises(InputError, match="a run on other data"):
        Run(data=data_directory, **overrides).model("layman")
    assert not (run.folder / "superseded").exists()


def test_replaced_backbone_weights_give_new_features(create_run, data_directory, tmp_path):
    (backbone := tmp_path / "backbone").mkdir()
    model = timm.create_model("test_resnet")
    config = {"architecture": "test_resnet", "pretrained_cfg": model.pretrained_cfg}
    (backbone / "config.json").write_text(json.dumps(config))
    features = []
    for _ in range(2):
        save_file(timm.create_model("test_resnet").state_dict(), backbone / "model.safetensors")
        run = create_run(data=data_directory, backbone=f"local-dir:{backbone}", **SMALL_SETTINGS)
        assert run.contexts
        features.append(run.input_stage.compute_features([1]))
    assert not np.allclose(*features) and (run.folder / "superseded/1/contexts.json").exists()


def test_new_defaults_take_a_new_folder_and_leave_the_earlier_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (earlier := RunFolder()).write("figures/mine.txt", "kept")
    before = read_tree(earlier.folder)
    monkeypatch.setitem(settings.PROFILES["demo"], "turns", 7)
    RunFolder().update_record()
    assert (RunFolder().folder.name, RunFolder().settings.turns) == ("demo-2", 7)
    assert read_tree(earlier.folder) == before and RunFolder.open(earlier.folder).settings == earlier.settings


def test_load_runs_skips_a_run_without_exchanges(copied_directory, tmp_path):
    RunFolder(tmp_path / "empty").update_record()
    assert set(load_runs([tmp_path / "empty", copied_directory])["run"]) == {"received"}


def test_record_names_the_data_version_the_devices_and_a_users_agent(create_run):
    class OtherSpeaker(ConstantSpeaker):
        def describe(self, target, listener):
            return "a cat"

    run = create_run(device="cpu")
    run.play("entity", {"first": ConstantSpeaker(), "same": ConstantSpeaker(), "other": OtherSpeaker()})
    record = json.loads((run.folder / "settings.json").read_text())
    assert record["settings"]["data_version"] == settings.create_settings().data_version
    assert record["devices"] == {"features": "cpu", "layman": "cpu"}
    agents = record["agents"]
    assert agents["first"] == agents["same"] and agents["first"]["class"] == "ConstantSpeaker"
    assert agents["first"]["source_digest"] != agents["other"]["source_digest"]
