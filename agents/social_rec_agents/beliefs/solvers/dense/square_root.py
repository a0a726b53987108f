"""The base class of the square-root solvers, which stay positive definite at any noise level."""

import abc
from typing import override

import numpy as np

from social_rec_agents.beliefs.belief import ALL_USERS, Users
from social_rec_agents.beliefs.gaussian import WhitenedRows
from social_rec_agents.beliefs.model import BeliefModel
from social_rec_agents.beliefs.solvers import costs
from social_rec_agents.beliefs.solvers.dense.base import DenseBelief
from social_rec_env.interfaces import Feedback
from social_rec_env.utils.arrays import Array

_MIN_UNKNOWNS_FOR_FLOAT32 = 1_000
_MAX_FLOAT32_ERROR = 2e-3  # In posterior standard deviations.
_FLOAT32_EPSILON = float(np.finfo(np.float32).eps)


class SquareRootBelief(DenseBelief):
    """A dense belief that stores a square root of the covariance or the precision.

    A large factor starts in float32. It is converted to float64 permanently before its estimated
    rounding error reaches 0.002 posterior standard deviations.
    """

    _factor: Array

    @override
    def _initialize_state(self, force_float64: bool) -> None:
        self._precision_trace, self._update_count = 1.0, 0
        self._cached_root: Array | None = None
        self._cached_users: list[int] | None = None
        use_float32 = not force_float64 and self._n_unknowns >= _MIN_UNKNOWNS_FOR_FLOAT32
        self._initialize_factor(np.float32 if use_float32 else np.float64)

    @staticmethod
    def _estimate_dtype_factor(model: BeliefModel) -> float:
        """Return the relative cost of the dtype that the factor has for most of an episode."""
        n, d = model.shape
        if n * d < _MIN_UNKNOWNS_FOR_FLOAT32:
            return costs.DENSE_FLOAT64_FACTOR
        return costs.estimate_dtype_factor(model, _MAX_FLOAT32_ERROR)

    @abc.abstractmethod
    def _initialize_factor(self, dtype: type[np.floating]) -> None:
        """Set `_factor` for the prior."""

    @abc.abstractmethod
    def _transform_normals(self, normals: Array | None) -> Array:
        """Return the (nd,) mean of z, plus a root of its covariance times `normals` if given."""

    @abc.abstractmethod
    def _apply_z_covariance(self, directions: Array) -> Array:
        """Multiply each of the (m, nd) `directions` by the covariance of z."""

    @abc.abstractmethod
    def _update_factor(self, rows: WhitenedRows) -> None:
        """Condition on targets = X z + N(0, I), where row r of X is A[users[r]] kron items[r]."""

    @abc.abstractmethod
    def _set_moments(self, mean: Array, covariance: Array) -> None:
        """Set `_factor`, in float64, from the (nd,) mean and (nd, nd) covariance of z."""

    @override
    def apply_drift(self, fraction: float) -> None:
        mean, root = self._transform_normals(None), self._compute_z_root().astype(np.float64)
        covariance = root @ root.T
        covariance *= 1 - fraction
        covariance.flat[:: self._n_unknowns + 1] += fraction
        self._set_moments((1 - fraction) ** 0.5 * mean, covariance)
        self._cached_root = None

    @override
    def _compute_z_mean(self) -> Array:
        return self._transform_normals(None).reshape(self._n, self._d)

    @override
    def mean(self, users: Users = ALL_USERS) -> Array:
        return self._compute_current_profiles(self._transform_normals(None), users)

    @override
    def sample(
        self, rng: np.random.Generator, scale: float = 1.0, users: Users = ALL_USERS
    ) -> Array:
        return self._compute_current_profiles(
            self._transform_normals(scale * rng.standard_normal(self._n_unknowns)), users
        )

    @override
    def covariances(self, users: Users = ALL_USERS) -> Array:
        root = self._compute_user_roots(users)
        return root @ root.swapaxes(1, 2) * np.outer(self._prior_std, self._prior_std)

    @override
    def covariance_times(self, directions: Array, users: Users = ALL_USERS) -> Array:
        mixing = self._mixing[users]
        z_directions = (mixing.T @ directions * self._prior_std).reshape(len(directions), -1)
        unit = np.abs(z_directions).max() or 1.0  # Avoids float32 overflow and underflow.
        products = self._apply_z_covariance((z_directions / unit).astype(self._factor.dtype))
        return mixing @ (products.reshape(-1, self._n, self._d) * self._prior_std) * unit

    @override
    def _condition_on_rows(self, rows: WhitenedRows, feedback: Feedback) -> None:
        self._update_count += 1
        if self._factor.dtype == np.float32:
            self._convert_to_float64_if_needed(rows)
        self._update_factor(rows)
        self._cached_root = None

    @override
    def _advance_state(self) -> None:
        super()._advance_state()
        self._cached_root = None

    def _convert_to_float64_if_needed(self, rows: WhitenedRows) -> None:
        # The precision's trace bounds the square of the root's condition number.
        mixing = self._mixing[rows.users]
        self._precision_trace += np.vecdot(mixing, mixing) @ np.vecdot(rows.items, rows.items)
        squared_norm = max(self._precision_trace, rows.targets @ rows.targets)
        if _FLOAT32_EPSILON * np.sqrt(squared_norm * self._update_count) > _MAX_FLOAT32_ERROR:
            self._factor, self._cached_root = self._factor.astype(np.float64), None

    def _compute_current_profiles(self, z: Array, users: Users) -> Array:
        return self._compute_profiles(self._mixing[users] @ z.reshape(self._n, self._d), users)

    @override
    def _compute_user_roots(self, users: Users) -> Array:
        # Cached, because action selection and the update request the same users.
        if isinstance(users, slice):
            cache_key, rows = None, users
        else:
            cache_key, rows = users.tolist(), ALL_USERS
        if self._cached_root is None or cache_key != self._cached_users:
            self._cached_root = super()._compute_user_roots(
                ALL_USERS if cache_key is None else users
            )
            self._cached_users = cache_key
        return self._cached_root[rows]
