import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from support.reference import compute_influence_matrix

from social_rec_env import Influence
from social_rec_env.social.link_rewiring import replace_links


def replace_links_reference(weights, rate, rng):
    weights, n = weights.copy(), len(weights)
    for user, (selection, link_draw, target_draw) in enumerate(rng.random((3, n)).T):
        others = [other for other in range(n) if other != user]
        followed = [other for other in others if weights[user, other]]
        if selection >= rate or not followed:
            continue
        old = followed[int(link_draw * len(followed))]
        options = [other for other in others if other not in followed]
        if options := options or [other for other in followed if other != old]:
            new = options[int(target_draw * len(options))]
            weights[user, [old, new]] = weights[user, [new, old]]
    return weights


@given(
    seed=st.integers(0, 999),
    n=st.integers(1, 9),
    density=st.sampled_from([0, 0.2, 0.6, 1]),
    rate=st.sampled_from([0.3, 1]),
    is_sparse=st.booleans(),
    smoothing=st.booleans(),
)
def test_replace_links_matches_the_reference(seed, n, density, rate, is_sparse, smoothing):
    rng = np.random.default_rng(seed)
    expected = rng.random((n, n)) * (rng.random((n, n)) < density)
    influence = Influence(
        sparse.csr_array(expected) if is_sparse else expected, smoothing=smoothing
    )
    for step in range(4):
        previous, previous_weights = influence, expected
        influence = replace_links(influence, rate, np.random.default_rng([seed, step]))
        expected = replace_links_reference(expected, rate, np.random.default_rng([seed, step]))
        assert_array_equal(influence.weights @ np.eye(n), expected)
        assert_allclose(influence.toarray(), compute_influence_matrix(expected, smoothing))
        assert_array_equal(previous.weights @ np.eye(n), previous_weights)
