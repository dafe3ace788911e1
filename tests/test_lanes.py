import numba
import numpy as np

from stream_mdl import lanes


@numba.njit
def on_floats(floats, offsets, live):
    loaded = lanes.load(floats, 1, 8)
    mixed = 2 - loaded * lanes.gather(floats, 3, offsets, 2, loaded) / 4
    kept = lanes.where(lanes.leading(live, 8) & (mixed < 1.9), mixed, 0)
    lanes.store(floats, 20, kept)
    return lanes.total(kept)


@numba.njit
def on_bytes(data):
    block = lanes.load(data, 0, 64)
    found = lanes.bits((block - 97 < 26) | (block >> 1 == 5))
    return found, lanes.lowest_bit(found), lanes.count_bits(found)


def test_floats_agree_with_numpy():
    chance = np.random.default_rng(0)
    for live in (0, 1, 7, 8, 9, 64, 1000):
        floats, offsets = chance.random(32, np.float32), chance.integers(16, size=10)
        mixed = 2 - floats[1:9] * floats[3 + offsets[2:]] / 4
        kept = np.where((np.arange(8) < live) & (mixed < 1.9), mixed, 0)
        assert np.isclose(on_floats(floats, offsets, live), kept.sum())
        assert floats[20:28].tolist() == kept.tolist()


def test_bytes_compare_as_unsigned_and_give_their_bits_in_order():
    chance = np.random.default_rng(0)
    for data in [np.zeros(64, np.uint8), *chance.integers(256, size=(50, 64), dtype=np.uint8)]:
        found = np.flatnonzero((data - 97 < 26) | (data >> 1 == 5)).tolist()
        assert on_bytes(data) == (sum(1 << n for n in found), min(found, default=64), len(found))
