import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.episodes import build_agent
from support.worlds import play_random_steps

from social_rec_agents import AutoBandit
from social_rec_agents.beliefs import make_belief
from social_rec_agents.beliefs.empirical_bayes import belief as empirical_bayes
from social_rec_agents.beliefs.history import History
from social_rec_env import Feedback, briefing
from social_rec_env.bench import run_episode


class StationaryAutoBandit(AutoBandit):
    tracks_changes = False


def make_drift_env(steps, **keywords):
    defaults = {"n_users": 32, "n_features": 3, "n_items": 30, "alpha": 0.4, "drift": 0}
    return gym.make("SocialRecDrift-v0", max_episode_steps=steps, **defaults | keywords)


def compute_regret_ratio(env, reveal="model", **options):
    """Return the regret with tracking divided by that without."""
    tracking, stationary = (
        sum(run_episode(env, agent_class(briefing(env, reveal), seed=0, **options), 0)["regret"])
        for agent_class in (AutoBandit, StationaryAutoBandit)
    )
    return tracking / stationary


@pytest.mark.parametrize(
    ("reveal", "solver", "start"),
    [
        ("model", "dense", "steady"),
        ("model", "dense", "zero"),
        ("model", "matrix_free", "steady"),
        ("model", "sparse", "steady"),
        ("model", "batched", "steady"),
        ("graph", "auto", "steady"),
        ("none", "auto", "steady"),
    ],
)
def test_auto_recovers_from_change_point(reveal, solver, start):
    env = make_drift_env(50, change_points=[20], start=start)
    assert compute_regret_ratio(env, reveal, solver=solver) < 0.5


@pytest.mark.parametrize("task", [{}, {"arrivals": 16, "candidates": 8, "feedback": "click"}])
def test_auto_tracks_drift(task):
    env = make_drift_env(150, drift=0.02, n_features=5, alpha=0.15, **task)
    assert compute_regret_ratio(env) < 0.75


def test_stationary_world_leaves_posterior_unchanged():
    env = make_drift_env(60)
    tracking, stationary = (
        make_belief(briefing(env), tracks_changes=is_tracking) for is_tracking in (True, False)
    )
    play_random_steps(env, 60, tracking, stationary)
    assert_array_equal(tracking.mean(), stationary.mean())
    assert repr(tracking) == repr(stationary)


def test_tracking_stops_after_profiles_settle():
    env = make_drift_env(200, change_points=[20])
    belief, is_tracking = make_belief(briefing(env), tracks_changes=True), []
    for action, ratings in play_random_steps(env, 200):
        belief.update(action, ratings)
        is_tracking.append("TrackingBelief" in repr(belief))
    assert (is_tracking[19], is_tracking[23], is_tracking[-1]) == (False, True, False)


def test_only_outlier_gets_wider_covariance():
    env, rng, users = make_drift_env(10, alpha=1), np.random.default_rng(0), np.arange(32)
    tracking, stationary = (
        make_belief(briefing(env), tracks_changes=is_tracking) for is_tracking in (True, False)
    )
    profiles = 0.5 * rng.standard_normal((32, 3))
    profiles[7] = 8
    for vectors in rng.standard_normal((4, 32, 3)):
        for belief in (tracking, stationary):
            belief.condition(Feedback(users, vectors, np.vecdot(profiles, vectors)))
            belief.advance()
    scales = np.where(users == 7, 9, 1)
    assert_allclose(tracking.covariances(), scales[:, None, None] * stationary.covariances())
    directions = rng.standard_normal((1, 1, 3))
    for query in (
        lambda belief: belief.predict(users[7:8], directions, None)[1],
        lambda belief: belief.covariance_times(directions, users[7:8]),
        lambda belief: (belief.sample(np.random.default_rng(1)) - belief.mean())[7] ** 2,
    ):
        assert_allclose(query(tracking), 9 * query(stationary))


def test_drift_rate_is_extrapolated_before_its_detection():
    history = History(make_drift_env(5).unwrapped.world.catalog)
    for history.step in (3, 4):
        history.add_drift(0.19)
    assert_allclose(np.exp(-history.compute_drift_times(np.arange(5))), 0.9 ** np.arange(5))


def test_invalid_feedback_leaves_tracking_belief_unchanged():
    belief = make_belief(briefing(make_drift_env(5)), tracks_changes=True)
    with pytest.raises(ValueError, match=r"feedback\.users.*32"):
        belief.condition(Feedback(np.array([32]), np.ones((1, 3)), np.ones(1)))
    assert not belief.mean().any()


def test_history_replays_drift_in_order():
    env, rng = make_drift_env(10), np.random.default_rng(0)
    belief, replayed = (make_belief(briefing(env)) for _ in range(2))
    history = History(belief.catalog)
    for fraction in (0.3, 0.6):
        feedback = Feedback(np.arange(4), rng.standard_normal((4, 3)), rng.standard_normal(4))
        belief.condition(feedback)
        history.add(feedback)
        belief.advance()
        history.step += 1
        belief.apply_drift(fraction)
        history.add_drift(fraction)
    assert_allclose(history.replay(replayed, 2).mean(), belief.mean())
    times = history.compute_drift_times(np.arange(3))
    assert_allclose(np.exp(-times), np.sqrt([1, 0.7, 0.7 * 0.4]))


@pytest.mark.parametrize(("agent", "is_fitted"), [("auto", False), ("auto:told.alpha=0.01", True)])
def test_calibrated_briefing_is_not_fitted(monkeypatch, agent, is_fitted):
    fits, evidence_class = [], empirical_bayes.Evidence

    def record_fit(*arguments):
        fits.append(evidence_class(*arguments))
        return fits[-1]

    monkeypatch.setattr(empirical_bayes, "Evidence", record_fit)
    env = gym.make("SocialRecStream-v0", n_users=400, arrivals=20, max_episode_steps=40)
    run_episode(env, build_agent(agent, env), 0)
    assert bool(fits) == is_fitted
