"""CoLin (Wu, Wang, Gu and Wang, SIGIR 2016)."""

from typing import Unpack, override

import numpy as np
from scipy import sparse

from social_rec_agents.baselines.fixed_prior import FixedPriorUCB
from social_rec_agents.baselines.graph_clusters import make_graph_belief, require_influence
from social_rec_agents.beliefs import Belief
from social_rec_agents.beliefs.factory import make_network_belief, make_solver_config
from social_rec_agents.beliefs.model import INITIAL_ALPHA, BeliefModel
from social_rec_agents.beliefs.options import BeliefOptions, expand_options
from social_rec_agents.beliefs.solvers.registry import validate_solver_name
from social_rec_env.interfaces import Briefing
from social_rec_env.social.dynamics import Dynamics
from social_rec_env.utils.arrays import Array
from social_rec_env.utils.validation import validate_choice


class CoLin(FixedPriorUCB):
    """LinUCB on a fixed mix W of everyone's profiles.

    Args:
        briefing: The env's briefing, with the graph.
        mixing: "neighbours" is the paper's W, in which a user weighs itself and those that it
            follows. "steady" is our model's steady state, with alpha as revealed or learned. The
            default is "neighbours" where users arrive and alpha is not revealed.
        clusters: With "neighbours", merge the users into this many graph clusters. Default: 200 if
            users arrive in a world past the dense limit, and otherwise no merging.
        exploration: The bonus, in posterior standard deviations.
        shrinkage: Multiplies the prior's standard deviation.
        clicks: The click likelihood, "linear" or "probit".
        seed: Seeds the tie-breaking.
        **options: `prior_mean` and `prior_std`, and with "steady" `solver` and `tolerance`.
    """

    default_exploration, default_shrinkage = 2.0, 1.0
    options_type = BeliefOptions

    @expand_options
    def __init__(
        self,
        briefing: Briefing,
        *,
        exploration: float | None = None,
        shrinkage: float | None = None,
        clicks: str | None = None,
        mixing: str | None = None,
        clusters: int | None = None,
        seed: int | None = None,
        **options: Unpack[BeliefOptions],
    ) -> None:
        super().__init__(
            briefing,
            exploration=exploration,
            shrinkage=shrinkage,
            clicks=clicks,
            seed=seed,
            **options,
        )
        is_clustered = clusters is not None
        uses_published_mixing = is_clustered or (briefing.task.arrivals and briefing.alpha is None)
        mixing = mixing or ("neighbours" if uses_published_mixing else "steady")
        self.mixing = validate_choice("mixing", mixing, ("neighbours", "steady"))
        if is_clustered and mixing == "steady":
            raise ValueError(f"{clusters=} requires mixing='neighbours', got {mixing=}")
        solver = validate_solver_name(self.belief_options["solver"])
        if mixing == "neighbours" and solver not in ("auto", "dense", "dense64"):
            raise ValueError(f"{solver=} requires mixing='steady', got {mixing=}")
        self.clusters = clusters

    @override
    def make_gaussian_belief(self, model: BeliefModel) -> Belief:
        if self.mixing == "neighbours":
            return make_collaborative_belief(self.briefing, model, self.clusters, "CoLin")
        influence, alpha = require_influence(self.briefing, "CoLin"), self.briefing.alpha
        if alpha is not None and np.min(alpha) == 0:
            raise ValueError(
                f"CoLin requires alpha > 0 for a steady state, got alpha={np.min(alpha):g}"
            )
        steady = Dynamics(influence, INITIAL_ALPHA if alpha is None else alpha, "steady")
        config = make_solver_config(model, self.belief_options, variances=True, rng=self.rng)
        return make_network_belief(
            model.replace(dynamics=steady), config, is_alpha_known=alpha is not None
        )


def make_collaborative_belief(
    briefing: Briefing, model: BeliefModel, n_clusters: int | None, agent_name: str
) -> Belief:
    """Return the dense belief whose profiles are the paper's W times independent ones."""
    links = sparse.csr_array(require_influence(briefing, agent_name).weights)
    return make_graph_belief(briefing, model, links, _compute_mixing, n_clusters, agent_name)


def _compute_mixing(links: Array) -> Array:
    """Return W: the link weights c, with the self-weight sum c^2 / sum c, in rows that sum to 1.

    That self-weight minimizes the sum of a row's squared entries.
    """
    weights = links.copy()
    np.fill_diagonal(weights, 0)
    row_sums = weights.sum(axis=1, keepdims=True)
    weights /= np.where(row_sums > 0, row_sums, 1)
    np.fill_diagonal(weights, np.where(row_sums[:, 0] > 0, np.vecdot(weights, weights), 1))
    return weights / weights.sum(axis=1, keepdims=True)
