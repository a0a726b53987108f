"""The ranking metrics, against their definitions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import ndtr
from support.episodes import make_small_env

from social_rec_env.bench import check_agent
from social_rec_env.bench.execution.metrics import MetricRecorder, parse_metrics

METRICS = ["click_through_rate", "ndcg", "exposure_gini", "user_regret"]


@pytest.mark.parametrize("task", [{}, {"slate_size": 3, "click_model": "cascade"}])
def test_metrics_match_their_definitions(task):
    env = make_small_env(arrivals=2, candidates=5, feedback="click", **task)
    recorder = MetricRecorder(parse_metrics(METRICS), env, None, steps=12, record_every=12)
    env.reset(seed=0)
    env.action_space.seed(0)
    base_env, impressions, visits = env.unwrapped, np.zeros(20), np.zeros(10)
    ratios, click_count, regret = [], 0, 0
    for _ in range(12):
        action = env.action_space.sample()
        for user, candidates, slate in zip(*base_env.request, action.reshape(2, -1), strict=True):
            gains = ndtr(base_env.world.catalog.items[candidates] @ base_env.profiles[user] / 0.5)
            ranks = {index: slate.tolist().index(index) + 1 for index in slate}
            best_gains = np.sort(gains)[::-1][: len(slate)]
            best_gain = sum(gain / np.log2(1 + rank) for rank, gain in enumerate(best_gains, 1))
            ratios.append(sum(gains[i] / np.log2(1 + ranks[i]) for i in ranks) / best_gain)
            impressions[candidates[list(ranks)]] += 1
            visits[user] += 1
        _, reward, _, _, info = env.step(action)
        click_count, regret = click_count + reward, regret + info["regret"]
        recorder(action)
    gini = np.abs(impressions[:, None] - impressions).mean() / (2 * impressions.mean())
    expected = [click_count / impressions.sum(), np.mean(ratios), gini]
    assert_allclose(np.ravel(list(recorder.get_columns().values())), expected)
    assert_allclose(recorder.user_columns["visits"], visits)
    assert recorder.user_columns["regret"].sum() == pytest.approx(regret)


@pytest.mark.parametrize(
    ("metric", "message"), [("click_through_rate", "feedback='rating'"), ("exposure_gini", "Ball")]
)
def test_undefined_metric_is_rejected(metric, message):
    with pytest.raises(ValueError, match=f"{metric}.*{message}"):
        MetricRecorder(parse_metrics(metric), make_small_env(catalog="ball"), None, 1, 1)


class SingleItemAgent:
    def __init__(self, briefing, seed):
        pass

    def act(self, observation):
        return np.zeros(1, int)

    def observe(self, action, observation):
        pass


def test_check_accepts_a_slate_agent_and_names_one_that_returns_single_items():
    check_agent("thompson", "SocialRecSlate-v0", n_users=10)
    with pytest.raises(ValueError, match=r"SingleItemAgent on .*slate_size=5 .* got \(1,\)"):
        check_agent(SingleItemAgent, "SocialRecSlate-v0", n_users=10)
