"""Slow, dense reference implementations of the package's fast paths."""

import numpy as np

from social_rec_env.interfaces import Feedback


def compute_influence_matrix(weights, smoothing=False):
    weights = np.array(weights, dtype=float)
    n = len(weights)
    if smoothing:
        weights[weights == 0] = 1 / n
    for i in range(n):
        if not weights[i].any():
            weights[i, i] = 1
    return weights / weights.sum(axis=1, keepdims=True)


def compute_mixing_matrix(P, alpha, start, t, pull=0.0):
    """Return A(t), for a scalar or per-user `alpha`."""
    identity = np.eye(len(P))
    alpha_matrix = alpha * identity
    if start == "steady":
        A = np.linalg.solve(identity - (identity - alpha_matrix) @ P, alpha_matrix)
    else:
        A = alpha_matrix if start == "zero" else identity
    for _ in range(0 if start == "steady" and not pull else t):
        A = alpha_matrix + (1 - pull) * (identity - alpha_matrix) @ P @ A
    return A


def build_design_matrix(A, vectors):
    """Return X(t), whose row i is A[i] kron v_i."""
    return np.array([np.kron(row, vector) for row, vector in zip(A, vectors, strict=True)])


class Posterior:
    """The Gaussian posterior of U0 and of U(t) = A(t) U0 + offset, from its precision matrix."""

    def __init__(self, world, start=None):
        self.world, self.start, self.t = world, start or world.start, 0
        self.n, self.d = world.profiles.shape
        self.P = compute_influence_matrix(
            world.influence.weights @ np.eye(self.n), world.influence.smoothing
        )
        self.precision = np.diag(np.tile(world.prior_std**-2.0, self.n))
        self.information = self.precision @ np.tile(world.prior_mean, self.n)
        self.offset, self.item_vectors = np.zeros((2, self.n, self.d))

    @property
    def A(self):
        return compute_mixing_matrix(self.P, self.world.alpha, self.start, self.t, self.world.pull)

    def condition(self, feedback):
        users, vectors, values = feedback.users, feedback.vectors, feedback.values
        noise_std = feedback.noise_std
        X = build_design_matrix(self.A[users], vectors).reshape(len(users), self.n * self.d)
        weights = (self.world.noise_std if noise_std is None else noise_std) ** -2.0
        residuals = values - np.sum(self.offset[users] * vectors, axis=1)
        self.precision = self.precision + (X.T * weights) @ X
        self.information = self.information + (X.T * weights) @ residuals
        self.item_vectors[users] = vectors

    def advance(self):
        social_weight, pull = 1 - np.reshape(self.world.alpha, (-1, 1)), self.world.pull
        self.offset = social_weight * ((1 - pull) * self.P @ self.offset + pull * self.item_vectors)
        self.item_vectors = np.zeros((self.n, self.d))
        self.t += 1

    def apply_drift(self, fraction):
        """Apply U0 <- mean + sqrt(1 - fraction) (U0 - mean) + sqrt(fraction) std Z."""
        prior_mean = np.tile(self.world.prior_mean, self.n)
        mean = prior_mean + (1 - fraction) ** 0.5 * (self.inherent_mean.ravel() - prior_mean)
        renewed = fraction * np.diag(np.tile(self.world.prior_std**2, self.n))
        self.precision = np.linalg.inv((1 - fraction) * np.linalg.inv(self.precision) + renewed)
        self.information = self.precision @ mean

    def update(self, vectors, ratings):
        self.condition(Feedback(np.arange(self.n), vectors, ratings))
        self.advance()

    @property
    def inherent_mean(self):
        return np.linalg.solve(self.precision, self.information).reshape(self.n, self.d)

    @property
    def mean(self):
        return self.A @ self.inherent_mean + self.offset

    @property
    def covariance(self):
        L = np.kron(self.A, np.eye(self.d))
        return L @ np.linalg.inv(self.precision) @ L.T

    @property
    def user_covariances(self):
        return extract_user_blocks(self.covariance, self.d)


class PooledPosterior:
    """A Kalman filter on (shared, personal_1, ...), for u_i = g (mean + shared) + h personal_i."""

    def __init__(self, world, population):
        self.world, self.population, self.t = world, population, 0
        self.n, self.d = world.profiles.shape
        variances = [population.shared] + [population.personal] * self.n
        self.state = np.zeros((self.n + 1) * self.d)
        self.state_covariance = np.diag(np.kron(variances, world.prior_std**2))
        self.prior_covariance = self.state_covariance.copy()

    def apply_drift(self, fraction):
        self.state = (1 - fraction) ** 0.5 * self.state
        renewed = fraction * self.prior_covariance
        self.state_covariance = (1 - fraction) * self.state_covariance + renewed

    def compute_state_map(self):
        """Return (offset, L), where vec U(t) = offset + L state."""
        growths = self.population.shared_growth, self.population.personal_growth
        g, h = (1 + (initial - 1) * (1 - rate) ** self.t for initial, rate in growths)
        L = np.kron(np.column_stack([np.full(self.n, g), h * np.eye(self.n)]), np.eye(self.d))
        return g * np.tile(self.world.prior_mean, self.n), L

    def condition(self, feedback):
        users, vectors, values = feedback.users, feedback.vectors, feedback.values
        noise_std = feedback.noise_std
        noise_std = np.broadcast_to(
            self.world.noise_std if noise_std is None else noise_std, len(users)
        )
        for user, vector, value, std in zip(users, vectors, values, noise_std, strict=True):
            row = np.kron(np.eye(self.n)[user], vector) @ self.compute_state_map()[1]
            gain = self.state_covariance @ row / (row @ self.state_covariance @ row + std**2)
            self.state = self.state + gain * (value - self.mean[user] @ vector)
            self.state_covariance = self.state_covariance - np.outer(
                gain, row @ self.state_covariance
            )

    def advance(self):
        retention = (1 - self.population.personal_growth.rate) ** 2
        added_variance = self.population.random_walk_variance * (1 - retention) * retention**self.t
        self.state_covariance += np.diag(
            np.kron([0] + [added_variance] * self.n, self.world.prior_std**2)
        )
        self.t += 1

    @property
    def mean(self):
        offset, L = self.compute_state_map()
        return (offset + L @ self.state).reshape(self.n, self.d)

    @property
    def covariance(self):
        L = self.compute_state_map()[1]
        return L @ self.state_covariance @ L.T


def compute_undirected_adjacency(world):
    """Return the 0/1 matrix of the pairs in which either user follows the other."""
    follows = world.influence.weights @ np.eye(world.n_users)
    return ((follows + follows.T > 0) & ~np.eye(world.n_users, dtype=bool)).astype(float)


def extract_user_blocks(covariance, d):
    return np.array([covariance[k : k + d, k : k + d] for k in range(0, len(covariance), d)])


def compute_upper_bounds(mean, covariances, items, c):
    """Return the upper confidence bound of each user and item, shape (n, M)."""
    variances = np.einsum("md,nde,me->nm", items, covariances, items)
    return mean @ items.T + c * np.sqrt(variances)


def compute_symmetric_root(matrix):
    eigenvalues, eigenvectors = np.linalg.eigh(matrix)
    return eigenvectors @ np.diag(np.sqrt(eigenvalues)) @ eigenvectors.T


def enumerate_vertices(mean, offsets):
    """Return all 2 n d vertices, from the (nd, nd) matrix whose columns are their offsets."""
    return [mean + sign * column.reshape(mean.shape) for column in offsets.T for sign in (1, -1)]
