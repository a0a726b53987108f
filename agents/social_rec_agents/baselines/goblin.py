"""GOB.Lin (Cesa-Bianchi, Gentile and Zappella, NIPS 2013)."""

import math
from typing import Unpack, override

from scipy import sparse

from social_rec_agents.baselines.fixed_prior import FixedPriorUCB
from social_rec_agents.baselines.graph_clusters import build_undirected_adjacency, make_graph_belief
from social_rec_agents.baselines.graph_precision import (
    compute_inverse_root,
    is_sparse_solver_cheaper,
    make_precision_belief,
)
from social_rec_agents.beliefs import Belief
from social_rec_agents.beliefs.model import BeliefModel
from social_rec_agents.beliefs.options import PriorOptions, expand_options
from social_rec_env.interfaces import Briefing
from social_rec_env.social.operator import Matrix
from social_rec_env.utils.arrays import Array

_EXPLORATION, _ARRIVAL_EXPLORATION = 1.5, 0.6


class GOBLin(FixedPriorUCB):
    """LinUCB on fixed profiles with prior precision (I + Laplacian) kron I.

    Two users are linked, with weight 1, if either follows the other. Where users arrive, the bonus
    grows as sqrt(ln(t + 1)), as in the paper, and a large simulated world uses the sparse solver.

    Args:
        briefing: The env's briefing, with the graph.
        clusters: Merge the users into this many graph clusters. Default: 200 on a replay env past
            the dense limit, and otherwise no merging.
        exploration: The bonus, in posterior standard deviations.
        shrinkage: Multiplies the prior's standard deviation.
        clicks: The click likelihood, "linear" or "probit".
        seed: Seeds the tie-breaking.
        **options: `prior_mean` and `prior_std`, which replace the briefing's prior.
    """

    default_shrinkage = 0.7

    @expand_options
    def __init__(
        self,
        briefing: Briefing,
        *,
        exploration: float | None = None,
        shrinkage: float | None = None,
        clicks: str | None = None,
        clusters: int | None = None,
        seed: int | None = None,
        **options: Unpack[PriorOptions],
    ) -> None:
        self.clusters = clusters
        self.default_exploration = _ARRIVAL_EXPLORATION if briefing.task.arrivals else _EXPLORATION
        super().__init__(
            briefing,
            exploration=exploration,
            shrinkage=shrinkage,
            clicks=clicks,
            seed=seed,
            **options,
        )

    @override
    def make_gaussian_belief(self, model: BeliefModel) -> Belief:
        links = build_undirected_adjacency(self.briefing, "GOB.Lin")
        precision = _build_precision(links)
        if self.clusters is None and is_sparse_solver_cheaper(self.briefing, model, precision):
            return make_precision_belief(model, precision, is_sparse=True)
        return make_graph_belief(
            self.briefing, model, links, _compute_prior_root, self.clusters, "GOB.Lin"
        )

    @override
    def compute_bonus_scale(self) -> float:
        growth = math.log(self.step + 2) if self.briefing.task.arrivals else 1.0
        return self.exploration * math.sqrt(growth)


def _build_precision(links: Matrix) -> Matrix:
    """Return I + Laplacian, which is sparse if `links` is."""
    return sparse.diags_array(1 + links.sum(axis=1), format="csr") - links


def _compute_prior_root(links: Array) -> Array:
    """Return (I + Laplacian)^(-1/2), which turns independent profiles into GOB.Lin's prior."""
    return compute_inverse_root(_build_precision(links))
