"""Measure the default solver where few users arrive: its cost, its regret and its scaling."""

import itertools
import time

import gymnasium as gym
import numpy as np
from common import publish_table, run_sections
from threadpoolctl import threadpool_limits

from social_rec_env.bench import AgentSpec, run_episode
from social_rec_env.bench.analysis.statistics import compute_mean_ci

AGENTS = ("auto", "thompson")
GRAPHS = ("small_world", "barabasi_albert", "erdos_renyi", "communities")
STARTS = ("steady", "zero", "inherent")


def make_stream_env(seed=0, **keywords):
    return gym.make("SocialRecStream-v0", world_seed=seed, **keywords)


def measure_interleaved_steps(env, names):
    """Return each agent's CPU time at each step, its construction included, on shared feedback."""
    times, agents = np.zeros((len(names), env.spec.max_episode_steps)), []
    for index, name in enumerate(names):
        start = time.process_time()
        agents.append(AgentSpec.from_value(name).build(env, 0))
        times[index, 0] = time.process_time() - start
    observation, _ = env.reset(seed=0)
    for step in range(times.shape[1]):
        for index, agent in enumerate(agents):
            start = time.process_time()
            action = agent.act(observation)
            times[index, step] += time.process_time() - start
            if index == 0:
                played_action = action
        observation = env.step(played_action)[0]
        for index, agent in enumerate(agents):
            start = time.process_time()
            agent.observe(played_action, observation)
            times[index, step] += time.process_time() - start
    return times


def benchmark_cost():
    """Time whole episodes. Each size meets each graph, and the starts rotate."""
    names, starts, rows = [*AGENTS, "independent"], itertools.cycle(STARTS), []
    measure_interleaved_steps(make_stream_env(n_users=300, max_episode_steps=50), names)  # Imports.
    for n_users, arrivals in ((300, 1), (3000, 1), (30_000, 1), (1000, 50)):
        ratios, growths = [], []
        for graph in GRAPHS:
            env = make_stream_env(
                n_users=n_users, arrivals=arrivals, graph=graph, start=next(starts)
            )
            halves = measure_interleaved_steps(env, names).reshape(len(names), 2, -1).sum(axis=2)
            ratios.append(halves[:-1].sum(axis=1) / halves[-1].sum())
            relative_halves = halves[:-1] / halves[-1]
            growths.append(relative_halves[:, 1] / relative_halves[:, 0])
        cells = [f"{column.min():.2f} to {column.max():.2f}" for column in np.transpose(ratios)]
        rows.append([f"{n_users:,}", arrivals, *cells, f"{np.max(growths):.2f}"])
        print(rows[-1], flush=True)
    header = ["users", "arrivals", *(f"`{name}` / `independent`" for name in AGENTS)]
    publish_table("arrivals-cost", [*header, "second half / first, at most"], rows)


def measure_regret(name, env, seed):
    return sum(run_episode(env, AgentSpec.from_value(name).build(env, seed), seed)["regret"])


def benchmark_regret():
    """Compare the default solver's regret with the exact one's, at 20 ratings for each user."""
    size = {"n_users": 300, "arrivals": 5, "max_episode_steps": 1200}
    worlds = {f"300 users, `{graph}`": size | {"graph": graph} for graph in GRAPHS}
    for start in STARTS[1:]:  # The exact solver is slower there.
        worlds[f'300 users, 5 features, `start="{start}"`'] = size | {
            "start": start,
            "n_features": 5,
        }
    rows = []
    for label, keywords in worlds.items():
        cells = []
        for name in AGENTS:
            default, exact = np.array(
                [
                    [
                        measure_regret(spec, make_stream_env(seed, **keywords), seed)
                        for seed in range(10)
                    ]
                    for spec in (name, f"{name}:solver=dense")
                ]
            )
            change, half_width = compute_mean_ci((default - exact) / exact.mean())
            cells.append(f"{change:+.1%} ± {half_width:.1%}")
        rows.append([label, *cells])
        print(rows[-1], flush=True)
    publish_table("arrivals-regret", ["world", *(f"`{name}`" for name in AGENTS)], rows)


def benchmark_sweep():
    """Find the world that is slowest relative to one that differs only in having more users."""
    sizes_by_arrivals = {
        1: (30, 100, 300, 1000),
        10: (30, 100, 300, 1000),
        50: (100, 300, 1000),
        None: (10, 30, 100, 300),
    }
    rows = []
    for arrivals, sizes in sizes_by_arrivals.items():
        results = []
        for graph, start in itertools.product(GRAPHS[:2], STARTS[:2]):
            keywords = {"arrivals": arrivals, "graph": graph, "start": start}
            keywords["max_episode_steps"] = 3000 if arrivals else 100
            times = np.array(
                [
                    measure_interleaved_steps(make_stream_env(n_users=n, **keywords), AGENTS).sum(
                        axis=1
                    )
                    for n in sizes
                ]
            )
            results += [
                (
                    times[small, index] / times[large, index],
                    name,
                    graph,
                    start,
                    sizes[small],
                    sizes[large],
                )
                for small, large in itertools.combinations(range(len(sizes)), 2)
                for index, name in enumerate(AGENTS)
            ]
        ratio, name, graph, start, small_size, large_size = max(results)
        label = f'`{name}`, `{graph}`, `start="{start}"`, {small_size:,} / {large_size:,} users'
        rows.append([arrivals or "all", f"{ratio:.2f}", label])
        print(rows[-1], flush=True)
    publish_table("arrivals-sweep", ["arrivals", "largest time ratio", "where"], rows)


if __name__ == "__main__":
    with threadpool_limits(1):
        run_sections(cost=benchmark_cost, regret=benchmark_regret, sweep=benchmark_sweep)
