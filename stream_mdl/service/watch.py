"""Keeps an eye on the topics from a thread of its own, so that the stream never waits for it."""

import logging
import threading
from collections.abc import Mapping

from stream_mdl.errors import Refused, Unavailable
from stream_mdl.service.holdings import Holdings
from stream_mdl.service.metrics import Metrics
from stream_mdl.service.settings import WorkerSettings
from stream_mdl.service.topics import Topics, ends_of, find_topics
from stream_mdl.transport.log import Log, NoTopic

logger = logging.getLogger(__name__)

_SECONDS_BETWEEN_LOOKS = 2.0


class Watch:
    def __init__(
        self, log: Log, settings: WorkerSettings, holdings: Holdings, metrics: Metrics
    ) -> None:
        self._log, self._settings, self._holdings, self._metrics = log, settings, holdings, metrics
        self.ends: dict[int, int] = {}
        self.feedback_ends: dict[int, int] = {}
        self._failure: BaseException | None = None
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._run, name="watch", daemon=True)
        self._thread.start()

    def topics(self) -> Topics:
        """The topics as they are now, provided that they are still the same ones."""
        found = find_topics(self._log, self._settings)
        for then, now in zip(self._holdings.topics, found, strict=True):
            if then and now and then.id != now.id:
                raise Refused(
                    f"the topic {now.name} was deleted and made again. Start with --accept-gap "
                    "to keep the model and read the new topic"
                )
        return found

    def raise_failure(self) -> None:
        if self._failure:
            raise self._failure

    def report_lag(self) -> None:
        offsets = self._holdings.offsets
        lag = {p: max(0, self.ends.get(p, 0) - offset) for p, offset in offsets.items()}
        for partition, reached in self._holdings.progress.items():
            for number, offset in list(reached.feedback.items()):
                unread = max(0, self.feedback_ends.get(number, 0) - offset)
                lag[partition] = lag.get(partition, 0) + unread
        self._metrics.set_lag(lag)

    def close(self) -> None:
        self._closed.set()

    def _run(self) -> None:
        reachable = True
        while not self._closed.wait(_SECONDS_BETWEEN_LOOKS):
            try:
                topics = self.topics()
                self.ends = ends_of(self._log.spans(topics.events.name))
                if topics.feedback:
                    self.feedback_ends = ends_of(self._log.spans(topics.feedback.name))
                self.report_lag()
                if not reachable:
                    logger.info("the topic can be reached again")
                reachable = True
            except (Unavailable, NoTopic) as error:
                if reachable and not self._closed.is_set():
                    logger.warning("waiting: %s", error)
                reachable = False
            except BaseException as error:
                self._failure = error
                return


def time_reached(
    offsets: Mapping[int, int], ends: Mapping[int, int], times: Mapping[int, int]
) -> list[int]:
    """The latest timestamp read from each partition that has records left."""
    return [times.get(p, 0) for p, offset in offsets.items() if offset < ends.get(p, 0)]
