"""A worker process. It executes this package's code itself, since that code keeps no state.

A job with user code gets a fresh process from `multiprocessing`, with the platform's start method.
"""

import atexit
import contextlib
import gc
import io
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from multiprocessing import connection
from pathlib import Path
from typing import Any

import psutil

from social_rec_env.bench.config.module_state import is_user_module
from social_rec_env.bench.config.seeds import seed_global_generators
from social_rec_env.bench.execution import provenance
from social_rec_env.bench.execution.jobs import Job, JobResult, SerializedPayload
from social_rec_env.utils import loading

_IDLE_TIMEOUT = 20
_CALLER_POLL_INTERVAL = 0.2
_BYTECODE_TIMESTAMP_RESOLUTION = 2
_PRELOADED_MODULES = [f"{__name__.rpartition('.')[0]}.preload"]
_initial_modules: set[str] = set()  # Those that a child process inherited.


def serve_jobs(requests: io.BufferedReader, results: io.BufferedWriter, caller_pid: int) -> None:
    """Execute jobs until none arrives, this package is edited, or the caller exits."""

    def send_bytes(message: bytes) -> None:
        results.write(message)
        results.flush()

    threading.Thread(target=_exit_with_caller, args=(caller_pid,), daemon=True).start()
    multiprocessing.set_forkserver_preload(_PRELOADED_MODULES)
    source_digest, initial_path = provenance.compute_source_digest(), list(sys.path)
    while _wait_for_request(requests) and provenance.compute_source_digest() == source_digest:
        job, environment = pickle.load(requests)
        sys.path[:] = dict.fromkeys([*job.payload.search_path, *initial_path])
        with contextlib.suppress(FileNotFoundError):  # A cluster node may not have it.
            os.chdir(job.payload.working_directory)
        arguments = (job, environment, source_digest)
        if job.payload.user_packages:
            result = _execute_in_child(arguments, acknowledge=lambda: send_bytes(b"."))
        else:
            send_bytes(b".")
            result = _execute_job(*arguments)
        send_bytes(pickle.dumps(result))
    _exit_worker()


def _wait_for_request(requests: io.BufferedReader) -> bool:
    idle_timer = threading.Timer(_IDLE_TIMEOUT, _exit_worker)
    idle_timer.start()
    has_request = bool(requests.peek(1))
    idle_timer.cancel()
    idle_timer.join()
    return has_request


def _execute_job(job: Job, environment: dict[str, str], source_digest: str) -> JobResult:
    start_time = time.time()
    try:
        if os.environ != environment:
            os.environ.clear()
            os.environ.update(environment)
        seed_global_generators(job.seed)
        value = job.function(_load_payload(job.payload), *job.arguments)
        return JobResult(value, _record_provenance(job.payload, source_digest, start_time))
    except BaseException as error:
        is_validation_error = isinstance(error, ValueError) and loading.is_raised_by_package(error)
        message = str(error) if is_validation_error else None
        return JobResult(error=traceback.format_exc(), validation_error=message)
    finally:
        sys.stdout.flush()


def _load_payload(payload: SerializedPayload) -> Any:
    unpickler = pickle.Unpickler(io.BytesIO(payload.content))
    value, main_definitions = unpickler.load(), unpickler.load()
    if main_definitions and sys.platform == "linux":
        # Only a forked child can find the script's definitions without running the script.
        vars(sys.modules["__main__"]).update(main_definitions)
        multiprocessing.set_start_method("fork", force=True)
    return value


def _record_provenance(
    payload: SerializedPayload, source_digest: str, start_time: float
) -> provenance.Provenance:
    files = {path: provenance.compute_file_digest(path) or "" for path in payload.data_files}
    for module in _find_user_modules(payload).values():
        # A file that was edited during the run gets a digest that matches no content.
        with contextlib.suppress(OSError):
            files[module.__file__] = ""
            if Path(module.__file__).stat().st_mtime < start_time:
                files[module.__file__] = provenance.compute_file_digest(module.__file__) or ""
    uses_user_code = bool(payload.user_packages)
    return provenance.Provenance(source_digest, uses_user_code, files, provenance.get_versions())


def _find_user_modules(payload: SerializedPayload) -> dict[str, Any]:
    """Return the imported modules that are user code, or belong to the job's plug-ins."""
    packages = payload.user_packages - {"__main__"}
    return {
        name: module
        for name, module in (list(sys.modules.items()) if payload.user_packages else ())
        if name not in _initial_modules
        and (is_user_module(name) or loading.get_package(name) in packages)
        and getattr(module, "__file__", None)
    }


def _execute_in_child(
    arguments: tuple[Job, dict[str, str], str], acknowledge: Callable[[], None]
) -> JobResult:
    receiver, sender = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.Process(target=_run_child, args=(sender, *arguments))
    child.start()
    sender.close()
    acknowledge()
    result = None
    with receiver, contextlib.suppress(EOFError):
        if receiver in connection.wait([receiver, child.sentinel]):
            result = receiver.recv()
    child.join()
    exit_code = child.exitcode or 0
    child.close()
    cause = f"from signal {-exit_code}" if exit_code < 0 else f"with exit code {exit_code}"
    return result or JobResult(error=f"the worker process died {cause}")


def _run_child(
    sender: connection.Connection, job: Job, environment: dict[str, str], source_digest: str
) -> None:
    gc.freeze()  # Garbage collection would otherwise copy every page of the parent.
    _initial_modules.update(sys.modules)
    multiprocessing.set_start_method(None, force=True)  # The agent may choose one, as in a script.
    atexit.register(_finalize_modules, job.payload)  # Registered first, so it runs last.
    sender.send(_execute_job(job, environment, source_digest))


def _finalize_modules(payload: SerializedPayload) -> None:
    """Flush files and run destructors, which `multiprocessing` skips when a child exits."""
    for instance in gc.get_objects():
        if issubclass(type(instance), io.TextIOWrapper | io.BufferedWriter | io.BufferedRandom):
            with contextlib.suppress(OSError, ValueError):
                instance.flush()
    for name, module in _find_user_modules(payload).items():
        del sys.modules[name]
        # Python would trust this bytecode after another edit with the same size and timestamp.
        with contextlib.suppress(OSError, AttributeError, TypeError):
            if time.time() - Path(module.__file__).stat().st_mtime < _BYTECODE_TIMESTAMP_RESOLUTION:
                Path(module.__spec__.cached).unlink()
    gc.collect()


def _exit_with_caller(caller_pid: int) -> None:
    with contextlib.suppress(psutil.Error):
        caller = psutil.Process(caller_pid)
        while caller.status() != psutil.STATUS_ZOMBIE:
            time.sleep(_CALLER_POLL_INTERVAL)
    _exit_worker()


def _exit_worker() -> None:
    kill_process_tree(os.getpid())


def kill_process_tree(pid: int) -> None:
    """Kill a worker, its descendants, and the orphans in its process group."""
    with contextlib.suppress(psutil.Error):
        root = psutil.Process(pid)
        for process in root.children(recursive=True):
            with contextlib.suppress(psutil.Error):
                process.kill()
        if sys.platform != "win32":
            with contextlib.suppress(OSError):
                os.killpg(pid, signal.SIGKILL)
        root.kill()
