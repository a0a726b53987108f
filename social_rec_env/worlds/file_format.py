"""The file format of a world: an `.npz` archive of arrays, one of which holds a JSON header."""

import json
import math
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
lazy from scipy import sparse

from social_rec_env.catalogs import Ball, Box, Catalog, FiniteCatalog, Polytope
from social_rec_env.social.influence import Influence
from social_rec_env.utils.arrays import Array
from social_rec_env.utils.files import PathLike, open_atomically
from social_rec_env.utils.validation import validate_array_size, validate_choice, validate_integer

FORMAT_VERSION = 2

_HEADER_FIELDS = ("pull", "noise_std", "start", "user_ids", "item_ids", "description")
_ARRAY_FIELDS = ("profiles", "alpha", "prior_mean", "prior_std")
_CSR_ATTRIBUTES = ("data", "indices", "indptr")
# Each catalog's constructor arguments, which are also its attributes.
_CATALOG_PARAMETERS: dict[Callable[..., Catalog], tuple[str, ...]] = {
    FiniteCatalog: ("items",),
    Ball: ("n_features", "radius"),
    Box: ("low", "high"),
    Polytope: ("vertices",),
}
_ARRAY_MEMBERS = {
    *_ARRAY_FIELDS,
    "weights",
    *(f"weights_{name}" for name in _CSR_ATTRIBUTES),
    *(f"catalog_{name}" for names in _CATALOG_PARAMETERS.values() for name in names),
}
# Each function converts a version's contents, header and arrays merged, to the next version.
_MIGRATIONS: dict[int, Callable[[dict[str, Any]], dict[str, Any]]] = {
    1: lambda contents: contents | {"pull": 0.0},  # Its alpha is a scalar in the header.
}


def _collect_arrays(fields: dict[str, Any]) -> dict[str, Array]:
    """Return the arrays among a world's `fields`, keyed by archive member name."""
    arrays = {name: np.asarray(fields[name]) for name in _ARRAY_FIELDS}
    weights, catalog = fields["influence"].weights, fields["catalog"]
    if sparse.issparse(weights):
        arrays |= {f"weights_{name}": getattr(weights, name) for name in _CSR_ATTRIBUTES}
    else:
        arrays["weights"] = weights
    for name in _CATALOG_PARAMETERS[type(catalog)]:
        arrays[f"catalog_{name}"] = np.asarray(getattr(catalog, name))
    return arrays


def write_world(path: PathLike, fields: dict[str, Any]) -> None:
    """Write a world's `fields` to `path` atomically."""
    catalog_class = type(fields["catalog"])
    if catalog_class not in _CATALOG_PARAMETERS:
        raise ValueError(
            f"catalog must be of a built-in class to be saved, got {catalog_class.__name__}"
        )
    header = {name: fields[name] for name in _HEADER_FIELDS}
    header |= {"version": FORMAT_VERSION, "catalog": catalog_class.__name__}
    header["smoothing"] = fields["influence"].smoothing
    arrays: dict[str, Any] = _collect_arrays(fields)
    arrays["header"] = np.frombuffer(json.dumps(header).encode(), dtype=np.uint8)
    with open_atomically(path) as file:
        np.savez(file, **arrays)


def read_world[T](path: PathLike, constructor: Callable[..., T]) -> T:
    """Return the result of calling `constructor` with the fields saved at `path`."""
    with Path(path).open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                return constructor(**_read_fields(archive))
        except Exception as error:  # A corrupt file can raise any of a dozen exception types.
            raise ValueError(f"{path} cannot be read as a saved world: {error}") from error


def _read_fields(archive: zipfile.ZipFile) -> dict[str, Any]:
    names = [name.removesuffix(".npy") for name in archive.namelist()]
    header = json.loads(_read_array(archive, "header").tobytes())
    version = validate_integer("format version", header["version"])
    if version > FORMAT_VERSION:
        raise ValueError(
            f"format version {version} is newer than the latest supported version "
            f"{FORMAT_VERSION}; upgrade social-rec-env"
        )
    contents = header | {
        name: _read_array(archive, name)[()] for name in names if name in _ARRAY_MEMBERS
    }
    for old_version in range(version, FORMAT_VERSION):
        contents = _MIGRATIONS[old_version](contents)

    fields = {name: contents[name] for name in _HEADER_FIELDS + _ARRAY_FIELDS}
    if "weights" in contents:
        weights = contents["weights"]
    else:
        csr_arrays = tuple(contents[f"weights_{name}"] for name in _CSR_ATTRIBUTES)
        weights = sparse.csr_array(csr_arrays, shape=(len(fields["profiles"]),) * 2)
        weights.check_format(full_check=True)
    catalog_classes = {
        catalog_class.__name__: catalog_class for catalog_class in _CATALOG_PARAMETERS
    }
    catalog_class = catalog_classes[
        validate_choice("catalog", contents["catalog"], catalog_classes)
    ]
    fields["catalog"] = catalog_class(
        *(contents[f"catalog_{name}"] for name in _CATALOG_PARAMETERS[catalog_class])
    )
    return fields | {"influence": Influence(weights, smoothing=contents["smoothing"])}


def _read_array(archive: zipfile.ZipFile, name: str) -> Array:
    """Return one member, after validating its declared size before allocation."""
    with archive.open(f"{name}.npy") as member:
        np.lib.format.read_magic(member)
        shape, _, dtype = np.lib.format.read_array_header_1_0(member)
        validate_array_size(name, math.prod(shape) * max(1, dtype.itemsize // 8))
        member.seek(0)
        array: Array = np.lib.format.read_array(member, allow_pickle=False)
        if member.read(1):  # Reading to the end also verifies the checksum.
            raise ValueError(f"{name} has trailing data after an array of shape {shape}")
    return array
