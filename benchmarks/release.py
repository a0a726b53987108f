"""The working tree's speed against that of release 0.2.0, which is extracted from git."""

import contextlib
import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
from functools import partial
from pathlib import Path

from common import ROOT, publish_table, run_sections
from timing import format_duration, measure_median_seconds

RELEASE_COMMIT = "69bc4ba"
AGENT_CLASSES = {"thompson": "ThompsonSampling", "auto": "AutoBandit"}
TIMED_USERS = 1000
DENSE_REFERENCE_USERS = 100
COMMAND_ARGUMENTS = "bench --env SocialRecSmall-v0 --agent thompson --seeds 1"
COMMAND_ROUNDS = 9


@contextlib.contextmanager
def extract_release():
    """Yield a temporary directory with the release's source."""
    command = ["git", "archive", RELEASE_COMMIT, "social_rec_env", "agents"]
    archive = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout
    with tempfile.TemporaryDirectory() as directory:
        with tarfile.open(fileobj=io.BytesIO(archive)) as file:
            file.extractall(directory, filter="data")
        yield Path(directory)


def run_python(source_root, *arguments):
    """Run Python on one source tree, in a new directory, and return its output."""
    path = os.pathsep.join([str(source_root), str(source_root / "agents")])
    environment = os.environ | {"PYTHONPATH": path, "OPENBLAS_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as directory:
        command = [sys.executable, *map(str, arguments)]
        completed = subprocess.run(command, cwd=directory, env=environment, capture_output=True)
    if completed.returncode:
        sys.exit(completed.stderr.decode())
    return completed.stdout


def run_probe(source_root, *arguments):
    return json.loads(run_python(source_root, ROOT / "benchmarks/episode_probe.py", *arguments))


def benchmark_mixing():
    rows = []
    with extract_release() as release_root:
        for name, class_name in AGENT_CLASSES.items():
            old, new = (
                run_probe(root, "time", class_name, TIMED_USERS, 0)
                | run_probe(root, "error", class_name, DENSE_REFERENCE_USERS, 0)
                for root in (release_root, ROOT)
            )
            rows += [
                [
                    f"`{name}`",
                    label,
                    format_duration(result["seconds"]),
                    f"{old['seconds'] / result['seconds']:.1f}",
                    f"{result['regret']:.4f}",
                    f"{result['error']:.3f}",
                    f"{result['profile_error']:.3f}",
                ]
                for label, result in (("0.2.0", old), ("current", new))
            ]
    header = ["agent", "release", "episode", "speedup", "normalized regret", "error"]
    publish_table("mixing", [*header, "error in the profiles"], rows)


def benchmark_command():
    arguments = ["-c", "from social_rec_env.cli import main; main()", *COMMAND_ARGUMENTS.split()]
    with extract_release() as release_root:
        old, new = measure_median_seconds(
            *(partial(run_python, root, *arguments) for root in (release_root, ROOT)),
            rounds=COMMAND_ROUNDS,
        )
    row = [format_duration(old), format_duration(new), f"{new / old:.2f}"]
    publish_table("command", ["0.2.0", "current", "ratio"], [row])


if __name__ == "__main__":
    run_sections(mixing=benchmark_mixing, command=benchmark_command)
