"""LinUCB."""

from typing import ClassVar, Unpack, override

from social_rec_agents.action_selection import compute_bonus_growth, maximize_joint_ucb
from social_rec_agents.base import LearningAgent, SearchSpace
from social_rec_agents.beliefs.options import BeliefOptions, expand_options
from social_rec_env.interfaces import Briefing
from social_rec_env.utils.arrays import Array
from social_rec_env.utils.validation import validate_choice, validate_number

DEFAULT_EXPLORATION = {"per_user": 1.75, "joint": 4.0}

_BONUS_GROWTH_THRESHOLD = 40  # Visits of a user. Chosen on 5,000 steps of SocialRecSmall-v0.


class LinUCB(LearningAgent):
    """Recommend the items with the highest mean plus `exploration` posterior standard deviations.

    A slate holds the K items with the highest bounds, which requires `bonus="per_user"`.

    Args:
        briefing: The env's briefing.
        exploration: A constant bonus scale. The default starts at 1.75 ("per_user") or 4 ("joint")
            and grows slowly with a user's visits, because under any constant some user eventually
            converges to a suboptimal item.
        bonus: "per_user" bounds each user's rating, and "joint" the sum of the ratings.
        seed: Seeds the agent's random generator.
        **options: The prior and solver keywords of `make_belief`.

    Raises:
        ValueError: `exploration` is negative, or `bonus` or an option is invalid.
    """

    serves_requests = serves_slates = True
    search_space: ClassVar[SearchSpace] = {"exploration": (0.5, 5.0)}

    @expand_options
    def __init__(
        self,
        briefing: Briefing,
        *,
        exploration: float | None = None,
        bonus: str = "per_user",
        seed: int | None = None,
        **options: Unpack[BeliefOptions],
    ) -> None:
        self.bonus = validate_choice("bonus", bonus, DEFAULT_EXPLORATION)
        self.uses_variances = bonus == "per_user"
        super().__init__(briefing, seed=seed, **options)
        if bonus == "joint" and (slate_size := briefing.task.slate_size):
            raise ValueError(f"LinUCB with {slate_size=} requires bonus='per_user', got {bonus=}")
        self._has_growing_bonus = exploration is None
        exploration = DEFAULT_EXPLORATION[bonus] if exploration is None else exploration
        self.exploration = validate_number("exploration", exploration)

    @override
    def choose(self) -> Array:
        bonus_scale = self.exploration
        if self._has_growing_bonus:
            visit_count = self.step * self.visits_per_step
            bonus_scale *= compute_bonus_growth(visit_count, _BONUS_GROWTH_THRESHOLD)
        if self.bonus == "joint":
            return maximize_joint_ucb(self.offer, self.belief, bonus_scale, self.rng)
        return self.per_user_ucb.select_action(self.offer, self.belief, bonus_scale, self.rng)
