"""The greedy agent."""

from typing import ClassVar, Unpack, override

from social_rec_agents.action_selection import select_best_for_mean
from social_rec_agents.base import LearningAgent, SearchSpace
from social_rec_agents.beliefs.options import BeliefOptions, expand_options
from social_rec_env.interfaces import Briefing
from social_rec_env.utils.arrays import Array
from social_rec_env.utils.validation import validate_finite_array, validate_number

_MIN_PRIOR_SCALE = 1e-9


class Regression(LearningAgent):
    """Recommend the best items for the posterior mean, which is the paper's ridge estimate.

    Args:
        briefing: The env's briefing.
        prior_scale: Multiplies the prior standard deviation, and so divides the ridge penalty by
            its square.
        seed: Seeds the agent's random generator.
        **options: The prior and solver keywords of `make_belief`.

    Raises:
        ValueError: `prior_scale` is below 1e-9, or an option is invalid.
    """

    serves_requests = serves_slates = True
    search_space: ClassVar[SearchSpace] = {"prior_scale": (0.3, 30.0)}

    @expand_options
    def __init__(
        self,
        briefing: Briefing,
        *,
        prior_scale: float = 1.0,
        seed: int | None = None,
        **options: Unpack[BeliefOptions],
    ) -> None:
        super().__init__(briefing, seed=seed, **options)
        prior_std = self.belief_options["prior_std"]
        if prior_std is None:
            prior_std = briefing.prior_std
        prior_std = validate_finite_array("prior_std", prior_std)
        prior_scale = validate_number("prior_scale", prior_scale, _MIN_PRIOR_SCALE)
        self.belief_options["prior_std"] = prior_scale * prior_std

    @override
    def choose(self) -> Array:
        return select_best_for_mean(self.offer, self.belief, self.rng)
