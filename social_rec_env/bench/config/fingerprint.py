"""A digest of a benchmark's arguments that is the same in every process.

Importable code is hashed by name. Other code, such as a notebook's class, is hashed by content.
"""

import dis
import functools
import hashlib
import pickle
import sys
import types
from importlib.metadata import EntryPoint
from pathlib import PurePath
from typing import Any, override

import numpy as np

from social_rec_env.bench.config.pickling import Pickler
from social_rec_env.catalogs import Catalog, compute_catalog_digest
from social_rec_env.social.influence import Influence
from social_rec_env.social.network import Network, as_network
from social_rec_env.utils.digests import compute_digest, is_sparse
from social_rec_env.utils.loading import get_package, is_built_in
from social_rec_env.worlds.world import World

_IGNORED_CLASS_ATTRIBUTES = {
    "__dict__", "__weakref__", "__doc__", "__module__", "__firstlineno__", "__slotnames__",
    "__annotations__", "__annotate_func__", "__annotations_cache__", "__dataclass_fields__",
    "__dataclass_params__", "_abc_impl",
}  # fmt: skip

_RELEASED_MODULE_NAMES = {
    "social_rec_env.bench.config.wrappers": "social_rec_env.bench.specs.wrappers",
}
"""Moved modules are hashed by their name in 0.2.0, so that stored env keys still match."""


class Fingerprint(Pickler):
    """Hashes a value's pickle, ignoring set order, line numbers and cached values.

    Attributes:
        key: The digest.
        modules: The modules that define the value's classes and functions.
        imports: The modules that unpickling the value would import.
        deferred_imports: The names in the import statements inside its functions.
    """

    def __init__(self, value: object) -> None:
        hasher = hashlib.sha256()
        super().__init__(types.SimpleNamespace(write=hasher.update))
        self.modules: set[str] = set()
        self.imports: set[str] = set()
        self.deferred_imports: set[str] = set()
        try:
            self.dump(value)
        except (pickle.PicklingError, TypeError, RuntimeError) as error:
            raise ValueError(
                f"{error}. Arguments must be picklable, since runs execute in another process; "
                'construct the object inside the agent, or pass the agent as "file.py:Class"'
            ) from error
        self.key = hasher.hexdigest()[:24]

    def persistent_id(self, value: object) -> bytes | None:
        """Return the digest that replaces `value` in the pickle, or None to pickle it as is."""
        content = self._get_canonical_form(value)
        return None if content is None else compute_digest(*content).encode()

    @override
    def reducer_override(self, value: Any) -> Any:
        """Reduce non-importable code to its members. The result is never unpickled."""
        if isinstance(value, types.ModuleType):
            self.modules.add(value.__name__)
            self.imports.add(value.__name__)
        elif callable(value) and isinstance(getattr(value, "__qualname__", None), str):
            if is_importable(value):
                self.modules.add(value.__module__)
                self.imports.add(value.__module__)
            elif isinstance(value, type | types.FunctionType):
                self.modules.add("__main__")
        if isinstance(value, type) and not is_importable(value):
            return tuple, (value.__name__, value.__bases__), get_class_members(value)
        reduction = super().reducer_override(value)
        if isinstance(value, types.FunctionType) and reduction is not NotImplemented:
            # The second part of cloudpickle's state holds the globals, closure and defaults.
            attributes, slots = reduction[2]
            used_globals = sorted(slots["__globals__"].items())
            defaults = (value.__defaults__, value.__kwdefaults__)
            return (
                tuple,
                (value.__code__,),
                (attributes, used_globals, slots["__closure__"], defaults),
            )
        return reduction

    def _get_canonical_form(self, value: Any) -> tuple[Any, ...] | None:
        value_type = type(value)
        if value_type is str:
            return (_RELEASED_MODULE_NAMES.get(value, value),)
        if (value_type is np.ndarray and value.dtype != object) or is_sparse(value):
            return (value,)
        if isinstance(value, PurePath | EntryPoint):  # Their pickles change with Python's version.
            return "name", str(getattr(value, "value", value))
        if value_type is np.ufunc and not hasattr(value, "__module__"):
            # Pickle names a SciPy function after the first loaded module that has imported it.
            return "ufunc", value.__name__
        if value_type in (set, frozenset):
            return "set", sorted(map(self._hash_part, value))
        if value_type is types.CodeType:
            instructions = dis.get_instructions(value)
            self.deferred_imports |= {op.argval for op in instructions if "IMPORT" in op.opname}
            constants = [self._hash_part(constant) for constant in value.co_consts]
            return value.co_code, constants, value.co_names, value.co_varnames
        if value_type is World:
            return value.digest(), self._hash_part(value.catalog)
        if value_type is Influence:
            return "influence", value.weights, value.smoothing
        if value_type is Network or (
            get_package(value_type.__module__) == "networkx" and hasattr(value_type, "adj")
        ):
            labels: list[Any] = (
                [] if value_type is Network else [list(value.nodes(data=True)), value_type.__name__]
            )
            return "network", as_network(value).weights, self._hash_part(labels)
        if is_built_in(value_type.__module__) and isinstance(value, Catalog):
            return (compute_catalog_digest(value),)
        return None

    def _hash_part(self, part: object) -> str:
        fingerprint = Fingerprint(part)
        self.modules |= fingerprint.modules
        self.imports |= fingerprint.imports
        self.deferred_imports |= fingerprint.deferred_imports
        return fingerprint.key


def get_class_members(owner: type) -> dict[str, Any]:
    """Return the attributes that a class defines, without inherited ones and metadata."""
    members = vars(owner).items()
    return {name: value for name, value in members if name not in _IGNORED_CLASS_ATTRIBUTES}


def is_importable(value: Any) -> bool:
    """Return whether a class or function can be imported by name, outside `__main__`."""
    module_name = getattr(value, "__module__", None)
    if module_name == "builtins":
        return True
    module = None if module_name in (None, "__main__") else sys.modules.get(str(module_name))
    path = value.__qualname__.split(".")
    return functools.reduce(lambda owner, name: getattr(owner, name, None), path, module) is value
