"""What the two Kafka clients have in common."""

import logging
import math
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import closing, suppress

from stream_mdl.errors import Refused, StreamMdlError, Unavailable
from stream_mdl.events import MAX_RECORD_BYTES
from stream_mdl.transport.connect import Connection
from stream_mdl.transport.log import GroupReader, NoTopic, Owner, Span, Topic

logger = logging.getLogger(__name__)

CALL_SECONDS = 10.0
_FIRST_REPORT_SECONDS = 2.0
SEND_BUFFER_BYTES = 16 << 20
BATCH_BYTES = 256 << 10
FETCH_BYTES = 16 << 20
EARLIEST, LATEST = -2, -1  # the protocol's stand-ins for a time

# A broker's default limit is about 1 MiB for a record with its key and framing.
TOPIC_SETTINGS = {"cleanup.policy": "delete", "max.message.bytes": str(2 * MAX_RECORD_BYTES)}
# Both clients know these, kafka-python with underscores.
TIMING = {"reconnect.backoff.max.ms": 1000, "metadata.max.age.ms": 300_000}
GROUP_TIMING = {"session.timeout.ms": 20_000, "heartbeat.interval.ms": 1000}
PARTITION_WATCH_MS = 3000


def unreachable(connection: Connection, cause: str) -> Unavailable:
    if re.search("disconnect|reset by peer|frame length|response size", cause, re.IGNORECASE):
        cause += f"; check that this port speaks {connection.protocol}"
    return Unavailable(f"cannot reach Kafka at {connection.bootstrap}: {connection.redact(cause)}")


def refused(connection: Connection, cause: str) -> Refused:
    return Refused(f"Kafka at {connection.bootstrap}: {connection.redact(cause)}")


class _Visitor:
    """An owner that joins only to leave."""

    def assigned(self, partitions: Collection[int]) -> Mapping[int, int]:
        raise _Joined

    def revoked(self, partitions: Collection[int]) -> None: ...

    def lost(self, partitions: Collection[int]) -> None: ...


class _Joined(Exception):
    pass


class KafkaLog(ABC):
    def __init__(self, connection: Connection) -> None:
        self.connection = connection

    def describe(self, topic: str) -> Topic | None:
        found = self._look_up(topic)
        return Topic(topic, *found, self._is_compacted(topic)) if found else None

    def ensure(self, topic: str, partitions: int) -> Topic:
        if found := self.describe(topic):
            return found
        self._create(topic, partitions)
        deadline = time.monotonic() + CALL_SECONDS
        while time.monotonic() < deadline:  # brokers learn of a new topic one by one
            try:
                if (found := self.describe(topic)) and self.spans(topic):
                    return found
            except StreamMdlError:
                pass
            time.sleep(0.05)
        raise Unavailable(f"the new topic {topic!r} has no leader yet")

    def partitions(self, topic: str) -> int:
        if found := self._look_up(topic):
            return found[1]
        raise NoTopic(topic)

    def spans(self, topic: str) -> dict[int, Span]:
        count = self.partitions(topic)
        firsts, ends = self._offsets(topic, count, EARLIEST), self._offsets(topic, count, LATEST)
        return dict(enumerate(map(Span, firsts, ends)))

    def offsets_at(self, topic: str, timestamp: int) -> dict[int, int]:
        count = self.partitions(topic)
        ends = self._offsets(topic, count, LATEST)  # first, so that no new record is passed over
        found = self._offsets(topic, count, max(timestamp, 0))
        return {n: offset if offset >= 0 else ends[n] for n, offset in enumerate(found)}

    def members(self, group: str) -> list[str]:
        return [instance for instance, _ in self._settled_shares(group)]

    def join(self, topic: str, group: str, instance: str, owner: Owner) -> GroupReader:
        partitions, shares = self.partitions(topic), self._settled_shares(group)
        # A member that returns after a crash gets its old share with no rebalance, so partitions
        # added meanwhile would go unread. Ending its old membership forces one.
        if instance in dict(shares) and 0 < sum(size for _, size in shares) < partitions:
            visit = self._member(topic, group, instance, _Visitor())
            with closing(visit), suppress(_Joined):
                deadline = time.monotonic() + CALL_SECONDS
                while time.monotonic() < deadline:
                    visit.poll(0.1, 1)
        return self._member(topic, group, instance, owner)

    def _settled_shares(self, group: str) -> list[tuple[str, int]]:
        deadline = time.monotonic() + CALL_SECONDS
        while True:
            try:
                return self._shares(group)
            except Unavailable as error:  # a cluster sets up coordinators when first asked for one
                if "coordinator" not in str(error).lower() or time.monotonic() > deadline:
                    raise
            time.sleep(0.1)

    def _look_up(self, topic: str) -> tuple[str, int] | None:
        if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", topic) or topic in (".", ".."):
            raise Refused(f"{topic!r} is no topic name: use up to 249 of a-z A-Z 0-9 . _ -")
        return self._metadata(topic)

    @abstractmethod
    def _member(self, topic: str, group: str, instance: str, owner: Owner) -> GroupReader: ...

    @abstractmethod
    def _shares(self, group: str) -> list[tuple[str, int]]:
        """Each member's instance id, and how many partitions it has."""

    @abstractmethod
    def _metadata(self, topic: str) -> tuple[str, int] | None:
        """The topic's id, as 32 hexadecimal digits, and its number of partitions."""

    @abstractmethod
    def _is_compacted(self, topic: str) -> bool:
        """False, too, for a user who may not read the topic's settings."""

    @abstractmethod
    def _create(self, topic: str, partitions: int) -> None:
        """Create the topic, unless someone else just has."""

    @abstractmethod
    def _offsets(self, topic: str, partitions: int, timestamp: int) -> Sequence[int]:
        """Each partition's first committed offset from this time on, or -1."""


class KafkaWriter(ABC):
    """The clients retry without end. This class decides when to speak up and when to stop."""

    def __init__(self, log: KafkaLog, patience: float) -> None:
        self._log = log
        self._patience = max(patience, 2 * _FIRST_REPORT_SECONDS)  # a healthy wait takes time too
        self._topics: set[str] = set()
        self._failure: StreamMdlError | None = None
        self.while_blocked: Callable[[], None] = lambda: None

    def flush(self, timeout: float = math.inf) -> None:
        self._wait(self._drained, timeout)

    @abstractmethod
    def _drained(self, timeout: float) -> bool:
        """Wait until no record is under way."""

    def _undelivered(self, topic: str, cause: str) -> None:
        error = refused(self._log.connection, f"a record for {topic!r} was not accepted: {cause}")
        self._failure = self._failure or error

    def _check(self) -> None:
        if self._failure:
            raise self._failure

    def _wait(self, is_over: Callable[[float], bool], timeout: float = math.inf) -> None:
        self._check()
        start = time.monotonic()
        next_report, waited = _FIRST_REPORT_SECONDS, 0.0
        why = "Kafka has not acknowledged the records"
        while not is_over(max(0.0, min(0.1, timeout - waited))):
            waited = time.monotonic() - start
            if waited >= timeout:
                self._check()
                raise Unavailable(why)
            if waited >= next_report:
                why = self._diagnose() or why
                logger.warning("waiting to send: %s", why)
                next_report = waited + 30
            if waited >= _FIRST_REPORT_SECONDS and timeout == math.inf:
                self.while_blocked()
            if waited >= self._patience:
                self._failure = self._failure or Unavailable(f"gave up after {waited:.0f} s: {why}")
            self._check()
        self._check()

    def _diagnose(self) -> str | None:
        try:
            for topic in self._topics:
                self._log.partitions(topic)
        except Unavailable as error:
            return str(error)
        except Refused as error:  # the topic was deleted, or the login no longer works
            self._failure = self._failure or error
            raise
        return None
