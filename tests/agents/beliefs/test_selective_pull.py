"""Beliefs and agents under a pull that moves only the users who rated or clicked."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.episodes import make_small_env

from social_rec_agents import AutoBandit, LinREL, LinUCB, Planner, ThompsonSampling
from social_rec_env import briefing
from social_rec_env.bench import run_episode

TASKS = [{"arrivals": 3}, {"feedback": "click"}, {"slate_size": 2, "arrivals": 4}]


@pytest.mark.parametrize("task", [*TASKS, {"candidates": 3}], ids=str)
@pytest.mark.parametrize("start", ["zero", "steady"])
def test_mean_is_exact_if_u0_is_known(task, start):
    env = make_small_env(8, pull=0.4, alpha="degree", start=start, **task)
    prior = {"prior_mean": env.unwrapped.world.profiles, "prior_std": 1e-6}
    agent = LinUCB(briefing(env), seed=0, **prior)
    run_episode(env, agent, 0)
    assert_allclose(agent.estimate, env.unwrapped.profiles, atol=1e-6)


@pytest.mark.parametrize("task", [*TASKS, {"arrivals": 3, "noise_std": 0}], ids=str)
def test_variance_matches_the_squared_error(task):
    squared_error = variance = 0
    for seed in range(3):
        env = make_small_env(40, pull=0.4, alpha=0.1, world_seed=seed, **task)
        agent = ThompsonSampling(briefing(env), seed=0)
        run_episode(env, agent, seed)
        squared_error += np.sum((agent.estimate - env.unwrapped.profiles) ** 2)
        variance += np.einsum("ndd", agent.belief.covariances()).sum()
    assert 0.4 < squared_error / variance < 2.5


def test_all_queries_describe_one_gaussian():
    env = make_small_env(5, pull=0.8, arrivals=5)
    agent = LinREL(briefing(env), seed=0)
    run_episode(env, agent, 0)
    belief, users, rng = agent.belief, np.array([7, 2]), np.random.default_rng(0)
    mean, covariances = belief.mean(users), belief.covariances(users)
    root = belief.root(users=users)[0]
    assert_allclose(root @ root.swapaxes(1, 2), covariances, atol=1e-12)
    directions, flat_root = rng.standard_normal((1, 2, 5)), root.reshape(10, -1)
    products = belief.covariance_times(directions, users)
    assert_allclose(products.ravel(), flat_root @ flat_root.T @ directions.ravel())
    means, variances = belief.predict(users, np.tile(np.eye(5), (2, 1, 1)), None)
    assert_allclose([means, variances], [mean, np.einsum("ndd->nd", covariances)])
    for sample in (belief.sample, belief.sample_marginals):
        samples = np.array([sample(rng, 1, users) for _ in range(500)])
        assert np.mean((samples - mean) ** 2 / variances) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("task", [*TASKS, {"candidates": 3}], ids=str)
def test_planner_raises_and_auto_warns_that_they_cannot_plan(task):
    env = make_small_env(3, pull=0.1, **task)
    with pytest.raises(ValueError, match=r"cannot plan.*pull=0\.1"):
        Planner(briefing(env))
    with pytest.warns(UserWarning, match=r"each step's reward only.*pull=0\.1"):
        agent = AutoBandit(briefing(env), seed=0)
    run_episode(env, agent, 0)
