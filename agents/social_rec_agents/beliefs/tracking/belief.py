"""A belief that compares each rating with its prediction, and adapts to systematic errors."""

import math
from collections.abc import Hashable
from typing import override

import numpy as np

from social_rec_agents.beliefs.belief import ALL_USERS, Belief, BeliefWrapper, Users
from social_rec_agents.beliefs.calibration import CalibrationTest
from social_rec_agents.beliefs.gaussian import GaussianBelief
from social_rec_agents.beliefs.tracking.drift import DriftEstimator
from social_rec_agents.beliefs.tracking.outliers import VarianceScales
from social_rec_agents.beliefs.tracking.predictions import Predictions
from social_rec_env.interfaces import Feedback
from social_rec_env.utils.arrays import Array

# A window has this fraction of n ratings, since evaluating it costs O(n), and at least the minimum.
_WINDOW_FRACTION, _MIN_WINDOW_ROWS = 1 / 8, 64

_MAX_MONITORED_ROWS = 1024  # Of a larger batch, evenly spaced rows suffice.
_MIN_ERROR_VARIANCE = 1e-100  # Avoids 0 / 0 for a zero item vector without noise.


class TrackingBelief(BeliefWrapper):
    """Apply drift to a Gaussian belief when its errors show change, and widen it for outliers.

    While the errors are as the model predicts, the wrapped belief is not affected.

    Args:
        current: A `GaussianBelief` that implements `apply_drift`, inside any wrappers.
        calibration: A test to which the errors are also reported.

    Raises:
        ValueError: The solver does not implement `apply_drift`.
    """

    def __init__(self, current: Belief, calibration: CalibrationTest | None = None) -> None:
        super().__init__(current)
        solver = self._get_solver()
        if type(solver).apply_drift is Belief.apply_drift:
            raise ValueError(
                f"tracking changes requires a solver that can drift, but {type(solver).__name__} "
                "does not implement apply_drift(fraction); implement it, or select another solver"
            )
        self._prior_mean, self._calibration = solver.model.prior_mean, calibration
        self._drift_estimator = DriftEstimator(self._prior_mean)
        self._variance_scales = VarianceScales(self.n_users)
        self._window_size = max(_WINDOW_FRACTION * self.n_users, _MIN_WINDOW_ROWS)
        self._window: list[tuple[Array, ...]] = []
        self._window_row_count = 0
        # Action selection and the comparison request the same users' moments.
        self._cached_moments: tuple[Hashable, Array, Array] | None = None

    @override
    def __repr__(self) -> str:
        rate = self._drift_estimator.rate
        if not rate:
            return repr(self.current)
        return f"{type(self).__name__}({self.current!r}, rate={rate:.2g})"

    @override
    def covariances(self, users: Users = ALL_USERS) -> Array:
        covariances = self._get_moments(users)[1]
        scales = self._variance_scales.scales[users, None, None]
        return covariances * scales.astype(covariances.dtype)  # float32 halves the scoring time.

    @override
    def predict(self, users: Users, vectors: Array, items: Array | None) -> tuple[Array, Array]:
        means, covariances = self._get_moments(users)
        variances = np.abs(np.vecdot(vectors @ covariances, vectors))
        if self._variance_scales.has_outliers:
            variances *= self._variance_scales.scales[users, None]
        return np.matvec(vectors, means), variances

    @override
    def covariance_times(self, directions: Array, users: Users = ALL_USERS) -> Array:
        std_scales = self._compute_std_scales(users)
        return std_scales * self.current.covariance_times(std_scales * directions, users)

    @override
    def sample(
        self, rng: np.random.Generator, scale: float = 1.0, users: Users = ALL_USERS
    ) -> Array:
        return self._widen_sample(self.current.sample(rng, scale, users), users)

    @override
    def sample_marginals(
        self, rng: np.random.Generator, scale: float = 1.0, users: Users = ALL_USERS
    ) -> Array:
        return self._widen_sample(self.current.sample_marginals(rng, scale, users), users)

    @override
    def condition(self, feedback: Feedback) -> None:
        users: Users = feedback.users
        if not (row_count := len(feedback.users)):
            return
        if not self._cached_moments or self._cached_moments[0] != _make_key(users):
            users = self._get_solver().validate_feedback(feedback)
        rows = ALL_USERS
        if row_count > _MAX_MONITORED_ROWS:
            rows = slice(None, None, math.ceil(row_count / _MAX_MONITORED_ROWS))
            users = rows if isinstance(users, slice) else users[rows]
        profiles, covariances = self._get_moments(users)
        self._cached_moments = None
        self.current.condition(feedback)
        noise_stds = self._get_solver().last_noise_std
        if isinstance(noise_stds, np.ndarray):
            noise_stds = noise_stds[rows]
        vectors = feedback.vectors[rows].copy()
        means = np.vecdot(profiles, vectors)
        variances = np.vecdot(np.matvec(covariances, vectors), vectors)
        errors = feedback.values[rows] - means
        self._window.append(
            (
                feedback.users[rows].copy(),
                vectors,
                means,
                errors,
                variances,
                variances + noise_stds**2,
            )
        )
        self._window_row_count += row_count

    @override
    def apply_drift(self, fraction: float) -> None:
        self._cached_moments = None
        self.current.apply_drift(fraction)

    @override
    def advance(self) -> None:
        self._cached_moments = None
        self.current.advance()
        if self._window_row_count < self._window_size:
            return
        window = Predictions(*map(np.concatenate, zip(*self._window, strict=True)))
        window = window._replace(
            signal_variances=np.abs(window.signal_variances),
            error_variances=np.maximum(window.error_variances, _MIN_ERROR_VARIANCE),
        )
        if self._calibration:
            variance_scores = window.compute_variance_scores() * window.signal_variances
            mean_scores = window.compute_mean_scores(self._prior_mean)
            self._calibration.add_scores(np.array([variance_scores, mean_scores]))
        round_count = self._window_row_count / self.n_users
        self._window.clear()
        self._window_row_count = 0
        fraction = self._drift_estimator.estimate_fraction(window, self.mean(), round_count)
        self._variance_scales.update(window, fraction)
        if fraction:
            self.apply_drift(fraction)

    def _get_solver(self) -> GaussianBelief:
        solver = self.current
        while isinstance(solver, BeliefWrapper):
            solver = solver.current
        assert isinstance(solver, GaussianBelief)
        return solver

    def _get_moments(self, users: Users) -> tuple[Array, Array]:
        """Return the wrapped belief's means and covariances, which the caller must not modify."""
        key = _make_key(users)
        cached = self._cached_moments  # Read once, since threads search a catalog in blocks.
        if cached is None or cached[0] != key:
            cached = key, self.current.mean(users), self.current.covariances(users)
            self._cached_moments = cached
        return cached[1], cached[2]

    def _compute_std_scales(self, users: Users) -> Array:
        return np.sqrt(self._variance_scales.scales[users, None])

    def _widen_sample(self, profiles: Array, users: Users) -> Array:
        if self._variance_scales.has_outliers:
            profiles += (self._compute_std_scales(users) - 1) * (profiles - self.mean(users))
        return profiles


def _make_key(users: Users) -> Hashable:
    return users if isinstance(users, slice) else (users.dtype, users.tobytes())
