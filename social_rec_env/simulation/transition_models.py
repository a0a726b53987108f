"""Transition models, which own the users' profiles U(t) in one episode or in `num_envs` of them."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from social_rec_env.interfaces import Feedback
from social_rec_env.simulation.profile_cache import ProfileCache
from social_rec_env.social.sampled_dynamics import NO_SOURCE, SampledDynamics
from social_rec_env.utils.arrays import Array, make_read_only
from social_rec_env.utils.seeding import Stream, make_generator
from social_rec_env.worlds.world import World


class TransitionModel(Protocol):
    """Holds the profiles U(t), and computes the initial and the next ones.

    To be selected by an env's `dynamics` keyword, the class must be in `TRANSITION_MODELS` and
    take `(world, num_envs, resample)`, where `num_envs` is None for a single env. Its agents are
    ranked by reward, unless it has the class attribute `depends_on_actions = False`.

    On a vector env, arrays have a first axis of length `num_envs`. An array that was returned is
    never modified afterwards, so callers may keep it, and may cache by its identity.
    """

    def reset(self, worlds: dict[int, World], entropies: dict[int, int]) -> None:
        """Set some envs to their initial profiles U(0).

        Args:
            worlds: The new episode's world, by env index. A single env has the index 0.
            entropies: The new episode's seed, by env index.
        """
        ...

    def advance(self, feedback: Feedback) -> None:
        """Advance every env from U(t) to U(t + 1).

        Args:
            feedback: The items and responses of step t.
        """
        ...

    def get_profiles(self, users: Array | None = None) -> Array:
        """Look up the current profiles.

        Args:
            users: The (k,) user indices, or None for all n users.

        Returns:
            The (k, d) profiles. For all users, the envs may share one (n, d) array.
        """
        ...


class LinearTransitionModel:
    """The paper's mean dynamics, `world.dynamics`.

    Envs that follow one trajectory share one (n, d) array. Otherwise the state is
    (n, num_envs, d), so that one product with P advances them all.
    """

    def __init__(self, world: World, num_envs: int | None, resample: bool) -> None:
        self._dynamics, self._env_count = world.dynamics, num_envs or 1
        self._is_stationary = self._dynamics.is_stationary
        self._can_share_state = self._env_count == 1 or not (resample or world.pull)
        self._shape = world.profiles.shape
        self._initial_profiles = (
            None if resample else self._dynamics.compute_initial_profiles(world.profiles)
        )
        self._inherent_term = self._dynamics.compute_inherent_term(world.profiles)
        self._next_states = ProfileCache()
        self._set_state(self._inherent_term)

    def reset(self, worlds: dict[int, World], entropies: dict[int, int]) -> None:
        """Set the envs whose indices are the keys to U(0)."""
        is_shared = self._can_share_state and len(worlds) == self._env_count
        if is_shared:
            inherent = worlds[0].profiles
        else:
            inherent = np.stack([world.profiles for world in worlds.values()], axis=1)
        inherent_term = self._dynamics.compute_inherent_term(inherent)
        state = self._initial_profiles
        if state is None:
            state = self._dynamics.compute_initial_profiles(inherent)
        elif not self._dynamics.pull:
            make_read_only(state)  # Every episode has the same states, so they are cached.
        if not is_shared:
            inherent_term = self._replace_envs(self._inherent_term, list(worlds), inherent_term)
            state = self._replace_envs(self._state, list(worlds), state)
        self._inherent_term = inherent_term
        self._set_state(state)

    def advance(self, feedback: Feedback) -> None:
        """Apply the recursion, which depends on the recommended items if `pull` is positive."""
        if self._is_stationary:
            return
        if self._dynamics.pull:
            items = feedback.vectors.swapaxes(0, -2).reshape(self._inherent_term.shape)
            state = self._dynamics.compute_next_profiles(self._inherent_term, self._state, items)
        elif (state := self._next_states.get_result(self._state)) is None:
            state = self._dynamics.compute_next_profiles(self._inherent_term, self._state)
            self._next_states.add_result(self._state, state)
        self._set_state(state)

    def get_profiles(self, users: Array | None = None) -> Array:
        """Return the profiles of `users`, or of all users."""
        if users is None:
            return self._all_profiles
        if self._state.ndim == 2:
            return self._state.take(users, 0)
        return self._state[users, np.arange(self._env_count)[:, None]]

    def _set_state(self, state: Array) -> None:
        self._state = state
        self._all_profiles = state if state.ndim == 2 else state.swapaxes(0, 1)

    def _replace_envs(self, state: Array, env_indices: list[int], values: Array) -> Array:
        n, d = self._shape
        merged = np.broadcast_to(state.reshape(n, -1, d), (n, self._env_count, d)).copy()
        merged[:, env_indices] = values.reshape(n, -1, d)
        return merged


class SampledTransitionModel:
    """Each user holds one user's inherent profile, copied along random links."""

    def __init__(self, world: World, num_envs: int | None, resample: bool) -> None:
        self._dynamics = SampledDynamics(world.influence, world.alpha, world.start)
        self._all_users = np.tile(np.arange(world.n_users), (num_envs, 1) if num_envs else 1)
        self._inherent_profiles: dict[int, Array] = {}
        self._sources: dict[int, Array] = {}
        self._rngs: dict[int, np.random.Generator] = {}

    def reset(self, worlds: dict[int, World], entropies: dict[int, int]) -> None:
        """Draw the initial sources of the envs whose indices are the keys."""
        for index, world in worlds.items():
            self._rngs[index] = rng = make_generator(entropies[index], Stream.SAMPLED_DYNAMICS)
            self._inherent_profiles[index] = world.profiles
            self._sources[index] = self._dynamics.sample_initial_sources(rng)

    def advance(self, feedback: Feedback) -> None:
        """Draw each user's next source."""
        for index, rng in self._rngs.items():
            self._sources[index] = self._dynamics.sample_next_sources(self._sources[index], rng)

    def get_profiles(self, users: Array | None = None) -> Array:
        """Return the profiles that `users`, or all users, hold now."""
        users = self._all_users if users is None else users
        profiles = []
        for index, env_users in enumerate(np.atleast_2d(users)):
            sources = self._sources[index][env_users]
            has_source = (sources != NO_SOURCE)[:, None]
            profiles.append(np.where(has_source, self._inherent_profiles[index][sources], 0))
        return np.reshape(profiles, (*users.shape, -1))


TRANSITION_MODELS: dict[str, Callable[[World, int | None, bool], TransitionModel]] = {
    "mean": LinearTransitionModel,
    "sampled": SampledTransitionModel,
}
"""The registry of transition models, by the value of the env's `dynamics` keyword."""
