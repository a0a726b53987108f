"""`MatrixFreeBelief.discount_rows` against the dense reference."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from support import reference
from support.worlds import STARTS, make_env, make_random_world

from social_rec_agents.beliefs.model import BeliefModel
from social_rec_agents.beliefs.solvers.matrix_free import MatrixFreeBelief, design
from social_rec_env import briefing
from social_rec_env.interfaces import Feedback


def train_with_discounts(world, factors, tolerance, *, queries_covariances=False):
    """Return the belief, the reference and the expected mean row precision after `factors`."""
    rng, (n, d) = np.random.default_rng(0), world.profiles.shape
    belief = MatrixFreeBelief(BeliefModel.from_briefing(briefing(make_env(world))), rng, tolerance)
    posterior, prior, row_precision = reference.Posterior(world), reference.Posterior(world), 0.0
    for factor in factors:
        items = rng.integers(len(world.catalog.items), size=n)
        vectors = world.catalog.items[items]
        feedback = Feedback(np.arange(n), vectors, rng.standard_normal(n), items)
        for target in (belief, posterior):
            target.condition(feedback)
            target.advance()
        if queries_covariances:
            belief.covariances()
        belief.discount_rows(factor)
        posterior.precision = factor * posterior.precision + (1 - factor) * prior.precision
        posterior.information = factor * posterior.information + (1 - factor) * prior.information
        row_precision += np.sum((vectors * world.prior_std / world.noise_std) ** 2) / (n * d)
        row_precision *= factor
    return belief, posterior, row_precision


@settings(max_examples=20)
@given(
    seed=st.integers(0, 99),
    start=st.sampled_from(STARTS),
    factors=st.lists(st.sampled_from([1, 0.97, 0.9, 0.5, 1e-6]), min_size=1, max_size=5),
    repeat_count=st.sampled_from([1, 12]),
    max_vector_elements=st.sampled_from([0, 1000]),
    max_gram_elements=st.sampled_from([0, 1000]),
)
def test_discounted_posterior_matches_reference(
    seed, start, factors, repeat_count, max_vector_elements, max_gram_elements
):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(design, "_MAX_VECTOR_BATCH_ELEMENTS", max_vector_elements)
        patch.setattr(design, "_MAX_GRAM_ELEMENTS", max_gram_elements)
        world = make_random_world(seed, start=start, alpha=0.7)
        belief, posterior, row_precision = train_with_discounts(world, factors * repeat_count, 1e-6)
    assert_allclose(belief.mean(), posterior.mean, atol=2e-5)
    assert belief.mean_row_precision == pytest.approx(row_precision)


def test_discount_invalidates_cached_mean_and_restores_prior_covariances():
    world = make_random_world(1, n=40, start="steady", alpha=0.8, noise_std=0.1)
    belief, *_ = train_with_discounts(world, [1] * 20, 0.05, queries_covariances=True)
    belief.mean()
    belief.discount_rows(1e-9)
    prior = reference.Posterior(world)
    assert_allclose(belief.mean(), prior.mean, atol=1e-3)
    belief.product_counts.clear()
    error = belief.covariances() - prior.user_covariances
    assert np.linalg.norm(error) < 0.25 * np.linalg.norm(prior.user_covariances)
    assert belief.product_counts.total() <= 4  # The preconditioner was discounted too.


@pytest.mark.parametrize("factor", [0, 1.5, np.nan])
def test_invalid_factor_is_rejected(factor):
    belief, *_ = train_with_discounts(make_random_world(1), [], 0.05)
    with pytest.raises(ValueError, match="factor must be in"):
        belief.discount_rows(factor)
