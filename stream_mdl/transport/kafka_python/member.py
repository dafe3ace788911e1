"""Membership of a consumer group.

One consumer holds the membership and never fetches; a `Reader` follows its assignment.
`KafkaConsumer.poll` would call listeners on the thread that sends heartbeats, stop reading
during a rebalance, and go on reading after being fenced, so we drive its coordinator directly.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from kafka import KafkaConsumer, OffsetAndMetadata, TopicPartition, errors
from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor

from stream_mdl.transport.connect import Connection
from stream_mdl.transport.kafka_log import GROUP_TIMING, PARTITION_WATCH_MS
from stream_mdl.transport.kafka_python.clients import explained, open_client
from stream_mdl.transport.kafka_python.reader import SETTINGS, Reader
from stream_mdl.transport.log import Fenced, Owner, Records


class Member:
    def __init__(
        self, connection: Connection, topic: str, group: str, instance: str, owner: Owner
    ) -> None:
        self._connection, self._owner = connection, owner
        self._topic, self._instance = topic, instance
        self._held: set[int] = set()
        self._joining: Any = None  # the future of a rebalance under way
        self._is_lost = False
        self._partitions_seen: set[int] | None = None
        self._assignor = CooperativeStickyAssignor()
        membership = {
            "group_id": group,
            "group_instance_id": instance,
            "partition_assignment_strategy": [self._assignor],
            "metadata_max_age_ms": PARTITION_WATCH_MS,
        }
        self._consumer = open_client(
            KafkaConsumer, connection, SETTINGS | GROUP_TIMING | membership
        )
        try:
            self._consumer.subscribe([topic])
            self._reader = Reader(connection, topic)
        except BaseException:
            self._consumer.close(autocommit=False)
            raise
        self._coordinator = self._consumer._coordinator
        self._reset_generation = self._coordinator.reset_generation
        self._coordinator.reset_generation = self._on_expelled

    def poll(self, timeout: float, max_records: int) -> list[Records]:
        has_rebalanced = self._keep_membership()
        if self._is_lost:
            self._lose_all()
        if has_rebalanced and self._coordinator.stable():
            self._follow_assignment()
        is_settling = self._joining is not None or self._coordinator.need_rejoin()
        return self._reader.poll(min(timeout, 0.02) if is_settling else timeout, max_records)

    def seek(self, partition: int, offset: int) -> None:
        self._reader.seek(partition, offset)

    def positions(self) -> dict[int, int]:
        return self._reader.positions()

    def commit(self, offsets: Mapping[int, int]) -> None:
        wanted = {
            TopicPartition(self._topic, partition): OffsetAndMetadata(int(offset), "", -1)
            for partition, offset in offsets.items()
        }
        with suppress(errors.KafkaError):
            self._consumer.commit_async(wanted)

    def close(self) -> None:
        self._reader.close()
        self._coordinator.is_dynamic_member = lambda: True  # a static one would not say goodbye
        self._consumer.close(autocommit=False, timeout_ms=2000)

    def _on_expelled(self, **member: str) -> None:
        """Runs on either thread. A claim to partitions must not outlive the membership."""
        if self._assignor.member_assignment is not None:
            self._assignor.member_assignment = None
            self._is_lost = True
        self._reset_generation(**member)

    def _keep_membership(self) -> bool:
        """Start or finish a rebalance, without waiting. True if one has just ended."""
        with explained(self._connection):
            try:
                return self._finish_joining() if self._joining else self._rejoin_if_needed()
            except errors.FencedInstanceIdError:
                self._lose_all()
                raise Fenced(self._instance) from None

    def _rejoin_if_needed(self) -> bool:
        coordinator = self._coordinator
        coordinator.poll_heartbeat()
        if coordinator.stable():
            # In this order: an expelled member's heartbeats stop only once it is not stable.
            if not coordinator._heartbeat_enabled and coordinator.stable():
                raise errors.FencedInstanceIdError
            if coordinator.heartbeat.session_timeout_expired():  # as after a long pause
                coordinator.reset_generation()
        partitions = self._consumer._cluster.partitions_for_topic(self._topic)
        if partitions is None:
            if self._topic in self._consumer._cluster.unauthorized_topics:
                raise errors.TopicAuthorizationFailedError(self._topic)
            return False
        # A leader that has restarted takes itself for a follower, so every member watches.
        if partitions != self._partitions_seen or coordinator.need_rejoin():
            self._partitions_seen = partitions
            coordinator.request_rejoin()
            self._joining = self._consumer._manager.call_soon(coordinator.ensure_active_group_async)
        return False

    def _finish_joining(self) -> bool:
        if not self._joining.is_done:
            return False
        joined, self._joining = self._joining, None
        if joined.failed() and not joined.retriable():
            raise joined.exception
        return bool(joined.succeeded())

    def _lose_all(self) -> None:
        self._is_lost = False
        lost, self._held = sorted(self._held), set()
        if lost:
            self._reader.change(lost, {})
            self._owner.lost(lost)

    def _follow_assignment(self) -> None:
        share = {partition for _, partition in self._consumer.assignment()}
        if revoked := sorted(self._held - share):
            self._owner.revoked(revoked)
            self._held &= share
            self._reader.change(revoked, {})
        added = sorted(share - self._held)
        starts = self._owner.assigned(added)
        self._held = share
        self._reader.change([], {partition: starts[partition] for partition in added})
