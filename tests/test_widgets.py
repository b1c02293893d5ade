"""The widgets' side in the kernel. test_browser.py covers their side in the browser."""

import json
import re
import shutil

import pandas as pd
import pytest

from refgame_lib import Run
from refgame_lib.analysis import figures, language
from refgame_lib.analysis.game_index import GameIndex
from refgame_lib.analysis.moments import biggest_repair, diff_words, find_hardest_target
from refgame_lib.folder.exchange_files import COLUMNS
from refgame_lib.widgets.inspector import Inspector
from refgame_lib.widgets.play import Play
from refgame_lib.widgets.why import Why
from tests.conftest import FIXTURES, MARKUP_TEXT, ROOT


def get_game(inspector):
    return inspector.content["games"][str(inspector.selection["game"])]


def test_inspector_sends_the_chosen_game_beside_another_speakers(played_run):
    inspector = Inspector(played_run)
    inspector.choose(experiment="peer", context=3, seed=1, step=3)
    rows = played_run.exchanges().query("experiment == 'peer' and context == 3 and seed == 1 and step == 3")
    games = {game["speaker"]: game for game in inspector.content["games"].values()}
    assert set(games) == {"RSA", "Fixed"}
    for label, game in games.items():
        (row,), step = rows[rows["speaker"] == label.lower()].itertuples(), game["steps"][2]
        assert (game["captions"][step["caption"]], game["images"][step["choice"]]) == (row.caption, row.choice)
        assert step["probs"] == pytest.approx(row.listener_probs, abs=0.006)
    for select in (biggest_repair, find_hardest_target):
        inspector.jump(select)
        expected = select(language.with_counts(played_run, played_run.play("peer", "rsa")))
        assert (inspector.get_row().context, inspector.get_row().step) == (expected["context"], expected["step"])


def test_two_laymen_are_shown_by_the_listener_of_each_turn(create_run):
    run = create_run(seeds=1)
    rows = run.play("two_laymen", "fixed")
    rows = rows.assign(caption=rows["listener"] + " hears this")
    inspector, second_unknown = Inspector(run, rows), run.context_stage.other_unknown
    for board in run.boards:
        inspector.choose(context=board.context.id)
        game = get_game(inspector)
        assert [step["listener"] for step in game["steps"][::4]] == ["Layman", "second layman"] * 2
        assert game["unknown"]["Layman"] == [True, True, False, False]
        assert game["unknown"]["second layman"] == [False, False, *(c in second_unknown for c in board.categories[2:])]
        assert not any("changes" in step for step in game["steps"])  # each listener always hears the same


def test_a_change_of_listener_is_no_repair():
    rows = pd.DataFrame({"listener": ["a", "b", "a", "b"], "step": [1, 5, 9, 13], "probability": [0.1, 0.9, 0.3, 0.9]})
    rows = rows.assign(seed=0, context=1, target=7, images=[[7, 8]] * 4)
    assert biggest_repair(rows.assign(listener_probs=[[p, 1 - p] for p in rows["probability"]]))["step"] == 9


def test_word_diff():
    assert diff_words("a red cow", "a cow here") == [("a", "same"), ("red", "old"), ("cow", "same"), ("here", "new")]
    assert [kind for _, kind in diff_words("a b " * 5000, "b a " * 5000)] == ["old"] * 10_000 + ["new"] * 10_000


@pytest.mark.parametrize("speaker", ["rsa", "rsa_lh", "rsa_lh_reset"])
def test_why_reproduces_the_stored_caption_after_learning(create_run, speaker):
    run = create_run(likelihood_rate=0.01, seeds=1)
    run.play("domain", speaker)
    inspector = Inspector(run)
    why = Why(run, inspector)
    for step in (1, 6, 11, 16):
        inspector.choose(context=2, step=step)
        why.load_exchange()
        row = inspector.get_row()
        assert why.why.caption == row.caption and len(why.why.letters) == 1 + len(row.memory)
        assert why.explanation["listener"]["choice"] == "ABCD"[list(row.images).index(row.choice)]


def test_alpha_and_memory_decode_again(played_run):
    inspector = Inspector(played_run)
    inspector.jump(biggest_repair)
    why, row = Why(played_run, inspector), inspector.get_row()
    literal = played_run.play("entity", "fixed").groupby("target")["caption"].first()[row.target]
    assert why.why.caption != literal
    why.alpha = 0
    assert why.why.caption == literal and abs(why.why.moved).max() < 1e-9
    why.alpha, why.memory = 10, []
    assert why.why.caption == literal


def test_why_follows_an_inspector_whose_cell_ran_again(played_run):
    why = Why(played_run, Inspector(played_run))
    Inspector(played_run).choose(speaker="lh", context=4, step=7)
    why.load_exchange()
    assert why.exchange["text"].startswith("LH, context 4, step 7")


def test_why_keeps_spaces_between_words_and_drops_controls_for_other_speakers(create_run):
    run = create_run(seeds=1)
    inspector = Inspector(run, run.play("entity", ["word_rsa", "human"]))
    inspector.choose(speaker="word_rsa")
    why = Why(run, inspector)
    assert why.explanation["separator"].join(why.explanation["symbols"]) == inspector.get_row().caption + " $"
    inspector.choose(speaker="human")
    why.load_exchange()
    assert why.explanation is None and why.exchange["images"] == []


def test_saved_games_open_separately_in_the_order_that_the_player_saw(create_run):
    run = create_run()
    play, heard = Play(run), []
    for _ in range(16):
        heard.append(play.prompt["caption"])
        play.answer_exchange(0)
    assert play.prompt["heading"] == "Game over. Right so far: 4 of 16"  # a constant choice is right once per turn
    rows, first_id = pd.read_parquet(run.folder / "played"), play.game_id
    assert list(rows.columns) == [*COLUMNS, "game"] and rows["caption"].tolist() == heard
    assert [list(memory) for memory in rows.query("turn == 4 and not correct")["memory"]] == [[play.shown[0].id]] * 3
    play.start_game()
    play.answer_exchange(3)

    inspector = Inspector(reopened := Run(run.folder))
    for game_id, choices in ((first_id, [0] * 16), (play.game_id, [3])):
        inspector.choose(seed=game_id, step=len(choices))
        game = get_game(inspector)
        assert game["images"] == [image.id for image in play.shown] and [s["choice"] for s in game["steps"]] == choices
        assert Why(reopened, inspector).why.caption == heard[len(choices) - 1]


def test_a_format_1_saved_game_opens(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = Run(shutil.copytree(FIXTURES / "format1", tmp_path / "format1"), jobs=1)
    inspector, saved = Inspector(run), pd.read_parquet(run.folder / "played")
    inspector.choose(experiment="play", step=len(saved))
    assert len(get_game(inspector)["steps"]) == len(saved)
    assert Why(run, inspector).why.caption == saved["caption"].iloc[-1]


def test_a_repeated_answer_counts_once_and_a_failed_save_loses_nothing(create_run):
    run = create_run()
    play = Play(run)
    (obstacle := run.folder / "played").write_text("a file where the directory belongs")
    message = {"action": "answer", "value": 1, "exchange_id": play.prompt["exchange_id"]}
    play.handle_message(message)
    play.handle_message(message)
    assert len(play.exchanges) == 1 and play.prompt["error"].startswith("Not saved: cannot write")
    play.start_game()
    obstacle.unlink()
    play.handle_message({"action": "save"})
    assert play.prompt["error"] == "" and len(pd.read_parquet(obstacle)) == 1


def test_a_person_who_speaks_is_told_the_unknown_objects(create_run):
    play = Play(run := create_run())
    assert not any(image["note"] for image in play.prompt["images"])
    play.partner = "layman"
    noted_ids = {image.id for image, shown in zip(play.shown, play.prompt["images"], strict=True) if shown["note"]}
    assert noted_ids == set(run.contexts[0].unknown)
    play.answer_exchange("!!")
    play.answer_exchange(MARKUP_TEXT)
    assert play.rows()["caption"].tolist() == [MARKUP_TEXT]


def test_a_still_picture_shows_a_caption_as_text(played_run):
    still = Inspector(played_run, played_run.exchanges().assign(caption=MARKUP_TEXT)).draw_still()
    still.render_png()  # would raise if the caption were parsed as mathematics
    assert still.subfigs[1].get_suptitle() == f"The Layman hears “{MARKUP_TEXT}”"


def test_text_ids_can_be_sent_to_the_browser(played_run):
    rows = played_run.play("entity", "rsa")
    rows = rows.assign(target=rows["target"].astype(str), choice=rows["choice"].astype(str))
    rows = rows.assign(**{name: rows[name].map(lambda ids: ids.astype(str)) for name in ("images", "memory")})
    game = json.loads(json.dumps(GameIndex(rows, 0)._describe_game(list(rows.head(16).itertuples()))))
    assert game["images"] == [str(image) for image in played_run.contexts[0].images]


def test_the_manuals_agents_reach_the_table_the_figures_and_the_inspector(create_run):
    run, manual = create_run(jobs=2, seeds=1), (ROOT / "docs/extending.md").read_text()
    variables = {"run": run, "__name__": "__main__"}
    for cell in re.findall(r"```python\n(.*?)```", manual.split("## A vision-language model")[0], re.DOTALL):
        exec(cell, variables)
    rows = run.exchanges()
    assert re.search(r"\| last\\_mistake +\| [01]\.\d\d \[", variables["evaluation"].to_markdown())
    assert "last_mistake" in [text.get_text() for text in figures.figure3(rows, "demo").legends[0].get_texts()]
    assert "with the impatient" in [ax.get_title() for ax in figures.figure5(rows, "demo").axes]
    assert rows.query("speaker == 'last_mistake'")["memory"].map(len).max() == 1
    inspector = Inspector(run)
    inspector.choose(speaker="last_mistake")
    assert "does not come from one RSA search" in Why(run, inspector).exchange["text"]
    inspector.choose(listener="impatient")
    assert Why(run, inspector).why.caption == inspector.get_row().caption
