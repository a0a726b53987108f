"""`make_belief`'s posteriors against the reference implementation, when all users rate."""

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import chi2
from support import reference
from support.worlds import STARTS, make_env, make_random_world, play_random_steps

from social_rec_agents import LinUCB, ThompsonSampling, make_belief
from social_rec_agents.beliefs.solvers.matrix_free import belief as matrix_free
from social_rec_agents.beliefs.solvers.matrix_free import conjugate_gradients
from social_rec_env import briefing

DENSE_OPTIONS = [{"solver": "dense", "variances": False}, {"solver": "dense", "variances": True}]
PRECISE_MATRIX_FREE = {"solver": "matrix_free", "tolerance": 1e-6}


def train_belief_and_reference(world, steps, options):
    env = make_env(world)
    belief = make_belief(briefing(env), np.random.default_rng(0), **options)
    posterior = reference.Posterior(world)
    play_random_steps(env, steps, belief, reference_posterior=posterior)
    return belief, posterior


@pytest.mark.parametrize("options", [*DENSE_OPTIONS, PRECISE_MATRIX_FREE])
@pytest.mark.parametrize("start", STARTS)
@pytest.mark.parametrize(("seed", "steps"), [(0, 0), (1, 1), (2, 9), (3, 80), (5, 30)])
def test_posterior_matches_reference(options, start, seed, steps):
    world = make_random_world(seed, start=start, catalog="ball" if seed == 5 else "finite")
    belief, posterior = train_belief_and_reference(world, steps, options)
    tolerance = 1e-9 if options in DENSE_OPTIONS else 2e-5
    assert_allclose(belief.compute_inherent_mean(), posterior.inherent_mean, atol=tolerance)
    assert_allclose(belief.mean(), posterior.mean, atol=tolerance)
    directions = np.random.default_rng(1).standard_normal((2, 5, 3))
    expected = directions.reshape(2, -1) @ posterior.covariance
    assert_allclose(belief.covariance_times(directions).reshape(2, -1), expected, atol=tolerance)
    if options in DENSE_OPTIONS:
        assert_allclose(belief.covariances(), posterior.user_covariances, atol=tolerance)
        for symmetric in (False, True):
            root, scales = belief.root(symmetric=symmetric)
            root = (scales[:, None] * root).reshape(15, 15)
            assert_allclose(root @ root.T, posterior.covariance, atol=tolerance)


@pytest.mark.parametrize("options", [*DENSE_OPTIONS, {"solver": "matrix_free"}])
@pytest.mark.parametrize("steps", [3, 40])
def test_samples_have_posterior_mean_and_covariance(options, steps):
    belief, posterior = train_belief_and_reference(
        make_random_world(1, n=3, d=2, alpha=0.7), steps, options
    )
    rng = np.random.default_rng(0)
    samples = np.array([belief.sample(rng) for _ in range(1500)]).reshape(-1, 6)
    whitened = np.linalg.solve(
        np.linalg.cholesky(posterior.covariance), (samples - posterior.mean.ravel()).T
    )
    assert_allclose(whitened.mean(axis=1), 0, atol=0.1)
    assert_allclose(np.cov(whitened), np.eye(6), atol=0.13)
    assert abs(np.mean(whitened[:, 1:] * whitened[:, :-1])) < 0.04  # No autocorrelation.


@pytest.mark.parametrize("options", DENSE_OPTIONS)
def test_sample_applies_scale_and_marginal_samples_are_independent(options):
    belief, posterior = train_belief_and_reference(
        make_random_world(1, n=3, d=2, alpha=0.2), 3, options
    )
    unscaled, scaled = (belief.sample(np.random.default_rng(0), scale) for scale in (1, 0.5))
    assert_allclose(scaled, (unscaled + posterior.mean) / 2)
    rng = np.random.default_rng(0)
    samples = np.array([belief.sample_marginals(rng) for _ in range(3000)]).reshape(-1, 6)
    expected = posterior.covariance * np.kron(np.eye(3), np.ones((2, 2)))
    assert_allclose(np.cov(samples.T), expected, atol=0.08 * expected.max())


def test_sampled_variances_are_unbiased(monkeypatch):
    monkeypatch.setattr(matrix_free, "VARIANCE_DRAWS", 4000)
    belief, posterior = train_belief_and_reference(
        make_random_world(1), 12, {"solver": "matrix_free", "tolerance": 0.005}
    )
    expected = posterior.user_covariances
    assert_allclose(belief.covariances(), expected, atol=0.07 * expected.max())


@pytest.mark.parametrize("options", [*DENSE_OPTIONS, {"solver": "matrix_free"}])
@pytest.mark.parametrize("noise_std", [1.0, 0.02])
def test_default_precision_error_is_small_relative_to_posterior_std(options, noise_std):
    """At this size the beliefs start in float32, and must switch to float64 at low noise."""
    world = make_random_world(1, n=50, d=20, n_items=200, alpha=0.3, noise_std=noise_std)
    belief, posterior = train_belief_and_reference(world, 24, options)
    error = (belief.compute_inherent_mean() - posterior.inherent_mean).ravel()
    error_in_stds = np.sqrt(error @ posterior.precision @ error / error.size)
    assert error_in_stds < (2e-4 if options in DENSE_OPTIONS else 0.05)


@pytest.mark.parametrize("noise_std", [0.0, 1e-4, 1.0])
def test_posterior_stays_accurate_over_long_episode_with_collinear_items(noise_std):
    parallel, orthogonal = np.array([[0.6, 0.8], [0.8, -0.6]])
    items = np.outer([1.0, -2.0, 0.5], parallel)
    world = make_random_world(
        1, n=2, d=2, noise_std=noise_std, start="steady", prior_mean=0, prior_std=1
    )
    world = world.replace(catalog=items)
    env = make_env(world, 5000)
    beliefs = [make_belief(briefing(env), **options) for options in DENSE_OPTIONS]
    history = play_random_steps(env, 5000, *beliefs)
    # The posterior is a ridge regression parallel to the items, and the prior orthogonal to them.
    A = reference.Posterior(world).A
    actions, ratings = map(np.array, zip(*history, strict=True))
    lengths = (items @ parallel)[actions]
    information = A.T @ np.diag((lengths**2).sum(axis=0)) @ A + noise_std**2 * np.eye(2)
    expected_parallel = np.linalg.solve(information, A.T @ (lengths * ratings).sum(axis=0))
    for belief in beliefs:
        estimate = belief.compute_inherent_mean()
        assert_allclose(estimate @ parallel, expected_parallel, atol=1e-9)
        assert_allclose(estimate @ orthogonal, 0, atol=1e-4)
        orthogonal_variances = belief.covariances() @ orthogonal @ orthogonal
        assert_allclose(orthogonal_variances, np.diag(A @ A.T), rtol=1e-6)
        if noise_std:
            variances = noise_std**2 * np.diag(A @ np.linalg.inv(information) @ A.T)
            assert_allclose(belief.covariances() @ parallel @ parallel, variances, rtol=1e-3)


@pytest.mark.parametrize("options", DENSE_OPTIONS)
def test_noiseless_ratings_recover_inherent_profiles(options):
    world = make_random_world(3, noise_std=0.0)
    env = make_env(world)
    belief = make_belief(briefing(env), **options)
    play_random_steps(env, 60, belief)
    assert_allclose(belief.compute_inherent_mean(), world.profiles, atol=1e-5)


@pytest.mark.parametrize("factory", [ThompsonSampling, LinUCB])
def test_agent_conditions_on_projected_action(factory):
    world = make_random_world(0, catalog="ball")
    env, posterior = make_env(world), reference.Posterior(world)
    agent = factory(briefing(env))
    env.reset(seed=0)
    for action in 50 * np.random.default_rng(0).standard_normal((6, 5, 3)):
        ratings = env.step(action)[0]
        agent.observe(action, ratings)
        posterior.update(1.5 * action / np.linalg.norm(action, axis=1, keepdims=True), ratings)
    assert_allclose(agent.estimate, posterior.mean, atol=1e-9)


def test_credible_region_has_nominal_coverage():
    is_covered = []
    for seed in range(400):
        env = gym.make("SocialRecSmall-v0", n_users=3, n_features=2, world_seed=seed)
        agent = ThompsonSampling(briefing(env), seed=seed)
        env.reset(seed=seed)
        for _ in range(8):
            action = agent.act()
            agent.observe(action, env.step(action)[0])
        covariance = agent.belief.covariance_times(np.eye(6).reshape(6, 3, 2)).reshape(6, 6)
        error = (agent.estimate - env.unwrapped.profiles).ravel()  # A(t) times U0's error.
        is_covered.append(error @ np.linalg.solve(covariance, error) < chi2.ppf(0.95, 6))
    assert 0.92 <= np.mean(is_covered) <= 0.98


def test_matrix_free_memory_is_bounded():
    env = make_env(make_random_world(1, alpha=0.5), 1000)
    belief = make_belief(briefing(env), solver="matrix_free")
    play_random_steps(env, 1000, belief)
    assert belief.current.current.design.late_rows.row_capacity < 30


def test_matrix_free_matches_reference_at_alpha_zero():
    belief, posterior = train_belief_and_reference(
        make_random_world(1, alpha=0.0, start="inherent"), 10, PRECISE_MATRIX_FREE
    )
    assert_allclose(belief.mean(), posterior.mean, atol=1e-5)


def test_matrix_free_raises_if_solve_does_not_converge(monkeypatch):
    monkeypatch.setattr(conjugate_gradients, "MAX_ITERATIONS", 1)
    belief, _ = train_belief_and_reference(make_random_world(1), 10, PRECISE_MATRIX_FREE)
    with pytest.raises(ArithmeticError, match="converge"):
        belief.mean()


def test_matrix_free_mean_is_accurate_at_low_signal_to_noise():
    world = make_random_world(1, alpha=0.01, noise_std=2.0, prior_mean=0)
    belief, posterior = train_belief_and_reference(world, 1, {"solver": "matrix_free"})
    assert_allclose(belief.mean(), posterior.mean, atol=0.05 * np.abs(posterior.mean).max())


@pytest.mark.parametrize("options", DENSE_OPTIONS)
def test_dense_solver_switches_to_float64_at_low_noise(options):
    env = make_env(make_random_world(1, n=50, d=20, n_items=200, alpha=0.3, noise_std=1e-4))
    belief = make_belief(briefing(env), **options)
    float64_belief = make_belief(briefing(env), **options | {"solver": "dense64"})
    play_random_steps(env, 24, belief, float64_belief)
    assert_allclose(belief.mean(), float64_belief.mean(), atol=1e-9, rtol=0)


def test_sampled_variances_are_averaged_across_steps():
    """The 8 samples of a single step would give a relative error of 0.5."""
    env = make_env(make_random_world(1, n=40, alpha=0.6, n_items=50))
    sampled = make_belief(briefing(env), np.random.default_rng(0), solver="matrix_free")
    exact = make_belief(briefing(env))
    for action, ratings in play_random_steps(env, 10, exact):
        sampled.covariances()
        sampled.update(action, ratings)
    errors = np.diagonal(sampled.covariances() / exact.covariances(), axis1=1, axis2=2) - 1
    assert np.sqrt(np.mean(errors**2)) < 0.25
