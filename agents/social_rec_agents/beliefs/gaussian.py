"""The base class of the Gaussian posteriors: step counting, validation and whitening.

A subclass infers z, where U0 = prior_mean + z * prior_std, so that its prior is N(0, I). It
receives ratings divided by their noise standard deviation.
"""

import abc
import math
from typing import NamedTuple, override

import numpy as np

from social_rec_agents.beliefs.belief import ALL_USERS, Belief, Users
from social_rec_agents.beliefs.model import BeliefModel, compute_root_mean_square
from social_rec_env.interfaces import Feedback
from social_rec_env.utils.arrays import Array

MIN_RELATIVE_NOISE = 1e-6
"""The minimum noise, relative to the ratings' scale: slightly above float32 rounding error."""

# All k ratings of a batch may be small by chance. The k-th root of this relaxes `max_prior_ratio`.
_SMALL_SAMPLE_MARGIN = 1e3


class WhitenedRows(NamedTuple):
    """Whitened feedback: `targets[r]` = <`items[r]`, (A(t) z)[`users[r]`]> + N(0, 1).

    Attributes:
        users: The (k,) user indices, or a slice if there is one row for each user, in order.
        items: The (k, d) item vectors, multiplied by `prior_std` and by `weights`.
        targets: The (k,) ratings minus their prior means, multiplied by `weights`.
        weights: The (k,) reciprocals of the noise standard deviations.
    """

    users: Users
    items: Array
    targets: Array
    weights: Array


class GaussianBelief(Belief):
    """A posterior under a `BeliefModel`.

    A subclass implements `_condition_on_rows`, and `_advance_state` if it depends on the step.

    Attributes:
        model: The prior, the noise and the dynamics.
        step: The current step, t.
        noise_std: The noise in use: the model's, or more where numerical stability requires it.
        last_noise_std: The noise with which the latest k rows were whitened: a number or (k,).
    """

    max_signal_to_noise = 1e11
    """The maximum ratio of a rating's prior standard deviation to the noise at which the subclass
    is numerically stable. `noise_std` is raised to satisfy it."""

    max_prior_ratio = math.inf
    """The maximum ratio of a rating's prior standard deviation to the scale of the first ratings.
    A wider prior is scaled down: it is uninformative either way, and would raise `noise_std`."""

    def __init__(self, model: BeliefModel) -> None:
        self._n, self._d = model.shape
        super().__init__(model.catalog, self._n)
        self.model, self.step = model, 0
        self._prior_std = model.prior_std
        self._prior_scale = 1.0
        self.noise_std = model.noise_std
        self.last_noise_std: float | Array = model.noise_std
        self._user_indices = np.arange(self._n)
        # The prior mean of U(t), which is U(t) at z = 0.
        self._prior_profiles = model.prior_mean
        dynamics = model.dynamics
        self._has_prior_offset = bool(model.prior_mean.any() or (dynamics and dynamics.pull))
        if dynamics and self._has_prior_offset:
            self._prior_profiles = dynamics.compute_initial_profiles(model.prior_mean)
        self._recommended_vectors: Array | None = None
        self._rating_scale: float | None = None

    @override
    def __repr__(self) -> str:
        noise = f"noise_std={self.noise_std:g}"
        if self.noise_std != self.model.noise_std:
            noise += f" assumed in place of {self.model.noise_std:g}"
        return f"{type(self).__name__}(n_users={self._n}, step={self.step}, {noise})"

    @abc.abstractmethod
    def _condition_on_rows(self, rows: WhitenedRows, feedback: Feedback) -> None:
        """Condition on `rows`, the whitened form of `feedback`."""

    def _advance_state(self) -> None:
        """Advance the subclass's state from A(t) to A(t + 1)."""

    def _compute_profile_std(self) -> float:
        """Return the approximate prior standard deviation of an entry of A(t) z."""
        return 1.0

    @override
    def condition(self, feedback: Feedback) -> None:
        if len(feedback.users) == 0:
            return
        users = self.validate_feedback(feedback)
        vectors, residuals = feedback.vectors, feedback.values
        if self._has_prior_offset:
            residuals = residuals - np.vecdot(self._prior_profiles[users], vectors)
        noise_floor = self._update_noise_floor(feedback, residuals)
        self.noise_std = max(self.model.noise_std, noise_floor)
        row_stds = feedback.noise_std
        noise_std = self.noise_std if row_stds is None else np.maximum(row_stds, noise_floor)
        if self.model.sampled:
            sampling_variances = self.model.compute_sampling_variances(users, vectors, self.step)
            noise_std = np.sqrt(noise_std**2 + self._prior_scale**2 * sampling_variances)
        self.last_noise_std = noise_std
        weights = np.ones(len(residuals)) / noise_std
        rows = WhitenedRows(
            users, vectors * self._prior_std * weights[:, None], residuals * weights, weights
        )
        self._condition_on_rows(rows, feedback)
        if self.model.dynamics and self.model.dynamics.pull:
            if self._recommended_vectors is None:
                self._recommended_vectors = np.zeros((self._n, self._d))
            self._recommended_vectors[users] = vectors

    @override
    def advance(self) -> None:
        self.step += 1
        dynamics = self.model.dynamics
        if dynamics and self._has_prior_offset:
            self._prior_profiles = dynamics.advance(
                self.model.prior_mean, self._prior_profiles, self._recommended_vectors
            )
            self._recommended_vectors = None
        self._advance_state()

    def validate_feedback(self, feedback: Feedback) -> Users:
        """Return the users of `feedback`, as `ALL_USERS` if equivalent, or raise `ValueError`."""
        users, vectors, values = feedback.users, feedback.vectors, feedback.values
        row_count = len(users)
        if vectors.shape != (row_count, self._d):
            raise ValueError(
                f"feedback.vectors must have shape {(row_count, self._d)}, got {vectors.shape}"
            )
        if values.shape != (row_count,):
            raise ValueError(f"feedback.values must have shape {(row_count,)}, got {values.shape}")
        if not math.isfinite(np.vdot(vectors, vectors) + np.vdot(values, values)):
            raise ValueError(
                "feedback.vectors and feedback.values must have finite norms, got maximum "
                f"magnitudes {np.abs(vectors).max()} and {np.abs(values).max()}"
            )
        if feedback.noise_std is not None and not feedback.noise_std.min() >= 0:
            raise ValueError(f"feedback.noise_std must be >= 0, got {feedback.noise_std.min()}")
        if row_count == self._n and (users == self._user_indices).all():
            return ALL_USERS
        # On short arrays, argmin and argmax are faster than min and max.
        min_user, max_user = users.item(users.argmin()), users.item(users.argmax())
        if min_user < 0 or max_user >= self._n:
            invalid_user = min_user if min_user < 0 else max_user
            raise ValueError(f"feedback.users must be in [0, {self._n}), got {invalid_user}")
        return users

    def _update_noise_floor(self, feedback: Feedback, residuals: Array) -> float:
        """Return the minimum numerically stable noise, after updating the ratings' scale."""
        ratings, prior_rating_std = (
            feedback.values,
            self.model.rating_std * self._compute_profile_std(),
        )
        if self._rating_scale is None and feedback.noise_std is None:
            observed_std = max(compute_root_mean_square(residuals), self.model.noise_std)
            max_ratio = self.max_prior_ratio * _SMALL_SAMPLE_MARGIN ** (1 / len(ratings))
            if observed_std and prior_rating_std > max_ratio * observed_std:
                self._scale_prior(max_ratio * observed_std / prior_rating_std)
        self._rating_scale = max(self._rating_scale or 0.0, compute_root_mean_square(ratings))
        signal_std = self._prior_scale * prior_rating_std * self.model.contrast
        return max(MIN_RELATIVE_NOISE * self._rating_scale, signal_std / self.max_signal_to_noise)

    def _scale_prior(self, factor: float) -> None:
        """Multiply the prior standard deviation by `factor`, before the first update."""
        self._prior_scale, self._prior_std = factor, factor * self._prior_std

    def _compute_profiles(self, mixed: Array, users: Users) -> Array:
        """Return the users' rows of U(t), given their rows of A(t) z."""
        return self._prior_profiles[users] + mixed * self._prior_std
