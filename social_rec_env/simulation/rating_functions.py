"""Rating functions: the mean rating of an item for a profile, before noise and clicks."""

from collections.abc import Callable
from typing import override

import numpy as np

from social_rec_env.catalogs import Catalog, FiniteCatalog
from social_rec_env.utils.arrays import Array, iterate_row_slices
from social_rec_env.utils.user_function import (
    FunctionLike,
    UserFunction,
    UserFunctionError,
    is_user_function,
    make_read_only_view,
)
from social_rec_env.utils.validation import validate_choice
from social_rec_env.worlds.world import MAX_RATING_SCALE

_MAX_UNBLOCKED_ELEMENTS = 2**18
_INDEPENDENCE_TOLERANCE = 1e-4  # Relative; it admits a function that computes in float32.
_INDEPENDENCE_SAMPLE_SIZE = 4


class RatingFunction:
    """The mean rating <u, v>. A subclass is another function of a profile u and an item v.

    Response models and reference policies compute every mean rating through these methods.
    `profiles` has shape (..., k, d), and its leading axes broadcast with the other arguments'.

    Args:
        catalog: The items.

    Attributes:
        is_linear: Whether the mean rating is <u, v>.
    """

    is_linear = True

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog

    def compute_ratings(self, profiles: Array, vectors: Array) -> Array:
        """Rate one item for each profile.

        Args:
            profiles: Shape (..., d).
            vectors: The item vectors, shape (..., d).

        Returns:
            The mean ratings, in the broadcast shape of the leading axes.
        """
        return np.vecdot(profiles, vectors)

    def compute_item_ratings(self, profiles: Array, vectors: Array) -> Array:
        """Rate the same items for each profile.

        Args:
            profiles: Shape (k, d).
            vectors: The item vectors, shape (m, d).

        Returns:
            The (k, m) mean ratings.
        """
        return profiles @ vectors.T

    def compute_offer_ratings(self, profiles: Array, candidates: Array | None) -> Array:
        """Rate all items on offer in a finite catalog, with temporary arrays of bounded size.

        Args:
            profiles: Shape (..., k, d).
            candidates: The (..., k, c) item indices, or None for the c = M items of the catalog.

        Returns:
            The (..., k, c) mean ratings.
        """
        assert isinstance(self._catalog, FiniteCatalog)
        items = self._catalog.items
        if candidates is None:
            return self.reduce_item_ratings(profiles, items, np.asarray)
        if candidates.size * items.shape[1] <= _MAX_UNBLOCKED_ELEMENTS:
            return self.compute_ratings(profiles[..., None, :], items.take(candidates, 0))
        row_size = candidates[..., 0, :].size * items.shape[1]
        blocks = [
            self.compute_ratings(profiles[..., rows, None, :], items[candidates[..., rows, :]])
            for rows in iterate_row_slices(candidates.shape[-2], row_size)
        ]
        return np.concatenate(blocks, axis=-2)

    def reduce_item_ratings(
        self, profiles: Array, vectors: Array, reduce: Callable[[Array], Array]
    ) -> Array:
        """Reduce each profile's ratings of the same items, without holding all of them at once.

        Args:
            profiles: Shape (..., k, d).
            vectors: The item vectors, shape (m, d).
            reduce: Maps the (rows, m) mean ratings of a block of profiles to shape (rows, ...).

        Returns:
            The results, with the leading axes of `profiles`.
        """
        rows = profiles.reshape(-1, profiles.shape[-1])
        blocks = [
            reduce(self.compute_item_ratings(rows[block], vectors))
            for block in iterate_row_slices(len(rows), len(vectors))
        ]
        return np.concatenate(blocks).reshape(*profiles.shape[:-1], *blocks[0].shape[1:])

    def compute_best_ratings(self, profiles: Array) -> Array:
        """Maximize the mean rating over the catalog.

        Args:
            profiles: Shape (k, d).

        Returns:
            The (k,) highest mean ratings.
        """
        return self._catalog.best_value(profiles)


class _TanhRatingFunction(RatingFunction):
    is_linear = False

    @override
    def compute_ratings(self, profiles: Array, vectors: Array) -> Array:
        return np.tanh(super().compute_ratings(profiles, vectors))

    @override
    def compute_item_ratings(self, profiles: Array, vectors: Array) -> Array:
        return np.tanh(super().compute_item_ratings(profiles, vectors))

    @override
    def compute_best_ratings(self, profiles: Array) -> Array:
        return np.tanh(super().compute_best_ratings(profiles))


class _QuadraticRatingFunction(RatingFunction):
    is_linear = False

    @override
    def compute_ratings(self, profiles: Array, vectors: Array) -> Array:
        return np.square(super().compute_ratings(profiles, vectors))

    @override
    def compute_item_ratings(self, profiles: Array, vectors: Array) -> Array:
        products = super().compute_item_ratings(profiles, vectors)
        return np.square(products, out=products)

    @override
    def compute_best_ratings(self, profiles: Array) -> Array:
        return _maximize_over_catalog(self, self._catalog, profiles)


class _CustomRatingFunction(RatingFunction):
    """Calls a user's `g(profiles (k, d), item_vectors (k, c, d))`, which returns shape (k, c)."""

    is_linear = False

    def __init__(self, catalog: Catalog, function: UserFunction) -> None:
        super().__init__(catalog)
        self._function, self._is_independence_validated = function, False

    @override
    def compute_ratings(self, profiles: Array, vectors: Array) -> Array:
        *shape, d = np.broadcast_shapes(profiles.shape, vectors.shape)
        # A last leading axis along which the profiles are constant is the function's item axis.
        item_count = shape[-1] if profiles.shape[-2:-1] == (1,) else 1
        rows, items = (
            np.broadcast_to(array, (*shape, d)).reshape(-1, item_count, d)
            for array in (profiles, vectors)
        )
        return self._compute_block(rows[:, 0], items).reshape(shape)

    @override
    def compute_item_ratings(self, profiles: Array, vectors: Array) -> Array:
        items = np.broadcast_to(vectors, (len(profiles), *vectors.shape))
        return self._compute_block(profiles, items)

    @override
    def compute_best_ratings(self, profiles: Array) -> Array:
        return _maximize_over_catalog(self, self._catalog, profiles)

    def _compute_block(self, profiles: Array, items: Array) -> Array:
        ratings = self._call_function(profiles, items)
        if not self._is_independence_validated and items.shape[1] > 1:
            self._validate_independence(profiles, items, ratings)
            self._is_independence_validated = True
        return ratings

    def _call_function(self, profiles: Array, items: Array) -> Array:
        arguments = map(make_read_only_view, (profiles, items))
        return self._function.compute_array(items.shape[:2], MAX_RATING_SCALE, *arguments)

    def _validate_independence(self, profiles: Array, items: Array, ratings: Array) -> None:
        """Raise if a rating changes with the batch, since regret would then be meaningless."""
        tolerance = _INDEPENDENCE_TOLERANCE * np.abs(ratings).max()
        for index in range(1, _INDEPENDENCE_SAMPLE_SIZE + 1):
            row, column = -index % len(items), -index % items.shape[1]
            rating = self._call_function(profiles[[row]], items[row, column][None, None]).item()
            if abs(rating - ratings[row, column]) > tolerance:
                raise UserFunctionError(
                    f"{self._function.label} must compute each mean rating from one profile and "
                    f"one item, without randomness, but gave {rating:g} for a pair alone and "
                    f"{ratings[row, column]:g} for the same pair in a batch"
                )


_RATING_FUNCTIONS = {
    "linear": RatingFunction,
    "tanh": _TanhRatingFunction,
    "quadratic": _QuadraticRatingFunction,
}


def make_rating_function(rating_function: FunctionLike, catalog: Catalog) -> RatingFunction:
    """Resolve the env's `rating_function` keyword.

    Returns:
        The function, for the items of `catalog`.

    Raises:
        ValueError: The name is unknown, the function cannot be loaded, or it is not linear and the
            catalog is not finite.
    """
    if is_user_function(rating_function):
        user_function = UserFunction("rating_function", rating_function)
        function, label = _CustomRatingFunction(catalog, user_function), user_function.label
    else:
        name = validate_choice("rating_function", rating_function, _RATING_FUNCTIONS)
        function, label = _RATING_FUNCTIONS[name](catalog), f"rating_function={name!r}"
    if not (function.is_linear or isinstance(catalog, FiniteCatalog)):
        raise ValueError(f"{label} requires a finite catalog, got {catalog!r}")
    return function


def _maximize_over_catalog(function: RatingFunction, catalog: Catalog, profiles: Array) -> Array:
    assert isinstance(catalog, FiniteCatalog)
    return function.reduce_item_ratings(profiles, catalog.items, lambda block: block.max(axis=1))
