"""The job that `check_agent` runs, which lists an agent's violations of the interface."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from social_rec_env.bench.config.agents import AgentSpec
from social_rec_env.bench.config.scenarios import EnvFactory
from social_rec_env.bench.config.seeds import seed_global_generators
from social_rec_env.bench.execution.episode import Observation, copy_observation, play_episode
from social_rec_env.interfaces import Agent
from social_rec_env.utils.arrays import Array
from social_rec_env.utils.loading import format_user_location

_EPISODE_STEPS = 8


class _InterfaceViolation(Exception):
    """The agent raised, or does not follow the `Agent` protocol."""


def find_violations(arguments: tuple[AgentSpec, EnvFactory]) -> list[str]:
    """Play a few short episodes, and return a message for each violation."""
    spec, env_factory = arguments
    spec.load_factory()  # An import error is an invalid argument, not a violation.
    checker = _AgentChecker(spec, env_factory.make_env(0, _EPISODE_STEPS))
    try:
        expected_actions = checker.record_actions(checker.build_agent())
    except _InterfaceViolation as violation:
        return [str(violation)]
    messages = []
    for check in (checker.check_determinism, checker.check_reset):
        try:
            check(expected_actions)
        except _InterfaceViolation as violation:
            messages.append(str(violation))
    return messages


def _call_checked[Result](
    description: str, function: Callable[..., Result], *args: object
) -> Result:
    """Call `function`, and convert an exception to a violation that starts with `description`."""
    try:
        return function(*args)
    except _InterfaceViolation:
        raise
    except (Exception, SystemExit) as error:
        raise _InterfaceViolation(
            f"{description} raised {type(error).__name__}: {error}{format_user_location(error)}"
        ) from error


class _CheckedAgent:
    """A proxy that attributes each error to the agent's method that caused it."""

    def __init__(self, agent: Agent) -> None:
        self._agent = agent

    def act(self, observation: object = None) -> Array:
        return _call_checked("act(observation)", self._agent.act, observation)

    def observe(self, action: Array, observation: Observation) -> None:
        original = copy_observation(observation)
        _call_checked("observe(action, observation)", self._agent.observe, action, observation)
        if not np.array_equal(_flatten_observation(original), _flatten_observation(observation)):
            raise _InterfaceViolation("observe() modifies observation in place; modify a copy")


def _flatten_observation(observation: Observation) -> Array:
    arrays = observation.values() if isinstance(observation, dict) else [observation]
    return np.concatenate([np.ravel(array) for array in arrays])


class _AgentChecker:
    def __init__(self, spec: AgentSpec, env: gym.Env[Any, Any]) -> None:
        self._spec, self._env = spec, env

    def check_determinism(self, expected_actions: Array) -> None:
        """Check that a seed gives the same actions after another instance has run."""
        self.record_actions(self.build_agent(seed=1), noise_seed=1)
        if not np.array_equal(self.record_actions(self.build_agent()), expected_actions):
            raise _InterfaceViolation(
                "two agents with the same seed returned different actions; sample from "
                "np.random.default_rng(seed), and keep no state in the class or the module"
            )

    def check_reset(self, expected_actions: Array) -> None:
        """Check that two agents with different histories act identically after `reset`."""
        agents: list[Any] = [self.build_agent(), self.build_agent()]
        if not hasattr(agents[0], "reset"):
            return
        for noise_seed, agent in enumerate(agents):
            self.record_actions(agent, noise_seed)
            _call_checked("reset()", agent.reset)
        is_deterministic = np.array_equal(self.record_actions(self.build_agent()), expected_actions)
        if not is_deterministic:
            return
        if not np.array_equal(self.record_actions(agents[0]), self.record_actions(agents[1])):
            raise _InterfaceViolation("reset() keeps state from the previous episode")

    def build_agent(self, seed: int = 0) -> Agent:
        seed_global_generators(seed)
        return _call_checked("constructing the agent", self._spec.build, self._env, seed)

    def record_actions(self, agent: Agent, noise_seed: int = 0) -> Array:
        """Play one episode, and return its actions with shape (steps, action size)."""
        seed_global_generators(noise_seed)
        actions: list[Array] = []

        def append_action(action: Array) -> None:
            actions.append(np.ravel(action).copy())

        proxy = _CheckedAgent(agent)
        arguments = (self._env, proxy, noise_seed, self._spec.wrappers, [append_action])
        _call_checked("env.step() with the result of act()", play_episode, *arguments)
        return np.array(actions)
