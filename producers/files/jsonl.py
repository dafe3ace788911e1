"""JSON Lines. Lines in the wire schema are decoded straight into events."""

import contextlib
import io
import logging
from collections.abc import Callable, Iterator
from functools import reduce
from operator import iand
from typing import Any, TypeVar, cast

import msgspec
import numpy as np

from producers.chunks import Chunk
from producers.files.entry import Entry, Options, check_length
from stream_mdl.events import (
    DECODE_ERRORS,
    MAX_RECORD_BYTES,
    BadRecord,
    Batch,
    Event,
    PlainEvent,
    Rejection,
    check,
    rejection_for,
)
from stream_mdl.mapping import FieldMap, lookup

logger = logging.getLogger(__name__)

_PLAIN = msgspec.json.Decoder(PlainEvent)
_EVENT = msgspec.json.Decoder(Event)
_RECORD = msgspec.json.Decoder(dict[str, Any])
T = TypeVar("T")


def read(entry: Entry, options: Options, bytes_read: Callable[[], int]) -> Iterator[Chunk]:
    is_mapped = options.fields != FieldMap() or options.answer_column
    has_domains = bool(options.fields.domain)
    first = 1
    for block in entry.blocks():
        if first == 1:
            _check_columns(entry, block, options)
        answers: list[int | None] = []
        if not is_mapped and (plain := _decode_whole(_PLAIN, block)):
            batch, has_domains = Batch(cast(list[Event], plain), {}), True
        else:
            if is_mapped:
                events, rejections, answers = _mapped(entry, block, options)
            else:
                events, rejections = _decode(_EVENT, block, Event)
            # A line without a domain is a fault in a file whose other lines have one.
            has_domains = has_domains or any(event.domain is not None for event in events)
            if not has_domains:
                for position, event in enumerate(events):
                    if position not in rejections and event.pause_all is None:
                        event.domain = entry.domain
            batch = check(events, rejections)
        count = len(batch.events)
        lines, first = range(first, first + count), first + count
        chunk = Chunk(batch, [entry.name] * count, lines, answers or [None] * count, bytes_read())
        yield _without_blank_lines(chunk, block) if batch.rejections else chunk


def _decode(
    decoder: msgspec.json.Decoder[T], block: bytes, placeholder: Callable[[], T]
) -> tuple[list[T], dict[int, Rejection]]:
    """One value for each line."""
    if values := _decode_whole(decoder, block):
        return values, {}
    return _decode_each(decoder.decode, io.BytesIO(block).readlines(), placeholder)


def _decode_whole(decoder: msgspec.json.Decoder[T], block: bytes) -> list[T] | None:
    """One call for a block of sound lines takes 40% less time than one for each."""
    if len(block) <= MAX_RECORD_BYTES:
        with contextlib.suppress(*DECODE_ERRORS):
            if len(values := decoder.decode_lines(block)) == _count_object_lines(block):
                return values
    return None


def _count_object_lines(block: bytes) -> int:
    """The number of lines, if each but the first starts with `{` and the one before ends in `}`.

    `decode_lines` takes any white space between values. No JSON value holds `}{`, so here none
    spans two lines; and with as many values as lines, no line holds two.
    """
    codes, joint = np.frombuffer(block, np.uint8), b"}\r\n{" if b"\r" in block[-2:] else b"}\n{"
    breaks, size = np.count_nonzero(codes[:-1] == ord("\n")), max(0, len(codes) + 1 - len(joint))
    joints = reduce(iand, (codes[at : at + size] == code for at, code in enumerate(joint)))
    return int(breaks) + 1 if np.count_nonzero(joints) == breaks and block.startswith(b"{") else 0


def _decode_each(
    decode: Callable[[bytes], T], lines: list[bytes], placeholder: Callable[[], T]
) -> tuple[list[T], dict[int, Rejection]]:
    values: list[T] = []
    rejections: dict[int, Rejection] = {}
    remaining = iter(lines)
    while len(values) < len(lines):
        try:
            # No Python runs per line, and `extend` keeps what came before a failure.
            values.extend(map(decode, remaining))
        except DECODE_ERRORS as error:
            rejections[len(values)] = rejection_for(error)
            values.append(placeholder())
    try:
        check_length(lines[-1])
    except BadRecord as error:
        values[-1], rejections[len(values) - 1] = placeholder(), rejection_for(error)
    return values, rejections


def _mapped(
    entry: Entry, block: bytes, options: Options
) -> tuple[list[Event], dict[int, Rejection], list[int | None]]:
    records, rejections = _decode(_RECORD, block, dict)
    rows = [entry.mapped_row(0, record, options, options.fields) for record in records]
    rejections |= {position: row.rejection for position, row in enumerate(rows) if row.rejection}
    return [row.event for row in rows], rejections, [row.answer for row in rows]


def _without_blank_lines(chunk: Chunk, block: bytes) -> Chunk:
    lines = io.BytesIO(block).readlines()
    events, rejections = chunk.batch
    blank = {position for position in rejections if not lines[position].strip()}
    if not blank:
        return chunk
    kept = [position for position in range(len(lines)) if position not in blank]
    return Chunk(
        chunk.batch._replace(
            events=[events[old] for old in kept],
            rejections={new: rejections[old] for new, old in enumerate(kept) if old in rejections},
        ),
        chunk.files[: len(kept)],
        [chunk.lines[old] for old in kept],
        [chunk.answers[old] for old in kept],
        chunk.bytes_read,
    )


def _check_columns(entry: Entry, block: bytes, options: Options) -> None:
    """Catch a misspelt field at the start, and not by rejecting every line."""
    sample = io.BytesIO(block).readlines(-1 if options.named else 4096)
    records, _ = _decode_each(_RECORD.decode, sample, dict[str, Any])
    found = dict.fromkeys(key for record in records for key in record)
    for name in options.named if found else ():
        # The start of a pipe may be a single line, which proves nothing.
        if name not in found and all(lookup(record, name) is None for record in records):
            if not entry.is_pipe:
                raise entry.missing_column(name, found)
            logger.warning("%s", entry.missing_column(name, found))
    if found and not options.fields.names_content and not {"text", "email", "features"} & {*found}:
        logger.warning("%s", entry.missing_column("text", found, ": give --text-column"))
