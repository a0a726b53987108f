"""Every task, and recommendation influence (`pull`), against per-user reference formulas."""

import itertools

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm
from support.worlds import STARTS, make_env, make_random_world, play_random_steps, sample_action

from social_rec_env import Ball, ConvexCatalog, SocialRecVectorEnv

ARRIVALS = [{}, {"arrivals": 1}, {"arrivals": 3, "activity": [1, 0, 5, 2, 2, 1]}]
CANDIDATES = [{}, {"candidates": 4}]
FEEDBACK = [{}, {"feedback": "click", "click_threshold": 0.3}]
TASKS = [
    arrivals | candidates | feedback
    for arrivals, candidates, feedback in itertools.product(ARRIVALS, CANDIDATES, FEEDBACK)
]


@pytest.mark.parametrize("task", TASKS, ids=lambda task: "-".join(task))
@pytest.mark.parametrize("start", ["zero", "steady"])
def test_task_matches_the_reference_formulas(task, start):
    world, rng = make_random_world(1, 6, start=start), np.random.default_rng(0)
    env, items = make_env(world, **task), world.catalog.items
    observation, _ = env.reset(seed=0)
    for profiles in itertools.islice(world.dynamics.iterate_trajectory(world.profiles), 6):
        assert env.observation_space.contains(observation)
        users, candidates = env.unwrapped.task.request(observation, 6)
        candidates = np.tile(np.arange(7), (len(users), 1)) if candidates is None else candidates
        assert len(set(users)) == task.get("arrivals", 6)
        responses = np.array(
            [items[row] @ profiles[i] for i, row in zip(users, candidates, strict=True)]
        )
        if "feedback" in task:
            responses = norm.sf(0.3, loc=responses, scale=world.noise_std)
        action, rows = sample_action(env, rng), np.arange(len(users))
        observation, reward, _, _, info = env.step(action)
        outcome, regrets = env.unwrapped.outcome, responses.max(axis=1) - responses[rows, action]
        expected = responses[rows, action].sum()
        assert info == pytest.approx({"regret": regrets.sum(), "expected_reward": expected})
        assert_allclose(outcome.user_regrets, regrets, atol=1e-12)
        assert outcome.optimal_reward == pytest.approx(responses.max(axis=1).sum())
        assert outcome.random_reward == pytest.approx(responses.mean(axis=1).sum())
        assert {type(value) for value in (reward, outcome.random_reward, *info.values())} == {float}
        assert_array_equal(outcome.feedback.users, users)
        assert_array_equal(outcome.feedback.items, candidates[rows, action])
        assert_array_equal(outcome.feedback.values, env.unwrapped.task.ratings(observation))
        assert reward == pytest.approx(outcome.feedback.values.sum(dtype=float))


def test_blocked_candidate_ratings_match_the_dense_product():
    envs = SocialRecVectorEnv("SocialRec-v0", 2, candidates=200, resample=True)
    candidates = envs.reset(seed=0)[0]["candidates"]
    responses = np.take_along_axis(envs.profiles @ envs.world.catalog.items.T, candidates, axis=2)
    regret = envs.step(np.zeros((2, 100), int))[4]["regret"]
    assert_allclose(regret, (responses.max(axis=2) - responses[..., 0]).sum(axis=1))


@pytest.mark.parametrize("noise_std", [0, 0.5])
def test_click_is_a_rating_above_the_threshold(noise_std):
    keywords = {"noise_std": noise_std, "arrivals": 20}
    rating_env, click_env = (
        gym.make(env_id, **keywords) for env_id in ("SocialRecStream-v0", "SocialRecClicks-v0")
    )
    for (_, rating_observation), (_, click_observation) in zip(
        play_random_steps(rating_env, 50), play_random_steps(click_env, 50), strict=True
    ):
        assert_array_equal(click_observation["ratings"], rating_observation["ratings"] > 1.5)
    steps = [click_env.step(np.zeros(20, int)) for _ in range(1000)]
    expected = sum(step[4]["expected_reward"] for step in steps)
    assert abs(sum(step[1] for step in steps) - expected) <= 6 * noise_std * expected**0.5


@pytest.mark.parametrize("catalog", ["ball", "polytope"])
def test_random_click_reward_on_a_convex_catalog_matches_monte_carlo(catalog):
    world = make_random_world(0, catalog=catalog, start="steady")
    env = make_env(world, feedback="click", click_threshold=0.4)
    play_random_steps(env, 1)
    items = world.catalog.vectors(world.catalog.sample(20_000, np.random.default_rng(1)))
    probabilities = norm.sf(0.4, env.unwrapped.profiles @ items.T, world.noise_std)
    assert env.unwrapped.outcome.random_reward == pytest.approx(
        probabilities.mean(1).sum(), rel=0.03
    )


def test_random_streams_are_independent_of_the_actions_and_each_other():
    def collect_episode(position, **keywords):
        env, rows = gym.make("SocialRecStream-v0", **keywords), []
        env.reset(seed=1)
        for _ in range(300):
            observation, reward, _, _, info = env.step([position])
            first_candidate = observation.get("candidates", [[0]])[0][0]
            rows.append(
                [observation["users"][0], reward - info["expected_reward"], first_candidate]
            )
        return np.array(rows)

    expected = collect_episode(0)
    assert_allclose(collect_episode(7), expected, atol=1e-5)
    assert_allclose(collect_episode(7, candidates=None)[:, :2], expected[:, :2], atol=1e-5)
    assert min(len(set(column)) for column in expected.T) > 90


def test_users_arrive_in_proportion_to_their_degree():
    env = gym.make("SocialRecKarate-v0", arrivals=1, activity="degree")
    users = [observation["users"][0] for _, observation in play_random_steps(env, 4000)]
    degrees = (env.unwrapped.world.influence.toarray() > 0).sum(axis=1)
    assert_allclose(np.bincount(users) / 4000, degrees / degrees.sum(), atol=0.015)


def test_mutating_an_observation_or_an_action_does_not_affect_the_env():
    env, reference_env = (gym.make("SocialRecStream-v0") for _ in range(2))
    observation, action = env.reset(seed=0)[0], np.array([3])
    reference_env.reset(seed=0)
    for _ in range(2):
        for array in observation.values():
            array[:] = 0
        observation = env.step(action)[0]
        np.testing.assert_equal(observation, reference_env.step(action)[0])
    observation["ratings"][:] = action[:] = 0
    np.testing.assert_equal(
        env.unwrapped.outcome.feedback, reference_env.unwrapped.outcome.feedback
    )


@pytest.mark.parametrize(
    "task", [{}, {"arrivals": 3, "candidates": 4}, {"feedback": "click"}], ids=str
)
def test_regret_under_sampled_dynamics_uses_the_sampled_profiles(task):
    world = make_random_world(1, 6, alpha=0, start="inherent", noise_std=0)
    env, rng = make_env(world, dynamics="sampled", **task), np.random.default_rng(0)
    env.reset(seed=0)
    for _ in range(6):
        profiles, (users, candidates) = env.unwrapped.profiles, env.unwrapped.request
        assert (profiles[:, None] == world.profiles).all(axis=2).any(axis=1).all()
        responses = profiles[users] @ world.catalog.items.T
        responses = responses > 0 if "feedback" in task else responses
        if candidates is not None:
            responses = np.take_along_axis(responses, candidates, axis=1)
        _, reward, _, _, info = env.step(sample_action(env, rng))
        assert info["regret"] == pytest.approx(responses.max(axis=1).sum() - reward, abs=1e-5)
        assert env.unwrapped.outcome.random_reward == pytest.approx(responses.mean(axis=1).sum())


@pytest.mark.parametrize("start", STARTS)
def test_sampled_dynamics_with_arrivals_and_unequal_alphas(start):
    """With one-hot profiles and the item (1, 2, 3), a rating is its source's index plus 1."""
    world = make_random_world(1, 3, 3, start=start, noise_std=0, alpha=[0.1, 0.8, 0.4])
    world = world.replace(influence=1 - np.eye(3), profiles=np.eye(3), catalog=[[1, 2, 3]])
    envs = SocialRecVectorEnv(num_envs=1000, world=world, dynamics="sampled", arrivals=2)
    observations, _ = envs.reset(seed=0)
    for A in itertools.islice(world.dynamics.iterate_trajectory(np.eye(3)), 2):
        users, observations = observations["users"], envs.step(np.zeros((1000, 2), int))[0]
        for user in range(3):
            sources = observations["ratings"][users == user]
            assert_allclose((sources[:, None] == [1, 2, 3]).mean(axis=0), A[user], atol=0.06)


@pytest.mark.parametrize("start", STARTS)
@pytest.mark.parametrize("alpha", [0.2, np.linspace(0.1, 0.9, 5)], ids=["scalar", "per_user"])
def test_profiles_with_pull_follow_the_recursion_to_its_fixed_point(start, alpha):
    world, rng = make_random_world(1, alpha=alpha, start=start), np.random.default_rng(0)
    env, P, alpha = make_env(world, pull=0.3), world.influence.toarray(), np.reshape(alpha, (-1, 1))
    env.reset(seed=0)
    assert env.unwrapped.scored_by == "reward"
    profiles, inherent_term = (
        world.dynamics.compute_initial_profiles(world.profiles),
        alpha * world.profiles,
    )
    for t in range(70):
        action = sample_action(env, rng) if t < 5 else np.arange(5)
        vectors = world.catalog.items[action]
        assert env.step(action)[4]["expected_reward"] == pytest.approx(np.vdot(profiles, vectors))
        profiles = inherent_term + (1 - alpha) * (0.7 * P @ profiles + 0.3 * vectors)
    limit = np.linalg.solve(
        np.eye(5) - (1 - alpha) * 0.7 * P, inherent_term + (1 - alpha) * 0.3 * vectors
    )
    assert_allclose(env.unwrapped.profiles, limit, atol=1e-9)


class WrongMaximizerCatalog(ConvexCatalog):
    def __init__(self, factor):
        super().__init__(-np.ones(5), np.ones(5))
        self.factor = factor

    def maximiser(self, profiles):
        """Return the true maximizers, with the first user's scaled by `factor`."""
        best = Ball(5).maximiser(profiles)
        best[0] *= self.factor
        return best

    def project(self, points):
        return Ball(5).project(points)


@pytest.mark.parametrize(
    ("factor", "message"), [(np.nan, "NaN"), (np.inf, "infinity"), (-1, "exceeds best_value by")]
)
@pytest.mark.parametrize("make", [gym.make, SocialRecVectorEnv])
def test_catalog_with_a_wrong_maximizer_raises(make, factor, message):
    env = make("SocialRecSmall-v0", catalog=WrongMaximizerCatalog(factor))
    env.reset(seed=0)
    with pytest.raises(ValueError, match=f"WrongMaximizerCatalog .*{message}"):
        env.step(np.zeros(env.action_space.shape, np.float32))


def test_regret_is_clamped_within_rounding():
    env = gym.make("SocialRecSmall-v0", catalog=WrongMaximizerCatalog(1 - 1e-8))
    env.reset(seed=0)
    assert env.step(Ball(5).maximiser(env.unwrapped.profiles))[4]["regret"] == 0
    assert env.unwrapped.outcome.user_regrets.min() == 0


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"arrivals": 11}, "arrivals.*n_users=10, got 11"),
        ({"arrivals": 0}, "arrivals .* 0$"),
        ({"candidates": 21}, "candidates.*n_items=20, got 21"),
        ({"candidates": 2, "catalog": "ball"}, "candidates=2.*Ball"),
        ({"activity": "degree"}, "activity.*arrivals=None"),
        ({"arrivals": 1, "activity": "hubs"}, "activity 'hubs'"),
        ({"arrivals": 1, "activity": [1, 2]}, r"activity.*\(10,\), got \(2,\)"),
        ({"arrivals": 1, "activity": [-1] + [1] * 9}, "activity.*got -1"),
        ({"arrivals": 2, "activity": [1] + [0] * 9}, "activity.*arrivals=2.*got 1"),
        ({"feedback": "clicks"}, "did you mean 'click'"),
        ({"click_threshold": 1}, "click_threshold=1.*feedback='rating'"),
        ({"feedback": "click", "click_threshold": np.nan}, "click_threshold"),
        ({"pull": 1.5}, r"pull .* 1\.5"),
        ({"pull": 0.1, "dynamics": "sampled"}, "pull=0.1.*dynamics='sampled'"),
        ({"alpha": "degrees"}, "did you mean 'degree'"),
        ({"alpha": [0.5] * 9}, "alpha.*10 users, got 9"),
        ({"alpha": [0] + [0.5] * 9}, "start='inherent'"),
    ],
)
def test_invalid_task_keywords_raise(keywords, message):
    with pytest.raises(ValueError, match=message):
        gym.make("SocialRecSmall-v0", **keywords)


@pytest.mark.parametrize(
    ("action", "message"),
    [([25], "position 25 "), ([-1], "position -1 "), ([0, 0], "action.*1 users, got 2")],
)
def test_invalid_position_raises_and_leaves_the_episode_unchanged(action, message):
    env, reference_env = (gym.make("SocialRecStream-v0") for _ in range(2))
    play_random_steps(env, 1)
    play_random_steps(reference_env, 1)
    with pytest.raises(ValueError, match=message):
        env.step(action)
    np.testing.assert_equal(env.step([0]), reference_env.step([0]))


@pytest.mark.parametrize(
    ("keywords", "score"),
    [
        ({}, "reward"),
        ({"dynamics": "sampled"}, "regret"),
        ({"arrivals": 1}, "reward"),
        ({"feedback": "click"}, "reward"),
    ],
)
def test_explicit_zero_pull_is_scored_by_reward_only_where_pull_is_supported(keywords, score):
    assert gym.make("SocialRecSmall-v0", pull=0, **keywords).unwrapped.scored_by == score
