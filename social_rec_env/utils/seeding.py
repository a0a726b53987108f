"""Random streams that are independent of any ordinary use of the same seed.

If U0 came from `default_rng(k)`, an agent seeded with k would draw U0 as its first sample. Each
purpose therefore has its own spawn key, far from the 0, 1, 2, ... that `Generator.spawn` gives.
"""

import enum
from collections.abc import Sequence

import numpy as np


@enum.unique
class Stream(enum.IntEnum):
    """The spawn key of each purpose. Changing a value changes every seeded result."""

    GRAPH = 0x9D2C_5681
    PROFILES = 0xA54F_F53A
    ITEMS = 0xB5C0_FBCF
    NOISE = 0xC19B_F174
    RESAMPLED_PROFILES = 0xD807_AA98
    SAMPLED_DYNAMICS = 0xE49B_69C1
    AGENT = 0xF40E_3585
    ARRIVALS = 0x8CC7_0208
    CANDIDATES = 0x90BE_FFFA
    BRIEFING_GRAPH = 0xA450_6CEB
    CATALOG_ORDER = 0xBEF9_A3F7
    DRIFT = 0xF57D_4F7F
    CHANGE_POINTS = 0xCA27_3ECE
    REWIRING = 0xD186_B8C7
    CUSTOM_DYNAMICS = 0xEADA_7DD6
    EXAMINATION = 0xC671_78F2
    LOGGING = 0xD192_E819
    TARGET_POLICY = 0xE8C7_B756


def make_generator(seed: int | Sequence[int] | None, stream: Stream) -> np.random.Generator:
    """Return the generator of `seed` for `stream`, or one from OS entropy if `seed` is None."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(int(stream),)))
