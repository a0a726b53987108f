"""Does a recommender polarise a real network? Plot ratings against polarisation for each `pull`.

python examples/polarisation.py [output path, default polarisation.png] [seeds, default 6]
"""

import sys

import networkx as nx
from matplotlib.figure import Figure

from social_rec_env.bench import benchmark

PULLS = [0.0, 0.02, 0.05, 0.1, 0.2]
STYLES_BY_AGENT = {
    "random": (":", "s"),
    "thompson": ("--", "^"),
    "linucb": ("-", "o"),
    "planner": ("-.", "D"),
}

if __name__ == "__main__":
    graph = nx.karate_club_graph()  # Or social_rec_env.data.read_graph("links.csv").
    results = benchmark(
        "SocialRecEcho-v0",
        list(STYLES_BY_AGENT),
        settings={"graph": graph, "n_features": 5, "n_items": 50},
        sweep={"pull": PULLS},
        metrics=["polarisation"],
        steps=60,
        seeds=int(sys.argv[2]) if len(sys.argv) > 2 else 6,
    )
    frame = results.frame
    group_keys = ["agent", "env.pull"]
    ratings = frame.groupby(group_keys).reward.mean() / len(graph)
    polarisation = frame[frame.step == frame.step.max()].groupby(group_keys).polarisation.mean()

    figure = Figure(figsize=(6.4, 4), layout="constrained")
    axes = figure.add_subplot(xlabel="polarisation at the end", ylabel="mean rating")
    for agent, (line_style, marker) in STYLES_BY_AGENT.items():
        axes.plot(polarisation[agent], ratings[agent], line_style, linewidth=1)
        sizes = [15 + 700 * pull for pull in PULLS]
        axes.scatter(polarisation[agent], ratings[agent], sizes, marker=marker, label=agent)
    axes.set_title(f"Zachary's karate club; larger markers, stronger pull (0 to {PULLS[-1]})")
    axes.legend(frameon=False)
    figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "polarisation.png", dpi=130)
    print(polarisation.unstack().round(3))
