"""An action wrapper for deep RL libraries that require a `Discrete` action space."""

from typing import Any, override

import gymnasium as gym
import numpy as np
from gymnasium.vector import VectorActionWrapper, VectorEnv
from gymnasium.vector.utils import batch_space

from social_rec_env.interfaces.env import GymEnv
from social_rec_env.utils.arrays import Array


class DiscreteAction(gym.ActionWrapper[Any, Any, Array], gym.utils.RecordConstructorArgs):
    """Take one integer as the action: an index among the candidates, or else in the catalog.

    Args:
        env: A single, replay or vector env that recommends one item of a finite catalog a step.

    Raises:
        ValueError: An action of `env` is not one index.
    """

    def __new__(cls, env: GymEnv | None = None) -> Any:
        """Return a vector wrapper instead if `env` is a vector env."""
        if isinstance(env, VectorEnv):
            return _VectorDiscreteAction(env)
        return super().__new__(cls)

    def __init__(self, env: GymEnv) -> None:
        assert not isinstance(env, VectorEnv)  # `__new__` handles that case.
        gym.utils.RecordConstructorArgs.__init__(self)
        gym.ActionWrapper.__init__(self, env)
        self.action_space = _make_discrete_space(env.action_space)

    @override
    def action(self, action: Any) -> Array:
        """Convert an integer to the env's action.

        Args:
            action: An element of `action_space`.

        Returns:
            An array of shape (1,).

        Raises:
            ValueError: `action` is not a scalar.
        """
        return _append_item_axis(action, ())


class _VectorDiscreteAction(VectorActionWrapper):
    def __init__(self, env: VectorEnv[Any, Any, Any]) -> None:
        super().__init__(env)
        self.single_action_space = _make_discrete_space(env.single_action_space)
        self.action_space = batch_space(self.single_action_space, env.num_envs)

    @override
    def actions(self, actions: Any) -> Any:
        return _append_item_axis(actions, (self.num_envs,))


def _make_discrete_space(space: gym.Space[Any]) -> gym.spaces.Discrete[np.int64]:
    if not isinstance(space, gym.spaces.MultiDiscrete) or space.shape != (1,):
        raise ValueError(
            "DiscreteAction requires arrivals=1, a finite catalog and one item a step (no "
            f"slate_size), got a {type(space).__name__} action space of shape {space.shape}"
        )
    return gym.spaces.Discrete(space.nvec.item())


def _append_item_axis(action: Any, expected_shape: tuple[int, ...]) -> Array:
    indices = np.asanyarray(action)
    if indices.shape != expected_shape:
        raise ValueError(
            f"with DiscreteAction, action must have shape {expected_shape}, got {indices.shape}"
        )
    return indices[..., None]
