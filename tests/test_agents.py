import copy
import gc
import random
import weakref

import numpy as np
import pytest
import torch

from refgame_lib.agents.listener import PaperListener
from refgame_lib.agents.model import Model
from refgame_lib.agents.protocol import Listener, Speaker
from refgame_lib.agents.search import Search
from refgame_lib.agents.speakers import PAPER_SPEAKERS, PaperSpeaker
from refgame_lib.agents.vocabulary import Vocabulary
from refgame_lib.data.contexts import Context
from refgame_lib.game.loop import order_targets, play_game
from refgame_lib.game.tasks import GameContext, GameTask, group_contexts
from refgame_lib.runtime.errors import InputError


class ScriptedListener(Listener):
    """Chooses the given images, in order."""

    def __init__(self, choices):
        self.choices = iter(choices)

    def interpret(self, caption, images):
        choice = next(self.choices)
        return [image.id == choice for image in images]


class IdSpeaker(Speaker):
    def describe(self, target, listener):
        return f"image {target.id}"


def flatten_weights(model):
    return torch.cat([tensor.flatten().float() for tensor in model.captioner.state_dict().values()])


@pytest.mark.parametrize(
    ("name", "memories", "steps"),
    [
        ("fixed", [[], [], [], [], [], []], []),
        ("lh", [[], [], [], [], [], []], [4, 6]),
        ("rsa", [[], [2], [2], [1, 2], [1, 2], [1, 2, 3]], []),
        ("rsa_lh", [[], [2], [2], [1, 2], [1, 2], [1, 2, 3]], [4, 6]),
        ("rsa_lh_reset", [[], [2], [2], [1, 2], [], [3]], [4, 6]),
    ],
)
def test_memory_and_weights_against_a_scripted_listener(name, memories, steps, create_pretrained, images):
    """For image 0 the listener chooses 2, 2, 1, 0, 3, 0. For each other image it always chooses 0."""
    script = [
        first if target.id == 0 else 0
        for turn, first in enumerate([2, 2, 1, 0, 3, 0], 1)
        for target in order_targets(images, turn, 7)
    ]
    handle = create_pretrained()
    original = flatten_weights(handle.model)
    speaker = PaperSpeaker(handle, Search(5), **PAPER_SPEAKERS[name])
    speaker.start_domain()
    before, changed, exchanges = original, [], []
    for exchange in play_game(speaker, {"listener": ScriptedListener(script)}, images, 6, 7):
        exchanges.append(exchange)
        if not torch.equal(before, before := flatten_weights(speaker.model)):
            changed.append((exchange.turn, exchange.target))
    assert [exchange.memory for exchange in exchanges if exchange.target == 0] == memories
    assert exchanges[-1 if exchanges[-1].target else -2].memory == ([0] if speaker.rsa else [])
    assert changed == [(turn, 0) for turn in steps]
    assert torch.equal(flatten_weights(handle.model), original)


def test_a_likelihood_step_is_one_adam_step_on_the_mean_cross_entropy(create_pretrained, images):
    learner = create_pretrained().learner(3e-4)
    plain = copy.deepcopy(learner.captioner)
    optimizer = torch.optim.Adam(plain.parameters(), 3e-4)
    for caption, tokens in (("a cab", [1, 4, 3, 6, 4, 5, 2]), ("bad", [1, 5, 4, 7, 2]), ("aa", [1, 4, 4, 2])):
        tokens, seen = torch.tensor(tokens), plain.norm(plain.project(torch.tensor(images[1].features)[None]))
        logits = plain.out(plain.lstm(torch.cat([seen, plain.embed(tokens[:-1]) + seen]))[0])
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(logits, tokens).backward()
        optimizer.step()
        before = learner.scores(caption, images[1:2])
        learner.likelihood_step(caption, images[1])
        assert learner.scores(caption, images[1:2]) > before
    torch.testing.assert_close(learner.captioner.state_dict(), plain.state_dict(), atol=2e-6, rtol=0)
    assert learner.captioner.norm.running_mean.abs().sum() == 0


def test_step_on_cached_activations_equals_step_by_autograd(create_pretrained, images):
    decoding, given = (create_pretrained().learner(3e-4) for _ in range(2))
    for decoded_index, trained_index in ((0, 0), (1, 1), (1, 2), (0, 0)):
        caption = decoding.say([images[decoded_index], images[3]], Search(5))
        for learner in (decoding, given, decoding, given):  # the second time, the search is of older weights
            learner.likelihood_step(caption, images[trained_index])
    torch.testing.assert_close(decoding.captioner.state_dict(), given.captioner.state_dict(), atol=1e-5, rtol=0)


def test_a_learner_is_freed_without_a_garbage_collection(create_pretrained, images):
    create_pretrained().learner(3e-4).likelihood_step(
        "a cab", images[0]
    )  # torch's lazy imports hold on to their caller
    gc.disable()
    try:
        learner = create_pretrained().learner(3e-4)
        learner.likelihood_step(learner.say(images[:1], Search(5)), images[0])
        learner.say(images[:1], Search(5))
        weights = weakref.ref(learner.captioner.out.weight)
        del learner
        assert weights() is None
    finally:
        gc.enable()


def test_learner_decodes_with_updated_weights(create_pretrained, images):
    learner = create_pretrained().learner(0.05)
    assert learner.say(images[:1], Search(5)) != "a bad cabbage"
    for _ in range(80):
        learner.likelihood_step("a bad cabbage", images[0])
    assert learner.say(images[:1], Search(5)) == "a bad cabbage"


class RecordingSpeaker(PaperSpeaker):
    records = []

    def start_context(self):
        super().start_context()
        fresh = torch.equal(flatten_weights(self.model), flatten_weights(self.pretrained.model))
        self.records.append((fresh, len(self.model.moments), len(self.memories)))


class UniformListener(Listener):
    def interpret(self, caption, images):
        return np.ones(4)


@pytest.mark.parametrize(("by_domain", "fresh"), [(False, [True] * 4), (True, [True, False, True, False])])
def test_weights_return_per_context_or_per_domain(by_domain, fresh, create_pretrained, images):
    contexts = [
        GameContext(Context(n, name, "x", [0, 1], [2, 3]), 1, tuple(images), ()) for n, name in enumerate("aabb")
    ]
    speaker = RecordingSpeaker(create_pretrained(), Search(5), rsa=True, lh=True)
    RecordingSpeaker.records.clear()
    for group in group_contexts(contexts, by_domain):
        GameTask(speaker, (("listener", UniformListener()),), group, 5, 0, 0)()
    assert RecordingSpeaker.records == [(flag, 0, 0) for flag in fresh]


def test_each_turn_has_each_target_once_in_an_order_that_only_the_seed_sets(images):
    def get_targets(listener, seed):
        return [exchange.target for exchange in play_game(IdSpeaker(), {"listener": listener}, images, 10, seed)]

    exchanges = get_targets(UniformListener(), 0)
    assert all(sorted(exchanges[start : start + 4]) == [0, 1, 2, 3] for start in range(0, 40, 4))
    assert exchanges == get_targets(ScriptedListener([0] * 40), 0) != get_targets(UniformListener(), 1)


def test_ties_favour_neither_the_target_nor_a_position(images):
    exchanges = list(play_game(IdSpeaker(), {"listener": UniformListener()}, images, 500, 0))
    assert np.bincount([exchange.choice for exchange in exchanges]) / 2000 == pytest.approx(0.25, abs=0.04)
    assert np.mean([exchange.choice == exchange.target for exchange in exchanges]) == pytest.approx(0.25, abs=0.04)


def test_listeners_take_the_turns_in_rotation(images):
    exchanges = play_game(IdSpeaker(), {"a": UniformListener(), "b": UniformListener()}, images, 3, 0)
    assert "".join(exchange.listener for exchange in exchanges) == "aaaabbbbaaaa"


def test_the_listener_sums_log_likelihoods_and_hears_new_words_as_unk(create_pretrained, images):
    listener = PaperListener(create_pretrained(1, Vocabulary.from_captions(["a cat"], 1)))
    captioner, tokens, likelihoods = listener.model.captioner, torch.tensor([1, 4, 3, 2]), []
    with torch.no_grad():
        for image in images:
            seen = captioner.see(torch.tensor(image.features)[None])
            probs = captioner.out(captioner.lstm(torch.cat([seen, captioner.embed(tokens[:-1]) + seen]))[0]).softmax(1)
            likelihoods.append(probs[range(4), tokens].prod().item())
    assert listener.interpret("A COW!", images) == pytest.approx(np.array(likelihoods) / sum(likelihoods), rel=1e-4)


@pytest.mark.parametrize("answer", [2, [1, 0], [0, 0, 0, 0], [np.nan, 1, 1, 1], [-3.0, -1, -2, -4]])
def test_a_listeners_bad_answer_is_an_error(answer, images):
    listener = UniformListener()
    listener.interpret = lambda caption, images: answer
    with pytest.raises(InputError, match="4 probabilities"):
        next(play_game(IdSpeaker(), {"listener": listener}, images, 1, 0))


@pytest.mark.parametrize("rate", [3e-4, 0.03])
def test_learners_early_pruning_gives_the_full_searchs_captions(rate, create_pretrained, images):
    learner = create_pretrained(77).learner(rate)
    learner.captioner.out.bias.data[2] += 3  # so that captions end
    for step in range(24):
        context = images[step % 2 : 1 + step % 2 + step % 3]
        caption = learner.say(context, Search(5))
        assert caption == Model(learner.captioner).say(context, Search(5))
        learner.likelihood_step(caption if step % 5 else "a bad cabbage", context[0])


def test_listener_sees_each_image_at_each_position_and_rows_keep_the_stored_order(images):
    class FirstPositionListener(Listener):
        def interpret(self, caption, images):
            self.log_values(first=images[0].id)
            return [0.7, 0.1, 0.1, 0.1]

    exchanges = list(play_game(IdSpeaker(), {"listener": FirstPositionListener()}, images, 300, 0))
    assert np.bincount([exchange.choice for exchange in exchanges]) / 1200 == pytest.approx(0.25, abs=0.04)
    assert all(e.logged_values == {"listener_first": e.choice} and e.listener_probs[e.choice] > 0.69 for e in exchanges)


def test_each_game_has_its_own_generator_and_a_users_own_is_kept(images):
    class RandomSpeaker(Speaker):
        def describe(self, target, listener):
            return str(self.rng.random())

    def get_caption(speaker, seed):
        return next(play_game(speaker, {"listener": UniformListener()}, images, 1, seed)).caption

    speaker = RandomSpeaker()
    assert get_caption(speaker, (0, 1)) == get_caption(speaker, (0, 1)) != get_caption(speaker, (0, 2))
    speaker.rng = random.Random(5)
    assert get_caption(speaker, (0, 1)) == str(random.Random(5).random())
