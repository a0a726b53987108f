"""Slates on the simulated and the replay envs, against enumeration of small cases."""

import itertools
import math
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import ndtr
from support.episodes import make_small_env
from support.worlds import make_env, make_random_world

from social_rec_env import (
    CandidateFeatures,
    DiscreteAction,
    LastActionAndTime,
    RidgeEstimate,
    SocialRecVectorEnv,
    Task,
    briefing,
)
from social_rec_env.data import read_likes
from social_rec_env.envs.yardsticks import SingleItem, played_out
from social_rec_env.simulation import RatingResponseModel
from social_rec_env.simulation.click_models import make_click_model

PROBABILITIES = [0.4, 0.9, 0.2]  # The second position is the most examined.
CLICKS = {"slate_size": 3, "feedback": "click", "click_threshold": 0.2}
TASKS = {
    "rating": {"slate_size": 3},
    "independent": CLICKS,
    "cascade": CLICKS | {"click_model": "cascade"},
    "position": CLICKS | {"click_model": "position", "examination_probabilities": PROBABILITIES},
}
each_task = pytest.mark.parametrize("name", TASKS)


def compute_position_rewards(name, responses, slate):
    """Return each position's expected response, given those to all offered items."""
    rewards, examination_probability = [], 1.0
    for position, index in enumerate(slate):
        response = 0.0 if index in slate[:position] else responses[index]
        if name == "position":
            examination_probability = PROBABILITIES[position]
        rewards.append(examination_probability * response)
        if name == "cascade":
            examination_probability *= 1 - response
    return rewards


def compute_offered_responses(env, name, rating_function="linear"):
    """Return the next step's (k, c) expected responses to single items."""
    base_env = env.unwrapped
    users, candidates = base_env.request
    ratings = base_env.profiles[users] @ base_env.world.catalog.items.T
    ratings = ratings**2 if rating_function == "quadratic" else ratings
    if candidates is not None:
        ratings = np.take_along_axis(ratings, candidates, 1)
    return ratings if name == "rating" else ndtr((ratings - 0.2) / base_env.world.noise_std)


def assert_step_matches_enumeration(env, name, offered_responses):
    action = env.action_space.sample()
    observation, reward, _, _, info = env.step(action)
    expected, optimal, random = [], [], []
    for responses, slate in zip(offered_responses, action.reshape(-1, 3).tolist(), strict=True):
        rewards = {
            other: sum(compute_position_rewards(name, responses, other))
            for other in itertools.product(range(len(responses)), repeat=3)
        }
        expected.append(rewards[tuple(slate)])
        optimal.append(max(rewards.values()))
        random.append(np.mean([rewards[other] for other in rewards if len(set(other)) == 3]))
    outcome, regrets = env.unwrapped.outcome, np.subtract(optimal, expected)
    assert info == pytest.approx({"expected_reward": sum(expected), "regret": regrets.sum()})
    assert outcome.random_reward == pytest.approx(sum(random))
    assert_allclose(outcome.user_regrets, regrets, atol=1e-12)
    assert env.observation_space.contains(observation)
    assert reward == pytest.approx(env.unwrapped.task.ratings(observation).sum())


@each_task
@pytest.mark.parametrize(
    "keywords",
    [
        {},
        {"arrivals": 1, "drift": 0.3},
        {"arrivals": 2, "pull": 0.3},
        {"arrivals": 2, "candidates": 4, "rating_function": "quadratic"},
        {"candidates": 3},
    ],
)
def test_expected_optimal_and_random_rewards_match_enumeration(name, keywords):
    env = make_env(make_random_world(0, n=3, n_items=5), **TASKS[name], **keywords)
    env.reset(seed=0)
    env.action_space.seed(0)
    for _ in range(6):
        responses = compute_offered_responses(env, name, keywords.get("rating_function"))
        assert_step_matches_enumeration(env, name, responses)


@pytest.mark.parametrize("name", ["independent", "cascade", "position"])
def test_replay_rewards_match_enumeration(name):
    likes = read_likes([(user, item) for user in range(8) for item in range(user + 1)])
    keywords = {key: TASKS[name][key] for key in TASKS[name].keys() - CLICKS.keys()}
    env = gym.make("SocialRecLikes-v1", likes=likes, candidates=4, slate_size=3, **keywords)
    check_env(env.unwrapped, skip_render_check=True)
    env.reset(seed=0)
    env.action_space.seed(0)
    liked = env.unwrapped.likes.liked.toarray().astype(float)
    for _ in range(15):
        users, candidates = env.unwrapped.request
        assert_step_matches_enumeration(env, name, liked[users[:, None], candidates])


@each_task
def test_sampled_responses_match_their_expectation_at_each_position(name):
    world = make_random_world(2, n=20, n_items=5, start="steady", noise_std=1.0)
    env = make_env(world, 300, **TASKS[name])
    env.reset(seed=0)
    slates = np.random.default_rng(0).integers(5, size=(20, 3))
    rows = zip(compute_offered_responses(env, name), slates.tolist(), strict=True)
    expected = np.array([compute_position_rewards(name, *row) for row in rows])
    samples = np.array([env.step(slates.ravel())[0] for _ in range(300)]).reshape(300, 20, 3)
    assert not samples[:, expected == 0].any() and (expected == 0).any()
    errors = (samples - expected).reshape(-1, 3)
    assert (abs(errors.mean(axis=0)) < 3.5 * errors.std(axis=0) / len(errors) ** 0.5).all()
    assert (samples.sum(axis=2).max() == 1) == (name == "cascade")


@given(st.integers(1, 1000), st.floats(0, 1))
def test_random_cascade_reward_matches_the_hypergeometric_formula(slate_size, fraction):
    task = Task(feedback="click", slate_size=slate_size, click_model="cascade")
    count, liked_count = 1200, int(10 * fraction)
    rewards = make_click_model(task, 1, None).compute_random_rewards(
        1.0 * (np.arange(count) * 7 % count < liked_count)
    )
    miss_probability = math.comb(count - liked_count, slate_size) / math.comb(count, slate_size)
    assert rewards == pytest.approx(1 - miss_probability, abs=1e-10)


@pytest.mark.parametrize("click_model", ["independent", "cascade", "position"])
def test_slate_of_one_item_equals_the_single_item_task(click_model):
    task = {"arrivals": 2, "candidates": 4, "feedback": "click"}
    envs = make_small_env(**task), make_small_env(**task, slate_size=1, click_model=click_model)
    np.testing.assert_equal(*(env.reset(seed=0) for env in envs))
    for _ in range(20):
        action = envs[0].action_space.sample()
        expected, actual = (env.step(action) for env in envs)
        np.testing.assert_equal(actual[:4], expected[:4])
        assert actual[4] == pytest.approx(expected[4])


def test_examination_does_not_depend_on_earlier_actions_and_survives_pickling():
    envs = [make_small_env(**TASKS["position"]) for _ in range(2)]
    for seed, env in enumerate(envs):
        env.reset(seed=0)
        env.action_space.seed(seed)
        for _ in range(3):
            env.step(env.action_space.sample())
    envs[0] = pickle.loads(pickle.dumps(envs[0]))
    for _ in range(5):
        action = envs[0].action_space.sample()
        np.testing.assert_equal(*(env.step(action) for env in envs))


def test_feedback_has_only_the_positions_that_may_have_been_examined():
    env = make_small_env(arrivals=2, **TASKS["cascade"] | {"slate_size": 4})
    env.reset(seed=0)
    task, request, catalog = env.unwrapped.task, env.unwrapped.request, briefing(env).catalog
    action, clicks = [5, 5, 6, 7, 1, 2, 1, 5], np.array([0, 0, 1, 0, 0, 0, 0, 0.0])
    feedback = task.make_feedback(action, clicks, request, catalog)
    assert_array_equal(feedback.users, request.users[[0, 0, 1, 1, 1]])
    assert_array_equal(feedback.items, [5, 6, 1, 2, 5])
    assert_array_equal(feedback.positions, [0, 2, 0, 1, 3])
    assert_array_equal(feedback.values, [0, 1, 0, 0, 0])
    for _ in range(10):
        request = env.unwrapped.request
        clicks = task.ratings(env.step(action)[0])
        np.testing.assert_equal(
            task.select_examined_rows(env.unwrapped.outcome.feedback),
            task.make_feedback(action, clicks, request, catalog),
        )


@pytest.mark.parametrize("name", ["rating", "cascade", "position"])
def test_pull_moves_users_toward_the_mean_of_their_rated_or_clicked_items(name):
    world = make_random_world(0, n=4, alpha=0.0, pull=1.0, start="inherent")
    env, items = make_env(world, **TASKS[name]), world.catalog.items
    env.reset(seed=0)
    for _ in range(8):
        expected = world.influence @ env.unwrapped.profiles
        responses = env.step([1, 2, 1] * 4)[0].reshape(4, 3)
        for user in np.flatnonzero(responses.any(axis=1)):
            expected[user] = items[[1, 2]][responses[user, :2] != 0].mean(axis=0)
        assert_allclose(env.unwrapped.profiles, expected, atol=1e-12)


def test_custom_dynamics_receive_the_positions():
    received = []

    def keep_profiles(state, rng):
        received.append(state.feedback.positions.tolist())
        return state.profiles

    env = make_small_env(arrivals=1, slate_size=3, dynamics=keep_profiles)
    env.reset(seed=0)
    env.step([4, 4, 2])
    assert received == [[0, -1, 2]]


class JointResponseModel(RatingResponseModel):
    def sample_outcome(self, *arguments):
        return super().sample_outcome(*arguments)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"slate_size": 4, "candidates": 3}, "slate_size .* candidates=3, got 4"),
        ({"slate_size": 21}, "slate_size .* n_items=20, got 21"),
        ({"slate_size": 0}, "slate_size .* got 0"),
        ({"slate_size": 2, "catalog": "ball"}, "slate_size=2 .* finite catalog, got Ball"),
        ({"slate_size": 2, "feedback": JointResponseModel}, "slate_size=2 .*JointResponseModel"),
        ({"slate_size": 2, "click_model": "cascade"}, "'cascade' requires feedback='click'"),
        ({"feedback": "click", "click_model": "cascade"}, "slate_size=None"),
        (CLICKS | {"click_model": "cascad"}, "click_model 'cascad'"),
        (CLICKS | {"examination_probabilities": [1, 1, 1]}, r"\[1, 1, 1\] requires click_model"),
        *(
            (TASKS["position"] | {"examination_probabilities": values}, f"examination_.*{text}")
            for values, text in [
                ([1, 0.5], r"slate_size=3 .*\[1.0, 0.5\]"),
                ([1, 1.5, 0], "1.5"),
                ([1, -0.1, 0], "-0.1"),
                ([0, 0, 0], "not all 0"),
                ([1, np.nan, 0], "nan"),
            ]
        ),
    ],
)
def test_invalid_keywords_are_rejected(keywords, message):
    with pytest.raises(ValueError, match=message):
        make_small_env(**keywords)


def test_invalid_action_is_rejected_and_single_item_policies_are_undefined():
    env = make_small_env(slate_size=2)
    env.reset(seed=0)
    with pytest.raises(ValueError, match=r"\(20,\), which is slate_size=2 .* got \(10,\)"):
        env.step([0] * 10)
    with pytest.raises(ValueError, match="slate_size=2"):
        played_out(env, 3)
    assert SingleItem(env).regret() is None


@pytest.mark.parametrize("name", ["cascade", "position"])
def test_observation_wrappers_use_the_examined_positions(name):
    env = RidgeEstimate(LastActionAndTime(make_small_env(**TASKS[name])))
    items, weights = env.unwrapped.world.catalog.items, np.ones(3)
    grams, moments = np.tile(np.eye(5), (10, 1, 1)), np.zeros((10, 5))
    env.reset(seed=0)
    env.action_space.seed(0)
    for _ in range(6):
        slates = env.action_space.sample().reshape(10, 3)
        observation = env.step(slates.ravel())[0]
        for user, clicks in enumerate(observation[:30].reshape(10, 3)):
            for position, item in enumerate(slates[user]):
                is_repeat = item in slates[user, :position]
                if is_repeat or (name == "cascade" and clicks[:position].any()):
                    continue
                vector = (PROBABILITIES if name == "position" else weights)[position] * items[item]
                grams[user] += np.outer(vector, vector)
                moments[user] += clicks[position] * vector
    assert_allclose(observation[30:180], items[slates].ravel(), rtol=1e-6)
    assert_allclose(
        observation[181:], np.linalg.solve(grams, moments[..., None]).ravel(), atol=1e-6
    )


def test_discrete_action_and_candidate_features():
    env, reference_env = (make_small_env(arrivals=1, candidates=4) for _ in range(2))
    env = DiscreteAction(CandidateFeatures(env))
    assert env.action_space == gym.spaces.Discrete(4)
    env.reset(seed=0)
    reference_env.reset(seed=0)
    observation, *results = env.step(3)
    assert tuple(results) == reference_env.step([3])[1:]
    expected = env.unwrapped.world.catalog.items[observation["candidates"]]
    assert_allclose(observation["candidate_features"], expected.ravel(), rtol=1e-6)
    assert gym.make(env.spec).action_space == env.action_space
    with pytest.raises(ValueError, match=r"shape \(\), got \(2,\)"):
        env.step([1, 2])


@pytest.mark.parametrize("make", [gym.make, SocialRecVectorEnv])
def test_wrappers_reject_unsupported_tasks(make):
    with pytest.raises(ValueError, match=r"slate_size.* shape \(5,\)"):
        DiscreteAction(make("SocialRecSlate-v0"))
    with pytest.raises(ValueError, match="candidates=None"):
        CandidateFeatures(make("SocialRecSmall-v0"))
