"""A matrix-free posterior that switches to the dense solver when that costs less."""

import math
from collections import Counter
from collections.abc import Callable
from typing import override

import numpy as np

from social_rec_agents.beliefs.belief import ALL_USERS, Belief, Users
from social_rec_agents.beliefs.model import BeliefModel
from social_rec_agents.beliefs.solvers import costs
from social_rec_agents.beliefs.solvers.config import SolverConfig
from social_rec_agents.beliefs.solvers.dense import make_dense_belief
from social_rec_agents.beliefs.solvers.handover import ReplaceableBelief
from social_rec_agents.beliefs.solvers.matrix_free import ConvergenceError, MatrixFreeBelief
from social_rec_agents.beliefs.solvers.matrix_free.belief import VARIANCE_DRAWS
from social_rec_env.utils.arrays import Array

_NOISE_INFLATION, _MAX_RETRIES = 3, 12


class AdaptiveSolverBelief(ReplaceableBelief):
    """Use conjugate gradients while they cost less than the dense solver; then switch permanently.

    The comparison covers the remaining steps, and includes the dense solver's replay of the
    history. A solve that does not converge also causes the switch.

    Args:
        model: A model with dynamics.
        config: The solver options, whose `history` must be recorded by the caller.
        dense_step_cost: The dense solver's cost per step. Infinity disables the switch; a solve
            that does not converge then increases the assumed noise, which `repr` shows.
    """

    def __init__(self, model: BeliefModel, config: SolverConfig, dense_step_cost: float) -> None:
        super().__init__(MatrixFreeBelief(model, config.rng, config.tolerance), config.history)
        self._model, self._config, self._dense_step_cost = model, config, dense_step_cost
        self._initial_noise_std = model.noise_std
        self._drift_cost_factor = costs.DISCOUNTING_PENALTY
        self._iterations_per_step = costs.INITIAL_ITERATIONS
        self._column_count = VARIANCE_DRAWS if config.variances else 1
        self._switch_if_dense_costs_less()
        if config.variances and self.needs_history:
            # Initialize the covariances' moving average from the prior, before any replay.
            self.covariances()

    @property
    @override
    def needs_history(self) -> bool:
        return isinstance(self.current, MatrixFreeBelief)

    @override
    def mean(self, users: Users = ALL_USERS) -> Array:
        return self._run_with_retries(lambda belief: belief.mean(users))

    @override
    def covariances(self, users: Users = ALL_USERS) -> Array:
        return self._run_with_retries(lambda belief: belief.covariances(users))

    @override
    def covariance_times(self, directions: Array, users: Users = ALL_USERS) -> Array:
        return self._run_with_retries(lambda belief: belief.covariance_times(directions, users))

    @override
    def sample(
        self, rng: np.random.Generator, scale: float = 1.0, users: Users = ALL_USERS
    ) -> Array:
        return self._run_with_retries(lambda belief: belief.sample(rng, scale, users))

    @override
    def sample_marginals(
        self, rng: np.random.Generator, scale: float = 1.0, users: Users = ALL_USERS
    ) -> Array:
        return self._run_with_retries(lambda belief: belief.sample_marginals(rng, scale, users))

    @override
    def predict(self, users: Users, vectors: Array, items: Array | None) -> tuple[Array, Array]:
        return self._run_with_retries(lambda belief: belief.predict(users, vectors, items))

    @override
    def compute_inherent_mean(self) -> Array:
        return self._run_with_retries(lambda belief: belief.compute_inherent_mean())

    @override
    def root(self, *, symmetric: bool = False, users: Users = ALL_USERS) -> tuple[Array, Array]:
        """Return a square root of the covariance, which switches to the dense solver."""
        if isinstance(self.current, MatrixFreeBelief):
            self._switch_to_dense()
        return super().root(symmetric=symmetric, users=users)

    @override
    def apply_drift(self, fraction: float) -> None:
        self._dense_step_cost /= self._drift_cost_factor
        self._drift_cost_factor = 1.0
        self._switch_if_dense_costs_less()
        super().apply_drift(fraction)

    @override
    def advance(self) -> None:
        super().advance()
        if isinstance(self.current, MatrixFreeBelief) and self.current.product_counts:
            self._update_iteration_estimate(self.current.product_counts)
            self._switch_if_dense_costs_less()

    @override
    def __repr__(self) -> str:
        if self._model.noise_std == self._initial_noise_std:
            return super().__repr__()
        inflation = f"noise_std raised from {self._initial_noise_std:g} to converge"
        return f"{type(self).__name__}({self.current!r}, {inflation})"

    def _update_iteration_estimate(self, product_counts: Counter[tuple[str, int]]) -> None:
        # A metric that reads the mean must not change the run, so the mean's solve counts only for
        # an agent that requests nothing else.
        counts = {
            (purpose, column_count): count
            for (purpose, column_count), count in product_counts.items()
            if purpose != "mean"
        } or product_counts
        total = sum(counts.values())
        total_columns = sum(column_count * count for (_, column_count), count in counts.items())
        self._column_count = round(total_columns / total)
        self._iterations_per_step *= costs.ITERATION_SMOOTHING
        self._iterations_per_step += (1 - costs.ITERATION_SMOOTHING) * total
        product_counts.clear()

    def _switch_if_dense_costs_less(self) -> None:
        belief, step, horizon = self.current, self._step, self._model.horizon
        if math.isinf(self._dense_step_cost) or not isinstance(belief, MatrixFreeBelief):
            return
        remaining_steps = max(horizon - step, 0) if horizon else max(step, costs.DEFAULT_HORIZON)
        step_cost = costs.estimate_matrix_free_step_cost(
            self._model,
            (step, step + remaining_steps),
            iterations_per_step=self._iterations_per_step,
            column_count=self._column_count,
            mixing_time=belief.propagator.mixing_time,
            is_float32=belief.dtype is np.float32,
        )
        if remaining_steps * step_cost > (step + remaining_steps) * self._dense_step_cost:
            self._switch_to_dense()

    def _switch_to_dense(self) -> None:
        self._replace_solver(make_dense_belief(self._model, variances=self._config.variances))

    def _run_with_retries[T](self, query: Callable[[Belief], T]) -> T:
        for _ in range(_MAX_RETRIES):
            try:
                return query(self.current)
            except ConvergenceError:
                if math.isinf(self._dense_step_cost):
                    self._inflate_noise()
                else:
                    self._switch_to_dense()
        return query(self.current)

    def _inflate_noise(self) -> None:
        assert isinstance(self.current, MatrixFreeBelief)
        self._model = self._model.replace(noise_std=_NOISE_INFLATION * self.current.noise_std)
        self._replace_solver(
            MatrixFreeBelief(self._model, self._config.rng, self._config.tolerance)
        )
