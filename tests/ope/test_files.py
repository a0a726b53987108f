"""Saved logs, users' own tables, and the commands."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from social_rec_env.data import OptionNeeded
from social_rec_env.ope import InteractionLog, file_format, list_cells, read_log

STORED = Path(__file__).parents[1] / "stored"
HEADER = "user,candidates,item,click,propensity"
SMALL_ENV = ("--env", "SocialRecSmall-v0", "--steps", 20, "--set", "candidates=4")


def assert_same_log(log, expected_log):
    for name, expected in vars(expected_log).items():
        assert_array_equal(getattr(log, name), expected, err_msg=name)


def read_lines(directory, *lines, **options):
    (directory / "log.csv").write_text("\n".join(lines))
    return read_log(directory / "log.csv", **options)


@pytest.mark.parametrize("name", ["log-v1.csv", "log-v1.parquet"])
def test_stored_logs_open(name):
    expected_log = InteractionLog(
        users=[2, 0, 2],
        candidates=[[4, 1, 7], [0, 5, 4], [3, 7, 1]],
        actions=[[1, 0], [2, 1], [0, 2]],
        rewards=[[0, 1], [0, 0], [1, 0]],
        propensities=[[0.9, 0.95], [0.05, 0.5], [1 / 3, 0.125]],
        n_items=8,
        click_model="cascade",
        depends_on_actions=True,
        metadata={"seed": 3},
    )
    assert_same_log(read_log(STORED / name), expected_log)


@settings(max_examples=12)
@given(st.integers(1, 9), st.booleans(), st.sampled_from([(), (1,), (2,)]), st.booleans())
def test_round_trips_are_exact(tmp_path_factory, row_count, has_candidates, slate_shape, flag):
    rng, shape = np.random.default_rng(row_count), (row_count, *slate_shape)
    permutations = rng.random((row_count, 4)).argsort()
    log = InteractionLog(
        users=rng.integers(5, size=row_count),
        candidates=permutations[:, ::-1] if has_candidates else None,
        actions=permutations[:, : np.prod(slate_shape, dtype=int)].reshape(shape),
        rewards=rng.standard_normal(shape),
        propensities=rng.random(shape) ** 9,
        n_items=4,
        depends_on_actions=flag,
        metadata={"note": 'a, "b"; #c'} if flag else None,
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(file_format, "_CSV_BLOCK_ELEMENTS", 20)
        patch.setattr(list_cells, "_BLOCK_ELEMENTS", 8)
        assert_same_log(read_log(log.to_frame()), log)
        for name in ("log.csv", "log.parquet"):
            log.save(path := tmp_path_factory.mktemp("log") / name)
            assert_same_log(read_log(path), log)


def test_attributes_survive_filtering_and_renaming():
    frame = pd.read_csv(STORED / "log-v1.csv")[1:].rename(columns=str.upper)
    log = read_log(frame)
    assert (len(log), log.depends_on_actions, log.metadata) == (2, True, {})
    with pytest.raises(ValueError, match="format_version=2, but this release reads version 1"):
        read_log(frame.assign(FORMAT_VERSION=2))
    with pytest.raises(ValueError, match="each user must be an index, got 'x'"):
        read_log(frame.assign(USER=["x", "1"]))


@pytest.mark.parametrize(
    "template", ["{}|{}", '"{}, {}"', "{} {}", "\"['{}', '{}']\"", "['{}' '{}']", '"({},{})"']
)
def test_own_table_with_names_and_lists(template, tmp_path):
    first, second = template.format("tea", "jam"), template.format("pie", "tea")
    log = read_lines(tmp_path, HEADER, f"bo,{first},jam,yes,0.5", f"al,{second},pie,no,0.25")
    assert (log.user_ids, log.item_ids) == (("al", "bo"), ("jam", "pie", "tea"))
    assert_array_equal(log.candidates, [[2, 0], [1, 2]])
    assert_array_equal([log.users, log.actions, log.rewards], [[1, 0], [1, 0], [1, 0]])


def test_ids_map_to_given_indices():
    frame = pd.DataFrame({"user": [20, 10], "item": ["b", "a"], "reward": 1.0, "pscore": 0.5})
    log = read_log(frame, user_ids=[20, 30, 10], item_ids=["c", "b", "a"])
    assert_array_equal([log.users, log.items], [[0, 2], [1, 2]])
    assert log.n_candidates == 3
    with pytest.raises(ValueError, match="row 1: the user must be in user_ids, got 10"):
        read_log(frame, user_ids=[20], n_items=2)
    with pytest.raises(OptionNeeded, match="n_items="):
        read_log(frame)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("2,[5 6],6,1,0", r"line 3: propensities must be in \(0, 1\], got 0"),
        ("2,[5 6],7,1,0.5", "line 3: the item must be one of the row's candidates, got 7"),
        ("2,[5 6 7],7,1,0.5", "line 3: the candidates must have 2 entries"),
        ("2,[5 5],5,1,0.5", "line 3: a row's candidates must be distinct, got 5"),
        ("2,[5 ...],5,1,0.5", "line 3: the candidates was abbreviated"),
        ("2,[5 nan],5,1,0.5", "line 3: the candidate is missing"),
    ],
)
def test_invalid_rows_name_their_line(row, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        read_lines(tmp_path, HEADER, "1,[3 4],3,0,0.5", row)


def test_actions_that_may_be_ids_need_an_option(tmp_path):
    lines = HEADER.replace("item", "action"), "1,[1 0],0,0,0.5", "2,[0 1],1,1,0.5"
    with pytest.raises(OptionNeeded, match="item=3 for ids, or action=3 for positions"):
        read_lines(tmp_path, *lines)
    assert_array_equal(read_lines(tmp_path, *lines, item=3).actions, [1, 1])
    assert_array_equal(read_lines(tmp_path, *lines, action=3).actions, [0, 1])


def test_commands_compare_estimates_with_the_true_value(command, tmp_path):
    assert command("log", *SMALL_ENV, "--agent", "random", "--seed", 5).returncode == 0
    assert (read_log(tmp_path / "log.csv").propensities == 0.25).all()
    completed = command("ope", "log.csv", "--agent", "regression", "--estimator", "dr")
    assert completed.returncode == 0, completed.stderr
    words = completed.stdout.split()
    assert words[:6] == ["regression,", "on", "100", "rows:", "true", "value"]
    low, high = map(float, words[words.index("dr") + 2 :][:2])
    assert 0.3 < low < float(words[6]) < high
    assert (tmp_path / "estimates.png").read_bytes().startswith(b"\x89PNG")
    assert "does not reproduce" in command("ope", "log.csv", "--set", "alpha=0.9").stderr


def test_a_log_cannot_select_code_to_run(command, tmp_path):
    (tmp_path / "model.py").write_text("def rate(u, v):\n    return (v @ u[..., None])[..., 0]\n")
    setting = ("--set", "rating_function=model.py:rate")
    assert command("log", *SMALL_ENV, "--agent", "random", *setting).returncode == 0
    assert "pass --set rating_function=model.py:rate" in command("ope", "log.csv").stderr


def test_commands_on_an_own_table(command, tmp_path):
    read_lines(tmp_path, HEADER, "al,a|b,a,1,0.5", "bo,b|c,c,0,0.25")
    assert "existing file log.csv" in command("log").stderr
    assert "records its env" in command("ope", "log.csv", "--agent", "auto").stderr
    completed = command("ope", "log.csv", "--estimator", "ips")
    assert completed.stdout.split("ips")[1].split()[0] == "0.5"
    assert "Warning: the effective sample size" in completed.stdout
