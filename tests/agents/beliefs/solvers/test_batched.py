import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.episodes import compute_normalized_regret, iterate_random_steps, make_small_env
from support.worlds import make_env, make_random_world

from social_rec_agents import RandomAgent
from social_rec_agents.beliefs.model import BeliefModel
from social_rec_agents.beliefs.solvers.dense.covariance_root import CovarianceRootBelief
from social_rec_agents.beliefs.solvers.matrix_free.batched import BatchedBelief
from social_rec_env import Feedback, briefing


def make_batched_and_exact_beliefs(env):
    model = BeliefModel.from_briefing(briefing(env))
    return BatchedBelief(CovarianceRootBelief(model), model), CovarianceRootBelief(model)


@pytest.mark.parametrize("start", ["steady", "zero"])
def test_batched_mean_approximates_exact_posterior(start):
    env = make_env(make_random_world(1, n=96, d=2, alpha=0.3, start=start), 300, arrivals=1)
    (batched, exact), errors = make_batched_and_exact_beliefs(env), []
    for _, _, feedback in iterate_random_steps(env, RandomAgent(briefing(env)), 300):
        for belief in (batched, exact):
            belief.condition(feedback)
            belief.advance()
        variances = np.diagonal(exact.covariances(), axis1=1, axis2=2)
        errors.append(np.mean((batched.mean() - exact.mean()) ** 2 / variances))
    assert 1e-6 < np.sqrt(np.mean(errors[20:])) < 0.1  # In posterior standard deviations.


def test_user_is_conditioned_on_own_ratings_between_solves():
    batched, exact = make_batched_and_exact_beliefs(
        make_env(make_random_world(1, n=96, start="steady"), arrivals=1)
    )
    batched.mean()
    users = np.array([7, 7])
    for belief in (batched, exact):
        belief.condition(Feedback(users, np.eye(3)[:2] + 1, np.array([2.0, -1.0])))
    assert_allclose(batched.mean(users), exact.mean(users), atol=1e-4)
    assert_allclose(batched.covariances(users), exact.covariances(users), atol=1e-4)


def test_agent_learns_from_arrivals_above_dense_limit():
    env = make_small_env(40, n_users=2100, n_features=2, arrivals=60, candidates=5, start="steady")
    assert compute_normalized_regret("linucb:solver=batched", env) < 0.8
