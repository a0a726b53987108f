"""The matrix-free posterior, in which every query is a conjugate-gradient (CG) solve."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import override

import numpy as np

from social_rec_agents.beliefs.belief import ALL_USERS, Users
from social_rec_agents.beliefs.gaussian import GaussianBelief, WhitenedRows
from social_rec_agents.beliefs.kalman import validate_block_size
from social_rec_agents.beliefs.model import BeliefModel, compute_root_mean_square
from social_rec_agents.beliefs.solvers.costs import DEFAULT_HORIZON
from social_rec_agents.beliefs.solvers.matrix_free.conjugate_gradients import (
    ConjugateGradients,
    ConvergenceError,
)
from social_rec_agents.beliefs.solvers.matrix_free.design import (
    DesignOperator,
    sample_normals,
    sample_signs,
)
from social_rec_agents.beliefs.solvers.matrix_free.preconditioner import Preconditioner
from social_rec_agents.beliefs.solvers.matrix_free.propagator import Propagator
from social_rec_agents.beliefs.solvers.matrix_free.sampled_variances import CovarianceEstimator
from social_rec_env.catalogs import FiniteCatalog
from social_rec_env.interfaces import Feedback
from social_rec_env.utils.arrays import Array

VARIANCE_DRAWS = 8

_MAX_SIGNAL_TIMES_TOLERANCE = 15
_MAX_FLOAT32_CONDITION_NUMBER, _MIN_FLOAT32_TOLERANCE = 3e4, 0.01
_MAX_ATTENUATION, _MIN_ATTENUATION_ALPHA = 10, 0.01
_MAX_FLOAT32_PRIOR_STD = 1e6
_PROBE_COUNT, _PROBE_TOLERANCE = 4, 0.01

# Multiples of `tolerance`. The draws' sampling error is large anyway, so their solve is coarser.
_PROPAGATOR_TOLERANCE_FACTOR, _PRODUCT_TOLERANCE_FACTOR, _DRAW_TOLERANCE_FACTOR = 0.1, 0.1, 4

# The error that remains lies in the smooth directions, which dominate the profiles. So the
# estimated error, which has less slack than the proven bound, must be this multiple of `tolerance`.
_ESTIMATE_TOLERANCE_FACTOR = 0.5

# A moving average of samples is closer to the next sample than the last one is.
_SAMPLE_GUESS_WEIGHT = 0.5

# The preconditioner and the covariance estimate are approximate, and discounting them costs
# O(n d^3), so they are discounted only once the accumulated factor is below this value.
_MIN_PENDING_DISCOUNT = 0.8
_MIN_WARM_START_DISCOUNT = 0.01  # Below this factor, zero is a better guess than the last solution.


class MatrixFreeBelief(GaussianBelief):
    """The posterior in O(n d^2) memory, plus one item index for each rating.

    A query raises `ConvergenceError` if its solve does not reach `tolerance`. `sample` uses
    perturb-and-MAP. `covariances` is a moving average over `VARIANCE_DRAWS` samples per step.

    Args:
        model: A model with dynamics.
        rng: Draws the samples that estimate the covariances.
        tolerance: The maximum error of a result, in posterior standard deviations, as a root mean
            square over all directions.

    Attributes:
        product_counts: The number of products with the precision matrix since the counter was last
            cleared, keyed by the solve's purpose and its number of right-hand sides.
        mean_row_precision: The sum of the squared norms of all whitened and discounted items,
            divided by n d.

    Raises:
        ValueError: One (d, d) block for each user exceeds the memory limit.
    """

    max_prior_ratio = 30.0

    def __init__(
        self, model: BeliefModel, rng: np.random.Generator, tolerance: float = 0.05
    ) -> None:
        assert model.dynamics is not None
        validate_block_size(*model.shape)
        super().__init__(model)
        self._rng, self._tolerance = rng, tolerance
        self.max_signal_to_noise = _MAX_SIGNAL_TIMES_TOLERANCE / tolerance
        min_noise_std = model.rating_std * model.contrast / self.max_signal_to_noise
        self._initial_noise_std = max(model.noise_std, min_noise_std)
        signal_to_noise = model.rating_std / self._initial_noise_std
        self.dtype = _select_dtype(model, signal_to_noise, tolerance)
        propagator_tolerance = _PROPAGATOR_TOLERANCE_FACTOR * tolerance / max(signal_to_noise, 1)
        self.propagator = Propagator(model.dynamics, propagator_tolerance, self.dtype)
        self._preconditioner = Preconditioner(
            self.propagator, self._d, self.dtype, model.horizon or DEFAULT_HORIZON
        )
        self._initialize_design()
        self._warm_starts: dict[str, Array] = {}
        # One for each purpose, so that reading the mean does not change later samples.
        self._solvers = defaultdict[str, ConjugateGradients](ConjugateGradients)
        self._cache: dict[str, Array] = {}
        self.product_counts: Counter[tuple[str, int]] = Counter()
        self.mean_row_precision = 0.0
        self._pending_discount = 1.0
        self._right_side_offset: Array | float = 0.0

    @override
    def apply_drift(self, fraction: float) -> None:
        """Update the mean exactly, and the covariance by discounting all past rows."""
        unknowns = math.sqrt(1 - fraction) * self._get_mean_unknowns()
        # This factor adds the correct variance in a direction of average precision.
        signal = self.mean_row_precision * self._compute_profile_std() ** 2
        self.discount_rows((1 - fraction) / (1 + fraction * signal))
        # Discounting alone would also shrink the mean, so an offset makes `unknowns` the solution.
        prior_term = self.propagator.apply_inherent_adjoint(
            self.propagator.compute_inherent(unknowns)
        )
        data_term = self.design.compute_adjoint_residuals(unknowns, self._rng, 0)
        self._right_side_offset = prior_term - data_term
        self._warm_starts["mean"] = unknowns

    def discount_rows(self, factor: float) -> None:
        """Multiply the precision of every past row by `factor`.

        Args:
            factor: A number in (0, 1]. Each row's noise variance is in effect divided by it.

        Raises:
            ValueError: `factor` is out of range.
        """
        if not 0 < factor <= 1:
            raise ValueError(f"factor must be in (0, 1], got {factor}")
        if factor == 1:
            return
        self.design.discount_rows(factor)
        self.mean_row_precision *= factor
        self._pending_discount *= factor
        if factor < _MIN_WARM_START_DISCOUNT:
            self._warm_starts.clear()
        if self._pending_discount < _MIN_PENDING_DISCOUNT:
            self._preconditioner.discount_rows(self._pending_discount)
            prior_variance = self._compute_profile_std() ** 2
            self._covariance_estimator.discount_rows(self._pending_discount, prior_variance)
            self._pending_discount = 1.0
        self._cache.clear()

    @override
    def compute_inherent_mean(self) -> Array:
        z = self.propagator.compute_inherent(self._get_mean_unknowns())[:, 0]
        return self.model.prior_mean + z * self._prior_std

    @override
    def mean(self, users: Users = ALL_USERS) -> Array:
        mixed = self._get_cached("mean", lambda: self._propagate_to_step(self._get_mean_unknowns()))
        return self._compute_profiles(mixed[users, 0], users)

    @override
    def sample(
        self, rng: np.random.Generator, scale: float = 1.0, users: Users = ALL_USERS
    ) -> Array:
        unknowns = self._solve_warm_started("sample", rng, scale)
        return self._compute_profiles(self._propagate_to_step(unknowns)[users, 0], users)

    @override
    def sample_marginals(
        self, rng: np.random.Generator, scale: float = 1.0, users: Users = ALL_USERS
    ) -> Array:
        draws = self._get_deviation_draws()[users]
        weights = rng.standard_normal((len(draws), 1, VARIANCE_DRAWS)) / np.sqrt(VARIANCE_DRAWS)
        return self.mean(users) + scale * (weights @ draws)[:, 0] * self._prior_std

    @override
    def covariances(self, users: Users = ALL_USERS) -> Array:
        def update_estimate() -> Array:
            is_prior = self._rating_scale is None
            draws = self._get_deviation_draws()
            return self._covariance_estimator.add_draws(draws, is_prior=is_prior)

        covariances = self._get_cached("covariances", update_estimate)
        covariances = covariances[users] * np.outer(self._prior_std, self._prior_std)
        # A float32 result lets action selection compute in float32 too.
        is_in_range = 1 / _MAX_FLOAT32_PRIOR_STD < self._prior_std.max() < _MAX_FLOAT32_PRIOR_STD
        return covariances.astype(self.dtype, copy=False) if is_in_range else covariances

    @override
    def covariance_times(self, directions: Array, users: Users = ALL_USERS) -> Array:
        scaled = directions.swapaxes(0, 1) * self._prior_std
        unit = np.abs(scaled).max() or 1.0  # Avoids float32 overflow and underflow.
        padded = np.zeros((self._n, *scaled.shape[1:]), self.dtype)
        padded[users] = scaled / unit
        right_side = self.propagator.apply_step_adjoint(self.step, padded)
        tolerance = _PRODUCT_TOLERANCE_FACTOR * self._tolerance
        tolerance = tolerance * compute_root_mean_square(right_side) * self._get_unknown_prior_std()
        solution = self._solve_system("direction", right_side, tolerance, tolerance)
        return unit * self._propagate_to_step(solution)[users].swapaxes(0, 1) * self._prior_std

    def _initialize_design(self) -> None:
        catalog = self.catalog
        vectors = catalog.items * self._prior_std if isinstance(catalog, FiniteCatalog) else None
        self.design = DesignOperator(
            self.propagator, self.model.shape, vectors, self._initial_noise_std, self.dtype
        )
        self._covariance_estimator = CovarianceEstimator()

    @override
    def _scale_prior(self, factor: float) -> None:
        super()._scale_prior(factor)
        self._initialize_design()

    @override
    def _compute_profile_std(self) -> float:
        return self._preconditioner.profile_std

    def _get_unknown_prior_std(self) -> float:
        return self._compute_profile_std() if self.propagator.has_steady_start else 1.0

    @override
    def _condition_on_rows(self, rows: WhitenedRows, feedback: Feedback) -> None:
        self.design.add_rows(self.step, rows, feedback.items)
        self._preconditioner.add_rows(rows)
        self.mean_row_precision += float(np.vdot(rows.items, rows.items)) / (self._n * self._d)
        self._covariance_estimator.condition(rows.users, rows.items)
        self._cache.clear()

    @override
    def _advance_state(self) -> None:
        if not self.propagator.has_converged(self.step - 1):
            self._preconditioner.advance()
            self._cache.clear()

    def _get_cached(self, key: str, compute: Callable[[], Array]) -> Array:
        """Return the result of `compute`, cached until the posterior changes."""
        if key not in self._cache:
            self._cache[key] = compute()
        return self._cache[key]

    def _get_mean_unknowns(self) -> Array:
        return self._get_cached("unknowns", lambda: self._solve_warm_started("mean", self._rng, 0))

    def _propagate_to_step(self, unknowns: Array) -> Array:
        return self.propagator.compute_profiles(self.step, unknowns)

    def _get_deviation_draws(self) -> Array:
        """Return this step's (n, m, d) samples of A(t) z minus its mean."""

        def sample_deviations() -> Array:
            # The covariance of this right side is the posterior precision.
            right_side = self.design.sample_adjoint_noise(self._rng, VARIANCE_DRAWS)
            signs = sample_signs(self._rng, right_side.shape, self.dtype)
            right_side += self.propagator.apply_inherent_adjoint(signs)
            solution = self._solve_system(
                "draws",
                right_side,
                _DRAW_TOLERANCE_FACTOR * self._tolerance,
                self._tolerance,
            )
            return self._propagate_to_step(solution)

        return self._get_cached("deviations", sample_deviations)

    def _solve_warm_started(self, purpose: str, rng: np.random.Generator, scale: float) -> Array:
        """Return the mean of the unknowns plus `scale` times a sample of their deviation."""
        if purpose not in self._warm_starts:
            self._warm_starts[purpose] = np.zeros((self._n, 1, self._d), self.dtype)
        guess = self._warm_starts[purpose]
        self.product_counts[purpose, 1] += 1
        residual = self.design.compute_adjoint_residuals(guess, rng, scale)
        prior_residual = -self.propagator.compute_inherent(guess)
        if scale:
            prior_residual += scale * sample_normals(rng, guess.shape, self.dtype)
        residual += self.propagator.apply_inherent_adjoint(prior_residual)
        residual += self._right_side_offset
        # With weak evidence, zero is within the absolute tolerance, but a greedy agent needs the
        # solution's direction; so the tolerance is then relative to the right side's magnitude.
        prior_std = self._get_unknown_prior_std()
        precision_ratio = 1 + self.mean_row_precision * self._compute_profile_std() ** 2
        magnitude = max(
            compute_root_mean_square(residual) * prior_std,
            compute_root_mean_square(guess) * precision_ratio / prior_std,
        )
        tolerance = self._tolerance * min(1.0, magnitude)
        correction = self._solve_system(purpose, residual, tolerance, tolerance)
        self._warm_starts[purpose] = guess + (_SAMPLE_GUESS_WEIGHT if scale else 1) * correction
        return guess + correction

    def _solve_system(
        self, purpose: str, right_side: Array, tolerance: float, estimate_tolerance: float
    ) -> Array:
        """Return the inverse of the posterior precision times the (n, m, d) `right_side`.

        Raises:
            ConvergenceError: The error was neither proven to be within `tolerance`, nor estimated
                to be well within `estimate_tolerance`.
        """
        propagator, root_size = self.propagator, right_side.size**0.5

        def apply_precision(unknowns: Array) -> Array:
            self.product_counts[purpose, right_side.shape[1]] += 1
            prior_term = propagator.apply_inherent_adjoint(propagator.compute_inherent(unknowns))
            return prior_term + self.design.apply_gram(unknowns)

        try:
            return self._solvers[purpose].solve(
                apply_precision,
                self._preconditioner.apply_inverse,
                right_side,
                # The posterior precision is at least the prior's, so the residual bounds the error.
                max_residual=tolerance * root_size / propagator.max_prior_std,
                max_error=_ESTIMATE_TOLERANCE_FACTOR * estimate_tolerance * root_size,
            )
        except ConvergenceError as error:
            raise ConvergenceError(
                f"conjugate gradients did not converge at step {self.step} ({error}, "
                f"tolerance={self._tolerance:g}, noise_std={self.noise_std:g}); increase tolerance "
                "or use solver='dense'"
            ) from None


def _select_dtype(
    model: BeliefModel, signal_to_noise: float, tolerance: float
) -> type[np.floating]:
    """Return float32 if its rounding error is well within `tolerance`, else float64."""
    dynamics, n = model.dynamics, model.shape[0]
    assert dynamics is not None
    condition_number = signal_to_noise**2 * (model.horizon or np.inf) * model.n_rows / n
    if tolerance < _MIN_FLOAT32_TOLERANCE:
        return np.float64
    is_borderline = 1 < condition_number / _MAX_FLOAT32_CONDITION_NUMBER <= _MAX_ATTENUATION
    if is_borderline and np.min(dynamics.alpha) >= _MIN_ATTENUATION_ALPHA:
        # Averaging over neighbors attenuates the profiles, and the rounding errors with them.
        probes = np.random.default_rng(0).standard_normal((n, _PROBE_COUNT))
        steady_state = dynamics.without_pull.compute_steady_state(probes, _PROBE_TOLERANCE)
        condition_number *= compute_root_mean_square(steady_state) ** 2
    return np.float32 if condition_number <= _MAX_FLOAT32_CONDITION_NUMBER else np.float64
