"""Agent specifications: parsing, sweep expansion and construction."""

import copy
import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from importlib.metadata import EntryPoint
from typing import Any

import gymnasium as gym

from social_rec_env.bench.config import briefing_overrides
from social_rec_env.bench.config.loading import get_entry_point
from social_rec_env.bench.config.parameters import (
    expand_grid,
    format_label,
    parse_assignments,
    split_parameters,
    to_json_value,
)
from social_rec_env.bench.config.search_spaces import Dimension
from social_rec_env.bench.config.seeds import agent_seed
from social_rec_env.bench.config.signatures import get_signature, has_keyword, validate_keywords
from social_rec_env.bench.config.wrappers import (
    WrapperLike,
    apply_wrappers,
    format_wrappers,
    list_distorting_wrappers,
    parse_wrappers,
)
from social_rec_env.envs.briefings import briefing
from social_rec_env.interfaces import REVEAL_LEVELS, Agent, Briefing, Training
from social_rec_env.utils.loading import load_target, resolve_target
from social_rec_env.utils.validation import validate_choice

PAPER_AGENTS = ("random", "regression", "thompson", "linucb", "linrel")

type AgentFactory = Callable[..., Agent]
type AgentLike = AgentSpec | AgentFactory | str


@dataclasses.dataclass(frozen=True)
class AgentSpec:
    """An agent with its parameters, as an argument of `benchmark`.

    Args:
        agent: A registered name, "module:Class", "file.py:Class", or a factory of (briefing, seed).
        params: Keyword arguments for the factory. Keys such as "told.alpha" override a field of the
            briefing instead.
        sweep: A list of values for each further keyword. Every combination is run.
        name: The name in results; by default the registered name or the factory's.
        reveal: The briefing's reveal level; by default the benchmark's.
        wrappers: Gymnasium wrappers, or their names, that apply to this agent only.
        search_space: For each parameter to tune, a (low, high) range or a list of choices. It
            replaces the class's `search_space`.
    """

    agent: str | EntryPoint | AgentFactory
    params: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    sweep: Mapping[str, Sequence[Any]] = dataclasses.field(default_factory=dict)
    name: str | None = None
    reveal: str | None = None
    wrappers: Sequence[WrapperLike] = ()
    search_space: Mapping[str, Dimension] | None = None

    @classmethod
    def from_value(cls, agent: AgentLike) -> AgentSpec:
        """Convert any form of agent argument to a spec.

        Args:
            agent: A spec, a factory, or a string "AGENT[:key=value,...]".

        Returns:
            The spec. A key with several values in the string becomes part of `sweep`.

        Raises:
            ValueError: The string is malformed.
        """
        if isinstance(agent, AgentSpec):
            return agent
        if not isinstance(agent, str):
            return cls(agent)
        target, assignments = split_parameters(agent)
        params, sweep = parse_assignments(assignments)
        name = params.pop("name", None)
        reveal = str(params.pop("reveal")).lower() if "reveal" in params else None
        wrappers = sweep.pop("wrappers", [params.pop("wrappers")] if "wrappers" in params else [])
        return cls(target, params, sweep, None if name is None else str(name), reveal, wrappers)

    def expand_sweep(self, reveal: str) -> list[AgentConfig]:
        """Return one configuration for each point of the sweep.

        Args:
            reveal: The reveal level, unless the spec sets one.

        Raises:
            ValueError: The agent, a wrapper or the level is unknown, or the sweep is invalid.
        """
        agent, wrappers = self._resolve_agent(), parse_wrappers(self.wrappers)
        name = self.name or str(to_json_value(self.agent)).rpartition(":")[2]
        configs = []
        for params in expand_grid(self.params, self.sweep):
            level = params.pop("reveal", self.reveal or reveal)
            validate_choice("reveal level", level, REVEAL_LEVELS)
            swept_keys = [key for key in self.sweep if key in params]
            label_params = {
                key: params[key] for key in params if not self.name or key in self.sweep
            }
            if wrappers and not self.name:
                label_params["wrappers"] = format_wrappers(wrappers)
            spec = AgentSpec(agent, params, {}, None, level, wrappers, self.search_space)
            configs.append(AgentConfig(spec, name, label_params, swept_keys))
        return configs

    def load_factory(self) -> AgentFactory:
        """Return the class or function that builds the agent, importing it if necessary.

        Raises:
            ValueError: `agent` cannot be imported, or is not callable.
        """
        factory = self._resolve_agent()
        if isinstance(factory, EntryPoint | str):
            factory = load_target(factory) if isinstance(factory, str) else factory.load()
        if not callable(factory):
            raise ValueError(f"agent must be a class or a factory function, got {factory!r}")
        return factory

    def get_search_space(self) -> dict[str, Dimension]:
        """Return the search space, without the keys that `params` or a `partial` fixes."""
        factory, fixed_keys = self.load_factory(), set(self.params)
        while isinstance(factory, functools.partial):
            fixed_keys |= set(factory.keywords)
            factory = factory.func
        default_space = getattr(factory, "search_space", None) or {}
        space = default_space if self.search_space is None else self.search_space
        return {key: values for key, values in dict(space).items() if key not in fixed_keys}

    def build(self, env: gym.Env[Any, Any], seed: int) -> Agent:
        """Construct the agent of one run.

        Args:
            env: The env that the agent's briefing describes.
            seed: The run's seed. The agent receives `agent_seed(seed)`.

        Returns:
            A new agent.

        Raises:
            ValueError: The factory does not accept `params`, or its result is not an `Agent`.
        """
        if "seed" in self.params:
            raise ValueError(
                f"params must not contain 'seed', got seed={self.params['seed']!r}; the agent's "
                "seed is derived from seeds="
            )
        factory = self.load_factory()
        keywords = {
            key: value
            for key, value in self.params.items()
            if not key.startswith(briefing_overrides.PREFIX)
        }
        validate_keywords(factory, keywords, "the agent")
        arguments: list[Briefing | int] = [self._make_briefing(env, seed)]
        if has_keyword(factory, "seed"):
            keywords["seed"] = agent_seed(seed)
        else:
            arguments.append(agent_seed(seed))
        try:
            get_signature(factory).bind(*arguments, **keywords)
        except TypeError as error:
            raise ValueError(
                f"{error}; expected the signature Agent(briefing, seed=, ...)"
            ) from None
        agent = factory(*arguments, **keywords)
        if not isinstance(agent, Agent):
            raise ValueError(
                "the factory must return an object with act(observation) and "
                f"observe(action, observation), got {type(agent).__name__}"
            )
        if training := get_training(agent):
            training.validate_evaluation(env, seed)
        return agent

    def _resolve_agent(self) -> str | EntryPoint | AgentFactory:
        """Return `agent` as an entry point, a target with an absolute path, or a factory."""
        if not isinstance(self.agent, str):
            return self.agent
        if ":" in (target := resolve_target(self.agent)):
            return target
        entry_point = get_entry_point(self.agent)
        return EntryPoint(entry_point.name, entry_point.value, entry_point.group)

    def _make_briefing(self, env: gym.Env[Any, Any], seed: int) -> Briefing:
        true_briefing = briefing(env, self.reveal or "model")
        agent_env = apply_wrappers(env, self.wrappers)
        agent_briefing = briefing_overrides.apply_briefing_overrides(
            true_briefing, self.params, seed
        )
        distorted_by = tuple(list_distorting_wrappers(agent_env, env))
        space = (
            copy.deepcopy(agent_env.action_space) if distorted_by else agent_briefing.action_space
        )
        space.seed(agent_seed(seed))
        return dataclasses.replace(agent_briefing, distorted_by=distorted_by, action_space=space)


@dataclasses.dataclass(frozen=True, eq=False)
class AgentConfig:
    """One point of an `AgentSpec`'s sweep."""

    spec: AgentSpec
    name: str
    label_params: dict[str, Any]
    swept_keys: list[str]

    @property
    def label(self) -> str:
        """The name in results, with its parameters."""
        return format_label(self.name, self.label_params)

    def copy_with_params(self, params: Mapping[str, Any]) -> AgentConfig:
        """Return a copy with additional parameters, which its label does not show."""
        spec = dataclasses.replace(self.spec, params={**self.spec.params, **params})
        return dataclasses.replace(self, spec=spec)


def get_training(agent: Agent) -> Training | None:
    """Return the agent's `Training`, ignoring a PyTorch module's flag of the same name."""
    training = getattr(agent, "training", None)
    return training if isinstance(training, Training) else None
