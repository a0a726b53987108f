"""The simulator: the hidden state of one or many episodes, for the single and the vector env."""

import dataclasses
from functools import cached_property

import numpy as np

from social_rec_env.catalogs import FiniteCatalog, compute_catalog_digest
from social_rec_env.interfaces import Briefing, Outcome, Task
from social_rec_env.interfaces.env import EnvFingerprint
from social_rec_env.simulation.counterfactual_profiles import CounterfactualProfiles
from social_rec_env.simulation.model_config import ModelConfig
from social_rec_env.simulation.nonstationarity import SocialState
from social_rec_env.simulation.nonstationary_model import NonstationaryTransitionModel
from social_rec_env.simulation.requests import RequestSampler
from social_rec_env.simulation.response_models import (
    ResponseModel,
)
from social_rec_env.simulation.transition_models import TransitionModel
from social_rec_env.utils.arrays import Array
from social_rec_env.utils.digests import compute_digest
from social_rec_env.utils.seeding import Stream, make_generator
from social_rec_env.utils.validation import validate_array_size, validate_bool
from social_rec_env.worlds.world import World


class Simulator:
    """Independent episodes of `task` in `world`.

    Args:
        world: The ground truth, or with `resample` the template of each episode's.
        task: The arrivals and the candidates.
        transition_model: Owns the profiles.
        response_model: Owns the responses and their expectations.
        resample: Whether each reset draws a new U0 from the prior.
        num_envs: The length of every array's first axis; None for one episode and no such axis.
        depends_on_actions: Whether the actions may change the profiles of `transition_model`.

    Attributes:
        worlds: The world of each env's current episode.
        request_sampler: Holds the `request` that the next `step` answers.
    """

    def __init__(
        self,
        world: World,
        task: Task,
        transition_model: TransitionModel,
        response_model: ResponseModel,
        *,
        resample: bool = False,
        num_envs: int | None = None,
        depends_on_actions: bool = True,
    ) -> None:
        self._depends_on_actions = depends_on_actions
        self.world, self.task, self.resample = world, task, resample
        self.worlds = [world] * (num_envs or 1)
        item_count = world.catalog.n_items if isinstance(world.catalog, FiniteCatalog) else 0
        self.request_sampler = RequestSampler(task, world.n_users, item_count, num_envs)
        self._transition_model, self.response_model = transition_model, response_model

    @property
    def profiles(self) -> Array:
        """The read-only (num_envs, n, d) profiles that respond in the next step."""
        shape = (len(self.worlds), *self.world.profiles.shape)
        return np.broadcast_to(self._transition_model.get_profiles(), shape)

    @property
    def social_states(self) -> list[SocialState]:
        """Each env's current profiles, inherent profiles and graph."""
        if isinstance(self._transition_model, NonstationaryTransitionModel):
            return self._transition_model.social_states
        return [
            SocialState(profiles, world.profiles, world.influence)
            for profiles, world in zip(self.profiles, self.worlds, strict=True)
        ]

    def compute_counterfactual_profiles(self, steps: Array) -> Array:
        """Compute the profiles that the users would have at `pull=0`.

        Args:
            steps: The (num_envs,) numbers of steps since each env's reset.

        Returns:
            A (num_envs, n, d) array.

        Raises:
            ValueError: The dynamics are custom, and may depend on the actions.
        """
        if not self._depends_on_actions:
            return self.profiles
        if not self.world.pull:
            raise ValueError(
                "counterfactual_profiles, shift and ShiftPenalty are undefined for custom dynamics "
                "with depends_on_actions=True, which have no counterpart without recommendations"
            )
        if isinstance(self._transition_model, NonstationaryTransitionModel):
            return self._transition_model.compute_counterfactual_profiles()
        return self._counterfactual_profiles.compute_profiles(self.worlds, steps)

    def reset(self, rngs: dict[int, np.random.Generator]) -> None:
        """Start new episodes in some envs. The first call must include every env.

        Args:
            rngs: The generator that seeds the episode's streams, by env index.
        """
        entropies = {index: int(rng.bit_generator.random_raw()) for index, rng in rngs.items()}
        if self.resample:
            for index, entropy in entropies.items():
                rng = make_generator(entropy, Stream.RESAMPLED_PROFILES)
                self.worlds[index] = self.world.resample_profiles(rng)
        self._transition_model.reset({index: self.worlds[index] for index in rngs}, entropies)
        self.response_model.reset(entropies)
        self.request_sampler.reset(entropies)

    def end_episodes(self, env_indices: list[int]) -> None:
        """Declare that the next `step` of some envs is discarded, so that no user code runs for it.

        Args:
            env_indices: The envs, which must be reset after that step.
        """
        if isinstance(self._transition_model, NonstationaryTransitionModel):
            self._transition_model.end_episodes(env_indices)

    def step(self, vectors: Array, items: Array | None) -> Outcome:
        """Recommend items to the current request's users, then advance the profiles and request.

        Args:
            vectors: The (k, d) item vectors.
            items: Their (k,) indices in a finite catalog, or None.

        Returns:
            The responses and their expectations.
        """
        request = self.request_sampler.request
        profiles = self._transition_model.get_profiles(
            request.users if self.task.arrivals else None
        )
        outcome = self.response_model.sample_outcome(profiles, request, vectors, items)
        self._transition_model.advance(outcome.feedback)
        self.request_sampler.advance()
        return outcome

    def make_briefing(self, dynamics: str) -> Briefing:
        """Build the briefing at `reveal="model"`.

        Args:
            dynamics: The dynamics to disclose, "mean" or "sampled".

        Returns:
            A briefing without a horizon.
        """
        world = self.world
        return Briefing(
            reveal="model",
            n_users=world.n_users,
            n_features=world.n_features,
            catalog=world.catalog,
            action_space=self.task.make_action_space(world.n_users, world.catalog),
            horizon=None,
            noise_std=world.noise_std,
            prior_mean=world.prior_mean,
            prior_std=world.prior_std,
            influence=world.influence,
            start=world.start,
            dynamics=dynamics,
            alpha=world.alpha,
            pull=world.pull,
            task=dataclasses.replace(self.task),
        )

    def compute_fingerprint(self, seeds: set[int]) -> EnvFingerprint:
        """Compute the digests of the catalog and of U0, for `Training.of`.

        Args:
            seeds: The seeds that were passed to the env's `reset`.

        Returns:
            The digests and the seeds.
        """
        profile_digest = None if self.resample else compute_digest(self.world.profiles)
        catalog_digest = compute_catalog_digest(self.world.catalog)
        return EnvFingerprint(catalog_digest, profile_digest, frozenset(seeds))

    @cached_property
    def _counterfactual_profiles(self) -> CounterfactualProfiles:
        return CounterfactualProfiles(self.world, len(self.worlds))


def make_simulator(
    world: World, task: Task, models: ModelConfig, *, resample: bool, num_envs: int | None = None
) -> Simulator:
    """Validate an env's sizes, and build the simulator with the models that `models` selects.

    Returns:
        A simulator that has not been reset.

    Raises:
        ValueError: `resample` is invalid, or an array would exceed the size limit.
    """
    resample, env_count = validate_bool("resample", resample), num_envs or 1
    task.validate_sizes(world.n_users, world.catalog)
    candidate_count = task.count_served_users(world.n_users) * (task.candidates or 0)
    validate_array_size("the profiles of all envs", env_count * world.profiles.size)
    validate_array_size("the candidates of all envs", env_count * candidate_count)
    return Simulator(
        world,
        task,
        models.make_transition_model(num_envs, resample),
        models.make_response_model(num_envs),
        resample=resample,
        num_envs=num_envs,
        depends_on_actions=models.depends_on_actions,
    )
