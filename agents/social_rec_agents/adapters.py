"""Adapters that run third-party policies and bandit libraries as agents."""

import inspect
from annotationlib import Format
from collections.abc import Callable
from typing import Any, Protocol, override

import numpy as np
from numpy.typing import ArrayLike

from social_rec_agents.action_selection.slates import assign_positions
from social_rec_agents.base import BaseAgent, Observation
from social_rec_agents.feedback_rows import require_items
from social_rec_env.catalogs import FiniteCatalog
from social_rec_env.interfaces import Briefing, Feedback, Training
from social_rec_env.utils.arrays import Array

_LEARNER_SEED_LIMIT = 2**31  # Seeds fit in an int32.


class TrainedModel(Protocol):
    """A model with the `predict` method of Stable-Baselines3."""

    def predict(self, observation: Any, /, *, deterministic: bool) -> tuple[ArrayLike, object]:
        """Return the action and the recurrent state."""
        ...


class PolicyAgent:
    """An agent that plays a fixed policy and does not learn.

    Args:
        briefing: Unused; every agent's constructor accepts it.
        policy: A function from the observation to the action, or a model with Stable-Baselines3's
            `predict`. A model plays its deterministic action, so runs are reproducible.
        training: The record of the policy's training, from `Training.of`. Required for a model.
        seed: Unused.

    Raises:
        ValueError: `policy` is neither a function nor a model, or a model has no `training`.
    """

    def __init__(
        self,
        briefing: Briefing,
        *,
        policy: Callable[[Any], ArrayLike] | TrainedModel,
        training: Training | None = None,
        seed: int | None = None,
    ) -> None:
        # Not isinstance: a wrapper may forward `predict` through `__getattr__`.
        is_model = hasattr(policy, "predict")
        if not (is_model or callable(policy)):
            raise ValueError(
                f"policy must be a function of the observation or have predict(), got {policy!r}"
            )
        if is_model and training is None:
            raise ValueError(
                f"a trained {type(policy).__name__} requires "
                "training=Training.of(training_env, steps), got training=None"
            )
        self.policy, self.training = policy, training

    def reset(self) -> None:
        """Do nothing, since the agent has no state."""

    def act(self, observation: Observation | None = None) -> Array:
        """Evaluate the policy.

        Args:
            observation: The env's latest observation.

        Returns:
            The policy's action.

        Raises:
            ValueError: `observation` is None.
        """
        if observation is None:
            raise ValueError(f"a policy requires act(observation), got {observation=}")
        if predict := getattr(self.policy, "predict", None):
            return np.asarray(predict(observation, deterministic=True)[0])
        assert callable(self.policy)
        return np.asarray(self.policy(observation))

    def observe(self, action: Array, observation: Observation) -> None:
        """Ignore the feedback, since the policy does not learn during evaluation.

        Args:
            action: The action that was played.
            observation: The observation that `env.step(action)` returned.
        """


class Learner(Protocol):
    """The bandit algorithm of one user."""

    def choose(self, *candidates: Array) -> int:
        """Return an item index. With candidates or slates, it must be one of the (c,) passed."""
        ...

    def learn(self, item: int, rating: float) -> None:
        """Update with the user's `rating` of the item with index `item`."""


class PerUserAgent(BaseAgent):
    """An agent with an independent learner for each user.

    A slate takes K calls of `choose`, each with the items that remain. A learner gets the examined
    positions. With `click_model="position"` those are not observed, so it gets every click, and
    each other position with its examination probability.

    Args:
        briefing: The env's briefing.
        learner: Called as `learner(items, seed)` for each user, with the (M, d) item vectors. Its
            result has `choose()`, or `choose(candidates)`, and `learn(item, rating)`.
        seed: Seeds the generator that draws the learners' seeds.

    Raises:
        ValueError: The catalog is not finite, or the task has candidates or slates and the
            learner's `choose` takes no argument.
    """

    serves_requests = serves_slates = True

    def __init__(
        self,
        briefing: Briefing,
        *,
        learner: Callable[[Array, int], Learner],
        seed: int | None = None,
    ) -> None:
        super().__init__(briefing, seed=seed)
        if not isinstance(briefing.catalog, FiniteCatalog):
            raise ValueError(
                f"PerUserAgent requires a finite catalog, got {type(briefing.catalog).__name__}"
            )
        self._make_learner, self._items = learner, briefing.catalog.items

    @override
    def reset(self) -> None:
        super().reset()
        seeds = self.rng.integers(_LEARNER_SEED_LIMIT, size=self.briefing.n_users).tolist()
        self.learners = [self._make_learner(self._items, seed) for seed in seeds]
        signature = inspect.signature(self.learners[0].choose, annotation_format=Format.STRING)
        task = self.briefing.task
        if (task.candidates or task.slate_size) and not signature.parameters:
            raise ValueError(
                f"{type(self.learners[0]).__name__}.choose() takes no argument, but the task has "
                f"candidates={task.candidates} and slate_size={task.slate_size}; it must accept "
                "the available item indices and return one of them"
            )

    @override
    def choose(self) -> Array:
        users, candidates = self.offer.request.users, self.offer.candidates
        task, item_count = self.briefing.task, len(self._items)
        if candidates is None:
            if task.slate_size is None:
                return np.array([self.learners[user].choose() for user in users])
            candidates = np.broadcast_to(np.arange(item_count), (len(users), item_count))
        if task.slate_size is None:
            return self._choose_indices(candidates)
        rows = np.arange(len(users))
        is_remaining = np.ones(candidates.shape, bool)
        rankings = np.empty((len(users), task.slate_size), np.intp)
        for ranked_columns in rankings.T:
            columns = is_remaining.nonzero()[1].reshape(len(users), -1)
            indices = self._choose_indices(candidates[rows[:, None], columns])
            ranked_columns[:] = columns[rows, indices]
            is_remaining[rows, ranked_columns] = False
        return assign_positions(rankings, task).ravel()

    @override
    def learn_feedback(self, feedback: Feedback) -> None:
        users, values = feedback.users, feedback.values
        items = require_items(feedback, "PerUserAgent")
        probabilities = self.briefing.task.get_examination_probabilities(feedback)
        if probabilities is not None:
            is_learned = (values > 0) | (self.rng.random(len(values)) < probabilities)
            users, items, values = users[is_learned], items[is_learned], values[is_learned]
        rows = zip(users, items.tolist(), values.tolist(), strict=True)
        for user, item, rating in rows:
            self.learners[user].learn(item, rating)

    def _choose_indices(self, candidates: Array) -> Array:
        """Return the (k,) index of each served user's choice among its (k, c) `candidates`."""
        users = self.offer.request.users
        rows = zip(users, candidates, strict=True)
        items = np.array([self.learners[user].choose(row.copy()) for user, row in rows])
        matches = candidates == items[:, None]
        if not (is_valid := matches.any(axis=1)).all():
            index = is_valid.argmin()
            raise ValueError(
                f"choose() of user {users[index]}'s learner must return one of the candidates "
                f"{candidates[index].tolist()}, got {items[index]}"
            )
        return matches.argmax(axis=1)
