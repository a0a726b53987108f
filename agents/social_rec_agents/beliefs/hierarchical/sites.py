"""The Gaussian sites that replace clicks in expectation propagation."""

from typing import NamedTuple

from social_rec_agents.beliefs.clicks import compute_click_sites
from social_rec_env.utils.arrays import Array


class Normal(NamedTuple):
    """One Gaussian for each row."""

    means: Array
    variances: Array

    def compute_cavity(self, sites: Normal) -> Normal:
        """Divide each row's marginal by its site."""
        precision_ratios = 1 - self.variances / sites.variances
        means = self.means - (1 - precision_ratios) * sites.means
        return Normal(means / precision_ratios, self.variances / precision_ratios)


def compute_sites(
    user_term: Normal,
    item_term: Normal,
    clicks: Array,
    thresholds: Array,
    noise_stds: Array,
    examination_probabilities: Array | None = None,
) -> tuple[Normal, Normal]:
    """Return the sites of both terms of a rating, from their cavities.

    The variance of each term acts as additional noise for the other.
    """
    margins = user_term.means + item_term.means - thresholds
    variances = user_term.variances + item_term.variances
    values, stds = compute_click_sites(
        margins, variances, clicks, 0, noise_stds, examination_probabilities
    )
    ratings, noise_variances = values + thresholds, stds**2
    return (
        Normal(ratings - item_term.means, noise_variances + item_term.variances),
        Normal(ratings - user_term.means, noise_variances + user_term.variances),
    )
