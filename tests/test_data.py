import itertools
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from refgame_lib.data import contexts, text
from refgame_lib.data.coco import load_dataset
from refgame_lib.data.contexts_file import read_contexts
from refgame_lib.data.domains import COCO_UNKNOWN, Domain, DomainConfig, choose_domains
from refgame_lib.data.layout import find_splits
from refgame_lib.data.partition import create_expert_partition, layman_partition
from refgame_lib.runtime.errors import InputError
from refgame_lib.settings import create_settings
from refgame_lib.store import Store
from tests.conftest import SHARED_DIRECTORY, skip_unless_exists


@pytest.mark.parametrize(
    ("raw", "plain"),
    [
        ("  A Café's\r\n2 crêpes!! ", "a cafe s crepes"),
        ("Straße, Smørrebrød ﬁsh", "strasse smorrebrod fish"),
        ("cafe\u0301", "cafe"),
        ("word " * 100, " ".join(["word"] * 40)),
    ],
)
def test_normalise(raw, plain):
    assert text.normalize_text(raw) == plain


@settings(derandomize=True, deadline=None, database=None)
@given(st.text())
def test_a_normalised_caption_is_spellable_and_stays_as_it_is(raw):
    plain = text.normalize_text(raw)
    assert set(plain) <= set(" abcdefghijklmnopqrstuvwxyz")
    assert plain == " ".join(plain.split()) == text.normalize_text(plain)


@pytest.mark.parametrize("seed", range(5))
def test_blocked_search_finds_the_pairs_of_the_full_matrix(seed, monkeypatch):
    monkeypatch.setattr(contexts, "BLOCK_ROW_COUNT", 4)
    rng = np.random.default_rng(seed)
    unknown, known = rng.normal(size=(11, 5)), rng.normal(size=(17, 5))

    def cosine(a, b):
        return a @ b / np.linalg.norm(a) / np.linalg.norm(b)

    def pair_with_neighbor(pool, n):
        return tuple(sorted((n, max(set(range(len(pool))) - {n}, key=lambda m: cosine(pool[n], pool[m])))))

    pairs = sorted(itertools.product(range(11), range(17)), key=lambda p: -cosine(unknown[p[0]], known[p[1]]))[:20]
    expected = list(dict.fromkeys((pair_with_neighbor(unknown, u), pair_with_neighbor(known, k)) for u, k in pairs))
    assert contexts.similar_groups(unknown, known, 20) == expected


def test_contexts_obey_the_definition(played_run):
    objects, unknown = played_run.dataset.objects, {domain.unknown for domain in played_run.domains}
    known = {domain.name: set(domain.known) for domain in played_run.domains}
    assert len({frozenset(context.images) for context in played_run.contexts}) == 10
    for context in played_run.contexts:
        assert len(set(context.images)) == 4
        for image in context.images:
            own = objects[objects["image"] == image]
            salient = set(own.loc[own["area_fraction"] >= 0.15, "category"])
            if image in context.unknown:
                assert context.unknown_category in salient
            else:
                assert salient & known[context.domain] and not set(own["category"]) & unknown


def test_no_leak_and_no_played_image_in_pretraining(played_run):
    """Checked against the raw annotation files."""
    folder = played_run.dataset.root / "annotations"
    instances, captions = (json.loads((folder / f"{name}.json").read_text()) for name in ("instances", "captions"))
    names = ["cow", "umbrella", "knight", "airplane", "spade"]
    ids = {category["id"] for category in instances["categories"] if category["name"] in names}
    excluded = {record["image_id"] for record in instances["annotations"] if record["category_id"] in ids}
    excluded |= {r["image_id"] for r in captions["annotations"] if any(name in r["caption"] for name in names)}
    stored = json.loads((played_run.folder / "partitions.json").read_text())
    assert set(stored["layman"]) == set(stored["expert"]) - excluded != set(stored["expert"])
    reported, tuning = (set(contexts.images_of(own)) for own in played_run.context_stage._context_sets.values())
    assert tuning and not reported & tuning
    for name in ("speaker", "layman", "expert", "own_listener", "other_layman"):
        job = played_run.model_stage.create_job(name)
        assert not {*job.train["image"], *job.held_out["image"]} & (reported | tuning)
    assert not set(names) & set(played_run.model("layman").model.vocabulary.symbols)


def test_the_laymans_filter_reads_plurals_and_multi_word_names(played_run):
    captions = ["two stop signs", "a stop sign", "knives", "a sign to stop", "a cowboy", "no objects here", "cows"]
    dataset = played_run.dataset.__class__(
        **vars(played_run.dataset)
        | {
            "captions": pd.DataFrame({"image": range(1, 8), "caption": captions}),
            "objects": pd.DataFrame({"image": [4], "category": ["cow"], "area_fraction": [1e-6]}),
        }
    )
    expert = create_expert_partition(dataset, [], 0)
    layman = layman_partition(dataset, expert.__class__(list(range(1, 8)), []), ["stop sign", "knife", "cow"])
    assert layman.train == [5, 6]


def test_a_thin_domain_plays_what_there_is(create_run, caplog):
    run = create_run(contexts_per_domain=500)
    assert 5 <= len(run.contexts) == len({frozenset(context.images) for context in run.contexts}) < 2500
    assert "of 500 contexts: instances.json has" in caplog.text


def test_a_runs_own_contexts_file_plays_the_same_games(create_run, played_run):
    run = create_run(contexts_file=played_run.folder / "contexts.json")
    assert run.contexts == played_run.contexts
    assert not set(contexts.images_of(run.contexts)) & set(run.partitions["expert"].train)


def test_the_authors_format_and_what_is_left_out(played_run, tmp_path, caplog):
    labels = ["known_category", "unknown_cow", "known_category", "unknown_cow"]
    ids = [[1, 2, 3, 4], [3, 4, 1, 2], [1, 2, 1, 4], [1, 2, 3, 9999]]
    (path := tmp_path / "given.json").write_text(json.dumps({n: [own, labels] for n, own in enumerate(ids, 1)}))
    assert read_contexts(path, played_run.dataset, played_run.domains) == [
        contexts.Context(1, "animal", "cow", [2, 4], [1, 3])
    ]
    assert "1 duplicates, 1 with one image twice, 1 with images not in the data" in caplog.text
    with pytest.raises(InputError, match="set `unknown`"):
        read_contexts(path, played_run.dataset, [Domain("animal", "cat", ("cow",))])
    path.write_text('[{"id": 1.0, "unknown_category": "Cow", "unknown": [2.0, "4"], "known": ["1.0", 3]}]')
    assert read_contexts(path, played_run.dataset, played_run.domains)[0].images == [2, 4, 1, 3]
    path.write_text("[1, 2]")
    with pytest.raises(InputError, match="given.json"):
        read_contexts(path, played_run.dataset, played_run.domains)


@skip_unless_exists(SHARED_DIRECTORY / "published-contexts.json")
def test_the_published_contexts(played_run, caplog):
    published = json.loads((SHARED_DIRECTORY / "published-contexts.json").read_text())
    ids = sorted({image for images, _ in published.values() for image in images})
    dataset = played_run.dataset.__class__(**vars(played_run.dataset) | {"images": pd.DataFrame(index=ids)})
    found = read_contexts(
        SHARED_DIRECTORY / "published-contexts.json", dataset, [Domain(n, n, ()) for n in COCO_UNKNOWN]
    )
    assert len(found) == len({frozenset(images) for images, _ in published.values() if len(set(images)) == 4})
    assert "of 1956 contexts" in caplog.text


@skip_unless_exists(SHARED_DIRECTORY / "coco-small")
def test_real_annotations_give_the_papers_domains(tmp_path):
    dataset = load_dataset(root := SHARED_DIRECTORY / "coco-small", find_splits(root), Store(tmp_path))
    domains = choose_domains(dataset, create_settings(profile="coco-small").create_config(DomainConfig))
    pools = contexts.find_candidates(dataset, domains, 0.15)
    assert (len(dataset.images), len(dataset.captions)) == (6742, 33732)
    assert {domain.unknown: len(pools[domain.name][0]) for domain in domains} == dict(
        zip(COCO_UNKNOWN, [45, 9, 90, 54, 37, 4, 32, 15, 24, 35, 12], strict=True)
    )


def test_the_authors_file_of_66_contexts_is_split_by_the_annotations(played_run, tmp_path):
    records = [
        {
            "cluster_ids": index,
            "context_id": context.id,
            "unknown_label": f"unknown_{context.unknown_category}",
            "neighbor_names": [f"COCO_val2014_{context.images[n]:012}.jpg" for n in (2, 0, 3, 1)],
        }
        for index, context in enumerate(played_run.contexts)
    ]
    (path := tmp_path / "adaptation.json").write_text(json.dumps(records))
    actual = read_contexts(path, played_run.dataset, played_run.domains)
    assert [(c.id, {*c.unknown}, c.known) for c in actual] == [
        (c.id, {*c.unknown}, c.known) for c in played_run.contexts
    ]


def test_tuning_contexts_are_the_same_for_every_seed_and_never_reported(create_run):
    sets = [create_run(str(seed), seed=seed).context_stage._context_sets for seed in range(3)]
    assert (
        sets[0]["tuning"] == sets[1]["tuning"] == sets[2]["tuning"] != [] and sets[0]["reported"] != sets[1]["reported"]
    )
    assert not set(contexts.images_of(sets[0]["tuning"])) & set(
        contexts.images_of(sum((s["reported"] for s in sets), []))
    )
