"""Measure what change tracking costs `auto` on the leaderboard's stationary worlds."""

import time

import gymnasium as gym
import numpy as np
from common import publish_table
from threadpoolctl import threadpool_limits

from social_rec_agents import AutoBandit
from social_rec_env import briefing

SEED_COUNTS = {
    "SocialRec-v0": 10,
    "SocialRecBall-v0": 10,
    "SocialRecScaleFree-v0": 10,
    "SocialRecSmallWorld-v0": 10,
    "SocialRecKarate-v0": 20,
    "SocialRecSmall-v0": 20,
    "SocialRecStream-v0": 10,
    "SocialRecClicks-v0": 10,
}
REVEAL_LEVELS = ("model", "none")


class StationaryAutoBandit(AutoBandit):
    tracks_changes = False


def measure_episode(agent_class, env_id, reveal, seed):
    """Return an episode's regret, and the agent's CPU time."""
    env = gym.make(env_id, world_seed=seed)
    observation, _ = env.reset(seed=seed)
    regret, seconds = 0.0, -time.process_time()
    agent = agent_class(briefing(env, reveal), seed=seed)
    for _ in range(env.spec.max_episode_steps):
        action = agent.act(observation)
        seconds += time.process_time()
        observation, _, _, _, info = env.step(action)
        regret += info["regret"]
        seconds -= time.process_time()
        agent.observe(action, observation)
    return regret, seconds + time.process_time()


def main():
    rows = []
    measure_episode(AutoBandit, "SocialRecSmall-v0", "model", 0)  # Imports.
    for env_id, seed_count in SEED_COUNTS.items():
        cells = []
        for reveal in REVEAL_LEVELS:
            tracking, stationary = np.sum(
                [
                    [
                        measure_episode(agent_class, env_id, reveal, seed)
                        for agent_class in (AutoBandit, StationaryAutoBandit)
                    ]
                    for seed in range(seed_count)
                ],
                axis=0,
            )
            regret_ratio, time_ratio = tracking / stationary
            cells += [f"{regret_ratio:.3f}", f"{time_ratio:.2f}"]
        rows.append([env_id, *cells])
        print(rows[-1], flush=True)
    header = [f"{name}, reveal {level}" for level in REVEAL_LEVELS for name in ("regret", "time")]
    publish_table("tracking-cost", ["id", *header], rows)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
