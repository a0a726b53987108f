import pickle

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from support import reference
from support.episodes import build_agent, iterate_random_steps, make_random_feedback
from support.worlds import make_env, make_random_world

from social_rec_agents.beliefs import make_belief
from social_rec_agents.beliefs.model import BeliefModel
from social_rec_agents.beliefs.solvers.sparse import SparsePrecisionBelief
from social_rec_agents.beliefs.solvers.sparse import belief as sparse_belief
from social_rec_env import briefing
from social_rec_env.bench import run_episode


def make_stream_env(steps, **keywords):
    defaults = {"n_users": 120, "n_features": 3, "n_items": 50, "candidates": 5, "arrivals": 4}
    return gym.make("SocialRecStream-v0", max_episode_steps=steps, **defaults | keywords)


def iterate_conditioned_steps(env, *beliefs):
    """Condition the beliefs on random actions, and yield each step's index."""
    env.reset(seed=0)
    env.action_space.seed(0)
    for step in range(env.spec.max_episode_steps):
        env.step(env.action_space.sample())
        for belief in beliefs:
            belief.condition(env.unwrapped.outcome.feedback)
            belief.advance()
        yield step


def compare_marginals(belief, exact):
    """Return the mean's squared error and the total variance, relative to the exact variance."""
    variance = np.einsum("nii->", exact.covariances())
    squared_error = np.sum((belief.mean() - exact.mean()) ** 2)
    return squared_error / variance, np.einsum("nii->", belief.covariances()) / variance


@settings(max_examples=25)
@given(seed=st.integers(0, 10_000), has_user_alphas=st.booleans())
def test_mean_after_large_batch_is_exact(seed, has_user_alphas):
    rng, n = np.random.default_rng(seed), 70
    fields = {"alpha": rng.uniform(0.1, 1, n)} if has_user_alphas else {}
    world = make_random_world(seed, n, 2, start="steady", **fields)
    belief = SparsePrecisionBelief(BeliefModel.from_briefing(briefing(make_env(world, arrivals=1))))
    exact = reference.Posterior(world)
    feedback = make_random_feedback(world, rng.integers(n, size=200), rng)
    for posterior in (belief, exact):
        posterior.condition(feedback)
    assert_allclose(belief.mean(), exact.mean, atol=5e-3)
    assert_allclose(belief.compute_inherent_mean(), exact.inherent_mean, atol=2e-2)
    for posterior in (belief, exact):
        posterior.apply_drift(0.2)
    assert_allclose(belief.mean(), exact.mean, atol=5e-3)


@pytest.mark.parametrize(
    ("graph", "start", "max_error"),
    [
        ("small_world", "steady", 0.06),
        ("barabasi_albert", "steady", 0.06),
        ("communities", "zero", 0.3),
        ("small_world", "inherent", 0.3),
    ],
)
def test_marginals_approximate_exact_posterior(graph, start, max_error):
    env = make_stream_env(150, graph=graph, start=start, alpha=0.15)
    belief, exact = (
        make_belief(briefing(env), variances=True, solver=name) for name in ("sparse", "dense")
    )
    steps = iterate_conditioned_steps(env, belief, exact)
    errors, variances = np.transpose([compare_marginals(belief, exact) for _ in steps])
    assert 1e-6 < errors.mean() < max_error
    assert_allclose(variances[10:], 1, atol=0.35)


def test_drift_restores_most_of_prior_variance():
    env = make_stream_env(100)
    belief = make_belief(briefing(env), solver="sparse")
    prior_variance = np.einsum("nii->", belief.covariances())
    list(iterate_conditioned_steps(env, belief))
    assert np.einsum("nii->", belief.covariances()) < 0.4 * prior_variance
    belief.apply_drift(0.99)
    assert 0.7 < np.einsum("nii->", belief.covariances()) / prior_variance < 1.01


def test_frequent_arrivals_use_exact_solver_until_profiles_are_steady():
    env = make_stream_env(60, n_users=60, n_features=10, arrivals=30, alpha=0.2, start="zero")
    belief, exact = (
        make_belief(briefing(env), variances=True, solver=name) for name in ("auto", "dense")
    )
    for step in iterate_conditioned_steps(env, belief, exact):
        assert ("SparsePrecisionBelief" in repr(belief)) == (step >= 17)
        assert compare_marginals(belief, exact)[0] < (1e-9 if step < 17 else 0.3)
    assert not belief.needs_history


def test_solve_count_per_rating_falls_with_user_count(monkeypatch):
    solved_sizes, solve = [], SparsePrecisionBelief._solve_means

    def record_solve(belief, iteration_count):
        solved_sizes.append(belief.n_users * iteration_count)
        solve(belief, iteration_count)

    monkeypatch.setattr(SparsePrecisionBelief, "_solve_means", record_solve)
    env = make_stream_env(200, n_users=3000, arrivals=10)
    metrics = run_episode(env, build_agent("thompson", env), 0)
    assert 0 < sum(solved_sizes) / 2000 < 120  # User iterations for each rating.
    assert sum(metrics["regret"]) < 0.9 * sum(metrics["random_regret"])


def test_pickled_belief_resumes_exactly():
    env = make_stream_env(30, start="zero")
    beliefs = [make_belief(briefing(env), solver="sparse")]
    for step in iterate_conditioned_steps(env, beliefs[0]):
        if step > 10:
            beliefs[1].condition(env.unwrapped.outcome.feedback)
            beliefs[1].advance()
            assert_array_equal(beliefs[0].mean(), beliefs[1].mean())
        elif step == 10:
            beliefs.append(pickle.loads(pickle.dumps(beliefs[0])))


def test_alpha_of_zero_is_rejected():
    with pytest.raises(ValueError, match=r"sparse.*alpha=0"):
        make_belief(briefing(make_stream_env(5, alpha=0, start="inherent")), solver="sparse")


def test_warm_start_equals_playing_the_steps():
    env = make_stream_env(40)
    agent, warm_agent = (build_agent("thompson:solver=sparse", env) for _ in range(2))
    for _, _, feedback in iterate_random_steps(env, agent, 40):
        warm_agent.observe_feedback(feedback)
    assert_allclose(warm_agent.estimate, agent.estimate, atol=1e-12)
    assert_allclose(warm_agent.belief.covariances(), agent.belief.covariances(), atol=1e-12)


def test_default_solver_is_not_sparse_past_its_memory_limit(monkeypatch):
    env = make_stream_env(500, n_users=2100)
    assert isinstance(make_belief(briefing(env)), SparsePrecisionBelief)
    monkeypatch.setattr(sparse_belief, "MAX_BLOCK_ELEMENTS", 2100 * 3**2)
    assert repr(make_belief(briefing(env))).startswith("BatchedBelief")
