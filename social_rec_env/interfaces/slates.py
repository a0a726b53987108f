"""The observable rules of slates: valid keywords, repeated items and examined positions."""

import numpy as np
from numpy.typing import ArrayLike

from social_rec_env.interfaces.records import UNEXAMINED
from social_rec_env.utils.arrays import Array, make_read_only
from social_rec_env.utils.validation import (
    validate_choice,
    validate_finite_array,
    validate_integer,
)

CLICK_MODELS = ("independent", "cascade", "position")

MAX_SLATE_SIZE = 1000
"""The recurrence for Random's cascade reward underflows in float64 at about twice this size."""


def validate_slate_keywords(
    slate_size: int | None, click_model: str, probabilities: ArrayLike | None, feedback: str
) -> tuple[int | None, Array | None]:
    """Return the normalized `slate_size` and `examination_probabilities`, or raise."""
    if slate_size is not None:
        slate_size = validate_integer("slate_size", slate_size, limit=MAX_SLATE_SIZE)
    validate_choice("click_model", click_model, CLICK_MODELS)
    if click_model != "independent" and slate_size is None:
        raise ValueError(f"{click_model=} requires an integer slate_size, got slate_size=None")
    if click_model != "independent" and feedback != "click":
        raise ValueError(f"{click_model=} requires feedback='click', got {feedback=}")
    if click_model != "position":
        if probabilities is not None:
            raise ValueError(
                f"examination_probabilities={probabilities} requires click_model='position', "
                f"got {click_model=}"
            )
        return slate_size, None
    assert slate_size is not None
    if probabilities is None:
        return slate_size, make_read_only(1 / np.arange(1, slate_size + 1))
    probabilities = validate_finite_array("examination_probabilities", probabilities)
    if probabilities.shape != (slate_size,):
        raise ValueError(
            f"examination_probabilities must hold slate_size={slate_size} numbers, "
            f"got {probabilities.tolist()}"
        )
    if probabilities.min() < 0 or probabilities.max() > 1 or not probabilities.any():
        raise ValueError(
            "examination_probabilities must be in [0, 1] and not all 0, "
            f"got {probabilities.tolist()}"
        )
    return slate_size, probabilities


def find_repeats(slates: Array) -> Array | None:
    """Find the positions whose item also has an earlier position in its slate.

    Args:
        slates: The (..., K) item indices.

    Returns:
        A bool array of the same shape, or None if no item repeats.
    """
    if slates.size == slates.shape[-1] and len(set(slates.ravel().tolist())) == slates.size:
        return None  # For one slate, a set takes a quarter of the time of a sort.
    order = slates.argsort(kind="stable").reshape(-1, slates.shape[-1])
    order += np.arange(0, slates.size, slates.shape[-1])[:, None]
    sorted_items = slates.take(order)
    repeat_indices = order[:, 1:][sorted_items[:, 1:] == sorted_items[:, :-1]]
    if len(repeat_indices) == 0:
        return None
    is_repeat = np.zeros(slates.shape, bool)
    is_repeat.put(repeat_indices, True)
    return is_repeat


def label_positions(responses: Array, is_repeat: Array | None, click_model: str) -> Array:
    """Compute `Feedback.positions` from what an agent can observe.

    Args:
        responses: The (..., K) ratings or clicks, which are 0 at repeats.
        is_repeat: The result of `find_repeats`.
        click_model: With "cascade", the positions after a slate's first click are not examined.

    Returns:
        The (..., K) positions, with `UNEXAMINED` where the response carries no information.
    """
    positions = np.empty(responses.shape, np.intp)
    positions[...] = np.arange(responses.shape[-1])
    if click_model == "cascade":
        positions[np.add.accumulate(responses, -1) > responses] = UNEXAMINED
    if is_repeat is not None:
        positions[is_repeat] = UNEXAMINED
    return positions
