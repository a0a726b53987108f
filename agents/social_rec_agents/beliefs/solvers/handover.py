"""Replacing one solver by another during an episode."""

from collections.abc import Callable
from typing import override

from social_rec_agents.beliefs.belief import Belief, BeliefWrapper
from social_rec_agents.beliefs.history import History
from social_rec_env.interfaces import Feedback


class ReplaceableBelief(BeliefWrapper):
    """A wrapper that can replay what it has been given into a new belief, and continue with that.

    Args:
        current: The initial belief, at step 0.
        history: The episode's feedback, which the caller must record.
    """

    def __init__(self, current: Belief, history: History) -> None:
        super().__init__(current)
        self._history = history
        # This belief's position in the history, which is ahead of it during a replay.
        self._step = self._event_count = 0

    @override
    def condition(self, feedback: Feedback) -> None:
        self.current.condition(feedback)
        self._event_count += 1

    @override
    def apply_drift(self, fraction: float) -> None:
        self.current.apply_drift(fraction)
        self._event_count += 1

    @override
    def advance(self) -> None:
        self.current.advance()
        self._step += 1

    def _replace_solver(self, belief: Belief) -> None:
        self.current = self._history.replay(belief, self._step, self._event_count)


class HandoverBelief(ReplaceableBelief):
    """Use one belief before a fixed step, and another from that step on.

    Args:
        current: The initial belief, at step 0.
        history: The episode's feedback, which the caller must record.
        handover_step: The first step of the successor.
        build_successor: Returns the successor at step 0.
    """

    def __init__(
        self,
        current: Belief,
        history: History,
        handover_step: int,
        build_successor: Callable[[], Belief],
    ) -> None:
        super().__init__(current, history)
        self._handover_step, self._build_successor = handover_step, build_successor

    @property
    @override
    def needs_history(self) -> bool:
        return self._step < self._handover_step or self.current.needs_history

    @override
    def advance(self) -> None:
        super().advance()
        if self._step == self._handover_step:
            self._replace_solver(self._build_successor())
