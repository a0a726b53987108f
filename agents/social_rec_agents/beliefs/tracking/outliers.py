"""Finding the users whose errors are far larger than their posterior variances allow.

Such a user's profile is larger than a Gaussian prior expects: for example, a user whom bounded
confidence has cut off from all influence. With too small a variance, it would stay unexplored.
"""

import numpy as np

from social_rec_agents.beliefs.tracking.predictions import Predictions
from social_rec_env.utils.arrays import Array

# A score must exceed this many standard errors, plus a margin for the skew of a few squared errors.
_STANDARD_ERRORS, _MARGIN = 2.5, 3.0
_MAX_SCALE = 9.0


class VarianceScales:
    """A soft-thresholded Fisher-scoring step for a factor on each user's covariance.

    Args:
        n_users: The number n of users.

    Attributes:
        scales: The (n,) factors, which are 1 except for outliers.
        has_outliers: Whether any factor exceeds 1.
    """

    def __init__(self, n_users: int) -> None:
        self._scores, self._information = np.zeros((2, n_users))
        self.scales: Array = np.ones(n_users)
        self.has_outliers = False

    def update(self, window: Predictions, drift_fraction: float) -> None:
        """Add a window's errors, then discard the part of the scores that drift explains."""
        scores = 2 * window.compute_variance_scores() * window.signal_variances
        np.add.at(self._scores, window.users, scores)
        weights = window.signal_variances / window.error_variances
        np.add.at(self._information, window.users, weights**2)
        if drift_fraction:
            self._scores *= 1 - drift_fraction
            self._information *= 1 - drift_fraction
        thresholds = _STANDARD_ERRORS * np.sqrt(2 * self._information) + _MARGIN
        increments = np.maximum(self._scores - thresholds, 0) / (self._information + 1)
        self.scales = np.minimum(1 + increments, _MAX_SCALE)
        self.has_outliers = bool(increments.any())
