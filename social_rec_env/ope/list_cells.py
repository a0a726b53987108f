"""Columns whose cells are lists of equal length, such as a row's candidates or a slate."""

import itertools
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
lazy import pandas as pd

from social_rec_env.utils.arrays import Array, iterate_row_slices
lazy from social_rec_env.data.tabular.cells import parse_list_literal
lazy from social_rec_env.data.tabular.table import Table

_BLOCK_ELEMENTS = 2**18
_COLLECTIONS = (list, tuple, np.ndarray)
_NUMPY_SCALAR = re.compile(r"np\.\w+\(([^()]*)\)")  # As in the text of `list(array)`.


def has_lists(table: Table, column: int) -> bool:
    """Return whether a column's first cell is a collection, or text in square brackets."""
    cell = table.frame[column].iloc[0]
    return isinstance(cell, _COLLECTIONS) or str(cell).lstrip().startswith("[")


def expand_lists(table: Table, role_name: str, column: int) -> tuple[Array, Table]:
    """Split a column of lists into their elements.

    Args:
        table: The cells. In text a list is `[1, 2]`, `['a', 'b']`, `1 2`, `1,2`, `1;2` or `1|2`.
        role_name: The column's name in error messages.
        column: The column's index.

    Returns:
        The (rows, m) codes of the elements, and a table with one row for each code. That row has
        the label of the element's first row in `table`, so parsing it reports the right line.

    Raises:
        ValueError: A list is empty or abbreviated, or its length differs from the first one's.
    """
    cells = table.frame[column].to_numpy()
    length = len(_split_cell(cells[0]))
    if length == 0:
        table.raise_row_error(0, f"the {role_name} must be a non-empty list, got {cells[0]!r}")
    codes = np.empty((len(cells), length), np.int32)
    block_elements: list[Array] = []
    first_rows: list[Array] = []
    element_count = 0
    for rows in iterate_row_slices(len(cells), length, _BLOCK_ELEMENTS):
        lists = [_split_cell(cell) for cell in cells[rows]]
        for row, elements in enumerate(lists, rows.start):
            if len(elements) != length:
                message = f"the {role_name} must have {length} entries, as in the first row"
                table.raise_row_error(row, f"{message}, got {len(elements)}")
        block_codes, elements = pd.factorize(_concatenate(lists), use_na_sentinel=False)
        codes[rows] = block_codes.reshape(-1, length) + element_count
        # Codes are assigned in order of appearance.
        first_indices = np.maximum.accumulate(block_codes).searchsorted(np.arange(len(elements)))
        first_rows.append(rows.start + first_indices // length)
        block_elements.append(elements)
        element_count += len(elements)
    labels = table.frame.index[np.concatenate(first_rows)]
    frame = pd.DataFrame({0: np.concatenate(block_elements)}, index=labels)
    element_table = Table(table.origin, frame, None, {}, row_unit=table.row_unit)
    if frame[0].dtype.kind == "O" and (is_ellipsis := (frame[0] == "...").to_numpy()).any():
        message = f"the {role_name} was abbreviated with '...'; write arrays with tolist()"
        element_table.raise_row_error(int(is_ellipsis.argmax()), message)
    return codes, element_table


def _concatenate(lists: list[Sequence[Any] | Array]) -> Array:
    if isinstance(lists[0], np.ndarray):
        return np.concatenate(lists)
    return np.fromiter(itertools.chain.from_iterable(lists), object)


def _split_cell(cell: Any) -> Sequence[Any] | Array:
    if isinstance(cell, _COLLECTIONS):
        return cell
    text = str(cell).strip()
    if "np." in text:
        text = _NUMPY_SCALAR.sub(r"\1", text)
    if ("'" in text or '"' in text) and (elements := parse_list_literal(text)) is not None:
        return elements
    if text.startswith(("[", "(")) and text.endswith(("]", ")")):
        text = text[1:-1]
    for separator in "|;,":
        if separator in text:
            return text.split(separator)
    return text.split()
