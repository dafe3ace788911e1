"""Partitions that are added while several workers share the topic."""

from collections import Counter
from contextlib import ExitStack, closing

import msgspec
import pytest
from confluent_kafka.admin import AdminClient, NewPartitions

from stream_mdl import Model
from stream_mdl.events import Event
from stream_mdl.state.rollback import roll_back
from stream_mdl.transport import memory
from stream_mdl.transport.connect import Connection, connect
from stream_mdl.transport.partitioner import partition_of
from tests.scale_out.crew import PARTITIONS, TOPIC
from tests.support.logs import read_all, until, write
from tests.support.workers import get, running, send

NAMES = [f"account-{number}" for number in range(40)]
MAIL = [Event(name, "cheap pills", id=1) for name in NAMES]
LABELS = [Event(name, label=1, id=1) for name in NAMES]
LESSONS = [Event(name, "cheap pills", label=1) for name in NAMES]


def graded(workers):
    return sum(worker.pipeline.totals.labelled for worker in workers)


def known_to_owners(workers):
    """How many labels of each domain the worker that answers for it has."""
    owners = {name: next(w for w in workers if w.holdings.owns(name)) for name in NAMES}
    return Counter(Model(owner.pipeline).domain(name).labelled for name, owner in owners.items())


@pytest.mark.parametrize("labels", [TOPIC, "labels"])
@pytest.mark.parametrize("is_running", [True, False])
def test_domains_keep_their_counts_pauses_and_waiting_events(crew, labels, is_running):
    if labels != TOPIC:
        crew.log.ensure(labels, PARTITIONS)
        crew.settings["feedback_topic"] = labels
    crew.start(2)
    crew.send(LESSONS, labels)
    crew.send([*MAIL, *(Event(name, pause=True) for name in NAMES)])
    if not is_running:
        crew.finish()
    for topic in TOPIC, labels:
        crew.log.grow(topic, 7)
    send(crew.log, labels, LABELS)
    crew.start(0 if is_running else 2)

    assert known_to_owners(crew.workers) == {2: len(NAMES)}
    model = crew.finish()
    assert all(model.domain(name).paused for name in NAMES)
    assert (model.totals.labelled, model.totals.unmatched) == (2 * len(NAMES), 0)
    assert len(read_all(crew.log, f"{TOPIC}.predictions")) == len(NAMES) * (1 + (labels == TOPIC))


def test_a_label_that_comes_before_the_rebalance_is_not_taken_by_the_wrong_worker(crew):
    crew.start(2)
    crew.send(MAIL)
    with crew.log._changed:  # as on Kafka, where members hear of it seconds after a producer
        crew.log._partitions(TOPIC).extend(memory._Partition() for _ in range(3))
    send(crew.log, TOPIC, LABELS)
    crew.settle()
    assert known_to_owners(crew.workers) == {1: len(NAMES)}
    assert not read_all(crew.log, f"{TOPIC}.rejected")


def test_one_worker_reads_all_while_producers_change_over_and_another_can_relieve_it(
    crew, monkeypatch
):
    def send_both_ways():
        for event in LESSONS:
            key = event.domain.encode()
            for count in PARTITIONS, 7:
                place = partition_of(key, count)
                write(crew.log, TOPIC, [key], [msgspec.json.encode(event)], place)

    monkeypatch.setattr("stream_mdl.service.sharing._CHANGEOVER_SECONDS", 3600)
    crew.start(2)
    crew.log.grow(TOPIC, 7)
    send_both_ways()
    crew.until(lambda: graded(crew.workers) == 2 * len(NAMES))
    idle, busy = sorted(crew.workers, key=lambda worker: len(worker.holdings.progress))
    assert known_to_owners([busy]) == {2: len(NAMES)}
    crew.until(lambda: "standing by: partitions were added" in get(idle.address, "/readyz")[1])
    assert get(idle.address, "/healthz")[0] == 200

    send_both_ways()
    monkeypatch.setattr("stream_mdl.service.sharing._CHANGEOVER_SECONDS", 0)
    crew.stop(busy)
    crew.start(2)
    assert known_to_owners(crew.workers) == {4: len(NAMES)}


def test_a_rollback_to_before_the_growth_goes_through_it_again(crew):
    crew.settings["keep_snapshots"] = 100
    crew.start(2)
    crew.send(LESSONS)
    crew.finish()
    target = crew.store.paths()[-1]
    crew.send(MAIL)
    crew.start(2)
    crew.log.grow(TOPIC, 7)
    crew.settle()
    crew.send(LESSONS)
    crew.finish()

    roll_back(crew.store, target)
    assert known_to_owners(crew.start(3)) == {2: len(NAMES)}


def test_on_kafka_the_workers_gather_and_spread_out_again(
    bootstrap, client, topic, tmp_path, monkeypatch
):
    def held():
        assert not any(worker.failures for worker in workers)
        return [len(worker.holdings.progress) if worker.holdings else 0 for worker in workers]

    monkeypatch.setattr("stream_mdl.service.sharing._CHANGEOVER_SECONDS", 2)
    admin = AdminClient({"bootstrap.servers": bootstrap})
    with ExitStack() as stack:
        log = stack.enter_context(closing(connect(Connection(bootstrap, client))))
        log.ensure(topic, 4)
        workers = [
            stack.enter_context(running(log, topic, tmp_path, snapshot_every=0.2)) for _ in range(2)
        ]
        until(lambda: held() == [2, 2])
        send(log, topic, LESSONS + MAIL)
        until(lambda: sum(worker.pipeline.totals.events for worker in workers) == 2 * len(NAMES))
        admin.create_partitions([NewPartitions(topic, 6)])[topic].result()
        until(lambda: log.describe(topic).partitions == 6)
        send(log, topic, LABELS)
        until(lambda: held() == [3, 3] and graded(workers) == 2 * len(NAMES))
        assert known_to_owners(workers) == {2: len(NAMES)}
        assert not read_all(log, f"{topic}.rejected")
