"""The belief of a baseline whose prior precision is a graph Laplacian."""

import numpy as np

from social_rec_agents.beliefs import Belief
from social_rec_agents.beliefs.model import BeliefModel
from social_rec_agents.beliefs.solvers import costs
from social_rec_agents.beliefs.solvers.dense import (
    is_within_dense_limit,
    make_dense_belief,
    select_dense_class,
)
from social_rec_agents.beliefs.solvers.sparse import (
    SparsePrecisionBelief,
    SparsePrior,
    is_within_sparse_limit,
)
from social_rec_env.interfaces import Briefing
from social_rec_env.social.operator import Matrix
from social_rec_env.utils.arrays import Array


def is_sparse_solver_cheaper(briefing: Briefing, model: BeliefModel, precision: Matrix) -> bool:
    """Return whether to use the sparse solver. Replay envs keep the published algorithms."""
    if not briefing.follows_model or model.n_rows == briefing.n_users:
        return False
    if not is_within_dense_limit(*model.shape):
        return is_within_sparse_limit(*model.shape)
    dense_cost = select_dense_class(model, variances=True).estimate_step_cost(model)
    return costs.estimate_sparse_step_cost(model, precision.nnz) < dense_cost


def make_precision_belief(model: BeliefModel, precision: Matrix, *, is_sparse: bool) -> Belief:
    """Return the posterior of constant profiles, given their sparse (n, n) prior `precision`."""
    if is_sparse:
        return SparsePrecisionBelief(model, SparsePrior.from_precision(precision))
    mixing = compute_inverse_root(precision.toarray())
    return make_dense_belief(model, variances=True, mixing=mixing)


def compute_inverse_root(precision: Array) -> Array:
    """Return the symmetric square root of a positive definite matrix's inverse."""
    eigenvalues, eigenvectors = np.linalg.eigh(precision)
    return (eigenvectors / np.sqrt(eigenvalues)) @ eigenvectors.T
