"""Observation wrappers for deep RL. Each step serves k users, with c candidates of d features."""

from typing import override

import gymnasium as gym
import numpy as np

from social_rec_env.catalogs import FiniteCatalog
from social_rec_env.envs.briefings import get_horizon, iterate_wrappers
from social_rec_env.envs.simulated import unwrap_simulated_env
from social_rec_env.envs.wrappers.feature_wrapper import FeatureExtractor, FeatureWrapper
from social_rec_env.interfaces import Feedback
from social_rec_env.interfaces.env import GymEnv
from social_rec_env.interfaces.records import UNEXAMINED
from social_rec_env.simulation.rating_functions import RatingFunction
from social_rec_env.utils.arrays import Array
from social_rec_env.utils.validation import validate_array_size, validate_number

_MIN_RIDGE = 1e-8


class _LastActionAndTimeExtractor(FeatureExtractor):
    def __init__(self, env: GymEnv) -> None:
        super().__init__(env)
        self._horizon = get_horizon(env) or 1
        self._last_items = np.zeros((*self.slate_shape, self.n_features))
        self.sizes = {"last_items": self._last_items[0].size, "time": 1}

    @override
    def update_state(self, feedback: Feedback) -> None:
        self._last_items[:] = feedback.vectors.reshape(self._last_items.shape)

    @override
    def reset_state(self, mask: Array) -> None:
        self._last_items[mask] = 0

    @override
    def compute_features(self) -> dict[str, Array]:
        time = np.asarray(self.base_env.elapsed_steps / self._horizon)
        return {"last_items": self._last_items, "time": time}


class LastActionAndTime(FeatureWrapper):
    """Append the last step's item vectors and the elapsed fraction of the episode.

    The features are `last_items` (k * d,), without which a policy cannot interpret the ratings,
    and `time` (1,). Without a time limit, `time` is the number of elapsed steps. With slates of K
    items, `last_items` has k * K * d entries.

    Args:
        env: A single, replay or native vector env.

    Raises:
        ValueError: `env` is not supported.
    """

    extractor_class = _LastActionAndTimeExtractor


class _CandidateFeaturesExtractor(FeatureExtractor):
    def __init__(self, env: GymEnv) -> None:
        super().__init__(env)
        candidate_count = self.base_env.task.candidates
        if candidate_count is None:
            raise ValueError(
                "CandidateFeatures requires an integer candidates, got candidates=None"
            )
        size = self.served_count * candidate_count * self.n_features
        validate_array_size("the candidates' features", self.num_envs * size)
        self.sizes = {"candidate_features": size}

    @override
    def compute_features(self) -> dict[str, Array]:
        candidates = self.base_env.request.candidates
        assert isinstance(self.catalog, FiniteCatalog) and candidates is not None
        return {"candidate_features": self.catalog.items.take(candidates, 0)}


class CandidateFeatures(FeatureWrapper):
    """Append the vectors of the next step's candidates, as `candidate_features` (k * c * d,).

    The item indices remain under `candidates`. `gymnasium.wrappers.FilterObservation` removes them.

    Args:
        env: A single, replay or native vector env.

    Raises:
        ValueError: `env` is not supported, or has no candidates.
    """

    extractor_class = _CandidateFeaturesExtractor


class _ProfileExtractor(FeatureExtractor):
    """Extracts a profile for each user of the next request, and its ratings of the candidates."""

    feature_name: str

    def __init__(self, env: GymEnv) -> None:
        super().__init__(env)
        self.rating_function = RatingFunction(self.catalog)
        self.sizes = {self.feature_name: self.served_count * self.n_features}
        if candidate_count := self.base_env.task.candidates:
            self.sizes[f"{self.feature_name}_ratings"] = self.served_count * candidate_count

    def _compute_request_features(self, profiles: Array) -> dict[str, Array]:
        """Return the features, given the (num_envs, n, d) profiles of all users."""
        request = self.base_env.request
        if self.base_env.task.arrivals is not None:
            profiles = profiles[self.env_index_column, request.users]
        if request.candidates is None:
            return {self.feature_name: profiles}
        candidates = request.candidates.reshape(*profiles.shape[:2], -1)
        ratings = self.rating_function.compute_offer_ratings(profiles, candidates)
        return {self.feature_name: profiles, f"{self.feature_name}_ratings": ratings}


class _TrueProfilesExtractor(_ProfileExtractor):
    feature_name = "true_profiles"

    def __init__(self, env: GymEnv) -> None:
        super().__init__(env)
        self._simulated_env = unwrap_simulated_env(env, "TrueProfiles")
        self.rating_function = self._simulated_env.model_config.rating_function

    @override
    def compute_features(self) -> dict[str, Array]:
        profiles = self._simulated_env.profiles.reshape(self.num_envs, self.n_users, -1)
        return self._compute_request_features(profiles)


class TrueProfiles(FeatureWrapper):
    """Append the hidden profiles U(t) of the next step's users, for an oracle upper bound.

    The features are `true_profiles` (k * d,) and, with candidates, their mean ratings
    `true_profiles_ratings` (k * c,), under the env's `rating_function`.

    Args:
        env: A single or native vector env.

    Raises:
        ValueError: `env` is not supported, or has no profiles.
    """

    extractor_class = _TrueProfilesExtractor
    reveals_hidden_state = True


class _RidgeEstimateExtractor(_ProfileExtractor):
    feature_name = "estimates"

    def __init__(self, env: GymEnv, ridge: float = 1.0) -> None:
        super().__init__(env)
        for wrapper in iterate_wrappers(env):
            if isinstance(wrapper, gym.ObservationWrapper | gym.vector.VectorObservationWrapper):
                raise ValueError(
                    "RidgeEstimate uses the untransformed ratings, so env must have no observation "
                    f"wrapper, got {type(wrapper).__name__}; put RidgeEstimate inside that wrapper"
                )
        shape, d = (self.num_envs, self.n_users, self.n_features), self.n_features
        validate_array_size("the ridge estimates' matrices", self.num_envs * self.n_users * d * d)
        self._initial_inverse_gram = np.eye(d) / validate_number("ridge", ridge, _MIN_RIDGE)
        self._estimates, self._inverse_grams = np.zeros(shape), np.zeros((*shape, d))

    @override
    def update_state(self, feedback: Feedback) -> None:
        shape, vectors = self.slate_shape, feedback.vectors
        if feedback.positions is not None:
            weights = feedback.positions != UNEXAMINED  # A zero regressor changes nothing.
            probabilities = self.base_env.task.get_examination_probabilities(feedback)
            if probabilities is not None:
                weights = weights * probabilities
            vectors = weights[..., None] * vectors
        users, values = feedback.users.reshape(shape), feedback.values.reshape(shape)
        vectors = vectors.reshape(*shape, -1)
        for position in range(shape[2]):
            self._add_rows(users[:, :, 0], vectors[:, :, position], values[:, :, position])

    def _add_rows(self, users: Array, vectors: Array, values: Array) -> None:
        """Apply recursive least squares to (num_envs, k) distinct users."""
        has_arrivals = self.base_env.task.arrivals is not None
        rows = (self.env_index_column, users) if has_arrivals else slice(None)
        directions = np.einsum("ekij,ekj->eki", self._inverse_grams[rows], vectors)
        gains = directions / (1 + np.vecdot(directions, vectors))[..., None]
        residuals = values - np.vecdot(self._estimates[rows], vectors)
        self._estimates[rows] += gains * residuals[..., None]
        self._inverse_grams[rows] -= gains[..., :, None] * directions[..., None, :]

    @override
    def reset_state(self, mask: Array) -> None:
        self._estimates[mask], self._inverse_grams[mask] = 0, self._initial_inverse_gram

    @override
    def compute_features(self) -> dict[str, Array]:
        return self._compute_request_features(self._estimates)


class RidgeEstimate(FeatureWrapper):
    """Append a ridge regression estimate of the profile of each of the next step's users.

    A user's estimate is (ridge I + sum of v v')^-1 (sum of rating v), over the items v that the
    user has rated in this episode. The features are `estimates` (k * d,) and, with candidates,
    their predicted ratings `estimates_ratings` (k * c,). In a slate, the positions that were not
    examined are skipped, and under position-based clicks v is scaled by its probability.

    Args:
        env: A single, replay or native vector env.
        ridge: The regularization strength, at least 1e-8.

    Raises:
        ValueError: `env` is not supported or has an observation wrapper, `ridge` is invalid, or
            the (num_envs, n, d, d) state exceeds the array size limit.
    """

    extractor_class = _RidgeEstimateExtractor

    def __init__(self, env: GymEnv, ridge: float = 1.0) -> None:
        super().__init__(env, ridge=ridge)
