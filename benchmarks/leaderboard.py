"""Rank the default agents and the per-world tuned baselines, on 20 held-out seeds."""

import authors_settings
import numpy as np
from common import (
    get_data_directory,
    get_filmtrust_paths,
    publish_table,
    run_benchmark,
    run_sections,
)

from social_rec_env.bench import AgentSpec, Scenario
from social_rec_env.bench.analysis.scores import SINGLE_ITEM_LABEL
from social_rec_env.bench.report.formatting import format_mean_ci
from social_rec_env.data import fit_world

MAIN_ENV_IDS = [
    "SocialRec-v0",
    "SocialRecBall-v0",
    "SocialRecScaleFree-v0",
    "SocialRecSmallWorld-v0",
]
AUTHORS_LABEL = "regression, authors' ridge"
AUTHORS_SPEC = AgentSpec(authors_settings.make_regression, name=AUTHORS_LABEL)
TUNING = {"tune": 12, "tune_seeds": 2}

# Narrower than the classes' own search spaces, which have to suit any task.
GAUSSIAN_SPACE = {"exploration": (0.6, 3.0), "shrinkage": (0.12, 1.5)}
RIDGE_SPACE = {"exploration": (0.1, 4.0), "ridge": (0.3, 60.0)}


def make_specs(level, *agents):
    return [AgentSpec(agent, reveal=level) for agent in agents]


def make_baseline_specs(**space_overrides):
    """Return each baseline at the reveal level that it requires, with its search space."""
    baselines = {
        "goblin": ("graph", GAUSSIAN_SPACE),
        "graphucb": ("graph", {"exploration": (0.1, 4.0), "smoothness": (1.0, 300.0)}),
        "independent": ("none", GAUSSIAN_SPACE),
        "forgetting": ("none", RIDGE_SPACE | {"memory": (20.0, 2000.0)}),
        "club": ("none", {"exploration": (0.05, 2.0), "cut": (0.05, 2.0)}),
        "pooled": ("none", RIDGE_SPACE),
    }
    return [
        AgentSpec(name, reveal=level, search_space=space | space_overrides.get(name, {}))
        for name, (level, space) in baselines.items()
    ]


def index_groups(*all_results):
    """Return the run groups as {(reveal level, agent name): {env label: group}}."""
    groups = {}
    for results in all_results:
        for env, env_groups in results.groups_by_env.items():
            for group in env_groups:
                key = group.series.agent.reveal, group.series.agent.name
                groups.setdefault(key, {})[env] = group
    return groups


def build_rows(groups, envs, format_cell):
    rows = []
    for (level, name), groups_by_env in groups.items():
        is_tuned = next(iter(groups_by_env.values())).series.agent.tuning
        cells = [format_cell(groups_by_env[env]) if env in groups_by_env else "" for env in envs]
        rows.append([level, f"{name}, tuned" if is_tuned else name, *cells])
    return rows


def abbreviate_env_id(env):
    return env if env == MAIN_ENV_IDS[0] else env.removeprefix("SocialRec").removesuffix("-v0")


def make_fitted_scenarios():
    size = {"users": 100, "items": 100, "features": 10}
    lastfm_paths = [
        get_data_directory() / "lastfm" / f"user_{name}.dat" for name in ("artists", "friends")
    ]
    worlds = {
        "FilmTrust": fit_world(*get_filmtrust_paths(), alpha=0.05, **size),
        "Last.fm": fit_world(*lastfm_paths, log=True, **size),
    }
    return [Scenario(settings={"world": world}, name=name) for name, world in worlds.items()]


def benchmark_paper_task():
    """Compare all agents on the paper's task."""
    steady_envs = [
        Scenario(env, {"start": "steady"}, f"{abbreviate_env_id(env)}, steady")
        for env in MAIN_ENV_IDS[2:]
    ]
    envs = [
        *MAIN_ENV_IDS,
        *steady_envs,
        "SocialRecKarate-v0",
        "SocialRecSmall-v0",
        *make_fitted_scenarios(),
    ]
    default_specs = [
        *make_specs("model", "auto", "linucb", "thompson", "regression", "linrel"),
        AUTHORS_SPEC,
        *make_specs("graph", "auto", "thompson"),
        *make_specs("none", "auto", "blind", "random"),
    ]
    tuned_specs = [AgentSpec("colin", search_space=GAUSSIAN_SPACE), *make_baseline_specs()]
    finite_envs = [env for env in envs if env != "SocialRecBall-v0"]
    default_results = run_benchmark(envs, default_specs)
    groups = index_groups(
        default_results,
        run_benchmark(envs, tuned_specs, **TUNING),
        run_benchmark(finite_envs, make_specs("none", "popular"), **TUNING),
    )
    env_labels, random_groups = list(default_results.groups_by_env), groups["none", "random"]
    for marker, columns in (("leaderboard", env_labels[:6]), ("leaderboard-more", env_labels[6:])):
        rows = build_rows(groups, columns, lambda group: format_mean_ci(group.compute_totals()))
        single_item_cells = (
            format_mean_ci(random_groups[env].compute_totals("single_item_regret"))
            for env in columns
        )
        header = ["reveal", "agent", *map(abbreviate_env_id, columns)]
        publish_table(marker, header, [*rows, ["", SINGLE_ITEM_LABEL, *single_item_cells]])

    def compute_mean_regrets(level, agent):
        by_env = groups[level, agent]
        return np.array(
            [by_env[env].compute_totals().mean() if env in by_env else np.inf for env in env_labels]
        )

    auto = compute_mean_regrets("model", "auto")
    baseline_keys = [(spec.reveal or "model", spec.agent) for spec in tuned_specs]
    baseline_keys.append(("none", "popular"))
    best_baseline = np.min([compute_mean_regrets(*key) for key in baseline_keys], axis=0)
    graph_auto = compute_mean_regrets("graph", "auto")
    without_graph = {
        agent: compute_mean_regrets("none", agent)
        for agent in ("auto", "independent", "blind", "random")
    }
    ratios = {
        "auto / best tuned baseline": auto / best_baseline,
        "auto, reveal graph / reveal model": graph_auto / auto,
        "auto, reveal none / tuned independent": without_graph["auto"]
        / without_graph["independent"],
        "blind / random": without_graph["blind"] / without_graph["random"],
    }
    rows = [
        [abbreviate_env_id(env), *(f"{values[index]:.2f}" for values in ratios.values())]
        for index, env in enumerate(env_labels)
    ]
    publish_table("ratios", ["world", *ratios], rows)


def benchmark_authors_settings():
    """Compare `auto` with the authors' settings, over 40 worlds per env id."""
    results = run_benchmark(
        MAIN_ENV_IDS, [*make_specs("model", "auto"), AUTHORS_SPEC], seeds="0:40"
    )
    groups = index_groups(results)
    auto, authors = (
        np.array([groups["model", name][env].compute_totals().mean() for env in MAIN_ENV_IDS])
        for name in ("auto", AUTHORS_LABEL)
    )
    cells = [f"{ratio:.3f}" for ratio in (*(auto / authors), np.exp(np.log(auto / authors).mean()))]
    publish_table("authors", [*map(abbreviate_env_id, MAIN_ENV_IDS), "geometric mean"], [cells])


def benchmark_stream():
    """Compare agents on single arrivals. Clicks and ratings need differently scaled searches."""
    results = []
    for env, reward_scale in (("SocialRecStream-v0", 1.0), ("SocialRecClicks-v0", 0.3)):
        default_specs = make_specs("model", "auto", "linucb", "thompson", "regression")
        default_specs += make_specs("graph", "auto") + make_specs("none", "auto", "random")
        ridge_space = {"exploration": (0.1 * reward_scale, 3 * reward_scale)}
        spaces = dict.fromkeys(("graphucb", "forgetting", "pooled"), ridge_space)
        spaces["club"] = {
            "exploration": (0.05 * reward_scale, reward_scale),
            "cut": (0.1 * reward_scale, 2 * reward_scale),
        }
        spaces["goblin"] = {"exploration": (0.2, 1.2)}
        tuned_specs = [
            AgentSpec("colin", reveal=level, search_space=GAUSSIAN_SPACE)
            for level in ("model", "graph")
        ]
        tuned_specs += [*make_baseline_specs(**spaces), *make_specs("none", "popular")]
        results += [run_benchmark(env, default_specs), run_benchmark(env, tuned_specs, **TUNING)]
    envs = ["SocialRecStream-v0", "SocialRecClicks-v0"]
    rows = build_rows(
        index_groups(*results),
        envs,
        lambda group: format_mean_ci(group.compute_normalized_totals(), 3),
    )
    publish_table("stream", ["reveal", "agent", *envs], rows)


def benchmark_misspecification():
    """Run `auto` with misspecified briefings, on worlds that no default was selected on."""
    size = {"n_users": 50, "n_features": 8, "n_items": 300}
    worlds = {
        "complete": ("complete", 0.08, 0.7),
        "complete, weak signal": ("complete", 0.04, 1.0),
        "barabasi_albert": ("barabasi_albert", 0.2, 0.6),
        "communities": ("communities", 0.1, 0.2),
    }
    columns = {}
    for world, (graph, alpha, noise_std) in worlds.items():
        true_values = {"alpha": alpha, "noise_std": noise_std, "prior_std": 1.0}
        agents = {"truth": AgentSpec("auto"), "nothing": AgentSpec("auto", reveal="none")}
        for key, value in true_values.items():
            for operator, factor in (("/", 0.2), ("x", 5)):
                name = f"{key} {operator} 5"
                agents[name] = AgentSpec("auto", {f"told.{key}": value * factor}, name=name)
        for name, fraction in (("half the links rewired", 0.5), ("all links rewired", 1.0)):
            agents[name] = AgentSpec("auto", {"told.rewired": fraction}, name=name)
        env = Scenario(settings=size | {"graph": graph, "alpha": alpha, "noise_std": noise_std})
        (groups,) = run_benchmark(env, list(agents.values()), seeds="0:30").groups_by_env.values()
        regrets = {
            name: group.compute_totals().mean() for name, group in zip(agents, groups, strict=True)
        }
        columns[world] = {
            (name, reference): regrets[name] / regrets[reference]
            for name in list(agents)[2:]
            for reference in ["nothing" if "links" in name else "truth"]
        }
    rows = [
        [name, {"truth": "the true briefing", "nothing": "reveal none"}[reference]]
        + [f"{column[name, reference]:.2f}" for column in columns.values()]
        for name, reference in columns["complete"]
    ]
    publish_table("misinformed", ["briefing of auto", "relative to auto with", *worlds], rows)


def benchmark_nonstationary():
    """Compare agents on worlds that do not follow the stationary linear model."""
    changes = {
        "drift": {},
        "change point": {"drift": 0, "change_points": [100]},
        "rewiring": {"drift": 0, "rewiring_rate": 0.1},
        "bounded confidence": {"drift": 0, "confidence_radius": 3.8, "start": "inherent"},
        "tanh": {"drift": 0, "rating_function": "tanh"},
        "quadratic": {"drift": 0, "rating_function": "quadratic"},
    }
    envs = [Scenario("SocialRecDrift-v0", settings, name) for name, settings in changes.items()]
    envs.insert(2, Scenario("SocialRecStream-v0", {"drift": 1e-4}, "Stream with drift"))
    default_specs = make_specs("model", "auto", "linucb") + make_specs("none", "auto")
    # Profiles that change need more exploration than stationary ones, and a shorter memory.
    gaussian_space = {"exploration": (0.5, 6.0), "shrinkage": (0.15, 2.0)}
    ridge_space = {"exploration": (0.1, 4.0)}
    graph_specs = [
        AgentSpec("colin", search_space=gaussian_space),
        AgentSpec("goblin", reveal="graph", search_space=gaussian_space),
        AgentSpec(
            "graphucb", reveal="graph", search_space=ridge_space | {"smoothness": (1.0, 300.0)}
        ),
    ]
    forgetting_space = RIDGE_SPACE | {"memory": (4.0, 1000.0)}
    per_user_specs = [
        AgentSpec("independent", reveal="none", search_space=gaussian_space),
        AgentSpec("forgetting", reveal="none", search_space=forgetting_space),
    ]
    groups = index_groups(
        run_benchmark(envs, default_specs),
        run_benchmark(envs, per_user_specs, tune=30, tune_seeds=2),
        run_benchmark(envs, graph_specs, tune=12, tune_seeds=1),
    )
    labels = [env.name for env in envs]
    rows = build_rows(
        groups, labels, lambda group: format_mean_ci(group.compute_normalized_totals(), 3)
    )
    auto, *baselines = (
        np.array([groups[key][env].compute_totals().mean() for env in labels])
        for key in [("model", "auto"), *list(groups)[len(default_specs) :]]
    )
    ratios = [f"{ratio:.2f}" for ratio in auto / np.min(baselines, axis=0)]
    rows.append(["model", "auto / best tuned baseline", *ratios])
    publish_table("nonstationary", ["reveal", "agent", *labels], rows)


def benchmark_quadratic():
    """Compare `auto` with a neural network on quadratic ratings. This needs PyTorch."""
    env = Scenario("SocialRecDrift-v0", {"drift": 0, "rating_function": "quadratic"}, "quadratic")
    space = {"exploration": (0.03, 10.0), "ridge": (1e-4, 0.1), "learning_rate": (1e-3, 0.1)}
    neural_spec = AgentSpec("neuralucb", reveal="none", search_space=space)
    groups = index_groups(
        run_benchmark(env, make_specs("model", "auto"), seeds="0:3"),
        run_benchmark(env, [neural_spec], seeds="0:3", tune=8, tune_seeds=1),
    )
    rows = build_rows(
        groups, [env.name], lambda group: format_mean_ci(group.compute_normalized_totals(), 3)
    )
    publish_table("quadratic", ["reveal", "agent", env.name], rows)


def benchmark_echo():
    agents = ["planner", "auto", "linucb", "thompson", "random"]
    results = run_benchmark("SocialRecEcho-v0", agents, metrics=["polarisation", "shift"])
    (groups,) = results.groups_by_env.values()
    random_polarization = groups[-1].columns["polarisation"][:, -1].mean()
    control = run_benchmark(
        "SocialRecEcho-v0", "random", settings={"pull": 0}, metrics=["polarisation"]
    )
    control_polarization = control.all_groups[0].columns["polarisation"][:, -1].mean()
    rows = [
        [
            group.label,
            format_mean_ci(group.compute_totals()),
            format_mean_ci(group.compute_normalized_totals(), 3),
            f"{group.columns['polarisation'][:, -1].mean() / random_polarization:.2f}",
            f"{group.columns['polarisation'][:, -1].mean() / control_polarization:.2f}",
            f"{group.columns['shift'][:, -1].mean():.2f}",
        ]
        for group in groups
    ]
    for column, label in groups[0].reference_policies.items():
        cells = (
            format_mean_ci(groups[0].compute_totals(column)),
            format_mean_ci(groups[0].compute_normalized_totals(column), 3),
        )
        rows.append([label, *cells, "", "", ""])
    header = ["agent", "reward", "normalized reward", "final polarisation / Random's"]
    publish_table("echo", [*header, "/ that at pull=0", "final shift"], rows)


if __name__ == "__main__":
    run_sections(
        echo=benchmark_echo,
        misspecified=benchmark_misspecification,
        paper_task=benchmark_paper_task,
        authors=benchmark_authors_settings,
        stream=benchmark_stream,
        quadratic=benchmark_quadratic,
        nonstationary=benchmark_nonstationary,
    )
