"""GraphUCB (Yang, Toni and Dong, AISTATS 2020)."""

from typing import Any, ClassVar, override

import numpy as np
from scipy import sparse

from social_rec_agents.base import SearchSpace
from social_rec_agents.baselines.graph_clusters import build_undirected_adjacency
from social_rec_agents.baselines.graph_precision import (
    is_sparse_solver_cheaper,
    make_precision_belief,
)
from social_rec_agents.baselines.ridge import (
    MIN_PENALTY,
    RidgeUCB,
    add_ridge,
    solve_batched,
    sum_by_user,
)
from social_rec_agents.beliefs import Belief
from social_rec_agents.beliefs.belief import ALL_USERS, Users
from social_rec_agents.beliefs.kalman import validate_block_size
from social_rec_agents.beliefs.model import BeliefModel
from social_rec_agents.beliefs.solvers.dense import is_within_dense_limit
from social_rec_env.interfaces import Briefing, Feedback
from social_rec_env.utils.arrays import Array
from social_rec_env.utils.validation import validate_bool, validate_number

_LAPLACIAN_DIAGONAL = 1.01  # L is the random-walk Laplacian plus 0.01 I, as in the authors' code.


class GraphUCB(RidgeUCB):
    """A regression with the penalty `smoothness` times the random-walk Laplacian L.

    The estimate solves (blockdiag(G) + a L kron I) w = b, for a = `smoothness`. Where users
    arrive in a large simulated world, the sparse solver does that. In other worlds past the dense
    limit, or if `local`, only the served users' own equations are solved, given their neighbours'
    last estimates. Two users are linked, with weight 1, if either follows the other.
    With B_i = G_i + `ridge` I, the bonus uses H_i = B_i + 2 a L_ii I + a^2 sum_j L_ij^2 B_j^-1.

    Args:
        briefing: The env's briefing, with the graph.
        exploration: The bonus's scale, in response units. Default: 1 for ratings, 0.3 for clicks.
        smoothness: The weight a of the Laplacian penalty.
        ridge: Regularizes the bonus only.
        local: Use block Gauss-Seidel updates. This is not the paper's GraphUCB-Local, which applies
            a first-order correction to the users' separate least-squares estimates.
        seed: Seeds the tie-breaking.
    """

    search_space: ClassVar[SearchSpace] = {"exploration": (5e-4, 5.0), "smoothness": (0.3, 300.0)}

    def __init__(
        self,
        briefing: Briefing,
        *,
        exploration: float | None = None,
        smoothness: float = 10.0,
        ridge: float = 0.1,
        local: bool = False,
        seed: int | None = None,
    ) -> None:
        super().__init__(briefing, exploration=exploration, ridge=ridge, seed=seed)
        validate_block_size(2 * briefing.n_users, briefing.n_features)
        self.smoothness = validate_number("smoothness", smoothness, MIN_PENALTY)
        self._links = build_undirected_adjacency(briefing, "GraphUCB")
        self._degrees = np.maximum(self._links.sum(axis=1), 1)
        self._transitions = sparse.csr_array(sparse.diags_array(1 / self._degrees) @ self._links)
        self._transitions_squared = self._transitions.power(2)
        diagonal = sparse.diags_array(_LAPLACIAN_DIAGONAL * self._degrees, format="csr")
        self._precision = self.smoothness * (diagonal - self._links)
        self._model = BeliefModel.from_briefing(briefing, 0.0, 1.0).replace(
            dynamics=None, sampled=False, noise_std=1
        )
        self._is_sparse = is_sparse_solver_cheaper(briefing, self._model, self._precision)
        has_joint_solver = self._is_sparse or is_within_dense_limit(*self._model.shape)
        self.local = validate_bool("local", local) or not has_joint_solver

    @override
    def reset(self) -> None:
        super().reset()
        n, d = self.briefing.n_users, self.briefing.n_features
        self._identity = np.eye(d)
        self._grams = np.zeros((n, d, d))
        self._inverses = np.tile(self._identity / self.ridge, (n, 1, 1))
        self._moments, self._last_estimates = np.zeros((2, n, d))
        self._joint_belief = None if self.local else self._make_joint_belief()

    @override
    def mean(self, users: Users = ALL_USERS) -> Array:
        if self._joint_belief:
            return self._joint_belief.mean(users)
        neighbour_terms = self.smoothness * _multiply_rows(
            self._transitions, users, self._last_estimates
        )
        grams = self._grams[users] + self.smoothness * _LAPLACIAN_DIAGONAL * self._identity
        return solve_batched(grams, self._moments[users] + neighbour_terms)

    @override
    def covariances(self, users: Users = ALL_USERS) -> Array:
        precisions = add_ridge(self._grams[users], self.ridge)
        precisions += 2 * self.smoothness * _LAPLACIAN_DIAGONAL * self._identity
        inverses = self._inverses.reshape(len(self._inverses), -1)
        neighbour_terms = _multiply_rows(self._transitions_squared, users, inverses).reshape(
            precisions.shape
        )
        return np.linalg.inv(precisions + self.smoothness**2 * neighbour_terms)

    @override
    def update_statistics(self, feedback: Feedback) -> None:
        users, grams, moments = sum_by_user(feedback)
        self._grams[users] += grams
        self._moments[users] += moments
        self._inverses[users] = np.linalg.inv(add_ridge(self._grams[users], self.ridge))
        if self._joint_belief:
            noise_std = self._degrees[feedback.users] ** -0.5
            self._joint_belief.condition(feedback._replace(noise_std=noise_std))
        else:
            self._last_estimates[users] = self.mean(users)

    def _make_joint_belief(self) -> Belief:
        """Return the Gaussian belief whose mean solves the joint system.

        Multiplying each user's equations by its degree makes the system symmetric, and equal to
        that of a posterior in which the user's noise variance is 1 / its degree.
        """
        return make_precision_belief(self._model, self._precision, is_sparse=self._is_sparse)


def _multiply_rows(matrix: Any, users: Users, table: Array) -> Array:
    """Return `matrix[users] @ table`, without SciPy's overhead for a single row."""
    if isinstance(users, slice) or len(users) > 1:
        return matrix[users] @ table
    row = slice(*matrix.indptr[users[0] : users[0] + 2])
    return (matrix.data[row] @ table[matrix.indices[row]])[None]
