"""CLUB (Gentile, Li and Zappella, ICML 2014)."""

import math
from typing import Any, ClassVar, override

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from social_rec_agents.base import SearchSpace
from social_rec_agents.baselines.clustered_ridge import ClusteredRidgeUCB
from social_rec_agents.baselines.graph_clusters import build_undirected_adjacency
from social_rec_agents.feedback_rows import iterate_slates
from social_rec_env.interfaces import Briefing, Feedback
from social_rec_env.utils.arrays import Array
from social_rec_env.utils.validation import validate_choice, validate_number

MAX_LINKS = 5_000_000


class CLUB(ClusteredRidgeUCB):
    """One LinUCB for each connected component of a graph, whose links are cut as users differ.

    Args:
        briefing: The env's briefing.
        exploration: The bonus's scale is this times sqrt(ln(t + 1)).
        cut: A served user's link is deleted if the two users' estimates, before the step's update,
            are further apart than `cut` (F(T_i) + F(T_j)). After T responses,
            F(T) = sqrt((1 + ln(1 + T)) / (1 + T)).
        graph: The initial graph: "random" (link probability 3 ln n / n), "complete" or "social".
        ridge: The L2 penalty of each regression.
        seed: Seeds the random graph and the tie-breaking.
    """

    search_space: ClassVar[SearchSpace] = {"exploration": (0.003, 3.0), "cut": (0.05, 5.0)}

    def __init__(
        self,
        briefing: Briefing,
        *,
        exploration: float | None = None,
        cut: float = 0.7,
        graph: str = "random",
        ridge: float = 1.0,
        seed: int | None = None,
    ) -> None:
        super().__init__(briefing, exploration=exploration, ridge=ridge, seed=seed)
        self.cut = validate_number("cut", cut)
        self.graph = validate_choice("graph", graph, ("random", "complete", "social"))

    @override
    def reset(self) -> None:
        super().reset()
        adjacency = self._build_initial_graph()
        rows = np.split(adjacency.indices, adjacency.indptr[1:-1])
        self._neighbours = [set(row.tolist()) for row in rows]
        self._cluster_count, self.clusters = csgraph.connected_components(adjacency, directed=False)

    @override
    def compute_bonus_scale(self) -> float:
        return self.exploration * math.sqrt(math.log(self.step + 2))

    @override
    def update_statistics(self, feedback: Feedback) -> None:
        slates = list(iterate_slates(feedback))
        estimates, radii = self._user_table.estimates, self._user_table.radii
        for user, _ in slates:
            neighbours = np.fromiter(self._neighbours[user], int)
            differences = estimates[neighbours] - estimates[user]
            thresholds: Array = self.cut * (radii[neighbours] + radii[user])
            is_distant = np.vecdot(differences, differences) > thresholds**2
            for neighbour in np.sort(neighbours[is_distant]).tolist():
                self._delete_link(user, neighbour)
        for user, rows in slates:
            self._add_responses(user, feedback.vectors[rows], feedback.values[rows])

    def _delete_link(self, user: int, neighbour: int) -> None:
        """Delete a link, and split the cluster if that disconnects it."""
        self._neighbours[user].remove(neighbour)
        self._neighbours[neighbour].remove(user)
        if component := _find_disconnected_component(self._neighbours, user, neighbour):
            self._move_users(component, self._cluster_count)
            self._cluster_count += 1

    def _build_initial_graph(self) -> Any:
        """Return the symmetric sparse adjacency matrix that `graph` names."""
        if self.graph == "social":
            return build_undirected_adjacency(self.briefing, "CLUB with graph='social'")
        n = self.briefing.n_users
        probability = 1.0 if self.graph == "complete" else min(1.0, 3 * math.log(n) / n)
        if (link_count := probability * n * n / 2) > MAX_LINKS:
            raise ValueError(
                f"the world is too large for CLUB: graph={self.graph!r} with n_users={n:,} has "
                f"about {link_count:,.0f} links, and the limit is {MAX_LINKS:,} links"
            )
        samples = sparse.random_array((n, n), density=probability, rng=self.rng)
        upper_triangle = sparse.triu(samples, k=1) != 0
        return sparse.csr_array(upper_triangle + upper_triangle.T)


def _find_disconnected_component(neighbours: list[set[int]], first: int, second: int) -> list[int]:
    """Return the component of `first` or `second` if no path joins them, and otherwise [].

    The bidirectional search expands the smaller side, so it costs about the smaller component.
    """
    visited, frontiers = ({first}, {second}), [{first}, {second}]
    while True:
        side = int(len(visited[1]) < len(visited[0]))
        reached = set().union(*(neighbours[user] for user in frontiers[side]))
        frontiers[side] = reached - visited[side]
        if not frontiers[side]:
            return sorted(visited[side])
        if not frontiers[side].isdisjoint(visited[1 - side]):
            return []
        visited[side].update(frontiers[side])
