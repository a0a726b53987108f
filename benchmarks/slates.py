"""Regret and step times with slates, for docs/slates.md.

python benchmarks/slates.py [auto] [baselines] [timing]
"""

import time
from importlib.util import find_spec

import gymnasium as gym
import numpy as np
from common import publish_table, run_benchmark, run_sections
from leaderboard import build_rows, index_groups, make_specs
from threadpoolctl import threadpool_limits
from timing import make_step_function, measure_median_seconds

from social_rec_env.bench import AgentSpec, Scenario, get_registered_agents
from social_rec_env.bench.report.formatting import format_mean_ci

ENV_ID = "SocialRecSlate-v0"
CLICK_MODELS = ["cascade", "position"]
SCENARIOS = [Scenario(ENV_ID, {"click_model": name}, name) for name in CLICK_MODELS]
TUNING = {"tune": 10, "tune_seeds": 2}
TIMED_STEPS = 1000


def format_normalized_regret(group):
    return format_mean_ci(group.compute_normalized_totals(), 3)


def benchmark_auto():
    """Compare `auto` with one tuned LinUCB for each user."""
    space = {"exploration": (0.3, 2.5), "shrinkage": (0.2, 1.2)}
    independent = AgentSpec("independent", reveal="none", search_space=space)
    groups = index_groups(
        run_benchmark(SCENARIOS, make_specs("model", "auto")),
        run_benchmark(SCENARIOS, [independent], **TUNING),
    )

    def format_ratio(group):
        baseline = groups["none", "independent"][group.series.env.label]
        return f"{group.compute_totals().mean() / baseline.compute_totals().mean():.2f}"

    regret_rows = build_rows(groups, CLICK_MODELS, format_normalized_regret)
    ratio_rows = build_rows(groups, CLICK_MODELS, format_ratio)
    ratio_header = [f"{name}, over `independent`" for name in CLICK_MODELS]
    rows = [row + ratio_row[2:] for row, ratio_row in zip(regret_rows, ratio_rows, strict=True)]
    publish_table("slates-auto", ["reveal", "agent", *CLICK_MODELS, *ratio_header], rows)


def benchmark_baselines():
    """Compare the paper's rules and the tuned graph baselines."""
    spaces = {
        "goblin": ("graph", {"exploration": (0.3, 1.2), "shrinkage": (0.07, 0.4)}),
        "colin": ("graph", {"exploration": (0.6, 3.0), "shrinkage": (0.25, 1.5)}),
        "graphucb": ("graph", {"exploration": (0.03, 1.5), "smoothness": (30.0, 3000.0)}),
    }
    tuned_specs = [
        AgentSpec(name, reveal=level, search_space=space) for name, (level, space) in spaces.items()
    ]
    groups = index_groups(
        run_benchmark(SCENARIOS, make_specs("model", "linucb", "thompson")),
        run_benchmark(SCENARIOS, tuned_specs, **TUNING),
    )
    rows = build_rows(groups, CLICK_MODELS, format_normalized_regret)
    publish_table("slates-baselines", ["reveal", "agent", *CLICK_MODELS], rows)


def measure_agent_ratios(name):
    """Return the CPU time of `act` and `observe` under each click model, over one item's."""
    envs = [
        gym.make("SocialRecClicks-v0", max_episode_steps=TIMED_STEPS),
        *(
            gym.make(ENV_ID, click_model=click_model, max_episode_steps=TIMED_STEPS)
            for click_model in CLICK_MODELS
        ),
    ]
    agents = [AgentSpec(name).build(env, 0) for env in envs]
    observations, seconds = [env.reset(seed=0)[0] for env in envs], np.zeros(len(envs))
    for _ in range(TIMED_STEPS):
        for index, (env, agent) in enumerate(zip(envs, agents, strict=True)):
            start = time.process_time()
            action = agent.act(observations[index])
            start -= time.process_time()
            observations[index] = env.step(action)[0]
            start += time.process_time()
            agent.observe(action, observations[index])
            seconds[index] += time.process_time() - start
    return seconds[1:] / seconds[0]


def measure_env_ratios(**keywords):
    """Return the time of an env step under each click model, over CartPole's."""
    envs = [gym.make(ENV_ID, click_model=name, **keywords) for name in CLICK_MODELS]
    step_functions = map(make_step_function, [gym.make("CartPole-v1"), *envs])
    seconds = np.array(measure_median_seconds(*step_functions, rounds=21, min_round_seconds=0.05))
    return seconds[1:] / seconds[0]


def benchmark_timing():
    """Time the env against CartPole, and each agent against its own single-item step."""
    unsupported = {"linrel"} if find_spec("torch") else {"linrel", "neuralucb"}
    with threadpool_limits(1):
        by_agent = {
            name: measure_agent_ratios(name)
            for name in get_registered_agents()
            if name not in unsupported
        }
        ratios = {
            "env, 10 of 1,000 items": measure_env_ratios(slate_size=10, candidates=None),
            "env, 5 of 25 candidates": measure_env_ratios(),
        }
    rows = [[name, "a `CartPole-v1` step", *values] for name, values in ratios.items()]
    slowest = max(by_agent, key=lambda name: by_agent[name].max())
    for name in dict.fromkeys(["auto", "linucb", "thompson", "independent", slowest]):
        label = f"`{name}`" + (", the highest of all agents" if name == slowest else "")
        rows.append([label, "its single-item step", *by_agent[name]])
    print({name: values.round(2).tolist() for name, values in by_agent.items()})
    rows = [[*row[:2], *(f"{ratio:.1f}" for ratio in row[2:])] for row in rows]
    publish_table("slates-timing", ["step", "relative to", *CLICK_MODELS], rows)


if __name__ == "__main__":
    run_sections(auto=benchmark_auto, baselines=benchmark_baselines, timing=benchmark_timing)
