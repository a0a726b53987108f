"""Each user's covariance, estimated from a few posterior samples per step."""

import numpy as np

from social_rec_agents.beliefs.belief import Users
from social_rec_agents.beliefs.kalman import condition_covariances, iterate_distinct_batches
from social_rec_agents.beliefs.solvers.matrix_free.discounting import discount_covariances
from social_rec_env.utils.arrays import Array, iterate_row_slices

_SMOOTHING_FACTOR = 0.08  # The weight of the latest step's samples.


class CovarianceEstimator:
    """An exponential moving average of sample covariances, initialized from the prior.

    One step's samples are too noisy for a UCB bonus. To remove the average's lag, it is also
    conditioned on each user's own ratings, and rescaled to the total variance of the new samples.
    """

    def __init__(self) -> None:
        self.covariances: Array | None = None

    def add_draws(self, draws: Array, *, is_prior: bool) -> Array:
        """Return the (n, d, d) estimate, updated with (n, m, d) centered `draws` of A(t) z."""
        n, m, d = draws.shape
        if is_prior:  # The prior is isotropic.
            variances = np.mean(draws**2, axis=(1, 2), dtype=float)
            self.covariances = variances[:, None, None] * np.eye(d)
            return self.covariances
        weight = 1.0 if self.covariances is None else _SMOOTHING_FACTOR
        average = np.zeros((n, d, d)) if self.covariances is None else self.covariances
        trace_ratio = np.vdot(draws, draws) / m / (np.einsum("nii->", average) or 1.0)
        for users in iterate_row_slices(n, d * d):
            average[users] *= (1 - weight) * trace_ratio
            average[users] += (weight / m * draws[users].swapaxes(1, 2)) @ draws[users]
        self.covariances = average
        return average

    def discount_rows(self, factor: float, prior_variance: float) -> None:
        """Multiply the precision in excess of 1 / `prior_variance` by `factor`."""
        if self.covariances is not None:
            prior_precisions = np.full(len(self.covariances), 1 / prior_variance)
            discount_covariances(self.covariances, prior_precisions, factor)

    def condition(self, users: Users, items: Array) -> None:
        """Condition the estimate on ratings of the (k, d) `items` with unit noise variance."""
        if self.covariances is not None:
            for rows, batch_users in iterate_distinct_batches(
                users, len(items), self.covariances[0].size
            ):
                condition_covariances(self.covariances, batch_users, items[rows])
