"""The baseline that ignores both users and features."""

from typing import ClassVar, override

import numpy as np

from social_rec_agents.base import BaseAgent, SearchSpace
from social_rec_agents.baselines.item_scoring import require_finite_catalog
from social_rec_agents.baselines.ridge import MIN_PENALTY, resolve_exploration
from social_rec_agents.feedback_rows import require_items
from social_rec_env.interfaces import Briefing, Feedback
from social_rec_env.utils.arrays import Array, iterate_row_slices
from social_rec_env.utils.validation import validate_number


class Popular(BaseAgent):
    """Recommend the item with the best mean response so far, plus a bonus.

    Under position-based clicks, a response counts as its examination probability.

    Args:
        briefing: The env's briefing, with a finite catalog.
        exploration: After m responses, an item's bonus is this / sqrt(m + `smoothing`). Default:
            1 for ratings, 0.3 for clicks.
        smoothing: The number of pseudo-responses at the global mean that each item starts with.
        seed: Seeds the tie-breaking.
    """

    serves_requests = serves_slates = True
    search_space: ClassVar[SearchSpace] = {"exploration": (0.005, 5.0), "smoothing": (0.1, 1e3)}

    def __init__(
        self,
        briefing: Briefing,
        *,
        exploration: float | None = None,
        smoothing: float = 2.0,
        seed: int | None = None,
    ) -> None:
        super().__init__(briefing, seed=seed)
        self._n_items = require_finite_catalog(briefing, "popular").n_items
        self.exploration = resolve_exploration(briefing, exploration)
        self.smoothing = validate_number("smoothing", smoothing, MIN_PENALTY)

    @override
    def reset(self) -> None:
        super().reset()
        self._sums, self._counts = np.zeros((2, self._n_items))
        self._response_sum, self._n_responses = 0.0, 0.0

    @override
    def choose(self) -> Array:
        candidates = self.offer.candidates
        items = slice(None) if candidates is None else candidates
        counts = self._counts[items] + self.smoothing
        global_mean = self._response_sum / max(self._n_responses, 1)
        scores = (self._sums[items] + self.smoothing * global_mean) / counts
        scores += self.exploration / np.sqrt(counts)
        offer = self.offer
        if candidates is not None:
            return offer.select_top(scores, self.rng)
        if self.briefing.task.slate_size is None:
            return self.rng.choice(np.flatnonzero(scores == scores.max()), offer.n_served)
        table = np.broadcast_to(scores, (offer.n_served, self._n_items))
        blocks = iterate_row_slices(offer.n_served, self._n_items)
        return np.concatenate([offer.select_top(table[rows], self.rng) for rows in blocks])

    @override
    def learn_feedback(self, feedback: Feedback) -> None:
        items, values = require_items(feedback, "Popular"), feedback.values
        np.add.at(self._sums, items, values)
        probabilities = self.briefing.task.get_examination_probabilities(feedback)
        np.add.at(self._counts, items, 1.0 if probabilities is None else probabilities)
        self._response_sum += float(values.sum())
        self._n_responses += len(values) if probabilities is None else float(probabilities.sum())
