"""A belief whose model is selected by marginal likelihood."""

from collections.abc import Sequence
from typing import override

from social_rec_agents.beliefs.belief import BeliefWrapper
from social_rec_agents.beliefs.calibration import CalibrationTest
from social_rec_agents.beliefs.empirical_bayes.evidence import MAX_RATINGS_PER_USER, Evidence
from social_rec_agents.beliefs.empirical_bayes.family import Family, FamilyFit
from social_rec_agents.beliefs.history import History
from social_rec_agents.beliefs.model import BeliefModel

_MIN_RATING_COUNT = 8

# Each model change costs a history replay, so it requires a minimum gain, in nats: to update
# estimated parameters, and to switch to another family or away from the briefed model.
_MIN_GAIN_TO_UPDATE, _MIN_GAIN_TO_SWITCH = 1.0, 4.0

# Fitting stops once horizon / step is below this: too few steps remain to amortize a replay.
_MIN_HORIZON_RATIO = 1.6

# A briefed model that is retained for this many fits is then refitted less often.
_BACKOFF_FIT_COUNT, _BACKOFF_REFIT_FACTOR = 5, 3.0


class EmpiricalBayesBelief(BeliefWrapper):
    """The posterior under the most probable model among several families.

    The families are refitted on a geometric schedule in the number of ratings, until the evidence
    is complete, so the amortized cost of a step is bounded. If another model is sufficiently more
    probable, the history is replayed into its belief.

    Args:
        model: The model from which the families were built.
        families: The candidates. The initial model is the prior mode of the first.
        history: The episode's feedback, which a `HistoryRecorder` around this belief writes.
        is_briefed: Whether the briefing fully specifies the initial model.
        calibration: A test of this belief's predictions. A briefed model that passes is not fitted.

    Attributes:
        family: The selected family.
        parameters: The log parameters of the selected model in that family.
    """

    def __init__(
        self,
        model: BeliefModel,
        families: Sequence[Family],
        history: History,
        *,
        is_briefed: bool = False,
        calibration: CalibrationTest | None = None,
    ) -> None:
        self.family, self.parameters = families[0], families[0].prior_mode
        super().__init__(self.family.build_belief(self.parameters, None))
        self._model, self._families, self._is_briefed = model, families, is_briefed
        self._warm_starts = [family.prior_mode for family in families]
        self._history, self._is_fitting = history, True
        self._fit_count, self._calibration = 0, calibration
        self._refit_rating_count: float = max(_MIN_RATING_COUNT, self.n_users)

    @property
    @override
    def needs_history(self) -> bool:
        return self._is_fitting or self.current.needs_history

    @override
    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.current!r}, family={type(self.family).__name__})"

    @override
    def advance(self) -> None:
        history = self._history
        is_fit_due = self._is_fitting and history.n_ratings >= self._refit_rating_count
        if is_fit_due and self._select_model():
            self.current = history.replay(self.current, history.step)
        else:
            self.current.advance()

    def _select_model(self) -> bool:
        """Return whether refitting the families replaced `current` with a belief at step 0."""
        history, horizon = self._history, self._model.horizon
        self._fit_count += 1
        self._refit_rating_count = self._families[0].refit_factor * history.n_ratings
        if horizon and history.step <= horizon < _MIN_HORIZON_RATIO * history.step:
            # A warm start may continue past the horizon, and few arrivals cost little to record.
            self._is_fitting = self._model.n_rows < self.n_users
            return False
        if self._is_briefed and self._calibration and self._calibration.has_passed:
            # As `Evidence.is_complete` would be, for users of average activity.
            self._is_fitting = history.n_ratings < MAX_RATINGS_PER_USER * self.n_users
            return False
        evidence = Evidence(history, self._model)
        if evidence.is_complete:
            self._is_fitting = False
        warm_starts = zip(self._families, self._warm_starts, strict=True)
        fits = {family: family.fit(start, evidence) for family, start in warm_starts}
        self._warm_starts = [fit.parameters for fit in fits.values()]
        family = max(fits, key=lambda candidate: fits[candidate].log_evidence)
        if fits[family].log_evidence < fits[self.family].log_evidence + _MIN_GAIN_TO_SWITCH:
            family = self.family
            gain = family.compute_gain(fits[family], self.parameters, evidence)
            if gain < self._get_min_gain(fits[family]):
                if self._is_briefed and self._fit_count >= _BACKOFF_FIT_COUNT:
                    self._refit_rating_count = _BACKOFF_REFIT_FACTOR * history.n_ratings
                return False
        self.family, self.parameters, self._is_briefed = family, fits[family].parameters, False
        del self.current  # In a large world, two beliefs may not fit in memory.
        self.current = family.build_belief(self.parameters, evidence)
        return True

    def _get_min_gain(self, fit: FamilyFit) -> float:
        # Repeated fits of three parameters usually gain 1 nat by chance, even if the briefing is
        # correct. A briefing that understates the signal is rejected at that gain nonetheless: it
        # shrinks the estimates and the exploration, which costs more than a false rejection.
        if self._is_briefed and not self.family.has_larger_signal(fit.parameters):
            return _MIN_GAIN_TO_SWITCH
        return _MIN_GAIN_TO_UPDATE
