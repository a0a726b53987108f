import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from support import reference

from social_rec_env import Influence
from social_rec_env.social import fixed_point


@given(st.integers(0, 999), st.sampled_from([1, 2, 7, 80]), st.booleans(), st.booleans())
def test_products_match_dense_matrix(seed, n, smoothing, is_sparse):
    rng = np.random.default_rng(seed)
    weights = rng.random((n, n)) ** 4 * (rng.random((n, n)) < 1.5 / n)
    influence = Influence(sparse.coo_matrix(weights) if is_sparse else weights, smoothing=smoothing)
    P = reference.compute_influence_matrix(weights, smoothing)
    values = rng.standard_normal((n, 2, 3))
    assert influence.is_sparse == is_sparse
    assert_allclose(influence.toarray(), P, atol=1e-14)
    assert_allclose(influence @ values, np.tensordot(P, values, 1), atol=1e-12)
    assert_allclose(influence.T @ values[:, 0, 0], P.T @ values[:, 0, 0], atol=1e-12)
    complement = influence.subtract_from_identity()
    assert_allclose(complement.toarray(), np.eye(n) - P, atol=1e-12)
    expected_norms = np.sum((np.eye(n) - P) ** 2, axis=0)
    assert_allclose(complement.compute_squared_column_norms(), expected_norms, atol=1e-12)


def test_edge_from_i_to_j_means_that_i_follows_j():
    graph = nx.DiGraph([("a", "b", {"weight": 3}), ("a", "c", {})])
    assert_allclose(Influence(graph).toarray(), [[0, 0.75, 0.25], [0, 1, 0], [0, 0, 1]])
    assert Influence(graph).ids == ("a", "b", "c")


@pytest.mark.parametrize("alpha", [0.01, 0.5, 1])
@pytest.mark.parametrize("topology", ["cycle", "chain", "random"])
def test_iterative_steady_state_matches_direct_solve(alpha, topology):
    n, rng = 1100, np.random.default_rng(0)
    weights = {
        "cycle": np.roll(np.eye(n), 1, axis=1),
        "chain": np.eye(n, k=1),
        "random": rng.random((n, n)) < 3 / n,
    }[topology]
    inherent = rng.standard_normal((n, 2))
    P = reference.compute_influence_matrix(weights)
    expected = reference.compute_mixing_matrix(P, alpha, "steady", 0) @ inherent
    assert_allclose(
        Influence(sparse.csr_array(weights)).steady(inherent, alpha), expected, atol=1e-9
    )


def test_undirected_self_loop_is_counted_once():
    assert_allclose(Influence(nx.Graph([(0, 0), (0, 1)])) @ [2, 4], [3, 2])


def test_steady_state_raises_if_iteration_does_not_converge(monkeypatch):
    monkeypatch.setattr(fixed_point, "_MAX_ITERATIONS", 3)
    cycle = Influence(nx.cycle_graph(1100, nx.DiGraph))
    with pytest.raises(ValueError, match=r"3 iterations.*residual=.*alpha"):
        cycle.steady(np.eye(1100, 1), 1e-4)


def test_overflowing_row_sum_raises():
    with pytest.raises(ValueError, match=r"weights.*row 1.*1e\+308"):
        Influence([[1, 1], [1e308, 1e308]])
