"""The built-in metrics that summarize the outcomes of an episode's steps so far."""

import abc
import math
from typing import override

import numpy as np

from social_rec_env.catalogs import FiniteCatalog
from social_rec_env.interfaces import Briefing, Outcome
from social_rec_env.interfaces.slates import find_repeats
from social_rec_env.utils.arrays import Array


class OutcomeMetric(abc.ABC):
    """Accumulates one episode's outcomes. `name` is the metric's name, for error messages."""

    def __init__(self, name: str, briefing: Briefing) -> None:
        self._slate_size = briefing.task.slate_size

    @abc.abstractmethod
    def add_outcome(self, outcome: Outcome) -> None:
        """Include one step."""

    @abc.abstractmethod
    def compute_value(self) -> float:
        """Return the metric of the steps so far, of which there is at least one."""

    def _select_impressions(self, outcome: Outcome, column: Array | None) -> Array:
        """Return the entries of a feedback `column` for the items shown, which excludes repeats."""
        assert column is not None
        if self._slate_size is None or (items := outcome.feedback.items) is None:
            return column
        is_repeat = find_repeats(items.reshape(-1, self._slate_size))
        return column if is_repeat is None else column[~is_repeat.ravel()]


class _ImpressionCountMetric(OutcomeMetric):
    """Counts how often each item of a finite catalog has been shown."""

    def __init__(self, name: str, briefing: Briefing) -> None:
        super().__init__(name, briefing)
        if not isinstance(catalog := briefing.catalog, FiniteCatalog):
            raise ValueError(
                f"metric {name!r} requires a finite catalog, got {type(catalog).__name__}"
            )
        self._counts = np.zeros(catalog.n_items)

    @override
    def add_outcome(self, outcome: Outcome) -> None:
        np.add.at(self._counts, self._select_impressions(outcome, outcome.feedback.items), 1.0)


class Coverage(_ImpressionCountMetric):
    """The fraction of the catalog that has been shown."""

    @override
    def compute_value(self) -> float:
        return int(np.count_nonzero(self._counts)) / len(self._counts)


class ExposureGini(_ImpressionCountMetric):
    """The Gini coefficient of the M items' impressions: 0 if equal, 1 - 1 / M if one has all."""

    @override
    def compute_value(self) -> float:
        counts, item_count = np.sort(self._counts), len(self._counts)
        weights = np.arange(1 - item_count, item_count, 2)
        return float(weights @ counts / (item_count * counts.sum()))


class ClickThroughRate(OutcomeMetric):
    """Clicks divided by impressions, whether or not those were examined."""

    def __init__(self, name: str, briefing: Briefing) -> None:
        super().__init__(name, briefing)
        if (feedback := briefing.task.feedback) != "click":
            raise ValueError(f"metric {name!r} requires feedback='click', got {feedback=}")
        self._click_count, self._impression_count = 0.0, 0

    @override
    def add_outcome(self, outcome: Outcome) -> None:
        self._click_count += outcome.reward
        self._impression_count += len(self._select_impressions(outcome, outcome.feedback.values))

    @override
    def compute_value(self) -> float:
        return self._click_count / self._impression_count


class NDCG(OutcomeMetric):
    """The mean over slates of the discounted cumulative gain, divided by the best on offer.

    An item's gain is its expected response if examined, or 0 if that is negative. Rank r has the
    discount 1 / log2(1 + r). An offer without a positive gain is skipped.
    """

    def __init__(self, name: str, briefing: Briefing) -> None:
        super().__init__(name, briefing)
        self._discounts = 1 / np.log2(2 + np.arange(self._slate_size or 1))
        self._ratio_sum, self._slate_count = 0.0, 0

    @override
    def add_outcome(self, outcome: Outcome) -> None:
        gains, best_gains = np.maximum(outcome.get_item_responses(), 0) @ self._discounts
        is_defined = best_gains > 0
        self._ratio_sum += float(np.minimum(gains[is_defined] / best_gains[is_defined], 1).sum())
        self._slate_count += int(np.count_nonzero(is_defined))

    @override
    def compute_value(self) -> float:
        return self._ratio_sum / self._slate_count if self._slate_count else math.nan


OUTCOME_METRICS: dict[str, type[OutcomeMetric]] = {
    "coverage": Coverage,
    "click_through_rate": ClickThroughRate,
    "ndcg": NDCG,
    "exposure_gini": ExposureGini,
}
