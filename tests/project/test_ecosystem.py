import subprocess
import sys
import warnings
from pathlib import Path

import gymnasium as gym
import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from social_rec_env import LastActionAndTime, RidgeEstimate, SocialRecVectorEnv, Training

pytestmark = pytest.mark.ecosystem


@pytest.mark.parametrize("env_id", ["SocialRec-v0", "SocialRecBall-v0", "SocialRecEcho-v0"])
def test_sb3_check_env_emits_no_warning(env_id):
    from stable_baselines3.common.env_checker import check_env

    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(gym.make(env_id), skip_render_check=False)
        check_env(LastActionAndTime(gym.make(env_id)))


@pytest.mark.parametrize(
    "env_id", ["SocialRecStream-v0", "SocialRecClicks-v0", "SocialRecSlate-v0"]
)
def test_sb3_checks_and_trains_on_the_dict_observation(env_id):
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_checker import check_env

    with warnings.catch_warnings():
        warnings.simplefilter("error")
        # SB3 warns about any (k, c) array, although it flattens one itself.
        warnings.filterwarnings("ignore", "Your observation candidates has an unconventional shape")
        check_env(gym.make(env_id), skip_render_check=False)
        check_env(RidgeEstimate(gym.make(env_id)))
    PPO("MultiInputPolicy", RidgeEstimate(gym.make(env_id)), n_steps=64, n_epochs=1).learn(64)


def flatten_nested(value):
    """Concatenate the numbers in nested dicts, lists and arrays."""
    if isinstance(value, dict):
        value = [value[key] for key in sorted(value)]
    if isinstance(value, list | tuple):
        return np.concatenate([flatten_nested(element) for element in value])
    return np.ravel(value).astype(float)


@pytest.mark.parametrize("task", [{}, {"arrivals": 2, "candidates": 3}])
def test_sb3_adapter_matches_dummy_vec_env(task):
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    from social_rec_env.envs.sb3 import SB3VecEnv

    env_id, keywords = "SocialRecSmall-v0", task | {"resample": True, "max_episode_steps": 3}
    native = SocialRecVectorEnv(env_id, 3, autoreset_mode="SameStep", **keywords)
    adapter = SB3VecEnv(RidgeEstimate(native))
    reference_envs = DummyVecEnv([lambda: RidgeEstimate(gym.make(env_id, **keywords))] * 3)

    adapter.seed(7)
    reference_envs.seed(7)
    assert_array_equal(flatten_nested(adapter.reset()), flatten_nested(reference_envs.reset()))
    for _ in range(8):
        actions = native.action_space.sample()
        assert flatten_nested(adapter.step(actions)) == pytest.approx(
            flatten_nested(reference_envs.step(actions)), abs=1e-5
        )
    for envs in (adapter, reference_envs):
        assert Training.of(VecNormalize(envs, norm_obs=False), 8).seeds == (7, 8, 9)
    with pytest.raises(ValueError, match=r"autoreset_mode.*NextStep"):
        SB3VecEnv(SocialRecVectorEnv(env_id, 3))


def test_sb3_receives_episode_statistics():
    from stable_baselines3 import PPO

    from social_rec_env.envs.sb3 import SB3VecEnv

    envs = SocialRecVectorEnv(
        "SocialRecSmall-v0", 2, autoreset_mode="SameStep", max_episode_steps=4
    )
    envs = gym.wrappers.vector.RecordEpisodeStatistics(envs)
    model = PPO("MlpPolicy", SB3VecEnv(envs), n_steps=8, batch_size=16, n_epochs=1).learn(16)
    assert [episode["r"] for episode in model.ep_info_buffer] == list(envs.return_queue)
    assert [episode["l"] for episode in model.ep_info_buffer] == [4] * 4


DATA_LOADER_AGENT = """
from torch.utils.data import DataLoader, Dataset
from social_rec_env.bench import benchmark
class Items(Dataset):
    def __len__(self): return 10
    def __getitem__(self, index): return index
class Agent:
    def __init__(self, briefing, seed): pass
    def act(self, observation):
        return next(iter(DataLoader(Items(), batch_size=10, num_workers=2))).numpy()
    def observe(self, action, ratings): pass
if __name__ == "__main__":
    agents = [Agent, "agent.py:Agent:name=file"]
    print(benchmark("SocialRecSmall-v0", agents, steps=1, seeds=1, timeout=120))
"""


def test_agent_may_use_a_data_loader_with_workers(tmp_path):
    (tmp_path / "agent.py").write_text(DATA_LOADER_AGENT)
    output = subprocess.check_output([sys.executable, "agent.py"], cwd=tmp_path, text=True)
    assert "Results of 2 runs" in output


@pytest.mark.parametrize(
    ("name", "expected_rows"),
    [
        ("deep_rl.py", ["PPO with RidgeEstimate 4096", "SAC with TrueProfiles 416"]),
        ("deep_rl_slates.py", ["slates of 2 PPO 4096", "single items PPO 4096"]),
    ],
)
def test_deep_rl_example_reports_its_policies(name, expected_rows):
    example = Path(__file__).parents[2] / "examples" / name
    output = subprocess.run(
        [sys.executable, example, "4096"], capture_output=True, text=True, check=True
    ).stdout
    for row in expected_rows:
        assert row in " ".join(output.split())


@pytest.mark.parametrize(
    "keywords",
    [{}, {"catalog": "ball"}, {"graph": nx.karate_club_graph()}],
    ids=["finite", "ball", "networkx"],
)
def test_minari_records_recovers_and_replays(tmp_path, monkeypatch, keywords):
    import minari

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    env = minari.DataCollector(
        gym.make("SocialRecSmall-v0", resample=True, **keywords),
        record_infos=True,
        data_format="arrow",
    )
    env.reset(seed=7)
    while not env.step(env.action_space.sample())[3]:
        pass
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Minari warns about missing optional metadata.
        env.create_dataset("social/random-v0")
    dataset = minari.load_dataset("social/random-v0")
    episode, replay = dataset[0], dataset.recover_environment()
    replay.reset(seed=7)
    steps = [replay.step(action) for action in episode.actions]
    assert len(steps) == 100
    assert_array_equal([step[0] for step in steps], episode.observations[1:])
    assert_array_equal([step[4]["regret"] for step in steps], episode.infos["regret"][1:])
