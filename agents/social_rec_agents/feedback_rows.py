"""Validating the rows that `observe_feedback` receives, and splitting them into batches."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from social_rec_env.catalogs import FiniteCatalog
from social_rec_env.interfaces import Briefing, Feedback, Task
from social_rec_env.interfaces.records import UNEXAMINED
from social_rec_env.utils.arrays import Array
from social_rec_env.utils.validation import validate_finite_array, validate_index_array

_VECTOR_TOLERANCE = 1e-6  # Relative. It allows for vectors that were stored in float32.


def validate_feedback(feedback: Feedback, briefing: Briefing) -> Feedback:
    """Validate rows against a briefing.

    Args:
        feedback: k rows. With `items`, its `vectors` may be None or have shape (k, 0).
        briefing: The briefing of the agent that will learn from the rows.

    Returns:
        A copy whose fields are arrays, with the catalog's vectors wherever `items` is given,
        and without the slate positions that were not examined.

    Raises:
        ValueError: A field has the wrong dtype, shape or range, or `vectors` contradicts `items`.
    """
    if not isinstance(feedback, Feedback):
        raise ValueError(
            f"feedback must be a Feedback, such as log.feedback, got {type(feedback).__name__}"
        )
    users = validate_index_array("feedback.users", feedback.users, briefing.n_users)
    if users.ndim != 1:
        raise ValueError(f"feedback.users must have shape (rows,), got {users.shape}")
    values = _validate_real_field("values", feedback.values, users.shape)
    if briefing.task.feedback == "click" and (is_invalid := (values != 0) & (values != 1)).any():
        row = is_invalid.argmax()
        raise ValueError(
            f"feedback.values must be clicks (0 or 1), got {values[row]:g} in row {row}"
        )
    noise_std = feedback.noise_std
    if noise_std is not None:
        noise_std = _validate_real_field("noise_std", noise_std, users.shape)
        if (noise_std < 0).any():
            raise ValueError(f"feedback.noise_std must be >= 0, got {noise_std.min():g}")
    vectors, items = _validate_items(feedback, briefing, len(users))
    positions = _validate_positions(feedback.positions, briefing.task, users.shape)
    feedback = Feedback(users, vectors, values, items, noise_std, positions)
    feedback = briefing.task.select_examined_rows(feedback)
    if briefing.task.click_model == "cascade":
        _validate_cascade(feedback)
    return feedback


def require_items(feedback: Feedback, agent_name: str) -> Array:
    """Return the rows' (k,) item indices, or raise a ValueError if there are none."""
    if feedback.items is None:
        raise ValueError(f"{agent_name} needs the items' indices, got feedback.items=None")
    return feedback.items


def iterate_batches(
    feedback: Feedback, users_per_step: int, initial_count: int
) -> Iterator[tuple[Feedback, int]]:
    """Split rows at the end of each step's worth of them, and wherever a user would repeat.

    The rows of one slate count as one served user, and stay in one batch.

    Args:
        feedback: Valid rows, in chronological order.
        users_per_step: The number of users that one step serves.
        initial_count: The number of users of an incomplete step that earlier rows have served.

    Yields:
        A batch of consecutive rows, and the number of users that its step has served after it.
    """
    start, served_count, batch_users = 0, initial_count, set[int]()
    users = feedback.users.tolist()
    for end in list_slate_bounds(feedback)[1:]:
        batch_users.add(users[end - 1])
        served_count += 1
        if served_count == users_per_step or end == len(users) or users[end] in batch_users:
            yield slice_rows(feedback, slice(start, end)), served_count
            start, served_count = end, served_count % users_per_step
            batch_users.clear()


def list_slate_bounds(feedback: Feedback) -> list[int]:
    """Return each slate's first row, then the row count. Without positions, a row is a slate."""
    if feedback.positions is None:
        return list(range(len(feedback.users) + 1))
    return [0, *(_find_slate_ends(feedback).nonzero()[0] + 1).tolist()]


def iterate_slates(feedback: Feedback) -> Iterator[tuple[int, slice]]:
    """Yield the user and the rows of each slate."""
    for start, end in pairwise(list_slate_bounds(feedback)):
        yield feedback.users.item(start), slice(start, end)


def scale_by_examination(feedback: Feedback, task: Task) -> Feedback:
    """Return rows for a linear regression, in which a click has the mean <u, e v> at probability e.

    Scaled rows have no `items`, since their vectors are not the catalog's.
    """
    probabilities = task.get_examination_probabilities(feedback)
    if probabilities is None:
        return feedback
    return feedback._replace(vectors=probabilities[:, None] * feedback.vectors, items=None)


def slice_rows(feedback: Feedback, rows: slice) -> Feedback:
    """Return a view of some of `feedback`'s rows."""
    columns = feedback._asdict().items()
    return Feedback(**{name: column[rows] for name, column in columns if column is not None})


def _find_slate_ends(feedback: Feedback) -> Array:
    """Return whether each row is the last of its slate. Without positions, every row is."""
    is_last = np.ones(len(feedback.users), bool)
    if feedback.positions is not None:
        users, positions = feedback.users, feedback.positions
        is_last[:-1] = (positions[1:] <= positions[:-1]) | (users[1:] != users[:-1])
    return is_last


def _validate_positions(value: Any, task: Task, shape: tuple[int, ...]) -> Array | None:
    if value is None:
        if task.click_model == "position":
            raise ValueError("click_model='position' requires feedback.positions, got None")
        return None
    if task.slate_size is None:
        raise ValueError("feedback.positions requires a task with slates, got slate_size=None")
    positions = np.array(value)
    if positions.shape != shape:
        raise ValueError(f"feedback.positions must have shape {shape}, got {positions.shape}")
    examined_positions = np.where(positions == UNEXAMINED, 0, positions)
    validate_index_array("feedback.positions", examined_positions, task.slate_size)
    return positions.astype(np.intp)


def _validate_cascade(feedback: Feedback) -> None:
    is_early_click = (feedback.values != 0) & ~_find_slate_ends(feedback)
    if is_early_click.any():
        raise ValueError(
            "with click_model='cascade' the positions after a click are not examined, but a slate "
            f"of user {feedback.users[is_early_click.argmax()]} has rows after its click; remove "
            "them, or pass click_model='cascade' to the log"
        )


def _validate_items(
    feedback: Feedback, briefing: Briefing, row_count: int
) -> tuple[Array, Array | None]:
    """Return the rows' (k, d) vectors and their (k,) indices, if `feedback` has those."""
    catalog, shape = briefing.catalog, (row_count, briefing.n_features)
    has_vectors = np.shape(feedback.vectors) not in {(), (row_count, 0)}
    if feedback.items is None:
        if not has_vectors:
            raise ValueError("feedback must have vectors or items, got neither")
        return _validate_real_field("vectors", feedback.vectors, shape), None
    if not isinstance(catalog, FiniteCatalog):
        raise ValueError(f"feedback.items requires a finite catalog, got {catalog!r}")
    items = validate_index_array("feedback.items", feedback.items, catalog.n_items)
    if items.shape != (row_count,):
        raise ValueError(f"feedback.items must have shape {(row_count,)}, got {items.shape}")
    vectors = catalog.items.take(items, 0)
    if has_vectors:
        input_vectors = _validate_real_field("vectors", feedback.vectors, shape)
        is_equal = np.isclose(input_vectors, vectors, rtol=_VECTOR_TOLERANCE, atol=0).all(axis=1)
        if not is_equal.all():
            row = is_equal.argmin()
            raise ValueError(
                f"feedback.vectors[{row}] differs from the vector of item {items[row]} in the "
                "briefing's catalog; the rows must come from the same world"
            )
    return vectors, items


def _validate_real_field(name: str, value: Any, shape: tuple[int, ...]) -> Array:
    array = validate_finite_array(f"feedback.{name}", value)
    if array.shape != shape:
        raise ValueError(f"feedback.{name} must have shape {shape}, got {array.shape}")
    if not math.isfinite(np.vdot(array, array)):
        raise ValueError(
            f"feedback.{name} must have a finite norm, got magnitude {np.abs(array).max():g}"
        )
    return array
