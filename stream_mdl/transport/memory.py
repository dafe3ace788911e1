"""A thread-safe log inside the process, for the demo and for tests."""

import math
import threading
import time
import uuid
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from stream_mdl.transport.log import Fenced, NoTopic, OffsetGone, Owner, Records, Span, Topic
from stream_mdl.transport.partitioner import partition_of


@dataclass
class _Partition:
    first: int = 0
    timestamps: list[int] = field(default_factory=list)
    keys: list[bytes | None] = field(default_factory=list)
    values: list[bytes | None] = field(default_factory=list)

    @property
    def end(self) -> int:
        return self.first + len(self.values)


@dataclass
class _Topic:
    partitions: list[_Partition]
    id: str = field(default_factory=lambda: uuid.uuid4().hex)


class MemoryLog:
    """Implements `Log`. `grow`, `trim` and `expel` do what an operator or broker can."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._topics: dict[str, _Topic] = {}
        self._groups: defaultdict[str, dict[str, _Member]] = defaultdict(dict)

    def describe(self, topic: str) -> Topic | None:
        found = self._topics.get(topic)
        return Topic(topic, found.id, len(found.partitions), compacted=False) if found else None

    def ensure(self, topic: str, partitions: int) -> Topic:
        with self._changed:
            if topic not in self._topics:
                self._topics[topic] = _Topic([_Partition() for _ in range(partitions)])
            found = self._topics[topic]
            return Topic(topic, found.id, len(found.partitions), compacted=False)

    def spans(self, topic: str) -> dict[int, Span]:
        with self._changed:
            return {n: Span(p.first, p.end) for n, p in enumerate(self._partitions(topic))}

    def offsets_at(self, topic: str, timestamp: int) -> dict[int, int]:
        with self._changed:
            partitions = enumerate(self._partitions(topic))
            return {n: p.first + bisect_left(p.timestamps, timestamp) for n, p in partitions}

    def members(self, group: str) -> list[str]:
        with self._changed:
            return list(self._groups[group])

    def reader(self, topic: str) -> "_Reader":
        return _Reader(self, topic)

    def join(self, topic: str, group: str, instance: str, owner: Owner) -> "_Member":
        with self._changed:
            member = _Member(self, topic, group, instance, owner)
            if replaced := self._groups[group].get(instance):
                member.share = replaced.share
            self._groups[group][instance] = member
            self._rebalance(group)
            return member

    def writer(self, patience: float = math.inf) -> "_Writer":
        return _Writer(self)

    def close(self) -> None:
        """The records stay, so that another worker can go on from here."""

    def grow(self, topic: str, partitions: int) -> None:
        """Add partitions until the topic has this many."""
        with self._changed:
            present = self._partitions(topic)
            present.extend(_Partition() for _ in range(len(present), partitions))
            for group in self._groups:
                self._rebalance(group)

    def trim(self, topic: str, partition: int, first: int) -> None:
        """Drop the records before an offset, as retention does."""
        with self._changed:
            held = self._partitions(topic)[partition]
            count = max(0, min(first, held.end) - held.first)
            del held.timestamps[:count], held.keys[:count], held.values[:count]
            held.first += count

    def delete(self, topic: str) -> None:
        with self._changed:
            self._topics.pop(topic, None)

    def expel(self, group: str, instance: str) -> None:
        """End a member's session. At its next poll it loses its partitions and joins again."""
        with self._changed:
            self._groups[group].pop(instance).share = set()
            self._rebalance(group)

    def _partitions(self, topic: str) -> list[_Partition]:
        if topic not in self._topics:
            raise NoTopic(topic)
        return self._topics[topic].partitions

    def _rebalance(self, group: str) -> None:
        """Even out the members' shares, moving as few partitions as possible."""
        members = list(self._groups[group].values())
        if members and (topic := self._topics.get(members[0].topic)):
            shares = [member.share for member in members]
            for free in sorted(set(range(len(topic.partitions))).difference(*shares)):
                min(shares, key=len).add(free)
            while len(most := max(shares, key=len)) > len(least := min(shares, key=len)) + 1:
                least.add(most.pop())
        for member in members:
            member.rebalancing = True
        self._changed.notify_all()


class _Reader:
    def __init__(self, log: MemoryLog, topic: str) -> None:
        self._log = log
        self.topic = topic
        self._positions: dict[int, int] = {}

    def assign(self, offsets: Mapping[int, int]) -> None:
        self._positions = dict(offsets)

    def poll(self, timeout: float, max_records: int) -> list[Records]:
        deadline = time.monotonic() + timeout
        with self._log._changed:
            while not (found := self._take(max_records)) and not self._interrupted():
                if not self._log._changed.wait(deadline - time.monotonic()):
                    break
            return found

    def seek(self, partition: int, offset: int) -> None:
        self._positions[partition] = offset

    def positions(self) -> dict[int, int]:
        return dict(self._positions)

    def close(self) -> None:
        self._positions = {}

    def _interrupted(self) -> bool:
        return False

    def _take(self, room: int) -> list[Records]:
        if self.topic not in self._log._topics or self._interrupted():
            return []
        partitions = self._log._partitions(self.topic)
        for number, start in self._positions.items():
            if number >= len(partitions) or not (
                partitions[number].first <= start <= partitions[number].end
            ):
                raise OffsetGone(self.topic, number)
        found = []
        for number, start in list(self._positions.items()):
            held = partitions[number]
            stop = min(held.end, start + room)
            if stop > start:
                cut = slice(start - held.first, stop - held.first)
                columns = held.timestamps[cut], held.keys[cut], held.values[cut]
                found.append(Records(number, range(start, stop), *columns))
                room -= stop - start
                del self._positions[number]  # to the back of the line, so that none starves
                self._positions[number] = stop
        return found


class _Member(_Reader):
    def __init__(self, log: MemoryLog, topic: str, group: str, instance: str, owner: Owner) -> None:
        super().__init__(log, topic)
        self._group, self._instance, self._owner = group, instance, owner
        self.share: set[int] = set()  # what it should own
        self.held: set[int] = set()  # what no other member may take yet
        self.rebalancing = False

    def poll(self, timeout: float, max_records: int) -> list[Records]:
        self._keep_membership()
        if self.rebalancing:
            self._follow_share()
        return super().poll(timeout, max_records)

    def commit(self, offsets: Mapping[int, int]) -> None:
        """No lag tool watches this log."""

    def close(self) -> None:
        super().close()
        with self._log._changed:
            if self._peers().get(self._instance) is self:
                del self._peers()[self._instance]
                self._log._rebalance(self._group)

    def _peers(self) -> dict[str, "_Member"]:
        return self._log._groups[self._group]

    def _interrupted(self) -> bool:
        return self.rebalancing or self._peers().get(self._instance) is not self

    def _keep_membership(self) -> None:
        if self._peers().get(self._instance) is self:
            return
        lost, self.held, self._positions = self.held, set(), {}
        if lost:
            self._owner.lost(sorted(lost))
        with self._log._changed:
            if self._peers().setdefault(self._instance, self) is not self:
                raise Fenced(self._instance)
            self._log._rebalance(self._group)

    def _follow_share(self) -> None:
        with self._log._changed:
            self.rebalancing = False
            revoked = self.held - self.share
        if revoked:
            self._owner.revoked(sorted(revoked))
        with self._log._changed:
            self.held -= revoked
            taken = self.share.difference(*(peer.held for peer in self._peers().values()))
            self.held |= taken
            if revoked:
                self._log._rebalance(self._group)
        kept = {n: offset for n, offset in self._positions.items() if n not in revoked}
        self._positions = kept
        starts = self._owner.assigned(sorted(taken))
        self._positions.update({number: starts[number] for number in sorted(taken)})


class _Writer:
    def __init__(self, log: MemoryLog) -> None:
        self._log = log
        self.while_blocked: Callable[[], None] = lambda: None

    def send(
        self,
        topic: str,
        keys: Sequence[bytes | None],
        values: Sequence[bytes],
        partition: int | None = None,
    ) -> None:
        with self._log._changed:
            now = time.time_ns() // 1_000_000
            partitions = self._log._partitions(topic)
            for key, value in zip(keys, values, strict=True):
                if partition is not None:
                    held = partitions[partition]
                else:
                    held = partitions[0 if key is None else partition_of(key, len(partitions))]
                held.timestamps.append(now)
                held.keys.append(key)
                held.values.append(value)
            self._log._changed.notify_all()

    def flush(self, timeout: float = math.inf) -> None:
        """Records are in the log as soon as they are sent."""

    def close(self) -> None:
        """Nothing is held open."""
