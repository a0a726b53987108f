"""The agent for envs in which recommendations influence the profiles."""

from typing import ClassVar, Unpack, override

from social_rec_agents.action_selection.lookahead import (
    INITIAL_BONUS,
    Lookahead,
    describe_unplannable_task,
)
from social_rec_agents.base import LearningAgent, SearchSpace
from social_rec_agents.beliefs.options import BeliefOptions, expand_options
from social_rec_agents.linucb import DEFAULT_EXPLORATION
from social_rec_env.interfaces import Briefing
from social_rec_env.utils.arrays import Array
from social_rec_env.utils.validation import validate_number


class Planner(LearningAgent):
    """Plan the rest of the episode on the posterior mean, and explore with a UCB bonus.

    An item's score is its mean rating, plus the future value of its influence on the profiles
    (`pull`), plus a bonus that decays to 0 at the horizon. With `pull=0` this is LinUCB with a
    constant bonus.

    Args:
        briefing: The env's briefing, with `reveal="model"`.
        exploration: The bonus at step 0, in posterior standard deviations of a rating. The default
            is 7, or 1.75 with `pull=0`.
        seed: Seeds the agent's random generator.
        **options: The prior and solver keywords of `make_belief`.

    Raises:
        ValueError: The briefing has no alpha, or a pull with arrivals, candidates, clicks or
            slates; `exploration` is negative; or an option is invalid.
    """

    serves_requests = serves_slates = uses_variances = True
    search_space: ClassVar[SearchSpace] = {"exploration": (1.0, 20.0)}

    @expand_options
    def __init__(
        self,
        briefing: Briefing,
        *,
        exploration: float | None = None,
        seed: int | None = None,
        **options: Unpack[BeliefOptions],
    ) -> None:
        super().__init__(briefing, seed=seed, **options)
        if briefing.alpha is None:
            raise ValueError(
                f"Planner needs alpha and pull, got briefing.alpha={briefing.alpha}; "
                "use reveal='model'"
            )
        if reason := describe_unplannable_task(briefing):
            raise ValueError(f"Planner cannot plan: {reason}; use auto or linucb")
        self._alpha = briefing.alpha
        if exploration is None:
            exploration = INITIAL_BONUS if briefing.pull else DEFAULT_EXPLORATION["per_user"]
        self.exploration = validate_number("exploration", exploration)

    @override
    def reset(self) -> None:
        super().reset()
        self._lookahead = Lookahead(self.briefing) if self.briefing.pull else None

    @override
    def choose(self) -> Array:
        belief, lookahead = self.belief, self._lookahead
        bonus_scale, centers = self.exploration, None
        if lookahead:
            future_value = lookahead.compute_future_value(belief, self._alpha, self.step, self.rng)
            centers = belief.mean() + future_value
            bonus_scale *= lookahead.compute_bonus_decay(self.step)
        return self.per_user_ucb.select_action(self.offer, belief, bonus_scale, self.rng, centers)
