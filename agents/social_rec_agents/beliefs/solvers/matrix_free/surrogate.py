"""A low-cost model of the posterior precision, which preconditions slowly mixing dynamics."""

from collections.abc import Callable

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from social_rec_agents.beliefs.belief import Users
from social_rec_agents.beliefs.solvers.matrix_free.pair_gram import PairGram
from social_rec_env.social.dynamics import Dynamics
from social_rec_env.social.fixed_point import solve_fixed_point
from social_rec_env.utils.arrays import Array

_INNER_ITERATIONS = 4
_PROBE_TOLERANCE = 1e-3
_FITTED_HORIZON_FRACTION = 0.7  # Chosen by the iteration counts on SocialRecSmallWorld-v0.
_MAX_FITTED_STEPS = 200  # Keeps L well conditioned at a tiny alpha.


class SurrogatePrecision:
    """The precision of w = L^-1 z, where L = I - rho P, if A(t) were (a(t) I + b(t) P) L^-1.

    A rating then depends only on w and P w, so a product costs two products with P at any step.
    The coefficients a(t) and b(t) are fitted to A(t) by least squares on random probes.

    Args:
        dynamics: Dynamics with a zero start.
        probes: The (n, m) random probes.
        n_features: The number d of features.
        horizon: The number of steps to which rho is fitted.

    Attributes:
        rho: Gives L^-1 the typical gain of A(t) / alpha on a shift common to all users.
    """

    def __init__(self, dynamics: Dynamics, probes: Array, n_features: int, horizon: int) -> None:
        self._influence = influence = dynamics.influence
        decay_rate = (1 - float(np.mean(dynamics.alpha))) * (1 - dynamics.pull)
        step_count = min(_FITTED_HORIZON_FRACTION * horizon, _MAX_FITTED_STEPS)
        gains = np.cumsum(decay_rate ** np.arange(step_count))
        self.rho = 1 - float(np.mean(gains**2)) ** -0.5
        smoothed = solve_fixed_point(influence.scale_rows(self.rho), probes, _PROBE_TOLERANCE)
        basis = np.column_stack([smoothed.ravel(), (influence @ smoothed).ravel()])
        self._basis_inverse = np.linalg.pinv(basis)
        self._gram = PairGram(len(probes), n_features, probes.dtype.type)

    def add_rows(self, users: Users, items: Array, mixed_probes: Array) -> None:
        """Add the (k, d) whitened `items` of a step, given its A(t) times the probes."""
        own_weight, neighbor_weight = (self._basis_inverse @ mixed_probes.ravel()).tolist()
        self._gram.add_rows(users, own_weight * items, neighbor_weight * items)

    def discount_rows(self, factor: float) -> None:
        """Multiply the precision of all rows so far by `factor`."""
        self._gram.discount_rows(factor)

    def solve(self, right_side: Array, precondition: Callable[[Array], Array]) -> Array:
        """Return w for the (n, m, d) `right_side`, after a few iterations with `precondition`."""

        def make_operator(function: Callable[[Array], Array]) -> LinearOperator:
            def matvec(vector: Array) -> Array:
                return function(vector.reshape(right_side.shape)).ravel()

            return LinearOperator((right_side.size,) * 2, matvec, dtype=right_side.dtype)

        solution, _ = cg(
            make_operator(self._apply_precision),
            right_side.ravel(),
            maxiter=_INNER_ITERATIONS,
            M=make_operator(precondition),
        )
        return solution.reshape(right_side.shape)

    def _apply_precision(self, values: Array) -> Array:
        averages = self._influence @ values
        own_terms, neighbor_terms = self._gram.multiply_pair(values, averages)
        inherent = values - self.rho * averages
        result = self._influence.T @ (neighbor_terms - self.rho * inherent)
        result += own_terms
        result += inherent
        return result
