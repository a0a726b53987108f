"""The posterior by conjugate gradients, in memory that is linear in the number of users."""

from social_rec_agents.beliefs.solvers.matrix_free.belief import MatrixFreeBelief
from social_rec_agents.beliefs.solvers.matrix_free.conjugate_gradients import ConvergenceError

__all__ = ["ConvergenceError", "MatrixFreeBelief"]
