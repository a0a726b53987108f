"""Screening: each vertex's value, the sum of the users' best ratings, to float32 accuracy.

With a finite catalog, an item's gap is the best rating at a user's center minus the item's rating
there. A vertex's gain is its value minus the value of the centers. Gains keep their relative
accuracy in float32 however short the offsets are.
"""

import numpy as np

from social_rec_agents.action_selection.vertex_bounds import (
    are_bounds_tight,
    compute_gain_bounds,
    compute_selected_gains,
)
from social_rec_agents.action_selection.vertex_set import MIN_DIVISOR, VertexSet
from social_rec_env.catalogs import Ball, Catalog, FiniteCatalog, Polytope
from social_rec_env.utils.arrays import CACHE_ELEMENTS, Array, iterate_row_slices

_MIN_SCORES_FOR_BOUNDS = 2**23
_MIN_USER_SCORES_FOR_PRUNING = 2**17
_INCUMBENT_VERTEX_COUNT = 4
_MAX_UNPRUNED_FRACTION = 0.5
_MIN_ITEMS_PER_BLOCK = 16
_GENERIC_BLOCK_ELEMENTS = 2**14
_CANCELLATION_RATIO = 0.01


def screen_vertices(catalog: Catalog, vertices: VertexSet) -> Array:
    """Compute the vertices' values, up to a common additive constant.

    Args:
        catalog: The items available to every user.
        vertices: The normalized confidence set.

    Returns:
        The (2, K) values for the positive and the negative sign, in units of the catalog's radius.
        A vertex that is proven suboptimal may get -inf.
    """
    if isinstance(catalog, Polytope):
        catalog = catalog.corners
    if isinstance(catalog, FiniteCatalog):
        return _compute_finite_values(catalog.items / (catalog.radius or 1), vertices)
    if type(catalog) is Ball:  # A subclass may have another shape.
        return _compute_ball_values(vertices)
    return _compute_generic_values(catalog, vertices)


def _compute_generic_values(catalog: Catalog, vertices: VertexSet) -> Array:
    n, d = vertices.centers.shape
    values = np.zeros((2, vertices.n_columns))
    for users in iterate_row_slices(n, d * vertices.n_columns, _GENERIC_BLOCK_ELEMENTS):
        centers = vertices.centers[users].T[:, :, None]
        offsets = vertices.compute_offsets(users).swapaxes(0, 1)
        for row, operation in zip(values, (np.add, np.subtract), strict=True):
            profiles = operation(centers, offsets, order="C").reshape(d, -1).T
            row += catalog.best_value(profiles).reshape(-1, vertices.n_columns).sum(axis=0)
    return values / (catalog.radius or 1)


def _compute_ball_values(vertices: VertexSet) -> Array:
    """Return the summed norms |center +- offset|, from the expansion of their squares."""
    n, d = vertices.centers.shape
    values = np.zeros((2, vertices.n_columns))
    for users in iterate_row_slices(n, d * vertices.n_columns, 4 * CACHE_ELEMENTS):
        centers, offsets = vertices.centers[users], vertices.compute_offsets(users)
        cross_terms = 2 * (centers[:, None].astype(np.float32) @ offsets)[:, 0]
        squares = np.vecdot(centers, centers)[:, None] + np.einsum("udk,udk->uk", offsets, offsets)
        for row, sign in zip(values, (1, -1), strict=True):
            squared_norms = squares + sign * cross_terms
            # Recompute directly where the expansion suffers catastrophic cancellation.
            if (is_inaccurate := squared_norms < _CANCELLATION_RATIO * squares).any():
                user_indices, columns = np.nonzero(is_inaccurate)
                profiles = centers[user_indices] + sign * offsets[user_indices, :, columns]
                squared_norms[user_indices, columns] = np.vecdot(profiles, profiles)
            row += np.sqrt(squared_norms).sum(axis=0)
    return values


def _compute_finite_values(items: Array, vertices: VertexSet) -> Array:
    """Return the gains, skipping vertices whose bound is below the incumbent if that is faster."""
    ratings = vertices.centers @ items.T
    gaps = (ratings.max(axis=1, keepdims=True) - ratings).astype(np.float32)
    items = items.astype(np.float32)
    if gaps.size * vertices.n_columns < _MIN_SCORES_FOR_BOUNDS or not are_bounds_tight(vertices):
        return _compute_all_gains(items, gaps, vertices)
    bounds = compute_gain_bounds(items, gaps, vertices).ravel()
    top_indices = np.argsort(-bounds)[:_INCUMBENT_VERTEX_COUNT]
    columns, signs = vertices.decode_indices(top_indices)
    offsets = vertices.select_columns(columns).compute_offsets() * signs
    incumbent_gain = max(
        (offsets[:, :, k] @ items.T - gaps).max(axis=1).sum(dtype=float) for k in range(len(signs))
    )
    unpruned_indices = np.flatnonzero(bounds >= incumbent_gain - 2 * vertices.tolerance)
    if len(unpruned_indices) > _MAX_UNPRUNED_FRACTION * len(bounds):
        return _compute_all_gains(items, gaps, vertices)
    values = np.full(len(bounds), -np.inf)
    values[unpruned_indices] = compute_selected_gains(items, gaps, vertices, unpruned_indices)
    return values.reshape(2, -1)


def _compute_all_gains(items: Array, gaps: Array, vertices: VertexSet) -> Array:
    gains = np.zeros((2, vertices.n_columns))
    scores_per_user = len(items) * vertices.n_columns
    if scores_per_user >= _MIN_USER_SCORES_FOR_PRUNING:
        for user, user_gaps in enumerate(gaps):
            gains += _compute_pruned_gains(items, user_gaps, vertices.compute_offsets(user))
    else:
        for users in iterate_row_slices(len(gaps), max(scores_per_user, vertices.root[0].size)):
            shifts = items @ vertices.compute_offsets(users)
            gains += _maximize_over_items(shifts, gaps[users]).sum(axis=1, dtype=np.float64)
    return gains


def _maximize_over_items(shifts: Array, gaps: Array) -> Array:
    """Return the maximum over M of +-`shifts` (..., M, K) - `gaps`, overwriting `shifts`."""
    positive_gains = (shifts - gaps[..., None]).max(axis=-2)
    negative_gains = -np.add(shifts, gaps[..., None], out=shifts).min(axis=-2)
    return np.array([positive_gains, negative_gains])


def _compute_pruned_gains(items: Array, gaps: Array, offsets: Array) -> Array:
    """Return one user's (2, K) gains, scoring only the items that can be optimal."""
    # Item v can beat the center's best item w only at an offset longer than gap / |w - v|.
    differences = items - items[gaps.argmin()]
    distances = np.sqrt(np.einsum("md,md->m", differences, differences))
    min_lengths = gaps / np.maximum(distances, MIN_DIVISOR)
    item_order = np.argsort(min_lengths)
    items, gaps = items.take(item_order, 0), gaps[item_order]
    # With the offsets sorted by length, those at which an item can be optimal form a suffix.
    lengths = np.sqrt(np.einsum("dk,dk->k", offsets, offsets))
    offset_order = np.argsort(lengths)
    offsets = offsets.take(offset_order, 1)
    suffix_starts = np.searchsorted(lengths[offset_order], min_lengths[item_order])
    n_columns = len(lengths)
    sorted_gains = np.full((2, n_columns), -np.inf, np.float32)
    first_item = 0
    while first_item < len(items) and (start := int(suffix_starts[first_item])) < n_columns:
        block_size = max(_MIN_ITEMS_PER_BLOCK, CACHE_ELEMENTS // (n_columns - start))
        block = slice(first_item, first_item + block_size)
        block_gains = _maximize_over_items(items[block] @ offsets[:, start:], gaps[block])
        np.maximum(sorted_gains[:, start:], block_gains, out=sorted_gains[:, start:])
        first_item = block.stop
    gains = np.empty_like(sorted_gains)
    gains[:, offset_order] = sorted_gains
    return gains
