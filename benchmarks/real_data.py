"""The fit's accuracy and speed, and the paper's third experiment at its size on public data."""

import functools

import gymnasium as gym
import numpy as np
import pandas as pd
from common import (
    IMAGES,
    get_data_directory,
    get_filmtrust_paths,
    publish_table,
    run_benchmark,
    run_sections,
    simulate_ratings,
)
from scipy import sparse
from threadpoolctl import threadpool_limits
from timing import format_duration, measure_median_seconds

from social_rec_env import Influence
from social_rec_env.bench import Scenario, plots
from social_rec_env.bench.analysis.scores import SINGLE_ITEM_LABEL
from social_rec_env.bench.config.agents import PAPER_AGENTS
from social_rec_env.bench.report.formatting import format_mean_ci
from social_rec_env.data import fit, fit_world, read_graph, read_ratings
from social_rec_env.data.fitting.model import fit_model
from social_rec_env.data.readers.joining import join_users


def benchmark_accuracy():
    ratings_file, graph_file = get_filmtrust_paths()
    ratings = read_ratings(ratings_file)
    users, weights, *_ = join_users(
        ratings.users, ratings.user_ids, read_graph(graph_file), "ratings"
    )
    columns = (users, ratings.items, ratings.values)
    folds = np.random.default_rng(0).permutation(len(users)) % 5
    fold_rmses = []
    for is_held_out in (folds == fold for fold in range(5)):
        training = (column[~is_held_out] for column in columns)
        model = fit_model(*training, len(ratings.item_ids), Influence(weights), features=10)
        residuals = (
            model.predict(users[is_held_out], ratings.items[is_held_out])
            - ratings.values[is_held_out]
        )
        fold_rmses.append(np.sqrt(np.mean(residuals**2)))
    rows = [
        ["FilmTrust, 10 features: 5-fold RMSE", f"{np.mean(fold_rmses):.3f}"],
    ]
    for graph in ("barabasi_albert", "small_world"):
        for alpha in (0.2, 0.7):
            alphas = [estimate_alpha(graph, alpha, seed) for seed in range(5)]
            rows.append(
                [
                    f"alpha found in 5 `{graph}` worlds with alpha {alpha}",
                    ", ".join(map(str, alphas)),
                ]
            )
    publish_table("accuracy", ["check", "result"], [*rows, *build_stability_rows()])


def estimate_alpha(graph, alpha, seed):
    sizes = {"n_users": 3000, "n_features": 4, "n_items": 200}
    world = gym.make(
        "SocialRec-v0", graph=graph, alpha=alpha, world_seed=seed, **sizes
    ).unwrapped.world
    ratings = simulate_ratings(world, 75_000, np.random.default_rng(seed))
    return fit_model(*ratings, 200, world.influence, features=4).alpha


def read_lastfm_ratings():
    directory = get_data_directory() / "lastfm"
    return read_ratings(directory / "user_artists.dat"), read_graph(directory / "user_friends.dat")


def build_stability_rows():
    """Return table rows on the sensitivity of a small Last.fm world to the fit's seed."""
    inputs, mean_ratings = read_lastfm_ratings(), []
    for seed in range(5):
        world = fit_world(*inputs, users=40, items=50, features=5, log=True, seed=seed)
        mean_ratings.append(
            (world.dynamics.compute_steady_state(world.profiles) @ world.catalog.items.T).ravel()
        )
    description = "Last.fm, 40 users, 50 items, 5 features, 5 seeds"
    stds = np.std(mean_ratings, axis=1)
    return [
        [
            f"{description}: least correlation of the mean ratings",
            f"{np.corrcoef(mean_ratings).min():.2f}",
        ],
        ["their standard deviation", f"{stds.min():.2f} to {stds.max():.2f}"],
    ]


def simulate_large_dataset():
    """Return 280,000 skewed, noisy ratings by 7,400 users with alpha 0.3, and their graph."""
    rng, n_users, n_items, n_ratings = np.random.default_rng(0), 7400, 20_000, 280_000
    sizes = {"n_users": n_users, "n_features": 4, "n_items": n_items}
    world = gym.make("SocialRec-v0", graph="barabasi_albert", alpha=0.3, **sizes).unwrapped.world
    profiles = world.influence.steady(world.profiles, world.alpha)
    users = rng.permutation(n_users)[(n_users * rng.random(n_ratings) ** 2).astype(int)]
    items = rng.permutation(n_items)[(n_items * rng.random(n_ratings) ** 3).astype(int)]
    values = 4 + 0.3 * np.vecdot(profiles[users] / profiles.std(), world.catalog.items[items])
    values += rng.normal(0, 0.3, n_users)[users] + rng.normal(0, 0.3, n_items)[items]
    values += rng.normal(0, 0.7, n_ratings)
    ratings = pd.DataFrame({"user": users, "item": items, "rating": values})
    return read_ratings(ratings), read_graph(pd.DataFrame(np.c_[world.influence.weights.nonzero()]))


def make_als_sweep(ratings, d=10):
    """Return the timing reference: one sweep of alternating least squares in NumPy and SciPy."""
    matrix = sparse.csr_array((ratings.values, (ratings.users, ratings.items)))
    matrices = [
        (values, values.astype(bool).astype(float)) for values in (matrix, matrix.T.tocsr())
    ]
    initial_factors = np.random.default_rng(0).standard_normal((matrix.shape[1], d))

    def run_sweep():
        factors = initial_factors
        for values, is_rated in matrices:
            outer_products = (factors[:, :, None] * factors[:, None, :]).reshape(-1, d * d)
            grams = (is_rated @ outer_products).reshape(-1, d, d) + 10 * np.eye(d)
            factors = np.linalg.solve(grams, (values @ factors)[..., None])[..., 0]

    return run_sweep


def benchmark_speed():
    ratings_file, graph_file = get_filmtrust_paths()
    cases = {
        "simulated, 280,000 ratings by 7,400 users": (simulate_large_dataset(), None),
        "Last.fm": (read_lastfm_ratings(), True),
        "FilmTrust": ((read_ratings(ratings_file), read_graph(graph_file)), None),
    }
    rows = []
    for name, (inputs, log) in cases.items():
        run_fit = functools.partial(fit, *inputs, users=100, items=100, log=log)
        with threadpool_limits(1):
            fit_time, sweep_time = measure_median_seconds(
                run_fit, make_als_sweep(inputs[0]), rounds=3
            )
        result = run_fit()
        cells = [f"{fit_time / sweep_time:.0f}", f"{result.rmse:.3f}", f"{result.world.alpha:g}"]
        rows.append([name, format_duration(fit_time), *cells])
    publish_table("fit-speed", ["data", "`fit`", "time / one ALS sweep", "RMSE", "alpha"], rows)


def run_paper_experiment():
    flixster_paths = [
        get_data_directory() / "flixster-3000" / name for name in ("ratings.txt", "links.txt")
    ]
    sources = {"FilmTrust": (get_filmtrust_paths(), None), "flixster-3000": (flixster_paths, 3.0)}
    envs = []
    for name, (paths, regularization) in sources.items():
        for alpha in (None, 0.05):
            size = {"users": 206, "features": 28, "items": 100}
            world = fit_world(*paths, alpha=alpha, regularisation=regularization, **size)
            print(world.description, end="\n\n", flush=True)
            alpha_source = "imposed" if alpha else "fitted"
            envs.append(
                Scenario(
                    settings={"world": world}, name=f"{name}, {alpha_source} alpha {world.alpha:g}"
                )
            )
    results = run_benchmark(envs, PAPER_AGENTS, seeds=3)
    plots.save_figure(plots.curves(results), IMAGES / "real-data.png")
    rows = [
        [
            env,
            *(format_mean_ci(group.compute_normalized_totals(), 2) for group in groups),
            f"{groups[0].compute_normalized_totals('single_item_regret').mean():.2f}",
        ]
        for env, groups in results.groups_by_env.items()
    ]
    publish_table("real-data", ["world", *PAPER_AGENTS, SINGLE_ITEM_LABEL], rows)


if __name__ == "__main__":
    run_sections(
        accuracy=benchmark_accuracy, speed=benchmark_speed, experiment=run_paper_experiment
    )
