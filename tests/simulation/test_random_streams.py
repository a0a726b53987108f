import collections
import itertools
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from social_rec_env.simulation.random_streams import WeightedSampler
from social_rec_env.utils.sampling import sample_distinct


def compute_row_probability(row, probabilities):
    """Return the probability of this ordered sample without replacement."""
    selected = probabilities[list(row)]
    return np.prod(selected / (1 - np.cumsum(selected) + selected))


@pytest.mark.parametrize("k", [1, 2, 4])
@pytest.mark.parametrize("probabilities", [None, [0.1, 0.2, 0.3, 0.4], [0.02, 0.9, 0.05, 0.03]])
def test_row_frequencies_match_sampling_without_replacement(k, probabilities):
    sampler = (
        partial(sample_distinct, 4)
        if probabilities is None
        else WeightedSampler(np.array(probabilities))
    )
    probabilities, sample_count = np.array(probabilities or [0.25] * 4), 4000
    counts = collections.Counter(
        map(tuple, sampler(np.random.default_rng(0), (sample_count, k)).tolist())
    )
    for row in itertools.permutations(range(4), k):
        expected = sample_count * compute_row_probability(row, probabilities)
        assert abs(counts.pop(row, 0) - expected) < 4 * expected**0.5 + 1
    assert not counts


def test_user_with_zero_probability_is_never_sampled():
    rows = WeightedSampler(np.array([0, 1 - 1e-12, 0, 1e-12, 0]))(np.random.default_rng(0), (50, 2))
    assert (rows == [1, 3]).all()


@pytest.mark.parametrize(
    "sampler", [partial(sample_distinct, 5), WeightedSampler(np.array([0.8, 0.1, 0.05, 0.05]))]
)
def test_rows_do_not_depend_on_the_batch_size(sampler):
    rng = np.random.default_rng(0)
    row_by_row = np.concatenate([sampler(rng, (1, 2, 3)) for _ in range(30)])
    assert_array_equal(sampler(np.random.default_rng(0), (30, 2, 3)), row_by_row)
