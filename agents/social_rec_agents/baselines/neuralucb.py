"""NeuralUCB (Zhou, Li and Gu, ICML 2020)."""

import importlib.util
from array import array
from typing import ClassVar, override

import numpy as np

from social_rec_agents.base import SearchSpace
from social_rec_agents.baselines.item_scoring import ItemScoringAgent
from social_rec_agents.baselines.ridge import MIN_PENALTY, resolve_exploration
from social_rec_agents.feedback_rows import require_items
from social_rec_env.interfaces import Briefing, Feedback
from social_rec_env.utils.arrays import Array
from social_rec_env.utils.validation import validate_array_size, validate_integer, validate_number
lazy from social_rec_agents.baselines.relu_network import ReLUNetwork, use_single_thread


class NeuralUCB(ItemScoringAgent):
    """UCB on a neural network of the item's features and the user's index. It needs PyTorch.

    The score of a context is f + `exploration` sqrt(g' Z^-1 g / m), where f is the output of a
    network with m hidden units, g its gradient, and Z the diagonal of `ridge` I + sum g g' / m over
    the contexts played. The context is (sqrt(1 - `user_weight`) x / max |x|, sqrt(`user_weight`)
    e_u), with x the item's features and e_u the user's one-hot vector, so its norm is at most 1.
    Under position-based clicks, a target is the click divided by its examination probability.

    Args:
        briefing: The env's briefing, with a finite catalog.
        exploration: The paper's gamma, a constant. Default: 1 for ratings, 0.3 for clicks.
        ridge: The paper's lambda, in Z and in the penalty m lambda |theta - theta_0|^2 / 2.
        user_weight: In [0, 1]. With 0, all users share one function of the item.
        width: The number m of hidden units, which must be even.
        learning_rate: The step size of SGD on the paper's loss, divided by the number of responses.
        training_interval: The number of responses between two trainings.
        gradient_steps: The paper's J: the SGD steps of one training, from the current weights.
        batch_size: The responses in one SGD step, sampled with replacement from all so far.
        seed: Seeds the initial weights, the batches and the tie-breaking.

    Raises:
        ValueError: PyTorch is not installed, or a parameter is invalid.
    """

    search_space: ClassVar[SearchSpace] = {
        "exploration": (0.001, 10.0),
        "ridge": (1e-4, 10.0),
        "learning_rate": (3e-4, 0.1),
    }

    def __init__(
        self,
        briefing: Briefing,
        *,
        exploration: float | None = None,
        ridge: float = 0.1,
        user_weight: float = 0.5,
        width: int = 100,
        learning_rate: float = 0.003,
        training_interval: int = 100,
        gradient_steps: int = 50,
        batch_size: int = 128,
        seed: int | None = None,
    ) -> None:
        if importlib.util.find_spec("torch") is None:
            raise ValueError("NeuralUCB needs PyTorch: pip install 'social-rec-env[torch]'")
        self.width = validate_integer("width", width, low=2)
        if self.width % 2:
            raise ValueError(f"width must be even, got {width}")
        super().__init__(briefing, elements_per_item=self.width + briefing.n_features, seed=seed)
        self.exploration = resolve_exploration(briefing, exploration)
        self.ridge = validate_number("ridge", ridge, MIN_PENALTY)
        self.user_weight = validate_number("user_weight", user_weight, 0, 1)
        self.learning_rate = validate_number("learning_rate", learning_rate)
        self.training_interval = validate_integer("training_interval", training_interval)
        self.gradient_steps = validate_integer("gradient_steps", gradient_steps)
        self.batch_size = validate_integer("batch_size", batch_size)
        validate_array_size(
            "NeuralUCB's weights", (briefing.n_users + briefing.n_features) * self.width
        )
        validate_array_size(
            "NeuralUCB's batch", self.batch_size * (briefing.n_features + self.width)
        )

    @override
    def reset(self) -> None:
        super().reset()
        max_norm = np.linalg.norm(self.item_vectors, axis=1).max() or 1.0
        self._network = ReLUNetwork(
            item_inputs=(1 - self.user_weight) ** 0.5 * self.item_vectors / max_norm,
            user_input=self.user_weight**0.5,
            n_users=self.briefing.n_users,
            width=self.width,
            ridge=self.ridge,
            rng=self.rng,
        )
        self._users, self._items, self._responses = array("q"), array("q"), array("f")
        self._trained_response_count = 0

    @override
    def compute_scores(self, users: Array, items: Array) -> Array:
        return self._network.compute_upper_bounds(users, items, self.exploration)

    @override
    def learn_feedback(self, feedback: Feedback) -> None:
        items = require_items(feedback, "NeuralUCB")
        self._network.update_design(feedback.users, items)
        self._users.extend(feedback.users.tolist())
        self._items.extend(items.tolist())
        probabilities = self.briefing.task.get_examination_probabilities(feedback)
        responses = feedback.values if probabilities is None else feedback.values / probabilities
        self._responses.extend(responses.tolist())
        if len(self._responses) >= self._trained_response_count + self.training_interval:
            self._train_network()

    def _train_network(self) -> None:
        """Run `gradient_steps` steps of SGD on all responses so far."""
        self._trained_response_count = response_count = len(self._responses)
        users, items, responses = map(np.array, (self._users, self._items, self._responses))
        with use_single_thread():
            for _ in range(self.gradient_steps):
                rows = self.rng.integers(response_count, size=self.batch_size)
                self._network.apply_gradient_step(
                    users[rows], items[rows], responses[rows], self.learning_rate, response_count
                )
