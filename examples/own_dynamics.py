"""Plug in an opinion model of your own, and plot polarisation over time for each agent.

python examples/own_dynamics.py [output path, default own_dynamics.png]
"""

import sys

import numpy as np
from matplotlib.figure import Figure

from social_rec_env.bench import benchmark

LINE_STYLES_BY_AGENT = {"random": ":", "pooled": "--", "independent": "-"}


def assimilate_with_bias(state, rng):
    """Move each user toward an item that it liked, and away from one that it disliked."""
    social_term = state.influence @ state.profiles
    profiles = state.alpha * state.inherent_profiles + (1 - state.alpha) * social_term
    feedback = state.feedback
    profiles[feedback.users] += 0.2 * np.tanh(feedback.values)[:, None] * feedback.vectors
    return profiles + 0.01 * rng.standard_normal(profiles.shape)


if __name__ == "__main__":
    frame = benchmark(
        "SocialRecEcho-v0",
        list(LINE_STYLES_BY_AGENT),
        settings={"dynamics": assimilate_with_bias, "pull": 0, "start": "steady", "n_items": 50},
        metrics=["polarisation"],
        steps=60,
        seeds=4,
    ).frame
    polarisation = frame.pivot_table("polarisation", index="step", columns="agent")

    figure = Figure(figsize=(6.4, 4), layout="constrained")
    axes = figure.add_subplot(xlabel="step", ylabel="polarisation, mean of 4 worlds")
    for agent, line_style in LINE_STYLES_BY_AGENT.items():
        axes.plot(polarisation[agent], line_style, label=agent)
    axes.legend(frameon=False)
    figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "own_dynamics.png", dpi=130)
    print(polarisation.tail(1).round(3))
