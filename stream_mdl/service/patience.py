"""Waiting for the broker or a topic, without looking stuck or ignoring a request to stop."""

import logging
import threading
from collections.abc import Callable
from typing import TypeVar

from stream_mdl.errors import Unavailable
from stream_mdl.service.health import Health
from stream_mdl.transport.log import NoTopic

logger = logging.getLogger(__name__)
Result = TypeVar("Result")

_RETRY_SECONDS = 1.0


class Stopped(Exception):
    """The worker was told to stop while it waited."""


class Patience:
    def __init__(self, health: Health, *, waits_for_topics: bool) -> None:
        self._health = health
        self._passing = (Unavailable, NoTopic) if waits_for_topics else (Unavailable,)
        self.stop = threading.Event()

    def retry(self, attempt: Callable[[], Result]) -> Result:
        try:
            while True:
                try:
                    return attempt()
                except self._passing as error:
                    if str(error) != self._health.waiting_for:
                        logger.warning("waiting: %s", error)
                    self._health.waiting_for = str(error)
                self.pause()
        finally:
            self._health.waiting_for = None

    def pause(self) -> None:
        self.stop.wait(_RETRY_SECONDS)
        self.check()

    def check(self) -> None:
        """Call this often while waiting."""
        self._health.beat()
        if self.stop.is_set():
            raise Stopped
