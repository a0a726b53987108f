"""Target policies: arrays, functions and agents, evaluated on blocks of rows."""

import copy
import dataclasses
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from social_rec_env.interfaces import Agent, Task
from social_rec_env.ope.row_errors import reject_rows
from social_rec_env.utils.arrays import Array
from social_rec_env.utils.validation import validate_indices

type RowFunction = Callable[[Array, Array], ArrayLike]
"""Maps (k,) users and their (k, c) candidates to (k, c) values."""

type Policy = ArrayLike | RowFunction | Agent

SUM_TOLERANCE = 1e-5
"""By how much a row's probabilities may differ from a sum of 1. It allows for float32."""


@dataclasses.dataclass(frozen=True, eq=False)
class LoggedActionProbabilities:
    """A target policy that is known only at the logged actions, which suffices without a model.

    Attributes:
        values: The target's probabilities, in the shape of the log's `propensities`. In a slate,
            each is conditional on the logged items at the earlier positions.
    """

    values: ArrayLike


def compute_uniform_probabilities(users: Array, candidates: Array) -> Array:
    """The policy that recommends uniformly at random.

    Args:
        users: The (k,) users.
        candidates: Their (k, c) candidates.

    Returns:
        (k, c) probabilities of 1 / c.
    """
    return np.full(candidates.shape, 1 / candidates.shape[1])


class RowValues:
    """An array or a function that gives a value for each candidate of each row.

    Args:
        name: The argument's name in error messages.
        source: A (rows, c) array, or a function of `(users, candidates)`.
        shape: (rows, c).

    Raises:
        ValueError: `source` is neither.
    """

    def __init__(self, name: str, source: Any, shape: tuple[int, int]) -> None:
        self._name = name
        self._source = source if callable(source) else self._validate_array(source, shape)

    def evaluate_rows(self, rows: slice, users: Array, candidates: Array) -> Array:
        """Return the (k, c) values of `rows`, which have these `users` and `candidates`."""
        if isinstance(self._source, np.ndarray):
            values = self._source[rows]
        else:
            values = self._validate_array(self._source(users, candidates), candidates.shape)
        return values.astype(np.float64, copy=False)

    def _validate_array(self, value: Any, shape: tuple[int, ...]) -> Array:
        array = np.asarray(value.filled(np.nan) if np.ma.is_masked(value) else value)
        if array.shape != shape or array.dtype.kind not in "biuf":
            actual = f"shape {array.shape} and dtype {array.dtype}" if array.ndim else repr(value)
            raise ValueError(
                f"{self._name} must give a real number for each row and candidate, in shape "
                f"{shape}, got {actual}"
            )
        return array


def validate_probabilities(probabilities: Array, slate_size: int | None, offset: int) -> None:
    """Raise unless the (k, c) rows from index `offset` are distributions that can fill a slate."""
    if not probabilities.min() >= 0:
        requirement = "the policy's probabilities must be numbers of at least 0"
        reject_rows(~(probabilities >= 0), requirement, probabilities, offset)
    sums = probabilities @ np.ones(probabilities.shape[1])
    requirement = "the policy's probabilities must sum to 1 in each row"
    reject_rows(np.abs(sums - 1) > SUM_TOLERANCE, requirement, sums, offset)
    if slate_size:
        counts = np.count_nonzero(probabilities, axis=1)
        requirement = (
            f"a slate is sampled without replacement, so the policy needs {slate_size} positive "
            "probabilities in each row (for a fixed ranking, pass an agent)"
        )
        reject_rows(counts < slate_size, requirement, counts, offset)


def compute_action_probabilities(probabilities: Array, actions: Array) -> Array:
    """Compute the probabilities of actions, when slates are sampled without replacement.

    Args:
        probabilities: The (k, c) probabilities of the first position.
        actions: The (k, K) slates.

    Returns:
        The (k, K) probabilities of each position's item, given the earlier ones.
    """
    rows = np.arange(len(actions))[:, None]
    selected = probabilities[rows, actions]
    if actions.shape[1] == 1:
        return selected
    # Subtracting the earlier items from 1 would lose all precision for a peaked distribution.
    others = probabilities.copy()
    others[rows, actions] = 0
    totals = selected[:, ::-1].cumsum(axis=1)[:, ::-1] + others.sum(axis=1, keepdims=True)
    return selected / totals


class FrozenAgent:
    """A copy of an agent that acts on requests and never learns. Its observed ratings are all 0.

    Args:
        agent: Any agent. It is not modified.
        task: Gives the form of the observations and of the actions.
    """

    def __init__(self, agent: Agent, task: Task) -> None:
        self._agent = cast(Any, copy.deepcopy(agent))
        self._task = task
        horizon = getattr(getattr(agent, "briefing", None), "horizon", None)
        if horizon and getattr(agent, "step", 0) >= horizon:  # Its act() would raise.
            self._agent.step = horizon - 1

    def select_actions(self, users: Array, candidates: Array, offset: int) -> Array:
        """Select the action of one step.

        Args:
            users: The (k,) users.
            candidates: Their (k, c) candidates.
            offset: The index of the first row, which an agent does not need.

        Returns:
            The (k, K) positions among the candidates.

        Raises:
            ValueError: The action is invalid.
        """
        task, slate_size = self._task, self._task.slate_size or 1
        ratings = np.zeros(len(users) * slate_size, np.float32)
        observation = {"ratings": ratings, "users": users.copy()}
        if task.candidates:
            observation["candidates"] = candidates.astype(np.int64)
        action = self._agent.act(observation if task.has_requests else ratings)
        action = validate_indices("position", action, candidates.shape[1])
        if action.shape != ratings.shape:
            raise ValueError(f"the policy's action must have shape {ratings.shape}, got {action!r}")
        return action.reshape(len(users), slate_size)
