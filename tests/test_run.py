"""The store and the run: reuse, invalidation, resumption, formats."""

import errno
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy

from refgame_lib import store
from refgame_lib.agents import checkpoint
from refgame_lib.agents.pretrained import Pretrained
from refgame_lib.agents.protocol import Image, Speaker
from refgame_lib.folder import load_runs
from refgame_lib.folder.exchange_files import COLUMNS
from refgame_lib.game import tasks
from refgame_lib.runtime.errors import InputError
from refgame_lib.store import Store
from refgame_lib.training import trainer
from refgame_lib.training.examples import CaptionDataset


def test_the_table_of_exchanges(played_run):
    rows = pd.read_parquet(played_run.folder / "exchanges")
    assert len(rows) == 3 * 5 * 2 * 10 * 16 and list(rows.columns) == COLUMNS
    assert (rows["correct"] == (rows["target"] == rows["choice"])).all()
    assert (rows["turn"] == (rows["step"] + 3) // 4).all() and set(rows["position"]) == {1, 2}
    for row in rows.sample(200, random_state=0).itertuples():
        assert row.listener_probs[list(row.images).index(row.choice)] == pytest.approx(max(row.listener_probs))
        assert row.target_known == (row.target in row.images[2:])
        assert row.target_known != (row.target_category in ("cow", "umbrella", "knight", "airplane", "spade"))
    first = rows.query("turn == 1 and experiment == 'entity'").groupby("speaker")["caption"].agg(list)
    assert first["rsa"] == first["fixed"]


def test_the_same_rows_with_one_worker_and_two(create_run, played_run, tmp_path):
    """From nothing: features, models and games."""
    run = create_run(jobs=2, cache=tmp_path / "own")
    run.play("domain")
    pd.testing.assert_frame_equal(run.exchanges(), played_run.exchanges(["domain"]), check_exact=True)


def test_alpha_replays_the_games_and_retrains_nothing(create_run, played_run, monkeypatch):
    monkeypatch.setattr(trainer, "pretrain", None)
    rows = create_run(alpha=0).play("entity", ["fixed", "rsa"]).groupby("speaker")["caption"].agg(list)
    assert rows["rsa"] == rows["fixed"] != played_run.play("entity", "rsa")["caption"].tolist()
    both = load_runs([played_run.folder, create_run(alpha=0).folder], "alpha")
    assert both.groupby("run_alpha").size().to_dict() == {0: 640, 10: 4800}


def test_cached_games_are_reused_until_the_code_changes(create_run, played_run, monkeypatch):
    monkeypatch.setattr(tasks, "play_game", None)
    assert len(create_run().play("entity", "lh")) == 320
    code_digest = store.code_digest
    monkeypatch.setattr(store, "code_digest", lambda part: code_digest(part) + "edit" * part.endswith("speakers.py"))
    with pytest.raises(TypeError):
        create_run("other").play("entity", "lh")


def test_a_users_agent_is_always_played_again(create_run):
    run = create_run()
    for caption in ("a cat", "a cow"):

        class Mine(Speaker):
            def describe(self, target, listener, caption=caption):
                return caption

        run.play("entity", {"../mine": Mine()})
        assert run.exchanges()[["speaker", "caption"]].drop_duplicates().to_numpy().tolist() == [["../mine", caption]]
    (replaced_path,) = run.folder.glob("replaced/*")
    assert set(pd.read_parquet(replaced_path)["caption"]) == {"a cat"}
    with pytest.raises(InputError, match="another name"):
        run.play("entity", {"fixed": Mine()})
    with pytest.raises(InputError, match="did you mean 'rsa_lh'"):
        run.play("entity", "rsa-lh")


def test_pretraining_resumes_by_epoch_to_the_same_bytes(create_run, monkeypatch, tmp_path):
    job = create_run(seed=5, epochs=3).model_stage.create_job("speaker")
    expected, epoch, trained = trainer.pretrain(job), trainer.Trainer.train_epoch, []
    job.features.store.get_path("losses.json", job.key).unlink()

    def interrupt_third_epoch(self, number):
        trained.append(number)
        if trained == [1, 2, 3]:
            raise KeyboardInterrupt
        return epoch(self, number)

    monkeypatch.setattr(trainer.Trainer, "train_epoch", interrupt_third_epoch)
    with pytest.raises(KeyboardInterrupt):
        trainer.pretrain(job)
    assert trainer.pretrain(job) == expected and trained == [1, 2, 3, 3]
    assert job.read_losses()[-1]["held_out"] < job.read_losses()[0]["held_out"] < np.log(30)


def test_no_batch_is_a_single_caption():
    dataset = object.__new__(CaptionDataset)
    for count in range(2, 70):
        dataset.lengths = np.arange(count) + 3
        batches = [np.concatenate(groups) for groups in dataset.create_batches(4, np.random.default_rng(0))]
        assert sorted(np.concatenate(batches)) == list(range(count)) and min(map(len, batches)) >= 2


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-5], lambda b: b.replace(b"123", b"124")])
def test_a_damaged_entry_is_rebuilt(tmp_path, damage, caplog):
    cache = Store(tmp_path)
    cache.get("x.json", 1, lambda: [123])
    cache.get_path("x.json", 1).write_bytes(damage(cache.get_path("x.json", 1).read_bytes()))
    assert cache.get("x.json", 1, lambda: "rebuilt") == "rebuilt"
    assert "damaged" in caplog.text


def test_a_result_is_computed_once_however_many_ask(tmp_path):
    calls = []
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda n: Store(tmp_path).get("x.json", 1, lambda: [calls.append(n), n]), range(8)))
    assert len(calls) == 1 and found == [[None, calls[0]]] * 8


def test_a_full_disk_is_a_clear_error_and_loses_nothing(tmp_path, monkeypatch):
    cache = Store(tmp_path)
    cache.write("x.json", 1, "old")

    def fail_after_partial_write(path, data):
        path.write_text("partial")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fail_after_partial_write)
    with pytest.raises(InputError, match="No space left"):
        cache.write("x.json", 1, "new")
    assert cache.read("x.json", 1) == "old" and len(list(tmp_path.glob("x/*"))) == 1


def write_format_1_checkpoint(path, version=1):
    """Written field by field, as released. All weights are zero, so each symbol has probability 1/5."""
    shapes = {"centre": [3], "spread": [3], "project.weight": [2, 3], "project.bias": [2], "embed.weight": [5, 2]}
    shapes |= {f"norm.{name}": [2] for name in ("weight", "bias", "running_mean", "running_var")}
    shapes |= {"lstm.weight_ih_l0": [4, 2], "lstm.weight_hh_l0": [4, 1], "lstm.bias_ih_l0": [4], "lstm.bias_hh_l0": [4]}
    shapes |= {"out.weight": [5, 1], "out.bias": [5], "norm.num_batches_tracked": []}
    sizes = {"features": 3, "embedding": 2, "hidden": 1, "image_input": "first_step", "standardise": False}
    about = {"format": version, "vocabulary": ["&", "^", "$", "<unk>", "cow"], "sizes": sizes, "losses": []}
    tensors = {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
    safetensors.numpy.save_file(tensors, path, {"refgame": json.dumps(about)})
    return path


def test_checkpoint_formats(tmp_path):
    model = Pretrained.from_path(write_format_1_checkpoint(tmp_path / "old.safetensors")).model
    assert model.scores("cow", [Image.from_features(1, np.ones(3))]) == pytest.approx([3 * np.log(1 / 5)])
    with pytest.raises(InputError, match="format 3.*upgrade"):
        checkpoint.read_captioner(write_format_1_checkpoint(tmp_path / "new.safetensors", 3))
