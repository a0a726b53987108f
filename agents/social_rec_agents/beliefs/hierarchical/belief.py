"""A hierarchical probit model of clicks."""

import math
from typing import Any, override

import numpy as np

from social_rec_agents.beliefs.belief import ALL_USERS, Belief, Users, sample_gaussians
from social_rec_agents.beliefs.hierarchical.graph_embedding import embed_users
from social_rec_agents.beliefs.hierarchical.prior import make_item_regression, make_user_regression
from social_rec_agents.beliefs.hierarchical.sites import Normal, compute_sites
from social_rec_agents.beliefs.model import BeliefModel
from social_rec_env.catalogs import FiniteCatalog
from social_rec_env.interfaces import Briefing, Feedback
from social_rec_env.utils.arrays import Array

MAX_USER_COVARIATES = 22
"""The constant, 20 modes and the degree. On Last.fm, 35 modes add about 1% to the lift."""

# These bound a refit's time, by reducing the number of user covariates.
MAX_COMMON_UNKNOWNS, MAX_ITEM_COVARIANCE_ELEMENTS = 2_000, 2_500_000

# These bound the memory, at 800 MB of float64. A larger problem raises ValueError.
MAX_FEATURES, MAX_USER_COVARIANCE_ELEMENTS = 256, 100_000_000

REFIT_GROWTH = 0.25
"""A refit is due when the rows have grown by this fraction, so all refits take linear time."""

# A refit also visits every user and item, so it waits for enough rows to amortize that.
MIN_REFIT_ROWS, GROUPS_PER_REFIT_ROW = 20, 32

_ROW = np.dtype(
    [
        ("user", np.intp),
        ("item", np.intp),
        ("click", float),
        ("threshold", float),
        ("noise_std", float),
        ("examination_probability", float),
        ("user_site", float, 2),
        ("item_site", float, 2),
    ]
)


class HierarchicalBelief(Belief):
    """User i's mean rating of item j is <p_i, x_j> + <G' x_j + r_j, z_i>.

    x_j is 1 and the item's standardized features, and z_i is 1 and the user's graph embedding. The
    user term has the personal coefficients p_i. The item term has the matrix G, which holds the
    intercept and the profiles that users share, and the item's own coefficients r_j.

    The posterior is factorized between the two terms, but joint in G and the r_j: otherwise the
    clicks on one popular item would count as independent evidence about its features. A click
    updates its user and its item at once. A periodic refit runs one sweep of expectation
    propagation over all rows, and updates the prior variances.

    Attributes:
        item_row_counts: The number of observed rows of each item.
        uses_graph: Whether z_i has any entry from the graph.
    """

    def __init__(self, briefing: Briefing, model: BeliefModel) -> None:
        n, d = model.shape
        super().__init__(model.catalog, n)
        task = briefing.task
        if task.feedback != "click" or task.candidates is None:
            raise ValueError(
                "with follows_model=False the task must have candidates and clicks, got "
                f"candidates={task.candidates}, feedback={task.feedback!r}"
            )
        assert isinstance(model.catalog, FiniteCatalog)
        _validate_size(n, d)
        self._prior_mean, self._noise_std = model.prior_mean, model.noise_std
        self._task, self._threshold = task, task.click_threshold

        items = model.catalog.items
        self.n_items = len(items)
        self._scales = model.prior_std * _compute_feature_scales(items, briefing.prior_std)
        features = (items - items.mean(axis=0)) * self._scales
        self._item_covariates = np.column_stack([np.ones(self.n_items), features])
        self._user_covariates = _make_user_covariates(briefing, self.n_items)
        self.uses_graph = self._user_covariates.shape[1] > 1
        self.item_row_counts = np.zeros(self.n_items, np.intp)
        self._users = make_user_regression(n, d + 1)
        self._items = make_item_regression(self._item_covariates, self._user_covariates.shape[1])
        self._rows = np.empty(0, _ROW)
        self._pending_rows: list[tuple[Any, ...]] = []
        self._min_refit_rows = max(MIN_REFIT_ROWS, (n + self.n_items) // GROUPS_PER_REFIT_ROW)

    @override
    def mean(self, users: Users = ALL_USERS) -> Array:
        common = self._user_covariates[users] @ self._items.common_mean.T
        return self._prior_mean[users] + (self._users.means[users] + common)[:, 1:] * self._scales

    @override
    def covariances(self, users: Users = ALL_USERS) -> Array:
        covariates = self._user_covariates[users]
        common = np.einsum(
            "na,iajb,nb->nij", covariates, self._items.common_covariance, covariates, optimize=True
        )
        total = self._users.covariances[users] + common
        return total[:, 1:, 1:] * np.outer(self._scales, self._scales)

    @override
    def covariance_times(self, directions: Array, users: Users = ALL_USERS) -> Array:
        return np.matvec(self.covariances(users), directions)

    @override
    def sample(
        self, rng: np.random.Generator, scale: float = 1.0, users: Users = ALL_USERS
    ) -> Array:
        return self.sample_marginals(rng, scale, users)

    @override
    def predict(self, users: Users, vectors: Array, items: Array | None) -> tuple[Array, Array]:
        items = _require_indices(items)
        variances = self.predict_user_variances(users, items)
        variances += self.predict_item_variances(users, items)
        return self.predict_mean_ratings(users, vectors, items), variances

    @override
    def predict_mean_ratings(self, users: Users, vectors: Array, items: Array | None) -> Array:
        items = _require_indices(items)
        return (
            np.matvec(vectors, self._prior_mean[users])
            + np.matvec(self._item_covariates[items], self._users.means[users])
            + np.matvec(self._items.means[items], self._user_covariates[users])
        )

    def predict_user_variances(self, users: Users, items: Array) -> Array:
        """Return the (k, c) posterior variances of k users' personal terms for (k, c) `items`."""
        covariates = self._item_covariates[items]
        return np.vecdot(covariates @ self._users.covariances[users], covariates)

    def predict_item_variances(self, users: Users, items: Array) -> Array:
        """Return the (k, c) posterior variances of the item terms of k users' (k, c) `items`."""
        covariates = self._user_covariates[users][:, None]
        return np.vecdot(np.matvec(self._items.covariances[items], covariates), covariates)

    def get_item_effect_variances(self, items: Array) -> Array:
        """Return the posterior variances of the part of `items`' ratings that all users share."""
        return self._items.covariances[items, 0, 0]

    @override
    def sample_ratings(
        self,
        rng: np.random.Generator,
        scale: float,
        users: Users,
        vectors: Array,
        items: Array | None,
    ) -> Array:
        """Sample with exact marginals. Users who are offered the same item share its draw."""
        items = _require_indices(items)
        errors = np.matvec(
            self._item_covariates[items], sample_gaussians(self._users.covariances[users], rng)
        )
        distinct_items, indices = np.unique(items, return_inverse=True)
        normals = rng.standard_normal(len(distinct_items))[indices]
        errors += np.sqrt(self.predict_item_variances(users, items)) * normals
        return self.predict_mean_ratings(users, vectors, items) + scale * errors

    @override
    def condition(self, feedback: Feedback) -> None:
        self._validate_feedback(feedback)
        users, noise_std = feedback.users, feedback.noise_std
        thresholds = self._threshold - np.vecdot(self._prior_mean[users], feedback.vectors)
        noise_stds = np.full(len(users), self._noise_std if noise_std is None else noise_std)
        probabilities = self._task.get_examination_probabilities(feedback)
        if probabilities is None:
            probabilities = np.ones(len(users))
        items = _require_indices(feedback.items)
        columns = (users, items, feedback.values, thresholds, noise_stds, probabilities)
        for row in zip(*(column.tolist() for column in columns), strict=True):
            self._observe_row(*row)
            if len(self._pending_rows) >= max(self._min_refit_rows, REFIT_GROWTH * len(self._rows)):
                self.refit()

    @override
    def advance(self) -> None:
        """Do nothing: likes are stationary."""

    def refit(self) -> None:
        """Recompute all sites, for the item term and then the user term, and refit both."""
        rows = self._rows = np.concatenate([self._rows, np.array(self._pending_rows, _ROW)])
        self._pending_rows = []
        if len(rows) == 0:
            return
        users, items = rows["user"], rows["item"]
        user_inputs, item_inputs = self._item_covariates[items], self._user_covariates[users]
        likelihood = (
            rows["click"],
            rows["threshold"],
            rows["noise_std"],
            rows["examination_probability"],
        )

        user_marginals = self._users.predict_rows(users, user_inputs)
        user_cavities = user_marginals.compute_cavity(Normal(*rows["user_site"].T))
        item_marginals = self._items.predict_rows(items, item_inputs)
        item_cavities = item_marginals.compute_cavity(Normal(*rows["item_site"].T))
        _, item_sites = self._compute_sites(user_cavities, item_cavities, *likelihood)
        self._items.refit(items, item_inputs, item_sites)

        item_cavities = self._items.predict_rows(items, item_inputs).compute_cavity(item_sites)
        user_sites, _ = self._compute_sites(user_cavities, item_cavities, *likelihood)
        self._users.refit(users, user_inputs, user_sites)
        rows["user_site"], rows["item_site"] = np.transpose(user_sites), np.transpose(item_sites)

    def _observe_row(self, user: int, item: int, *likelihood: Any) -> None:
        """Update one user and one item. `likelihood` holds the four next fields of `_ROW`."""
        user_inputs, item_inputs = self._item_covariates[item], self._user_covariates[user]
        user_site, item_site = self._compute_sites(
            self._users.predict(user, user_inputs),
            self._items.predict(item, item_inputs),
            *likelihood,
        )
        self._users.observe(user, user_inputs, user_site)
        self._items.observe(item, item_inputs, item_site)
        self.item_row_counts[item] += 1
        self._pending_rows.append((user, item, *likelihood, user_site, item_site))

    def _compute_sites(
        self, user_term: Normal, item_term: Normal, *likelihood: Any
    ) -> tuple[Normal, Normal]:
        """Return the sites, without the cost of examination where every row is examined."""
        clicks, thresholds, noise_stds, probabilities = likelihood
        if self._task.examination_probabilities is None:
            probabilities = None
        return compute_sites(user_term, item_term, clicks, thresholds, noise_stds, probabilities)

    def _validate_feedback(self, feedback: Feedback) -> None:
        users, vectors, clicks = feedback.users, feedback.vectors, feedback.values
        items, k = _require_indices(feedback.items), len(users)
        if not items.shape == clicks.shape == (k,) or vectors.shape != (k, len(self._scales)):
            raise ValueError(
                f"feedback from {k} users needs {k} items, vectors and clicks, got shapes "
                f"{items.shape}, {vectors.shape} and {clicks.shape}"
            )
        limits = (("users", users, self.n_users), ("items", items, self.n_items))
        for name, indices, limit in limits:
            for index in indices.tolist():
                if not 0 <= index < limit:
                    raise ValueError(f"feedback.{name} must be in [0, {limit}), got {index}")
        if invalid_values := set(clicks.tolist()) - {0, 1}:
            raise ValueError(f"feedback.values must be clicks, each 0 or 1, got {invalid_values}")


def _compute_feature_scales(items: Array, weights: Array) -> Array:
    """Return factors that equalize the columns' ranges, and give weighted rows mean square 1."""
    # Dividing by the standard deviation would inflate the indicators of rare categories.
    ranges = np.ptp(items, axis=0)
    scales = 1 / np.where(ranges > 0, ranges, np.inf)
    return scales / (np.linalg.norm((items * scales).std(axis=0) * weights) or 1.0)


def _make_user_covariates(briefing: Briefing, n_items: int) -> Array:
    """Return a column of ones, and as much of the graph embedding as the size limits allow."""
    ones = np.ones((briefing.n_users, 1))
    if briefing.influence is None:
        return ones
    max_columns = min(
        MAX_USER_COVARIATES,
        MAX_COMMON_UNKNOWNS // (briefing.n_features + 1),
        math.isqrt(MAX_ITEM_COVARIANCE_ELEMENTS // n_items),
    )
    embedding = embed_users(briefing.influence, max_columns - 1)
    # Centred, so that the coefficient of the constant is the item term of the average user.
    return np.column_stack([ones, embedding - embedding.mean(axis=0)])


def _require_indices(items: Array | None) -> Array:
    if items is None:
        raise ValueError("items is None, but this belief has item effects; pass the items' indices")
    return items


def _validate_size(n_users: int, n_features: int) -> None:
    elements = n_users * (n_features + 1) ** 2
    if n_features > MAX_FEATURES or elements > MAX_USER_COVARIANCE_ELEMENTS:
        raise ValueError(
            f"n_users={n_users:,} with n_features={n_features} exceeds this agent's memory: the "
            f"limits are d = {MAX_FEATURES} and n * (d + 1)^2 = {MAX_USER_COVARIANCE_ELEMENTS:,}; "
            "use fewer features"
        )
