"""Takes snapshots. docs/guarantees.md says what a failure at each step leads to."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import Executor, Future

from stream_mdl.errors import Refused, Unavailable
from stream_mdl.service.metrics import Metrics
from stream_mdl.service.settings import WorkerSettings
from stream_mdl.state.snapshot import Capture, Manifest
from stream_mdl.state.store import Store
from stream_mdl.transport.log import NoTopic, Writer

logger = logging.getLogger(__name__)

_FLUSH_SECONDS = 10.0


class Checkpoints:
    """The stream waits only for the flush and a copy in memory; a thread writes the file."""

    def __init__(
        self,
        store: Store,
        slot: int,
        settings: WorkerSettings,
        metrics: Metrics,
        writer: Writer,
        prepare: Callable[[], None],
        capture: Callable[[], Capture],
        thread: Executor,
        clock: Callable[[], float],
    ) -> None:
        self._store, self._slot, self._settings = store, slot, settings
        self._metrics, self._writer, self._capture, self._clock = metrics, writer, capture, clock
        self._thread, self._prepare = thread, prepare
        self._preparing: Future[None] | None = None
        self._writing: Future[Manifest | None] | None = None
        self._due = clock() + settings.snapshot_every
        self._owed = 0
        self._failure: str | None = None  # of the latest attempt
        self.written: Manifest | None = None  # set when there are offsets to commit

    def note_change(self, *, erased: bool = False) -> None:
        """After an erasure, even an idle worker writes until no older snapshot is left."""
        self._owed = max(self._owed, self._settings.keep_snapshots + 1 if erased else 1)

    def tick(self) -> None:
        """Start a snapshot if one is due. A failure is reported, and the next one tries again."""
        if self._writing and self._writing.done():
            self.settle()
        if self._preparing:
            if self._preparing.done():
                self._start()
        elif not self._writing and self._clock() >= self._due:
            self._due = self._clock() + self._settings.snapshot_every
            if self._owed:
                self._preparing = self._thread.submit(self._prepare)
            else:
                self._metrics.snapshot_current()

    def discard(self) -> None:
        """The state that was waiting to be saved is no longer ours."""
        self.settle()
        self._owed = 0

    def now(self, *, even_unchanged: bool = False) -> None:
        """Return once the present state is on disk."""
        self.settle()
        if self._owed or even_unchanged:
            self._start()
            self.settle()
            if self._failure is not None:
                raise SnapshotFailed(self._failure)

    def settle(self) -> None:
        """Wait for the snapshot that is being written, if any."""
        self._end_preparing()
        writing, self._writing = self._writing, None
        if writing and (manifest := writing.result()):
            self.written = manifest
        elif writing:
            self._owed += 1

    def _end_preparing(self) -> None:
        preparing, self._preparing = self._preparing, None
        if preparing:
            preparing.result()

    def _start(self) -> None:
        self._end_preparing()
        started, self._failure = time.monotonic(), None
        try:
            self._writer.flush(_FLUSH_SECONDS)
            # In a list that the thread empties, since the executor would hold the copy for longer.
            holder = [self._capture()]
        except (OSError, Unavailable, NoTopic) as error:
            self._fail(error)
            return
        self._writing = self._thread.submit(self._write, holder, time.monotonic() - started)
        self._owed = max(0, self._owed - 1)

    def _write(self, holder: list[Capture], pause: float) -> Manifest | None:
        capture, started = holder.pop(), time.monotonic()
        try:
            size = self._store.write(capture, self._slot)
            self._store.prune(self._settings.keep_snapshots)
        except OSError as error:
            self._fail(error)
            return None
        self._metrics.snapshot_written(pause + time.monotonic() - started, size)
        logger.info(
            "wrote a snapshot of %.1f MiB; the stream paused for %.3f s", size / 2**20, pause
        )
        return capture.manifest

    def _fail(self, error: Exception) -> None:
        """Only the words are kept, since the error's traceback holds the copy of the model."""
        self._failure = str(error)
        logger.error("no snapshot this time; events are safe in the topic: %s", self._failure)
        self._metrics.snapshot_failed()


class SnapshotFailed(Refused):
    def __str__(self) -> str:
        return (
            f"no snapshot was written, so events since the last will be read again: {self.args[0]}"
        )
