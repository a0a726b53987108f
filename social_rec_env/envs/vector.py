"""The native vector env, which simulates many episodes in batched array operations."""

from collections.abc import Callable
from typing import Any, override

import gymnasium as gym
import numpy as np
from gymnasium.utils import seeding
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space, iterate

from social_rec_env.envs.base import validate_reset_options
from social_rec_env.envs.briefings import get_horizon, iterate_wrappers
from social_rec_env.envs.simulated import SimulatedEnv
from social_rec_env.envs.single import SocialRecEnv
from social_rec_env.interfaces import Briefing, Outcome, Request
from social_rec_env.interfaces.env import EnvFingerprint, get_base_env
from social_rec_env.simulation.nonstationarity import SocialState
from social_rec_env.simulation.response_models import ResponseModel
from social_rec_env.simulation.simulator import make_simulator
from social_rec_env.utils.arrays import Array
from social_rec_env.utils.user_function import UserFunctionError
from social_rec_env.utils.validation import validate_integer
from social_rec_env.worlds.world import World

_GYM_MAKE_WRAPPERS = (
    gym.wrappers.TimeLimit,
    gym.wrappers.OrderEnforcing,
    gym.wrappers.PassiveEnvChecker,
)


@SimulatedEnv.register  # A structural isinstance check would cost more than a step.
class SocialRecVectorEnv(VectorEnv[Any, Array, Array]):
    """`num_envs` instances of `gym.make(env_id, **keywords)`, simulated as one batch.

    ## Description
    The results equal those of Gymnasium's `SyncVectorEnv` for the same seeds and actions.
    `SocialRecEnv` describes the model. Construct this class directly: it is not registered as a
    vector entry point, which would break `gym.make_vec(wrappers=...)`. It does not render.

    ## Action space
    The single env's, with a first axis of length `num_envs`. On a convex catalog, it also accepts
    the shape (num_envs, k, d). An invalid action raises `ValueError` and leaves all envs unchanged.

    ## Observation space
    The single env's, with a first axis of length `num_envs` in each array.

    ## Rewards
    A (num_envs,) array. `info` holds `regret` and `expected_reward` of the same shape, with
    Gymnasium's masks `_regret` and `_expected_reward`.

    ## Start and episode end
    `reset(seed=s)` seeds env i with s + i. An episode never terminates; it is truncated after
    `max_episode_steps`, and is then reset according to `autoreset_mode`.

    ## Arguments
    - `env_id`: an id whose entry point is `SocialRecEnv` itself, with no additional wrappers.
    - `num_envs`: the number of sub-environments.
    - `autoreset_mode`: "NextStep", "SameStep" or "Disabled", or an `AutoresetMode`.
    - `**keywords`: `max_episode_steps`, and the keywords of `SocialRecEnv`.

    Attributes:
        outcome: The last step's ground truth, with a row for each env. The row of an env that used
            the step for its autoreset is undefined.
        elapsed_steps: The (num_envs,) numbers of steps in the current episodes.
        step_listeners: Callbacks that run in each step before truncated envs are reset, so that a
            wrapper can read their final state.
    """

    def __init__(
        self,
        env_id: str = "SocialRec-v0",
        num_envs: int = 1,
        *,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        **keywords: Any,
    ) -> None:
        self.num_envs = validate_integer("num_envs", num_envs)
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        self.metadata = {"autoreset_mode": self.autoreset_mode, "render_modes": []}
        if (render_mode := keywords.get("render_mode")) is not None:
            raise ValueError(
                f"render_mode must be None for the native vector env, got {render_mode!r}; "
                "use gym.make_vec"
            )
        template = gym.make(env_id, **keywords)
        single = _unwrap_template(template, env_id)
        self.world, self.task, self.scored_by = single.world, single.task, single.scored_by
        self.feedback, self.dynamics = single.feedback, single.dynamics
        self.resample, self.description = single.resample, single.description
        self.horizon = get_horizon(template)
        self.model_config = single.model_config
        self.depends_on_actions = single.depends_on_actions
        self.has_fixed_dynamics = single.has_fixed_dynamics
        self._simulator = make_simulator(
            self.world, self.task, self.model_config, resample=self.resample, num_envs=self.num_envs
        )
        self.single_action_space = single.action_space
        self.single_observation_space = single.observation_space
        self.action_space = batch_space(single.action_space, num_envs)
        self.observation_space = batch_space(single.observation_space, num_envs)
        self.outcome: Outcome | None = None
        self.elapsed_steps = np.zeros(num_envs, dtype=int)
        self.step_listeners: list[Callable[[], None]] = []
        self._seeded_rngs = [seeding.np_random() for _ in range(num_envs)]
        self._has_reset = False
        self._reset_seeds: set[int] = set()
        self._ratings = np.zeros(
            (num_envs, self.task.count_responses(self.world.n_users)), np.float32
        )
        self._needs_reset = np.zeros(num_envs, dtype=bool)

    @property
    def worlds(self) -> list[World]:
        """The ground truth of each env's episode. With `resample`, `world` is their template."""
        return list(self._simulator.worlds)

    @property
    def response_model(self) -> ResponseModel:
        """The model that generates the ratings or clicks."""
        return self._simulator.response_model

    @property
    def profiles(self) -> Array:
        """U(t), the read-only (num_envs, n, d) profiles that respond in the next step."""
        self._validate_has_reset()
        return self._simulator.profiles

    @property
    def social_states(self) -> list[SocialState]:
        """Each env's current profiles, inherent profiles and graph."""
        self._validate_has_reset()
        return self._simulator.social_states

    @property
    def counterfactual_profiles(self) -> Array:
        """The value that `profiles` would have at `pull=0`."""
        self._validate_has_reset()
        return self._simulator.compute_counterfactual_profiles(self.elapsed_steps)

    @property
    @override
    def np_random(self) -> tuple[np.random.Generator, ...]:  # pyrefly: ignore[bad-override]
        """Each env's generator, as in `SyncVectorEnv`."""
        return tuple(rng for rng, _ in self._seeded_rngs)

    @property
    @override
    def np_random_seed(self) -> tuple[int, ...]:  # pyrefly: ignore[bad-override]
        """The seed of each env's generator, as in `SyncVectorEnv`."""
        return tuple(seed for _, seed in self._seeded_rngs)

    @property
    def request(self) -> Request:
        """The (num_envs, k) users and (num_envs, k, c) candidates of the next step."""
        return self._simulator.request_sampler.request

    @property
    def fingerprint(self) -> EnvFingerprint:
        """The digests and reset seeds that `Training.of` records."""
        return self._simulator.compute_fingerprint(self._reset_seeds)

    def get_full_briefing(self) -> Briefing:
        """Return one env's briefing at the highest `reveal` level. Agents use `briefing`."""
        return self._simulator.make_briefing(self.model_config.disclosed_dynamics)

    @override
    def reset(
        self, *, seed: int | list[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Start new episodes.

        Args:
            seed: A list of `num_envs` seeds, or one integer, for `seed + i` in env i. An env whose
                seed is None keeps its generator.
            options: May hold "reset_mask", a (num_envs,) bool array of the envs to reset.

        Returns:
            The observations of all envs, and an `info` with the same keys as in `step`.

        Raises:
            ValueError: `seed` or `options` is invalid.
            gymnasium.error.ResetNeeded: The first reset does not include every env.
        """
        validate_reset_options(options, supported=["reset_mask"])
        if seed is None or isinstance(seed, int | np.integer):
            seed = [None if seed is None else int(seed) + index for index in range(self.num_envs)]
        if len(seed) != self.num_envs:
            raise ValueError(f"seed must have length num_envs={self.num_envs}, got {len(seed)}")
        mask = self._parse_reset_mask(options or {})
        for env_index in np.flatnonzero(mask).tolist():
            if (env_seed := seed[env_index]) is not None:
                self._seeded_rngs[env_index] = seeding.np_random(env_seed)
                self._reset_seeds.add(env_seed)
        self._has_reset = True
        self._reset_envs(mask)
        return self._make_observations(), _make_info(np.zeros(len(mask)), np.zeros(len(mask)), mask)

    @override
    def step(self, actions: Array) -> tuple[Any, Array, Array, Array, dict[str, Any]]:
        """Step every env.

        Args:
            actions: An element of `action_space`. An env that autoresets ignores its row.

        Returns:
            The observations, the (num_envs,) rewards, terminations and truncations, and `info`.

        Raises:
            ValueError: An action is invalid. All envs are unchanged.
            gymnasium.error.ResetNeeded: `reset` has not been called, or an episode has ended and
                autoreset is disabled.
        """
        self._validate_has_reset()
        needs_reset = self._needs_reset
        if self.autoreset_mode is AutoresetMode.DISABLED and needs_reset.any():
            raise gym.error.ResetNeeded(
                f"the episodes of envs {np.flatnonzero(needs_reset).tolist()} have ended and "
                "autoreset_mode='Disabled'; call reset()"
            )
        self.outcome = outcome = self._step_simulator(actions, needs_reset)
        self._ratings = outcome.feedback.values.copy()
        rewards, regrets, expected_rewards = (
            np.where(needs_reset, 0.0, values)
            for values in (outcome.reward, outcome.regret, outcome.expected_reward)
        )
        self.elapsed_steps += 1
        if needs_reset.any():
            self._reset_envs(needs_reset.copy())
        truncated = self.elapsed_steps >= (self.horizon or np.inf)
        self._needs_reset = truncated.copy()
        for listener in self.step_listeners:
            listener()
        info: dict[str, Any] = {}
        if self.autoreset_mode is AutoresetMode.SAME_STEP and truncated.any():
            info = self._make_final_info(regrets, expected_rewards, truncated)
            self._reset_envs(truncated)
            regrets[truncated] = expected_rewards[truncated] = 0
        info |= _make_info(regrets, expected_rewards, np.ones(self.num_envs, dtype=bool))
        return self._make_observations(), rewards, np.zeros_like(truncated), truncated, info

    def _step_simulator(self, actions: Array, needs_reset: Array) -> Outcome:
        vectors, items = self._decode_actions(actions, needs_reset)
        if not self.has_fixed_dynamics:
            self._simulator.end_episodes(np.flatnonzero(needs_reset).tolist())
        try:
            return self._simulator.step(vectors, items)
        except UserFunctionError as error:
            error.add_step(self.elapsed_steps)
            self._has_reset = False  # The step is incomplete.
            raise

    def _validate_has_reset(self) -> None:
        if not self._has_reset:
            raise gym.error.ResetNeeded(f"call reset() on {type(self).__name__} first")

    def _parse_reset_mask(self, options: dict[str, Any]) -> Array:
        mask = np.asarray(options.get("reset_mask", np.ones(self.num_envs, dtype=bool)))
        if mask.dtype != bool or mask.shape != (self.num_envs,):
            raise ValueError(
                f"options['reset_mask'] must be a bool array of shape ({self.num_envs},), "
                f"got dtype={mask.dtype}, shape={mask.shape}"
            )
        if not mask.any():
            raise ValueError(f"options['reset_mask'] must select at least one env, got {mask}")
        if not (self._has_reset or mask.all()):
            raise gym.error.ResetNeeded(
                f"options['reset_mask'] must select every env in the first reset, got {mask}"
            )
        return mask

    def _decode_actions(self, actions: Array, ignored: Array) -> tuple[Array, Array | None]:
        """Return all envs' item vectors and indices, with zeros for the `ignored` envs' actions."""
        actions, (users, candidates) = np.asanyarray(actions), self.request
        shapes = [self.action_space.shape]
        if isinstance(self.single_action_space, gym.spaces.Box):
            shapes.append((*users.shape, self.world.n_features))
        if actions.shape not in shapes:
            raise ValueError(f"actions must have shape {shapes[0]}, got {actions.shape}")
        if ignored.any():
            actions = actions.copy()
            actions[ignored] = 0
        flat_candidates = None if candidates is None else candidates.reshape(users.size, -1)
        flat_request = Request(users.ravel(), flat_candidates)
        vectors, items = self.task.chosen(actions.ravel(), flat_request, self.world.catalog)
        items = None if items is None else items.reshape(self.num_envs, -1)
        return vectors.reshape(self.num_envs, -1, self.world.n_features), items

    def _make_observations(self) -> Any:
        return self._simulator.request_sampler.make_observation(self._ratings)

    def _reset_envs(self, mask: Array) -> None:
        env_indices = np.flatnonzero(mask).tolist()
        self._simulator.reset({index: self._seeded_rngs[index][0] for index in env_indices})
        self._ratings[mask], self.elapsed_steps[mask], self._needs_reset[mask] = 0, 0, False

    def _make_final_info(
        self, regrets: Array, expected_rewards: Array, mask: Array
    ) -> dict[str, Any]:
        final_observations = np.full(self.num_envs, None, dtype=object)
        observations = iterate(self.observation_space, self._make_observations())
        for env_index, observation in enumerate(observations):
            if mask[env_index]:
                final_observations[env_index] = observation
        return {
            "final_obs": final_observations,
            "_final_obs": mask.copy(),
            "final_info": _make_info(regrets * mask, expected_rewards * mask, mask),
            "_final_info": mask.copy(),
        }


def get_native_vector_env(envs: VectorEnv[Any, Any, Any]) -> SocialRecVectorEnv:
    """Return the native vector env inside any wrappers, or raise a `ValueError`."""
    base_env = get_base_env(envs)
    if not isinstance(base_env, SocialRecVectorEnv):
        raise ValueError(
            f"the vector env must be a SocialRecVectorEnv, got {envs!r}; with gym.make_vec, wrap "
            "each sub-environment by passing wrappers=[...]"
        )
    return base_env


def _unwrap_template(env: gym.Env[Any, Any], env_id: str) -> SocialRecEnv:
    """Return the base env, or raise for a subclass or a wrapper that batching would bypass."""
    base_env = env.unwrapped
    wrappers = [
        wrapper for wrapper in iterate_wrappers(env) if type(wrapper) not in _GYM_MAKE_WRAPPERS
    ]
    if type(base_env) is not SocialRecEnv or wrappers:
        raise ValueError(
            f"env_id={env_id!r} must build a SocialRecEnv with no subclass or additional wrapper, "
            f"got {type(wrappers[0] if wrappers else base_env).__name__}; use gym.make_vec"
        )
    return base_env


def _make_info(regrets: Array, expected_rewards: Array, mask: Array) -> dict[str, Any]:
    return {
        "regret": regrets,
        "_regret": mask.copy(),
        "expected_reward": expected_rewards,
        "_expected_reward": mask.copy(),
    }
