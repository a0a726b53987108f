"""Interaction logs, and off-policy estimates of a policy's value from them."""

from social_rec_env.ope.collection import collect_log
from social_rec_env.ope.estimation import UnreliableEstimateWarning, estimate_policy_value
from social_rec_env.ope.figure import plot_estimates
from social_rec_env.ope.log import InteractionLog
from social_rec_env.ope.policies import LoggedActionProbabilities, compute_uniform_probabilities
from social_rec_env.ope.reading import read_log
from social_rec_env.ope.reward_models import fit_reward_model
from social_rec_env.ope.true_value import compute_true_policy_value

__all__ = [
    "InteractionLog",
    "LoggedActionProbabilities",
    "UnreliableEstimateWarning",
    "collect_log",
    "compute_true_policy_value",
    "compute_uniform_probabilities",
    "estimate_policy_value",
    "fit_reward_model",
    "plot_estimates",
    "read_log",
]
