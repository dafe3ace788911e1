"""Opening confluent-kafka's clients, and explaining their errors."""

import logging
from collections.abc import Callable
from typing import Any, TypeVar

from confluent_kafka import KafkaError, KafkaException

from stream_mdl.errors import StreamMdlError
from stream_mdl.transport.connect import Connection
from stream_mdl.transport.kafka_log import TIMING, refused, unreachable

Client = TypeVar("Client")

# It reports every retry as an error; `explain` says what matters.
_client_logger = logging.getLogger("librdkafka")
_client_logger.setLevel(logging.CRITICAL + 1)

_TRANSIENT = {
    KafkaError._ALL_BROKERS_DOWN,
    KafkaError._DESTROY_BROKER,
    KafkaError._NOENT,  # "No leaders found", from a broker that is shutting down
    KafkaError._RESOLVE,
    KafkaError._TIMED_OUT,
    KafkaError._TIMED_OUT_QUEUE,
    KafkaError._TRANSPORT,
    KafkaError._WAIT_COORD,
    KafkaError.BROKER_NOT_AVAILABLE,
    KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
    KafkaError.COORDINATOR_NOT_AVAILABLE,
    KafkaError.FENCED_LEADER_EPOCH,
    KafkaError.KAFKA_STORAGE_ERROR,
    KafkaError.LEADER_NOT_AVAILABLE,
    KafkaError.NETWORK_EXCEPTION,
    KafkaError.NOT_CONTROLLER,
    KafkaError.NOT_COORDINATOR,
    KafkaError.NOT_LEADER_FOR_PARTITION,
    KafkaError.OFFSET_NOT_AVAILABLE,
    KafkaError.REPLICA_NOT_AVAILABLE,
    KafkaError.REQUEST_TIMED_OUT,
    KafkaError.THROTTLING_QUOTA_EXCEEDED,
    KafkaError.UNKNOWN_LEADER_EPOCH,
    KafkaError.UNKNOWN_TOPIC_ID,
    KafkaError.UNKNOWN_TOPIC_OR_PART,
}


def explain(connection: Connection, error: KafkaError) -> StreamMdlError:
    cause = error.str() if error.code() < 0 else f"{error.name()}: {error.str()}"  # may be blank
    is_cut_off = "Local: " in cause or "Disconnected" in cause
    if error.code() == KafkaError._AUTHENTICATION and not is_cut_off:
        return refused(connection, f"the login failed: {cause}")
    # A broker that goes away during a handshake is reported as a security failure.
    is_handshake = error.code() in (KafkaError._SSL, KafkaError._AUTHENTICATION)
    if "certificate" not in cause and (error.code() in _TRANSIENT or is_handshake):
        return unreachable(connection, cause)
    return refused(connection, cause)


def open_client(
    kind: Callable[[dict[str, Any]], Client], connection: Connection, own: dict[str, Any]
) -> Client:
    security = {
        "security.protocol": connection.protocol,
        "ssl.ca.location": connection.tls_ca,
        "ssl.certificate.location": connection.tls_cert,
        "ssl.key.location": connection.tls_key or connection.tls_cert,
        # Without a password, OpenSSL would prompt at the terminal.
        "ssl.key.password": connection.tls_cert and (connection.tls_key_password or "-"),
        "sasl.mechanism": connection.sasl_username and connection.sasl_mechanism,
        "sasl.username": connection.sasl_username,
        "sasl.password": connection.sasl_password,
    }
    settings = {
        "bootstrap.servers": connection.bootstrap,
        "client.id": "stream-mdl",
        "logger": _client_logger,
        "allow.auto.create.topics": False,
        "enable.metrics.push": False,
        "socket.nagle.disable": True,
        **{name: str(value) for name, value in security.items() if value},
        **TIMING,
        **own,
        **connection.settings,
    }
    try:
        return kind(settings)
    except KafkaException as error:
        raise refused(connection, error.args[0].str()) from None
