"""The versions of the code and data that produced a run."""

import dataclasses
import functools
import hashlib
import importlib.util
import os
import platform
from importlib import metadata
from pathlib import Path

from social_rec_env import __version__
from social_rec_env.utils.digests import compute_digest
from social_rec_env.utils.loading import BUILT_IN_PACKAGES, LIBRARIES

_DIRECTORIES_WITHOUT_EFFECT_ON_RUNS = ("analysis", "report", "cli")


@dataclasses.dataclass(frozen=True)
class Provenance:
    """The versions of everything that a run used.

    Attributes:
        source_digest: The digest of this package's source.
        uses_user_code: Whether the run used other code, so that only `resume` reuses the run.
        file_digests: The digests of its data files and imported user modules, by path.
        versions: The versions of Python, this package and `LIBRARIES`. They never prevent reuse.
    """

    source_digest: str
    uses_user_code: bool
    file_digests: dict[str, str]
    versions: dict[str, str]

    def list_changed_files(self) -> list[str]:
        """Return the paths whose content is no longer what the run used."""
        digests = self.file_digests.items()
        return [path for path, stored in digests if compute_file_digest(path) != stored]

    def conflicts_with(self, other: Provenance) -> bool:
        """Return whether two runs used different versions of this package or of one file."""
        digests = self.file_digests.items()
        differs = any(other.file_digests.get(path, value) != value for path, value in digests)
        return differs or self.source_digest != other.source_digest


def compute_file_digest(path: str) -> str | None:
    """Return the digest of a file's content, or None if it cannot be read."""
    try:
        status = os.stat(path)  # noqa: PTH116 (This runs for every source file in every job.)
        return _hash_file(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    except OSError:
        return None


@functools.lru_cache(maxsize=10_000)
def _hash_file(path: str, *_cache_key: int) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:24]


def compute_source_digest() -> str:
    """Return the digest of this package's source on disk, apart from reports and the command."""
    return compute_digest(list(map(compute_file_digest, _list_source_files())))


@functools.cache
def _list_source_files() -> list[str]:
    specs = filter(None, map(importlib.util.find_spec, BUILT_IN_PACKAGES))
    return [
        str(file)
        for spec in specs
        for file in sorted(Path(str(spec.origin)).parent.rglob("*.py"))
        if file.parent.name not in _DIRECTORIES_WITHOUT_EFFECT_ON_RUNS
    ]


@functools.cache
def get_versions() -> dict[str, str]:
    """Return the versions of this package, Python and the core libraries."""
    own_versions = {"social-rec-env": __version__, "python": platform.python_version()}
    return own_versions | {name: metadata.version(name) for name in LIBRARIES}
