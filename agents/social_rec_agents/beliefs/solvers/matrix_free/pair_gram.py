"""Gram matrices of rows, with which a product's cost does not depend on the row count."""

import numpy as np

from social_rec_agents.beliefs.belief import Users
from social_rec_agents.beliefs.kalman import iterate_distinct_batches
from social_rec_agents.beliefs.solvers.matrix_free.discounting import scale_values
from social_rec_env.utils.arrays import Array


class PairGram:
    """For each user, the sum of w w' over rows w that multiply a pair of its d-vectors.

    Args:
        n_users: The number n of users.
        n_features: The number d of features.
        dtype: The dtype of the (n, 2 d, 2 d) matrices.
    """

    def __init__(self, n_users: int, n_features: int, dtype: type[np.floating]) -> None:
        self._matrices: Array = np.zeros((n_users, 2 * n_features, 2 * n_features), dtype)

    def add_rows(self, users: Users, first_items: Array, second_items: Array) -> None:
        """Add rows of `users`, which may repeat, from their two (k, d) halves."""
        rows = np.concatenate([first_items, second_items], axis=1, dtype=self._matrices.dtype)
        for batch, batch_users in iterate_distinct_batches(
            users, len(rows), self._matrices[0].size
        ):
            self._matrices[batch_users] += np.einsum("ki,kj->kij", rows[batch], rows[batch])

    def discount_rows(self, factor: float) -> None:
        """Multiply the matrices by `factor`."""
        scale_values(self._matrices, factor)

    def multiply_pair(self, first: Array, second: Array) -> Array:
        """Return both halves of the product with two (n, m, d) arrays, as (2, n, m, d)."""
        n, m, d = first.shape
        products = np.concatenate([first, second], axis=2) @ self._matrices
        return products.reshape(n, m, 2, d).transpose(2, 0, 1, 3)
