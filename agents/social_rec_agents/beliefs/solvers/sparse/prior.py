"""A prior over the users whose precision matrix is sparse."""

from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np
lazy from scipy.optimize import brentq

from social_rec_agents.beliefs.solvers.sparse.conjugate_gradients import solve_block_jacobi
from social_rec_env.social.dynamics import Dynamics
from social_rec_env.social.operator import Matrix, Operator
from social_rec_env.utils.arrays import Array

# A trace is estimated from random probes with about this many entries in total.
_PROBE_ENTRIES, _MAX_PROBE_COUNT = 4096, 16
_PROBE_TOLERANCE, _MAX_PROBE_ITERATIONS = 0.03, 200

_MIN_LOG_CAVITY_FACTOR, _LOG_CAVITY_TOLERANCE = -40.0, 0.01


def sample_probes(n_users: int) -> Array:
    """Return fixed (n, m) random signs, with fewer columns for more users."""
    probe_count = min(max(_PROBE_ENTRIES // n_users, 1), _MAX_PROBE_COUNT)
    return np.random.default_rng(0).choice([-1.0, 1.0], (n_users, probe_count))


class SparsePrior:
    """Each feature's values over the n users are N(0, Q^-1), independently of the other features.

    Args:
        factors: The matrices whose product is Q, in the order in which they are applied.
        diagonal: The (n,) diagonal of Q.
    """

    def __init__(self, factors: Sequence[Operator], diagonal: Array) -> None:
        self._factors, self.diagonal = factors, diagonal

    @classmethod
    def from_precision(cls, precision: Matrix) -> Self:
        """Return the prior with the symmetric, positive definite Q = `precision`."""
        return cls([Operator(precision)], precision.diagonal())

    @classmethod
    def from_steady_state(cls, dynamics: Dynamics) -> Self:
        """Return the prior of the steady state: Q = R'R, where R = (I - B) / alpha maps it to z."""
        root = dynamics.transition_matrix.subtract_from_identity().scale_rows(1 / dynamics.alpha)
        return cls([root, root.T], root.compute_squared_column_norms())

    def apply_precision(self, values: Array) -> Array:
        """Return Q times the (n, m) `values`."""
        for factor in self._factors:
            values = factor @ values
        return values

    @cached_property
    def mean_variance(self) -> float:
        """The users' mean prior variance."""
        return self._estimate_mean_variance(np.zeros_like(self.diagonal))

    def estimate_cavity_precisions(self, data_precisions: Array) -> Array:
        """Estimate how precisely the prior and the other users' ratings determine each profile.

        User i's cavity precision is taken to be c Q_ii. The scalar c gives the correct mean
        posterior variance in the isotropic problem, whose precision is Q + diag(`data_precisions`).

        Args:
            data_precisions: The (n,) precisions per feature of the users' own ratings.

        Returns:
            The (n,) cavity precisions.
        """
        has_data = data_precisions.any()
        variance = self._estimate_mean_variance(data_precisions) if has_data else self.mean_variance

        def compute_excess_variance(log_factor: float) -> float:
            precisions = data_precisions + np.exp(log_factor) * self.diagonal
            return float(np.mean(1 / precisions)) - variance

        bounds = _MIN_LOG_CAVITY_FACTOR, 0.0
        if compute_excess_variance(bounds[0]) <= 0 or compute_excess_variance(bounds[1]) >= 0:
            return self.diagonal  # The cavity is negligible, or the neighbours are known.
        log_factor = brentq(compute_excess_variance, *bounds, xtol=_LOG_CAVITY_TOLERANCE)
        return np.exp(log_factor) * self.diagonal

    def _estimate_mean_variance(self, data_precisions: Array) -> float:
        """Return Hutchinson's estimate of trace((Q + diag(`data_precisions`))^-1) / n."""
        probes = sample_probes(len(self.diagonal))
        inverse_diagonal = 1 / (self.diagonal + data_precisions)[:, None]
        solution = solve_block_jacobi(
            self.apply_off_diagonal,
            inverse_diagonal.__mul__,
            probes.copy(),
            _MAX_PROBE_ITERATIONS,
            _PROBE_TOLERANCE,
        )
        return float(np.vdot(solution, probes)) / probes.size

    def apply_off_diagonal(self, values: Array) -> Array:
        """Return Q without its diagonal, times the (n, m) `values`."""
        products = self.apply_precision(values)
        products -= self.diagonal[:, None] * values
        return products
