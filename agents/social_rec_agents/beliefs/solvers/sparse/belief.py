"""The posterior in information form: a sparse prior precision plus one block for each user."""

import math
from functools import partial
from typing import override

import numpy as np

from social_rec_agents.beliefs.belief import ALL_USERS, Users
from social_rec_agents.beliefs.gaussian import GaussianBelief, WhitenedRows
from social_rec_agents.beliefs.kalman import (
    MAX_BLOCK_ELEMENTS,
    iterate_distinct_batches,
    update_regressions,
    validate_block_size,
)
from social_rec_agents.beliefs.model import BeliefModel
from social_rec_agents.beliefs.solvers import costs
from social_rec_agents.beliefs.solvers.independent_users import IndependentUsersBelief
from social_rec_agents.beliefs.solvers.sparse.conjugate_gradients import solve_block_jacobi
from social_rec_agents.beliefs.solvers.sparse.prior import SparsePrior
from social_rec_agents.beliefs.solvers.sparse.transient import Transient
from social_rec_env.interfaces import Feedback
from social_rec_env.utils.arrays import Array, iterate_row_slices

_MAX_ITERATIONS = 200  # After a large batch.
_TOLERANCE = 1e-4

# The cavities are estimated again when the ratings' mean precision changes by this ratio. Even a
# small precision, relative to the prior's, resolves the smooth modes and so changes them.
_CAVITY_UPDATE_RATIO, _NEGLIGIBLE_SIGNAL = 1.3, 1e-3

# Noise that is independent among users averages out over neighbours, which true drift does not.
_PROCESS_NOISE_FACTOR = 2.0

_BLOCKS_PER_USER = 3


def is_within_sparse_limit(n_users: int, n_features: int) -> bool:
    """Return whether the solver's (d, d) blocks together fit the limit for one block a user."""
    return _BLOCKS_PER_USER * n_users * n_features**2 <= MAX_BLOCK_ELEMENTS


class SparsePrecisionBelief(IndependentUsersBelief, GaussianBelief):
    """An approximate posterior over the steady profiles x, at a cost per rating independent of n.

    The precision is Q kron I + blockdiag(G), where Q is the prior's and G_i is the Gram matrix of
    user i's items. A few warm-started conjugate-gradient iterations update all means about every
    n / 8 ratings; in between, a rating updates only its own user. User i's covariance is
    (G_i + c_i I)^-1, with the cavity precisions c of `SparsePrior`. Samples and covariance products
    treat the users as independent.

    Args:
        model: The model. Its dynamics must have a steady state, unless `prior` is given.
        prior: The prior of constant profiles, for a model without dynamics.

    Raises:
        ValueError: An alpha is 0, or one (d, d) block for each user exceeds the memory limit.
    """

    max_signal_to_noise = 1e4
    max_prior_ratio = 100.0

    def __init__(self, model: BeliefModel, prior: SparsePrior | None = None) -> None:
        n, d = model.shape
        validate_block_size(n, d)
        super().__init__(model)
        self._transient: Transient | None = None
        if prior is None:
            assert model.dynamics is not None
            if (min_alpha := np.min(model.dynamics.alpha)) == 0:
                raise ValueError(f"solver='sparse' requires alpha > 0, got alpha={min_alpha:g}")
            prior = SparsePrior.from_steady_state(model.dynamics)
            self._transient = None if model.is_stationary else Transient(model.dynamics)
        self._prior, self._identity = prior, np.eye(d)
        self._profile_std = math.sqrt(prior.mean_variance)
        self._shift_precisions = prior.apply_precision(np.ones((n, 1)))
        self._grams: Array = np.zeros((n, d, d))
        self._moments: Array = np.zeros((n, d))
        self._means: Array = np.zeros((n, d))
        self._inverse_blocks: Array = self._identity / prior.diagonal[:, None, None]
        self._covariances: Array = np.empty((n, d, d))
        self._has_rows = np.zeros(n, dtype=bool)
        self._update_cavities(np.zeros(n))
        self._pending_rows: list[tuple[Array, Array, Array]] = []
        self._pending_count = self._solved_count = 0
        self._solve_interval = costs.compute_sparse_solve_interval(0, n)

    @override
    def mean(self, users: Users = ALL_USERS) -> Array:
        self._solve_if_due()
        means = self._means[users]
        return self._compute_profiles(
            self._transient.gain * means if self._transient else means, users
        )

    @override
    def covariances(self, users: Users = ALL_USERS) -> Array:
        self._solve_if_due()
        covariances = self._covariances[users]
        if transient := self._transient:
            covariances = transient.gain**2 * covariances
            covariances += transient.residual_variance * self._identity
        return covariances * self._prior_std * self._prior_std[:, None]

    @override
    def compute_inherent_mean(self) -> Array:
        if self.model.dynamics is None:
            return super().compute_inherent_mean()
        self._solve_if_due()
        z = self.model.dynamics.invert_steady_state(self._means)
        return self.model.prior_mean + z * self._prior_std

    @override
    def apply_drift(self, fraction: float) -> None:
        """Update the mean exactly, and add independent process noise to each user's evidence."""
        if self._pending_count:
            self._solve()
        variance = _PROCESS_NOISE_FACTOR * fraction * self._prior.mean_variance
        for users in iterate_row_slices(self._n, self._d**2):
            grams = self._grams[users]
            attenuated_grams = np.linalg.solve(self._identity + variance * grams, grams)
            self._grams[users] = (1 - fraction) * attenuated_grams
        self._means *= math.sqrt(1 - fraction)
        self._moments = self._apply_precision(self._means)
        self._invert_blocks(np.flatnonzero(self._has_rows), has_stale_covariances=True)

    @override
    def _condition_on_rows(self, rows: WhitenedRows, feedback: Feedback) -> None:
        items, targets = rows.items, rows.targets
        if transient := self._transient:
            weights = (1 + transient.residual_variance * np.vecdot(items, items)) ** -0.5
            items, targets = transient.gain * weights[:, None] * items, weights * targets
        self._pending_rows.append((feedback.users.copy(), items, targets))
        self._pending_count += len(items)
        if not self._has_large_batch:
            update_regressions(self._means, self._covariances, rows.users, items, targets)

    @override
    def _advance_state(self) -> None:
        self._solve_if_due()  # So that the result does not depend on which queries were made.
        if self._transient and self._transient.advance():
            self._transient = None

    @override
    def _compute_profile_std(self) -> float:
        return self._profile_std

    @property
    def _has_large_batch(self) -> bool:
        """Whether the next solve is thorough, so that updating single users would be wasted."""
        return self._pending_count > 2 * self._get_usual_row_count()

    def _get_usual_row_count(self) -> float:
        """Return the number of ratings between two solves while an episode is played."""
        return max(self._solve_interval, self.model.n_rows)

    def _solve_if_due(self) -> None:
        if self._pending_count >= self._solve_interval:
            self._solve()

    def _solve(self) -> None:
        interval_count = max(self._pending_count / self._get_usual_row_count(), 1)
        self._invert_blocks(self._add_pending_rows(), has_stale_covariances=self._has_large_batch)
        self._solve_means(min(int(costs.SPARSE_ITERATIONS * interval_count), _MAX_ITERATIONS))
        self._solved_count += self._pending_count
        self._pending_count = 0
        self._solve_interval = costs.compute_sparse_solve_interval(self._solved_count, self._n)

    def _add_pending_rows(self) -> Array:
        """Add the buffered rows to the Gram matrices and the moments, and return their users."""
        users, items, targets = map(np.concatenate, zip(*self._pending_rows, strict=True))
        self._pending_rows.clear()
        for rows, batch_users in iterate_distinct_batches(users, len(users), self._d**2):
            self._grams[batch_users] += items[rows, :, None] * items[rows, None]
            self._moments[batch_users] += items[rows] * targets[rows, None]
        self._has_rows[users] = True
        return np.unique(users)

    def _invert_blocks(self, users: Array, *, has_stale_covariances: bool) -> None:
        """Update the preconditioner and the covariances after the Gram matrices of `users`."""
        self._invert_grams(self._inverse_blocks, self._prior.diagonal, users)
        data_precisions = np.einsum("nii->n", self._grams) / self._d
        ratio = self._compute_mean_precision(data_precisions) / self._cavity_mean_precision
        if max(ratio, 1 / ratio) > _CAVITY_UPDATE_RATIO:
            self._update_cavities(data_precisions)
        elif has_stale_covariances:
            self._invert_grams(self._covariances, self._cavity_precisions, users)

    def _invert_grams(self, inverses: Array, ridges: Array, users: Array) -> None:
        for chunk in iterate_row_slices(len(users), self._d**2):
            indices = users[chunk]
            blocks = self._grams[indices] + ridges[indices, None, None] * self._identity
            inverses[indices] = np.linalg.inv(blocks)

    def _solve_means(self, iteration_count: int) -> None:
        prior, grams = self._prior, self._grams
        residual = self._moments - self._apply_precision(self._means)
        # The blocks are a poor preconditioner for a shift common to all users, so it goes first.
        shift_precision = grams.sum(axis=0) + self._shift_precisions.sum() * self._identity
        shift = np.linalg.solve(shift_precision, residual.sum(axis=0))
        residual -= np.tensordot(grams, shift, 1) + self._shift_precisions * shift
        self._means += shift + solve_block_jacobi(
            prior.apply_off_diagonal,
            partial(np.matvec, self._inverse_blocks),
            residual,
            iteration_count,
            _TOLERANCE,
        )

    def _apply_precision(self, profiles: Array) -> Array:
        return np.matvec(self._grams, profiles) + self._prior.apply_precision(profiles)

    def _update_cavities(self, data_precisions: Array) -> None:
        self._cavity_precisions = self._prior.estimate_cavity_precisions(data_precisions)
        self._cavity_mean_precision = self._compute_mean_precision(data_precisions)
        np.divide(self._identity, self._cavity_precisions[:, None, None], out=self._covariances)
        rated_users = np.flatnonzero(self._has_rows)
        self._invert_grams(self._covariances, self._cavity_precisions, rated_users)

    def _compute_mean_precision(self, data_precisions: Array) -> float:
        return float(data_precisions.mean()) + _NEGLIGIBLE_SIGNAL / self._prior.mean_variance
