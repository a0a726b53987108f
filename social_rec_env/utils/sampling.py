"""Uniform sampling without replacement, for candidates, arrivals and random slates."""

import numpy as np

from social_rec_env.utils.arrays import Array


def sample_distinct(n: int, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
    """Sample rows from range(n), uniformly without replacement, at a cost independent of n.

    A row is the prefix of a Fisher-Yates shuffle, in which index i is swapped with a target in
    [i, n). If a row's targets are distinct, they are the prefix itself.

    Returns:
        An integer array of `shape`, whose rows lie along the last axis.
    """
    k = shape[-1]
    indices = np.arange(k)
    targets = (indices + (rng.random(shape) * (n - indices)).astype(np.int64)).reshape(-1, k)
    duplicate_rows = find_rows_with_duplicates(targets)
    if len(duplicate_rows):
        targets[duplicate_rows] = [_apply_swaps(row) for row in targets[duplicate_rows].tolist()]
    return targets.reshape(shape)


def _apply_swaps(targets: list[int]) -> list[int]:
    """Return the permutation prefix that Fisher-Yates swaps produce, overwriting `targets`."""
    swapped_values: dict[int, int] = {}
    for index, target in enumerate(targets):
        targets[index] = swapped_values.get(target, target)
        swapped_values[target] = swapped_values.get(index, index)
    return targets


def find_rows_with_duplicates(rows: Array) -> Array:
    """Return the indices of the rows of a 2-D array in which a value repeats."""
    sorted_rows = np.sort(rows, axis=1)
    return np.flatnonzero((sorted_rows[:, 1:] == sorted_rows[:, :-1]).any(axis=1))
