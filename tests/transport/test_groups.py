"""Consumer groups, on the in-process log and both Kafka clients."""

import signal
import subprocess
import sys
import threading
from collections import Counter

import pytest

from stream_mdl.errors import Refused
from stream_mdl.transport.connect import Connection, connect
from stream_mdl.transport.memory import MemoryLog
from tests.conftest import ROOT
from tests.support.logs import rows, until, write


class Worker:
    """An `Owner` whose state is its offsets, handed over through `store`."""

    def __init__(self, log, topic, name, store, group=None):
        self.store, self.offsets = store, {}
        self.calls, self.seen = [], []
        self.thread = threading.current_thread()
        self.reader = log.join(topic, group or topic, name, self)

    def assigned(self, partitions):
        self.note("assigned", partitions)
        assert not self.offsets.keys() & set(partitions)
        self.offsets |= {partition: self.store.get(partition, 0) for partition in partitions}
        return dict(self.offsets)

    def revoked(self, partitions):
        self.note("revoked", partitions)
        self.store |= {partition: self.offsets.pop(partition) for partition in partitions}

    def lost(self, partitions):
        self.note("lost", partitions)
        for partition in partitions:
            del self.offsets[partition]

    def note(self, call, partitions):
        assert threading.current_thread() is self.thread
        self.calls.append((call, sorted(partitions)))

    def poll(self):
        for row in rows(self.reader.poll(0.02, 5)):
            assert row.offset == self.offsets[row.partition]
            self.offsets[row.partition] += 1
            self.seen.append(row.value)

    def close(self):
        if self.reader:
            self.store |= self.offsets
            self.reader.close()
        self.reader = None


def run(workers, condition):
    until(condition, lambda: [worker.poll() for worker in workers])


def test_partitions_move_one_way_at_a_time_and_each_record_is_read_once(log, topic, closing):
    log.ensure(topic, 4)
    values = [b"%d" % number for number in range(4000)]
    write(log, topic, values, values)
    store = {}
    first = closing(Worker(log, topic, "first", store))
    run([first], lambda: first.seen)
    assert first.calls[0] == ("assigned", [0, 1, 2, 3])

    second = closing(Worker(log, topic, "second", store))
    run([first, second], lambda: len(second.offsets) == 2)
    assert sorted(log.members(topic)) == ["first", "second"]
    assert [call for call in first.calls[1:] if call[1]] == [("revoked", sorted(second.offsets))]
    run([first, second], lambda: first.calls[-1] == ("assigned", []))

    second.close()
    assert log.members(topic) == ["first"]
    run([first], lambda: len(first.offsets) == 4 and len(first.seen + second.seen) >= len(values))
    assert Counter(first.seen + second.seen) == Counter(values)
    assert first.reader.positions() == {n: span.end for n, span in log.spans(topic).items()}


def test_a_group_that_nobody_has_joined_has_no_members(log, topic):
    assert log.members(topic) == []


def test_a_namesake_takes_over_and_the_first_is_told(log, topic, closing):
    log.ensure(topic, 2)
    old = closing(Worker(log, topic, "same", {}))
    run([old], lambda: old.offsets)
    old.reader.commit({0: 0})
    new = closing(Worker(log, topic, "same", {}))
    run([new], lambda: len(new.offsets) == 2)
    with pytest.raises(Refused, match="another process"):
        run([old], lambda: False)
    assert old.calls[-1] == ("lost", [0, 1])
    old.close()
    assert log.members(topic) == ["same"]


def test_an_owners_refusal_comes_out_of_poll(log, topic, closing):
    class Unwilling(Worker):
        def assigned(self, partitions):
            raise Refused("no state for these")

    log.ensure(topic, 1)
    worker = closing(Unwilling(log, topic, "only", {}))
    with pytest.raises(Refused, match="no state"):
        run([worker], lambda: False)


def test_added_partitions_are_picked_up(log, topic, closing, request):
    log.ensure(topic, 1)
    worker = closing(Worker(log, topic, "only", {}))
    run([worker], lambda: worker.offsets)
    if isinstance(log, MemoryLog):
        log.grow(topic, 3)
    else:
        request.getfixturevalue("admin").create_partitions({topic: 3})
    run([worker], lambda: len(worker.offsets) == 3)
    write(log, topic, [None], [b"new"], partition=2)
    run([worker], lambda: worker.seen == [b"new"])


def test_an_expelled_member_loses_its_partitions_and_joins_again(log, topic, closing, request):
    log.ensure(topic, 2)
    write(log, topic, [None], [b"once more"], partition=0)
    worker = closing(Worker(log, topic, "only", {}))
    run([worker], lambda: worker.seen)
    if isinstance(log, MemoryLog):
        log.expel(topic, "only")
    else:
        from kafka.admin import MemberToRemove

        member = MemberToRemove(group_instance_id="only")
        request.getfixturevalue("admin").remove_group_members(topic, [member])
    run([worker], lambda: len(worker.seen) == 2)
    calls = [call for call in worker.calls if call[1]]
    assert calls == [("assigned", [0, 1]), ("lost", [0, 1]), ("assigned", [0, 1])]


def test_a_commit_just_before_closing_reaches_lag_tools(kafka, topic, closing, admin):
    kafka.ensure(topic, 1)
    worker = closing(Worker(kafka, topic, "only", {}))
    run([worker], lambda: worker.offsets)
    worker.reader.commit({0: 41})
    worker.close()
    [committed] = admin.list_group_offsets(topic)[topic].values()
    assert committed.offset == 41


CHILD = """
import sys
from stream_mdl.transport.connect import Connection, connect
from tests.transport.test_groups import Worker, run

bootstrap, client, topic = sys.argv[1:]
log = connect(Connection(bootstrap, client, settings={"session.timeout.ms": "290000"}))
worker = Worker(log, topic, "only", {})
run([worker], lambda: worker.offsets)
print(flush=True)
run([worker], lambda: False)
"""


@pytest.mark.parametrize("grown_by_restart", [1, 2])
def test_after_kill_9_a_restart_need_not_wait_and_misses_no_added_partition(
    bootstrap, client, topic, closing, admin, grown_by_restart
):
    log = closing(connect(Connection(bootstrap, client)))
    log.ensure(topic, 1)
    command = [sys.executable, "-c", CHILD, bootstrap, client, topic]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=ROOT) as child:
        assert child.stdout.readline() == b"\n"
        child.send_signal(signal.SIGKILL)
    if grown_by_restart == 2:
        admin.create_partitions({topic: 2})
        until(lambda: log.describe(topic).partitions == 2)
    worker = closing(Worker(log, topic, "only", {}))
    run([worker], lambda: worker.offsets)  # long before the old session would end
    if grown_by_restart == 1:
        admin.create_partitions({topic: 2})
    run([worker], lambda: len(worker.offsets) == 2)
    assert log.members(topic) == ["only"]
