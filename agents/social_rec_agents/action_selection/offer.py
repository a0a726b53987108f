"""The users to serve at one step, and the items available to each."""

import numpy as np

from social_rec_agents.action_selection.slates import select_slates
from social_rec_agents.beliefs.belief import ALL_USERS, Users
from social_rec_env.catalogs import Catalog, ConvexCatalog, FiniteCatalog, argmax_rows
from social_rec_env.interfaces import Request, Task
from social_rec_env.utils.arrays import Array, iterate_row_slices
from social_rec_env.utils.sampling import sample_distinct


class Offer:
    """A request combined with the catalog, so that one policy serves every task.

    With candidates, an action is (k,) positions among them; otherwise it is the catalog's action.
    With slates of K items it has k * K entries, and each method that returns an action selects
    slates.

    Args:
        request: The k users to serve, and their candidates if the task has any.
        catalog: The env's items.
        serves_all_users: Whether `request` lists all n users in index order.
        task: Provides the slate size and the click model. None selects one item for each user.

    Attributes:
        users: The `users` argument for a belief's methods: (k,) indices, or a slice of all users.
        n_served: The number k of served users.
        candidates: The (k, c) item indices, or None if the whole catalog is available.
        vectors: The candidates' (k, c, d) features, or None likewise.
    """

    def __init__(
        self,
        request: Request,
        catalog: Catalog,
        *,
        serves_all_users: bool,
        task: Task | None = None,
    ) -> None:
        self.request, self.catalog = request, catalog
        self._slate_task = task if task and task.slate_size else None
        self.users: Users = ALL_USERS if serves_all_users else request.users
        self.n_served, self.candidates = len(request.users), request.candidates
        self.vectors: Array | None = None
        if isinstance(catalog, FiniteCatalog) and request.candidates is not None:
            self.vectors = catalog.items.take(request.candidates, 0)

    def select_top(self, scores: Array, rng: np.random.Generator) -> Array:
        """Select the item with the highest score for each row, or with slates the top K.

        The best item goes to the position that is most likely to be examined. With ratings, a
        negative score after the first position is replaced by a repeat, which earns 0.

        Args:
            scores: The users' (k, c) scores of their candidates, or (k, M) of the catalog. The
                array may be overwritten.
            rng: Breaks ties uniformly.

        Returns:
            The action for those users.
        """
        if self._slate_task is None:
            return argmax_rows(scores, rng)
        return select_slates(scores, self._slate_task, rng).ravel()

    def best(self, profiles: Array, rng: np.random.Generator) -> Array:
        """Select the item with the highest mean rating for each served user.

        Args:
            profiles: The served users' (k, d) profiles.
            rng: Breaks ties.

        Returns:
            The action.
        """
        if self.vectors is not None:
            return self.select_top((self.vectors @ profiles[:, :, None])[..., 0], rng)
        if self._slate_task is None:
            return self.catalog.best(profiles, rng)
        assert isinstance(self.catalog, FiniteCatalog)
        items = self.catalog.items
        blocks = iterate_row_slices(len(profiles), len(items))
        return np.concatenate([self.select_top(profiles[rows] @ items.T, rng) for rows in blocks])

    def find_best_vectors(self, profiles: Array, rng: np.random.Generator) -> Array:
        """Find the best items for m sets of profiles at once.

        Args:
            profiles: The (m, k, d) profiles.
            rng: Breaks ties in a finite catalog. Among candidates the first maximum is selected.

        Returns:
            The best items' (m, k, d) vectors.
        """
        if self.vectors is not None:
            positions = (self.vectors @ profiles.transpose(1, 2, 0)).argmax(axis=1).T
            return self.vectors[np.arange(self.n_served), positions]
        rows = profiles.reshape(-1, self.catalog.n_features)
        if isinstance(self.catalog, ConvexCatalog):
            return self.catalog.maximiser(rows).reshape(profiles.shape)
        return self.catalog.vectors(self.catalog.best(rows, rng)).reshape(profiles.shape)

    def sample(self, rng: np.random.Generator) -> Array:
        """Draw a random item, or a slate of distinct random items, for each served user.

        Args:
            rng: The source of randomness.

        Returns:
            The action.
        """
        if (task := self._slate_task) is not None:
            assert isinstance(self.catalog, FiniteCatalog) and task.slate_size is not None
            shape = (self.n_served, task.slate_size)
            return sample_distinct(task.candidates or self.catalog.n_items, rng, shape).ravel()
        if self.candidates is None:
            return self.catalog.sample(self.n_served, rng)
        return rng.integers(self.candidates.shape[1], size=self.n_served)
