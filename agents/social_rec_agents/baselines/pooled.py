"""The baseline that treats all users as one."""

from typing import override

import numpy as np

from social_rec_agents.baselines.ridge import RidgeUCB, add_ridge
from social_rec_agents.beliefs.belief import ALL_USERS, Users
from social_rec_agents.beliefs.kalman import validate_block_size
from social_rec_env.interfaces import Feedback
from social_rec_env.utils.arrays import Array


class PooledLinUCB(RidgeUCB):
    """One LinUCB for all users. The arguments are those of `RidgeUCB`."""

    @override
    def reset(self) -> None:
        super().reset()
        d = self.briefing.n_features
        validate_block_size(1, d)
        self._gram, self._moment = np.zeros((d, d)), np.zeros(d)
        self._user_indices = np.arange(self.briefing.n_users)
        self._solve_regression()

    @override
    def mean(self, users: Users = ALL_USERS) -> Array:
        return self._weights[None].repeat(len(self._user_indices[users]), axis=0)

    @override
    def covariances(self, users: Users = ALL_USERS) -> Array:
        return self._inverse[None].repeat(len(self._user_indices[users]), axis=0)

    @override
    def update_statistics(self, feedback: Feedback) -> None:
        self._gram += feedback.vectors.T @ feedback.vectors
        self._moment += feedback.values @ feedback.vectors
        self._solve_regression()

    def _solve_regression(self) -> None:
        self._inverse = np.linalg.inv(add_ridge(self._gram, self.ridge))
        self._weights: Array = self._inverse @ self._moment
