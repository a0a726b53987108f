"""SCLUB (Li, Chen, Li and Leung, IJCAI 2019)."""

import math
from typing import ClassVar, override

import numpy as np

from social_rec_agents.base import SearchSpace
from social_rec_agents.baselines.clustered_ridge import ClusteredRidgeUCB, compute_confidence_radius
from social_rec_agents.feedback_rows import iterate_slates
from social_rec_env.interfaces import Briefing, Feedback
from social_rec_env.utils.arrays import Array
from social_rec_env.utils.validation import validate_number


class SCLUB(ClusteredRidgeUCB):
    """One LinUCB for each set of users. Sets split off outliers, and merge when they agree.

    Each response is a round, and phase s = 1, 2, ... has 2^s rounds. A phase starts by storing each
    cluster's estimate as its pivot. A cluster is checked once all its users have responded in the
    phase. With F(T) = sqrt((1 + ln(1 + T)) / (1 + T)) after T responses, round t ends as follows.
    The rounds of one slate end together.

    - The served user becomes a new cluster if its estimate is further from its cluster's pivot than
      `estimate_threshold` (F(T_user) + F(T_pivot)), or if its frequency T_user / t differs from
      another member's by more than 2 `frequency_threshold` F(t).
    - Two checked clusters merge if their estimates are closer than `estimate_threshold`
      (F(T_1) + F(T_2)) / 2, and their mean frequencies closer than `frequency_threshold` F(t).

    Args:
        briefing: The env's briefing.
        exploration: The bonus's scale, in response units. Default: 1 for ratings, 0.3 for clicks.
        estimate_threshold: The paper's alpha_theta.
        frequency_threshold: The paper's alpha_p.
        ridge: The L2 penalty of each regression.
        seed: Seeds the tie-breaking.
    """

    search_space: ClassVar[SearchSpace] = {
        "exploration": (0.003, 10.0),
        "estimate_threshold": (0.05, 10.0),
    }

    def __init__(
        self,
        briefing: Briefing,
        *,
        exploration: float | None = None,
        estimate_threshold: float = 1.0,
        frequency_threshold: float = 1.0,
        ridge: float = 1.0,
        seed: int | None = None,
    ) -> None:
        super().__init__(briefing, exploration=exploration, ridge=ridge, seed=seed)
        self.estimate_threshold = validate_number("estimate_threshold", estimate_threshold)
        self.frequency_threshold = validate_number("frequency_threshold", frequency_threshold)

    @override
    def reset(self) -> None:
        super().reset()
        self._cluster_sizes = np.bincount(self.clusters, minlength=self.briefing.n_users)
        self._round_count = self._phase_end = 0
        # Frequencies are compared as response counts, so this is t `frequency_threshold` F(t).
        self._count_threshold = 0.0
        # The smallest count difference that has been the only obstacle to a merge.
        self._min_blocking_difference = math.inf
        self._start_phase()

    @override
    def update_statistics(self, feedback: Feedback) -> None:
        for user, rows in iterate_slates(feedback):
            self._round_count = t = self._round_count + rows.stop - rows.start
            self._count_threshold = t * self.frequency_threshold * compute_confidence_radius(t)
            self._add_responses(user, feedback.vectors[rows], feedback.values[rows])
            cluster = int(self.clusters[user])
            if not self._is_user_checked[user]:
                self._is_user_checked[user] = True
                self._unchecked_counts[cluster] -= 1
            changed_clusters = {cluster}
            if self._cluster_sizes[cluster] > 1 and self._is_outlier(user, cluster):
                changed_clusters.add(self._split_user(user, cluster))
            self._merge_clusters(changed_clusters)
            while t >= self._phase_end:
                self._start_phase()

    def _start_phase(self) -> None:
        """Store the pivots, and mark every user unchecked."""
        self._phase_end = 2 * self._phase_end + 2
        self._pivots = self._cluster_table.estimates.copy()
        self._pivot_radii = self._cluster_table.radii.copy()
        self._is_user_checked = np.zeros(len(self.clusters), bool)
        self._unchecked_counts = self._cluster_sizes.copy()

    def _is_outlier(self, user: int, cluster: int) -> bool:
        """Return whether `user` meets the split condition."""
        table = self._user_table
        distance = np.linalg.norm(table.estimates[user] - self._pivots[cluster])
        if distance > self.estimate_threshold * (table.radii[user] + self._pivot_radii[cluster]):
            return True
        member_counts = table.response_counts[self.clusters == cluster]
        max_difference = np.abs(member_counts - table.response_counts[user]).max()
        return bool(max_difference > 2 * self._count_threshold)

    def _split_user(self, user: int, cluster: int) -> int:
        """Move the checked `user` to the lowest unused cluster index, and return that index."""
        new_cluster = int(self._cluster_sizes.argmin())
        self._move_users([user], new_cluster)
        self._cluster_sizes[cluster] -= 1
        self._cluster_sizes[new_cluster] = 1
        self._pivots[new_cluster] = self._user_table.estimates[user]
        self._pivot_radii[new_cluster] = self._user_table.radii[user]
        return new_cluster

    def _merge_clusters(self, changed_clusters: set[int]) -> None:
        """Merge pairs in lexicographic order until none qualifies. The lower index survives."""
        # The count threshold grows with t, so two unchanged clusters can come to qualify.
        if self._count_threshold > self._min_blocking_difference:
            changed_clusters = set(np.flatnonzero(self._cluster_sizes).tolist())
            self._min_blocking_difference = math.inf
        while pairs := [pair for pair in map(self._find_merge_pair, changed_clusters) if pair]:
            target, source = min(pairs)
            self._move_users(np.flatnonzero(self.clusters == source), target)
            self._cluster_sizes[target] += self._cluster_sizes[source]
            self._cluster_sizes[source] = 0
            changed_clusters = changed_clusters - {source} | {target}

    def _find_merge_pair(self, cluster: int) -> tuple[int, int] | None:
        """Return the first sorted pair that includes `cluster` and meets the merge condition."""
        if self._unchecked_counts[cluster]:
            return None
        table, sizes = self._cluster_table, self._cluster_sizes
        is_partner = (self._unchecked_counts == 0) & (sizes > 0)
        is_partner[cluster] = False
        partners = np.flatnonzero(is_partner)
        differences = table.estimates.take(partners, 0) - table.estimates[cluster]
        radii: Array = table.radii[partners] + table.radii[cluster]
        thresholds = self.estimate_threshold * radii / 2
        partners = partners[np.vecdot(differences, differences) < thresholds**2]
        mean_count = table.response_counts[cluster] / sizes[cluster]
        for partner in partners.tolist():
            difference = abs(table.response_counts[partner] / sizes[partner] - mean_count)
            if difference < self._count_threshold:
                return min(cluster, partner), max(cluster, partner)
            self._min_blocking_difference = min(self._min_blocking_difference, difference)
        return None
