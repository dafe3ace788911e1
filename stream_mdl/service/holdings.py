"""The partitions that a worker owns: their state comes from the store, and goes back to it."""

from collections.abc import Collection

import numpy as np

from stream_mdl.pipeline import Pipeline
from stream_mdl.service.topics import Topics
from stream_mdl.state import snapshot
from stream_mdl.state.snapshot import Capture, Manifest, Progress
from stream_mdl.state.store import Store
from stream_mdl.transport.partitioner import partition_of


class MustGather(Exception):
    """This worker must give up its share, since one has to hold every partition for now."""


class Holdings:
    def __init__(self, store: Store, pipeline: Pipeline, stored: Manifest, topics: Topics) -> None:
        self._store, self._pipeline, self._stored = store, pipeline, stored
        self.topics = topics
        self.dealt = stored.partitions  # see `Manifest.partitions`
        # Replaced, never resized, so that other threads can read it.
        self.progress: dict[int, Progress] = {}

    @property
    def is_whole(self) -> bool:
        return len(self.progress) == self.topics.events.partitions

    @property
    def is_split(self) -> bool:
        return bool(self.progress) and not self.is_whole

    @property
    def can_be_shared(self) -> bool:
        return all(topic.partitions == self.dealt for topic in self.topics if topic)

    @property
    def offsets(self) -> dict[int, int]:
        return {partition: reached.offset for partition, reached in self.progress.items()}

    def partition_of(self, domain: str) -> int:
        return partition_of(domain.encode(), self.topics.events.partitions)

    def owns(self, domain: str) -> bool:
        return self.partition_of(domain) in self.progress

    def take(self, partitions: Collection[int]) -> None:
        """Call this at the end of every rebalance, with `topics` up to date."""
        if not self.progress:
            self.dealt = self._store.dealt()
        held = len(self.progress) + len(partitions)
        if held < self.topics.events.partitions and not self.can_be_shared:
            raise MustGather
        if partitions:
            self._load(partitions)
            if self.dealt != self.topics.events.partitions:
                # Domains now learn from other partitions, so no former owner's file may win a tie.
                for reached in self.progress.values():
                    reached.epoch += 1

    def drop(self, partitions: Collection[int]) -> None:
        self.progress = {p: reached for p, reached in self.progress.items() if p not in partitions}
        with self._pipeline.lock:
            parameters = self._pipeline.parameters
            parameters.keep(np.isin(parameters.domains.common["partition"], list(self.progress)))
            for partition in partitions:
                self._pipeline.tallies.pop(partition, None)

    def capture(self) -> Capture:
        self._pipeline.regroup(self.topics.events.partitions, among=self.progress)
        # A run without the feedback topic keeps its offsets, or its labels would be read again.
        origin = self.topics.as_origin() | {"feedback_topic": self._stored.feedback_topic}
        return snapshot.capture(
            self._pipeline,
            self.progress,
            state_id=self._stored.state_id,
            partitions=self.dealt,
            **origin,
        )

    def _load(self, partitions: Collection[int]) -> None:
        sources = self._store.best(partitions)
        if self.progress:
            snapshot.add_partitions(self._pipeline, sources)
        elif sources:
            snapshot.restore(self._pipeline, sources)
        else:  # partitions that were added to the topic have no state, but share the model
            snapshot.restore_shared(self._pipeline, snapshot.best_taught(self._store.best()))
        self.progress = self.progress | {
            p: sources[p].manifest.progress[p] if p in sources else Progress() for p in partitions
        }
