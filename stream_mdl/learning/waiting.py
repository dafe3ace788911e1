"""Events that have an id, kept as hashed features so that a label can follow.

They form a ring, oldest first. Entries and words are numbered without end, and a number's place
in its array is the remainder. So an entry is gone once `oldest` has passed its number.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from stream_mdl.compiled import Array, Record, inline, kernel, record_type, signed
from stream_mdl.hashing import U64, finish, place
from stream_mdl.learning.spare import Spare
from stream_mdl.work import MAX_EVENT_FEATURES

ENTRY = record_type(
    key=np.uint64,
    timestamp=np.int64,
    first_word=np.int64,
    earlier=np.int64,  # the entry before this one in its hash chain
    probability=np.float32,
    row=np.uint32,  # 0 once its domain is gone, or a later event has taken its id
    features=np.int32,
    has_values=np.bool_,  # whether a word of value follows each word of hash
    predicted=np.int8,
    label=np.int8,
    group=np.int8,
)
_USE = record_type(oldest=np.int64, next=np.int64, next_word=np.int64)
_BYTES_PER_ENTRY = 256  # how the budget is split between entries and their words
_MOST_WORDS = 2 * MAX_EVENT_FEATURES
NONE = 0  # entries are numbered from 1


class WaitingArrays(NamedTuple):
    entries: Array
    words: Array
    chains: Array
    use: Array


@inline
def entry_at(log: WaitingArrays, number: int) -> Record:
    return log.entries[U64(number) % U64(len(log.entries))]


@inline
def _chain(log: WaitingArrays, key: U64) -> U64:
    return place(finish(key), len(log.chains))


@inline
def find(log: WaitingArrays, key: U64, row: int) -> int:
    number = signed(log.chains[_chain(log, key)])
    while number >= log.use[0].oldest:
        entry = entry_at(log, number)
        if entry.key == key and entry.row == row:
            return number
        number = entry.earlier
    return NONE


@inline
def must_expire(log: WaitingArrays, before: int, adding: bool) -> bool:
    """Whether the oldest entry dates from before this time, or is in the way of a new one.

    One with no time goes at the first real time, or it would hold up all behind it.
    """
    use = log.use[0]
    if use.oldest == use.next:
        return False
    oldest = entry_at(log, use.oldest)
    spare_words = len(log.words) - _MOST_WORDS - (use.next_word - oldest.first_word)
    is_full = use.next - use.oldest == len(log.entries) or spare_words < _MOST_WORDS
    return bool(max(oldest.timestamp, 0) < before or (adding and is_full))


@inline
def expire(log: WaitingArrays) -> Record:
    """The entry stays readable until the next one is added."""
    log.use[0].oldest += 1
    return entry_at(log, log.use[0].oldest - 1)


@inline
def _span(log: WaitingArrays, entry: Record) -> slice:
    """Words never wrap around: they run on into spare space at the ring's end."""
    start = entry.first_word % (len(log.words) - _MOST_WORDS)
    return slice(start, start + entry.features * (1 + entry.has_values))


@inline
def _link(log: WaitingArrays, entry: Record) -> None:
    use, chain = log.use[0], _chain(log, entry.key)
    entry.first_word, entry.earlier = use.next_word, log.chains[chain]
    log.chains[chain] = use.next
    use.next += 1
    use.next_word += entry.features * (1 + entry.has_values)


@inline
def add(log: WaitingArrays, key: U64, row: int, hashes: Array, values: Array) -> Record:
    replaced = find(log, key, row)
    if replaced != NONE:
        entry_at(log, replaced).row = 0
    entry = entry_at(log, log.use[0].next)
    entry.key, entry.row, entry.features, entry.has_values = key, row, len(hashes), False
    for value in values:
        entry.has_values |= value != 1
    _link(log, entry)
    words = log.words[_span(log, entry)]
    for feature in range(len(hashes)):
        words[feature] = hashes[feature]
    for feature in range(len(words) - len(hashes)):
        words[len(hashes) + feature] = np.float32(values[feature]).view(np.uint32)
    return entry


@inline
def recall(log: WaitingArrays, entry: Record, hashes: Array, values: Array) -> int:
    """Copy out an entry's features, and return their number."""
    words, count = log.words[_span(log, entry)], signed(entry.features)
    for feature in range(count):
        hashes[feature], values[feature] = words[feature], 1
        if entry.has_values:
            values[feature] = np.uint32(words[count + feature]).view(np.float32)
    return count


@kernel
def _export(log: WaitingArrays, living: Array, entries: Array, words: Array) -> None:
    """Entries of erased domains come out blank but keep their size, so a replay is exact."""
    end = 0
    for index in range(len(entries)):
        entry, copy = entry_at(log, log.use[0].oldest + index), entries[index]
        source = log.words[_span(log, entry)]
        if living[entry.row]:
            entries[index] = entry
            for at, word in enumerate(source):
                words[end + at] = word
        copy.timestamp, copy.first_word, copy.earlier = entry.timestamp, end, NONE
        copy.features, copy.has_values = entry.features, entry.has_values
        end += len(source)


@kernel
def _append(log: WaitingArrays, entries: Array, words: Array) -> int:
    """Return how many events that had no label yet were pushed out."""
    pushed_out = 0
    for stored in entries:
        while must_expire(log, 0, True):
            oldest = expire(log)
            pushed_out += oldest.row != 0 and oldest.label == 0
        log.entries[log.use[0].next % len(log.entries)] = stored
        entry = entry_at(log, log.use[0].next)
        _link(log, entry)
        target = log.words[_span(log, entry)]
        for at in range(len(target)):
            target[at] = words[stored.first_word + at]
    return pushed_out


class Waiting:
    def __init__(self, budget: int) -> None:
        entries = max(2, budget // _BYTES_PER_ENTRY)
        word_bytes = budget - entries * (ENTRY.itemsize + 8)
        self._sizes = entries, max(word_bytes // 4, 4 * _MOST_WORDS)
        self._clear()

    @property
    def count(self) -> int:
        oldest, following, _ = self.arrays.use[0].tolist()
        return int(following - oldest)

    @property
    def nbytes(self) -> int:
        return self.count * (ENTRY.itemsize + 8) + 4 * self._word_count()

    def export(self, living: Array, spare: Spare) -> dict[str, Array]:
        entries, words = spare.zeros(self.count, ENTRY), spare.zeros(self._word_count(), np.uint32)
        if self.count:
            _export(self.arrays, living, entries, words)
        return {"entries": entries, "words": words}

    def renumber(self, new_rows: Array) -> None:
        first = int(self.arrays.use["oldest"][0])
        places = np.arange(first, first + self.count) % len(self.arrays.entries)
        rows = self.arrays.entries["row"]
        rows[places] = new_rows[rows[places]]

    def adopt(self, stored: Mapping[str, Array]) -> int:
        """Become what was exported. Return how many unlabelled events found no room."""
        self._clear()
        if not len(stored["entries"]):
            return 0
        return _append(self.arrays, stored["entries"], stored["words"])

    def absorb(self, stored: Mapping[str, Array], new_rows: Array, living: Array) -> int:
        """Merge in another log's entries by their time. Returns as `adopt` does."""
        ours, theirs = self.export(living, Spare()), stored["entries"].copy()
        theirs["row"] = new_rows[theirs["row"]]
        theirs["first_word"] += len(ours["words"])
        entries = np.concatenate([ours["entries"], theirs], dtype=ENTRY)
        entries = entries[entries["row"] != 0]
        self._clear()  # before the next copy is made
        return self.adopt(
            {
                "entries": entries[np.argsort(entries["timestamp"], kind="stable")],
                "words": np.concatenate([ours["words"], stored["words"]]),
            }
        )

    def _word_count(self) -> int:
        if not self.count:
            return 0
        use, entries = self.arrays.use[0], self.arrays.entries
        return int(use["next_word"] - entries[use["oldest"] % len(entries)]["first_word"])

    def _clear(self) -> None:
        entries, words = self._sizes
        self.arrays = WaitingArrays(
            np.zeros(entries, ENTRY),
            np.zeros(words, np.uint32),
            np.zeros(entries, np.int64),
            np.array([(1, 1, 0)], _USE),
        )
