"""Upper bounds that prune vertices and items, for a finite catalog and a well-connected graph.

On such a graph each column has one outlier user with a long offset. Every other user's offset is a
common vector plus a small fraction of the outlier's, so it lies near a short line segment. A user's
best rating is convex in the offset: on the segment it is at most the chord between its values at
the endpoints, and off the segment it increases by at most the distance. All users share the
endpoints, so one matrix product bounds them all. The bounds are valid for any vertices, but tight
only for these.

`items` is (M, d) with norms of at most 1, and `gaps` is (n, M). `vertex_values` defines gaps and
gains.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from social_rec_agents.action_selection.vertex_set import MIN_DIVISOR, VertexSet
from social_rec_env.utils.arrays import Array, iterate_row_slices

_FIT_BLOCK_ELEMENTS = 2**22
_CHORD_BLOCK_ELEMENTS = 2**17
_SAMPLE_COLUMN_COUNT = 32
_MAX_DISTANCE_RATIO = 0.13  # To the outliers' offsets; above it, too few vertices are pruned.
_ROUNDING_MARGIN = 1e-5  # Covers the cancellation error of a float32 difference of squares.
# Products of exponentials with arguments in this range are normal float32 numbers.
_MIN_EXPONENT, _MAX_EXPONENT = -46.0, 40.0
_MIN_SHIFT = 1e-6  # Keeps the inverse temperature of log-sum-exp finite.


@dataclass(frozen=True)
class OffsetSegments:
    """For each of K columns, a line segment near the offsets of all users except an outlier.

    Attributes:
        outliers: The (K,) users whose offsets are farthest from the mean offset.
        outlier_offsets: Their (d, K) offsets.
        endpoints: The (2, d, K) endpoints.
        weights: Each user's projection, as (2, n, K) weights on the endpoints; 0 for the outlier.
        distances: The (n, K) distances from the projections; 0 for the outlier.
    """

    outliers: Array
    outlier_offsets: Array
    endpoints: Array
    weights: Array
    distances: Array

    @classmethod
    def from_vertices(cls, vertices: VertexSet) -> Self:
        """Return segments on the lines through each column's mean offset and outlier offset."""
        offsets, columns = vertices.compute_offsets(), np.arange(vertices.n_columns)
        mean = np.tensordot(np.full(len(offsets), 1 / len(offsets), np.float32), offsets, 1)
        deviations = np.subtract(offsets, mean, out=offsets)
        squared_norms = np.einsum("udk,udk->uk", deviations, deviations)
        outliers = squared_norms.argmax(axis=0)
        outlier_deviations = np.ascontiguousarray(deviations[outliers, :, columns].T)
        outlier_norms = np.sqrt(squared_norms[outliers, columns])
        directions = outlier_deviations / np.maximum(outlier_norms, MIN_DIVISOR)
        positions = np.einsum("udk,dk->uk", deviations, directions)
        distances = np.sqrt(np.maximum((1 + _ROUNDING_MARGIN) * squared_norms - positions**2, 0))
        distances[outliers, columns] = 0
        # Give the outlier another user's position, so that it does not extend the segment.
        positions[outliers, columns] = positions[outliers - 1, columns]
        low, high = positions.min(axis=0), positions.max(axis=0)
        fractions = (positions - low) / np.maximum(high - low, MIN_DIVISOR)
        weights = np.stack([1 - fractions, fractions])
        weights[:, outliers, columns] = 0
        endpoints = np.stack([mean + low * directions, mean + high * directions])
        return cls(outliers, mean + outlier_deviations, endpoints, weights, distances)


def are_bounds_tight(vertices: VertexSet) -> bool:
    """Return whether `compute_gain_bounds` would save work, estimated from a sample of columns."""
    columns = np.linspace(0, vertices.n_columns - 1, _SAMPLE_COLUMN_COUNT).astype(int)
    segments = OffsetSegments.from_vertices(vertices.select_columns(columns))
    outlier_norms = np.linalg.norm(segments.outlier_offsets, axis=0)
    return bool(segments.distances.sum() <= _MAX_DISTANCE_RATIO * outlier_norms.sum())


def compute_gain_bounds(items: Array, gaps: Array, vertices: VertexSet) -> Array:
    """Return (2, K) upper bounds on the gains, for the positive and the negative sign."""
    bounds = np.empty((2, vertices.n_columns))
    column_size = vertices.centers.size
    for columns in iterate_row_slices(vertices.n_columns, column_size, _FIT_BLOCK_ELEMENTS):
        segments = OffsetSegments.from_vertices(vertices.select_columns(columns))
        outlier_gains = _compute_outlier_gains(items, gaps, segments)
        other_bounds = _compute_chord_bounds(items, gaps, segments) + segments.distances.sum(axis=0)
        bounds[:, columns] = outlier_gains + other_bounds
    return bounds


def compute_selected_gains(items: Array, gaps: Array, vertices: VertexSet, indices: Array) -> Array:
    """Return the gains of the vertices in `indices`, scoring only items that can be optimal."""
    columns, signs = vertices.decode_indices(indices)
    vertices = vertices.select_columns(columns)
    segments = OffsetSegments.from_vertices(vertices)
    _, relative_items, relative_gaps = _subtract_reference_item(items, gaps)
    endpoints = np.hstack(list(segments.endpoints * signs))
    blocks = iterate_row_slices(endpoints.shape[1], len(items))
    max_shifts = np.max(
        [(endpoints.T[rows] @ relative_items).max(axis=0) for rows in blocks], axis=0
    )
    # A relative item has norm at most 2, so off the segment it gains at most twice the distance.
    is_active = max_shifts + 2 * segments.distances.max(axis=1, keepdims=True) >= relative_gaps
    gains = np.empty((len(gaps), len(indices)))
    for user, item_mask in enumerate(is_active):
        offsets = vertices.compute_offsets(user) * signs
        active_items, active_gaps = items.compress(item_mask, 0), gaps[user, item_mask, None]
        for block in iterate_row_slices(len(indices), len(active_items)):
            gains[user, block] = (active_items @ offsets[:, block] - active_gaps).max(axis=0)
    positive_gains, negative_gains = _compute_outlier_gains(items, gaps, segments)
    outlier_gains = np.where(signs > 0, positive_gains, negative_gains)
    gains[segments.outliers, np.arange(len(indices))] = outlier_gains
    return gains.sum(axis=0)


def _subtract_reference_item(items: Array, gaps: Array) -> tuple[Array, Array, Array]:
    """Return the item of minimum total gap, and the (d, M) items and (n, M) gaps relative to it."""
    # An item can be optimal only where its relative shift is at least its relative gap.
    reference_index = gaps.sum(axis=0).argmin()
    relative_items = np.ascontiguousarray((items - items[reference_index]).T)
    return items[reference_index], relative_items, gaps - gaps[:, [reference_index]]


def _compute_outlier_gains(items: Array, gaps: Array, segments: OffsetSegments) -> Array:
    gains = np.empty((2, len(segments.outliers)))
    features = np.ascontiguousarray(items.T)
    for columns in iterate_row_slices(len(segments.outliers), len(items)):
        shifts = segments.outlier_offsets[:, columns].T @ features
        outlier_gaps = gaps.take(segments.outliers[columns], 0)
        gains[0, columns] = (shifts - outlier_gaps).max(axis=1)
        gains[1, columns] = -np.add(shifts, outlier_gaps, out=shifts).min(axis=1)
    return gains


def _compute_chord_bounds(items: Array, gaps: Array, segments: OffsetSegments) -> Array:
    """Return (2, K) bounds on the non-outliers' summed gains at their projections."""
    reference_item, relative_items, relative_gaps = _subtract_reference_item(items, gaps)
    min_relative_gaps = relative_gaps.min(axis=0)
    gaps_by_item = np.ascontiguousarray(gaps.T)
    # Start from the reference item's shift, which `relative_items` excludes.
    reference_shifts = (reference_item @ segments.endpoints) * segments.weights.sum(axis=1)
    bounds: Array = np.outer([1.0, -1.0], reference_shifts.sum(axis=0))
    row_size = max(len(gaps), len(items))
    for columns in iterate_row_slices(len(segments.outliers), row_size, _CHORD_BLOCK_ELEMENTS):
        endpoints = np.hstack(list(segments.endpoints[:, :, columns]))
        shifts = endpoints.T @ relative_items
        max_shifts = np.abs(shifts, out=shifts).max(axis=0)
        active = np.flatnonzero(max_shifts >= min_relative_gaps)
        inverse_temperature = _MAX_EXPONENT / max(float(max_shifts[active].max()), _MIN_SHIFT)
        scaled_gains = _compute_log_sum_exp_bounds(
            relative_items.T[active], gaps_by_item[active], endpoints, inverse_temperature
        )
        weights = np.hstack(list(segments.weights[:, :, columns]))
        sums = np.einsum("suk,uk->sk", scaled_gains, weights).reshape(2, 2, -1)
        bounds[:, columns] += sums.sum(axis=1) / inverse_temperature
    return bounds


def _compute_log_sum_exp_bounds(
    items: Array, gaps_by_item: Array, offsets: Array, inverse_temperature: float
) -> Array:
    """Bound the maximum over items of +-`items @ offsets` minus the gaps.

    Returns:
        The (2, n, K) bounds, multiplied by `inverse_temperature`.
    """
    # Log-sum-exp bounds a maximum, and its sum is a matrix product. The bound tightens with the
    # inverse temperature, and clipping the smallest exponents can only increase it.
    user_factors = np.exp(np.maximum(-inverse_temperature * gaps_by_item, _MIN_EXPONENT)).T
    column_factors = items @ (inverse_temperature * offsets)
    sums = np.empty((2, len(user_factors), offsets.shape[1]), np.float32)
    np.matmul(user_factors, np.exp(column_factors, out=column_factors), out=sums[0])
    np.matmul(user_factors, np.divide(1, column_factors, out=column_factors), out=sums[1])
    return np.log(sums, out=sums)
