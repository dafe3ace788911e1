"""Sending."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from stream_mdl.transport.confluent.clients import explain, open_client
from stream_mdl.transport.confluent.lookout import SECONDS_TO_RECONNECT
from stream_mdl.transport.kafka_log import BATCH_BYTES, SEND_BUFFER_BYTES, KafkaLog, KafkaWriter

SETTINGS = {
    "enable.idempotence": True,
    "partitioner": "murmur2_random",
    "linger.ms": 2,
    "batch.size": BATCH_BYTES,
    "message.max.bytes": SEND_BUFFER_BYTES,
    "queue.buffering.max.kbytes": SEND_BUFFER_BYTES >> 10,
    "message.timeout.ms": 0,
    "delivery.report.only.error": True,
}


class Writer(KafkaWriter):
    def __init__(self, log: KafkaLog, patience: float) -> None:
        super().__init__(log, patience)
        self._producer = self._open()
        self._purged: list[Message] | None = None

    def send(
        self,
        topic: str,
        keys: Sequence[bytes | None],
        values: Sequence[bytes],
        partition: int | None = None,
    ) -> None:
        self._check()
        self._topics.add(topic)
        produce, number = self._producer.produce, -1 if partition is None else partition
        try:
            for key, value in zip(keys, values, strict=True):
                try:
                    produce(topic, value, key, number)
                except BufferError:
                    self._wait(self._queued(topic, key, value, number))
            self._producer.poll(0)
        except KafkaException as error:
            self._undelivered(topic, error.args[0].str())
        self._check()

    def close(self) -> None:
        with suppress(RuntimeError):  # closed already
            self._producer.purge()
            self._producer.close()

    def _open(self) -> Producer:
        own = SETTINGS | {"on_delivery": self._on_delivery}
        return open_client(Producer, self._log.connection, own)

    def _diagnose(self) -> str | None:
        problem = super()._diagnose()
        if problem is None:
            try:
                self._producer.list_topics(timeout=SECONDS_TO_RECONNECT)
            except KafkaException:
                problem = super()._diagnose() or self._replace_producer()
        return problem

    def _replace_producer(self) -> str:
        """After a restart of the only broker, a producer can be left for good with no address."""
        self._purged = []
        self._producer.purge()
        self._producer.flush(SECONDS_TO_RECONNECT)
        unsent, self._purged = self._purged, None
        if len(self._producer):
            self._undelivered(min(self._topics), "the client has lost its connections for good")
            return "the client is stuck"
        self._producer.close()
        self._producer = self._open()
        for message in unsent:
            topic, partition = str(message.topic()), message.partition()
            partition = -1 if partition is None else partition
            self._producer.produce(topic, message.value(), message.key(), partition)
        return "the client had lost every broker, and was replaced"

    def _queued(
        self, topic: str, key: bytes | None, value: bytes, partition: int
    ) -> Callable[[float], bool]:
        def attempt(timeout: float) -> bool:
            self._producer.poll(timeout)
            try:
                self._producer.produce(topic, value, key, partition)
            except BufferError:
                return False
            return True

        return attempt

    def _drained(self, timeout: float) -> bool:
        try:
            return self._producer.flush(timeout) == 0
        except KafkaException as error:
            self._failure = self._failure or explain(self._log.connection, error.args[0])
            return False

    def _on_delivery(self, error: KafkaError | None, message: Message) -> None:
        if error is not None and self._purged is not None:
            self._purged.append(message)
        elif error is not None:
            self._undelivered(str(message.topic()), error.str())
