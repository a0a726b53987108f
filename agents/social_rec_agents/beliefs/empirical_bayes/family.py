"""Parametric families of models, and maximum a posteriori estimation of their parameters."""

import abc
from typing import NamedTuple

import numpy as np

from social_rec_agents.beliefs.belief import Belief
from social_rec_agents.beliefs.empirical_bayes.evidence import Evidence
from social_rec_agents.beliefs.empirical_bayes.likelihood import MarginalLikelihood, Moments
from social_rec_env.utils.arrays import Array

_DEGREES_OF_FREEDOM = 2.0  # Heavy tails let the ratings override a misspecified hyperprior.
_FINITE_DIFFERENCE_STEP = -1e-5  # Negative, so that it respects the upper bounds.
_MAX_ITERATIONS = 15
_MAX_NEWTON_STEP = 1.5  # In each log parameter.
_LINE_SEARCH_STEP_SIZES = (1.0, 0.3, 0.08)
_LOSS_TOLERANCE = 0.5  # In nats.
_MAX_INITIAL_SCALE_ERROR = 10.0


class FamilyFit(NamedTuple):
    """The result of `Family.fit`.

    Attributes:
        parameters: The (p,) posterior mode.
        loss: The negative log posterior density at the mode, up to a constant.
        log_evidence: The Laplace approximation of the family's log marginal likelihood.
    """

    parameters: Array
    loss: float
    log_evidence: float


class Family(abc.ABC):
    """Models indexed by p log parameters, which have independent Student-t priors.

    The first parameter is the log scale of all profiles.

    Attributes:
        prior_mode: The (p,) locations of the priors.
        prior_scales: Their (p,) scales.
        lower_bounds: The (p,) minimum values.
        upper_bounds: The (p,) maximum values.
        applied_indices: The parameters that `build_belief` applies. The others are nuisance
            parameters.
        refit_factor: The factor by which the number of ratings grows between fits.
    """

    prior_mode: Array
    prior_scales: Array
    lower_bounds: Array
    upper_bounds: Array
    applied_indices: list[int]
    refit_factor = 1.7

    @abc.abstractmethod
    def compute_moments(self, parameters: Array, evidence: Evidence) -> Moments:
        """Compute the prior predictive moments of the ratings.

        Args:
            parameters: The (p,) log parameters.
            evidence: The ratings.

        Returns:
            Their residuals and their covariance, including the noise.
        """

    @abc.abstractmethod
    def build_belief(self, parameters: Array, evidence: Evidence | None) -> Belief:
        """Build the belief of one model.

        Args:
            parameters: The (p,) log parameters.
            evidence: The ratings that they were fitted to, or None before the first fit.

        Returns:
            The belief at step 0.
        """

    def has_larger_signal(self, parameters: Array) -> bool:
        """Return whether `parameters` imply substantially larger profiles than `prior_mode`."""
        return False

    def fit(self, start: Array, evidence: Evidence) -> FamilyFit:
        """Find the posterior mode by Newton's method with average information, as in AI-REML.

        Args:
            start: The (p,) initial log parameters.
            evidence: The ratings.

        Returns:
            The mode, its loss and the family's log evidence.
        """
        point = _Objective(self, self._rescale_start(start, evidence), evidence)
        hessian = np.diag(self.prior_scales**-2)
        for _ in range(_MAX_ITERATIONS):
            gradient, hessian = point.compute_derivatives()
            step = self._compute_newton_step(point.parameters, gradient, hessian)
            predicted_decrease = -gradient @ step / 2
            if predicted_decrease < _LOSS_TOLERANCE:
                break
            step /= max(1.0, np.abs(step).max() / _MAX_NEWTON_STEP)
            for step_size in _LINE_SEARCH_STEP_SIZES:
                parameters = point.parameters + step_size * step
                parameters = np.clip(parameters, self.lower_bounds, self.upper_bounds)
                if (trial := _Objective(self, parameters, evidence)).loss < point.loss:
                    break
            else:
                break
            point, decrease = trial, point.loss - trial.loss
            # If the quadratic model predicted the decrease, a full step has reached the minimum.
            is_quadratic = step_size == 1 and abs(decrease - predicted_decrease) < _LOSS_TOLERANCE
            if decrease < _LOSS_TOLERANCE or is_quadratic:
                break
        scaled_hessian = hessian * np.outer(self.prior_scales, self.prior_scales)
        occam_penalty = max(np.linalg.slogdet(scaled_hessian)[1], 0) / 2
        return FamilyFit(point.parameters, point.loss, -point.loss - occam_penalty)

    def compute_loss(self, parameters: Array, evidence: Evidence) -> float:
        """Evaluate the objective that `fit` minimizes.

        Args:
            parameters: The (p,) log parameters.
            evidence: The ratings.

        Returns:
            The negative log posterior density, up to a constant.
        """
        return _Objective(self, parameters, evidence).loss

    def compute_gain(self, fit: FamilyFit, current_parameters: Array, evidence: Evidence) -> float:
        """Compare a fit with the model in use, at the fit's nuisance parameters.

        Args:
            fit: The result of `fit` on `evidence`.
            current_parameters: The (p,) log parameters in use.
            evidence: The ratings.

        Returns:
            The increase in log posterior density, in nats.
        """
        parameters = fit.parameters.copy()
        parameters[self.applied_indices] = current_parameters[self.applied_indices]
        return self.compute_loss(parameters, evidence) - fit.loss

    def _rescale_start(self, start: Array, evidence: Evidence) -> Array:
        """Return `start`, at the ratings' scale if it is a cold start that is far from it."""
        if not evidence.rating_scale or (start != self.prior_mode).any():
            return start
        covariances = self.compute_moments(start, evidence).covariances
        variances = np.concatenate([covariance.diagonal() for covariance in covariances])
        ratio = evidence.rating_scale / np.sqrt(variances.mean())
        if 1 / _MAX_INITIAL_SCALE_ERROR < ratio < _MAX_INITIAL_SCALE_ERROR:
            return start
        return start + np.log(ratio) * np.eye(len(start))[0]

    def _compute_newton_step(self, parameters: Array, gradient: Array, hessian: Array) -> Array:
        """Return the Newton step of the parameters that are not at an active bound."""
        is_free = ~np.where(
            gradient > 0, parameters <= self.lower_bounds, parameters >= self.upper_bounds
        )
        step = np.zeros(len(parameters))
        step[is_free] = -np.linalg.solve(hessian[is_free][:, is_free], gradient[is_free])
        return step


class _Objective:
    """The negative log posterior density at one parameter vector, up to a constant."""

    def __init__(self, family: Family, parameters: Array, evidence: Evidence) -> None:
        self._family, self.parameters, self._evidence = family, parameters, evidence
        moments = self._compute_moments(parameters)
        self._likelihood = MarginalLikelihood(moments, evidence.groups, evidence.shared_items)
        self._offsets = parameters - family.prior_mode
        log_terms = np.log1p((self._offsets / family.prior_scales) ** 2 / _DEGREES_OF_FREEDOM)
        self.loss = (_DEGREES_OF_FREEDOM + 1) / 2 * float(log_terms.sum()) + self._likelihood.loss

    def compute_derivatives(self) -> tuple[Array, Array]:
        """Return the gradient and a positive definite approximation of the Hessian."""
        family, step = self._family, _FINITE_DIFFERENCE_STEP
        perturbed_moments = [
            self._compute_moments(self.parameters + step * basis_vector)
            for basis_vector in np.eye(len(self.parameters))
        ]
        gradient, information = self._likelihood.compute_derivatives(perturbed_moments, step)
        prior_precisions = (_DEGREES_OF_FREEDOM + 1) / (
            _DEGREES_OF_FREEDOM * family.prior_scales**2 + self._offsets**2
        )
        return gradient + prior_precisions * self._offsets, information + np.diag(prior_precisions)

    def _compute_moments(self, parameters: Array) -> Moments:
        return self._evidence.apply_drift(self._family.compute_moments(parameters, self._evidence))
