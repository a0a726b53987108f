"""Per-user learners from MABWiser and bayesianbandits, and a policy function."""

import numpy as np
from bayesianbandits import NormalRegressor
from mabwiser.mab import MAB, LearningPolicy

from social_rec_agents import PerUserAgent, PolicyAgent
from social_rec_env.bench import AgentSpec, benchmark


class MabwiserUCB:
    """UCB1 with one arm per item. It ignores the item features."""

    def __init__(self, items, seed):
        self.untried_items = np.random.default_rng(seed).permutation(len(items)).tolist()
        self.bandit = MAB(list(range(len(items))), LearningPolicy.UCB1(alpha=0.5), seed=seed)

    def choose(self):
        return self.untried_items[-1] if self.untried_items else self.bandit.predict()

    def learn(self, item, rating):
        self.untried_items = [other for other in self.untried_items if other != item]
        self.bandit.partial_fit([item], [rating])


class LinearThompson:
    """Thompson Sampling with a Bayesian linear regression of the rating on the item features."""

    def __init__(self, items, seed):
        self.items = np.array(items)
        self.model = NormalRegressor(alpha=4.0, beta=4.0, random_state=seed)

    def choose(self):
        return int(self.model.sample(self.items).argmax())

    def learn(self, item, rating):
        self.model.partial_fit(self.items[[item]], np.array([rating]))


def select_first_item(observation):
    return np.zeros(len(observation), dtype=int)


if __name__ == "__main__":
    agents = [
        AgentSpec(PerUserAgent, {"learner": MabwiserUCB}, name="MABWiser UCB1"),
        AgentSpec(PerUserAgent, {"learner": LinearThompson}, name="bayesianbandits TS"),
        AgentSpec(PolicyAgent, {"policy": select_first_item}, name="always item 0"),
        "auto",
    ]
    results = benchmark("SocialRecSmall-v0", agents, reveal="none", seeds=2, steps=50)
    print(results.summary()[["agent", "regret", "share"]])
