import json
import os
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from refgame_lib.agents import rsa
from refgame_lib.agents.captioner import Captioner, apply_linear, pad_sequences
from refgame_lib.agents.decoder import BeamState, beam_search, trace_tokens
from refgame_lib.agents.gradient import backpropagate
from refgame_lib.agents.model import Learner, Model
from refgame_lib.agents.protocol import stack_features
from refgame_lib.agents.search import Search
from refgame_lib.agents.stepper import Stepper, create_linear
from refgame_lib.agents.vocabulary import CHARACTERS, Vocabulary
from refgame_lib.agents.word_encoder import ImageInputs
from tests import oracle
from tests.conftest import SHARED_DIRECTORY, create_random_captioner, skip_unless_exists

GOLDEN = Path(os.environ.get("REFGAME_GOLDEN", SHARED_DIRECTORY / "golden"))


def format_symbols(hypothesis):
    return "".join(oracle.SYMBOLS[token] for token in hypothesis.tokens)


@skip_unless_exists(GOLDEN)
def test_golden_cases_of_the_released_decoder():
    weights = load_file(GOLDEN / "decoder.safetensors")
    images = weights.pop("images")
    captioner = Captioner(CHARACTERS, 1, 256, 256).eval()
    assert not captioner.load_state_dict(weights, strict=False).unexpected_keys
    cases = json.loads((GOLDEN / "cases.json").read_text())
    assert cases
    for case in cases:
        search = Search(case["alpha"], "last", case["beam"], masked=False)
        (best,) = beam_search(BeamState(Stepper(captioner), images[case["images"]], search))
        assert (format_symbols(best), best.score) == (case["symbols"], pytest.approx(case["score"], abs=0.01))


@pytest.mark.parametrize("masked", [True, False])
@pytest.mark.parametrize("image_input", ["first_step", "every_step"])
@pytest.mark.parametrize("belief", ["cumulative", "last"])
@pytest.mark.parametrize("seed", range(6))
def test_fast_decoder_equals_the_oracle(seed, belief, image_input, masked):
    captioner = create_random_captioner(seed, image_input=image_input)
    images = torch.randn(1 + seed % 4, 8)
    alpha, beam, keep = (1, 5, 100)[seed % 3], (3, 1, 5, 2, 40, 4)[seed], 1 + 2 * (seed % 2)
    expected = oracle.search_captions(captioner, images, alpha, belief, beam, 16, masked)[:keep]
    actual = beam_search(
        BeamState(Stepper(captioner), images, Search(alpha, belief, beam, 16, masked=masked, result_count=keep))
    )
    assert [format_symbols(hypothesis) for hypothesis in actual] == [symbols for _, symbols in expected]
    assert [hypothesis.score for hypothesis in actual] == pytest.approx([score for score, _ in expected], abs=0.01)


@pytest.mark.parametrize("onednn", [True, False])
@pytest.mark.parametrize("size", [30, 1200])
def test_each_way_of_multiplying_gives_the_product(monkeypatch, onednn, size):
    if not onednn:
        monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: False)
    rng = np.random.default_rng(size)
    weight = rng.random((size, 40), np.float32)
    product = create_linear(torch.tensor(weight))
    for count in (1, 5, 5, 50):
        rows = rng.random((count, 40), np.float32)
        assert product(rows) == pytest.approx(rows.astype(float) @ weight.T, rel=1e-5)


@pytest.mark.parametrize("image_input", ["first_step", "every_step"])
@pytest.mark.parametrize("seed", range(4))
def test_the_gradient_from_a_search_is_autograds(seed, image_input, images):
    model = Learner(Model(create_random_captioner(seed, image_input=image_input)), 0)
    captioner = model.captioner
    caption = model.decode_captions(tuple(images[: 1 + seed]), Search(5, result_count=2))[-1].caption
    tokens, features, state = CHARACTERS.encode(caption), stack_features(images[:1]), model.last_search[images[0]]
    tokens = tokens[:59]  # it may not have ended
    loss = captioner.compute_losses(captioner.see(torch.tensor(features)), pad_sequences([tokens])).mean()
    expected = torch.autograd.grad(loss, list(captioner.parameters()))
    backpropagate(captioner, ImageInputs(features), tokens, *state.get_activations(tokens))
    torch.testing.assert_close([weights.grad for weights in captioner.parameters()], expected, atol=2e-5, rtol=1e-3)
    assert state.get_activations(CHARACTERS.encode("another caption")) is None


def test_rsa_on_a_table_worked_by_hand():
    s0 = np.log([[0.5, 0.5], [0.9, 0.1]])
    s1, after = rsa.rsa_step(s0, np.log([0.5, 0.5]), 1, "cumulative")
    assert np.exp(after) == pytest.approx(np.array([[5 / 14, 5 / 6], [9 / 14, 1 / 6]]))
    assert np.exp(s1) == pytest.approx([0.3, 0.7])  # 5/14 : 5/6
    s1, after = rsa.rsa_step(s0, np.log([0.9, 0.1]), 2, "cumulative")
    assert np.exp(after[0]) == pytest.approx([5 / 6, 45 / 46])
    assert np.exp(s1[0]) == pytest.approx(529 / (529 + 729))  # (5/6)² : (45/46)²
    _, after = rsa.rsa_step(s0, np.log([0.9, 0.1]), 1, "last")
    rival = 243 / 250  # the second image's S1 from a uniform belief, 0.9 · 9/14 : 0.1 · 1/6
    assert np.exp(after[0]) == pytest.approx([0.3 / (0.3 + rival), 0.7 / (0.7 + 1 - rival)])


@pytest.mark.parametrize("seed", range(20))
def test_captions_are_well_formed(seed, images):
    caption = Model(create_random_captioner(seed)).say(
        images[: 1 + seed % 4], Search(100, ("last", "cumulative")[seed % 2])
    )
    assert re.fullmatch("[a-z]+( [a-z]+)*", caption)
    assert 10 <= len(caption) <= 58


def test_a_word_level_speaker_never_says_unk(images):
    captioner = create_random_captioner(0, Vocabulary.from_captions(["a red cow", "a blue cat"], 1))
    captioner.out.bias.data[3] = 20
    words = Model(captioner).say(images[:2], Search(5, min_length=3, max_steps=8)).split()
    assert len(words) >= 3
    assert set(words) <= {"a", "red", "cow", "blue", "cat"}


def test_a_trace_adds_up_to_the_search_score():
    stepper, images, search = Stepper(create_random_captioner(1)), torch.randn(3, 8), Search(5)
    (best,) = beam_search(BeamState(stepper, images, search))
    traced = trace_tokens(BeamState(stepper, images, search), list(best.tokens))
    assert traced.s1[np.arange(len(best.tokens)), best.tokens].sum() == pytest.approx(best.score, abs=1e-3)
    assert np.exp(traced.belief).sum(1) == pytest.approx(1)


def test_the_onednn_product_has_the_values_and_gradients_of_linear():
    layer, values = torch.nn.Linear(300, 900), torch.randn(10, 20, 300, requires_grad=True)
    results = []
    for product in (apply_linear(layer, values), layer(values)):
        results.append([product, *torch.autograd.grad(product.square().mean(), [values, *layer.parameters()])])
    torch.testing.assert_close(*results)


def test_private_onednn_operators_keep_their_signatures():
    """`create_linear` calls these two operators, which torch does not promise to keep."""
    if not torch.backends.mkldnn.is_available():
        pytest.skip("this build of torch has no oneDNN")
    expected = {
        "_reorder_linear_weight": ["self", "batch_size"],
        "_linear_pointwise": ["X", "W", "B", "attr", "scalars", "algorithm"],
    }
    for name, arguments in expected.items():
        assert hasattr(torch.ops.mkldnn, name), f"torch removed mkldnn.{name}; update agents/stepper.py"
        actual = [argument.name for argument in getattr(torch.ops.mkldnn, name).default._schema.arguments]
        assert actual == arguments, f"torch changed mkldnn.{name}; update agents/stepper.py"


@pytest.mark.parametrize("image_count", [1, 3])
def test_decoder_equals_the_oracle_with_the_golden_cases_settings(image_count):
    """Covers the released settings and the oneDNN product where the golden files are absent."""
    torch.manual_seed(image_count)
    captioner = Captioner(CHARACTERS, 1, 16, 112).eval()
    captioner.out.weight.data *= 30
    images = 3 * torch.randn(image_count, 16)
    expected_score, expected_symbols = oracle.search_captions(captioner, images, 100, "last", 5, 59, False)[0]
    (best,) = beam_search(BeamState(Stepper(captioner), images, Search(100, "last", 5, masked=False)))
    assert (format_symbols(best), best.score) == (expected_symbols, pytest.approx(expected_score, abs=0.01))
