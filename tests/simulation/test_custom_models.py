"""User-defined transition and response models, injected directly or selected by a keyword."""

import inspect
import textwrap

import gymnasium as gym
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from support.worlds import make_env, make_random_world

from social_rec_agents import ThompsonSampling
from social_rec_env import Feedback, SocialRecVectorEnv, Task, briefing, simulation
from social_rec_env.bench import run_episode
from social_rec_env.envs.yardsticks import played_out
from social_rec_env.interfaces import Outcome
from social_rec_env.simulation import (
    RESPONSE_MODELS,
    TRANSITION_MODELS,
    RatingResponseModel,
    Simulator,
)


class AdditiveTransitionModel:
    """U(0) = U0, and each step adds the recommended item to the user's profile."""

    def __init__(self, world=None, num_envs=None, resample=False):
        self.profiles = None

    def reset(self, worlds, entropies):
        self.profiles = worlds[0].profiles

    def advance(self, feedback):
        self.profiles = self.profiles + feedback.vectors

    def get_profiles(self, users=None):
        return self.profiles if users is None else self.profiles[users]


class DistanceResponseModel:
    """The response is the negative distance between the profile and the item, without noise."""

    feedback_kind = "rating"

    def __init__(self, world=None, task=None, num_envs=None):
        self.entropies = None

    def reset(self, entropies):
        self.entropies = entropies

    def sample_outcome(self, profiles, request, vectors, items):
        responses = -np.linalg.norm(profiles - vectors, axis=-1)
        feedback = Feedback(request.users, vectors, responses.astype(np.float32), items)
        return Outcome(feedback, responses, np.zeros_like(responses), lambda: responses, profiles)


class TanhResponseModel(RatingResponseModel):
    def compute_responses(self, noisy_ratings):
        return np.tanh(noisy_ratings).astype(np.float32)

    def compute_expected_responses(self, mean_ratings):
        """Return the expectation at `noise_std=0`."""
        return np.tanh(mean_ratings)


@pytest.fixture
def logit_model():
    """Run the example in `help(social_rec_env.simulation)`, which registers "logit"."""
    lines = inspect.getdoc(simulation).splitlines()
    exec(textwrap.dedent("\n".join(line for line in lines if line.startswith("    "))), {})
    yield RESPONSE_MODELS["logit"]
    del RESPONSE_MODELS["logit"]


def test_simulator_uses_the_injected_transition_and_response_models():
    world, response_model = make_random_world(0), DistanceResponseModel()
    simulator = Simulator(world, Task(), AdditiveTransitionModel(), response_model)
    simulator.reset({0: np.random.default_rng(0)})
    assert list(response_model.entropies) == [0]
    items = np.arange(5)
    vectors = world.catalog.items[items]
    for step in range(3):
        expected_profiles = world.profiles + step * vectors
        assert_allclose(simulator.profiles[0], expected_profiles)
        outcome = simulator.step(vectors, items)
        distances = np.linalg.norm(expected_profiles - vectors, axis=1)
        assert_allclose(outcome.feedback.values, -distances, rtol=1e-6)
        assert outcome.regret == pytest.approx(distances.sum())


def test_registered_click_model_drives_the_single_and_vector_envs(logit_model):
    world = make_random_world(0, start="steady")
    keywords = {"world": world, "feedback": "logit", "click_threshold": 0.3}
    env, envs = gym.make("SocialRec-v0", **keywords), SocialRecVectorEnv(num_envs=2, **keywords)
    env.reset(seed=0)
    envs.reset(seed=0)
    mean_ratings = env.unwrapped.profiles @ world.catalog.items.T
    probabilities = expit((mean_ratings - 0.3) / world.noise_std)
    clicks = [env.step([2] * 5)[0] for _ in range(1000)]
    assert_array_equal(envs.step(np.full((2, 5), 2))[0][0], clicks[0])
    assert_allclose(np.mean(clicks, axis=0), probabilities[:, 2], atol=0.04)
    outcome = env.unwrapped.outcome
    assert outcome.expected_reward == pytest.approx(probabilities[:, 2].sum())
    assert outcome.optimal_reward == pytest.approx(probabilities.max(axis=1).sum())
    assert outcome.random_reward == pytest.approx(probabilities.mean(axis=1).sum())


@pytest.mark.parametrize("name", ["logit", "tanh"])
def test_agent_and_single_item_support_a_custom_response_model(logit_model, name):
    world = make_random_world(0, start="steady", noise_std=0.5 if name == "logit" else 0)
    env = make_env(world, steps=3, feedback="logit" if name == "logit" else TanhResponseModel)
    assert briefing(env).task.feedback == ("click" if name == "logit" else "rating")
    columns = run_episode(env, ThompsonSampling(briefing(env), seed=0), seed=0)
    mean_ratings = env.unwrapped.profiles @ world.catalog.items.T
    responses = expit(mean_ratings / 0.5) if name == "logit" else np.tanh(mean_ratings)
    expected_regret = responses.max(axis=1).sum() - responses.sum(axis=0).max()
    assert_allclose(columns["single_item_regret"], [expected_regret] * 3)


def test_single_item_is_undefined_for_a_model_with_its_own_sample_outcome():
    env = make_env(make_random_world(0), steps=2, feedback=DistanceResponseModel)
    assert "single_item_regret" not in run_episode(env, ThompsonSampling(briefing(env)), seed=0)


@pytest.mark.parametrize("model", [TanhResponseModel, DistanceResponseModel])
def test_played_out_rejects_a_nonlinear_rating_model(model):
    with pytest.raises(ValueError, match=model.__name__):
        played_out(gym.make("SocialRecSmall-v0", feedback=model), 2)


def test_class_that_is_not_a_response_model_raises():
    with pytest.raises(ValueError, match=r"feedback.*AdditiveTransitionModel"):
        gym.make("SocialRecSmall-v0", feedback=AdditiveTransitionModel)


def test_unregistered_name_raises_and_suggests_the_class():
    with pytest.raises(ValueError, match=r"feedback 'logit'.*ResponseModel class"):
        gym.make("SocialRecSmall-v0", feedback="logit")


def test_registered_transition_model_is_used_and_not_disclosed(monkeypatch):
    monkeypatch.setitem(TRANSITION_MODELS, "additive", AdditiveTransitionModel)
    world = make_random_world(0)
    env = make_env(world, dynamics="additive")
    env.reset(seed=0)
    env.step([1] * 5)
    assert_allclose(env.unwrapped.profiles, world.profiles + world.catalog.items[1])
    assert briefing(env).dynamics == "mean"
