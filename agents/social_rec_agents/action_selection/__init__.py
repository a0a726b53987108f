"""Action selection: from a belief and an `Offer` to an item or a slate for each served user.

Shapes use n for all users, k for the served users, d for features, M for a finite catalog's items
and c for each user's candidates. An action has the format of the env's action space.
"""

from social_rec_agents.action_selection.ascent import maximize_joint_ucb
from social_rec_agents.action_selection.greedy import select_best_for_mean, select_best_for_sample
from social_rec_agents.action_selection.l1_set import maximize_over_l1_set
from social_rec_agents.action_selection.offer import Offer
from social_rec_agents.action_selection.per_user_ucb import PerUserUCB, compute_bonus_growth

__all__ = [
    "Offer",
    "PerUserUCB",
    "compute_bonus_growth",
    "maximize_joint_ucb",
    "maximize_over_l1_set",
    "select_best_for_mean",
    "select_best_for_sample",
]
