"""The simulator, and the models that are injected into it.

Most custom models are plain functions, passed to the env as `dynamics=f` or `rating_function=g`;
`SocialRecEnv` describes them. For another kind of response, or dynamics batched over envs:

| To add                  | implement         | register it in      | and select it with |
| ----------------------- | ----------------- | ------------------- | ------------------ |
| a click or rating model | `ResponseModel`   | `RESPONSE_MODELS`   | `feedback=`        |
| opinion dynamics        | `TransitionModel` | `TRANSITION_MODELS` | `dynamics=`        |

The one registry entry is enough for the single and vector envs, briefings, reference policies and
agents. Most response models need only subclass `ProbitResponseModel` or `RatingResponseModel`:

    import gymnasium as gym
    from scipy.special import expit
    from social_rec_env.simulation import RESPONSE_MODELS, ProbitResponseModel

    class LogitResponseModel(ProbitResponseModel):
        @staticmethod
        def sample_noise(scale, rng, shape):
            return rng.logistic(0, scale, shape)

        def compute_expected_responses(self, mean_ratings):
            return expit((mean_ratings - self.threshold) / self.noise_std)

    RESPONSE_MODELS["logit"] = LogitResponseModel
    env = gym.make("SocialRecClicks-v0", feedback="logit")

A registry belongs to one process. For a model defined outside this package, pass the class itself
to `benchmark`, as `feedback=LogitResponseModel`, so that it is sent to the worker processes.

A briefing does not reveal a custom model: its `task.feedback` is the model's `feedback_kind`, and
its `dynamics` is "mean".
"""

from social_rec_env.simulation.nonstationarity import SocialState
from social_rec_env.simulation.rating_functions import RatingFunction
from social_rec_env.simulation.response_models import (
    RESPONSE_MODELS,
    ProbitResponseModel,
    RatingResponseModel,
    ResponseModel,
)
from social_rec_env.simulation.simulator import Simulator
from social_rec_env.simulation.transition_models import TRANSITION_MODELS, TransitionModel
from social_rec_env.simulation.update_rules import DynamicsState

__all__ = [
    "RESPONSE_MODELS",
    "TRANSITION_MODELS",
    "DynamicsState",
    "ProbitResponseModel",
    "RatingFunction",
    "RatingResponseModel",
    "ResponseModel",
    "Simulator",
    "SocialState",
    "TransitionModel",
]
