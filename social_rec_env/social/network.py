"""The unnormalized social graph, and its conversion from the supported input types."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
lazy import networkx as nx
lazy from scipy import sparse

from social_rec_env.social.operator import Matrix
from social_rec_env.utils.arrays import make_read_only
from social_rec_env.utils.sparse_json import decode_sparse, encode_sparse, is_encoded_sparse
from social_rec_env.utils.validation import MAX_USERS, validate_finite_array, validate_integer

type GraphLike = Any
"""A `Network`, a networkx graph, or an adjacency matrix: dense, sparse or JSON-encoded."""


@dataclass(frozen=True, eq=False)
class Network:
    """A weighted directed graph on the users, before normalization.

    Attributes:
        weights: The dense or sparse adjacency matrix, shape (n, n). `weights[i, j]` > 0 means
            that user i follows user j.
        ids: The user ids in row order, or None.
        counts: The reader's statistics, such as the number of links, by name.
        notes: The reader's remarks on how it interpreted the input.
    """

    weights: Matrix
    ids: tuple[str, ...] | None = None
    counts: dict[str, int] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    @property
    def n_users(self) -> int:
        """The number of users n."""
        return int(self.weights.shape[0])

    @property
    def account(self) -> str:
        """A summary of `counts` and `notes`; empty unless a reader produced this network."""
        return format_counts(self.counts, self.notes)

    def to_json_value(self) -> dict[str, list[Any]] | list[list[float]]:
        """Encode the weights in a form that `as_network` decodes without loss.

        Returns:
            A dict of coordinate lists for sparse weights, or nested lists for dense weights.
        """
        if sparse.issparse(self.weights):
            return encode_sparse(self.weights)
        return self.weights.tolist()

    def __repr__(self) -> str:
        return f"Network({self.counts or self.n_users})"


def as_network(graph: GraphLike) -> Network:
    """Return `graph` as a validated `Network`. A networkx graph's users are in node order."""
    if isinstance(graph, Network):
        return Network(_validate_weights(graph.weights), graph.ids, graph.counts, graph.notes)
    if is_encoded_sparse(graph):
        graph = decode_sparse(graph)
    if not hasattr(graph, "adj"):  # An isinstance check would import networkx.
        return Network(_validate_weights(graph))
    if len(graph) == 0:
        raise ValueError(f"graph has no users: it must have at least 1 node, got {len(graph)}")
    try:
        weights = nx.to_scipy_sparse_array(graph, dtype=np.float64, format="csr")
    except (TypeError, ValueError) as error:
        raise ValueError(f"graph weights must be numbers: {error}") from None
    return Network(_validate_weights(weights), tuple(str(node) for node in graph))


def _validate_weights(weights: Matrix) -> Matrix:
    """Return a read-only float64 copy of `weights`, in canonical CSR format if it is sparse."""
    name, is_sparse = "graph weights", sparse.issparse(weights)
    values = validate_finite_array(name, weights.tocoo().data if is_sparse else weights)
    shape = weights.shape if is_sparse else values.shape
    if len(shape) != 2 or shape[0] != shape[1] or shape[0] == 0:
        raise ValueError(
            f"{name} must be a non-empty square matrix, got shape {shape}; "
            "for an edge list, use social_rec_env.data.read_graph"
        )
    if (values < 0).any():
        raise ValueError(f"{name} must not be negative, got {values.min():g}")
    if not is_sparse:
        return values
    del values  # Lowers the peak memory of the copy below.
    validate_integer("n_users", shape[0], limit=MAX_USERS)
    weights = sparse.csr_array(weights, dtype=np.float64, copy=True)
    weights.sum_duplicates()
    weights.eliminate_zeros()
    # Within the size limits int32 indices cannot overflow, and they make products faster.
    weights.indices = make_read_only(weights.indices.astype(np.int32, copy=False))
    weights.indptr = make_read_only(weights.indptr.astype(np.int32, copy=False))
    make_read_only(weights.data)
    return weights


def format_counts(counts: dict[str, int], notes: tuple[str, ...] = ()) -> str:
    """Return a reader's non-zero `counts` as one sentence, followed by its `notes`."""
    count_summary = ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
    return " ".join(f"{sentence}." for sentence in (count_summary, *notes) if sentence)
