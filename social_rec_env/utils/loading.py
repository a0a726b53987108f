"""Importing code by name, and classifying modules as built-in, platform or user code."""

import functools
import importlib
import importlib.util
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any

from social_rec_env.utils.digests import compute_digest

BUILT_IN_PACKAGES = ("social_rec_env", "social_rec_agents")
LIBRARIES = ("gymnasium", "networkx", "numpy", "scipy")
"""Dependencies of every run. Their versions are recorded, but do not invalidate stored runs."""


def resolve_target(target: str) -> str:
    """Make the path in "file.py:name" absolute. Return any other target unchanged."""
    if target.endswith(".py"):
        raise ValueError(
            f"expected 'file.py:Class', got {target!r}; append the class's or function's name"
        )
    source, _, name = target.rpartition(":")
    if not source.endswith(".py"):
        return target
    file = Path(source).expanduser().resolve()
    if not file.is_file():
        raise ValueError(f"cannot load {target!r}: file not found: {file}")
    return f"{file}:{name}"


def get_import_directory(target: str) -> str:
    """Return the first `sys.path` entry for importing "module:name" or "file.py:name"."""
    source = resolve_target(target).rpartition(":")[0]
    return str(Path(source).parent if source.endswith(".py") else Path.cwd())


def load_target(target: str) -> Any:
    """Import "module:name" or "file.py:name" into this process."""
    source, _, name = resolve_target(target).rpartition(":")
    is_file = source.endswith(".py")
    if (directory := get_import_directory(target)) not in sys.path:
        sys.path.insert(0, directory)
    try:
        module = _import_file(Path(source)) if is_file else importlib.import_module(source)
    except (Exception, SystemExit) as error:
        location = format_user_location(error)
        message = f"cannot load {source}: {type(error).__name__}: {error}{location}"
        if not (location or is_file):
            message += "; expected module:Class, file.py:Class or NAME:key=value"
        raise ValueError(message) from error
    if not hasattr(module, name):
        raise ValueError(f"module {source!r} has no attribute {name!r}")
    return getattr(module, name)


def _import_file(path: Path) -> ModuleType:
    """Import a file under its own name, so that child processes can import it too."""
    is_module_name = "." not in path.stem and path.stem != "__main__"
    spec = importlib.util.find_spec(path.stem) if is_module_name else None
    if spec and spec.origin == str(path):
        return importlib.import_module(path.stem)
    name = f"{path.stem}_{compute_digest(str(path))}"  # Another module has the file's name.
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec is not None
        assert spec.loader is not None
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]


def get_package(module_name: str) -> str:
    """Return the top-level package of a module."""
    return module_name.partition(".")[0]


def is_built_in(module_name: str) -> bool:
    """Return whether a module belongs to this distribution."""
    return get_package(module_name) in BUILT_IN_PACKAGES


def is_platform(module_name: str) -> bool:
    """Return whether a module belongs to Python or to one of the `LIBRARIES`."""
    package = get_package(module_name)
    return package in sys.stdlib_module_names or package in LIBRARIES


@functools.cache
def is_installed(file: str) -> bool:
    """Return whether a file belongs to an installed package."""
    return not {"site-packages", "dist-packages"}.isdisjoint(Path(file).parts)


def is_user_code(module_name: str, file: str) -> bool:
    """Return whether a module is neither built-in, nor part of the platform, nor installed."""
    return not (is_built_in(module_name) or is_platform(module_name) or is_installed(file))


def format_user_location(error: BaseException) -> str:
    """Return " (file, line N)" for the last frame in user code, or else an empty string."""
    location = ""
    for frame, line in traceback.walk_tb(error.__traceback__):
        if is_user_code(frame.f_globals.get("__name__", ""), frame.f_code.co_filename):
            location = f" ({frame.f_code.co_filename}, line {line})"
    return location


def is_raised_by_package(error: BaseException) -> bool:
    """Return whether the innermost frame of an error's traceback is in this distribution."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    return is_built_in(frame.f_globals.get("__name__", ""))
