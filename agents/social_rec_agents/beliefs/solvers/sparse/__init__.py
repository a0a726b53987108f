"""An approximate posterior for few arrivals, whose step cost is independent of the user count."""

from social_rec_agents.beliefs.solvers.sparse.belief import (
    SparsePrecisionBelief,
    is_within_sparse_limit,
)
from social_rec_agents.beliefs.solvers.sparse.prior import SparsePrior
from social_rec_agents.beliefs.solvers.sparse.transient import estimate_mixing_steps

__all__ = [
    "SparsePrecisionBelief",
    "SparsePrior",
    "estimate_mixing_steps",
    "is_within_sparse_limit",
]
