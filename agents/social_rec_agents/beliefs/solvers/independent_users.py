"""Joint queries for the approximate solvers, which keep only each user's marginal."""

from typing import override

import numpy as np

from social_rec_agents.beliefs.belief import ALL_USERS, Belief, Users, sample_gaussians
from social_rec_env.utils.arrays import Array


class IndependentUsersBelief(Belief):
    """Derive samples and covariance products from `mean` and `covariances`, user by user."""

    @override
    def covariance_times(self, directions: Array, users: Users = ALL_USERS) -> Array:
        return (directions.swapaxes(0, 1) @ self.covariances(users)).swapaxes(0, 1)

    @override
    def sample(
        self, rng: np.random.Generator, scale: float = 1.0, users: Users = ALL_USERS
    ) -> Array:
        return self.mean(users) + scale * sample_gaussians(self.covariances(users), rng)
