"""Produce a tuned comparison, a robustness curve and a LaTeX table for a custom agent.

python examples/for_a_paper.py [output directory, default "paper"]

The constants below are small so that this takes seconds. For a paper, increase them and rerun it.
With `resume=True` the finished runs are reused, as long as the agents' source is unchanged.
"""

import sys
from pathlib import Path

import numpy as np

from social_rec_agents import make_belief
from social_rec_env.bench import AgentSpec, Scenario, benchmark

TUNING_TRIALS, TUNING_SEEDS, SEEDS, STEPS = 3, 1, 3, 30


class EpsilonGreedy:
    """Recommend a random item with probability `epsilon`, otherwise the estimated best item."""

    search_space = {"epsilon": (0.001, 0.5)}  # noqa: RUF012

    def __init__(self, briefing, *, seed=None, epsilon=0.1):
        self.catalog, self.n_users, self.epsilon = briefing.catalog, briefing.n_users, epsilon
        self.rng = np.random.default_rng(seed)
        self.belief = make_belief(briefing, self.rng)

    @property
    def estimate(self):
        """The estimated profiles, which the `estimation_error` metric reads."""
        return self.belief.mean()

    def act(self, observation=None):
        should_explore = self.rng.random(self.n_users) < self.epsilon
        random_items = self.catalog.sample(self.n_users, self.rng)
        return np.where(should_explore, random_items, self.catalog.best(self.estimate, self.rng))

    def observe(self, action, ratings):
        self.belief.update(action, ratings)


if __name__ == "__main__":
    output_directory = Path(sys.argv[1] if len(sys.argv) > 1 else "paper")
    small = Scenario("SocialRecSmall-v0", name="Small")
    karate = Scenario("SocialRecKarate-v0", name="Karate club")
    shared_options = {"steps": STEPS, "seeds": SEEDS, "resume": True, "progress": True}

    # Every agent gets the same number of tuning trials, on seeds that are not reported.
    tuned = benchmark(
        [small, karate],
        [AgentSpec(EpsilonGreedy, name="ε-greedy"), "thompson", "auto", "random"],
        tune=TUNING_TRIALS,
        tune_seeds=TUNING_SEEDS,
        metrics=["estimation_error"],
        out=output_directory / "comparison",
        **shared_options,
    )
    print(tuned.tuned.to_string(index=False))
    tuned.plot(
        agents=["ε-greedy", "thompson", "auto"], width="page", path=output_directory / "regret.pdf"
    )
    tuned.plot("metrics", envs="Karate club", width="column", path=output_directory / "error.pdf")
    (output_directory / "table.tex").write_text(tuned.latex(), encoding="utf-8")

    # The karate club's true alpha is 0.2. Each agent keeps its tuned parameters.
    alpha_sweep = {"told.alpha": [0.04, 0.2, 1.0]}
    misspecified_agents = [
        AgentSpec(agent, tuned.winner(name, "Karate club"), sweep=alpha_sweep, name=name)
        for agent, name in [(EpsilonGreedy, "ε-greedy"), ("thompson", "thompson"), ("auto", "auto")]
    ]
    robustness = benchmark(
        karate, misspecified_agents, out=output_directory / "robustness", **shared_options
    )
    robustness.plot(width="column", path=output_directory / "robustness.pdf")
    print(f"Wrote table.tex, regret.pdf, error.pdf and robustness.pdf in {output_directory}")
