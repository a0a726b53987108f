"""The env's keywords that select the hidden models, and the construction of those models."""

from collections.abc import Iterable
from functools import partial
from typing import cast

from social_rec_env.interfaces import Task
from social_rec_env.interfaces.pull import has_uniform_pull
from social_rec_env.simulation.nonstationarity import parse_nonstationarity
from social_rec_env.simulation.nonstationary_model import NonstationaryTransitionModel
from social_rec_env.simulation.rating_functions import make_rating_function
from social_rec_env.simulation.response_models import (
    RatingResponseModel,
    ResponseModel,
    is_elementwise,
    resolve_response_model,
)
from social_rec_env.simulation.slate_responses import SlateResponseModel
from social_rec_env.simulation.transition_models import TRANSITION_MODELS, TransitionModel
from social_rec_env.simulation.update_rules import (
    CustomUpdateRule,
    MeanUpdateRule,
    SampledUpdateRule,
    read_action_dependence,
)
from social_rec_env.social.dynamics import DYNAMICS
from social_rec_env.utils.user_function import FunctionLike, UserFunction, is_user_function
from social_rec_env.utils.validation import validate_choice
from social_rec_env.worlds.world import World


class ModelConfig:
    """The validated model keywords of `SocialRecEnv`, which documents them.

    Attributes:
        rating_function: Computes the mean ratings.
        supports_pull: Whether the dynamics define recommendation influence (`pull`).
        depends_on_actions: Whether the actions may change later profiles.
        has_fixed_dynamics: Whether `world.dynamics` gives the expected profiles at every step.
        disclosed_dynamics: The briefing's `dynamics`, which is "mean" for a custom model.

    Raises:
        ValueError: A keyword is invalid, or conflicts with another.
    """

    def __init__(
        self,
        world: World,
        task: Task,
        *,
        feedback: str | type[ResponseModel] = "rating",
        rating_function: FunctionLike = "linear",
        dynamics: FunctionLike = "mean",
        drift: float = 0.0,
        change_points: int | Iterable[int] | None = None,
        rewiring_rate: float = 0.0,
        confidence_radius: float | None = None,
    ) -> None:
        self._world, self._task = world, task
        self._nonstationarity = parse_nonstationarity(
            world, drift, change_points, rewiring_rate, confidence_radius
        )
        self._response_class = resolve_response_model(feedback)
        self.rating_function = make_rating_function(rating_function, world.catalog)
        is_compatible = issubclass(self._response_class, RatingResponseModel)
        if not (is_compatible or self.rating_function.is_linear):
            raise ValueError(
                f"rating_function={rating_function!r} requires a response model that subclasses "
                f"RatingResponseModel, got feedback={feedback!r}"
            )
        if task.slate_size is not None and not is_elementwise(self._response_class):
            raise ValueError(
                f"slate_size={task.slate_size} requires a response model that inherits "
                f"sample_outcome from RatingResponseModel, got feedback={feedback!r}"
            )
        self._dynamics: UserFunction | str
        if is_user_function(dynamics):
            self._dynamics = UserFunction("dynamics", dynamics)
            label, model = self._dynamics.label, self._dynamics.function
        else:
            self._dynamics = validate_choice("dynamics", dynamics, TRANSITION_MODELS)
            label, model = f"dynamics={dynamics!r}", TRANSITION_MODELS[self._dynamics]
            if dynamics not in DYNAMICS and self._nonstationarity.is_enabled:
                raise ValueError(
                    f"{label} is a registered model, which drift, change_points, rewiring_rate and "
                    "confidence_radius cannot modify; pass a function as dynamics instead"
                )
        is_built_in = self._dynamics in DYNAMICS
        self.disclosed_dynamics = str(dynamics) if is_built_in else "mean"
        self.supports_pull = self._dynamics == "mean"
        if world.pull and not self.supports_pull:
            raise ValueError(
                f"pull={world.pull:g} requires dynamics='mean', got {label}; pass pull=0. A "
                "custom function can read the recommended items from state.feedback"
            )
        self.depends_on_actions = bool(world.pull) if is_built_in else read_action_dependence(model)
        self.has_fixed_dynamics = (
            is_built_in
            and not self._nonstationarity.is_enabled
            and (not world.pull or has_uniform_pull(task))
        )

    def make_transition_model(self, num_envs: int | None, resample: bool) -> TransitionModel:
        """Return the transition model of `num_envs` envs, or of a single env for None."""
        dynamics = self._dynamics
        if isinstance(dynamics, UserFunction):
            make_rule = partial(CustomUpdateRule, dynamics)
        elif self.has_fixed_dynamics or dynamics not in DYNAMICS:
            return TRANSITION_MODELS[dynamics](self._world, num_envs, resample)
        elif dynamics == "sampled":
            make_rule = SampledUpdateRule
        else:
            make_rule = partial(MeanUpdateRule, self._task.feedback)
        return NonstationaryTransitionModel(self._nonstationarity, make_rule, num_envs)

    def make_response_model(self, num_envs: int | None) -> ResponseModel:
        """Return the response model of `num_envs` envs, or of a single env for None."""
        model = self._response_class(self._world, self._task, num_envs)
        if isinstance(model, RatingResponseModel):
            model.rating_function = self.rating_function
            if self._task.slate_size is not None:
                slate_model = SlateResponseModel(model, self._world, self._task, num_envs)
                return cast(ResponseModel, slate_model)  # Its feedback_kind is not a ClassVar.
        return model
