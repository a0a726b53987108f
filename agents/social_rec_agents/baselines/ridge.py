"""The base class of the baselines that play UCB on ridge regressions of the raw responses."""

import abc
from typing import ClassVar, override

import numpy as np

from social_rec_agents.base import BaseAgent, SearchSpace
from social_rec_agents.beliefs.belief import Marginals
from social_rec_agents.feedback_rows import list_slate_bounds, scale_by_examination
from social_rec_env.interfaces import Briefing, Feedback
from social_rec_env.utils.arrays import Array
from social_rec_env.utils.validation import validate_number

MIN_PENALTY = 1e-9
"""The lower limit of a parameter that must be positive, such as `ridge`."""

_DEFAULT_EXPLORATION = {"click": 0.3, "rating": 1.0}
_RELATIVE_JITTER = 1e-13  # Keeps a Gram matrix invertible if `ridge` is below its rounding error.


class RidgeUCB(BaseAgent, Marginals):
    """Play the highest w'x + `exploration` sqrt(x' M^-1 x). A subclass provides w and M^-1.

    Under position-based clicks, the regressor x is scaled by its examination probability.

    Args:
        briefing: The env's briefing.
        exploration: The bonus's scale, in response units. Default: 1 for ratings, 0.3 for clicks.
        ridge: The L2 penalty of each regression.
        seed: Seeds the tie-breaking.
    """

    serves_requests = serves_slates = True
    search_space: ClassVar[SearchSpace] = {"exploration": (0.003, 10.0), "ridge": (0.03, 300.0)}

    def __init__(
        self,
        briefing: Briefing,
        *,
        exploration: float | None = None,
        ridge: float = 1.0,
        seed: int | None = None,
    ) -> None:
        super().__init__(briefing, seed=seed)
        self.exploration = resolve_exploration(briefing, exploration)
        self.ridge = validate_number("ridge", ridge, MIN_PENALTY)

    @abc.abstractmethod
    def update_statistics(self, feedback: Feedback) -> None:
        """Update the regressions with the rows of distinct users' slates or single items."""

    @override
    def learn_feedback(self, feedback: Feedback) -> None:
        self.update_statistics(scale_by_examination(feedback, self.briefing.task))

    @override
    def choose(self) -> Array:
        return self.per_user_ucb.select_action(
            self.offer, self, self.compute_bonus_scale(), self.rng
        )

    def compute_bonus_scale(self) -> float:
        """Return this step's factor on sqrt(x' M^-1 x)."""
        return self.exploration

    @property
    def estimate(self) -> Array:
        """The (n, d) estimated profiles."""
        return self.mean()


def resolve_exploration(briefing: Briefing, exploration: float | None) -> float:
    """Validate `exploration`, or return the default for the task's feedback type."""
    if exploration is None:
        return _DEFAULT_EXPLORATION[briefing.task.feedback]
    return validate_number("exploration", exploration)


def add_ridge(grams: Array, ridge: float) -> Array:
    """Return G + `ridge` I for each of the (..., d, d) Gram matrices G."""
    regularized = grams.copy()
    diagonal = np.einsum("...ii->...i", regularized)
    diagonal += ridge + _RELATIVE_JITTER * diagonal
    return regularized


def compute_outer_products(vectors: Array) -> Array:
    """Return x x' for each row x of the (k, d) `vectors`."""
    return vectors[:, :, None] * vectors[:, None]


def sum_by_user(feedback: Feedback) -> tuple[Array, Array, Array]:
    """Return a step's (k,) distinct users, and their sums of x x' and of y x over their rows."""
    vectors = feedback.vectors
    grams, moments = compute_outer_products(vectors), feedback.values[:, None] * vectors
    if feedback.positions is None:
        return feedback.users, grams, moments
    starts = list_slate_bounds(feedback)[:-1]
    return feedback.users[starts], np.add.reduceat(grams, starts), np.add.reduceat(moments, starts)


def solve_batched(matrices: Array, vectors: Array) -> Array:
    """Return M^-1 b for (..., d, d) `matrices` M and (..., d) `vectors` b."""
    return np.linalg.solve(matrices, vectors[..., None])[..., 0]
