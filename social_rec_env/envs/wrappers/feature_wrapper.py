"""The base classes that append features to the observation, on a single env or a vector env.

Features are flat float32 arrays. They are concatenated to an array observation, and are added as
new keys to a dict observation.
"""

import abc
from typing import Any, SupportsFloat, override

import gymnasium as gym
import numpy as np
from gymnasium.vector import VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space

from social_rec_env.envs.vector import get_native_vector_env
from social_rec_env.interfaces import Feedback
from social_rec_env.interfaces.env import GymEnv, unwrap_env
from social_rec_env.utils.arrays import Array
from social_rec_env.worlds.world import RATING_BOUND


class FeatureExtractor(abc.ABC):
    """Computes a wrapper's features. Arrays have a first axis of length `num_envs`, even if 1.

    Attributes:
        sizes: The length of each feature array of one env, by name. A subclass sets it.
        slate_shape: (num_envs, k, K), where K is 1 without slates.
    """

    sizes: dict[str, int]

    def __init__(self, env: GymEnv) -> None:
        self.num_envs = get_native_vector_env(env).num_envs if isinstance(env, VectorEnv) else 1
        self.base_env = unwrap_env(env, "an observation wrapper")
        briefing = self.base_env.get_full_briefing()
        self.n_users, self.n_features = briefing.n_users, briefing.n_features
        self.catalog = briefing.catalog
        self.served_count = briefing.task.count_served_users(briefing.n_users)
        self.slate_shape = (self.num_envs, self.served_count, briefing.task.slate_size or 1)
        self.env_index_column = np.arange(self.num_envs)[:, None]

    def update_state(self, feedback: Feedback) -> None:  # noqa: B027
        """Update from the last step's rows, each field of which reshapes to `slate_shape`."""

    def reset_state(self, mask: Array) -> None:  # noqa: B027
        """Clear the state of the envs that the (num_envs,) bool `mask` selects."""

    @abc.abstractmethod
    def compute_features(self) -> dict[str, Array]:
        """Return the feature arrays by name, in any dtype and shape."""

    def handle_step(self) -> dict[str, Array]:
        """Return the flat features after a call to the env's `step`."""
        # The outcome is None if an inner Autoreset wrapper used the step for a reset.
        if (outcome := self.base_env.outcome) is not None:
            self.update_state(outcome.feedback)
        return self.handle_reset()

    def handle_reset(self) -> dict[str, Array]:
        """Return the flat features, after clearing the state of the envs that are at step 0."""
        is_reset = np.atleast_1d(self.base_env.elapsed_steps == 0)
        if is_reset.any():
            self.reset_state(is_reset)
        return {
            name: values.reshape(self.num_envs, -1).astype(np.float32)
            for name, values in self.compute_features().items()
        }


class FeatureWrapper(gym.Wrapper[Any, Array, Any, Array], gym.utils.RecordConstructorArgs):
    """The base class of the wrappers that append features. A subclass sets `extractor_class`."""

    extractor_class: type[FeatureExtractor]

    def __new__(cls, env: GymEnv | None = None, *arguments: Any, **keywords: Any) -> Any:
        """Return a vector wrapper instead if `env` is a vector env."""
        if isinstance(env, VectorEnv):
            return VectorFeatureWrapper(env, cls.extractor_class(env, *arguments, **keywords))
        return super().__new__(cls)

    def __init__(self, env: GymEnv, **keywords: Any) -> None:
        assert not isinstance(env, VectorEnv)  # `__new__` handles that case.
        gym.utils.RecordConstructorArgs.__init__(self, **keywords)
        gym.Wrapper.__init__(self, env)
        self._extractor = self.extractor_class(env, **keywords)
        self.observation_space = _extend_space(env.observation_space, self._extractor.sizes)

    @override
    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Return the result of the env's `reset`, with the features in its observation."""
        observation, info = self.env.reset(seed=seed, options=options)
        return _append_features(observation, self._extractor.handle_reset(), 0), info

    @override
    def step(self, action: Array) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        """Return the result of the env's `step`, with the features in its observation."""
        observation, reward, terminated, truncated, info = self.env.step(action)
        observation = _append_features(observation, self._extractor.handle_step(), 0)
        return observation, reward, terminated, truncated, info


class VectorFeatureWrapper(VectorWrapper):
    """The counterpart of `FeatureWrapper` for the native vector env."""

    def __init__(self, env: VectorEnv[Any, Any, Any], extractor: FeatureExtractor) -> None:
        super().__init__(env)
        self._extractor = extractor
        self._features: dict[str, Array] = {}
        space = _extend_space(env.single_observation_space, extractor.sizes)
        self.single_observation_space = space
        self.observation_space = batch_space(space, env.num_envs)
        get_native_vector_env(env).step_listeners.append(self._update_features)

    @override
    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> Any:
        """Return the result of the env's `reset`, with the features in its observations."""
        observations, info = self.env.reset(seed=seed, options=options)
        return _append_features(observations, self._extractor.handle_reset(), slice(None)), info

    @override
    def step(self, actions: Array) -> Any:
        """Return the result of the env's `step`, with the features also in `final_obs`."""
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        if "final_obs" in info:
            final_observations = info["final_obs"]
            for env_index in np.flatnonzero(info["_final_obs"]).tolist():
                final_observations[env_index] = _append_features(
                    final_observations[env_index], self._features, env_index
                )
            self._features = self._extractor.handle_reset()
        observations = _append_features(observations, self._features, slice(None))
        return observations, rewards, terminated, truncated, info

    def _update_features(self) -> None:
        self._features = self._extractor.handle_step()


def _extend_space(space: gym.Space[Any], sizes: dict[str, int]) -> gym.Space[Any]:
    def make_box(size: int) -> gym.spaces.Box:
        return gym.spaces.Box(-RATING_BOUND, RATING_BOUND, (size,))

    if isinstance(space, gym.spaces.Dict):
        boxes = {name: make_box(size) for name, size in sizes.items()}
        return gym.spaces.Dict(space.spaces | boxes)
    return make_box(gym.spaces.flatdim(space) + sum(sizes.values()))


def _append_features(
    observation: Array | dict[str, Array], features: dict[str, Array], env_index: int | slice
) -> Array | dict[str, Array]:
    """Return one env's observation with its features, or a batch with those of a slice."""
    selected = {name: values[env_index] for name, values in features.items()}
    if isinstance(observation, dict):
        return observation | selected
    flat = observation.reshape((len(observation), -1) if isinstance(env_index, slice) else -1)
    return np.concatenate([flat, *selected.values()], axis=-1, dtype=np.float32)
