"""The feedback of an episode, stored so that it can be replayed into a new belief."""

import math
from typing import override

import numpy as np

from social_rec_agents.beliefs.belief import Belief, BeliefWrapper
from social_rec_env.catalogs import Catalog, FiniteCatalog
from social_rec_env.interfaces import Feedback
from social_rec_env.utils.arrays import Array

_NO_VECTORS = np.zeros((0, 0))


class History:
    """Batches of feedback with their steps. Items of a finite catalog are stored as indices.

    Attributes:
        step: The step to which the next batch is assigned.
        n_ratings: The number of rows added so far.
    """

    def __init__(self, catalog: Catalog) -> None:
        self._item_vectors = catalog.items if isinstance(catalog, FiniteCatalog) else None
        self._batches: list[tuple[int, Feedback]] = []
        self._events: list[tuple[int, Feedback | float]] = []  # The batches and drift fractions.
        self.step = self.n_ratings = 0

    def add(self, feedback: Feedback) -> None:
        """Store a copy of `feedback` as a batch of the current step."""
        users, noise_std = feedback.users, feedback.noise_std
        items = None if self._item_vectors is None else feedback.items
        previous_users = self._batches[-1][1].users if self._batches else users[:0]
        has_same_users = len(users) > 1 and np.array_equal(users, previous_users)
        batch = Feedback(
            users=previous_users if has_same_users else users.copy(),
            vectors=feedback.vectors.copy() if items is None else _NO_VECTORS,
            values=feedback.values.copy(),
            items=None if items is None else items.astype(np.int32),
            noise_std=None if noise_std is None else noise_std.copy(),
        )
        self._batches.append((self.step, batch))
        self._events.append(self._batches[-1])
        self.n_ratings += len(users)

    def add_drift(self, fraction: float) -> None:
        """Store the argument of an `apply_drift` call of the current step."""
        self._events.append((self.step, fraction))

    def clear(self) -> None:
        """Release the stored feedback."""
        self._batches.clear()
        self._events.clear()

    def replay(self, belief: Belief, end_step: int, event_count: int | None = None) -> Belief:
        """Condition a new belief on the stored feedback.

        Args:
            belief: A belief at step 0.
            end_step: The step to advance it to.
            event_count: The number of leading batches and drifts to replay, or None for all.

        Returns:
            `belief`, updated in place.
        """
        step = 0
        for event_step, event in [*self._events[:event_count], (end_step, None)]:
            for _ in range(event_step - step):
                belief.advance()
            step = event_step
            if isinstance(event, Feedback):
                belief.condition(event._replace(vectors=self._get_vectors(event)))
            elif event is not None:
                belief.apply_drift(event)
        return belief

    def compute_drift_times(self, steps: Array) -> Array:
        """Return a time T for each of `steps`, such that profiles correlate as exp(-|T - T'|).

        Drift is detected late, so the steps before the first are given the typical later rate.
        Otherwise a model with a random walk of its own would be preferred for explaining them.
        """
        increments = np.zeros(self.step + 1)
        for step, event in self._events:
            if not isinstance(event, Feedback):
                increments[step] -= math.log1p(-event) / 2
        if len(drift_steps := np.flatnonzero(increments)):
            frequency = len(drift_steps) / (len(increments) - drift_steps[0])
            increments[1 : drift_steps[0]] = frequency * np.median(increments[drift_steps])
        return increments.cumsum()[steps]

    def collect_users(self) -> Array:
        """Return the user of every row, in chronological order."""
        return np.concatenate([batch.users for _, batch in self._batches], dtype=np.int32)

    def collect_rows(self, indices: Array) -> tuple[Array, Feedback]:
        """Gather rows from all batches.

        Args:
            indices: (k,) row indices, in the numbering of `collect_users`.

        Returns:
            The (k,) steps and the k rows. `noise_std` is NaN for rows that had none.
        """
        batch_ends = np.cumsum([len(batch.users) for _, batch in self._batches])
        batch_indices = np.searchsorted(batch_ends, indices, side="right")
        steps, users = np.zeros((2, len(indices)), np.intp)
        values, noise_std = np.full((2, len(indices)), np.nan)
        n_features = self._get_vectors(self._batches[0][1], slice(0)).shape[1]
        vectors = np.zeros((len(indices), n_features))
        for batch_index in np.unique(batch_indices).tolist():
            output_rows = np.flatnonzero(batch_indices == batch_index)
            steps[output_rows], batch = self._batches[batch_index]
            batch_rows = indices[output_rows] - batch_ends[batch_index]  # Negative indices.
            users[output_rows] = batch.users[batch_rows]
            values[output_rows] = batch.values[batch_rows]
            vectors[output_rows] = self._get_vectors(batch, batch_rows)
            if batch.noise_std is not None:
                noise_std[output_rows] = batch.noise_std[batch_rows]
        return steps, Feedback(users=users, vectors=vectors, values=values, noise_std=noise_std)

    def collect_recommended_vectors(self, n_users: int) -> dict[int, Array]:
        """Return the (n, d) items V(t) of each step with feedback, with zeros for absent users."""
        vectors_by_step: dict[int, Array] = {}
        for step, batch in self._batches:
            vectors = self._get_vectors(batch)
            if step not in vectors_by_step:
                vectors_by_step[step] = np.zeros((n_users, vectors.shape[1]))
            vectors_by_step[step][batch.users] = vectors
        return vectors_by_step

    def _get_vectors(self, batch: Feedback, rows: Array | slice = slice(None)) -> Array:
        if self._item_vectors is None or batch.items is None:
            return batch.vectors[rows]
        return self._item_vectors.take(batch.items[rows], 0)


class HistoryRecorder(BeliefWrapper):
    """The only writer of a `History`. It records while the wrapped belief `needs_history`."""

    def __init__(self, belief: Belief, history: History) -> None:
        super().__init__(belief)
        self._history, self._is_recording = history, True

    @override
    def condition(self, feedback: Feedback) -> None:
        self.current.condition(feedback)
        if self._is_recording:
            self._history.add(feedback)

    @override
    def apply_drift(self, fraction: float) -> None:
        self.current.apply_drift(fraction)
        if self._is_recording:
            self._history.add_drift(fraction)

    @override
    def advance(self) -> None:
        self._history.step += 1
        self.current.advance()
        if self._is_recording and not self.current.needs_history:
            self._is_recording = False
            self._history.clear()

    @override
    def __repr__(self) -> str:
        return repr(self.current)


def record_history(belief: Belief, history: History) -> Belief:
    """Return `belief`, wrapped in a `HistoryRecorder` if it reads `history`."""
    return HistoryRecorder(belief, history) if belief.needs_history else belief
