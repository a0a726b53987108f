import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from support.command import run_cli

from social_rec_env import __version__
from social_rec_env.bench.config.parameters import parse_assignments
from social_rec_env.cli.printing import print_table


def test_bench_output_can_be_reported(user_agent_module, tmp_path, command, limit_to_one_worker):
    agents = [
        "--agent",
        "custom.py:Custom:name=[red]<b>=1+1$_",
        "--agent",
        "custom:Custom",
        "--agent",
        "thompson",
    ]
    completed = run_cli(
        "bench",
        "--env",
        "SocialRecSmall-v0",
        "--set",
        "alpha=1",
        "--steps",
        7,
        *agents,
        cwd=tmp_path,
    )
    assert completed.returncode == 0, completed.stderr
    frame = pd.read_csv("results/results.csv")
    assert {"env", "agent", "reveal", "seed", "step", "reward", "regret", "seconds"} <= set(frame)
    assert len(frame) == 3 * 5 * 7
    assert f"{frame[frame.agent == 'thompson'].regret.sum() / 5:.0f} ±" in " ".join(
        completed.stdout.split()
    )
    assert "[red]<b>=1+1$_" in completed.stdout
    assert Path("results/regret.png").read_bytes().startswith(b"\x89PNG")
    report = command("report", "results", "--baseline", "Custom")
    assert "the baseline is Custom" in report.stdout
    assert Path("results/report.html").exists()


def test_flags_override_toml_sweep(tmp_path, command):
    sweep = Path(__file__).parents[2] / "examples/sweep.toml"
    completed = command("bench", sweep, "--steps", 2, "--seeds", 1, "--set", "alpha=0.2,0.4")
    frame = pd.read_csv(tmp_path / "results-sweep/results.csv")
    assert completed.returncode == 0
    assert (set(frame["env.alpha"]), set(frame["env.n_users"]), len(frame)) == (
        {0.2, 0.4},
        {20},
        20,
    )


def test_agent_crash_prints_traceback_and_exits_with_1(user_agent_module, command):
    completed = command("bench", "--steps", 2, "--agent", "custom.py:Custom:fail_on=1")
    assert completed.returncode == 1
    assert "ZeroDivisionError" in completed.stderr
    assert "Incomplete" in completed.stdout


@pytest.mark.parametrize(
    ("arguments", "pattern"),
    [
        ("bench --env SocialRec-v9", "unknown env"),
        ("bench --set alpha", "key=value"),
        ("bench --world nowhere.npz", "nowhere.npz"),
        ("bench --env CartPole-v1", "CartPole-v1"),
        ("bench --agent random --out custom.py/out", "custom.py"),
        ("bench --steps many", "--steps"),
        ("report .", "manifest.json"),
        ("check custom.py:Custom:fail_on=0", "ZeroDivisionError"),
        ("check random --env Nope-v0", "unknown env"),
        ("fit --out w.npz", "RATINGS=None"),
        ("fit a.csv b.csv --out w.npz --ratings-options colour=1", "--ratings-options .*'colour'"),
        (
            "fit a.csv b.csv --out w.npz --ratings-options skip=1,2",
            r"--ratings-options .*skip.*1, 2",
        ),
        ("fit custom.py custom.py --out custom.py", "--out .*custom.py"),
    ],
)
def test_input_error_prints_one_line(user_agent_module, command, arguments, pattern):
    completed = command(*arguments.split())
    assert completed.returncode != 0
    (line,) = completed.stderr.splitlines()
    assert re.search(pattern, line)


def test_tuned_benchmark_can_be_filtered_and_removed(user_agent_module, command):
    with Path("custom.py").open("a") as file:
        file.write("    search_space = {'pause': [0, 0.0001]}\n")
        file.write("def first(env, agent, action): return action[0]\n")
    bench = (
        "bench --env SocialRecSmall-v0 --steps 4 --seeds 2 --agent custom.py:Custom --agent random"
    )
    flags = "--tune 2 --tune-seeds 1 --metric custom.py:first --record-every 2 --timeout 60"
    completed = command(*bench.split(), *flags.split(), "--env-wrapper=ShiftPenalty")
    assert "the best of 2 trials on 1 tuning seed" in completed.stdout, completed.stderr
    assert pd.read_csv("results/results.csv")["first"][:4].tolist() == [1] * 4
    command("report", "results", "--agent", "Custom", "--width", 4, "--log")
    assert "random" not in Path("results/table.tex").read_text()
    assert "Removed 2 runs" in command("forget", "results", "--agent=Custom").stdout


def test_wide_table_is_split_on_narrow_terminal(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "60")
    cells = [f"{k},000 ± 100" for k in range(1, 7)]
    print_table("T", ["agent", *"abcdef"], [["a name of twenty-two", *cells]], is_numeric=True)
    output = capsys.readouterr().out
    assert output.count("a name of twenty-two") == 2
    assert all(cell in output for cell in cells)


def test_paper_example_writes_table_and_figures(tmp_path, limit_to_one_worker):
    example = Path(__file__).parents[2] / "examples/for_a_paper.py"
    subprocess.run([sys.executable, example, tmp_path], check=True, capture_output=True)
    assert r"$\varepsilon$-greedy, tuned" in (tmp_path / "table.tex").read_text()
    assert len(list(tmp_path.glob("*.pdf"))) == 3


def test_version_flag_prints_version(command):
    completed = command("--version")
    assert (completed.returncode, completed.stdout) == (0, f"social-rec {__version__}\n")


def test_rank_by_flag_selects_score(command):
    arguments = ["--env", "SocialRecSmall-v0", "--agent", "random", "--steps", 2, "--seeds", 1]
    assert "ranked by the reward" in command("bench", *arguments, "--rank-by", "reward").stdout
    assert "ranked by the reward" not in command("report", "results", "--rank-by=regret").stdout


def test_list_prints_envs_agents_and_keywords(command):
    output = command("list").stdout
    assert all(word in output for word in ("SocialRecKarate-v0", "goblin", "world_seed"))


def test_parse_assignments_separates_fixed_and_swept_values():
    fixed, swept = parse_assignments(['a=1e-3,b=x,y,c=[1,2],d="p,q"', "e=FALSE,f=C:\\data\\g.txt"])
    assert fixed == {"a": 0.001, "c": [1, 2], "d": "p,q", "e": False, "f": "C:\\data\\g.txt"}
    assert swept == {"b": ["x", "y"]}
    assert parse_assignments(["h=(64,64),m=[[1,2],[3,4]]"]) == (
        {"h": (64, 64), "m": [[1, 2], [3, 4]]},
        {},
    )


def test_set_flag_overrides_scenario_settings(tmp_path, command):
    (tmp_path / "s.toml").write_text(
        'envs = [{ env = "SocialRecSmall-v0", settings = { alpha = 0.1 }, steps = 4 }]'
    )
    command("bench", "s.toml", "--set", "alpha=0.9", "--agent", "random", "--seeds", "3,7")
    frame = pd.read_csv(tmp_path / "results/results.csv")
    assert (set(frame["env.alpha"]), set(frame.seed)) == ({0.9}, {3, 7})
    assert frame.step.max() == 3


def test_import_error_reports_user_file_and_line(tmp_path):
    (tmp_path / "broken.py").write_text("import numpy as np\nnp.ones(3) + np.ones(4)\n")
    (line,) = run_cli("bench", "--agent", "broken.py:A", cwd=tmp_path).stderr.splitlines()
    assert "broken.py, line 2" in line
