"""Merging users into clusters of the graph, so that an nd x nd matrix fits in memory."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
lazy from scipy.cluster.vq import kmeans2

from social_rec_agents.beliefs.belief import ALL_USERS, Belief, Users
from social_rec_agents.beliefs.model import BeliefModel
from social_rec_agents.beliefs.solvers.dense import (
    is_within_dense_limit,
    make_dense_belief,
    validate_dense_size,
)
from social_rec_agents.feedback_rows import slice_rows
from social_rec_env.interfaces import Briefing, Feedback
from social_rec_env.social.influence import Influence
from social_rec_env.utils.arrays import Array
from social_rec_env.utils.validation import validate_integer

PUBLISHED_CLUSTERS = 200

_EMBEDDING_SIZE, _WALK_STEPS, _KMEANS_ITERATIONS = 32, 6, 20
_MIN_DIVISOR, _DISTINCT_DECIMALS = 1e-300, 9
_BATCH_ROWS = 128  # A dense update's cost and memory grow with the square of its rows.


def require_influence(briefing: Briefing, agent_name: str) -> Influence:
    """Return the briefing's influence matrix, or raise a ValueError if it is not revealed."""
    if briefing.influence is None:
        raise ValueError(f"{agent_name} needs the graph: use reveal='graph' or 'model'")
    return briefing.influence


def build_undirected_adjacency(briefing: Briefing, agent_name: str) -> Any:
    """Return the sparse 0/1 matrix that links two users if either follows the other."""
    follows = sparse.csr_array(require_influence(briefing, agent_name).weights)
    return _remove_self_loops(((follows + follows.T) > 0).astype(float))


def make_graph_belief(
    briefing: Briefing,
    model: BeliefModel,
    links: Any,
    mixing: Callable[[Array], Array],
    n_clusters: int | None,
    agent_name: str,
) -> Belief:
    """Return the dense belief whose profiles are `mixing(links)` times independent ones.

    With `n_clusters`, a cluster's users share a profile, and two clusters' link has the weight of
    all their users' links. If users arrive in a world that is too large, there are 200 by default.
    """
    n, d = model.shape
    if n_clusters is None and briefing.task.arrivals and not is_within_dense_limit(n, d):
        n_clusters = min(n, PUBLISHED_CLUSTERS)
    if n_clusters is None:
        validate_dense_size(n, d, agent_name)
        return make_dense_belief(model, variances=True, mixing=mixing(links.toarray()))
    validate_dense_size(validate_integer("clusters", n_clusters, limit=n), d, agent_name)
    labels = cluster_graph(links, n_clusters)
    members = sparse.csr_array((np.ones(n), (labels, np.arange(n))))
    cluster_links = _remove_self_loops(members @ links @ members.T).toarray()
    means = members @ model.prior_mean / members.sum(axis=1)[:, None]
    model = model.replace(prior_mean=means, n_rows=min(model.n_rows, _BATCH_ROWS))
    return _ClusteredBelief(
        make_dense_belief(model, variances=True, mixing=mixing(cluster_links)), labels
    )


def cluster_graph(links: Any, n_clusters: int) -> Array:
    """Return each user's cluster, by k-means on random features smoothed by a lazy random walk."""
    rng = np.random.default_rng(0)
    features = rng.standard_normal((links.shape[0], _EMBEDDING_SIZE))
    degrees = np.maximum(links.sum(axis=1), _MIN_DIVISOR)[:, None]
    for _ in range(_WALK_STEPS):
        features += links @ features / degrees
    features -= features.mean(axis=0)
    features /= np.maximum(np.linalg.norm(features, axis=1, keepdims=True), _MIN_DIVISOR)
    # The users of an isolated pair have equal features, and k-means needs distinct points.
    n_clusters = min(n_clusters, len(np.unique(features.round(_DISTINCT_DECIMALS), axis=0)))
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # For an empty cluster.
        _, labels = kmeans2(features, n_clusters, iter=_KMEANS_ITERATIONS, minit="++", rng=rng)
    return np.unique(labels, return_inverse=True)[1]


def _remove_self_loops(links: Any) -> Any:
    return sparse.csr_array(links - sparse.diags_array(links.diagonal()))


class _ClusteredBelief(Belief):
    """Adapts a belief over clusters to queries by user index."""

    def __init__(self, cluster_belief: Belief, labels: Array) -> None:
        super().__init__(cluster_belief.catalog, len(labels))
        self._cluster_belief, self.labels = cluster_belief, labels

    def mean(self, users: Users = ALL_USERS) -> Array:
        return self._cluster_belief.mean(self.labels[users])

    def covariances(self, users: Users = ALL_USERS) -> Array:
        labels = self.labels[users]
        if len(labels) > self._cluster_belief.n_users:
            return self._cluster_belief.covariances()[labels]
        return self._cluster_belief.covariances(labels)

    def covariance_times(self, directions: Array, users: Users = ALL_USERS) -> Array:
        return self._cluster_belief.covariance_times(directions, self.labels[users])

    def sample(
        self, rng: np.random.Generator, scale: float = 1.0, users: Users = ALL_USERS
    ) -> Array:
        clusters, indices = np.unique(self.labels[users], return_inverse=True)
        return self._cluster_belief.sample(rng, scale, clusters)[indices]

    def condition(self, feedback: Feedback) -> None:
        feedback = feedback._replace(users=self.labels[feedback.users])
        for start in range(0, len(feedback.users), _BATCH_ROWS):
            self._cluster_belief.condition(slice_rows(feedback, slice(start, start + _BATCH_ROWS)))

    def advance(self) -> None:
        self._cluster_belief.advance()
