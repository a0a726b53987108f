"""The rows of the design matrix from the mixing time K on, grouped by user."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from social_rec_agents.beliefs.belief import Users
from social_rec_agents.beliefs.kalman import iterate_distinct_batches
from social_rec_agents.beliefs.solvers.matrix_free.discounting import scale_values
from social_rec_env.utils.arrays import Array, iterate_row_slices

_BLOCK_ELEMENTS = 2**17
_CAPACITY_INCREMENT = 8  # Rows per user.


class RowBlock(NamedTuple):
    """The rows of k consecutive users. A row predicts weight * <item, U(K) + coefficient * D(K)>.

    Attributes:
        users: The users' index range.
        items: The (k, rows, d) item vectors.
        weights: Broadcasts to (k, 1, rows); 0 for padding.
        coefficients: Broadcasts to (k, 1, rows).
    """

    users: slice
    items: Array
    weights: Array
    coefficients: Array


class LateRows:
    """A table of each user's rows, padded to a common length with zero weights.

    Once A(t) has converged, all of a user's rows measure the same profile, so every 2 d of them are
    compressed into d rows by a QR decomposition.

    Args:
        n_users: The number n of users.
        n_features: The number d of features.
        vectors: A finite catalog's (M, d) scaled items, or None. The table stores indices into it
            until a row arrives without an index.
        dtype: The dtype of the stored values.
    """

    def __init__(
        self, n_users: int, n_features: int, vectors: Array | None, dtype: type[np.floating]
    ) -> None:
        self._n, self._d, self._vectors = n_users, n_features, vectors
        self._items: Array = np.zeros((n_users, 0), np.int32)
        self._weights: Array = np.zeros((n_users, 0), dtype)
        self._coefficients = self._weights.copy()
        self._row_counts = np.zeros(n_users, np.intp)
        self._converged_row_counts = np.zeros(n_users, np.intp)
        self._compressed_rows: Array = np.zeros((n_users, 0, n_features), dtype)
        self._converged_coefficient = 0.0

    @property
    def row_capacity(self) -> int:
        """The number of rows allocated for each user, including the compressed rows."""
        return len(self._weights[0]) + len(self._compressed_rows[0])

    def add_rows(
        self, users: Users, items: Array, weights: Array, coefficient: float, *, has_converged: bool
    ) -> None:
        """Append the rows of one step.

        Args:
            users: The rows' users, which may repeat.
            items: The (k,) item indices or the (k, d) item vectors.
            weights: The (k,) factors of the items.
            coefficient: The step's coefficient of D(K).
            has_converged: Whether A(t) has converged at the step.
        """
        if items.ndim == 2 and self._items.ndim == 2:  # Convert the table from indices to vectors.
            if self._items.size:
                self._items = self._get_vectors(self._items)
            else:
                self._items = np.zeros((self._n, 0, self._d), self._weights.dtype)
        if items.ndim == 1 and self._items.ndim == 3:
            assert self._vectors is not None
            items = self._vectors[items]
        for rows, batch_users in iterate_distinct_batches(users, len(items), 1):
            if isinstance(batch_users, slice):
                batch_users = np.arange(*batch_users.indices(self._n))
            positions = self._row_counts[batch_users]
            if positions.max() == len(self._weights[0]):
                self._items, self._weights, self._coefficients = map(
                    _extend_capacity, (self._items, self._weights, self._coefficients)
                )
            self._items[batch_users, positions] = items[rows]
            self._weights[batch_users, positions] = weights[rows]
            self._coefficients[batch_users, positions] = coefficient
            self._row_counts[batch_users] += 1
            if has_converged:
                self._converged_coefficient = coefficient
                self._converged_row_counts[batch_users] += 1
                is_full = self._converged_row_counts[batch_users] == 2 * self._d
                self._compress_rows(batch_users[is_full])

    def scale_rows(self, factor: float) -> None:
        """Multiply every stored row by `factor`."""
        scale_values(self._weights, factor)
        scale_values(self._compressed_rows, factor)

    def iterate_blocks(self) -> Iterator[RowBlock]:
        """Yield all rows, in blocks that fit the CPU cache."""
        if row_count := int(self._row_counts.max()):
            for users in iterate_row_slices(self._n, row_count * self._d, _BLOCK_ELEMENTS):
                yield RowBlock(
                    users,
                    self._get_vectors(self._items[users, :row_count]),
                    self._weights[users, None, :row_count],
                    self._coefficients[users, None, :row_count],
                )
        if self._compressed_rows.size:
            weight = np.ones((), self._compressed_rows.dtype)
            coefficient = self._converged_coefficient * weight
            for users in iterate_row_slices(self._n, self._d**2, _BLOCK_ELEMENTS):
                yield RowBlock(users, self._compressed_rows[users], weight, coefficient)

    def _compress_rows(self, users: Array) -> None:
        """Merge the last 2 d rows of each of `users` into that user's d compressed rows."""
        d = self._d
        if len(users) and not self._compressed_rows.size:
            self._compressed_rows = np.zeros((self._n, d, d), self._compressed_rows.dtype)
        for batch in iterate_row_slices(len(users), 3 * d**2):
            batch_users = users[batch]
            tail = batch_users[:, None], self._row_counts[batch_users, None] + np.arange(-2 * d, 0)
            rows = self._get_vectors(self._items[tail]) * self._weights[tail][..., None]
            stacked_rows = np.hstack([self._compressed_rows[batch_users], rows])
            self._compressed_rows[batch_users] = np.linalg.qr(stacked_rows, mode="r")
            self._weights[tail] = 0
            self._row_counts[batch_users] -= 2 * d
            self._converged_row_counts[batch_users] = 0

    def _get_vectors(self, items: Array) -> Array:
        return items if items.ndim == 3 or self._vectors is None else self._vectors.take(items, 0)


def _extend_capacity(table: Array) -> Array:
    padding = np.zeros((len(table), _CAPACITY_INCREMENT, *table.shape[2:]), table.dtype)
    return np.concatenate([table, padding], axis=1)
