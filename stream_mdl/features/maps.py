"""Features from a map of names to numbers: counts of words, or measurements."""

import numpy as np

from stream_mdl.compiled import Array, inline
from stream_mdl.features.bag import (
    MOST_OFFERED,
    Bag,
    Filled,
    Origin,
    describe,
    offer_words,
    room,
    sift,
)
from stream_mdl.features.unpack import read_count, read_number, read_string
from stream_mdl.hashing import U64, finish, hash_bytes, join
from stream_mdl.lanes import filled
from stream_mdl.work import MAP_SECTION

# A larger map of whole numbers holds word counts, whose sizes are noise.
_MOST_MEASUREMENTS = 32
# So does a smaller one in which most values, and at least this many, are 1.
_FEWEST_ONES = 3
_RARE_COUNT = 10  # in such a small map, a value this large is a measurement all the same
# Dropping this many bits of a float leaves its sign and its size to within a factor of
# 256, 4, 2, 1.5, 1.25 and 1.125. The coarse buckets learn fast and the fine ones precisely.
_BUCKET_SHIFTS = np.array([55, 53, 52, 51, 50, 49])
_OCTAVE = 2
_MAP_SALT = U64(0x6D6170)


@inline
def skip_map(packed: Array, position: int) -> int:
    entries, position = read_count(packed, position)
    for _ in range(entries):
        _, position = read_number(packed, read_string(packed, position)[1])
    return position


@inline
def _count_present(packed: Array, position: int) -> tuple[int, int]:
    """How many values are not 0, and how many are 1."""
    entries, position = read_count(packed, position)
    present = ones = 0
    for _ in range(entries):
        value, position = read_number(packed, read_string(packed, position)[1])
        present += value != 0
        ones += value == 1
    return present, ones


@inline
def _buckets(value: float, present: int, ones: int) -> tuple[int, int]:
    """The range of `_BUCKET_SHIFTS` that describes a value, beside the presence of its name."""
    if value == 1:
        return 0, 0
    is_count = value > 0 and value == np.floor(value)
    if present <= _MOST_MEASUREMENTS:
        among_counts = ones >= _FEWEST_ONES and 2 * ones > present and value < _RARE_COUNT
        return (0, 0) if is_count and among_counts else (0, len(_BUCKET_SHIFTS))
    return (0, 0) if is_count else (_OCTAVE, _OCTAVE + 1)


@inline
def _offer_one(bag: Bag, at: Filled, state: U64, value: float, origin: Origin) -> Filled:
    offer_words(bag, at.words, filled(state, 1))
    describe(bag, at.words, value, origin)
    return Filled(at.words + 1, at.phrases)


@inline
def add_map(bag: Bag, kept: Filled, position: int) -> Filled:
    """Add a map's features. Of too many, a sample is taken that does not depend on their order."""
    packed = bag.work.packed
    present, ones = _count_present(packed, position)
    at, most = kept, room(bag, kept)
    hash_bound = 2.0**32 * (1.0 if present <= most else 0.9 * most / present)
    entries, position = read_count(packed, position)
    for _ in range(entries):
        start, stop = read_string(packed, position)
        value, position = read_number(packed, stop)
        name, origin = join(_MAP_SALT, hash_bytes(packed, start, stop)), (start, stop, MAP_SECTION)
        # The sample must not favour any rows of the shared table, so it has a hash of its own.
        if value == 0 or finish(join(name, _MAP_SALT)) >= hash_bound:
            continue
        if at.words - kept.words + len(_BUCKET_SHIFTS) >= MOST_OFFERED:
            kept = at = sift(bag, kept, at)
        at = _offer_one(bag, at, name, value if bag.counts else 1.0, origin)
        if not bag.counts:
            coarsest, finest = _buckets(value, present, ones)
            for shift in _BUCKET_SHIFTS[coarsest:finest]:
                bucket = np.float64(value).view(np.int64) >> shift << 8 | shift
                at = _offer_one(bag, at, join(name, U64(bucket)), 1.0, origin)
    return sift(bag, kept, at)
