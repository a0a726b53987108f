"""Benchmarking: run agents in envs, store the results, and generate reports."""

lazy from social_rec_env.bench import plots
lazy from social_rec_env.bench.checking import check_agent
lazy from social_rec_env.bench.config.agents import AgentSpec
lazy from social_rec_env.bench.config.loading import get_registered_agents
lazy from social_rec_env.bench.config.scenarios import Scenario
lazy from social_rec_env.bench.config.seeds import agent_seed
lazy from social_rec_env.bench.execution.episode import run_episode
lazy from social_rec_env.bench.report.results import Results
lazy from social_rec_env.bench.result_directories import forget, load_results
lazy from social_rec_env.bench.runner import RunsFailed, benchmark
lazy from social_rec_env.bench.sweep_file import read_sweep

__all__ = [
    "AgentSpec",
    "Results",
    "RunsFailed",
    "Scenario",
    "agent_seed",
    "benchmark",
    "check_agent",
    "forget",
    "get_registered_agents",
    "load_results",
    "plots",
    "read_sweep",
    "run_episode",
]
