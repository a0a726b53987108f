"""Cached profiles and best ratings give the same episodes as a new env."""

import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest

from social_rec_env.simulation import profile_cache
from social_rec_env.utils.arrays import make_read_only

STEPS = 8


def play_episode(env, seed):
    env.reset(seed=seed)
    env.action_space.seed(seed)
    steps = [env.step(env.action_space.sample()) for _ in range(STEPS)]
    return [(reward, info) for _, reward, _, _, info in steps]


@pytest.mark.parametrize("max_elements", [500, 2**19])
@pytest.mark.parametrize(
    "keywords", [{}, {"pull": 0.2}, {"resample": True}, {"arrivals": 2}, {"drift": 0.1}], ids=str
)
def test_later_episode_matches_new_env(monkeypatch, keywords, max_elements):
    monkeypatch.setattr(profile_cache, "_MAX_ELEMENTS", max_elements)
    env, new_env = (gym.make("SocialRecSmall-v0", **keywords) for _ in range(2))
    play_episode(env, seed=0)
    assert play_episode(env, seed=1) == play_episode(new_env, seed=1)


def test_later_episode_reuses_profiles():
    env, profiles = gym.make("SocialRecSmall-v0"), []
    for seed in range(2):
        play_episode(env, seed)
        profiles.append(env.unwrapped.outcome.profiles)
    assert profiles[0] is profiles[1]


def test_cache_is_bounded_and_is_not_copied(monkeypatch):
    monkeypatch.setattr(profile_cache, "_MAX_ELEMENTS", 2500)
    cache, arrays = profile_cache.ProfileCache(), [make_read_only(np.zeros(1000)) for _ in range(3)]
    for array in arrays:
        cache.add_result(array, np.ones(1))
    assert [cache.get_result(array) is not None for array in arrays] == [True, True, False]
    for clone in (copy.deepcopy(cache), pickle.loads(pickle.dumps(cache))):
        assert clone.get_result(arrays[0]) is None
