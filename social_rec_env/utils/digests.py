"""Content hashes, for comparing worlds and their components."""

import hashlib
import sys
from typing import Any

import numpy as np
lazy from scipy import sparse

_DIGEST_LENGTH = 24


def is_sparse(value: object) -> bool:
    """Return whether `value` is a SciPy sparse matrix, without importing SciPy."""
    return "scipy.sparse" in sys.modules and bool(sparse.issparse(value))


def compute_digest(*values: Any) -> str:
    """Return a hexadecimal hash of arrays, sparse matrices and, by `repr`, any other values."""
    hasher = hashlib.sha256()
    for value in values:
        if is_sparse(value):
            value = value.tocsr()
            value = compute_digest(value.shape, value.data, value.indices, value.indptr)
        if isinstance(value, np.ndarray):
            hasher.update(f"{value.dtype}{value.shape}".encode())
            hasher.update(np.ascontiguousarray(value).data)
        else:
            hasher.update(repr(value).encode())
        hasher.update(b"\0")
    return hasher.hexdigest()[:_DIGEST_LENGTH]
