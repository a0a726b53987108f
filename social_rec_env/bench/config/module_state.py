"""Digests of module attributes, to detect changes that were made in the caller's memory.

A worker imports a class again, so it would miss `MyAgent.ITEM = 7`, or would run an edit that the
caller has not reloaded. Both sides compute these digests, and the results are compared.
"""

import contextlib
import functools
import importlib
import sys
import types
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

from social_rec_env.bench.config.fingerprint import Fingerprint, get_class_members
from social_rec_env.bench.config.pickling import resolve_lazy_import
from social_rec_env.utils.loading import get_package, is_user_code


class ModuleState(NamedTuple):
    """Attribute digests by module, and the modules among them that a function body imports."""

    digests: dict[str, dict[str, str]]
    deferred_modules: set[str]


def is_user_module(name: str) -> bool:
    """Return whether an imported module is user code, other than `__main__`."""
    file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
    return name != "__main__" and isinstance(file, str) and is_user_code(name, file)


def compute_module_state(
    root: Fingerprint | Iterable[str], packages: Collection[str]
) -> ModuleState:
    """Hash the user's modules, and those of `packages`, that are reachable from `root`."""
    state, pending = ModuleState({}, set()), set[str]()
    user_modules = [name for name in list(sys.modules) if is_user_module(name)]

    def add_imports(fingerprint: Fingerprint) -> None:
        names = fingerprint.deferred_imports
        deferred = {name for name in user_modules if {name, name.rpartition(".")[2]} & names}
        state.deferred_modules.update(deferred)
        pending.update(fingerprint.imports, deferred)

    if isinstance(root, Fingerprint):
        add_imports(root)
    else:
        pending.update(root)
    while pending:
        name = pending.pop()
        if name in state.digests or not (name in user_modules or get_package(name) in packages):
            continue
        state.digests[name] = {}
        for attribute, value in _iterate_attributes(sys.modules.get(name), name in user_modules):
            with contextlib.suppress(ValueError):  # A lock or an open file has no value to compare.
                fingerprint = Fingerprint(value)
                is_unresolved = isinstance(value, types.LazyImportType)
                state.digests[name][attribute] = "" if is_unresolved else fingerprint.key
                add_imports(fingerprint)
    return state


def compute_imported_state(modules: list[str], packages: list[str]) -> ModuleState:
    """Import `modules`, skipping those that fail, and return their state."""
    for name in modules:
        with contextlib.suppress(Exception):
            importlib.import_module(name)
    return compute_module_state([name for name in modules if name in sys.modules], packages)


def _iterate_attributes(module: Any, is_user_defined: bool) -> Iterator[tuple[str, Any]]:
    for name, value in list(vars(module).items()):
        if is_user_defined:
            value = resolve_lazy_import(value)
        # A library's caches and counters change in use; its constants and classes do not.
        elif name.startswith("_") or (name.islower() and not _is_callable_or_lazy(value)):
            continue
        if name.startswith("__"):
            continue
        is_defined_here = getattr(value, "__module__", None) == module.__name__
        yield name, _get_body(value) if is_defined_here else value
        if is_defined_here and isinstance(value, type):
            yield f"{name}.__bases__", value.__bases__
            for member, content in get_class_members(value).items():
                if is_user_defined or not member.startswith("_"):
                    yield f"{name}.{member}", _get_body(content)


def _is_callable_or_lazy(value: object) -> bool:
    return callable(value) or isinstance(value, types.LazyImportType)


def _get_body(value: object) -> object:
    """Return a function's code and defaults, of which a pickle would hold only the name."""
    if isinstance(value, property):
        return _get_body(value.fget), _get_body(value.fset)
    if isinstance(value, (staticmethod, classmethod)):
        return _get_body(value.__func__)
    if isinstance(value, functools.cached_property):
        return _get_body(value.func)
    if isinstance(value, types.FunctionType):
        return value.__code__, value.__defaults__, value.__kwdefaults__
    return value
