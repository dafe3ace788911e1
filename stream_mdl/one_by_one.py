"""Batches of one, made cheap: the same kernels, on arrays that are used again."""

import numpy as np

from stream_mdl.compiled import Array, specialised
from stream_mdl.events import Event
from stream_mdl.features.extract import (
    blank_scratch,
    blank_work,
    pack,
    pack_as_they_are,
    read_events,
)
from stream_mdl.features.tokens import Tokens
from stream_mdl.learning.loop import Job
from stream_mdl.pipeline import Pipeline, blank_job
from stream_mdl.work import TOTALS

_USUAL_BYTES = 1 << 16


class OneByOne:
    _job: Job

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._by_domain = bool(pipeline.policy.domain_thresholds or pipeline.settings.known_groups)
        self._reserve(_USUAL_BYTES)
        parameters, learner, job = pipeline.parameters, pipeline.parameters.learner, self._job
        self._read = specialised(read_events, job.work, *self._scratch, True)
        self._run = specialised(learner.run, learner.arrays, parameters.tables(True), job, 0)

    def predict(self, event: Event) -> tuple[float, int]:
        """The probability and the label."""
        with self._pipeline.lock:
            self._process(event, True)
            return self._probability.item(), self._predicted.item()

    def learn(self, event: Event) -> None:
        with self._pipeline.lock:
            self._process(event, False)

    def _process(self, event: Event, only_predict: bool) -> None:
        if not self._fill(pack_as_they_are((event,)), False):
            self._fill(pack((event,)), True)
        if not only_predict and self._job.totals.base is not self._pipeline.tallies[0]:
            # The kernel counts straight into the tally, which a restore may have replaced.
            self._job = self._job._replace(totals=self._pipeline.tallies[0].view(TOTALS))
        job, parameters = self._job, self._pipeline.parameters
        if self._by_domain:
            self._pipeline.apply_settings(job.work, (event,))
        if not self._run(parameters.learner.arrays, parameters.tables(only_predict), job, 0):
            parameters.run(job, only_predict=only_predict)  # a table needs room first

    def _fill(self, packed: bytearray, is_ready: bool) -> bool:
        if len(packed) > len(self._packed):
            self._reserve(len(packed))
        self._packed[: len(packed)] = packed
        self._request[:], self._outcome[:] = self._blanks
        seen, tokens = self._scratch
        return self._read(self._job.work, seen, tokens, is_ready)

    def _reserve(self, size: int) -> None:
        pipeline = self._pipeline
        work = blank_work(1, bytearray(size), counts=pipeline.parameters.learner.counts)
        work.requests["threshold"] = pipeline.policy.threshold
        job = self._job = blank_job(work)
        self._packed = work.packed.data
        self._scratch: tuple[Array, Tokens] = blank_scratch(work)
        self._probability, self._predicted = job.outcomes["probability"], job.outcomes["predicted"]
        self._request, self._outcome = (
            a.view(np.uint8).data for a in (work.requests, job.outcomes)
        )
        self._blanks = bytes(self._request), bytes(self._outcome)
