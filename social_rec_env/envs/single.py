"""The single simulated env, which is the entry point of the simulated ids."""

from collections.abc import Iterable
from typing import Any, override

import numpy as np
from numpy.typing import ArrayLike

from social_rec_env.catalogs import Catalog
from social_rec_env.envs.base import BaseEnv
from social_rec_env.envs.simulated import SimulatedEnv
from social_rec_env.interfaces import Briefing, Outcome, Task
from social_rec_env.interfaces.env import EnvFingerprint
from social_rec_env.simulation.model_config import ModelConfig
from social_rec_env.simulation.nonstationarity import SocialState
from social_rec_env.simulation.response_models import (
    ResponseModel,
    resolve_response_model,
)
from social_rec_env.simulation.simulator import make_simulator
from social_rec_env.social.influence import Influence
from social_rec_env.social.network import as_network
from social_rec_env.utils.arrays import Array
from social_rec_env.utils.files import PathLike
from social_rec_env.utils.user_function import FunctionLike, UserFunctionError
from social_rec_env.utils.validation import validate_choice
from social_rec_env.worlds.synthetic import make_world
from social_rec_env.worlds.world import World
lazy from social_rec_env.envs.rendering import Renderer

_STATE_PROPERTIES = ("world", "profiles", "counterfactual_profiles", "request", "response_model")
"""Read-only views of the simulation's state."""


@SimulatedEnv.register  # A structural isinstance check would cost more than a step.
class SocialRecEnv(BaseEnv):
    """Recommend items to users whose profiles evolve under the influence of their neighbours.

    ## Description
    The (n, d) profiles follow U(t+1) = alpha U0 + (1 - alpha) ((1 - pull) P U(t) + pull V(t)).
    U0 holds the inherent profiles, P is the row-stochastic influence matrix, and V(t) holds the
    items recommended at step t. Recommendation influence (`pull`) is 0 by default. Each step
    serves k users: all n, or `arrivals` of them. User i rates item v with <u_i(t), v> plus Gaussian
    noise. U0, P and alpha are hidden: `briefing(env)` returns what an agent may use, and
    `env.unwrapped.world` is the ground truth, for evaluation.

    ## Action space
    On a finite catalog, `MultiDiscrete`: k item indices, or with `candidates` k positions in
    [0, c). On a convex catalog, a flat float32 `Box` of shape (k * d,), which also accepts (k, d);
    rows outside the catalog are projected onto it. An invalid action raises `ValueError` and leaves
    the episode unchanged. With `slate_size=K`, the action and the ratings have k * K entries, user
    by user. An item that repeats in a slate is shown once, and its later positions return 0.

    ## Observation space
    The last step's (k,) float32 ratings or clicks, which are 0 at reset. With `arrivals` or
    `candidates` it is a `Dict` of those `ratings`, the next step's (k,) `users` and, with
    `candidates`, their (k, c) `candidates`, as item indices.

    ## Rewards
    The sum of the ratings or clicks. `info` holds the step's `expected_reward`, and its `regret`
    against the best items offered. Both are for evaluation only, and refer to the profiles that
    responded. `env.unwrapped.outcome` is the step's full `Outcome`. `env.unwrapped.scored_by` is
    the metric that ranks policies: "regret", or "reward" where the profiles may depend on the
    policy, which `env.unwrapped.depends_on_actions` reports.

    ## Start and episode end
    `world_seed` fixes the world, and `reset(seed=)` the noise, the arrivals, the candidates and
    the changes of U0 and P. `reset` has no options. An episode never terminates; it is truncated
    after `max_episode_steps`, which each id sets and `gym.make` can override.

    ## Arguments
    An invalid or conflicting value raises `ValueError`.

    - `n_users`, `n_features`, `n_items`: n, d and M.
    - `catalog`: "finite", "unit_items" (finite, with unit-norm items), "ball", "box", an (M, d)
      array or a `Catalog`.
    - `graph`: a generator's name, a networkx graph, a matrix or the result of `read_graph`.
    - `smoothing`: whether each zero entry of the adjacency matrix becomes 1/n.
    - `alpha`, `pull`, `noise_std`, `start`: as for `World`. `pull` applies to the users who rated
      or clicked in a step, and requires the default `dynamics`.
    - `world_seed`: the seed of the graph, U0 and the items.
    - `world`: a `World`, or the path of a saved one. Of the keywords above, it can be combined
      only with `alpha`, `pull`, `noise_std` and `start`.
    - `arrivals`: k, the number of distinct users sampled for each step. By default all are served.
    - `activity`: n arrival weights, or "degree". By default arrivals are uniform.
    - `candidates`: c, the number of distinct items sampled for each user from a finite catalog.
    - `feedback`: the response model: "rating", or "click", which is 1 if the rating exceeds
      `click_threshold` and else 0; or a custom model's registered name or class.
    - `slate_size`: K, the length of the ordered list that each served user gets, from a finite
      catalog. By default a user gets one item.
    - `click_model`: which positions of a slate are examined: all ("independent"), those up to the
      first click ("cascade"), or each at random ("position"). The last two require clicks.
    - `examination_probabilities`: the K probabilities of "position"; by default 1 / rank.
    - `dynamics`: the transition model: "mean", or "sampled", where each user copies one profile at
      random; or a custom model's registered name; or `f(state, rng)`, which returns the (n, d) next
      profiles from a `DynamicsState`. An object with `reset(rng)` may keep state.
    - `rating_function`: the mean rating: "linear", "tanh" or "quadratic" in <u, v>; or
      `g(profiles (k, d), item_vectors (k, c, d))`, which returns shape (k, c). All but "linear"
      require a finite catalog. `f` and `g` may be given as "module:name" or "file.py:name".
    - `drift`: q in [0, 1], the fraction of U0's prior variance that is drawn again at each step.
    - `change_points`: the steps, from 1, before which U0 is drawn again from the prior.
    - `rewiring_rate`: the probability that a user replaces one of its links in a step.
    - `confidence_radius`: the maximum distance between the profiles of a user and of a neighbour
      who influences it. By default there is none.
    - `resample`: whether each reset samples a new U0 from the prior.
    - `render_mode`: "rgb_array" or None.
    - `defaults`: an id's default values for the keywords of a synthetic world.

    `help(social_rec_env.simulation)` shows how to add a click, rating or transition model.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(
        self,
        *,
        n_users: int | None = None,
        n_features: int | None = None,
        n_items: int | None = None,
        catalog: Catalog | ArrayLike | None = None,
        graph: Any = None,
        smoothing: bool | None = None,
        alpha: ArrayLike | None = None,
        pull: float | None = None,
        noise_std: float | None = None,
        start: str | None = None,
        world_seed: int | None = None,
        world: World | PathLike | None = None,
        arrivals: int | None = None,
        activity: Any = None,
        candidates: int | None = None,
        feedback: str | type[ResponseModel] = "rating",
        click_threshold: float = 0.0,
        slate_size: int | None = None,
        click_model: str = "independent",
        examination_probabilities: ArrayLike | None = None,
        dynamics: FunctionLike = "mean",
        rating_function: FunctionLike = "linear",
        drift: float = 0.0,
        change_points: int | Iterable[int] | None = None,
        rewiring_rate: float = 0.0,
        confidence_radius: float | None = None,
        resample: bool = False,
        render_mode: str | None = None,
        defaults: dict[str, Any] | None = None,
    ) -> None:
        if render_mode is not None:
            validate_choice("render_mode", render_mode, self.metadata["render_modes"])
        world_keywords = {
            "n_users": n_users,
            "n_features": n_features,
            "n_items": n_items,
            "catalog": catalog,
            "graph": graph,
            "smoothing": smoothing,
            "alpha": alpha,
            "pull": pull,
            "noise_std": noise_std,
            "start": start,
            "world_seed": world_seed,
        }
        world = make_world(world, defaults, world_keywords)
        if isinstance(activity, str):
            validate_choice("activity", activity, ["degree"])
            activity = world.influence.degrees
        feedback_kind = resolve_response_model(feedback).feedback_kind
        task = Task(
            arrivals,
            activity,
            candidates,
            feedback_kind,
            click_threshold,
            slate_size,
            click_model,
            examination_probabilities,
        )
        self.model_config = models = ModelConfig(
            world,
            task,
            feedback=feedback,
            rating_function=rating_function,
            dynamics=dynamics,
            drift=drift,
            change_points=change_points,
            rewiring_rate=rewiring_rate,
            confidence_radius=confidence_radius,
        )
        self._simulator = make_simulator(world, task, models, resample=resample)
        super().__init__(task, world.n_users, world.catalog, self._simulator.request_sampler)
        self.feedback, self.dynamics = feedback, dynamics
        self.resample, self.render_mode = resample, render_mode
        self.depends_on_actions = models.depends_on_actions
        self.has_fixed_dynamics = models.has_fixed_dynamics
        # An explicit pull=0 is the control of a sweep, so it must be ranked by the same metric.
        is_control = pull is not None and models.supports_pull
        self.scored_by = "reward" if self.depends_on_actions or is_control else "regret"
        self._cumulative_scores = [0.0]
        self._renderer: Renderer | None = None
        self._overridden_state = [
            name
            for name in _STATE_PROPERTIES
            if getattr(type(self), name) is not getattr(SocialRecEnv, name)
        ]
        if type(self).step is SocialRecEnv.step:
            self._validate_state_not_overridden()

    @property
    def world(self) -> World:
        """The ground truth at the start of this episode. Never pass it to an agent."""
        return self._simulator.worlds[0]

    @property
    def response_model(self) -> ResponseModel:
        """The model that generates the ratings or clicks."""
        return self._simulator.response_model

    @property
    def profiles(self) -> Array:
        """U(t), the read-only (n, d) profiles that respond in the next step."""
        self._validate_has_reset()
        return self._simulator.profiles[0]

    @property
    def social_states(self) -> list[SocialState]:
        """The current profiles, inherent profiles and graph, in a list as on the vector env."""
        self._validate_has_reset()
        return self._simulator.social_states

    @property
    def inherent_profiles(self) -> Array:
        """U0(t), the (n, d) inherent profiles after any drift and change points so far."""
        return self.social_states[0].inherent_profiles

    @property
    def influence(self) -> Influence:
        """P(t), the influence matrix after any rewiring and bounded confidence."""
        return self.social_states[0].influence

    @property
    def counterfactual_profiles(self) -> Array:
        """The value that `profiles` would have at `pull=0`."""
        self._validate_has_reset()
        return self._simulator.compute_counterfactual_profiles(np.array([self.elapsed_steps]))[0]

    @property
    @override
    def fingerprint(self) -> EnvFingerprint:
        """The digests and reset seeds that `Training.of` records."""
        return self._simulator.compute_fingerprint(self._reset_seeds)

    @classmethod
    @override
    def encode_keyword(cls, name: str, value: Any) -> Any:
        """Return the JSON form of a keyword, which may be a graph."""
        # The JSON form of a network would lose the smoothing of an `Influence`.
        if name == "graph" and not isinstance(value, str | Influence | None):
            return as_network(value).to_json_value()
        return super().encode_keyword(name, value)

    @override
    def get_full_briefing(self) -> Briefing:
        return self._simulator.make_briefing(self.model_config.disclosed_dynamics)

    @override
    def _reset_state(self) -> None:
        self._simulator.reset({0: self.np_random})
        self._cumulative_scores = [0.0]

    @override
    def _advance_state(self, vectors: Array, items: Array | None) -> Outcome:
        self._validate_state_not_overridden()
        try:
            outcome = self._simulator.step(vectors, items)
        except UserFunctionError as error:
            error.add_step(self.elapsed_steps)
            self._has_reset = False  # The step is incomplete.
            raise
        if self.render_mode:
            score = outcome.regret if self.scored_by == "regret" else outcome.reward
            self._cumulative_scores.append(self._cumulative_scores[-1] + score)
        return outcome

    @override
    def render(self) -> Any:
        """Render the network, coloured by profile, beside the cumulative regret or reward.

        Returns:
            A (360, 720, 3) uint8 array, or None if `render_mode` is None.
        """
        if self.render_mode is None:
            return None
        if self._renderer is None:
            self._renderer = Renderer(self.world, self.scored_by)
        served_users = self.outcome.feedback.users if self.outcome and self.task.arrivals else None
        (state,) = self.social_states
        return self._renderer.render_frame(state, self._cumulative_scores, served_users)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_renderer": None}

    def _validate_state_not_overridden(self) -> None:
        if self._overridden_state:
            raise ValueError(
                f"{type(self).__name__} overrides {', '.join(self._overridden_state)}, which "
                "SocialRecEnv.step does not read, so the override would have no effect. Pass "
                "world= instead, or implement step() without calling SocialRecEnv.step"
            )
