"""The `social-rec` command: argument parsing and output."""

import atexit
import gc
import sys

lazy from social_rec_env.bench.execution.worker_pool import start_idle_worker
lazy from social_rec_env.cli.application import app

__all__ = ["app", "main"]

_GC_THRESHOLD = 100_000  # Allocations between collections. Imports create almost no garbage.


def main() -> None:
    """Run the command, and report usage and input errors as one line without a traceback."""
    if sys.argv[1:2] == ["bench"]:
        _prepare_benchmark()
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], prog_name="social-rec", standalone_mode=False))
    except OSError as error:
        sys.exit(
            f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}"
        )
    except ValueError as error:
        sys.exit(f"error: {error}")
    except Exception as error:
        # Typer's usage errors have no public class, and their default output has four lines.
        if not hasattr(error, "format_message"):
            raise
        sys.exit(f"error: {error.format_message()} See --help.")


def _prepare_benchmark() -> None:
    """Shorten the startup and the exit of a process that only dispatches runs to workers."""
    gc.set_threshold(_GC_THRESHOLD)
    atexit.register(gc.freeze)  # Skips the collections at exit.
    start_idle_worker()  # Its imports overlap with those of this process.
