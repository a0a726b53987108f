"""User code for the ranking tests.

Each run imports this module in a new process, so it avoids pandas, pytest and Hypothesis.
"""

import gymnasium as gym
import numpy as np

from social_rec_agents import PolicyAgent


def negate_reward(env):
    return gym.wrappers.TransformReward(env, np.negative)


def make_oracle(briefing, seed):
    def select_action(observation):
        return (observation[-50:].reshape(10, 5) @ briefing.catalog.items.T).argmax(axis=1)

    return PolicyAgent(briefing, policy=select_action)
