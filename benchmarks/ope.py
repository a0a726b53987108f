"""The accuracy, time and memory of off-policy evaluation, for docs/off-policy.md.

python benchmarks/ope.py [accuracy] [ab] [speed] [memory]

`speed` compares with Open Bandit Pipeline, and is skipped unless `obp` can be imported.
"""

import importlib.util
import multiprocessing
import resource
import runpy
import sys
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
from common import ROOT, publish_table, run_sections
from scipy.special import softmax
from timing import format_duration, measure_median_seconds
lazy import obp.ope

from social_rec_env import ope
from social_rec_env.bench import AgentSpec

LOG_COUNT, ROW_COUNT = 200, 2000
AB_WORLD_COUNT = 20
# The env id, the logging agent, its epsilon, and the target's inverse temperature.
SETTINGS = {
    "ratings": ("SocialRecStream-v0", "regression", 0.1, 2.0),
    "clicks": ("SocialRecClicks-v0", "regression", 0.1, 2.0),
    "slates": ("SocialRecSlate-v0", "random", 1.0, 0.7),
}
CANDIDATE_COUNT, ITEM_COUNT, USER_COUNT = 25, 1000, 10_000
SPEED_ROW_COUNT, MEMORY_ROW_COUNT = 100_000, 1_000_000


def make_softmax_policy(env, inverse_temperature, seed):
    """Return a softmax on the true profiles plus noise of their size. It does not use the log."""
    env.reset(seed=seed)
    profiles, items = env.unwrapped.profiles, env.unwrapped.world.catalog.items
    profiles = profiles + np.random.default_rng(seed).normal(0, profiles.std(), profiles.shape)
    profiles *= inverse_temperature / (profiles @ items.T).std()
    return lambda users, candidates: softmax(np.matvec(items[candidates], profiles[users]), axis=1)


def evaluate_one_log(setting, seed):
    """Return the estimates from the log of one seed's world, with the true value."""
    env_id, agent_name, epsilon, inverse_temperature = setting
    env = gym.make(env_id, world_seed=seed, max_episode_steps=ROW_COUNT)
    agent = AgentSpec(agent_name).build(env, seed)
    log = ope.collect_log(env, agent, seed=seed, epsilon=epsilon)
    policy = make_softmax_policy(env, inverse_temperature, seed)
    with warnings.catch_warnings(action="ignore", category=ope.UnreliableEstimateWarning):
        frames = [ope.estimate_policy_value(log, policy)]
        if not log.slate_size:
            model = ope.fit_reward_model(log, "independent")
            frame = ope.estimate_policy_value(
                log, policy, predicted_rewards=model, estimators=["dm", "dr"]
            )
            frames.append(frame.rename("{}, no graph".format))
    return pd.concat(frames).assign(truth=ope.compute_true_policy_value(env, policy, seed=seed))


def summarize_accuracy(name, seeds):
    """Return a table row for each estimator. Errors are relative to the mean true value."""
    frame = pd.concat(evaluate_one_log(SETTINGS[name], seed) for seed in seeds)
    rows = []
    for estimator, group in frame.groupby(level=0, sort=False):
        errors = (group.value - group.truth) / group.truth.mean()
        is_covered = (group.ci_low <= group.truth) & (group.truth <= group.ci_high)
        has_interval = group.ci_low.notna().any()
        rows.append(
            [
                name,
                estimator,
                f"{errors.mean():+.1%} ± {errors.sem():.1%}",
                f"{np.sqrt(np.mean(errors**2)):.1%}",
                f"{is_covered.mean():.1%}" if has_interval else "",
                f"{group.effective_sample_size.median():.0f}" if has_interval else "",
            ]
        )
    return rows


def publish_accuracy():
    header = ["Log", "Estimator", "Bias ± standard error", "RMSE", "Coverage", "Median ESS"]
    rows = [row for name in SETTINGS for row in summarize_accuracy(name, range(LOG_COUNT))]
    publish_table("ope-accuracy", header, rows)


def publish_ab_test():
    measure_fractions = runpy.run_path(ROOT / "examples/ab_test.py")["measure_effect_fractions"]
    frame = pd.DataFrame(
        map(measure_fractions, range(AB_WORLD_COUNT)), columns=["users", "communities"]
    )
    rows = [[unit, f"{frame[unit].mean():.2f} ± {frame[unit].sem():.2f}"] for unit in frame]
    publish_table(
        "ope-ab", ["Randomising", "Measured effect / true effect, ± standard error"], rows
    )


def make_random_log(row_count, slate_size=None):
    rng = np.random.default_rng(0)
    offsets = rng.integers(ITEM_COUNT, size=(row_count, 1), dtype=np.int16)
    candidates = (offsets + 37 * np.arange(CANDIDATE_COUNT, dtype=np.int16)) % ITEM_COUNT
    actions = rng.integers(CANDIDATE_COUNT, size=row_count)
    if slate_size:
        actions = (actions[:, None] + np.arange(slate_size)) % CANDIDATE_COUNT
    return ope.InteractionLog(
        users=rng.integers(USER_COUNT, size=row_count),
        candidates=candidates,
        actions=actions,
        rewards=rng.standard_normal(actions.shape),
        propensities=np.full(actions.shape, 1 / CANDIDATE_COUNT),
    )


def publish_speed():
    if importlib.util.find_spec("obp") is None:
        print("Skipped the speed table, because obp cannot be imported.")
        return
    rng, log = np.random.default_rng(0), make_random_log(SPEED_ROW_COUNT)
    probabilities = rng.dirichlet(np.ones(CANDIDATE_COUNT), len(log))
    predictions, feedback = rng.standard_normal(probabilities.shape), log.to_obp()
    slate_log = make_random_log(SPEED_ROW_COUNT, slate_size=4)

    def estimate_with_obp():
        return obp.ope.DoublyRobust().estimate_policy_value(
            action_dist=probabilities[..., None],
            estimated_rewards_by_reg_model=predictions[..., None],
            **feedback,
        )

    def estimate_dr():
        return ope.estimate_policy_value(
            log, probabilities, predicted_rewards=predictions, estimators="dr"
        ).value.item()

    def estimate_rips():
        uniform_policy = ope.compute_uniform_probabilities
        with warnings.catch_warnings(action="ignore", category=ope.UnreliableEstimateWarning):
            return ope.estimate_policy_value(slate_log, uniform_policy, estimators="rips")

    np.testing.assert_allclose(estimate_dr(), estimate_with_obp(), rtol=1e-9)
    times = measure_median_seconds(estimate_with_obp, estimate_dr, estimate_rips, rounds=31)
    labels = [
        "Open Bandit Pipeline's `DoublyRobust`, without an interval",
        "`dr`, with its interval",
        "`rips` on slates of 4, with the target's slate probabilities",
    ]
    rows = [
        [label, format_duration(seconds), f"{seconds / times[0]:.2f}"]
        for label, seconds in zip(labels, times, strict=True)
    ]
    publish_table("ope-speed", ["100,000 rows of 25 candidates", "Time", "Ratio"], rows)


def measure_peak_megabytes(operation, path):
    """Run an operation, and return the peak resident memory of this process."""
    log = ope.read_log(path) if operation == "read" else make_random_log(MEMORY_ROW_COUNT)
    if operation == "save":
        log.save(path)
    else:
        ope.estimate_policy_value(log, ope.compute_uniform_probabilities)
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_per_unit / 1e6


def publish_memory():
    rows = []
    with tempfile.TemporaryDirectory() as directory:
        cases = {"all four estimators, with item means": ("estimate", None)}
        for extension in ("parquet", "csv"):
            path = Path(directory, f"log.{extension}")
            cases[f"save `.{extension}`"] = ("save", path)
            cases[f"read `.{extension}`, then all four estimators"] = ("read", path)
        for label, arguments in cases.items():
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
                megabytes = executor.submit(measure_peak_megabytes, *arguments).result()
            rows.append([label, f"{megabytes:.0f} MB"])
    publish_table("ope-memory", ["A million rows of 25 candidates", "Peak memory"], rows)


if __name__ == "__main__":
    run_sections(
        accuracy=publish_accuracy, ab=publish_ab_test, speed=publish_speed, memory=publish_memory
    )
