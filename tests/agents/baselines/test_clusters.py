import tracemalloc
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from support import reference
from support.episodes import (
    SINGLE_ARRIVAL_TASK,
    iterate_random_steps,
    make_small_env,
    run_named_agent,
)
from support.worlds import make_env, play_random_steps

from social_rec_agents import CLUB, SCLUB, CoLin, GOBLin, GraphUCB
from social_rec_agents.baselines.graph_clusters import cluster_graph
from social_rec_env import World, briefing


def compute_comembership(labels):
    return np.equal.outer(labels, labels)


@pytest.mark.parametrize(("task", "steps"), [({"arrivals": 1, "candidates": 3}, 1500), ({}, 60)])
@pytest.mark.parametrize(
    "make_agent",
    [partial(CLUB, graph="random", cut=1.0), partial(CLUB, graph="complete", cut=1.0), SCLUB],
    ids=["club-random", "club-complete", "sclub"],
)
def test_recovers_planted_clusters(task, steps, make_agent):
    planted, items = np.arange(24) % 3, np.random.default_rng(0).standard_normal((40, 3))
    world = World(
        influence=np.eye(24), profiles=np.eye(3)[planted], catalog=items, alpha=1, noise_std=0.1
    )
    env = make_env(world, steps, **task)
    agent = make_agent(briefing(env), seed=0)
    agent.act(env.reset(seed=0)[0])
    play_random_steps(env, steps, agent)
    assert_array_equal(compute_comembership(agent.clusters), compute_comembership(planted))


def test_cluster_graph_recovers_communities():
    planted = np.arange(200) // 40
    samples = np.random.default_rng(0).random((200, 200))
    links = np.triu(samples < np.where(compute_comembership(planted), 0.3, 0.004), 1)
    labels = cluster_graph(sparse.csr_array((links + links.T).astype(float)), 5)
    assert_array_equal(compute_comembership(labels), compute_comembership(planted))


def test_cluster_count_is_limited_to_distinct_embeddings():
    pairs = sparse.csr_array(np.kron(np.eye(3), [[0, 1], [1, 0]]))
    assert_array_equal(
        compute_comembership(cluster_graph(pairs, 6)), compute_comembership(np.arange(6) // 2)
    )


def test_clustered_update_allocates_no_quadratic_matrix():
    env = make_small_env(n_users=2000)
    tracemalloc.start()
    agent = GOBLin(briefing(env), clusters=5, shrinkage=1)
    [(action, ratings)] = play_random_steps(env, 1, agent)
    agent.act()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 2000**2 / 2
    members = np.eye(5)[agent.belief.labels]
    links = members.T @ reference.compute_undirected_adjacency(env.unwrapped.world) @ members
    prior = np.kron(np.eye(5) + np.diag(links.sum(axis=1)) - links, np.eye(5))
    X = reference.build_design_matrix(members, agent.catalog.items[action]) / 0.5
    expected = np.linalg.solve(prior + X.T @ X, X.T @ ratings / 0.5).reshape(5, 5)
    assert_allclose(agent.estimate, members @ expected, atol=1e-7)


def test_world_past_dense_limit_is_clustered_or_solved_locally():
    graph_briefing = briefing(make_small_env(n_users=2500, **SINGLE_ARRIVAL_TASK), "graph")
    replay_briefing = graph_briefing.replace(follows_model=False)
    assert (
        len(set(GOBLin(replay_briefing).belief.labels))
        == len(set(CoLin(graph_briefing).belief.labels))
        == 200
    )
    assert GraphUCB(replay_briefing).local
    assert not GraphUCB(graph_briefing).local


@pytest.mark.parametrize("agent_class", [GOBLin, GraphUCB])
def test_sparse_solver_approximates_dense_estimate(agent_class):
    env = make_small_env(n_users=300, arrivals=20, candidates=3)
    graph_briefing = briefing(env, "graph")
    agent, dense_agent = (
        agent_class(graph_briefing.replace(follows_model=follows_model))
        for follows_model in (True, False)
    )
    for _, _, feedback in iterate_random_steps(env, agent, 16):
        dense_agent.observe_feedback(feedback)
    error = np.linalg.norm(agent.estimate - dense_agent.estimate)
    assert 1e-9 < error / np.linalg.norm(dense_agent.estimate) < 0.15


def test_baselines_beat_random_on_lastfm(real_data):
    env = gym.make("SocialRecLastFM-v0", data=real_data / "lastfm", max_episode_steps=1500)
    for name in ("pooled", "club", "graphucb", "colin", "goblin"):
        assert sum(run_named_agent(name, env)["reward"]) > 1.5 * 1500 / 25, name
