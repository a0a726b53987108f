"""`social-rec log` and `social-rec ope`."""

import math
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import gymnasium as gym
from typer import Argument, Option

from social_rec_env.bench import AgentSpec, Scenario, plots
from social_rec_env.bench.config.parameters import parse_assignments, to_json_value
from social_rec_env.bench.config.seeds import FIRST_SEED, seed_global_generators
from social_rec_env.cli.printing import print_table
from social_rec_env.cli.reader_options import read_with_options
from social_rec_env.envs.briefings import briefing, get_horizon
from social_rec_env.utils.loading import load_target
from social_rec_env.utils.validation import validate_integer, validate_number
lazy from social_rec_env import ope
lazy from social_rec_env.ope.estimation import MODEL_ESTIMATORS, validate_log
lazy from social_rec_env.ope.file_format import validate_log_path
lazy from social_rec_env.ope.replaying import rebuild_env, replay_log

_AGENT_HELP = "A registered name, module:Class or file.py:Class, with optional :key=value,..."
_DEFAULT_TARGET_AGENTS = ("regression", "popular")
_DEFAULT_EPSILON = 0.1

SettingsOption = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", description="An env keyword argument.")
]
RevealOption = Annotated[str, Option(description="The briefing level: none, graph or model.")]


def write_log(
    env: Annotated[str, Option(description="An env id.")] = "SocialRecStream-v0",
    agent: Annotated[str, Option(description=f"The logging agent. {_AGENT_HELP}")] = "auto",
    epsilon: Annotated[
        float | None,
        Option(description="The rate of uniform actions.  [default: 0.1, or 1 for random]"),
    ] = None,
    settings: SettingsOption = None,
    reveal: RevealOption = "model",
    steps: Annotated[
        int | None, Option(description="The episode length.  [default: set by the env id]")
    ] = None,
    seed: Annotated[int, Option(description="Seeds the world and the episode.")] = FIRST_SEED,
    out: Annotated[Path, Option(description="A .csv or .parquet file.")] = Path("log.csv"),
) -> None:
    """Play an agent with some uniform actions, and save a log with propensities."""
    validate_log_path(out)
    if out.exists() and not _is_collected_log(out):
        raise ValueError(f"--out must be a new file or a saved log, got the existing file {out}")
    if epsilon is None:
        epsilon = 1.0 if agent == "random" else _DEFAULT_EPSILON
    keywords = _parse_settings(settings)
    (config,) = Scenario(env).expand_sweep(keywords, {})
    agent_configs = AgentSpec.from_value(agent).expand_sweep(reveal)
    if len(agent_configs) > 1:
        raise ValueError(f"--agent must have one value for each key, got {agent!r}")
    steps = config.factory.spec.max_episode_steps if steps is None else steps
    seed_global_generators(validate_integer("--seed", seed, low=0))
    log_env = config.factory.make_env(seed, validate_integer("--steps", steps))
    log = ope.collect_log(
        log_env, agent_configs[0].spec.build(log_env, seed), seed=seed, epsilon=epsilon
    )
    log.metadata["env"] = env
    log.metadata["settings"] |= to_json_value(keywords)  # These name the files that were read.
    log.save(out)
    print(f"Wrote {len(log):,} rows to {out}; mean reward {log.rewards.sum() / len(log):.4g}")
    if log.depends_on_actions:
        print("The env's dynamics depend on the actions, so the estimators will reject this log.")


def evaluate_policies(
    log_file: Annotated[
        Path, Argument(metavar="LOG", description="A saved log, or your own table.")
    ],
    agent: Annotated[
        list[str] | None,
        Option(
            description=f"A target agent, trained on the log's first rows. {_AGENT_HELP}  "
            f"[default: {' and '.join(_DEFAULT_TARGET_AGENTS)}, if the log records its env]"
        ),
    ] = None,
    policy: Annotated[
        list[str] | None,
        Option(
            description="A target policy: uniform, or file.py:function of (users, candidates) that "
            "returns probabilities.  [default: uniform]"
        ),
    ] = None,
    estimator: Annotated[
        list[str] | None,
        Option(description="ips, snips, dm, dr or rips.  [default: all that apply]"),
    ] = None,
    train_fraction: Annotated[
        float, Option(description="With agents, the part of the log that is only for training.")
    ] = 0.5,
    reveal: RevealOption = "model",
    env: Annotated[str | None, Option(description="Replaces the log's env id.")] = None,
    settings: SettingsOption = None,
    log_options: Annotated[
        str,
        Option(
            metavar="KEY=VALUE,...",
            description="Reader options: user, candidates, action, item, reward, propensity "
            "(column names or positions), n_items, header, sep, skip, encoding, comments, quotes.",
        ),
    ] = "",
    out: Annotated[Path, Option(description="The plot's file.")] = Path("estimates.png"),
) -> None:
    """Estimate policies' values from a log, and compare them with the simulator's true values."""
    train_fraction = validate_number("--train-fraction", train_fraction, 0, 1)
    log = read_with_options(ope.read_log, log_file, "--log-options", log_options)
    validate_log(log)
    log_env, seed, first_step = None, log.metadata.get("seed"), 0
    if "env" in log.metadata:
        log_env = rebuild_env(log, env, _parse_settings(settings))
        log.briefing = briefing(log_env, reveal)
    elif agent or env or settings:
        raise ValueError(
            f"--agent, --env and --set require a log that records its env and seed, but {log_file} "
            "does not; pass a function with --policy, or use social_rec_env.ope"
        )
    if not (agent or policy):
        agent, policy = list(_DEFAULT_TARGET_AGENTS) if log_env else None, ["uniform"]
    policies: dict[str, Any] = {name: _load_policy(name) for name in policy or []}
    if agent and log_env:
        step_count = get_horizon(log_env) or 0
        first_step = int(train_fraction * step_count)
        if first_step == step_count:
            raise ValueError(f"--train-fraction must be below 1, got {train_fraction:g}")
        policies |= _train_agents(agent, reveal, log_env, log, first_step)
        log = log[first_step * len(log) // step_count :]

    needs_model = not log.slate_size and (not estimator or MODEL_ESTIMATORS & set(estimator))
    model = ope.fit_reward_model(log) if needs_model else None
    estimates: dict[str, Any] = {}
    true_values: dict[str, float] = {}
    for name, target in policies.items():
        with warnings.catch_warnings(record=True) as caught_warnings:
            warnings.simplefilter("always", ope.UnreliableEstimateWarning)
            estimates[name] = ope.estimate_policy_value(
                log, target, predicted_rewards=model, estimators=estimator or None
            )
        title = f"{name}, on {len(log):,} rows"
        if log_env:
            true_values[name] = ope.compute_true_policy_value(
                log_env, target, seed=seed, first_step=first_step
            )
            title += f": true value {true_values[name]:.4g}"
        _print_estimates(title, estimates[name])
        for warning in caught_warnings:
            print(f"Warning: {warning.message}")
    plots.save_figure(ope.plot_estimates(estimates, true_values), out)
    if model:
        print(f"\nThe reward model is {model.name}, cross-fitted. No interval covers dm's bias.")
    print(f"Wrote {out}")


def _parse_settings(assignments: list[str] | None) -> dict[str, Any]:
    settings, swept = parse_assignments(assignments or [])
    if swept:
        raise ValueError(f"--set must have one value for each key, got {swept}")
    return settings


def _is_collected_log(path: Path) -> bool:
    try:
        return "catalog" in ope.read_log(path).metadata
    except ValueError:
        return False


def _load_policy(name: str) -> Any:
    if name == "uniform":
        return ope.compute_uniform_probabilities
    function = load_target(name) if ":" in name else None
    if not callable(function) or isinstance(function, type):
        raise ValueError(
            f"--policy must be uniform or file.py:function, got {name!r}; for an agent use --agent"
        )
    return function


def _train_agents(
    agents: list[str], reveal: str, env: gym.Env[Any, Any], log: ope.InteractionLog, step_count: int
) -> Iterator[tuple[str, Any]]:
    """Yield each agent's label, and the agent after it has observed the log's first steps."""
    configs = [
        config for name in agents for config in AgentSpec.from_value(name).expand_sweep(reveal)
    ]
    for config in configs:
        seed_global_generators(log.metadata["seed"])
        trained_agent = config.spec.build(env, log.metadata["seed"])
        replay_log(env, log, step_count, trained_agent)
        yield config.label, trained_agent


def _print_estimates(title: str, frame: Any) -> None:
    number_formats = (".4g", ".4g", ".4g", ",.0f")
    rows = [
        [
            name,
            *(
                "" if math.isnan(x) else format(x, spec)
                for x, spec in zip(values, number_formats, strict=True)
            ),
        ]
        for name, *values in frame.itertuples()
    ]
    header = ["estimator", "value", "95% low", "95% high", "effective sample size"]
    print_table(title, header, rows, is_numeric=True)
