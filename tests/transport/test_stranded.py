"""confluent-kafka clients that no longer reach a broker which is up."""

import contextlib
import time

from stream_mdl.transport.connect import Connection, connect
from tests.support.broker import free_ports
from tests.support.logs import read_all, rows, until, write
from tests.support.relay import Relay
from tests.transport.test_groups import Worker


def test_a_producer_is_replaced_and_every_record_arrives_once_and_in_order(
    bootstrap, topic, monkeypatch
):
    monkeypatch.setattr("stream_mdl.transport.confluent.writer.SECONDS_TO_RECONNECT", 0.5)
    values = [str(number).encode() for number in range(1000)]
    with contextlib.closing(connect(Connection(bootstrap, "confluent"))) as log:
        log.ensure(topic, 3)
        with monkeypatch.context() as astray:
            astray.setattr(log, "connection", Connection(f"127.0.0.1:{free_ports(1)[0]}"))
            writer = log.writer()
        with contextlib.closing(writer):
            writer.send(topic, [b"key"] * 500, values[:500])
            writer.send(topic, [b"key"] * 500, values[500:])
            writer.flush(60)
        assert [row.value for row in read_all(log, topic)] == values


def test_consumers_read_on_after_a_broker_that_listed_no_brokers_is_back(bootstrap, topic, closing):
    """Left alone, some of them would never read again."""
    direct, relay = closing(connect(Connection(bootstrap))), closing(Relay(bootstrap))
    direct.ensure(topic, 1)
    write(direct, topic, [None], [b"before"])
    often = {"topic.metadata.refresh.interval.ms": "200"}
    log = closing(connect(Connection(relay.bootstrap, "confluent", settings=often)))
    readers = {closing(log.reader(topic)): [] for _ in range(6)}
    members = [closing(Worker(log, topic, "only", {}, group=f"{topic}-{n}")) for n in range(4)]
    for reader in readers:
        reader.assign({0: 0})

    def poll():
        for reader, values in readers.items():
            values += [row.value for row in rows(reader.poll(0.01, 10))]
        for member in members:
            member.poll()

    def all_have(*wanted):
        read = all(tuple(values) == wanted for values in readers.values())
        return read and all(member.offsets == {0: len(wanted)} for member in members)

    def poll_for(seconds):
        end = time.monotonic() + seconds
        until(lambda: time.monotonic() > end, poll)

    until(lambda: all_have(b"before"), poll)
    relay.lists_no_broker = True
    poll_for(3)
    assert relay.empty_lists
    relay.go_down()
    poll_for(1)
    relay.lists_no_broker = relay.is_down = False
    write(direct, topic, [None], [b"after"])
    until(lambda: all_have(b"before", b"after"), poll)


def test_consumers_are_replaced_and_go_on_from_where_they_must(
    bootstrap, topic, closing, monkeypatch
):
    monkeypatch.setattr("stream_mdl.transport.confluent.lookout.SECONDS_TO_RECONNECT", 1.5)
    relay = closing(Relay(bootstrap))
    log = closing(connect(Connection(relay.bootstrap, "confluent")))
    log.ensure(topic, 1)
    write(log, topic, [None], [b"before"])
    reader, member = closing(log.reader(topic)), closing(Worker(log, topic, "only", {}))
    reader.assign({0: 0})
    values = []

    def poll():
        values.extend(row.value for row in rows(reader.poll(0.01, 10)))
        member.poll()

    until(lambda: values and member.seen, poll)
    log.close()
    log.connection = Connection(bootstrap, "confluent")  # only new clients find the broker
    relay.go_down()
    write(log, topic, [None], [b"after"])
    until(lambda: len(values) == 2 and member.offsets == {0: 2}, poll)
    assert values == [b"before", b"after"]
    assert member.calls == [("assigned", [0]), ("lost", [0]), ("assigned", [0])]


def test_a_consumer_that_is_merely_idle_is_not_replaced(bootstrap, topic, closing, monkeypatch):
    monkeypatch.setattr("stream_mdl.transport.confluent.lookout.SECONDS_TO_RECONNECT", 1.5)
    log = closing(connect(Connection(bootstrap, "confluent")))
    log.ensure(topic, 1)
    members = [closing(Worker(log, topic, name, {})) for name in ("reading", "standing-by")]
    clients, end = [member.reader._consumer for member in members], time.monotonic() + 6
    until(lambda: time.monotonic() > end, lambda: [member.poll() for member in members])
    assert sorted(len(member.offsets) for member in members) == [0, 1]
    assert all(m.reader._consumer is c for m, c in zip(members, clients, strict=True))
