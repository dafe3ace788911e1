"""What a worker does with records: decode, predict, learn, answer and count."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from stream_mdl.events import Batch, Decoder, Event, Rejection
from stream_mdl.learning.loop import Job
from stream_mdl.pipeline import Pipeline, Totals, unmatched_labels
from stream_mdl.service.metrics import Metrics
from stream_mdl.service.outputs import Outputs
from stream_mdl.service.settings import WorkerSettings
from stream_mdl.service.topics import CLOCK_SKEW_MS
from stream_mdl.transport.log import Records
from stream_mdl.work import Work

logger = logging.getLogger(__name__)

Convert = Callable[[dict[str, Any]], Event]
_SKIPPED = Rejection("skipped", "the operator listed this offset in --skip")


class Handler:
    def __init__(
        self,
        pipeline: Pipeline,
        settings: WorkerSettings,
        convert: Convert | None,
        outputs: Outputs,
        metrics: Metrics,
        check_keys: Callable[[Work, int], None],
    ) -> None:
        self._pipeline, self._settings = pipeline, settings
        self._outputs, self._metrics, self._check_keys = outputs, metrics, check_keys
        self._decoder = Decoder(convert, settings.max_record_bytes)
        self._skipped = settings.skipped()
        self._totals = np.zeros(len(Totals._fields), np.int64)  # of this process
        self._reasons: Counter[str] = Counter()

    def events(self, records: Records, horizon: int) -> Job:
        started = time.perf_counter()
        batch = self._decoder.decode(records.values, records.keys)
        self._skip(records, batch)
        explain = self._settings.predictions and self._settings.top_words > 0
        job = self._learn(records, batch, records.partition, horizon, explain)
        self._outputs.predict(records, batch, job)
        self._reject(self._settings.topic, records, batch)
        self._metrics.observe(batch, job, time.perf_counter() - started)
        return job

    def labels(self, topic: str, records: Records, partition: int, horizon: int) -> Job:
        """Feedback gets no prediction. With an id, any content that it repeats is ignored."""
        started = time.perf_counter()
        batch = self._decoder.decode(records.values, records.keys)
        for event in batch.events:
            if event.id is not None and event.label is not None:
                event.text = event.email = event.features = None
        job = self._learn(records, batch, partition, horizon, explain=False)
        self._reject(topic, records, batch)
        self._metrics.observe(batch, job, time.perf_counter() - started)
        return job

    def forget(self, domains: Iterable[str], partition: int) -> None:
        """Repeat orders that were read before."""
        batch = Batch([Event(domain, forget=True) for domain in domains], {})
        job = self._pipeline.learn(self._pipeline.prepare(batch.events), partition)
        self._metrics.observe(batch, job, 0)

    def log_summary(self) -> None:
        totals = Totals(*self._totals.tolist())
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in self._reasons.most_common())
        logger.info(
            "this run: %s predicted, %s graded, %s rejected%s",
            *(f"{count:,}" for count in (totals.events, totals.labelled, totals.rejected)),
            reasons and f" ({reasons})",
        )

    def _learn(
        self, records: Records, batch: Batch, partition: int, horizon: int, explain: bool
    ) -> Job:
        work = self._pipeline.prepare(batch.events, explain=explain)
        self._check_keys(work, partition)
        # A time far ahead would hold up expiry, and make an order outrank all that follow it.
        times = work.requests["timestamp"]
        times[:] = records.timestamps
        np.minimum(times, int(time.time() * 1000) + CLOCK_SKEW_MS, out=times)
        job = self._pipeline.learn(work, partition, horizon)
        batch.rejections.update(unmatched_labels(job))
        self._totals += job.totals.view(np.int64)
        return job

    def _reject(self, topic: str, records: Records, batch: Batch) -> None:
        self._outputs.reject(topic, records, batch)
        for position, (reason, detail) in sorted(batch.rejections.items()):
            if reason not in self._reasons:
                logger.warning(
                    "rejected partition %d, offset %d of %s as %s: %s. "
                    "More like it are reported only on %s",
                    *(records.partition, records.offsets[position], topic, reason, detail),
                    self._settings.rejected_name,
                )
            self._reasons[reason] += 1

    def _skip(self, records: Records, batch: Batch) -> None:
        """Orders to forget are obeyed even here, so that skipping brings no account back."""
        for partition, offsets in self._skipped:
            if partition == records.partition and records.offsets[0] < offsets.stop:
                for position, offset in enumerate(records.offsets):
                    if offset in offsets and not batch.events[position].forget:
                        batch.events[position], batch.rejections[position] = Event(), _SKIPPED
