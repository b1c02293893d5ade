"""A category's name is recognized in captions however the exporter spelt it, and nothing else is."""

import pytest

from refgame_lib.data.names import CategoryMatcher, normalize_name


@pytest.mark.parametrize(
    ("category", "caption"),
    [
        ("cow_(farm_animal)", "two cows"),
        ("Cow [adult]", "a cow"),
        ("cow.n.01", "a cow"),
        ("n02403003 cow", "a cow"),
        ("03-cow", "a cow"),
        ("object--animal--cow", "a cow"),
        ("cows", "a cow"),
        ("pottedplant", "some potted plants"),
        ("PottedPlant", "a potted plant"),
        ("potted_plant", "a pottedplant"),
        ("tv/monitor", "a monitor"),
        ("flip-flop_(sandal)", "flip flops"),
        ("wine glasses", "a wine glass"),
        ("leaf", "green leaves"),
        ("co\u200bw", "a cow"),
        ("orange", "an orange"),
        ("orange", "an orange on a plate"),
        ("orange", "an apple and an orange sitting there"),
        ("orange", "oranges lie there"),
    ],
)
def test_name_is_found(category, caption):
    name = normalize_name(category)
    assert CategoryMatcher([name], synonyms=False).find_categories(caption) == [name]


@pytest.mark.parametrize(
    ("category", "caption"),
    [
        ("cow_(farm_animal)", "a farm animal near a cowboy"),
        ("shorts", "a short man"),
        ("glasses", "a glass of wine"),
        ("skis", "a ski slope"),
        ("orange", "an orange cat"),
        ("orange", "an orange and white bus"),
        ("orange", "a black and orange"),
        ("orange", "the sky is orange"),
        ("boat", "a man s hip"),
    ],
)
def test_other_word_is_not_found(category, caption):
    assert CategoryMatcher([category]).find_categories(caption) == []


def test_synonyms_follow_the_exporters_spelling():
    assert CategoryMatcher(["hot_dog", "dog", "cell_phone"]).find_categories("a hotdog a phone") == [
        "hot_dog",
        "cell_phone",
    ]
