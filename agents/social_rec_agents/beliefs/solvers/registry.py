"""The solver registry: which models each solver supports, what it costs, and how to build it."""

import dataclasses
import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from social_rec_agents.beliefs.belief import Belief
from social_rec_agents.beliefs.model import BeliefModel
from social_rec_agents.beliefs.solvers import costs
from social_rec_agents.beliefs.solvers.adaptive import AdaptiveSolverBelief
from social_rec_agents.beliefs.solvers.config import SolverConfig
from social_rec_agents.beliefs.solvers.dense import (
    is_within_dense_limit,
    make_dense_belief,
    select_dense_class,
)
from social_rec_agents.beliefs.solvers.handover import HandoverBelief
from social_rec_agents.beliefs.solvers.matrix_free.batched import BatchedBelief
from social_rec_agents.beliefs.solvers.matrix_free.belief import VARIANCE_DRAWS
from social_rec_agents.beliefs.solvers.sparse import (
    SparsePrecisionBelief,
    estimate_mixing_steps,
    is_within_sparse_limit,
)
from social_rec_env.utils.validation import validate_choice

# The sparse solver only approximates the profiles before the mixing time. "auto" selects it if that
# time is less than this fraction of the horizon, and until then uses another solver if each user
# gives more than this many ratings meanwhile.
_MAX_TRANSIENT_FRACTION, _MAX_TRANSIENT_ROWS_PER_USER = 1 / 3, 4


class Solver(NamedTuple):
    """An entry of `SOLVERS`: one algorithm that computes the posterior.

    Attributes:
        supports: `supports(model)` returns whether "auto" may select the solver. Selection by name
            skips it, so `build` must raise `ValueError` for a model that it cannot solve.
        estimate_cost: `estimate_cost(model, config)` returns the cost of one step, in the unit of
            `costs`. "matrix_free" reports a lower bound, and switches to "dense" during the episode
            if that turns out to cost less.
        build: `build(model, config)` returns the belief at step 0. It is called again whenever
            empirical Bayes changes the model.
    """

    supports: Callable[[BeliefModel], bool]
    estimate_cost: Callable[[BeliefModel, SolverConfig], float]
    build: Callable[[BeliefModel, SolverConfig], Belief]


def _supports_matrix_free(model: BeliefModel) -> bool:
    return not _supports_sparse(model)  # That does a part of the same work, so it costs less.


def _supports_dense(model: BeliefModel) -> bool:
    return is_within_dense_limit(*model.shape)


def _supports_sparse(model: BeliefModel) -> bool:
    assert model.dynamics is not None
    mixing_steps = estimate_mixing_steps(model.dynamics)
    max_steps = _MAX_TRANSIENT_FRACTION * (model.horizon or math.inf)
    has_arrivals = model.n_rows < model.shape[0]
    return has_arrivals and mixing_steps < max_steps and is_within_sparse_limit(*model.shape)


def _supports_batched(model: BeliefModel) -> bool:
    is_solved_rarely = model.n_rows < costs.BATCHED_SOLVE_FRACTION * model.shape[0]
    return is_solved_rarely and not _supports_sparse(model)


def _estimate_dense_cost(model: BeliefModel, config: SolverConfig) -> float:
    return select_dense_class(model, variances=config.variances).estimate_step_cost(model)


def _estimate_dense64_cost(model: BeliefModel, config: SolverConfig) -> float:
    return costs.DENSE_FLOAT64_FACTOR * _estimate_dense_cost(model, config)


def _estimate_matrix_free_cost(model: BeliefModel, config: SolverConfig) -> float:
    """Return a lower bound, since the iteration count and the mixing time are not yet known."""
    step_cost = costs.estimate_matrix_free_step_cost(
        model,
        (0, model.horizon or costs.DEFAULT_HORIZON),
        iterations_per_step=costs.INITIAL_ITERATIONS,
        column_count=VARIANCE_DRAWS if config.variances else 1,
        mixing_time=0,
        is_float32=True,
    )
    return max(step_cost, costs.MIN_MATRIX_FREE_STEP)


def _estimate_batched_cost(model: BeliefModel, config: SolverConfig) -> float:
    solve_cost = _estimate_matrix_free_cost(model, dataclasses.replace(config, variances=True))
    solves_per_step = model.n_rows / (costs.BATCHED_SOLVE_FRACTION * model.shape[0])
    return costs.estimate_approximate_step_cost(model, solve_cost, solves_per_step)


def _estimate_sparse_cost(model: BeliefModel, config: SolverConfig) -> float:
    assert model.dynamics is not None
    return costs.estimate_sparse_step_cost(model, model.dynamics.influence.n_entries)


def _build_dense(
    model: BeliefModel, config: SolverConfig, *, force_float64: bool = False
) -> Belief:
    return make_dense_belief(model, variances=config.variances, force_float64=force_float64)


def _build_matrix_free(model: BeliefModel, config: SolverConfig) -> Belief:
    may_switch = config.name == "auto" and _supports_dense(model)
    dense_cost = _estimate_dense_cost(model, config) if may_switch else math.inf
    return AdaptiveSolverBelief(model, config, dense_cost)


def _build_batched(model: BeliefModel, config: SolverConfig) -> Belief:
    return BatchedBelief(AdaptiveSolverBelief(model, config, dense_step_cost=math.inf), model)


def _build_sparse(model: BeliefModel, config: SolverConfig) -> Belief:
    assert model.dynamics is not None
    mixing_steps = estimate_mixing_steps(model.dynamics)
    transient_rows_per_user = mixing_steps * model.n_rows / model.shape[0]
    if config.name != "auto" or transient_rows_per_user <= _MAX_TRANSIENT_ROWS_PER_USER:
        return SparsePrecisionBelief(model)
    handover_step = math.ceil(mixing_steps)
    # No horizon this short supports the sparse solver, so another one is selected.
    initial_belief = build_posterior(model.replace(horizon=handover_step), config)
    build_successor = partial(SparsePrecisionBelief, model)
    return HandoverBelief(initial_belief, config.history, handover_step, build_successor)


SOLVERS = {
    "matrix_free": Solver(_supports_matrix_free, _estimate_matrix_free_cost, _build_matrix_free),
    "sparse": Solver(_supports_sparse, _estimate_sparse_cost, _build_sparse),
    "batched": Solver(_supports_batched, _estimate_batched_cost, _build_batched),
    "dense": Solver(_supports_dense, _estimate_dense_cost, _build_dense),
    "dense64": Solver(
        _supports_dense, _estimate_dense64_cost, partial(_build_dense, force_float64=True)
    ),
}
"""The solvers by name. Among equal costs, "auto" selects the first."""


def validate_solver_name(name: str) -> str:
    """Return `name`, or raise `ValueError` unless it is "auto" or a key of `SOLVERS`."""
    return validate_choice("solver", name, ["auto", *SOLVERS])


def select_solver(model: BeliefModel, config: SolverConfig) -> str:
    """Return the solver that `config` names, or for "auto" the supported one that costs least."""
    if config.name != "auto":
        return config.name
    supported = [name for name, solver in SOLVERS.items() if solver.supports(model)]
    return min(supported, key=lambda name: SOLVERS[name].estimate_cost(model, config))


def build_posterior(model: BeliefModel, config: SolverConfig) -> Belief:
    """Return the posterior of `model` at step 0."""
    return SOLVERS[select_solver(model, config)].build(model, config)
