"""An A/B test underestimates a recommender's effect when recommendations move profiles (`pull`).

The treatment spreads from treated users to their friends in the control group, and the control
spreads back. Randomising whole communities keeps most links inside one group, so it misses less.
"""

import gymnasium as gym
import networkx as nx
import numpy as np
from scipy import sparse

import social_rec_env  # noqa: F401  (registers the ids)

WORLD_COUNT, USER_COUNT, STEPS = 5, 200, 60


def measure_user_rewards(env, is_treated, seed):
    """Return each user's mean rating. Treated users get their best item, the others any item."""
    catalog, rng = env.unwrapped.world.catalog, np.random.default_rng(seed)
    env.reset(seed=seed)
    total_ratings = np.zeros(USER_COUNT)
    for _ in range(STEPS):
        best_items = catalog.best(env.unwrapped.profiles, rng)
        total_ratings += env.step(
            np.where(is_treated, best_items, catalog.sample(USER_COUNT, rng))
        )[0]
    return total_ratings / STEPS


def measure_ab_effect(env, groups, seed):
    """Return the measured effect, averaged over a random half of the groups and its complement."""
    is_in_first_half = np.zeros(USER_COUNT, bool)
    for index in np.random.default_rng(seed).permutation(len(groups))[: len(groups) // 2]:
        is_in_first_half[list(groups[index])] = True
    effects = []
    for is_treated in (is_in_first_half, ~is_in_first_half):
        rewards = measure_user_rewards(env, is_treated, seed)
        effects.append(rewards[is_treated].mean() - rewards[~is_treated].mean())
    return np.mean(effects)


def measure_effect_fractions(seed):
    """Return the fractions of the true effect that randomising users and communities measures."""
    env = gym.make("SocialRecEcho-v0", n_users=USER_COUNT, world_seed=seed)
    treated_reward, control_reward = (
        measure_user_rewards(env, is_treated, seed).mean() for is_treated in (True, False)
    )
    graph = nx.Graph(sparse.csr_array(env.unwrapped.world.influence.weights))
    designs = [{user} for user in graph], nx.community.louvain_communities(graph, seed=seed)
    effects = [measure_ab_effect(env, groups, seed) for groups in designs]
    return np.divide(effects, treated_reward - control_reward)


if __name__ == "__main__":
    fractions = np.array([measure_effect_fractions(seed) for seed in range(WORLD_COUNT)])
    for unit, column in zip(("users", "communities"), fractions.T, strict=True):
        error = column.std(ddof=1) / np.sqrt(WORLD_COUNT)
        print(f"Randomising {unit} measures {column.mean():.2f} ± {error:.2f} of the true effect.")
