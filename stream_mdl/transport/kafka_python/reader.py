"""Reading given partitions."""

import sys
import threading
import time
from bisect import bisect_left
from collections import deque
from collections.abc import Collection, Iterator, Mapping
from itertools import chain
from typing import Any

from kafka import KafkaConsumer, TopicPartition, errors
from kafka.consumer.fetcher import Fetcher
from kafka.record.default_records import DefaultRecord, DefaultRecordBatch
from kafka.record.memory_records import MemoryRecords

from stream_mdl.transport.connect import Connection
from stream_mdl.transport.kafka_log import FETCH_BYTES
from stream_mdl.transport.kafka_python.batches import unpack
from stream_mdl.transport.kafka_python.clients import explained, open_client
from stream_mdl.transport.log import OffsetGone, Records

SETTINGS = {
    "auto_offset_reset": "none",
    "enable_auto_commit": False,
    "isolation_level": "read_committed",
    "fetch_max_bytes": FETCH_BYTES,
}


class _WholeBatch(DefaultRecordBatch):
    """Poses as one record, so that kafka-python tracks positions but leaves unpacking to us."""

    __slots__ = ()

    def __iter__(self) -> Iterator[DefaultRecord]:
        yield DefaultRecord(0, self.last_offset, 0, 0, None, self, [])

    def __len__(self) -> int:
        return self.records_count


class _WholeBatches(MemoryRecords):
    def next_batch(self) -> Any:
        batch = super().next_batch()
        if isinstance(batch, DefaultRecordBatch):
            batch.__class__ = _WholeBatch
        return batch


class _BatchFetcher(Fetcher):
    answered: threading.Event

    class PartitionRecords(Fetcher.PartitionRecords):
        def __init__(self, at: int, partition: Any, records: MemoryRecords, **rest: Any) -> None:
            super().__init__(at, partition, _WholeBatches(records._buffer), **rest)

    def _fetchable_partitions(self) -> list[TopicPartition]:
        # A fetch for the idle partitions alone would hold up the busy ones for half a second.
        return [] if self._completed_fetches else super()._fetchable_partitions()

    def _clear_pending_fetch_request(self, node_id: int, outcome: Any) -> None:
        super()._clear_pending_fetch_request(node_id, outcome)
        self.answered.set()


def _joined(runs: list[Records]) -> Records:
    if len(runs) == 1:
        return runs[0]
    partitions, *columns = zip(*runs, strict=True)
    return Records(partitions[0], *(list(chain.from_iterable(column)) for column in columns))


class Reader:
    def __init__(self, connection: Connection, topic: str) -> None:
        self._connection, self._topic = connection, topic
        self._consumer = open_client(KafkaConsumer, connection, SETTINGS)
        self._fetcher = self._consumer._fetcher
        self._fetcher.__class__ = _BatchFetcher
        self._fetcher.answered = threading.Event()
        self._positions: dict[int, int] = {}
        self._fetched: dict[int, deque[DefaultRecordBatch | Records]] = {}  # no queue is empty

    def assign(self, offsets: Mapping[int, int]) -> None:
        self.change(list(self._positions), offsets)

    def change(self, dropped: Collection[int], added: Mapping[int, int]) -> None:
        for partition in dropped:
            del self._positions[partition]
            self._fetched.pop(partition, None)
        wanted = {*self._positions, *added}
        self._consumer.assign([TopicPartition(self._topic, partition) for partition in wanted])
        for partition, offset in added.items():
            self.seek(partition, offset)

    def seek(self, partition: int, offset: int) -> None:
        self._consumer.seek(TopicPartition(self._topic, partition), int(offset))
        self._positions[partition] = int(offset)
        self._fetched.pop(partition, None)

    def poll(self, timeout: float, max_records: int) -> list[Records]:
        if not self._positions:
            time.sleep(timeout)
            return []
        if not self._fetched:
            self._await_batches(time.monotonic() + timeout)
        found = []
        for partition in list(self._fetched):
            if max_records > 0 and (runs := self._take(partition, max_records)):
                found.append(_joined(runs))
                max_records -= len(found[-1].offsets)
        return found

    def positions(self) -> dict[int, int]:
        for (_, partition), state in list(self._consumer._subscription.assignment.items()):
            if partition not in self._fetched:
                self._positions[partition] = max(self._positions[partition], state.position.offset)
        return dict(self._positions)

    def close(self) -> None:
        self._consumer.close(autocommit=False)

    def _await_batches(self, deadline: float) -> None:
        """`KafkaConsumer.poll` can wait too, but may then sleep on with records at hand."""
        while True:
            self._fetcher.answered.clear()
            self._collect()
            left = deadline - time.monotonic()
            if self._fetched or left <= 0:
                return
            pause = left if self._fetcher.in_flight_fetches() else min(left, 0.05)
            if not self._fetcher.answered.wait(pause) and pause == left:
                return

    def _collect(self) -> None:
        """Take all that has arrived, and ask for more."""
        with explained(self._connection):
            try:
                fetched = self._consumer.poll(0, max_records=sys.maxsize)
            except errors.OffsetOutOfRangeError as error:
                raise OffsetGone(self._topic, min(error.args[0]).partition) from None
            except errors.LogTruncationError as error:
                raise OffsetGone(self._topic, min(error.divergent_offsets).partition) from None
        for (_, partition), items in fetched.items():
            self._fetched[partition] = deque(
                item.value
                if isinstance(item.value, DefaultRecordBatch)
                # Records written before Kafka 0.11 come one by one.
                else Records(partition, [item.offset], [item.timestamp], [item.key], [item.value])
                for item in items
            )

    def _take(self, partition: int, room: int) -> list[Records]:
        queue = self._fetched.pop(partition)
        runs = []
        while queue and room:
            head = queue.popleft()
            run = head if isinstance(head, Records) else unpack(head, partition)
            start = bisect_left(run.offsets, self._positions[partition])  # a seek may land inside
            if start + room < len(run.offsets):
                queue.appendleft(run)
            if start or room < len(run.offsets):
                run = run.cut(start, start + room)
            if run.offsets:
                runs.append(run)
                room -= len(run.offsets)
                self._positions[partition] = run.offsets[-1] + 1
        if queue:
            self._fetched[partition] = queue  # at the back, so that partitions take turns
        return runs
