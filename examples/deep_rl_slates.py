"""Train PPO on cascade slates and on single clicks. Requires the `sb3` extra.

python examples/deep_rl_slates.py [training steps]

The policy sees the candidates' vectors and a ridge estimate of their click rates, and no ids. It
trains with `resample=True`, and is evaluated on held-out samples of U0.
"""

import sys
import tempfile
from pathlib import Path

import gymnasium as gym
import torch
from gymnasium.wrappers import FilterObservation, FlattenObservation
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv

from social_rec_agents import PolicyAgent
from social_rec_env import CandidateFeatures, DiscreteAction, RidgeEstimate, Training
from social_rec_env.bench import AgentSpec, Scenario, benchmark

TRAINING_SEED, NUM_ENVS, STEPS = 10_000, 16, 200
SETTINGS = {
    "n_users": 10,
    "n_features": 3,
    "graph": "barabasi_albert",
    "alpha": 0.5,
    "candidates": 6,
    "click_threshold": 0.5,
    "world_seed": 0,
    "resample": True,
}
SCENARIOS = [
    Scenario("SocialRecSlate-v0", SETTINGS | {"slate_size": 2}, name="slates of 2"),
    Scenario("SocialRecClicks-v0", SETTINGS, name="single items"),
]


def wrap_env(env):
    """Return `env` with a flat observation, and a `Discrete` action unless it has slates."""
    has_slates = env.unwrapped.task.slate_size is not None
    env = RidgeEstimate(CandidateFeatures(env))
    env = FlattenObservation(FilterObservation(env, ["candidate_features", "estimates_ratings"]))
    return env if has_slates else DiscreteAction(env)


def train_model(scenario, training_steps):
    def make_env():
        return wrap_env(gym.make(scenario.env, max_episode_steps=STEPS, **scenario.settings))

    return PPO(
        "MlpPolicy",
        DummyVecEnv([make_env] * NUM_ENVS),
        learning_rate=0.003,
        n_steps=128,
        batch_size=512,
        n_epochs=4,
        gamma=0.3,  # Actions affect only the policy's information, so a short horizon suffices.
        seed=TRAINING_SEED,
    ).learn(training_steps)


def load_policy_agent(briefing, seed, path, training):
    return PolicyAgent(briefing, policy=PPO.load(path), training=training)


if __name__ == "__main__":
    torch.set_num_threads(1)
    training_steps = int(sys.argv[1]) if len(sys.argv) > 1 else 150_000
    for scenario in SCENARIOS:
        model = train_model(scenario, training_steps)
        with tempfile.TemporaryDirectory() as directory:
            model.save(path := Path(directory, "ppo.zip"))
            params = {"path": path, "training": Training.of(model.get_env(), model.num_timesteps)}
            policy = AgentSpec(
                load_policy_agent, params, name="PPO", reveal="none", wrappers=[wrap_env]
            )
            results = benchmark(scenario, [policy, "random", "auto"], steps=STEPS, seeds=5, jobs=1)
        columns = ["env", "agent", "training_steps", "share", "share_ci"]
        print(results.summary()[columns].round(2).to_string(index=False))
