"""The table of a saved log, which is the same in a frame, in Parquet and in CSV.

The attributes are ordinary columns, so they survive any tool that filters or converts the rows.
`metadata` describes the whole log, and is in the first row only.
"""

import importlib.util
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
lazy import orjson
lazy import pandas as pd

from social_rec_env.utils.arrays import Array, iterate_row_slices
from social_rec_env.utils.files import PathLike, open_atomically
lazy from social_rec_env.data.tabular.roles import normalize_name
lazy from social_rec_env.data.tabular.table import Table

FORMAT_VERSION = 1

_ATTRIBUTE_COLUMNS = ("metadata", "format_version", "depends_on_actions", "n_items", "click_model")
_CSV_BLOCK_ELEMENTS = 2**20
_PARQUET_GROUP_ROWS = 2**15  # Bounds the buffers of the writer and of a reader.


class LogAttributes(NamedTuple):
    """The arguments of `InteractionLog` that are saved besides its rows."""

    n_items: int | None = None
    click_model: str | None = None
    depends_on_actions: bool = False
    metadata: Mapping[str, Any] | None = None


def make_frame(columns: Mapping[str, Array], attributes: LogAttributes) -> pd.DataFrame:
    """Return the table of the (rows,) or (rows, m) `columns` and of the `attributes`."""
    frame = pd.DataFrame(
        {name: column if column.ndim == 1 else list(column) for name, column in columns.items()}
    )
    frame["format_version"] = FORMAT_VERSION
    frame["depends_on_actions"] = attributes.depends_on_actions
    if attributes.n_items is not None:
        frame["n_items"] = attributes.n_items
    if columns["action"].ndim == 2:
        frame["click_model"] = attributes.click_model
    frame.insert(0, "metadata", "")
    frame.loc[0, "metadata"] = json.dumps(attributes.metadata) if attributes.metadata else ""
    # Not the last column, since readers infer a table's width from the last non-empty cells.
    return frame[[*columns, "metadata", *frame.columns[1 + len(columns) :]]]


def validate_log_path(path: PathLike) -> str:
    """Return the lowercase extension of `path`, or raise unless a log can be written in it."""
    extension = Path(path).suffix.lower()
    if extension not in {".csv", ".parquet"}:
        raise ValueError(f"a log's file name must end in .parquet or .csv, got {str(path)!r}")
    if extension == ".parquet" and importlib.util.find_spec("pyarrow") is None:
        raise ValueError(f"{path} requires pip install 'social-rec-env[tables]'; or write a .csv")
    return extension


def write_columns(path: PathLike, columns: Mapping[str, Array], attributes: LogAttributes) -> None:
    """Write the table atomically, in the format that the extension of `path` names."""
    extension = validate_log_path(path)
    with open_atomically(path) as file:
        if extension == ".parquet":
            make_frame(columns, attributes).to_parquet(
                file, index=False, row_group_size=_PARQUET_GROUP_ROWS
            )
            return
        row_size = sum(column[0].size for column in columns.values())
        for rows in iterate_row_slices(len(columns["user"]), row_size, _CSV_BLOCK_ELEMENTS):
            block = {name: column[rows] for name, column in columns.items()}
            frame = make_frame(block, attributes)
            for name in (name for name, column in block.items() if column.ndim == 2):
                frame[name] = _encode_json_lists(block[name])
            frame.to_csv(file, header=rows.start == 0, index=False, lineterminator="\n")
            attributes = attributes._replace(metadata=None)


def read_attributes(table: Table) -> LogAttributes | None:
    """Read the attributes of a saved log.

    Args:
        table: The log's cells.

    Returns:
        The attributes, or None if `table` has no `format_version` column.

    Raises:
        ValueError: The version is unknown, or an attribute is invalid or differs between rows.
    """
    standard_names = {normalize_name(name): name for name in _ATTRIBUTE_COLUMNS}
    names = (standard_names.get(normalize_name(name)) for name in table.column_names or [])
    indices = {name: index for index, name in enumerate(names) if name}
    if "format_version" not in indices:
        return None

    def read_constant(name: str, *, is_number: bool = True) -> Any:
        if name not in indices:
            return None
        if is_number:
            values = table.parse_numbers(name, indices[name])
        else:
            codes, strings = table.factorize_strings(indices[name])
            values = strings.to_numpy()[codes]
        if (is_different := values != values[0]).any():
            row = int(is_different.argmax())
            table.raise_row_error(row, f"{name} must be {values[0]} in all rows, got {values[row]}")
        return int(values[0]) if is_number and values[0].is_integer() else values[0]

    if (version := read_constant("format_version")) != FORMAT_VERSION:
        raise ValueError(
            f"{table.origin} has format_version={version}, but this release reads version "
            f"{FORMAT_VERSION}; upgrade social-rec-env"
        )
    if (depends_on_actions := read_constant("depends_on_actions")) is None:
        raise ValueError(f"{table.origin} has a format_version, but no column depends_on_actions")
    return LogAttributes(
        read_constant("n_items"),
        read_constant("click_model", is_number=False),
        bool(depends_on_actions),
        _read_metadata(table, indices["metadata"]) if "metadata" in indices else None,
    )


def _read_metadata(table: Table, column: int) -> dict[str, Any] | None:
    codes, strings = table.factorize_strings(column)
    rows = np.flatnonzero((strings != "").to_numpy()[codes])
    if len(rows) != 1:  # Concatenated logs have several.
        return None
    text = strings[codes[rows[0]]]
    try:
        metadata = json.loads(text)
    except json.JSONDecodeError:
        metadata = None
    if not isinstance(metadata, dict):
        table.raise_row_error(int(rows[0]), f"metadata must be a JSON object, got {text[:60]!r}")
    return metadata


def _encode_json_lists(matrix: Array) -> list[str]:
    text = orjson.dumps(np.ascontiguousarray(matrix), option=orjson.OPT_SERIALIZE_NUMPY).decode()
    return text[1:-1].replace("],[", "]\n[").split("\n")
