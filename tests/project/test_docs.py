"""The documented snippets and the examples run, and the docs' links resolve."""

import ast
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest

from social_rec_env.envs.registration import REPLAY_IDS, SIMULATED_IDS

pytestmark = pytest.mark.usefixtures("limit_to_one_worker")

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RELEASED_PAGES = sorted((ROOT / "tests/stored").glob("snippets-*/*.txt"), reverse=True)
EXPECTED_EXAMPLE_OUTPUT = {
    "loop.py": "Regret after 100 steps",
    "own_graph.py": "thompson",
    "own_agent.py": "EpsilonGreedy",
    "bandit_libraries.py": "MABWiser UCB1",
    "one_at_a_time.py": "Friends",
    "own_likes.py": "auto",
    "polarisation.py": "planner",
    "own_dynamics.py": "independent",
    "choose_a_policy.py": "Best by dr: greedy, with the graph",
    "ab_test.py": "Randomising communities measures 0.9",
}
EXAMPLE_ARGUMENTS = {"polarisation.py": ["polarisation.png", "1"]}  # One seed instead of six.


def write_input_files(directory):
    """Write the files that the documented snippets read."""
    rng = np.random.default_rng(0)
    mean_ratings = 3 + rng.standard_normal((120, 2)) @ rng.standard_normal((2, 60))
    rating_rows = (
        f"{user},{item},{mean_ratings[user, item] + rng.normal(0, 0.3):.1f}"
        for user, item in np.argwhere(rng.random((120, 60)) < 0.4)
    )
    link_rows = (f"{user},{(user + offset) % 120}" for user in range(120) for offset in (1, 5))
    (directory / "ratings.csv").write_text("\n".join(["user,item,rating", *rating_rows]))
    (directory / "links.csv").write_text("\n".join(["source,target", *link_rows]))
    shutil.copytree(ROOT / "examples", directory / "examples")


def extract_commands(text):
    """Return the arguments of each `social-rec` line in the `sh` blocks of a page."""
    shell_code = "".join(re.findall(r"(?s)```sh\n(.*?)```", text)).replace("\\\n", "")
    lines = re.findall(r"(?m)^social-rec (.*)", shell_code)
    return [shlex.split(line, comments=True) for line in lines]


def extract_python_blocks(text):
    return re.findall(r"(?s)```python\n(.*?)```", text)


def normalize_python_block(block):
    """Return a block's syntax tree as text, without comments or the names of its variables."""
    tree = ast.parse(block)
    names = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
    variables = list(dict.fromkeys(name.id for name in names if isinstance(name.ctx, ast.Store)))
    for name in names:
        if name.id in variables:
            name.id = f"variable_{variables.index(name.id)}"
    return ast.dump(tree)


def is_subsequence(snippets, other_snippets):
    remaining = iter(other_snippets)
    return all(snippet in remaining for snippet in snippets)


def collect_snippets(extract_snippets, normalize_snippet=tuple):
    """Return each page's snippets, except for a page whose snippets another page runs too."""
    snippets_by_page = {
        page: extract_snippets(page.read_text(encoding="utf-8"))
        for page in [*PAGES, *RELEASED_PAGES]
    }
    current_pages = sorted(PAGES, key=lambda page: -len(snippets_by_page[page]))
    parameters, collected = [], []
    for page in [*current_pages, *RELEASED_PAGES]:
        snippets = snippets_by_page[page]
        # A variable's name matters to later blocks, so a current page must match exactly.
        normalize = normalize_snippet if page in RELEASED_PAGES else tuple
        forms = list(map(normalize, snippets))
        if forms and not any(is_subsequence(forms, map(normalize, s)) for s in collected):
            collected.append(snippets)
            parameters.append(pytest.param(snippets, id=page.relative_to(ROOT).as_posix()))
    return parameters


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve_and_tables_are_filled(page):
    text = page.read_text(encoding="utf-8")
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", text):
        assert (page.parent / target).exists(), target
    assert not re.search(r"<!-- \S+ -->\n<!-- end -->", text), "a table is empty"


def test_table_markers_are_unique():
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    markers = re.findall(r"(?m)^<!-- (?!end )(\S+) -->$", text)
    assert sorted(markers) == sorted(set(markers))


def test_site_navigation_lists_every_page():
    config = tomllib.loads((ROOT / "zensical.toml").read_text(encoding="utf-8"))
    listed_names = set(re.findall(r"[\w.-]+\.md", str(config["project"]["nav"])))
    assert {page.name for page in (ROOT / "docs").glob("*.md")} <= listed_names


def test_every_id_and_agent_has_a_section():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    names_by_page = {
        "ids.md": {*SIMULATED_IDS, *REPLAY_IDS},
        "agents.md": set(project["entry-points"]["social_rec_env.agents"]),
    }
    for page, names in names_by_page.items():
        text = (ROOT / "docs" / page).read_text(encoding="utf-8")
        assert set(re.findall(r"(?m)^### `(.+)`$", text)) == names


@pytest.mark.parametrize("commands", collect_snippets(extract_commands))
def test_documented_commands_run(commands, tmp_path, command):
    write_input_files(tmp_path)
    for arguments in commands:
        completed = command(*arguments)
        assert completed.returncode == 0, completed.stderr


@pytest.mark.parametrize("blocks", collect_snippets(extract_python_blocks, normalize_python_block))
def test_documented_python_blocks_run_as_one_script(blocks, tmp_path):
    write_input_files(tmp_path)
    (tmp_path / "page.py").write_text("\n".join(blocks), encoding="utf-8")
    completed = subprocess.run(
        [sys.executable, "page.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert completed.returncode == 0, completed.stderr


@pytest.mark.parametrize("name", EXPECTED_EXAMPLE_OUTPUT)
def test_examples_run(name, tmp_path):
    arguments = [sys.executable, ROOT / "examples" / name, *EXAMPLE_ARGUMENTS.get(name, [])]
    completed = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True)
    assert completed.returncode == 0, completed.stderr
    assert EXPECTED_EXAMPLE_OUTPUT[name] in completed.stdout


def test_every_example_is_run():
    """Three examples are covered by the ecosystem tests and the CLI tests."""
    tested_names = {*EXPECTED_EXAMPLE_OUTPUT, "deep_rl.py", "deep_rl_slates.py", "for_a_paper.py"}
    assert {path.name for path in (ROOT / "examples").glob("*.py")} == tested_names


def test_every_benchmark_imports():
    names = [path.stem for path in (ROOT / "benchmarks").glob("*.py")]
    code = f"import {', '.join(names)}"
    completed = subprocess.run(
        [sys.executable, "-c", code], cwd=ROOT / "benchmarks", capture_output=True
    )
    assert completed.returncode == 0, completed.stderr
