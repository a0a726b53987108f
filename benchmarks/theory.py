"""Empirical checks of the theory that are too slow for the test suite."""

import numpy as np
from common import publish_table, run_benchmark, run_sections

from social_rec_env.bench import Scenario


def measure_regret_exponents():
    """Fit the exponent of cumulative regret against time. The expected value is 0.5."""
    scenario = Scenario("SocialRecBall-v0", {"n_users": 5, "n_features": 3, "alpha": 0.3})
    agents = ["random", "regression", "thompson", "linucb", "linrel", "auto"]
    (groups,) = run_benchmark(scenario, agents, steps=10_000).groups_by_env.values()
    steps = np.geomspace(1_000, 10_000, 30).astype(int)
    curves = (group.columns["regret"].mean(axis=0).cumsum()[steps - 1] for group in groups)
    slopes = [f"{np.polyfit(np.log(steps), np.log(curve), 1)[0]:.2f}" for curve in curves]
    publish_table("exponents", agents, [slopes])


if __name__ == "__main__":
    run_sections(exponents=measure_regret_exponents)
