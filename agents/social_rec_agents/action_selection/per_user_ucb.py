"""For each user, the item whose rating has the highest upper confidence bound (UCB)."""

import math
from functools import cached_property

import numpy as np

from social_rec_agents.action_selection.ascent import (
    AscentStage,
    find_optimistic_profiles,
    select_max_ucb,
)
from social_rec_agents.action_selection.offer import Offer
from social_rec_agents.beliefs.belief import Marginals
from social_rec_env.catalogs import Catalog, FiniteCatalog, Polytope
from social_rec_env.utils.arrays import Array, iterate_row_slices
from social_rec_env.utils.parallel import map_blocks

_BLOCK_ELEMENTS = 2**18
_MAX_TABLE_ELEMENTS = 50_000_000
_MIN_SCORES_FOR_FLOAT32 = 5_000_000

# The multi-start search on a ball, a box or a custom convex catalog.
_START_ELEMENTS = 256
_MIN_STARTS, _MAX_STARTS = 4, 16


def compute_bonus_growth(visit_count: float, threshold: float) -> float:
    """Compute the factor by which a bonus grows over a long episode.

    With a constant bonus, some user's bound on the optimal item eventually fails permanently.

    Args:
        visit_count: The number of times that a user is served.
        threshold: The `visit_count` at which the growth starts. It must exceed 1.

    Returns:
        1 up to `threshold`, and sqrt(ln `visit_count` / ln `threshold`) beyond it.
    """
    return math.sqrt(math.log(max(visit_count, threshold), threshold))


class PerUserUCB:
    """Maximize each user's upper confidence bound independently.

    The maximum is exact among candidates, on a finite catalog and on a polytope. On other convex
    catalogs it is a local optimum of alternating maximization.

    Args:
        catalog: The items. A table of a finite catalog is built on first use and cached.
        n_served: The number k of users served at each step.
    """

    def __init__(self, catalog: Catalog, n_served: int) -> None:
        self._catalog, self._n_served = catalog, n_served

    def select_action(
        self,
        offer: Offer,
        belief: Marginals,
        bonus_scale: float,
        rng: np.random.Generator,
        centers: Array | None = None,
    ) -> Array:
        """Select the action.

        Args:
            offer: The users to serve and their items.
            belief: Each user's posterior mean and covariance.
            bonus_scale: The bonus, in posterior standard deviations of a rating.
            rng: Breaks ties, and draws the starts of a search.
            centers: The (k, d) profiles to use instead of the posterior mean.

        Returns:
            The action.
        """
        if offer.vectors is not None:
            means, variances = belief.predict(offer.users, offer.vectors, offer.candidates)
            if centers is not None:
                means += (offer.vectors @ (centers - belief.mean(offer.users))[:, :, None])[..., 0]
            return select_max_ucb(offer, means, variances, bonus_scale, rng)
        if centers is None:
            centers = belief.mean(offer.users)
        if bonus_scale == 0:
            return offer.best(centers, rng)
        return self._search_catalog(offer, belief, centers, bonus_scale, rng)

    @cached_property
    def _scorer(self) -> _CatalogScorer | None:
        # The objective is convex in the item, so on a polytope a vertex is optimal.
        catalog = self._catalog.corners if isinstance(self._catalog, Polytope) else self._catalog
        if isinstance(catalog, FiniteCatalog):
            return _CatalogScorer(catalog, self._n_served)
        return None

    def _search_catalog(
        self,
        offer: Offer,
        belief: Marginals,
        centers: Array,
        bonus_scale: float,
        rng: np.random.Generator,
    ) -> Array:
        catalog, scorer = self._catalog, self._scorer
        row_size = max(catalog.n_features**2, scorer.n_items if scorer else 0)

        def search_rows(rows: slice, rng: np.random.Generator) -> Array:
            """Return item indices if there is a scorer, and optimistic profiles otherwise."""
            users = rows if isinstance(offer.users, slice) else offer.request.users[rows]
            covariances = belief.covariances(users)
            if scorer:
                scores = scorer.score_items(centers[rows], covariances, bonus_scale)
                return offer.select_top(scores, rng)

            def apply_covariances(vectors: Array) -> Array:
                return (vectors.swapaxes(0, 1) @ covariances).swapaxes(0, 1)

            start_count = int(np.clip(_START_ELEMENTS // centers.size, _MIN_STARTS, _MAX_STARTS))
            stages = [
                AscentStage(start_count, max_iterations=4),
                AscentStage(start_count=1, max_iterations=16),
            ]
            return find_optimistic_profiles(
                offer,
                centers[rows],
                apply_covariances,
                bonus_scale,
                rng,
                joint=False,
                stages=stages,
            )

        def search_block(rows: slice) -> Array:
            # A generator for each block makes the result independent of thread scheduling.
            return search_rows(rows, np.random.default_rng([entropy, rows.start]))

        if len(centers) * row_size <= _BLOCK_ELEMENTS:
            optima = search_rows(slice(None), rng)
        else:
            belief.covariances(slice(1))  # Fill the belief's cache before threads race to do so.
            entropy = int(rng.integers(2**63))
            blocks = map_blocks(search_block, len(centers), row_size, _BLOCK_ELEMENTS)
            optima = np.concatenate(blocks)
        if isinstance(catalog, Polytope):
            return catalog.action(catalog.vertices[optima])
        return optima if scorer else catalog.best(optima, rng)


class _CatalogScorer:
    """Compute all variances v' C v in one matrix product, from the items' feature products."""

    def __init__(self, catalog: FiniteCatalog, n_users: int) -> None:
        self.n_items, d = catalog.items.shape
        self._is_large = n_users * self.n_items >= _MIN_SCORES_FOR_FLOAT32
        self._catalog = catalog
        self._upper_rows, self._upper_columns = np.triu_indices(d)
        self._item_slices = list(
            iterate_row_slices(self.n_items, len(self._upper_rows), _MAX_TABLE_ELEMENTS)
        )
        self._tables: dict[np.dtype, tuple[Array, Array | None]] = {}

    def score_items(self, centers: Array, covariances: Array, bonus_scale: float) -> Array:
        """Return the (k, M) upper bounds, divided by a common unit to avoid float32 overflow."""
        is_float32 = self._is_large or covariances.dtype == np.float32
        dtype, d = np.dtype(np.float32 if is_float32 else np.float64), centers.shape[1]
        features, product_table = self._get_tables(dtype)
        upper_indices = self._upper_rows * d + self._upper_columns
        packed = (
            covariances.reshape(len(centers), -1).take(upper_indices, 1).astype(float, copy=False)
        )
        unit = max(np.abs(centers).max(), bonus_scale * np.sqrt(packed.max())) or 1.0
        packed = (packed * (bonus_scale / unit) ** 2).astype(dtype, copy=False)
        if product_table is None:
            scores = np.hstack(
                [
                    packed @ self._multiply_features(features[:, items])
                    for items in self._item_slices
                ]
            )
        else:
            scores = packed @ product_table
        np.sqrt(np.abs(scores, out=scores), out=scores)  # Rounding can make a variance negative.
        scores += (centers / unit).astype(dtype) @ features
        return scores

    def _get_tables(self, dtype: np.dtype) -> tuple[Array, Array | None]:
        """Return the (d, M) normalized features, and their products if those fit in one table."""
        if dtype not in self._tables:
            catalog = self._catalog
            features = np.ascontiguousarray(catalog.items.T / (catalog.radius or 1), dtype)
            is_cached = len(self._item_slices) == 1
            self._tables[dtype] = features, self._multiply_features(features) if is_cached else None
        return self._tables[dtype]

    def _multiply_features(self, features: Array) -> Array:
        """Return the upper triangle of each item's v v', with off-diagonal entries doubled."""
        products: Array = features[self._upper_rows] * features[self._upper_columns]
        products[self._upper_rows != self._upper_columns] *= 2
        return products
