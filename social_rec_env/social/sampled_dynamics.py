"""Sampled dynamics: each user holds some user's inherent profile, copied along random links."""

import numpy as np
lazy from scipy import sparse

from social_rec_env.social.influence import Influence
from social_rec_env.utils.arrays import Array

NO_SOURCE = -1
"""The source index of a user whose profile is zero."""

MIN_STEADY_ALPHA = 1e-4
"""Sampling the steady state takes a random walk of about 1 / alpha steps."""


class SampledDynamics:
    """A Markov chain on `sources`, shape (n,), where user i's profile is U0[sources[i]].

    Args:
        influence: The influence matrix P.
        alpha: The probability of reverting to the inherent profile: a scalar, or shape (n,).
        start: The initial condition: "zero", "inherent" or "steady".

    Raises:
        ValueError: If `start` is "steady" and `alpha` is below `MIN_STEADY_ALPHA`.
    """

    def __init__(self, influence: Influence, alpha: float | Array, start: str) -> None:
        if start == "steady" and np.min(alpha) < MIN_STEADY_ALPHA:
            raise ValueError(
                f"dynamics='sampled' with start='steady' requires alpha >= {MIN_STEADY_ALPHA:g}, "
                f"got {np.min(alpha):g}"
            )
        n = influence.n_users
        self.alpha, self.start = np.broadcast_to(alpha, n), start
        self._smoothing = influence.smoothing
        self._users = np.arange(n)
        links = sparse.csr_array(influence.weights)
        self._row_offsets = links.indptr
        # The padding keeps the lookup in bounds for users without links.
        self._targets = np.pad(links.indices.astype(np.intp), (0, 1))
        degrees = np.diff(links.indptr)
        self._n_non_neighbors = n - degrees
        rows = np.repeat(self._users, degrees)
        row_sums = links.sum(axis=1) + self._smoothing * self._n_non_neighbors / n
        self._cumulative_weights = np.concatenate([[0.0], np.cumsum(links.data / row_sums[rows])])
        # A sorted search key per link: row * n, plus the row's non-neighbors before that link.
        self._link_keys = rows * n + links.indices - np.arange(len(rows))
        self._link_keys += links.indptr[rows]

    def sample_initial_sources(self, rng: np.random.Generator) -> Array:
        """Return sources whose expected profiles are U(0)."""
        sources = self._users.copy()
        if self.start == "zero":
            sources[rng.random(len(sources)) >= self.alpha] = NO_SOURCE
        elif self.start == "steady":
            walkers = self._users
            while len(walkers):
                walkers = walkers[rng.random(len(walkers)) >= self.alpha[sources[walkers]]]
                if len(walkers):
                    sources[walkers] = self._sample_neighbors(sources[walkers], rng)
        return sources

    def sample_next_sources(self, sources: Array, rng: np.random.Generator) -> Array:
        """Return the next sources: the user itself with probability alpha, else a neighbor's."""
        uses_inherent = rng.random(len(sources)) < self.alpha
        neighbors = self._sample_neighbors(self._users, rng)
        return np.where(uses_inherent, self._users, sources[neighbors])

    def _sample_neighbors(self, users: Array, rng: np.random.Generator) -> Array:
        """Return one sample from each user's row of P, by inverse transform sampling."""
        starts, stops = self._row_offsets[users], self._row_offsets[users + 1]
        quantiles = self._cumulative_weights[starts] + rng.random(len(users))
        link_indices = np.searchsorted(self._cumulative_weights, quantiles, side="right") - 1
        targets = self._targets[np.minimum(link_indices, stops - 1)]
        neighbors = np.where(stops > starts, targets, users)
        if self._smoothing:
            # The probability that the links do not cover is uniform over the non-neighbors.
            is_unlinked = (link_indices >= stops) & (self._n_non_neighbors[users] > 0)
            ranks = rng.integers(self._n_non_neighbors[users[is_unlinked]])
            keys = users[is_unlinked] * len(self._users) + ranks
            n_skipped = np.searchsorted(self._link_keys, keys, side="right") - starts[is_unlinked]
            neighbors[is_unlinked] = ranks + n_skipped
        return neighbors
