"""The built-in non-stationary models and rating functions, and `pull` on every task."""

import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import ndtr
from support.episodes import make_small_env, run_named_agent
from support.reference import compute_influence_matrix
from support.worlds import STARTS, make_env, make_random_world, play_random_steps

from social_rec_env import SocialRecVectorEnv, TrueProfiles, briefing, disagreement, shift
from social_rec_env.envs.yardsticks import played_out

ALL_CHANGES = {"drift": 0.1, "change_points": [2], "rewiring_rate": 0.5, "confidence_radius": 1.5}
MODELS = [
    *({name: value} for name, value in ALL_CHANGES.items()),
    {"rating_function": "tanh"},
    {"rating_function": "quadratic", "candidates": 3},
    {"pull": 0.3, "arrivals": 3, "feedback": "click"},
    ALL_CHANGES | {"pull": 0.3, "resample": True},
    ALL_CHANGES | {"pull": 0.3, "slate_size": 2, "rating_function": "tanh"},
    ALL_CHANGES | {"dynamics": "sampled", "arrivals": 2},
]
TASKS = [
    {},
    {"arrivals": 2},
    {"candidates": 3},
    {"feedback": "click"},
    {"arrivals": 3, "candidates": 4, "feedback": "click"},
]
LINKS = {"linear": np.asarray, "tanh": np.tanh, "quadratic": np.square}


def compute_reference_influence(state, radius):
    n = len(state.profiles)
    P = compute_influence_matrix(state.graph.weights @ np.eye(n), state.graph.smoothing)
    distances = np.linalg.norm(state.profiles[:, None] - state.profiles, axis=2)
    return P if radius is None else compute_influence_matrix(P * (distances <= radius))


@given(
    seed=st.integers(0, 999),
    start=st.sampled_from(STARTS),
    changes=st.sets(st.sampled_from(list(ALL_CHANGES))),
    task=st.sampled_from(TASKS),
    pull=st.sampled_from([0, 0.4]),
    link=st.sampled_from(list(LINKS)),
)
def test_steps_match_the_dense_reference(seed, start, changes, task, pull, link):
    alpha = np.linspace(0.1, 0.9, 6) if seed % 5 == 0 else 0.3
    world = make_random_world(seed, n=6, start=start, pull=pull, alpha=alpha)
    keywords = {name: ALL_CHANGES[name] for name in changes} | task
    env = make_env(world, rating_function=link, **keywords).unwrapped
    env.reset(seed=seed)
    env.action_space.seed(seed)
    alpha, is_click = np.reshape(alpha, (-1, 1)), "feedback" in task
    for _ in range(4):
        (state,), (users, candidates) = env.social_states, env.request
        env.step(env.action_space.sample())
        outcome, feedback = env.outcome, env.outcome.feedback
        responses = LINKS[link](state.profiles[users] @ world.catalog.items.T)
        responses = ndtr(responses / world.noise_std) if is_click else responses
        offers = responses if candidates is None else np.take_along_axis(responses, candidates, 1)
        assert_allclose(
            [outcome.expected_reward, outcome.optimal_reward, outcome.random_reward],
            [
                responses[range(len(users)), feedback.items].sum(),
                offers.max(axis=1).sum(),
                offers.mean(axis=1).sum(),
            ],
        )
        P = compute_reference_influence(state, keywords.get("confidence_radius"))
        social_term = P @ state.profiles
        for user, vector, value in zip(users, feedback.vectors, feedback.values, strict=True):
            if value or not is_click:
                social_term[user] = (1 - pull) * social_term[user] + pull * vector
        expected = alpha * env.inherent_profiles + (1 - alpha) * social_term
        assert_allclose(env.profiles, expected, atol=1e-9)


@pytest.mark.parametrize("feedback", ["rating", "click"])
def test_pull_moves_a_user_toward_the_mean_of_the_rated_or_clicked_items_of_its_slate(feedback):
    env = make_small_env(pull=1, arrivals=5, slate_size=4, feedback=feedback).unwrapped
    env.reset(seed=0)
    users, social_term = env.request.users, env.influence @ env.profiles
    responses = env.step([1, 2, 1, 3] * 5)[0]["ratings"].reshape(5, 4)
    assert (np.count_nonzero(responses, axis=1) > 1).any()
    for user, user_responses in zip(users, responses, strict=True):
        if user_responses.any():
            social_term[user] = env.world.catalog.items[[1, 2, 1, 3]][user_responses != 0].mean(0)
    assert_allclose(env.profiles, 0.3 * env.inherent_profiles + 0.7 * social_term)


def test_drift_has_the_stated_autocorrelation_and_preserves_the_prior():
    world = make_random_world(1, n=500, prior_mean=[5, 0, -1], prior_std=[2, 1, 0.5])
    env = make_env(world, drift=0.36, resample=True).unwrapped
    play_random_steps(env, 5)
    before = (env.inherent_profiles - world.prior_mean) / world.prior_std
    env.step(env.action_space.sample())
    after = (env.inherent_profiles - world.prior_mean) / world.prior_std
    for values in (after, (after - 0.8 * before) / 0.6):
        assert_allclose(values.mean(axis=0), 0, atol=0.15)
        assert_allclose(values.std(axis=0), 1, atol=0.1)
    assert np.mean(before * after) == pytest.approx(0.8, abs=0.08)


def test_change_point_first_affects_the_step_with_its_index():
    env = make_small_env(start="steady", change_points=[2, 4]).unwrapped
    env.reset(seed=0)
    inherent, profiles = [], []
    for _ in range(6):
        inherent.append(env.inherent_profiles)
        env.step(env.action_space.sample())
        profiles.append(env.outcome.profiles)
    assert (np.flatnonzero(np.diff(inherent, axis=0).any(axis=(1, 2))) + 1).tolist() == [2, 4]
    assert_allclose(profiles[1], profiles[0])
    assert_allclose(profiles[2] - profiles[1], 0.3 * (inherent[2] - inherent[1]))


def test_worlds_with_another_u0_do_not_share_redrawn_profiles():
    """Otherwise a policy could memorise the evaluation's U0 without `Training` detecting it."""
    envs = [make_small_env(change_points=1, world_seed=seed).unwrapped for seed in (0, 1)]
    for env in envs:
        play_random_steps(env, 1)
    assert (envs[0].inherent_profiles != envs[1].inherent_profiles).all()


def test_sampled_dynamics_are_unchanged_before_a_change_point():
    envs = [make_small_env(dynamics="sampled", change_points=steps) for steps in ([], [9])]
    np.testing.assert_equal(*(play_random_steps(env, 5) for env in envs))


def test_sampled_dynamics_copy_only_along_the_current_links():
    env = make_small_env(dynamics="sampled", start="inherent", **ALL_CHANGES).unwrapped
    env.reset(seed=0)
    for _ in range(10):
        P, previous = env.influence.toarray(), env.profiles
        env.step(env.action_space.sample())
        for user, profile in enumerate(env.profiles):
            sources = np.vstack([previous[P[user] > 0], env.inherent_profiles[user]])
            assert (sources == profile).all(axis=1).any()


@pytest.mark.parametrize("keywords", MODELS, ids=str)
def test_env_passes_the_checker_and_pickles_mid_episode(keywords):
    env = make_small_env(**keywords)
    check_env(env.unwrapped, skip_render_check=True)
    play_random_steps(env, 1)
    restored_env = pickle.loads(pickle.dumps(env))
    for _ in range(3):
        action = env.action_space.sample()
        np.testing.assert_equal(restored_env.step(action), env.step(action))


@pytest.mark.parametrize("keywords", MODELS, ids=str)
def test_native_vector_env_equals_the_sync_one(keywords):
    keywords = keywords | {"max_episode_steps": 3}
    native = SocialRecVectorEnv("SocialRecSmall-v0", 2, **keywords)
    sync = gym.make_vec("SocialRecSmall-v0", 2, "sync", **keywords)
    for step in range(8):
        if step in (0, 2):
            for envs in (native, sync):
                envs.reset(seed=step, options={"reset_mask": np.array([step == 0, True])})
        actions = native.action_space.sample()
        assert_allclose(native.step(actions)[1], sync.step(actions)[1], atol=1e-5)
        assert_allclose(native.profiles, sync.get_attr("profiles"), atol=1e-12)
        for metric in (shift, disagreement):
            assert_allclose(metric(native), list(map(metric, sync.envs)), atol=1e-9)


def test_randomness_is_independent_of_the_actions_and_shift_uses_the_same_draws():
    keywords = ALL_CHANGES | {"arrivals": 4, "candidates": 3}
    control, *envs = (make_small_env(pull=pull, **keywords).unwrapped for pull in (0, 0.5, 0.5))
    for position, env in enumerate([control, *envs]):
        env.reset(seed=0)
        for _ in range(5):
            env.step([position] * 4)
    assert not np.allclose(envs[0].profiles, envs[1].profiles)
    for env in envs:
        assert_array_equal(env.inherent_profiles, control.inherent_profiles)
        assert_array_equal(*(each.social_states[0].graph.toarray() for each in (env, control)))
        assert_array_equal(env.request.candidates, control.request.candidates)
        assert_array_equal(env.counterfactual_profiles, control.profiles)


def test_disagreement_uses_the_rewired_graph_without_the_confidence_radius():
    env = make_small_env(**ALL_CHANGES)
    play_random_steps(env, 4)
    (state,) = env.unwrapped.social_states
    squared_distances = np.sum((state.profiles[:, None] - state.profiles) ** 2, axis=2)
    assert not np.allclose(state.graph.toarray(), env.unwrapped.world.influence.toarray())
    expected = np.sum(state.graph.toarray() * squared_distances) / 10
    assert disagreement(env) == pytest.approx(expected)


@pytest.mark.parametrize("arrivals", [None, 2])
@pytest.mark.parametrize("link", LINKS)
def test_single_item_regret_uses_the_profiles_and_ratings_that_responded(link, arrivals):
    keywords = ALL_CHANGES | {"rating_function": link, "arrivals": arrivals}
    columns = run_named_agent("random", make_small_env(4, **keywords))
    env, ratings = make_small_env(**keywords).unwrapped, []
    env.reset(seed=0)
    for _ in range(4):
        ratings.append(LINKS[link](env.profiles[env.request.users] @ env.world.catalog.items.T))
        env.step(env.action_space.sample())
    expected = np.max(ratings, axis=2).sum() - np.sum(ratings, axis=(0, 1)).max()
    assert sum(columns["single_item_regret"]) == pytest.approx(expected)


@pytest.mark.parametrize("keywords", MODELS, ids=str)
def test_played_out_rejects_every_model_that_it_cannot_simulate(keywords):
    env = make_small_env(**keywords)
    env.reset(seed=0)
    with pytest.raises(ValueError, match="linear ratings and fixed dynamics"):
        played_out(env, 2)


def test_true_profiles_rates_the_candidates_with_the_rating_function():
    keywords = {"arrivals": 2, "candidates": 3, "rating_function": "quadratic", "drift": 0.5}
    env = TrueProfiles(make_small_env(**keywords))
    env.reset(seed=0)
    observation = env.step([0, 0])[0]
    env.step([1, 2])
    ratings = observation["true_profiles_ratings"].reshape(2, 3)[[0, 1], [1, 2]]
    assert env.unwrapped.outcome.expected_reward == pytest.approx(ratings.sum(), rel=1e-5)


def test_briefing_reveals_no_keyword_and_no_change():
    env = make_small_env(rating_function="tanh", **ALL_CHANGES)
    play_random_steps(env, 4)
    actual, expected = briefing(env, seed=0), briefing(make_small_env(), seed=0)
    assert repr(vars(actual)) == repr(vars(expected))
    assert_array_equal(actual.influence.toarray(), expected.influence.toarray())


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"drift": 1.5}, r"drift .*\[0, 1\], got 1.5"),
        ({"change_points": [3, 0]}, "change_points .*got 0"),
        ({"change_points": [1.5]}, "change_points .*got 1.5"),
        ({"change_points": "3"}, "change_points.*got '3'"),
        ({"rewiring_rate": -0.1}, "rewiring_rate .*got -0.1"),
        ({"confidence_radius": np.nan}, "confidence_radius .*got nan"),
        (
            {"confidence_radius": 1, "smoothing": True, "n_users": 15_000, "graph": "small_world"},
            "confidence_radius and smoothing=True",
        ),
        ({"rating_function": "tan"}, "did you mean 'tanh'"),
        ({"rating_function": "tanh", "catalog": "ball"}, "'tanh' requires a finite catalog.*Ball"),
    ],
)
def test_invalid_keywords_raise(keywords, message):
    with pytest.raises(ValueError, match=message):
        make_small_env(**keywords)
