"""CSV and TSV, as spreadsheets and scripts write them."""

import csv
import io
import logging
import re
from collections.abc import Iterator
from itertools import chain, islice, pairwise
from typing import NamedTuple

from producers.chunks import Row
from producers.files.entry import Entry, Options
from producers.files.numbers import Numbers
from stream_mdl.errors import Refused
from stream_mdl.events import MAX_RECORD_BYTES, BadRecord

logger = logging.getLogger(__name__)

DELIMITERS = "\t,;|"
MAX_LINES_ABOVE_HEADER = 30

_SUMS = re.compile(r"\s*(grand |sub-?)?(totals?|sum):?[-+\d\s.,%]*", re.I)
_UNDECODED = re.compile("[\udc80-\udcff]")


class Header(NamedTuple):
    line: int  # 0 if there is none, and the columns go by number
    delimiter: str
    names: list[str]


def read(entry: Entry, options: Options) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_RECORD_BYTES))
    lines = _lines(entry, options.encoding)
    top = list(islice(lines, MAX_LINES_ABOVE_HEADER))
    if not any(map(str.strip, top)):
        return
    header = _find_header(entry, top, options)
    columns = _columns(entry, header, options)
    fields = options.fields
    numeric = [*fields.features, fields.weight or "weight", fields.label or "label"]
    numbers = Numbers([name for name in numeric if name in columns])
    texts = [columns[name] for name in fields.text or ("text",) if name in columns]
    records = _filled(_records(chain(top[header.line :], lines), header), header)
    for (number, cells, content), (following, _, _) in pairwise(chain(records, [(0, None, "")])):
        # Further up, "Total" may be the whole text of a review, or the name of an account.
        if cells and _SUMS.fullmatch(content) and (not following or _lacks(cells, texts)):
            logger.info("%s, line %d: passed over a row of totals", entry.name, number)
            continue
        try:
            if cells is None:
                raise BadRecord("malformed", "a quotation mark is unpaired, or the row is too long")
            if not content.isascii() and _UNDECODED.search(content):
                raise BadRecord("malformed", wrong_encoding(options.encoding))
            record = _record(cells, header, columns)
            numbers.make_plain(record)
        except BadRecord as error:
            yield entry.rejected(number, error)
            continue
        record.setdefault("domain", entry.domain)
        yield entry.mapped_row(number, record, options, fields)


def _filled(
    records: Iterator[tuple[int, list[str] | None]], header: Header
) -> Iterator[tuple[int, list[str] | None, str]]:
    """Less empty rows and repeated headers, and with each row's cells joined."""
    for number, cells in records:
        content = "".join(cells or ())
        if cells is None or (content.strip() and cells != header.names):
            yield number, cells, content


def _lacks(cells: list[str], texts: list[int]) -> bool:
    return bool(texts) and not any(cells[at].strip() for at in texts if at < len(cells))


def wrong_encoding(codec: str) -> str:
    name = codec.removesuffix("-sig")
    return f"the text is not {name}: give --encoding, such as cp1252 or utf-16"


def _lines(entry: Entry, encoding: str) -> Iterator[str]:
    text = io.TextIOWrapper(entry.stream, encoding, "surrogateescape", newline="")
    try:
        while line := text.readline(MAX_RECORD_BYTES + 1):
            rest = line
            while len(rest) > MAX_RECORD_BYTES and rest[-1] not in "\r\n":
                rest = text.readline(MAX_RECORD_BYTES + 1)
            yield line
    except UnicodeError as error:
        raise Refused(f"{entry.name} is not {encoding}: check --encoding") from error


def _key(name: str) -> str:
    return " ".join(name.split()).casefold()


def _split(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])


def _find_header(entry: Entry, top: list[str], options: Options) -> Header:
    """The first line that, split in one of the usual ways, has the columns that are needed."""
    candidates = [
        header
        for number, line in enumerate(top, 1)
        for header in sorted(
            (Header(number, delimiter, _split(line, delimiter)) for delimiter in DELIMITERS),
            key=lambda header: -len(header.names),
        )
    ]
    if options.fields.names_content and all(name.isdecimal() for name in options.named):
        widest = max(DELIMITERS, key=lambda d: sum(d in line for line in top))
        width = next(len(_split(line, widest)) for line in top if line.strip())
        return Header(0, widest, [str(number + 1) for number in range(width)])

    def missing(header: Header) -> list[str]:
        keys = set(map(_key, header.names))
        has_content = options.fields.names_content or keys & {"text", "email"}
        return [n for n in options.named if _key(n) not in keys] + ([] if has_content else ["text"])

    filled = [header for header in candidates if any(header.names)]
    best = min(filled or candidates, key=lambda h: (len(missing(h)), sum(map(bool, h.names)) < 2))
    if absent := missing(best):
        if "\0" in top[0] or _UNDECODED.search(top[best.line - 1]):
            raise Refused(f"{entry.name}: {wrong_encoding(options.encoding)}")
        advice = ": give --text-column, or --format" if absent[0] not in options.named else ""
        raise entry.missing_column(absent[0], best.names, advice)
    return best


def _columns(entry: Entry, header: Header, options: Options) -> dict[str, int]:
    """The position of each column that is read, under the name that the field map uses."""
    keys = [_key(name) for name in header.names]
    fields = options.fields
    usual = [part for part in ("domain", "label", "id", "weight") if getattr(fields, part) is None]
    if not fields.names_content:
        usual.append("text" if "text" in keys else "email")  # beside a text, it is an address
    elif "weight" in usual and "weight" in keys:  # in a table of their own, often a product's
        usual.remove("weight")
        logger.info("%s: the column 'weight' is read only with --weight-column", entry.name)
    columns = {}
    for name in (*options.named, *usual):
        if keys.count(_key(name)) > 1:
            raise Refused(f"{entry.name} has several columns named {name!r}")
        if _key(name) in keys:
            columns[name] = keys.index(_key(name))
        elif name not in usual:
            raise entry.missing_column(name, header.names)
        elif name == "label":
            advice = ": without --label-column, nothing is learned"
            logger.warning("%s", entry.missing_column(name, header.names, advice))
    return columns


def _record(cells: list[str], header: Header, columns: dict[str, int]) -> dict[str, str]:
    width = len(header.names)
    if len(cells) != width and (any(cells[width:]) or len(cells) <= max(columns.values())):
        raise BadRecord("malformed", f"the row has {len(cells)} cells, and the header {width}")
    return {name: cells[position].strip() for name, position in columns.items()}


def _records(lines: Iterator[str], header: Header) -> Iterator[tuple[int, list[str] | None]]:
    """Each row's first line number and cells. An unpaired quotation mark spoils only its line."""
    taken: list[str] = []
    number = header.line + 1

    def feed(first: list[str]) -> Iterator[str]:
        size = 0
        for line in chain(first, lines):
            size = size + len(line) if taken else len(line)
            taken.append(line)
            if size > MAX_RECORD_BYTES:
                raise csv.Error
            yield line

    again: list[str] = []
    while True:
        try:
            for cells in _strict_reader(feed(again), header.delimiter):
                yield number, cells
                number += len(taken)
                taken.clear()
            return
        except csv.Error:
            # The last line that was taken may well be the start of a good row.
            again = [taken.pop()] if len(taken) > 1 else []
            for line in taken:
                yield number, _cells_of_one_line(line, header.delimiter)
                number += 1
            taken.clear()


def _strict_reader(lines: Iterator[str], delimiter: str) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=True)


def _cells_of_one_line(line: str, delimiter: str) -> list[str] | None:
    if len(line) > MAX_RECORD_BYTES:
        return None
    try:
        return next(_strict_reader(iter([line]), delimiter))
    except csv.Error:
        # Scripts write TSV with no quoting at all, and there a quotation mark is just text.
        return line.rstrip("\r\n").split("\t") if delimiter == "\t" else None
