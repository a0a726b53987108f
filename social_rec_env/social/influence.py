"""The influence matrix P."""

import copy
import os
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
lazy from scipy import sparse

from social_rec_env.social.dynamics import STEADY_STATE_TOLERANCE, Dynamics
from social_rec_env.social.generators import generate_graph
from social_rec_env.social.network import GraphLike, Network, as_network
from social_rec_env.social.operator import Matrix, Operator
from social_rec_env.utils.arrays import Array, make_read_only
from social_rec_env.utils.validation import validate_bool, validate_choice


class Influence(Operator):
    """The row-stochastic influence matrix P, where P[i, j] is the influence of j on i.

    Args:
        graph: An (n, n) array, a sparse matrix, a networkx graph or a `Network`. Sparse input
            stays sparse. The rows are normalized, and a user without links gets a self-loop.
        smoothing: Set every zero entry to 1 / n before normalizing, instead of adding self-loops.

    Attributes:
        weights: The read-only link weights before normalization, shape (n, n).
        ids: The user ids in row order, or None.
        is_sparse: Whether `weights` is a CSR matrix.

    Raises:
        ValueError: If the weights are not a square matrix of finite, non-negative numbers.
    """

    def __init__(self, graph: GraphLike, *, smoothing: bool = False) -> None:
        network = as_network(graph)
        self._set_weights(network.weights, network.ids, validate_bool("smoothing", smoothing))

    def _set_weights(self, weights: Matrix, ids: tuple[str, ...] | None, smoothing: bool) -> None:
        self.weights, self.ids, self.smoothing = weights, ids, smoothing
        self.is_sparse = bool(sparse.issparse(self.weights))
        normalize = _normalize_sparse if self.is_sparse else _normalize_dense
        super().__init__(*normalize(self.weights, self.smoothing))

    @property
    def degrees(self) -> Array:
        """The unweighted out-degrees, shape (n,): the number of users that each user follows."""
        if self.is_sparse:
            return np.diff(self.weights.indptr)
        return np.count_nonzero(self.weights, axis=1)

    def resolve_alpha(self, alpha: Any) -> Any:
        """Expand `alpha="degree"` to the per-user weights of the Friedkin-Johnsen model.

        Args:
            alpha: A scalar, an array of shape (n,), or "degree".

        Returns:
            1 / (1 + `degrees`) for "degree", otherwise `alpha` unchanged.

        Raises:
            ValueError: If `alpha` is any other string.
        """
        if not isinstance(alpha, str):
            return alpha
        validate_choice("alpha", alpha, ["degree"])
        return 1 / (1 + self.degrees)

    def copy(self) -> Self:
        """Make a copy through which the original cannot be modified.

        Returns:
            An `Influence` that holds read-only views of this one's matrices.
        """
        clone = copy.copy(self)
        vars(clone).pop("T", None)
        clone.weights = _make_read_only_view(self.weights)
        clone._matrix = _make_read_only_view(self._matrix)
        if self._rank_one is not None:
            clone._rank_one = (self._rank_one[0].copy(), self._rank_one[1].copy())
        return clone

    def replace_weights(self, weights: Matrix, *, smoothing: bool | None = None) -> Self:
        """Make an `Influence` of the same users from valid weights, without copying them.

        Args:
            weights: A float64 array, or a CSR matrix in canonical format, that the constructor
                would accept. It is not validated, and it becomes read-only.
            smoothing: As for the constructor; by default this one's.

        Returns:
            A new `Influence`.
        """
        is_sparse = sparse.issparse(weights)
        for array in (weights.data, weights.indices, weights.indptr) if is_sparse else (weights,):
            make_read_only(array)
        influence = object.__new__(type(self))
        influence._set_weights(
            weights, self.ids, self.smoothing if smoothing is None else smoothing
        )
        return influence

    def trajectory(
        self, inherent: Array, alpha: float | Array, start: str = "zero"
    ) -> Iterator[Array]:
        """Iterate over the profiles U(t) = A(t) U0, without recommendation influence.

        Args:
            inherent: U0, shape (n, ...). Pass the identity matrix to obtain A(t) itself.
            alpha: The weight of the inherent profile, in [0, 1]: a scalar, or shape (n,).
            start: The initial condition: "zero", "inherent" or "steady".

        Returns:
            An infinite iterator over U(0), U(1), ..., each in the shape of `inherent`.

        Raises:
            ValueError: If `alpha` or `start` is invalid.
        """
        return Dynamics(self, alpha, start).iterate_trajectory(inherent)

    def steady(
        self, inherent: Array, alpha: float | Array, tolerance: float = STEADY_STATE_TOLERANCE
    ) -> Array:
        """Compute the steady state, (I - (1 - alpha) P)^-1 alpha U0.

        Args:
            inherent: U0, shape (n, ...).
            alpha: The weight of the inherent profile, in (0, 1]: a scalar, or shape (n,).
            tolerance: The maximum error, relative to max |U0|.

        Returns:
            The steady-state profiles, in the shape of `inherent`.

        Raises:
            ValueError: If `alpha` is invalid, or too small for the iteration to converge.
        """
        return Dynamics(self, alpha, "steady").compute_steady_state(inherent, tolerance)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __repr__(self) -> str:
        storage = f"{self.weights.nnz} links" if self.is_sparse else "dense"
        return f"Influence({self.n_users} users, {storage}, smoothing={self.smoothing})"


def as_influence(
    graph: Influence | GraphLike | str,
    n_users: int,
    rng: np.random.Generator,
    smoothing: bool | None = None,
) -> Influence:
    """Convert any value of the env's `graph` keyword to an `Influence`.

    Args:
        graph: An `Influence`, anything that its constructor accepts, or a generator's name.
        n_users: The size of a generated graph.
        rng: The source of randomness of a generated graph.
        smoothing: If None, an `Influence` keeps its setting and other graphs are not smoothed.

    Returns:
        The influence matrix: `graph` itself if it needs no conversion.

    Raises:
        ValueError: If `graph` is a path, an unknown name or an invalid matrix.
    """
    if isinstance(graph, os.PathLike):
        raise ValueError(
            f"graph must not be a path, got {graph!r}; pass social_rec_env.data.read_graph(path)"
        )
    if isinstance(graph, str):
        graph = generate_graph(graph, n_users, rng)
    if isinstance(graph, Influence):
        if smoothing is None or smoothing is graph.smoothing:
            return graph
        graph = Network(graph.weights, graph.ids)
    return Influence(graph, smoothing=False if smoothing is None else smoothing)


def _make_read_only_view(matrix: Matrix) -> Matrix:
    # An array that owns its data can be made writeable again, but a view of a read-only one cannot.
    if not sparse.issparse(matrix):
        make_read_only(matrix.base if isinstance(matrix.base, np.ndarray) else matrix)
        return make_read_only(matrix.view())
    csr_arrays = tuple(map(_make_read_only_view, (matrix.data, matrix.indices, matrix.indptr)))
    return sparse.csr_array(csr_arrays, shape=matrix.shape)


def _sum_rows(weights: Matrix) -> Array:
    with np.errstate(over="ignore"):
        row_sums = np.asarray(weights.sum(axis=1))
    if not np.isfinite(row_sums).all():
        raise ValueError(
            f"graph weights are too large: the sum of row {row_sums.argmax()} overflows "
            f"(maximum weight {weights.max():g}); scale them down"
        )
    return row_sums


def _normalize_dense(weights: Array, smoothing: bool) -> tuple[Array, None]:
    matrix = np.where(weights > 0, weights, 1 / len(weights) if smoothing else 0.0)
    empty_rows = np.flatnonzero(~matrix.any(axis=1))
    matrix[empty_rows, empty_rows] = 1
    matrix /= _sum_rows(matrix)[:, None]
    return make_read_only(matrix), None


def _normalize_sparse(
    weights: sparse.csr_array, smoothing: bool
) -> tuple[sparse.csr_array, tuple[Array, Array] | None]:
    n = weights.shape[0]
    is_empty_row = np.diff(weights.indptr) == 0
    if is_empty_row.any() and not smoothing:
        weights = (weights + sparse.diags_array(is_empty_row.astype(float))).tocsr()
    degrees = np.diff(weights.indptr)
    # To stay sparse, smoothing adds 1 / n everywhere as a rank-one term, and subtracts it from
    # the stored entries.
    fill_value = 1 / n if smoothing else 0.0
    row_sums = _sum_rows(weights) + fill_value * (n - degrees)
    data = weights.data - fill_value
    data /= np.repeat(row_sums, degrees)
    matrix = sparse.csr_array((data, weights.indices, weights.indptr), shape=(n, n))
    return matrix, (fill_value / row_sums, np.ones(n)) if smoothing else None
