"""The table of domains: a row for each, found by name, within a budget of bytes."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from stream_mdl.compiled import Array, Record, inline, kernel, prefetch, record_type, signed
from stream_mdl.events import MAX_NAME_BYTES
from stream_mdl.hashing import U64, finish, hash_bytes, murmur2, place
from stream_mdl.lanes import bits, load, lowest_bit

COMMON = record_type(
    identity=np.uint64,
    events=np.int64,
    labelled=np.int64,
    errors=np.int64,
    last_seen=np.int64,  # on the model's count of requests
    name_start=np.uint32,
    partition=np.int32,  # the one that its state moves with
    recent_error=np.float32,
    name_length=np.uint8,  # 0 in a row that holds no domain
    group=np.int8,
    known_group=np.int8,
    paused=np.bool_,
)
_USE = record_type(rows=np.int64, name_bytes=np.int64, row_bytes=np.int64, budget=np.int64)

STRANGER = 0  # this row never changes: it answers for unknown domains, and new rows copy it
_INDEX_BYTES_PER_ROW = 16  # at most four slots of four bytes
_LARGEST_BUDGET = 2**32 - 1  # as far as `name_start` reaches
_LANES = 32
_KEPT_SHARE = 15 / 16  # of the budget, after an eviction


class DomainArrays(NamedTuple):
    """Sized for the whole budget; the rows that were never used take no memory."""

    common: Array
    state: Array
    per_group: Array
    names: Array
    slots: Array  # open addressing; each holds a row, or STRANGER when empty
    use: Array


@inline
def _home(table: DomainArrays, identity: U64) -> int:
    return signed(place(finish(identity), len(table.slots)))


@inline
def fetch_slot(table: DomainArrays, identity: U64) -> None:
    prefetch(table.slots, _home(table, identity))


@inline
def fetch_row(table: DomainArrays, identity: U64) -> None:
    row = table.slots[_home(table, identity)]
    prefetch(table.common, row)
    prefetch(table.state, row)
    prefetch(table.per_group, row)


@inline
def name_span(record: Record) -> slice:
    return slice(record.name_start, record.name_start + record.name_length)


@inline
def _same(left: Array, right: Array) -> bool:
    """Both may be overrun by `_LANES` bytes."""
    for at in range(0, len(left) if len(left) == len(right) else 0, _LANES):
        same = bits(load(left, at, _LANES) == load(right, at, _LANES))
        if lowest_bit(~same) < min(len(left) - at, _LANES):
            return False
    return len(left) == len(right)


@inline
def find(table: DomainArrays, identity: U64, name: Array) -> int:
    slot = _home(table, identity)
    while table.slots[slot] != STRANGER:
        common = table.common[table.slots[slot]]
        if common.identity == identity and _same(table.names[name_span(common)], name):
            break
        slot = (slot + 1) & (len(table.slots) - 1)
    return signed(table.slots[slot])


@inline
def _enter(table: DomainArrays, row: int) -> None:
    slot = _home(table, table.common[row].identity)
    while table.slots[slot] != STRANGER:
        slot = (slot + 1) & (len(table.slots) - 1)
    table.slots[slot] = row


@inline
def _copy_row(table: DomainArrays, source: int, target: int) -> None:
    table.common[target] = table.common[source]
    table.state[target] = table.state[source]
    for column in range(table.per_group.shape[1]):
        table.per_group[target, column] = table.per_group[source, column]


@inline
def _append_name(table: DomainArrays, common: Record, name: Array) -> None:
    use = table.use[0]
    common.name_start, common.name_length = use.name_bytes, len(name)
    for byte in name:
        table.names[use.name_bytes] = byte
        use.name_bytes += 1


@inline
def has_room(table: DomainArrays) -> bool:
    use = table.use[0]
    needed = (use.rows + 1) * use.row_bytes + use.name_bytes + MAX_NAME_BYTES
    return bool(needed <= use.budget and 2 * use.rows < len(table.slots))


@inline
def admit(table: DomainArrays, identity: U64, name: Array) -> int:
    row = signed(table.use[0].rows)
    table.use[0].rows += 1
    _copy_row(table, STRANGER, row)
    table.common[row].identity = identity
    _append_name(table, table.common[row], name)
    _enter(table, row)
    return row


@inline
def erase(table: DomainArrays, row: int) -> None:
    """The row stays taken until `keep`, since other tables may still refer to it."""
    name = table.names[name_span(table.common[row])]
    for at in range(len(name)):
        name[at] = 0
    _copy_row(table, STRANGER, row)


@kernel
def _compact(table: DomainArrays, new_rows: Array) -> None:
    use = table.use[0]
    use.rows, use.name_bytes = 1, 0
    for row, new_row in enumerate(new_rows):
        if new_row != STRANGER:
            _copy_row(table, row, new_row)
            common = table.common[new_row]
            _append_name(table, common, table.names[name_span(common)])
            use.rows += 1


@kernel
def _append_names(table: DomainArrays, common: Array, names: Array) -> None:
    for row in range(len(common)):
        _append_name(table, common[row], names[name_span(common[row])])


@kernel
def _enter_all(table: DomainArrays) -> None:
    for row in range(table.use[0].rows):
        if table.common[row].name_length:
            _enter(table, row)


@kernel
def _find_name(table: DomainArrays, name: Array) -> int:
    return find(table, hash_bytes(name, 0, len(name)), name)


@kernel
def _hash_names(common: Array, names: Array, hashes: Array) -> None:
    for row in range(len(common)):
        start = common[row].name_start
        hashes[row] = murmur2(names, start, start + common[row].name_length)


def partitions_of(common: Array, names: Array, partitions: int) -> Array:
    """Where Kafka's partitioner sends each name. It takes rows of domains, or requests."""
    hashes = np.empty(len(common), np.int64)
    _hash_names(common, names, hashes)
    return (hashes & 0x7FFFFFFF) % partitions


class Domains:
    def __init__(self, blank_state: Array, blank_per_group: Array, budget: int) -> None:
        row_bytes = COMMON.itemsize + blank_state.nbytes + blank_per_group.nbytes
        self._row_bytes = row_bytes + _INDEX_BYTES_PER_ROW
        # With less, an eviction might not make room for the stranger and one more domain.
        least = int((2 * self._row_bytes + MAX_NAME_BYTES) / (1 - _KEPT_SHARE))
        budget = min(max(budget, least), _LARGEST_BUDGET)
        self.arrays = DomainArrays(
            np.zeros(1, COMMON),
            blank_state.reshape(1),
            blank_per_group.reshape(1, -1),
            np.zeros(0, np.uint8),
            np.zeros(0, np.uint32),
            np.array([(1, 0, self._row_bytes, budget)], _USE),
        )
        self._reserve(budget)
        self._index()

    @property
    def rows(self) -> int:
        return int(self.arrays.use["rows"][0])

    @property
    def common(self) -> Array:
        """Every row in use, the stranger's and the erased ones too."""
        return self.arrays.common[: self.rows]

    @property
    def living(self) -> Array:
        present: Array = self.common["name_length"] > 0
        return present

    @property
    def nbytes(self) -> int:
        return self.rows * self._row_bytes + int(self.arrays.use["name_bytes"][0])

    @property
    def budget(self) -> int:
        return int(self.arrays.use["budget"][0])

    @property
    def is_full(self) -> bool:
        return self.nbytes + self._row_bytes + MAX_NAME_BYTES > self.budget

    def row(self, name: str) -> int:
        """STRANGER where there is no such domain."""
        padded = np.frombuffer(name.encode(errors="replace") + bytes(_LANES), np.uint8)
        return _find_name(self.arrays, padded[:-_LANES])

    def names(self, rows: Array) -> Iterator[str]:
        for start, length in self.arrays.common[rows][["name_start", "name_length"]].tolist():
            yield self.arrays.names[start : start + length].tobytes().decode()

    def worth_keeping(self) -> Array:
        """When the budget is spent, the rows to keep: paused domains, then the latest seen."""
        common, kept = self.common, self.living
        order = np.argsort(-(common["last_seen"] + common["paused"] * 2**62), kind="stable")
        sizes = (common["name_length"].astype(np.int64) + self._row_bytes) * kept
        kept[order[sizes[order].cumsum() > self.budget * _KEPT_SHARE]] = False
        return kept

    def keep(self, kept: Array) -> Array:
        """Drop the other rows. Return each row's new number, which is STRANGER if dropped."""
        new_rows: Array = (kept.cumsum() * kept).astype(np.uint32)
        _compact(self.arrays, new_rows)
        if self.nbytes <= self.budget < len(self.arrays.names):
            self._resize(self.budget)  # gives back what `absorb` took beyond it
        self._index()
        return new_rows

    def merge_twins(self) -> bool:
        """Of rows with one name, keep the best taught and give it all their counts.

        Twins arise where several workers read a topic that is not keyed by domain.
        """
        common, rows = self.common, np.flatnonzero(self.living)
        rows = rows[np.argsort(common["identity"][rows])]
        identities = common["identity"][rows]
        merged = False
        for at in np.flatnonzero(identities[1:] == identities[:-1]):
            pair = rows[at : at + 2]
            if len(set(self.names(pair))) == 1:
                loser, winner = pair[:] = pair[np.argsort(common["labelled"][pair])]
                for counter in ("events", "labelled", "errors"):
                    common[counter][winner] += common[counter][loser]
                common["name_length"][loser], merged = 0, True
        return merged

    def grow_index(self) -> None:
        if 2 * self.rows >= len(self.arrays.slots):
            self._index()

    def export(self) -> dict[str, Array]:
        table, rows = self.arrays, self.rows
        return {
            "common": table.common[:rows],
            "state": table.state[:rows],
            "per_group": table.per_group[:rows],
            "names": table.names[: table.use["name_bytes"][0]],
        }

    def absorb(self, stored: Mapping[str, Array], taken: Array) -> Array:
        """Append exported rows, even past the budget. Return their new numbers, as `keep` does."""
        first, count = self.rows, int(taken.sum())
        name_bytes = int(stored["common"]["name_length"][taken].sum())
        self._reserve(self.nbytes + count * self._row_bytes + name_bytes)
        table, added = self.arrays, slice(first, first + count)
        for name in ("common", "state", "per_group"):
            np.compress(taken, stored[name], 0, out=getattr(table, name)[added])
        _append_names(table, table.common[added], stored["names"])
        table.use["rows"] += count
        self._index()
        new_rows: Array = ((taken.cumsum() + first - 1) * taken).astype(np.uint32)
        return new_rows

    def adopt(self, stored: Mapping[str, Array]) -> Array:
        """Become what was exported, when empty. Returns as `absorb` does."""
        new_rows = self.absorb(stored, np.arange(len(stored["common"])) > 0)
        # Erased names count until the next eviction, which must come at the same event.
        self._reserve(self.rows * self._row_bytes + len(stored["names"]))
        self.arrays.use["name_bytes"] = len(stored["names"])
        return new_rows

    def _reserve(self, nbytes: int) -> None:
        if nbytes > len(self.arrays.names):
            self._resize(nbytes)

    def _resize(self, nbytes: int) -> None:
        resized = {}
        for name, used in self.export().items():
            length = nbytes if name == "names" else nbytes // self._row_bytes + 1
            resized[name] = np.zeros((length, *used.shape[1:]), used.dtype)
            resized[name][: len(used)] = used
        self.arrays = self.arrays._replace(**resized)

    def _index(self) -> None:
        slots = max(1024, 1 << (2 * self.rows).bit_length())
        self.arrays = self.arrays._replace(slots=np.zeros(slots, np.uint32))
        _enter_all(self.arrays)
