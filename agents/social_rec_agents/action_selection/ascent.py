"""Alternating maximization of the upper confidence bound <mean, v> + b sqrt(v' C v) over items v.

The problem is non-convex. It equals the maximum of <u, v> for u in an ellipsoid. For fixed v the
optimal u is mean + b C v / sqrt(v' C v), and for fixed u the catalog finds the optimal v, so the
objective never decreases. The scalar b is `bonus_scale`.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from social_rec_agents.action_selection.offer import Offer
from social_rec_agents.beliefs import Belief
from social_rec_env.utils.arrays import Array

_CONVERGENCE_TOLERANCE = 1e-4  # An iteration's improvement, as a fraction of the bonus.

# Starts are nearly free on a small world, and on a large one they reach similar values.
_JOINT_START_ELEMENTS = 4096
_MIN_JOINT_STARTS, _MAX_JOINT_STARTS = 4, 128


class AscentStage(NamedTuple):
    """One stage of a multi-start search, which continues from the previous stage's best starts."""

    start_count: int
    max_iterations: int


def find_optimistic_profiles(
    offer: Offer,
    mean: Array,
    covariance_times: Callable[[Array], Array],
    bonus_scale: float,
    rng: np.random.Generator,
    *,
    joint: bool,
    stages: Sequence[AscentStage],
) -> Array:
    """Run the multi-start search. The first start is the greedy action; the others are random.

    Args:
        offer: The items to search.
        mean: The (k, d) center of the ellipsoid.
        covariance_times: Multiplies each of (m, k, d) directions by the covariance C.
        bonus_scale: The radius b, in posterior standard deviations.
        rng: Draws the starts and breaks ties.
        joint: Solve one problem over all users if True, and one for each user otherwise.
        stages: The schedule, with non-increasing `start_count`.

    Returns:
        The (k, d) profiles u at the best local optimum.
    """
    axes = (1, 2) if joint else (2,)
    profiles = rng.standard_normal((stages[0].start_count, *mean.shape))
    if mean.any():
        profiles[0] = mean
    values = np.full((len(profiles), 1, 1), -np.inf)
    for stage in stages:
        if stage.start_count < len(profiles):
            profiles, values = _select_best_starts(profiles, values, stage.start_count)
        for _ in range(stage.max_iterations):
            vectors = offer.find_best_vectors(profiles, rng)
            directions = covariance_times(vectors)
            stds = np.sqrt(np.maximum((directions * vectors).sum(axes, keepdims=True), 0))
            profiles = mean + directions * (bonus_scale / np.where(stds > 0, stds, np.inf))
            previous_values, values = values, (profiles * vectors).sum(axes, keepdims=True)
            if (values - previous_values <= _CONVERGENCE_TOLERANCE * bonus_scale * stds).all():
                break
    best_profiles, _ = _select_best_starts(profiles, values, 1)
    return best_profiles[0]


def maximize_joint_ucb(
    offer: Offer, belief: Belief, bonus_scale: float, rng: np.random.Generator
) -> Array:
    """Maximize the upper confidence bound on the sum of the served users' ratings.

    Args:
        offer: The users to serve and their items.
        belief: The posterior over the profiles.
        bonus_scale: The bonus, in posterior standard deviations of the sum.
        rng: Draws the search's starts and breaks ties.

    Returns:
        The action. It is a local optimum, and exact for a single user with candidates.
    """
    if offer.vectors is not None and offer.n_served == 1:
        means, variances = belief.predict(offer.users, offer.vectors, offer.candidates)
        return select_max_ucb(offer, means, variances, bonus_scale, rng)
    mean = belief.mean(offer.users)
    start_count = int(
        np.clip(_JOINT_START_ELEMENTS // mean.size, _MIN_JOINT_STARTS, _MAX_JOINT_STARTS)
    )
    stages = [
        AscentStage(start_count, max_iterations=2),
        AscentStage(start_count // 4, max_iterations=6),
    ]
    if start_count > _MIN_JOINT_STARTS:
        stages.append(AscentStage(start_count=1, max_iterations=30))
    covariance_times = functools.partial(belief.covariance_times, users=offer.users)
    profiles = find_optimistic_profiles(
        offer, mean, covariance_times, bonus_scale, rng, joint=True, stages=stages
    )
    return offer.best(profiles, rng)


def select_max_ucb(
    offer: Offer, means: Array, variances: Array, bonus_scale: float, rng: np.random.Generator
) -> Array:
    """Return the action with the highest upper bounds, from (k, c) rating moments."""
    return offer.select_top(means + bonus_scale * np.sqrt(variances), rng)


def _select_best_starts(profiles: Array, values: Array, count: int) -> tuple[Array, Array]:
    order = np.argsort(-values, axis=0)[:count]
    return np.take_along_axis(profiles, order, 0), np.take_along_axis(values, order, 0)
