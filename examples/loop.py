"""One episode of Thompson Sampling on the paper's world."""

import gymnasium as gym

import social_rec_env
from social_rec_agents import ThompsonSampling

env = gym.make("SocialRec-v0")
agent = ThompsonSampling(social_rec_env.briefing(env), seed=0)
ratings, info = env.reset(seed=0)
regret, truncated = 0.0, False
while not truncated:
    action = agent.act(ratings)
    ratings, reward, _, truncated, info = env.step(action)
    agent.observe(action, ratings)
    regret += info["regret"]
print(f"Regret after 100 steps: {regret:,.0f}")
