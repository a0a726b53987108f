import importlib
import json
import pickle
import warnings

import gymnasium as gym
import networkx as nx
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from support import reference
from support.worlds import (
    CATALOGS,
    STARTS,
    draw_degenerate_world,
    make_env,
    make_random_world,
    play_random_steps,
)

from social_rec_env import Ball, SocialRecVectorEnv
from social_rec_env.envs.registration import SIMULATED_IDS

PINNED_TOTAL_RATINGS = {
    "SocialRec-v0": 5.5182,
    "SocialRecBall-v0": 9.2024,
    "SocialRecScaleFree-v0": -19.1841,
    "SocialRecSmallWorld-v0": -6.8574,
    "SocialRecKarate-v0": 5.9311,
    "SocialRecSmall-v0": 4.3261,
    "SocialRecLarge-v0": 130.0398,
    "SocialRecStream-v0": 4.6888,
    "SocialRecClicks-v0": 31.0,
    "SocialRecSlate-v0": 164.0,
    "SocialRecEcho-v0": 1.9151,
    "SocialRecDrift-v0": 11.7987,
}


def collect_ratings(env, steps=3, seed=0):
    history = play_random_steps(env, steps, seed=seed)
    return np.array([env.unwrapped.task.ratings(observation) for _, observation in history])


@pytest.mark.parametrize("env_id", SIMULATED_IDS)
def test_id_passes_check_env_and_pickles_mid_episode(env_id):
    importlib.import_module("matplotlib.figure")  # Some versions warn on import.
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        env = gym.make(env_id, render_mode="rgb_array")
        check_env(env.unwrapped)
    json.loads(env.spec.to_json())
    action, _ = play_random_steps(env, 3)[-1]
    restored = pickle.loads(pickle.dumps(env))
    for _ in range(12):
        actual, expected = restored.step(action), env.step(action)
        np.testing.assert_equal(actual[0], expected[0])
        assert actual[1:] == expected[1:]


@pytest.mark.parametrize("catalog", CATALOGS)
@pytest.mark.parametrize("start", STARTS)
@pytest.mark.parametrize(("seed", "n"), [(0, 4), (1, 70), (5, 70)])
def test_steps_match_the_dense_reference(catalog, start, seed, n):
    world = make_random_world(seed, n, catalog=catalog, start=start, noise_std=0)
    env, P, rng = make_env(world), reference.Posterior(world).P, np.random.default_rng(0)
    for length in (2, 6, 6):
        env.reset()
        for t in range(length):
            profiles = reference.compute_mixing_matrix(P, world.alpha, start, t) @ world.profiles
            assert_allclose(env.unwrapped.profiles, profiles, atol=1e-12)
            action = world.catalog.sample(n, rng)
            ratings, reward, terminated, _, info = env.step(action)
            mean_ratings = np.sum(profiles * world.catalog.vectors(action), axis=1)
            assert_allclose(ratings, mean_ratings, atol=1e-6)
            assert reward == pytest.approx(mean_ratings.sum(), abs=1e-5)
            regret = world.catalog.best_value(profiles).sum() - mean_ratings.sum()
            assert info == pytest.approx({"regret": regret, "expected_reward": mean_ratings.sum()})
            assert (type(reward), terminated, ratings.dtype) == (float, False, np.float32)


def test_noise_is_uncorrelated_and_independent_of_the_actions():
    env = gym.make("SocialRecSmall-v0", max_episode_steps=1000)
    noises = []
    for item in (0, 1):
        env.reset(seed=3)
        vector = env.unwrapped.world.catalog.items[item]
        noises.append(
            [-(env.unwrapped.profiles @ vector) + env.step([item] * 10)[0] for _ in range(1000)]
        )
    assert_allclose(noises[0], noises[1], atol=1e-5)
    assert_allclose(np.cov(np.transpose(noises[0])), 0.25 * np.eye(10), atol=0.04)
    assert len(np.unique(np.round(noises[0], 3), axis=0)) == 1000


def test_world_seed_fixes_the_world_and_reset_seed_fixes_the_noise():
    env, same_seed_env, other_seed_env = (
        gym.make("SocialRecSmall-v0", world_seed=seed) for seed in (0, 0, 1)
    )
    assert_array_equal(collect_ratings(env), collect_ratings(same_seed_env))
    assert env.unwrapped.world.digest() != other_seed_env.unwrapped.world.digest()
    first_ratings = []
    for seed in (0, 1, None, None):
        env.reset(seed=seed)
        first_ratings.append(env.step([0] * 10)[0])
    assert len(np.unique(first_ratings, axis=0)) == 4
    assert env.unwrapped.world.digest() == same_seed_env.unwrapped.world.digest()


def test_seeded_ratings_of_every_id_are_pinned():
    """If this fails after a release, the id needs a new version."""
    # An id with arrivals yields one response a step, so it needs more steps.
    steps = {env_id: 3000 if "arrivals" in SIMULATED_IDS[env_id] else 3 for env_id in SIMULATED_IDS}
    totals = {
        env_id: float(collect_ratings(gym.make(env_id), steps[env_id]).sum(dtype=float))
        for env_id in SIMULATED_IDS
    }
    assert totals == pytest.approx(PINNED_TOTAL_RATINGS, abs=1e-3)


def test_resample_samples_u0_from_the_prior_at_every_reset():
    world = make_random_world(0, n=400, noise_std=0)
    env, samples = make_env(world, resample=True), []
    for seed in (0, None, None, 0):
        env.reset(seed=seed)
        resampled = env.unwrapped.world
        samples.append(resampled.profiles)
        env.step(np.zeros(400, int))
        assert_allclose(
            env.unwrapped.profiles,
            reference.compute_mixing_matrix(
                resampled.influence.toarray(), resampled.alpha, "zero", 1
            )
            @ resampled.profiles,
            atol=1e-12,
        )
        assert (resampled.influence, resampled.catalog) == (world.influence, world.catalog)
    assert len(np.unique(samples, axis=0)) == 3
    assert_allclose(np.mean(samples, axis=(0, 1)), world.prior_mean, atol=0.12)
    assert_allclose(np.std(samples, axis=(0, 1)), world.prior_std, rtol=0.1)


@pytest.mark.parametrize("start", STARTS)
@pytest.mark.parametrize("seed", [0, 1, 2, 5])
def test_mean_of_sampled_dynamics_matches_the_recursion(start, seed):
    """With one-hot profiles and the item (1, ..., 5), a rating is its source's index plus 1."""
    world = make_random_world(seed, 5, 5, start=start, noise_std=0, alpha=0.3)
    world = world.replace(profiles=np.eye(5), catalog=[np.arange(1, 6)])
    envs = SocialRecVectorEnv(num_envs=1500, world=world, dynamics="sampled")
    envs.reset(seed=0)
    for t in range(4):
        ratings, _, _, _, info = envs.step(np.zeros((1500, 5), int))
        A = reference.compute_mixing_matrix(reference.Posterior(world).P, 0.3, start, t)
        assert_allclose((ratings[..., None] == np.arange(1, 6)).mean(axis=0), A, atol=0.045)
        assert_allclose(info["expected_reward"], ratings.sum(axis=1))


@given(draw_degenerate_world(), st.booleans(), st.sampled_from(["mean", "sampled"]))
def test_optimal_action_has_zero_regret_in_degenerate_worlds(world, resample, dynamics):
    env = make_env(world, resample=resample, dynamics=dynamics, disable_env_checker=True)
    env.reset(seed=0)
    for _ in range(4):
        profiles = env.unwrapped.profiles
        ratings, _, _, _, info = env.step(world.catalog.best(profiles, np.random.default_rng(0)))
        assert env.observation_space.contains(ratings)
        assert 0 <= info["regret"] <= 1e-5 * np.abs(profiles).sum() * world.catalog.radius


@pytest.mark.parametrize(
    ("catalog", "action", "message"),
    [
        ("finite", [0] * 9, "10 users, got 9"),
        ("finite", [[0] * 10], "shape"),
        ("finite", 3, "shape"),
        ("finite", [-1] + [0] * 9, "item index -1 "),
        ("finite", [20] + [0] * 9, "item index 20 "),
        ("finite", [np.inf] + [0] * 9, "out of range"),
        ("finite", [0.5] * 10, "action.*integers"),
        ("finite", [np.nan] * 10, "NaN"),
        ("finite", [True] * 10, "action.*integers"),
        ("finite", ["1"] * 10, "action.*integers"),
        ("finite", np.ma.masked_equal(range(10), 3), "masked"),
        ("ball", np.ma.masked_equal(range(50), 3), "masked"),
        ("ball", [np.ma.masked_equal(range(5), 3)] * 10, "masked"),
        ("ball", np.zeros(49), "shape"),
        ("ball", np.zeros(45), "10 users, got 9"),
        ("ball", np.zeros((5, 10)), "shape"),
        ("ball", np.full(50, np.nan), "NaN"),
        ("ball", np.ones(50) * 1j, "real numbers"),
    ],
)
def test_invalid_action_raises_and_leaves_the_episode_unchanged(catalog, action, message):
    env, reference_env = (
        gym.make("SocialRecSmall-v0", catalog=catalog, max_episode_steps=3) for _ in range(2)
    )
    valid_action, _ = play_random_steps(env, 1)[0]
    play_random_steps(reference_env, 1)
    with pytest.raises(ValueError, match=message):
        env.step(action)
    actual, expected = env.step(valid_action), reference_env.step(valid_action)
    assert_array_equal(actual[0], expected[0])
    assert actual[1:] == expected[1:]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"alpha": 1.5}, r"alpha must be .* \[0, 1\]"),
        ({"alpha": np.nan}, "alpha"),
        ({"alpha": 0}, "start='inherent'"),
        ({"alpha": 0, "start": "steady"}, "start='inherent'"),
        ({"noise_std": -1}, "noise_std"),
        ({"n_users": 0}, "n_users"),
        ({"n_items": 2.5}, "n_items"),
        ({"world_seed": -1}, "world_seed"),
        ({"graph": "smallworld"}, "did you mean 'small_world'"),
        ({"graph": [[1, -1], [0, 1]]}, "negative"),
        ({"graph": sparse.csr_array([[1, np.nan], [0, 1]])}, "NaN"),
        ({"graph": np.ones((2, 3))}, "square"),
        ({"graph": np.full((2, 2), 1e308)}, "too large"),
        ({"graph": nx.Graph()}, "no users"),
        ({"graph": nx.path_graph(3), "n_users": 4}, "n_users=4, but the graph has 3"),
        ({"graph": "karate", "n_users": 4}, "34 users"),
        ({"catalog": np.zeros((0, 3))}, r"\(0, 3\)"),
        ({"catalog": "ball", "n_items": 5}, "convex"),
        ({"catalog": Ball(3), "n_features": 4}, "n_features=4"),
        ({"resample": "false"}, "resample.*'false'"),
        ({"dynamics": "random"}, "dynamics 'random'"),
        ({"n_users": 10**6}, "complete graph is limited.*barabasi_albert"),
        (
            {"world": make_random_world(0), "n_users": 5, "graph": "complete"},
            "world.*graph, n_users",
        ),
        ({"world": 3}, "World"),
    ],
)
def test_invalid_keywords_raise(keywords, message):
    with pytest.raises(ValueError, match=message):
        gym.make("SocialRec-v0", **keywords)


def test_unknown_keyword_raises():
    with pytest.raises(TypeError, match="horizon"):
        gym.make("SocialRec-v0", horizon=5)


def test_custom_graph_and_catalog_override_the_default_sizes():
    env = gym.make("SocialRecKarate-v0", graph=nx.path_graph(3), catalog=Ball(2))
    assert env.action_space.shape == (6,)
    assert env.unwrapped.world.alpha == 0.2
    with pytest.raises(ValueError, match="SocialRec-v0"):
        gym.make("SocialRecKarate-v0", world=make_random_world(0))


def test_json_spec_has_the_public_entry_point():
    spec_json = gym.make("SocialRecClicks-v0").spec.to_json()
    assert json.loads(spec_json)["entry_point"] == "social_rec_env:SocialRecEnv"
    restored = gym.make(gym.envs.registration.EnvSpec.from_json(spec_json))
    assert (restored.unwrapped.task.click_threshold, restored.spec.max_episode_steps) == (
        1.5,
        10_000,
    )


@pytest.mark.parametrize("make", [gym.make, SocialRecVectorEnv])
def test_unknown_reset_option_raises(make):
    with pytest.raises(ValueError, match="option 'alpha'"):
        make("SocialRecSmall-v0").reset(options={"alpha": 0.5})
