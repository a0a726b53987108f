"""The recommended agent."""

import math
import warnings
from typing import ClassVar, Unpack, override

import numpy as np

from social_rec_agents.action_selection import compute_bonus_growth, lookahead
from social_rec_agents.base import LearningAgent, SearchSpace
from social_rec_agents.beliefs.hierarchical import HierarchicalBelief
from social_rec_agents.beliefs.options import BeliefOptions, expand_options
from social_rec_env.catalogs import Ball
from social_rec_env.interfaces import Briefing
from social_rec_env.utils.arrays import Array
from social_rec_env.utils.validation import validate_number

# In posterior standard deviations, at an exploration scale of 1. Chosen on the synthetic ids.
BONUS, PERTURBATION, BALL_PERTURBATION = 1.8, 0.25, 0.7

_BONUS_GROWTH_START = 100  # Visits of a user in the episode.

# The exploration schedule, also chosen on the synthetic ids.
_SATURATING_VISITS_PER_FEATURE, _DECAY_EXPONENT, _SCALE_WITHOUT_HORIZON = 4, 0.2, 0.8

# On replay envs a bonus is the rate times sqrt(remaining observations for each unknown), in
# posterior standard deviations. Chosen on Last.fm and on generated likes with rare clicks.
ITEM_BONUS_RATE, MAX_ITEM_BONUS = 0.5, 4.0
USER_BONUS_RATE, MAX_USER_BONUS = 0.25, 1.0

GRAPH_BONUS_WEIGHT = 1 / 3
"""The fraction of the item bonus that includes the graph coefficients' uncertainty. At 0 the agent
is greedy in them, and can stay in one category permanently. Chosen on generated likes."""

COUNT_BONUS_WEIGHT, COUNT_BONUS_ROWS = 0.1, 4
"""With a graph, an item with n rows has this weight / sqrt(1 + n / rows) added to its standard
deviation. A rare click's absence barely reduces a variance, and noise in the graph coefficients
favours the explored categories, so a category whose first rows have no click would not be tried
again. Chosen on generated likes, and checked on Last.fm."""

_DEFAULT_REMAINING_STEPS = 25_000  # Without a horizon: half of a replay id's episode.


class AutoBandit(LearningAgent):
    """Per-user UCB whose bonus decays with the expected number of remaining visits.

    Each user's mean is perturbed by an independent draw, so that users with similar profiles do not
    all try the same item. On a ball the perturbation is the only exploration, since a bonus leaves
    the greedy choice a local optimum there. The belief checks the briefing against the ratings,
    and tracks the profiles if its errors show that they change. With recommendation influence
    (`pull`) the agent plans ahead; with arrivals, candidates, clicks or slates it cannot, and
    warns. No tuning is needed.

    Args:
        briefing: The env's briefing.
        exploration: Multiplies the bonus and the perturbation, for comparisons with an equal tuning
            budget.
        seed: Seeds the agent's random generator.
        **options: The prior and solver keywords of `make_belief`.

    Raises:
        ValueError: `exploration` is negative, or an option is invalid.
    """

    serves_requests = serves_slates = uses_variances = doubts = tracks_changes = True
    search_space: ClassVar[SearchSpace] = {"exploration": (0.5, 2.0)}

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
        if reason := lookahead.describe_unplannable_task(briefing):
            warnings.warn(f"AutoBandit maximizes each step's reward only: {reason}", stacklevel=2)

    @override
    def reset(self) -> None:
        super().reset()
        briefing = self.briefing
        can_plan = briefing.pull and not lookahead.describe_unplannable_task(briefing)
        self._lookahead = lookahead.Lookahead(briefing) if can_plan else None

    @override
    def choose(self) -> Array:
        offer, belief = self.offer, self.belief
        if isinstance(belief, HierarchicalBelief):
            return offer.select_top(self._compute_replay_bounds(belief), self.rng)
        if self._lookahead and (alpha := self.alpha_estimate) is not None:
            future_value = self._lookahead.compute_future_value(belief, alpha, self.step, self.rng)
            bonus = self.exploration * lookahead.INITIAL_BONUS
            bonus *= self._lookahead.compute_bonus_decay(self.step)
            centers = belief.mean() + future_value
            return self.per_user_ucb.select_action(offer, belief, bonus, self.rng, centers)
        is_ball = isinstance(self.catalog, Ball)
        bonus, perturbation = (0.0, BALL_PERTURBATION) if is_ball else (BONUS, PERTURBATION)
        visit_count = (self.briefing.horizon or self.step) * self.visits_per_step
        bonus *= compute_bonus_growth(visit_count, _BONUS_GROWTH_START)
        scale, centers = self.compute_exploration_scale(), None
        if offer.n_served > 1 or not bonus:
            perturbation_scale = self.exploration * perturbation * scale**2
            centers = belief.sample_marginals(self.rng, perturbation_scale, offer.users)
        return self.per_user_ucb.select_action(
            offer, belief, self.exploration * bonus * scale, self.rng, centers
        )

    def compute_exploration_scale(self) -> float:
        """Compute the exploration schedule at the current step.

        Returns:
            About 1 while a user has many remaining visits per feature, and 0 at the last step.
            Without a horizon it is constant.
        """
        horizon = self.briefing.horizon
        if horizon is None:
            return _SCALE_WITHOUT_HORIZON
        remaining_steps = horizon - self.step - 1
        visits_per_feature = remaining_steps * self.visits_per_step / self.briefing.n_features
        saturation = math.log1p(visits_per_feature) / math.log1p(_SATURATING_VISITS_PER_FEATURE)
        decay = (remaining_steps / horizon) ** _DECAY_EXPONENT
        return float(math.sqrt(min(1.0, saturation)) * decay)

    def _compute_replay_bounds(self, belief: HierarchicalBelief) -> Array:
        """Return the candidates' (k, c) upper bounds, with one bonus each for items and users.

        An item's effect is reused for every user, but a personal term only at that user's visits.
        """
        offer, briefing = self.offer, self.briefing
        users, items = offer.users, offer.candidates
        assert items is not None and offer.vectors is not None
        horizon = briefing.horizon
        remaining_steps = horizon - self.step - 1 if horizon else _DEFAULT_REMAINING_STEPS
        rows_per_item = remaining_steps * offer.n_served / belief.n_items
        rows_per_coefficient = remaining_steps * self.visits_per_step / (briefing.n_features + 1)
        item_bonus = min(ITEM_BONUS_RATE * math.sqrt(rows_per_item), MAX_ITEM_BONUS)
        user_bonus = min(USER_BONUS_RATE * math.sqrt(rows_per_coefficient), MAX_USER_BONUS)
        item_stds = (1 - GRAPH_BONUS_WEIGHT) * np.sqrt(belief.get_item_effect_variances(items))
        item_stds += GRAPH_BONUS_WEIGHT * np.sqrt(belief.predict_item_variances(users, items))
        if belief.uses_graph:
            row_counts = belief.item_row_counts[items]
            item_stds += COUNT_BONUS_WEIGHT / np.sqrt(1 + row_counts / COUNT_BONUS_ROWS)
        bonuses = item_bonus * item_stds
        bonuses += user_bonus * np.sqrt(belief.predict_user_variances(users, items))
        return belief.predict_mean_ratings(users, offer.vectors, items) + self.exploration * bonuses
