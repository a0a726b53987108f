"""`benchmark`, which runs each agent in each env for each seed."""

import contextlib
import importlib
import sys
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any, override

from social_rec_env.bench.analysis.groups import group_runs
from social_rec_env.bench.analysis.scores import validate_rank_by
from social_rec_env.bench.config.agents import PAPER_AGENTS, AgentConfig, AgentLike, AgentSpec
from social_rec_env.bench.config.scenarios import Scenario
from social_rec_env.bench.config.seeds import FIRST_TUNING_SEED, Seeds, parse_seeds
from social_rec_env.bench.config.wrappers import WrapperLike
from social_rec_env.bench.execution.executors import open_job_executor
from social_rec_env.bench.execution.metrics import Metrics, parse_metrics
from social_rec_env.bench.execution.serialization import CodeInspector
from social_rec_env.bench.planner import (
    ExperimentPlanner,
    PlannedExperiment,
    validate_labels_distinct,
)
from social_rec_env.bench.report.results import Results
from social_rec_env.bench.result_directories import write_summary_files
from social_rec_env.bench.run_cache import RunCache
from social_rec_env.bench.session import Session
from social_rec_env.bench.storage.directory import ResultDirectory
from social_rec_env.bench.tuning import make_search, tune_agents
from social_rec_env.utils.files import PathLike
from social_rec_env.utils.validation import (
    validate_bool,
    validate_choice,
    validate_integer,
    validate_number,
)
from social_rec_env.worlds.world import World

MAX_TUNING_SETTINGS = 1_000
_FIGURE_MODULES = ("matplotlib.figure", "matplotlib.backends.backend_agg")


class RunsFailed(RuntimeError):
    """Raised by `benchmark` after all runs have ended, if any of them failed.

    Attributes:
        results: The finished runs. `results.missing` has the failed ones, with their tracebacks.
    """

    def __init__(self, results: Results) -> None:
        first_failures = {(run.env, run.agent): run for run in reversed(results.missing)}
        details = [
            f"{run.agent} on {run.env}, seed {run.seed}:\n{run.reason}"
            for run in first_failures.values()
        ]
        super().__init__("\n".join([f"{len(results.missing)} of the runs failed.", *details]))
        self.results = results

    @override
    def __reduce__(self) -> tuple[type[RunsFailed], tuple[Results]]:
        """Pickle by `results`, since the default would pass the message to `__init__`."""
        return RunsFailed, (self.results,)


def benchmark(
    envs: str | Scenario | Sequence[str | Scenario] = "SocialRec-v0",
    agents: AgentLike | Iterable[AgentLike] | None = None,
    *,
    world: World | PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    sweep: Mapping[str, Sequence[Any]] | None = None,
    env_wrappers: Sequence[WrapperLike] = (),
    reveal: str = "model",
    steps: int | None = None,
    seeds: Seeds = 5,
    rank_by: str | None = None,
    tune: int | None = None,
    tune_seeds: Seeds = 5,
    metrics: Metrics = (),
    record_every: int | None = None,
    out: PathLike | None = None,
    resume: bool = False,
    rerun: str | Sequence[str] = (),
    timeout: float | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    executor: Executor | None = None,
    progress: bool = False,
) -> Results:
    """Compare agents. Run k gives every agent the same world and the same noise.

    Args:
        envs: Registered ids, or `Scenario`s with their own settings.
        agents: Each an `AgentSpec`, a factory of (briefing, seed), or a string as for `--agent`.
            The default is those of the paper's five agents that support every env.
        world: A `World` or the path of a saved one, instead of a synthetic world.
        settings: Keyword arguments for every env.
        sweep: A list of values for each further env keyword. Every combination is run.
        env_wrappers: Gymnasium wrappers, or their names, that apply to all agents.
        reveal: The reveal level of the briefing, for agents whose spec sets none.
        steps: The horizon of each env whose `Scenario` has none; by default the registered one.
        seeds: A count starting from 1, a range such as "100:120", or an iterable of seeds.
        rank_by: "regret" or "reward". The default is reward wherever a wrapper, a subclass or the
            dynamics could make regret misleading.
        tune: The number of settings to evaluate from each agent's `search_space`, per env.
        tune_seeds: The seeds for tuning, in the forms of `seeds`. A count starts from 1,000,000.
        metrics: Extra columns: built-in names, or functions of (env, agent, action) that are called
            after each step. A dict gives the columns' names.
        record_every: The number of steps summed into a row. The default is 1, or gives 500 rows
            if the registered horizon exceeds 1,000.
        out: A directory that stores each run as it finishes. Stored runs that use only this
            package's code are reused.
        resume: Also reuse the stored runs of other code, if the source that they imported is
            unchanged. Other inputs of that code, such as a checkpoint, are not checked.
        rerun: The names of agents to execute even if their runs are stored.
        timeout: The time limit of one run, in seconds. A run that exceeds it fails.
        jobs: The number of local worker processes; by default the number of cores.
        scheduler: The address of a Dask scheduler, instead of `jobs`.
        executor: A `concurrent.futures` executor, instead of `jobs` or `scheduler`.
        progress: Whether to show a progress bar.

    Returns:
        The results of the requested runs.

    Raises:
        ValueError: An argument is invalid. No run has been executed.
        RunsFailed: A run failed. All other runs have finished and are stored.
    """
    seeds, tune_seeds = parse_seeds(seeds), parse_seeds(tune_seeds, FIRST_TUNING_SEED)
    if steps is not None:
        steps = validate_integer("steps", steps)
    if record_every is not None:
        record_every = validate_integer("record_every", record_every)
    if timeout is not None:
        timeout = validate_number("timeout", timeout, low=0.001, high=1e9)
    if validate_bool("resume", resume) and out is None:
        raise ValueError(f"resume=True requires a result directory, got {out=}")
    if tune:
        tune = validate_integer("tune", tune, limit=MAX_TUNING_SETTINGS)
    if tune and (shared_seeds := set(seeds) & set(tune_seeds)):
        raise ValueError(f"seeds and tune_seeds must be disjoint, got {min(shared_seeds)} in both")

    shared_settings = dict(settings or {}) | ({} if world is None else {"world": world})
    scenarios = [env if isinstance(env, Scenario) else Scenario(env) for env in _to_list(envs)]
    env_configs = [
        config
        for scenario in scenarios
        for config in scenario.expand_sweep(shared_settings, sweep or {}, env_wrappers)
    ]
    agent_configs = [
        config
        for agent in _to_list(PAPER_AGENTS if agents is None else agents)
        for config in AgentSpec.from_value(agent).expand_sweep(reveal)
    ]
    validate_labels_distinct(
        "agents", [f"{agent.label} with reveal={agent.spec.reveal}" for agent in agent_configs]
    )
    rerun_agents = _resolve_rerun_agents(_to_list(rerun), agent_configs)
    directory = None if out is None else ResultDirectory(out)
    cache = RunCache(directory, resume, rerun_agents) if directory else None
    inspector = CodeInspector(timeout)
    planner = ExperimentPlanner(
        inspector, steps, record_every, parse_metrics(metrics), validate_rank_by(rank_by)
    )
    planned_envs = [planner.plan_env(config, seeds) for config in env_configs]
    env_records = [env.series.env for env in planned_envs]
    validate_labels_distinct("envs", [f"{env.label} ({env.steps} steps)" for env in env_records])

    runs_per_pair = max(len(seeds), tune * len(tune_seeds) if tune else 0)
    run_count = len(planned_envs) * len(agent_configs) * runs_per_pair
    with (
        cache or contextlib.nullcontext(),
        open_job_executor(jobs, scheduler, executor, run_count) as workers,
        ThreadPoolExecutor(1) as importer,
    ):
        if (
            directory
        ):  # The figure's imports take longer than a small run, so they overlap the runs.
            importer.map(importlib.import_module, _FIGURE_MODULES)
        session = Session(workers, cache, timeout, progress)
        if agents is None:
            agent_configs = _select_supported_agents(planner, session, planned_envs, agent_configs)
        searches = {
            agent: make_search(inspector, agent, tune) if tune else None for agent in agent_configs
        }
        tuning_errors = tune_agents(planner, session, planned_envs, searches, tune_seeds)
        runnable = [planned for planned, error in tuning_errors.items() if error is None]
        batch = session.load_batch(runnable)
        session.validate_experiments(batch.pending.values())
        if cache:
            cache.register_experiments(runnable)
        outcomes = session.complete_batch(batch, "runs")
    if directory:
        write_summary_files(directory)

    for planned, error in tuning_errors.items():
        outcomes |= {(planned.series.key, seed): error for seed in seeds if error}
    all_series = [planned.series for planned in tuning_errors]
    results = Results(*group_runs(all_series, lambda series, seed: outcomes[series.key, seed]))
    if results.missing:
        raise RunsFailed(results)
    return results


def _to_list(value: Any) -> list[Any]:
    is_single = isinstance(value, str) or not isinstance(value, Iterable)
    return [value] if is_single else list(value)


def _select_supported_agents(
    planner: ExperimentPlanner,
    session: Session,
    envs: list[PlannedExperiment],
    configs: list[AgentConfig],
) -> list[AgentConfig]:
    """Return the agents that support all `envs`, and report the others on stderr."""
    errors: dict[AgentConfig, ValueError] = {}
    for config in configs:
        batch = session.load_batch(planner.plan_agent(env, config) for env in envs)
        try:
            session.validate_experiments(batch.pending.values())
        except ValueError as error:
            errors[config] = error
    if len(errors) == len(configs):  # An env's own arguments are invalid.
        raise errors[configs[0]]
    for error in errors.values():
        print(f"Omitting the default agent {error}", file=sys.stderr)
    return [config for config in configs if config not in errors]


def _resolve_rerun_agents(selectors: list[str], configs: list[AgentConfig]) -> set[str]:
    """Convert names, labels and `--agent` strings to the names and labels of `configs`."""
    known_names = dict.fromkeys(name for config in configs for name in (config.name, config.label))
    names: list[str] = []
    for selector in selectors:
        if selector in known_names or ":" not in selector:
            names.append(selector)
        else:
            names += [
                config.label for config in AgentSpec.from_value(selector).expand_sweep("model")
            ]
    return {validate_choice("agent to rerun", name, known_names) for name in names}
