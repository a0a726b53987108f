"""Recommendation under social influence, as a Gymnasium environment.

Importing this package registers its env ids, such as `SocialRec-v0`. `help(SocialRecEnv)` describes
their spaces, rewards and keywords.

Subpackages:
    interfaces: The protocols and records that envs, agents and the runner share.
    catalogs: Finite and convex sets of items.
    social: Graphs, influence matrices and opinion dynamics.
    worlds: The ground truth of a simulation, and its file format.
    simulation: The simulator, with its click, rating and transition models, and how to add one.
    envs: The Gymnasium envs, their wrappers and metrics, and the reference policies.
    data: Readers of ratings, likes and graphs, model fitting, and the replay ids.
    bench: The benchmark runner and its reports.
    ope: Interaction logs and off-policy estimators.
    cli: The `social-rec` command.

The baseline agents are in the package `social_rec_agents`.
"""

from social_rec_env.envs.registration import register_envs
lazy from social_rec_env.catalogs import Ball, Box, Catalog, ConvexCatalog, FiniteCatalog, Polytope
lazy from social_rec_env.envs.briefings import briefing
lazy from social_rec_env.envs.metrics import disagreement, polarisation, shift
lazy from social_rec_env.envs.single import SocialRecEnv
lazy from social_rec_env.envs.vector import SocialRecVectorEnv
lazy from social_rec_env.envs.wrappers import (
    CandidateFeatures,
    DiscreteAction,
    LastActionAndTime,
    RidgeEstimate,
    ShiftPenalty,
    TrueProfiles,
)
lazy from social_rec_env.interfaces import Agent, Briefing, Feedback, Request, Task, Training
lazy from social_rec_env.social.influence import Influence
lazy from social_rec_env.social.network import Network
lazy from social_rec_env.worlds.world import World

__version__ = "0.2.0"

__all__ = [
    "Agent",
    "Ball",
    "Box",
    "Briefing",
    "CandidateFeatures",
    "Catalog",
    "ConvexCatalog",
    "DiscreteAction",
    "Feedback",
    "FiniteCatalog",
    "Influence",
    "LastActionAndTime",
    "Network",
    "Polytope",
    "Request",
    "RidgeEstimate",
    "ShiftPenalty",
    "SocialRecEnv",
    "SocialRecVectorEnv",
    "Task",
    "Training",
    "TrueProfiles",
    "World",
    "briefing",
    "disagreement",
    "polarisation",
    "shift",
]

register_envs()
