"""The transition model of all dynamics in which U(t + 1) is not a fixed linear map."""

from collections.abc import Callable, Iterable

import numpy as np

from social_rec_env.interfaces import Feedback
from social_rec_env.simulation.nonstationarity import ExogenousProcess, Nonstationarity, SocialState
from social_rec_env.simulation.update_rules import UpdateRule
from social_rec_env.utils.arrays import Array, make_read_only
from social_rec_env.worlds.world import World

type RuleFactory = Callable[[World, int], UpdateRule]
"""Builds the rule of one episode from its world and its seed."""


class _Episode:
    """One env's state since its reset."""

    def __init__(
        self, world: World, entropy: int, options: Nonstationarity, make_rule: RuleFactory
    ) -> None:
        self._arguments = (world, entropy, options, make_rule)
        self._process = ExogenousProcess(world, options, entropy)
        self._rule = make_rule(world, entropy)
        self._step = 0
        self._counterfactual: _Episode | None = None
        self.has_ended = False
        profiles = make_read_only(self._rule.compute_initial_profiles())
        self.state = SocialState(
            profiles, world.profiles, world.influence, options.confidence_radius
        )

    def advance(self, feedback: Feedback | None) -> None:
        state = self.state
        inherent = self._process.sample_inherent_profiles(state.inherent_profiles, self._step + 1)
        profiles = self._rule.compute_next_profiles(self._step, state, inherent, feedback)
        graph = self._process.sample_graph(state.graph)
        self.state = SocialState(make_read_only(profiles), inherent, graph, state.confidence_radius)
        self._step += 1

    def compute_counterfactual_profiles(self) -> Array:
        """Advance a second episode, with the same random draws and no feedback, to this step."""
        if self._counterfactual is None:
            self._counterfactual = _Episode(*self._arguments)
        while self._counterfactual._step < self._step:
            self._counterfactual.advance(None)
        return self._counterfactual.state.profiles


class NonstationaryTransitionModel:
    """A `TransitionModel` in which each env has its own U0(t), graph and update rule.

    Args:
        options: How U0 and P change.
        make_rule: Builds an episode's update rule.
        num_envs: The length of every array's first axis; None for one env and no such axis.
    """

    def __init__(
        self, options: Nonstationarity, make_rule: RuleFactory, num_envs: int | None
    ) -> None:
        self._options, self._make_rule, self._is_single_env = options, make_rule, num_envs is None
        self._episodes: dict[int, _Episode] = {}
        self._stacked_profiles: Array | None = None

    @property
    def social_states(self) -> list[SocialState]:
        """The current state of each env."""
        return [episode.state for episode in self._episodes.values()]

    def reset(self, worlds: dict[int, World], entropies: dict[int, int]) -> None:
        """Start new episodes in the envs whose indices are the keys."""
        self._stacked_profiles = None
        self._episodes |= {
            index: _Episode(world, entropies[index], self._options, self._make_rule)
            for index, world in worlds.items()
        }

    def end_episodes(self, env_indices: Iterable[int]) -> None:
        """Stop advancing some envs until their reset."""
        for index in env_indices:
            self._episodes[index].has_ended = True

    def advance(self, feedback: Feedback) -> None:
        """Advance every env whose episode has not ended."""
        self._stacked_profiles = None
        if self._is_single_env:
            self._episodes[0].advance(feedback)
            return
        for index, episode in self._episodes.items():
            if not episode.has_ended:
                fields = (None if field is None else field[index] for field in feedback)
                episode.advance(Feedback._make(fields))

    def get_profiles(self, users: Array | None = None) -> Array:
        """Return the profiles of `users`, or of all users."""
        if self._is_single_env:
            profiles = self._episodes[0].state.profiles
            return profiles if users is None else profiles.take(users, 0)
        if users is not None:
            pairs = zip(self.social_states, users, strict=True)
            return np.array([state.profiles.take(env_users, 0) for state, env_users in pairs])
        if self._stacked_profiles is None:
            self._stacked_profiles = np.array([state.profiles for state in self.social_states])
        return self._stacked_profiles

    def compute_counterfactual_profiles(self) -> Array:
        """Return the (num_envs, n, d) profiles that the same episodes would have at `pull=0`."""
        episodes = self._episodes.values()
        return np.array([episode.compute_counterfactual_profiles() for episode in episodes])
