"""Each belief class against its reference implementation, on arbitrary batches of feedback."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from support import reference
from support.episodes import make_random_feedback
from support.worlds import STARTS, make_env, make_random_world

from social_rec_agents.beliefs.history import History, record_history
from social_rec_agents.beliefs.model import BeliefModel
from social_rec_agents.beliefs.pooled import Growth, PooledBelief, Population
from social_rec_agents.beliefs.solvers.config import SolverConfig
from social_rec_agents.beliefs.solvers.dense.covariance_root import CovarianceRootBelief
from social_rec_agents.beliefs.solvers.dense.precision_root import PrecisionRootBelief
from social_rec_agents.beliefs.solvers.dense.stationary_covariance import StationaryCovarianceBelief
from social_rec_agents.beliefs.solvers.matrix_free import MatrixFreeBelief
from social_rec_agents.beliefs.solvers.registry import build_posterior
from social_rec_env import Feedback, briefing

N, D = 5, 3
SEEDS = st.integers(0, 10_000)


def make_matrix_free_belief(model):
    return MatrixFreeBelief(model, np.random.default_rng(0), 1e-7)


def make_adaptive_belief(model):
    history = History(model.catalog)
    config = SolverConfig("matrix_free", 1e-7, False, np.random.default_rng(0), history)
    return record_history(build_posterior(model, config), history)


@st.composite
def draw_world(draw, is_stationary=False):
    seed = draw(SEEDS)
    fields = {"start": "steady", "catalog": draw(st.sampled_from(["finite", "ball"]))}
    if not is_stationary:
        fields |= {"start": draw(st.sampled_from(STARTS)), "pull": draw(st.sampled_from([0, 0.3]))}
    if draw(st.booleans()):
        fields["alpha"] = np.random.default_rng(seed).uniform(0.1, 1, N)
    return make_random_world(seed, N, D, **fields)


def make_model(world):
    return BeliefModel.from_briefing(briefing(make_env(world)))


def feed_random_batches(world, rng, n_steps, *beliefs):
    """Feed 0 to 2 batches at each step. With `pull`, a user rates only one item at a step."""
    for _ in range(n_steps):
        if world.pull or rng.random() < 0.2:
            order = rng.permutation(N) if rng.random() < 0.5 else np.arange(N)
            batches = np.split(order, rng.integers(N, size=rng.integers(2)))
        else:
            batches = [rng.integers(N, size=rng.integers(8)) for _ in range(rng.integers(3))]
        for users in batches:
            feedback = make_random_feedback(world, users, rng)
            for belief in beliefs:
                belief.condition(feedback)
        for belief in beliefs:
            belief.advance()


def assert_matches_reference(belief, reference_belief, rng, atol, variances=True):
    for users in (slice(None), slice(1, 3), rng.permutation(N)[: rng.integers(1, N + 1)]):
        indices = np.arange(N * D).reshape(N, D)[users].ravel()
        mean, covariance = (
            reference_belief.mean[users],
            reference_belief.covariance[np.ix_(indices, indices)],
        )
        assert_allclose(belief.mean(users), mean, atol=atol)
        assert_allclose(belief.sample(rng, 0.0, users), mean, atol=atol)
        directions = rng.standard_normal((2, *mean.shape))
        products = belief.covariance_times(directions, users).reshape(2, -1)
        assert_allclose(products, directions.reshape(2, -1) @ covariance, atol=atol)
        if variances:
            blocks = reference.extract_user_blocks(covariance, D)
            assert_allclose(belief.covariances(users), blocks, atol=atol)
            vectors = rng.standard_normal((len(mean), 4, D))
            expected = (
                np.einsum("kcd,kd->kc", vectors, mean),
                np.einsum("kcd,kde,kce->kc", vectors, blocks, vectors),
            )
            assert_allclose(belief.predict(users, vectors, None), expected, atol=atol)


@pytest.mark.parametrize(
    "create_belief", [PrecisionRootBelief, CovarianceRootBelief, StationaryCovarianceBelief]
)
@given(data=st.data(), seed=SEEDS)
def test_dense_belief_matches_reference(create_belief, data, seed):
    world = data.draw(draw_world(is_stationary=create_belief is StationaryCovarianceBelief))
    rng = np.random.default_rng(seed)
    belief, reference_belief = create_belief(make_model(world)), reference.Posterior(world)
    for n_steps in (0, 2, 18):
        feed_random_batches(world, rng, n_steps, belief, reference_belief)
        assert_matches_reference(belief, reference_belief, rng, 1e-7)
        for posterior in (belief, reference_belief):
            posterior.apply_drift(0.1)
    assert_allclose(belief.compute_inherent_mean(), reference_belief.inherent_mean, atol=1e-7)
    root, scales = belief.root(users=np.array([3, 1]))
    root = scales[:, None] * root
    assert_allclose(
        root @ root.swapaxes(1, 2), reference_belief.user_covariances[[3, 1]], atol=1e-7
    )


def test_batch_larger_than_pending_buffer_matches_reference():
    world, rng = make_random_world(0, start="steady"), np.random.default_rng(0)
    belief, reference_belief = (
        StationaryCovarianceBelief(make_model(world)),
        reference.Posterior(world),
    )
    feedback = make_random_feedback(world, rng.integers(N, size=300), rng)
    belief.condition(feedback)
    reference_belief.condition(feedback)
    assert_matches_reference(belief, reference_belief, rng, 1e-8)


@settings(max_examples=30)
@given(draw_world(), SEEDS)
def test_matrix_free_belief_matches_reference(world, seed):
    belief, reference_belief = (
        make_matrix_free_belief(make_model(world)),
        reference.Posterior(world),
    )
    rng = np.random.default_rng(seed)
    for n_steps in (2, 30):
        feed_random_batches(world, rng, n_steps, belief, reference_belief)
        assert_matches_reference(belief, reference_belief, rng, 2e-5, variances=False)
    assert_allclose(belief.compute_inherent_mean(), reference_belief.inherent_mean, atol=2e-5)


@settings(max_examples=15)
@given(draw_world(), SEEDS)
def test_adaptive_belief_matches_reference_after_mid_step_switch(world, seed):
    belief, reference_belief = make_adaptive_belief(make_model(world)), reference.Posterior(world)
    rng = np.random.default_rng(seed)
    feed_random_batches(world, rng, 5, belief, reference_belief)
    batches = [make_random_feedback(world, users, rng) for users in np.split(np.arange(N), [2])]
    assert isinstance(belief.current.current, MatrixFreeBelief)
    for feedback in batches:
        belief.condition(feedback)
        reference_belief.condition(feedback)
        belief.root()
    assert not isinstance(belief.current.current, MatrixFreeBelief)
    belief.advance()
    reference_belief.advance()
    feed_random_batches(world, rng, 5, belief, reference_belief)
    assert_matches_reference(belief, reference_belief, rng, 1e-7)


@given(SEEDS, st.sampled_from([0, 0.4]), st.sampled_from([0, 0.5]), st.sampled_from([1, 0.2, 3]))
def test_pooled_belief_matches_reference(seed, shared, random_walk_variance, initial_factor):
    world, rng = make_random_world(seed), np.random.default_rng(seed)
    population = Population(
        shared,
        0.7,
        random_walk_variance,
        Growth(min(initial_factor, 1), 0.3),
        Growth(initial_factor, 0.2),
    )
    belief, reference_belief = (
        PooledBelief(make_model(world), population),
        reference.PooledPosterior(world, population),
    )
    for n_steps in (0, 2, 12):
        feed_random_batches(world, rng, n_steps, belief, reference_belief)
        assert_matches_reference(belief, reference_belief, rng, 1e-8)


@settings(max_examples=20)
@given(draw_world(), SEEDS)
def test_replayed_history_matches_reference(world, seed):
    class RecordingHistory(History):
        condition = History.add

        def advance(self):
            self.step += 1

    history, reference_belief = RecordingHistory(world.catalog), reference.Posterior(world)
    rng = np.random.default_rng(seed)
    feed_random_batches(world, rng, 9, history, reference_belief)
    belief = history.replay(PrecisionRootBelief(make_model(world)), history.step)
    assert_matches_reference(belief, reference_belief, rng, 1e-7)


def make_pooled_belief(model):
    return PooledBelief(model, Population(0.5, 0.5))


BELIEF_FACTORIES = [
    PrecisionRootBelief,
    CovarianceRootBelief,
    StationaryCovarianceBelief,
    make_matrix_free_belief,
    make_adaptive_belief,
    make_pooled_belief,
]


@pytest.mark.parametrize("create_belief", [StationaryCovarianceBelief, make_pooled_belief])
def test_samples_for_user_subset_have_joint_covariance(create_belief):
    world, rng = make_random_world(1, start="steady", alpha=0.2), np.random.default_rng(0)
    belief, users = create_belief(make_model(world)), np.array([4, 1])
    feed_random_batches(world, rng, 2, belief)
    covariance = belief.covariance_times(np.eye(6).reshape(6, 2, 3), users).reshape(6, 6)
    deviations = np.array([belief.sample(rng, 1.0, users) for _ in range(1500)]) - belief.mean(
        users
    )
    whitened = np.linalg.solve(np.linalg.cholesky(covariance), deviations.reshape(-1, 6).T)
    assert_allclose(whitened @ whitened.T / 1500, np.eye(6), atol=0.13)


@pytest.mark.parametrize("create_belief", BELIEF_FACTORIES)
@pytest.mark.parametrize(
    ("field", "value", "reported_value"),
    [
        ("users", np.array([0, N + 2]), "7"),
        ("users", np.array([0, N]), "5"),
        ("users", np.array([-1, 0]), "-1"),
        ("values", np.array([0, np.nan]), "nan"),
        ("values", np.zeros(3), r"\(3,\)"),
        ("vectors", np.ones((2, D + 1)), r"\(2, 4\)"),
        ("noise_std", np.array([1, np.nan]), "nan"),
    ],
)
def test_invalid_feedback_raises_and_leaves_belief_unchanged(
    create_belief, field, value, reported_value
):
    world, rng = make_random_world(1, start="steady"), np.random.default_rng(0)
    belief = create_belief(make_model(world))
    feed_random_batches(world, rng, 3, belief)
    snapshot = pickle.loads(pickle.dumps(belief))
    valid_feedback = Feedback(np.array([0, 1]), np.ones((2, D)), np.ones(2))
    with pytest.raises(ValueError, match=rf"feedback\.{field}.*{reported_value}"):
        belief.condition(valid_feedback._replace(**{field: value}))
    belief.condition(valid_feedback)
    snapshot.condition(valid_feedback)
    assert_array_equal(belief.mean(), snapshot.mean())


@pytest.mark.parametrize("create_belief", BELIEF_FACTORIES)
def test_belief_does_not_alias_caller_arrays(create_belief):
    world = make_random_world(
        1, start="steady" if create_belief is StationaryCovarianceBelief else "zero"
    )
    expected_belief, belief = create_belief(make_model(world)), create_belief(make_model(world))
    rng = np.random.default_rng(0)
    for _ in range(4):
        feedback = make_random_feedback(world, rng.integers(N, size=3), rng)
        expected_belief.condition(pickle.loads(pickle.dumps(feedback)))
        belief.condition(feedback)
        for array in (*feedback, belief.mean()):
            if array is not None:
                array[:] = 0
        expected_belief.mean()
        expected_belief.advance()
        belief.advance()
    assert_allclose(belief.mean(), expected_belief.mean(), atol=1e-6)


@pytest.mark.parametrize("shared", [0.0, 0.7])
@given(seed=SEEDS, fraction=st.floats(0.001, 0.9))
def test_pooled_drift_preserves_exact_marginals(shared, seed, fraction):
    world, rng = make_random_world(seed, N, D), np.random.default_rng(seed)
    population = Population(shared, 0.4, 0.2, Growth(0.5, 0.3), Growth(0.8, 0.2))
    beliefs = (
        PooledBelief(make_model(world), population),
        reference.PooledPosterior(world, population),
    )
    feed_random_batches(world, rng, 6, *beliefs)
    for belief in beliefs:
        belief.apply_drift(fraction)
    assert_allclose(beliefs[0].mean(), beliefs[1].mean, atol=1e-9)
    expected = reference.extract_user_blocks(beliefs[1].covariance, D)
    assert_allclose(beliefs[0].covariances(), expected, atol=1e-9)


@settings(max_examples=10)
@given(world=draw_world(), seed=SEEDS)
def test_matrix_free_belief_applies_drift_to_mean_exactly(world, seed):
    beliefs = make_adaptive_belief(make_model(world)), reference.Posterior(world)
    feed_random_batches(world, np.random.default_rng(seed), 5, *beliefs)
    for belief in (*beliefs, *beliefs):
        belief.apply_drift(0.2)
    assert_allclose(beliefs[0].mean(), beliefs[1].mean, atol=1e-5)
