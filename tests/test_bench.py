"""The judge, the test bench, and what they need from users' agents."""

import threading

import numpy as np
import pandas as pd
import pytest

from refgame_lib import FullContextSpeaker, InputError, Listener, Run, Speaker
from refgame_lib.analysis import figures
from refgame_lib.data import recorded_games, siglip
from refgame_lib.data.demo import describe_scene, write_world
from refgame_lib.data.images import read_image
from refgame_lib.judges.demo import check_statements
from refgame_lib.judges.photos import PhotoJudge
from tests.conftest import SHARED_DIRECTORY, skip_unless_exists, write_recorded_games


class OracleSpeaker(Speaker):
    """Says all attributes of the demo scene."""

    def describe(self, target, listener):
        scene = describe_scene(target.id)
        self.log_values(width=target.pixels.width)
        return f"a {scene.size} {scene.color} {scene.name} on the {scene.background} near a tiny {scene.small_name}"


class ContextSpeaker(FullContextSpeaker):
    def describe(self, target, listener):
        return " ".join(describe_scene(image.id).name for image in self.context)


class LockedSpeaker(Speaker):
    def __init__(self):
        self.lock = threading.Lock()

    def describe(self, target, listener):
        return f"number {np.random.randint(1000)}"


def test_demo_judge_checks_each_attribute_in_its_role():
    image = next(number for number in range(1, 50) if describe_scene(number).small_name)
    scene = describe_scene(image)
    assert check_statements(f"A {scene.color} {scene.name} near a tiny {scene.small_name}.", image) == [True] * 3
    assert check_statements(f"a {scene.small_name} near a tiny {scene.name}", image) == [False] * 2


def test_evaluation_mixes_agents_and_exposes_a_speaker_that_ignores_the_image(create_run):
    run = create_run(seeds=1)
    evaluation = run.evaluate(["rsa", {"oracle_1": OracleSpeaker(), "peeking": ContextSpeaker()}])
    table, paired = evaluation.to_frame()["estimate"].unstack(), evaluation.to_frame("fixed")["estimate"].unstack()
    assert len(table) == 10 and table.loc["oracle_1", ["naming, %", "hallucination, %"]].tolist() == [100, 0]
    assert table.loc["oracle_1", "judge"] > 0.85 > 0.55 > table.loc["random_words", "judge"]
    assert table.loc["peeking", ["accuracy, all turns", "transfer", "judge"]].tolist() == pytest.approx(
        [0.25] * 3, abs=0.1
    )
    assert table.loc["rsa", "accuracy, all turns"] == pytest.approx(run.play("entity", "rsa")["correct"].mean())
    pd.testing.assert_frame_equal(paired, table - table.loc["fixed"])
    assert set(evaluation.rows.query("speaker == 'oracle_1'")["speaker_width"]) == {96}
    assert r"oracle\_1 & " in evaluation.to_latex() and "peeking (sees the context)" in evaluation.to_markdown()
    (lines,) = {tuple((line.get_color(), line.get_marker()) for line in ax.lines) for ax in evaluation.plot().axes}
    assert len(set(lines)) == 11  # with the line for chance
    figure = figures.figure5(run.exchanges(), "demo", labels={"rsa": "mine"}, colors={"rsa": "red"}, size=(5, 4))
    labels = [text.get_text() for text in figure.legends[0].get_texts()]
    assert (len(labels), labels[1], figure.legends[0].get_lines()[1].get_color()) == (11, "mine", "red")
    run.save_figure("mine", figure)
    assert b"/Type3" not in (run.folder / "figures/mine.pdf").read_bytes()


def test_judgments_are_kept_and_a_missing_judge_gives_nan(create_run, monkeypatch, caplog):
    run = create_run(seeds=1)
    rows = run.play("entity", "rsa")
    expected = run.judge(rows.query("turn == 1"))["judge_correct"]
    reopened = Run(run.folder)
    reopened.judging_stage.judge = PhotoJudge(siglip.Siglip(run.store), run.input_stage.workers)
    monkeypatch.setattr(siglip, "find_spec", lambda name: None)
    judged = reopened.judge(rows)["judge_correct"]
    assert judged[expected.index].equals(expected) and judged.isna().any() and "'.[judge]'" in caplog.text
    assert reopened.judge(rows.assign(listener="adaptive"))["judge_correct"].isna().all()


def test_an_agent_that_cannot_be_copied_is_named_and_can_share_the_attribute(create_run, caplog):
    class SharingSpeaker(LockedSpeaker):
        shared_attributes = ("lock",)

    with pytest.raises(InputError, match=r"LockedSpeaker.*\['lock'\].*shared_attributes"):
        create_run().play("entity", {"mine": LockedSpeaker()})
    first, second = (create_run(jobs=jobs).play("entity", {"mine": SharingSpeaker()}) for jobs in (1, 2))
    assert "plays in this process" in caplog.text
    assert first.equals(second) and first.query("step == 1")["caption"].nunique() > 15  # of 20 games


def test_an_image_from_outside_the_data_set_gets_the_same_features(played_run, tmp_path):
    image = played_run.boards[0].images[0]
    image.pixels.save(tmp_path / "copy.bmp")
    (loaded,) = played_run.load_images(tmp_path / "copy.bmp")
    assert loaded.features == pytest.approx(image.features, abs=1e-4) and np.array_equal(loaded.pixels, image.pixels)
    with pytest.raises(InputError, match="absent.png"):
        played_run.load_images(tmp_path / "absent.png")


@skip_unless_exists(SHARED_DIRECTORY / "coco-small")
def test_siglip_matches_photos_with_their_own_captions(create_run):
    pytest.importorskip("transformers")
    run = create_run(data=SHARED_DIRECTORY / "coco-small")
    rows = run.dataset.captions.drop_duplicates("image").head(4)
    items = [*rows["caption"].str.upper(), *(read_image(run.dataset.get_path(image)) for image in rows["image"])]
    vectors = siglip.Siglip(run.store).embed(items)
    siglip._load_model.cache_clear()
    assert (vectors[:4] @ vectors[4:].T).argmax(1).tolist() == [0, 1, 2, 3]


class RecallingListener(Listener):
    """Knows only the messages of earlier trials."""

    def start_context(self):
        self.targets = {}

    def interpret(self, caption, images):
        return [1e-6 + (image == self.targets.get(caption)) for image in images]

    def observe(self, outcome):
        self.targets[outcome.caption] = outcome.target


def test_recorded_games_are_replayed_in_order_and_never_to_a_listener_that_trained_on_them(
    create_run, tmp_path, caplog
):
    write_recorded_games(tmp_path / "games")
    write_world(tmp_path / "data", range(5, 125))  # it has the photos of the second game
    run = create_run(data=tmp_path / "data", profile="demo", contexts_per_domain=1, recorded_games=tmp_path / "games")
    rows = run.replay_recorded_games(["layman", {"mine": RecallingListener()}])
    assert set(rows["game"]) == {"game_0"} and "'layman' skips 1 games" in caplog.text
    assert rows.equals(pd.read_parquet(run.folder / "tables/recorded_games.parquet"))
    repeated = rows.query("listener == 'mine' and repetition == 2").tail(3)
    assert (
        repeated["choice"].tolist() == repeated["target"].tolist() == [f"COCO_val2014_{n:012}.jpg" for n in (2, 3, 4)]
    )
    assert recorded_games.read_recorded_games(tmp_path / "games")[0].trials["message"][0] == "NA"


@skip_unless_exists(SHARED_DIRECTORY / "human-games")
def test_published_recorded_games_have_the_expected_digest_and_size():
    games = recorded_games.read_recorded_games(directory := SHARED_DIRECTORY / "human-games/ICCA_data")
    assert recorded_games.compute_content_digest(directory) == recorded_games.CONTENT_DIGEST
    assert (len(games), sum(len(game.trials) for game in games)) == (54, 1296)
