"""`compute_true_policy_value`: the simulator's ground truth for an off-policy estimate."""

from typing import Any, cast

import gymnasium as gym
import numpy as np

from social_rec_env.envs.replay import ReplayEnv
from social_rec_env.envs.simulated import SimulatedEnv
from social_rec_env.interfaces import Agent
from social_rec_env.interfaces.env import unwrap_env
from social_rec_env.ope.collection import inspect_env
from social_rec_env.ope.policies import FrozenAgent, Policy, RowValues, validate_probabilities
from social_rec_env.simulation.click_models import make_click_model
from social_rec_env.simulation.response_models import RatingResponseModel, is_elementwise
from social_rec_env.simulation.slate_responses import SlateResponseModel
from social_rec_env.utils.arrays import Array, iterate_row_slices
from social_rec_env.utils.seeding import Stream, make_generator
from social_rec_env.utils.validation import validate_integer

SLATE_SAMPLE_COUNT = 32
"""The slates sampled for each row. The exact expectation has c! / (c - K)! terms."""


def compute_true_policy_value(
    env: gym.Env[Any, Any], policy: Policy, *, seed: int | None = None, first_step: int = 0
) -> float:
    """Play a policy for one episode, and compute the mean of its rows' expected rewards.

    The expectation is exact over the responses, and over probabilities of single items. It is
    sampled for slates, for an agent's own randomness, and under a custom `sample_outcome`.

    Args:
        env: A single or replay env with a finite catalog and a time limit. It is reset.
        policy: Probabilities, a function or an agent, as for `estimate_policy_value`.
        seed: The seed of `env.reset`. A log's seed gives the same users and candidates.
        first_step: Steps before this one play a constant action and do not count. It matches a log
            whose first rows were used for training.

    Returns:
        The expected reward of a row.

    Raises:
        ValueError: `env` is unsupported, or an argument is invalid.
    """
    env_briefing, step_count, n_items = inspect_env(env, "compute_true_policy_value()")
    first_step = validate_integer("first_step", first_step, low=0, limit=step_count - 1)
    base_env, task = unwrap_env(env, "compute_true_policy_value()"), env_briefing.task
    k, slate_size = task.count_served_users(env_briefing.n_users), task.slate_size or 1
    row_count, candidate_count = (step_count - first_step) * k, task.candidates or n_items
    if isinstance(policy, Agent):
        player = FrozenAgent(policy, task)
    else:
        values = RowValues("policy", policy, (row_count, candidate_count))
        player = _StochasticPolicy(values, base_env, env_briefing.n_users, seed)
    whole_catalog = np.broadcast_to(np.arange(n_items), (k, n_items))

    env.reset(seed=seed)
    for _ in range(first_step):
        env.step(np.tile(np.arange(slate_size), k))
    sampled_total = 0.0
    for offset in range(0, row_count, k):
        users, candidates = base_env.request
        candidates = whole_catalog if candidates is None else candidates
        info = env.step(player.select_actions(users, candidates, offset).ravel())[-1]
        sampled_total += info["expected_reward"]
    if isinstance(player, _StochasticPolicy) and player.has_item_responses:
        return player.total_reward / row_count
    return sampled_total / row_count


class _StochasticPolicy:
    """Samples actions, and sums their expected rewards if the env has each item's response."""

    def __init__(self, values: RowValues, env: Any, n_users: int, seed: int | None) -> None:
        self._values, self._env, self._slate_size = values, env, env.task.slate_size
        self._rng = make_generator(seed, Stream.TARGET_POLICY)
        self._click_model = make_click_model(env.task, n_users, None) if self._slate_size else None
        self.total_reward = 0.0
        model = env.response_model if isinstance(env, SimulatedEnv) else None
        if isinstance(model, SlateResponseModel):
            model = model.item_model
        self._item_model = cast(RatingResponseModel, model)
        self.has_item_responses = isinstance(env, ReplayEnv) or (
            model is not None and is_elementwise(type(model))
        )

    def select_actions(self, users: Array, candidates: Array, offset: int) -> Array:
        """Return (k, K) sampled actions for the rows from index `offset`."""
        sample_count = SLATE_SAMPLE_COUNT if self._click_model else 1
        actions = []
        for rows in iterate_row_slices(len(users), sample_count * candidates.shape[1]):
            log_rows = slice(offset + rows.start, offset + rows.stop)
            probabilities = self._values.evaluate_rows(log_rows, users[rows], candidates[rows])
            validate_probabilities(probabilities, self._slate_size, log_rows.start)
            samples = self._sample_slates(probabilities, sample_count)
            actions.append(samples[0])
            if not self.has_item_responses:
                continue
            responses = self._compute_item_responses(users[rows], candidates[rows])
            if self._click_model is None:
                self.total_reward += float(np.vdot(probabilities, responses))
            else:
                slate_responses = np.take_along_axis(responses[None], samples, axis=-1)
                rewards = self._click_model.compute_rewards(slate_responses)
                self.total_reward += float(rewards.sum()) / sample_count
        return np.concatenate(actions)

    def _sample_slates(self, probabilities: Array, sample_count: int) -> Array:
        """Return (sample_count, k, K) samples without replacement, by the Gumbel top-K method."""
        with np.errstate(divide="ignore"):
            keys = np.log(probabilities) + self._rng.gumbel(
                size=(sample_count, *probabilities.shape)
            )
        if self._slate_size is None:
            return keys.argmax(axis=-1, keepdims=True)
        return np.argsort(-keys)[..., : self._slate_size]

    def _compute_item_responses(self, users: Array, candidates: Array) -> Array:
        """Return the (k, c) expected responses to the candidates, if they are examined."""
        env = self._env
        if isinstance(env, ReplayEnv):
            liked = env.likes.liked
            liked_items = (liked.indices[liked.indptr[i] : liked.indptr[i + 1]] for i in users)
            return np.array(list(map(np.isin, candidates, liked_items, strict=False)), float)
        model = self._item_model
        offers = candidates if env.task.candidates else None
        ratings = model.rating_function.compute_offer_ratings(env.profiles[users], offers)
        return model.compute_expected_responses(ratings)
