"""Shared by the benchmark scripts: data sources, result storage and the docs' tables."""

import os
import re
import sys
from pathlib import Path

import numpy as np

from social_rec_env.bench import benchmark
from social_rec_env.data import fetch_dataset

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
IMAGES = DOCS / "images"
RESULTS = ROOT / "results-docs"
SEEDS = "0:20"
"""The evaluation seeds. The agents' defaults were selected on seeds of 1000 and above."""


def run_benchmark(envs, agents, seeds=SEEDS, **options):
    """Run a benchmark that reuses and extends the shared result directory."""
    return benchmark(envs, agents, seeds=seeds, out=RESULTS, progress=True, **options)


def get_data_directory():
    """Return the directory with one subdirectory per public data set, such as `filmtrust`."""
    return Path(os.environ.get("SOCIAL_REC_DATA", ROOT / "datasets"))


def get_filmtrust_paths():
    """Return FilmTrust's rating and trust files, downloading them if there is no local copy."""
    directory = get_data_directory() / "filmtrust"
    if directory.is_dir():
        return directory / "ratings.txt", directory / "trust.txt"
    return fetch_dataset("filmtrust")


def simulate_ratings(world, n_ratings, rng):
    """Return steady-state (users, items, ratings), with noise of half the mean ratings' std."""
    profiles = world.influence.steady(world.profiles, world.alpha)
    n_items = world.catalog.n_items
    users, items = np.divmod(rng.choice(world.n_users * n_items, n_ratings, replace=False), n_items)
    means = np.vecdot(profiles[users], world.catalog.items[items])
    return users, items, means + 0.5 * means.std() * rng.standard_normal(n_ratings)


def publish_table(marker, header, rows):
    """Print a table, and write it after `<!-- marker -->` in the docs page that has that line."""
    lines = [header, ["---"] * len(header), *rows]
    table = "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)
    print(table, flush=True)
    pattern = re.compile(rf"(?s)(<!-- {re.escape(marker)} -->\n).*?(<!-- end -->)")
    texts = {path: path.read_text(encoding="utf-8") for path in sorted(DOCS.glob("*.md"))}
    paths = [path for path, text in texts.items() for _ in pattern.finditer(text)]
    if len(paths) != 1:
        names = [path.name for path in paths]
        raise ValueError(f"{DOCS} must have one table with marker {marker!r}, got {names}")
    (path,) = paths
    text = pattern.sub(lambda match: match[1] + table + match[2], texts[path])
    path.write_text(text, encoding="utf-8")


def run_sections(**sections):
    """Call the functions whose keys are on the command line, or all of them."""
    names = sys.argv[1:] or list(sections)
    if unknown_names := [name for name in names if name not in sections]:
        sys.exit(f"unknown section {unknown_names[0]!r}; choose from {', '.join(sections)}")
    for name in names:
        sections[name]()
