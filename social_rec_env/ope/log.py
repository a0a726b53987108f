"""The interaction log: one row for each user served."""

from collections.abc import Mapping
from typing import Any, Self, override

import numpy as np
from numpy.typing import ArrayLike
lazy import pandas as pd

from social_rec_env.catalogs import FiniteCatalog, compute_catalog_digest
from social_rec_env.interfaces import Briefing, Feedback
from social_rec_env.interfaces.records import UNEXAMINED
from social_rec_env.interfaces.slates import CLICK_MODELS, find_repeats, label_positions
from social_rec_env.ope.file_format import LogAttributes, make_frame, write_columns
from social_rec_env.ope.row_errors import reject_rows
from social_rec_env.utils.arrays import Array, iterate_row_slices, make_read_only
from social_rec_env.utils.files import PathLike
from social_rec_env.utils.validation import (
    validate_bool,
    validate_choice,
    validate_index_array,
    validate_integer,
)

_ROW_FIELDS = ("users", "candidates", "actions", "rewards", "propensities")


class InteractionLog:
    """Logged recommendations, with the probabilities that the logging policy gave them.

    `len(log)` is the number of rows, and `log[start:stop]` is a log of some of them. With slates
    of K items, `actions`, `rewards` and `propensities` have shape (rows, K).

    Args:
        users: The (rows,) user indices.
        candidates: The (rows, c) item indices on offer, or None for all c = `n_items` items.
        actions: The (rows,) positions of the recommended items among the candidates, from 0.
        rewards: The (rows,) ratings or clicks.
        propensities: The (rows,) probabilities of the actions, in (0, 1]. In a slate, each is
            conditional on the items at the earlier positions.
        n_items: The size of the catalog. It is required without `candidates` or `briefing`.
        click_model: The slates' click model, by default the briefing's or "independent".
        depends_on_actions: Whether the actions may have changed later rows. If so, the estimators
            reject the log.
        briefing: The env's briefing, from which the reward model is built. It is not saved.
        metadata: JSON values that are saved with the log. "catalog" is the catalog's digest.
        user_ids: The users' names in index order, if the source had any. They are not saved.
        item_ids: The items' names, likewise.

    Raises:
        ValueError: An argument has the wrong shape or range, or `briefing` has another catalog.
    """

    def __init__(
        self,
        *,
        users: ArrayLike,
        candidates: ArrayLike | None = None,
        actions: ArrayLike,
        rewards: ArrayLike,
        propensities: ArrayLike,
        n_items: int | None = None,
        click_model: str | None = None,
        depends_on_actions: bool = False,
        briefing: Briefing | None = None,
        metadata: Mapping[str, Any] | None = None,
        user_ids: tuple[str, ...] | None = None,
        item_ids: tuple[str, ...] | None = None,
    ) -> None:
        self.user_ids, self.item_ids = user_ids, item_ids
        self.briefing, self.metadata = briefing, dict(metadata or {})
        self.depends_on_actions = validate_bool("depends_on_actions", depends_on_actions)
        self.n_items = None if n_items is None else validate_integer("n_items", n_items)
        if briefing is not None:
            self.n_items = self.validate_catalog("briefing", briefing).n_items
            click_model = click_model or briefing.task.click_model
        self.click_model = validate_choice(
            "click_model", click_model or "independent", CLICK_MODELS
        )
        self.users = validate_index_array("users", users, briefing.n_users if briefing else np.inf)
        if self.users.ndim != 1 or len(self.users) == 0:
            raise ValueError(f"users must have shape (rows,) with rows > 0, got {self.users.shape}")
        self.candidates = _validate_candidates(candidates, len(self), self.n_items)
        self.actions = _validate_actions(actions, len(self), self.n_candidates)
        self.rewards = _convert_to_floats("rewards", rewards, self.actions.shape)
        reject_rows(~np.isfinite(self.rewards), "rewards must be finite", self.rewards)
        self.propensities = _convert_to_floats("propensities", propensities, self.actions.shape)
        is_probability = (self.propensities > 0) & (self.propensities <= 1)
        reject_rows(~is_probability, "propensities must be in (0, 1]", self.propensities)

    def __len__(self) -> int:
        return len(self.users)

    def __getitem__(self, rows: slice | Array) -> Self:
        columns = {name: getattr(self, name) for name in _ROW_FIELDS}
        columns = {name: column[rows] for name, column in columns.items() if column is not None}
        # The other entries describe the whole episode.
        metadata = {key: self.metadata[key] for key in self.metadata.keys() & {"catalog"}}
        return type(self)(**vars(self) | columns | {"metadata": metadata})

    @override
    def __repr__(self) -> str:
        slates = f", slate_size={self.slate_size}" if self.slate_size else ""
        return f"InteractionLog(rows={len(self)}, n_candidates={self.n_candidates}{slates})"

    @property
    def n_candidates(self) -> int:
        """The number c of items on offer in each row."""
        return self.get_candidates(slice(0)).shape[1]

    @property
    def slate_size(self) -> int | None:
        """K, or None if each row has a single item."""
        return self.actions.shape[1] if self.actions.ndim == 2 else None

    @property
    def items(self) -> Array:
        """The indices of the recommended items, in the shape of `actions`."""
        if self.candidates is None:
            return self.actions
        items = np.take_along_axis(self.candidates, self.actions.reshape(len(self), -1), axis=1)
        return items.reshape(self.actions.shape)

    @property
    def feedback(self) -> Feedback:
        """The rows for `observe_feedback`. Without a briefing, `vectors` has no columns."""
        users, items, values, positions = self.users, self.items, self.rewards, None
        if self.slate_size:
            positions = label_positions(values, None, self.click_model)
            is_examined = positions != UNEXAMINED
            users = users[is_examined.nonzero()[0]]
            items, values = items[is_examined], values[is_examined]
            positions = positions[is_examined]
        vectors = np.zeros((len(users), 0))
        if self.briefing and isinstance(self.briefing.catalog, FiniteCatalog):
            vectors = self.briefing.catalog.items.take(items, 0)
        return Feedback(users, vectors, values, items, positions=positions)

    def get_candidates(self, rows: slice = slice(None)) -> Array:
        """Return the read-only (k, c) item indices on offer in `rows`, even for a whole catalog."""
        if self.candidates is not None:
            return self.candidates[rows]
        assert self.n_items is not None
        return np.broadcast_to(np.arange(self.n_items), (len(self.users[rows]), self.n_items))

    def validate_catalog(self, name: str, briefing: Briefing) -> FiniteCatalog:
        """Return the catalog of `briefing`, or raise an error about `name` if it is another one."""
        catalog = getattr(briefing, "catalog", briefing)
        if not isinstance(catalog, FiniteCatalog):
            raise ValueError(f"{name} must have a finite catalog, got {catalog!r}")
        if self.n_items not in {None, catalog.n_items}:
            raise ValueError(f"{name} must have n_items={self.n_items}, got {catalog.n_items}")
        digest = compute_catalog_digest(catalog)
        if self.metadata.get("catalog", digest) != digest:
            raise ValueError(
                f"{name} has another catalog than the log (digest {digest:.8}, expected "
                f"{self.metadata['catalog']!s:.8}); use the env's keywords and world_seed from "
                "which the log was collected"
            )
        return catalog

    def to_frame(self) -> pd.DataFrame:
        """Convert the log to a frame, which `read_log` accepts.

        Returns:
            The columns of a saved log. A cell holds an array for candidates or a slate.
        """
        return make_frame(self._get_columns(), self._get_attributes())

    def save(self, path: PathLike) -> None:
        """Write the log atomically, with its format version.

        Args:
            path: A file name that ends in .parquet or .csv.

        Raises:
            ValueError: The extension is another one, or Parquet support is not installed.
        """
        write_columns(path, self._get_columns(), self._get_attributes())

    def to_obp(self) -> dict[str, Any]:
        """Export Open Bandit Pipeline's `bandit_feedback`.

        Returns:
            The dict for its `OffPolicyEvaluation`, or with slates for `SlateOffPolicyEvaluation`.
            An action is a position among the candidates, and the context is the user's index.
        """
        c = self.n_candidates
        feedback = {
            "n_rounds": len(self),
            "context": self.users[:, None].astype(float),
            "action_context": np.arange(c, dtype=float)[:, None],
            "action": self.actions.flatten(),
            "reward": self.rewards.flatten(),
        }
        if (slate_size := self.slate_size) is None:
            return feedback | {"n_actions": c, "position": None, "pscore": self.propensities.copy()}
        prefix_probabilities = self.propensities.cumprod(axis=1)
        return feedback | {
            "n_unique_action": c,
            "slate_id": np.arange(len(self)).repeat(slate_size),
            "position": np.tile(np.arange(slate_size), len(self)),
            "pscore": prefix_probabilities[:, -1].repeat(slate_size),
            "pscore_cascade": prefix_probabilities.ravel(),
        }

    def _get_columns(self) -> dict[str, Array]:
        names = ("user", "candidates", "action", "reward", "propensity")
        columns = zip(names, (getattr(self, field) for field in _ROW_FIELDS), strict=True)
        return {name: column for name, column in columns if column is not None}

    def _get_attributes(self) -> LogAttributes:
        return LogAttributes(self.n_items, self.click_model, self.depends_on_actions, self.metadata)


def _validate_candidates(value: ArrayLike | None, row_count: int, n_items: int | None) -> Any:
    if value is None:
        if n_items is None:
            raise ValueError("a log without candidates requires n_items, got n_items=None")
        return None
    candidates = validate_index_array("candidates", value, n_items or np.inf, is_compact=True)
    if candidates.ndim != 2 or len(candidates) != row_count or candidates.size == 0:
        raise ValueError(f"candidates must have shape ({row_count}, c), got {candidates.shape}")
    _reject_repeats("a row's candidates must be distinct", candidates)
    return candidates


def _validate_actions(value: ArrayLike, row_count: int, candidate_count: int) -> Array:
    actions = np.asarray(value)
    if actions.ndim not in {1, 2} or len(actions) != row_count or actions.size == 0:
        raise ValueError(
            f"actions must have shape ({row_count},) or ({row_count}, K), got {actions.shape}"
        )
    if actions.dtype.kind in "iu":
        requirement = f"actions must be positions in [0, {candidate_count}) among the candidates"
        reject_rows((actions < 0) | (actions >= candidate_count), requirement, actions)
    actions = validate_index_array("actions", value)
    if actions.ndim == 2:
        _reject_repeats("a slate's actions must be distinct", actions)
    return actions


def _reject_repeats(requirement: str, indices: Array) -> None:
    for rows in iterate_row_slices(*indices.shape):
        if (is_repeat := find_repeats(indices[rows])) is not None:
            reject_rows(is_repeat, requirement, indices[rows], rows.start)


def _convert_to_floats(name: str, value: ArrayLike, shape: tuple[int, ...]) -> Array:
    """Return a read-only copy, in which masked entries are NaN."""
    try:
        array = np.ma.array(value, dtype=np.float64, copy=True).filled(np.nan)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of real numbers: {error}") from None
    if array.shape != shape:
        raise ValueError(f"{name} must have the shape {shape} of actions, got {array.shape}")
    return make_read_only(array)
