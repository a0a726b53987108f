"""Logs and true values from the envs."""

import itertools
from collections import Counter

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from support.episodes import build_agent, make_small_env

from social_rec_agents import PolicyAgent
from social_rec_env import briefing, ope
from social_rec_env.bench import run_episode
from social_rec_env.data import read_likes
from social_rec_env.ope.collection import sample_actions

STREAM = {"start": "steady", "arrivals": 4, "candidates": 4}
CASCADE = STREAM | {"feedback": "click", "slate_size": 2, "click_model": "cascade"}


def make_replay_env(steps, **keywords):
    likes = [(user, (3 * user + offset) % 12) for user in range(8) for offset in range(4)]
    likes = read_likes(likes, [(user, (user + 1) % 8) for user in range(8)])
    return gym.make(
        "SocialRecLikes-v1", likes=likes, candidates=4, max_episode_steps=steps, **keywords
    )


def compute_softmax_probabilities(users, candidates):
    return softmax(np.sin(candidates + users[:, None]), axis=1)


@pytest.mark.parametrize("proposal", [[2], [2, 0, 3], [1, 1, 0]])
def test_propensities_are_the_frequencies_of_the_slates(proposal):
    rng, count = np.random.default_rng(0), 40_000
    actions, propensities = sample_actions(np.tile(proposal, (count, 1)), 4, 0.6, rng)
    slates = list(map(tuple, actions.tolist()))
    probabilities = dict(zip(slates, propensities.prod(axis=1), strict=True))
    assert probabilities.keys() == set(itertools.permutations(range(4), len(proposal)))
    assert_allclose(sum(probabilities.values()), 1)
    for slate, slate_count in Counter(slates).items():
        assert abs(slate_count - count * probabilities[slate]) < 4 * slate_count**0.5


@pytest.mark.parametrize(
    "make_env",
    [
        lambda: make_small_env(15, start="steady"),
        lambda: make_small_env(15, **CASCADE),
        lambda: make_small_env(15, **CASCADE | {"click_model": "position"}),
        lambda: make_replay_env(60),
    ],
    ids=["whole_catalog", "cascade", "position", "replay"],
)
def test_warm_start_from_a_saved_log_equals_playing_its_steps(make_env, tmp_path):
    env = make_env()
    played_agent, warm_agent = build_agent("auto", env), build_agent("auto", env)
    ope.collect_log(env, played_agent, seed=0, epsilon=0.3).save(tmp_path / "log.csv")
    warm_agent.observe_feedback(ope.read_log(tmp_path / "log.csv").feedback)
    pairs = np.arange(8), np.tile(np.arange(12), (8, 1))
    assert np.ptp(played_agent.predict_rewards(*pairs)) > 0.01
    assert_allclose(warm_agent.predict_rewards(*pairs), played_agent.predict_rewards(*pairs))
    assert_allclose(warm_agent.belief.covariances(), played_agent.belief.covariances(), atol=1e-9)


def test_a_log_without_exploration_is_the_agents_episode():
    env = make_small_env(10, **STREAM)
    log = ope.collect_log(env, build_agent("thompson", env), seed=3, epsilon=0)
    rewards = run_episode(env, build_agent("thompson", env), 3)["reward"]
    assert_allclose(log.rewards.reshape(10, 4).sum(axis=1), rewards, atol=1e-6)
    assert (log.propensities == 1).all()


@pytest.mark.parametrize(
    "make_env",
    [
        lambda: make_small_env(5, arrivals=4, candidates=4, feedback="click", drift=0.1),
        lambda: make_small_env(5, candidates=4, rating_function="tanh"),
        lambda: make_replay_env(20),
    ],
    ids=["drifting_clicks", "tanh", "replay"],
)
def test_true_value_is_the_mixture_of_the_constant_actions_values(make_env):
    env, probabilities = make_env(), np.array([0.1, 0.2, 0.3, 0.4])
    values = []
    for position in range(4):
        env.reset(seed=2)
        action = np.full(env.action_space.shape, position)
        rewards = [env.step(action)[-1]["expected_reward"] for _ in range(briefing(env).horizon)]
        values.append(np.mean(rewards[2:]) / len(action))
    value = ope.compute_true_policy_value(
        env, lambda users, _: np.tile(probabilities, (len(users), 1)), seed=2, first_step=2
    )
    assert_allclose(value, probabilities @ values)


def test_true_value_of_uniform_slates_is_randoms_expected_reward():
    env, rewards = make_small_env(20, **CASCADE), []
    env.reset(seed=1)
    for _ in range(20):
        env.step(np.tile([0, 1], 4))
        rewards.append(env.unwrapped.outcome.random_reward / 4)
    value = ope.compute_true_policy_value(env, ope.compute_uniform_probabilities, seed=1)
    assert_allclose(value, np.mean(rewards), atol=0.01)


@pytest.mark.parametrize("task", [{"candidates": 4}, CASCADE], ids=["changing_ratings", "slates"])
@pytest.mark.parametrize("policy_kind", ["function", "agent"])
def test_intervals_contain_the_true_value(task, policy_kind):
    env = make_small_env(100, **task | {"arrivals": 10})
    log = ope.collect_log(env, build_agent("popular", env), seed=0, epsilon=0.7)
    policy = compute_softmax_probabilities
    if policy_kind == "agent":
        policy = build_agent("regression", env)
        run_episode(env, policy, 1)  # It is now at its horizon.
    frame = ope.estimate_policy_value(log, policy).dropna()
    value = ope.compute_true_policy_value(env, policy, seed=0)
    assert ((frame.ci_low < value) & (value < frame.ci_high)).all()
    assert (frame.ci_high - frame.ci_low).min() < 0.2


def test_a_target_agent_is_unchanged_and_equals_its_greedy_probabilities():
    env = make_small_env(50, **STREAM)
    log = ope.collect_log(env, build_agent("random", env), seed=0, epsilon=1)
    agent = build_agent("regression", env)
    agent.observe_feedback(log[:40].feedback)
    rng_state, log = agent.rng.bit_generator.state, log[40:]
    greedy = np.eye(4)[agent.predict_rewards(log.users, log.candidates).argmax(axis=1)]
    frame = ope.estimate_policy_value(log, agent)
    assert_allclose(frame, ope.estimate_policy_value(log, greedy))
    assert (agent.step, agent.rng.bit_generator.state) == (0, rng_state)
    # The agent as a reward model explains more than the items' means do.
    log.briefing = None
    item_frame = ope.estimate_policy_value(log, agent)
    assert np.ptp(frame.loc["dr"][1:3]) < 0.9 * np.ptp(item_frame.loc["dr"][1:3])


def test_a_slate_that_ends_in_repeats_has_the_value_of_its_first_items():
    env = make_small_env(30, candidates=4, slate_size=3)
    log = ope.collect_log(env, build_agent("random", env), seed=0, epsilon=1)
    policy = PolicyAgent(None, policy=lambda _: np.tile([2, 2, 2], 10))
    expected = np.mean(4 * (log.actions[:, 0] == 2) * log.rewards[:, 0])
    assert_allclose(ope.estimate_policy_value(log, policy).value[["ips", "rips"]], expected)
    policy = PolicyAgent(None, policy=lambda _: np.tile([2, 2, 1], 10))
    with pytest.raises(ValueError, match="may follow a repeat"):
        ope.estimate_policy_value(log, policy)


def test_a_target_that_was_trained_on_the_log_warns():
    env = make_small_env(30)
    log = ope.collect_log(env, build_agent("random", env), seed=0, epsilon=1)
    is_logged = np.eye(20)[log.actions] * (log.rewards[:, None] > 0) + 1e-9
    with pytest.warns(ope.UnreliableEstimateWarning, match="trained on these rows"):
        ope.estimate_policy_value(log, is_logged / is_logged.sum(axis=1, keepdims=True))


def test_an_agent_of_another_world_is_rejected():
    env = make_small_env(3)
    log = ope.collect_log(env, build_agent("random", env), seed=0)
    other_agent = build_agent("popular", make_small_env(3, world_seed=1))
    with pytest.raises(ValueError, match="another catalog"):
        ope.estimate_policy_value(log, other_agent)
    with pytest.raises(ValueError, match="same world"):
        other_agent.observe_feedback(log.feedback)


@pytest.mark.parametrize(
    "keywords", [{"pull": 0.1}, {"dynamics": lambda state, rng: 0.9 * state.profiles}]
)
def test_dynamics_that_may_depend_on_the_actions_are_recorded(keywords):
    env = make_small_env(3, **keywords)
    log = ope.collect_log(env, build_agent("random", env), seed=0)
    assert log[:10].depends_on_actions


def test_unsupported_envs_and_invalid_actions_raise():
    env = make_small_env(3)
    with pytest.raises(ValueError, match="finite catalog"):
        ope.collect_log(make_small_env(3, catalog="ball"), build_agent("random", env))
    with pytest.raises(ValueError, match="a single env"):
        ope.collect_log(gym.make_vec("SocialRecSmall-v0", 2), build_agent("random", env))
    with pytest.raises(ValueError, match="item index 20 is out of range"):
        ope.collect_log(env, PolicyAgent(None, policy=lambda _: np.full(10, 20)), epsilon=1)


def test_obp_export_has_the_probabilities_of_slates_and_prefixes():
    columns = {"actions": [[1, 0], [0, 2]], "rewards": [[0, 1], [0, 0]]}
    columns["propensities"] = [[0.5, 0.2], [0.25, 0.4]]
    feedback = ope.InteractionLog(users=[3, 4], n_items=3, **columns).to_obp()
    assert_allclose(feedback["pscore"], [0.1, 0.1, 0.1, 0.1])
    assert_allclose(feedback["pscore_cascade"], [0.5, 0.1, 0.25, 0.1])
    assert_array_equal([feedback["slate_id"], feedback["position"]], [[0, 0, 1, 1], [0, 1, 0, 1]])
    feedback = ope.InteractionLog(
        users=[3, 4], n_items=3, **{name: np.array(rows)[:, 0] for name, rows in columns.items()}
    ).to_obp()
    assert (feedback["n_actions"], feedback["position"]) == (3, None)
    assert_array_equal([feedback["action"], feedback["pscore"]], [[1, 0], [0.5, 0.25]])
