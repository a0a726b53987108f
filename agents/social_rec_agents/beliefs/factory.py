"""Selecting and building the belief for a briefing."""

from collections.abc import Mapping
from functools import partial
from typing import Any, Unpack

import numpy as np

from social_rec_agents.beliefs.belief import Belief
from social_rec_agents.beliefs.calibration import CalibrationTest
from social_rec_agents.beliefs.clicks import ClickBelief
from social_rec_agents.beliefs.empirical_bayes import (
    EmpiricalBayesBelief,
    NetworkFamily,
    PooledFamily,
)
from social_rec_agents.beliefs.hierarchical import HierarchicalBelief
from social_rec_agents.beliefs.history import History, record_history
from social_rec_agents.beliefs.model import BeliefModel
from social_rec_agents.beliefs.options import BeliefOptions, expand_options, resolve_options
from social_rec_agents.beliefs.selective_pull import (
    has_selective_pull,
    remove_selective_pull,
    wrap_for_selective_pull,
)
from social_rec_agents.beliefs.solvers.config import SolverConfig
from social_rec_agents.beliefs.solvers.registry import build_posterior, validate_solver_name
from social_rec_agents.beliefs.tracking import TrackingBelief
from social_rec_env.interfaces import Briefing
from social_rec_env.utils.validation import validate_number

_MIN_TOLERANCE = 1e-8


@expand_options
def make_belief(
    briefing: Briefing,
    rng: np.random.Generator | None = None,
    *,
    variances: bool = False,
    doubts: bool = False,
    tracks_changes: bool = False,
    **options: Unpack[BeliefOptions],
) -> Belief:
    """Build the belief for a briefing's reveal level, task and size.

    Args:
        briefing: The env's briefing.
        rng: The random generator for a matrix-free belief's variance estimates.
        variances: Whether `covariances` or `root` will be called at every step. This selects a
            solver for which those calls are fast.
        doubts: Whether to test the briefing against the ratings. If it is misspecified, the belief
            estimates alpha, the noise and the prior's scale, or switches to a model without the
            graph.
        tracks_changes: Whether to detect from the prediction errors that the profiles change, and
            then track them. It has no effect on a replay env, whose likes are fixed.
        **options: `prior_mean` and `prior_std` replace the briefing's prior, and `solver` and
            `tolerance` configure the solver.

    Returns:
        The posterior at step 0. Its `repr` shows the active solver, and any noise it assumes.

    Raises:
        ValueError: An option is invalid, or the world is too large for the solver.
    """
    validate_briefing(briefing)
    resolved_options = resolve_options(options)
    model = BeliefModel.from_briefing(
        briefing, resolved_options["prior_mean"], resolved_options["prior_std"]
    )
    wrap_belief = wrap_for_task
    if has_selective_pull(briefing):
        model, wrap_belief = remove_selective_pull(model), wrap_for_selective_pull
    config = make_solver_config(model, resolved_options, variances, np.random.default_rng(rng))
    if config.name != "auto" and not briefing.follows_model:
        raise ValueError(f"solver={config.name!r} does not apply to a replay env; omit solver")
    if config.name != "auto" and model.dynamics is None:
        raise ValueError(
            f"solver={config.name!r} requires the graph; omit solver with reveal='none'"
        )
    if not briefing.follows_model:
        return HierarchicalBelief(briefing, model)
    # With few arrivals in a large world, fits would cost more than all the steps together.
    calibration = CalibrationTest() if tracks_changes and briefing.task.arrivals else None
    if model.dynamics is None:
        belief = EmpiricalBayesBelief(model, [PooledFamily(model)], config.history)
        belief = record_history(belief, config.history)
    else:
        belief = make_network_belief(
            model,
            config,
            is_alpha_known=briefing.alpha is not None,
            doubts=doubts,
            calibration=calibration,
        )
    return wrap_belief(TrackingBelief(belief, calibration) if tracks_changes else belief, briefing)


def make_solver_config(
    model: BeliefModel, options: Mapping[str, Any], variances: bool, rng: np.random.Generator
) -> SolverConfig:
    """Return the validated `solver` and `tolerance` of `options`, with an empty history."""
    name = validate_solver_name(options["solver"])
    tolerance = validate_number("tolerance", options["tolerance"], _MIN_TOLERANCE, 1)
    return SolverConfig(name, tolerance, variances, rng, History(model.catalog))


def make_network_belief(
    model: BeliefModel,
    config: SolverConfig,
    *,
    is_alpha_known: bool,
    doubts: bool = False,
    calibration: CalibrationTest | None = None,
) -> Belief:
    """Build the belief for a model that has dynamics.

    Args:
        model: The model. Its `dynamics` must not be None.
        config: The solver settings.
        is_alpha_known: Whether the model's alpha comes from the briefing. If not, it is estimated.
        doubts: Whether to test the model against the ratings, as in `make_belief`.
        calibration: A test of the predictions, which replaces the fits while it passes.

    Returns:
        The posterior at step 0.
    """
    if is_alpha_known and not doubts:
        return record_history(build_posterior(model, config), config.history)
    network_family = NetworkFamily(
        model,
        partial(build_posterior, config=config),
        is_alpha_known=is_alpha_known,
        may_be_misspecified=doubts,
    )
    families = [network_family, PooledFamily(model)] if doubts else [network_family]
    belief = EmpiricalBayesBelief(
        model, families, config.history, is_briefed=is_alpha_known, calibration=calibration
    )
    return record_history(belief, config.history)


def wrap_for_task(belief: Belief, briefing: Briefing) -> Belief:
    """Return `belief`, wrapped in a `ClickBelief` if the task's feedback is clicks."""
    task = briefing.task
    if task.feedback == "click":
        return ClickBelief(
            belief, task.click_threshold, briefing.noise_std, task.examination_probabilities
        )
    return belief


def validate_briefing(briefing: Briefing) -> None:
    """Raise `ValueError` unless `briefing` is a `Briefing` that no wrapper invalidates."""
    if not isinstance(briefing, Briefing):
        raise ValueError(
            "briefing must be the result of social_rec_env.briefing(env), "
            f"got {type(briefing).__name__}"
        )
    if briefing.distorted_by:
        raise ValueError(
            "this agent requires unmodified actions and ratings, got "
            f"briefing.distorted_by={briefing.distorted_by}; remove those wrappers"
        )
