"""The exact posterior as a triangular root of its precision: fastest to update and sample."""

from typing import override

import numpy as np
from scipy.linalg import get_blas_funcs, get_lapack_funcs

from social_rec_agents.beliefs.gaussian import WhitenedRows
from social_rec_agents.beliefs.model import BeliefModel
from social_rec_agents.beliefs.solvers import costs
from social_rec_agents.beliefs.solvers.dense.square_root import SquareRootBelief
from social_rec_env.utils.arrays import Array

_QR_BLOCK_SIZE = 24


class PrecisionRootBelief(SquareRootBelief):
    """Store the triangular factor [[T, q], [0, rho]] of the QR decomposition of all rows [X, y].

    T' T is the precision, and T z = q at the mean.
    """

    @classmethod
    @override
    def estimate_step_cost(cls, model: BeliefModel) -> float:
        return costs.estimate_dense_step_cost(
            costs.PRECISION_ROOT, model, cls._estimate_dtype_factor(model)
        )

    @override
    def _initialize_factor(self, dtype: type[np.floating]) -> None:
        self._factor = np.eye(self._n_unknowns + 1, dtype=dtype, order="F")

    @override
    def _set_moments(self, mean: Array, covariance: Array) -> None:
        self._initialize_factor(np.float64)
        self._factor[:-1, :-1] = root = np.linalg.cholesky(np.linalg.inv(covariance), upper=True)
        self._factor[:-1, -1] = root @ mean

    @override
    def _transform_normals(self, normals: Array | None) -> Array:
        # The full factor maps (z, -1) to (T z - q, -rho), which avoids copying T out of it.
        right_side = np.zeros((1, self._n_unknowns + 1), self._factor.dtype)
        right_side[0, :-1] = 0 if normals is None else normals
        right_side[0, -1] = -self._factor[-1, -1]
        return self._solve_triangular(right_side)[0, :-1]

    @override
    def _compute_z_root(self) -> Array:
        inverse, _ = get_lapack_funcs("trtri", [self._factor])(self._factor[:-1, :-1])
        return np.ascontiguousarray(inverse)

    @override
    def _apply_z_covariance(self, directions: Array) -> Array:
        padded = np.zeros((len(directions), self._n_unknowns + 1), directions.dtype)
        padded[:, :-1] = directions
        intermediate = self._solve_triangular(padded, transposed=True)
        intermediate[:, -1] = 0
        return self._solve_triangular(intermediate)[:, :-1]

    @override
    def _update_factor(self, rows: WhitenedRows) -> None:
        k = len(rows.targets)
        columns = np.empty((self._n_unknowns + 1, k), self._factor.dtype)
        design_columns = columns[:-1].reshape(self._n, self._d, k)
        np.multiply(
            self._mixing[rows.users].T[:, None], rows.items.T, design_columns, casting="same_kind"
        )
        columns[-1] = rows.targets
        tpqrt = get_lapack_funcs("tpqrt", [self._factor])
        block_size = min(_QR_BLOCK_SIZE, self._n_unknowns + 1)
        self._factor = tpqrt(0, block_size, self._factor, columns.T, overwrite_a=1, overwrite_b=1)[
            0
        ]

    def _solve_triangular(self, rows: Array, *, transposed: bool = False) -> Array:
        trsv, trsm = get_blas_funcs(("trsv", "trsm"), [self._factor])
        if len(rows) == 1:
            return trsv(self._factor, rows[0], trans=transposed)[None]
        return trsm(1.0, self._factor, rows.T, trans_a=transposed).T
