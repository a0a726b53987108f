"""FactorUCB (Wang, Wu and Wang, AAAI 2017)."""

from typing import ClassVar, override

import numpy as np

from social_rec_agents.base import SearchSpace
from social_rec_agents.baselines.colin import make_collaborative_belief
from social_rec_agents.baselines.item_scoring import ItemScoringAgent
from social_rec_agents.baselines.ridge import (
    MIN_PENALTY,
    add_ridge,
    compute_outer_products,
    resolve_exploration,
)
from social_rec_agents.beliefs.model import BeliefModel
from social_rec_agents.feedback_rows import require_items, scale_by_examination
from social_rec_env.catalogs import FiniteCatalog
from social_rec_env.interfaces import Briefing, Feedback
from social_rec_env.utils.arrays import Array
from social_rec_env.utils.validation import validate_array_size, validate_integer, validate_number

_ITEM_EXPLORATION_RATIO = 0.5  # The ratio of the two defaults in the authors' code.


class FactorUCB(ItemScoringAgent):
    """CoLin on item vectors that are extended by learned latent factors.

    Item a has the vector z_a = (x_a, v_a), and user u the profile p_u = (p_u^x, p_u^v), which
    mixes everyone's parameters by CoLin's matrix W. With S_u the covariance of p_u, the score is

        z_a' p_u + `exploration` sqrt(z_a' S_u z_a) + `item_exploration` sqrt(p_u^v' C_a^-1 p_u^v).

    A response r first updates the ridge regression of the profiles on z_a. It then updates the
    ridge regression of v_a, whose Gram matrix is C_a, with input p_u^v and target r - x_a' p_u^x.

    Args:
        briefing: The env's briefing, with the graph and a finite catalog.
        exploration: The paper's alpha^u. Default: 1 for ratings, 0.3 for clicks.
        item_exploration: The paper's alpha^a. Default: half of `exploration`.
        ridge: The L2 penalty of the users' parameters.
        item_ridge: The L2 penalty of the latent factors.
        latent_features: The dimension of v_a.
        latent_scale: Until an item's first response, its factors are uniform on [0, this).
        clusters: Merge the users into this many graph clusters. Default: as for `CoLin`.
        seed: Seeds the initial factors and the tie-breaking.
    """

    search_space: ClassVar[SearchSpace] = {
        "exploration": (0.003, 10.0),
        "ridge": (0.01, 100.0),
        "item_ridge": (0.01, 100.0),
        "latent_scale": (0.03, 3.0),
    }

    def __init__(
        self,
        briefing: Briefing,
        *,
        exploration: float | None = None,
        item_exploration: float | None = None,
        ridge: float = 1.0,
        item_ridge: float = 1.0,
        latent_features: int = 5,
        latent_scale: float = 1.0,
        clusters: int | None = None,
        seed: int | None = None,
    ) -> None:
        self.latent_features = validate_integer("latent_features", latent_features)
        dimension = briefing.n_features + self.latent_features
        super().__init__(briefing, elements_per_item=dimension + latent_features**2, seed=seed)
        validate_array_size(
            "FactorUCB's item statistics", len(self.item_vectors) * latent_features**2
        )
        self.exploration = resolve_exploration(briefing, exploration)
        if item_exploration is None:
            item_exploration = _ITEM_EXPLORATION_RATIO * self.exploration
        self.item_exploration = validate_number("item_exploration", item_exploration)
        self.ridge = validate_number("ridge", ridge, MIN_PENALTY)
        self.item_ridge = validate_number("item_ridge", item_ridge, MIN_PENALTY)
        self.latent_scale = validate_number("latent_scale", latent_scale)
        self.clusters = clusters

    @override
    def reset(self) -> None:
        super().reset()
        item_count, rank = len(self.item_vectors), self.latent_features
        factors = self.latent_scale * self.rng.random((item_count, rank))
        self._extended_vectors = np.hstack([self.item_vectors, factors])
        self._item_grams = np.zeros((item_count, rank, rank))
        self._item_inverses = np.tile(np.eye(rank) / self.item_ridge, (item_count, 1, 1))
        self._item_moments = np.zeros((item_count, rank))
        # With unit noise, this prior's posterior mean is the ridge estimate.
        dimension = self._extended_vectors.shape[1]
        model = BeliefModel.from_briefing(self.briefing, 0.0, 1.0).replace(
            catalog=FiniteCatalog(self._extended_vectors.copy()),
            prior_mean=np.zeros((self.briefing.n_users, dimension)),
            prior_std=np.full(dimension, self.ridge**-0.5),
            noise_std=1.0,
            dynamics=None,
            sampled=False,
        )
        self._profiles = make_collaborative_belief(self.briefing, model, self.clusters, "FactorUCB")

    @override
    def compute_scores(self, users: Array, items: Array) -> Array:
        vectors, profiles = self._extended_vectors.take(items, 0), self._profiles.mean(users)
        latent_profiles = profiles[:, None, self.briefing.n_features :]
        user_variances = np.vecdot(vectors @ self._profiles.covariances(users), vectors)
        item_products = np.matvec(self._item_inverses.take(items, 0), latent_profiles)
        item_variances = np.vecdot(item_products, latent_profiles)
        # Rounding can leave a variance slightly below 0.
        return (
            np.matvec(vectors, profiles)
            + self.exploration * np.sqrt(np.abs(user_variances))
            + self.item_exploration * np.sqrt(np.abs(item_variances))
        )

    @override
    def learn_feedback(self, feedback: Feedback) -> None:
        items, d = require_items(feedback, "FactorUCB"), self.briefing.n_features
        task, vectors = self.briefing.task, self._extended_vectors[items]
        extended_rows = feedback._replace(vectors=vectors, items=None, noise_std=None)
        self._profiles.condition(scale_by_examination(extended_rows, task))
        profiles = self._profiles.mean(feedback.users)
        if (probabilities := task.get_examination_probabilities(feedback)) is not None:
            profiles = probabilities[:, None] * profiles
        residuals = feedback.values - np.vecdot(profiles[:, :d], feedback.vectors)
        np.add.at(self._item_grams, items, compute_outer_products(profiles[:, d:]))
        np.add.at(self._item_moments, items, residuals[:, None] * profiles[:, d:])
        inverses = np.linalg.inv(add_ridge(self._item_grams[items], self.item_ridge))
        self._item_inverses[items] = inverses
        self._extended_vectors[items, d:] = np.matvec(inverses, self._item_moments[items])

    @property
    def estimate(self) -> Array:
        """The (n, d) part of the estimated profiles that multiplies the observed features."""
        return self._profiles.mean()[:, : self.briefing.n_features]
