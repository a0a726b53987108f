"""The stopping rule of conjugate gradients, against exact solutions."""

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import reference
from support.worlds import make_env, play_random_steps

from social_rec_agents.beliefs.model import BeliefModel
from social_rec_agents.beliefs.solvers.matrix_free import (
    ConvergenceError,
    MatrixFreeBelief,
    preconditioner,
)
from social_rec_agents.beliefs.solvers.matrix_free.conjugate_gradients import ConjugateGradients
from social_rec_env import briefing

TOLERANCE = 0.05


def solve_diagonal_systems(precisions, eigenvalues, seed, solve_count=7):
    """Return each solve's error and product count, where M^-1 H has `eigenvalues`."""
    rng, solver = np.random.default_rng(seed), ConjugateGradients()
    errors, product_counts, limit = [], [], TOLERANCE * len(precisions) ** 0.5

    def apply_matrix(vector):
        product_counts[-1] += 1
        return precisions * vector

    for _ in range(solve_count):
        product_counts.append(0)
        right_side = precisions**0.5 * rng.standard_normal(len(precisions))
        solution = solver.solve(
            apply_matrix,
            lambda residual: eigenvalues / precisions * residual,
            right_side,
            max_residual=limit,
            max_error=limit,
        )
        errors.append(np.sqrt(np.mean(precisions * (solution - right_side / precisions) ** 2)))
    return errors, product_counts


@settings(max_examples=20)
@given(seed=st.integers(0, 99), min_eigenvalue=st.sampled_from([0.3, 0.01, 1e-3]))
def test_error_is_within_tolerance_in_fewer_iterations_than_calibration(seed, min_eigenvalue):
    rng = np.random.default_rng(seed)
    eigenvalues = np.geomspace(min_eigenvalue, 3, 2000)
    errors, product_counts = solve_diagonal_systems(
        10 ** rng.uniform(0, 5, 2000), eigenvalues, seed
    )
    assert max(errors) <= TOLERANCE
    assert product_counts[-1] < 0.7 * product_counts[0]


def test_calibration_finds_isolated_small_eigenvalues():
    eigenvalues = np.append(np.linspace(0.8, 1.2, 950), np.full(50, 1e-3))
    errors, _ = solve_diagonal_systems(np.full(1000, 100.0), eigenvalues, seed=0)
    assert max(errors) <= TOLERANCE


def test_non_finite_right_side_raises_convergence_error():
    with pytest.raises(ConvergenceError, match="residual=nan"):
        ConjugateGradients().solve(
            np.copy, np.copy, np.full(3, np.nan), max_residual=1, max_error=1
        )


@pytest.mark.parametrize("start", ["zero", "steady"])
def test_slowly_mixing_posterior_is_accurate_in_float32(start):
    world = gym.make("SocialRecSmallWorld-v0", n_users=50, n_features=5).unwrapped.world
    env, rng = make_env(world.replace(start=start)), np.random.default_rng(0)
    belief = MatrixFreeBelief(BeliefModel.from_briefing(briefing(env)), rng, TOLERANCE)
    assert belief.dtype is np.float32
    posterior = reference.Posterior(env.unwrapped.world)
    env.reset(seed=0)
    variance_ratios = []
    for _ in range(24):
        error = (belief.compute_inherent_mean() - posterior.inherent_mean).ravel()
        assert np.sqrt(error @ posterior.precision @ error / error.size) <= TOLERANCE
        variance = np.einsum("nii->", belief.covariances())
        variance_ratios.append(variance / np.trace(posterior.covariance))
        action = world.catalog.best(belief.sample(rng), rng)
        ratings = env.step(action)[0]
        belief.update(action, ratings)
        posterior.update(world.catalog.items[action], ratings)
    assert np.mean(variance_ratios) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("discount", [1, 0.3])
def test_surrogate_saves_iterations_at_same_accuracy(monkeypatch, discount):
    env = gym.make("SocialRecSmallWorld-v0", n_users=40, n_features=6)
    model, beliefs = BeliefModel.from_briefing(briefing(env)), []
    for max_elements in (10**6, 0):
        monkeypatch.setattr(preconditioner, "_MAX_SURROGATE_ELEMENTS", max_elements)
        beliefs.append(MatrixFreeBelief(model, np.random.default_rng(0), TOLERANCE))
    posterior = reference.Posterior(env.unwrapped.world)
    play_random_steps(env, 70, *beliefs, reference_posterior=posterior)
    posterior.precision = discount * posterior.precision + (1 - discount) * np.eye(240)
    posterior.information *= discount
    for belief in beliefs:
        belief.discount_rows(discount)
        error = (belief.compute_inherent_mean() - posterior.inherent_mean).ravel()
        assert np.sqrt(error @ posterior.precision @ error / error.size) <= TOLERANCE
    assert beliefs[0].product_counts.total() <= 0.75 * beliefs[1].product_counts.total()
