"""The design matrix X of all past ratings, as an implicit linear operator."""

import itertools
import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from social_rec_agents.beliefs.belief import Users
from social_rec_agents.beliefs.gaussian import WhitenedRows
from social_rec_agents.beliefs.solvers.matrix_free.discounting import scale_values
from social_rec_agents.beliefs.solvers.matrix_free.late_rows import LateRows, RowBlock
from social_rec_agents.beliefs.solvers.matrix_free.pair_gram import PairGram
from social_rec_agents.beliefs.solvers.matrix_free.propagator import Propagator
from social_rec_env.utils.arrays import Array

_MAX_VECTOR_BATCH_ELEMENTS = 50_000  # A larger batch is stored as item indices, to save memory.

# Beyond these sizes, the late rows' Gram matrices cost more memory traffic than the rows do.
_MAX_GRAM_ELEMENTS, _MAX_GRAM_FEATURES = 2**22, 32


class _EarlyBatch(NamedTuple):
    """Rows of one step before the mixing time. `items` is (k,) indices or (k, d) vectors."""

    step: int
    users: Users
    items: Array
    weights: Array
    targets: Array


class DesignOperator:
    """X is a forward pass followed by inner products with the items, and X' is an adjoint pass.

    Each early step, before the mixing time K, costs one product with the influence matrix P. All
    late steps share two. Arrays of unknowns and profiles are (n, m, d), for m right-hand sides.

    Args:
        propagator: Performs the forward and adjoint passes.
        shape: (n, d).
        vectors: A finite catalog's (M, d) items times the prior standard deviations, or None.
        noise_std: The unit in which `vectors` is stored.
        dtype: The dtype of all stored arrays.
    """

    def __init__(
        self,
        propagator: Propagator,
        shape: tuple[int, int],
        vectors: Array | None,
        noise_std: float,
        dtype: type[np.floating],
    ) -> None:
        self._propagator, self._dtype, self._noise_std = propagator, dtype, noise_std
        self._n, self._d = shape
        self._vectors = None if vectors is None else (vectors / noise_std).astype(dtype)
        self._early_batches: list[_EarlyBatch] = []
        self.late_rows = LateRows(self._n, self._d, self._vectors, dtype)
        self._late_targets: Array = np.zeros((2, self._n, 1, self._d), dtype)
        has_gram = (
            self._n * (2 * self._d) ** 2 <= _MAX_GRAM_ELEMENTS and self._d <= _MAX_GRAM_FEATURES
        )
        self._late_gram = PairGram(self._n, self._d, dtype) if has_gram else None

    def add_rows(self, step: int, rows: WhitenedRows, item_indices: Array | None) -> None:
        """Append the `rows` of `step`, with their (k,) catalog indices if those are known."""
        coefficient, dtype = self._propagator.compute_increment_coefficient(step), self._dtype
        is_small_early_batch = coefficient is None and rows.items.size <= _MAX_VECTOR_BATCH_ELEMENTS
        if item_indices is None or self._vectors is None or is_small_early_batch:
            items, weights = rows.items.astype(dtype), np.ones(len(rows.items), dtype)
        else:
            items = item_indices.astype(np.int32)
            weights = (rows.weights * self._noise_std).astype(dtype)
        if coefficient is None:
            targets = rows.targets.astype(dtype)
            users = rows.users if isinstance(rows.users, slice) else rows.users.copy()
            self._early_batches.append(_EarlyBatch(step, users, items, weights, targets))
            return
        has_converged = self._propagator.has_converged(step)
        self.late_rows.add_rows(
            rows.users, items, weights, coefficient, has_converged=has_converged
        )
        if self._late_gram:
            self._late_gram.add_rows(rows.users, rows.items, coefficient * rows.items)
        terms = (rows.items * rows.targets[:, None]).astype(dtype)[:, None]
        _accumulate_by_user(self._late_targets[0], rows.users, terms)
        _accumulate_by_user(self._late_targets[1], rows.users, coefficient * terms)

    def discount_rows(self, factor: float) -> None:
        """Multiply X'X and X'y by `factor`."""
        row_factor = factor**0.5
        for batch in self._early_batches:
            scale_values(batch.items if batch.items.ndim == 2 else batch.weights, row_factor)
            scale_values(batch.targets, row_factor)
        self.late_rows.scale_rows(row_factor)
        scale_values(self._late_targets, factor)
        if self._late_gram:
            self._late_gram.discount_rows(factor)

    def apply_gram(self, unknowns: Array) -> Array:
        """Return X'X times the (n, m, d) `unknowns`."""
        early_ratings, late_state = self._run_forward_pass(unknowns)
        m, late_terms = unknowns.shape[1], None
        if late_state and self._late_gram:
            late_terms = self._late_gram.multiply_pair(*late_state)
        elif late_state:
            stacked_state = np.concatenate(late_state, axis=1)
            late_terms = self._compute_late_terms(partial(_predict_block, stacked_state), m)
        return self._apply_adjoint(early_ratings, late_terms, m)

    def compute_adjoint_residuals(
        self, unknowns: Array, rng: np.random.Generator, noise_scale: float
    ) -> Array:
        """Return X'(y + `noise_scale` e - X `unknowns`) with e ~ N(0, I), of shape (n, 1, d)."""
        early_ratings, late_state = self._run_forward_pass(unknowns)

        def add_noise(ratings: Array) -> Array:
            if noise_scale:
                ratings += noise_scale * sample_normals(rng, ratings.shape, self._dtype)
            return ratings

        early_residuals = [
            add_noise(batch.targets[:, None] - ratings)
            for batch, ratings in zip(self._early_batches, early_ratings, strict=True)
        ]
        late_terms = None
        if late_state:
            negated_state = -np.concatenate(late_state, axis=1)
            late_terms = self._late_targets + self._compute_late_terms(
                lambda block: add_noise(_predict_block(negated_state, block)), 1
            )
        return self._apply_adjoint(early_residuals, late_terms, 1)

    def sample_adjoint_noise(self, rng: np.random.Generator, m: int) -> Array:
        """Return m samples of X'e, where e has random signs, of shape (n, m, d)."""

        def sample_block_noise(block: RowBlock) -> Array:
            return sample_signs(rng, (len(block.items), m, block.items.shape[1]), self._dtype)

        early_noise = [
            sample_signs(rng, (len(batch.items), m), self._dtype) for batch in self._early_batches
        ]
        has_late_rows = self.late_rows.row_capacity > 0
        late_terms = self._compute_late_terms(sample_block_noise, m) if has_late_rows else None
        return self._apply_adjoint(early_noise, late_terms, m)

    def _run_forward_pass(self, unknowns: Array) -> tuple[list[Array], tuple[Array, Array] | None]:
        """Return each early batch's (k, m) ratings, and U(K) and D(K) if there are late rows."""
        trajectory, step = self._propagator.iterate_profiles(unknowns), -1
        profiles, m = unknowns, unknowns.shape[1]
        early_ratings = []
        for batch in self._early_batches:
            for _ in range(batch.step - step):
                profiles = next(trajectory)
            step = batch.step
            vectors = self._get_vectors(batch)
            if m == 1:  # einsum has less overhead for each row, and matvec has the faster kernel.
                early_ratings.append(np.einsum("kmd,kd->km", profiles[batch.users], vectors))
            else:
                early_ratings.append(np.matvec(profiles[batch.users], vectors))
        if not self.late_rows.row_capacity:
            return early_ratings, None
        skipped_steps = int(self._propagator.mixing_time) - step - 1
        profiles = next(itertools.islice(trajectory, skipped_steps, None))
        return early_ratings, (profiles, next(trajectory) - profiles)

    def _compute_late_terms(self, get_ratings: Callable[[RowBlock], Array], m: int) -> Array:
        """Return the (2, n, m, d) gradients in U(K) and D(K), from (k, m, rows) block ratings."""
        terms = np.zeros((self._n, 2 * m, self._d), self._dtype)
        for block in self.late_rows.iterate_blocks():
            ratings = get_ratings(block) * block.weights
            stacked_ratings = np.concatenate([ratings, ratings * block.coefficients], axis=1)
            terms[block.users] += stacked_ratings @ block.items
        return terms.reshape(self._n, 2, m, self._d).swapaxes(0, 1)

    def _apply_adjoint(self, early_ratings: list[Array], late_terms: Array | None, m: int) -> Array:
        """Return X'r, from each early batch's (k, m) ratings and the late rows' terms."""
        shape = (self._n, m, self._d)
        if not self._early_batches and late_terms is None:
            return np.zeros(shape, self._dtype)
        batches_by_step: dict[int, list[tuple[_EarlyBatch, Array]]] = {}
        for batch, ratings in zip(self._early_batches, early_ratings, strict=True):
            batches_by_step.setdefault(batch.step, []).append((batch, ratings))

        def compute_early_term(step: int) -> Array | None:
            total = None
            for batch, ratings in batches_by_step.get(step, ()):
                term = np.einsum("km,kd->kmd", ratings, self._get_vectors(batch))
                if total is None and isinstance(batch.users, slice):
                    total = term
                else:
                    total = np.zeros(shape, self._dtype) if total is None else total
                    _accumulate_by_user(total, batch.users, term)
            return total

        n_early_steps = max(batches_by_step, default=-1) + 1
        return self._propagator.apply_adjoint(compute_early_term, n_early_steps, late_terms)

    def _get_vectors(self, batch: _EarlyBatch) -> Array:
        if self._vectors is None or batch.items.ndim == 2:
            return batch.items
        return self._vectors.take(batch.items, 0) * batch.weights[:, None]


def sample_normals(
    rng: np.random.Generator, shape: tuple[int, ...], dtype: type[np.floating]
) -> Array:
    """Return standard normal samples of `dtype`, generated in float32 for speed."""
    return rng.standard_normal(shape, dtype=np.float32).astype(dtype, copy=False)


def sample_signs(
    rng: np.random.Generator, shape: tuple[int, ...], dtype: type[np.floating]
) -> Array:
    """Return random signs, which have the covariance of standard normal samples and cost less."""
    size = math.prod(shape)
    bits = np.unpackbits(rng.integers(256, size=-(-size // 8), dtype=np.uint8), count=size)
    return (2 * bits.view(np.int8) - 1).astype(dtype).reshape(shape)


def _predict_block(state: Array, block: RowBlock) -> Array:
    """Return a block's (k, m, rows) ratings, from the (n, 2 m, d) `state`: U(K), then D(K)."""
    products, m = state[block.users] @ block.items.swapaxes(1, 2), state.shape[1] // 2
    return (products[:, :m] + block.coefficients * products[:, m:]) * block.weights


def _accumulate_by_user(total: Array, users: Users, rows: Array) -> None:
    if isinstance(users, slice):
        total += rows
    else:
        np.add.at(total, users, rows)
