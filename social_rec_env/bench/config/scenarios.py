"""Env specifications: sweep expansion and construction."""

import dataclasses
import importlib
import inspect
import os
import sys
import zipfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec, load_env_creator

from social_rec_env.bench.config.parameters import expand_grid, format_label
from social_rec_env.bench.config.signatures import has_keyword, validate_keywords
from social_rec_env.bench.config.wrappers import (
    Wrapper,
    WrapperLike,
    apply_wrappers,
    format_wrappers,
    parse_wrappers,
)
from social_rec_env.envs.briefings import get_horizon
from social_rec_env.envs.simulated import SimulatedEnv
from social_rec_env.interfaces.env import RecommendationEnv, unwrap_env
from social_rec_env.social.generators import GRAPHS
from social_rec_env.social.network import Network
from social_rec_env.utils.files import PathLike
from social_rec_env.utils.loading import is_built_in, resolve_target
from social_rec_env.utils.user_function import FUNCTION_KEYWORDS, is_user_function
from social_rec_env.utils.validation import validate_choice, validate_integer
from social_rec_env.worlds.world import World
lazy from social_rec_env.data import read_graph
lazy from social_rec_env.data.tabular.files import list_files

_DATA_KEYWORDS = ("world", "data", "likes", "graph", "features", "tags")


@dataclasses.dataclass(frozen=True)
class Scenario:
    """An env with its own settings, as an argument of `benchmark`.

    Args:
        env: A registered id, or "module:id" for one that importing the module registers.
        settings: Keyword arguments for `gym.make`, which override the benchmark's. `graph` may be a
            file's path, with the keywords of `read_graph` among the settings.
        name: The name in results; by default the id, followed by the settings.
        steps: The horizon; by default the benchmark's.
    """

    env: str = "SocialRec-v0"
    settings: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    name: str | None = None
    steps: int | None = None

    def expand_sweep(
        self,
        settings: Mapping[str, Any],
        sweep: Mapping[str, Sequence[Any]],
        wrappers: Sequence[WrapperLike] = (),
    ) -> list[EnvConfig]:
        """Return one configuration for each point of a sweep.

        Args:
            settings: The keyword arguments shared by all envs.
            sweep: A list of values for each further keyword.
            wrappers: Gymnasium wrappers, or their names.

        Raises:
            ValueError: The id or a wrapper is unknown, or a setting or the sweep is invalid.
        """
        env = self.env if ":" in str(self.env) else _get_env_spec(self.env)
        wrappers = parse_wrappers(wrappers)
        swept_keys = [key for key in sweep if len(expand_grid({}, {key: sweep[key]})) > 1]
        # A replay env reads its data files itself.
        has_world = isinstance(env, str) or has_keyword(_load_constructor(env), "world")
        steps = None if self.steps is None else validate_integer("steps", self.steps)
        configs = []
        file_cache: dict[str, object] = {}
        for point_settings in expand_grid({**settings, **self.settings}, sweep):
            if "max_episode_steps" in point_settings:
                raise ValueError(
                    "settings must not contain max_episode_steps, got "
                    f"{point_settings['max_episode_steps']!r}; use steps"
                )
            label_params = {
                key: point_settings[key] for key in point_settings if not self.name or key in sweep
            }
            if wrappers and not self.name:
                label_params["wrappers"] = format_wrappers(wrappers)
            name = self.name or self.env
            if not self.name and isinstance(label_params.get("world"), (str, os.PathLike)):
                name = os.fspath(label_params.pop("world"))
            keywords = _load_files(point_settings, file_cache) if has_world else point_settings
            if has_world and "graph" in sweep:  # A named graph may be swept with a graph file.
                keywords = {
                    key: keywords[key] for key in keywords if key not in _list_reader_options()
                }
            factory = EnvFactory(env, keywords, wrappers)
            configs.append(
                EnvConfig(factory, self.env, name, point_settings, label_params, swept_keys, steps)
            )
        return configs


@dataclasses.dataclass(frozen=True, eq=False)
class EnvFactory:
    """A picklable env constructor that does not depend on the caller's Gymnasium registry."""

    env: EnvSpec | str
    keywords: dict[str, Any]
    wrappers: Sequence[Wrapper] = ()

    @property
    def spec(self) -> EnvSpec:
        """The registered spec. For "module:id" this imports the module."""
        if isinstance(self.env, EnvSpec):
            return self.env
        module, _, env_id = self.env.partition(":")
        try:
            importlib.import_module(module)
        except ModuleNotFoundError as error:
            raise ValueError(f"cannot load {module}: {error}") from None
        return _get_env_spec(env_id)

    def make_env(self, seed: int, steps: int) -> gym.Env[Any, Any]:
        """Construct the env of run `seed`, with a horizon of `steps`."""
        spec = self.spec
        validate_keywords(_load_constructor(spec), self.keywords, spec.id)
        keywords = dict(self.keywords)
        if self._samples_worlds:
            keywords["world_seed"] = seed
        env = gym.make(spec, max_episode_steps=steps, **keywords)
        if not isinstance(env.unwrapped, RecommendationEnv):
            raise ValueError(
                f"env must be a social-rec-env env or a subclass of one, got {spec.id}"
            )
        env = apply_wrappers(env, self.wrappers)
        if get_horizon(env) != steps:
            raise ValueError(
                f"steps must equal the env's horizon of {get_horizon(env)}, got {steps}"
            )
        return env

    @property
    def data_files(self) -> list[str]:
        """The files that the env itself reads, as named by its keywords."""
        keywords = self.keywords if isinstance(self.env, str) else self.env.kwargs | self.keywords
        files: list[Any] = []
        for value in map(keywords.get, _DATA_KEYWORDS):
            if isinstance(value, zipfile.Path):
                value = value.root.filename
            if isinstance(value, (str, os.PathLike)) and value not in GRAPHS:
                files += list_files(Path(value)) if Path(value).is_dir() else [Path(value)]
        return [str(file.absolute()) for file in files]

    @property
    def user_functions(self) -> list[object]:
        """The custom dynamics and rating function among the keywords, as callables or names."""
        keywords = self.keywords if isinstance(self.env, str) else self.env.kwargs | self.keywords
        return list(filter(is_user_function, map(keywords.get, FUNCTION_KEYWORDS)))

    @property
    def seed_variation(self) -> str:
        """A description of what varies between seeds, which confidence intervals cover."""
        keywords = self.spec.kwargs | self.keywords
        if not has_keyword(_load_constructor(self.spec), "world_seed"):
            return "the env's and the agents' draws, on one data set"
        if not self._samples_worlds:
            sources = "U0, noise" if keywords.get("resample") else "noise"
            return f"{sources} and the agents' draws, on one fixed world"
        graph = (keywords.get("defaults", {}) | keywords).get("graph", "complete")
        if not isinstance(graph, str) or graph == "karate":
            return "worlds on one fixed graph, noise and the agents' draws"
        return "worlds, noise and the agents' draws"

    def describe_data(self, env: gym.Env[Any, Any]) -> str:
        """Describe a user-supplied graph, world or data set, for the notes of reports."""
        graph, base_env = self.keywords.get("graph"), unwrap_env(env, "a benchmark")
        world = base_env.world if isinstance(base_env, SimulatedEnv) else None
        sentences = [base_env.description]
        if isinstance(graph, Network) and graph.account:
            sentences.append(f"The graph: {graph.account}")
        if world and self.keywords.get("world") is not None:
            alpha = world.alpha
            alpha_text = f"alpha={alpha:g}" if isinstance(alpha, float) else "an alpha for each"
            sentences.append(f"The world has {world.n_users:,} users and {alpha_text}")
            sentences.append(world.description.partition("\n")[0])
        if world and world.pull and np.all(world.alpha == 1):
            sentences.append("At alpha=1 the pull does nothing")
        return " ".join(f"{sentence.rstrip('.')}." for sentence in sentences if sentence)

    @property
    def _samples_worlds(self) -> bool:
        keywords = self.spec.kwargs | self.keywords
        is_fixed = any(keywords.get(key) is not None for key in ("world", "world_seed"))
        return not is_fixed and has_keyword(_load_constructor(self.spec), "world_seed")


@dataclasses.dataclass(frozen=True, eq=False)
class EnvConfig:
    """One point of a `Scenario`'s sweep. `settings` has paths, not the files' content."""

    factory: EnvFactory
    env_id: str
    name: str
    settings: dict[str, Any]
    label_params: dict[str, Any]
    swept_keys: list[str]
    steps: int | None

    @property
    def label(self) -> str:
        """The name in results, with its settings."""
        return format_label(self.name, self.label_params)


def _get_env_spec(env_id: str) -> EnvSpec:
    if env_id not in gym.registry:
        validate_choice("env", env_id, (name for name in gym.registry if "SocialRec" in name))
    spec = gym.spec(env_id)
    module = spec.entry_point.partition(":")[0] if isinstance(spec.entry_point, str) else ""
    if module in sys.modules and not is_built_in(module):  # A worker may be unable to import it.
        return dataclasses.replace(spec, entry_point=_load_constructor(spec))
    return spec


def _load_constructor(spec: EnvSpec) -> Callable[..., Any]:
    entry_point = spec.entry_point
    assert entry_point is not None
    return load_env_creator(entry_point) if isinstance(entry_point, str) else entry_point


def _list_reader_options() -> list[str]:
    parameters = inspect.signature(read_graph).parameters.values()
    return [parameter.name for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY]


def _load_files(keywords: dict[str, Any], file_cache: dict[str, object]) -> dict[str, Any]:
    """Replace the `world` and `graph` paths with their content, reading each file once."""

    def read_cached(reader: Callable[..., object], path: PathLike, **options: object) -> object:
        if (key := repr((reader.__name__, path, options))) not in file_cache:
            file_cache[key] = reader(path, **options)
        return file_cache[key]

    keywords = dict(keywords)
    for key in FUNCTION_KEYWORDS:
        if isinstance(keywords.get(key), str):  # A worker may have another working directory.
            keywords[key] = resolve_target(keywords[key])
    world, graph = keywords.get("world"), keywords.get("graph")
    if isinstance(world, (str, os.PathLike)):
        keywords["world"] = read_cached(World.load, world)
    if isinstance(graph, (str, os.PathLike)) and graph not in GRAPHS:
        if not Path(graph).exists():
            raise ValueError(
                f"graph must be an existing file or one of {', '.join(GRAPHS)}, got {str(graph)!r}"
            )
        options = {key: keywords.pop(key) for key in _list_reader_options() if key in keywords}
        keywords["graph"] = read_cached(read_graph, graph, **options)
    return keywords
