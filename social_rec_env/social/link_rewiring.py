"""A graph that changes over time: at each step, some users replace one of their links."""

import numpy as np
lazy from scipy import sparse

from social_rec_env.social.influence import Influence
from social_rec_env.utils.arrays import Array


def replace_links(influence: Influence, rate: float, rng: np.random.Generator) -> Influence:
    """Let each user replace one of its links with probability `rate`.

    The link is uniform among the user's links to others. It keeps its weight, and its new target is
    uniform among the other users that the user does not follow. A user who follows everyone swaps
    the weights of two links instead. Self-loops and out-degrees are preserved; symmetry is not.

    Args:
        influence: The current graph.
        rate: A probability.
        rng: Provides (3, n) uniform draws, whatever the graph and `rate`.

    Returns:
        The next graph, which is `influence` itself if no link changed.
    """
    n = influence.n_users
    uniforms = rng.random((3, n))
    users = np.flatnonzero(uniforms[0] < rate)
    if not len(users):
        return influence
    links = influence.weights if influence.is_sparse else sparse.csr_array(influence.weights)
    link_indices, rows = _list_links_to_others(links, users)
    degrees = np.bincount(rows, minlength=len(users))
    starts = np.cumsum(degrees) - degrees
    link_ranks = (uniforms[1, users] * degrees).astype(np.intp)
    targets, weights = links.indices.copy(), links.data.copy()

    movers = np.flatnonzero((degrees > 0) & (degrees < n - 1))
    free_ranks = (uniforms[2, users[movers]] * (n - 1 - degrees[movers])).astype(np.intp)
    # Among a user's n - 1 others, the free target of rank r is r plus the number of followed users
    # with at most r free ones before them. Offsetting row i by i * n makes that one sorted search.
    followed = targets[link_indices]
    free_before = followed - (followed > users[rows]) - (np.arange(len(rows)) - starts[rows])
    skipped_counts = np.searchsorted(rows * n + free_before, movers * n + free_ranks, side="right")
    new_targets = free_ranks + skipped_counts - starts[movers]
    new_targets += new_targets >= users[movers]
    targets[link_indices[starts[movers] + link_ranks[movers]]] = new_targets

    swappers = np.flatnonzero((degrees == n - 1) & (degrees > 1))
    other_ranks = (uniforms[2, users[swappers]] * (n - 2)).astype(np.intp)
    other_ranks += other_ranks >= link_ranks[swappers]
    pairs = link_indices[starts[swappers] + np.stack([link_ranks[swappers], other_ranks])]
    weights[pairs] = weights[pairs[::-1]]

    rewired = sparse.csr_array((weights, targets, links.indptr), shape=(n, n))
    rewired.sort_indices()
    return influence.replace_weights(rewired)


def _list_links_to_others(links: sparse.csr_array, users: Array) -> tuple[Array, Array]:
    """Return the CSR indices of the users' links but self-loops, and their indices in `users`."""
    starts = links.indptr[users]
    degrees = links.indptr[users + 1] - starts
    rows = np.repeat(np.arange(len(users)), degrees)
    link_indices = np.arange(len(rows)) + np.repeat(starts - np.cumsum(degrees) + degrees, degrees)
    is_other = links.indices[link_indices] != users[rows]
    return link_indices[is_other], rows[is_other]
