"""Thompson Sampling."""

from typing import ClassVar, Unpack, override

from social_rec_agents.action_selection import select_best_for_sample
from social_rec_agents.base import LearningAgent, SearchSpace
from social_rec_agents.beliefs.options import BeliefOptions, expand_options
from social_rec_env.interfaces import Briefing
from social_rec_env.utils.arrays import Array
from social_rec_env.utils.validation import validate_number


class ThompsonSampling(LearningAgent):
    """Sample profiles U ~ N(mean, covariance), and recommend argmax_v <u_i, v> to each user i.

    U is (n, d), and is one joint sample from the posterior over the current profiles. A slate
    holds the top K items for that sample.

    Args:
        briefing: The env's briefing.
        exploration: Multiplies the sample's deviation from the mean; 1 is an exact sample.
        seed: Seeds the agent's random generator.
        **options: The prior and solver keywords of `make_belief`.

    Raises:
        ValueError: `exploration` is negative, or an option is invalid.
    """

    serves_requests = serves_slates = True
    search_space: ClassVar[SearchSpace] = {"exploration": (0.1, 1.5)}

    @expand_options
    def __init__(
        self,
        briefing: Briefing,
        *,
        exploration: float = 1.0,
        seed: int | None = None,
        **options: Unpack[BeliefOptions],
    ) -> None:
        super().__init__(briefing, seed=seed, **options)
        self.exploration = validate_number("exploration", exploration)

    @override
    def choose(self) -> Array:
        return select_best_for_sample(self.offer, self.belief, self.exploration, self.rng)
