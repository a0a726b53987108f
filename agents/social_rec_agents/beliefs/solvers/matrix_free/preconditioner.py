"""An approximate inverse of the posterior precision, which accelerates conjugate gradients."""

import math

import numpy as np

from social_rec_agents.beliefs.gaussian import WhitenedRows
from social_rec_agents.beliefs.kalman import condition_covariances, iterate_distinct_batches
from social_rec_agents.beliefs.model import compute_root_mean_square
from social_rec_agents.beliefs.solvers.matrix_free.discounting import discount_covariances
from social_rec_agents.beliefs.solvers.matrix_free.propagator import Propagator
from social_rec_agents.beliefs.solvers.matrix_free.surrogate import SurrogatePrecision
from social_rec_env.utils.arrays import Array

_MAX_AMPLIFICATION = 100.0
_MAX_ROW_SIGNAL = 3.0  # A soft cap on a row's signal-to-noise ratio, for non-stationary dynamics.
_PROBE_COUNT = 5  # One vector of ones; the others have random signs.

# With weak data the precision is near I, and so should L be. Both constants were chosen by the
# iteration counts on the synthetic ids.
_RHO_PRIOR_WEIGHT = 0.5
_SHIFT_WEIGHT = 0.5  # Of the coarse correction, where L already covers part of the common shift.

# If the common shift is the only slow direction, it is best left to the coarse correction.
_MAX_FAST_MIXING_TIME, _FAST_RHO_PRIOR_WEIGHT = 4, 1e-6

# The surrogate's iterations cost as much as 10 steps of a pass. They are used from this step on,
# once the data's 1 - rho is within this ratio of the surrogate's.
_MIN_SURROGATE_STEP, _MAX_SURROGATE_GAP_RATIO = 20, 1.8
_MAX_SURROGATE_ELEMENTS = 2**25


class Preconditioner:
    """Block Jacobi, with one d x d block for each user, plus a coarse correction.

    The blocks are accurate in coordinates where a rating depends on one user only, which holds for
    the unknowns at a steady start. Otherwise every A(t) is approximated by a multiple of L^-1,
    where L = I - rho P. The precision is then L^-T (L'L + G) L^-1 with G block diagonal, and
    approximating L'L by I gives the inverse L (I + G)^-1 L'. In both cases the blocks overestimate
    the prior precision of a shift common to all users, so the coarse correction adds the exact
    inverse in those d directions.

    Once passes are long, the blocks instead precondition a few iterations on a
    `SurrogatePrecision`, which halves the number of passes. That is not linear in the residuals.

    Args:
        propagator: Provides the dynamics and the parameterization of the unknowns.
        n_features: The number d of features.
        dtype: The dtype of the blocks.
        horizon: The expected number of steps.
    """

    def __init__(
        self, propagator: Propagator, n_features: int, dtype: type[np.floating], horizon: int
    ) -> None:
        self._propagator, self._influence = propagator, propagator.dynamics.influence
        n = self._influence.n_users
        self._probes = np.random.default_rng(0).choice([-1, 1], (n, _PROBE_COUNT)).astype(dtype)
        self._probes[:, 0] = 1
        # Estimate the prior precision's diagonal from the probes, with a floor against their noise.
        adjoint_probes = propagator.apply_inherent_adjoint(self._probes[:, 1:])
        prior_precision = np.mean(adjoint_probes**2, axis=1)
        prior_precision = np.maximum(prior_precision, 0.5 * np.median(prior_precision) + 0.5)
        self._prior_precisions = prior_precision
        self._blocks: Array = np.eye(n_features, dtype=dtype) / prior_precision[:, None, None]
        self._shift_precision: Array = n * np.eye(n_features)
        self._shift_covariance: Array | None = None
        self._mixed_probes = propagator.dynamics.compute_initial_profiles(self._probes)
        self._rho = self._mean_data_precision = 0.0
        self._rho_prior_weight, self._shift_weight = _RHO_PRIOR_WEIGHT, _SHIFT_WEIGHT
        if propagator.has_steady_start or propagator.mixing_time <= _MAX_FAST_MIXING_TIME:
            self._rho_prior_weight, self._shift_weight = _FAST_RHO_PRIOR_WEIGHT, 1.0
        self._fit_mixing_approximation()
        self._step, self._surrogate = 0, None
        if (
            propagator.dynamics.start == "zero"
            and min(propagator.mixing_time, horizon) >= 2 * _MIN_SURROGATE_STEP
            and 4 * self._blocks.size <= _MAX_SURROGATE_ELEMENTS
        ):
            self._surrogate = SurrogatePrecision(
                propagator.dynamics, self._probes[:, 1:], n_features, horizon
            )

    def advance(self) -> None:
        """Advance from A(t) to A(t + 1)."""
        self._step += 1
        self._mixed_probes = self._propagator.dynamics.advance(self._probes, self._mixed_probes)
        self._fit_mixing_approximation()

    def add_rows(self, rows: WhitenedRows) -> None:
        """Condition the blocks and the coarse correction on `rows` of the current step."""
        shift_rows = rows.items * self._mixed_probes[rows.users, :1]
        self._shift_precision += shift_rows.T @ shift_rows
        self._shift_covariance = None
        items = self._mixing_scale * rows.items
        self._mean_data_precision += float(np.vdot(items, items)) / self._blocks[..., 0].size
        self._fit_rho()
        if not self._propagator.dynamics.is_stationary:
            # L^-1 only approximates A(t), so overconfident blocks would slow convergence.
            signals = np.vecdot(items, items) / items.shape[1] / _MAX_ROW_SIGNAL**2
            divisors = (1 + signals[:, None]) ** 0.5
            items /= divisors
            if self._surrogate:
                self._surrogate.add_rows(
                    rows.users, rows.items / divisors, self._mixed_probes[:, 1:]
                )
        for batch, users in iterate_distinct_batches(rows.users, len(items), self._blocks[0].size):
            condition_covariances(self._blocks, users, items[batch])

    def discount_rows(self, factor: float) -> None:
        """Multiply the precision of all rows so far by `factor`."""
        discount_covariances(self._blocks, self._prior_precisions, factor)
        n, d, _ = self._blocks.shape
        self._shift_precision = factor * self._shift_precision + (1 - factor) * n * np.eye(d)
        self._shift_covariance = None
        self._mean_data_precision *= factor
        if self._surrogate:
            self._surrogate.discount_rows(factor)
        self._fit_rho()

    def apply_inverse(self, residuals: Array) -> Array:
        """Return the approximate inverse of the precision times the (n, m, d) `residuals`."""
        if self._shift_covariance is None:
            covariance = self._shift_weight * np.linalg.inv(self._shift_precision)
            self._shift_covariance = covariance.astype(residuals.dtype)
        surrogate, shift_covariance = self._surrogate, self._shift_covariance
        if (
            surrogate
            and self._step >= _MIN_SURROGATE_STEP
            and 1 - self._rho <= _MAX_SURROGATE_GAP_RATIO * (1 - surrogate.rho)
        ):
            scaled_covariance = shift_covariance / (1 - surrogate.rho) ** 2
            result = surrogate.solve(
                residuals - surrogate.rho * (self._influence.T @ residuals),
                lambda values: values @ self._blocks + values.sum(axis=0) @ scaled_covariance,
            )
            return result - surrogate.rho * (self._influence @ result)
        if self._rho:
            result = (residuals - self._rho * (self._influence.T @ residuals)) @ self._blocks
            result -= self._rho * (self._influence @ result)
        else:
            result = residuals @ self._blocks
        result += residuals.sum(axis=0) @ self._shift_covariance
        return result

    def _fit_rho(self) -> None:
        """Choose rho so that L^-1 amplifies a common shift as much as all rows so far do."""
        if not self._propagator.has_steady_start:
            shift_precision = float(np.trace(self._shift_precision)) / self._blocks[..., 0].size
            inverse_gain = math.sqrt(
                (self._rho_prior_weight + self._mean_data_precision)
                / (self._rho_prior_weight + max(shift_precision - 1, 0))
            )
            self._rho = 1 - min(1.0, max(1 / _MAX_AMPLIFICATION, inverse_gain))

    def _fit_mixing_approximation(self) -> None:
        """Fit the scale s in A(t) ~ s L^-1, from A(t) times the probes."""
        mixed_ones, mixed_signs = self._mixed_probes[:, 0], self._mixed_probes[:, 1:]
        common_power = compute_root_mean_square(mixed_ones) ** 2
        variance = compute_root_mean_square(mixed_signs) ** 2 + common_power / len(mixed_ones)
        self.profile_std: float = variance**0.5
        self._mixing_scale = 1.0
        if self._propagator.has_steady_start:
            return
        whitened = mixed_signs - self._rho * (self._influence @ mixed_signs)
        whitened -= whitened.sum(axis=0) / len(whitened)
        self._mixing_scale = compute_root_mean_square(whitened)
