"""The random streams of the noise, the arrivals and the candidates, and their samplers.

Each stream has its own generator, and consumes a fixed number of draws a step. It is therefore
independent of the actions, of the other streams and of the buffer size.
"""

import math
from collections.abc import Callable

import numpy as np

from social_rec_env.utils.arrays import Array
from social_rec_env.utils.sampling import find_rows_with_duplicates
from social_rec_env.utils.seeding import Stream, make_generator

type Sampler = Callable[[np.random.Generator, tuple[int, ...]], Array]
"""Returns a random array of the given shape, and consumes the generator in row order."""

_MAX_BUFFER_ELEMENTS_PER_ENV = 1024
_MAX_BUFFER_ELEMENTS = 2**22
_FLOAT64_MANTISSA_BITS = 53


class BufferedRandomStream:
    """One random array for each step and env, sampled in batches to amortize the call overhead.

    Args:
        sampler: Samples the arrays of one env.
        stream: The purpose, from which each env's generator is derived.
        shape: The shape of one env's array in one step.
        dtype: The dtype of the arrays.
        num_envs: The length of the arrays' first axis; None for one env and no such axis.
    """

    def __init__(
        self,
        sampler: Sampler,
        stream: Stream,
        shape: tuple[int, ...],
        dtype: type,
        num_envs: int | None,
    ) -> None:
        self._sampler, self._stream, self._is_single_env = sampler, stream, num_envs is None
        step_shape = (num_envs or 1, *shape)
        step_count = min(
            _MAX_BUFFER_ELEMENTS_PER_ENV // math.prod(shape),
            _MAX_BUFFER_ELEMENTS // math.prod(step_shape),
        )
        self._buffer: Array = np.zeros((max(1, step_count), *step_shape), dtype)
        self._rngs: dict[int, np.random.Generator] = {}
        self._cursor = 0

    def reset(self, entropies: dict[int, int]) -> None:
        """Reseed the envs whose indices are the keys of `entropies`."""
        for env_index, entropy in entropies.items():
            self._rngs[env_index] = make_generator(entropy, self._stream)
        if len(entropies) == self._buffer.shape[1]:
            self._cursor = 0
        self._fill_buffer(list(entropies))

    def get_sample(self) -> Array:
        """Return this step's array, as a view that is valid until `advance` or `reset`."""
        return self._buffer[self._cursor, 0] if self._is_single_env else self._buffer[self._cursor]

    def advance(self) -> None:
        """Advance to the next step."""
        self._cursor += 1
        if self._cursor == len(self._buffer):
            self._cursor = 0
            self._fill_buffer(list(self._rngs))

    def _fill_buffer(self, env_indices: list[int]) -> None:
        for env_index in env_indices:
            remaining_steps = self._buffer[self._cursor :, env_index]
            remaining_steps[:] = self._sampler(self._rngs[env_index], remaining_steps.shape)


class WeightedSampler:
    """A `Sampler` of rows of users, drawn without replacement by their (n,) `probabilities`."""

    def __init__(self, probabilities: Array) -> None:
        self._probabilities = probabilities
        cumulative = np.cumsum(probabilities)
        self._cdf = cumulative / cumulative[-1]

    def __call__(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        """Return an array of `shape`, by sampling with replacement and rejecting duplicates."""
        k = shape[-1]
        # A row consumes k draws, k more to replace duplicates, and one to seed the fallback.
        uniforms = rng.random((*shape[:-1], 2 * k + 1)).reshape(-1, 2 * k + 1)
        samples = self._invert_cdf(uniforms[:, :k])
        for row in find_rows_with_duplicates(samples):
            users = list(dict.fromkeys(self._invert_cdf(uniforms[row, :-1]).tolist()))[:k]
            if len(users) < k:
                seed = int(uniforms[row, -1] * 2**_FLOAT64_MANTISSA_BITS)
                users += self._sample_remaining(users, k - len(users), seed)
            samples[row] = users
        return samples.reshape(shape)

    def _invert_cdf(self, uniforms: Array) -> Array:
        return np.searchsorted(self._cdf, uniforms, side="right")

    def _sample_remaining(self, accepted: list[int], count: int, seed: int) -> list[int]:
        """Return `count` more users, sampled by the Gumbel top-k method."""
        eligible = np.setdiff1d(np.flatnonzero(self._probabilities), accepted, assume_unique=True)
        keys = -np.random.default_rng(seed).gumbel(np.log(self._probabilities[eligible]))
        selected = np.argpartition(keys, count - 1)[:count]
        return list(eligible[selected[np.argsort(keys[selected])]])
