"""The top-K rule, by which every agent that scores items fills its slates."""

import numpy as np

from social_rec_env.interfaces import Task
from social_rec_env.utils.arrays import Array

_MAX_SORTED_ITEMS = 64  # Up to this many items, sorting a row is faster than partitioning it.


def select_slates(scores: Array, task: Task, rng: np.random.Generator) -> Array:
    """Select the slates that would be optimal if the scores were the mean ratings.

    Args:
        scores: The (k, c) scores of the items available to k users.
        task: A task with slates of K items.
        rng: Breaks ties uniformly. It is not advanced if there are none.

    Returns:
        The (k, K) column indices.
    """
    assert task.slate_size is not None
    rows = np.arange(len(scores))[:, None]
    # The extra column reveals a tie between the last item selected and the first one omitted.
    columns = _rank_columns(scores, task.slate_size + 1)
    top_scores = scores[rows, columns]
    if (is_tied := top_scores[:, 1:] == top_scores[:, :-1]).any():
        tied_rows = is_tied.any(axis=1)
        tied_scores = scores[tied_rows]
        order = np.lexsort((rng.random(tied_scores.shape), -tied_scores))
        columns[tied_rows] = order[:, : columns.shape[1]]
    slates = columns[:, : task.slate_size]
    if task.feedback == "rating":
        return np.where(top_scores[:, : task.slate_size] < 0, slates[:, :1], slates)
    return assign_positions(slates, task)


def assign_positions(rankings: Array, task: Task) -> Array:
    """Match ranked items to positions in order of the examination probability.

    Args:
        rankings: The (k, K) items, best first.
        task: A task with slates of K items.

    Returns:
        The (k, K) slates.
    """
    if task.examination_probabilities is None:
        return rankings
    return rankings.take((-task.examination_probabilities).argsort(kind="stable").argsort(), 1)


def _rank_columns(scores: Array, count: int) -> Array:
    """Return the columns of each row's `count` highest scores, best first, or all if fewer."""
    if scores.shape[1] <= max(count, _MAX_SORTED_ITEMS):
        return scores.argsort()[:, : -count - 1 : -1]
    rows, columns = np.arange(len(scores))[:, None], scores.argpartition(-count)[:, -count:]
    return columns[rows, scores[rows, columns].argsort()[:, ::-1]]
