"""In-place operations that reduce the precision of past rows."""

import numpy as np

from social_rec_env.utils.arrays import Array, iterate_row_slices

_MIN_MAGNITUDE = 1e-15  # Negligible in whitened units. Its square is still a normal float32.


def scale_values(values: Array, factor: float) -> None:
    """Multiply `values` by `factor` and flush tiny results to zero, since subnormals are slow."""
    values *= factor
    values[np.abs(values) < _MIN_MAGNITUDE] = 0


def discount_covariances(covariances: Array, prior_precisions: Array, factor: float) -> None:
    """Replace each covariance (p I + G)^-1 by (p I + `factor` G)^-1.

    Args:
        covariances: The (n, d, d) covariances.
        prior_precisions: The (n,) values of p.
        factor: A number in (0, 1].
    """
    n, d, _ = covariances.shape
    for users in iterate_row_slices(n, d * d):
        blocks = covariances[users].astype(float)
        weights = (1 - factor) * prior_precisions[users, None, None]
        blocks = np.linalg.solve(factor * np.eye(d) + weights * blocks, blocks)
        covariances[users] = (blocks + blocks.swapaxes(1, 2)) / 2
