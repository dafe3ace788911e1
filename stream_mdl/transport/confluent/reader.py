"""Reading, alone or in a group."""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from itertools import groupby
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from stream_mdl.errors import Refused
from stream_mdl.transport.confluent.clients import explain, open_client
from stream_mdl.transport.confluent.lookout import Lookout
from stream_mdl.transport.kafka_log import FETCH_BYTES, GROUP_TIMING, PARTITION_WATCH_MS, KafkaLog
from stream_mdl.transport.log import Fenced, OffsetGone, Owner, Records

logger = logging.getLogger(__name__)

SETTINGS = {
    "auto.offset.reset": "error",
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "isolation.level": "read_committed",
    "check.crcs": True,
    "fetch.max.bytes": FETCH_BYTES,
    "queued.max.messages.kbytes": FETCH_BYTES >> 10,
    "fetch.queue.backoff.ms": 10,
}
_RECOVERED_BY_ITSELF = {KafkaError._MAX_POLL_EXCEEDED, KafkaError._UNKNOWN_PARTITION}


def _columns(partition: int, messages: list[Any]) -> Records:
    first, last = messages[0].offset(), messages[-1].offset()
    is_dense = last - first == len(messages) - 1
    return Records(
        partition,
        range(first, last + 1) if is_dense else [message.offset() for message in messages],
        [timestamp for _, timestamp in map(Message.timestamp, messages)],
        list(map(Message.key, messages)),
        list(map(Message.value, messages)),
    )


class Reader:
    def __init__(self, log: KafkaLog, topic: str, group: Mapping[str, Any] | None = None) -> None:
        self._log, self._topic = log, topic
        self._positions: dict[int, int] = {}
        self._moved: set[int] = set()  # partitions whose records in this poll are out of date
        self._failure: BaseException | None = None
        # librdkafka wants a group's name even where it never joins.
        self._settings = {**SETTINGS, "group.id": "stream-mdl", **(group or {})}
        self._open()

    def assign(self, offsets: Mapping[int, int]) -> None:
        self._consumer.assign(self._named(offsets))
        self._positions = dict(offsets)

    def seek(self, partition: int, offset: int) -> None:
        # `Consumer.seek` fails for a partition that has not begun fetching.
        place = self._named({partition: offset})
        self._consumer.incremental_unassign(place)
        self._consumer.incremental_assign(place)
        self._positions[partition] = offset

    def poll(self, timeout: float, max_records: int) -> list[Records]:
        messages = self._receive(timeout, max_records)
        if not messages and self._lookout.is_stranded(is_fetching=bool(self._positions)):
            logger.warning("the client reading %s had lost every broker; replacing it", self._topic)
            self._replace()
        by_partition: defaultdict[int | None, list[Message]] = defaultdict(list)
        for partition, run in groupby(messages, Message.partition):
            by_partition[partition] += run
        moved, self._moved = self._moved, set()
        found = []
        for partition, position in list(self._positions.items()):
            if partition in moved and partition in by_partition:
                self.seek(partition, position)
            elif partition in by_partition:
                found.append(_columns(partition, by_partition[partition]))
                self._positions[partition] = found[-1].offsets[-1] + 1
        return found

    def positions(self) -> dict[int, int]:
        for place in self._consumer.position(self._named(self._positions)):
            self._positions[place.partition] = max(self._positions[place.partition], place.offset)
        return dict(self._positions)

    def close(self) -> None:
        self._consumer.close()

    def _open(self) -> None:
        self._lookout = Lookout(self._log, self._topic)
        own = self._settings | self._lookout.settings | {"error_cb": self._on_notice}
        self._consumer = open_client(Consumer, self._log.connection, own)

    def _replace(self) -> None:
        self._consumer.close()
        self._open()
        self.assign(self._positions)

    def _named(self, offsets: Mapping[int, int]) -> list[TopicPartition]:
        return [TopicPartition(self._topic, n, int(offset)) for n, offset in offsets.items()]

    def _receive(self, timeout: float, room: int) -> list[Message]:
        # `consume` would wait for a full batch, so wait for the first record alone.
        messages = self._consumer.consume(room, 0)
        if not (messages or self._failure) and timeout > 0:
            messages = self._consumer.consume(1, timeout)
            if messages and room > 1:
                messages += self._consumer.consume(room - 1, 0)
        if any(map(Message.error, messages)):
            for message in messages:
                if (error := message.error()) is not None:
                    self._on_fetch_error(error, message.partition() or 0)
            messages = [message for message in messages if message.error() is None]
        if self._failure:
            failure, self._failure = self._failure, None
            self._rewind({message.partition() for message in messages})
            raise failure
        return messages

    def _rewind(self, partitions: Iterable[int | None]) -> None:
        """Fetch again what a failed poll cannot return."""
        for partition in self._positions.keys() & partitions:
            with suppress(KafkaException):
                self.seek(partition, self._positions[partition])

    def _on_fetch_error(self, error: KafkaError, partition: int) -> None:
        if error.code() in (KafkaError._AUTO_OFFSET_RESET, KafkaError._LOG_TRUNCATION):
            self._failure = self._failure or OffsetGone(self._topic, partition)
        else:
            self._on_error(error)

    def _on_notice(self, error: KafkaError) -> None:
        """Most of these only tell of a retry."""
        if error.fatal() or error.code() in (KafkaError._AUTHENTICATION, KafkaError._SSL):
            self._on_error(error)

    def _on_error(self, error: KafkaError) -> None:
        failure = explain(self._log.connection, error)
        if isinstance(failure, Refused) and error.code() not in _RECOVERED_BY_ITSELF:
            self._failure = self._failure or failure


class Member(Reader):
    def __init__(self, log: KafkaLog, topic: str, group: str, instance: str, owner: Owner) -> None:
        membership = {
            "group.id": group,
            "group.instance.id": instance,
            "partition.assignment.strategy": "cooperative-sticky",
            "topic.metadata.refresh.interval.ms": PARTITION_WATCH_MS,
        }
        self._owner, self._instance = owner, instance
        super().__init__(log, topic, GROUP_TIMING | membership)

    def poll(self, timeout: float, max_records: int) -> list[Records]:
        if self._must_reopen:
            self._replace()
        return super().poll(timeout, max_records)

    def commit(self, offsets: Mapping[int, int]) -> None:
        if offsets:
            with suppress(KafkaException):
                self._consumer.commit(offsets=self._named(offsets), asynchronous=True)

    def close(self) -> None:
        self._is_closing = True
        # With the broker away, librdkafka would wait out the whole session.
        leaving = threading.Thread(target=self._leave, name="leave-group", daemon=True)
        leaving.start()
        leaving.join(4)

    def _leave(self) -> None:
        # A static member says goodbye only if it has unsubscribed before it closes.
        with suppress(KafkaException):
            self._consumer.unsubscribe()
            deadline = time.monotonic() + 2
            while self._consumer.memberid() and time.monotonic() < deadline:
                self._consumer.poll(0.02)
        with suppress(KafkaException):
            super().close()

    def _open(self) -> None:
        super()._open()
        self._is_closing = self._must_reopen = False
        self._consumer.subscribe(
            [self._topic],
            on_assign=self._listener(self._take),
            on_revoke=self._listener(lambda numbers: self._drop(numbers, self._owner.revoked)),
            on_lost=self._listener(lambda numbers: self._drop(numbers, self._owner.lost)),
        )

    def _replace(self) -> None:
        self._drop(sorted(self._positions), self._owner.lost)
        self._is_closing = True
        with suppress(KafkaException):
            super().close()
        self._open()

    def _listener(self, handle: Callable[[list[int]], None]) -> Callable[[Any, Any], None]:
        def listen(_: Consumer, places: list[TopicPartition]) -> None:
            try:
                if not self._is_closing:
                    handle(sorted(place.partition for place in places))
            except BaseException as failure:  # raised once librdkafka has finished its step
                self._failure = self._failure or failure

        return listen

    def _take(self, partitions: list[int]) -> None:
        starts = self._owner.assigned(partitions)
        offsets = {partition: starts[partition] for partition in partitions}
        self._consumer.incremental_assign(self._named(offsets))
        self._positions |= offsets

    def _drop(self, partitions: list[int], tell_owner: Callable[[list[int]], None]) -> None:
        if held := [partition for partition in partitions if partition in self._positions]:
            self._moved.update(held)
            try:
                tell_owner(held)
            finally:
                for partition in held:
                    del self._positions[partition]

    def _on_error(self, error: KafkaError) -> None:
        if self._is_closing:
            return
        if "fenced" in error.str().lower() and (error.fatal() or error.code() == KafkaError._FATAL):
            # When a session runs out, librdkafka drops its member id. A heartbeat or commit that
            # it sends before joining again is then taken for a namesake's.
            self._must_reopen = not self._consumer.memberid()
            if not self._must_reopen:
                self._failure = self._failure or Fenced(self._instance)
            self._drop(sorted(self._positions), self._owner.lost)
        else:
            super()._on_error(error)
