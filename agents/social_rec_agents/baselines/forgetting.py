"""Discounted LinUCB (after Russac, Vernade and Cappe, NeurIPS 2019)."""

from typing import ClassVar, override

import numpy as np

from social_rec_agents.base import SearchSpace
from social_rec_agents.baselines.ridge import (
    MIN_PENALTY,
    RidgeUCB,
    add_ridge,
    solve_batched,
    sum_by_user,
)
from social_rec_agents.beliefs.belief import ALL_USERS, Users
from social_rec_agents.beliefs.kalman import validate_block_size
from social_rec_env.interfaces import Briefing, Feedback
from social_rec_env.utils.arrays import Array
from social_rec_env.utils.validation import validate_number


class Forgetting(RidgeUCB):
    """One LinUCB for each user, with exponentially discounted responses and a constant ridge.

    Args:
        briefing: The env's briefing.
        exploration: The bonus's scale, in response units. Default: 1 for ratings, 0.3 for clicks.
        ridge: The L2 penalty of each regression.
        memory: The time constant of the discount, in expected visits of one user.
        seed: Seeds the tie-breaking.
    """

    search_space: ClassVar[SearchSpace] = RidgeUCB.search_space | {"memory": (10.0, 1e5)}

    def __init__(
        self,
        briefing: Briefing,
        *,
        exploration: float | None = None,
        ridge: float = 1.0,
        memory: float = 100.0,
        seed: int | None = None,
    ) -> None:
        super().__init__(briefing, exploration=exploration, ridge=ridge, seed=seed)
        validate_block_size(briefing.n_users, briefing.n_features)
        visit_rate = briefing.task.count_served_users(briefing.n_users) / briefing.n_users
        self.discount = float(np.exp(-visit_rate / validate_number("memory", memory, MIN_PENALTY)))

    @override
    def reset(self) -> None:
        super().reset()
        n, d = self.briefing.n_users, self.briefing.n_features
        self._grams, self._moments = np.zeros((n, d, d)), np.zeros((n, d))
        self._update_steps = np.zeros(n)  # A user's sums are discounted only when they are needed.
        self._model_step = 0

    @override
    def advance_model(self) -> None:
        self._model_step += 1

    @override
    def mean(self, users: Users = ALL_USERS) -> Array:
        grams, moments = self._compute_discounted_sums(users)
        return solve_batched(add_ridge(grams, self.ridge), moments)

    @override
    def covariances(self, users: Users = ALL_USERS) -> Array:
        return np.linalg.inv(add_ridge(self._compute_discounted_sums(users)[0], self.ridge))

    @override
    def update_statistics(self, feedback: Feedback) -> None:
        users, new_grams, new_moments = sum_by_user(feedback)
        grams, moments = self._compute_discounted_sums(users)
        self._grams[users] = grams + new_grams
        self._moments[users] = moments + new_moments
        self._update_steps[users] = self._model_step

    def _compute_discounted_sums(self, users: Users) -> tuple[Array, Array]:
        """Return the Gram matrices and moments of `users`, discounted to the current step."""
        factors = self.discount ** (self._model_step - self._update_steps[users, None])
        return factors[..., None] * self._grams[users], factors * self._moments[users]
