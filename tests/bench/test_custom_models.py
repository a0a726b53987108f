"""Benchmarks of envs with non-stationary or custom models."""

import os

import numpy as np

from social_rec_env.bench import Scenario

MODELS_SOURCE = """
import numpy as np

def hold_constant(state, rng):
    return np.full(state.profiles.shape, {value})

def read_first_feature(profiles, item_vectors):
    return profiles[:, :1] + 0 * item_vectors[..., 0]
"""


def test_named_functions_are_user_code_whose_edits_invalidate_runs(
    run_small_benchmark, disable_plots, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    settings = {
        "dynamics": "opinions.py:hold_constant",
        "rating_function": "opinions:read_first_feature",
        "noise_std": 0,
    }

    def compute_final_reward(value, resume):
        (tmp_path / "opinions.py").write_text(MODELS_SOURCE.format(value=value))
        os.utime(tmp_path / "opinions.py", (1e9 + value, 1e9 + value))
        options = {"settings": settings, "seeds": "0:1", "out": "results", "resume": resume}
        return run_small_benchmark(["random"], **options).frame.reward.iloc[-1]

    assert compute_final_reward(1, resume=False) == 10
    assert compute_final_reward(1, resume=False) == 10
    assert "use your own code are executed again" in capsys.readouterr().err
    assert compute_final_reward(2, resume=True) == 20


def test_reference_policies_are_simulated_only_where_they_are_valid(run_small_benchmark):
    settings_by_name = {
        "drift": {"drift": 0.1},
        "pull": {"pull": 0.1},
        "pull and drift": {"pull": 0.1, "drift": 0.1},
        "pull and tanh": {"pull": 0.1, "rating_function": "tanh"},
        "pull and arrivals": {"pull": 0.1, "arrivals": 2},
    }
    envs = [Scenario("SocialRecSmall-v0", item, name) for name, item in settings_by_name.items()]
    results = run_small_benchmark(["random"], envs, seeds="0:1")
    scores = {group.env_label: group.scored_by for group in results.all_groups}
    expected_scores = dict.fromkeys(settings_by_name, "wrapped_reward")
    assert scores == expected_scores | {"drift": "regret", "pull": "reward"}
    summary = results.summary()
    assert set(summary.env[np.isfinite(summary.share)]) == {"drift", "pull"}
