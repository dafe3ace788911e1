"""Every domain's own weights, in one hash table whose buckets are cache lines.

It grows by splitting one segment at a time (Litwin's linear hashing), so the stream never waits
long. In a segment that will split again, a full bucket spills into the next and nothing is lost.
In the others, a new weight replaces the least informative one in its bucket.
"""

from bisect import bisect_left
from typing import NamedTuple

import numpy as np

from stream_mdl.compiled import (
    LINE_BYTES,
    Array,
    Record,
    aligned_zeros,
    inline,
    kernel,
    prefetch,
    record_type,
    signed,
)
from stream_mdl.hashing import U64
from stream_mdl.lanes import Lanes, bits, converted, load, lowest_bit, store, where
from stream_mdl.learning.learner import Example
from stream_mdl.work import MAX_EVENT_FEATURES, OVERRUN

# The key's high half is the owner's row, and its low half a tag. An empty entry is all zeros.
ENTRY = record_type(key=np.uint64, mean=np.float32, gain=np.float32)
_USE = record_type(
    entries=np.int64,
    evicted=np.int64,
    limit=np.int64,  # of entries, before the table must grow
    segments=np.int64,
    segment_mask=np.int64,
    buckets=np.int64,  # in a segment
    first_spilling=np.int64,  # a range of buckets
    end_spilling=np.int64,
)
_WAYS = LINE_BYTES // ENTRY.itemsize
_WORDS = 2 * _WAYS
_KEYS = U64(0b01010101)  # among the words of a bucket
_HALF, _LOW_HALF = 32, 2**32 - 1
_LANES, _AHEAD = 8, 32
_SEGMENT_BITS = 10  # a segment has fewer than 2^10 buckets
# The segments are split, from first to last, while they fill from the one share to the other.
_FIRST_LOAD, _LAST_LOAD = 0.45, 0.6
_GROWTH = 1 / 64
# Each eviction wears the survivors down, or weights of long ago would hold their places for good.
_WEAR = np.float32(0.98)
_SCATTER = 0x9E3779B1


class OwnArrays(NamedTuple):
    entries: Array
    words: Array  # the same memory, as uint64
    use: Array
    keys: Array  # scratch, from `gather` to `scatter`
    buckets: Array  # the same
    later: Array  # scratch


@inline
def _tags(identity: U64, hashes: Lanes) -> Lanes:
    """One to one for a domain. They pick the buckets, so entries move whoever their owner is."""
    return (hashes ^ signed(identity ^ identity >> U64(_HALF))) * _SCATTER & _LOW_HALF


@inline
def _home(use: Record, tag: Lanes) -> Lanes:
    segment = tag >> 1 & use.segment_mask  # the lowest bit only tells words from phrases
    segment = where(segment < use.segments, segment, segment & use.segment_mask >> 1)
    return segment * use.buckets + (tag * use.buckets >> _HALF)


@inline
def _spills(use: Record, bucket: int) -> bool:
    return bool(U64(bucket - use.first_spilling) < U64(use.end_spilling - use.first_spilling))


@inline
def _ways(table: OwnArrays, bucket: int, key: int) -> tuple[U64, U64]:
    """Two bits for each entry: the lower is set if it has the key, and if it is empty."""
    words = load(table.words, bucket * _WORDS, _WORDS)
    return bits(words == key) & _KEYS, bits(words == 0) & _KEYS


@inline
def _entry(table: OwnArrays, bucket: int, ways: U64) -> Record:
    """The first of these ways, or any entry if there is none."""
    return table.entries[U64(bucket * _WAYS + (lowest_bit(ways) >> 1 & _WAYS - 1))]


@inline
def _probe(table: OwnArrays, bucket: int, key: int) -> int:
    """From a full bucket that spills, go on to the one that has the key or room for it."""
    size = table.use[0].buckets
    first = signed(np.uint32(bucket) // np.uint32(size)) * size
    for _ in range(size):
        bucket = bucket + 1 if bucket + 1 < first + size else first
        found, empty = _ways(table, bucket, key)
        if found | empty:
            break
    return bucket


@inline
def _put(table: OwnArrays, bucket: int, key: int, mean: float, gain: float) -> None:
    """A bucket fills from its start, so the key is never behind an empty entry."""
    use = table.use[0]
    found, empty = _ways(table, bucket, key)
    if not found | empty and _spills(use, bucket):
        bucket = _probe(table, bucket, key)
        found, empty = _ways(table, bucket, key)
    if found | empty:
        entry = _entry(table, bucket, found | empty)
        use.entries += found == 0
    else:
        entry = _evict(table.entries, bucket)
        use.evicted += 1
    entry.key, entry.mean, entry.gain = key, mean, gain


@inline
def _evict(entries: Array, bucket: int) -> Record:
    least, weakest = np.float32(np.inf), 0
    for way in range(_WAYS):
        rival = entries[U64(bucket * _WAYS + way)]
        weakest = way if rival.gain < least else weakest
        least = min(least, rival.gain)
        rival.gain *= _WEAR
    return entries[U64(bucket * _WAYS + weakest)]


@inline
def has_room(table: OwnArrays) -> bool:
    return bool(table.use[0].entries + MAX_EVENT_FEATURES <= table.use[0].limit)


@inline
def _tags_at(identity: U64, hashes: Array, first: int) -> Lanes:
    return _tags(identity, converted(load(hashes, first, _LANES), np.int64))


@inline
def fetch_first(table: OwnArrays, identity: U64, hashes: Array) -> None:
    """`gather` fetches the rest as it goes: a burst of loads would leave the processor idle."""
    count = min(len(hashes), _AHEAD)
    for first in range(0, count, _LANES):
        store(table.later, first, _home(table.use[0], _tags_at(identity, hashes, first)))
    for number in range(count):
        prefetch(table.words, table.later[number] * _WORDS)


@inline
def gather(table: OwnArrays, row: int, identity: U64, example: Example) -> None:
    count, buckets, spilled = len(example.own_mean), table.buckets, 0
    for first in range(0, count, _LANES):
        tags = _tags_at(identity, example.hashes, first)
        store(table.keys, first, tags | row << _HALF)
        store(buckets, first, _home(table.use[0], tags))
    for feature in range(count):
        if feature + _AHEAD < count:
            prefetch(table.words, buckets[U64(feature + _AHEAD)] * _WORDS)
        bucket = buckets[feature]
        if _read(table, bucket, feature, example) & _spills(table.use[0], bucket):
            prefetch(table.words, (bucket + 1) * _WORDS)
            table.later[spilled], spilled = feature, spilled + 1
    for number in range(spilled):
        feature = table.later[number]
        buckets[feature] = _probe(table, buckets[feature], table.keys[feature])
        _read(table, buckets[feature], feature, example)


@inline
def _read(table: OwnArrays, bucket: int, feature: int, example: Example) -> bool:
    """Return whether the bucket is full of others. No branch: a hit is too hard to predict."""
    found, empty = _ways(table, bucket, table.keys[U64(feature)])
    entry, present = _entry(table, bucket, found), np.float32(found != 0)
    example.own_mean[U64(feature)] = entry.mean * present
    example.own_gain[U64(feature)] = entry.gain * present
    return bool(found | empty == 0)


@inline
def scatter(table: OwnArrays, example: Example) -> None:
    """Store what `gather` gave and the learner changed."""
    for feature in range(len(example.own_mean)):
        mean, gain = example.own_mean[feature], example.own_gain[feature]
        if gain > 0:
            _put(table, table.buckets[feature], table.keys[feature], mean, gain)


@inline
def _insert(table: OwnArrays, row: int, entry: Record) -> None:
    tag = signed(entry.key) & _LOW_HALF
    _put(table, _home(table.use[0], tag), row << _HALF | tag, entry.mean, entry.gain)


@inline
def _owner(entry: Record) -> U64:
    return U64(entry.key >> U64(_HALF))


@kernel
def _insert_all(table: OwnArrays, entries: Array, new_rows: Array) -> None:
    for entry in entries:
        if new_rows[_owner(entry)]:
            _insert(table, signed(new_rows[_owner(entry)]), entry)


@kernel
def _refile(table: OwnArrays, segments: Array, spare: Array, rows: Array, renames: bool) -> None:
    """Put the entries where they now belong, but for those whose owner has 0 in `rows`."""
    for start in range(0, len(segments), len(spare)):
        count, segment = 0, segments[start : start + len(spare)]
        for at, entry in enumerate(segment):
            spare[U64(count)] = segment[at]
            count += entry.key != 0
            entry.key, entry.mean, entry.gain = 0, 0, 0
        table.use[0].entries -= count
        for entry in spare[:count]:
            if rows[_owner(entry)]:
                row = signed(rows[_owner(entry)]) if renames else signed(_owner(entry))
                _insert(table, row, entry)


@kernel
def _count_kept(entries: Array, new_rows: Array) -> int:
    count = 0
    for entry in entries:
        count += new_rows[_owner(entry)] != 0
    return count


@kernel
def scrub(entries: Array, living: Array) -> None:
    """Blank what erased domains learned. Their entries keep their places, so a replay is exact."""
    for entry in entries:
        if not living[_owner(entry)]:
            entry.key, entry.mean = _owner(entry) << U64(_HALF), 0


def features_of(keys: Array, identities: Array) -> tuple[Array, Array]:
    """Each entry's row and its feature's hash, which undoes `_tags`. `identities` is by row."""
    rows = (keys >> _HALF).astype(np.int64)
    mixed = keys * U64(pow(_SCATTER, -1, 1 << 32))
    return rows, (mixed ^ (identities ^ identities >> _HALF)[rows]).astype(np.uint32)


@kernel
def fill_keys(entries: Array, row: int, identity: U64, hashes: Array) -> None:
    for at, hashed in enumerate(hashes):
        entries[at].key = row << _HALF | _tags(identity, signed(hashed))


class OwnWeights:
    """`living` has an element for each row of domains, which is 0 where that holds none."""

    def __init__(self, budget: int) -> None:
        self.most_buckets = max(1, min(budget // LINE_BYTES, 1 << 30))
        self._most_segments = 1 << max(0, self.most_buckets.bit_length() - _SEGMENT_BITS)
        buckets = self.most_buckets // self._most_segments
        self._spare = np.zeros(buckets * _WAYS, ENTRY)
        # The segments that were never used take no memory.
        self._reserved = aligned_zeros(self._most_segments * len(self._spare), ENTRY)
        scratch = np.zeros((3, MAX_EVENT_FEATURES + OVERRUN), np.int64)
        self.arrays = OwnArrays(self._spare, self._spare.view(U64), np.zeros(1, _USE), *scratch)
        self.arrays.use["buckets"] = buckets
        self._resize(self._segments_for(0))

    @property
    def count(self) -> int:
        return int(self.arrays.use["entries"][0])

    @property
    def evicted(self) -> int:
        return int(self.arrays.use["evicted"][0])

    def make_room(self, living: Array, extra: int = 0) -> None:
        """Grow so that `extra` more entries and one event's will fit."""
        needed, size = self._segments_for(self.count + extra), len(self._spare)
        while (old := self._segments) < needed:
            whole = 1 << old.bit_length() - 1
            self._resize(min(needed + int(old * _GROWTH), 2 * whole))
            split = self._reserved[(old - whole) * size : (self._segments - whole) * size]
            _refile(self.arrays, split, self._spare, living, False)

    def renumber(self, new_rows: Array) -> None:
        _refile(self.arrays, self.arrays.entries, self._spare, new_rows, True)

    def absorb(self, entries: Array, new_rows: Array, living: Array) -> None:
        """Add another table's entries. `new_rows` gives their owners among ours."""
        self.make_room(living, _count_kept(entries, new_rows))
        _insert_all(self.arrays, entries, new_rows)

    def adopt(self, entries: Array) -> None:
        """Become a table that had the same `most_buckets`, when empty."""
        if len(entries) == len(self._reserved):
            self._reserved = entries
        else:
            self._reserved[: len(entries)].view(U64)[:] = entries.view(U64)
        self._resize(len(entries) // len(self._spare))
        self.arrays.use["entries"] = np.count_nonzero(entries["key"])

    @property
    def _segments(self) -> int:
        return int(self.arrays.use["segments"][0])

    def _limit(self, segments: int) -> int:
        if segments == self._most_segments:
            return 2**62
        whole = 1 << segments.bit_length() - 1
        load = _FIRST_LOAD * whole + (_LAST_LOAD - _FIRST_LOAD) * (segments - whole)
        return int(load * len(self._spare))

    def _segments_for(self, entries: int) -> int:
        sizes = range(1, self._most_segments + 1)
        return sizes[bisect_left(sizes, entries + MAX_EVENT_FEATURES, key=self._limit)]

    def _resize(self, segments: int) -> None:
        entries, half = self._reserved[: segments * len(self._spare)], self._most_segments // 2
        self.arrays = self.arrays._replace(entries=entries, words=entries.view(U64))
        use = self.arrays.use[0]
        use["segments"], use["limit"] = segments, self._limit(segments)
        use["segment_mask"] = (1 << (segments - 1).bit_length()) - 1
        use["first_spilling"] = min(max(0, segments - half), half) * use["buckets"]
        use["end_spilling"] = half * use["buckets"]
