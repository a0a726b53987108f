"""Rebuilding the env of a log, and playing the logged actions in it again."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from social_rec_env.bench import Scenario
from social_rec_env.interfaces import Agent
from social_rec_env.interfaces.env import unwrap_env
from social_rec_env.ope.collection import inspect_env
from social_rec_env.ope.log import InteractionLog
from social_rec_env.utils.validation import validate_integer

_DEFAULT_WORLD_SEED = 0  # As in `gym.make`. The settings of a log hold any other one.
_REWARD_TOLERANCE = 1e-4  # Rewards are float32, and BLAS builds round differently.
_SETTINGS_HINT = "pass the env's keywords that the log does not record with --set"


def rebuild_env(
    log: InteractionLog, env_id: str | None, overrides: Mapping[str, Any]
) -> gym.Env[Any, Any]:
    """Build the env that a log's metadata describes, and verify that it reproduces the log.

    Args:
        log: A log whose metadata has "env", "settings" and "seed".
        env_id: Replaces the recorded id.
        overrides: Replace or extend the recorded settings.

    Returns:
        An env whose horizon is the log's number of steps.

    Raises:
        ValueError: The metadata is invalid or names code to import, or the env gives other rows.
    """
    metadata = log.metadata
    if not (isinstance(metadata.get("env"), str) and isinstance(metadata.get("settings"), dict)):
        raise ValueError(f"the log's metadata must have an env and its settings, got {metadata}")
    validate_integer("the log's seed", metadata.get("seed"), low=0)
    settings = {key: value for key, value in metadata["settings"].items() if key not in overrides}
    arguments = [] if env_id else [("--env ", metadata["env"])]
    for flag, value in [*arguments, *((f"--set {key}=", settings[key]) for key in settings)]:
        if ":" in str(value):  # As in "module:name".
            raise ValueError(
                f"the log names {value!r}, which may be code, and a data file never selects code "
                f"to run; if you trust it, pass {flag}{value}"
            )
    (config,) = Scenario(env_id or metadata["env"]).expand_sweep(settings | dict(overrides), {})
    env = config.factory.make_env(_DEFAULT_WORLD_SEED, len(log))
    env_briefing = inspect_env(env, "a log")[0]
    step_count, remainder = divmod(
        len(log), env_briefing.task.count_served_users(env_briefing.n_users)
    )
    if remainder or env_briefing.task.slate_size != log.slate_size:
        raise ValueError(f"{log!r} does not consist of whole steps of the env; {_SETTINGS_HINT}")
    env = gym.wrappers.TimeLimit(env, step_count)
    replay_log(env, log, step_count)
    return env


def replay_log(
    env: gym.Env[Any, Any], log: InteractionLog, step_count: int, agent: Agent | None = None
) -> None:
    """Play the actions of a log's first steps.

    Args:
        env: The log's env. It is reset with the log's seed.
        log: The log.
        step_count: The number of steps.
        agent: Observes each step. Unlike `observe_feedback`, this suits any agent and dynamics.

    Raises:
        ValueError: The env's users, candidates or rewards differ from the log's.
    """
    base_env = unwrap_env(env, "replay_log()")
    observation, _ = env.reset(seed=log.metadata["seed"])
    k = len(base_env.request.users)
    for start in range(0, step_count * k, k):
        rows, (users, candidates) = slice(start, start + k), base_env.request
        is_equal = np.array_equal(users, log.users[rows]) and (
            log.candidates is None
            if candidates is None
            else np.array_equal(candidates, log.get_candidates(rows))
        )
        if is_equal:
            if agent is not None:
                agent.act(observation)
            observation = env.step(log.actions[rows].flatten())[0]
            errors = np.abs(base_env.task.ratings(observation) - log.rewards[rows].ravel())
            is_equal = errors.max() <= _REWARD_TOLERANCE * (1 + np.abs(log.rewards[rows]).max())
        if not is_equal:
            raise ValueError(
                f"the env does not reproduce the log from row {start}; {_SETTINGS_HINT}"
            )
        if agent is not None:
            agent.observe(log.actions[rows].flatten(), observation)
