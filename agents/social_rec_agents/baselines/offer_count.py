"""The control that measures how much the candidate sets reveal."""

from typing import override

import numpy as np

from social_rec_agents.base import BaseAgent
from social_rec_agents.baselines.item_scoring import require_finite_catalog
from social_rec_env.interfaces import Briefing, Feedback
from social_rec_env.utils.arrays import Array
from social_rec_env.utils.validation import validate_array_size

_USER_OFFER_WEIGHT = 10


class OfferCount(BaseAgent):
    """A control that plays the most often offered candidate, and never reads a response.

    An item's score is the number of times that it has been a candidate, where an offer to the
    served user counts 10 times extra. If this beats Random, the candidate sets leak the rewards.
    Without candidates all items tie, so it plays uniformly at random.

    Args:
        briefing: The env's briefing.
        seed: Seeds the tie-breaking.
    """

    serves_requests = serves_slates = True

    def __init__(self, briefing: Briefing, *, seed: int | None = None) -> None:
        super().__init__(briefing, seed=seed)
        self._item_count = 0
        if briefing.task.candidates is not None:
            self._item_count = require_finite_catalog(briefing, "OfferCount").n_items
        validate_array_size(
            "OfferCount's table of users and items", briefing.n_users * self._item_count
        )

    @override
    def reset(self) -> None:
        super().reset()
        self._offer_counts = np.zeros(self._item_count)
        self._user_offer_counts = np.zeros((self.briefing.n_users, self._item_count), np.int32)

    @override
    def choose(self) -> Array:
        users, candidates = self.offer.request.users, self.offer.candidates
        if candidates is None:
            return self.offer.sample(self.rng)
        user_counts = self._user_offer_counts[users[:, None], candidates]
        scores = self._offer_counts[candidates] + _USER_OFFER_WEIGHT * user_counts
        return self.offer.select_top(scores, self.rng)

    @override
    def learn(self, action: Array, ratings: Array) -> None:
        users, candidates = self.offer.request.users, self.offer.candidates
        if candidates is not None:
            np.add.at(self._offer_counts, candidates, 1.0)
            self._user_offer_counts[users[:, None], candidates] += 1

    @override
    def learn_feedback(self, feedback: Feedback) -> None:
        """Do nothing, since rows do not contain the candidates."""
