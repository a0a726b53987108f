"""Finding registered agents, and locating the source of an agent."""

import functools
import sys
from importlib import metadata
from pathlib import Path

from social_rec_env.utils.loading import BUILT_IN_PACKAGES, get_package, is_built_in, is_user_code
from social_rec_env.utils.validation import validate_choice

ENTRY_POINT_GROUP = "social_rec_env.agents"


def get_registered_agents() -> dict[str, metadata.EntryPoint]:
    """Return the agents that installed packages register, including the built-in ones.

    Returns:
        The entry points of the group "social_rec_env.agents", by agent name.
    """
    return {
        entry_point.name: entry_point
        for entry_point in metadata.entry_points(group=ENTRY_POINT_GROUP)
    }


def get_entry_point(name: str) -> metadata.EntryPoint:
    """Return the entry point of a registered agent."""
    entry_points = get_registered_agents()
    return entry_points[validate_choice("agent", name, entry_points)]


def locate_source(code: object) -> str:
    """Return where an agent is defined: its file, its package, or "" if that is not known."""
    while isinstance(code, functools.partial):
        code = code.func
    origin = get_origin(code)
    if origin.endswith(".py"):
        return origin
    if isinstance(code, str):
        relative_path = origin.replace(".", "/")
        for path in (Path(relative_path, "__init__.py"), Path(f"{relative_path}.py")):
            if path.is_file() and not is_built_in(origin):
                return str(path.resolve())
    file = getattr(sys.modules.get(origin), "__file__", None) if callable(code) else None
    if file and is_user_code(origin, file):
        return str(Path(file).resolve())
    return "" if origin == "__main__" else get_package(origin)


def get_origin(code: object) -> str:
    """Return the module name or file path that defines `code`. A bare name is built-in."""
    if isinstance(code, str):
        return code.rpartition(":")[0] or BUILT_IN_PACKAGES[0]
    if isinstance(code, metadata.EntryPoint):
        return code.module
    return getattr(code, "__module__", None) or ""
