"""Built-in and custom metrics, which add columns to a run."""

import functools
import numbers
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import gymnasium as gym
import numpy as np
lazy from scipy import sparse

from social_rec_env.bench.config.parameters import to_json_value
from social_rec_env.bench.execution.outcome_metrics import OUTCOME_METRICS, OutcomeMetric
from social_rec_env.bench.execution.record import RESERVED_COLUMNS, compute_row_ends
from social_rec_env.envs.metrics import disagreement, polarisation, shift
from social_rec_env.envs.simulated import SimulatedEnv
from social_rec_env.interfaces import Agent
from social_rec_env.utils.arrays import Array
from social_rec_env.utils.loading import load_target, resolve_target
from social_rec_env.utils.validation import validate_choice

_PROFILE_METRICS = {"polarisation": polarisation, "disagreement": disagreement, "shift": shift}
USER_REGRET = "user_regret"
BUILT_IN_METRICS = ("estimation_error", *OUTCOME_METRICS, USER_REGRET, *_PROFILE_METRICS)

type Metric = str | Callable[..., float]
type Metrics = Metric | Iterable[Metric] | Mapping[str, Metric]


def parse_metrics(metrics: Metrics) -> dict[str, Metric]:
    """Map each column name to a built-in name, a "file.py:function" target or a function."""
    pairs: list[tuple[Any, Any]]
    if isinstance(metrics, Mapping):
        pairs = list(metrics.items())
    else:
        metric_list = [metrics] if isinstance(metrics, str) or callable(metrics) else list(metrics)
        pairs = [(str(to_json_value(metric)).rpartition(":")[2], metric) for metric in metric_list]
    metrics_by_name = {}
    for name, metric in pairs:
        if not (callable(metric) or (isinstance(metric, str) and ":" in metric)):
            validate_choice("metric", metric, BUILT_IN_METRICS)
        if name in metrics_by_name or name in RESERVED_COLUMNS or not str(name).isidentifier():
            raise ValueError(
                "a metric's name must be a unique identifier and not a reserved column, got "
                f"{name!r}; pass a dict such as metrics={{'spread': function}}"
            )
        metrics_by_name[name] = resolve_target(metric) if isinstance(metric, str) else metric
    return metrics_by_name


class MetricRecorder:
    """Records the metrics of one episode. Call it with the action after each step.

    A built-in metric is evaluated at the last step of each row. A custom metric is evaluated at
    every step, and averaged over each row.

    Attributes:
        user_columns: As in `Run`.
    """

    def __init__(
        self,
        metrics: Mapping[str, Metric],
        env: gym.Env[Any, Any],
        agent: Agent,
        steps: int,
        record_every: int,
    ) -> None:
        self._env = env
        self._base_env: Any = env.unwrapped
        self._agent: Any = agent
        self._row_ends, self._elapsed_steps = compute_row_ends(steps, record_every), 0
        self._record_every, self._steps = record_every, steps
        self._built_in_metrics: dict[str, Callable[[], float]] = {}
        self._custom_metrics: dict[str, Callable[..., float]] = {}
        self._outcome_metrics: list[OutcomeMetric] = []
        self.user_columns: dict[str, Array] = {}
        for name, metric in metrics.items():
            if metric == USER_REGRET:
                self.user_columns = self._make_user_columns()
            elif isinstance(metric, str) and metric in BUILT_IN_METRICS:
                self._built_in_metrics[name] = self._make_built_in_metric(metric)
            else:
                self._custom_metrics[name] = (
                    load_target(metric) if isinstance(metric, str) else metric
                )
        self._values: dict[str, list[float]] = {
            name: [] for name in metrics if metrics[name] != USER_REGRET
        }

    def __call__(self, action: Array) -> None:
        """Record the metrics of the step that has just applied `action`."""
        outcome = self._base_env.outcome
        if outcome is None and (self._outcome_metrics or self.user_columns):
            raise ValueError(
                f"the metrics {', '.join(OUTCOME_METRICS)} and {USER_REGRET} read env.outcome, "
                f"which {type(self._base_env).__name__}.step does not set"
            )
        for accumulator in self._outcome_metrics:
            accumulator.add_outcome(outcome)
        if self.user_columns:
            np.add.at(self.user_columns["regret"], outcome.served_users, outcome.user_regrets)
            np.add.at(self.user_columns["visits"], outcome.served_users, 1)
        for name, function in self._custom_metrics.items():
            value = function(self._env, self._agent, action)
            is_number = isinstance(value, numbers.Real) or getattr(value, "shape", None) == ()
            if not is_number:
                raise ValueError(f"metric {name!r} must return a scalar, got {value!r}")
            self._values[name].append(float(value))
        self._elapsed_steps += 1
        if self._elapsed_steps % self._record_every == 0 or self._elapsed_steps == self._steps:
            for name, read_metric in self._built_in_metrics.items():
                self._values[name].append(read_metric())

    def get_columns(self) -> dict[str, Array]:
        """Return the values of each metric, with shape (n_rows,)."""
        columns = {name: np.array(values, dtype=float) for name, values in self._values.items()}
        row_lengths = np.diff(self._row_ends, prepend=0)
        for name in self._custom_metrics:
            columns[name] = (
                np.add.reduceat(columns[name], self._row_ends - row_lengths) / row_lengths
            )
        return columns

    def _make_built_in_metric(self, metric: str) -> Callable[[], float]:
        if metric in OUTCOME_METRICS:
            accumulator = OUTCOME_METRICS[metric](metric, self._base_env.get_full_briefing())
            self._outcome_metrics.append(accumulator)
            return accumulator.compute_value
        if not isinstance(self._base_env, SimulatedEnv):
            raise ValueError(
                f"metric {metric!r} requires true profiles, got {type(self._base_env).__name__}"
            )
        if metric == "estimation_error":
            return self._compute_estimation_error
        return functools.partial(_PROFILE_METRICS[metric], self._env)

    def _compute_estimation_error(self) -> float:
        """Return the root mean square over users of the distance from `estimate` to U(t)."""
        if not (hasattr(type(self._agent), "estimate") or hasattr(self._agent, "estimate")):
            return np.nan
        estimate, profiles = self._agent.estimate, self._base_env.profiles
        if np.shape(estimate) != profiles.shape:
            raise ValueError(
                f"agent.estimate must have shape {profiles.shape}, got {np.shape(estimate)}"
            )
        return float(np.sqrt(np.mean(np.sum((estimate - profiles) ** 2, axis=1))))

    def _make_user_columns(self) -> dict[str, Array]:
        edges = sparse.coo_array(self._base_env.get_full_briefing().influence.weights)
        n_users = edges.shape[0]
        followers = np.bincount(edges.col[edges.row != edges.col], minlength=n_users)
        return {
            "followers": followers,
            "visits": np.zeros(n_users, dtype=int),
            "regret": np.zeros(n_users),
        }
