"""An approximate posterior for few arrivals and profiles that never reach a steady state."""

from typing import override

import numpy as np

from social_rec_agents.beliefs.belief import (
    ALL_USERS,
    Belief,
    BeliefWrapper,
    Users,
)
from social_rec_agents.beliefs.kalman import update_regressions
from social_rec_agents.beliefs.model import BeliefModel
from social_rec_agents.beliefs.solvers import costs
from social_rec_agents.beliefs.solvers.independent_users import IndependentUsersBelief
from social_rec_env.interfaces import Feedback
from social_rec_env.utils.arrays import Array

_MIN_RELATIVE_NOISE_VARIANCE = 1e-6  # Relative to the prior variance of a rating.


class BatchedBelief(IndependentUsersBelief, BeliefWrapper):
    """Solve for the posterior only once every n / 16 ratings, since a solve costs O(n).

    Between solves the users are treated as independent, and each is conditioned only on its own
    ratings. A non-stationary model is also solved at steps 1, 2, 4, 8, ...

    Args:
        current: The belief that receives all feedback and performs the solves.
        model: The model of that belief.
    """

    def __init__(self, current: Belief, model: BeliefModel) -> None:
        super().__init__(current)
        self._model = model
        self._moments: tuple[Array, Array] | None = None
        self._step = self._ratings_since_solve = 0

    @override
    def mean(self, users: Users = ALL_USERS) -> Array:
        return self._get_moments()[0][users].copy()

    @override
    def covariances(self, users: Users = ALL_USERS) -> Array:
        return self._get_moments()[1][users].copy()

    @override
    def sample_marginals(
        self, rng: np.random.Generator, scale: float = 1.0, users: Users = ALL_USERS
    ) -> Array:
        return self.sample(rng, scale, users)

    @override
    def predict(self, users: Users, vectors: Array, items: Array | None) -> tuple[Array, Array]:
        return Belief.predict(self, users, vectors, items)

    @override
    def condition(self, feedback: Feedback) -> None:
        self.current.condition(feedback)
        self._ratings_since_solve += len(feedback.users)
        if self._ratings_since_solve >= costs.BATCHED_SOLVE_FRACTION * self.n_users:
            self._moments = None
        if self._moments is not None:
            model, users, vectors = self._model, feedback.users, feedback.vectors
            noise_std = model.noise_std if feedback.noise_std is None else feedback.noise_std
            variances = noise_std**2 + model.compute_sampling_variances(users, vectors, self._step)
            min_variance = _MIN_RELATIVE_NOISE_VARIANCE * model.rating_std**2
            stds = np.sqrt(variances + np.full(len(users), min_variance))
            targets = feedback.values / stds
            update_regressions(*self._moments, users, vectors / stds[:, None], targets)

    @override
    def apply_drift(self, fraction: float) -> None:
        self.current.apply_drift(fraction)
        self._moments = None

    @override
    def advance(self) -> None:
        self.current.advance()
        self._step += 1
        if not self._model.is_stationary and self._step.bit_count() == 1:
            self._moments = None

    def _get_moments(self) -> tuple[Array, Array]:
        """Return all users' means and covariances, solving for them if they are invalidated."""
        if self._moments is None:
            self._moments = self.current.mean(), self.current.covariances()
            self._ratings_since_solve = 0
        return self._moments
