"""Recommendation influence (`pull`) on any task: which users it moves in a step, and to where."""

import numpy as np

from social_rec_env.interfaces.records import UNEXAMINED, Feedback
from social_rec_env.interfaces.task import Task
from social_rec_env.utils.arrays import Array


def has_uniform_pull(task: Task) -> bool:
    """Return whether `pull` applies to every user at every step, with one item each."""
    return task.arrivals is None and task.feedback == "rating" and task.slate_size is None


def compute_consumed_items(feedback: Feedback, feedback_kind: str) -> tuple[Array, Array]:
    """Find the users to whom `pull` applies in a step: those who rated or clicked an item.

    Args:
        feedback: One env's rows of the step. A user may have several.
        feedback_kind: "rating" or "click".

    Returns:
        The (m,) distinct users, and the (m, d) mean of the items that each rated or clicked.
    """
    users, vectors = feedback.users, feedback.vectors
    if feedback_kind == "click":
        is_clicked = feedback.values > 0
        users, vectors = users[is_clicked], vectors[is_clicked]
    elif feedback.positions is not None:
        is_rated = feedback.positions != UNEXAMINED
        users, vectors = users[is_rated], vectors[is_rated]
    if (users[1:] > users[:-1]).all():
        return users, vectors
    order = np.argsort(users, kind="stable")
    distinct_users, starts, counts = np.unique(users[order], return_index=True, return_counts=True)
    return distinct_users, np.add.reduceat(vectors[order], starts) / counts[:, None]
