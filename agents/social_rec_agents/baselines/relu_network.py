"""NeuralUCB's network and diagonal design matrix. No other module of the agents imports PyTorch."""

import contextlib
import math
from collections.abc import Generator

import numpy as np
import torch

from social_rec_env.utils.arrays import Array


@contextlib.contextmanager
def use_single_thread() -> Generator[None]:
    """Limit PyTorch to one thread. On these small tensors, threads mostly wait for each other."""
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(thread_count)


class ReLUNetwork:
    """The paper's f = sqrt(m) W2 relu(W1 (c, c) / sqrt(2)), for a user-item context c.

    Duplicating c makes the initial output 0. The two halves (A, B) of W1 then always receive equal
    gradients, so only (A + B) / sqrt(2) is stored. It is split into `item_weights` (d, m) and
    `user_weights` (n, m), of which a context reads one row.

    Args:
        item_inputs: The (M, d) item parts of the contexts.
        user_input: The nonzero entry of a context's user part.
        n_users: The length of a context's user part.
        width: The even number m of hidden units.
        ridge: The paper's lambda.
        rng: Draws the initial weights.
    """

    def __init__(
        self,
        *,
        item_inputs: Array,
        user_input: float,
        n_users: int,
        width: int,
        ridge: float,
        rng: np.random.Generator,
    ) -> None:
        self._item_inputs, self._user_input = item_inputs.astype(np.float32), user_input
        self._width, self._ridge = width, ridge
        n_features = item_inputs.shape[1]
        half = rng.normal(0, math.sqrt(2 / width), (n_features + n_users + 1, width // 2))
        initial_weights = np.hstack([half, half]).astype(np.float32)
        initial_weights[-1, width // 2 :] *= -1
        self._initial_weights = initial_weights
        # One row for each feature, then for each user, then W2. The same layout holds diag(Z).
        # Scoring reads these NumPy arrays, since PyTorch's overhead would dominate a round.
        self.weights = initial_weights.copy()
        self._design = np.full(initial_weights.shape, ridge)
        self._n_features = n_features

    def compute_upper_bounds(self, users: Array, items: Array, exploration: float) -> Array:
        """Return f + `exploration` sqrt(g' Z^-1 g / m) for (k,) `users` and (k, c) `items`."""
        inputs, user_rows = self._item_inputs.take(items, 0), self._n_features + users[:, None]
        hidden, sensitivities = self._compute_activations(inputs, user_rows)
        input_terms = inputs**2 @ (1 / self._design[: self._n_features])
        input_terms += self._user_input**2 / self._design[user_rows]
        variances = np.vecdot(sensitivities**2, input_terms) + hidden**2 @ (1 / self._design[-1])
        means = math.sqrt(self._width) * (hidden @ self.weights[-1])
        return means + exploration * np.sqrt(variances)

    def update_design(self, users: Array, items: Array) -> None:
        """Add diag(g g') / m to Z, for the (k,) `users` and their (k,) `items`."""
        inputs, user_rows = self._item_inputs.take(items, 0), self._n_features + users
        hidden, sensitivities = self._compute_activations(inputs, user_rows)
        # An entry of A or B sees its input divided by sqrt(2).
        squared_sensitivities = sensitivities**2 / 2
        self._design[: self._n_features] += inputs.T**2 @ squared_sensitivities
        np.add.at(self._design, user_rows, self._user_input**2 * squared_sensitivities)
        self._design[-1] += (hidden**2).sum(axis=0)

    def apply_gradient_step(
        self,
        users: Array,
        items: Array,
        responses: Array,
        learning_rate: float,
        response_count: int,
    ) -> None:
        """Take an SGD step on mean (f - r)^2 / 2 + m lambda |theta - theta_0|^2 / (2 t).

        Args:
            users: The batch's (b,) user indices.
            items: Its (b,) item indices.
            responses: Its (b,) responses r.
            learning_rate: The step size.
            response_count: The number t of responses that the batch is sampled from.

        Raises:
            FloatingPointError: The loss is not finite.
        """
        weights = torch.from_numpy(self.weights)
        user_rows = torch.from_numpy(self._n_features + users)
        item_weights = weights[: self._n_features].requires_grad_()
        user_weights = weights.index_select(0, user_rows).requires_grad_()
        output_weights = weights[-1].requires_grad_()
        inputs = torch.from_numpy(self._item_inputs.take(items, 0))
        hidden = torch.addmm(user_weights, inputs, item_weights, beta=self._user_input).relu()
        errors = math.sqrt(self._width) * (hidden @ output_weights) - torch.from_numpy(responses)
        loss = errors @ errors / (2 * len(users))
        if not math.isfinite(loss.item()):
            raise FloatingPointError(
                f"NeuralUCB's training diverged with learning_rate={learning_rate:g} and "
                f"ridge={self._ridge:g}; decrease learning_rate"
            )
        gradients = torch.autograd.grad(loss, (item_weights, user_weights, output_weights))
        decay = learning_rate * self._width * self._ridge / response_count
        weights.lerp_(torch.from_numpy(self._initial_weights), decay)
        weights[: self._n_features].sub_(gradients[0], alpha=learning_rate)
        weights.index_add_(0, user_rows, -learning_rate * gradients[1])
        weights[-1].sub_(gradients[2], alpha=learning_rate)

    def _compute_activations(self, inputs: Array, user_rows: Array) -> tuple[Array, Array]:
        """Return the hidden layer, and the gradient of f / sqrt(m) in its pre-activations."""
        preactivations = inputs @ self.weights[: self._n_features]
        preactivations += self._user_input * self.weights[user_rows]
        return np.maximum(preactivations, 0), (preactivations > 0) * self.weights[-1]
