"""Factories of small worlds and envs, and helpers that step through them."""

import gymnasium as gym
import numpy as np
from hypothesis import strategies as st
from scipy import sparse

from social_rec_env import Ball, Box, Influence, Polytope, World, briefing
from social_rec_env.bench import run_episode

CATALOGS = ("finite", "ball", "box", "polytope")
STARTS = ("zero", "inherent", "steady")


def make_catalog(kind, d, rng, n_items=7):
    if kind == "ball":
        return Ball(d, radius=1.5)
    if kind == "box":
        return Box(-rng.random(d), rng.random(d))
    items = rng.standard_normal((n_items, d))
    return items if kind == "finite" else Polytope(items)


def make_random_world(seed, n=5, d=3, catalog="finite", n_items=7, **fields):
    """Return a world with a weighted digraph, possibly with sinks, and a non-uniform prior."""
    rng = np.random.default_rng(seed)
    weights = rng.random((n, n)) * (rng.random((n, n)) < min(0.4, 4 / n))
    mean, std = 0.3 * rng.standard_normal(d), rng.uniform(0.5, 1.5, d)
    defaults = {
        "influence": Influence(
            sparse.csr_array(weights) if seed % 2 else weights, smoothing=seed % 3 == 2
        ),
        "profiles": mean + std * rng.standard_normal((n, d)),
        "catalog": make_catalog(catalog, d, rng, n_items),
        "alpha": rng.uniform(0.1, 0.9),
        "noise_std": rng.uniform(0.2, 1),
        "prior_mean": mean,
        "prior_std": std,
    }
    return World(**defaults | fields)


@st.composite
def draw_degenerate_world(draw):
    """Return an edge case: minimal sizes, a degenerate graph, or an extreme alpha or scale."""
    n, d, n_items = draw(st.integers(1, 6)), draw(st.integers(1, 3)), draw(st.integers(1, 4))
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    graphs = {
        "isolated": np.zeros((n, n)),
        "periodic": np.roll(np.eye(n), 1, axis=1),
        "disconnected": np.equal.outer(np.arange(n) % 2, np.arange(n) % 2),
        "random": rng.random((n, n)),
    }
    weights = graphs[draw(st.sampled_from(sorted(graphs)))]
    catalog = make_catalog(draw(st.sampled_from(CATALOGS)), d, rng, n_items)
    if isinstance(catalog, np.ndarray) and draw(st.booleans()):
        catalog = np.vstack([catalog, catalog, 0 * catalog])
    alpha = draw(st.sampled_from([0.0, 0.01, 0.4, 1.0]))
    return World(
        influence=sparse.csr_array(weights) if draw(st.booleans()) else weights,
        profiles=draw(st.sampled_from([0, 1e-12, 1, 1e20])) * rng.standard_normal((n, d)),
        catalog=catalog,
        alpha=alpha,
        noise_std=draw(st.sampled_from([0.0, 0.5])),
        start=draw(st.sampled_from(STARTS)) if alpha else "inherent",
    )


def make_env(world, steps=100, **keywords):
    return gym.make("SocialRec-v0", world=world, max_episode_steps=steps, **keywords)


def sample_action(env, rng):
    users, candidates = env.unwrapped.request
    item_count = len(users) * (env.unwrapped.task.slate_size or 1)
    if candidates is None:
        return env.unwrapped.world.catalog.sample(item_count, rng)
    return rng.integers(candidates.shape[1], size=item_count)


def play_random_steps(env, steps, *agents, reference_posterior=None, seed=0):
    """Return the random (action, ratings) pairs that every agent and the reference observed."""
    rng, world = np.random.default_rng(seed), env.unwrapped.world
    env.reset(seed=seed)
    history = []
    for _ in range(steps):
        action = sample_action(env, rng)
        ratings = env.step(action)[0]
        history.append((action, ratings))
        for agent in agents:
            (agent.observe if hasattr(agent, "observe") else agent.update)(action, ratings)
        if reference_posterior:
            reference_posterior.update(world.catalog.vectors(action), ratings)
    return history


def compute_factory_regret(env, factory, seed=0, reveal="model", **params):
    """Return the normalized regret of one episode of the agent that `factory` builds."""
    metrics = run_episode(env, factory(briefing(env, reveal), seed=seed, **params), seed)
    return sum(metrics["regret"]) / sum(metrics["random_regret"])
