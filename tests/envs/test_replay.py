"""The replay envs: both protocols, and the keywords that they forward to the readers."""

import itertools
import pickle
import warnings
import zlib

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from gymnasium.utils.env_checker import check_env
from scipy import stats
from support.planted_likes import write_lastfm
from support.user_agents import LowestIndexAgent

from social_rec_env import Training, briefing
from social_rec_env.bench import Scenario, benchmark
from social_rec_env.data import OptionNeeded, read_lastfm, read_likes

pytestmark = pytest.mark.filterwarnings("ignore:.*is out of date:DeprecationWarning")
both_versions = pytest.mark.parametrize("version", ["v0", "v1"])
SIGNIFICANCE = 0.001


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_lastfm(tmp_path_factory.mktemp("lastfm"))


@pytest.fixture(scope="module")
def likes(data):
    return read_lastfm(data)


def play_steps(env, steps, choose_position=lambda step: 0, seed=0):
    """Return the users, the candidates and the rewards."""
    observation, _ = env.reset(seed=seed)
    rows = []
    for step in range(steps):
        user, candidates = observation["users"].item(), observation["candidates"][0]
        observation, reward, *_ = env.step(np.array([choose_position(step)]))
        assert observation["ratings"].item() == reward
        rows.append((user, candidates, reward))
    return [np.array(column) for column in zip(*rows, strict=True)]


def make_nested_likes(n_items):
    """Return likes in which user i likes items 0 to i, so that ids follow popularity."""
    return read_likes([(user, item) for user in range(n_items) for item in range(user + 1)])


@pytest.mark.parametrize(
    ("version", "keywords", "expected"),
    [
        ("v0", {}, (3815824966, 26)),
        ("v0", {"decoys": "popular"}, (4260126480, 21)),
        ("v1", {}, (1127502185, 30)),
        ("v1", {"catalog_size": 60}, (2348259395, 70)),
    ],
)
def test_seeded_episodes_are_pinned(data, version, keywords, expected):
    env = gym.make(f"SocialRecLastFM-{version}", data=data, **keywords)
    users, candidates, rewards = play_steps(env, 500, seed=1)
    item_ids = np.array(env.unwrapped.likes.item_ids, int)[candidates]
    checksum = zlib.crc32(np.column_stack([users, item_ids]).astype("<i8").tobytes())
    assert (checksum, rewards.sum()) == expected


@both_versions
def test_rewards_refer_to_the_offered_candidates(likes, version):
    env = gym.make(f"SocialRecLikes-{version}", likes=likes).unwrapped
    liked, like_counts = env.likes.liked.toarray(), set()
    observation, _ = env.reset(seed=0)
    for step in range(300):
        candidates, position = observation["candidates"][0], step % 25
        is_liked = liked[observation["users"].item(), candidates]
        observation, reward, *_, info = env.step(np.array([position]))
        assert reward == info["expected_reward"] == is_liked[position]
        assert info["regret"] == is_liked.any() - reward
        assert env.outcome.random_reward == is_liked.mean()
        assert env.outcome.feedback.items == candidates[position]
        like_counts.add(is_liked.sum())
    assert like_counts >= {0, 1, 2} if version == "v1" else like_counts == {1}


def test_v1_requests_do_not_depend_on_the_likes():
    episodes = []
    for pairs in (
        [(user, user) for user in range(12)],
        [(user, item) for user in range(12) for item in range(user, 12)],
    ):
        env = gym.make("SocialRecLikes-v1", likes=pairs, candidates=5)
        assert briefing(env).task.activity is None
        episodes.append(play_steps(env, 200)[:2])
    np.testing.assert_equal(*episodes)


@pytest.mark.parametrize("n_items", [12, 14], ids=["no remainder", "remainder"])
def test_v1_offers_follow_independent_permutations(n_items):
    env = gym.make("SocialRecLikes-v1", likes=make_nested_likes(n_items), candidates=4)
    users, candidates, _ = play_steps(env, 2000)
    assert stats.chisquare(np.bincount(users)).pvalue > SIGNIFICANCE
    permutations = np.array(
        [
            np.concatenate(offers)
            for user in range(n_items)
            for offers in itertools.batched(candidates[users == user], 3, strict=False)
            if len(offers) == 3
        ]
    )
    assert (np.diff(np.sort(permutations)) > 0).all()
    assert len(np.unique(permutations, axis=0)) == len(permutations)
    counts = [np.bincount(column, minlength=n_items) for column in permutations.T]
    assert stats.chisquare(counts, axis=None).pvalue > SIGNIFICANCE


def test_v1_catalog_is_the_most_liked_items_with_their_features(likes):
    selected = gym.make("SocialRecLikes-v1", likes=likes, catalog_size=100).unwrapped.likes
    indices = [likes.item_ids.index(item_id) for item_id in selected.item_ids]
    like_counts = likes.liked.sum(axis=0)
    assert len(set(indices)) == 100
    assert like_counts[indices].min() >= np.delete(like_counts, indices).max()
    np.testing.assert_array_equal(selected.liked.toarray(), likes.liked.toarray()[:, indices])
    np.testing.assert_array_equal(selected.features, likes.features[indices])


def test_v1_item_order_does_not_follow_popularity():
    env = gym.make("SocialRecLikes-v1", likes=make_nested_likes(120), catalog_size=100)
    like_counts = env.unwrapped.likes.liked.sum(axis=0)
    assert stats.spearmanr(np.arange(100), like_counts).pvalue > SIGNIFICANCE


def test_v1_catalog_ties_are_not_broken_by_id():
    env = gym.make("SocialRecLikes-v1", likes=[(0, item) for item in range(200)], catalog_size=100)
    assert np.array(env.unwrapped.likes.item_ids, int).mean() == pytest.approx(100, abs=15)


def test_v1_state_does_not_grow_with_the_users_served():
    env = gym.make("SocialRecLikes-v1", likes=[(user, user) for user in range(500)])
    play_steps(env, 1)
    initial_size = len(pickle.dumps(env))
    play_steps(env, 500)
    assert len(pickle.dumps(env)) < initial_size + 100


def test_v1_serves_only_users_with_a_like_in_the_catalog():
    pairs = [("ann", "up"), ("ann", "heat"), ("bo", "jaws"), ("cy", "up"), ("di", "heat")]
    env = gym.make("SocialRecLikes-v1", likes=pairs, catalog_size=2, candidates=2)
    assert set(play_steps(env, 50)[0]) == {0, 2, 3}
    assert briefing(env).task.activity == pytest.approx([1 / 3, 0, 1 / 3, 1 / 3])


@pytest.mark.parametrize("decoys", ["uniform", "popular"])
def test_v0_has_one_liked_candidate_at_a_uniform_position(likes, decoys):
    env = gym.make("SocialRecLikes-v0", likes=likes, decoys=decoys)
    liked = likes.liked.toarray()
    users, candidates, _ = play_steps(env, 3000)
    is_liked = liked[users[:, None], candidates]
    assert (is_liked.sum(axis=1) == 1).all()
    assert (np.diff(np.sort(candidates), axis=1) > 0).all()
    assert stats.chisquare(is_liked.sum(axis=0)).pvalue > SIGNIFICANCE
    assert stats.chisquare(np.bincount(users)).pvalue > SIGNIFICANCE
    assert stats.f_oneway(*liked.sum(axis=0)[candidates].T).pvalue > SIGNIFICANCE


@pytest.mark.parametrize("decoys", ["uniform", "popular"])
def test_v0_negatives_are_sampled_without_replacement(decoys):
    """Most samples are rejected here, which exercises the fallback sampler."""
    like_counts = {"a": 8, "b": 8, "c": 1, "d": 2, "e": 3, "f": 6}
    pairs = [("target", "a"), ("target", "b")]
    pairs += [(f"{item}{k}", item) for item, count in like_counts.items() for k in range(count)]
    env = gym.make("SocialRecLikes-v0", likes=pairs, candidates=3, decoys=decoys).unwrapped
    users, candidates, _ = play_steps(env, 15_000)
    offers = np.sort(candidates[users == env.likes.user_ids.index("target")])
    weights = {k: like_counts[item] ** (decoys == "popular") for k, item in enumerate("cdef", 2)}
    total, counts, probabilities = sum(weights.values()), [], []
    for i, j in itertools.combinations(weights, 2):
        counts.append((offers[:, 1:] == (i, j)).all(axis=1).sum())
        second_draw = 1 / (total - weights[i]) + 1 / (total - weights[j])
        probabilities.append(weights[i] * weights[j] / total * second_draw)
    assert stats.chisquare(counts, len(offers) * np.array(probabilities)).pvalue > SIGNIFICANCE
    assert stats.binomtest(int((offers[:, 0] == 0).sum()), len(offers)).pvalue > SIGNIFICANCE


@both_versions
def test_requests_depend_on_the_seed_and_not_on_the_actions(likes, version):
    env = gym.make(f"SocialRecLikes-{version}", likes=likes)
    users, candidates, _ = play_steps(env, 300)
    np.testing.assert_equal(play_steps(env, 300, lambda step: step % 7)[:2], [users, candidates])
    other_users, other_candidates, _ = play_steps(env, 300, seed=1)
    assert not np.array_equal(users, other_users)
    assert set(map(tuple, candidates)).isdisjoint(map(tuple, other_candidates))


@both_versions
def test_env_passes_gymnasiums_checker_and_pickles(data, version):
    env = gym.make(f"SocialRecLastFM-{version}", data=str(data), n_features=4)
    assert briefing(env).n_features == 4
    assert gym.make(gym.envs.registration.EnvSpec.from_json(env.spec.to_json())).spec == env.spec
    with warnings.catch_warnings(action="error"):
        check_env(env.unwrapped)
    play_steps(env, 100)
    restored = pickle.loads(pickle.dumps(env))
    with pytest.raises(ValueError, match="position"):
        env.step(np.array([25]))
    for _ in range(200):
        np.testing.assert_equal(restored.step([3]), env.step([3]))


def test_v0_entry_points_of_stored_specs_are_unchanged():
    assert gym.spec("SocialRecLikes-v0").entry_point == "social_rec_env.data:LikesEnv"
    assert gym.spec("SocialRecLastFM-v0").entry_point == "social_rec_env.data:LastFMEnv"


@both_versions
def test_briefing_has_follows_model_false(likes, version):
    env = gym.make(f"SocialRecLikes-{version}", likes=likes)
    for level in ("none", "graph", "model"):
        actual = briefing(env, level)
        assert (actual.follows_model, actual.alpha, actual.pull) == (False, None, None)
        assert (actual.influence is None) == (level == "none")
        assert (actual.horizon, actual.task.feedback) == (50_000, "click")
        assert np.array_equal(actual.catalog.items, env.unwrapped.likes.features)
    assert env.unwrapped.scored_by == "lift"
    with pytest.raises(ValueError, match=r"U0.*resample=True"):
        Training.of(env, 10).validate_evaluation(env, seed=5)


@both_versions
def test_user_without_likes_keeps_its_links_and_never_arrives(version):
    pairs = [("ann", "up"), ("cy", "jaws")]
    env = gym.make(f"SocialRecLikes-{version}", likes=pairs, graph=[("ann", "bo")], candidates=2)
    assert set(play_steps(env, 50)[0]) == {0, 2}
    assert briefing(env).task.activity.tolist() == [0.5, 0, 0.5]


@both_versions
def test_reader_options_are_forwarded(version):
    env = gym.make(
        f"SocialRecLikes-{version}",
        likes=pd.DataFrame({"a": ["up", "jaws", "heat"], "b": ["ann", "bo", "cy"]}),
        likes_options={"user": "b", "item": "a"},
        graph=[("ann", "bo")],
        graph_options={"directed": False},
        tags=pd.DataFrame({"a": ["x", "y", "z"], "b": ["up", "jaws", "heat"]}),
        item_options={"item": "b", "tag": "a"},
        n_features=1,
        candidates=2,
    )
    actual = env.unwrapped.likes
    assert actual.user_ids == ("ann", "bo", "cy")
    assert (actual.network.weights.nnz, actual.features.shape) == (2, (3, 1))


def test_command_names_and_accepts_reader_options(command, tmp_path):
    (tmp_path / "likes.csv").write_bytes("user,item\nann,café\nbo,up\n".encode("cp1252"))
    (tmp_path / "links.csv").write_bytes("source,target\nann,zoë\n".encode("cp1252"))
    arguments = ["bench", "--env", "SocialRecLikes-v1", "--agent", "random", "--jobs", 1]
    arguments += ["--seeds", 1, "--steps", 5, "--set", "candidates=2"]
    arguments += ["--set", "likes=likes.csv", "--set", "graph=links.csv"]
    for keyword in ("graph_options", "likes_options"):
        assert f"in {keyword}" in " ".join(command(*arguments).stderr.split())
        arguments += ["--set", f"{keyword}={{'encoding': 'cp1252'}}"]
    completed = command(*arguments)
    assert completed.returncode == 0, completed.stderr


def test_error_for_an_env_keyword_does_not_name_likes_options():
    ratings = pd.DataFrame({"user": ["ann", "bo"], "item": ["up", "jaws"], "rating": [1, 5]})
    with pytest.raises(OptionNeeded, match="at_least") as error:
        gym.make("SocialRecLikes-v1", likes=ratings)
    assert "likes_options" not in str(error.value)


@pytest.mark.parametrize(
    ("version", "keywords", "message"),
    [
        ("v0", {"candidates": 3}, "'ann' likes 2 of the 3 items"),
        ("v0", {"decoys": "poplar"}, "did you mean 'popular'"),
        ("v1", {"likes": None}, "pass likes="),
        ("v1", {"candidates": 1}, "candidates .*2.* 1"),
        ("v1", {"candidates": 3, "catalog_size": 2}, "candidates.*n_items=2, got 3"),
        ("v1", {"catalog_size": -1}, "catalog_size"),
        ("v1", {"likes_options": {"heder": True}}, "did you mean 'header'"),
        ("v1", {"likes_options": "header"}, "must be a dict"),
        ("v1", {"likes_options": {"at_least": 1}, "at_least": 2}, "at_least is set both"),
        ("v1", {"graph_options": {"directed": False}}, "needs a file or a table as graph"),
        ("v1", {"likes": make_nested_likes(3), "n_features": 2}, "n_features has no effect"),
    ],
)
def test_invalid_keywords_raise(version, keywords, message):
    pairs = [("ann", "up"), ("ann", "heat"), ("cy", "jaws")]
    with pytest.raises(ValueError, match=message):
        gym.make(f"SocialRecLikes-{version}", **{"likes": pairs} | keywords)


def test_runner_reports_lift_and_distinguishes_data_sets(tmp_path):
    lifts = []
    for item in ("a", "z"):
        likes = read_likes([(user, item) for user in range(9)] + [(9, "m")])
        scenario = Scenario("SocialRecLikes-v0", {"likes": likes, "candidates": 2}, name="custom")
        results = benchmark(
            [scenario], [LowestIndexAgent], seeds=1, steps=200, out=tmp_path, jobs=1
        )
        lifts.append(results.summary()["lift"].item())
    assert lifts == pytest.approx([1.8, 0.2], abs=0.15)
