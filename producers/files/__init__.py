"""Readers for the files that users have. docs/files.md describes the formats."""

import logging
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, groupby

from producers.chunks import Chunk, Row, chunked
from producers.files import blitzer, jsonl, messages, svmlight, tables
from producers.files.entry import Entry, Options
from producers.files.layout import Layout
from producers.files.walk import Walk, has_pipe, total_bytes
from stream_mdl.errors import Refused

__all__ = ["Options", "has_pipe", "read", "total_bytes"]

logger = logging.getLogger(__name__)

# JSON Lines is not among these: for speed, it makes whole chunks itself.
ROW_READERS: dict[str, Callable[[Entry, Options], Iterator[Row]]] = {
    "csv": tables.read,
    "mbox": messages.read_mbox,
    "eml": messages.read_message,
    "text": messages.read_text,
    "svmlight": svmlight.read,
    "blitzer": blitzer.read,
}


def read(paths: Sequence[str], options: Options) -> Iterator[Chunk]:
    walk, layout = Walk(), Layout(options)
    entries = chain.from_iterable(_entries(path, walk, layout, options) for path in paths)
    for is_json, run in groupby(entries, lambda entry: entry.format == "jsonl"):
        if is_json:
            for entry in run:
                yield from jsonl.read(entry, options, lambda: walk.bytes_read)
        else:
            rows = chain.from_iterable(ROW_READERS[entry.format](entry, options) for entry in run)
            yield from chunked(rows, lambda: walk.bytes_read)


def _entries(path: str, walk: Walk, layout: Layout, options: Options) -> Iterator[Entry]:
    labels: set[int | None] = set()
    skipped, example, unlabelled = 0, "", ""
    for file in walk.files(path):
        if entry := layout.entry(file):
            labels.add(entry.label)
            if entry.label is None and entry.format in ("eml", "mbox"):
                unlabelled = entry.name
            yield entry
        else:
            skipped, example = skipped + 1, file.name
    if not labels:
        raise Refused(
            f"{path} holds no file in a known format: put messages in folders named ham and "
            "spam, name your folders with --positive and --negative, or give --format"
        )
    if unlabelled and len(labels) > 1 and not options.only_content:
        logger.warning(
            "some mail, such as %s, has no label: name its folder with --positive or --negative "
            "(a Maildir's own messages are INBOX)",
            unlabelled,
        )
    if skipped:
        logger.warning("skipped %d file(s) in no known format, such as %s", skipped, example)
