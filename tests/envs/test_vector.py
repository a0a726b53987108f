import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from numpy.testing import assert_allclose

from social_rec_env import LastActionAndTime, SocialRecEnv, SocialRecVectorEnv, briefing
from social_rec_env.envs.wrappers import WRAPPERS


def assert_nested_close(actual, expected):
    """Compare nested dicts, sequences and arrays by structure, dtype and value."""
    if isinstance(expected, dict):
        assert actual.keys() == expected.keys()
        assert_nested_close([actual[key] for key in expected], list(expected.values()))
    elif isinstance(expected, tuple | list) or getattr(expected, "dtype", None) == np.dtype(object):
        for actual_item, expected_item in zip(actual, expected, strict=True):
            assert_nested_close(actual_item, expected_item)
    elif expected is None:
        assert actual is None
    else:
        assert actual.dtype == expected.dtype
        assert_allclose(actual, expected, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(
    "keywords",
    [
        {},
        {"resample": True},
        {"catalog": "ball", "start": "steady"},
        {"dynamics": "sampled", "resample": True, "n_users": 400},
        {"pull": 0.2, "alpha": "degree", "start": "steady"},
        {"pull": 0.2, "resample": True, "catalog": "ball"},
        {"arrivals": 2, "activity": "degree", "catalog": "ball", "feedback": "click"},
        {"arrivals": 1, "candidates": 3, "resample": True},
        {"candidates": 20, "feedback": "click"},
        {"slate_size": 3, "pull": 0.2},
        {"slate_size": 3, "feedback": "click", "click_model": "cascade", "rating_function": "tanh"},
        {"slate_size": 2, "feedback": "click", "click_model": "position", "candidates": 4},
    ],
)
@pytest.mark.parametrize("is_wrapped", [False, True])
def test_results_match_sync_vector_env(mode, keywords, is_wrapped):
    is_supported = {
        "CandidateFeatures": "candidates" in keywords,
        "DiscreteAction": keywords.get("arrivals") == 1,
    }
    wrappers = [WRAPPERS[name] for name in WRAPPERS if is_wrapped and is_supported.get(name, True)]
    keywords = keywords | {"max_episode_steps": 4}
    native = SocialRecVectorEnv("SocialRecSmall-v0", 3, autoreset_mode=mode, **keywords)
    sync = gym.make_vec(
        "SocialRecSmall-v0",
        3,
        vector_kwargs={"autoreset_mode": mode},
        wrappers=wrappers,
        **keywords,
    )
    assert native.autoreset_mode is native.metadata["autoreset_mode"] is mode
    for wrapper in wrappers:
        native = wrapper(native)
    assert (native.action_space, native.observation_space) == (
        sync.action_space,
        sync.observation_space,
    )
    assert_nested_close(native.reset(seed=5), sync.reset(seed=5))
    assert [world.digest() for world in native.unwrapped.worlds] == [
        env.unwrapped.world.digest() for env in sync.envs
    ]
    sync.action_space.seed(0)
    for step in range(22):
        actions = sync.action_space.sample()
        expected = sync.step(actions)
        assert_nested_close(native.step(actions), expected)
        mask = expected[3] & (mode is AutoresetMode.DISABLED)
        mask[1] |= step == 10  # From here on, the envs are at different steps.
        if mask.any():
            assert_nested_close(
                native.reset(options={"reset_mask": mask}), sync.reset(options={"reset_mask": mask})
            )


def test_step_requires_a_running_episode_and_the_batch_shape():
    envs = SocialRecVectorEnv(
        "SocialRecSmall-v0", 2, autoreset_mode="Disabled", max_episode_steps=1
    )
    actions = np.zeros((2, 10), int)
    assert briefing(envs).horizon == 1
    with pytest.raises(gym.error.ResetNeeded):
        envs.step(actions)
    envs.reset(seed=0)
    with pytest.raises(ValueError, match=r"actions.*\(2, 10\), got \(10, 2\)"):
        envs.step(actions.T)
    envs.step(actions)
    with pytest.raises(gym.error.ResetNeeded):
        envs.step(actions)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"seed": [1, 2, 3]}, "seed.*num_envs=2, got 3"),
        ({"options": {"reset_mask": [1, 0]}}, "reset_mask.*dtype=int"),
        ({"options": {"reset_mask": [True]}}, r"reset_mask.*shape=\(1,\)"),
        ({"options": {"reset_mask": [False, False]}}, "reset_mask.*False False"),
    ],
)
def test_invalid_reset_arguments_raise(keywords, message):
    with pytest.raises(ValueError, match=message):
        SocialRecVectorEnv("SocialRecSmall-v0", 2).reset(**keywords)


def test_make_vec_accepts_wrappers():
    envs = gym.make_vec("SocialRecSmall-v0", 2, wrappers=[LastActionAndTime])
    assert envs.reset(seed=0)[0].shape == (2, 61)


class RewardBonusEnv(SocialRecEnv):
    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, reward + 1, *rest


@pytest.mark.parametrize(
    ("entry_point", "name"),
    [
        (RewardBonusEnv, "RewardBonusEnv"),
        (lambda: gym.wrappers.ClipReward(SocialRecEnv(), 0, 1), "ClipReward"),
    ],
)
def test_id_with_a_subclass_or_a_wrapper_raises(monkeypatch, entry_point, name):
    monkeypatch.setitem(
        gym.registry, "Custom-v0", gym.envs.registration.EnvSpec("Custom-v0", entry_point)
    )
    with pytest.raises(ValueError, match=f"Custom-v0.*got {name}"):
        SocialRecVectorEnv("Custom-v0", 2)


def test_one_sub_environment_with_pull_matches_the_single_env():
    envs, env = SocialRecVectorEnv("SocialRecEcho-v0", 1), gym.make("SocialRecEcho-v0")
    envs.reset(seed=0)
    env.reset(seed=0)
    for _ in range(3):
        action = env.action_space.sample()
        assert_allclose(envs.step(action[None])[0][0], env.step(action)[0], atol=1e-6)
        assert_allclose(envs.outcome.random_reward, [env.unwrapped.outcome.random_reward])


def test_np_random_matches_gymnasium_vector_env():
    native, expected = (
        SocialRecVectorEnv("SocialRecSmall-v0", 3),
        gym.make_vec("SocialRecSmall-v0", 3),
    )
    for envs in (native, expected):
        envs.reset(seed=7)
        envs.reset(seed=[None, 20, None])
    assert native.np_random_seed == expected.np_random_seed == (7, 20, 9)
    assert native.np_random[1].random() == expected.np_random[1].random()
