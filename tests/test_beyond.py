import copy

import numpy as np
import pytest
import torch

from refgame_lib.agents.protocol import Image, Outcome
from refgame_lib.agents.search import Search
from refgame_lib.agents.vocabulary import END, Vocabulary
from refgame_lib.analysis import language
from refgame_lib.beyond.adaptive import AdaptiveListener
from refgame_lib.beyond.controls import RetrySpeaker
from refgame_lib.beyond.learning import LearningListener
from refgame_lib.experiments import replays
from tests import oracle


def start_agent(agent):
    agent.start_domain()
    agent.start_context()
    return agent


def test_retry_goes_down_the_likeliest_captions_and_keeps_one_that_works(create_pretrained, images):
    handle, target = create_pretrained(77), images[0]
    handle.model.captioner.out.bias.data[END] += 4  # so that several captions end
    speaker, said = start_agent(RetrySpeaker(handle, Search(5, beam=10, max_steps=20))), []
    for choice in (1, 2, 0, 0):
        said.append(speaker.describe(target, "listener"))
        speaker.observe(Outcome("listener", target, said[-1], images[choice]))
    ranked = oracle.search_captions(
        handle.model.captioner, handle.model.embed_images([target]), 0, "last", 10, 20, True
    )
    assert said == [ranked[n][1].strip("^$") for n in (0, 1, 2, 2)]


def test_verbose_says_more_and_takes_no_feedback(create_run):
    rows = create_run(seeds=1).play("entity", "verbose")
    assert rows["caption"].str.len().min() >= 44
    assert rows.groupby("target")["caption"].nunique().max() == 1


def test_modelling_speaker_remembers_only_mistakes_and_models_each_listener_apart(played_run):
    speaker = played_run.speaker("modelling")
    assert speaker.pretrained == played_run.model("speaker")
    target, distractor, other, _ = played_run.boards[0].images
    caption = speaker.describe(target, "first")
    words = speaker.source.encoder.index_words([caption])
    for _ in range(30):
        speaker.observe(Outcome("first", target, caption, distractor))
    assert (speaker.memory(target), speaker.memory(other)) == ([distractor], [])
    first, second = (speaker.predict_choices(words, target, name)[0] for name in ("first", "second"))
    assert first[1] > 0.8 > second[1] and first.sum() == pytest.approx(1)
    assert speaker.describe(target, "first") != caption


def test_the_swap_changes_only_the_last_two_turns(create_run):
    run = create_run(seeds=1)
    rows = run.play("two_laymen", ["modelling", "modelling_swapped"])
    assert (rows["listener"] == np.where(rows["turn"] % 2, "layman", "other_layman")).all()
    captions = rows.query("position == 1").pivot(index=["turn", "context", "step"], columns="speaker", values="caption")
    assert (captions["modelling"] != captions["modelling_swapped"]).groupby("turn").any().tolist()[:2] == [0, 0]
    assert (captions["modelling"] != captions["modelling_swapped"]).any()
    assert not set(run.context_stage.other_unknown) & set(run.model("other_layman").model.vocabulary.symbols)
    assert "cow" in run.model("other_layman").model.vocabulary.symbols


def test_modelling_speaker_works_with_a_speaker_that_has_no_encoder(create_run):
    run = create_run(word_encoder=False, epochs=1, seeds=1)
    rows = language.with_counts(run, run.play("entity", "modelling").query("turn == 1"))
    assert run.model("speaker").model.captioner.encoder is None and rows["names_target"].mean() > 0.5


def test_the_anchor_lessens_forgetting(create_run):
    run = create_run(seeds=1, likelihood_rate=0.003)
    losses = replays.measure_forgetting(run.model_stage, run.play("domain", ["fixed", "rsa_lh", "rsa_lh_anchored"]))
    table = losses.pivot_table("loss", "played", "speaker")
    assert table.loc[0].nunique() == table["fixed"].nunique() == 1
    rise = table.loc[2] - table.loc[0]
    assert rise["rsa_lh_anchored"] < rise["rsa_lh"] / 2


def test_the_learning_listener_learns_a_new_word_and_leaves_the_layman_alone(create_pretrained, images):
    handle = create_pretrained(0, Vocabulary.from_captions(["a cat"], 1))
    original = copy.deepcopy(handle.model.captioner.state_dict())
    listener = start_agent(LearningListener(handle, 0.02))
    for _ in range(60):
        for image, word in zip(images, ("cow", "cat", "gnu", "yak"), strict=True):
            listener.observe(Outcome("listener", image, f"a {word}", images[0]))
    assert [listener.interpret(f"a {word}", images).argmax() for word in ("cow", "cat", "gnu", "yak")] == [0, 1, 2, 3]
    torch.testing.assert_close(handle.model.captioner.state_dict(), original, rtol=0, atol=0)


def test_an_image_with_other_features_is_another_image(create_pretrained, images):
    model, changed = create_pretrained().model, Image.from_features(images[0].id, -images[0].features)
    assert model.scores("a cat", images[:1]) != model.scores("a cat", [changed])


def test_reference_speakers_follow_their_rules(create_run):
    run = create_run(seeds=1)
    rows = run.play("entity", ["human", "random_words", "rsa_retry", "rsa_reset", "full_context"]).sort_values("step")
    for (speaker, _, target), game in rows.groupby(["speaker", "context", "target"]):
        captions, correct, sizes = game["caption"].tolist(), game["correct"].tolist(), game["memory"].map(len).tolist()
        after_success = [n for n in range(1, 4) if correct[n - 1]]
        if speaker == "human":
            assert len(set(captions)) == 1 and captions[0] in run.captions_of([target])["caption"].tolist()
        elif speaker == "rsa_reset":
            assert [size == 0 for size in sizes[1:]] == correct[:-1]
        elif speaker == "full_context":
            assert sizes == [3] * 4
        else:
            assert all((captions[n] == captions[n - 1]) == (n in after_success) for n in range(1, 4))


def test_sampling_layman_draws_from_the_laymans_probabilities(played_run):
    images, sampling = played_run.boards[0].images, played_run.listener("sampling_layman")
    draws = np.mean([sampling.interpret("a picture", images) for _ in range(2000)], axis=0)
    assert draws == pytest.approx(played_run.listener("layman").interpret("a picture", images), abs=0.04)


def test_adaptive_listener_learns_a_convention_and_eliminates_nothing(images):
    listener = AdaptiveListener(siglip=None)
    messages = ["a man with a red kite", "two dogs", "a tall zebra", "kite", "something"]
    listener.vectors.update(zip([*messages, *images], np.eye(9), strict=True))  # no text fits any image
    for image, message in zip(images, messages[:3], strict=False):
        listener.observe(Outcome("adaptive", image, message, image))
    assert listener.interpret("kite", images)[0] > 0.99
    assert listener.interpret("something", images) == pytest.approx(0.25, abs=1e-3)
