"""The headline speed ratios, each against a reference timed in the same run, on one thread."""

import time
from functools import partial

import gymnasium as gym
import numpy as np
from bayesianbandits import NormalRegressor
from common import publish_table, run_sections
from threadpoolctl import threadpool_limits
from timing import (
    format_duration,
    make_products_function,
    make_step_function,
    measure_median_seconds,
)

from social_rec_env import SocialRecVectorEnv, briefing
from social_rec_env.bench import AgentSpec, run_episode

STEPS = 100  # The horizon of SocialRec-v0.
SEPARATE_REFERENCE_STEPS = 20  # The reference's step does not depend on the history.
VECTOR_STEPS_PER_CALL = 25
PRECISION_BY_AGENT = {
    "thompson": "to a tolerance",
    "thompson:solver=dense64": "exactly, in float64",
    "regression": "to a tolerance",
    "linucb": "to a tolerance",
    "linucb:solver=dense64": "exactly, in float64",
    "auto": "to a tolerance",
    "linrel": "exactly, in float32",
}
STREAM_AGENTS = [
    "auto", "thompson", "linucb", "goblin", "colin:reveal=graph", "graphucb", "independent", "club",
    "forgetting", "pooled", "popular",
]  # fmt: skip


class ReferenceThompson:
    """Thompson Sampling from bayesianbandits. Only `partial_fit` and one `sample` are timed."""

    def __init__(self, briefing):
        self.catalog, self.seconds = briefing.catalog, 0.0
        self.model = NormalRegressor(alpha=1.0, beta=briefing.noise_std**-2, random_state=0)
        self.mixing_matrices = briefing.influence.trajectory(
            np.eye(briefing.n_users), briefing.alpha
        )

    def observe(self, action, ratings):
        vectors = self.catalog.vectors(action)
        mixing_matrix = next(self.mixing_matrices)
        design = (mixing_matrix[:, :, None] * vectors[:, None]).reshape(len(vectors), -1)
        start = time.perf_counter()
        self.model.partial_fit(design, ratings.astype(float))
        self.model.sample(design[:1])
        self.seconds += time.perf_counter() - start


def measure_interleaved_steps(seed):
    """Return the mean step time of each agent and of the reference, with interleaved steps."""
    envs = {name: gym.make("SocialRec-v0", world_seed=seed) for name in PRECISION_BY_AGENT}
    agents = {name: AgentSpec.from_value(name).build(env, seed) for name, env in envs.items()}
    reference = ReferenceThompson(briefing(envs["thompson"]))
    times = dict.fromkeys(PRECISION_BY_AGENT, 0.0)
    for env in envs.values():
        env.reset(seed=seed)
    for _ in range(STEPS):
        for name, agent in agents.items():
            start = time.perf_counter()
            action = agent.act()
            # The env's step is excluded from the timing.
            start -= time.perf_counter()
            ratings = envs[name].step(action)[0]
            start += time.perf_counter()
            agent.observe(action, ratings)
            times[name] += time.perf_counter() - start
            if name == "thompson:solver=dense64":
                reference.observe(action, ratings)
    exact_mean = agents["thompson:solver=dense64"].inherent_estimate
    np.testing.assert_allclose(exact_mean.ravel(), reference.model.coef_, atol=1e-6)
    return np.array([*times.values(), reference.seconds]) / STEPS


def measure_separate_steps(seed):
    """Return the same times with each episode run separately, as in a benchmark."""
    env = gym.make("SocialRec-v0", world_seed=seed)
    reference = ReferenceThompson(briefing(env))
    env.reset(seed=seed)
    for _ in range(SEPARATE_REFERENCE_STEPS):
        action = env.action_space.sample()
        reference.observe(action, env.step(action)[0])
    return [
        *(measure_step_times(name, "SocialRec-v0", seed).mean() for name in PRECISION_BY_AGENT),
        reference.seconds / SEPARATE_REFERENCE_STEPS,
    ]


def benchmark_agents():
    *interleaved_times, reference_interleaved = np.mean(
        [measure_interleaved_steps(seed) for seed in range(3)], axis=0
    )
    *separate_times, reference_separate = np.mean(
        [measure_separate_steps(seed) for seed in range(3)], axis=0
    )
    rows = [
        [
            f"`{name}`",
            precision,
            f"{reference_interleaved / interleaved:.1f}",
            f"{reference_separate / separate:.1f}",
            format_duration(separate),
        ]
        for (name, precision), interleaved, separate in zip(
            PRECISION_BY_AGENT.items(), interleaved_times, separate_times, strict=True
        )
    ]
    rows.append(
        ["bayesianbandits", "exactly, in float64", "1", "1", format_duration(reference_separate)]
    )
    header = [
        "agent",
        "precision",
        "speedup, interleaved",
        "speedup, separate",
        "step time, separate",
    ]
    publish_table("speed", header, rows)


def measure_step_times(agent, env_id, seed=0, **keywords):
    env = gym.make(env_id, world_seed=seed, **keywords)
    return np.array(run_episode(env, AgentSpec.from_value(agent).build(env, seed), seed)["seconds"])


def measure_sherman_morrison(size=1000):
    """Return the time of one naive rank-one update of a covariance of the stream ids' size."""
    covariance, row = np.eye(size), np.random.default_rng(0).standard_normal(size)

    def update_covariance():
        gain = covariance @ row
        covariance[:] -= np.outer(gain, gain / (1 + row @ gain))

    return measure_median_seconds(update_covariance, min_round_seconds=0.1)[0]


def measure_agent_pairs():
    for env in ("SocialRecStream-v0", "SocialRecClicks-v0"):
        samples = [
            (measure_step_times("auto", env, seed).mean(), measure_sherman_morrison())
            for seed in range(3)
        ]
        step_time, update_time = np.mean(samples, axis=0)
        yield f"`auto` on {env}", step_time, "a Sherman-Morrison update", update_time
    comparisons = [("planner", "linucb", "SocialRecEcho-v0", 100)]
    for name in ("thompson", "auto"):
        for env, n in (("SocialRec-v0", 100), ("SocialRecScaleFree-v0", 1000)):
            comparisons.append((f"{name}:reveal=graph", name, env, n))
    for subject, reference, env, n in comparisons:
        samples = [
            [
                measure_step_times(agent, env, seed, n_users=n).mean()
                for agent in (subject, reference)
            ]
            for seed in range(3 if n == 100 else 1)
        ]
        step_time, reference_time = np.mean(samples, axis=0)
        yield f"`{subject}` on {env}, {n:,} users", step_time, f"`{reference}`", reference_time


def measure_env_pairs():
    step_cart_pole = make_step_function(gym.make("CartPole-v1"))
    envs = {name: gym.make(f"SocialRec{name}-v0") for name in ("Small", "Stream", "Clicks")}
    envs["Small, with `resample`"] = gym.make("SocialRecSmall-v0", resample=True)
    envs["Stream, 30,000 users"] = gym.make("SocialRecStream-v0", n_users=30_000, alpha=0.5)
    for name, env in envs.items():
        step_time, reference_time = measure_median_seconds(
            make_step_function(env), step_cart_pole, min_round_seconds=0.1
        )
        yield f"an env step of {name}", step_time, "CartPole-v1", reference_time
    for name in ("Small", "Stream", "Echo"):
        constructors = (SocialRecVectorEnv, gym.make_vec)
        step_functions = [
            make_step_function(constructor(f"SocialRec{name}-v0", 256))
            for constructor in constructors
        ]
        step_time, reference_time = measure_median_seconds(
            *(
                lambda step=step: [step() for _ in range(VECTOR_STEPS_PER_CALL)]
                for step in step_functions
            ),
            rounds=3,
        )
        yield (
            f"a vector step of 256 x {name}",
            step_time / VECTOR_STEPS_PER_CALL,
            "`SyncVectorEnv`",
            reference_time / VECTOR_STEPS_PER_CALL,
        )
    env = gym.make("SocialRecEcho-v0", n_users=100_000)
    step_time, reference_time = measure_median_seconds(
        make_step_function(env), make_products_function(env.unwrapped.world, 512)
    )
    yield "an env step of Echo, 100,000 users", step_time, "its bare products", reference_time


def publish_pairs(marker, measure_pairs):
    rows = [
        [
            label,
            format_duration(step_time),
            reference_label,
            format_duration(reference_time),
            f"{step_time / reference_time:.2f}",
        ]
        for label, step_time, reference_label, reference_time in measure_pairs()
    ]
    publish_table(marker, ["step of", "time", "reference", "reference time", "ratio"], rows)


def benchmark_stream():
    """Measure the mean step time in each half of an episode with single arrivals."""
    sizes, rows = (100, 1000, 10_000), []
    for agent in STREAM_AGENTS:
        cells = []
        for n in sizes:
            times = measure_step_times(
                agent, "SocialRecStream-v0", n_users=n, max_episode_steps=5000
            )
            cells.append(", ".join(f"{1e6 * half.mean():,.0f}" for half in np.split(times, 2)))
        rows.append([f"`{agent}`", *cells])
    header = ["agent", *(f"{n:,} users" for n in sizes)]
    publish_table("stream-speed", header, rows)


if __name__ == "__main__":
    with threadpool_limits(1):
        run_sections(
            agents=benchmark_agents,
            pairs=partial(publish_pairs, "pairs", measure_agent_pairs),
            envs=partial(publish_pairs, "env-pairs", measure_env_pairs),
            stream=benchmark_stream,
        )
