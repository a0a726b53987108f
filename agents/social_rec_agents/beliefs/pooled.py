"""A posterior that needs no graph: a shared profile plus a personal offset for each user."""

from typing import NamedTuple, override

import numpy as np

from social_rec_agents.beliefs.belief import ALL_USERS, Users, sample_gaussians
from social_rec_agents.beliefs.gaussian import GaussianBelief, WhitenedRows
from social_rec_agents.beliefs.kalman import (
    condition_covariances,
    iterate_distinct_batches,
    validate_block_size,
)
from social_rec_agents.beliefs.model import BeliefModel
from social_rec_env.interfaces import Feedback
from social_rec_env.utils.arrays import Array, iterate_row_slices

# Large worlds store their (n, d, d) arrays in float32, unless the noise is too low for it.
_FLOAT32_MIN_ELEMENTS = 20_000_000
_FLOAT32_MAX_SIGNAL_TO_NOISE = 100.0

_GROWTH_TOLERANCE = 1e-12


class Growth(NamedTuple):
    """A factor that converges geometrically to 1.

    Attributes:
        initial: The factor at step 0.
        rate: The fraction by which its distance from 1 decreases at each step.
    """

    initial: float = 1.0
    rate: float = 1.0

    def compute_factor(self, steps: Array | int) -> Array:
        """Return the factor at `steps`."""
        return np.asarray(1 + (self.initial - 1) * (1 - self.rate) ** steps)

    def compute_progress(self, steps: Array | int) -> Array:
        """Return the fraction of the factor's total squared increments that precedes `steps`."""
        return np.asarray(1 - (1 - self.rate) ** (2 * steps))


class Population(NamedTuple):
    """The hyperparameters of a `PooledBelief`. Variances are in units of `prior_std`^2.

    Social influence rescales the shared profile and the personal offsets until they converge. It
    also changes the offsets' directions, which is modelled as a random walk.

    Attributes:
        shared: The variance of the shared profile.
        personal: The initial variance of a personal offset.
        random_walk_variance: The total variance of the random walk.
        shared_growth: The factor g(t) on the shared profile.
        personal_growth: The factor h(t) on the personal offsets.
    """

    shared: float
    personal: float
    random_walk_variance: float = 0.0
    shared_growth: Growth = Growth()
    personal_growth: Growth = Growth()


class PooledBelief(GaussianBelief):
    """The exact posterior of u_i(t) = g(t) (prior_mean + shared) + h(t) personal_i(t).

    Given the shared profile s, users are independent: personal_i ~ N(m_i - M_i s, T_i), with means
    m, loadings M and covariances T, so memory is O(n d^2). With `population.shared` = 0 this is an
    independent ridge regression for each user.
    """

    max_signal_to_noise = 1e4
    max_prior_ratio = 100.0

    def __init__(self, model: BeliefModel, population: Population) -> None:
        n, d = model.shape
        validate_block_size(n, d)
        super().__init__(model.replace(dynamics=None, sampled=False))
        self.population = population
        use_float32 = (
            n * d * d >= _FLOAT32_MIN_ELEMENTS
            and model.rating_std <= _FLOAT32_MAX_SIGNAL_TO_NOISE * model.noise_std
        )
        dtype: type[np.floating] = np.float32 if use_float32 else np.float64
        self._means: Array = np.zeros((n, d))
        self._covariances: Array = np.tile(population.personal * np.eye(d, dtype=dtype), (n, 1, 1))
        self._shared_size = d if population.shared else 0
        self._loadings: Array = np.zeros((n, d, self._shared_size), dtype)
        self._shared_precision: Array = np.eye(self._shared_size) / (population.shared or 1)
        self._shared_information: Array = np.zeros(self._shared_size)
        self._solve_shared_profile()
        self._update_growth_factors()

    @override
    def mean(self, users: Users = ALL_USERS) -> Array:
        return self._compute_conditional_mean(self._shared_mean, users)

    @override
    def covariances(self, users: Users = ALL_USERS) -> Array:
        covariances = self._personal_factor**2 * self._covariances[users]
        if self._shared_size:
            jacobians = self._compute_shared_jacobians(users)
            roots = jacobians.reshape(-1, self._d) @ self._shared_root.astype(jacobians.dtype)
            roots = roots.reshape(jacobians.shape)
            covariances += roots @ np.ascontiguousarray(roots.swapaxes(1, 2))
        return covariances * np.outer(self._prior_std, self._prior_std)

    @override
    def covariance_times(self, directions: Array, users: Users = ALL_USERS) -> Array:
        scaled_directions = directions.swapaxes(0, 1) * self._prior_std
        products = self._personal_factor**2 * (scaled_directions @ self._covariances[users])
        if self._shared_size:
            jacobians, root = self._compute_shared_jacobians(users), self._shared_root
            shared_products = (scaled_directions @ jacobians).sum(axis=0) @ root @ root.T
            products += shared_products @ jacobians.swapaxes(1, 2)
        return products.swapaxes(0, 1) * self._prior_std

    @override
    def sample(
        self, rng: np.random.Generator, scale: float = 1.0, users: Users = ALL_USERS
    ) -> Array:
        normals = rng.standard_normal(self._shared_size)
        shared_profile = self._shared_mean + scale * self._shared_root @ normals
        profiles = self._compute_conditional_mean(shared_profile, users)
        covariances = self._covariances[users]
        for chunk in iterate_row_slices(len(profiles), self._d**2):
            offsets = sample_gaussians(covariances[chunk], rng)
            profiles[chunk] += scale * self._personal_factor * offsets * self._prior_std
        return profiles

    @override
    def _condition_on_rows(self, rows: WhitenedRows, feedback: Feedback) -> None:
        for batch, users in iterate_distinct_batches(rows.users, len(rows.items), self._d**2):
            personal_design = self._personal_factor * rows.items[batch]
            gains, variances = condition_covariances(self._covariances, users, personal_design)
            innovations = rows.targets[batch] - np.vecdot(self._means[users], personal_design)
            self._means[users] += gains * innovations[:, None]
            if self._shared_size:
                dtype = self._loadings.dtype
                # The regressors of the shared profile, with the personal offset marginalized out.
                correction = (personal_design.astype(dtype)[:, None] @ self._loadings[users])[:, 0]
                shared_design = self._shared_factor * rows.items[batch] - correction
                self._loadings[users] += np.einsum(
                    "ki,kj->kij", gains, shared_design, dtype=dtype, casting="same_kind"
                )
                self._shared_precision += (shared_design.T / variances) @ shared_design
                self._shared_information += (innovations / variances) @ shared_design
        if self._shared_size:
            self._solve_shared_profile()

    @override
    def apply_drift(self, fraction: float) -> None:
        """Keep the exact joint distribution of the shared profile and each single user's offset."""
        retained, correlation = 1 - fraction, (1 - fraction) ** 0.5
        if self._shared_size:
            old_covariance = self._shared_root @ self._shared_root.T
            renewed = fraction * self.population.shared * np.eye(self._d)
            self._shared_precision = np.linalg.inv(retained * old_covariance + renewed)
            new_mean = correlation * self._shared_mean
            self._shared_information = self._shared_precision @ new_mean
            # The old shared profile is `offset` + `gain` times the new one, plus a residual.
            gain = correlation * old_covariance @ self._shared_precision
            offset = self._shared_mean - gain @ new_mean
            residual_covariance = old_covariance @ self._shared_precision @ renewed
            for users in iterate_row_slices(self._n, self._d**2):
                loadings = self._loadings[users]
                self._means[users] -= loadings @ offset
                self._covariances[users] += loadings @ residual_covariance @ loadings.mT
                self._loadings[users] = correlation * loadings @ gain
            self._solve_shared_profile()
        self._means *= correlation
        self._covariances *= retained
        self._add_personal_variance(fraction * self.population.personal)

    def _add_personal_variance(self, variance: float) -> None:
        self._covariances.reshape(self._n, -1)[:, :: self._d + 1] += variance

    def _solve_shared_profile(self) -> None:
        self._shared_root = np.linalg.inv(np.linalg.cholesky(self._shared_precision)).T
        self._shared_mean = self._shared_root @ (self._shared_information @ self._shared_root)

    @override
    def _advance_state(self) -> None:
        if self._is_growing:
            growth = self.population.personal_growth
            increment = growth.compute_progress(self.step) - growth.compute_progress(self.step - 1)
            self._add_personal_variance(float(self.population.random_walk_variance * increment))
            self._update_growth_factors()

    def _update_growth_factors(self) -> None:
        shared, personal = self.population.shared_growth, self.population.personal_growth
        self._shared_factor = float(shared.compute_factor(self.step))
        self._personal_factor = float(personal.compute_factor(self.step))
        self._is_growing = (1 - min(shared.rate, personal.rate)) ** self.step > _GROWTH_TOLERANCE
        if self._has_prior_offset:
            self._prior_profiles = self._shared_factor * self.model.prior_mean

    @override
    def _compute_profile_std(self) -> float:
        shared_variance = self.population.shared * self._shared_factor**2
        return float(np.sqrt(shared_variance + self.population.personal * self._personal_factor**2))

    def _compute_shared_jacobians(self, users: Users) -> Array:
        """Return the (k, d, d) derivatives of the users' means by the shared profile."""
        jacobians = -self._personal_factor * self._loadings[users]
        jacobians.reshape(len(jacobians), -1)[:, :: self._d + 1] += self._shared_factor
        return jacobians

    def _compute_conditional_mean(self, shared_profile: Array, users: Users) -> Array:
        """Return the users' (k, d) mean profiles, given `shared_profile`."""
        z = self._personal_factor * self._means[users]
        if self._shared_size:
            loadings = self._loadings[users]
            correction = loadings.reshape(-1, self._d) @ shared_profile.astype(loadings.dtype)
            correction = correction.reshape(z.shape)
            z += self._shared_factor * shared_profile - self._personal_factor * correction
        return self._compute_profiles(z, users)
