"""The task, which is independent of the world: arrivals, candidates, feedback and slates."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import ArrayLike

from social_rec_env.catalogs import Catalog, FiniteCatalog
from social_rec_env.interfaces.records import UNEXAMINED, Feedback, Request
from social_rec_env.interfaces.slates import find_repeats, label_positions, validate_slate_keywords
from social_rec_env.utils.arrays import Array, make_arrays_read_only, make_read_only
from social_rec_env.utils.validation import (
    validate_array_size,
    validate_choice,
    validate_finite_array,
    validate_indices,
    validate_integer,
    validate_number,
)

FEEDBACK_KINDS = ("rating", "click")
"""The types of response, real or binary. Each response model declares one as `feedback_kind`."""

_MAX_CLICK_THRESHOLD = 1e30  # The bound of a rating in the observation space.


@dataclass(frozen=True, eq=False)
class Task:
    """Which users are served, which items are offered, and the type of their responses.

    The default is the paper's task: at each step, every user rates any one item of the catalog.
    Below, k of the n users are served a step, each with c candidates of d features. Each gets
    K items, where K is 1 unless `slate_size` is set.

    Attributes:
        arrivals: k, or None for all users.
        activity: The (n,) arrival probabilities, or None for uniform ones. The constructor takes
            any non-negative weights, and normalizes them.
        candidates: c, or None for the whole catalog.
        feedback: "rating" for a real response, or "click" for 0 or 1. It does not name the model
            that generates them; `social_rec_env.simulation` describes how to add one.
        click_threshold: The value that a noisy rating must exceed to be a click.
        slate_size: K, or None for one item. Actions and responses have k * K entries, user by user.
        click_model: Which positions of a slate are examined: all ("independent"), those up to the
            first click ("cascade"), or each with its own probability ("position").
        examination_probabilities: The (K,) probabilities of "position", by default 1 / rank, and
            None for the other click models.

    Raises:
        ValueError: A field is invalid, or has no effect given the others.
    """

    arrivals: int | None = None
    activity: Array | None = None
    candidates: int | None = None
    feedback: str = "rating"
    click_threshold: float = 0.0
    slate_size: int | None = None
    click_model: str = "independent"
    examination_probabilities: Any = None

    def __post_init__(self) -> None:
        fields = vars(self)
        for name in ("arrivals", "candidates"):
            if fields[name] is not None:
                fields[name] = validate_integer(name, fields[name])
        validate_choice("feedback", self.feedback, FEEDBACK_KINDS)
        fields["click_threshold"] = validate_number(
            "click_threshold", self.click_threshold, -_MAX_CLICK_THRESHOLD, _MAX_CLICK_THRESHOLD
        )
        if self.click_threshold and self.feedback != "click":
            raise ValueError(
                f"click_threshold={self.click_threshold:g} requires feedback='click', "
                f"got feedback={self.feedback!r}"
            )
        if self.activity is not None:
            fields["activity"] = _normalize_activity(self.activity, self.arrivals)
        fields["slate_size"], fields["examination_probabilities"] = validate_slate_keywords(
            self.slate_size, self.click_model, self.examination_probabilities, self.feedback
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(make_arrays_read_only(state))

    @property
    def has_requests(self) -> bool:
        """Whether an observation is a dict that also holds the next step's request."""
        return self.arrivals is not None or self.candidates is not None

    def count_served_users(self, n_users: int) -> int:
        """Count the users who are served at each step.

        Args:
            n_users: n.

        Returns:
            k, which is `arrivals` if that is set, and otherwise n.
        """
        return self.arrivals or n_users

    def count_responses(self, n_users: int) -> int:
        """Count the items that are recommended at each step, each of which has one response.

        Args:
            n_users: n.

        Returns:
            k * K.
        """
        return self.count_served_users(n_users) * (self.slate_size or 1)

    def validate_sizes(self, n_users: int, catalog: Catalog) -> None:
        """Validate the task against a population and a catalog.

        Args:
            n_users: n.
            catalog: The items.

        Raises:
            ValueError: `arrivals` or `activity` does not fit `n_users`, or `candidates` or
                `slate_size` does not fit `catalog` or the array size limit.
        """
        served_count = self.count_served_users(n_users)
        if served_count > n_users:
            raise ValueError(f"arrivals must be at most n_users={n_users}, got {self.arrivals}")
        if self.activity is not None and len(self.activity) != n_users:
            raise ValueError(f"activity must have shape ({n_users},), got {self.activity.shape}")
        if self.slate_size is not None:
            self._validate_slate_size(self.slate_size, served_count, catalog)
        if self.candidates is None:
            return
        if not isinstance(catalog, FiniteCatalog):
            raise ValueError(
                f"candidates={self.candidates} requires a finite catalog, got {catalog!r}"
            )
        if self.candidates > catalog.n_items:
            raise ValueError(
                f"candidates must be at most the catalog's n_items={catalog.n_items}, "
                f"got {self.candidates}"
            )
        validate_array_size("a step's candidates", served_count * self.candidates)

    def make_action_space(self, n_users: int, catalog: Catalog) -> Space[Any]:
        """Build the space of actions.

        Args:
            n_users: n.
            catalog: The items.

        Returns:
            A new space of k * K items of `catalog`, or with `candidates` of positions in [0, c).
        """
        item_count = self.count_responses(n_users)
        if self.candidates is None:
            return catalog.action_space(item_count)
        return spaces.MultiDiscrete(np.full(item_count, self.candidates))

    def request(self, observation: Any, n_users: int) -> Request:
        """Parse the next step's request from an observation.

        Args:
            observation: From `env.reset` or `env.step`. It is ignored unless `has_requests`.
            n_users: n.

        Returns:
            Copies of the (k,) users and of the (k, c) candidates, if the task has any.

        Raises:
            ValueError: A key is missing, or its value has the wrong dtype, shape or range.
        """
        if not self.has_requests:
            return Request(np.arange(n_users))
        k = self.count_served_users(n_users)
        users = _parse_indices(observation, "users", (k,), n_users)
        if self.candidates is None:
            return Request(users)
        candidates = _parse_indices(observation, "candidates", (k, self.candidates), np.inf)
        return Request(users, candidates)

    def ratings(self, observation: Any) -> Array:
        """Parse the last step's responses from an observation.

        Args:
            observation: From `env.step`.

        Returns:
            A read-only float64 copy of the (k * K,) ratings or clicks.

        Raises:
            ValueError: The responses are missing, not finite or of the wrong shape, or a click is
                neither 0 nor 1.
        """
        ratings = _get_entry(observation, "ratings") if self.has_requests else observation
        ratings = validate_finite_array("ratings", ratings)
        count = (self.arrivals or 0) * (self.slate_size or 1)
        if ratings.ndim != 1 or len(ratings) != (count or len(ratings)):
            length = count or (f"n_users * {self.slate_size}" if self.slate_size else "n_users")
            raise ValueError(f"ratings must have shape ({length},), got {ratings.shape}")
        if self.feedback == "click" and np.count_nonzero(ratings * (1 - ratings)):
            invalid = ratings[(ratings != 0) & (ratings != 1)]
            raise ValueError(f"ratings must be 0 or 1 with feedback='click', got {invalid[0]:g}")
        return ratings

    def chosen(
        self, action: ArrayLike, request: Request, catalog: Catalog
    ) -> tuple[Array, Array | None]:
        """Validate an action, and decode it into items.

        Args:
            action: An element of the action space.
            request: The request that `action` answers.
            catalog: The items.

        Returns:
            The (k * K, d) item vectors, and their (k * K,) indices or, on a convex catalog, None.

        Raises:
            ValueError: `action` has the wrong dtype, shape or range.
        """
        k = len(request.users)
        if not isinstance(catalog, FiniteCatalog):
            return _validate_row_count(catalog.vectors(action), k, action), None
        if self.slate_size is not None:
            items = _decode_slates(action, request, catalog.n_items, self.slate_size)
        elif request.candidates is None:
            items = validate_indices("item index", action, catalog.n_items)
            _validate_row_count(items, k, action)
        else:
            positions = validate_indices("position", action, request.candidates.shape[1])
            items = request.candidates[np.arange(k), _validate_row_count(positions, k, action)]
        return catalog.items.take(items, 0), items

    def make_feedback(
        self, action: ArrayLike, ratings: Array, request: Request, catalog: Catalog
    ) -> Feedback:
        """Combine a step's request, action and responses into rows.

        Args:
            action: An element of the action space.
            ratings: The (k * K,) responses to `action`.
            request: The request that `action` answers.
            catalog: The items.

        Returns:
            One row for each of the k users. With slates, one for each position that may have been
            examined, which excludes repeated items and the positions after a cascade's click.

        Raises:
            ValueError: `action` is invalid, or `ratings` has the wrong shape.
        """
        vectors, items = self.chosen(action, request, catalog)
        if ratings.shape != (len(vectors),):
            raise ValueError(f"ratings must have shape {(len(vectors),)}, got {ratings.shape}")
        if self.slate_size is None:
            return Feedback(request.users, vectors, ratings, items)
        assert items is not None
        is_repeat = find_repeats(items.reshape(-1, self.slate_size))
        responses = ratings.reshape(-1, self.slate_size)
        positions = label_positions(responses, is_repeat, self.click_model).ravel()
        users = request.users.repeat(self.slate_size)
        feedback = Feedback(users, vectors, ratings, items, positions=positions)
        return self.select_examined_rows(feedback)

    def select_examined_rows(self, feedback: Feedback) -> Feedback:
        """Drop the rows that are marked `UNEXAMINED`, or whose examination probability is 0.

        Args:
            feedback: Rows with valid `positions`, or with none.

        Returns:
            The rows that carry information.
        """
        if feedback.positions is None:
            return feedback
        is_examined = feedback.positions != UNEXAMINED
        if self.examination_probabilities is not None:
            is_examined &= self.examination_probabilities.take(feedback.positions) > 0
        rows = is_examined.nonzero()[0]
        if len(rows) == len(is_examined):
            return feedback
        return Feedback._make(
            [None if column is None else column.take(rows, 0) for column in feedback]
        )

    def get_examination_probabilities(self, feedback: Feedback) -> Array | None:
        """Look up the probability that each row's position is examined.

        Args:
            feedback: Rows from `make_feedback`.

        Returns:
            One probability for each row, or None if every row is known to have been examined.
        """
        if self.examination_probabilities is None or feedback.positions is None:
            return None
        return self.examination_probabilities.take(feedback.positions)

    def _validate_slate_size(self, slate_size: int, served_count: int, catalog: Catalog) -> None:
        if not isinstance(catalog, FiniteCatalog):
            raise ValueError(f"{slate_size=} requires a finite catalog, got {catalog!r}")
        if slate_size > (limit := self.candidates or catalog.n_items):
            name = "candidates" if self.candidates else "the catalog's n_items"
            raise ValueError(f"slate_size must be at most {name}={limit}, got {slate_size}")
        validate_array_size("a step's slates", served_count * slate_size * catalog.n_features)


def _decode_slates(action: ArrayLike, request: Request, n_items: int, slate_size: int) -> Array:
    """Return the (k * K,) item indices of `action`."""
    k, candidates = len(request.users), request.candidates
    if (shape := np.shape(action)) != (k * slate_size,):
        raise ValueError(
            f"action must have shape ({k * slate_size},), which is {slate_size=} items for each of "
            f"{k} users, got {shape}"
        )
    if candidates is None:
        return validate_indices("item index", action, n_items)
    indices = validate_indices("position", action, candidates.shape[1])
    if k > 1:
        indices += np.arange(0, candidates.size, candidates.shape[1]).repeat(slate_size)
    return candidates.take(indices)


def _normalize_activity(activity: ArrayLike, arrivals: int | None) -> Array:
    if arrivals is None:
        raise ValueError(f"activity requires an integer arrivals, got arrivals={arrivals}")
    weights = validate_finite_array("activity", activity)
    if weights.ndim != 1:
        raise ValueError(f"activity must have shape (n_users,), got {weights.shape}")
    if (weights < 0).any():
        raise ValueError(f"activity must be non-negative, got {weights.min():g}")
    weights = weights / (weights.max(initial=0) or 1)  # So that the sum cannot overflow.
    if (active_count := np.count_nonzero(weights)) < arrivals:
        raise ValueError(
            f"activity must have at least arrivals={arrivals} positive weights, got {active_count}"
        )
    return make_read_only(weights / weights.sum())


def _get_entry(observation: Any, key: str) -> Any:
    # Testing for dict first avoids the slower check of the abstract base class.
    if not isinstance(observation, (dict, Mapping)) or key not in observation:
        raise ValueError(
            f"with arrivals or candidates, observation must be a dict with the key {key!r}, got "
            f"{type(observation).__name__}; pass the observation from env.reset or env.step"
        )
    return observation[key]


def _parse_indices(observation: Any, key: str, shape: tuple[int, ...], limit: float) -> Array:
    indices = np.array(_get_entry(observation, key))
    if indices.shape != shape or indices.dtype.kind not in "iu":
        raise ValueError(
            f"observation[{key!r}] must be an integer array of shape {shape}, "
            f"got dtype={indices.dtype}, shape={indices.shape}"
        )
    low, high = indices.item(indices.argmin()), indices.item(indices.argmax())
    if low < 0 or high >= limit:
        raise ValueError(
            f"observation[{key!r}] must be in [0, {limit}), got {low if low < 0 else high}"
        )
    return indices


def _validate_row_count(rows: Array, served_count: int, action: ArrayLike) -> Array:
    if len(rows) != served_count:
        raise ValueError(
            f"action must have one item for each of {served_count} users, got {len(rows)} "
            f"(shape={np.shape(action)})"
        )
    return rows
