"""The base class of the single and the replay envs: Gymnasium's `reset` and `step`."""

import abc
from collections.abc import Sequence
from typing import Any, override

import gymnasium as gym
import numpy as np

from social_rec_env.catalogs import Catalog
from social_rec_env.envs.json_spec import JsonSpecEnv
from social_rec_env.interfaces import Briefing, Outcome, Request, Task
from social_rec_env.interfaces.env import EnvFingerprint
from social_rec_env.simulation.requests import RequestSampler
from social_rec_env.utils.arrays import Array

_MINARI_RESET_OPTION = "minari_autoseed"  # Minari forwards it to the env.


class BaseEnv(JsonSpecEnv, abc.ABC):
    """A `RecommendationEnv` for one episode at a time. A subclass supplies the hidden state."""

    scored_by = "regret"
    description = ""
    horizon: int | None = None

    def __init__(
        self, task: Task, n_users: int, catalog: Catalog, request_sampler: RequestSampler
    ) -> None:
        self.task, self._catalog, self._request_sampler = task, catalog, request_sampler
        self.action_space = task.make_action_space(n_users, catalog)
        self.observation_space = request_sampler.observation_space
        self._response_count = task.count_responses(n_users)
        self.outcome: Outcome | None = None
        self.elapsed_steps = 0
        self._reset_seeds: set[int] = set()
        self._has_reset = False

    @property
    def request(self) -> Request:
        """The users and candidates of the next step."""
        self._validate_has_reset()
        return self._request_sampler.request

    @property
    @abc.abstractmethod
    def fingerprint(self) -> EnvFingerprint:
        """The digests and reset seeds that `Training.of` records."""

    @abc.abstractmethod
    def get_full_briefing(self) -> Briefing:
        """Return the briefing at the highest `reveal` level. Agents get theirs from `briefing`."""

    @override
    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Start an episode.

        Args:
            seed: Fixes the noise, the arrivals and the candidates.
            options: None, or empty.

        Returns:
            An observation with ratings of 0, and an `info` with the same keys as in `step`.

        Raises:
            ValueError: `options` is not empty.
        """
        validate_reset_options(options)
        super().reset(seed=seed)
        if seed is not None:
            self._reset_seeds.add(seed)
        self._reset_state()
        self._has_reset, self.elapsed_steps, self.outcome = True, 0, None
        ratings = np.zeros(self._response_count, np.float32)
        observation = self._request_sampler.make_observation(ratings)
        return observation, {"regret": 0.0, "expected_reward": 0.0}

    @override
    def step(self, action: Array) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Recommend an item or a slate to each of the k users of the current request.

        Args:
            action: An element of `action_space`.

        Returns:
            The observation, the sum of the responses, False twice, and an `info` with the step's
            `regret` and `expected_reward`.

        Raises:
            ValueError: `action` is invalid. The episode is unchanged.
            gymnasium.error.ResetNeeded: `reset` has not been called.
        """
        self._validate_has_reset()
        vectors, items = self.task.chosen(action, self._request_sampler.request, self._catalog)
        self.outcome = outcome = self._advance_state(vectors, items)
        self.elapsed_steps += 1
        observation = self._request_sampler.make_observation(outcome.feedback.values)
        info = {"regret": outcome.regret, "expected_reward": outcome.expected_reward}
        return observation, outcome.reward, False, False, info

    @abc.abstractmethod
    def _reset_state(self) -> None:
        """Restart the hidden state and the request sampler from `self.np_random`."""

    @abc.abstractmethod
    def _advance_state(self, vectors: Array, items: Array | None) -> Outcome:
        """Respond to the (k * K, d) item `vectors`, and advance to the next request."""

    def _validate_has_reset(self) -> None:
        if not self._has_reset:
            raise gym.error.ResetNeeded(f"call reset() on {type(self).__name__} first")


def validate_reset_options(options: dict[str, Any] | None, supported: Sequence[str] = ()) -> None:
    """Raise for an option that would have no effect."""
    for name in (options or {}).keys() - {*supported, _MINARI_RESET_OPTION}:
        raise ValueError(
            f"unknown reset option {name!r}; the world and the task are set by gym.make's keywords"
        )
