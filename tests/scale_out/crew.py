"""Several workers on threads, over one in-process log and one state folder."""

from contextlib import ExitStack

from stream_mdl import Model
from stream_mdl.state.store import Store
from stream_mdl.transport.memory import MemoryLog
from stream_mdl.transport.partitioner import partition_of
from tests.support.logs import until
from tests.support.workers import running, send

TOPIC, PARTITIONS = "mail", 4


def name_in(partition, partitions=PARTITIONS):
    """A domain that Kafka sends to this partition."""
    names = (f"account-{number}" for number in range(1000))
    return next(name for name in names if partition_of(name.encode(), partitions) == partition)


class Crew:
    def __init__(self, state):
        self.log, self.state, self.store = MemoryLog(), state, Store(state)
        self.log.ensure(TOPIC, PARTITIONS)
        self.settings = {"snapshot_every": 0.2, "keep_snapshots": 2}
        self._running = {}

    @property
    def workers(self):
        return list(self._running)

    def start(self, count=1, **model):
        self.launch(count, **model)
        self.settle()
        return self.workers

    def launch(self, count=1, **model):
        for _ in range(count):
            stack, small = ExitStack(), {"memory": "16MiB", **model}
            worker = running(self.log, TOPIC, self.state, small, **self.settings)
            self._running[stack.enter_context(worker)] = stack

    def stop(self, *workers):
        for worker in workers:
            worker.stop()
        for worker in workers:
            self._running.pop(worker).close()

    def send(self, events, topic=TOPIC):
        send(self.log, topic, events, PARTITIONS)
        if self.workers:
            self.settle()

    def settle(self):
        """Wait until the partitions are shared evenly, and all are read to their ends."""
        self.until(self._is_settled)

    def until(self, condition):
        until(lambda: any(worker.failures for worker in self.workers) or condition())
        assert not any(worker.failures for worker in self.workers)

    def owner(self, domain):
        return next(worker for worker in self.workers if worker.holdings.owns(domain))

    def finish(self):
        """Stop all workers, and open what they leave."""
        self.stop(*self.workers)
        return Model.load(self.state)

    def _is_settled(self):
        held = [worker.holdings.progress if worker.holdings else {} for worker in self.workers]
        progress = {partition: reached for each in held for partition, reached in each.items()}
        spans, sizes = self.log.spans(TOPIC), list(map(len, held))
        if max(sizes) > min(sizes) + 1 or not sum(sizes) == len(progress) == len(spans):
            return False
        labels = self.settings.get("feedback_topic")
        return all(progress[p].offset == span.end for p, span in spans.items()) and all(
            progress[p].feedback.get(p) == span.end
            for p, span in (self.log.spans(labels) if labels else {}).items()
        )
