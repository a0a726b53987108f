"""`social-rec fit`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from social_rec_env.cli.reader_options import read_with_options
from social_rec_env.worlds.world import World
lazy from social_rec_env import data
lazy from social_rec_env.data.readers.datasets import DATASETS


def fit_world(
    ratings: Annotated[
        Path | None, Argument(description="A table of user, item and rating.")
    ] = None,
    graph: Annotated[Path | None, Argument(description="An edge list or a graph file.")] = None,
    *,
    out: Annotated[Path, Option(description="The output file, such as world.npz.")],
    dataset: Annotated[
        str | None, Option(description="Download a public data set: filmtrust.")
    ] = None,
    users: Annotated[
        int | None, Option(description="The number of connected, active users to keep.")
    ] = None,
    features: Annotated[int, Option(description="The number of latent features, d.")] = 10,
    items: Annotated[
        int | None, Option(description="The number of most rated items to keep.")
    ] = None,
    alpha: Annotated[
        float | None, Option(description="Impose this alpha, which makes the world semi-synthetic.")
    ] = None,
    regularisation: Annotated[
        float | None,
        Option(description="The penalty weight.  [default: selected on held-out ratings]"),
    ] = None,
    log: Annotated[bool | None, Option(description="Fit log(1 + value), for play counts.")] = None,
    item_biases: Annotated[
        bool, Option("--item-biases", description="Keep the mean profile and the item biases.")
    ] = False,
    ratings_options: Annotated[
        str,
        Option(
            metavar="KEY=VALUE,...",
            description="Reader options: user, item, rating (column names or positions), header, "
            "sep, skip, encoding, comments, quotes, exact_ids.",
        ),
    ] = "",
    graph_options: Annotated[
        str,
        Option(
            metavar="KEY=VALUE,...",
            description="Reader options: source, target, weight, directed, ids, matrix, "
            "drop_negative, header, sep, skip, encoding, comments, quotes, exact_ids.",
        ),
    ] = "",
    seed: Annotated[int, Option(description="The seed of the held-out split.")] = 0,
) -> None:
    """Fit a world to ratings and a social graph."""
    if (ratings is None or graph is None) if dataset is None else ratings is not None:
        raise ValueError(
            "expected either RATINGS and GRAPH, or --dataset; "
            f"got RATINGS={ratings}, GRAPH={graph}, --dataset={dataset}"
        )
    if dataset is not None:
        ratings, graph = data.fetch_dataset(dataset)
        print(f"Data: {dataset} ({DATASETS[dataset].credit})")
    assert ratings is not None
    assert graph is not None
    if out.exists():
        try:
            World.load(out)
        except ValueError:
            raise ValueError(
                f"--out must be a new file or a saved world, got the existing file {out}"
            ) from None
    result = data.fit(
        read_with_options(data.read_ratings, ratings, "--ratings-options", ratings_options),
        read_with_options(data.read_graph, graph, "--graph-options", graph_options),
        users=users,
        features=features,
        items=items,
        alpha=alpha,
        regularisation=regularisation,
        log=log,
        item_biases=item_biases,
        seed=seed,
        progress=True,
    )
    result.world.save(out)
    print(f"{result}\nWrote {out}")
