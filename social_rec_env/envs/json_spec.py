"""Env specs that serialize to JSON even if a keyword is a graph, an array or a data set."""

import dataclasses
import json
import os
from typing import Any, override

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from social_rec_env.utils.arrays import Array
from social_rec_env.utils.user_function import FUNCTION_KEYWORDS, get_function_target


class JsonSpecEnv(gym.Env[Any, Array]):
    """An env whose `spec.to_json()`, which Minari stores, converts its keywords on demand."""

    _spec: EnvSpec | None = None

    @property
    @override
    def spec(self) -> EnvSpec | None:
        """The spec that `gym.make` assigned."""
        return self._spec

    @spec.setter
    def spec(self, spec: EnvSpec | None) -> None:
        self._spec = spec and _ConvertingEnvSpec.from_spec(spec, type(self))

    @classmethod
    def encode_keyword(cls, name: str, value: Any) -> Any:
        """Return a JSON value that the constructor accepts in place of `value`, or else `value`."""
        if name in FUNCTION_KEYWORDS and callable(value):
            return get_function_target(name, value)
        if name == "change_points" and np.iterable(value):
            return sorted(map(int, value))
        if isinstance(value, np.ndarray | np.generic):
            return value.tolist()
        return os.fspath(value) if isinstance(value, os.PathLike) else value


class _ConvertingEnvSpec(EnvSpec):
    env_class: type[JsonSpecEnv] = JsonSpecEnv

    @classmethod
    def from_spec(cls, spec: EnvSpec, env_class: type[JsonSpecEnv]) -> EnvSpec:
        converting_spec = cls(spec.id)
        vars(converting_spec).update(vars(spec), env_class=env_class)
        return converting_spec

    @override
    def to_json(self) -> str:
        keywords = {
            name: self.env_class.encode_keyword(name, value) for name, value in self.kwargs.items()
        }
        for name, value in keywords.items():
            try:
                json.dumps(value)
            except TypeError:
                raise TypeError(
                    f"{name}={type(value).__name__} has no JSON form; save it to a file and pass "
                    "the path (a catalog as part of a World, with World.save and world=), or for "
                    "a replay env pass likes=read_likes(...)"
                ) from None
        return EnvSpec.to_json(dataclasses.replace(self, kwargs=keywords))
