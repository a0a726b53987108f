"""The records of one step, with one row for each user served, or for each slate position."""

from typing import NamedTuple

from social_rec_env.utils.arrays import Array

UNEXAMINED = -1
"""In `Feedback.positions`, marks a repeated item or a position after a cascade's click."""


class Request(NamedTuple):
    """The users to serve in one step, and the items to select from.

    Attributes:
        users: The (k,) user indices.
        candidates: The (k, c) item indices offered to them, or None for the whole catalog.
    """

    users: Array
    candidates: Array | None = None


class Feedback(NamedTuple):
    """Responses to recommended items. A user may appear in any number of rows.

    Read the fields by name. Unpacking by position breaks when a field is added.

    Attributes:
        users: The (k,) user indices.
        vectors: The (k, d) vectors of the recommended items.
        values: The (k,) ratings or clicks.
        items: The (k,) item indices in a finite catalog, or None.
        noise_std: The (k,) noise standard deviations, or None for the briefing's `noise_std`.
        positions: The (k,) positions of the items in their slates, from 0, or None without slates.
            An env's `outcome.feedback` has a row for every position, so it may hold `UNEXAMINED`.
    """

    users: Array
    vectors: Array
    values: Array
    items: Array | None = None
    noise_std: Array | None = None
    positions: Array | None = None
