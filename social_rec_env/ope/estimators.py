"""The estimators, on arrays, and their confidence intervals."""

from typing import NamedTuple

import numpy as np
lazy from scipy.special import stdtrit

from social_rec_env.utils.arrays import Array

_MIN_SAMPLE_SIZE_FOR_INTERVAL = 2
_UPPER_QUANTILE = 0.975
_PSEUDO_ROW_COUNT = 0.5  # Chosen for the coverage on seeds from 1000, with ratings and with clicks.


class Estimate(NamedTuple):
    """The estimated mean reward of a row, its 95% confidence interval, and Kish's sample size."""

    value: float
    ci_low: float = np.nan
    ci_high: float = np.nan
    effective_sample_size: float = np.nan


def estimate_ips(weights: Array, rewards: Array) -> Estimate:
    """Return mean(w r), for the (rows,) importance weights w and rewards r."""
    return _summarize_terms(weights, rewards)


def estimate_snips(weights: Array, rewards: Array) -> Estimate:
    """Return sum(w r) / sum(w), with an interval by the delta method."""
    if not weights.any():
        return Estimate(np.nan, effective_sample_size=0.0)
    normalized_weights = weights / weights.mean()
    value = np.mean(normalized_weights * rewards)
    return _summarize_terms(normalized_weights, rewards - value, value)


def estimate_dm(model_values: Array) -> Estimate:
    """Return the mean of the rows' predicted values. No interval would cover the model's bias."""
    return Estimate(float(model_values.mean()))


def estimate_dr(weights: Array, residuals: Array, model_values: Array) -> Estimate:
    """Return dm + mean(w (r - q)), where `residuals` holds r - q at the logged actions."""
    return _summarize_terms(weights, residuals, model_values)


def estimate_rips(prefix_weights: Array, rewards: Array) -> Estimate:
    """Return the mean of sum_j w_j r_j, with (rows, K) weights of the slates' first j items."""
    return _summarize_terms(prefix_weights, rewards)


def compute_effective_sample_size(weights: Array) -> float:
    """Return sum(w)^2 / sum(w^2), or 0 if all weights are 0."""
    if not (max_weight := weights.max()):
        return 0.0
    scaled_weights = weights / max_weight
    return float(scaled_weights.sum() ** 2 / np.vdot(scaled_weights, scaled_weights))


def _summarize_terms(weights: Array, residuals: Array, baselines: Array | float = 0.0) -> Estimate:
    """Estimate the mean of `baselines` + sum_j w_j e_j, for (rows,) or (rows, K) w and e."""
    weights, residuals = (array.reshape(len(array), -1) for array in (weights, residuals))
    terms = baselines + np.einsum("ij,ij->i", weights, residuals)
    value, sample_size = float(terms.mean()), compute_effective_sample_size(weights[:, -1])
    if sample_size < _MIN_SAMPLE_SIZE_FOR_INTERVAL:
        return Estimate(value, effective_sample_size=sample_size)
    # Few rows have both a large weight and a large residual, and a log without them understates
    # the variance. Each side of the interval therefore allows for a fraction of one more such row.
    variance, large_weights = terms.var(ddof=1) / len(terms), _compute_large_values(weights)
    quantile = stdtrit(len(terms) - 1, _UPPER_QUANTILE)
    widths: list[float] = []
    for sign in (-1, 1):
        shifts = large_weights * _compute_large_values(np.maximum(sign * residuals, 0)) / len(terms)
        widths.append(float(quantile * np.sqrt(variance + _PSEUDO_ROW_COUNT * (shifts @ shifts))))
    if not any(widths):  # For example, the log has no click.
        return Estimate(value, effective_sample_size=sample_size)
    return Estimate(value, value - widths[0], value + widths[1], sample_size)


def _compute_large_values(values: Array) -> Array:
    """Return sum(x^3) / sum(x^2) for each non-negative column: the size that sets its variance."""
    squares = values * values
    totals = squares.sum(axis=0)
    return np.einsum("ij,ij->j", squares, values) / np.where(totals > 0, totals, 1)
