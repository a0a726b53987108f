"""The solvers, which compute or approximate one Gaussian posterior with different algorithms.

To add a solver:

1. Subclass `GaussianBelief` in a new module or subpackage here. Implement its abstract methods:
   `mean`, `covariances`, `covariance_times`, `sample` and `_condition_on_rows(rows, feedback)`. If
   `supports` accepts non-stationary models, also override `_advance_state()`, which moves from
   A(t) to A(t + 1). The subclass infers the (n, d) unknowns z, whose prior is N(0, I);
   `WhitenedRows` defines the observations. Its results are in the units of U(t):
   `self._compute_profiles(mixed, users)` converts those users' rows of A(t) z, and a covariance is
   scaled by the (d,) `self._prior_std` on both sides. To serve `auto`, which tracks change, also
   implement `apply_drift(fraction)`. `dense/stationary_covariance.py` is a complete example.
2. Put its cost coefficients in `costs.py`, whose docstring defines the unit.
3. Add a `Solver` to `SOLVERS` in `registry.py`. `make_belief(solver=)` and the agents' `solver=`
   then accept its name, and "auto" selects it where it is supported and has the lowest cost.
4. Test it against the reference posterior, in `tests/agents/beliefs/test_rows.py`.

Code outside this package can register a solver at import time:

    from social_rec_agents.beliefs.solvers import SOLVERS, Solver
    from social_rec_agents.beliefs.solvers.dense.covariance_root import CovarianceRootBelief

    SOLVERS["custom"] = Solver(
        supports=lambda model: model.shape[0] <= 10,
        estimate_cost=lambda model, config: 1.0 * model.n_rows,
        build=lambda model, config: CovarianceRootBelief(model),
    )

`repr(agent.belief)` shows the active solver.
"""

from social_rec_agents.beliefs.gaussian import GaussianBelief, WhitenedRows
from social_rec_agents.beliefs.model import BeliefModel
from social_rec_agents.beliefs.solvers.config import SolverConfig
from social_rec_agents.beliefs.solvers.registry import SOLVERS, Solver

__all__ = ["SOLVERS", "BeliefModel", "GaussianBelief", "Solver", "SolverConfig", "WhitenedRows"]
