"""The subset of the ratings on which the marginal likelihood is evaluated."""

from functools import cached_property

import numpy as np

from social_rec_agents.beliefs.empirical_bayes.grouping import select_user_groups
from social_rec_agents.beliefs.empirical_bayes.likelihood import Moments
from social_rec_agents.beliefs.history import History
from social_rec_agents.beliefs.model import BeliefModel, compute_root_mean_square
from social_rec_env.utils.arrays import Array

MAX_RATINGS_PER_USER = 64
"""Only a user's first ratings are used. Omitting earlier ones would bias the estimates, since the
later items were selected from them."""

MAX_SHARED_RANK = 128
"""The maximum dimension of the shared profile, which bounds the cost of coupling the groups."""

_MIN_RELATIVE_NOISE = 1e-3
_FALLBACK_RELATIVE_SCALE = 1e-3  # Of the prior's rating_std, where the ratings give no scale.

# The number of ratings in a group is 2 n d, within this range.
_GROUP_ROWS_RANGE = (128, 192)

# The number of groups is sqrt(n d / 40), up to 12. A weak signal is detectable only with several
# groups, so there is also one for every 80 elements of a step's item vectors, up to 7.
_UNKNOWNS_PER_SQUARED_GROUP, _MAX_GROUPS = 40, 12
_STEP_ELEMENTS_PER_GROUP, _MAX_GROUPS_FROM_STEP_SIZE = 80, 7

# With dynamics, each rating needs a row of A(t), and each user a trajectory of such rows.
_MAX_MIXING_ELEMENTS, _MIXING_ARRAY_COUNT, _MIN_GROUP_ROWS = 20_000_000, 4, 16
_TRAJECTORY_ELEMENTS, _MIN_USER_LIMIT = 50_000, 128


class Evidence:
    """The first ratings of a few groups of neighbouring users.

    The likelihood correlates different groups only through one shared profile. Their size and
    number grow with the world, so that fitting a model costs less than acting on it.

    Attributes:
        history: The history from which the m rows were selected.
        steps: The (m,) steps of the rows.
        users: Their (m,) users.
        vectors: Their (m, d) item vectors.
        values: Their (m,) ratings.
        groups: The rows of each group. Each user's rows are contiguous and chronological.
        is_complete: Whether each selected user has `MAX_RATINGS_PER_USER` rows.
        rating_scale: The root mean square of the ratings, or 0 if all rows are click sites.
        min_noise_std: The noise floor that keeps the covariance well conditioned.
    """

    def __init__(self, history: History, model: BeliefModel) -> None:
        self.history, self._model = history, model
        indices_by_group, rating_counts = _select_rows(history.collect_users(), model)
        self.steps, feedback = history.collect_rows(np.concatenate(indices_by_group))
        self.users, self.vectors, self.values = feedback.users, feedback.vectors, feedback.values
        sizes = [len(indices) for indices in indices_by_group]
        ends = np.cumsum(sizes).tolist()
        self.groups = [slice(end - size, end) for end, size in zip(ends, sizes, strict=True)]
        self.is_complete = bool((rating_counts[self.users] == MAX_RATINGS_PER_USER).all())
        assert feedback.noise_std is not None
        self._row_noise_stds = feedback.noise_std
        self._has_row_noise = ~np.isnan(feedback.noise_std)
        # The magnitude of a click site is unrelated to the scale of the profiles.
        ratings = self.values[~self._has_row_noise]
        self.rating_scale = compute_root_mean_square(ratings) if len(ratings) else 0.0
        scale = self.rating_scale or _FALLBACK_RELATIVE_SCALE * model.rating_std
        self.min_noise_std = _MIN_RELATIVE_NOISE * scale * model.contrast

    @cached_property
    def item_grams(self) -> list[Array]:
        """For each group, the Gram matrix of its item vectors, scaled by `prior_std`."""
        items = self.vectors * self._model.prior_std
        return [items[rows] @ items[rows].T for rows in self.groups]

    @cached_property
    def shared_items(self) -> Array:
        """The (m, r) scaled item vectors, projected onto the subspace that couples the groups."""
        items = self.vectors * self._model.prior_std
        if len(self.groups) == 1:
            return items[:, :0]
        if items.shape[1] <= MAX_SHARED_RANK:
            return items
        # One subspace iteration from evenly spaced rows approximates the principal subspace.
        initial_rows = np.linspace(0, len(items) - 1, MAX_SHARED_RANK, dtype=int)
        basis, _ = np.linalg.qr(items.T @ (items @ items[initial_rows].T))
        return items @ basis

    @cached_property
    def same_user_pairs(self) -> list[tuple[Array, ...]]:
        """For each group, the index arrays (i, j) of its row pairs with i <= j and one user."""
        users_by_group = [self.users[rows] for rows in self.groups]
        return [np.nonzero(np.triu(users[:, None] == users)) for users in users_by_group]

    def apply_drift(self, moments: Moments) -> Moments:
        """Return `moments`, with the ratings decorrelated by the drift that the history records.

        The groups share only the part of the shared profile that its value at the median time
        explains, which keeps the covariance positive definite.
        """
        if self._drift_correlations is None:
            return moments
        by_group, with_median = self._drift_correlations
        return moments._replace(
            covariances=[a * b for a, b in zip(moments.covariances, by_group, strict=True)],
            shared_loadings=moments.shared_loadings * with_median,
        )

    @cached_property
    def _drift_correlations(self) -> tuple[list[Array], Array] | None:
        times = self.history.compute_drift_times(self.steps)
        if not times.any():
            return None
        by_group = [np.exp(-np.abs(times[rows, None] - times[rows])) for rows in self.groups]
        return by_group, np.exp(-np.abs(times - np.median(times)))

    @property
    def base_noise_std(self) -> float:
        """The model's noise, raised above the floor so that the likelihood has a gradient in it."""
        return max(self._model.noise_std, 2 * self.min_noise_std)

    def compute_noise_variances(self, default_std: float) -> Array:
        """Return the (m,) noise variances, with `default_std` for rows that have no `noise_std`."""
        stds = np.where(self._has_row_noise, self._row_noise_stds, default_std)
        return np.maximum(stds, self.min_noise_std) ** 2


def _select_rows(row_users: Array, model: BeliefModel) -> tuple[list[Array], Array]:
    """Return each group's indices into `row_users`, and the (n,) usable ratings of each user."""
    n, d = model.shape
    max_group_rows = int(np.clip(2 * n * d, *_GROUP_ROWS_RANGE))
    min_groups = np.clip(
        model.n_rows * d // _STEP_ELEMENTS_PER_GROUP, 1, _MAX_GROUPS_FROM_STEP_SIZE
    )
    group_count = int(
        np.clip((n * d / _UNKNOWNS_PER_SQUARED_GROUP) ** 0.5, min_groups, _MAX_GROUPS)
    )
    rating_counts = np.minimum(np.bincount(row_users, minlength=n), MAX_RATINGS_PER_USER)
    max_users, weights = n, None
    if model.dynamics:
        max_rows = _MAX_MIXING_ELEMENTS // n
        max_group_rows = int(np.clip(max_rows, _MIN_GROUP_ROWS, max_group_rows))
        group_count = int(
            np.clip(max_rows // (_MIXING_ARRAY_COUNT * max_group_rows), 1, group_count)
        )
        rating_counts = np.minimum(rating_counts, max_group_rows)
        max_users = max(_MIN_USER_LIMIT, _TRAJECTORY_ELEMENTS // n)
        weights = getattr(model.dynamics.influence, "weights", None)
    groups = select_user_groups(weights, rating_counts, group_count, max_group_rows, max_users)

    indices = np.flatnonzero(np.isin(row_users, np.concatenate(groups)))
    # The stable sort keeps each user's rows in chronological order.
    indices = indices[np.argsort(row_users[indices], kind="stable")]
    indices_by_group = []
    for users in groups:
        starts = np.searchsorted(row_users[indices], users)
        spans = zip(starts, starts + rating_counts[users], strict=True)
        indices_by_group.append(np.concatenate([indices[start:stop] for start, stop in spans]))
    return indices_by_group, rating_counts
