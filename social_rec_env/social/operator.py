"""A linear operator on the user axis: dense, sparse, or sparse plus rank one."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
lazy from scipy import sparse

from social_rec_env.utils.arrays import Array
from social_rec_env.utils.validation import validate_array_size

type Matrix = Any
"""A NumPy array or a SciPy sparse array. SciPy has no type annotations."""

# Up to this size, a dense product costs less than the call overhead of a sparse one.
_MAX_DENSE_PRODUCT_USERS = 64


class Operator:
    """The (n, n) matrix `matrix + outer(left, right)`. `@` accepts arrays of shape (n, ...).

    Args:
        matrix: A dense or CSR matrix, shape (n, n).
        rank_one: The vectors `(left, right)`, each of shape (n,), or None.
    """

    def __init__(self, matrix: Matrix, rank_one: tuple[Array, Array] | None = None) -> None:
        self.n_users = int(matrix.shape[0])
        should_densify = sparse.issparse(matrix) and self.n_users <= _MAX_DENSE_PRODUCT_USERS
        self._matrix = matrix.toarray() if should_densify else matrix
        self._rank_one = rank_one

    @property
    def shape(self) -> tuple[int, int]:
        """The shape (n, n)."""
        return self.n_users, self.n_users

    @property
    def n_entries(self) -> int:
        """The number of stored entries, to which the cost of a product is proportional."""
        return int(self._matrix.size) + (0 if self._rank_one is None else 2 * self.n_users)

    def __matmul__(self, values: Array) -> Array:
        values = np.asarray(values)
        columns = values if values.ndim == 2 else values.reshape(len(values), -1)
        product: Array = self._matrix.dot(columns)
        if self._rank_one is not None:
            left, right = self._rank_one
            product += np.outer(left, right @ columns)
        return product if columns is values else product.reshape(values.shape)

    @cached_property
    def T(self) -> Operator:
        """The transpose."""
        matrix = self._matrix.T
        rank_one = None if self._rank_one is None else self._rank_one[::-1]
        return Operator(matrix.tocsr() if sparse.issparse(matrix) else matrix, rank_one)

    def scale_rows(self, factors: float | Array) -> Operator:
        """Multiply each row by a factor.

        Args:
            factors: A scalar, or shape (n,).

        Returns:
            A new operator.
        """
        row_factors = np.broadcast_to(factors, self.n_users).astype(self._matrix.dtype)
        rank_one = self._rank_one
        if rank_one is not None:
            rank_one = (row_factors * rank_one[0], rank_one[1])
        return Operator(sparse.diags_array(row_factors, format="csr") @ self._matrix, rank_one)

    def subtract_from_identity(self) -> Operator:
        """Compute I minus this matrix.

        Returns:
            A new operator.
        """
        rank_one = self._rank_one and (-self._rank_one[0], self._rank_one[1])
        return Operator(sparse.eye_array(self.n_users, format="csr") - self._matrix, rank_one)

    def compute_squared_column_norms(self) -> Array:
        """Sum the squared entries of each column.

        Returns:
            An (n,) array.
        """
        norms: Array = (self._matrix**2).sum(axis=0)
        if self._rank_one is not None:
            left, right = self._rank_one
            norms += right * (2 * (left @ self._matrix) + right * (left @ left))
        return norms

    def astype(self, dtype: DTypeLike) -> Operator:
        """Cast the entries.

        Args:
            dtype: A floating-point type.

        Returns:
            A new operator, which shares the matrix if that already has `dtype`.
        """
        rank_one = self._rank_one
        if rank_one is not None:
            rank_one = (rank_one[0].astype(dtype), rank_one[1].astype(dtype))
        return Operator(self._matrix.astype(dtype, copy=False), rank_one)

    def toarray(self) -> Array:
        """Convert to a dense array.

        Returns:
            A new array, shape (n, n).

        Raises:
            ValueError: If n * n exceeds the array size limit.
        """
        validate_array_size("a dense influence matrix", self.n_users**2, "use `@` instead")
        matrix = self._matrix
        dense: Array = matrix.toarray() if sparse.issparse(matrix) else matrix.copy()
        return dense if self._rank_one is None else dense + np.outer(*self._rank_one)
