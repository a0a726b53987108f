"""The response model of a task with slates."""

from functools import partial

from social_rec_env.catalogs import FiniteCatalog
from social_rec_env.interfaces import Outcome, Request, Task
from social_rec_env.simulation.click_models import BestSlates, make_click_model, select_largest
from social_rec_env.simulation.response_models import RatingResponseModel
from social_rec_env.utils.arrays import Array
from social_rec_env.worlds.world import World


class SlateResponseModel:
    """Combines a model of the response to one item with the task's click model.

    It implements `ResponseModel`, but the env builds it from the model that `feedback` selects.

    Args:
        item_model: Provides the mean ratings, the noise and the link function.
        world: Provides the finite catalog.
        task: A task with slates.
        num_envs: The length of every array's first axis; None for one env and no such axis.
    """

    def __init__(
        self, item_model: RatingResponseModel, world: World, task: Task, num_envs: int | None
    ) -> None:
        assert isinstance(world.catalog, FiniteCatalog)
        self.item_model, self._items = item_model, world.catalog.items
        self.feedback_kind = item_model.feedback_kind
        self._click_model = make_click_model(task, world.n_users, num_envs)
        self._serves_all_users = task.arrivals is None
        self._cached_searches: dict[int, tuple[bytes, BestSlates]] = {}

    def reset(self, entropies: dict[int, int]) -> None:
        """Reseed the envs whose indices are the keys of `entropies`."""
        self.item_model.reset(entropies)
        self._click_model.reset(entropies)

    def sample_outcome(
        self, profiles: Array, request: Request, vectors: Array, items: Array | None
    ) -> Outcome:
        """Sample the responses to the k * K `items`, as `ResponseModel.sample_outcome` does."""
        assert items is not None
        model, click_model = self.item_model, self._click_model
        rating_function, slate_size = model.rating_function, click_model.slate_size
        slates = vectors.reshape(*request.users.shape, slate_size, -1)
        mean_ratings = rating_function.compute_ratings(profiles[..., None, :], slates)
        if request.candidates is None:
            best_slates = self._search_catalog(request.users, profiles)
            compute_random = partial(
                rating_function.reduce_item_ratings,
                profiles,
                self._items,
                self._compute_random_rewards,
            )
        else:
            ratings = rating_function.compute_offer_ratings(profiles, request.candidates)
            best_slates = self._evaluate_best_ratings(select_largest(ratings, slate_size))
            compute_random = partial(self._compute_random_rewards, ratings)
        responses = model.sample_responses(mean_ratings.reshape(items.shape))
        return click_model.sample_outcome(
            request.users,
            vectors,
            items,
            responses=responses.reshape(mean_ratings.shape),
            expected_responses=model.compute_expected_responses(mean_ratings),
            best_slates=best_slates,
            compute_random_rewards=compute_random,
            profiles=profiles,
        )

    def _search_catalog(self, users: Array, profiles: Array) -> BestSlates:
        """Return the best slates. Stationary profiles of one user or of all are searched once."""
        if users.size > 1 and not self._serves_all_users:
            return self._compute_best_slates(profiles)
        first_user, profile_bytes = users.item(0), profiles.tobytes()
        cached = self._cached_searches.get(first_user)
        if cached is None or cached[0] != profile_bytes:
            cached = profile_bytes, self._compute_best_slates(profiles)
            self._cached_searches[first_user] = cached
        return cached[1]

    def _compute_best_slates(self, profiles: Array) -> BestSlates:
        select_best = partial(select_largest, count=self._click_model.slate_size)
        rating_function = self.item_model.rating_function
        best_ratings = rating_function.reduce_item_ratings(profiles, self._items, select_best)
        return self._evaluate_best_ratings(best_ratings)

    def _evaluate_best_ratings(self, best_ratings: Array) -> BestSlates:
        responses = self.item_model.compute_expected_responses(best_ratings)
        return self._click_model.evaluate_best_slates(responses)

    def _compute_random_rewards(self, offered_ratings: Array) -> Array:
        responses = self.item_model.compute_expected_responses(offered_ratings)
        return self._click_model.compute_random_rewards(responses)
