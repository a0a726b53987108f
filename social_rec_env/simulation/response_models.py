"""Response models, which turn profiles and recommended items into ratings or clicks.

`help(social_rec_env.simulation)` shows how to add one.
"""

from functools import cached_property, partial
from typing import ClassVar, Protocol, cast, override, runtime_checkable

import numpy as np
lazy from scipy.special import ndtr

from social_rec_env.catalogs import Catalog, FiniteCatalog, Polytope
from social_rec_env.interfaces import Feedback, Outcome, Request, Task
from social_rec_env.simulation.profile_cache import ProfileCache
from social_rec_env.simulation.random_streams import BufferedRandomStream
from social_rec_env.simulation.rating_functions import RatingFunction
from social_rec_env.utils.arrays import Array
from social_rec_env.utils.seeding import Stream
from social_rec_env.utils.validation import validate_choice
from social_rec_env.worlds.world import World

RATING_TOLERANCE = 1e-6
"""The fraction of a rating's scale by which float32 rounding lets an item exceed the optimum."""

_RANDOM_SAMPLE_ITEMS = 4096
_RANDOM_SAMPLE_ELEMENTS = 2**24


@runtime_checkable
class ResponseModel(Protocol):
    """Samples responses, and computes the expected reward of an action, the optimum and Random.

    An env's `feedback` keyword selects the class, by its key in `RESPONSE_MODELS` or directly.

    Args:
        world: The ground truth.
        task: The arrivals, the candidates and `click_threshold`.
        num_envs: The length of every array's first axis; None for one env and no such axis.

    Attributes:
        feedback_kind: The type of the responses, "rating" or "click". It becomes `Task.feedback`.
    """

    feedback_kind: ClassVar[str]

    def __init__(self, world: World, task: Task, num_envs: int | None) -> None: ...

    def reset(self, entropies: dict[int, int]) -> None:
        """Reseed the random streams of some envs.

        Args:
            entropies: The new episode's seed, by env index. A single env has the index 0.
        """
        ...

    def sample_outcome(
        self, profiles: Array, request: Request, vectors: Array, items: Array | None
    ) -> Outcome:
        """Sample one step's responses. On a vector env, arrays have a first axis for the envs.

        Args:
            profiles: The (k, d) profiles of the request's users. Where all envs of a vector env
                have the same profiles, this array may lack their axis.
            request: The users and their candidates.
            vectors: The (k, d) recommended items.
            items: Their (k,) indices in a finite catalog, or None.

        Returns:
            The (k,) float32 responses and their expectations.
        """
        ...


class RatingResponseModel:
    """The response is the rating: the mean rating, by default <u, v>, plus Gaussian noise.

    A subclass whose expected response is a non-decreasing function of the mean rating needs to
    override only `sample_noise`, `compute_responses` and `compute_expected_responses`, or some of
    them. One that overrides `sample_outcome` must get its mean ratings from `rating_function`.

    Args:
        world: Provides the catalog and `noise_std`.
        task: Provides the number of users served a step.
        num_envs: The length of every array's first axis; None for one env and no such axis.

    Attributes:
        noise_std: The world's noise scale.
        rating_function: Computes the mean ratings. The env sets it after construction.
    """

    feedback_kind: ClassVar[str] = "rating"

    def __init__(self, world: World, task: Task, num_envs: int | None = None) -> None:
        self._catalog, self.noise_std = world.catalog, world.noise_std
        self.rating_function = RatingFunction(world.catalog)
        sampler = partial(self.sample_noise, world.noise_std)
        shape = (task.count_responses(world.n_users),)
        self._noise = BufferedRandomStream(sampler, Stream.NOISE, shape, np.float64, num_envs)
        self._cached_profiles: Array | None = None
        self._cached_best_ratings: Array = np.zeros(0)
        self._best_rating_cache = ProfileCache()
        self._is_catalog_exact = type(world.catalog) is FiniteCatalog

    @property
    def is_linear(self) -> bool:
        """Whether the expected response is <u, v>."""
        method = type(self).compute_expected_responses
        is_identity = method is RatingResponseModel.compute_expected_responses
        return is_identity and self.rating_function.is_linear

    def reset(self, entropies: dict[int, int]) -> None:
        """Reseed the noise of some envs.

        Args:
            entropies: The new episode's seed, by env index.
        """
        self._noise.reset(entropies)

    def sample_outcome(
        self, profiles: Array, request: Request, vectors: Array, items: Array | None
    ) -> Outcome:
        """Sample one step's responses. On a vector env, arrays have a first axis for the envs.

        Args:
            profiles: The (k, d) profiles of the request's users.
            request: The users and their candidates.
            vectors: The (k, d) recommended items.
            items: Their (k,) indices in a finite catalog, or None.

        Returns:
            The (k,) float32 responses and their expectations.

        Raises:
            ValueError: The catalog's `best_value` is not finite, or is below an item's rating.
        """
        rating_function = self.rating_function
        mean_ratings = rating_function.compute_ratings(profiles, vectors)
        if request.candidates is None:
            best_ratings = self._compute_best_ratings(profiles)
            if rating_function.is_linear and not self._is_catalog_exact:
                _validate_best_ratings(self._catalog, best_ratings, mean_ratings, profiles)
            compute_random = partial(self._compute_catalog_average, profiles)
        else:
            ratings = rating_function.compute_offer_ratings(profiles, request.candidates)
            best_ratings = np.maximum.reduce(ratings, -1)
            compute_random = partial(self._compute_candidate_average, ratings)
        return Outcome(
            Feedback(request.users, vectors, self.sample_responses(mean_ratings), items),
            self.compute_expected_responses(mean_ratings),
            self.compute_expected_responses(best_ratings),
            compute_random,
            profiles,
        )

    def sample_responses(self, mean_ratings: Array) -> Array:
        """Sample the responses to one step's items, and advance the noise to the next step.

        Args:
            mean_ratings: The (k,) mean ratings, or (k * K,) with slates.

        Returns:
            A float32 array of the same shape.
        """
        responses = self.compute_responses(mean_ratings + self._noise.get_sample())
        self._noise.advance()
        return responses

    @staticmethod
    def sample_noise(scale: float, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        """Sample the noise that is added to the mean ratings.

        Args:
            scale: The world's `noise_std`.
            rng: The generator of one env.
            shape: (steps, responses a step), since several steps are sampled at once.

        Returns:
            An array of `shape`.
        """
        return scale * rng.standard_normal(shape)

    def compute_responses(self, noisy_ratings: Array) -> Array:
        """Convert noisy ratings to responses, elementwise.

        Args:
            noisy_ratings: The mean ratings plus the noise, of any shape.

        Returns:
            A float32 array of the same shape.
        """
        return noisy_ratings.astype(np.float32)

    def compute_expected_responses(self, mean_ratings: Array) -> Array:
        """Compute the expectation of `compute_responses` over the noise, elementwise.

        Args:
            mean_ratings: Values of the rating function, of any shape.

        Returns:
            A float64 array of the same shape.
        """
        return mean_ratings

    @cached_property
    def _mean_item(self) -> Array:
        return self._catalog.average()

    @cached_property
    def _random_items(self) -> Array:
        return list_random_items(self._catalog)

    def _compute_catalog_average(self, profiles: Array) -> Array:
        """Return each profile's expected response to a random item of the catalog."""
        if self.is_linear:
            return profiles @ self._mean_item
        return self.rating_function.reduce_item_ratings(
            profiles,
            self._random_items,
            lambda ratings: self.compute_expected_responses(ratings).mean(axis=1),
        )

    def _compute_candidate_average(self, candidate_ratings: Array) -> Array:
        responses = self.compute_expected_responses(candidate_ratings)
        return np.add.reduce(responses, -1) / responses.shape[-1]

    def _compute_best_ratings(self, profiles: Array) -> Array:
        if (best_ratings := self._best_rating_cache.get_result(profiles)) is not None:
            return best_ratings
        if profiles is not self._cached_profiles:  # Stationary profiles are searched once.
            compute_best_ratings = self.rating_function.compute_best_ratings
            if profiles.ndim == 2:
                best_ratings = compute_best_ratings(profiles)
            else:  # The transition model stores users first, so this order needs no copy.
                rows = profiles.swapaxes(0, 1).reshape(-1, profiles.shape[-1])
                best_ratings = compute_best_ratings(rows).reshape(profiles.shape[1], -1).T
            self._cached_profiles, self._cached_best_ratings = profiles, best_ratings
            self._best_rating_cache.add_result(profiles, best_ratings)
        return self._cached_best_ratings


class ProbitResponseModel(RatingResponseModel):
    """The response is a click: 1 if the noisy rating exceeds a threshold, else 0.

    For another link function, override `sample_noise` and `compute_expected_responses`.

    Args:
        world: Provides the catalog and `noise_std`.
        task: Provides the number of users served a step, and `click_threshold`.
        num_envs: The length of every array's first axis; None for one env and no such axis.

    Attributes:
        threshold: The task's `click_threshold`.
    """

    feedback_kind = "click"

    def __init__(self, world: World, task: Task, num_envs: int | None = None) -> None:
        super().__init__(world, task, num_envs)
        self.threshold = task.click_threshold

    @override
    def compute_responses(self, noisy_ratings: Array) -> Array:
        return (noisy_ratings > self.threshold).astype(np.float32)

    @override
    def compute_expected_responses(self, mean_ratings: Array) -> Array:
        if self.noise_std == 0:
            return (mean_ratings > self.threshold).astype(np.float64)
        return ndtr((mean_ratings - self.threshold) / self.noise_std)


RESPONSE_MODELS: dict[str, type[ResponseModel]] = {
    "rating": RatingResponseModel,
    "click": ProbitResponseModel,
}
"""The registry of response models, by the value of the env's `feedback` keyword."""


def resolve_response_model(feedback: str | type[ResponseModel]) -> type[ResponseModel]:
    """Resolve the env's `feedback` keyword.

    Args:
        feedback: A key of `RESPONSE_MODELS`, or a response model's class.

    Returns:
        The class.

    Raises:
        ValueError: The name is not registered, or the class does not implement `ResponseModel`.
    """
    if not isinstance(feedback, type):
        try:
            feedback = RESPONSE_MODELS[validate_choice("feedback", feedback, RESPONSE_MODELS)]
        except ValueError as error:
            raise ValueError(
                f"{error}; or pass a ResponseModel class, since worker processes do not inherit "
                "additions to RESPONSE_MODELS"
            ) from None
    if not isinstance(cast(object, feedback), ResponseModel):  # A class has the members too.
        raise ValueError(
            "feedback must select a class with the members of ResponseModel (feedback_kind, reset "
            f"and sample_outcome), got {feedback!r}"
        )
    return feedback


def is_elementwise(model_class: type[ResponseModel]) -> bool:
    """Return whether the class's response to an item depends only on that item's mean rating."""
    return model_class.sample_outcome is RatingResponseModel.sample_outcome


def list_random_items(catalog: Catalog) -> Array:
    """Return the items that Random selects from, or a fixed sample of a continuous catalog."""
    if isinstance(catalog, FiniteCatalog):
        return catalog.items
    if isinstance(catalog, Polytope):
        return catalog.vertices
    item_count = min(_RANDOM_SAMPLE_ITEMS, _RANDOM_SAMPLE_ELEMENTS // catalog.n_features)
    return catalog.vectors(catalog.sample(item_count, np.random.default_rng(0)))


def _validate_best_ratings(
    catalog: Catalog, best_ratings: Array, mean_ratings: Array, profiles: Array
) -> None:
    """Raise if the catalog's optimum is wrong, which would understate every agent's regret."""
    gaps = best_ratings - mean_ratings
    if gaps.item(gaps.argmin()) >= 0 and gaps.item(gaps.argmax()) < np.inf:
        return
    tolerance = RATING_TOLERANCE * catalog.radius * np.einsum("...d->...", np.abs(profiles))
    if not np.isfinite(gaps).all():
        fault = f"gives a NaN or an infinity (best_value - rating = {gaps[~np.isfinite(gaps)][0]})"
    elif (gaps < -tolerance).any():
        fault = f"has an item whose rating exceeds best_value by {-gaps.min():.3g}"
    else:
        return
    raise ValueError(
        f"regret cannot be computed: the catalog {type(catalog).__name__} {fault}; "
        "check its maximiser() and project()"
    )
