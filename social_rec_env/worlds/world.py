"""`World`, the ground truth that the env hides from agents."""

import copy
import dataclasses
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from social_rec_env.catalogs import Catalog, FiniteCatalog, as_catalog, compute_catalog_digest
from social_rec_env.social.dynamics import Dynamics
from social_rec_env.social.influence import Influence
from social_rec_env.social.network import GraphLike
from social_rec_env.utils.arrays import Array, make_arrays_read_only, make_read_only
from social_rec_env.utils.digests import compute_digest
from social_rec_env.utils.files import PathLike
from social_rec_env.utils.validation import validate_matrix, validate_number, validate_per_feature
from social_rec_env.worlds.file_format import read_world, write_world

RATING_BOUND = 1e30
"""The bound of the observation space. A world whose ratings could approach it is rejected."""

MAX_RATING_SCALE = RATING_BOUND / 100
"""The maximum of a mean rating or a noise scale, which leaves a margin for the noise."""

_MIN_USERS_FOR_PER_FEATURE_STD = 30
_MIN_RELATIVE_STD = 1e-9  # A feature that varies less is constant up to rounding.


@dataclasses.dataclass(frozen=True, init=False, eq=False, repr=False)
class World:
    """The users, their social graph and the catalog. A world is validated and immutable.

    Args:
        influence: P, shape (n, n): an array, a sparse matrix, a graph or an `Influence`. The rows
            are normalized.
        profiles: The inherent profiles U0, shape (n, d).
        catalog: Item vectors of shape (M, d), or a catalog such as `Ball(d)`.
        alpha: The weight of a user's inherent profile relative to its neighbors, in [0, 1]: a
            scalar, an array of shape (n,), or "degree", which is stored as 1 / (1 + degree).
        noise_std: The standard deviation of the rating noise.
        start: The initial profiles U(0): "zero" (alpha U0), "inherent" (U0) or "steady" (the
            steady state).
        pull: The recommendation influence, in [0, 1]: the weight of the last recommended item
            relative to the neighbors.
        prior_mean: The mean of the prior that agents receive: a scalar, or shape (d,). Default 0.
        prior_std: Its standard deviation: a scalar, or shape (d,). The default covers `profiles`
            without revealing the preferences that users share.
        user_ids: n ids in row order, stored as strings. Defaults to the graph's ids, if any.
        item_ids: M ids in row order, stored as strings.
        description: The world's provenance. Result tables quote its first line.

    Raises:
        ValueError: If an argument is invalid, the shapes are inconsistent, or ratings could
            approach `RATING_BOUND`.
    """

    influence: Influence
    profiles: Array
    catalog: Catalog
    alpha: float | Array
    pull: float
    noise_std: float
    start: str
    prior_mean: Array
    prior_std: Array
    user_ids: tuple[str, ...] | None
    item_ids: tuple[str, ...] | None
    description: str

    def __init__(
        self,
        *,
        influence: Influence | GraphLike,
        profiles: ArrayLike,
        catalog: Catalog | ArrayLike,
        alpha: ArrayLike | str,
        noise_std: float,
        start: str = "zero",
        pull: float = 0.0,
        prior_mean: ArrayLike | None = None,
        prior_std: ArrayLike | None = None,
        user_ids: Iterable[object] | None = None,
        item_ids: Iterable[object] | None = None,
        description: str = "",
    ) -> None:
        noise_std = validate_number("noise_std", noise_std)
        profiles, catalog = validate_matrix("profiles", profiles), as_catalog(catalog)
        influence = influence if isinstance(influence, Influence) else Influence(influence)
        n, d = profiles.shape
        if influence.n_users != n:
            raise ValueError(f"profiles has {n} users, but influence has {influence.n_users}")
        if catalog.n_features != d:
            raise ValueError(f"profiles has {d} features, but catalog has {catalog.n_features}")
        _validate_rating_scale(profiles, catalog, noise_std)
        dynamics = Dynamics(influence, influence.resolve_alpha(alpha), start, pull)
        if dynamics.pull:  # The profiles can then reach the norm of the items.
            _validate_rating_scale(np.array([[catalog.radius]]), catalog, noise_std)
        mean = validate_per_feature("prior_mean", 0.0 if prior_mean is None else prior_mean, d)
        std = _compute_default_prior_std(profiles - mean) if prior_std is None else prior_std
        std = validate_per_feature("prior_std", std, d, signed=False)
        _validate_rating_scale(np.stack([mean, std]), catalog, noise_std)
        n_items = catalog.n_items if isinstance(catalog, FiniteCatalog) else 0
        if user_ids is None or user_ids is influence.ids:
            user_ids = influence.ids
        else:
            user_ids = _validate_ids("user_ids", user_ids, n)
        vars(self).update(
            influence=influence,
            profiles=profiles,
            catalog=catalog,
            alpha=dynamics.alpha,
            pull=dynamics.pull,
            noise_std=noise_std,
            start=start,
            prior_mean=mean,
            prior_std=std,
            user_ids=user_ids,
            item_ids=None if item_ids is None else _validate_ids("item_ids", item_ids, n_items),
            description=str(description),
        )

    @property
    def n_users(self) -> int:
        """The number of users n."""
        return len(self.profiles)

    @property
    def n_features(self) -> int:
        """The number of features d."""
        return self.catalog.n_features

    @property
    def dynamics(self) -> Dynamics:
        """The dynamics of the mean profiles."""
        return Dynamics(self.influence, self.alpha, self.start, self.pull)

    def replace(self, **changes: Any) -> Self:
        """Make a copy with some fields replaced.

        Args:
            **changes: Constructor arguments. The prior is kept unless it is among them.

        Returns:
            The new world.

        Raises:
            ValueError: If the new world is invalid.
        """
        if "influence" in changes and self.user_ids is self.influence.ids:
            changes.setdefault("user_ids", None)
        return dataclasses.replace(self, **changes)

    def resample_profiles(self, rng: np.random.Generator) -> Self:
        """Make a copy whose inherent profiles U0 are sampled from the prior.

        Args:
            rng: The source of randomness.

        Returns:
            The new world, which shares all other fields with this one.
        """
        world = copy.copy(self)
        profiles = self.prior_mean + self.prior_std * rng.standard_normal(self.profiles.shape)
        vars(world)["profiles"] = make_read_only(profiles)
        return world

    def save(self, path: PathLike) -> None:
        """Write the world to a versioned `.npz` file, atomically.

        Args:
            path: The file to write. No suffix is appended.

        Raises:
            ValueError: If the catalog is not of a built-in class.
            OSError: If the file cannot be written.
        """
        write_world(path, vars(self))

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read a file that `save` wrote, without unpickling anything.

        Args:
            path: The file to read.

        Returns:
            The saved world.

        Raises:
            ValueError: If the file is corrupt, too large or of a newer format version.
            OSError: If the file cannot be opened.
        """
        return read_world(path, cls)

    def digest(self) -> str:
        """Hash every field that affects a simulation: all but the ids and the description.

        Returns:
            A hexadecimal digest.
        """
        network = (self.influence.weights, self.influence.smoothing, self.alpha, self.start)
        users = (self.profiles, self.prior_mean, self.prior_std, self.noise_std)
        return compute_digest(*network, self.pull, *users, compute_catalog_digest(self.catalog))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(make_arrays_read_only(state))

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        # Every Gymnasium wrapper deep-copies the env's keywords.
        return self

    def __repr__(self) -> str:
        alpha = f"{self.alpha:g}" if isinstance(self.alpha, float) else "per-user"
        pull = f", pull={self.pull:g}" if self.pull else ""
        return (
            f"World({self.influence}, {self.catalog}, alpha={alpha}{pull}, "
            f"noise_std={self.noise_std:g}, start={self.start!r})"
        )


def _compute_default_prior_std(offsets: Array) -> float | Array:
    """Return the default `prior_std`, from the profiles' (n, d) offsets from the prior mean."""
    # A per-feature root mean square would reveal the features on which users agree. Instead, each
    # feature gets its standard deviation across users, which scales with the feature's unit, and a
    # common factor inflates these to cover the shared preference. With few users, even the
    # standard deviations would reveal too much.
    overall_rms = np.sqrt(np.mean(offsets**2)) or 1.0
    feature_stds = offsets.std(axis=0)
    is_varying = feature_stds > _MIN_RELATIVE_STD * np.abs(offsets).max(axis=0)
    if len(offsets) < _MIN_USERS_FOR_PER_FEATURE_STD or not is_varying.any():
        return overall_rms
    inflation = np.sqrt(np.mean((offsets[:, is_varying] / feature_stds[is_varying]) ** 2))
    return np.where(is_varying, inflation * feature_stds, overall_rms)


def _validate_rating_scale(profiles: Array, catalog: Catalog, noise_std: float) -> None:
    max_norm = float(np.abs(profiles).max()) * profiles.shape[1] ** 0.5
    scale = max(max_norm * catalog.radius, max_norm, catalog.radius, noise_std)
    if scale > MAX_RATING_SCALE:
        raise ValueError(
            f"the rating scale must be at most {MAX_RATING_SCALE:g}, got "
            f"{scale:.3g}; scale down profiles, prior_mean, prior_std, catalog or noise_std"
        )


def _validate_ids(name: str, values: Iterable[object], expected_length: int) -> tuple[str, ...]:
    ids = tuple(map(str, values))
    if len(ids) != expected_length:
        raise ValueError(f"{name} must have length {expected_length}, got {len(ids)}")
    return ids
