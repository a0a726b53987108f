"""A control agent that detects information leaks in a briefing."""

from typing import override

import numpy as np

from social_rec_agents.random_agent import RandomAgent
from social_rec_env.utils.arrays import Array


class Blind(RandomAgent):
    """Recommend the best items for the briefing's prior mean, and never learn.

    Regret far below Random's means that the briefing leaks the profiles or the world is trivial.

    Args:
        briefing: The env's briefing.
        seed: Seeds the generator that breaks ties.
    """

    serves_slates = True

    @override
    def choose(self) -> Array:
        profiles = np.tile(self.briefing.prior_mean, (self.offer.n_served, 1))
        return self.offer.best(profiles, self.rng)
