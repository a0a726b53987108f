"""The jobs that a worker executes for one agent in one env."""

import contextlib
import dataclasses
from typing import Any

import numpy as np

from social_rec_env.bench.config.agents import AgentSpec, get_training
from social_rec_env.bench.config.scenarios import EnvFactory
from social_rec_env.bench.config.wrappers import (
    apply_wrappers,
    preserves_rewards,
    reveals_hidden_state,
)
from social_rec_env.bench.execution.episode import play_episode
from social_rec_env.bench.execution.metrics import Metric, MetricRecorder
from social_rec_env.bench.execution.record import Run
from social_rec_env.envs.yardsticks import played_out, supports_played_out
from social_rec_env.social.planning import validate_plan_size
from social_rec_env.utils.arrays import Array


@dataclasses.dataclass(frozen=True, eq=False)
class Experiment:
    """Everything but the seed that determines a run. `agent` is None for reference policies."""

    env: EnvFactory
    agent: AgentSpec | None
    steps: int
    record_every: int
    metrics: dict[str, Metric]


def run_experiment(experiment: Experiment, seed: int) -> Run:
    """Play one episode of the agent, or simulate the reference policies if there is none."""
    spec, steps = experiment.agent, experiment.steps
    with contextlib.closing(experiment.env.make_env(seed, steps)) as env:
        run = Run(
            {},
            _get_default_score(env),
            experiment.env.seed_variation,
            experiment.env.describe_data(env),
        )
        if spec is None:
            if run.scored_by != "reward":
                return run
            env.reset(seed=seed)
            columns = {f"{name}_reward": values for name, values in played_out(env, steps).items()}
            return dataclasses.replace(run, columns=_sum_rows(columns, experiment))
        agent = spec.build(env, seed)
        recorder = MetricRecorder(experiment.metrics, env, agent, steps, experiment.record_every)
        callbacks = [recorder] if experiment.metrics else []
        columns = play_episode(env, agent, seed, spec.wrappers, callbacks)
    training, metric_columns = get_training(agent), recorder.get_columns()
    return dataclasses.replace(
        run,
        columns=_sum_rows(columns, experiment) | metric_columns,
        training_steps=training.steps if training else 0,
        metric_names=list(metric_columns),
        user_columns=recorder.user_columns,
        sees_hidden_state=reveals_hidden_state(apply_wrappers(env, spec.wrappers)),
    )


def validate_experiment(experiment: Experiment, seeds: list[int]) -> None:
    """Build the env and the agent of the first seed, to raise on a bad argument before any run."""
    assert experiment.agent is not None
    env = experiment.env.make_env(seeds[0], experiment.steps)
    agent = experiment.agent.build(env, seeds[0])
    MetricRecorder(experiment.metrics, env, agent, experiment.steps, experiment.record_every)
    if training := get_training(agent):
        for seed in seeds:
            training.validate_evaluation(experiment.env.make_env(seed, experiment.steps), seed)


def needs_reference_policies(experiment: Experiment, seed: int) -> bool:
    """Return whether the env's score needs simulated policies, and raise if they are too large."""
    env: Any = experiment.env.make_env(seed, experiment.steps)
    if is_needed := _get_default_score(env) == "reward":
        validate_plan_size(experiment.steps, env.unwrapped.world.profiles.size)
    return is_needed


def get_registered_horizon(env: EnvFactory) -> int | None:
    """Return the episode length that the env's id is registered with."""
    return env.spec.max_episode_steps


def _get_default_score(env: Any) -> str:
    scored_by = env.unwrapped.scored_by
    lacks_references = scored_by == "reward" and not supports_played_out(env.unwrapped)
    return scored_by if preserves_rewards(env) and not lacks_references else "wrapped_reward"


def _sum_rows(columns: dict[str, Array], experiment: Experiment) -> dict[str, Array]:
    row_starts = np.arange(0, experiment.steps, experiment.record_every)
    return {name: np.add.reduceat(values, row_starts) for name, values in columns.items()}
