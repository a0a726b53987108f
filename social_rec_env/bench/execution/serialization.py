"""Pickling a benchmark's arguments, so that a worker runs the code in the caller's memory."""

import contextlib
import dataclasses
import io
import pickle
import sys
import threading
import types
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, override

import cloudpickle

from social_rec_env.bench.config.fingerprint import Fingerprint
from social_rec_env.bench.config.loading import get_origin
from social_rec_env.bench.config.module_state import (
    compute_imported_state,
    compute_module_state,
    is_user_module,
)
from social_rec_env.bench.config.pickling import Pickler
from social_rec_env.bench.execution import worker_pool
from social_rec_env.bench.execution.jobs import Job, SerializedPayload
from social_rec_env.utils import loading
from social_rec_env.utils.digests import compute_digest

_BY_VALUE_REGISTRY_LOCK = threading.Lock()


@dataclasses.dataclass(frozen=True)
class CodeInfo:
    """The digest and the dependencies of one argument, such as an agent with its parameters.

    Attributes:
        key: A digest of the argument.
        user_packages, data_files: As in `SerializedPayload`.
        modified_modules: Modules that differ from their files, and are pickled by value.
        import_directories: The `sys.path` entries for the code that it names by string.
    """

    key: str
    user_packages: frozenset[str] = frozenset()
    modified_modules: tuple[str, ...] = ()
    import_directories: tuple[str, ...] = ()
    data_files: tuple[str, ...] = ()

    @property
    def located_key(self) -> str:
        """A digest that also tells apart code of one name in different directories."""
        return compute_digest(self.key, self.import_directories)


class CodeInspector:
    """Inspects the arguments of one benchmark, during which the caller's modules do not change."""

    def __init__(self, timeout: float | None = None) -> None:
        self._timeout = timeout
        self._modified_state: dict[tuple[frozenset[str], ...], dict[str, dict[str, str]]] = {}

    def inspect_argument(self, argument: object, code: Iterable[object]) -> CodeInfo:
        """Describe `argument`, whose agent, env, wrappers or metrics are listed in `code`."""
        fingerprint, code = Fingerprint(argument), list(code)
        # An entry point or a string names code that the pickle does not contain.
        named_code = [item for item in code if not callable(item)]
        named_code = [item for item in named_code if not loading.is_built_in(get_origin(item))]
        modules = {name for name in fingerprint.modules if not loading.is_platform(name)}
        modules |= set(map(get_origin, named_code))
        user_packages = frozenset(map(loading.get_package, modules)).difference(
            loading.BUILT_IN_PACKAGES
        )
        origins = [get_origin(item) for item in code if callable(item)]
        defining_packages = set(map(loading.get_package, origins))
        compared_packages = defining_packages & {*user_packages, *loading.BUILT_IN_PACKAGES}
        compared_packages.discard("__main__")
        compared_packages.add("social_rec_agents")

        cache_key = tuple(
            map(frozenset, (fingerprint.imports, fingerprint.deferred_imports, compared_packages))
        )
        if cache_key not in self._modified_state:
            self._modified_state[cache_key] = self._find_modified_state(
                fingerprint, compared_packages
            )
        state = self._modified_state[cache_key]
        return CodeInfo(
            key=compute_digest(fingerprint.key, sorted(state.items()))
            if state
            else fingerprint.key,
            user_packages=user_packages,
            modified_modules=tuple(state),
            import_directories=tuple(
                loading.get_import_directory(item) for item in named_code if isinstance(item, str)
            ),
        )

    def call_in_worker[Argument, Result](
        self, function: Callable[[Argument], Result], argument: Argument, info: CodeInfo
    ) -> Result:
        """Return `function(argument)` from a worker, since the caller never imports named code."""
        job = Job(function, serialize_payload(argument, info), timeout=self._timeout)
        result = worker_pool.execute_job(job)
        if result.error:
            raise ValueError(result.validation_error or result.error)
        return result.value

    def _find_modified_state(
        self, root: Fingerprint, packages: set[str]
    ) -> dict[str, dict[str, str]]:
        """Return the state of the user's modules, unless importing them again reproduces it."""
        digests, deferred_modules = compute_module_state(root, packages)
        if not digests:
            return {}
        user_packages = frozenset(map(loading.get_package, digests)).difference(
            loading.BUILT_IN_PACKAGES
        )
        payload = serialize_payload(sorted(digests), CodeInfo("", user_packages))
        job = Job(compute_imported_state, payload, (sorted(packages),), timeout=self._timeout)
        result = worker_pool.execute_job(job)
        imported: dict[str, dict[str, str]] = {} if result.error else result.value.digests
        modified = [
            (module, name)
            for module, attributes in digests.items()
            for name, value in attributes.items()
            if value and imported.get(module, {}).get(name) not in (value, "")
        ]
        for module, name in modified:
            if module in deferred_modules or (module in imported and not is_user_module(module)):
                raise ValueError(
                    f"{module}.{name} differs from what importing {module} gives, and a run would "
                    "import it again. Pass the value as a parameter or set it in a subclass; if "
                    "you edited the file, restart Python"
                )
        return {name: digests[name] for name in digests if modified and is_user_module(name)}


class _PayloadPickler(Pickler):
    """Also collects the script's top-level definitions, which a worker puts in its `__main__`."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.main_definitions: dict[str, Any] = {}

    @override
    def reducer_override(self, value: Any) -> Any:
        is_definition = isinstance(value, type | types.FunctionType)
        if is_definition and value.__module__ == "__main__" and value.__qualname__.isidentifier():
            self.main_definitions[value.__qualname__] = value
        return super().reducer_override(value)


def serialize_payload(value: object, *infos: CodeInfo) -> SerializedPayload:
    """Pickle `value`, whose parts `infos` describe."""
    modified_modules = {name for info in infos for name in info.modified_modules}
    pickler = _PayloadPickler(buffer := io.BytesIO())
    with _BY_VALUE_REGISTRY_LOCK, contextlib.ExitStack() as stack:
        for name in modified_modules - cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(sys.modules[name])
            stack.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])
        try:
            pickler.dump(value)
            pickler.dump(dict(pickler.main_definitions))
        except (TypeError, pickle.PicklingError) as error:
            raise ValueError(
                f"{', '.join(sorted(modified_modules))} changed after it was imported, and cannot "
                f"be pickled as it is now ({error}); pass the modified value as a parameter"
            ) from error
    directories = [directory for info in infos for directory in info.import_directories]
    return SerializedPayload(
        content=buffer.getvalue(),
        working_directory=str(Path.cwd()),
        search_path=[*directories, *worker_pool.get_import_path()],
        user_packages=frozenset().union(*(info.user_packages for info in infos)),
        data_files=tuple(file for info in infos for file in info.data_files),
    )
