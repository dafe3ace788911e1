"""Things that happen at an awkward moment, staged on the in-process log."""

import errno
import gc
import os
import time
import weakref
from contextlib import ExitStack, closing

import msgspec
import pytest
from confluent_kafka import Producer

from stream_mdl import Model, Refused
from stream_mdl.service.handling import Handler
from stream_mdl.service.settings import WorkerSettings
from stream_mdl.service.startup import blank_pipeline
from stream_mdl.state import snapshot
from stream_mdl.state.rollback import roll_back
from stream_mdl.state.store import Store
from stream_mdl.transport import memory
from stream_mdl.transport.connect import Connection, connect
from tests.support.logs import until, write
from tests.support.workers import drain, get, running, send

MAIL = {"domain": "leaver", "text": "cheap pills", "label": 1}
FORGET = {"domain": "leaver", "forget": True}
MINUTE = 60_000


@pytest.fixture
def log():
    log = memory.MemoryLog()
    for topic in "mail", "labels":
        log.ensure(topic, 1)
    return log


def put(log, topic, records, minutes_ago, partition=0):
    values = [msgspec.msgpack.encode(record) for record in records]
    write(log, topic, [None] * len(values), values, partition)
    stamps = log._topics[topic].partitions[partition].timestamps
    stamps[-len(values) :] = [int(time.time() * 1000 - minutes_ago * MINUTE)] * len(values)


def unlabelled(numbers):
    return [{"domain": "a", "id": number, "text": "hello"} for number in numbers]


def labels(numbers):
    return [{"domain": "a", "id": number, "label": 1} for number in numbers]


def holders(state):
    stored = Store(state).snapshots()
    return [s for s in stored if b"leaver" in s.arrays["domains/names"].tobytes()]


def test_labels_that_arrive_after_the_stated_end_wait_for_the_next_run(log, tmp_path, monkeypatch):
    send(log, "mail", unlabelled(range(50)))
    events = Handler.events

    def events_and_a_label(self, records, horizon):
        send(log, "labels", labels([0]) if records.offsets[0] == 0 else [])
        return events(self, records, horizon)

    monkeypatch.setattr(Handler, "events", events_and_a_label)
    put(log, "mail", unlabelled(range(50, 60)), minutes_ago=-5)
    put(log, "mail", unlabelled(range(60, 70)), minutes_ago=-6)
    for _ in range(2):
        worker = drain(log, "mail", tmp_path, feedback_topic="labels", batch_size=1)
    assert worker.pipeline.totals.labelled == 1


def test_labels_wait_for_their_events_again_after_a_lost_session(log, tmp_path, monkeypatch):
    poll = memory._Member.poll

    def slow_to_fetch(self, timeout, max_records):
        return poll(self, timeout, 0 if self._interrupted() else max_records)

    monkeypatch.setattr(memory._Member, "poll", slow_to_fetch)
    for number in range(10):
        put(log, "mail", unlabelled([number]), minutes_ago=100 - 10 * number)
        put(log, "labels", labels([number]), minutes_ago=99 - 10 * number)
    with running(log, "mail", tmp_path, feedback_topic="labels") as worker:
        until(lambda: worker.pipeline.totals.labelled == 10)
        before = worker.pipeline.parameters
        ((group, (instance,)),) = log._groups.items()
        log.expel(group, instance)
        until(lambda: worker.pipeline.parameters is not before)
        until(lambda: (t := worker.pipeline.totals).labelled + t.unmatched == 10)
    assert worker.pipeline.totals.unmatched == 0


def test_a_run_without_the_feedback_topic_does_not_make_it_start_over(log, tmp_path):
    send(log, "labels", [MAIL])
    for feedback in "labels", None, "labels":
        send(log, "mail", unlabelled([0]))
        worker = drain(log, "mail", tmp_path, feedback_topic=feedback)
    assert worker.pipeline.totals.labelled == 1


def test_the_newest_snapshot_wins_after_an_added_partition_takes_over_some_labels(
    log, tmp_path, monkeypatch
):
    monkeypatch.setattr("stream_mdl.service.sharing._CHANGEOVER_SECONDS", 0)
    log.grow("labels", 2)
    put(log, "labels", [MAIL] * 5, minutes_ago=0, partition=1)
    drain(log, "mail", tmp_path, feedback_topic="labels")
    log.grow("mail", 2)
    for feedback in None, "labels":
        put(log, "mail", [MAIL], minutes_ago=0)
        drain(log, "mail", tmp_path, feedback_topic=feedback)
    assert {source.path for source in Store(tmp_path).best().values()} == {
        Store(tmp_path).paths()[-1]
    }
    assert Model.load(tmp_path).domain("leaver").labelled == 7


@pytest.mark.parametrize("source", ["labels", "another partition"])
def test_a_record_from_before_a_forget_brings_nobody_back_when_read_after_it(log, tmp_path, source):
    log.grow("mail", 2)
    put(log, "mail", [MAIL, FORGET], minutes_ago=0.1)
    late = ("labels", 0) if source == "labels" else ("mail", 1)
    for _ in range(2):  # the second one comes after a restart and a rollback
        put(log, late[0], [MAIL], minutes_ago=0.2, partition=late[1])
        worker = drain(log, "mail", tmp_path, feedback_topic="labels")
        assert Model.load(tmp_path).domain("leaver") is None
        assert b"leaver" not in worker.metrics.render()
        roll_back(Store(tmp_path), Store(tmp_path).paths()[-1])
    send(log, "mail", [MAIL], partitions=2)
    drain(log, "mail", tmp_path, feedback_topic="labels")
    assert Model.load(tmp_path).domain("leaver").events == 1


def test_the_note_of_a_forget_goes_once_every_partition_is_past_it(log, tmp_path):
    put(log, "mail", [MAIL, FORGET], minutes_ago=5)
    drain(log, "mail", tmp_path, feedback_topic="labels")
    assert not Store(tmp_path).furthest()[0].forgotten


def test_a_pause_dated_next_year_can_be_undone_a_minute_later(log, tmp_path):
    put(log, "mail", [{"pause_all": True}], minutes_ago=-500_000)
    paused_at = drain(log, "mail", tmp_path).pipeline.parameters.control["paused_at"][0]
    assert paused_at <= time.time() * 1000 + MINUTE


def test_a_restart_after_a_forget_still_sees_the_older_snapshots_out(log, tmp_path):
    for record in MAIL, FORGET:
        send(log, "mail", [record])
        drain(log, "mail", tmp_path)
    assert holders(tmp_path)
    with running(log, "mail", tmp_path, snapshot_every=0.01):
        until(lambda: not holders(tmp_path), patience=10)


def test_a_topic_made_anew_with_fewer_partitions_leaves_no_old_snapshot_behind(log, tmp_path):
    log.grow("mail", 4)
    send(log, "mail", [MAIL, *(MAIL | {"domain": f"d{number}"} for number in range(20))])
    drain(log, "mail", tmp_path)
    log.delete("mail")
    for records in [FORGET], [MAIL | {"domain": "d0"}]:
        send(log, "mail", records)
        drain(log, "mail", tmp_path, accept_gap=True, keep_snapshots=2)
    model = Model.load(tmp_path)
    assert (model.totals.events, model.domain("d0").events) == (22, 2)
    assert not holders(tmp_path)


@pytest.mark.parametrize("feedback", [None, "labels"])
def test_a_topic_deleted_between_two_questions_is_awaited_and_named_when_it_is_back(
    log, tmp_path, monkeypatch, feedback
):
    spans, asked = log.spans, []

    def deleted_just_now(topic):
        asked.append(topic)
        log.delete("mail")
        return spans(topic)

    send(log, "mail", [MAIL])
    with (
        pytest.raises(Refused, match="mail was deleted and made again"),
        running(log, "mail", tmp_path, feedback_topic=feedback) as worker,
    ):
        until(lambda: worker.pipeline.totals.events == 1)
        with monkeypatch.context() as patch:
            patch.setattr(log, "spans", deleted_just_now)
            send(log, "labels", [MAIL])
            until(lambda: "mail" in asked)
        send(log, "mail", [MAIL])
        until(lambda: worker.failures)


def test_readiness_names_a_missing_topic_until_it_is_there(log, tmp_path):
    missing = 503, "starting: the topic 'later' does not exist\n"
    with running(log, "later", tmp_path) as worker:
        until(lambda: worker.address and get(worker.address, "/readyz") == missing)
        log.ensure("later", 1)
        until(lambda: get(worker.address, "/readyz") == (200, "ok\n"))
    with pytest.raises(Refused, match="the topic 'never' does not exist"):
        drain(log, "never", tmp_path / "other")


def test_a_busy_worker_passes_the_transaction_markers_of_an_idle_partition(
    log, tmp_path, monkeypatch
):
    log.grow("mail", 2)
    poll = memory._Member.poll

    def never_idle(self, timeout, max_records):
        put(log, "mail", [MAIL], minutes_ago=0)
        return [records for records in poll(self, timeout, 10) if records.partition == 0]

    put(log, "mail", ["a marker, which no poll returns"], minutes_ago=0, partition=1)
    monkeypatch.setattr(memory._Member, "poll", never_idle)
    with running(log, "mail", tmp_path) as worker:
        until(lambda: worker.pipeline.totals.events > 20)
    assert Store(tmp_path).furthest()[1].offset == 1


def test_a_disk_that_turns_read_only_costs_no_event_and_no_memory(log, tmp_path, monkeypatch):
    copies, capture, real_open = [], snapshot.capture, os.open

    def watched(*arguments, **origin):
        taken = capture(*arguments, **origin)
        copies.append(weakref.ref(taken.arrays["own"]))
        return taken

    def read_only(path, flags, *rest, **named):
        if flags & os.O_CREAT and str(path).startswith(str(tmp_path)):
            raise OSError(errno.EROFS, os.strerror(errno.EROFS), str(path))
        return real_open(path, flags, *rest, **named)

    send(log, "mail", [MAIL])
    with (
        monkeypatch.context() as patch,
        pytest.raises(Refused, match=r"no snapshot was written.*Read-only file system"),
        running(log, "mail", tmp_path, snapshot_every=0.01) as worker,
    ):
        until(lambda: worker.pipeline.totals.events == 1)
        patch.setattr(snapshot, "capture", watched)
        patch.setattr(os, "open", read_only)
        gc.disable()  # the command collects so seldom that a cycle is a leak
        try:
            send(log, "mail", [MAIL])
            until(lambda: len(copies) > 5)
            held = sum(copy() is not None for copy in copies)
        finally:
            gc.enable()
    assert held <= 1
    assert drain(log, "mail", tmp_path).pipeline.totals.events == 2


@pytest.mark.parametrize("where", ["memory", "kafka-python", "confluent"])
def test_a_backlog_of_labels_keeps_up_in_every_partition(
    log, request, topic, tmp_path, monkeypatch, where
):
    """The waiting log holds a quarter of the events, and one sparse batch spans them all."""
    monkeypatch.setattr("stream_mdl.service.feedback._MOST_HELD_BYTES", 30_000)
    start, reports = int(time.time() * 1000) - 6000 * MINUTE, f"{topic}-reports"
    rows = [(topic, 0, record) for record in unlabelled(range(6000))]
    rows += [(reports, n % 30 == 0, record) for n, record in enumerate(labels(range(6000)))]
    with ExitStack() as opened:
        if where != "memory":
            bootstrap = request.getfixturevalue("bootstrap")
            log = opened.enter_context(closing(connect(Connection(bootstrap, where))))
            producer = Producer({"bootstrap.servers": bootstrap})
        log.ensure(topic, 1)
        log.ensure(reports, 2)
        for name, partition, record in rows:
            if where == "memory":
                put(log, name, [record], 6000 - record["id"], partition)
            else:
                value, stamp = msgspec.msgpack.encode(record), start + record["id"] * MINUTE
                producer.produce(name, value, partition=int(partition), timestamp=stamp)
        assert where == "memory" or producer.flush() == 0
        tight = {"waiting_share": 0.01}
        worker = drain(log, topic, tmp_path, tight, feedback_topic=reports, batch_size=40)
    assert (worker.pipeline.totals.labelled, worker.pipeline.totals.unmatched) == (6000, 0)


def test_a_second_worker_that_cannot_share_the_labels_is_refused_and_the_first_goes_on(
    log, tmp_path
):
    log.grow("mail", 2)
    with running(log, "mail", tmp_path, feedback_topic="labels") as first:
        until(lambda: first.holdings and first.holdings.is_whole)
        with pytest.raises(Refused, match="as many partitions"):
            drain(log, "mail", tmp_path, feedback_topic="labels")
        send(log, "mail", [MAIL])
        until(lambda: first.pipeline.totals.events == 1 or first.failures)


def test_the_log_names_each_reason_for_rejection_once_and_sums_up(log, tmp_path, caplog):
    caplog.set_level("INFO")
    send(log, "mail", [MAIL, *[MAIL | {"label": "junk"}] * 3])
    drain(log, "mail", tmp_path, batch_size=1)
    assert caplog.text.count("offset 1 of mail") == caplog.text.count("the label must be") == 1
    assert "1 predicted, 1 graded, 3 rejected (3 unknown_label)" in caplog.text
    assert "pills" not in caplog.text


def test_a_worker_that_cannot_send_stays_healthy_and_stops_when_told(
    bootstrap, topic, client, tmp_path, monkeypatch
):
    """Every send waits as it does for a full buffer while the broker is away."""
    monkeypatch.setattr("stream_mdl.transport.kafka_log._FIRST_REPORT_SECONDS", 0.01)
    beats = []

    def blocked(writer, *_):
        writer._wait(lambda timeout: beats.append(worker.health._last_beat) or time.sleep(timeout))

    with closing(connect(Connection(bootstrap, client))) as log:
        send(log, topic, [MAIL])
        with closing(log.writer()) as writer:
            monkeypatch.setattr(type(writer), "send", blocked)
        with (
            pytest.raises(Refused, match="no snapshot was written"),
            running(log, topic, tmp_path) as worker,
        ):
            until(lambda: len(set(beats)) > 2)
    assert Store(tmp_path).furthest()[0].offset == 0


def test_a_skip_that_cannot_work_and_a_policy_left_out_do_not_pass_in_silence(
    log, tmp_path, caplog
):
    send(log, "mail", [MAIL, MAIL])
    drain(log, "mail", tmp_path, {"threshold": 0.8})
    with pytest.raises(Refused, match="--skip 9:0-5: the topic mail has no such partition"):
        drain(log, "mail", tmp_path, skip=["9:0-5"])
    drain(log, "mail", tmp_path, skip=["0:1-5"])
    assert "--skip 0:1-5 does not undo what is before offset 2" in caplog.text
    assert "--threshold is back at its default" in caplog.text


def test_a_setting_left_out_never_shrinks_the_stored_model(tmp_path):
    def policy(folder, **given):
        settings = WorkerSettings(topic="mail", state=str(folder))
        found = blank_pipeline(Store(folder), settings, given).policy
        return found.memory, found.label_wait, found.waiting_share

    large, small = tmp_path / "large", tmp_path / "small"
    Model(memory="2GiB", hash_bits=10, label_wait=1e8, waiting_share=0.5).save(large)
    Model(memory="16MiB", label_wait=60).save(small)
    assert policy(large) == ("2GiB", 1e8, 0.5)
    assert policy(large, memory="16MiB", label_wait=60, waiting_share=0.2) == ("16MiB", 60, 0.2)
    assert policy(small) == ("1GiB", 7 * 24 * 3600, 0.2)
