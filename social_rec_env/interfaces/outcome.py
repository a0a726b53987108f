"""The ground truth of one step: the only definition of regret, for the envs and the runner."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, override

import numpy as np

from social_rec_env.interfaces.records import Feedback
from social_rec_env.utils.arrays import Array

_MAX_LIST_SUM_LENGTH = 32


class Outcome:
    """One step's ground truth, for evaluation. Never pass it to an agent.

    The rewards and the regret are floats. On a vector env they are (num_envs,) arrays, and every
    other array has a first axis of that length.

    Args:
        feedback: The k users served, their items and their responses.
        expected_responses: The (k,) expected responses to those items.
        optimal_responses: The (k,) expected responses to the best items offered.
        compute_random_responses: Returns the (k,) expected responses to Random's items. It is
            called on the first access to `random_reward`.
        profiles: The (k, d) profiles that responded, if the env has profiles.

    Attributes:
        reward: The sum of the responses.
        expected_reward: The expectation of `reward`.
        optimal_reward: The expected reward of the best action.
        regret: `optimal_reward - expected_reward`, which is never negative.
    """

    def __init__(
        self,
        feedback: Feedback,
        expected_responses: Array,
        optimal_responses: Array,
        compute_random_responses: Callable[[], Array],
        profiles: Array | None = None,
    ) -> None:
        self.feedback, self.profiles = feedback, profiles
        self._expected_responses, self._optimal_responses = expected_responses, optimal_responses
        self._compute_random_responses = compute_random_responses
        self.reward = _sum_over_users(feedback.values)
        self.expected_reward = _sum_over_users(expected_responses)
        self.optimal_reward = _sum_over_users(optimal_responses)
        # Rounding can make the gap negative. This clamps a float or an array, and propagates NaN.
        gap = self.optimal_reward - self.expected_reward
        self.regret = (gap + abs(gap)) / 2

    @cached_property
    def random_reward(self) -> Any:
        """Random's expected reward."""
        responses = self._compute_random_responses()
        return _sum_over_users(np.broadcast_to(responses, self._expected_responses.shape))

    @property
    def user_regrets(self) -> Array:
        """The (k,) regret of each served user."""
        return np.maximum(self._optimal_responses - self._expected_responses, 0)

    @property
    def served_users(self) -> Array:
        """The (k,) users, in the order of `user_regrets`."""
        users = self.feedback.users
        return users[..., :: users.shape[-1] // self._expected_responses.shape[-1]]

    def get_item_responses(self) -> tuple[Array, Array]:
        """Look up the expected responses to single items, given that they are examined.

        Returns:
            The (k, K) responses to the recommended items, which are 0 for a repeat, and those to
            the K best items offered, in descending order. Without slates K is 1.
        """
        return self._expected_responses[..., None], self._optimal_responses[..., None]


class SlateOutcome(Outcome):
    """An `Outcome` whose `feedback` has k * K rows. A user's response is the sum over its slate.

    Args:
        item_responses: The result of `get_item_responses`.
        *arguments: Those of `Outcome`.
    """

    def __init__(self, item_responses: tuple[Array, Array], *arguments: Any) -> None:
        super().__init__(*arguments)
        self._item_responses = item_responses

    @override
    def get_item_responses(self) -> tuple[Array, Array]:
        return self._item_responses


def _sum_over_users(values: Array) -> Any:
    if values.ndim > 1:
        return np.add.reduce(values, -1, np.float64)
    # A reduction that casts costs over a microsecond, which is significant in a small world.
    if len(values) == 1 or (values.itemsize == 4 and len(values) <= _MAX_LIST_SUM_LENGTH):
        return float(sum(values.tolist()))
    return float(np.add.reduce(values, 0, np.float64))
