"""Detection of a text table's separator, title lines and header.

A line is a title or a header only if it cannot be a data row, or if it has standard column names.
An ambiguous line raises `OptionNeeded`.
"""

import csv
import dataclasses
import re
from collections import Counter
from collections.abc import Mapping, Sequence

from social_rec_env.data.tabular.cells import is_boolean, is_number
from social_rec_env.data.tabular.errors import OptionNeeded
from social_rec_env.data.tabular.options import FileOptions
from social_rec_env.data.tabular.roles import Role, is_column_name

_SEPARATORS = ("\t", "::", ";", ",", "|")
# A comma inside a number that another separator delimits, as in "1;2;3,5" and "1 2 3,5".
_DECIMAL_COMMA = re.compile(r"((?:[;|]|\d +)-?\d+),(?=\d+(?:[eE][-+]?\d+)?(?:[;| ]|$))")
_MAX_TITLE_LINES = 20


@dataclasses.dataclass(frozen=True)
class Layout:
    """The position and shape of a text table.

    Attributes:
        column_count: The number of columns.
        body_offset: The number of lines above the data rows.
        title_count: The number of title lines among them.
        column_names: The header, or None.
        has_row_names: Whether the header omits the first column, as R's `write.table` does.
    """

    column_count: int
    body_offset: int
    title_count: int
    column_names: list[str] | None = None
    has_row_names: bool = False


def detect_separator(origin: str, lines: list[str]) -> str:
    """Detect the separator that most lines contain; a tab takes precedence.

    Args:
        origin: The file's name in error messages.
        lines: The first lines of the file.

    Returns:
        The separator, or " " for any whitespace.

    Raises:
        OptionNeeded: Several separators split all lines evenly.
    """
    lines = [re.sub(r'"[^"]*"', "x", line).strip() for line in lines if line.strip()]
    first_line = lines[0] if lines else ""
    # The first quarter may be titles.
    lines = [_DECIMAL_COMMA.sub(r"\1.", line) for line in lines[len(lines) // 4 :]]
    frequent = [sep for sep in _SEPARATORS if 2 * sum(sep in line for line in lines) > len(lines)]
    if "\t" in frequent:
        # In "1 2<tab>3" the space is a separator too.
        first_fields = [line.split("\t")[0].split() for line in lines if "\t" in line]
        is_mixed = all(len(tokens) > 1 and all(map(is_number, tokens)) for tokens in first_fields)
        return " " if is_mixed else "\t"
    consistent = [sep for sep in frequent if len({line.count(sep) for line in lines}) == 1]
    # A header lacks the separator of a list inside the cells, as in "ann,tea|jam".
    in_header = [sep for sep in consistent if first_line.count(sep) == lines[0].count(sep)]
    if in_header and not any(sep in first_line for sep in consistent if sep not in in_header):
        consistent = in_header
    if lines and all(re.fullmatch(r"[^\s,]+ +[^\s,]+ +\d+,\d+", line) for line in lines):
        consistent.append(" ")  # As in "ann bo 0,5".
    if len(consistent) > 1:
        candidates = " or ".join(map(repr, consistent))
        raise OptionNeeded(f"{origin}: the separator could be {candidates}; pass sep=...", "sep")
    return (consistent or frequent or [" "])[0]


def split_line(line: str, separator: str, quotes: bool | None = None) -> list[str]:
    """Return a line's stripped cells, without trailing empty cells."""
    if separator == " ":
        line = line.replace("\t", " ").strip()
    quotechar = None if quotes is False else '"'
    reader = csv.reader([line], delimiter=separator, skipinitialspace=True, quotechar=quotechar)
    cells = [cell.strip() for cell in next(reader)]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def has_standard_names(cells: list[str], roles: Sequence[Role]) -> bool:
    """Return whether at least two cells are known column names, and no cell is a number."""
    name_count = sum(is_column_name(cell, roles) for cell in cells)
    return name_count >= 2 and not any(map(is_number, cells))


class LayoutDetector:
    """Classifies the first lines of a text table. Row indices count its non-empty lines.

    Args:
        origin: The file's name in error messages.
        lines: The first lines, with comments replaced by empty lines.
        separator: A single character; " " means any whitespace.
        roles: The roles whose names a header may have.
        options: The user's layout options.
        comments: The comments by 1-based line number.
    """

    def __init__(
        self,
        origin: str,
        lines: list[str],
        separator: str,
        roles: Sequence[Role],
        options: FileOptions,
        comments: Mapping[int, str],
    ) -> None:
        self._origin, self._lines, self._separator = origin, lines, separator
        self._roles, self._options, self._comments = roles, options, comments
        self._id_column_count = sum(not role.is_numeric for role in roles)
        cells_by_line = [split_line(line, separator, options.quotes) for line in lines]
        self._line_indices = [index for index, cells in enumerate(cells_by_line) if cells]
        self._rows = [cells for cells in cells_by_line if cells]
        if not self._rows:
            raise ValueError(f"{origin} has no rows")
        # The most frequent width; a tie goes to the last row, which is least likely a title.
        width_counts = Counter(len(row) for row in reversed(self._rows) if len(row) > 1)
        self._width = max(width_counts, key=width_counts.__getitem__, default=1)

    def detect_layout(self) -> Layout:
        """Return the layout; raise `OptionNeeded` if a title or the header is ambiguous."""
        title_count = index = self._count_titles()
        cells, header = self._rows[index], self._options.header
        if not (self._is_header(index) if header is None else header):
            return Layout(self._width, self._line_indices[index], title_count)
        if index + 1 == len(self._rows):
            raise ValueError(f"{self._origin} has no rows below the header")
        body_offset = self._line_indices[index] + 1
        if self._has_row_names(index):
            return Layout(self._width, body_offset, title_count, ["", *cells], has_row_names=True)
        # Rows may end in empty cells, unless the separator is whitespace.
        if len(cells) < self._width or (len(cells) > self._width and self._separator == " "):
            raise OptionNeeded(
                f"{self._format_location(index + 1)}: the header has {len(cells)} columns, but the "
                f"rows have {self._width}; to read by position, pass skip={body_offset}",
                "skip",
            )
        return Layout(len(cells), body_offset, title_count, cells)

    def _count_titles(self) -> int:
        leading_rows = self._rows[:_MAX_TITLE_LINES]
        for index, cells in enumerate(leading_rows):
            if len(cells) == self._width and has_standard_names(cells, self._roles):
                if self._has_data_row_above(index):
                    raise self._make_title_error(index - 1)
                return index
        for index, cells in enumerate(leading_rows):
            # Only whitespace splits a title into more cells than the rows have.
            is_wide_row = len(cells) > self._width and self._separator != " "
            is_header = has_standard_names(cells, self._roles) or self._has_row_names(index)
            if len(cells) == self._width or is_wide_row or is_header:
                return index
            # A line with a number, or with several cells but too few, may be a malformed row.
            if any(map(is_number, cells)) or 1 < len(cells) < self._width:
                raise self._make_title_error(index)
        raise self._make_title_error(len(leading_rows) - 1)

    def _has_data_row_above(self, index: int) -> bool:
        """Return whether a full-width line above the row has a number or a recurring cell."""
        cells_below = {cell for row in self._rows[index + 1 :] for cell in row if cell}
        return any(
            is_number(cell) or cell in cells_below
            for row in self._rows[:index]
            if len(row) == self._width
            for cell in row
        )

    def _is_header(self, index: int) -> bool:
        cells, rows_below = self._rows[index], self._rows[index + 1 :]
        cells_below = {cell for row in rows_below if row != cells for cell in row}
        has_recurring_cell = any(cell in cells_below for cell in cells if cell)
        has_number = any(map(is_number, cells))
        has_column_name = any(
            is_column_name(cell, self._roles) and cell not in cells_below for cell in cells
        )
        if has_standard_names(cells, self._roles):
            if not has_recurring_cell:  # "u" and "v" can also be user ids.
                return True
        elif not rows_below:
            return False
        elif self._has_row_names(index) or self._has_unnamed_index(index):
            return True
        elif _is_range(cells):
            if self._is_headerless_edge_list(index):
                return False
            raise self._make_header_error(index, "pandas' header for unnamed columns")
        elif has_column_name and has_number:
            if len(cells) > 2 and _is_range(cells[1:]):  # A named index and unnamed columns.
                return True
            raise self._make_header_error(index, "a header (melt a pivot table first)")
        elif (has_recurring_cell and not has_column_name) or has_number:
            return False
        elif self._has_name_above_values(index):
            return True
        raise self._make_header_error(index, "a header")

    def _is_headerless_edge_list(self, index: int) -> bool:
        """Return whether the row `0 1` is in a format that pandas does not write by default."""
        line_index = self._line_indices[index]
        comments_above = [text for line, text in self._comments.items() if line <= line_index]
        if any(not text.startswith("`") for text in comments_above):
            return True
        ids_below = {cell for row in self._rows[index + 1 :] for cell in row[:2]}
        return self._separator == " " and {"0", "1"} <= ids_below

    def _has_name_above_values(self, index: int) -> bool:
        """Return whether the row has a word in a non-id column of numbers or booleans."""
        cells, rows = self._rows[index], self._rows[index + 1 :]
        return any(
            2 * sum(is_value(row[column]) for row in rows if column < len(row)) > len(rows)
            for column in range(self._id_column_count, len(cells))
            for is_value in (is_number, is_boolean)
            if cells[column] and not is_value(cells[column])
        )

    def _has_row_names(self, index: int) -> bool:
        """Detect R's `write.table`, which quotes row names and omits their column's name."""
        lines = [self._lines[k].lstrip() for k in self._line_indices[index : index + 2]]
        lacks_one_name = len(self._rows[index]) == self._width - 1 > 1
        return lacks_one_name and len(lines) == 2 and all(line.startswith('"') for line in lines)

    def _has_unnamed_index(self, index: int) -> bool:
        """Detect pandas' empty first name, followed by words, a range or the row labels."""
        first_name, *names = self._rows[index]
        row_labels = [row[0] for row in self._rows[index + 1 :]]
        are_names = _is_range(names) or names == row_labels or not any(map(is_number, names))
        return not first_name and len(names) > 1 and are_names

    def _make_header_error(self, index: int, header_kind: str) -> OptionNeeded:
        return OptionNeeded(
            f"{self._format_location(index)}: {self._format_line(index)} could be {header_kind} or "
            "a row; pass header=True or header=False",
            "header",
        )

    def _make_title_error(self, index: int) -> ValueError:
        location, widths = self._format_location(index), {len(row) for row in self._rows[index:]}
        if len(widths) > 2 and all(map(is_number, self._rows[index])):
            return ValueError(
                f"{location}: the rows have {min(widths)} to {max(widths)} columns, as in an "
                "adjacency list; write one pair per row"
            )
        return OptionNeeded(
            f"{location}: {self._format_line(index)} could be a title or a row, and the rows have "
            f"{self._width} columns; correct it, or pass skip={self._line_indices[index] + 1}",
            "skip",
        )

    def _format_location(self, index: int) -> str:
        return f"{self._origin}, line {self._line_indices[index] + 1}"

    def _format_line(self, index: int) -> str:
        return repr(self._lines[self._line_indices[index]][:40])


def _is_range(cells: list[str]) -> bool:
    return cells == [str(index) for index in range(len(cells))]
