"""The additional interface of the envs that simulate profiles, which replay envs lack."""

from typing import Protocol, runtime_checkable

from social_rec_env.interfaces.env import GymEnv, RecommendationEnv, get_base_env
from social_rec_env.simulation.model_config import ModelConfig
from social_rec_env.simulation.nonstationarity import SocialState
from social_rec_env.simulation.response_models import ResponseModel
from social_rec_env.utils.arrays import Array
from social_rec_env.worlds.world import World


@runtime_checkable
class SimulatedEnv(RecommendationEnv, Protocol):
    """An env with a `World`. On a vector env, profiles have a first axis of length `num_envs`.

    Attributes:
        model_config: The validated keywords of the hidden models.
        depends_on_actions: Whether the actions may change later profiles, through `pull` or custom
            dynamics.
        has_fixed_dynamics: Whether `world.dynamics` gives the expected profiles at every step.
    """

    model_config: ModelConfig
    depends_on_actions: bool
    has_fixed_dynamics: bool

    @property
    def world(self) -> World:
        """The ground truth."""
        ...

    @property
    def response_model(self) -> ResponseModel:
        """The model that generates the ratings or clicks."""
        ...

    @property
    def profiles(self) -> Array:
        """U(t), the (n, d) profiles that respond in the next step."""
        ...

    @property
    def social_states(self) -> list[SocialState]:
        """Each env's current profiles, inherent profiles and graph."""
        ...

    @property
    def counterfactual_profiles(self) -> Array:
        """The value that `profiles` would have at `pull=0`."""
        ...


def unwrap_simulated_env(env: GymEnv, caller: str) -> SimulatedEnv:
    """Return the env inside any wrappers, or raise a `ValueError` that names `caller`."""
    base_env = get_base_env(env)
    if not isinstance(base_env, SimulatedEnv):
        raise ValueError(f"{caller} needs an env whose users have profiles, got {env!r}")
    return base_env
