"""`read_log`: saved logs, and users' own tables of logged recommendations."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from social_rec_env.interfaces import Briefing
from social_rec_env.ope.file_format import LogAttributes, read_attributes
from social_rec_env.ope.list_cells import expand_lists, has_lists
from social_rec_env.ope.log import InteractionLog
from social_rec_env.ope.row_errors import InvalidRowsError, reject_rows
from social_rec_env.utils.arrays import Array, iterate_row_slices
from social_rec_env.utils.validation import validate_bool
lazy from social_rec_env.data.readers.ratings import make_rating_roles
lazy from social_rec_env.data.tabular.columns import ColumnAssignment
lazy from social_rec_env.data.tabular.errors import OptionNeeded
lazy from social_rec_env.data.tabular.ids import merge_ids, normalize_id, validate_ids
lazy from social_rec_env.data.tabular.options import FileOptions
lazy from social_rec_env.data.tabular.roles import Role
lazy from social_rec_env.data.tabular.sources import load_table
lazy from social_rec_env.data.tabular.table import Table

_CANDIDATE_NAMES = r"candidates?|candidate(id|item)s"
_REWARD_NAMES = r"rewards?|click(s|ed)?|ratings?"
_PROPENSITY_NAMES = r"propensit(y|ies)|propensityscores?|pscore|(action|logging)?prob(ability)?"
_MAX_INDEX_DIGITS = 18

type CodedIds = tuple[Array, list[str]]


def read_log(
    source: Any,
    *,
    user: str | int | None = None,
    candidates: str | int | None = None,
    action: str | int | None = None,
    item: str | int | None = None,
    reward: str | int | None = None,
    propensity: str | int | None = None,
    n_items: int | None = None,
    click_model: str | None = None,
    briefing: Briefing | None = None,
    user_ids: Iterable[object] | None = None,
    item_ids: Iterable[object] | None = None,
    header: bool | None = None,
    sep: str | None = None,
    skip: int | None = None,
    encoding: str | None = None,
    comments: bool | None = None,
    quotes: bool | None = None,
    exact_ids: bool = False,
) -> InteractionLog:
    """Read a saved log, or any table with one row for each user served.

    Ids that are all non-negative integers are used as indices. Others are numbered in sorted
    order, which `log.user_ids` and `log.item_ids` record. For a slate, the item or
    action, the reward and the propensity are lists in square brackets.

    Args:
        source: A file (text, Parquet or xlsx; optionally compressed) or a pandas frame.
        user: The user column's name or 1-based position.
        candidates: The column with each row's list of item ids. Without one, all items are offered.
        action: The column with the recommended item's position among the candidates, from 0.
        item: The column with the recommended item's id. It takes precedence over `action`.
        reward: The reward column.
        propensity: The column with the logging policy's probability of the recommended item.
        n_items: The size of the catalog, which a table without candidates requires.
        click_model: The slates' click model.
        briefing: The briefing of the env that the log describes, for the reward model.
        user_ids: The user ids in index order, such as a fitted world's `user_ids`.
        item_ids: The item ids in index order. A saved log holds indices, and needs neither.
        header: Whether the first row is a header.
        sep: The separator, or one of "tab", "comma", "semicolon" and "space".
        skip: The number of leading lines to ignore.
        encoding: The text encoding. Default: UTF-8.
        comments: Whether lines that start with # or % are comments.
        quotes: Whether double quotes enclose cells.
        exact_ids: Accept ids that differ only in case, or that look like lists, instead of raising.

    Returns:
        The log.

    Raises:
        OptionNeeded: The table is ambiguous; the message names the option to pass.
        ValueError: A row is invalid, or the file has a later format version.
    """
    user_role, item_role, _ = make_rating_roles(user, item, None)
    roles = [
        user_role,
        item_role,
        Role("action", "actions?", action, is_numeric=True),
        Role("candidates", _CANDIDATE_NAMES, candidates),
        Role("reward", _REWARD_NAMES, reward, is_numeric=True),
        Role("propensity", _PROPENSITY_NAMES, propensity, is_numeric=True),
    ]
    if action is not None and item is None:
        roles.remove(item_role)
    table = load_table(source, roles, FileOptions(header, sep, skip, encoding, comments, quotes))
    saved_attributes = read_attributes(table)
    attributes = saved_attributes or LogAttributes()
    parser = _LogParser(table, roles, exact_ids, is_saved=saved_attributes is not None)
    item_ids = None if item_ids is None else list(item_ids)
    if n_items is None:
        n_items = attributes.n_items if item_ids is None else len(item_ids)
    try:
        (users,) = parser.parse_indices("user", ["user"], user_ids)
        candidate_items, actions = parser.parse_actions(item_ids)
        if saved_attributes is None and action is None:
            parser.validate_actions_are_positions(candidate_items, actions)
        if candidate_items is None and n_items is None and briefing is None:
            raise OptionNeeded(
                f"{table.origin} has no column of candidates; pass candidates=..., or if every "
                "item was on offer, their number as n_items=...",
                "candidates",
                "n_items",
            )
        if briefing is not None:
            parser.validate_ids_are_indices()
        rewards, propensities = parser.parse_numbers("reward"), parser.parse_numbers("propensity")
        return InteractionLog(
            users=users,
            candidates=candidate_items,
            actions=actions,
            rewards=rewards,
            propensities=propensities,
            n_items=n_items,
            click_model=click_model or attributes.click_model,
            depends_on_actions=attributes.depends_on_actions,
            briefing=briefing,
            metadata=attributes.metadata,
            user_ids=parser.ids_by_kind.get("user"),
            item_ids=parser.ids_by_kind.get("item"),
        )
    except InvalidRowsError as error:
        table.raise_row_error(error.first_row, error.reason)


class _LogParser:
    """Parses a log's columns by role, and records in `ids_by_kind` the ids that are not indices."""

    def __init__(
        self, table: Table, roles: Sequence[Role], exact_ids: bool, *, is_saved: bool
    ) -> None:
        self._table, self._is_saved = table, is_saved
        self.ids_by_kind: dict[str, tuple[str, ...]] = {}
        self._exact_ids = validate_bool("exact_ids", exact_ids)
        self._columns = ColumnAssignment(table, roles).indices
        self._numbered_kinds: list[str] = []
        self._action_role = "item" if "item" in self._columns else "action"
        required_roles = ("user", self._action_role, "reward", "propensity")
        if missing := [name for name in required_roles if name not in self._columns]:
            missing = ["item" if name == "action" else name for name in missing]
            raise OptionNeeded(
                f"{table.origin}: cannot identify the {' or the '.join(missing)} among the columns "
                f"({', '.join(table.column_names or ['no header'])}); pass a name or a position "
                f"from 1 as {','.join(f'{name}=...' for name in missing)}",
                *missing,
            )

    def parse_numbers(self, role_name: str) -> Array:
        """Return a role's (rows,) or (rows, K) numbers."""
        table, column = self._table, self._columns[role_name]
        if not has_lists(table, column):
            return table.parse_numbers(role_name, column)
        codes, elements = expand_lists(table, role_name, column)
        return elements.parse_numbers(role_name, 0)[codes]

    def parse_indices(
        self, kind: str, role_names: Sequence[str], known_ids: Iterable[object] | None
    ) -> list[Array]:
        """Return the indices of the roles' ids, which all identify a "user" or all an "item"."""
        columns = [self._parse_ids(name) for name in role_names]
        # Merging the codes of the distinct cells avoids temporary copies of large columns.
        id_codes, ids = merge_ids(*((np.arange(len(ids)), ids) for _, ids in columns))
        if not self._exact_ids:
            validate_ids(self._table.origin, ids)
        if known_ids is not None and not self._is_saved:
            known_ids = self.ids_by_kind[kind] = tuple(map(normalize_id, known_ids))
            index_by_id = {id_: index for index, id_ in enumerate(known_ids)}
            indices = np.array([index_by_id.get(id_, -1) for id_ in ids])
            for (codes, _), merged_codes in zip(columns, id_codes, strict=True):
                is_unknown = (indices[merged_codes] < 0)[codes]
                if is_unknown.any():
                    cells = np.array(ids, object)[merged_codes][codes]
                    reject_rows(is_unknown, f"the {kind} must be in {kind}_ids", cells)
        elif all(map(_is_index, ids)):
            indices = np.array(list(map(int, ids)))
        elif self._is_saved:
            invalid_id = next(id_ for id_ in ids if not _is_index(id_))
            raise ValueError(
                f"{self._table.origin} has a format_version, so each {kind} must be an index, "
                f"got {invalid_id!r}"
            )
        else:
            indices, self.ids_by_kind[kind] = np.arange(len(ids)), ids
            self._numbered_kinds.append(kind)
        indices = indices.astype(np.min_scalar_type(indices.max()))
        return [indices[new][old] for (old, _), new in zip(columns, id_codes, strict=True)]

    def parse_actions(self, item_ids: Iterable[object] | None) -> tuple[Array | None, Array]:
        """Return the (rows, c) candidates, if there are any, and the actions."""
        item_roles = [name for name in ("candidates", "item") if name in self._columns]
        columns = self.parse_indices("item", item_roles, item_ids) if item_roles else []
        candidates = columns[0] if "candidates" in item_roles else None
        if self._action_role == "action":
            actions = self.parse_numbers("action")
            is_invalid = (actions % 1 != 0) | (np.abs(actions) > np.iinfo(np.int32).max)
            reject_rows(is_invalid, "the action must be a position, such as 0", actions)
            return candidates, actions.astype(np.intp)
        items = columns[-1]
        if candidates is None:
            return None, items
        actions = _find_positions(candidates, items)
        if (actions < 0).any():
            codes, ids = self._parse_ids("item")
            cells = np.array(ids, object)[codes]
            reject_rows(actions < 0, "the item must be one of the row's candidates", cells)
        return candidates, actions

    def validate_actions_are_positions(self, candidates: Array | None, actions: Array) -> None:
        """Raise `OptionNeeded` if the action column could hold item ids instead."""
        if self._action_role == "item" or candidates is None or "item" in self.ids_by_kind:
            return
        positions = _find_positions(candidates, actions)
        if (positions >= 0).all() and (positions != actions).any():
            column_number = self._columns["action"] + 1
            raise OptionNeeded(
                f"{self._table.origin}: every action is also the id of one of its row's "
                f"candidates; pass item={column_number} for ids, or action={column_number} for "
                "positions",
                "item",
                "action",
            )

    def validate_ids_are_indices(self) -> None:
        """Raise `OptionNeeded` if ids were numbered here, and so may not match a briefing's."""
        if options := [f"{kind}_ids" for kind in self._numbered_kinds]:
            raise OptionNeeded(
                f"{self._table.origin} has ids that are not indices, so matching them with the "
                f"briefing requires {' and '.join(f'{option}=...' for option in options)}",
                *options,
            )

    def _parse_ids(self, role_name: str) -> CodedIds:
        table, column = self._table, self._columns[role_name]
        if role_name != "candidates" and not has_lists(table, column):
            return table.parse_ids(role_name, column)
        codes, elements = expand_lists(table, role_name, column)
        element_codes, ids = elements.parse_ids(role_name.removesuffix("s"), 0)
        for rows in iterate_row_slices(*codes.shape):  # In place, since `codes` may be large.
            codes[rows] = element_codes[codes[rows]]
        return codes, ids


def _is_index(id_: str) -> bool:
    return id_.isdecimal() and len(id_) <= _MAX_INDEX_DIGITS and str(int(id_)) == id_


def _find_positions(candidates: Array, items: Array) -> Array:
    """Return the position of each of `items` among its row's candidates, or -1."""
    slates = items.reshape(len(items), -1)
    positions = np.empty(slates.shape, np.intp)
    for rows in iterate_row_slices(len(items), slates.shape[1] * candidates.shape[1]):
        is_match = slates[rows, :, None] == candidates[rows, None]
        positions[rows] = np.where(is_match.any(axis=2), is_match.argmax(axis=2), -1)
    return positions.reshape(items.shape)
