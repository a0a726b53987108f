"""How agents select slates and learn from them."""

import itertools
from importlib.metadata import entry_points

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import ndtr
from support.episodes import build_agent, compute_normalized_regret, make_small_env
from support.worlds import make_env, make_random_world

from social_rec_agents import BaseAgent, PerUserAgent, ThompsonSampling, make_belief
from social_rec_agents.action_selection.slates import select_slates
from social_rec_agents.beliefs.clicks import MAX_SQUARED_INNOVATION, compute_click_sites
from social_rec_env import Feedback, Task, briefing
from social_rec_env.data import read_likes

AGENT_NAMES = sorted(entry_points(group="social_rec_env.agents").names - {"neuralucb", "linrel"})
CONTROL_NAMES = {"random", "blind", "offer_count"}
PROBABILITIES = np.array([0.3, 1.0, 0.6])
CASCADE = {"slate_size": 3, "feedback": "click", "click_model": "cascade"}
POSITION = CASCADE | {"click_model": "position", "examination_probabilities": PROBABILITIES}


def play_steps(env, agent, step_count):
    """Return the actions, and the env's rows of all steps."""
    observation, actions, batches = env.reset(seed=0)[0], [], []
    for _ in range(step_count):
        actions.append(agent.act(observation))
        observation = env.step(actions[-1])[0]
        agent.observe(actions[-1], observation)
        batches.append(env.unwrapped.outcome.feedback)
    columns = zip(*batches, strict=True)
    rows = Feedback(*(None if parts[0] is None else np.concatenate(parts) for parts in columns))
    return np.array(actions), rows


@given(st.integers(0, 999), st.sampled_from([3, 5, 200]), st.booleans())
def test_top_k_rule_orders_the_highest_scores_by_examination_probability(seed, count, has_ties):
    rng = np.random.default_rng(seed)
    scores = rng.standard_normal((4, count)).round(0 if has_ties else 12)
    slates = select_slates(scores.copy(), Task(**POSITION), rng)
    assert all(len(set(slate)) == 3 for slate in slates.tolist())
    assert_array_equal(np.take_along_axis(scores, slates, 1), np.sort(scores)[:, [-3, -1, -2]])


def test_top_k_rule_breaks_ties_uniformly_and_omits_negative_ratings():
    rng = np.random.default_rng(0)
    slates = select_slates(np.tile([0.0, 2, 0, 1, 0, -1], (3000, 1)), Task(**CASCADE), rng)
    assert (slates[:, :2] == [1, 3]).all()
    assert_allclose(np.bincount(slates[:, 2]), [1000, 0, 1000, 0, 1000], rtol=0.1)
    scores = np.array([[-1.0, 2, -3, 1], [-2, -3, -1, -4]])
    assert select_slates(scores, Task(slate_size=3), rng).tolist() == [[1, 3, 1], [2, 2, 2]]


@pytest.mark.parametrize("candidates", [None, 4])
def test_random_plays_each_ordered_slate_of_distinct_items_equally_often(candidates):
    env = make_env(make_random_world(0, n=40, n_items=4), slate_size=2, candidates=candidates)
    actions, _ = play_steps(env, build_agent("random", env), 60)
    slates, counts = np.unique(actions.reshape(-1, 2), axis=0, return_counts=True)
    assert_array_equal(slates, list(itertools.permutations(range(4), 2)))
    assert_allclose(counts, 200, rtol=0.25)


@pytest.mark.parametrize("name", AGENT_NAMES)
@pytest.mark.parametrize(
    "task", [{"slate_size": 3}, CASCADE | {"arrivals": 2}, POSITION | {"candidates": 8}]
)
def test_agent_learns_on_slates(name, task):
    world = make_random_world(3, 6, n_items=12, alpha=0.6, noise_std=0.4, prior_mean=0)
    world = world.replace(profiles=0.3 * world.profiles + [1, -1, 0.5], start="steady")
    threshold = {"click_threshold": 1.0} if "feedback" in task else {}
    regret = compute_normalized_regret(name, make_env(world, 50, **task, **threshold))
    assert regret > 0.6 if name in CONTROL_NAMES else regret < 0.5


@pytest.mark.parametrize("name", sorted(set(AGENT_NAMES) - CONTROL_NAMES))
def test_agent_ignores_unexamined_positions(name):
    """The second agent is shown other items after the click, and as the repeat."""
    env, actions = make_small_env(start="steady", **CASCADE | {"slate_size": 4}), []
    for slate in ([0, 1, 0, 2], [0, 1, 1, 7]):
        agent = build_agent(name, env)
        agent.observe(np.tile(slate, 10), np.tile([0.0, 1, 0, 0], 10))
        agent.observe(np.tile([3, 4, 5, slate[2] + 3], 10), np.zeros(40))
        actions.append(agent.act())
    assert_array_equal(*actions)


@pytest.mark.parametrize("task", [CASCADE, POSITION])
@pytest.mark.parametrize("name", ["auto", "forgetting", "graphucb", "sclub"])
def test_observe_feedback_of_the_env_rows_equals_playing_them(name, task):
    env = make_small_env(start="steady", arrivals=2, **task)
    agent, warm_agent = build_agent(name, env), build_agent(name, env)
    _, rows = play_steps(env, agent, 12)
    warm_agent.observe_feedback(rows)
    assert_allclose(warm_agent.estimate, agent.estimate, atol=1e-9)


@pytest.mark.parametrize("task", [CASCADE, POSITION])
@pytest.mark.parametrize(
    "name",
    [
        "pooled",
        "club:cut=1e9,graph=complete",
        "forgetting:memory=1e15",
        "independent:clicks=linear,shrinkage=0.5",  # Its ridge is (noise_std / shrinkage)^2 = 1.
    ],
)
def test_linear_baseline_matches_ridge_regression_on_examined_rows(name, task):
    env = make_small_env(arrivals=3, **task)
    agent = build_agent(name, env)
    _, rows = play_steps(env, agent, 15)
    weights = PROBABILITIES[rows.positions] if task is POSITION else rows.positions >= 0
    if name.startswith(("forgetting", "independent")):
        weights = weights * (rows.users == 2)
    design = weights[:, None] * rows.vectors
    expected = np.linalg.solve(design.T @ design + np.eye(5), rows.values @ design)
    assert expected.any()
    assert_allclose(agent.estimate[2], expected, atol=1e-8)


def integrate_position_posterior(mean, variance, click, probability, noise_std):
    """Return the posterior mean and variance of a noiseless rating, at threshold 0."""
    normals = np.linspace(-12, 12, 8001)
    ratings = mean + np.sqrt(variance) * normals
    click_probabilities = probability * ndtr(ratings / noise_std)
    weights = np.exp(-(normals**2) / 2) * (
        click_probabilities if click else 1 - click_probabilities
    )
    mean = np.average(ratings, weights=weights)
    return mean, np.average((ratings - mean) ** 2, weights=weights)


@given(st.floats(-2, 2), st.floats(0.2, 4), st.booleans(), st.floats(0.01, 1), st.floats(0.3, 2))
def test_position_site_matches_numerical_integration(mean, variance, click, probability, noise_std):
    value, std = compute_click_sites(mean, variance, float(click), 0, noise_std, probability)
    expected_mean, expected_variance = integrate_position_posterior(
        mean, variance, click, probability, noise_std
    )
    gain = variance / (variance + std**2)
    assert mean + gain * (value - mean) == pytest.approx(expected_mean, abs=1e-6)
    # The variance is exact unless its reduction is below this bound, which is then the limit.
    reduction_bound = (expected_mean - mean) ** 2 / MAX_SQUARED_INNOVATION
    if variance - expected_variance >= reduction_bound:
        assert (1 - gain) * variance == pytest.approx(expected_variance, abs=1e-6)
    else:
        assert 0 < gain * variance <= reduction_bound + 1e-8


@pytest.mark.parametrize(
    "name",
    [
        "popular:exploration=0",
        "factorucb:exploration=0,latent_scale=0.1",
        pytest.param("neuralucb:exploration=0,learning_rate=0.01", marks=pytest.mark.ecosystem),
    ],
)
def test_item_scoring_baseline_corrects_the_position_bias(name):
    """Item 0 attracts most, but has fewer clicks than item 1, whose position is always examined."""
    env = make_env(make_random_world(0, n=2).replace(catalog=np.eye(3)), **POSITION)
    agent, positions = build_agent(name, env), np.tile([0, 1, 2], 200)
    click_rates = (PROBABILITIES * [0.9, 0.5, 0.1])[positions]
    clicks, users = np.random.default_rng(0).random(600) < click_rates, np.arange(600) // 3 % 2
    agent.observe_feedback(Feedback(users, None, clicks, positions, positions=positions))
    assert agent.act().tolist() == [2, 0, 1] * 2


@pytest.mark.parametrize("position", [0, 1, 2])
def test_belief_conditions_on_the_examination_probability_of_the_position(position):
    env = make_small_env(start="steady", **POSITION)
    belief, users, vectors = (
        make_belief(briefing(env), variances=True),
        np.array([2]),
        np.eye(5)[:1],
    )
    prior = np.ravel(belief.predict(users, vectors[None], None))
    belief.condition(Feedback(users, vectors, np.zeros(1), positions=np.array([position])))
    expected = integrate_position_posterior(*prior, False, PROBABILITIES[position], 0.5)
    assert_allclose(np.ravel(belief.predict(users, vectors[None], None)), expected, atol=1e-6)


def test_replay_belief_corrects_the_position_bias():
    """Items 0 and 1 attract every user, but item 0 is at a position with a third of the clicks."""
    likes = read_likes([(user, item) for user in range(8) for item in range(user + 1)])
    keywords = {name: POSITION[name] for name in POSITION.keys() - {"feedback"}}
    env = gym.make("SocialRecLikes-v1", likes=likes, candidates=4, **keywords)
    agent, rng = build_agent("auto", env), np.random.default_rng(0)
    positions = np.tile([0, 1], 150)
    clicks = rng.random(300) < 0.9 * PROBABILITIES[positions]
    users = rng.integers(8, size=150).repeat(2)
    agent.observe_feedback(Feedback(users, None, clicks, positions, positions=positions))
    rates = agent.predict_rewards(np.arange(8), np.tile([0, 1], (8, 1)))
    assert_allclose(rates.mean(axis=0), 0.9, atol=0.15)


class LowestItemLearner:
    def __init__(self, items, seed):
        self.rows = []

    def choose(self, candidates):
        return candidates.min()

    def learn(self, item, rating):
        self.rows.append((item, rating))


def test_per_user_agent_ranks_by_repeated_choices_and_thins_unclicked_positions():
    env = make_small_env(candidates=5, **POSITION)
    agent = PerUserAgent(briefing(env), learner=LowestItemLearner, seed=0)
    observation, _ = env.reset(seed=0)
    slates = agent.act(observation).reshape(10, 3)
    items = np.take_along_axis(observation["candidates"], slates, 1)
    assert_array_equal(items, np.sort(observation["candidates"])[:, [2, 0, 1]])
    positions = np.tile([0, 1, 2], 500)
    agent.observe_feedback(
        Feedback(0 * positions, None, positions == 2, positions, None, positions)
    )
    counts = np.bincount([item for item, _ in agent.learners[0].rows])
    assert_allclose(counts, [150, 500, 500], atol=30)


class SingleItemAgent(BaseAgent):
    serves_requests = True

    def choose(self):
        return np.zeros(self.offer.n_served, int)

    def learn(self, action, ratings):
        pass


class FirstItemMixin:
    def choose(self):
        return np.zeros(self.offer.n_served, int)


class MixedThompson(FirstItemMixin, ThompsonSampling):
    pass


class CountingThompson(ThompsonSampling):
    def learn(self, action, ratings):
        self.last_ratings = dict(zip(self.offer.request.users, ratings, strict=True))


@pytest.mark.parametrize(
    ("agent", "message"),
    [
        ("linrel", "LinREL has serves_slates=False.*slate_size=3"),
        ("linucb:bonus=joint", "LinUCB with slate_size=3 .*bonus='joint'"),
        (SingleItemAgent, "SingleItemAgent has serves_slates=False"),
        (MixedThompson, "MixedThompson has serves_slates=False"),
        (CountingThompson, "CountingThompson has serves_slates=False"),
    ],
)
def test_agent_without_slate_support_is_rejected_by_name(agent, message):
    with pytest.raises(ValueError, match=message):
        build_agent(agent, make_small_env(slate_size=3))
