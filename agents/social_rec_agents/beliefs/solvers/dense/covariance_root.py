"""The exact posterior as a square-root Kalman filter: fast variances and L1 vertices."""

from typing import override

import numpy as np
from scipy.linalg import get_blas_funcs

from social_rec_agents.beliefs.gaussian import WhitenedRows
from social_rec_agents.beliefs.model import BeliefModel
from social_rec_agents.beliefs.solvers import costs
from social_rec_agents.beliefs.solvers.dense.square_root import SquareRootBelief
from social_rec_env.utils.arrays import Array

# Below this trace, the Gram matrix's rounding error is negligible beside the unit noise variance.
_MAX_GRAM_TRACE = 1e6


class CovarianceRootBelief(SquareRootBelief):
    """Store the mean of z and a factor R such that R R' is its covariance."""

    @classmethod
    @override
    def estimate_step_cost(cls, model: BeliefModel) -> float:
        return costs.estimate_dense_step_cost(
            costs.COVARIANCE_ROOT, model, cls._estimate_dtype_factor(model)
        )

    @override
    def _initialize_factor(self, dtype: type[np.floating]) -> None:
        self._factor = np.eye(self._n_unknowns, dtype=dtype)
        self._z_mean: Array = np.zeros(self._n_unknowns)

    @override
    def _set_moments(self, mean: Array, covariance: Array) -> None:
        self._z_mean, self._factor = mean, np.ascontiguousarray(np.linalg.cholesky(covariance))

    @override
    def _transform_normals(self, normals: Array | None) -> Array:
        if normals is None:
            return self._z_mean
        return self._z_mean + self._factor @ normals.astype(self._factor.dtype)

    @override
    def _compute_z_root(self) -> Array:
        return self._factor

    @override
    def _apply_z_covariance(self, directions: Array) -> Array:
        return directions @ self._factor @ self._factor.T

    @override
    def _update_factor(self, rows: WhitenedRows) -> None:
        # With F = X R = U S V', the new root is R (I + F'F)^(-1/2), a rank-k update. This root
        # does not depend on the order of the users.
        users, items, targets, dtype = rows.users, rows.items, rows.targets, self._factor.dtype
        user_roots = self._compute_user_roots(users)
        projected_root = (items.astype(dtype)[:, None] @ user_roots)[:, 0].astype(np.float64)
        left_vectors, eigenvalues = _compute_left_svd(projected_root)
        rotated = (left_vectors.T @ projected_root).astype(dtype)
        gains = self._factor @ rotated.T
        predicted = np.vecdot(self._mixing[users] @ self._z_mean.reshape(self._n, self._d), items)
        innovations = left_vectors.T @ (targets - predicted)
        self._z_mean = self._z_mean + gains @ (innovations / (1 + eigenvalues))
        gains /= (1 + eigenvalues + np.sqrt(1 + eigenvalues)).astype(dtype)
        gemm = get_blas_funcs("gemm", [self._factor])
        gemm(-1.0, rotated.T, gains.T, 1.0, self._factor.T, overwrite_c=True)


def _compute_left_svd(matrix: Array) -> tuple[Array, Array]:
    """Return the left singular vectors and the squared singular values of `matrix`."""
    gram = matrix @ matrix.T
    if gram.trace() < _MAX_GRAM_TRACE:  # Faster than the SVD, but less accurate.
        eigenvalues, left_vectors = np.linalg.eigh(gram)
        return left_vectors, np.maximum(eigenvalues, 0)
    left_vectors, values, _ = np.linalg.svd(np.transpose(np.linalg.qr(matrix.T, mode="r")), False)
    return left_vectors, values**2
