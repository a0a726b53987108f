"""Parsing of delimited text into a `Table`."""

import csv
import dataclasses
import io
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from social_rec_env.data.tabular.comments import (
    parse_comment_header,
    strip_comments,
    validate_comments,
)
from social_rec_env.data.tabular.errors import OptionNeeded
from social_rec_env.data.tabular.konect import parse_konect_header
from social_rec_env.data.tabular.layout import Layout, LayoutDetector, detect_separator, split_line
from social_rec_env.data.tabular.options import FileOptions
from social_rec_env.data.tabular.roles import Role
from social_rec_env.data.tabular.table import Table
from social_rec_env.utils.arrays import Array

_SAMPLE_LINE_COUNT = 1000
_SUBSTITUTE_SEPARATOR = "\x01"  # The C parsers accept only single-byte separators.
_QUOTES_HINT = "if quotes are literal characters, pass quotes=False"


def parse_table(origin: str, text: str, roles: Sequence[Role], options: FileOptions) -> Table:
    """Parse delimited text, and classify each of its lines.

    Args:
        origin: The file's name in error messages.
        text: The file's text, with LF line endings.
        roles: The roles whose names a header may have.
        options: The user's layout options.

    Returns:
        The table, indexed by line number.

    Raises:
        OptionNeeded: The separator, a title, the header, a comment or a quote is ambiguous.
        ValueError: There are no rows, or a row is malformed.
    """
    line_count = text.count("\n") + (not text.endswith("\n"))
    if options.skip is None and (excel_declaration := re.match(r"sep=(.)\n", text)):
        options = dataclasses.replace(options, sep=options.sep or excel_declaration[1], skip=1)
    skipped_count = options.skip or 0
    text = _clear_leading_lines(text, skipped_count)
    comments: dict[int, str] = {}
    if options.comments is not False:
        text, comments = strip_comments(text, options.quotes)
    separator = options.sep or detect_separator(origin, _sample_lines(text))
    if options.sep is None and separator == "\t" and parse_konect_header(comments.values()):
        separator = " "  # KONECT separates fields by any whitespace.
    if len(separator.encode()) > 1:
        text = text.replace(separator, _SUBSTITUTE_SEPARATOR)
        comments = {
            line: comment.replace(separator, _SUBSTITUTE_SEPARATOR)
            for line, comment in comments.items()
        }
        separator = _SUBSTITUTE_SEPARATOR
    try:
        detector = LayoutDetector(origin, _sample_lines(text), separator, roles, options, comments)
        layout = detector.detect_layout()
    except csv.Error as error:
        raise ValueError(f"{origin}: {error}") from None
    leading_lines = [line for line in comments if line <= layout.body_offset]
    leading_comments, names = [comments[line] for line in leading_lines], layout.column_names
    if names is None and options.header is None and leading_comments:
        names = parse_comment_header(leading_comments[-1], separator, layout.column_count, roles)
        if names:
            del comments[leading_lines.pop()]
    if options.comments is None:
        validate_comments(origin, comments, separator, layout.column_count)

    frame, continuation_count = _BodyParser(origin, text, separator, layout, options).parse_rows()
    line_counts = {
        "rows": len(frame),
        "header line": int(names is not None),
        "comment lines": len(leading_lines),
        "comment lines among the rows": len(comments) - len(leading_lines),
        "title lines": layout.title_count,
        "skipped lines": skipped_count,
        "lines that continue a quoted cell": continuation_count,
    }
    line_counts["blank lines"] = line_count - sum(line_counts.values())
    nonzero_counts = {kind: count for kind, count in line_counts.items() if count}
    table = Table(origin, frame, names, nonzero_counts, leading_comments, separator=separator)
    _validate_header(table, layout)
    return table


def _clear_leading_lines(text: str, line_count: int) -> str:
    """Replace the first lines with empty lines, which preserves the line numbers."""
    parts = text.split("\n", line_count)
    return "\n" * line_count + parts[-1] if len(parts) > line_count else ""


def _sample_lines(text: str) -> list[str]:
    line_count = _SAMPLE_LINE_COUNT + len(text) - len(text.lstrip("\n"))
    return text.split("\n", line_count)[:line_count]


def _validate_header(table: Table, layout: Layout) -> None:
    if layout.has_row_names and table.frame[0].duplicated().any():
        raise OptionNeeded(
            f"{table.origin}: the header has one column fewer than the rows, but column 1 has "
            "duplicates and cannot be row names; to read by position, "
            f"pass skip={layout.body_offset}",
            "skip",
        )
    names = layout.column_names
    if names and not all(map(str.isdecimal, names)):  # A data row can equal the header 0,1.
        is_header = np.logical_and.reduce([table.frame[k] == name for k, name in enumerate(names)])
        if is_header.any():
            table.raise_row_error(int(is_header.argmax()), f"the header {names} is repeated")


class _BodyParser:
    """Parses the lines from the first data row on."""

    def __init__(
        self, origin: str, text: str, separator: str, layout: Layout, options: FileOptions
    ) -> None:
        self._origin, self._separator, self._quotes = origin, separator, options.quotes
        self._width, self._first_line_number = layout.column_count, layout.body_offset + 1
        self._content = text.split("\n", layout.body_offset)[-1].rstrip("\n").encode()

    def parse_rows(self) -> tuple[Any, int]:
        """Return the non-empty rows by line number, and the number of continuation lines."""
        frame = self._parse_as_numbers()
        if frame is not None:
            return frame.set_axis(frame.index + self._first_line_number), 0
        frame = self._parse_as_strings()
        break_counts = self._count_line_breaks(frame)
        frame.index += self._first_line_number + np.cumsum(break_counts) - break_counts
        if self._quotes is None:
            self._validate_multiline_cells(frame.index.to_numpy(), break_counts)
        is_filled = np.column_stack([_mask_filled_cells(frame[column]) for column in frame])
        is_data_row = is_filled.any(axis=1)
        self._reject_rows(
            frame.index[is_filled[:, self._width :].any(axis=1)],
            f"more than {self._width} columns; melt a matrix or explode an adjacency list first",
        )
        if self._separator == " ":  # A missing cell would shift the others.
            is_short = is_data_row & ~is_filled[:, self._width - 1]
            self._reject_rows(frame.index[is_short], f"fewer than {self._width} columns")
        return frame.loc[is_data_row, : self._width - 1], int(break_counts.sum())

    def _reject_rows(self, line_numbers: Any, reason: str) -> None:
        if len(line_numbers):
            raise ValueError(f"{self._origin}, line {line_numbers[0]}: the row has {reason}")

    def _read_csv(self, **options: Any) -> Any:
        return pd.read_csv(
            io.BytesIO(self._content),
            sep=r"\s+" if self._separator == " " else self._separator,
            header=None,
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,
            quoting=csv.QUOTE_NONE if self._quotes is False else csv.QUOTE_MINIMAL,
            **options,
        )

    def _parse_as_numbers(self) -> Any | None:
        """Parse a complete table of unsigned decimals, or return None; this is the fast path."""
        if self._content.translate(None, b"0123456789. \t\n" + self._separator.encode()):
            return None
        if self._separator == ";" and re.search(rb"\.\d{3}\b", self._content):
            return None  # The point could be a thousands separator.
        characters = np.frombuffer(b"\n" + self._content, np.uint8)
        is_digit = (characters >= ord("0")) & (characters <= ord("9"))
        precedes_number = ~is_digit[:-2] & (characters[:-2] != ord("."))
        if (precedes_number & (characters[1:-1] == ord("0")) & is_digit[2:]).any():
            return None  # The id 007 would lose its leading zeros.
        try:
            frame = self._read_csv(na_filter=False)
        except ValueError:
            return None
        # The first two columns usually hold ids, and the ids 1.1 and 1.10 are distinct.
        kinds = "".join(dtype.kind for dtype in frame.dtypes)
        return frame if len(kinds) == self._width and re.fullmatch("ii[if]*", kinds) else None

    def _parse_as_strings(self) -> Any:
        """Parse every cell as a string, with extra columns that detect long rows."""
        lines = self._content.split(b"\n", _SAMPLE_LINE_COUNT)[:_SAMPLE_LINE_COUNT]
        separators = b" \t" if self._separator == " " else self._separator.encode()
        if self._quotes is not False:  # A quoted list would add a column for each of its commas.
            quoted_cell = b"(?<![^" + re.escape(separators) + b'])"(?:[^"]|"")*+"'
            lines = [re.sub(quoted_cell, b"", line) for line in lines]
        max_width = max(sum(map(line.count, separators)) + 1 for line in lines)
        columns = range(max(self._width, max_width) + 1)
        try:
            # With dtype="category", pandas would parse "007" as 7.
            frame = self._read_csv(names=columns, dtype=object, na_filter=False)
        except pd.errors.ParserError as error:
            raise self._convert_parser_error(error) from None
        for column in frame:
            codes, values = pd.factorize(frame[column].to_numpy())
            frame[column] = pd.Categorical.from_codes(codes, pd.Index(values, dtype=object))
        return frame

    def _convert_parser_error(self, error: Exception) -> ValueError:
        """Extract the line number, which pandas reports only in the message."""
        if match := re.search(r"Expected \d+ fields in line (\d+)", str(error)):
            location = f"{self._origin}, line {self._first_line_number + int(match[1]) - 1}"
            return ValueError(f"{location}: the row has more than {self._width} columns")
        if match := re.search(r"EOF inside string starting at row (\d+)", str(error)):
            location = f"{self._origin}, line {self._first_line_number + int(match[1])}"
            return OptionNeeded(f"{location}: unterminated quote; {_QUOTES_HINT}", "quotes")
        return ValueError(f"{self._origin}: {error}")

    def _count_line_breaks(self, frame: Any) -> Array:
        """Count the line breaks inside each row's quoted cells."""
        break_counts = np.zeros(len(frame), int)
        if len(frame) <= self._content.count(b"\n"):
            for column in frame:
                cells = frame[column].cat
                counts_by_code = [cell.count("\n") for cell in cells.categories.tolist()]
                break_counts += np.array([*counts_by_code, 0])[cells.codes.to_numpy()]
        return break_counts

    def _validate_multiline_cells(self, line_numbers: Array, break_counts: Array) -> None:
        """Detect an unmatched quote, which merges all lines up to the next quote into one cell."""
        multiline_rows = np.flatnonzero(break_counts)
        lines = self._content.decode().split("\n") if len(multiline_rows) else []
        for row in multiline_rows:
            start = line_numbers[row] - self._first_line_number + 1
            for line in lines[start : start + break_counts[row]]:
                if len(split_line(line, self._separator, quotes=False)) == self._width:
                    raise OptionNeeded(
                        f"{self._origin}, line {line_numbers[row]}: a quoted cell spans lines that "
                        f"could be rows; if it is one cell, pass quotes=True; {_QUOTES_HINT}",
                        "quotes",
                    )


def _mask_filled_cells(column: Any) -> Array:
    is_blank = [not cell.strip() for cell in column.cat.categories.tolist()]
    return ~np.array([*is_blank, True])[column.cat.codes.to_numpy()]
