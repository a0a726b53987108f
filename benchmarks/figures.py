"""The paper's two synthetic figures, and regret against each of the world's parameters."""

import subprocess
import sys

import authors_settings
import gymnasium as gym
from common import IMAGES, ROOT, run_benchmark, run_sections
from PIL import Image

from social_rec_agents import AutoBandit
from social_rec_env import briefing
from social_rec_env.bench import AgentSpec, Scenario, plots
from social_rec_env.bench.config.agents import PAPER_AGENTS

PAPER_ENV_IDS = ["SocialRec-v0", "SocialRecBall-v0"]
HALF_SIZE_SCENARIO = Scenario(settings={"n_users": 50})
ANIMATION_STEPS = 30
ANIMATION_COLORS = 64


def plot_default_agents():
    plots.save_figure(
        plots.curves(run_benchmark(PAPER_ENV_IDS, PAPER_AGENTS)), IMAGES / "paper-defaults.png"
    )


def plot_authors_agents():
    factories = {
        "regression": authors_settings.make_regression,
        "thompson": authors_settings.make_thompson,
        "linrel": authors_settings.make_linrel,
    }
    specs = [
        AgentSpec(factory, name=f"{name}, authors' settings") for name, factory in factories.items()
    ]
    # The symmetric root needs an eigendecomposition per step, so this uses few seeds.
    results = run_benchmark(PAPER_ENV_IDS, ["random", *specs], seeds=3)
    plots.save_figure(plots.curves(results), IMAGES / "paper-authors.png")


def plot_parameter_sweeps():
    values_by_parameter = {
        "alpha": [0.01, 0.05, 0.2, 0.5, 1.0],
        "noise_std": [0.1, 0.3, 1.0, 2.0],
        "graph": ["complete", "erdos_renyi", "barabasi_albert", "small_world", "communities"],
    }
    for parameter, values in values_by_parameter.items():
        results = run_benchmark(
            HALF_SIZE_SCENARIO, PAPER_AGENTS, seeds=10, sweep={parameter: values}
        )
        plots.save_figure(plots.shares(results), IMAGES / f"sweep-{parameter}.png")


def plot_beta_sweep():
    scales = [1e-8, 1e-7, 1e-6, 1e-5, 1e-4, 1e-2, 1.0]
    spec = AgentSpec(
        authors_settings.make_linrel, {"root": "filter"}, {"scale": scales}, name="linrel"
    )
    results = run_benchmark(HALF_SIZE_SCENARIO, spec, seeds=10)
    plots.save_figure(plots.shares(results), IMAGES / "sweep-beta.png")


def render_animation():
    env = gym.make(
        "SocialRecKarate-v0",
        render_mode="rgb_array",
        start="inherent",
        alpha=0.1,
        max_episode_steps=ANIMATION_STEPS,
    )
    agent = AutoBandit(briefing(env), seed=0)
    env.reset(seed=0)
    frames = [env.render()]
    for _ in range(ANIMATION_STEPS):
        action = agent.act()
        agent.observe(action, env.step(action)[0])
        frames.append(env.render())
    first_image, *other_images = (
        Image.fromarray(frame).quantize(ANIMATION_COLORS) for frame in frames
    )
    IMAGES.mkdir(exist_ok=True)
    first_image.save(
        IMAGES / "karate.gif", save_all=True, append_images=other_images, duration=250, loop=0
    )


def plot_examples():
    for name in ("polarisation", "own_dynamics"):
        script, image = ROOT / "examples" / f"{name}.py", IMAGES / f"{name}.png"
        subprocess.run([sys.executable, script, image], check=True)


if __name__ == "__main__":
    run_sections(
        animation=render_animation,
        examples=plot_examples,
        defaults=plot_default_agents,
        sweeps=plot_parameter_sweeps,
        beta_scale=plot_beta_sweep,
        authors_defaults=plot_authors_agents,
    )
