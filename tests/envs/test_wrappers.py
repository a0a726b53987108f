import pickle

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.worlds import sample_action

from social_rec_env import (
    LastActionAndTime,
    RidgeEstimate,
    ShiftPenalty,
    SocialRecVectorEnv,
    TrueProfiles,
    shift,
)
from social_rec_env.envs.wrappers import WRAPPERS

ENV_ID = "SocialRecSmall-v0"


@pytest.mark.parametrize("catalog", ["finite", "ball"])
def test_wrappers_append_the_last_items_the_time_and_the_profiles(catalog):
    env = TrueProfiles(LastActionAndTime(gym.make(ENV_ID, catalog=catalog)))
    env = gym.make(env.spec)
    observation, _ = env.reset(seed=0)
    assert not observation[:61].any()
    action = env.action_space.sample()
    observation, reward, *_ = env.step(action)
    assert env.observation_space.contains(observation)
    items = env.unwrapped.world.catalog.vectors(action)
    assert observation[:10].sum() == pytest.approx(reward, abs=1e-5)
    assert_allclose(
        observation[10:], [*items.ravel(), 0.01, *env.unwrapped.profiles.ravel()], rtol=1e-6
    )


def test_last_items_are_those_after_an_inner_action_wrapper():
    env = gym.make(ENV_ID, catalog="box")
    env = LastActionAndTime(gym.wrappers.RescaleAction(env, np.float32(0), np.float32(1)))
    env.reset(seed=0)
    assert_allclose(env.step(np.full(50, 0.25, np.float32))[0][10:60], -0.5)


@pytest.mark.parametrize("task", [{}, {"arrivals": 3}, {"arrivals": 2, "candidates": 4}])
def test_ridge_estimate_matches_per_user_regression(task):
    env = gym.make(RidgeEstimate(gym.make(ENV_ID, **task), ridge=0.3).spec)
    rng, items = np.random.default_rng(0), env.unwrapped.world.catalog.items
    for episode in range(2):
        env.reset(seed=episode)
        grams, moments = np.tile(0.3 * np.eye(5), (10, 1, 1)), np.zeros((10, 5, 1))
        for _ in range(12):
            observation = env.step(sample_action(env, rng))[0]
            feedback = env.unwrapped.outcome.feedback
            rows = zip(feedback.users, feedback.vectors, feedback.values, strict=True)
            for user, vector, value in rows:
                grams[user] += np.outer(vector, vector)
                moments[user, :, 0] += value * vector
        assert env.observation_space.contains(observation)
        estimates = np.linalg.solve(grams, moments)[observation["users"] if task else slice(None)]
        actual = observation["estimates"] if task else observation[10:]
        assert_allclose(actual, estimates.ravel(), atol=1e-6)
        if "candidates" in task:
            ratings = items[observation["candidates"]] @ estimates
            assert_allclose(observation["estimates_ratings"], ratings.ravel(), atol=1e-5)


def test_features_are_added_as_keys_of_a_dict_observation():
    env = TrueProfiles(LastActionAndTime(gym.make(ENV_ID, arrivals=2, candidates=3)))
    reset_observation, _ = env.reset(seed=0)
    step_observation, _, _, _, info = env.step([0, 2])
    assert reset_observation["true_profiles_ratings"][[0, 5]].sum() == pytest.approx(
        info["expected_reward"]
    )
    items = env.unwrapped.world.catalog.items[reset_observation["candidates"][[0, 1], [0, 2]]]
    assert_allclose(step_observation["last_items"], items.ravel(), rtol=1e-6)
    assert_allclose(
        step_observation["true_profiles"],
        env.unwrapped.profiles[step_observation["users"]].ravel(),
        1e-6,
    )


def test_shift_penalty_sums_over_users():
    reference_env = gym.make(ENV_ID, pull=0.2)
    env = gym.make(ShiftPenalty(gym.make(ENV_ID, pull=0.2), weight=0.5).spec)
    reference_env.reset(seed=0)
    env.reset(seed=0)
    for _ in range(3):
        unpenalized, penalized = reference_env.step([0] * 10), env.step([0] * 10)
        assert unpenalized[1] - penalized[1] == pytest.approx(0.5 * 10 * shift(reference_env))
        assert unpenalized[4] == penalized[4]
    assert shift(reference_env) > 0.1


@pytest.mark.parametrize("name", WRAPPERS)
@pytest.mark.parametrize("make", [gym.make, SocialRecVectorEnv])
def test_wrapped_envs_pickle_mid_episode(name, make):
    env = WRAPPERS[name](make(ENV_ID, pull=0.1, arrivals=1, candidates=3))
    env.reset(seed=0)
    env.step(action := env.action_space.sample())
    restored = pickle.loads(pickle.dumps(env))
    np.testing.assert_equal(restored.step(action), env.step(action))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: RidgeEstimate(gym.make(ENV_ID), ridge=0), "ridge .* 0$"),
        (
            lambda: RidgeEstimate(gym.wrappers.NormalizeObservation(gym.make(ENV_ID))),
            "got NormalizeObservation",
        ),
        (lambda: RidgeEstimate(gym.make(ENV_ID, n_features=10_000)), "limit"),
        (lambda: ShiftPenalty(gym.make(ENV_ID), weight=-1), "weight .* -1"),
        (lambda: TrueProfiles(gym.make_vec(ENV_ID, 2)), r"wrappers=\["),
    ],
)
def test_invalid_wrapper_arguments_raise(make, message):
    with pytest.raises(ValueError, match=message):
        make()
