"""Whether the worker is alive, and whether it is ready."""

import contextlib
import time
from collections.abc import Callable, Iterator

from stream_mdl.service.metrics import Metrics

STUCK_SECONDS = 60
BUSY_STUCK_SECONDS = 900


class Health:
    """The worker's thread reports, and any thread may ask. A problem is None when all is well."""

    def __init__(self, metrics: Metrics, clock: Callable[[], float] = time.monotonic) -> None:
        self._metrics, self._clock = metrics, clock
        self._last_beat = clock()
        self._patience = STUCK_SECONDS
        self._not_ready: str | None = "starting"
        self.waiting_for: str | None = None  # said along with the reason for not being ready

    def beat(self) -> None:
        """Call on every turn of the loop, and while waiting for the broker."""
        self._last_beat = self._clock()

    def set_not_ready(self, reason: str | None) -> None:
        self._not_ready = reason

    @contextlib.contextmanager
    def busy(self) -> Iterator[None]:
        """For a long step that cannot beat, such as compiling or restoring."""
        self.beat()
        usual, self._patience = self._patience, BUSY_STUCK_SECONDS
        try:
            yield
        finally:
            self.beat()
            self._patience = usual

    def liveness_problem(self) -> str | None:
        patience = self._patience  # read first, as `busy` beats before it lowers this
        silence = self._clock() - self._last_beat
        return f"the loop has been stuck for {silence:.0f} s" if silence > patience else None

    def model_problem(self) -> str | None:
        """Why the model should not answer. Bad records on the topic are no reason."""
        return self._not_ready or self.liveness_problem()

    def readiness_problem(self) -> str | None:
        not_ready, cause = self._not_ready, self.waiting_for
        if not_ready and cause:
            return f"{not_ready}: {cause}"
        if self._metrics.nearly_all_rejected:
            return self.model_problem() or "nearly all recent records were rejected"
        return self.model_problem()
