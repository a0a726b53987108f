"""Bounded confidence: only neighbors with similar profiles have influence."""

import numpy as np
lazy from scipy import sparse
lazy from scipy.spatial.distance import cdist

from social_rec_env.social.influence import Influence
from social_rec_env.utils.arrays import Array, iterate_row_slices


def remove_distant_links(influence: Influence, profiles: Array, radius: float) -> Influence:
    """Keep the links of P whose two profiles are within a Euclidean distance of `radius`.

    Args:
        influence: P. With smoothing, every pair of users is a link.
        profiles: The (n, d) profiles.
        radius: The confidence radius.

    Returns:
        The remaining links, normalized again. A user without any gets a self-loop.
    """
    if influence.smoothing or not influence.is_sparse:
        weights = influence.toarray()
        for rows in iterate_row_slices(len(weights), len(weights)):
            weights[rows] *= cdist(profiles[rows], profiles) <= radius
        return influence.replace_weights(weights, smoothing=False)
    links = influence.weights
    sources = np.repeat(np.arange(len(profiles)), np.diff(links.indptr))
    distances = np.empty(links.nnz)
    for block in iterate_row_slices(links.nnz, profiles.shape[1]):
        offsets = profiles.take(links.indices[block], 0)
        offsets -= profiles.take(sources[block], 0)
        np.einsum("ld,ld->l", offsets, offsets, out=distances[block])
    kept = np.flatnonzero(np.sqrt(distances, out=distances) <= radius)
    row_offsets = np.searchsorted(kept, links.indptr).astype(links.indptr.dtype)
    csr_arrays = (links.data[kept], links.indices[kept], row_offsets)
    return influence.replace_weights(sparse.csr_array(csr_arrays, shape=links.shape))
