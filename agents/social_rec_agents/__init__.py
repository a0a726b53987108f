"""Bandit agents for social-rec-env. Each is constructed as `Agent(briefing, *, seed=None, ...)`.

Where to add:
    An agent: subclass `LearningAgent` in a new module, as `thompson` does, or in `baselines`.
    A rule that selects actions from a belief: `social_rec_agents.action_selection`.
    A solver that computes the posterior: `social_rec_agents.beliefs.solvers`, whose `help()` lists
        the steps.
"""

from social_rec_env.interfaces import Agent
lazy from social_rec_agents.adapters import PerUserAgent, PolicyAgent
lazy from social_rec_agents.auto import AutoBandit
lazy from social_rec_agents.base import BaseAgent, LearningAgent
lazy from social_rec_agents.baselines.club import CLUB
lazy from social_rec_agents.baselines.colin import CoLin
lazy from social_rec_agents.baselines.factorucb import FactorUCB
lazy from social_rec_agents.baselines.forgetting import Forgetting
lazy from social_rec_agents.baselines.goblin import GOBLin
lazy from social_rec_agents.baselines.graphucb import GraphUCB
lazy from social_rec_agents.baselines.independent import Independent
lazy from social_rec_agents.baselines.neuralucb import NeuralUCB
lazy from social_rec_agents.baselines.offer_count import OfferCount
lazy from social_rec_agents.baselines.pooled import PooledLinUCB
lazy from social_rec_agents.baselines.popular import Popular
lazy from social_rec_agents.baselines.sclub import SCLUB
lazy from social_rec_agents.beliefs import Belief, make_belief
lazy from social_rec_agents.blind import Blind
lazy from social_rec_agents.linrel import LinREL
lazy from social_rec_agents.linucb import LinUCB
lazy from social_rec_agents.planner import Planner
lazy from social_rec_agents.random_agent import RandomAgent
lazy from social_rec_agents.regression import Regression
lazy from social_rec_agents.theory import paper_beta, regret_bound, theorem_beta
lazy from social_rec_agents.thompson import ThompsonSampling

__all__ = [
    "CLUB",
    "SCLUB",
    "Agent",
    "AutoBandit",
    "BaseAgent",
    "Belief",
    "Blind",
    "CoLin",
    "FactorUCB",
    "Forgetting",
    "GOBLin",
    "GraphUCB",
    "Independent",
    "LearningAgent",
    "LinREL",
    "LinUCB",
    "NeuralUCB",
    "OfferCount",
    "PerUserAgent",
    "Planner",
    "PolicyAgent",
    "PooledLinUCB",
    "Popular",
    "RandomAgent",
    "Regression",
    "ThompsonSampling",
    "make_belief",
    "paper_beta",
    "regret_bound",
    "theorem_beta",
]
