"""The time and memory of an env step under each built-in non-stationary model."""

import tracemalloc

import gymnasium as gym
import numpy as np
from common import publish_table
from timing import make_products_function, make_step_function, measure_median_seconds

N_USERS, SMALL_N_USERS = 100_000, 25_000
PRODUCT_BLOCK_ROWS = 64
MEMORY_STEPS = 3
MODELS = {
    "stationary": {},
    "`drift=0.01`": {"drift": 0.01},
    "a change point at every step": {"change_points": range(1, 101)},
    "`rewiring_rate=0.1`": {"rewiring_rate": 0.1},
    "`rewiring_rate=1`": {"rewiring_rate": 1.0},
    "`confidence_radius=2.8`": {"confidence_radius": 2.8},
    '`rating_function="tanh"`': {"rating_function": "tanh"},
    '`rating_function="quadratic"`': {"rating_function": "quadratic"},
    "`pull=0.05` with clicks": {"pull": 0.05, "feedback": "click"},
}


def make_world(n_users):
    return gym.make("SocialRecLarge-v0", n_users=n_users).unwrapped.world


def measure_bytes_per_link(world, keywords):
    """Return the peak memory of building and stepping an env, excluding its world."""
    tracemalloc.start()
    step_env = make_step_function(gym.make("SocialRec-v0", world=world, **keywords))
    for _ in range(MEMORY_STEPS):
        step_env()
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak_bytes / world.influence.weights.nnz


def measure_step_ratio(world, keywords):
    step_env = make_step_function(gym.make("SocialRec-v0", world=world, **keywords))
    compute_products = make_products_function(world, PRODUCT_BLOCK_ROWS)
    return np.divide(*measure_median_seconds(step_env, compute_products))


if __name__ == "__main__":
    worlds = [make_world(SMALL_N_USERS), make_world(N_USERS)]
    rows = [
        [
            name,
            f"{measure_step_ratio(worlds[-1], keywords):.2f}",
            *(f"{measure_bytes_per_link(world, keywords):.0f}" for world in worlds),
        ]
        for name, keywords in MODELS.items()
    ]
    memory_headers = [f"bytes a link, {world.influence.weights.nnz:,} links" for world in worlds]
    header = ["model", "step / bare products", *memory_headers]
    publish_table("step-cost", header, rows)
