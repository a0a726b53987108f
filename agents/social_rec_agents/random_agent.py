"""The uniform random baseline."""

from typing import override

from social_rec_agents.base import BaseAgent
from social_rec_env.interfaces import Feedback
from social_rec_env.utils.arrays import Array


class RandomAgent(BaseAgent):
    """Recommend a uniformly random item to each user; on the ball, a uniform unit vector.

    A slate holds distinct items.

    Args:
        briefing: The env's briefing.
        seed: Seeds the agent's random generator.
    """

    serves_requests = serves_slates = True

    @override
    def choose(self) -> Array:
        return self.offer.sample(self.rng)

    @override
    def learn_feedback(self, feedback: Feedback) -> None:
        """Ignore the rows."""
