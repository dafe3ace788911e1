"""The order of a stream: changing it, and noticing a harmful one."""

import logging
import math
import random
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, islice

import msgspec

from producers.chunks import Chunk, Row, chunked
from stream_mdl.errors import Refused
from stream_mdl.events import Event, has_content

logger = logging.getLogger(__name__)

_FIRST_CHUNKS = 4


def shuffled(chunks: Iterable[Chunk], seed: int) -> Iterator[Chunk]:
    return _reordered(chunks, seed, lambda: "rank")


def interleaved(chunks: Iterable[Chunk], seed: int) -> Iterator[Chunk]:
    """Spread each domain's events, in their own order, over the whole stream."""
    return _reordered(chunks, seed, lambda: "rank / size(domain)", by_domain=True)


def shuffled_if_sorted(chunks: Iterator[Chunk], seed: int) -> Iterator[Chunk]:
    """Events sorted by label ruin an online learner, and flatter its score.

    A stream that starts well mixed goes straight on. Any other is judged as a whole.
    """
    start, watch = list(islice(chunks, _FIRST_CHUNKS)), SortedByLabel()
    for chunk in start:
        watch.add(chunk.batch.events)
    # Mail folders with no label may come before those with one.
    has_mail = any(isinstance(e.email, bytes) for chunk in start for e in chunk.batch.events[:1])
    if not watch.is_possible(has_mail):
        yield from chain(start, chunks)
        return
    watch, order_matters = SortedByLabel(), False

    def watched() -> Iterator[Chunk]:
        nonlocal order_matters
        for chunk in chain(start, chunks):
            watch.add(chunk.batch.events)
            order_matters = order_matters or any(map(_follows_others, chunk.batch.events))
            yield chunk

    def place() -> str:
        if order_matters or not watch.is_evident():
            return "rowid"
        logger.info("the events are sorted by label, so they are shuffled; see --no-shuffle")
        return "rank"

    yield from _reordered(watched(), seed, place)


def warn_if_sorted(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    watch = SortedByLabel()
    evident = False
    for number, chunk in enumerate(chunks, 1):
        watch.add(chunk.batch.events)
        yield chunk
        # Judging takes a pass over the domains, so it is done at ever longer intervals.
        if evident := number.bit_count() == 1 and watch.is_evident():
            break
    if evident or watch.is_evident():
        logger.warning(
            "the events are sorted by label, which ruins an online learner and flatters its "
            "score: add --shuffle"
        )
    yield from chunks


def _follows_others(event: Event) -> bool:
    """It is a late label or an order, whose meaning depends on its place."""
    is_order = bool(event.forget) or event.pause is not None or event.pause_all is not None
    return is_order or (event.label is not None and not has_content(event))


def _reordered(
    chunks: Iterable[Chunk], seed: int, place: Callable[[], str], *, by_domain: bool = False
) -> Iterator[Chunk]:
    """SQLite sorts the events in a temporary file, so memory does not grow with their number.

    Once all are read, `place` gives the expression to sort by.
    """
    draw = random.Random(seed).random
    encode, decode = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(Row).decode
    sizes: Counter[object] = Counter()
    stored = sent = bytes_read = 0

    def entry(row: Row) -> tuple[object, float, bytes]:
        domain = row.event.domain if by_domain else None
        rank = sizes[domain] if by_domain else 0
        sizes[domain] += 1
        return domain, rank + draw(), encode(row)

    def in_order(database: sqlite3.Connection) -> Iterator[Row]:
        nonlocal sent
        database.create_function("size", 1, sizes.__getitem__, deterministic=True)
        for (packed,) in database.execute(f"SELECT packed FROM spilled ORDER BY {place()}"):
            sent += 1
            yield decode(packed)

    try:
        with closing(sqlite3.connect("", check_same_thread=False)) as database:
            database.execute("CREATE TABLE spilled (domain, rank, packed)")
            for chunk in chunks:
                entries = map(entry, chunk.rows())
                database.executemany("INSERT INTO spilled VALUES (?, ?, ?)", entries)
                stored, bytes_read = stored + len(chunk.lines), chunk.bytes_read
            yield from chunked(in_order(database), lambda: bytes_read * sent // stored)
    except sqlite3.OperationalError as error:
        raise Refused(
            f"cannot reorder the events in TMPDIR: {error}. Make room, or give --no-shuffle"
        ) from error


@dataclass(slots=True)
class _Labels:
    last: object
    count: int = 0
    positive: int = 0
    changes: int = 0

    def add(self, label: object) -> None:
        self.count += 1
        self.positive += label == 1
        self.changes += label != self.last
        self.last = label

    @property
    def changes_by_chance(self) -> float:
        return 2 * self.positive * (self.count - self.positive) / max(self.count, 1)


class SortedByLabel:
    """A runs test: does the label change far less often than in a shuffled stream?"""

    # A sample of a sorted stream is sorted too, so a long stream costs next to nothing.
    FIRST_EVENTS = 5000
    LATER_STRIDE = 199
    MAX_DOMAINS = 1000

    def __init__(self) -> None:
        self._events = 0
        self._overall = _Labels(None)
        self._domains: dict[object, _Labels] = {}

    def add(self, events: Sequence[Event]) -> None:
        for event in events if self._events < self.FIRST_EVENTS else events[:: self.LATER_STRIDE]:
            if event.label is not None:
                self._overall.add(event.label)
                if event.domain not in self._domains and len(self._domains) < self.MAX_DOMAINS:
                    self._domains[event.domain] = _Labels(event.label)
                if labels := self._domains.get(event.domain):
                    labels.add(event.label)
        self._events += len(events)

    def is_possible(self, without_labels: bool) -> bool:
        """Whether a stream that starts like this may yet turn out to be sorted."""
        if not self._overall.count:
            return without_labels
        return self._overall.changes <= 2 or self.is_evident()  # the first label counts as one

    def is_evident(self) -> bool:
        return _too_few_changes([self._overall]) or _too_few_changes(list(self._domains.values()))


def _too_few_changes(sequences: list[_Labels]) -> bool:
    changes = sum(labels.changes for labels in sequences)
    expected = sum(labels.changes_by_chance for labels in sequences)
    return changes < expected / 4 and expected - changes > 2.5 * math.sqrt(expected)
