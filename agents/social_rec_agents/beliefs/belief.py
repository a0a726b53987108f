"""The interface between action selection and a posterior.

Shapes use n for the users, d for the features, k for the selected users and c for the candidates.
"""

import abc
from typing import override

import numpy as np

from social_rec_env.catalogs import Catalog
from social_rec_env.interfaces import Feedback, Request, Task
from social_rec_env.utils.arrays import Array, iterate_row_slices

type Users = Array | slice
ALL_USERS = slice(None)

_SAMPLE_CHUNK_ELEMENTS = 2**18  # Bounds the covariances that `sample_marginals` holds at once.


class Marginals(abc.ABC):
    """The marginal mean and covariance of each user's profile, which suffice for per-user UCB."""

    @abc.abstractmethod
    def mean(self, users: Users = ALL_USERS) -> Array:
        """Compute the posterior mean of the current profiles.

        Args:
            users: An index array or a slice that selects k users.

        Returns:
            The (k, d) means.
        """

    @abc.abstractmethod
    def covariances(self, users: Users = ALL_USERS) -> Array:
        """Compute the marginal covariance of each user's current profile.

        Args:
            users: An index array or a slice that selects k users.

        Returns:
            The (k, d, d) covariances.
        """

    def predict_mean_ratings(self, users: Users, vectors: Array, items: Array | None) -> Array:
        """Predict the users' ratings of their candidates.

        Args:
            users: An index array or a slice that selects k users.
            vectors: The (k, c, d) feature vectors of the candidates.
            items: Their (k, c) catalog indices, which only beliefs with item effects need.

        Returns:
            The (k, c) posterior means of the noiseless ratings.
        """
        return (vectors @ self.mean(users)[:, :, None])[..., 0]

    def predict(self, users: Users, vectors: Array, items: Array | None) -> tuple[Array, Array]:
        """Predict the users' ratings of their candidates, with variances.

        Args:
            users: An index array or a slice that selects k users.
            vectors: The (k, c, d) feature vectors of the candidates.
            items: Their (k, c) catalog indices, which only beliefs with item effects need.

        Returns:
            The (k, c) posterior means and (k, c) variances of the noiseless ratings.
        """
        means = self.predict_mean_ratings(users, vectors, items)
        return means, np.abs(np.vecdot(vectors @ self.covariances(users), vectors))


class Belief(Marginals):
    """A Gaussian posterior over the current profiles U(t).

    Attributes:
        catalog: The env's catalog.
        n_users: The number of users, n.
    """

    def __init__(self, catalog: Catalog, n_users: int) -> None:
        self.catalog, self.n_users = catalog, n_users

    @property
    def needs_history(self) -> bool:
        """Whether this belief may still replay past feedback. Once False, it stays False."""
        return False

    @override
    def __repr__(self) -> str:
        return f"{type(self).__name__}(n_users={self.n_users})"

    @abc.abstractmethod
    def covariance_times(self, directions: Array, users: Users = ALL_USERS) -> Array:
        """Multiply m directions by the joint covariance of the users' profiles.

        Args:
            directions: An (m, k, d) array.
            users: An index array or a slice that selects k users.

        Returns:
            The (m, k, d) products.
        """

    @abc.abstractmethod
    def sample(
        self, rng: np.random.Generator, scale: float = 1.0, users: Users = ALL_USERS
    ) -> Array:
        """Sample the users' profiles from the joint posterior.

        Args:
            rng: The random generator.
            scale: Multiplies the sample's deviation from the mean.
            users: An index array or a slice that selects k users.

        Returns:
            The (k, d) profiles.
        """

    @abc.abstractmethod
    def condition(self, feedback: Feedback) -> None:
        """Condition on feedback from the current step.

        Args:
            feedback: Any number of rows, in which a user may repeat.

        Raises:
            ValueError: `feedback` is invalid. The belief is then unchanged.
        """

    @abc.abstractmethod
    def advance(self) -> None:
        """Advance from U(t) to U(t + 1)."""

    def apply_drift(self, fraction: float) -> None:
        """Assume that part of every profile has been drawn again from the prior.

        With K the prior covariance, the mean's deviation from the prior's is multiplied by
        sqrt(1 - `fraction`), and the covariance C becomes (1 - `fraction`) C + `fraction` K.

        Args:
            fraction: The fraction of the prior variance that is renewed, in (0, 1).

        Raises:
            NotImplementedError: This belief cannot track profiles that change.
        """
        raise NotImplementedError(f"{type(self).__name__} does not implement apply_drift")

    def compute_inherent_mean(self) -> Array:
        """Compute the posterior mean of the inherent profiles U0.

        Returns:
            The (n, d) means.

        Raises:
            AttributeError: This belief does not model the network.
        """
        raise AttributeError(f"{type(self).__name__} does not model the inherent profiles U0")

    def root(self, *, symmetric: bool = False, users: Users = ALL_USERS) -> tuple[Array, Array]:
        """Compute a square root of the joint covariance.

        Args:
            symmetric: Whether to derive it from the symmetric root of the covariance of U0.
            users: An index array or a slice that selects k users.

        Returns:
            A (k, d, n * d) array `root` and (d,) `scales`. Reshaped to (k * d, n * d),
            R = `scales[:, None] * root` gives the covariance R R'.

        Raises:
            AttributeError: This belief has no dense representation.
        """
        raise AttributeError(f"{type(self).__name__} has no covariance root; use solver='dense'")

    def update(self, action: Array, ratings: Array) -> None:
        """Condition on one rating from every user, then advance one step.

        Args:
            action: The action that was passed to `env.step`.
            ratings: The (n,) ratings that it returned.

        Raises:
            ValueError: `action` or `ratings` is invalid. The belief is then unchanged.
        """
        task, request = Task(), Request(np.arange(self.n_users))
        self.condition(task.make_feedback(action, task.ratings(ratings), request, self.catalog))
        self.advance()

    def sample_marginals(
        self, rng: np.random.Generator, scale: float = 1.0, users: Users = ALL_USERS
    ) -> Array:
        """Sample each user's profile independently from its marginal posterior.

        Args:
            rng: The random generator.
            scale: Multiplies the sample's deviation from the mean.
            users: An index array or a slice that selects k users.

        Returns:
            The (k, d) profiles.
        """
        profiles = self.mean(users)
        if users is not ALL_USERS:
            return profiles + scale * sample_gaussians(self.covariances(users), rng)
        block_size = profiles.shape[1] ** 2
        for chunk in iterate_row_slices(self.n_users, block_size, _SAMPLE_CHUNK_ELEMENTS):
            profiles[chunk] += scale * sample_gaussians(self.covariances(chunk), rng)
        return profiles

    def sample_ratings(
        self,
        rng: np.random.Generator,
        scale: float,
        users: Users,
        vectors: Array,
        items: Array | None,
    ) -> Array:
        """Compute the candidates' ratings under one sample from the joint posterior.

        Args:
            rng: The random generator.
            scale: Multiplies the sample's deviation from the mean.
            users: An index array or a slice that selects k users.
            vectors: The (k, c, d) feature vectors of the candidates.
            items: Their (k, c) catalog indices, which only beliefs with item effects need.

        Returns:
            The (k, c) noiseless ratings.
        """
        return (vectors @ self.sample(rng, scale, users)[:, :, None])[..., 0]


class BeliefWrapper(Belief):
    """A belief that delegates to another one.

    Attributes:
        current: The wrapped belief, which a subclass may replace during an episode.
    """

    def __init__(self, current: Belief) -> None:
        super().__init__(current.catalog, current.n_users)
        self.current = current

    @property
    @override
    def needs_history(self) -> bool:
        return self.current.needs_history

    @override
    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.current!r})"

    @override
    def mean(self, users: Users = ALL_USERS) -> Array:
        return self.current.mean(users)

    @override
    def covariances(self, users: Users = ALL_USERS) -> Array:
        return self.current.covariances(users)

    @override
    def covariance_times(self, directions: Array, users: Users = ALL_USERS) -> Array:
        return self.current.covariance_times(directions, users)

    @override
    def sample(
        self, rng: np.random.Generator, scale: float = 1.0, users: Users = ALL_USERS
    ) -> Array:
        return self.current.sample(rng, scale, users)

    @override
    def sample_marginals(
        self, rng: np.random.Generator, scale: float = 1.0, users: Users = ALL_USERS
    ) -> Array:
        return self.current.sample_marginals(rng, scale, users)

    @override
    def predict(self, users: Users, vectors: Array, items: Array | None) -> tuple[Array, Array]:
        return self.current.predict(users, vectors, items)

    @override
    def condition(self, feedback: Feedback) -> None:
        self.current.condition(feedback)

    @override
    def advance(self) -> None:
        self.current.advance()

    @override
    def apply_drift(self, fraction: float) -> None:
        self.current.apply_drift(fraction)

    @override
    def compute_inherent_mean(self) -> Array:
        return self.current.compute_inherent_mean()

    @override
    def root(self, *, symmetric: bool = False, users: Users = ALL_USERS) -> tuple[Array, Array]:
        return self.current.root(symmetric=symmetric, users=users)


def sample_gaussians(covariances: Array, rng: np.random.Generator) -> Array:
    """Return one zero-mean (d,) sample for each of the (..., d, d) `covariances`."""
    normals = rng.standard_normal((*covariances.shape[:-1], 1))
    return (compute_covariance_roots(covariances) @ normals)[..., 0]


def compute_covariance_roots(covariances: Array) -> Array:
    """Return R with R R' = C for each of the (..., d, d) `covariances`, which may be singular."""
    stds = np.sqrt(np.abs(np.diagonal(covariances, axis1=-2, axis2=-1)))
    # Factorizing the correlations makes the accuracy independent of each feature's units.
    divisors = np.where(stds > 0, stds, 1)
    correlations = covariances / divisors[..., None] / divisors[..., None, :]
    try:
        roots = np.linalg.cholesky(correlations)
    except np.linalg.LinAlgError:
        eigenvalues, eigenvectors = np.linalg.eigh(correlations)
        roots = eigenvectors * np.sqrt(np.maximum(eigenvalues, 0))[..., None, :]
    return stds[..., None] * roots
