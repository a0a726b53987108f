"""The caller's side of the worker processes: starting them, sending jobs, and killing them.

Workers are started with `subprocess`, since `multiprocessing` would import the caller's script
again, and cannot start a process from a daemonic one such as a Dask worker.
"""

import atexit
import contextlib
import os
import pickle
import subprocess
import sys
import threading
from pathlib import Path

lazy from social_rec_env.bench.execution.jobs import Job, JobResult
lazy from social_rec_env.bench.execution.worker import kill_process_tree

_BLAS_LIBRARIES = ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMBA")
_FIXED_ENVIRONMENT = {f"{library}_NUM_THREADS": "1" for library in _BLAS_LIBRARIES} | {
    "VECLIB_MAXIMUM_THREADS": "1",
    "PYTHONHASHSEED": "0",
}

# The pipes are duplicated before any import, so that what an agent prints goes to stderr.
# Every env needs scipy.sparse. Imports create almost no garbage, so collections would waste time.
_BOOTSTRAP_CODE = """
import gc, os, pickle, signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
requests, results = open(os.dup(0), "rb"), open(os.dup(1), "wb")
os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
os.dup2(2, 1)
sys.path[:], caller_pid = pickle.load(requests)
gc.disable()
import scipy.sparse
from social_rec_env.bench.execution.worker import serve_jobs
gc.freeze()
gc.enable()
serve_jobs(requests, results, caller_pid)
"""


class _Worker:
    """One worker process, which may exit at any time while it has no job."""

    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _BOOTSTRAP_CODE],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | _FIXED_ENVIRONMENT,
            start_new_session=True,
        )
        self._send_message((get_import_path(), os.getpid()))

    def try_job(self, job: Job) -> JobResult | None:
        """Execute a job. Return None if the worker exited before it acknowledged the job."""
        results = self._process.stdout
        assert results is not None
        self._send_message((job, os.environ | _FIXED_ENVIRONMENT))
        if not results.read(1):
            return None
        timed_out = threading.Event()

        def kill_on_timeout() -> None:
            timed_out.set()
            self.kill()

        timer = threading.Timer(job.timeout or threading.TIMEOUT_MAX, kill_on_timeout)
        timer.start()
        try:
            result: JobResult = pickle.load(results)
        except EOFError, pickle.UnpicklingError:
            self.kill()  # The worker is dead, but its descendants may still be running.
            result = JobResult(error="the worker process died")
        finally:
            timer.cancel()
            timer.join()  # A kill that has begun must not hit the next job.
        if result.error and timed_out.is_set():  # The worker may report its child's death first.
            return JobResult(error=f"the run was stopped at its timeout of {job.timeout:g} s")
        return result

    def kill(self) -> None:
        """Kill the worker and its descendants."""
        if self._process.returncode is None:
            kill_process_tree(self._process.pid)

    def close(self) -> None:
        """Kill the worker, and close its pipes."""
        self.kill()
        with contextlib.suppress(OSError), self._process:
            pass

    def _send_message(self, message: object) -> None:
        assert self._process.stdin is not None
        with contextlib.suppress(OSError):  # The worker has exited, which the next read shows.
            pickle.dump(message, self._process.stdin)
            self._process.stdin.flush()


_idle_workers: dict[int, list[_Worker]] = {}  # By pid, since a forked child must not use them.
_busy_workers: dict[_Worker, str] = {}
_cancelled_batches: set[str] = set()


def start_idle_worker() -> None:
    """Start a worker ahead of the first job, unless one is waiting already."""
    if not (workers := _idle_workers.setdefault(os.getpid(), [])):
        workers.append(_Worker())


def execute_job(job: Job, batch_id: str = "") -> JobResult:
    """Execute a job in a worker process, from any thread. `cancel_jobs(batch_id)` stops it."""
    while batch_id not in _cancelled_batches:
        idle_worker = _pop_idle_worker()
        worker, result = idle_worker or _Worker(), None
        _busy_workers[worker] = batch_id
        try:
            result = None if batch_id in _cancelled_batches else worker.try_job(job)
        finally:
            del _busy_workers[worker]
            if result is None or batch_id in _cancelled_batches:
                worker.close()
            else:
                _idle_workers.setdefault(os.getpid(), []).append(worker)
        if result or not idle_worker:
            return result or JobResult(error="the worker process died during startup")
    return JobResult(error="the run was cancelled")


def cancel_jobs(batch_id: str) -> None:
    """Kill the jobs of `batch_id` that this process started, and start no more."""
    _cancelled_batches.add(batch_id)
    for worker, worker_batch_id in _busy_workers.copy().items():
        if worker_batch_id == batch_id:
            worker.kill()


@atexit.register
def close_idle_workers() -> None:
    """Kill the workers that are waiting for a job."""
    while worker := _pop_idle_worker():
        worker.close()


def get_import_path() -> list[str]:
    """Return `sys.path` with absolute paths."""
    return [str(Path(directory).absolute()) for directory in sys.path]


def _pop_idle_worker() -> _Worker | None:
    with contextlib.suppress(KeyError, IndexError):
        return _idle_workers[os.getpid()].pop()
    return None
