"""LinREL."""

import math
from collections.abc import Callable
from functools import partial
from typing import ClassVar, Unpack, override

from social_rec_agents.action_selection import maximize_joint_ucb, maximize_over_l1_set
from social_rec_agents.base import LearningAgent, SearchSpace
from social_rec_agents.beliefs import Belief
from social_rec_agents.beliefs.factory import wrap_for_task
from social_rec_agents.beliefs.model import BeliefModel
from social_rec_agents.beliefs.options import BeliefOptions, expand_options
from social_rec_agents.beliefs.selective_pull import (
    has_selective_pull,
    remove_selective_pull,
    wrap_for_selective_pull,
)
from social_rec_agents.beliefs.solvers.dense import validate_dense_size
from social_rec_agents.beliefs.solvers.dense.covariance_root import CovarianceRootBelief
from social_rec_agents.beliefs.solvers.registry import validate_solver_name
from social_rec_env.interfaces import Briefing
from social_rec_env.utils.arrays import Array
from social_rec_env.utils.validation import validate_choice, validate_number

DEFAULT_BETA = {"l1": 0.3, "l2": 16.0}
"""Chosen by grid search on the synthetic ids; the theorem's beta over-explores."""

_L1_SOLVERS = ("auto", "dense", "dense64")


class LinREL(LearningAgent):
    """Recommend the best items for the most optimistic profiles u in a confidence set.

    Below, m is the posterior mean and R R' the posterior covariance.

    Args:
        briefing: The env's briefing. The "l1" set requires `reveal="model"`.
        beta: A number, or a function of the step such as `paper_beta(briefing)`. The default is
            0.3 for "l1" and 16 for "l2".
        ellipsoid: "l1" is {|R^-1 (u - m)|_1 <= sqrt(n d beta)}, searched exactly over its 2 n d
            vertices. "l2" is {|R^-1 (u - m)|_2 <= sqrt(beta)}, searched by alternating ascent.
        root: The choice of R for "l1". "filter" is the square-root Kalman filter's factor.
            "symmetric" is the authors' choice, and costs one eigendecomposition per step.
        seed: Seeds the agent's random generator.
        **options: The prior and solver keywords of `make_belief`.

    Raises:
        ValueError: An argument is invalid, or `ellipsoid="l1"` is combined with a briefing without
            alpha, a solver that is not dense, or a world above the dense size limit.
    """

    serves_requests = True
    search_space: ClassVar[SearchSpace] = {"beta": (0.02, 50.0)}

    @expand_options
    def __init__(
        self,
        briefing: Briefing,
        *,
        beta: float | Callable[[int], float] | None = None,
        ellipsoid: str = "l1",
        root: str = "filter",
        seed: int | None = None,
        **options: Unpack[BeliefOptions],
    ) -> None:
        super().__init__(briefing, seed=seed, **options)
        self.ellipsoid = validate_choice("ellipsoid", ellipsoid, DEFAULT_BETA)
        self.root = validate_choice("root", root, ("filter", "symmetric"))
        if beta is not None and not callable(beta):
            validate_number("beta", beta)
        self.beta = DEFAULT_BETA[ellipsoid] if beta is None else beta

    @override
    def create_belief(self) -> Belief:
        if self.ellipsoid == "l2":
            return super().create_belief()
        briefing, options = self.briefing, self.belief_options
        if briefing.alpha is None:
            raise ValueError(
                f"LinREL(ellipsoid='l1') needs the graph and alpha, got briefing.alpha="
                f"{briefing.alpha}; use reveal='model', or ellipsoid='l2' at any reveal level"
            )
        validate_dense_size(briefing.n_users, briefing.n_features, "LinREL")
        solver = validate_solver_name(options["solver"])
        if solver not in _L1_SOLVERS:
            raise ValueError(
                f"solver must be one of {_L1_SOLVERS} for LinREL(ellipsoid='l1'), got {solver!r}; "
                "ellipsoid='l2' supports every solver"
            )
        model = BeliefModel.from_briefing(briefing, options["prior_mean"], options["prior_std"])
        build_filter = partial(CovarianceRootBelief, force_float64=solver == "dense64")
        if has_selective_pull(briefing):
            return wrap_for_selective_pull(build_filter(remove_selective_pull(model)), briefing)
        return wrap_for_task(build_filter(model), briefing)

    @override
    def choose(self) -> Array:
        beta = validate_number("beta", self.beta(self.step) if callable(self.beta) else self.beta)
        offer = self.offer
        if self.ellipsoid == "l2":
            return maximize_joint_ucb(offer, self.belief, math.sqrt(beta), self.rng)
        root, scales = self.belief.root(symmetric=self.root == "symmetric", users=offer.users)
        radius = math.sqrt(root.shape[2] * beta)
        return maximize_over_l1_set(
            offer, self.belief.mean(offer.users), root, radius * scales, self.rng
        )
