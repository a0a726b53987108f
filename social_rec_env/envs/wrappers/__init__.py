"""Wrappers for deep RL. Each takes a single env or the native vector env."""

from typing import Any

import gymnasium as gym

from social_rec_env.envs.wrappers.actions import DiscreteAction
from social_rec_env.envs.wrappers.observations import (
    CandidateFeatures,
    LastActionAndTime,
    RidgeEstimate,
    TrueProfiles,
)
from social_rec_env.envs.wrappers.rewards import ShiftPenalty

WRAPPERS: dict[str, type[gym.Wrapper[Any, Any, Any, Any]]] = {
    wrapper.__name__: wrapper
    for wrapper in (
        LastActionAndTime,
        RidgeEstimate,
        TrueProfiles,
        ShiftPenalty,
        CandidateFeatures,
        DiscreteAction,
    )
}
"""The built-in wrappers, by class name."""

__all__ = [
    "WRAPPERS",
    "CandidateFeatures",
    "DiscreteAction",
    "LastActionAndTime",
    "RidgeEstimate",
    "ShiftPenalty",
    "TrueProfiles",
]
