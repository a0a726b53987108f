"""Generators of the named graphs, vectorized so that they scale to a million users."""

import itertools
import math
from collections.abc import Callable

import numpy as np
lazy import networkx as nx
lazy from scipy import sparse

from social_rec_env.social.network import GraphLike
from social_rec_env.utils.arrays import Array
from social_rec_env.utils.validation import MAX_USERS, validate_choice, validate_integer

MAX_COMPLETE_USERS = 10_000
KARATE_USERS = 34

_ATTACHMENT_BATCH_DIVISOR = 50
_RING_NEIGHBORS_PER_SIDE = 3
_RING_REWIRING_PROBABILITY = 0.05
_N_COMMUNITIES = 5
_INTRA_COMMUNITY_DEGREE = 8
_INTER_COMMUNITY_DEGREE = 1


def generate_complete(n: int, rng: np.random.Generator) -> Array:
    """Return a directed complete graph with self-loops and uniform random weights."""
    if n > MAX_COMPLETE_USERS:
        raise ValueError(
            f"the complete graph is limited to n_users={MAX_COMPLETE_USERS:,}, got {n:,}; use a "
            "sparse graph: erdos_renyi, barabasi_albert, small_world or communities"
        )
    return rng.random((n, n))


def generate_erdos_renyi(n: int, rng: np.random.Generator) -> sparse.csr_array:
    """Return a graph in which each pair is linked with probability ln(n) / n."""
    return _build_undirected_graph(n, *_sample_pairs(n, math.log(n) / n, rng))


def generate_barabasi_albert(n: int, rng: np.random.Generator) -> sparse.csr_array:
    """Grow a graph from a star by preferential attachment.

    Each new node links to m = floor(ln n) distinct nodes. Beyond 100 nodes, new nodes are added
    in batches of 2% of the current size.

    Returns:
        The symmetric adjacency matrix, shape (n, n).
    """
    m = min(max(1, int(math.log(n))), n - 1)
    edges = np.zeros((m * (n - m), 2), dtype=np.int32)
    edges[:m, 0] = np.arange(1, m + 1)
    n_nodes = m + 1
    while n_nodes < n:
        batch_size = min(max(1, n_nodes // _ATTACHMENT_BATCH_DIVISOR), n - n_nodes)
        n_edges = m * (n_nodes - m)
        # A node occurs once per incident edge, so a uniform sample is proportional to degree.
        endpoints = edges[:n_edges].ravel()
        targets = rng.choice(endpoints, (batch_size, m))
        while True:
            targets.sort(axis=1)
            is_duplicate = targets[:, 1:] == targets[:, :-1]
            if not is_duplicate.any():
                break
            targets[:, 1:][is_duplicate] = rng.choice(endpoints, int(is_duplicate.sum()))
        new_edges = edges[n_edges : n_edges + batch_size * m]
        new_edges[:, 0] = np.repeat(np.arange(n_nodes, n_nodes + batch_size), m)
        new_edges[:, 1] = targets.ravel()
        n_nodes += batch_size
    return _build_undirected_graph(n, edges[:, 0], edges[:, 1])


def generate_small_world(n: int, rng: np.random.Generator) -> sparse.csr_array:
    """Return a Watts-Strogatz graph. Duplicate edges that result from rewiring are merged."""
    max_offset = min(_RING_NEIGHBORS_PER_SIDE, n // 2)
    sources = np.repeat(np.arange(n), max_offset)
    offsets = np.tile(np.arange(1, max_offset + 1), n)
    if n > 2 * max_offset + 1:
        is_rewired = rng.random(len(offsets)) < _RING_REWIRING_PROBABILITY
        offsets[is_rewired] = rng.integers(max_offset + 1, n - max_offset, int(is_rewired.sum()))
    return _build_undirected_graph(n, sources, (sources + offsets) % n)


def generate_communities(n: int, rng: np.random.Generator) -> sparse.csr_array:
    """Return a sample of a stochastic block model with blocks of equal size."""
    n_blocks = min(_N_COMMUNITIES, n)
    edge_lists = []
    for start, stop in itertools.pairwise(n * k // n_blocks for k in range(n_blocks + 1)):
        size = stop - start
        sources, targets = _sample_pairs(size, _INTRA_COMMUNITY_DEGREE / max(1, size - 1), rng)
        edge_lists.append((start + sources, start + targets))
        inter_probability = _INTER_COMMUNITY_DEGREE / max(1, n - size)
        pair_indices = _sample_subset(size * (n - stop), inter_probability, rng)
        edge_lists.append((start + pair_indices % size, stop + pair_indices // size))
    sources, targets = map(np.concatenate, zip(*edge_lists, strict=True))
    return _build_undirected_graph(n, sources, targets)


def generate_karate(n: int, rng: np.random.Generator) -> nx.Graph:
    """Return Zachary's karate club, with its edge weights."""
    if n != KARATE_USERS:
        raise ValueError(f"graph='karate' has {KARATE_USERS} users, got n_users={n}")
    return nx.karate_club_graph()


GRAPHS: dict[str, Callable[[int, np.random.Generator], GraphLike]] = {
    "complete": generate_complete,
    "erdos_renyi": generate_erdos_renyi,
    "barabasi_albert": generate_barabasi_albert,
    "small_world": generate_small_world,
    "communities": generate_communities,
    "karate": generate_karate,
}


def generate_graph(name: str, n_users: int, rng: np.random.Generator) -> GraphLike:
    """Return a graph of `n_users` nodes from the generator `GRAPHS[name]`."""
    if "." in name:
        raise ValueError(
            f"graph must not be a path, got {name!r}; pass social_rec_env.data.read_graph({name!r})"
        )
    generate = GRAPHS[validate_choice("graph", name, GRAPHS)]
    return generate(validate_integer("n_users", n_users, limit=MAX_USERS), rng)


def _sample_subset(size: int, probability: float, rng: np.random.Generator) -> Array:
    """Return a Bernoulli sample of `range(size)`, in time proportional to the sample's size."""
    sample_size = rng.binomial(size, min(1.0, probability))
    return rng.choice(size, sample_size, replace=False, shuffle=False)


def _sample_pairs(n: int, probability: float, rng: np.random.Generator) -> tuple[Array, Array]:
    # Pair k links node k mod n to the node at cyclic offset 1 + k // n. That enumerates each
    # unordered pair exactly once.
    offsets, sources = np.divmod(_sample_subset(n * (n - 1) // 2, probability, rng), n)
    return sources, (sources + offsets + 1) % n


def _build_undirected_graph(n: int, sources: Array, targets: Array) -> sparse.csr_array:
    indices = (sources.astype(np.int32), targets.astype(np.int32))
    adjacency = sparse.csr_array((np.ones(len(sources), dtype=bool), indices), shape=(n, n))
    return adjacency + adjacency.T
