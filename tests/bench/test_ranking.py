"""Selection of the ranking score, and exclusion of oracle agents from the best rank."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support.ranking import make_oracle, negate_reward
from support.worlds import make_random_world

from social_rec_env import SocialRecEnv, TrueProfiles
from social_rec_env.bench import AgentSpec, Scenario, load_results
from social_rec_env.bench.report import tables
from social_rec_env.bench.report.ranking_columns import RANKING_COLUMNS, RankingColumn
from social_rec_env.bench.report.tables import build_tables

AGENTS = ["random", "thompson"]


def get_ranking(results):
    return [row[0] for row in build_tables(results)[0].rows[: len(results.all_groups)]]


@pytest.fixture
def register_env(monkeypatch):
    def register_class(env_class):
        spec = gym.envs.registration.EnvSpec("Custom-v0", env_class, kwargs={"n_users": 5})
        monkeypatch.setitem(gym.registry, spec.id, spec)
        return spec.id

    return register_class


def test_reward_wrapper_ranks_by_reward_unless_rank_by_overrides(
    run_small_benchmark, tmp_path, disable_plots
):
    results = run_small_benchmark(AGENTS, env_wrappers=[negate_reward], steps=20, out=tmp_path)
    assert get_ranking(results) == get_ranking(load_results(tmp_path)) == AGENTS
    assert results.summary().regret.idxmin() == results.summary().reward.idxmin() == 1
    assert get_ranking(load_results(tmp_path, rank_by="regret")) == AGENTS[::-1]
    run_small_benchmark(
        "random", env_wrappers=[negate_reward], steps=20, out=tmp_path, rank_by="regret"
    )
    assert get_ranking(load_results(tmp_path)) == AGENTS[::-1]


def test_tuning_optimizes_the_ranking_score(run_small_benchmark):
    spec = AgentSpec("thompson", search_space={"exploration": [0.5, 100]})
    options = {"env_wrappers": [negate_reward], "steps": 20, "tune": 2, "tune_seeds": 1}
    assert run_small_benchmark(spec, **options).winner("thompson") == {"exploration": 100}
    assert run_small_benchmark(spec, rank_by="regret", **options).winner("thompson") == {
        "exploration": 0.5
    }


def test_observation_wrapper_that_overrides_step_ranks_by_reward(run_small_benchmark):
    class Bonus(gym.ObservationWrapper):
        def observation(self, observation):
            return observation

        def step(self, action):
            observation, reward, *rest = self.env.step(action)
            return observation, reward + 1, *rest

    wrappers = [Bonus, gym.wrappers.RecordEpisodeStatistics]
    headers = [
        build_tables(run_small_benchmark("random", env_wrappers=wrapper))[0].header
        for wrapper in wrappers
    ]
    assert [header[2] for header in headers] == ["reward", "regret"]


def test_rank_by_accepts_reward_and_rejects_unknown_value(run_small_benchmark):
    assert build_tables(run_small_benchmark("random", rank_by="reward"))[0].header[2] == "reward"
    with pytest.raises(ValueError, match=r"rank_by.*'lift'"):
        run_small_benchmark("random", rank_by="lift")


@pytest.mark.parametrize("overrides_step", [False, True])
def test_overriding_profiles_raises(overrides_step):
    class Doubled(SocialRecEnv):
        @property
        def profiles(self):
            return 2 * super().profiles

        if overrides_step:

            def step(self, action):
                return super().step(action)

    with pytest.raises(ValueError, match=r"Doubled.*profiles"):
        env = Doubled(n_users=2)
        env.reset()
        env.step([0, 0])


@pytest.mark.parametrize("calls_base_step", [False, True])
def test_subclass_step_supplies_regret_and_ranks_by_reward(
    run_small_benchmark, register_env, calls_base_step
):
    class Custom(SocialRecEnv):
        def step(self, action):
            if calls_base_step:
                super().step(action)
            return np.zeros(5, np.float32), 3.0, False, False, {"regret": 7.0}

    results = run_small_benchmark("random", register_env(Custom))
    assert_allclose(results.frame[["reward", "regret"]], [[3, 7]] * 10)
    assert results.frame.random_regret.isna().all()
    assert "single_item_regret" not in results.frame
    assert build_tables(results)[0].header[2] == "reward"


def test_agent_that_sees_hidden_state_is_marked_and_never_best(run_small_benchmark, tmp_path):
    oracle = AgentSpec(make_oracle, name="Oracle", wrappers=[lambda env: TrueProfiles(env)])
    run_small_benchmark([oracle, *AGENTS], steps=20, out=tmp_path)
    results, label = load_results(tmp_path), "Oracle, sees hidden state"
    assert results.summary().regret[0] < 1e-6
    assert get_ranking(results) == ["thompson", "random", label]
    assert set(results.paired().baseline) == {"thompson"}
    for path in results.report(tmp_path)[:4]:
        assert label in path.read_text()
    bold_rows = [line for line in results.latex().splitlines() if r"\textbf" in line]
    assert bold_rows[-1].startswith("thompson")
    assert not any("Oracle" in row for row in bold_rows)
    assert results.plot().legends[0].get_texts()[0].get_text() == label
    frame = pd.read_csv(tmp_path / "results.csv")
    assert frame.sees_hidden_state.equals(frame.agent == "Oracle")


def test_rounding_error_in_an_oracle_regret_counts_as_zero(run_small_benchmark):
    oracle = AgentSpec(make_oracle, name="Oracle", wrappers=[TrueProfiles])
    results = run_small_benchmark([oracle, "random"], sweep={"alpha": [0.2, 0.7]})
    for group in results.select("Oracle").all_groups:
        group.columns["regret"] += 1e-16
    assert build_tables(results)[0].rows[1][2] == "0 ± 0"
    assert results.plot().axes[0].get_yscale() == "linear"
    assert results.plot(log=True).axes[0].get_ylim()[0] > 0.1


def test_added_ranking_column_appears_in_tables(run_small_benchmark, monkeypatch):
    column = RankingColumn("min {score.column}", lambda row: str(row.totals.min()))
    monkeypatch.setattr(tables, "RANKING_COLUMNS", [*RANKING_COLUMNS, column])
    results = run_small_benchmark("random")
    (table,) = build_tables(results)
    totals = results.frame.groupby("seed")[["regret", "single_item_regret"]].sum()
    assert_allclose([float(row[-1]) for row in table.rows], totals.min())
    assert "<th>min regret</th>" in results._repr_html_()


def test_seed_count_excludes_the_default_world(run_small_benchmark):
    assert run_small_benchmark("random", seeds=2).all_groups[0].seeds == [1, 2]
    assert run_small_benchmark("random", seeds=[0]).all_groups[0].seeds == [0]


def test_reports_state_interval_scope_and_settings_without_directories(
    run_small_benchmark, tmp_path
):
    paths = [tmp_path / directory / "world.npz" for directory in ("first", "second")]
    for seed, path in enumerate(paths):
        make_random_world(seed).save(path)
    (tmp_path / "links.txt").write_text("1 2\n2 3\n")
    scenarios = [
        *(Scenario(settings={"world": path}) for path in paths),
        Scenario(
            "SocialRecSmall-v0", {"graph": str(tmp_path / "links.txt"), "alpha": 0.7}, "Chain"
        ),
    ]
    reports = {
        path.name: path for path in run_small_benchmark("random", scenarios).report(tmp_path)
    }
    for name in ("report.html", "summary.md", "summary.tex", "table.tex"):
        assert "Chain is SocialRecSmall-v0 (alpha=0.7, graph=" in reports[name].read_text()
    for name in ("summary.tex", "table.tex"):
        text = reports[name].read_text()
        assert tmp_path.parent.name not in text
        for expected in (
            "first/world.npz",
            "graph=links.txt",
            "one fixed world",
            "one fixed graph",
        ):
            assert expected in text


def test_plan_size_limit_is_checked_before_any_run(run_small_benchmark):
    with pytest.raises(ValueError, match=r"plan.*1,000,000,000"):
        run_small_benchmark("random", "SocialRecEcho-v0", steps=1_000_000, timeout=30)
