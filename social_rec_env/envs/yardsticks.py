"""Reference policies, whose expected rewards give a scale to an agent's results."""

from typing import TypeGuard

import numpy as np

from social_rec_env.catalogs import Catalog, FiniteCatalog
from social_rec_env.envs.simulated import SimulatedEnv, unwrap_simulated_env
from social_rec_env.interfaces.env import GymEnv, unwrap_env
from social_rec_env.simulation.response_models import (
    RATING_TOLERANCE,
    RatingResponseModel,
    ResponseModel,
    is_elementwise,
    list_random_items,
)
from social_rec_env.social import planning
from social_rec_env.utils.arrays import Array, iterate_row_slices
from social_rec_env.worlds.world import World

_SUMMATION_TOLERANCE = 1e-12
"""The relative float64 rounding error below which a positive regret is zero."""


class SingleItem:
    """The best fixed item for all users, selected in hindsight. Call `record` after each step.

    It is undefined with candidates, which may exclude the item; where the actions may change the
    profiles; for a nonlinear response on a convex catalog, where the maximization is not convex;
    and for slates or a response model with its own `sample_outcome`.

    Args:
        env: A single or replay env, wrapped or not.

    Raises:
        ValueError: `env` is from another package.
    """

    def __init__(self, env: GymEnv) -> None:
        self._env = base_env = unwrap_env(env, "SingleItem")
        self._optimal_rewards: list[float] = []
        self._accumulator = (
            _make_reward_accumulator(base_env) if isinstance(base_env, SimulatedEnv) else None
        )

    def record(self) -> None:
        """Record the env's last step."""
        if self._accumulator is not None:
            outcome = self._env.outcome
            assert outcome is not None and outcome.profiles is not None, "call env.step() first"
            self._optimal_rewards.append(outcome.optimal_reward)
            self._accumulator.add_step(outcome.profiles)

    def regret(self) -> Array | None:
        """Select the item, and compute its regret.

        Returns:
            The (steps,) regret at each recorded step, or None if the policy is undefined.
        """
        if self._accumulator is None:
            return None
        if not self._optimal_rewards:
            return np.zeros(0)
        rewards = self._accumulator.compute_best_item_rewards()
        return compute_regret(np.array(self._optimal_rewards), rewards)


def single_item_share(world: World) -> float:
    """Compute the normalized regret of the best fixed item at the steady state.

    Args:
        world: The ground truth. Its users respond with ratings.

    Returns:
        The item's regret divided by Random's, or 0 if that is 0. Near 0 the world is trivial,
        since personalization gains nothing.
    """
    profiles = world.influence.steady(world.profiles, world.alpha)
    optimal_reward = world.catalog.best_value(profiles).sum(keepdims=True)
    random_reward = profiles.sum(axis=0) @ world.catalog.average()
    random_regret = compute_regret(optimal_reward, random_reward).item()
    if not random_regret:
        return 0.0
    accumulator = _LinearRewardAccumulator(world.catalog)
    accumulator.add_step(profiles)
    regret = compute_regret(optimal_reward, accumulator.compute_best_item_rewards()).item()
    return float(regret / random_regret)


def supports_played_out(env: SimulatedEnv) -> bool:
    """Return whether the env has the linear, stationary model that `played_out` assumes."""
    return env.has_fixed_dynamics and not env.task.has_requests and _is_linear(env.response_model)


def played_out(env: GymEnv, steps: int) -> dict[str, Array]:
    """Roll out four reference policies, each on the profiles that its own actions induce.

    Args:
        env: A single env at step 0, in which every user rates an item of the whole catalog at
            each step. It is not modified.
        steps: The length of the rollouts.

    Returns:
        The (steps,) expected rewards of each policy: "random"; "single_item", one fixed item for
        all users, averaged over that item; "greedy", each user's currently best item; and
        "best_plan", the best action sequence found, which is not proven optimal. The last two use
        the ground truth.

    Raises:
        ValueError: `env` has no profiles, is not at step 0, or has arrivals, candidates, slates,
            nonlinear responses, or non-stationary or custom dynamics.
    """
    base_env = unwrap_simulated_env(env, "played_out()")
    if not supports_played_out(base_env):
        task = base_env.task
        raise ValueError(
            "played_out() requires every user to rate an item of the whole catalog at each step, "
            f"with linear ratings and fixed dynamics, got arrivals={task.arrivals}, "
            f"candidates={task.candidates}, slate_size={task.slate_size}, "
            f"{type(base_env.response_model).__name__} with "
            f"is_linear={_is_linear(base_env.response_model)} and "
            f"has_fixed_dynamics={base_env.has_fixed_dynamics}"
        )
    if base_env.elapsed_steps:
        raise ValueError(
            f"played_out() requires elapsed_steps=0, got {base_env.elapsed_steps}; reset the env"
        )
    world, initial, rng = base_env.world, base_env.profiles, np.random.default_rng(0)
    dynamics, catalog, inherent = world.dynamics, world.catalog, world.profiles
    plans = {
        "greedy": planning.make_greedy_plan(dynamics, catalog, inherent, initial, steps, rng),
        "best_plan": planning.plan(dynamics, catalog, inherent, initial, steps, rng),
    }
    linear, quadratic = planning.compute_constant_item_rewards(dynamics, inherent, initial, steps)
    mean_item, items = catalog.average(), list_random_items(catalog)
    return {
        # Random's item is independent of the current profiles, so its reward is the mean item's.
        "random": linear @ mean_item + quadratic * (mean_item @ mean_item),
        "single_item": linear @ mean_item + quadratic * np.vecdot(items, items).mean(),
    } | {
        name: planning.compute_rewards(dynamics, inherent, initial, plan.vectors)
        for name, plan in plans.items()
    }


def compute_regret(optimal_rewards: Array, rewards: Array) -> Array:
    """Return each step's regret, with rounding errors set to 0 since it is used as a divisor."""
    gaps, scales = optimal_rewards - rewards, np.abs(optimal_rewards)
    is_rounding = (-RATING_TOLERANCE * scales <= gaps) & (gaps <= _SUMMATION_TOLERANCE * scales)
    return np.where(is_rounding, 0.0, gaps)


class _LinearRewardAccumulator:
    """Stores the sum of each step's profiles, which is sufficient for a linear response."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._profile_sums: list[Array] = []

    def add_step(self, profiles: Array) -> None:
        self._profile_sums.append(np.add.reduce(profiles, 0))

    def compute_best_item_rewards(self) -> Array:
        profile_sums, catalog = np.array(self._profile_sums), self._catalog
        best_action = catalog.best(profile_sums.sum(axis=0)[None], np.random.default_rng(0))
        return profile_sums @ catalog.vectors(best_action)[0]


class _NonlinearRewardAccumulator:
    """Stores each step's (k, d) profiles or its (M,) item rewards, whichever is smaller."""

    def __init__(self, items: Array, model: RatingResponseModel, served_count: int) -> None:
        self._items, self._model = items, model
        self._stores_profiles = served_count * items.shape[1] < len(items)
        self._total_rewards = np.zeros(len(items))
        self._history: list[Array] = []

    def add_step(self, profiles: Array) -> None:
        rewards = np.zeros(len(self._items))
        for rows in iterate_row_slices(len(profiles), len(self._items)):
            mean_ratings = self._model.rating_function.compute_item_ratings(
                profiles[rows], self._items
            )
            rewards += self._model.compute_expected_responses(mean_ratings).sum(axis=0)
        self._total_rewards += rewards
        self._history.append(profiles if self._stores_profiles else rewards)

    def compute_best_item_rewards(self) -> Array:
        best_index = self._total_rewards.argmax()
        if self._stores_profiles:
            mean_ratings = self._model.rating_function.compute_ratings(
                np.array(self._history), self._items[best_index]
            )
            return self._model.compute_expected_responses(mean_ratings).sum(axis=1)
        return np.array([rewards[best_index] for rewards in self._history])


def _make_reward_accumulator(
    env: SimulatedEnv,
) -> _LinearRewardAccumulator | _NonlinearRewardAccumulator | None:
    """Return the accumulator for the env's response model; None if `SingleItem` is undefined."""
    if env.scored_by != "regret" or env.task.candidates is not None:
        return None
    model, catalog = env.response_model, env.world.catalog
    if not _is_function_of_ratings(model):
        return None
    if model.is_linear:
        return _LinearRewardAccumulator(catalog)
    if not isinstance(catalog, FiniteCatalog):
        return None
    served_count = env.task.count_served_users(env.world.n_users)
    return _NonlinearRewardAccumulator(catalog.items, model, served_count)


def _is_linear(model: ResponseModel) -> bool:
    return _is_function_of_ratings(model) and model.is_linear


def _is_function_of_ratings(model: ResponseModel) -> TypeGuard[RatingResponseModel]:
    """Return whether `compute_expected_responses` determines the model's expected rewards."""
    return is_elementwise(type(model))
