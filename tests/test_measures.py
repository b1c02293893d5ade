import csv
import io

import pandas as pd
import pytest

from refgame_lib.analysis import export, intervals, measures, moments, table1
from refgame_lib.analysis.tagger import load_tagger
from refgame_lib.settings import create_settings
from tests.conftest import SHARED_DIRECTORY, skip_unless_exists

CATEGORIES = ["potted plant", "airplane", "dog", "hot dog", "bus", "knife", "person", "=1+1"]


def tag_words(words):
    return [(word, {"potted": "JJ", "hot": "JJ", "bigger": "JJR", "red": "JJ"}.get(word, "NN")) for word in words]


@pytest.fixture
def rows():
    table = pd.DataFrame(
        [
            (1, 1, "potted plant", "two red potted plants and a plant"),
            (1, 2, "airplane", "a bigger plane"),
            (2, 3, "dog", "a hot dog on a hot dayy"),
            (2, 4, "knife", "knives near buses and a knife"),
        ],
        columns=["context", "target", "target_category", "caption"],
    )
    vocabulary = {word for caption in table["caption"] for word in caption.split()} - {"dayy"}
    objects = pd.DataFrame({"image": [1, 2, 3, 4, 4], "category": ["potted plant", "airplane", "dog", "knife", "bus"]})
    table = measures.count_adjectives(measures.count_words(table, vocabulary), tag_words, CATEGORIES)
    return measures.find_hallucinations(measures.count_mentions(table, CATEGORIES), objects, CATEGORIES)


def test_counts_of_each_caption(rows):
    assert rows.iloc[:, 4:].to_dict("list") == {
        "words": [7, 3, 7, 6],
        "non_words": [0, 0, 1, 0],
        "adjectives": [1, 1, 1, 0],
        "mentions": [1, 0, 0, 2],
        "mentions_with_synonyms": [2, 1, 0, 2],
        "names_target": [True, True, False, True],
        "repeats_noun": [True, False, False, True],
        "hallucinates": [False, False, True, False],
    }


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("length", [5, 6.5]),
        ("adjectives", [20, 100 / 13]),
        ("mentions", [10, 200 / 13]),
        ("mentions_with_synonyms", [30, 200 / 13]),
        ("non_words", [0, 100 / 13]),
        ("hallucination", [0, 50]),
    ],
)
def test_measures_by_context(rows, name, expected):
    assert measures.measure(rows, name).tolist() == pytest.approx(expected)


@skip_unless_exists(SHARED_DIRECTORY / "nltk_data")
def test_the_perceptron_tagger_is_found_beside_the_data():
    tag = load_tagger(create_settings(data=SHARED_DIRECTORY / "coco-small"))
    rows = pd.DataFrame({"caption": ["a small potted plant by a large window"]})
    assert measures.count_adjectives(rows, tag, CATEGORIES)["adjectives"].tolist() == [2]


def test_confusion_and_mistakes():
    rows = pd.DataFrame(
        [(False, False, True), (False, False, False), (False, True, False), (False, True, False), (True, True, True)],
        columns=["target_known", "choice_known", "correct"],
    ).assign(context=1)
    assert measures.confusion(rows).to_numpy().tolist() == [[2, 2], [0, 1]]
    assert measures.mistakes_within_type(rows).tolist() == pytest.approx([1 / 3])
    assert measures.measure(rows, "accuracy").tolist() == [0.4]


def test_table1_is_the_last_turn_and_the_first_minus_the_last():
    rows = pd.DataFrame(
        [(turn, known, context, words) for known in (False, True) for turn, context, words in
         [(1, 1, 10), (1, 2, 10), (2, 1, 4), (2, 2, 10)]],
        columns=["turn", "target_known", "context", "words"],
    ).assign(adjectives=1, mentions=2, mentions_with_synonyms=2, speaker="lh", seed=0)  # fmt: skip
    table = table1.table1(rows.assign(experiment="entity", listener="layman"))
    assert table1.as_printed(table).iloc[0, :4].tolist() == ["LH", "7.00 (3.00)", "17.50 (-7.50)", "35.00 (-15.00)"]
    assert table1.as_printed(table, summed=True).iloc[0, 1] == "28 (12)"  # over 2 contexts of 2 targets


def test_moments():
    probs = {1: [0.1, 0.2, 0.9], 2: [0.3, 0.1, 0.2], 3: [0.9, 0.9, 0.9]}
    rows = pd.DataFrame(
        [(3 * turn + target, target, [target, 9], [p, 1 - p], p > 0.5) for target, own in probs.items()
         for turn, p in enumerate(own)],
        columns=["step", "target", "images", "listener_probs", "correct"],
    ).assign(seed=0, context=1)  # fmt: skip
    assert moments.biggest_repair(rows)["step"] == 7
    assert moments.find_hardest_target(rows)["step"] == 8
    assert moments.diff_words("a red cow", "a big cow here") == [
        ("a", "same"), ("red", "old"), ("big", "new"), ("cow", "same"), ("here", "new"),
    ]  # fmt: skip


def test_text_stays_text_in_tables():
    table = pd.DataFrame({"@name": ["<b>50% & more</b>", "=1+1", 'a,"b"\n$x_1$'], "value": [-1.5, 2, 3]})
    assert list(csv.reader(io.StringIO(export.to_csv(table)))) == [
        ["'@name", "value"], ["<b>50% & more</b>", "-1.5"], ["'=1+1", "2.0"], ['a,"b"\n$x_1$', "3.0"],
    ]  # fmt: skip
    assert r"\textless{}b\textgreater{}50\% \& more\textless{}/b\textgreater{}" in export.to_latex(table)
    assert r"\$x\_1\$" in export.to_latex(table)
    assert r"\<b\>50% \& more\</b\>" in export.to_markdown(table)
    assert export.escape_markdown("[a](b) 0.5 [0.4, 0.6]") == r"[a]\(b) 0.5 [0.4, 0.6]"


def test_a_band_stays_within_the_measures_range():
    rows = pd.DataFrame({"context": [1, 2, 3], "turn": 1, "correct": [True, True, False], "words": [2, 3, 4]})
    assert intervals.curve(rows, "accuracy").iloc[0].tolist() == pytest.approx([2 / 3, 0, 1])
    assert intervals.curve(rows, "length").iloc[0].tolist() == pytest.approx([3, 0.516, 5.484], abs=1e-3)  # t = 4.303


def test_example_is_a_true_repair_of_an_unknown_target_even_if_another_gains_more():
    rows = pd.DataFrame(
        [(turn, target, [target, 9], [p, 1 - p], p > 0.5, f"caption {turn}", target != 1, target == 2)
         for target, probs in {1: [0.0, 1.0], 2: [0.1, 0.9], 3: [0.4, 0.6]}.items() for turn, p in enumerate(probs, 1)],
        columns=["turn", "target", "images", "listener_probs", "correct", "caption", "is_true", "target_known"],
    ).assign(seed=0, context=1, names_target=True, step=lambda table: table["turn"])  # fmt: skip
    assert moments.biggest_repair(rows)[["target", "turn"]].tolist() == [3, 2]
    assert moments.diff_words("a " * 5000, "b " * 5000)[4999:5001] == [("a", "old"), ("b", "new")]
