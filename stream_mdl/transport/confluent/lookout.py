"""Notices a consumer that is stranded.

A broker that is shutting down can list no brokers. librdkafka is then now and again left with no
address at all, and never connects again, whatever its settings for re-bootstrapping.
"""

import time

import msgspec

from stream_mdl.errors import StreamMdlError
from stream_mdl.transport.kafka_log import KafkaLog

SECONDS_TO_RECONNECT = 5.0


class _Broker(msgspec.Struct):
    source: str
    state: str


class _Statistics(msgspec.Struct):
    brokers: dict[str, _Broker]


class Lookout:
    """It reads the client's statistics, since a question would queue behind a waiting fetch."""

    def __init__(self, log: KafkaLog, topic: str) -> None:
        self._log, self._topic = log, topic
        self.settings = {"statistics.interval.ms": 1000, "stats_cb": self._on_statistics}
        self._connected: set[str] = set()  # the kinds of broker
        self._start_over(kafka_answers=False)

    def is_stranded(self, *, is_fetching: bool) -> bool:
        """Whether it has stayed unconnected for seconds in which Kafka answered another client."""
        # "logical" is the group's coordinator, which is all that a member with no partitions needs.
        if self._connected - ({"internal", "logical"} if is_fetching else {"internal"}):
            self._start_over(kafka_answers=False)
        if time.monotonic() < self._next_look:
            return False
        answered_before = self._kafka_answers
        try:
            self._log.partitions(self._topic)
        except StreamMdlError:
            self._start_over(kafka_answers=False)
            return False
        self._start_over(kafka_answers=True)
        return answered_before

    def _start_over(self, *, kafka_answers: bool) -> None:
        self._kafka_answers = kafka_answers
        self._next_look = time.monotonic() + SECONDS_TO_RECONNECT

    def _on_statistics(self, text: str) -> None:
        brokers = msgspec.json.decode(text, type=_Statistics).brokers.values()
        self._connected = {broker.source for broker in brokers if broker.state == "UP"}
