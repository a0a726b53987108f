"""Click models, which combine the responses to single items into the response to a slate.

The simulated and the replay envs share them. Arrays have any leading axes, then one for the K
positions of a slate or for the c items offered.
"""

from collections.abc import Callable
from typing import NamedTuple, override

import numpy as np

from social_rec_env.interfaces import Feedback, Task
from social_rec_env.interfaces.outcome import SlateOutcome
from social_rec_env.interfaces.slates import find_repeats, label_positions
from social_rec_env.simulation.random_streams import BufferedRandomStream
from social_rec_env.utils.arrays import Array
from social_rec_env.utils.seeding import Stream


class BestSlates(NamedTuple):
    """The best slates on offer.

    Attributes:
        item_responses: The (k, K) highest expected responses offered, in descending order.
        rewards: The (k,) expected rewards of those items in the best order.
    """

    item_responses: Array
    rewards: Array


class IndependentClickModel:
    """Every position is examined, so a slate's reward is the sum over its distinct items.

    Args:
        task: A task with slates.
        n_users: n.
        num_envs: The length of every array's first axis; None for one env and no such axis.
    """

    def __init__(self, task: Task, n_users: int, num_envs: int | None) -> None:
        assert task.slate_size is not None
        self.slate_size, self._name = task.slate_size, task.click_model

    def reset(self, entropies: dict[int, int]) -> None:
        """Reseed the envs whose indices are the keys of `entropies`."""

    def compute_rewards(self, item_responses: Array) -> Array:
        """Return the expected rewards of slates, from their items' expected responses."""
        return np.add.reduce(item_responses, -1)

    def compute_optimal_rewards(self, best_responses: Array) -> Array:
        """Return the best slates' expected rewards, from the K best responses, descending."""
        # Repeating the first item earns 0, which is better than a negative rating.
        return best_responses[..., 0] + np.add.reduce(np.maximum(best_responses[..., 1:], 0), -1)

    def compute_random_rewards(self, offered_responses: Array) -> Array:
        """Return the expected rewards of K distinct items, drawn uniformly from the c offered."""
        return self.slate_size * offered_responses.mean(axis=-1)

    def evaluate_best_slates(self, best_responses: Array) -> BestSlates:
        """Return the (k, K) descending `best_responses` with the optimal rewards."""
        return BestSlates(best_responses, self.compute_optimal_rewards(best_responses))

    def sample_outcome(
        self,
        users: Array,
        vectors: Array,
        items: Array,
        *,
        responses: Array,
        expected_responses: Array,
        best_slates: BestSlates,
        compute_random_rewards: Callable[[], Array],
        profiles: Array | None = None,
    ) -> SlateOutcome:
        """Sample the examination of one step's slates.

        Args:
            users: The (k,) users.
            vectors: The (k * K, d) recommended items.
            items: Their (k * K,) indices.
            responses: The (k, K) float32 responses if every position were examined.
            expected_responses: Their (k, K) expectations.
            best_slates: The result of `evaluate_best_slates`.
            compute_random_rewards: Returns Random's (k,) expected rewards.
            profiles: The (k, d) profiles of the users, if the env has profiles.

        Returns:
            The observed responses and the slates' expected rewards.
        """
        is_repeat = find_repeats(items.reshape(responses.shape))
        if is_repeat is not None:
            responses = np.where(is_repeat, 0, responses)
            expected_responses = np.where(is_repeat, 0, expected_responses)
        positions = label_positions(responses, is_repeat, self._name)
        feedback = Feedback(
            users.repeat(self.slate_size, -1),
            vectors,
            self._mask_unexamined(responses, positions).reshape(items.shape),
            items,
            positions=positions.reshape(items.shape),
        )
        return SlateOutcome(
            (expected_responses, best_slates.item_responses),
            feedback,
            self.compute_rewards(expected_responses),
            best_slates.rewards,
            compute_random_rewards,
            profiles,
        )

    def _mask_unexamined(self, responses: Array, positions: Array) -> Array:
        """Return `responses` with 0 at the positions that are not examined in this step."""
        return responses


class CascadeClickModel(IndependentClickModel):
    """The user clicks the first item that attracts it, and examines no later position."""

    @override
    def compute_rewards(self, item_responses: Array) -> Array:
        return 1.0 - np.multiply.reduce(1.0 - item_responses, -1)

    @override
    def compute_optimal_rewards(self, best_responses: Array) -> Array:
        return self.compute_rewards(best_responses)

    @override
    def compute_random_rewards(self, offered_responses: Array) -> Array:
        # After j rounds, terms[i] sums the products of 1 - p over the j-subsets whose last item is
        # i + j - 1, divided by binomial(c, j).
        skip_probabilities, count = 1.0 - offered_responses, offered_responses.shape[-1]
        terms = skip_probabilities / count
        for j in range(1, self.slate_size):
            terms = np.add.accumulate(terms[..., :-1], -1) * skip_probabilities[..., j:]
            terms *= (j + 1) / (count - j)
        return np.maximum(1.0 - np.add.reduce(terms, -1), 0)

    @override
    def _mask_unexamined(self, responses: Array, positions: Array) -> Array:
        return responses * (positions >= 0)


class PositionClickModel(IndependentClickModel):
    """Each position is examined independently, with its own probability."""

    def __init__(self, task: Task, n_users: int, num_envs: int | None) -> None:
        super().__init__(task, n_users, num_envs)
        assert task.examination_probabilities is not None
        self._probabilities = task.examination_probabilities
        self._descending_probabilities = -np.sort(-self._probabilities)
        shape = (task.count_served_users(n_users), self.slate_size)
        self._uniforms = BufferedRandomStream(
            _sample_uniforms, Stream.EXAMINATION, shape, np.float64, num_envs
        )

    @override
    def reset(self, entropies: dict[int, int]) -> None:
        self._uniforms.reset(entropies)

    @override
    def compute_rewards(self, item_responses: Array) -> Array:
        return np.vecdot(item_responses, self._probabilities)

    @override
    def compute_optimal_rewards(self, best_responses: Array) -> Array:
        return np.vecdot(best_responses, self._descending_probabilities)

    @override
    def compute_random_rewards(self, offered_responses: Array) -> Array:
        return self._probabilities.sum() * offered_responses.mean(axis=-1)

    @override
    def _mask_unexamined(self, responses: Array, positions: Array) -> Array:
        is_examined = self._uniforms.get_sample() < self._probabilities
        self._uniforms.advance()
        return responses * is_examined


_CLICK_MODEL_CLASSES = {
    "independent": IndependentClickModel,
    "cascade": CascadeClickModel,
    "position": PositionClickModel,
}


def make_click_model(task: Task, n_users: int, num_envs: int | None) -> IndependentClickModel:
    """Return the model that `task.click_model` names."""
    return _CLICK_MODEL_CLASSES[task.click_model](task, n_users, num_envs)


def select_largest(values: Array, count: int) -> Array:
    """Return the `count` largest values along the last axis, in descending order."""
    largest = np.partition(values, -count)[..., -count:].copy()  # The copy frees the rest.
    largest.sort()
    return largest[..., ::-1]


def _sample_uniforms(rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
    return rng.random(shape)
