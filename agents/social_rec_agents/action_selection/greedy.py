"""Greedy selection, for the posterior mean or for a posterior sample.

Candidates are scored by the belief and not by `Offer.best`, because a belief on a replay env has
item effects that the profiles do not include.
"""

import numpy as np

from social_rec_agents.action_selection.offer import Offer
from social_rec_agents.beliefs import Belief
from social_rec_env.utils.arrays import Array


def select_best_for_mean(offer: Offer, belief: Belief, rng: np.random.Generator) -> Array:
    """Select the items with the highest posterior mean ratings.

    Args:
        offer: The users to serve and their items.
        belief: The posterior over the profiles.
        rng: Breaks ties.

    Returns:
        The action.
    """
    if offer.vectors is None:
        return offer.best(belief.mean(offer.users), rng)
    ratings = belief.predict_mean_ratings(offer.users, offer.vectors, offer.candidates)
    return offer.select_top(ratings, rng)


def select_best_for_sample(
    offer: Offer, belief: Belief, scale: float, rng: np.random.Generator
) -> Array:
    """Select the items with the highest mean ratings under one joint posterior sample.

    Args:
        offer: The users to serve and their items.
        belief: The posterior over the profiles.
        scale: Multiplies the sample's deviation from the posterior mean.
        rng: Draws the sample and breaks ties.

    Returns:
        The action.
    """
    if offer.vectors is None:
        return offer.best(belief.sample(rng, scale, offer.users), rng)
    ratings = belief.sample_ratings(rng, scale, offer.users, offer.vectors, offer.candidates)
    return offer.select_top(ratings, rng)
