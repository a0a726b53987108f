"""Preconditioned conjugate gradients (CG) that stop on the error in the energy norm."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import eigvalsh_tridiagonal

from social_rec_env.utils.arrays import Array

MAX_ITERATIONS = 2_000

# The recursive residual drifts from the true one, so a long run is verified and restarted.
_MAX_UNVERIFIED_ITERATIONS, _MAX_RUNS = 25, 4


class ConvergenceError(ArithmeticError):
    """Conjugate gradients did not reach the tolerance."""


class ConjugateGradients:
    """A solver for a sequence of slowly changing systems H x = b, with preconditioner M.

    If H is a precision matrix, the energy norm sqrt(e' H e) of the error e is in standard
    deviations. A solve stops once either of two bounds on it is small enough. The first is a
    multiple of the residual's norm. It always holds, but is loose if H is ill-conditioned. The
    second is r' M^-1 r * phi / mu, where phi <= 1 follows from the CG coefficients, and mu is the
    smallest eigenvalue of M^-1 H.

    A short run can miss small eigenvalues. So solves number 1, 2, 4, 8, ... are calibrations, which
    run until the first bound is met, and mu is the smallest Ritz value since the last one began.
    """

    def __init__(self) -> None:
        self._min_ritz_value, self._solve_count = 1.0, 0

    def solve(
        self,
        apply_matrix: Callable[[Array], Array],
        apply_preconditioner: Callable[[Array], Array],
        right_side: Array,
        *,
        max_residual: float,
        max_error: float,
    ) -> Array:
        """Solve one system, starting from zero.

        Args:
            apply_matrix: Returns H times an array.
            apply_preconditioner: Returns M^-1 times an array, as a new array.
            right_side: The array b, of any shape.
            max_residual: The Euclidean norm of the residual at which to stop.
            max_error: The estimated energy norm of the error at which to stop.

        Returns:
            The solution, with the shape of `right_side`.

        Raises:
            ConvergenceError: Neither limit was reached.
        """
        self._solve_count += 1
        is_calibration = self._solve_count.bit_count() == 1
        if is_calibration:
            self._min_ritz_value, max_error = 1.0, 0.0
        solution, residual = np.zeros_like(right_side), right_side.copy()
        for _ in range(_MAX_RUNS):
            direction = image = residual
            previous_product = curvature = phi = 1.0
            step_sizes: list[float] = []
            ratios: list[float] = []
            while not float(np.vdot(residual, residual)) <= max_residual**2:
                preconditioned = apply_preconditioner(residual)
                product = float(np.vdot(residual, preconditioned))
                if step_sizes:
                    ratios.append(product / previous_product)
                    phi /= phi + ratios[-1]
                    if self._is_within_error(product * phi, max_error, step_sizes, ratios):
                        break
                    # Explicit conjugation also admits a preconditioner that is not linear.
                    preconditioned -= float(np.vdot(preconditioned, image)) / curvature * direction
                direction, previous_product = preconditioned, product
                image = apply_matrix(direction)
                curvature = float(np.vdot(direction, image))
                if len(step_sizes) == MAX_ITERATIONS or not (product > 0 and curvature > 0):
                    norm = np.linalg.norm(residual)
                    raise ConvergenceError(f"residual={norm:.3g} at iteration {len(step_sizes)}")
                step_sizes.append(product / curvature)
                solution += step_sizes[-1] * direction
                residual -= step_sizes[-1] * image
            if is_calibration and step_sizes:
                self._update_min_ritz_value(step_sizes, ratios)
            if len(step_sizes) <= _MAX_UNVERIFIED_ITERATIONS:
                return solution
            residual = right_side - apply_matrix(solution)
        raise ConvergenceError(f"residual={np.linalg.norm(residual):.3g} after {_MAX_RUNS} runs")

    def _is_within_error(
        self, scaled_bound: float, max_error: float, step_sizes: list[float], ratios: list[float]
    ) -> bool:
        """Return whether `scaled_bound` / mu is at most `max_error`^2, updating mu if needed."""
        if not 0 <= scaled_bound <= self._min_ritz_value * max_error**2:
            return False
        self._update_min_ritz_value(step_sizes, ratios)
        return scaled_bound <= self._min_ritz_value * max_error**2

    def _update_min_ritz_value(self, step_sizes: list[float], ratios: list[float]) -> None:
        """Lower mu to the smallest eigenvalue of the Lanczos matrix of one run."""
        inverse_steps = 1 / np.array(step_sizes)
        inner_ratios = np.array(ratios[: len(step_sizes) - 1])
        diagonal = inverse_steps + np.append(0, inner_ratios * inverse_steps[:-1])
        off_diagonal = np.sqrt(inner_ratios) * inverse_steps[:-1]
        ritz_value = eigvalsh_tridiagonal(
            diagonal, off_diagonal, check_finite=False, lapack_driver="sterf"
        )[0]
        self._min_ritz_value = min(self._min_ritz_value, float(ritz_value))
