"""The word encoder and its bias on the captioner, against plain computations."""

import numpy as np
import pytest
import torch

from refgame_lib.agents.lexicon import Lexicon
from refgame_lib.agents.search import Search, list_repeating_symbols
from refgame_lib.agents.vocabulary import CHARACTERS, Vocabulary
from refgame_lib.training.encoder import RIDGE_PENALTY, fit_encoder

WORDS, BASE_RATES, EVIDENCE = (
    ["car", "cat", "cats", "dog"],
    np.array([0.1, 0.2, 0.1, 0.3]),
    np.array([0, 0.9, 0.2, 0.1]),
)


def compute_ratio(*words):
    indices = [WORDS.index(word) for word in words]
    return np.log((EVIDENCE + 0.3 * BASE_RATES + 0.001)[indices].sum() / (1.3 * BASE_RATES + 0.001)[indices].sum())


def get_bias(vocabulary, prefix):
    lexicon, tokens = Lexicon(WORDS, BASE_RATES, vocabulary), np.array(vocabulary.encode(prefix))[:, None]
    bias = lexicon.compute_log_ratios(EVIDENCE[None])[0, lexicon.find_groups(tokens)[-1, 0]]
    return dict(zip(vocabulary.symbols, bias.tolist(), strict=True))


def test_letters_are_biased_by_the_words_that_they_lead_to():
    assert get_bias(CHARACTERS, "dog ")["c"] == pytest.approx(compute_ratio("car", "cat", "cats"))
    assert get_bias(CHARACTERS, "ca")["r"] == pytest.approx(compute_ratio("car"))
    expected = [compute_ratio("cat"), compute_ratio("cats"), compute_ratio("cat", "cats")]
    assert [get_bias(CHARACTERS, "a cat")[symbol] for symbol in " sx"] == pytest.approx(expected)
    assert len(set(get_bias(CHARACTERS, "zebr").values())) == 1  # outside the lexicon, no symbol is favored
    assert get_bias(Vocabulary.from_captions([" ".join(WORDS)], 1), "dog")["cat"] == pytest.approx(compute_ratio("cat"))


def test_training_outputs_equal_a_fit_without_that_image(played_run):
    job = played_run.model_stage.create_job("expert")
    rows, ids = job.train["image"].factorize()
    features = job.features.read(ids)
    encoder, outputs = fit_encoder(job, features, rows)
    targets = np.array(
        [
            [np.mean([word in text.split() for text in job.train["caption"][rows == row]]) for word in ("cow", "red")]
            for row in range(len(ids))
        ]
    )
    kernel, mean = encoder.compute_kernel(features).astype(float), targets.mean(0)
    for row in range(0, len(ids), 60):
        others = np.arange(len(ids)) != row
        weights = np.linalg.solve(kernel[others][:, others] + RIDGE_PENALTY * np.eye(len(ids) - 1), kernel[row, others])
        expected = (weights @ (targets[others] - mean) + mean).clip(0, 1)
        assert outputs[row, [encoder.word_index["cow"], encoder.word_index["red"]]] == pytest.approx(expected, abs=0.01)


def test_laymans_encoder_has_no_unknown_word_and_no_annotation(played_run):
    encoder = played_run.model("layman").model.captioner.encoder
    assert not {domain.unknown for domain in played_run.domains} & set(encoder.words)
    assert encoder.arrays["coefficients"].shape[1] == len(encoder.words) and encoder.captions == []


def test_decoder_and_likelihood_step_apply_the_bias_as_the_forward_pass_does(played_run):
    pretrained, image, search = played_run.model("speaker"), played_run.boards[0].images[0], Search(0, masked=False)
    ((caption, score),) = pretrained.model.list_candidates([image], search, 1)
    assert score == pytest.approx(pretrained.model.scores(caption, [image])[0], abs=1e-3)
    decoding, given = pretrained.learner(1e-3), pretrained.learner(1e-3)
    decoding.likelihood_step(decoding.say([image], search), image)
    given.likelihood_step(caption, image)
    torch.testing.assert_close(decoding.moments[3][0], given.moments[3][0], atol=1e-6, rtol=1e-3)
    assert decoding.scores(caption, [image]) == pytest.approx(given.scores(caption, [image]), abs=1e-3)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a couch with a cou", "c"),
        ("cat and a cat", " $s"),
        ("the cow and the", ""),
        ("a couch with a co", ""),
        ("a cow", ""),
    ],
)
def test_repeated_content_words_are_blocked(text, expected):
    assert list_repeating_symbols(text) == list(expected)
