"""Compare the adaptive solver with the dense and matrix-free solvers, on 30 random worlds.

Its cost model was calibrated on other worlds.
"""

import time

import gymnasium as gym
import numpy as np
from common import publish_table
from threadpoolctl import threadpool_limits

from social_rec_env.bench import AgentSpec, run_episode
from social_rec_env.bench.analysis.statistics import compute_mean_ci

GRAPHS = ["complete", "erdos_renyi", "barabasi_albert", "small_world", "communities"]
STEPS = 50


def generate_world_settings():
    """Yield env keywords. Larger worlds have fewer features, to bound the dense solver's cost."""
    rng = np.random.default_rng(0)
    for k, n in enumerate(np.geomspace(10, 2000, 30).round().astype(int).tolist()):
        yield {
            "n_users": n,
            "n_features": int(np.clip(rng.integers(600, 2000) // n, 2, 20)),
            "n_items": 200,
            "graph": GRAPHS[k % 5],
            "start": ["zero", "steady", "inherent"][k % 3],
            "alpha": float(rng.choice([0.05, 0.1, 0.3, 0.6])),
            "noise_std": float(rng.choice([0, 0.1, 0.3, 0.6, 1])),
        }


def measure_episode(agent, settings, seed):
    """Return an episode's CPU time, including the agent's construction, and its regret."""
    env = gym.make("SocialRec-v0", world_seed=seed, max_episode_steps=STEPS, **settings)
    start = time.process_time()
    metrics = run_episode(env, AgentSpec.from_value(agent).build(env, seed), seed)
    return time.process_time() - start, sum(metrics["regret"])


def main():
    time_ratios, regret_changes = [], []
    # A warm-up, to exclude imports from the timings.
    measure_episode("thompson", next(generate_world_settings()), 0)
    for k, settings in enumerate(generate_world_settings()):
        name = "linucb" if k % 2 and settings["n_users"] <= 700 else "thompson"
        seeds = range(k, k + int(np.clip(400 // settings["n_users"], 1, 8)))
        adaptive, dense = (
            np.mean(
                [measure_episode(f"{name}:solver={solver}", settings, seed) for seed in seeds],
                axis=0,
            )
            for solver in ("auto", "dense")
        )
        matrix_free = measure_episode(f"{name}:solver=matrix_free", settings, k)
        time_ratios.append(adaptive[0] / min(dense[0], matrix_free[0]))
        regret_changes.append(adaptive[1] / dense[1] - 1)
        print(
            name,
            *settings.values(),
            f"time {time_ratios[-1]:.2f} regret {regret_changes[-1]:+.1%}",
            flush=True,
        )
    mean_change, half_width = compute_mean_ci(np.array(regret_changes))
    rows = [
        ["its time over the faster solver's: the median", f"{np.median(time_ratios):.2f}"],
        ["the same in the worst world", f"{max(time_ratios):.2f}"],
        [
            "its regret against the dense solver's: the mean",
            f"{mean_change:+.1%} ± {half_width:.1%}",
        ],
    ]
    publish_table("solvers", ["the default solver", "over 30 worlds"], rows)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
