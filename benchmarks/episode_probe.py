"""Play one `SocialRecSmallWorld-v0` episode, and print its measurements as JSON.

`release.py` runs this under each release, so it uses only names that 0.2.0 documents.

Arguments: "time" or "error", the agent, the number of users, and the seed.
"""

import json
import sys
import time

import gymnasium as gym
import numpy as np
from scipy import linalg

import social_rec_agents
from social_rec_env import briefing
from social_rec_env.bench import run_episode

ENV_ID = "SocialRecSmallWorld-v0"
ERROR_INTERVAL = 20  # In steps.


def measure_time(env, agent_class, seed):
    """Return an episode's CPU time, including the agent's construction, and its regret."""
    start = time.process_time()
    metrics = run_episode(env, agent_class(briefing(env), seed=seed), seed)
    regret = sum(metrics["regret"]) / sum(metrics["random_regret"])
    return {"seconds": time.process_time() - start, "regret": regret}


def measure_errors(env, agent_class, seed):
    """Return the mean's largest errors against the dense posterior, in its standard deviations."""
    world = env.unwrapped.world
    n, d = world.profiles.shape
    agent = agent_class(briefing(env), seed=seed, solver="matrix_free")
    precision, information = np.eye(n * d), np.zeros(n * d)
    errors, profile_errors = [], []
    env.reset(seed=seed)
    trajectory = world.influence.trajectory(np.eye(n), world.alpha)
    for step, mixing in zip(range(env.spec.max_episode_steps), trajectory, strict=False):
        estimate = agent.inherent_estimate.ravel()  # At every step, as an agent warm-starts it.
        if (step + 1) % ERROR_INTERVAL == 0:
            covariance = linalg.inv(precision, assume_a="pos")
            error = estimate - covariance @ information
            errors.append(np.sqrt(error @ precision @ error / error.size))
            user_covariance = np.einsum("ikjk->ij", covariance.reshape(n, d, n, d))
            total_variance = np.vdot(mixing.T @ mixing, user_covariance)
            profile_error = np.linalg.norm(mixing @ error.reshape(n, d))
            profile_errors.append(profile_error / np.sqrt(total_variance))
        action = agent.act()
        ratings = env.step(action)[0]
        agent.observe(action, ratings)
        rows = (mixing[:, :, None] * world.catalog.vectors(action)[:, None]).reshape(n, -1)
        precision += rows.T @ rows / world.noise_std**2
        information += rows.T @ ratings / world.noise_std**2
    return {"error": max(errors), "profile_error": max(profile_errors)}


def main():
    mode, class_name, n_users, seed = sys.argv[1:]
    env = gym.make(ENV_ID, n_users=int(n_users), world_seed=int(seed))
    measure = {"time": measure_time, "error": measure_errors}[mode]
    print(json.dumps(measure(env, getattr(social_rec_agents, class_name), int(seed))))


if __name__ == "__main__":
    main()
