"""JSON encoding of sparse matrices."""

from typing import Any

lazy from scipy import sparse

from social_rec_env.utils.validation import MAX_USERS, validate_integer

_KEYS = {"shape", "rows", "columns", "values"}


def encode_sparse(matrix: Any) -> dict[str, list[Any]]:
    """Return a matrix's `shape`, and the `rows`, `columns` and `values` of its entries."""
    entries = sparse.coo_array(matrix)
    arrays = {"rows": entries.row, "columns": entries.col, "values": entries.data}
    return {"shape": list(entries.shape)} | {key: array.tolist() for key, array in arrays.items()}


def is_encoded_sparse(value: Any) -> bool:
    """Return whether `value` has the form that `encode_sparse` returns."""
    return isinstance(value, dict) and value.keys() == _KEYS


def decode_sparse(encoded: dict[str, list[Any]]) -> sparse.csr_array:
    """Return the CSR matrix that `encode_sparse` encoded."""
    validate_integer("n_users", encoded["shape"][0], limit=MAX_USERS)
    indices = (encoded["rows"], encoded["columns"])
    return sparse.csr_array((encoded["values"], indices), shape=tuple(encoded["shape"]))
