"""The base class of the baselines that are LinUCB on stationary profiles with a fixed prior."""

import abc
from typing import ClassVar, Unpack, override

from social_rec_agents.base import LearningAgent, SearchSpace
from social_rec_agents.beliefs import Belief
from social_rec_agents.beliefs.factory import wrap_for_task
from social_rec_agents.beliefs.model import BeliefModel
from social_rec_agents.beliefs.options import PriorOptions, expand_options
from social_rec_agents.feedback_rows import scale_by_examination
from social_rec_env.interfaces import Briefing, Feedback
from social_rec_env.utils.arrays import Array
from social_rec_env.utils.validation import validate_choice, validate_number

_LINEAR_CLICK_EXPLORATION = 0.3
_MIN_SHRINKAGE = 1e-6


class FixedPriorUCB(LearningAgent):
    """Per-user upper bounds on a Gaussian belief.

    Args:
        briefing: The env's briefing.
        exploration: The bonus, in posterior standard deviations.
        shrinkage: Multiplies the prior's standard deviation. The briefing's prior describes U0,
            and influence reduces the variance of the current profiles.
        clicks: "linear" regresses on 0 and 1, as the papers do, and "probit" matches moments, as
            our agents do. By default "probit" where the clicks follow our model.
        seed: Seeds the tie-breaking.
        prior_mean, prior_std: Replace the briefing's prior.
    """

    serves_requests = serves_slates = uses_variances = True
    models_dynamics = False
    search_space: ClassVar[SearchSpace] = {"exploration": (0.005, 5.0), "shrinkage": (0.05, 10.0)}
    options_type = PriorOptions
    default_exploration: float
    default_shrinkage: float

    @expand_options
    def __init__(
        self,
        briefing: Briefing,
        *,
        exploration: float | None = None,
        shrinkage: float | None = None,
        clicks: str | None = None,
        seed: int | None = None,
        **options: Unpack[PriorOptions],
    ) -> None:
        super().__init__(briefing, seed=seed, **options)  # pyrefly: ignore[open-unpacking]
        clicks = clicks or ("probit" if briefing.follows_model else "linear")
        self.clicks = validate_choice("clicks", clicks, ("linear", "probit"))
        if exploration is None:
            is_linear = briefing.task.feedback == "click" and clicks == "linear"
            exploration = _LINEAR_CLICK_EXPLORATION if is_linear else self.default_exploration
        self.exploration = validate_number("exploration", exploration)
        shrinkage = self.default_shrinkage if shrinkage is None else shrinkage
        self.shrinkage = validate_number("shrinkage", shrinkage, _MIN_SHRINKAGE)

    @abc.abstractmethod
    def make_gaussian_belief(self, model: BeliefModel) -> Belief:
        """Return the baseline's belief, for a `model` without dynamics."""

    @override
    def create_belief(self) -> Belief:
        options = self.belief_options
        model = BeliefModel.from_briefing(
            self.briefing, options["prior_mean"], options["prior_std"]
        )
        model = model.replace(prior_std=self.shrinkage * model.prior_std, dynamics=None)
        belief = self.make_gaussian_belief(model)
        return wrap_for_task(belief, self.briefing) if self.clicks == "probit" else belief

    @override
    def choose(self) -> Array:
        return self.per_user_ucb.select_action(
            self.offer, self.belief, self.compute_bonus_scale(), self.rng
        )

    @override
    def learn_feedback(self, feedback: Feedback) -> None:
        if self.clicks == "linear":
            feedback = scale_by_examination(feedback, self.briefing.task)
        super().learn_feedback(feedback)

    def compute_bonus_scale(self) -> float:
        """Return this step's bonus, in posterior standard deviations."""
        return self.exploration
