"""Rules that compute one episode's U(t + 1) where U0 or P change, or the dynamics are a user's."""

import copy
import dataclasses
import math
from typing import Protocol

import numpy as np

from social_rec_env.interfaces import Feedback
from social_rec_env.interfaces.pull import compute_consumed_items
from social_rec_env.simulation.nonstationarity import SocialState
from social_rec_env.social.influence import Influence
from social_rec_env.social.sampled_dynamics import NO_SOURCE, SampledDynamics
from social_rec_env.utils.arrays import Array
from social_rec_env.utils.seeding import Stream, make_generator
from social_rec_env.utils.user_function import UserFunction, make_read_only_view
from social_rec_env.utils.validation import validate_bool
from social_rec_env.worlds.world import MAX_RATING_SCALE, World


class UpdateRule(Protocol):
    """Computes the profiles of one episode."""

    def compute_initial_profiles(self) -> Array:
        """Return U(0)."""
        ...

    def compute_next_profiles(
        self, step: int, state: SocialState, inherent: Array, feedback: Feedback | None
    ) -> Array:
        """Compute U(t + 1).

        Args:
            step: t.
            state: The state at step t.
            inherent: U0(t + 1), shape (n, d).
            feedback: The rows of step t; None for a step without recommendation influence.

        Returns:
            A new (n, d) array.
        """
        ...


class MeanUpdateRule:
    """U(t + 1) = alpha U0 + (1 - alpha) ((1 - p) P(t) U(t) + p V(t)), with a pull p by user."""

    def __init__(self, feedback_kind: str, world: World, entropy: int) -> None:
        self._world, self._feedback_kind = world, feedback_kind
        self._alpha = np.reshape(world.alpha, (-1, 1))

    def compute_initial_profiles(self) -> Array:
        """Return U(0)."""
        return self._world.dynamics.compute_initial_profiles(self._world.profiles)

    def compute_next_profiles(
        self, step: int, state: SocialState, inherent: Array, feedback: Feedback | None
    ) -> Array:
        """Return U(t + 1)."""
        profiles = state.influence @ state.profiles
        if self._world.pull and feedback is not None:
            users, items = compute_consumed_items(feedback, self._feedback_kind)
            profiles[users] += self._world.pull * (items - profiles[users])
        profiles *= 1 - self._alpha
        profiles += self._alpha * inherent
        return profiles


class SampledUpdateRule:
    """Each user takes its row of U0 with probability alpha, or else one neighbor's profile."""

    def __init__(self, world: World, entropy: int) -> None:
        self._world, self._influence = world, world.influence
        self._dynamics = SampledDynamics(world.influence, world.alpha, world.start)
        self._rng = make_generator(entropy, Stream.SAMPLED_DYNAMICS)

    def compute_initial_profiles(self) -> Array:
        """Return U(0)."""
        sources = self._dynamics.sample_initial_sources(self._rng)
        return np.where((sources != NO_SOURCE)[:, None], self._world.profiles[sources], 0)

    def compute_next_profiles(
        self, step: int, state: SocialState, inherent: Array, feedback: Feedback | None
    ) -> Array:
        """Return U(t + 1)."""
        world, n = self._world, len(inherent)
        if state.influence is not self._influence:
            self._influence = state.influence
            self._dynamics = SampledDynamics(state.influence, world.alpha, world.start)
        sources = self._dynamics.sample_next_sources(np.arange(n, 2 * n), self._rng)
        return np.concatenate([inherent, state.profiles])[sources]


@dataclasses.dataclass(frozen=True, eq=False)
class DynamicsState:
    """The read-only `state` that a custom `dynamics(state, rng)` maps to U(t + 1).

    Attributes:
        step: t, the index of the step that was just played. The first is 0.
        profiles: U(t), the (n, d) profiles that responded in that step.
        inherent_profiles: The (n, d) U0, after the `drift` or change point of step t + 1.
        influence: P(t), after rewiring and bounded confidence. It has `@`, `toarray()` and the
            unnormalized `weights`.
        alpha: The world's alpha: a float, or an (n, 1) array that broadcasts with the profiles.
    """

    step: int
    profiles: Array
    inherent_profiles: Array
    influence: Influence
    alpha: float | Array
    _feedback: Feedback | None = dataclasses.field(repr=False)

    @property
    def feedback(self) -> Feedback:
        """The `users`, `items`, item `vectors` and response `values` of step t."""
        if self._feedback is None:
            raise ValueError("state.feedback is not available with depends_on_actions=False")
        return self._feedback


class CustomUpdateRule:
    """Calls a user's `dynamics(state, rng)`. An object with `reset(rng)` is copied and reset."""

    def __init__(self, dynamics: UserFunction, world: World, entropy: int) -> None:
        self._world, self._entropy = world, entropy
        self._depends_on_actions = read_action_dependence(dynamics.function)
        self._bound = MAX_RATING_SCALE / (
            math.sqrt(world.n_features) * max(world.catalog.radius, 1)
        )
        if hasattr(dynamics.function, "reset"):
            # Envs that were built from one object must not share its state.
            dynamics = copy.copy(dynamics)
            dynamics.function = dynamics.call(copy.deepcopy, dynamics.function)
            dynamics.call(dynamics.function.reset, self._make_generator(0))
        self._dynamics = dynamics

    def compute_initial_profiles(self) -> Array:
        """Return U(0), which follows the world's `start`."""
        return self._world.dynamics.compute_initial_profiles(self._world.profiles)

    def compute_next_profiles(
        self, step: int, state: SocialState, inherent: Array, feedback: Feedback | None
    ) -> Array:
        """Return the validated result of the user's function."""
        visible_feedback = None
        if feedback is not None and self._depends_on_actions:
            visible_feedback = Feedback._make(
                None if field is None else make_read_only_view(field) for field in feedback
            )
        alpha = self._world.alpha
        dynamics_state = DynamicsState(
            step,
            make_read_only_view(state.profiles),
            inherent,
            state.influence.copy(),
            alpha if isinstance(alpha, float) else make_read_only_view(alpha[:, None]),
            visible_feedback,
        )
        rng = self._make_generator(step + 1)
        return self._dynamics.compute_array(inherent.shape, self._bound, dynamics_state, rng)

    def _make_generator(self, index: int) -> np.random.Generator:
        """Return a new generator, so that a step's draws do not depend on earlier steps' count."""
        return make_generator([index, self._entropy], Stream.CUSTOM_DYNAMICS)


def read_action_dependence(dynamics: object) -> bool:
    """Return the `depends_on_actions` attribute of custom dynamics, which is True by default."""
    return validate_bool("depends_on_actions", getattr(dynamics, "depends_on_actions", True))
