"""The 4x4 games, their learners and their measures, compared with analytically derived values."""

import subprocess
import sys
from dataclasses import replace
from math import exp

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from refgame_lib.emergent import measures, plots, studies, widget
from refgame_lib.emergent.games import BASELINE, MULTITASK, PAD_TOKEN, REFERENTS, Game
from refgame_lib.emergent.learners import (
    LEARNERS,
    MonteCarloQLearning,
    PragmaticReinforce,
    PrefixReinforce,
    QLearning,
    Reinforce,
)
from refgame_lib.emergent.training import Transcript, train

BLUE_CIRCLE = (0, 4)
CIRCLE_GOAL, BLUE_GOAL, PAIR_GOAL = (MULTITASK.goals.index(goal) for goal in [(0,), (4,), BLUE_CIRCLE])
SHAPE_CASE, PAIR_CASE = (np.array([MULTITASK.cases.index((BLUE_CIRCLE, task))]) for task in ("shape", "both"))
HYPOTHESIS_SETTINGS = settings(max_examples=25, derandomize=True, deadline=None)


def compute_groundedness(game, messages):
    return measures.groundedness(messages, game.case_referent, game.vocabulary)


def create_agents(learner):
    return learner(MULTITASK, [np.random.default_rng(0)])


def compute_softmax(logits):
    return np.exp(logits) / np.exp(logits).sum()


def create_noise(*values):
    return np.array(values)[:, None]


# Games


def test_case_goal_and_message_counts_match_the_slides():
    assert (len(BASELINE.cases), len(BASELINE.goals), len(BASELINE.list_messages(2))) == (16, 16, 16)
    assert (len(MULTITASK.cases), len(MULTITASK.goals), len(MULTITASK.list_messages(2))) == (48, 24, 56)


@pytest.mark.parametrize(("partial_credit", "pair_utility"), [(0.25, 1), (0, 1), (0, 0)])
def test_utilities_follow_partial_credit_and_accept_pairs(partial_credit, pair_utility):
    game = replace(MULTITASK, partial_credit=partial_credit, accept_pairs=bool(pair_utility))
    for ((shape, colour), task), row in zip(game.cases, game.utilities, strict=True):
        expected = {
            "shape": {(shape,): 1, (shape, colour): pair_utility},
            "colour": {(colour,): 1, (shape, colour): pair_utility},
            "both": {(shape,): partial_credit, (colour,): partial_credit, (shape, colour): 1},
        }[task]
        assert row.tolist() == [expected.get(guess, 0) for guess in game.goals]


def test_baseline_rewards_only_the_exact_pair():
    assert (BASELINE.utilities == np.eye(16)).all()


def test_curriculum_excludes_pair_cases_in_the_first_quarter():
    uniform_grid = (np.arange(96) + 0.5) / 96

    def count_sampled_cases(game, progress):
        return np.bincount(game.sample_cases(uniform_grid, np.array(progress)), minlength=48).tolist()

    assert count_sampled_cases(MULTITASK, 0.249) == [3] * 32 + [0] * 16
    assert count_sampled_cases(MULTITASK, 0.25) == [2] * 48
    assert count_sampled_cases(replace(MULTITASK, curriculum=False), 0) == [2] * 48


def test_held_out_referents_are_never_sampled():
    game = studies.ALL_GAMES["held_out"]
    for progress in (0, 0.9):
        sampled_cases = game.sample_cases(np.arange(500) / 500, np.array(progress))
        assert {game.cases[case][0] for case in sampled_cases} == set(REFERENTS) - set(game.held_out)


@pytest.mark.parametrize(
    ("invalid_call", "message"),
    [
        (lambda: Game(vocabulary=7), "`vocabulary` is too small: 7 tokens give 7 1-token messages for 8 goals"),
        (lambda: replace(BASELINE, vocabulary=3), "`vocabulary` .* 9 2-token messages for 16 goals"),
        (lambda: replace(BASELINE, allow_repeats=False), "`vocabulary` .* 12 2-token messages for 16 goals"),
        (lambda: replace(BASELINE, curriculum=True), "`curriculum=True` requires a one-attribute task"),
        (lambda: Game(tasks=("size",)), "`tasks` must be .*size"),
        (lambda: Game(partial_credit=1), "`partial_credit` must be .* got 1"),
        (lambda: Game(held_out=REFERENTS), "`held_out` must be a proper subset"),
        (lambda: train(BASELINE, QLearning, runs=0), "`runs` must be at least 1, got 0"),
        (lambda: train(BASELINE, QLearning, episodes=0), "`episodes` must be at least 1"),
        (lambda: train(BASELINE, QLearning, seed=-1), "`seed` must be at least 0"),
        (lambda: studies.train_all([("baseline", "sarsa")]), "unknown learner 'sarsa' in `experiments`"),
        (lambda: measures.is_compositional_message(BASELINE, measures.perfect_code(BASELINE)), "`game.tasks` must"),
    ],
)
def test_invalid_argument_raises_value_error_that_names_it(invalid_call, message):
    with pytest.raises(ValueError, match=message):
        invalid_call()


# Measures


def test_groundedness_averages_each_tokens_maximum_value_fraction():
    referents = np.array([[0, 4], [0, 5], [1, 5]])
    messages = np.array([[0, 0], [1, PAD_TOKEN], [0, 1]])
    # Token 0: 3 occurrences, 2 with value 0. Token 1: 2 occurrences, both with value 5.
    assert measures.groundedness(messages, referents, 2) == pytest.approx((2 / 3 + 1) / 2)
    # With vocabulary=3, the unused token 2 scores 0.
    assert measures.groundedness(messages, referents, 3) == pytest.approx((2 / 3 + 1 + 0) / 3)


def test_perfect_code_scores_one_on_multitask_and_five_eighths_on_baseline():
    assert compute_groundedness(MULTITASK, measures.perfect_code(MULTITASK)) == 1
    # Each token occurs 8 times: 4 for its shape, and 4 for its colour, of which 1 also has that shape.
    assert compute_groundedness(BASELINE, measures.perfect_code(BASELINE)) == 5 / 8


def test_token_sent_for_every_referent_has_groundedness_one_quarter():
    assert measures.groundedness(np.zeros((16, 2), int), BASELINE.case_referent, 1) == 0.25


@HYPOTHESIS_SETTINGS
@given(st.integers(0, 10**6), st.sampled_from([BASELINE, MULTITASK]))
def test_random_code_is_unambiguous_and_its_groundedness_matches_a_reference_loop(seed, game):
    messages = measures.random_code(game, np.random.default_rng(seed))
    assert len({tuple(message) for message in messages}) == len(game.goals)
    total = 0
    for token in range(game.vocabulary):
        referents = [game.cases[case][0] for case, _ in np.argwhere(messages == token)]
        total += max(sum(value in referent for referent in referents) for value in range(8)) / len(referents)
    assert compute_groundedness(game, messages) == pytest.approx(total / game.vocabulary)


def test_chance_matches_an_independent_implementation():
    assert measures.chance(BASELINE) == pytest.approx(0.466, abs=0.005)
    assert measures.chance(MULTITASK) == pytest.approx(0.639, abs=0.005)


def test_compositional_message_has_both_value_tokens_in_either_order():
    messages = measures.perfect_code(MULTITASK)
    messages[32] = messages[32, ::-1]
    messages[33] = (0, 6)
    assert measures.is_compositional_message(MULTITASK, messages)[32:].tolist() == [True, False] + [True] * 14


def test_held_out_pairs_are_measured_in_separate_columns():
    game = studies.ALL_GAMES["held_out"]
    guesses = game.case_goal.copy()
    guesses[PAIR_CASE] = CIRCLE_GOAL  # partial credit does not count as correct
    transcript = Transcript(game, np.array([1]), measures.perfect_code(game)[None, None], guesses[None, None])
    row = studies.measure({("held_out", "q"): transcript}).iloc[0]
    assert (row.accuracy, row.held_out_accuracy, row.held_out_own_words) == (1, 0.75, 1)


# Update rules


@pytest.mark.parametrize(("learner", "target"), [(QLearning, 0.745), (MonteCarloQLearning, 0.25)])
def test_q_update_moves_only_the_selected_entries_towards_their_targets(learner, target):
    agents = create_agents(learner)
    tables = [
        table.entries[0] for table in (agents.first_token_table, agents.second_token_table, agents.listener_table)
    ]
    first, second, listener = tables
    for table in tables:
        table[np.isfinite(table)] = 0.5
    first[PAIR_GOAL, 2], second[PAIR_GOAL * 8 + 2, 5], listener[8 + 2 * 8 + 5, BLUE_GOAL] = 0.9, 0.8, 0.6
    expected = [table.copy() for table in tables]
    agents.update_tables(agents.play_episode(PAIR_CASE, create_noise(0.5, 0.5, 0.5)))
    # Message (2, 5), guess 'blue', reward 0.25.
    expected[0][PAIR_GOAL, 2] = 0.9 + 0.1 * (target - 0.9)
    expected[1][PAIR_GOAL * 8 + 2, 5] = 0.745
    expected[2][8 + 2 * 8 + 5, BLUE_GOAL] = 0.565
    for table, expected_table in zip(tables, expected, strict=True):
        np.testing.assert_allclose(table, expected_table)


def test_q_exploration_is_uniform_over_valid_actions_and_epsilon_decays():
    agents = create_agents(QLearning)
    scores, uniform_grid = np.tile([0.1, -np.inf, 0.9], (200, 1)), (np.arange(200) + 0.5) / 200
    assert np.bincount(agents.sample_training_actions(scores, uniform_grid)).tolist() == [10, 0, 190]
    agents.progress = 0.5
    assert np.bincount(agents.sample_training_actions(scores, uniform_grid)).tolist() == [5, 0, 195]


def test_reinforce_update_raises_the_selected_logits_by_the_learning_rate():
    agents = create_agents(Reinforce)
    agents.update_tables(agents.play_episode(PAIR_CASE, create_noise(2.5 / 8, 4.5 / 7, (PAIR_GOAL + 0.5) / 24)))
    # Message (2, 5), reward 1. The logits start equal, and the selected one ends 0.3 above the others.
    assert agents.first_token_table.entries[0, PAIR_GOAL, 2] == pytest.approx(exp(0.3) / (exp(0.3) + 7))
    assert agents.second_token_table.entries[0, PAIR_GOAL * 8 + 2, 5] == pytest.approx(exp(0.3) / (exp(0.3) + 6))
    assert agents.listener_table.entries[0, 8 + 2 * 8 + 5, PAIR_GOAL] == pytest.approx(exp(0.3) / (exp(0.3) + 23))


def create_agents_with_fixed_listener(learner):
    """The listener decodes token 0 as 'circle', 1 as 'blue', 2 as 'blue circle', and the others as 'square'."""
    agents = create_agents(learner)
    token_goals = [CIRCLE_GOAL, BLUE_GOAL, PAIR_GOAL] + [MULTITASK.goals.index((1,))] * 5
    agents.listener_table.entries[0, :8] = np.eye(24)[token_goals]
    return agents


def test_pragmatic_update_uses_the_utility_weighted_policy():
    agents = create_agents_with_fixed_listener(PragmaticReinforce)
    agents.update_tables(agents.play_episode(PAIR_CASE, create_noise(0.1, 0.1, (PAIR_GOAL + 0.5) / 24)))
    # Message (0, 1), reward 1. Tokens 0, 1 and 2 have expected utilities 1/4, 1/4 and 1, so their probabilities are
    # 1/6, 1/6 and 2/3 at the first position, and 0, 1/5 and 4/5 at the second.
    first_logits = 0.3 * np.array([1 - 1 / 6, -1 / 6, -2 / 3, 0, 0, 0, 0, 0])
    second_logits = 0.3 * np.array([-np.inf, 1 - 1 / 5, -4 / 5, 0, 0, 0, 0, 0])
    np.testing.assert_allclose(agents.first_token_table.entries[0, PAIR_GOAL], compute_softmax(first_logits), atol=1e-7)
    np.testing.assert_allclose(
        agents.second_token_table.entries[0, PAIR_GOAL * 8], compute_softmax(second_logits), atol=1e-7
    )


def test_prefix_reinforce_weights_the_second_token_given_the_first():
    for learner, expected in ((PragmaticReinforce, 0), (PrefixReinforce, 6)):
        agents = create_agents_with_fixed_listener(learner)
        agents.listener_table.entries[0, 8 + 2 * 8 + 6] = np.eye(24)[PAIR_GOAL]
        episode = agents.play_episode(PAIR_CASE)
        assert (episode.first_token.action[0], episode.second_token.action[0]) == (2, expected)


@pytest.mark.parametrize("learner", LEARNERS.values())
def test_one_token_episode_updates_the_first_token_table_but_not_the_second(learner):
    agents = create_agents(learner)
    first_before, second_before = agents.first_token_table.entries.copy(), agents.second_token_table.entries.copy()
    agents.update_tables(agents.play_episode(SHAPE_CASE, create_noise(0.5, 0.5, 0.001)))
    assert not np.allclose(agents.first_token_table.entries, first_before, rtol=1e-9)
    np.testing.assert_allclose(agents.second_token_table.entries, second_before)


# Training


@settings(HYPOTHESIS_SETTINGS, max_examples=8)
@given(st.integers(0, 10**6), st.sampled_from(list(studies.ALL_LEARNERS.values())), st.integers(1, 5))
def test_messages_are_valid_and_independent_of_the_run_count(seed, learner, episodes):
    one_run, three_runs = (train(MULTITASK, learner, runs, episodes, seed) for runs in (1, 3))
    assert (one_run.messages[:, 0] == three_runs.messages[:, 0]).all()
    assert (one_run.guesses[:, 0] == three_runs.guesses[:, 0]).all()
    assert ((three_runs.messages[..., 1] != PAD_TOKEN) == MULTITASK.case_is_pair).all()
    assert (three_runs.messages[..., 0] != three_runs.messages[..., 1]).all()


def test_train_all_depends_on_seed_but_not_on_jobs():
    serial, parallel, other_seed = (
        studies.train_all(studies.CELLS[:2], 2, 50, seed, jobs) for seed, jobs in ((0, 1), (0, 2), (1, 1))
    )
    assert all((serial[name] == parallel[name]).all() for name in serial)
    assert (serial["baseline/q/messages"] != other_seed["baseline/q/messages"]).any()


def test_pragmatic_reinforce_reaches_high_groundedness_and_plain_reinforce_does_not():
    plain, pragmatic = (train(MULTITASK, learner, 10, 8000) for learner in (Reinforce, PragmaticReinforce))
    assert compute_groundedness(MULTITASK, pragmatic.messages[-1]).mean() > 0.95
    assert compute_groundedness(MULTITASK, plain.messages[-1]).mean() < 0.75
    assert measures.is_correct_guess(MULTITASK, pragmatic.guesses[-1]).mean() > 0.9


def test_tabular_modules_import_neither_torch_nor_other_subpackages():
    code = "import sys, refgame_lib.emergent.studies; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "torch" not in modules
    assert all(
        name.startswith(("refgame_lib.emergent", "refgame_lib.runtime"))
        for name in modules
        if name.startswith("refgame_lib.")
    )


# Tables, figures and the widget


@pytest.fixture(scope="module")
def trained():
    return studies.transcripts(studies.CELLS, studies.train_all(studies.CELLS, runs=2, episodes=3))


def test_results_table_averages_the_last_checkpoint_and_lists_the_published_value(trained):
    scores = studies.measure(trained)
    assert len(studies.final(scores)) == 8 * 2
    row = studies.results_table(scores).loc["multitask", "pragmatic"]
    assert row.slides == 0.874
    final_messages = trained["multitask", "pragmatic"].messages[-1]
    assert row.groundedness == pytest.approx(compute_groundedness(MULTITASK, final_messages).mean())


def test_exchange_figure_shows_the_message_and_utility_of_each_task():
    transcript = Transcript(
        MULTITASK, np.array([1]), measures.perfect_code(MULTITASK)[None, None], np.full((1, 1, 48), CIRCLE_GOAL)
    )
    texts = [text.get_text() for text in plots.exchange(transcript, 0, BLUE_CIRCLE).axes[0].texts]
    assert texts[6:] == ["shape", "t0", "1", "colour", "t4", "0", "both", "t0 t4", "0.25"]


def test_explorer_updates_the_image_when_the_referent_changes(trained):
    controls, image_box = widget.explorer(trained).children
    initial_png = bytes(image_box.children[0].value)
    controls.children[2].value = REFERENTS[5]
    assert initial_png.startswith(b"\x89PNG") and bytes(image_box.children[0].value) != initial_png
