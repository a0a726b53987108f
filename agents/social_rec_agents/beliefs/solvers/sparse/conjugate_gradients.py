"""Conjugate gradients for a matrix whose diagonal blocks are stored only as inverses."""

from collections.abc import Callable

import numpy as np
from scipy.linalg.blas import daxpy

from social_rec_env.utils.arrays import Array


def solve_block_jacobi(
    apply_off_diagonal: Callable[[Array], Array],
    apply_inverse_blocks: Callable[[Array], Array],
    residual: Array,
    max_iterations: int,
    tolerance: float,
) -> Array:
    """Solve (D + E) x = r for a positive definite matrix, with D as the preconditioner.

    SciPy's `cg` would multiply by both D and D^-1, which are the largest arrays. Here D times the
    search direction follows from a recurrence, so an iteration reads only D^-1.

    Args:
        apply_off_diagonal: Multiplies by E, and returns a new array.
        apply_inverse_blocks: Multiplies by D^-1, and returns a new array.
        residual: The C-contiguous float64 right-hand side r, which is overwritten.
        max_iterations: The iteration limit. Reaching it is not an error.
        tolerance: The factor by which the residual's D^-1 norm must fall to stop earlier.

    Returns:
        The last iterate, in the shape of `residual`.
    """
    solution, direction, block_product = np.zeros((3, *residual.shape))
    previous_norm = min_norm = 0.0  # Squared.
    for _ in range(max_iterations):
        preconditioned = apply_inverse_blocks(residual)
        norm = float(np.vdot(residual, preconditioned))
        if norm <= min_norm:
            break
        if previous_norm:
            _add_scaled(preconditioned, norm / previous_norm, direction)
            block_product *= norm / previous_norm
        else:
            min_norm = tolerance**2 * norm
        direction, previous_norm = preconditioned, norm
        block_product += residual
        product = apply_off_diagonal(direction)
        product += block_product
        step_size = norm / float(np.vdot(direction, product))
        _add_scaled(solution, step_size, direction)
        _add_scaled(residual, -step_size, product)
    return solution


def _add_scaled(total: Array, factor: float, values: Array) -> None:
    daxpy(values.ravel(), total.reshape(-1, copy=False), a=factor)
