"""Which samples each rank gets."""

import itertools
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import refused, warned

from gridshard.layouts.order import ShuffleUnits
from gridshard.loading.order import Epoch

pytestmark = pytest.mark.filterwarnings("ignore:.*epoch is empty")
POPULATIONS = st.builds(ShuffleUnits, st.integers(1, 40), st.integers(1, 6), st.integers(1, 5))
ORDERS = st.fixed_dictionaries(
    {"shuffle": st.booleans(), "seed": st.integers(0, 2**63 - 1), "epoch": st.integers(0, 9)}
)


def batches(*arguments, **keys):
    epoch = Epoch(*arguments, **keys)
    return [epoch.positions(n).tolist() for n in range(len(epoch))]


def sequence(population, **keys):
    return batches(population, len(population), **keys)[0]


@given(
    POPULATIONS,
    ORDERS,
    st.integers(1, 7),
    st.integers(1, 4),
    st.sampled_from(["drop", "pad", "keep"]),
    st.data(),
)
def test_ranks_take_turns_at_one_sequence(population, order, size, ranks, remainder, data):
    whole = sequence(population, **order)
    assert sorted(whole) == list(range(len(population)))
    start = data.draw(st.integers(0, len(whole)))
    left = whole[start:]
    if remainder == "drop":
        left = left[: len(left) - len(left) % (size * ranks)]
    if remainder == "pad":
        left += itertools.islice(itertools.cycle(whole), -len(left) % (size * ranks))
    for rank in range(ranks):
        own = left[rank::ranks]
        found = batches(
            population, size, rank=rank, world_size=ranks, start=start, remainder=remainder, **order
        )
        assert found == [own[n : n + size] for n in range(0, len(own), size)]


def test_the_defaults():
    assert batches(ShuffleUnits(5), 2, shuffle=False) == [[0, 1], [2, 3], [4]]
    assert [len(each) for each in batches(ShuffleUnits(5), 2)] == [2, 2]


def test_every_order_is_as_likely():
    seen = Counter(tuple(sequence(ShuffleUnits(4), seed=s, epoch=e)) for s in range(60) for e in range(40))
    assert len(seen) == 24 and sum((count - 100) ** 2 / 100 for count in seen.values()) < 50  # p = 0.001


def test_columns_mix_within_a_pool_of_shuffled_records():
    pools = np.reshape(sequence(ShuffleUnits(12, 50, 3)), (4, 150))
    records = [sorted(set(pool // 50)) for pool in pools]
    assert [len(each) for each in records] == [3] * 4 and records != np.arange(12).reshape(4, 3).tolist()
    assert all(len(set(pool[:20] // 50)) == 3 for pool in pools)
    assert len({tuple(pool % 50) for pool in pools}) == 4


def splitmix(state):
    state = (state + 0x9E3779B97F4A7C15) % 2**64
    state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    state = (state ^ state >> 27) * 0x94D049BB133111EB % 2**64
    return state ^ state >> 31


def test_the_order_is_the_documented_one():
    """A run that is resumed after an upgrade depends on it."""
    state = splitmix(splitmix(splitmix(7) + 4) ^ 3)
    assert sequence(ShuffleUnits(50), seed=7, epoch=3) == sorted(range(50), key=lambda n: splitmix(state ^ n))


@pytest.mark.parametrize(
    "keys, words",
    [
        ({"batch_size": 0}, ["batch_size", "1 or more"]),
        ({"batch_size": 2.0}, ["2.0"]),
        ({"rank": 2, "world_size": 2}, ["rank", "below"]),
        ({"seed": None}, ["seed"]),
        ({"start": 25}, ["25", "10 samples"]),
        ({"remainder": "padd"}, ["'pad'"]),
    ],
)
def test_refusals(keys, words):
    with refused(*words):
        Epoch(ShuffleUnits(10), **{"batch_size": 2} | keys)


def test_an_empty_epoch_is_worth_a_warning():
    with warned("epoch is empty"):
        assert batches(ShuffleUnits(10), 4, world_size=3) == []
