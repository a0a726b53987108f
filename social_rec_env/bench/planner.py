"""Planning: combining env and agent configurations into experiments with cache keys."""

import dataclasses
import math
from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from social_rec_env.bench.config.agents import AgentConfig
from social_rec_env.bench.config.loading import locate_source
from social_rec_env.bench.config.parameters import to_json_value
from social_rec_env.bench.config.scenarios import EnvConfig, EnvFactory
from social_rec_env.bench.config.wrappers import (
    format_wrappers,
    list_wrapper_code,
    serialize_wrappers,
)
from social_rec_env.bench.execution.experiment import Experiment, get_registered_horizon
from social_rec_env.bench.execution.jobs import SerializedPayload
from social_rec_env.bench.execution.metrics import Metric
from social_rec_env.bench.execution.provenance import compute_file_digest, compute_source_digest
from social_rec_env.bench.execution.serialization import CodeInfo, CodeInspector, serialize_payload
from social_rec_env.bench.storage.series import AgentRecord, EnvRecord, Series, TuningRecord
from social_rec_env.utils.digests import compute_digest

_LONG_EPISODE_STEPS = 1_000
_LONG_EPISODE_ROWS = 500
_REFERENCE_POLICIES = AgentRecord("reference policies", {}, {}, [], "model", [], source="")


@dataclasses.dataclass(frozen=True, eq=False)
class PlannedExperiment:
    """An experiment, with its entry for the manifest.

    Attributes:
        metric_keys: The digest of each metric's definition. The series' key excludes metrics.
        references: The experiment that simulates its env's reference policies; None in tuning.
    """

    series: Series
    experiment: Experiment
    code_infos: list[CodeInfo]
    metric_keys: dict[str, str] = dataclasses.field(default_factory=dict)
    references: PlannedExperiment | None = None

    @cached_property
    def payload(self) -> SerializedPayload:
        """The pickled experiment."""
        return serialize_payload(self.experiment, *self.code_infos)

    @property
    def title(self) -> str:
        """The name in messages."""
        return f"{self.series.agent.label} on {self.series.env.label}"


class ExperimentPlanner:
    """Plans one benchmark. `steps` and `record_every` default to values for each env's id."""

    def __init__(
        self,
        inspector: CodeInspector,
        steps: int | None,
        record_every: int | None,
        metrics: dict[str, Metric],
        rank_by: str | None,
    ) -> None:
        self._inspector, self._steps, self._record_every = inspector, steps, record_every
        self._metrics, self._rank_by = metrics, rank_by
        self._metric_infos = {
            name: inspector.inspect_argument(metric, [metric]) for name, metric in metrics.items()
        }
        self._source_digest = compute_source_digest()

    def plan_env(self, config: EnvConfig, seeds: list[int]) -> PlannedExperiment:
        """Plan an env's reference policies. `plan_agent` builds on the result."""
        factory, info = config.factory, inspect_env(self._inspector, config.factory)
        if isinstance(factory.env, str):
            horizon = self._inspector.call_in_worker(get_registered_horizon, factory, info)
        else:
            horizon = get_registered_horizon(factory)
        steps = config.steps or self._steps or horizon
        if steps is None:
            raise ValueError(f"steps is required, since {config.env_id} has no max_episode_steps")
        is_long = (horizon or 0) > _LONG_EPISODE_STEPS
        default_record_every = math.ceil(steps / _LONG_EPISODE_ROWS) if is_long else 1
        record_every = min(steps, self._record_every or default_record_every)
        record = EnvRecord(
            key=info.key,
            data_digest=compute_digest(list(map(compute_file_digest, info.data_files))),
            id=config.env_id,
            name=config.name,
            label_params=_to_json_values(config.label_params),
            settings=_to_json_values(config.settings),
            swept_keys=config.swept_keys,
            steps=steps,
            wrappers=format_wrappers(factory.wrappers),
        )
        key = compute_digest(
            self._source_digest, info.located_key, record.data_digest, steps, record_every
        )
        series = Series(key, record, _REFERENCE_POLICIES, seeds, record_every, 0, self._rank_by)
        return PlannedExperiment(series, Experiment(factory, None, steps, record_every, {}), [info])

    def plan_agent(
        self,
        env: PlannedExperiment,
        config: AgentConfig,
        tuning: TuningRecord | None = None,
        trial_seeds: list[int] | None = None,
    ) -> PlannedExperiment:
        """Plan an agent in an env. With `trial_seeds`, plan a tuning trial with one row."""
        spec, info = config.spec, inspect_agent(self._inspector, config)
        record = AgentRecord(
            name=config.name,
            label_params=_to_json_values(config.label_params),
            params=_to_json_values(spec.params),
            swept_keys=config.swept_keys,
            reveal=str(spec.reveal),
            wrappers=serialize_wrappers(spec.wrappers),
            source=locate_source(spec.agent),
            tuning=tuning,
        )
        key = compute_digest(env.series.key, info.located_key, record.source, trial_seeds is None)
        series = dataclasses.replace(env.series, key=key, agent=record)
        experiment = dataclasses.replace(env.experiment, agent=spec)
        infos = [info, *env.code_infos]
        if trial_seeds is not None:
            series = dataclasses.replace(series, seeds=trial_seeds, record_every=experiment.steps)
            experiment = dataclasses.replace(experiment, record_every=experiment.steps)
            return PlannedExperiment(series, experiment, infos)
        experiment = dataclasses.replace(experiment, metrics=self._metrics)
        metric_keys = {
            name: metric_info.located_key for name, metric_info in self._metric_infos.items()
        }
        infos += self._metric_infos.values()
        return PlannedExperiment(series, experiment, infos, metric_keys, env)


def inspect_agent(inspector: CodeInspector, config: AgentConfig) -> CodeInfo:
    """Describe everything about an agent that determines its runs."""
    spec = config.spec
    argument = (spec.agent, sorted(spec.params.items()), spec.reveal, list(spec.wrappers))
    return inspector.inspect_argument(argument, [spec.agent, *list_wrapper_code(spec.wrappers)])


def inspect_env(inspector: CodeInspector, factory: EnvFactory) -> CodeInfo:
    """Describe everything about an env that determines its runs, except the horizon."""
    env, wrappers = factory.env, list(factory.wrappers)
    if isinstance(env, str):
        argument, code = (env, sorted(factory.keywords.items()), wrappers), [env]
    else:
        keywords = sorted((env.kwargs | factory.keywords).items())
        argument = (env.entry_point, keywords, env.additional_wrappers, wrappers)
        code = [env.entry_point, *(wrapper.entry_point for wrapper in env.additional_wrappers)]
    all_code = [*code, *factory.user_functions, *list_wrapper_code(wrappers)]
    info = inspector.inspect_argument(argument, all_code)
    return dataclasses.replace(info, data_files=tuple(factory.data_files))


def validate_labels_distinct(kind: str, labels: list[str]) -> None:
    """Raise if there are no `labels`, or if two are equal."""
    if not labels:
        raise ValueError(f"{kind} must not be empty, got {labels}")
    for label, count in Counter(labels).items():
        if count > 1:
            raise ValueError(
                f"{kind} must have distinct labels, got {label!r} {count} times; set name="
            )


def _to_json_values(values: Mapping[str, object]) -> dict[str, Any]:
    return {key: to_json_value(value) for key, value in values.items()}
