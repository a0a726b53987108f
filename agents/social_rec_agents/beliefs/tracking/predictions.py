"""A window of ratings, with what the belief predicted for each before it was observed."""

from typing import NamedTuple

import numpy as np

from social_rec_env.utils.arrays import Array


class Predictions(NamedTuple):
    """One-step predictions of m ratings, or of the Gaussian sites that stand for clicks.

    Attributes:
        users: The (m,) users.
        vectors: The (m, d) items.
        means: The (m,) predicted ratings.
        errors: The (m,) ratings minus `means`.
        signal_variances: The (m,) posterior variances of the noiseless ratings.
        error_variances: `signal_variances` plus the noise variances.
    """

    users: Array
    vectors: Array
    means: Array
    errors: Array
    signal_variances: Array
    error_variances: Array

    def compute_mean_scores(self, reference_profiles: Array) -> Array:
        """Return each log likelihood's derivative along the mean minus (n, d) reference values."""
        deviations = self.means - np.vecdot(reference_profiles[self.users], self.vectors)
        return self.errors / self.error_variances * deviations

    def compute_variance_scores(self) -> Array:
        """Return each log likelihood's derivative by the error variance."""
        return (self.errors**2 / self.error_variances - 1) / (2 * self.error_variances)
