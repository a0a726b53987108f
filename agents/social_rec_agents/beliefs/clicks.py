"""Assumed density filtering: conditioning a Gaussian belief on clicks by moment matching."""

from typing import override

import numpy as np
lazy from scipy.special import erfcx, ndtr

from social_rec_agents.beliefs.belief import Belief, BeliefWrapper
from social_rec_env.interfaces import Feedback
from social_rec_env.utils.arrays import Array

_EPSILON = 1e-9  # Keeps a site's variance positive and finite for a certain or impossible click.
_MIN_VARIANCE = 1e-100  # Avoids 0 / 0 for a zero item vector without noise.
_MIN_LIKELIHOOD = 1e-300

MAX_SQUARED_INNOVATION = 4.0
"""Bounds the site of a non-click at a position that was probably not examined, in predictive
variances. Such a row can increase the variance, which no Gaussian observation does."""


def compute_click_sites(
    means: Array,
    variances: Array,
    clicks: Array,
    threshold: float,
    noise_std: float | Array,
    examination_probabilities: Array | float | None = None,
) -> tuple[Array, Array]:
    """Compute the Gaussian pseudo-observations (sites) that replace probit clicks.

    Conditioning on a site gives the same posterior mean and variance as conditioning on its click.
    With examination probability e, a non-click has the likelihood 1 - e p. Its site gives the same
    mean, and the same variance unless that needs a precision near or below 0.

    Args:
        means: The (k,) prior means of the noiseless ratings.
        variances: Their (k,) prior variances.
        clicks: (k,) values: 1 where the noisy rating exceeded `threshold`, otherwise 0.
        threshold: The click threshold.
        noise_std: The standard deviation of the rating noise: a number or (k,).
        examination_probabilities: The (k,) probabilities e, or None if every row was examined.

    Returns:
        The (k,) values and (k,) noise standard deviations of the sites.
    """
    total_variances = variances + noise_std**2
    signed_stds = (2 * clicks - 1) * np.sqrt(total_variances)
    margins = (means - threshold) / signed_stds
    # Truncating a standard normal below -margin gives it the mean `hazards`, and removes the
    # fraction `reductions` of its variance.
    hazards = np.sqrt(2 / np.pi) / erfcx(margins * -(0.5**0.5))
    min_margins = _EPSILON
    if examination_probabilities is not None:
        unexamined_masses = (1 - examination_probabilities) * (1 - clicks)
        likelihoods = unexamined_masses + examination_probabilities * ndtr(margins)
        unexamined_posteriors = unexamined_masses / np.maximum(likelihoods, _MIN_LIKELIHOOD)
        hazards = hazards * (1 - unexamined_posteriors)
        min_margins = _EPSILON + hazards * unexamined_posteriors / MAX_SQUARED_INNOVATION
    truncated_margins = np.maximum(hazards + margins, min_margins)
    reductions = np.minimum(np.maximum(hazards * truncated_margins, _EPSILON), 1 - _EPSILON)
    site_values = means + signed_stds * hazards / reductions
    return site_values, np.sqrt(total_variances / reductions - variances)


class ClickBelief(BeliefWrapper):
    """Condition a Gaussian belief on clicks, approximately.

    All sites of a batch are computed from the belief before that batch. With the (K,)
    `examination_probabilities`, rows that have `positions` follow the position-based model.
    """

    def __init__(
        self,
        current: Belief,
        threshold: float,
        noise_std: float,
        examination_probabilities: Array | None = None,
    ) -> None:
        super().__init__(current)
        self._examination_probabilities = examination_probabilities
        self._threshold, self._noise_std = threshold, noise_std

    @override
    def condition(self, feedback: Feedback) -> None:
        clicks = feedback.values
        if np.count_nonzero(clicks * (1 - clicks)):
            invalid_value = clicks[(clicks != 0) & (clicks != 1)][0]
            raise ValueError(f"feedback.values must be clicks (0 or 1), got {invalid_value}")
        means, variances = self.current.predict(feedback.users, feedback.vectors[:, None], None)
        probabilities, positions = self._examination_probabilities, feedback.positions
        site_values, site_stds = compute_click_sites(
            means[:, 0],
            np.maximum(variances[:, 0], _MIN_VARIANCE),
            clicks,
            self._threshold,
            self._noise_std if feedback.noise_std is None else feedback.noise_std,
            None if probabilities is None or positions is None else probabilities.take(positions),
        )
        self.current.condition(feedback._replace(values=site_values, noise_std=site_stds))
