"""Compare a custom agent with the built-in ones.

Run this file, or:

social-rec bench --env SocialRecSmall-v0 --agent examples/own_agent.py:EpsilonGreedy --agent auto
"""

import numpy as np

from social_rec_agents import make_belief
from social_rec_env.bench import benchmark, check_agent


class EpsilonGreedy:
    """Recommend for a random profile with probability `epsilon`, otherwise for the estimate."""

    def __init__(self, briefing, *, seed=None, epsilon=0.1):
        self.catalog, self.n_users, self.epsilon = briefing.catalog, briefing.n_users, epsilon
        self.rng = np.random.default_rng(seed)
        self.belief = make_belief(briefing, self.rng)

    def act(self, observation=None):
        profiles = self.belief.mean()
        should_explore = self.rng.random((self.n_users, 1)) < self.epsilon
        random_profiles = self.rng.standard_normal(profiles.shape)
        return self.catalog.best(np.where(should_explore, random_profiles, profiles), self.rng)

    def observe(self, action, ratings):
        self.belief.update(action, ratings)


if __name__ == "__main__":
    check_agent(EpsilonGreedy)
    results = benchmark("SocialRecSmall-v0", [EpsilonGreedy, "random", "auto"], seeds=5)
    print(results.paired("auto")[["agent", "baseline", "difference", "difference_ci"]])
