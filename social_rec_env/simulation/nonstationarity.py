"""The keywords that make the inherent profiles U0 or the influence matrix P change over time."""

import dataclasses
import math
from collections.abc import Iterable
from functools import cached_property

import numpy as np

from social_rec_env.social.bounded_confidence import remove_distant_links
from social_rec_env.social.influence import Influence
from social_rec_env.social.link_rewiring import replace_links
from social_rec_env.utils.arrays import Array
from social_rec_env.utils.digests import compute_digest
from social_rec_env.utils.seeding import Stream, make_generator
from social_rec_env.utils.user_function import make_read_only_view
from social_rec_env.utils.validation import validate_array_size, validate_integer, validate_number
from social_rec_env.worlds.world import World


@dataclasses.dataclass(frozen=True)
class Nonstationarity:
    """The env's keywords of the same names, which `parse_nonstationarity` validates."""

    drift: float = 0.0
    change_points: frozenset[int] = frozenset()
    rewiring_rate: float = 0.0
    confidence_radius: float | None = None

    @property
    def is_enabled(self) -> bool:
        """Whether any keyword differs from its default."""
        return self != Nonstationarity()


def parse_nonstationarity(
    world: World,
    drift: float,
    change_points: int | Iterable[int] | None,
    rewiring_rate: float,
    confidence_radius: float | None,
) -> Nonstationarity:
    """Return the validated keywords, or raise a `ValueError` that names the invalid one."""
    if change_points is None:
        change_points = []
    elif isinstance(change_points, str) or not np.iterable(change_points):
        change_points = [validate_integer("change_points, or each of its entries,", change_points)]
    if confidence_radius is not None:
        confidence_radius = validate_number("confidence_radius", confidence_radius)
        if world.influence.smoothing:
            name = "the influence matrix with confidence_radius and smoothing=True"
            validate_array_size(name, world.n_users**2, "use smoothing=False")
    assert not isinstance(change_points, int)
    return Nonstationarity(
        validate_number("drift", drift, 0, 1),
        frozenset(validate_integer("each entry of change_points", step) for step in change_points),
        validate_number("rewiring_rate", rewiring_rate, 0, 1),
        confidence_radius,
    )


@dataclasses.dataclass(frozen=True, eq=False)
class SocialState:
    """One env's hidden state at step t, for evaluation. Never pass it to an agent.

    Attributes:
        profiles: U(t), shape (n, d).
        inherent_profiles: U0(t), shape (n, d).
        graph: The network after t steps of rewiring, without regard to `confidence_radius`.
        confidence_radius: The env's keyword.
    """

    profiles: Array
    inherent_profiles: Array
    graph: Influence
    confidence_radius: float | None = None

    @cached_property
    def influence(self) -> Influence:
        """P(t): the links of `graph` that are within the confidence radius."""
        if self.confidence_radius is None:
            return self.graph
        return remove_distant_links(self.graph, self.profiles, self.confidence_radius)


class ExogenousProcess:
    """Samples one episode's U0(t) and graph, which depend on neither the actions nor U(t).

    Args:
        world: The episode's world, which provides the prior.
        options: The env's keywords.
        entropy: The episode's seed.
    """

    def __init__(self, world: World, options: Nonstationarity, entropy: int) -> None:
        self._world, self._options = world, options
        # With U0 in the seed, a policy that was trained on another U0 has not seen these draws.
        # The cast to float32 removes rounding differences between platforms.
        profile_seed = [entropy, int(compute_digest(world.profiles.astype(np.float32)), 16)]
        self._drift_rng = make_generator(profile_seed, Stream.DRIFT)
        self._change_point_rng = make_generator(profile_seed, Stream.CHANGE_POINTS)
        self._rewiring_rng = make_generator(entropy, Stream.REWIRING)

    def sample_inherent_profiles(self, previous: Array, step: int) -> Array:
        """Return U0(`step`), given the `previous` step's."""
        world, drift, inherent = self._world, self._options.drift, previous
        if drift:
            retention = math.sqrt(1 - drift)
            inherent = self._drift_rng.standard_normal(previous.shape)
            inherent *= math.sqrt(drift) * world.prior_std
            inherent += (1 - retention) * world.prior_mean
            inherent += retention * previous
        if step in self._options.change_points:
            inherent = world.resample_profiles(self._change_point_rng).profiles
        return make_read_only_view(inherent)

    def sample_graph(self, previous: Influence) -> Influence:
        """Return the next step's graph, given the `previous` step's."""
        rate = self._options.rewiring_rate
        return replace_links(previous, rate, self._rewiring_rng) if rate else previous
