"""Progressive validation: each event is predicted before its label is learned."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Protocol, TypeVar

from stream_mdl.events import Batch
from stream_mdl.learning.loop import Job
from stream_mdl.pipeline import Pipeline

_CHUNKS_AHEAD = 3  # so that neither thread idles while the other holds the interpreter's lock


class HasBatch(Protocol):
    @property
    def batch(self) -> Batch: ...


Chunk = TypeVar("Chunk", bound=HasBatch)


def progressive(pipeline: Pipeline, chunks: Iterable[Chunk]) -> Iterator[tuple[Chunk, Job]]:
    """A second thread learns the chunks in order, while this one reads and hashes the next.

    They come back without their events, whose memory is used again while it is still in the cache.
    """
    queued: deque[tuple[Chunk, Future[Job]]] = deque()
    with ThreadPoolExecutor(1) as learner:
        for chunk in chunks:
            work = pipeline.prepare(chunk.batch.events)
            chunk.batch.events.clear()
            queued.append((chunk, learner.submit(pipeline.learn, work)))
            if len(queued) > _CHUNKS_AHEAD:
                oldest, job = queued.popleft()
                yield oldest, job.result()
        yield from ((chunk, job.result()) for chunk, job in queued)
