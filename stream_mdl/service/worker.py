"""A worker: puts the parts together, runs them, and takes them down."""

import logging
import os
import sys
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

from stream_mdl.events import Batch
from stream_mdl.model import Model
from stream_mdl.service import http, startup
from stream_mdl.service.checkpoint import Checkpoints
from stream_mdl.service.consumer import Consumer
from stream_mdl.service.feedback import Feedback
from stream_mdl.service.handling import Convert, Handler
from stream_mdl.service.health import Health
from stream_mdl.service.holdings import Holdings
from stream_mdl.service.metrics import Metrics
from stream_mdl.service.mixing import Mixer
from stream_mdl.service.outputs import Outputs
from stream_mdl.service.patience import Patience, Stopped
from stream_mdl.service.settings import WorkerSettings
from stream_mdl.service.sharing import Sharing
from stream_mdl.service.strays import Strays
from stream_mdl.service.topics import find_topics
from stream_mdl.service.watch import Watch
from stream_mdl.state.mix_log import MixLog
from stream_mdl.state.snapshot import Capture
from stream_mdl.state.store import Store
from stream_mdl.transport.log import Log

logger = logging.getLogger(__name__)

_STATE_NICENESS = 10


class Worker:
    """`model_settings` holds the fields of `ModelSettings` and `Policy` that the user gave."""

    def __init__(
        self,
        log: Log,
        settings: WorkerSettings,
        model_settings: Mapping[str, Any],
        convert: Convert | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._log, self._settings, self._convert, self._clock = log, settings, convert, clock
        self._store = Store(Path(settings.state))
        self.pipeline = startup.blank_pipeline(self._store, settings, model_settings)
        self.metrics = Metrics(
            self.pipeline, shown_domains=settings.shown_domains, pinned=settings.pin
        )
        self.health = Health(self.metrics, clock)
        self.holdings: Holdings | None = None
        self.address: str | None = None  # of the HTTP server, once it listens
        self._patience = Patience(self.health, waits_for_topics=not settings.stop_at_end)

    def stop(self) -> None:
        """Ask `run` to write a last snapshot and return. Any thread may call this."""
        self._patience.stop.set()

    def run(self) -> None:
        with ExitStack() as parts, suppress(Stopped):
            slot = parts.enter_context(self._store.slot())
            model = Model(self.pipeline)
            server = http.serve(
                self._settings.http,
                self.metrics,
                self.health,
                model,
                token=self._settings.http_token,
                convert=self._convert,
                owns=lambda domain: bool(self.holdings and self.holdings.owns(domain)),
                partition=lambda domain: self.holdings.partition_of(domain) if self.holdings else 0,
            )
            self.address = parts.enter_context(closing(server)).address
            logger.info("metrics are at http://%s/metrics", self.address)
            with self.health.busy():
                self._compile()
                consumer = self._assemble(parts, slot)
            consumer.run()

    def _compile(self) -> None:
        """Now, rather than while holding partitions."""
        nothing = self.pipeline.predict(self.pipeline.prepare([]))
        Metrics(self.pipeline, shown_domains=0).observe(Batch([], {}), nothing, 0.0)

    def _assemble(self, parts: ExitStack, slot: int) -> Consumer:
        log, settings, store, retry = self._log, self._settings, self._store, self._patience.retry
        topics = retry(lambda: find_topics(log, settings))
        if slot:
            startup.require_shareable_feedback(topics)
        stored = retry(lambda: startup.tie_state(log, store, settings, topics, self.pipeline))
        startup.check_skip(store, settings, topics)
        state_id = stored.state_id
        group = settings.group_id or f"stream-mdl-{state_id}"
        if settings.group_id:
            startup.require_own_group(log, group, state_id, self._patience)
        logger.info("worker %d of the group %s", slot, group)

        holdings = self.holdings = Holdings(store, self.pipeline, stored, topics)
        outputs = retry(lambda: Outputs(log, settings, topics.events.partitions))
        writer = parts.enter_context(closing(outputs.writer))
        writer.while_blocked = self._patience.check
        watch = parts.enter_context(closing(Watch(log, settings, holdings, self.metrics)))
        feedback = None
        if topics.feedback:
            feedback = retry(lambda: Feedback(log, settings, holdings))
            parts.callback(feedback.close)

        thread = parts.enter_context(ThreadPoolExecutor(1, "state", _give_way))
        mixer = Mixer(self.pipeline, MixLog(store.folder, slot), self.metrics, thread, self._clock)

        def prepare() -> None:
            with self.pipeline.lock:
                parameters, usage = self.pipeline.parameters, self.pipeline.parameters.usage()
            parameters.prepare_export(usage)

        def capture() -> Capture:
            watch.topics()  # offsets in a topic that was made anew must never be stored
            return mixer.capture(holdings.capture)

        checkpoints = Checkpoints(
            store, slot, settings, self.metrics, writer, prepare, capture, thread, self._clock
        )
        sharing = Sharing(
            log,
            store,
            holdings,
            feedback,
            watch,
            self.metrics,
            self._patience,
            self._clock,
            group,
            instance=f"{state_id}-{slot}",
        )
        parts.callback(sharing.close)
        handler = Handler(
            self.pipeline, settings, self._convert, outputs, self.metrics, sharing.check_keys
        )
        parts.callback(handler.log_summary)
        return Consumer(
            log,
            settings,
            store,
            holdings,
            handler,
            checkpoints,
            mixer,
            sharing,
            Strays(self.pipeline, store.folder, slot, self._clock),
            feedback,
            watch,
            self.health,
            self._patience,
        )


def _give_way() -> None:
    """On a busy machine, compressing a snapshot would hold up the stream."""
    if sys.platform == "linux":  # elsewhere this would lower the whole process
        os.nice(_STATE_NICENESS)
