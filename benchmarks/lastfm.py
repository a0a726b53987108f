"""Every agent on replayed implicit feedback: Last.fm, Ciao and FilmTrust.

The sections `baselines` and `auto` add runs to the shared result directory, in either order.
The section `tables` only reads that directory, and writes the tables of docs/likes.md.
"""

from collections.abc import Callable
from dataclasses import dataclass

import likes_baselines
import numpy as np
from ciao import read_ciao_likes
from common import RESULTS, get_data_directory, publish_table, run_benchmark, run_sections
from likes_baselines import REDUCED_SEEDS, SEEDS, BaselineConfig

from social_rec_env.bench import AgentSpec, Scenario, load_results
from social_rec_env.bench.report.formatting import format_mean_ci
from social_rec_env.data import read_filmtrust_likes

TUNING_SEEDS, TUNING_STEPS = "1000:1001", 20_000
DECIMALS = 2

AUTO = AgentSpec("auto", name="auto")
AUTO_WITHOUT_GRAPH = AgentSpec("auto", reveal="none", name="auto_without_graph")
AUTO_SHUFFLED_GRAPH = AgentSpec("auto", {"told.rewired": 1.0}, name="auto_shuffled_graph")
ROW_LABELS = {
    AUTO_WITHOUT_GRAPH.name: "`auto`, without the graph",
    AUTO_SHUFFLED_GRAPH.name: "`auto`, with a shuffled graph",
}
HEADER = ["agent", "seeds", "lift", "worst seed", "behind `auto`", "setting"]


@dataclass(frozen=True)
class Experiment:
    """One table. `marker` names it in docs/likes.md, and labels its env in the results."""

    marker: str
    env_id: str
    load_keywords: Callable[[], dict]
    baselines: dict[str, BaselineConfig]
    auto_variants: tuple[AgentSpec, ...]
    auto_seeds: str = SEEDS

    def make_scenario(self, label_suffix=""):
        return Scenario(self.env_id, self.load_keywords(), self.marker + label_suffix)


def get_lastfm_keywords(**keywords):
    return {"data": str(get_data_directory() / "lastfm"), **keywords}


def load_filmtrust_keywords():
    directory = get_data_directory() / "filmtrust"
    return {"likes": read_filmtrust_likes(directory if directory.is_dir() else None)}


EXPERIMENTS = [
    Experiment(
        "lastfm",
        "SocialRecLastFM-v1",
        get_lastfm_keywords,
        likes_baselines.LASTFM,
        (AUTO, AUTO_WITHOUT_GRAPH, AUTO_SHUFFLED_GRAPH),
    ),
    Experiment(
        "ciao",
        "SocialRecLikes-v1",
        lambda: {"likes": read_ciao_likes()},
        likes_baselines.CIAO,
        (AUTO, AUTO_WITHOUT_GRAPH),
    ),
    Experiment(
        "lastfm-uniform",
        "SocialRecLastFM-v0",
        lambda: get_lastfm_keywords(decoys="uniform"),
        likes_baselines.LASTFM_UNIFORM,
        (AUTO, AUTO_WITHOUT_GRAPH),
        REDUCED_SEEDS,
    ),
    Experiment(
        "lastfm-popular",
        "SocialRecLastFM-v0",
        lambda: get_lastfm_keywords(decoys="popular"),
        likes_baselines.LASTFM_POPULAR,
        (AUTO, AUTO_WITHOUT_GRAPH),
        REDUCED_SEEDS,
    ),
    Experiment(
        "filmtrust",
        "SocialRecLikes-v1",
        load_filmtrust_keywords,
        likes_baselines.FILMTRUST,
        (AUTO,),
        REDUCED_SEEDS,
    ),
]


def run_all_baselines():
    """Tune the baselines that have a grid, and run all of them on their reported seeds."""
    for experiment in EXPERIMENTS:
        run_baselines(experiment, experiment.baselines)


def run_auto_variants():
    """Run the variants of `auto`, at their defaults."""
    for experiment in EXPERIMENTS:
        run_benchmark(experiment.make_scenario(), experiment.auto_variants, experiment.auto_seeds)


def publish_tables():
    """Write every table from the stored runs."""
    results = load_results(RESULTS)
    for experiment in EXPERIMENTS:
        publish_table(experiment.marker, HEADER, build_rows(experiment, results))


def run_baselines(experiment, configs):
    """Run the baselines of `configs`, with one benchmark for each distinct seed range."""
    specs_by_seeds = {}
    for name, config in configs.items():
        parameters = config.parameters | tune_baseline(experiment, name, config)
        specs_by_seeds.setdefault(config.seeds, []).append(AgentSpec(name, parameters, name=name))
    for seeds, specs in specs_by_seeds.items():
        run_benchmark(experiment.make_scenario(), specs, seeds)


def tune_baseline(experiment, name, config):
    """Return the best point of `config.grid`, and raise if it is at the grid's edge."""
    if not config.grid:
        return {}
    results = run_benchmark(
        experiment.make_scenario(", tuning"),
        AgentSpec(name, config.parameters, name=name, search_space=config.grid),
        seeds="1:2",  # A benchmark must report a seed. No table uses this run.
        steps=TUNING_STEPS,
        tune=int(np.prod([len(values) for values in config.grid.values()])),
        tune_seeds=TUNING_SEEDS,
    )
    winner = results.winner(name)
    if edge_parameters := results.tuned["at_edge"].item():
        raise ValueError(
            f"{name} on {experiment.marker}: {winner} is at the grid's edge in {edge_parameters}"
        )
    return winner


def build_rows(experiment, results):
    """Return the table's rows, from the highest lift to the lowest."""
    names = [*(spec.name for spec in experiment.auto_variants), *experiment.baselines]
    groups = {name: select_group(results, experiment.marker, name) for name in names}
    rows = []
    for name, group in sorted(
        groups.items(), key=lambda entry: -entry[1].compute_normalized_totals().mean()
    ):
        lifts, differences = (
            group.compute_normalized_totals(),
            compute_lift_differences(groups[AUTO.name], group),
        )
        is_baseline = name in experiment.baselines
        rows.append(
            [
                ROW_LABELS.get(name, f"`{name}`"),
                len(group.seeds),
                format_mean_ci(lifts, DECIMALS),
                f"{lifts.min():.{DECIMALS}f}",
                "" if name == AUTO.name else format_mean_ci(differences, DECIMALS),
                format_setting(results.select(name, experiment.marker)) if is_baseline else "",
            ]
        )
    return rows


def select_group(results, env_label, agent_name):
    """Return an agent's runs, and raise if they are of more than one version or setting."""
    groups = results.select(agent_name, env_label).all_groups
    if len(groups) != 1:
        labels = [f"{group.label} on {group.env_label}" for group in groups]
        raise ValueError(f"expected one version of {agent_name} on {env_label}, got {labels}")
    return groups[0]


def compute_lift_differences(first, second):
    """Return the lift of group `first` minus that of `second`, for each seed that both ran."""
    _, first_rows, second_rows = np.intersect1d(first.seeds, second.seeds, return_indices=True)
    # Random's expected reward depends only on the offers, so it detects runs that are not paired.
    reference = first.score.normalizer_column
    if not np.allclose(
        first.compute_totals(reference)[first_rows], second.compute_totals(reference)[second_rows]
    ):
        raise ValueError(
            f"{first.label} and {second.label} had different offers on {first.env_label}"
        )
    return (
        first.compute_normalized_totals()[first_rows]
        - second.compute_normalized_totals()[second_rows]
    )


def format_setting(results):
    """Return the parameters of the only agent in `results`, as text."""
    parameters = results.frame.filter(regex=r"^agent\.").iloc[0]
    return ", ".join(f"{key.removeprefix('agent.')} {value:g}" for key, value in parameters.items())


if __name__ == "__main__":
    run_sections(baselines=run_all_baselines, auto=run_auto_variants, tables=publish_tables)
