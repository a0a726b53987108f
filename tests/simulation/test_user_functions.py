"""A user's own `dynamics` and `rating_function`."""

import pickle
import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from numpy.testing import assert_allclose, assert_array_equal
from support.episodes import make_small_env, run_named_agent
from support.worlds import play_random_steps

from social_rec_env import SocialRecVectorEnv, briefing, shift

MODELS_SOURCE = """
import numpy as np

class Counter:
    def reset(self, rng):
        self.count = rng.random()
    def __call__(self, state, rng):
        self.count += 1
        return np.full(state.profiles.shape, self.count)
"""


def apply_mean_dynamics(state, rng):
    social_term = state.influence @ state.profiles
    return state.alpha * state.inherent_profiles + (1 - state.alpha) * social_term


def compute_squared_products(profiles, item_vectors):
    return np.einsum("kd,kcd->kc", profiles, item_vectors) ** 2


class StepRecorder:
    def reset(self, rng):
        self.steps = []

    def __call__(self, state, rng):
        self.steps.append(state.step)
        assert self.steps == [0, 1, 2][: state.step + 1]
        return state.profiles + rng.random() + state.feedback.vectors


@pytest.mark.parametrize(
    "keywords",
    [
        {},
        {"arrivals": 1, "candidates": 3, "feedback": "click"},
        {"arrivals": 3, "candidates": 3},
        {"alpha": "degree", "drift": 0.1, "rewiring_rate": 0.5, "confidence_radius": 1},
    ],
)
def test_custom_functions_reproduce_the_built_in_ones(keywords):
    functions = {"dynamics": apply_mean_dynamics, "rating_function": compute_squared_products}
    results = []
    for models in (functions, {"rating_function": "quadratic"}):
        columns = run_named_agent("random", make_small_env(4, **keywords, **models))
        envs = SocialRecVectorEnv("SocialRecSmall-v0", 2, **keywords, **models)
        envs.reset(seed=0)
        envs.action_space.seed(0)
        regrets = [envs.step(envs.action_space.sample())[4]["regret"] for _ in range(4)]
        results.append([*np.transpose(regrets), columns["regret"], columns["random_regret"]])
    assert_allclose(*results, atol=1e-9)


def test_dynamics_are_scored_by_reward_unless_declared_independent_of_the_actions():
    env = make_small_env(2, dynamics=apply_mean_dynamics)
    assert (env.unwrapped.depends_on_actions, env.unwrapped.scored_by) == (True, "reward")
    assert briefing(env).dynamics == "mean"
    assert "single_item_regret" not in run_named_agent("random", env)
    with pytest.raises(ValueError, match="undefined for custom dynamics"):
        shift(env)

    def read_feedback_later(state, rng):
        return state.feedback.vectors if state.step == 2 else state.profiles

    read_feedback_later.depends_on_actions = False
    env = make_small_env(2, dynamics=read_feedback_later)
    assert (env.unwrapped.depends_on_actions, env.unwrapped.scored_by) == (False, "regret")
    assert "single_item_regret" in run_named_agent("random", env)
    assert shift(env) == 0
    with pytest.raises(ValueError, match=r"step 2.*state\.feedback.*depends_on_actions=False"):
        env.step([0] * 10)


def test_each_env_has_its_own_object_which_never_sees_a_discarded_step():
    keywords = {"dynamics": StepRecorder(), "max_episode_steps": 3}
    native = SocialRecVectorEnv("SocialRecSmall-v0", 2, **keywords)
    sync = gym.make_vec("SocialRecSmall-v0", 2, "sync", **keywords)
    native.reset(seed=0)
    sync.reset(seed=0)
    for _ in range(6):
        actions = native.action_space.sample()
        assert_allclose(native.step(actions)[1], sync.step(actions)[1], rtol=1e-6)


def test_draws_of_a_step_do_not_depend_on_the_number_of_earlier_draws():
    def draw_by_action(state, rng):
        return np.full((10, 5), rng.random(1 + state.feedback.items[0])[0])

    histories = []
    for item in (0, 5):
        env = make_small_env(dynamics=draw_by_action).unwrapped
        env.reset(seed=0)
        histories.append([env.step([item] * 10) and env.profiles[0, 0] for _ in range(3)])
    assert histories[0] == histories[1]
    assert len(set(histories[0])) == 3


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda state: state.profiles[0], r"shape \(10, 5\), got \(5,\)"),
        (lambda state: None, "got None"),
        (lambda state: state.profiles * np.nan, "got nan"),
        (lambda state: state.profiles * 1e40, "at most"),
        (lambda state: state.profiles * 1j, "real numbers"),
        (lambda state: state.profiles.fill(0), "must not modify"),
        (lambda state: state.inherent_profiles.fill(0), "must not modify"),
        (lambda state: state.alpha.fill(0), "must not modify"),
        (lambda state: state.feedback.values.fill(0), "must not modify"),
        (lambda state: state.influence.weights.data.fill(0), "must not modify"),
        (lambda state: setattr(state, "profiles", 0), "cannot assign to field 'profiles'"),
        (lambda state: {}["key"], r"KeyError: 'key' \(.*test_user_functions.py, line"),
    ],
)
@pytest.mark.parametrize("num_envs", [None, 2])
def test_invalid_dynamics_raise_with_the_name_and_the_step(fault, message, num_envs):
    def faulty_dynamics(state, rng):
        return fault(state) if state.step == 1 else state.profiles

    keywords = {"dynamics": faulty_dynamics, "alpha": "degree", "drift": 0.1}
    env = make_small_env(**keywords)
    if num_envs:
        env = SocialRecVectorEnv("SocialRecSmall-v0", num_envs, **keywords)
    env.reset(seed=0)
    env.step(action := env.action_space.sample())
    with pytest.raises(ValueError, match=f"at step 1, .*dynamics=faulty_dynamics .*{message}"):
        env.step(action)
    with pytest.raises(gym.error.ResetNeeded):
        env.step(action)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda profiles, items: profiles[:, 0], r"shape \(10, 1\), got \(10,\)"),
        (lambda profiles, items: items[..., 0] * np.inf, "finite"),
        (lambda profiles, items: profiles.fill(0), "must not modify"),
        (lambda profiles, items: items.fill(0), "must not modify"),
        (lambda profiles, items: (items - items.mean(1, keepdims=True))[..., 0], "one item"),
        (lambda profiles, items: items @ profiles.mean(axis=0), "one profile"),
    ],
)
def test_invalid_rating_function_raises_with_the_name_and_the_step(function, message):
    with pytest.raises(ValueError, match=f"at step 0, .*rating_function=<lambda> .*{message}"):
        play_random_steps(make_small_env(rating_function=function), 1)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"dynamics": "missing.py:spread"}, "file not found"),
        ({"dynamics": "numpy:missing"}, "no attribute 'missing'"),
        ({"rating_function": "numpy:pi"}, "rating_function=numpy:pi must be callable"),
        ({"dynamics": apply_mean_dynamics, "pull": 0.1}, "pull=0.1.*apply_mean_dynamics"),
    ],
)
def test_invalid_function_keywords_raise(keywords, message):
    with pytest.raises(ValueError, match=message):
        make_small_env(**keywords)


def test_json_spec_names_importable_functions_and_rejects_others():
    env = make_small_env(
        dynamics=apply_mean_dynamics,
        rating_function=compute_squared_products,
        change_points=range(1, 3),
    )
    restored_env = gym.make(EnvSpec.from_json(env.spec.to_json()))
    np.testing.assert_equal(play_random_steps(restored_env, 3), play_random_steps(env, 3))
    with pytest.raises(TypeError, match="dynamics=<lambda> has no JSON form"):
        make_small_env(dynamics=lambda state, rng: 0).spec.to_json()


def test_object_from_a_file_unpickles_mid_episode_in_another_process(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "counter_model.py").write_text(MODELS_SOURCE)
    env = make_small_env(dynamics=f"{tmp_path}/counter_model.py:Counter").unwrapped
    play_random_steps(env, 2)
    code = (
        "import pickle, sys; env = pickle.load(sys.stdin.buffer); env.step([0] * 10); "
        "print(env.profiles[0, 0])"
    )
    output = subprocess.check_output([sys.executable, "-c", code], input=pickle.dumps(env))
    env.step([0] * 10)
    assert_array_equal(env.profiles, float(output))
