"""The one interface over Kafka and the in-process log.

A call that cannot reach the broker raises `Unavailable` within seconds. One that the broker
turns down, such as a failed login, raises `Refused`; for a missing topic, that is `NoTopic`.
"""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple, Protocol

from stream_mdl.errors import Refused


class Topic(NamedTuple):
    name: str
    id: str  # changes when the topic is deleted and made again
    partitions: int
    compacted: bool


class Records(NamedTuple):
    """Consecutive committed records of one partition, column by column. Never empty."""

    partition: int
    offsets: Sequence[int]
    timestamps: Sequence[int]  # milliseconds since 1970
    keys: Sequence[bytes | None]
    values: Sequence[bytes | None]

    def cut(self, start: int, end: int | None) -> "Records":
        part = slice(start, end)
        columns = self.offsets[part], self.timestamps[part], self.keys[part], self.values[part]
        return Records(self.partition, *columns)


class Span(NamedTuple):
    first: int
    end: int  # what a reader's position becomes once it has read all that is committed


class NoTopic(Refused):
    def __init__(self, topic: str) -> None:
        super().__init__(f"the topic {topic!r} does not exist")


class OffsetGone(Refused):
    def __init__(self, topic: str, partition: int) -> None:
        super().__init__(f"partition {partition} of {topic!r} does not hold the offset being read")


class Fenced(Refused):
    def __init__(self, instance: str) -> None:
        super().__init__(f"another process has joined the group as {instance!r}")


class Reader(Protocol):
    """Reads partitions of one topic. Aborted transactions are never delivered."""

    def poll(self, timeout: float, max_records: int) -> list[Records]:
        """Return as soon as there are records. While the broker is away, return none."""

    def seek(self, partition: int, offset: int) -> None: ...

    def positions(self) -> dict[int, int]:
        """The next offset of each partition being read, past any transaction markers."""

    def close(self) -> None: ...


class FreeReader(Reader, Protocol):
    """A reader outside any group."""

    def assign(self, offsets: Mapping[int, int]) -> None:
        """Read exactly these partitions, from these offsets."""


class GroupReader(Reader, Protocol):
    """A member of a consumer group that rebalances cooperatively. Closing leaves the group."""

    def commit(self, offsets: Mapping[int, int]) -> None:
        """For lag tools only, so it neither blocks nor raises."""


class Owner(Protocol):
    """Told of rebalances, always on the polling thread and inside `poll`.

    That poll returns no record of a partition that was revoked or lost during it.
    """

    def assigned(self, partitions: Collection[int]) -> Mapping[int, int]:
        """Take these partitions too, and return the offset at which each starts. May be slow.

        Called at the end of every rebalance, even with no partitions.
        """

    def revoked(self, partitions: Collection[int]) -> None:
        """Hand these partitions over. Their next owner starts after this returns."""

    def lost(self, partitions: Collection[int]) -> None:
        """These partitions may already have another owner."""


class Writer(Protocol):
    """Sends records in order, retrying while the broker is away, with a bounded buffer."""

    # Called often once a `send` has waited for seconds. If it raises, the writer is of no more use.
    while_blocked: Callable[[], None]

    def send(
        self,
        topic: str,
        keys: Sequence[bytes | None],
        values: Sequence[bytes],
        partition: int | None = None,
    ) -> None:
        """Queue records; wait while the buffer is full. Keys go where Java's client puts them."""

    def flush(self, timeout: float = math.inf) -> None:
        """Return once every record ever sent is acknowledged. After a failure, always raise.

        Past the timeout it raises `Unavailable`, which is no failure: it may be called again.
        """

    def close(self) -> None:
        """Drop whatever is not yet acknowledged."""


class Log(Protocol):
    def describe(self, topic: str) -> Topic | None: ...

    def ensure(self, topic: str, partitions: int) -> Topic:
        """Describe the topic, creating it first where it is missing."""

    def delete(self, topic: str) -> None:
        """Delete the topic, if it exists."""

    def spans(self, topic: str) -> dict[int, Span]: ...

    def offsets_at(self, topic: str, timestamp: int) -> dict[int, int]:
        """Each partition's first offset at or after the time, or else its end."""

    def members(self, group: str) -> list[str]:
        """The instance ids of the group's members; "" for one that has none."""

    def reader(self, topic: str) -> FreeReader: ...

    def join(self, topic: str, group: str, instance: str, owner: Owner) -> GroupReader:
        """Join as a static member. Partitions added to the topic are noticed within seconds."""

    def writer(self, patience: float = math.inf) -> Writer:
        """A writer that fails with `Unavailable` once one wait has lasted `patience` seconds."""

    def close(self) -> None: ...
