"""`collect_log`: playing an agent with uniform exploration, so that propensities are exact."""

import os
from typing import Any

import gymnasium as gym
import numpy as np

from social_rec_env.bench.config.parameters import to_json_value
from social_rec_env.catalogs import FiniteCatalog, compute_catalog_digest
from social_rec_env.envs.briefings import briefing
from social_rec_env.envs.simulated import SimulatedEnv
from social_rec_env.interfaces import Agent, Briefing
from social_rec_env.interfaces.env import unwrap_env
from social_rec_env.ope.log import InteractionLog
from social_rec_env.utils.arrays import Array
from social_rec_env.utils.sampling import sample_distinct
from social_rec_env.utils.seeding import Stream, make_generator
from social_rec_env.utils.validation import validate_array_size, validate_number


def collect_log(
    env: gym.Env[Any, Any], agent: Agent, *, seed: int | None = None, epsilon: float = 0.1
) -> InteractionLog:
    """Play one episode, and replace each of the agent's items by a uniform one at rate `epsilon`.

    A propensity is conditional on the item that the agent proposed, so it is exact for any agent,
    even one that learns or draws random numbers. The agent observes the action that was played.
    A slate is filled position by position, from the items that it does not hold yet.

    Args:
        env: A single or replay env with a finite catalog and a time limit.
        agent: An agent that was built for `env`.
        seed: Seeds `env.reset` and the exploration.
        epsilon: The exploration rate, in [0, 1]. With 1, the log is uniformly random.

    Returns:
        One row for each user served, in order, with the env's briefing.

    Raises:
        ValueError: `env` is unsupported, or an argument or an action of the agent is invalid.
    """
    env_briefing, step_count, n_items = inspect_env(env, "collect_log()")
    epsilon = validate_number("epsilon", epsilon, 0, 1)
    if not isinstance(agent, Agent):
        raise ValueError(f"agent must have the methods act and observe, got {agent!r}")
    base_env, task = unwrap_env(env, "collect_log()"), env_briefing.task
    k, slate_size = task.count_served_users(env_briefing.n_users), task.slate_size or 1
    row_size = max(task.candidates or 0, slate_size)
    validate_array_size("the log", step_count * k * row_size, "lower max_episode_steps")
    users = np.empty((step_count, k), np.intp)
    candidates = np.empty((step_count, k, task.candidates or 0), np.int32)
    actions = np.empty((step_count, k, slate_size), np.intp)
    rewards, propensities = np.empty((2, *actions.shape))

    observation, _ = env.reset(seed=seed)
    rng = make_generator(seed, Stream.LOGGING)
    for step in range(step_count):
        request = base_env.request
        users[step] = request.users
        if request.candidates is not None:
            candidates[step] = request.candidates
        proposal = agent.act(observation)
        task.chosen(proposal, request, env_briefing.catalog)
        proposals = np.asarray(proposal, np.intp).reshape(k, slate_size)
        actions[step], propensities[step] = sample_actions(
            proposals, task.candidates or n_items, epsilon, rng
        )
        observation = env.step(actions[step].flatten())[0]
        rewards[step] = task.ratings(observation).reshape(k, slate_size)
        agent.observe(actions[step].flatten(), observation)

    shape = (-1, slate_size) if task.slate_size else (-1,)
    return InteractionLog(
        users=users.ravel(),
        candidates=candidates.reshape(users.size, -1) if task.candidates else None,
        actions=actions.reshape(shape),
        rewards=rewards.reshape(shape),
        propensities=propensities.reshape(shape),
        depends_on_actions=isinstance(base_env, SimulatedEnv) and base_env.depends_on_actions,
        briefing=env_briefing,
        metadata={"catalog": compute_catalog_digest(env_briefing.catalog)}
        | _describe_run(env, seed),
    )


def inspect_env(env: gym.Env[Any, Any], caller: str) -> tuple[Briefing, int, int]:
    """Return the briefing, the horizon and the number of items of an env that can be logged."""
    if not isinstance(env, gym.Env):
        raise ValueError(f"{caller} needs a single env, got {env!r}")
    unwrap_env(env, caller)
    env_briefing = briefing(env)
    if not isinstance(env_briefing.catalog, FiniteCatalog):
        raise ValueError(f"{caller} needs a finite catalog, got {env_briefing.catalog!r}")
    if env_briefing.horizon is None:
        raise ValueError(f"{caller} needs a time limit, got {env}; set max_episode_steps")
    if env_briefing.distorted_by:
        raise ValueError(
            f"{caller} needs unmodified actions and observations, got the wrappers "
            f"{', '.join(env_briefing.distorted_by)}"
        )
    return env_briefing, env_briefing.horizon, env_briefing.catalog.n_items


def _describe_run(env: gym.Env[Any, Any], seed: int | None) -> dict[str, Any]:
    """Return the id, the keywords that are short JSON values, and the seed, to rebuild `env`."""
    if seed is None or (spec := env.unwrapped.spec) is None:
        return {}
    keywords = {name: (value, to_json_value(value)) for name, value in spec.kwargs.items()}
    settings = {
        name: encoded
        for name, (value, encoded) in keywords.items()
        if isinstance(value, (str, os.PathLike)) or not isinstance(encoded, (str, dict))
    }
    return {"env": spec.id, "settings": settings, "seed": seed}


def sample_actions(
    proposals: Array, candidate_count: int, epsilon: float, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Sample epsilon-greedy slates of distinct items.

    Each position gets the first unused item of the proposal. At rate `epsilon`, or if a proposal
    with repeats has no unused item, it gets a uniform unused item instead.

    Args:
        proposals: The agent's (k, K) positions among the candidates.
        candidate_count: The number c of candidates.
        epsilon: The exploration rate.
        rng: The source of the exploration.

    Returns:
        The (k, K) actions, and their probabilities given the earlier positions.
    """
    k, slate_size = proposals.shape
    # The first unused item of a random permutation is uniform among the unused items.
    pool = np.hstack([proposals, sample_distinct(candidate_count, rng, (k, slate_size))])
    is_unused, uniforms, rows = np.ones(pool.shape, bool), rng.random(proposals.shape), np.arange(k)
    actions, propensities = np.empty_like(proposals), np.empty(proposals.shape)
    for position in range(slate_size):
        greedy_indices = is_unused.argmax(axis=1)
        rates = np.where(greedy_indices < slate_size, epsilon, 1.0)
        random_indices = slate_size + is_unused[:, slate_size:].argmax(axis=1)
        items = pool[rows, np.where(uniforms[:, position] < rates, random_indices, greedy_indices)]
        is_greedy = items == pool[rows, greedy_indices]
        actions[:, position] = items
        propensities[:, position] = rates / (candidate_count - position) + (1 - rates) * is_greedy
        is_unused &= pool != items[:, None]
    return actions, propensities
