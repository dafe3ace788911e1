import pytest
from confluent_kafka import KafkaError

from stream_mdl.errors import Unavailable
from stream_mdl.transport.confluent.clients import explain
from stream_mdl.transport.connect import Connection


@pytest.mark.parametrize(
    "name",
    ["UNKNOWN_LEADER_EPOCH", "FENCED_LEADER_EPOCH", "UNKNOWN_TOPIC_ID", "NOT_CONTROLLER", "_NOENT"],
)
def test_what_a_restarting_broker_answers_is_waited_out(name):
    error = KafkaError(getattr(KafkaError, name))
    assert isinstance(explain(Connection("127.0.0.1:9092"), error), Unavailable)
