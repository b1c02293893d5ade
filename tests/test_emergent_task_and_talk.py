"""Task & Talk: prefix deduplication, the measures and training."""

import numpy as np
import pytest
import torch

from refgame_lib.emergent import task_and_talk

ALL_CASES = np.arange(384)


def test_prefix_deduplication_gives_the_log_probabilities_of_unbatched_dialogues():
    generator = np.random.default_rng(0)
    agents = task_and_talk.create_agents(generator, weight_gain=3)
    dialogue = agents.play_dialogues(ALL_CASES, generator)
    for case in range(0, 384, 37):
        task_embedding = agents.q_token_embedding.weight[7 + case % 6]
        object_embedding = agents.a_value_embedding.weight[task_and_talk.OBJECTS[case // 6]].flatten()
        state, expected = agents.q_encoder(task_embedding), 0
        for question, answer in zip(dialogue.questions[case], dialogue.answers[case], strict=True):
            expected += agents.q_question_head(state[0]).log_softmax(0)[question]
            a_hidden, _ = agents.a_encoder(torch.cat([object_embedding, agents.a_token_embedding.weight[question]]))
            expected += agents.a_answer_head(a_hidden).log_softmax(0)[answer]
            state = agents.q_encoder(agents.q_token_embedding.weight[4 + question], state)
            state = agents.q_encoder(agents.q_token_embedding.weight[answer], state)
        for guess in dialogue.guesses[case]:
            state = agents.q_decoder(task_embedding, state)
            expected += agents.q_guess_head(state[0]).log_softmax(0)[guess]
        assert dialogue.log_probability[case].item() == pytest.approx(expected.item(), abs=1e-4)


def test_one_incorrect_guess_lowers_accuracy_and_reward_but_not_groundedness():
    guesses = task_and_talk.CASE_GOAL.copy()
    guesses[0, 1] = 11
    dialogue = task_and_talk.Dialogue(
        task_and_talk.TASKS[task_and_talk.CASE_TASK], task_and_talk.CASE_GOAL % 4, guesses, None, None
    )
    # An answer token encodes a given value in 1/3 of its occurrences, and co-occurs with it in 1/4 of the others.
    assert task_and_talk.compute_measures(dialogue, is_unseen=ALL_CASES < 6) == pytest.approx(
        {
            "seen": 1,
            "unseen": 5 / 6,
            "unseen_one": 1,
            "groundedness": 1 / 3 + 2 / 3 / 4,
            "groundedness_with_question": 1,
        }
    )
    assert task_and_talk.compute_rewards(guesses[:2], ALL_CASES[:2]).tolist() == [-10, 1]


def test_training_exceeds_twice_the_accuracy_of_random_guessing():
    assert task_and_talk.final(task_and_talk.train(runs=1, updates=300))["seen"].item() > 2 / 16


def test_run_depends_on_seed_but_not_on_run_count_or_global_rng():
    one_run = task_and_talk.train(runs=1, updates=3, recipe="published")
    torch.rand(1)
    two_runs = task_and_talk.train(runs=2, updates=3, recipe="published")
    assert one_run["update"].tolist() == [0, 3]
    assert one_run.equals(two_runs[two_runs["run"] == 0])
    assert not one_run.equals(task_and_talk.train(runs=1, updates=3, recipe="published", seed=1))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"runs": 0}, "`runs` must be"),
        ({"updates": 0}, "`updates` must be"),
        ({"recipe": "x"}, "`recipe` must be .* got 'x'"),
    ],
)
def test_invalid_argument_raises_value_error_that_names_it(arguments, message):
    with pytest.raises(ValueError, match=message):
        task_and_talk.train(**arguments)
