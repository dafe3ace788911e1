"""Reads a second topic of labels, and holds each back until its event can have been read."""

from collections import Counter, deque
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from stream_mdl.errors import Unavailable
from stream_mdl.service.holdings import Holdings, MustGather
from stream_mdl.service.settings import WorkerSettings
from stream_mdl.service.topics import CLOCK_SKEW_MS, ends_of, readable_offsets
from stream_mdl.transport.log import Log, NoTopic, OffsetGone, Records, Span

_CATCH_UP_SECONDS = 0.1
_MOST_HELD_BYTES = 8 << 20  # of one partition
_RECORD_BYTES = 150  # in memory, beside its value


class _Held(NamedTuple):
    records: Records
    event_spans: dict[int, Span]  # seen after the labels, so their events lie within
    size: int


class Feedback:
    """A feedback partition goes with the event partition of its number, modulo their count."""

    def __init__(self, log: Log, settings: WorkerSettings, holdings: Holdings) -> None:
        assert settings.feedback_topic
        self._log, self._settings, self._holdings = log, settings, holdings
        self.topic = settings.feedback_topic
        self._reader = log.reader(self.topic)
        self._held: deque[_Held] = deque()
        self._unchecked: list[Records] = []
        self._sizes: Counter[int] = Counter()  # of both, for the partitions that have any
        self._resting: set[int] = set()
        self.times: dict[int, int] = {}  # of each partition's latest label
        self.ends: dict[int, int] = {}
        self.stops: dict[int, int] = {}  # where to stop; empty to go on for ever

    @property
    def offsets(self) -> dict[int, int]:
        progress = self._holdings.progress.values()
        return {p: offset for reached in progress for p, offset in reached.feedback.items()}

    def follow(self) -> None:
        """Read the partitions that go with those now held."""
        holdings, spans = self._holdings, self._log.spans(self.topic)
        partitions = holdings.topics.events.partitions
        if holdings.is_split and len(spans) != partitions:
            raise MustGather
        known = self.offsets
        offsets = {p: known.get(p, 0) for p in spans if p % partitions in holdings.progress}
        moved = readable_offsets(self.topic, offsets, spans, accept_gap=self._settings.accept_gap)
        offsets |= moved
        for partition, reached in holdings.progress.items():
            own = {p: at for p, at in offsets.items() if p % partitions == partition}
            # Its rank may fall with a gap, or when an added partition takes over some labels.
            reached.epoch += bool(moved.keys() & own.keys() or reached.feedback.keys() - own.keys())
            reached.feedback = own
        self.ends = ends_of(spans)
        self.release()

    def release(self) -> None:
        """Go back to the labels that are not yet applied, of the partitions still held."""
        self._held.clear()
        self._sizes.clear()
        self._unchecked, self._resting = [], set()
        offsets = self.offsets
        self.times = {p: time for p, time in self.times.items() if p in offsets}
        self._reader.assign(offsets)

    def notice(self, ends: Mapping[int, int]) -> None:
        """Take in newer end offsets, and so any partitions that were added."""
        if ends.keys() - self.ends.keys():
            self.follow()
        self.ends = {p: max(end, ends.get(p, 0)) for p, end in self.ends.items()}

    def owner(self, partition: int) -> int:
        return partition % self._holdings.topics.events.partitions

    def advance(self, partition: int, offset: int) -> None:
        offset = min(offset, self.stops.get(partition, 0)) if self.stops else offset
        reached = self._holdings.progress[self.owner(partition)].feedback
        reached[partition] = max(offset, reached.get(partition, 0))

    def due(
        self, event_times: Mapping[int, int], event_ends: Mapping[int, int]
    ) -> Iterator[Records]:
        """Labels whose events have been read. `event_ends` bounds what will be read at all."""
        self._fetch()
        blocked: set[int] = set()
        for _ in range(len(self._held)):
            records, spans, size = held = self._held.popleft()
            if records.partition in blocked:
                self._held.append(held)
                continue
            unread = [
                event_times.get(partition, 0)
                for partition, offset in self._holdings.offsets.items()
                if partition in spans
                and offset < spans[partition].end
                and (not event_ends or offset < event_ends.get(partition, 0))
            ]
            before = min(unread, default=2**64) - CLOCK_SKEW_MS
            count = next((n for n, t in enumerate(records.timestamps) if t >= before), None)
            if count is None:
                self._sizes -= Counter({records.partition: size})
            else:
                blocked.add(records.partition)
                self._held.append(held._replace(records=records.cut(count, None)))
            if count != 0:
                yield records.cut(0, count)

    def close(self) -> None:
        self._reader.close()

    def _fetch(self) -> None:
        """Read until every partition has labels at hand, or events would run ahead of them."""
        try:
            while (is_behind := self._is_behind()) or not self._sizes:
                full = {p for p, size in self._sizes.items() if size >= _MOST_HELD_BYTES}
                self._rest(full | (self._resting & self._sizes.keys()))
                timeout = _CATCH_UP_SECONDS if is_behind else 0
                polled = self._reader.poll(timeout, self._settings.batch_size)
                self._unchecked += polled
                for records in polled:
                    self._sizes[records.partition] += _size(records)
                for partition, position in self._reader.positions().items():
                    if partition not in self._sizes:
                        self.advance(partition, position)  # past transaction markers
                if not polled:
                    break
            if self._unchecked:
                spans = self._log.spans(self._settings.topic)
                self._held.extend(_Held(r, spans, _size(r)) for r in self._unchecked)
                self._unchecked = []
        except OffsetGone:
            self.follow()
        except (Unavailable, NoTopic):
            pass  # the labels stay in `_unchecked` for the next turn

    def _is_behind(self) -> bool:
        """Whether a partition with no labels at hand is known to have more."""
        ends = self.stops or self.ends
        return any(at < ends.get(p, 0) and p not in self._sizes for p, at in self.offsets.items())

    def _rest(self, partitions: set[int]) -> None:
        """Read all but these, which are so far ahead that they wait until nothing is held."""
        if partitions != self._resting:
            positions = self.offsets | self._reader.positions()
            self._reader.assign({p: at for p, at in positions.items() if p not in partitions})
            self._resting = partitions


def _size(records: Records) -> int:
    return sum(map(len, filter(None, records.values))) + _RECORD_BYTES * len(records.values)
