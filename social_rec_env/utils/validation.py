"""Validation of user input.

Each validator takes the parameter's name and its value. It returns the normalized value, or raises
a `ValueError` that gives the name, the expectation and the actual value.
"""

import difflib
import math
import numbers
from collections.abc import Iterable
from typing import Any

import numpy as np

from social_rec_env.utils.arrays import Array, make_read_only

MAX_ELEMENTS = 200_000_000
"""The maximum size of any one array of a world: 1.6 GB in float64."""
MAX_USERS = 5_000_000
MAX_FEATURES = 100_000

_INDEX_LIMIT = np.iinfo(np.intp).max


def validate_number(name: str, value: Any, low: float = 0.0, high: float = math.inf) -> float:
    """Return `value` as a float, or raise unless it is a finite number in [`low`, `high`]."""
    is_real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (is_real and math.isfinite(value) and low <= float(value) <= high):
        bounds = f"in [{low:g}, {high:g}]" if high < math.inf else f"of at least {low:g}"
        raise ValueError(f"{name} must be a finite number {bounds}, got {value!r}")
    return float(value)


def validate_integer(name: str, value: Any, low: int = 1, limit: float = math.inf) -> int:
    """Return `value` as an int, or raise unless it is an integer in [`low`, `limit`]."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < low:
        raise ValueError(f"{name} must be an integer of at least {low}, got {value!r}")
    if value > limit:
        raise ValueError(f"{name} is limited to {limit:,}, got {value:,}")
    return int(value)


def validate_bool(name: str, value: Any) -> bool:
    """Return `value`, or raise unless it is a bool: the string "false" would be truthy."""
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, got {value!r}")
    return bool(value)


def validate_choice(name: str, value: Any, choices: Iterable[str]) -> str:
    """Return `value`, or raise unless it is one of `choices`."""
    choices = list(choices)
    if not isinstance(value, str) or value not in choices:
        hint = format_suggestion(str(value), choices)
        raise ValueError(f"unknown {name} {value!r}{hint}; choose from {', '.join(choices)}")
    return value


def format_suggestion(value: str, choices: Iterable[str]) -> str:
    """Return a "did you mean" hint with the closest match to `value`, or "" if none is close."""
    matches = difflib.get_close_matches(value, choices, n=1)
    return f" (did you mean {matches[0]!r}?)" if matches else ""


def validate_finite_array(name: str, value: Any) -> Array:
    """Return a read-only float64 copy of `value`, or raise unless it is real and finite."""
    _reject_masked_entries(name, value)
    try:
        input_array = np.asarray(value)
        if input_array.dtype.kind not in "biufO":
            raise TypeError(f"got dtype {input_array.dtype}")
        array = np.array(input_array, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of real numbers: {error}") from None
    if not np.isfinite(array).all():
        invalid_value = array[~np.isfinite(array)][0]
        raise ValueError(f"{name} must be finite (no NaN or infinity), got {invalid_value}")
    return make_read_only(array)


def validate_indices(index_name: str, action: Any, limit: int) -> Array:
    """Validate an action that holds one index per user.

    Args:
        index_name: What the entries are, for error messages: "item index" or "position".
        action: A non-empty 1-D array of integers, or of floats with integer values.
        limit: The exclusive upper bound of an index.

    Returns:
        A copy of `action` with dtype `intp`.

    Raises:
        ValueError: If the shape is wrong, or an entry is masked or not an integer in [0, `limit`).
    """
    _reject_masked_entries("action", action)
    indices = np.asarray(action)
    if indices.ndim != 1 or indices.size == 0:
        raise ValueError(f"action must hold one {index_name} per user, got shape {indices.shape}")
    if indices.dtype.kind not in "iu":
        if indices.dtype.kind != "f":
            raise ValueError(f"action must hold integers, got dtype {indices.dtype}")
        if (is_invalid := indices != np.floor(indices)).any():
            raise ValueError(
                f"action must hold integers (no NaN or fraction), got {indices[is_invalid][0]}"
            )
    # On short arrays, argmin and argmax take a third of the time of min and max.
    min_index, max_index = indices.item(indices.argmin()), indices.item(indices.argmax())
    if min_index < 0 or max_index >= limit:
        invalid_index = min_index if min_index < 0 else max_index
        raise ValueError(f"action: {index_name} {invalid_index} is out of range [0, {limit})")
    return indices.astype(np.intp)


def validate_index_array(
    name: str, value: Any, limit: float = math.inf, *, is_compact: bool = False
) -> Array:
    """Validate an array of integers in [0, `limit`).

    Args:
        name: The parameter's name.
        value: An array of any shape.
        limit: The exclusive upper bound.
        is_compact: Whether to store the result in int32 if it fits, instead of `intp`.

    Returns:
        A read-only copy.

    Raises:
        ValueError: An entry is masked, not an integer, or out of range.
    """
    _reject_masked_entries(name, value)
    indices = np.asarray(value)
    if indices.size and indices.dtype.kind not in "iu":
        raise ValueError(f"{name} must hold integers, got dtype {indices.dtype}")
    max_index = indices.max(initial=0)
    if indices.min(initial=0) < 0 or max_index >= min(limit, _INDEX_LIMIT):
        index = tuple(np.argwhere((indices < 0) | (indices >= min(limit, _INDEX_LIMIT)))[0])
        location = f" in row {index[0]}" if index else ""
        raise ValueError(f"{name} must be in [0, {limit}), got {indices[index]}{location}")
    is_int32 = is_compact and max_index <= np.iinfo(np.int32).max
    return make_read_only(indices.astype(np.int32 if is_int32 else np.intp))


def validate_matrix(name: str, value: Any) -> Array:
    """Return a read-only float64 copy, or raise unless `value` is finite, 2-D and non-empty."""
    validate_array_size(name, value.size if isinstance(value, np.ndarray) else 0)
    array = validate_finite_array(name, value)
    if array.ndim != 2 or array.size == 0:
        raise ValueError(f"{name} must be a non-empty 2-D array, got shape {array.shape}")
    return array


def validate_per_feature(name: str, value: Any, n_features: int, *, signed: bool = True) -> Array:
    """Return a scalar or per-feature `value` as a read-only array of shape (`n_features`,)."""
    array = validate_finite_array(name, value)
    if array.shape not in {(), (n_features,)}:
        raise ValueError(
            f"{name} must be a scalar or have shape ({n_features},), got shape {array.shape}"
        )
    if not signed and (array < 0).any():
        raise ValueError(f"{name} must not be negative, got {array.min():g}")
    return make_read_only(np.full(n_features, array))


def validate_array_size(name: str, n_elements: float, hint: str = "") -> None:
    """Raise if an array that is about to be allocated exceeds `MAX_ELEMENTS`."""
    if n_elements > MAX_ELEMENTS:
        raise ValueError(
            f"{name} would have {n_elements:,.0f} elements, but the limit is {MAX_ELEMENTS:,}"
            + (f"; {hint}" if hint else "")
        )


def _reject_masked_entries(name: str, value: Any) -> None:
    # `np.asarray` drops a mask, so the masked values would be used as data.
    if type(value) is np.ndarray:
        return
    rows = value if isinstance(value, (list, tuple)) else [value]
    n_masked = sum(np.ma.getmask(row).sum() for row in rows if isinstance(row, np.ma.MaskedArray))
    if n_masked:
        raise ValueError(f"{name} must have no masked entries, got {n_masked}")
