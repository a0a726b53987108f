"""A custom agent for single arrivals with candidate sets.

Run this file, or:

social-rec bench --env SocialRecStream-v0 --agent examples/one_at_a_time.py:Friends --agent auto
"""

import numpy as np

from social_rec_env.bench import benchmark


class Friends:
    """LinUCB on the user's own ratings, and on those of the users that it follows."""

    def __init__(self, briefing, *, seed=None, exploration=1.0):
        n, d = briefing.n_users, briefing.n_features
        self.items, self.exploration = briefing.catalog.items, exploration
        self.weights = np.eye(n) + 3 * briefing.influence.toarray()
        self.grams, self.moments = np.tile(np.eye(d), (n, 1, 1)), np.zeros((n, d))

    def act(self, observation):
        self.user = observation["users"][0]
        self.candidate_vectors = self.items[observation["candidates"][0]]
        gains = self.candidate_vectors @ np.linalg.inv(self.grams[self.user])
        bonus = np.sqrt(np.sum(gains * self.candidate_vectors, axis=1))
        scores = gains @ self.moments[self.user] + self.exploration * bonus
        return np.array([scores.argmax()])  # A position among the candidates.

    def observe(self, action, observation):
        # The rating is for this action, but the users and candidates are the next step's.
        item, rating = self.candidate_vectors[action[0]], observation["ratings"][0]
        weights = self.weights[:, self.user]
        self.grams += weights[:, None, None] * np.outer(item, item)
        self.moments += weights[:, None] * rating * item


if __name__ == "__main__":
    agents = [Friends, "independent", "goblin", "auto"]
    results = benchmark("SocialRecStream-v0", agents, seeds=3, steps=500)
    print(results.paired("auto")[["agent", "baseline", "difference", "difference_ci"]])
