"""Metrics of the profiles U(t) that respond in the next step. Each is a mean over the users."""

from typing import Any

import numpy as np

from social_rec_env.envs.simulated import unwrap_simulated_env
from social_rec_env.interfaces.env import GymEnv
from social_rec_env.social.influence import Influence
from social_rec_env.utils.arrays import Array


def polarisation(env: GymEnv) -> Any:
    """Compute the mean squared distance of a profile from the mean profile.

    Args:
        env: A simulated env that has been reset, wrapped or not.

    Returns:
        A float, or a (num_envs,) array for the native vector env.

    Raises:
        ValueError: `env` has no profiles.
    """
    profiles = unwrap_simulated_env(env, "polarisation()").profiles.swapaxes(0, -2)
    profiles = profiles - profiles.mean(axis=0)
    return _compute_user_mean(np.vecdot(profiles, profiles))


def disagreement(env: GymEnv) -> Any:
    """Compute the mean over users i of the sum over j of P[i, j] |u_i - u_j|^2.

    P is the current graph, including the links that `confidence_radius` excludes.

    Args:
        env: A simulated env that has been reset, wrapped or not.

    Returns:
        A float, or a (num_envs,) array for the native vector env.

    Raises:
        ValueError: `env` has no profiles.
    """
    base_env = unwrap_simulated_env(env, "disagreement()")
    if base_env.has_fixed_dynamics:
        return _compute_disagreement(base_env.profiles.swapaxes(0, -2), base_env.world.influence)
    values = [
        _compute_disagreement(state.profiles, state.graph) for state in base_env.social_states
    ]
    return values[0] if base_env.profiles.ndim == 2 else np.array(values)


def shift(env: GymEnv) -> Any:
    """Compute the mean distance of a profile from its counterfactual at `pull=0`.

    Args:
        env: A simulated env that has been reset, wrapped or not.

    Returns:
        A float, or a (num_envs,) array for the native vector env.

    Raises:
        ValueError: `env` has no profiles, or custom dynamics that may depend on the actions.
    """
    base_env = unwrap_simulated_env(env, "shift()")
    offsets = (base_env.profiles - base_env.counterfactual_profiles).swapaxes(0, -2)
    return _compute_user_mean(np.sqrt(np.vecdot(offsets, offsets)))


def _compute_disagreement(profiles: Array, influence: Influence) -> float | Array:
    """Return the disagreement of profiles whose first axis is the users'."""
    profiles = profiles - profiles.mean(axis=0)
    squared_norms = np.vecdot(profiles, profiles)
    # Expanding the square needs two products with P, and no loop over the edges.
    cross_terms = np.vecdot(profiles, influence @ profiles)
    squared_distances = squared_norms - 2 * cross_terms + influence @ squared_norms
    return _compute_user_mean(np.maximum(squared_distances, 0))


def _compute_user_mean(values: Array) -> float | Array:
    return float(values.mean()) if values.ndim == 1 else values.mean(axis=0)
