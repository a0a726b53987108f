"""The baselines on your own network, under synthetic profiles."""

import networkx as nx

from social_rec_env.bench import benchmark

graph = nx.florentine_families_graph()  # Or social_rec_env.data.read_graph("links.csv").
settings = {"graph": graph, "n_features": 5, "n_items": 50, "alpha": 0.2}
results = benchmark("SocialRec-v0", ["random", "thompson", "auto"], settings=settings)
print(results.summary()[["agent", "regret", "regret_ci", "share"]])
