"""The cost model of `solver="auto"`. It counts operations and never times them, so runs repeat.

The unit is about one microsecond on one core, and only ratios between solvers matter. The
coefficients were fitted to step timings; `benchmarks/solvers.py` checks the resulting choices.
"""

import math
from typing import NamedTuple

import numpy as np

from social_rec_agents.beliefs.model import BeliefModel
from social_rec_env.utils.arrays import Array


class DenseCoefficients(NamedTuple):
    """The coefficients of a dense step's cost, with k rows and m = n d unknowns.

    Attributes:
        constant: The fixed cost.
        row: Multiplies k.
        rows_squared: Multiplies k^2.
        rows_cubed: Multiplies k^3.
        unknown: Multiplies m.
        row_and_unknown: Multiplies k m.
        matrix_entry: Multiplies m^2.
        row_and_matrix_entry: Multiplies k m^2.
    """

    constant: float
    row: float = 0.0
    rows_squared: float = 0.0
    rows_cubed: float = 0.0
    unknown: float = 0.0
    row_and_unknown: float = 0.0
    matrix_entry: float = 0.0
    row_and_matrix_entry: float = 0.0


COVARIANCE_ROOT = DenseCoefficients(
    250, rows_squared=0.1, rows_cubed=2e-4, matrix_entry=1e-3, row_and_matrix_entry=2.6e-5
)
PRECISION_ROOT = DenseCoefficients(
    100, unknown=0.3, row_and_unknown=6e-3, matrix_entry=3e-4, row_and_matrix_entry=1.3e-5
)
STATIONARY_COVARIANCE = DenseCoefficients(60, row=20, row_and_matrix_entry=1.6e-5)
DENSE_FLOAT64_FACTOR = 2.0

MAX_STATIONARY_ARRIVAL_FRACTION = 1 / 4
"""Up to this fraction of users per step, a stationary covariance costs less than a root."""

BATCHED_SOLVE_FRACTION = 1 / 16
"""The batched solver solves once in this fraction of n ratings."""

APPROXIMATION_PENALTY = 1.3
"""Multiplies an approximate solver's cost, so that an exact one is selected at a similar cost."""

DISCOUNTING_PENALTY = 4.0
"""Multiplies a matrix-free step's cost under drift, which only the dense solver tracks exactly."""

MIN_MATRIX_FREE_STEP = 700.0
"""A lower bound on a matrix-free step, whose iteration count is known only at run time."""

SPARSE_ITERATIONS = 8
"""The conjugate-gradient iterations in one of the sparse solver's solves."""

DEFAULT_HORIZON = 100
"""The minimum number of remaining steps to assume if the briefing has no horizon."""

# The estimated number of conjugate-gradient iterations in a step is an exponential moving average.
INITIAL_ITERATIONS = 5.0
ITERATION_SMOOTHING = 0.5  # The weight of earlier steps.
_OVERHEAD_ITERATIONS = 2  # A step also samples, propagates and conditions.
_COST_SAMPLE_STEPS = 8

# One conjugate-gradient iteration. An element is one entry of a user's right-hand sides.
_FLOAT64_FACTOR = 1.7
_DENSE_PRODUCT, _DENSE_PRODUCT_ELEMENT = 0.8, 8e-6
_SPARSE_PRODUCT, _SPARSE_PRODUCT_ELEMENT = 3.0, 5.5e-5
_PASS_STEP, _PASS_USER, _PASS_ELEMENT = 5.0, 0.05, 6e-4
_LATE_ROW_FEATURE, _LATE_ROW_ELEMENT = 2.4e-4, 7e-5
_ITERATION, _ITERATION_USER, _ITERATION_BLOCK_ENTRY, _ITERATION_ELEMENT = 55.0, 0.22, 3e-4, 3e-3

# A solver that updates only the served users between solves.
_LOCAL_STEP, _LOCAL_ROW, _LOCAL_ROW_BLOCK_ENTRY = 110.0, 3.0, 0.03

# One iteration of the sparse solver, and the further iterations that a solve's set-up is worth.
_SPARSE_ITERATION, _SPARSE_BLOCK_ENTRY, _SPARSE_SETUP_ITERATIONS = 35.0, 2e-3, 4
_SPARSE_LINK_FEATURE, _DENSE_LINK_FEATURE = 1e-3, 1e-4

# The ratings between two solves start at the first fraction of n, and double up to the second. As
# each rating moves the means less, they then grow with all ratings so far, up to the third.
_SPARSE_INTERVAL_FRACTIONS, _SPARSE_INTERVAL_GROWTH = (1 / 32, 1 / 8, 2), 1 / 16
_SPARSE_SCHEDULE_ROUNDS = _SPARSE_INTERVAL_FRACTIONS[-1] / _SPARSE_INTERVAL_GROWTH

# The float32 rounding error of a dense root halfway through an episode.
_FLOAT32_ERROR_GROWTH = 0.15


def estimate_dense_step_cost(
    coefficients: DenseCoefficients, model: BeliefModel, dtype_factor: float = 1.0
) -> float:
    """Return the cost of one step, with the matrix terms multiplied by `dtype_factor`."""
    c, k, m = coefficients, model.n_rows, model.shape[0] * model.shape[1]
    row_cost = c.row * k + c.rows_squared * k**2 + c.rows_cubed * k**3
    matrix_cost = m**2 * (c.matrix_entry + c.row_and_matrix_entry * k) * dtype_factor
    return c.constant + row_cost + m * (c.unknown + c.row_and_unknown * k) + matrix_cost


def estimate_dtype_factor(model: BeliefModel, max_float32_error: float) -> float:
    """Return 1 if a float32 root should be accurate for most of an episode, else float64's cost."""
    horizon = model.horizon or DEFAULT_HORIZON
    signal = _FLOAT32_ERROR_GROWTH * model.rating_std * horizon * model.n_rows**0.5
    is_accurate = float(np.finfo(np.float32).eps) * signal < max_float32_error * model.noise_std
    return 1.0 if is_accurate else DENSE_FLOAT64_FACTOR


def estimate_approximate_step_cost(
    model: BeliefModel, solve_cost: float, solves_per_step: float
) -> float:
    """Return a step's cost, for a solver that updates only the served users between solves."""
    d, k = model.shape[1], model.n_rows
    local_cost = _LOCAL_STEP + k * (_LOCAL_ROW + _LOCAL_ROW_BLOCK_ENTRY * d * d)
    return APPROXIMATION_PENALTY * (local_cost + solve_cost * min(solves_per_step, 1))


def estimate_sparse_step_cost(model: BeliefModel, entry_count: int) -> float:
    """Return the sparse solver's cost per step, for a graph matrix with `entry_count` entries."""
    n, d = model.shape
    link_cost = _DENSE_LINK_FEATURE if entry_count >= n * n else _SPARSE_LINK_FEATURE
    iteration_cost = _SPARSE_ITERATION + _SPARSE_BLOCK_ENTRY * n * d * d
    iteration_cost += link_cost * entry_count * d
    solve_cost = (SPARSE_ITERATIONS + _SPARSE_SETUP_ITERATIONS) * iteration_cost
    horizon, solve_count, rating_count = model.horizon or DEFAULT_HORIZON, 0, 0.0
    while rating_count < min(horizon * model.n_rows, _SPARSE_SCHEDULE_ROUNDS * n):
        rating_count += compute_sparse_solve_interval(rating_count, n)
        solve_count += 1
    late_rating_count = max(horizon * model.n_rows - rating_count, 0)
    total_count = solve_count + late_rating_count / compute_sparse_solve_interval(math.inf, n)
    return estimate_approximate_step_cost(model, solve_cost, total_count / horizon)


def compute_sparse_solve_interval(rating_count: float, n_users: int) -> float:
    """Return the ratings until the sparse solver's next solve, after `rating_count` in all."""
    first, usual, last = (fraction * n_users for fraction in _SPARSE_INTERVAL_FRACTIONS)
    return min(max(first, min(rating_count, usual), _SPARSE_INTERVAL_GROWTH * rating_count), last)


def estimate_matrix_free_step_cost(
    model: BeliefModel,
    step_range: tuple[int, int],
    *,
    iterations_per_step: float,
    column_count: int,
    mixing_time: float,
    is_float32: bool,
) -> float:
    """Estimate the mean cost of a matrix-free step, which grows with the history.

    Args:
        model: A model with dynamics.
        step_range: The first and the last step to average over.
        iterations_per_step: The conjugate-gradient iterations in a step.
        column_count: The number of right-hand sides that are solved together, besides the mean's.
        mixing_time: The step from which rows share one forward pass.
        is_float32: Whether the solver computes in float32.

    Returns:
        The cost of one step.
    """
    steps = np.linspace(*step_range, _COST_SAMPLE_STEPS)
    iteration_cost = sum(
        _estimate_iteration_cost(model, steps, count, mixing_time, is_float32=is_float32).mean()
        for count in {column_count, 1}
    )
    return float((iterations_per_step + _OVERHEAD_ITERATIONS) * iteration_cost)


def _estimate_iteration_cost(
    model: BeliefModel, steps: Array, column_count: int, mixing_time: float, *, is_float32: bool
) -> Array:
    """Return the cost of one iteration on `column_count` right-hand sides, at each of `steps`."""
    assert model.dynamics is not None
    (n, d), entry_count = model.shape, model.dynamics.influence.n_entries
    elements = column_count * d * (1.0 if is_float32 else _FLOAT64_FACTOR)
    if entry_count >= n * n:
        product_cost = _DENSE_PRODUCT + _DENSE_PRODUCT_ELEMENT * n * n * elements
    else:
        product_cost = _SPARSE_PRODUCT + _SPARSE_PRODUCT_ELEMENT * entry_count * elements
    pass_step_cost = _PASS_STEP + 2 * product_cost + n * (_PASS_USER + _PASS_ELEMENT * elements)
    pass_steps = np.minimum(steps, mixing_time + 2)
    late_rows_per_user = np.clip(steps - mixing_time, 0, None) * model.n_rows / n
    if model.is_stationary:
        pass_steps = np.zeros_like(pass_steps)
        late_rows_per_user = np.minimum(late_rows_per_user, 2 * d)
    row_cost = n * late_rows_per_user * (_LATE_ROW_FEATURE * d + _LATE_ROW_ELEMENT * elements)
    user_cost = _ITERATION_USER + _ITERATION_BLOCK_ENTRY * d * d + _ITERATION_ELEMENT * elements
    return _ITERATION + 2 * product_cost + n * user_cost + pass_steps * pass_step_cost + row_cost
