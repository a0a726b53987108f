"""The base class of CLUB and SCLUB: one ridge regression for each user and for each cluster."""

from typing import override

import numpy as np

from social_rec_agents.baselines.ridge import RidgeUCB, add_ridge, solve_batched
from social_rec_agents.beliefs.belief import ALL_USERS, Users
from social_rec_agents.beliefs.kalman import validate_block_size
from social_rec_env.utils.arrays import Array


def compute_confidence_radius(response_counts: Array | float) -> Array:
    """Return F(T) = sqrt((1 + ln(1 + T)) / (1 + T)) for T = `response_counts`."""
    return np.sqrt((1 + np.log1p(response_counts)) / (1 + response_counts))


class RegressionTable:
    """The sufficient statistics of `size` ridge regressions, with their estimates and radii F(T).

    `estimates` and `radii` are current only after `update_estimates` for their indices.
    """

    def __init__(self, size: int, n_features: int, ridge: float) -> None:
        self._ridge = ridge
        self.grams = np.zeros((size, n_features, n_features))
        self.moments, self.estimates = np.zeros((2, size, n_features))
        self.response_counts, self.radii = np.zeros(size), np.ones(size)

    def add_responses(self, index: int, vectors: Array, values: Array) -> None:
        """Add the (m,) responses `values` to the (m, d) item `vectors` to regression `index`."""
        self.grams[index] += vectors.T.dot(vectors)
        self.moments[index] += values.dot(vectors)
        self.response_counts[index] += len(values)

    def update_estimates(self, indices: Array | list[int] | int) -> None:
        """Recompute the estimates and radii of `indices`."""
        regularized = add_ridge(self.grams[indices], self._ridge)
        self.estimates[indices] = solve_batched(regularized, self.moments[indices])
        self.radii[indices] = compute_confidence_radius(self.response_counts[indices])

    @property
    def statistics(self) -> tuple[Array, Array, Array]:
        """The arrays that are sums over responses."""
        return self.grams, self.moments, self.response_counts


class ClusteredRidgeUCB(RidgeUCB):
    """Serve each user from its cluster's regression. `clusters` holds the (n,) cluster indices."""

    @override
    def reset(self) -> None:
        super().reset()
        n, d = self.briefing.n_users, self.briefing.n_features
        validate_block_size(2 * n, d)
        self.clusters: Array = np.zeros(n, np.intp)
        self._user_table = RegressionTable(n, d, self.ridge)
        self._cluster_table = RegressionTable(n, d, self.ridge)

    @override
    def mean(self, users: Users = ALL_USERS) -> Array:
        return self._cluster_table.estimates[self.clusters[users]]

    @override
    def covariances(self, users: Users = ALL_USERS) -> Array:
        grams = self._cluster_table.grams[self.clusters[users]]
        return np.linalg.inv(add_ridge(grams, self.ridge))

    def _add_responses(self, user: int, vectors: Array, values: Array) -> None:
        """Update the regressions of `user` and of its cluster."""
        for table, index in ((self._user_table, user), (self._cluster_table, self.clusters[user])):
            table.add_responses(index, vectors, values)
            table.update_estimates(index)

    def _move_users(self, users: Array | list[int], target: int) -> None:
        """Move `users`, who share a cluster, to cluster `target` with their statistics."""
        source = int(self.clusters[users[0]])
        self.clusters[users] = target
        is_source_empty = source not in self.clusters
        for user_sums, cluster_sums in zip(
            self._user_table.statistics, self._cluster_table.statistics, strict=True
        ):
            # Moving the cluster's own sums leaves an exact zero, and does not loop over its users.
            moved = cluster_sums[source] if is_source_empty else user_sums[users].sum(axis=0)
            cluster_sums[target] += moved
            cluster_sums[source] -= moved
        self._cluster_table.update_estimates([source, target])
