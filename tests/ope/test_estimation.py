"""The estimators, against Open Bandit Pipeline's values and against exact expectations."""

import itertools
import json
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from social_rec_env.ope import (
    InteractionLog,
    LoggedActionProbabilities,
    UnreliableEstimateWarning,
    compute_uniform_probabilities,
    estimate_policy_value,
    fit_reward_model,
)
from social_rec_env.ope import estimators as formulas
from social_rec_env.ope.policies import compute_action_probabilities

CASES = json.loads((Path(__file__).parent / "ope_cases.json").read_text())

pytestmark = pytest.mark.filterwarnings("ignore::social_rec_env.ope.UnreliableEstimateWarning")


def make_log(row_count=200, n_items=4, **changes):
    rng = np.random.default_rng(0)
    columns = {
        "users": np.arange(row_count) % 7,
        "actions": rng.integers(n_items, size=row_count),
        "rewards": rng.standard_normal(row_count),
        "propensities": np.full(row_count, 1 / n_items),
    }
    return InteractionLog(n_items=n_items, **columns | changes)


def test_single_item_values_equal_open_bandit_pipelines():
    case = CASES["single_item"]
    log = make_log(30, **{name: case[name] for name in ("actions", "rewards", "propensities")})
    frame = estimate_policy_value(
        log, case["target_probabilities"], predicted_rewards=case["predicted_rewards"]
    )
    assert frame.value.to_dict() == pytest.approx(case["expected"], abs=1e-9)
    weights = np.array(case["target_probabilities"])[range(30), log.actions] / log.propensities
    assert_allclose(frame.effective_sample_size["dr"], weights.sum() ** 2 / (weights**2).sum())
    assert frame.loc["dm"].isna().tolist() == [False, True, True, True]


def test_slate_values_equal_open_bandit_pipelines():
    case = CASES["slate"]
    log = make_log(
        20,
        actions=np.tile([0, 1, 2], (20, 1)),
        rewards=case["rewards"],
        propensities=case["propensities_given_prefix"],
    )
    policy = LoggedActionProbabilities(case["target_probabilities_given_prefix"])
    frame = estimate_policy_value(log, policy, estimators=["ips", "rips"])
    assert frame.value.to_dict() == pytest.approx(case["expected"], abs=1e-9)


@given(st.integers(0, 1000), st.integers(1, 4))
def test_slate_probabilities_match_sequential_renormalization(seed, slate_size):
    probabilities = np.random.default_rng(seed).dirichlet(np.ones(4))
    slates = np.array(list(itertools.permutations(range(4), slate_size)))
    actual = compute_action_probabilities(np.tile(probabilities, (len(slates), 1)), slates)
    expected = [
        [probabilities[a] / np.delete(probabilities, slate[:j]).sum() for j, a in enumerate(slate)]
        for slate in slates
    ]
    assert_allclose(actual, expected)
    assert_allclose(actual.prod(axis=1).sum(), 1)


def test_slate_probabilities_of_a_peaked_policy_keep_their_precision():
    actual = compute_action_probabilities(np.array([[1, 3e-30, 1e-30]]), np.array([[0, 1]]))
    assert_allclose(actual, [[1, 0.75]])


def test_estimates_are_unbiased_and_intervals_cover_with_rare_clicks():
    """The target prefers items that the log explores rarely, where a normal interval fails."""
    rng, row_count = np.random.default_rng(0), 2000
    click_rates = np.r_[0.05, np.linspace(0.005, 0.03, 24)]
    logging, target = np.r_[0.904, np.full(24, 0.004)], np.arange(25) / 300
    true_value, predictions = target @ click_rates, 0.5 * click_rates
    estimates = []
    for _ in range(400):
        actions = rng.choice(25, row_count, p=logging)
        weights = (target / logging)[actions]
        clicks = (rng.random(row_count) < click_rates[actions]).astype(float)
        model_values = np.full(row_count, target @ predictions)
        estimates.append(
            [
                formulas.estimate_ips(weights, clicks),
                formulas.estimate_snips(weights, clicks),
                formulas.estimate_dr(weights, clicks - predictions[actions], model_values),
            ]
        )
    values, lows, highs, _ = np.transpose(estimates, (2, 0, 1))
    assert (np.abs(values.mean(axis=0) - true_value) < 3 * values.std(axis=0) / 20).all()
    coverage = np.mean((lows <= true_value) & (true_value <= highs), axis=0)
    assert ((coverage >= 0.9) & (coverage <= 0.98)).all(), coverage


def test_a_function_is_evaluated_in_blocks_and_equals_its_array():
    log = make_log(4000, n_items=1000)

    def compute_probabilities(users, candidates):
        return (candidates % 2 == users[:, None] % 2) / 500

    tracemalloc.start()
    frame = estimate_policy_value(log, compute_probabilities, predicted_rewards=lambda _, c: c % 3)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 4000 * 1000 * 8 / 4
    candidates = log.get_candidates()
    expected = estimate_policy_value(
        log, compute_probabilities(log.users, candidates), predicted_rewards=candidates % 3
    )
    assert_allclose(frame, expected)


def test_no_row_influences_its_own_prediction():
    log = make_log(50)
    changed_log = make_log(50, rewards=log.rewards + 100 * (np.arange(50) == 9))
    predictions, changed_predictions = (
        fit_reward_model(each).evaluate_rows(slice(None), log.users, log.get_candidates())
        for each in (log, changed_log)
    )
    is_changed = (predictions != changed_predictions).any(axis=1)
    assert is_changed.sum() == 25
    assert not is_changed[9]


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (0.5, r"must sum to 1 in each row, got 1.25 \(rows 17000, 17002\)"),
        (-0.25, r"at least 0, got -0.25 \(rows 17000, 17002\)"),
        (np.nan, "at least 0, got nan"),
    ],
)
def test_invalid_probabilities_name_their_rows(value, message):
    probabilities = np.full((20_000, 4), 0.25)
    probabilities[[17_000, 17_002], 1] = value
    with pytest.raises(ValueError, match=message):
        estimate_policy_value(make_log(20_000), probabilities)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"policy": np.ones(200)}, r"in shape \(200, 4\), got shape \(200,\)"),
        ({"policy": lambda users, candidates: None}, "got None"),
        ({"estimators": ["rips"]}, "single items: 'rips'"),
        ({"predicted_rewards": np.full((200, 4), np.inf)}, "predicted_rewards must be finite"),
        ({"predicted_rewards": fit_reward_model(make_log())}, "another log"),
        ({"log": make_log(depends_on_actions=True)}, "long-term effect"),
    ],
)
def test_invalid_arguments_raise(keywords, message):
    with pytest.raises(ValueError, match=message):
        estimate_policy_value(
            **{"log": make_log(), "policy": compute_uniform_probabilities} | keywords
        )


@pytest.mark.parametrize("value", [0, 1.5, -0.1, np.nan])
def test_invalid_propensities_name_their_rows(value):
    with pytest.raises(ValueError, match=rf"in \(0, 1\], got {value}.* \(row 1\)"):
        make_log(3, propensities=[0.5, value, 1])


def test_a_deterministic_log_supports_only_its_own_policy():
    log = make_log(propensities=np.ones(200))
    with pytest.raises(ValueError, match=r"deterministic .* \(rows 0, 1, 2, 3, 4, \.\.\.\)"):
        estimate_policy_value(log, compute_uniform_probabilities)
    frame = estimate_policy_value(log, np.eye(4)[log.actions], estimators="ips")
    assert_allclose(frame.value, log.rewards.mean())


def test_partial_support_and_few_matches_warn():
    log = make_log(actions=np.arange(200) % 2, propensities=np.full(200, 0.5))
    with pytest.warns(UnreliableEstimateWarning, match="mean importance weight is 0.5 "):
        estimate_policy_value(log, compute_uniform_probabilities)
    with pytest.warns(UnreliableEstimateWarning, match="effective sample size is 0 "):
        frame = estimate_policy_value(log, np.eye(4)[np.full(200, 3)])
    assert frame.ci_low.isna().all()
