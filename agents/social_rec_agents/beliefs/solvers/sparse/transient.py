"""The profiles before the mixing time, as a regression on their steady state."""

import math

import numpy as np

from social_rec_agents.beliefs.solvers.sparse.prior import sample_probes
from social_rec_env.social.dynamics import Dynamics

_STEADY_STATE_TOLERANCE = 1e-3

# The variance of A(t) z - x, relative to that of x, below which the profiles count as steady.
_CONVERGED_VARIANCE_RATIO = 1e-3


def estimate_mixing_steps(dynamics: Dynamics) -> float:
    """Return about how many steps the profiles need to become steady; infinity at an alpha of 0."""
    if dynamics.is_stationary:
        return 0.0
    min_alpha = float(np.min(dynamics.alpha))
    decay_rate = 1 - (1 - min_alpha) * (1 - dynamics.pull)
    return -math.log(_CONVERGED_VARIANCE_RATIO) / (2 * decay_rate) if min_alpha else math.inf


class Transient:
    """Approximate A(t) z by `gain` times its limit x, plus independent noise.

    Both coefficients are least-squares estimates from random probes, advanced by the dynamics.

    Args:
        dynamics: Linear dynamics with a positive alpha.

    Attributes:
        gain: The regression coefficient at the current step.
        residual_variance: The variance of an entry of A(t) z - `gain` x.
    """

    def __init__(self, dynamics: Dynamics) -> None:
        probes = sample_probes(dynamics.n_users)
        self._transition_matrix = dynamics.transition_matrix
        self._limit = dynamics.compute_steady_state(probes, _STEADY_STATE_TOLERANCE)
        self._limit_variance = float(np.mean(self._limit**2))
        self._deviation = dynamics.compute_initial_profiles(probes) - self._limit
        self._fit_regression()

    def advance(self) -> bool:
        """Advance one step, and return whether the profiles have converged."""
        self._deviation = self._transition_matrix @ self._deviation
        return self._fit_regression() < _CONVERGED_VARIANCE_RATIO * self._limit_variance

    def _fit_regression(self) -> float:
        """Update the coefficients, and return the variance of A(t) z - x."""
        deviation = self._deviation
        variance = float(np.vdot(deviation, deviation)) / deviation.size
        slope = float(np.vdot(deviation, self._limit)) / deviation.size / self._limit_variance
        self.gain = 1 + slope
        self.residual_variance = max(variance - slope**2 * self._limit_variance, 0.0)
        return variance
