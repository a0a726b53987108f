"""Sampling each step's users and candidates, and encoding them in the observation."""

from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces

from social_rec_env.interfaces import Request, Task
from social_rec_env.simulation.random_streams import BufferedRandomStream, Sampler, WeightedSampler
from social_rec_env.utils.arrays import Array, make_read_only
from social_rec_env.utils.sampling import sample_distinct
from social_rec_env.utils.seeding import Stream
from social_rec_env.worlds.world import RATING_BOUND


class RequestSampler:
    """Samples the request of each step. A subclass sets `_streams` and overrides `_make_request`.

    Args:
        task: The numbers of arrivals and candidates, and the users' activity.
        n_users: n.
        n_items: M, or 0 for a convex catalog.
        num_envs: The length of every array's first axis; None for one env and no such axis.

    Attributes:
        request: The request of the next step.
        observation_space: The observation space of one env.
    """

    def __init__(self, task: Task, n_users: int, n_items: int, num_envs: int | None) -> None:
        self._has_requests = task.has_requests
        k = task.count_served_users(n_users)
        self._all_users = make_read_only(np.tile(np.arange(k), (num_envs, 1) if num_envs else 1))
        self._arrivals = self._candidates = None
        subspaces: dict[str, spaces.Space[Any]] = {
            "users": spaces.MultiDiscrete(np.full(k, n_users)),
            "ratings": spaces.Box(-RATING_BOUND, RATING_BOUND, (task.count_responses(n_users),)),
        }
        if task.arrivals is not None:
            sampler: Sampler = partial(sample_distinct, n_users)
            if task.activity is not None:
                sampler = WeightedSampler(task.activity)
            self._arrivals = BufferedRandomStream(
                sampler, Stream.ARRIVALS, (k,), np.int64, num_envs
            )
        if task.candidates is not None:
            shape = (k, task.candidates)
            self._candidates = BufferedRandomStream(
                partial(sample_distinct, n_items), Stream.CANDIDATES, shape, np.int64, num_envs
            )
            subspaces["candidates"] = spaces.Box(0, max(1, n_items - 1), shape, np.int64)
        self._streams = [stream for stream in (self._arrivals, self._candidates) if stream]
        self.observation_space = (
            spaces.Dict(subspaces) if task.has_requests else subspaces["ratings"]
        )
        self.request = Request(self._all_users)

    def reset(self, entropies: dict[int, int]) -> None:
        """Reseed the envs whose indices are the keys of `entropies`."""
        for stream in self._streams:
            stream.reset(entropies)
        self.request = self._make_request()

    def advance(self) -> None:
        """Advance to the next step's request."""
        if self._has_requests:
            for stream in self._streams:
                stream.advance()
            self.request = self._make_request()

    def make_observation(self, ratings: Array) -> Array | dict[str, Array]:
        """Return a copy of the last step's `ratings`, and of `request` if the task has requests."""
        if not self._has_requests:
            return ratings.copy()
        users, candidates = self.request
        if candidates is None:
            return {"ratings": ratings.copy(), "users": users.copy()}
        return {"candidates": candidates.copy(), "ratings": ratings.copy(), "users": users.copy()}

    def _make_request(self) -> Request:
        """Return a request from the streams' current samples. It is called once a step."""
        return Request(
            self._arrivals.get_sample().copy() if self._arrivals else self._all_users,
            self._candidates.get_sample().copy() if self._candidates else None,
        )
