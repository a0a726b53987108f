"""Random rewiring, for measuring an agent's sensitivity to a misspecified graph."""

import numpy as np
lazy from scipy import sparse

from social_rec_env.social.influence import Influence
from social_rec_env.social.network import Network
from social_rec_env.utils.validation import validate_number


def rewire(influence: Influence, share: float, rng: np.random.Generator) -> Influence:
    """Move a fraction of the links, with their weights, to uniformly sampled pairs of users.

    The number of links, the self-loops and the symmetry of an undirected graph are preserved. On a
    complete graph, this permutes the weights of the selected links.

    Args:
        influence: The original graph.
        share: The fraction of links to move, in [0, 1].
        rng: The source of randomness.

    Returns:
        A new `Influence` with the same ids and smoothing.

    Raises:
        ValueError: If `share` is not in [0, 1].
    """
    share = validate_number("share (the fraction of links to rewire)", share, 0, 1)
    n, adjacency = influence.n_users, sparse.csr_array(influence.weights)
    is_undirected = (adjacency != adjacency.T).nnz == 0
    links = adjacency.tocoo()
    # Pair k links user k mod n to the user at cyclic offset 1 + k // n. The first half of these
    # indices enumerates each unordered pair once.
    n_pairs = n * (n - 1) // (2 if is_undirected else 1)
    offsets = (links.col.astype(np.int64) - links.row) % n
    pairs = (offsets - 1) * n + links.row
    is_movable = (offsets > 0) & (pairs < n_pairs)
    pairs, weights = pairs[is_movable], links.data[is_movable]

    # Sampling ranks among the free pairs avoids enumerating all n_pairs of them.
    moved_links = rng.permutation(len(pairs))[: round(share * len(pairs))]
    occupied_pairs = np.sort(np.delete(pairs, moved_links))
    ranks = rng.choice(n_pairs - len(occupied_pairs), len(moved_links), replace=False)
    n_free_before = occupied_pairs - np.arange(len(occupied_pairs))
    pairs[moved_links] = ranks + np.searchsorted(n_free_before, ranks, side="right")

    sources = pairs % n
    targets = (sources + pairs // n + 1) % n
    rewired = sparse.csr_array((weights, (sources, targets)), shape=(n, n))
    if is_undirected:
        rewired = rewired + rewired.T
    rewired = rewired + sparse.diags_array(adjacency.diagonal())
    graph = rewired if influence.is_sparse else rewired.toarray()
    return Influence(Network(graph, influence.ids), smoothing=influence.smoothing)
