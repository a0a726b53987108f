"""A running test of whether a model's one-step predictions are calibrated."""

import numpy as np

from social_rec_env.utils.arrays import Array

_MIN_ROW_COUNT = 256
_STANDARD_ERRORS = 2.5
_TOLERANCE = 0.3  # On SocialRecStream-v0, doubling or halving alpha gives about twice this.


class CalibrationTest:
    """Score tests for two factors: on the predicted variances, and on the predicted deviations.

    A tracking belief feeds it, and empirical Bayes skips its fits while it passes.
    """

    def __init__(self) -> None:
        self._score_sums, self._information = np.zeros((2, 2))
        self._row_count = 0

    def add_scores(self, scores: Array) -> None:
        """Add the (2, m) derivatives of m ratings' log likelihoods by the two log factors."""
        self._score_sums += scores.sum(axis=1)
        self._information += np.vecdot(scores, scores)
        self._row_count += scores.shape[1]

    @property
    def has_passed(self) -> bool:
        """Whether there are enough rows, and neither factor is both far from 1 and significant."""
        sums, information = self._score_sums, self._information
        is_significant = np.abs(sums) > _STANDARD_ERRORS * np.sqrt(information)
        is_large = np.abs(sums) > _TOLERANCE * information
        return self._row_count >= _MIN_ROW_COUNT and not (is_significant & is_large).any()
