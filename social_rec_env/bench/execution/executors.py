"""Job submission to local threads, a Dask cluster, or a caller-supplied executor."""

import contextlib
import uuid
from collections.abc import Generator, Iterator, Mapping
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from queue import SimpleQueue

lazy import distributed
lazy from loky import cpu_count  # Unlike the standard library's, it knows a container's quota.

from social_rec_env.bench.execution import worker_pool
from social_rec_env.bench.execution.jobs import Job, JobResult
from social_rec_env.utils.validation import validate_integer


class JobExecutor:
    """Submits jobs to an executor, whose workers only pass them on to the `worker_pool`."""

    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self._batch_id = uuid.uuid4().hex
        self._futures: list[Future[JobResult]] = []

    def execute_jobs[Key](self, jobs: Mapping[Key, Job]) -> Iterator[tuple[Key, JobResult]]:
        """Yield each job's result as it completes. A job that the executor loses has an error."""
        completed: SimpleQueue[Future[JobResult]] = SimpleQueue()
        keys = {self._submit_job(job): key for key, job in jobs.items()}
        for future in keys:
            future.add_done_callback(completed.put)
        for _ in jobs:
            future = completed.get()
            if future.cancelled():
                result = JobResult(error="the executor lost the job: cancelled or restarted")
            elif error := future.exception():
                result = JobResult(
                    error=f"the executor lost the job: {type(error).__name__}: {error}"
                )
            else:
                result = future.result()
            yield keys[future], result
        self._futures.clear()

    def cancel_jobs(self) -> None:
        """Cancel the queued jobs, and kill those that this process started."""
        for future in self._futures:
            future.cancel()
        worker_pool.cancel_jobs(self._batch_id)

    def _submit_job(self, job: Job) -> Future[JobResult]:
        try:
            future = self._executor.submit(worker_pool.execute_job, job, self._batch_id)
        except RuntimeError as error:
            future = Future[JobResult]()
            future.set_exception(error)
        self._futures.append(future)
        return future


@contextlib.contextmanager
def open_job_executor(
    jobs: int | None, scheduler: str | None, executor: Executor | None, run_count: int
) -> Generator[JobExecutor]:
    """Open the selected executor, for up to `run_count` runs. The caller's own is left running."""
    if sum(option is not None for option in (jobs, scheduler, executor)) > 1:
        raise ValueError(f"expected at most one of {jobs=}, {scheduler=} and {executor=}")
    with contextlib.ExitStack() as stack:
        if scheduler is not None:
            try:
                client = stack.enter_context(distributed.Client(scheduler, set_as_default=False))
            except ImportError:
                raise ValueError(f"{scheduler=} requires Dask; install the 'dask' extra") from None
            executor = client.get_executor(pure=False)
        elif executor is None:
            thread_count = cpu_count() if jobs is None else validate_integer("jobs", jobs)
            executor = stack.enter_context(ThreadPoolExecutor(min(thread_count, run_count)))
        assert executor is not None
        job_executor = JobExecutor(executor)
        stack.callback(job_executor.cancel_jobs)
        yield job_executor
