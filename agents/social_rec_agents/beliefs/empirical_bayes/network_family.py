"""The social influence model on a known graph, with free prior scale, noise and alpha."""

import dataclasses
import itertools
from collections.abc import Callable
from typing import override

import numpy as np
lazy from scipy.optimize import minimize_scalar

from social_rec_agents.beliefs.belief import Belief
from social_rec_agents.beliefs.empirical_bayes.evidence import Evidence
from social_rec_agents.beliefs.empirical_bayes.family import Family, FamilyFit
from social_rec_agents.beliefs.empirical_bayes.likelihood import Moments
from social_rec_agents.beliefs.model import BeliefModel
from social_rec_env.social.dynamics import Dynamics
from social_rec_env.utils.arrays import Array

# The prior scale of a log parameter that is known, possibly misspecified, or unknown.
_KNOWN_SCALE, _UNCERTAIN_SCALE, _UNKNOWN_SCALE = 0.1, 0.7, 1.5

# The bounds of the log multipliers of prior_std and noise_std.
_LOG_SCALE_BOUNDS, _LOG_NOISE_BOUNDS = (-60, 60), (-10, 20)

_MIN_ALPHA = 1e-3
_MIN_BASE_ALPHA = 1e-5  # Replaces an alpha of 0, which no multiplier could change.
_ALPHA_ONLY_REFIT_FACTOR = 3.0  # A single parameter needs fewer fits.
_LARGER_SIGNAL_RATIO = 1.4

# Above this signal-to-noise ratio, Newton's method can stall at a wrong alpha.
_ALPHA_SEARCH_SIGNAL_TO_NOISE, _ALPHA_SEARCH_TOLERANCE = 50.0, 1e-3

# A(t) is treated as constant after this many time constants of its slowest mode.
_CONVERGENCE_TIME_CONSTANTS, _MIN_CONVERGENCE_RATE = 10, 1e-9

_MOMENT_CACHE_SIZE = 3


class NetworkFamily(Family):
    """Models whose parameters are log multipliers of `prior_std`, `noise_std` and alpha.

    All three are always fitted, since an error in the scale would otherwise bias alpha.

    Args:
        model: The model at multipliers of 1. Its `dynamics` must not be None.
        build_posterior: Builds the belief of a model.
        is_alpha_known: Whether the model's alpha comes from the briefing.
        may_be_misspecified: Whether beliefs use all three estimates, instead of alpha alone.
    """

    def __init__(
        self,
        model: BeliefModel,
        build_posterior: Callable[[BeliefModel], Belief],
        *,
        is_alpha_known: bool,
        may_be_misspecified: bool,
    ) -> None:
        assert model.dynamics is not None
        self._model, self._dynamics, self._build_posterior = model, model.dynamics, build_posterior
        self._base_alpha = np.maximum(model.dynamics.alpha, _MIN_BASE_ALPHA)
        mean_alpha = float(np.mean(self._base_alpha))
        self.prior_mode = np.zeros(3)
        briefed_scale = _UNCERTAIN_SCALE if may_be_misspecified else _KNOWN_SCALE
        alpha_scale = briefed_scale if is_alpha_known else _UNKNOWN_SCALE
        self.prior_scales = np.array([briefed_scale, briefed_scale, alpha_scale])
        log_alpha_bounds = min(0, np.log(_MIN_ALPHA / mean_alpha)), -np.log(mean_alpha)
        bounds = np.array([_LOG_SCALE_BOUNDS, _LOG_NOISE_BOUNDS, log_alpha_bounds])
        self.lower_bounds, self.upper_bounds = bounds.T
        self.applied_indices = [0, 1, 2] if may_be_misspecified else [2]
        if not may_be_misspecified:
            self.refit_factor = _ALPHA_ONLY_REFIT_FACTOR
        # The noiseless moments of `_cached_evidence`, by alpha multiplier.
        self._moment_cache: dict[float, Moments] = {}
        self._cached_evidence: Evidence | None = None

    def compute_alpha(self, parameters: Array) -> float | Array:
        """Convert log parameters to alpha.

        Args:
            parameters: The (3,) log multipliers.

        Returns:
            A number, or an (n,) array if the model has an alpha for each user.
        """
        return self._build_dynamics(float(np.exp(parameters[2]))).alpha

    @override
    def build_belief(self, parameters: Array, evidence: Evidence | None) -> Belief:
        if evidence is None:
            return self._build_posterior(self._model)
        applied_parameters = np.zeros(3)
        applied_parameters[self.applied_indices] = parameters[self.applied_indices]
        return self._build_posterior(self._build_model(applied_parameters, evidence))

    @override
    def has_larger_signal(self, parameters: Array) -> bool:
        scale, _, alpha_factor = np.exp(parameters)
        return bool(scale * alpha_factor > _LARGER_SIGNAL_RATIO)

    @override
    def fit(self, start: Array, evidence: Evidence) -> FamilyFit:
        newton_fit = super().fit(start, evidence)
        if evidence.rating_scale <= _ALPHA_SEARCH_SIGNAL_TO_NOISE * self._model.noise_std:
            return newton_fit
        log_scale, log_noise, _ = self._rescale_start(self.prior_mode, evidence)

        def compute_alpha_loss(log_alpha: float) -> float:
            return self.compute_loss(np.array([log_scale, log_noise, log_alpha]), evidence)

        log_alpha = minimize_scalar(
            compute_alpha_loss,
            bounds=(self.lower_bounds[2], self.upper_bounds[2]),
            options={"xatol": _ALPHA_SEARCH_TOLERANCE},
        ).x
        restarted_fit = super().fit(np.array([log_scale, log_noise, log_alpha]), evidence)
        return min(newton_fit, restarted_fit, key=lambda fit: fit.loss)

    @override
    def compute_moments(self, parameters: Array, evidence: Evidence) -> Moments:
        scale, noise_factor, alpha_factor = np.exp(parameters)
        if evidence is not self._cached_evidence or len(self._moment_cache) >= _MOMENT_CACHE_SIZE:
            self._cached_evidence = evidence
            self._moment_cache.clear()
        if alpha_factor not in self._moment_cache:
            dynamics = self._build_dynamics(alpha_factor)
            self._moment_cache[alpha_factor] = self._compute_noiseless_moments(dynamics, evidence)
        noiseless = self._moment_cache[alpha_factor]
        variances = evidence.compute_noise_variances(noise_factor * evidence.base_noise_std)
        if self._model.sampled:
            model = self._build_model(parameters, evidence)
            variances += model.compute_sampling_variances(
                evidence.users, evidence.vectors, evidence.steps
            )
        covariances = [scale**2 * kernel for kernel in noiseless.covariances]
        for rows, covariance in zip(evidence.groups, covariances, strict=True):
            covariance.flat[:: len(covariance) + 1] += variances[rows]
        shared_variance = scale**2 * noiseless.shared_variance
        return noiseless._replace(covariances=covariances, shared_variance=shared_variance)

    def _build_model(self, parameters: Array, evidence: Evidence) -> BeliefModel:
        model, (scale, noise_factor, alpha_factor) = self._model, np.exp(parameters)
        noise_std = model.noise_std if noise_factor == 1 else noise_factor * evidence.base_noise_std
        return model.replace(
            prior_std=scale * model.prior_std,
            noise_std=noise_std,
            dynamics=self._build_dynamics(alpha_factor),
        )

    def _build_dynamics(self, alpha_factor: float) -> Dynamics:
        if alpha_factor == 1:
            return self._dynamics
        alpha = np.minimum(alpha_factor * self._base_alpha, 1)
        return dataclasses.replace(self._dynamics, alpha=alpha)

    def _compute_noiseless_moments(self, dynamics: Dynamics, evidence: Evidence) -> Moments:
        """Return the moments, with Cov(rating of v by i, of w by j) = <A_i, A_j> <v, w>."""
        mixing = _compute_mixing_rows(dynamics, evidence)
        mean_profiles = np.zeros_like(evidence.vectors)
        if self._model.prior_mean.any():
            mean_profiles += mixing @ self._model.prior_mean
        if dynamics.pull:
            mean_profiles += _compute_recommendation_offsets(dynamics, evidence)
        grams = zip(evidence.groups, evidence.item_grams, strict=True)
        kernels = [mixing[rows] @ mixing[rows].T * gram for rows, gram in grams]
        residuals = evidence.values - np.vecdot(mean_profiles, evidence.vectors)
        return Moments(residuals, kernels, *_compute_shared_component(mixing, evidence.groups))


def _compute_shared_component(mixing: Array, groups: list[slice]) -> tuple[Array, float]:
    """Return the loadings and variance of a rank-1 approximation of <A_i, A_j> across groups."""
    group_sums = np.array([mixing[rows].sum(axis=0) for rows in groups])
    total = group_sums.sum(axis=0)
    if len(groups) == 1 or not total.any():
        return np.zeros(len(mixing)), 0.0
    direction = total / np.linalg.norm(total)
    # The variance matches the sum of <A_i, A_j> over pairs in different groups, so it is 0 if the
    # groups have no common source of influence. It is at most 1 and `direction` has unit norm, so
    # each group's remaining covariance is positive semidefinite.
    other_sums = total - group_sums
    exact_sum = np.vdot(group_sums, other_sums)
    projected_sum = (group_sums @ direction) @ (other_sums @ direction)
    variance = np.clip(exact_sum / projected_sum, 0, 1) if projected_sum > 0 else 0.0
    return mixing @ direction, float(variance)


def _compute_mixing_rows(dynamics: Dynamics, evidence: Evidence) -> Array:
    """Return the (m, n) rows A(t)[i], for the step t and the user i of each rating."""
    users, user_indices = np.unique(evidence.users, return_inverse=True)
    one_hot_users = np.zeros((dynamics.n_users, len(users)))
    one_hot_users[users, np.arange(len(users))] = 1
    slowest_rate = 1 - (1 - np.min(dynamics.alpha)) * (1 - dynamics.pull)
    convergence_step = _CONVERGENCE_TIME_CONSTANTS / max(slowest_rate, _MIN_CONVERGENCE_RATE)
    last_step = 0 if dynamics.is_stationary else int(min(evidence.steps.max(), convergence_step))
    steps = np.minimum(evidence.steps, last_step)
    mixing = np.zeros((len(steps), dynamics.n_users))
    trajectory = dynamics.iterate_transposed_trajectory(one_hot_users)
    for step, transposed_rows in enumerate(itertools.islice(trajectory, last_step + 1)):
        rows = np.flatnonzero(steps == step)
        mixing[rows] = transposed_rows.T[user_indices[rows]]
    return mixing


def _compute_recommendation_offsets(dynamics: Dynamics, evidence: Evidence) -> Array:
    """Return the (m, d) terms that recommendation influence adds to each rating's profile."""
    zero_profiles = np.zeros((dynamics.n_users, evidence.vectors.shape[1]))
    user_offsets, row_offsets = zero_profiles.copy(), np.zeros_like(evidence.vectors)
    vectors_by_step = evidence.history.collect_recommended_vectors(dynamics.n_users)
    for step in range(evidence.steps.max() + 1):
        is_at_step = evidence.steps == step
        row_offsets[is_at_step] = user_offsets[evidence.users[is_at_step]]
        user_offsets = dynamics.advance(zero_profiles, user_offsets, vectors_by_step.get(step))
    return row_offsets
