"""A member of the consumer group: its loop, and what it does in a rebalance."""

import logging
import time
from bisect import bisect_left
from collections.abc import Collection, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field

from stream_mdl.errors import Refused, Unavailable
from stream_mdl.learning.loop import Job
from stream_mdl.service import forgetting
from stream_mdl.service.checkpoint import Checkpoints, SnapshotFailed
from stream_mdl.service.feedback import Feedback
from stream_mdl.service.handling import Handler
from stream_mdl.service.health import Health
from stream_mdl.service.holdings import Holdings, MustGather
from stream_mdl.service.mixing import Mixer
from stream_mdl.service.patience import Patience, Stopped
from stream_mdl.service.settings import WorkerSettings
from stream_mdl.service.sharing import Sharing
from stream_mdl.service.strays import Strays
from stream_mdl.service.topics import ends_of, readable_offsets
from stream_mdl.service.watch import Watch, time_reached
from stream_mdl.state.snapshot import Progress
from stream_mdl.state.store import Store
from stream_mdl.transport.log import GroupReader, Log, NoTopic, OffsetGone, Records
from stream_mdl.work import Status

logger = logging.getLogger(__name__)

_POLL_SECONDS = 0.1


@dataclass
class Consumer:
    log: Log
    settings: WorkerSettings
    store: Store
    holdings: Holdings
    handler: Handler
    checkpoints: Checkpoints
    mixer: Mixer
    sharing: Sharing
    strays: Strays
    feedback: Feedback | None
    watch: Watch
    health: Health
    patience: Patience
    _times: dict[int, int] = field(default_factory=dict)  # of each partition's latest event
    _ends: dict[int, int] = field(default_factory=dict)  # where to stop; empty to go on for ever
    _is_member: bool = False

    def run(self) -> None:
        if self.settings.stop_at_end:
            if self.feedback:  # first, so that every label's event lies before the events' end
                self.feedback.stops = self._ends_of(self.feedback.topic)
            self._ends = self._ends_of(self.settings.topic)
        try:
            while not self._take_part():
                logger.info("left the group, as one worker must read the added partitions first")
        except Stopped:
            if self.holdings.progress:
                raise SnapshotFailed("the broker was away") from None
        except Refused:
            with suppress(Unavailable, NoTopic):
                self.watch.topics()  # it names a topic that was made anew, which may be the cause
            raise

    def assigned(self, partitions: Collection[int]) -> Mapping[int, int]:
        with self.health.busy():
            was_split = self.holdings.is_split
            self.holdings.topics = self.patience.retry(self.watch.topics)
            if partitions:
                self.checkpoints.settle()  # its copy and what is loaded would not both fit
            self.holdings.take(partitions)
            if partitions:
                self.strays.start_over()
                self._erase_strays()
                self._close_gaps(partitions)
                logger.info("consuming %s from %s", self.settings.topic, self.holdings.offsets)
            if self.feedback:
                self.patience.retry(self.feedback.follow)
            self._follow_holdings()
            if partitions or was_split or self.holdings.is_split:
                # A former owner's files stay, with any domain that was or will be forgotten,
                # until each partition in them has newer ones.
                self.checkpoints.note_change(erased=True)
        self._is_member = True
        self.watch.report_lag()
        self.health.set_not_ready(None)
        return {partition: self.holdings.progress[partition].offset for partition in partitions}

    def revoked(self, partitions: Collection[int]) -> None:
        try:
            self._save(even_unchanged=True)
        except SnapshotFailed as failure:
            logger.error("%s", failure)
        logger.info("handing over partitions %s", sorted(partitions))
        self._let_go(partitions)

    def lost(self, partitions: Collection[int]) -> None:
        logger.warning("lost partitions %s; they restart from their snapshots", sorted(partitions))
        self.health.set_not_ready("waiting for partitions")
        self._is_member = False
        self._let_go(partitions)

    def _take_part(self) -> bool:
        """Be a member of the group. Return false if it had to leave before the end."""
        with closing(self.patience.retry(lambda: self.sharing.join(self))) as reader:
            try:
                self._consume(reader)
                return True
            except MustGather:
                self._is_member = False
                self.health.set_not_ready("standing by")
                self.revoked(list(self.holdings.progress))
                return False
            finally:
                self.checkpoints.settle()

    def _consume(self, reader: GroupReader) -> None:
        while not self.patience.stop.is_set() and not self._is_finished():
            self.health.beat()
            self.watch.raise_failure()
            self._turn(reader)
            if forgetting.retire(self.holdings.progress, lambda: self._horizon(None)):
                self.checkpoints.note_change(erased=True)
            if self.sharing.finish_changeover():
                self.checkpoints.note_change()
            self._erase_strays()
            self.checkpoints.tick()
            self.mixer.tick()
            self._commit(reader)
        self.health.set_not_ready("stopping")
        self._save()
        self._commit(reader)

    def _let_go(self, partitions: Collection[int]) -> None:
        with self.health.busy():
            self.holdings.drop(partitions)
            self._times = {p: at for p, at in self._times.items() if p not in partitions}
            self._follow_holdings()
        if not self.holdings.progress:
            self.checkpoints.discard()
        if self.feedback:
            self.feedback.release()
        self.watch.report_lag()

    def _follow_holdings(self) -> None:
        self.mixer.follow(len(self.holdings.progress), self.holdings.topics.events.partitions)

    def _erase_strays(self) -> None:
        if self.strays.erase(self.holdings.topics.events.partitions):
            self.checkpoints.note_change(erased=True)

    def _turn(self, reader: GroupReader) -> None:
        had_labels = self._take_labels()
        try:
            polled = reader.poll(0 if had_labels else _POLL_SECONDS, self.settings.batch_size)
        except OffsetGone:
            self.holdings.topics = self.patience.retry(self.watch.topics)
            self._close_gaps(list(self.holdings.progress))
            for partition, offset in self.holdings.offsets.items():
                reader.seek(partition, offset)
            return
        for records in polled:
            if wanted := _before(records, self._ends):
                for piece in self.mixer.pieces(wanted):
                    self._note(self.handler.events(piece, self._horizon(records.partition)))
                    self._advance(records.partition, piece.offsets[-1] + 1)
                self._times[records.partition] = wanted.timestamps[-1]
        for partition, position in reader.positions().items():  # past transaction markers
            self._advance(partition, position)

    def _take_labels(self) -> bool:
        if not self.feedback or not self._is_member:
            return False
        feedback, took = self.feedback, False
        self.patience.retry(lambda: feedback.notice(self.watch.feedback_ends))
        for records in feedback.due(self._times, self._ends):
            if wanted := _before(records, feedback.stops):
                owner = feedback.owner(records.partition)
                horizon = self._horizon(None)
                for piece in self.mixer.pieces(wanted):
                    self._note(self.handler.labels(feedback.topic, piece, owner, horizon))
                    feedback.advance(records.partition, piece.offsets[-1] + 1)
                feedback.times[records.partition], took = wanted.timestamps[-1], True
        return took

    def _horizon(self, current: int | None) -> int:
        """Partitions are read at different paces, and a label in a slower one is not yet late."""
        others = {p: offset for p, offset in self.holdings.offsets.items() if p != current}
        times = time_reached(others, self.watch.ends, self._times)
        if self.feedback:
            times += time_reached(self.feedback.offsets, self.feedback.ends, self.feedback.times)
        return min([*times, int(time.time() * 1000)])

    def _advance(self, partition: int, offset: int) -> None:
        reached = self.holdings.progress.get(partition)
        offset = min(offset, self._ends.get(partition, 0)) if self._ends else offset
        if reached and offset > reached.offset:
            reached.offset = offset
            self.checkpoints.note_change()

    def _note(self, job: Job) -> None:
        forgotten = job.outcomes["identity"][job.outcomes["status"] == Status.FORGOTTEN]
        if self.feedback or self.holdings.topics.events.partitions > 1:
            if len(forgotten):
                forgetting.remember(self.holdings.progress[job.partition], job)
            if revived := forgetting.revived(self.holdings.progress, job):
                self.handler.forget(revived, job.partition)
        self.checkpoints.note_change(erased=len(forgotten) > 0)
        if len(forgotten) and not self.holdings.is_whole:
            self.strays.announce(forgotten)

    def _close_gaps(self, partitions: Collection[int]) -> None:
        topic, progress = self.settings.topic, self.holdings.progress
        spans = self.patience.retry(lambda: self.log.spans(topic))
        self.watch.ends = ends_of(spans)
        offsets = {partition: progress[partition].offset for partition in partitions}
        moved = readable_offsets(topic, offsets, spans, accept_gap=self.settings.accept_gap)
        for partition, offset in moved.items():
            progress[partition].epoch += 1
            progress[partition].offset = offset
            self.checkpoints.note_change()

    def _save(self, *, even_unchanged: bool = False) -> None:
        if self.holdings.progress:
            with self.health.busy():
                self.checkpoints.now(even_unchanged=even_unchanged)

    def _commit(self, reader: GroupReader) -> None:
        written, self.checkpoints.written = self.checkpoints.written, None
        if written:
            held = written.progress.keys() & self.holdings.progress.keys()
            reader.commit({partition: written.progress[partition].offset for partition in held})

    def _is_finished(self) -> bool:
        """Other workers' partitions count too, since they come here if their owner has died."""
        if not self._ends or not self._is_member or not self._at_end(self.holdings.progress):
            return False
        if self.holdings.is_whole:
            return True
        stored = self.store.furthest()
        if not self._at_end({p: stored.get(p, Progress()) for p in self.holdings.progress}):
            self._save()
        return self._at_end({p: stored.get(p, Progress()) for p in self._ends})

    def _at_end(self, progress: Mapping[int, Progress]) -> bool:
        stops = self.feedback.stops if self.feedback else {}
        return all(
            reached.offset >= self._ends.get(partition, 0)
            and all(at >= stops.get(p, 0) for p, at in reached.feedback.items())
            for partition, reached in progress.items()
        )

    def _ends_of(self, topic: str) -> dict[int, int]:
        return ends_of(self.patience.retry(lambda: self.log.spans(topic)))


def _before(records: Records, ends: Mapping[int, int]) -> Records | None:
    if not ends:
        return records
    count = bisect_left(records.offsets, ends.get(records.partition, 0))
    return records.cut(0, count) if count else None
