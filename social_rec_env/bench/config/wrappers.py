"""Parsing of wrapper arguments, and inspection of what an env's wrappers change."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, Self

import gymnasium as gym

from social_rec_env.bench.config.loading import get_origin
from social_rec_env.bench.config.parameters import (
    parse_assignments,
    split_parameters,
    to_json_value,
)
from social_rec_env.bench.config.signatures import validate_keywords
from social_rec_env.envs.briefings import iterate_wrappers
from social_rec_env.envs.wrappers import WRAPPERS
from social_rec_env.envs.wrappers.feature_wrapper import FeatureWrapper
from social_rec_env.utils.loading import is_built_in, load_target, resolve_target
from social_rec_env.utils.validation import validate_choice

type Wrapper = Callable[..., gym.Env[Any, Any]]
type WrapperLike = Wrapper | str

_REWARD_PRESERVING_STEPS = {
    wrapper_class.step
    for wrapper_class in (
        gym.Wrapper,
        gym.ActionWrapper,
        gym.ObservationWrapper,
        gym.wrappers.OrderEnforcing,
        gym.wrappers.PassiveEnvChecker,
        gym.wrappers.RecordEpisodeStatistics,
        gym.wrappers.RecordVideo,
        gym.wrappers.TimeLimit,
        FeatureWrapper,
    )
}


@dataclasses.dataclass(frozen=True)
class NamedWrapper:
    """A wrapper specified as a string. Its `code` is imported only in the worker.

    The pickle of an instance is part of `EnvRecord.key`, so renaming the class or a field makes
    stored results count as those of a different env.
    """

    code: str
    keywords: dict[str, Any]
    text: str
    label: str

    @classmethod
    def from_string(cls, text: str) -> Self:
        """Parse a built-in name or "module:name", optionally followed by ":key=value,..."."""
        name, parameters = split_parameters(text)
        if ":" not in name:
            validate_choice("wrapper", name, WRAPPERS)
        keywords, swept = parse_assignments(parameters)
        if swept:
            raise ValueError(f"parameters of wrapper {name} must have one value each, got {swept}")
        code, short_name = resolve_target(name), name.rpartition(":")[2]
        text, label = (":".join([prefix, *parameters]) for prefix in (code, short_name))
        return cls(code, keywords, text, label)

    def __call__(self, env: gym.Env[Any, Any]) -> gym.Env[Any, Any]:
        """Wrap `env`."""
        factory: Wrapper = load_target(self.code) if ":" in self.code else WRAPPERS[self.code]
        validate_keywords(factory, self.keywords, f"wrapper {self.label}")
        return factory(env, **self.keywords)


def parse_wrappers(wrappers: WrapperLike | Sequence[WrapperLike]) -> list[Wrapper]:
    """Convert one or several wrappers, each a callable or a string, to a list of callables."""
    items = list(wrappers) if isinstance(wrappers, (list, tuple)) else [wrappers]
    return [item if callable(item) else NamedWrapper.from_string(str(item)) for item in items]


def list_wrapper_code(wrappers: Sequence[WrapperLike]) -> list[WrapperLike]:
    """Return the wrappers, with each `NamedWrapper` replaced by its import target."""
    return [item.code if isinstance(item, NamedWrapper) else item for item in wrappers]


def serialize_wrappers(wrappers: Sequence[WrapperLike]) -> list[str]:
    """Return the wrappers as the manifest stores them."""
    return [
        item.text if isinstance(item, NamedWrapper) else to_json_value(item) for item in wrappers
    ]


def format_wrappers(wrappers: Sequence[WrapperLike]) -> str:
    """Return the wrappers as labels show them."""
    return "+".join(
        item.label if isinstance(item, NamedWrapper) else to_json_value(item) for item in wrappers
    )


def apply_wrappers(env: gym.Env[Any, Any], wrappers: Sequence[WrapperLike]) -> gym.Env[Any, Any]:
    """Wrap `env`, with the first of `wrappers` innermost."""
    for wrapper in parse_wrappers(wrappers):
        env = wrapper(env)
    return env


def list_distorting_wrappers(
    agent_env: gym.Env[Any, Any], task_env: gym.Env[Any, Any]
) -> list[str]:
    """Return the wrappers under which the arguments of `observe` do not match the briefing.

    `observe` bypasses the wrappers between `agent_env` and `task_env`, so those count only if they
    change actions. Those of `task_env` apply to all agents, and count only if they change the
    action space or the observation shape.
    """
    names: list[str] = []
    is_agent_wrapper = True
    for layer in iterate_wrappers(agent_env):
        is_agent_wrapper &= layer is not task_env
        if is_agent_wrapper:
            is_distorting = isinstance(layer, gym.ActionWrapper)
        else:
            is_distorting = layer.observation_space.shape != layer.env.observation_space.shape
        if is_distorting or layer.action_space != layer.env.action_space:
            names.append(type(layer).__name__)
    return names


def preserves_rewards(env: gym.Env[Any, Any]) -> bool:
    """Return whether every `step` method around and in `env` is known to leave the reward as is."""
    steps = {type(layer).step for layer in iterate_wrappers(env)}
    return is_built_in(get_origin(type(env.unwrapped).step)) and steps <= _REWARD_PRESERVING_STEPS


def reveals_hidden_state(env: gym.Env[Any, Any]) -> bool:
    """Return whether a wrapper around `env` declares `reveals_hidden_state = True`."""
    return any(getattr(layer, "reveals_hidden_state", False) for layer in iterate_wrappers(env))
