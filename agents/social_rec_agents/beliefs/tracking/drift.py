"""Estimating from the prediction errors how much of the profiles has been renewed.

Under a correct model, nothing that was known before a rating predicts its error. Three score
statistics test that, each about N(0, 1) in a window: whether the errors continue the mean's recent
movement, exceed their variances, or oppose the mean. Their weighted sum starts the tracking, and
then drives a stochastic-approximation search for the drift rate. A sudden rise of the errors is a
change point. The constants were chosen on seeds 1000 and above, where the regret varied by at most
7% among the values tried for the rate's search.
"""

import math

import numpy as np

from social_rec_agents.beliefs.tracking.predictions import Predictions
from social_rec_env.utils.arrays import Array

# A round is n ratings. The recent movement is the mean minus its moving average over rounds.
_AVERAGE_WEIGHT_PER_ROUND = 0.2

# A misspecified noise level biases the second statistic, so it has less weight.
_SCORE_WEIGHTS = np.array([2, 1, 2]) / 3

# Tracking starts when the score, summed with this time constant in rounds, exceeds the threshold.
_DETECTION_ROUNDS, _DETECTION_THRESHOLD = 10.0, 4.0

# The initial rate adds this fraction to the posterior variance in a round. Tracking stops once the
# rate adds less than the minimum.
_INITIAL_VARIANCE_GROWTH, _MIN_VARIANCE_GROWTH = 0.1, 0.002

# Each window adds gain * (score - bias) to the log rate. The bias lets an unsupported rate decay.
_RATE_GAIN, _RATE_BIAS, _MAX_SCORE = 0.2, 0.1, 4.0
_MAX_RATE, _MAX_FRACTION = 0.5, 0.9

# A change point needs this log likelihood ratio, in nats, and this rise of the squared errors.
_CHANGE_POINT_NATS, _CHANGE_POINT_ERROR_RATIO = 10.0, 1.5
_WARM_UP_WINDOWS, _ERROR_LEVEL_WEIGHT = 3, 0.2

# The median of a squared standard normal, and that estimator's efficiency relative to the mean.
_CHI_SQUARED_MEDIAN, _MEDIAN_EFFICIENCY = 0.455, 0.37


class DriftEstimator:
    """Convert each window of prediction errors into an argument for `Belief.apply_drift`.

    Args:
        prior_mean: The (n, d) prior mean of the profiles.

    Attributes:
        rate: The fraction of the prior variance that drift renews in a window; 0 until detected.
    """

    def __init__(self, prior_mean: Array) -> None:
        self._prior_mean = prior_mean
        self._average_profiles: Array | None = None
        self.rate = self._score_sum = self._score_sum_variance = 0.0
        self._error_level, self._window_count = 1.0, 0

    def estimate_fraction(self, window: Predictions, profiles: Array, round_count: float) -> float:
        """Update the estimates with a window.

        Args:
            window: The predictions since the last call.
            profiles: The current (n, d) posterior mean. This array is retained and modified.
            round_count: The number of ratings since the last call, divided by n.

        Returns:
            The fraction of the prior variance to renew now, which is usually 0.
        """
        if self._average_profiles is None:
            self._average_profiles = profiles
            return 0.0
        score = _compute_score(window, self._average_profiles, self._prior_mean)
        weight = 1 - (1 - _AVERAGE_WEIGHT_PER_ROUND) ** round_count
        self._average_profiles += weight * (profiles - self._average_profiles)
        round_count = min(round_count, 1.0)
        has_drift, error_rise = self._detect_drift(score, round_count), self._detect_jump(window)
        if not (self.rate or has_drift or error_rise):
            return 0.0

        # By the law of total variance, so that it holds for any solver and any fitted prior.
        signal_variance = float(window.signal_variances.mean())
        feature_variances = np.mean((profiles - self._prior_mean) ** 2, axis=0)
        prior_variance = signal_variance + float(np.mean(window.vectors**2 @ feature_variances))
        if not prior_variance:
            return 0.0
        rate_unit = round_count * signal_variance / prior_variance
        self.rate *= math.exp(_RATE_GAIN * (min(max(score, -_MAX_SCORE), _MAX_SCORE) - _RATE_BIAS))
        if has_drift or error_rise:
            self.rate = max(self.rate, _INITIAL_VARIANCE_GROWTH * rate_unit)
        is_negligible = self.rate < _MIN_VARIANCE_GROWTH * rate_unit
        self.rate = 0.0 if is_negligible else min(self.rate, _MAX_RATE)
        unexplained_variance = error_rise / float(np.mean(1 / window.error_variances))
        return min(max(self.rate, unexplained_variance / prior_variance), _MAX_FRACTION)

    def _detect_drift(self, score: float, round_count: float) -> bool:
        decay = math.exp(-round_count / _DETECTION_ROUNDS)
        self._score_sum = decay * self._score_sum + score
        self._score_sum_variance = decay**2 * self._score_sum_variance + 1
        return self._score_sum > _DETECTION_THRESHOLD * math.sqrt(self._score_sum_variance)

    def _detect_jump(self, window: Predictions) -> float:
        """Return the rise of the standardized squared errors at a change point, and otherwise 0."""
        squared_errors = window.errors**2 / window.error_variances
        squared_errors.partition(middle := len(squared_errors) // 2)
        # The median ignores a minority of outliers.
        level, previous_level = squared_errors.item(middle) / _CHI_SQUARED_MEDIAN, self._error_level
        self._window_count += 1
        ratio = level / previous_level
        if ratio > _CHANGE_POINT_ERROR_RATIO and self._window_count > _WARM_UP_WINDOWS:
            nats = _MEDIAN_EFFICIENCY * len(squared_errors) / 2 * (ratio - 1 - math.log(ratio))
            if nats > _CHANGE_POINT_NATS:
                # Under a misspecified prior, forgetting can itself raise the errors. Requiring a
                # further rise for the next change point keeps that from becoming a cycle.
                self._error_level = level
                return level - previous_level
        weight = max(_ERROR_LEVEL_WEIGHT, 1 / self._window_count)
        self._error_level += weight * (max(level, 1.0) - previous_level)
        return 0.0


def _compute_score(window: Predictions, average_profiles: Array, prior_mean: Array) -> float:
    """Return the weighted sum of the three statistics, each normalized by its empirical scale."""
    terms = np.array(
        [
            window.compute_mean_scores(average_profiles),
            window.compute_variance_scores() * np.vecdot(window.vectors, window.vectors),
            -window.compute_mean_scores(prior_mean),
        ]
    )
    norms = np.sqrt(np.vecdot(terms, terms))
    return float(_SCORE_WEIGHTS @ (terms.sum(axis=1) / np.where(norms > 0, norms, 1)))
