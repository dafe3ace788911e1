"""Whether workers may share the partitions.

Adding partitions sends domains to other ones than their earlier events, and each producer changes
over in its own time. A worker that holds every partition does not mind. So the others stand by
until the last record that was placed the old way has been read.
"""

import logging
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field

import numpy as np

from stream_mdl.errors import Unavailable
from stream_mdl.learning.domains import partitions_of
from stream_mdl.service.feedback import Feedback
from stream_mdl.service.holdings import Holdings, MustGather
from stream_mdl.service.metrics import Metrics
from stream_mdl.service.patience import Patience
from stream_mdl.service.topics import ends_of
from stream_mdl.service.watch import Watch
from stream_mdl.state.store import Store
from stream_mdl.transport.log import GroupReader, Log, Owner
from stream_mdl.work import Work

logger = logging.getLogger(__name__)

_CHANGEOVER_SECONDS = 360.0  # Kafka's producers look for new partitions every five minutes
_SECONDS_BETWEEN_QUESTIONS = 1.0


@dataclass
class Sharing:
    log: Log
    store: Store
    holdings: Holdings
    feedback: Feedback | None
    watch: Watch
    metrics: Metrics
    patience: Patience
    clock: Callable[[], float]
    group: str
    instance: str
    _turn: ExitStack = field(default_factory=ExitStack)  # holds the lock of the one that may join
    _changeover: tuple[int, float] | None = None  # to how many partitions, and when it is over
    _last_old: tuple[dict[int, int], dict[int, int]] | None = None  # both topics' ends by then
    _next_question: float | None = None  # set once records were miskeyed for another reason

    def join(self, owner: Owner) -> GroupReader:
        """Raises `Unavailable` while this worker has to stand by."""
        self.close()
        self.holdings.topics = self.watch.topics()
        self.holdings.dealt = self.store.dealt()
        if not self.holdings.can_be_shared and (
            not self.store.gather(self._turn) or set(self.log.members(self.group)) - {self.instance}
        ):
            raise Unavailable("partitions were added, so another worker reads them all for now")
        self._changeover = None
        return self.log.join(self.holdings.topics.events.name, self.group, self.instance, owner)

    def close(self) -> None:
        self._turn.close()

    def check_keys(self, work: Work, partition: int) -> None:
        """Call this before learning: a misplaced domain may be the first sign of new partitions."""
        if self.holdings.is_whole:
            return
        homes = partitions_of(work.requests, work.packed, self.holdings.topics.events.partitions)
        count = int(np.count_nonzero((homes != partition) & (work.requests["name_length"] > 0)))
        if not count:
            return
        if self._next_question is None or self.clock() >= self._next_question:
            self.holdings.topics = self.patience.retry(self.watch.topics)
            if not self.holdings.can_be_shared:
                raise MustGather
            if self._next_question is None:
                logger.error(
                    "several workers need topics keyed by domain with the murmur2 partitioner, "
                    "but partition %d has events of other partitions' domains; each worker "
                    "learns its own share of them. Fix the producer, or run one worker",
                    partition,
                )
            self._next_question = self.clock() + _SECONDS_BETWEEN_QUESTIONS
        self.metrics.miskeyed(count)

    def finish_changeover(self) -> bool:
        """Return whether it has just ended. The next snapshot then lets the others back in."""
        holdings, feedback = self.holdings, self.feedback
        partitions = holdings.topics.events.partitions
        is_matched = not feedback or len(feedback.ends) == partitions
        if holdings.dealt == partitions or not (holdings.is_whole and is_matched):
            self._changeover = None
            return False
        if not self._changeover or self._changeover[0] != partitions:
            self._changeover = partitions, self.clock() + _CHANGEOVER_SECONDS
            self._last_old = None
        if self.clock() < self._changeover[1]:
            return False
        self._last_old = self._last_old or self.patience.retry(self._ends)
        reached = holdings.offsets, feedback.offsets if feedback else {}
        for offsets, ends in zip(reached, self._last_old, strict=True):
            if any(offset < ends.get(p, 0) for p, offset in offsets.items()):
                return False
        logger.info("several workers can now share the %d partitions", partitions)
        holdings.dealt = partitions
        self.close()
        return True

    def _ends(self) -> tuple[dict[int, int], dict[int, int]]:
        labels = ends_of(self.log.spans(self.feedback.topic)) if self.feedback else {}
        return ends_of(self.log.spans(self.holdings.topics.events.name)), labels
