"""Cross-fitted reward models: no row is predicted by a model that was fitted on it."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from social_rec_env.bench.config.loading import get_entry_point
from social_rec_env.interfaces import Briefing
from social_rec_env.ope.log import InteractionLog
from social_rec_env.utils.arrays import Array

DEFAULT_REWARD_AGENT = "regression"

_FOLD_COUNT = 2
_ITEM_PRIOR_ROWS = 10  # The pseudo-rows at the mean reward with which each item's mean starts.

type Predictor = Callable[[Array, Array], Array]


class RewardModel:
    """One predictor for each fold of a log, fitted on the other folds.

    Attributes:
        log: The log whose rows it predicts.
        name: A description for reports.
    """

    def __init__(
        self, log: InteractionLog, name: str, fit_predictor: Callable[[InteractionLog], Predictor]
    ) -> None:
        self.log, self.name = log, name
        self._folds = np.random.default_rng(0).permutation(len(log)) % _FOLD_COUNT
        self._predictors = [fit_predictor(log[self._folds != fold]) for fold in range(_FOLD_COUNT)]

    def evaluate_rows(self, rows: slice, users: Array, candidates: Array) -> Array:
        """Return the (k, c) predictions for `rows`, which have these `users` and `candidates`."""
        rewards = np.empty(candidates.shape)
        for fold, predict in enumerate(self._predictors):
            if (is_in_fold := self._folds[rows] == fold).any():
                rewards[is_in_fold] = predict(users[is_in_fold], candidates[is_in_fold])
        return rewards


def fit_reward_model(
    log: InteractionLog, agent: str | Callable[..., Any] | None = None
) -> RewardModel:
    """Cross-fit a reward model on two random halves of a log, to use for several policies.

    Args:
        log: A log of single items.
        agent: A registered name, or a factory of `(briefing, seed=)`. Its agent needs the methods
            `observe_feedback` and `predict_rewards`, and is briefed that profiles are stationary.
            The default is "regression"; for a log without a briefing, each item's mean reward.

    Returns:
        A value for the `predicted_rewards` of `estimate_policy_value`, on this log only.

    Raises:
        ValueError: `log` has slates or one row, or `agent` is unsuitable or has no briefing.
    """
    if log.slate_size or len(log) < _FOLD_COUNT:
        raise ValueError(f"a reward model needs at least 2 rows of single items, got {log!r}")
    if log.briefing is None:
        if agent is not None:
            raise ValueError(f"{agent=} needs the log's briefing; use read_log(..., briefing=)")
        return RewardModel(log, "item means", _fit_item_means)
    agent = agent or DEFAULT_REWARD_AGENT
    factory = get_entry_point(agent).load() if isinstance(agent, str) else agent
    name = agent if isinstance(agent, str) else getattr(agent, "__name__", "an agent")
    return RewardModel(log, name, partial(_fit_agent, factory, log.briefing))


def assume_stationary_profiles(briefing: Briefing) -> Briefing:
    """Return a briefing whose agents treat the profiles as constant, and so accept any rows."""
    if briefing.start in {None, "steady"}:
        return briefing
    if briefing.alpha is not None and np.min(briefing.alpha) == 0:  # There is no steady state.
        return briefing.replace(reveal="none")
    return briefing.replace(start="steady")


def _fit_agent(factory: Callable[..., Any], briefing: Briefing, log: InteractionLog) -> Predictor:
    step_count = math.ceil(len(log) / briefing.task.count_served_users(briefing.n_users))
    agent = factory(assume_stationary_profiles(briefing).replace(horizon=step_count), seed=0)
    if not hasattr(agent, "predict_rewards"):
        raise ValueError(
            "a reward model's agent needs the method predict_rewards, as 'regression' has, got "
            f"{type(agent).__name__}"
        )
    agent.observe_feedback(log.feedback)
    return agent.predict_rewards


def _fit_item_means(log: InteractionLog) -> Predictor:
    items, indices, counts = np.unique(log.items, return_inverse=True, return_counts=True)
    mean_reward = log.rewards.mean()
    offsets = np.bincount(indices, log.rewards - mean_reward) / (counts + _ITEM_PRIOR_ROWS)

    def predict_rewards(users: Array, candidates: Array) -> Array:
        matches = np.minimum(items.searchsorted(candidates), len(items) - 1)
        return mean_reward + offsets[matches] * (items[matches] == candidates)

    return predict_rewards
