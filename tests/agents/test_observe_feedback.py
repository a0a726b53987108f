"""Warm starts, delayed feedback and checkpoints."""

import pickle
from importlib.metadata import entry_points

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from support.episodes import build_agent, iterate_random_steps, make_small_env

from social_rec_agents import PerUserAgent, ThompsonSampling
from social_rec_agents.feedback_rows import iterate_batches, slice_rows
from social_rec_env import Feedback, briefing

AGENT_NAMES = sorted(entry_points(group="social_rec_env.agents").names - {"neuralucb"})
LEARNING_AGENT_NAMES = [n for n in AGENT_NAMES if n not in {"random", "blind", "offer_count"}]
CLICK_TASK = {"arrivals": 3, "candidates": 5, "feedback": "click"}
STEP_COUNT = 20


def play_and_record(env, agent, step_count=STEP_COUNT):
    steps = [feedback for *_, feedback in iterate_random_steps(env, agent, step_count)]
    names = ("users", "vectors", "values", "items")
    return Feedback(*(np.concatenate([getattr(step, name) for step in steps]) for name in names))


def get_model_state(agent):
    if hasattr(agent, "belief"):
        return [agent.estimate, agent.belief.covariances()]
    return [agent.estimate] if hasattr(agent, "estimate") else [agent._sums, agent._counts]


def assert_same_model(agent, expected_agent):
    for actual, expected in zip(*map(get_model_state, (agent, expected_agent)), strict=True):
        assert_allclose(actual, expected, atol=1e-9)


@pytest.mark.parametrize("name", [*LEARNING_AGENT_NAMES, "auto:reveal=graph", "auto:reveal=none"])
@pytest.mark.parametrize("task", [{}, CLICK_TASK], ids=["ratings", "clicks"])
def test_warm_start_equals_playing_the_steps(name, task):
    env = make_small_env(start="steady", **task)
    played_agent, warm_agent = build_agent(name, env), build_agent(name, env)
    feedback = play_and_record(env, played_agent)
    warm_agent.observe_feedback(feedback._replace(vectors=None))
    assert warm_agent.step == 0
    assert_same_model(warm_agent, played_agent)


def test_rows_of_one_user_give_the_ridge_estimate():
    env = make_small_env()
    agent, items = build_agent("forgetting:memory=1e15", env), np.arange(7)
    vectors, values = env.unwrapped.world.catalog.items[items], np.linspace(-1, 2, 7)
    agent.observe_feedback(Feedback([4] * 7, vectors, values))
    expected = np.linalg.solve(vectors.T @ vectors + np.eye(5), values @ vectors)
    assert_allclose(agent.estimate[4], expected)


def test_splitting_the_rows_between_calls_changes_nothing():
    env = make_small_env(start="steady")
    played_agent, warm_agent = (build_agent("forgetting:memory=3", env) for _ in range(2))
    feedback = play_and_record(env, played_agent)
    for start in range(0, len(feedback.users) + 7, 7):
        warm_agent.observe_feedback(slice_rows(feedback, slice(start, start + 7)))
    assert_same_model(warm_agent, played_agent)


@given(st.lists(st.integers(0, 4), max_size=30), st.integers(1, 5), st.integers(0, 4))
def test_batches_keep_the_order_and_have_distinct_users(users, users_per_step, initial_count):
    initial_count %= users_per_step
    users = np.array(users, int)
    feedback = Feedback(users, users[:, None], np.arange(len(users)))
    rows = []
    for batch, served_count in iterate_batches(feedback, users_per_step, initial_count):
        rows += batch.values.tolist()
        assert len(set(batch.users)) == len(batch.users) <= served_count
        assert served_count == (initial_count + len(rows) - 1) % users_per_step + 1
    assert rows == list(range(len(users)))


def test_deferred_feedback_gives_the_same_posterior_later():
    env = make_small_env(start="steady", **CLICK_TASK)
    agent, prompt_agent, queue = build_agent("auto", env), build_agent("auto", env), []
    observation, _ = env.reset(seed=0)
    for _ in range(STEP_COUNT):
        prompt_agent.act(observation)
        action = agent.act(observation)
        observation = env.step(action)[0]
        queue.append(agent.defer_feedback(action, observation))
        prompt_agent.observe(action, observation)
    assert_same_model(agent, build_agent("auto", env))
    for feedback in queue:
        agent.observe_feedback(feedback)
    assert agent.step == STEP_COUNT
    assert_same_model(agent, prompt_agent)


@pytest.mark.parametrize("name", ["auto", "club"])
@pytest.mark.parametrize(
    ("field", "last_value", "message"),
    [
        ("users", 10, r"feedback.users must be in \[0, 10\), got 10 in row 8"),
        ("users", -1, "got -1 in row 8"),
        ("items", 20, r"feedback.items must be in \[0, 20\)"),
        ("values", np.nan, "feedback.values must be finite"),
        ("values", 0.5, r"clicks \(0 or 1\), got 0.5 in row 8"),
        ("vectors", 1.0, r"feedback.vectors\[8\] differs"),
        ("noise_std", -1.0, "feedback.noise_std must be >= 0"),
    ],
)
def test_an_invalid_last_row_leaves_the_agent_unchanged(name, field, last_value, message):
    env = make_small_env(start="steady", **CLICK_TASK)
    feedback = play_and_record(env, build_agent("random", env), 3)._replace(noise_std=np.ones(9))
    getattr(feedback, field)[-1] = last_value
    agent = build_agent(name, env)
    with pytest.raises(ValueError, match=message):
        agent.observe_feedback(feedback)
    assert_same_model(agent, build_agent(name, env))


@pytest.mark.parametrize("world", [{"start": "zero"}, {"start": "steady", "pull": 0.1}])
def test_a_model_of_changing_profiles_rejects_rows_without_steps(world):
    env = make_small_env(**world)
    baseline = build_agent("goblin", env)
    feedback = play_and_record(env, baseline)
    with pytest.raises(ValueError, match="requires stationary profiles"):
        build_agent("auto", env).observe_feedback(feedback)
    ThompsonSampling(briefing(env).replace(start="steady", pull=0)).observe_feedback(feedback)
    warm_baseline = build_agent("goblin", env)
    warm_baseline.observe_feedback(feedback)
    assert_same_model(warm_baseline, baseline)


def test_an_override_of_learn_is_not_bypassed():
    class NegatingAgent(ThompsonSampling):
        def learn(self, action, ratings):
            super().learn(action, -ratings)

    agent = NegatingAgent(briefing(make_small_env(start="steady")))
    with pytest.raises(NotImplementedError, match="NegatingAgent overrides learn"):
        agent.observe_feedback(Feedback([0], None, [1.0], [0]))


def test_per_user_learners_receive_their_rows():
    class RecordingLearner(list):
        def choose(self):
            return 0

        def learn(self, item, rating):
            self.append((item, rating))

    agent = PerUserAgent(briefing(make_small_env()), learner=lambda *_: RecordingLearner())
    agent.observe_feedback(Feedback([2, 2], None, [0.5, 1.5], [7, 3]))
    assert agent.learners[2] == [(7, 0.5), (3, 1.5)]
    with pytest.raises(ValueError, match="PerUserAgent needs the items' indices"):
        agent.observe_feedback(Feedback([2], np.ones((1, 5)), [0.5]))


@pytest.mark.parametrize("name", AGENT_NAMES)
def test_pickled_env_and_agent_resume_exactly(name):
    def play_steps(env, agent, observation):
        rewards = []
        for _ in range(8):
            action = agent.act(observation)
            observation, reward, *_ = env.step(action)
            agent.observe(action, observation)
            rewards.append(reward)
        return observation, rewards

    env = make_small_env(arrivals=3, candidates=5, dynamics="sampled")
    agent = build_agent(name, env)
    observation, _ = play_steps(env, agent, env.reset(seed=0)[0])
    checkpoint = pickle.dumps((env, agent, observation))
    expected_rewards = play_steps(env, agent, observation)[1]
    assert_array_equal(play_steps(*pickle.loads(checkpoint))[1], expected_rewards)


def test_a_slate_stays_in_one_batch_and_counts_as_one_user():
    users, positions = np.array([[0, 0, 0, 0, 1, 1, 2], [0, 1, 0, 2, 0, 1, 0]])
    feedback = Feedback(users, users[:, None], np.arange(7), positions=positions)
    batches = [(batch.values.tolist(), count) for batch, count in iterate_batches(feedback, 3, 0)]
    assert batches == [([0, 1], 1), ([2, 3, 4, 5], 3), ([6], 1)]


@pytest.mark.parametrize("feedback", ["rating", "click"])
def test_predicted_rewards_are_the_posterior_predictive_means(feedback):
    env = make_small_env(start="steady", feedback=feedback)
    agent, users, items = build_agent("linucb", env), np.array([3, 3]), np.array([[1, 2], [5, 1]])
    play_and_record(env, agent, 3)
    rng = np.random.default_rng(0)
    profiles = rng.multivariate_normal(agent.estimate[3], agent.belief.covariances()[3], 50_000)
    ratings = agent.catalog.items[items] @ profiles.T + rng.normal(0, 0.5, 50_000)
    responses = ratings > 0 if feedback == "click" else ratings
    assert_allclose(agent.predict_rewards(users, items), responses.mean(axis=-1), atol=0.015)
