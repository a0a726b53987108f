"""The error for invalid rows of a log or of a policy."""

import numpy as np

from social_rec_env.utils.arrays import Array

_MAX_LISTED_ROWS = 5


class InvalidRowsError(ValueError):
    """Some rows are invalid. A reader converts `first_row` to its file's line number.

    Args:
        message: The reason, with the rows' indices.
        reason: The reason alone.
        first_row: The index of the first invalid row.
    """

    def __init__(self, message: str, reason: str = "", first_row: int = 0) -> None:
        super().__init__(message)
        self.reason, self.first_row = reason, first_row


def reject_rows(is_invalid: Array, requirement: str, values: Array, offset: int = 0) -> None:
    """Raise if any entry of `is_invalid` is set.

    Args:
        is_invalid: A bool array whose first axis is the rows.
        requirement: What a valid row satisfies.
        values: An array of the same shape, whose first invalid entry the message quotes.
        offset: The index of the first row.

    Raises:
        InvalidRowsError: The message lists the first few invalid rows.
    """
    if not is_invalid.any():
        return
    rows = offset + np.flatnonzero(is_invalid.reshape(len(is_invalid), -1).any(axis=1))
    listed_rows = ", ".join(map(str, rows[:_MAX_LISTED_ROWS]))
    location = f"row{'s' * (len(rows) > 1)} {listed_rows}{', ...' * (len(rows) > _MAX_LISTED_ROWS)}"
    reason = f"{requirement}, got {values[is_invalid][0]}"
    raise InvalidRowsError(f"{reason} ({location})", reason, int(rows[0]))
