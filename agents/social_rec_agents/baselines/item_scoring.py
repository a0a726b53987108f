"""The base class of the baselines that score each item of a finite catalog individually."""

import abc
from typing import override

import numpy as np

from social_rec_agents.base import BaseAgent
from social_rec_env.catalogs import FiniteCatalog
from social_rec_env.interfaces import Briefing
from social_rec_env.utils.arrays import Array, iterate_row_slices
from social_rec_env.utils.validation import validate_array_size


def require_finite_catalog(briefing: Briefing, agent_name: str) -> FiniteCatalog:
    """Return the briefing's catalog, or raise a ValueError if it is not finite."""
    if not isinstance(briefing.catalog, FiniteCatalog):
        raise ValueError(
            f"{agent_name} scores each item, so it needs a finite catalog, got {briefing.catalog!r}"
        )
    return briefing.catalog


class ItemScoringAgent(BaseAgent):
    """Play the available item with the highest score. A subclass provides `compute_scores`.

    Args:
        briefing: The env's briefing, with a finite catalog.
        elements_per_item: The size of a subclass's temporary arrays for one user and one item.
        seed: Seeds the agent's generator.
    """

    serves_requests = serves_slates = True

    def __init__(self, briefing: Briefing, *, elements_per_item: int, seed: int | None) -> None:
        super().__init__(briefing, seed=seed)
        agent_name = type(self).__name__
        self.item_vectors = require_finite_catalog(briefing, agent_name).items
        available_count = briefing.task.candidates or len(self.item_vectors)
        self._elements_per_user = available_count * elements_per_item
        validate_array_size(f"{agent_name}'s scoring of one user", self._elements_per_user)

    @abc.abstractmethod
    def compute_scores(self, users: Array, items: Array) -> Array:
        """Return the (k, c) scores of the (k, c) item indices `items` for the (k,) `users`."""

    @override
    def choose(self) -> Array:
        users, items = self.offer.request.users, self.offer.candidates
        if items is None:
            item_count = len(self.item_vectors)
            items = np.broadcast_to(np.arange(item_count), (len(users), item_count))
        actions = [
            self.offer.select_top(self.compute_scores(users[rows], items[rows]), self.rng)
            for rows in iterate_row_slices(len(users), self._elements_per_user)
        ]
        return np.concatenate(actions)
