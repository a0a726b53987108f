import importlib
import os
import re
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
TIMEOUT_SECONDS = 200


def run_subprocess(*command, **options):
    completed = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, timeout=TIMEOUT_SECONDS, **options
    )
    assert completed.returncode == 0, completed.stdout + completed.stderr
    return completed.stdout


def test_wheel_works_outside_the_checkout(tmp_path, monkeypatch):
    """Install a wheel built from the sdist, reusing only this environment's dependencies."""
    monkeypatch.delenv("PYTHONPATH", raising=False)  # It would shadow the installed wheel.
    run_subprocess(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT)
    (wheel,) = tmp_path.glob("*.whl")
    top_level_names = {name.split("/")[0] for name in zipfile.ZipFile(wheel).namelist()}
    package_names = {name for name in top_level_names if not name.endswith("dist-info")}
    assert package_names == {"social_rec_env", "social_rec_agents"}
    run_subprocess(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    scripts = tmp_path / "venv" / ("Scripts" if os.name == "nt" else "bin")
    python = scripts / "python"
    run_subprocess(
        sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", "--no-index", wheel
    )
    code = "import sysconfig; print(sysconfig.get_path('purelib'))"
    site_packages = run_subprocess(python, "-c", code).strip()
    Path(site_packages, "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    assert site_packages in run_subprocess(
        python, "-c", "import social_rec_agents as a; print(a.__file__)", cwd=tmp_path
    )
    assert "linrel" in run_subprocess(
        scripts / "social-rec", "bench", "--env", "SocialRecSmall-v0", "--seeds", 2, cwd=tmp_path
    )
    assert "report.html" in run_subprocess(
        scripts / "social-rec", "report", "results", cwd=tmp_path
    )


def test_import_does_not_load_lazy_dependencies():
    code = (
        "import sys; from social_rec_env import *; from social_rec_agents import *; "
        "from social_rec_env.cli import app; app.registered_commands; print(*sys.modules)"
    )
    loaded_modules = set(run_subprocess(sys.executable, "-c", code).split())
    assert not {"pandas", "matplotlib", "networkx", "loky", "pooch"} & loaded_modules


def test_every_exported_name_resolves():
    for name in (
        "social_rec_env",
        "social_rec_env.bench",
        "social_rec_env.cli",
        "social_rec_agents",
    ):
        package = importlib.import_module(name)
        assert all(getattr(package, export) for export in package.__all__)


SIZE_LIMIT_SCRIPT = """
import resource, sys
import gymnasium as gym, numpy as np
from scipy import sparse
from social_rec_env import *
from social_rec_env.bench import AgentSpec, benchmark
from social_rec_env.data import *

with open("huge.txt", "wb") as file:
    file.truncate(3 * 10**9)
with open("huge.mtx", "w") as file:
    file.write("%%MatrixMarket matrix coordinate real general\\n900000000 900000000 1\\n1 1 1\\n")
large_env = gym.make("SocialRecLarge-v0")
wide_env = gym.make("SocialRecLarge-v0", n_features=300)
resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9,) * 2)
make_env = lambda **keywords: gym.make("SocialRec-v0", **keywords)
for oversized_call in [
    lambda: make_env(n_users=10**5),
    lambda: make_env(n_users=10**9, graph="small_world"),
    lambda: make_env(n_users=10**7, n_features=1, graph="small_world"),
    lambda: make_env(n_items=10**9),
    lambda: make_env(n_features=10**10, catalog="ball"),
    lambda: make_env(n_features=10**8, catalog="box"),
    lambda: make_env(graph=sparse.coo_array((10**9, 10**9))),
    lambda: make_env(graph=sparse.coo_array((10**8, 10**8))),
    lambda: Influence(sparse.eye_array(10**5)).toarray(),
    lambda: SocialRecVectorEnv("SocialRec-v0", 10**7),
    lambda: AgentSpec.from_value("linrel").build(large_env, 0),
    lambda: AgentSpec.from_value("goblin").build(large_env, 0),
    lambda: AgentSpec.from_value("thompson:solver=dense").build(large_env, 0),
    lambda: AgentSpec.from_value("thompson").build(wide_env, 0),
    lambda: AgentSpec.from_value("independent").build(wide_env, 0),
    lambda: read_ratings("huge.txt"),
    lambda: read_graph("huge.mtx"),
    lambda: fit("huge.txt", "huge.mtx", features=10**6),
    lambda: benchmark(seeds=10**12),
]:
    try:
        oversized_call()
        sys.exit(f"no ValueError at line {oversized_call.__code__.co_firstlineno}")
    except ValueError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="requires RLIMIT_AS")
def test_oversized_inputs_raise_before_allocating(tmp_path):
    messages = run_subprocess(sys.executable, "-c", SIZE_LIMIT_SCRIPT, cwd=tmp_path).splitlines()
    assert len(messages) == SIZE_LIMIT_SCRIPT.count("lambda:")
    for message in messages:
        assert re.search(r"(limit|at most|1 to)\D*\d", message), message
