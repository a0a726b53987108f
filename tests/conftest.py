import os

# The test workers already use every core. This must be set before NumPy is imported.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from social_rec_env import cli

settings.register_profile(
    "deterministic", max_examples=40, derandomize=True, deadline=None, database=None
)
settings.load_profile("deterministic")


@pytest.fixture
def real_data():
    """Return the directory of the public data sets, which may not be redistributed."""
    directory = Path(os.environ.get("SOCIAL_REC_DATA", Path(__file__).parents[1] / "datasets"))
    if not directory.is_dir():
        pytest.skip(f"no data sets in {directory}; set SOCIAL_REC_DATA to their directory")
    return directory


@pytest.fixture
def limit_to_one_worker(monkeypatch):
    """Make `jobs` default to 1, in subprocesses too. Each worker costs over 1 s of CPU to start."""
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Return a function that runs the CLI in this process, to avoid the startup cost."""
    monkeypatch.chdir(tmp_path)

    def run_in_process(*arguments):
        monkeypatch.setattr(sys, "argv", ["social-rec", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            cli.main()
        (stdout, stderr), exit_code = capsys.readouterr(), exit_info.value.code
        if isinstance(exit_code, str):  # The interpreter prints it to stderr and exits with 1.
            exit_code, stderr = 1, f"{stderr}{exit_code}\n"
        return subprocess.CompletedProcess(arguments, exit_code or 0, stdout, stderr)

    return run_in_process
