"""Recommendation influence (`pull`) on tasks where only some users rate or click at a step.

The transition matrix then changes at every step, which no solver models. So a solver infers W(t),
the counterfactual profiles at `pull=0`, and each user's profile is modelled as u_i = s_i w_i + r_i.
The offset r_i follows from the exact recursion, evaluated at the posterior means so far.

The pull shrinks a preference that all users share by the ratio of A(t)'s row sums with and without
it, and barely shrinks a user's own. The scale s_i is the geometric mean of those two factors.
"""

from typing import override

import numpy as np

from social_rec_agents.beliefs.belief import ALL_USERS, Belief, BeliefWrapper, Users
from social_rec_agents.beliefs.clicks import ClickBelief
from social_rec_agents.beliefs.model import BeliefModel
from social_rec_env.interfaces import Briefing, Feedback
from social_rec_env.interfaces.pull import compute_consumed_items, has_uniform_pull
from social_rec_env.social.dynamics import Dynamics
from social_rec_env.utils.arrays import Array

_MIN_NOISE_PER_PULL = 0.1
"""Relative to a rating's prior standard deviation. Without noise, the offsets' errors diverge."""


class SelectivePullBelief(BeliefWrapper):
    """An approximate posterior of U(t), from the posterior `current` at `pull=0`."""

    def __init__(self, current: Belief, briefing: Briefing) -> None:
        super().__init__(current)
        assert briefing.influence is not None and briefing.alpha is not None and briefing.pull
        self._influence, self._pull = briefing.influence, briefing.pull
        self._feedback_kind = briefing.task.feedback
        self._alpha = np.reshape(briefing.alpha, (-1, 1))
        dynamics = Dynamics(briefing.influence, briefing.alpha, str(briefing.start))
        # The row sums of A(t), with and without the pull.
        self._row_sums = dynamics.compute_initial_profiles(np.ones((self.n_users, 2)))
        self._scales = np.ones((self.n_users, 1))
        self._offsets = np.zeros((self.n_users, briefing.n_features))
        self._consumed_items: list[tuple[Array, Array]] = []

    @override
    def mean(self, users: Users = ALL_USERS) -> Array:
        return self._transform_profiles(self.current.mean(users), users)

    @override
    def covariances(self, users: Users = ALL_USERS) -> Array:
        return self._scales[users, None] ** 2 * self.current.covariances(users)

    @override
    def covariance_times(self, directions: Array, users: Users = ALL_USERS) -> Array:
        scales = self._scales[users]
        return scales * self.current.covariance_times(scales * directions, users)

    @override
    def sample(
        self, rng: np.random.Generator, scale: float = 1.0, users: Users = ALL_USERS
    ) -> Array:
        return self._transform_profiles(self.current.sample(rng, scale, users), users)

    @override
    def sample_marginals(
        self, rng: np.random.Generator, scale: float = 1.0, users: Users = ALL_USERS
    ) -> Array:
        return self._transform_profiles(self.current.sample_marginals(rng, scale, users), users)

    @override
    def predict(self, users: Users, vectors: Array, items: Array | None) -> tuple[Array, Array]:
        means, variances = self.current.predict(users, vectors, items)
        scales = self._scales[users]
        offsets = np.vecdot(vectors, self._offsets[users, None])
        return scales * means + offsets, scales**2 * variances

    @override
    def root(self, *, symmetric: bool = False, users: Users = ALL_USERS) -> tuple[Array, Array]:
        root, feature_scales = self.current.root(symmetric=symmetric, users=users)
        return self._scales[users, None] * root, feature_scales

    @override
    def condition(self, feedback: Feedback) -> None:
        users, vectors = feedback.users, feedback.vectors
        values = feedback.values - np.vecdot(self._offsets[users], vectors)
        self.current.condition(
            feedback._replace(vectors=self._scales[users] * vectors, values=values, items=None)
        )
        if self._feedback_kind == "rating":
            self.record_responses(feedback)

    def record_responses(self, feedback: Feedback) -> None:
        """Store the items that this step's ratings or clicks move the profiles toward."""
        self._consumed_items.append(compute_consumed_items(feedback, self._feedback_kind))

    @override
    def advance(self) -> None:
        counterfactual = self.current.mean()
        social_term = self._influence @ self._transform_profiles(counterfactual, ALL_USERS)
        row_sums = self._influence @ self._row_sums
        for users, items in self._consumed_items:
            social_term[users] += self._pull * (items - social_term[users])
            row_sums[users, 0] *= 1 - self._pull
        self._consumed_items.clear()
        self.current.advance()
        self._row_sums = self._alpha + (1 - self._alpha) * row_sums
        self._scales = np.sqrt(self._row_sums[:, :1] / self._row_sums[:, 1:])
        # The inherent term is the same in U(t + 1) and in W(t + 1), so it cancels.
        shifts = (1 - self._alpha) * (social_term - self._influence @ counterfactual)
        self._offsets = shifts + (1 - self._scales) * self.current.mean()

    def _transform_profiles(self, counterfactual: Array, users: Users) -> Array:
        return self._scales[users] * counterfactual + self._offsets[users]


class _SelectivePullClickBelief(ClickBelief):
    """Also reports the clicks themselves, which `current` otherwise sees only as Gaussian sites."""

    @override
    def condition(self, feedback: Feedback) -> None:
        super().condition(feedback)
        assert isinstance(self.current, SelectivePullBelief)
        self.current.record_responses(feedback)


def has_selective_pull(briefing: Briefing) -> bool:
    """Return whether the briefing reveals a pull that does not move every user by one item."""
    return bool(briefing.pull) and not has_uniform_pull(briefing.task)


def remove_selective_pull(model: BeliefModel) -> BeliefModel:
    """Return the model of the belief that a `SelectivePullBelief` wraps."""
    assert model.dynamics is not None
    min_noise_std = _MIN_NOISE_PER_PULL * model.dynamics.pull * model.rating_std
    return model.replace(
        dynamics=model.dynamics.without_pull, noise_std=max(model.noise_std, min_noise_std)
    )


def wrap_for_selective_pull(belief: Belief, briefing: Briefing) -> Belief:
    """Return the belief for the briefing's task, given a Gaussian `belief` for `pull=0`."""
    belief, task = SelectivePullBelief(belief, briefing), briefing.task
    if task.feedback == "rating":
        return belief
    return _SelectivePullClickBelief(
        belief, task.click_threshold, briefing.noise_std, task.examination_probabilities
    )
