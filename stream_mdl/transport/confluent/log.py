"""Topics, offsets and groups."""

import math
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from typing import Any

from confluent_kafka import IsolationLevel, KafkaError, TopicCollection, TopicPartition
from confluent_kafka.admin import AdminClient
from confluent_kafka.admin._config import ConfigResource
from confluent_kafka.admin._listoffsets import OffsetSpec
from confluent_kafka.cimpl import NewTopic

from stream_mdl.errors import Refused, StreamMdlError
from stream_mdl.transport.confluent.clients import explain, open_client
from stream_mdl.transport.confluent.reader import Member, Reader
from stream_mdl.transport.confluent.writer import Writer
from stream_mdl.transport.connect import Connection
from stream_mdl.transport.kafka_log import CALL_SECONDS, TOPIC_SETTINGS, KafkaLog, unreachable
from stream_mdl.transport.log import Owner

# "All brokers are down" comes at the first failed address, such as localhost's IPv6 one.
_NEXT_ADDRESS_SECONDS = 2.0


class ConfluentLog(KafkaLog):
    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self._client: AdminClient | None = None
        self._lock = threading.RLock()
        self._troubles: list[KafkaError] = []

    def _shares(self, group: str) -> list[tuple[str, int]]:
        [found] = self._call(
            lambda admin: admin.describe_consumer_groups([group]), KafkaError.GROUP_ID_NOT_FOUND
        )
        members = found.members if found else []
        return [(m.group_instance_id or "", len(m.assignment.topic_partitions)) for m in members]

    def delete(self, topic: str) -> None:
        self._call(lambda admin: admin.delete_topics([topic]), KafkaError.UNKNOWN_TOPIC_OR_PART)

    def reader(self, topic: str) -> Reader:
        return Reader(self, topic)

    def _member(self, topic: str, group: str, instance: str, owner: Owner) -> Member:
        return Member(self, topic, group, instance, owner)

    def writer(self, patience: float = math.inf) -> Writer:
        return Writer(self, patience)

    def close(self) -> None:
        with self._lock:
            if self._client is not None:
                self._client.__exit__(None, None, None)
            self._client = None

    def _call(
        self, request: Callable[[AdminClient], Mapping[Any, Future[Any]]], harmless: int = 0
    ) -> list[Any]:
        """The results of an admin request, with None for each that ends in the harmless error."""
        with self._lock:
            admin = self._admin()
            futures = list(request(admin).values())
            deadline = time.monotonic() + CALL_SECONDS
            while wait(futures, timeout=0.05).not_done:
                admin.poll(0)
                if any(
                    trouble.code() == KafkaError._ALL_BROKERS_DOWN for trouble in self._troubles
                ):
                    deadline = min(deadline, time.monotonic() + _NEXT_ADDRESS_SECONDS)
                failure = self._connection_failure()
                if isinstance(failure, Refused) or time.monotonic() > deadline:
                    self.close()
                    raise failure
        for future in futures:
            if (error := future.exception()) and error.args[0].code() != harmless:
                raise explain(self.connection, error.args[0])
        return [None if future.exception() else future.result() for future in futures]

    def _admin(self) -> AdminClient:
        if self._client is not None:
            self._client.poll(0)
        if self._client is None or self._troubles:  # only a new client reports a trouble again
            self.close()
            self._troubles.clear()
            settings = {"error_cb": self._troubles.append}
            self._client = open_client(AdminClient, self.connection, settings)
        return self._client

    def _connection_failure(self) -> StreamMdlError:
        causes = [e for e in self._troubles if e.code() != KafkaError._ALL_BROKERS_DOWN]
        failures: list[StreamMdlError] = [
            unreachable(self.connection, "disconnected" if self._troubles else "no answer")
        ]
        failures += [explain(self.connection, cause) for cause in causes]
        return next((failure for failure in failures if isinstance(failure, Refused)), failures[-1])

    def _metadata(self, topic: str) -> tuple[str, int] | None:
        [found] = self._call(
            lambda admin: admin.describe_topics(TopicCollection([topic])),
            KafkaError.UNKNOWN_TOPIC_OR_PART,
        )
        if not found:
            return None
        id_ = found.topic_id
        halves = id_.get_most_significant_bits(), id_.get_least_significant_bits()
        return "".join(f"{half % 2**64:016x}" for half in halves), len(found.partitions)

    def _is_compacted(self, topic: str) -> bool:
        [found] = self._call(
            lambda admin: admin.describe_configs([ConfigResource("topic", topic)]),
            KafkaError.TOPIC_AUTHORIZATION_FAILED,
        )
        return bool(found) and "compact" in found["cleanup.policy"].value

    def _create(self, topic: str, partitions: int) -> None:
        wanted = NewTopic(topic, partitions, config=TOPIC_SETTINGS)
        self._call(lambda admin: admin.create_topics([wanted]), KafkaError.TOPIC_ALREADY_EXISTS)

    def _offsets(self, topic: str, partitions: int, timestamp: int) -> list[int]:
        when = OffsetSpec.for_timestamp(timestamp)
        wanted = {TopicPartition(topic, number): when for number in range(partitions)}

        def request(admin: AdminClient) -> dict[TopicPartition, Future[Any]]:
            futures = admin.list_offsets(wanted, isolation_level=IsolationLevel.READ_COMMITTED)
            return {partition: futures[partition] for partition in wanted}

        return [found.offset for found in self._call(request)]
