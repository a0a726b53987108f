"""Time and peak memory on large worlds. Each case runs in a fresh process, on all cores."""

import resource
import sys
import tempfile
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
from common import publish_table, run_sections
from loky import ProcessPoolExecutor
from scipy import sparse
from timing import (
    format_duration,
    make_products_function,
    make_step_function,
    measure_median_seconds,
    measure_seconds,
)

from social_rec_env.bench import AgentSpec, run_episode
from social_rec_env.data import fit, read_graph, read_ratings

N_USERS, N_LINKS, N_ITEMS, N_RATINGS = 1_049_492, 7_058_819, 74_240, 8_196_077  # Flixster's sizes.


def run_in_subprocess(function, *args):
    """Return the result of `function(*args)` in a new process, and its peak memory as text."""
    with ProcessPoolExecutor(1) as pool:
        result, peak_bytes = pool.submit(call_with_peak_memory, function, *args).result()
    return result, f"{peak_bytes / 1e9:.2f} GB"


def call_with_peak_memory(function, *args):
    result = function(*args)
    max_rss = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return result, max_rss * (1 if sys.platform == "darwin" else 1024)


def sample_skewed_ids(rng, size, count):
    """Return `count` ids in [0, `size`) with a skewed distribution, as in real rating data."""
    return rng.permutation(size)[(size * rng.random(count) ** 2.5).astype(int)]


def sample_links():
    rng = np.random.default_rng(0)
    return rng.integers(N_USERS, size=N_LINKS), sample_skewed_ids(rng, N_USERS, N_LINKS)


def make_million_user_env(graph=None, **keywords):
    if graph is None:
        graph = sparse.csr_array((np.ones(N_LINKS), sample_links()), shape=(N_USERS, N_USERS))
    return gym.make("SocialRec-v0", graph=graph, n_users=N_USERS, **keywords)


def measure_env(graph, keywords):
    start = time.perf_counter()
    env = make_million_user_env(graph, **keywords)
    step_env = make_step_function(env)
    build_time = time.perf_counter() - start
    world = env.unwrapped.world
    step_time, products_time = measure_median_seconds(
        step_env, make_products_function(world, 64), rounds=3
    )
    return world.influence.weights.nnz, build_time, step_time, products_time


def benchmark_envs():
    rows = []
    cases = [(None, {}), (None, {"smoothing": True, "start": "steady"})]
    cases += [(name, {}) for name in ("barabasi_albert", "small_world")]
    for graph, keywords in cases:
        (n_links, build_time, step_time, products_time), memory = run_in_subprocess(
            measure_env, graph, keywords
        )
        name = (graph or "your own matrix") + (", smoothed, steady start" if keywords else "")
        rows.append(
            [
                name,
                f"{n_links:,}",
                format_duration(build_time),
                memory,
                format_duration(step_time),
                f"{step_time / products_time:.2f}",
            ]
        )
    publish_table(
        "million-env",
        ["graph", "links", "build", "peak memory", "step", "step / bare products"],
        rows,
    )


def measure_episode(agent, n_users, steps=100):
    start = time.perf_counter()
    if n_users == N_USERS:
        env = make_million_user_env(max_episode_steps=steps)
    else:
        env = gym.make("SocialRecLarge-v0", n_users=n_users, max_episode_steps=steps)
    metrics = run_episode(env, AgentSpec.from_value(agent).build(env, 0), 0)
    normalized_regret = sum(metrics["regret"]) / sum(metrics["random_regret"])
    return time.perf_counter() - start, normalized_regret, metrics["seconds"]


def benchmark_episodes():
    rows = []
    agents = (
        "thompson",
        "regression",
        "auto",
        "auto:reveal=none",
        "independent",
    )
    for agent, n_users in [(agent, 10_000) for agent in agents] + [("thompson", 100_000)]:
        (episode_time, normalized_regret, _), memory = run_in_subprocess(
            measure_episode, agent, n_users
        )
        rows.append(
            [
                f"`{agent}`",
                f"{n_users:,}",
                format_duration(episode_time),
                memory,
                f"{normalized_regret:.3f}",
            ]
        )
    publish_table(
        "large-episodes",
        ["agent", "users", "episode", "peak memory", "normalized regret"],
        rows,
    )


def benchmark_million_user_agents():
    rows = []
    for name in ("thompson", "auto", "independent"):
        agent = name if name == "independent" else f"{name}:reveal=none"
        (_, _, step_times), memory = run_in_subprocess(measure_episode, agent, N_USERS, 4)
        rows.append(
            [
                f"`{agent}`",
                format_duration(np.mean(step_times)),
                format_duration(max(step_times)),
                memory,
            ]
        )
    header = ["agent", "mean of 4 steps", "the slowest", "peak memory"]
    publish_table("million-agents", header, rows)


def write_data_files(directory):
    rng = np.random.default_rng(1)
    users = sample_skewed_ids(rng, N_USERS, N_RATINGS)
    items = sample_skewed_ids(rng, N_ITEMS, N_RATINGS)
    profiles, item_vectors = rng.normal(0, 0.6, (N_USERS, 5)), rng.normal(0, 0.6, (N_ITEMS, 5))
    ratings = 3.5 + np.vecdot(profiles[users], item_vectors[items]) + rng.normal(0, 0.6, N_RATINGS)
    ratings = np.clip(np.round(2 * ratings) / 2, 0.5, 5)
    for name, columns in (("ratings", (users, items, ratings)), ("links", sample_links())):
        frame = pd.DataFrame(dict(enumerate(columns)))
        frame.to_csv(directory / f"{name}.txt", sep="\t", header=False, index=False)


def measure_read_and_fit(directory):
    start = time.perf_counter()
    inputs = (
        read_ratings(directory / "ratings.txt", header=False),
        read_graph(directory / "links.txt", header=False),
    )
    read_time = time.perf_counter() - start
    return read_time, measure_seconds(
        lambda: print(fit(*inputs, users=206, features=28, items=100, alpha=0.05))
    )


def benchmark_fit():
    with tempfile.TemporaryDirectory() as directory:
        run_in_subprocess(write_data_files, Path(directory))
        (read_time, fit_time), memory = run_in_subprocess(measure_read_and_fit, Path(directory))
    publish_table(
        "million-files",
        ["read both", "fit and cut", "peak memory"],
        [[format_duration(read_time), format_duration(fit_time), memory]],
    )


if __name__ == "__main__":
    run_sections(
        envs=benchmark_envs,
        episodes=benchmark_episodes,
        million_agents=benchmark_million_user_agents,
        files=benchmark_fit,
    )
