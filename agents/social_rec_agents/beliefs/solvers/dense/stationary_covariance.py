"""The unfactored covariance of stationary profiles: the fastest solver for few users per step."""

from typing import override

import numpy as np
from scipy.linalg import blas

from social_rec_agents.beliefs.belief import (
    ALL_USERS,
    Users,
    compute_covariance_roots,
    sample_gaussians,
)
from social_rec_agents.beliefs.gaussian import WhitenedRows
from social_rec_agents.beliefs.model import BeliefModel
from social_rec_agents.beliefs.solvers import costs
from social_rec_agents.beliefs.solvers.dense.base import DenseBelief
from social_rec_env.interfaces import Feedback
from social_rec_env.utils.arrays import Array

# The capacity of the buffer of pending updates.
_UNKNOWNS_PER_PENDING_UPDATE = 40
_MIN_PENDING_CAPACITY, _MAX_PENDING_CAPACITY = 32, 128


class StationaryCovarianceBelief(DenseBelief):
    """Store the mean and covariance C of the current profiles A z, whose prior is A A' kron I.

    A rating needs only its user's block column of C, and subtracts a rank-one term y y' from C.
    Pending vectors y are buffered and applied in one matrix product. Only the lower triangle of C
    is updated.
    """

    max_signal_to_noise = 1e5

    @classmethod
    @override
    def estimate_step_cost(cls, model: BeliefModel) -> float:
        return costs.estimate_dense_step_cost(costs.STATIONARY_COVARIANCE, model)

    @override
    def _initialize_state(self, force_float64: bool) -> None:
        self._covariance: Array = np.zeros((self._n_unknowns, self._n_unknowns))
        self._user_covariance = self._mixing @ self._mixing.T
        self._add_prior_covariance(1.0)
        self._mixed_mean: Array = np.zeros((self._n, self._d))
        capacity = self._n_unknowns // _UNKNOWNS_PER_PENDING_UPDATE
        capacity = min(max(capacity, _MIN_PENDING_CAPACITY), _MAX_PENDING_CAPACITY)
        capacity = max(capacity, self.model.n_rows)
        self._pending_updates: Array = np.zeros((capacity, self._n_unknowns))
        self._pending_count = 0
        self._cache_diagonal_blocks()

    @override
    def mean(self, users: Users = ALL_USERS) -> Array:
        return self._compute_profiles(self._mixed_mean[users], users)

    @override
    def _compute_z_mean(self) -> Array:
        return np.linalg.solve(self._mixing, self._mixed_mean)

    @override
    def covariances(self, users: Users = ALL_USERS) -> Array:
        pending = self._pending_updates[: self._pending_count].reshape(-1, self._n, self._d)[
            :, users
        ]
        blocks = self._diagonal_blocks[users] - pending.transpose(1, 2, 0) @ pending.swapaxes(0, 1)
        return blocks * self._prior_std * self._prior_std[:, None]

    @override
    def covariance_times(self, directions: Array, users: Users = ALL_USERS) -> Array:
        scaled = (directions * self._prior_std).reshape(len(directions), -1)
        return (scaled @ self._compute_joint_covariance(users)).reshape(
            directions.shape
        ) * self._prior_std

    @override
    def sample(
        self, rng: np.random.Generator, scale: float = 1.0, users: Users = ALL_USERS
    ) -> Array:
        deviation = sample_gaussians(self._compute_joint_covariance(users), rng).reshape(
            -1, self._d
        )
        return self._compute_profiles(self._mixed_mean[users] + scale * deviation, users)

    @override
    def _compute_z_root(self) -> Array:
        root = compute_covariance_roots(self._compute_joint_covariance(ALL_USERS))
        return self._apply_mixing(np.linalg.inv(self._mixing), root).reshape(root.shape)

    @override
    def _condition_on_rows(self, rows: WhitenedRows, feedback: Feedback) -> None:
        users, capacity = feedback.users, len(self._pending_updates)
        for start in range(0, len(users), capacity):
            batch = slice(start, start + capacity)
            if self._pending_count + len(users[batch]) > capacity:
                self._flush_updates()
                self._cache_diagonal_blocks()
            self._buffer_updates(users[batch], rows.items[batch], rows.targets[batch])

    @override
    def apply_drift(self, fraction: float) -> None:
        self._mixed_mean *= (1 - fraction) ** 0.5
        self._flush_updates(1 - fraction)
        self._add_prior_covariance(fraction)
        self._cache_diagonal_blocks()

    def _add_prior_covariance(self, weight: float) -> None:
        by_user = self._covariance.reshape(self._n, self._d, self._n, self._d)
        np.einsum("ifjf->fij", by_user)[:] += weight * self._user_covariance  # np.kron is slow.

    def _buffer_updates(self, users: Array, items: Array, targets: Array) -> None:
        """Update the mean and buffer y = L^-1 X C, where L L' is the ratings' covariance."""
        k, d = len(users), self._d
        pending = self._pending_updates[: self._pending_count]
        updates = self._pending_updates[self._pending_count : self._pending_count + k]
        for row, start in enumerate((users * d).tolist()):
            block, item = slice(start, start + d), items[row]
            updates[row, :start] = item @ self._covariance[block, :start]
            updates[row, block] = item @ self._diagonal_blocks[start // d]
            updates[row, start + d :] = self._covariance[start + d :, block] @ item
        updates -= np.vecdot(pending.reshape(-1, self._n, d)[:, users], items).T @ pending
        signal_covariance = np.vecdot(updates.reshape(k, self._n, d)[:, users], items)
        innovations = targets - np.vecdot(self._mixed_mean[users], items)
        if k == 1:
            whitening = (1 + signal_covariance) ** -0.5
        else:
            whitening = np.linalg.inv(np.linalg.cholesky(np.eye(k) + signal_covariance))
        updates[:] = whitening.dot(updates)
        self._mixed_mean += whitening.dot(innovations).dot(updates).reshape(self._n, d)
        self._pending_count += k

    def _flush_updates(self, factor: float = 1.0) -> None:
        """Subtract the pending updates from the covariance, and multiply it by `factor`."""
        pending, self._pending_count = self._pending_updates[: self._pending_count], 0
        if len(pending):
            blas.dsyrk(-factor, pending.T, factor, self._covariance.T, overwrite_c=True)
        else:
            self._covariance *= factor

    def _cache_diagonal_blocks(self) -> None:
        blocks = self._covariance.reshape(self._n, self._d, self._n, self._d)
        self._diagonal_blocks = _fill_upper_triangle(
            blocks[self._user_indices, :, self._user_indices]
        )

    def _compute_joint_covariance(self, users: Users) -> Array:
        """Return the (kd, kd) covariance of the entries of `users`."""
        indices = (self._user_indices[users, None] * self._d + np.arange(self._d)).ravel()
        lower = self._covariance[indices[:, None], indices]
        pending = self._pending_updates[: self._pending_count, indices]
        return np.where(indices[:, None] >= indices, lower, lower.T) - pending.T @ pending


def _fill_upper_triangle(lower: Array) -> Array:
    return np.where(np.tri(lower.shape[-1], dtype=bool), lower, lower.swapaxes(-1, -2))
