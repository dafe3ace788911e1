"""Turns checked events into arrays, a batch at a time."""

from collections.abc import Sequence

import msgspec
import numpy as np

from stream_mdl.compiled import Array, Record, inline, kernel, signed
from stream_mdl.events import Event
from stream_mdl.features.bag import BAG_ROOM, SEEN_WORDS, Bag, Filled, close, empty, open_bag
from stream_mdl.features.characters import BLOCK, fold, needs_folding
from stream_mdl.features.maps import add_map, skip_map
from stream_mdl.features.text import add_text
from stream_mdl.features.tokens import Tokens, blank_tokens
from stream_mdl.features.unpack import is_string, read_count, read_integer, read_number, read_string
from stream_mdl.hashing import EMPTY_HASH, U64, absorb, hash_bytes, join
from stream_mdl.work import MAX_EVENT_FEATURES, ORIGIN, OVERRUN, REQUEST, TEXT_SECTION, Kind, Work

# A field is told by its first letter and its length.
_DOMAIN, _TEXT, _EMAIL, _FEATURES, _LABEL, _ID, _WEIGHT, _FORGET, _PAUSE, _PAUSE_ALL = (
    ord(name[0]) << 8 | len(name) for name in Event.__struct_fields__
)
_FEATURES_PER_BYTE = 3  # more than any text or map yields
_ZERO, _MINUS = b"0-"
_PADDING = bytes(2 * BLOCK)
_encoder = msgspec.msgpack.Encoder()


def extract(events: Sequence[Event], *, counts: bool = False, origins: bool = False) -> Work:
    """With `counts`, a feature's value is how often it occurs; otherwise it is 1."""
    work = blank_work(len(events), pack(events), counts=counts, origins=origins)
    read_events(work, *blank_scratch(work), True)
    return work


def pack(events: Sequence[Event]) -> bytearray:
    """Most events need no Python of their own, so they are packed first and sorted out after."""
    packed = pack_as_they_are(events)
    unready = np.empty((len(events), 3), np.int64)
    count = _find_unready(np.frombuffer(packed, np.uint8), np.zeros(1, REQUEST), unready)
    if not count:
        return packed
    pieces: list[bytes | memoryview] = []
    whole, position = memoryview(packed), 0
    for number, start, end in unready[:count].tolist():
        pieces += whole[position:start], _encoder.encode(_folded(events[number]))
        position = end
    return bytearray().join([*pieces, whole[position:]])


def pack_as_they_are(events: Sequence[Event]) -> bytearray:
    _encoder.encode_into((events, _PADDING), packed := bytearray())
    return packed


def blank_work(events: int, packed: bytearray, *, counts: bool, origins: bool = False) -> Work:
    features = min(events * MAX_EVENT_FEATURES, len(packed) * _FEATURES_PER_BYTE)
    room = features + BAG_ROOM + OVERRUN
    return Work(
        np.zeros(events, REQUEST),
        np.frombuffer(packed, np.uint8),
        np.empty(room, np.uint32),
        np.empty(room * counts, np.float32),
        np.empty(room * origins, ORIGIN),
    )


def blank_scratch(work: Work) -> tuple[Array, Tokens]:
    return np.zeros(SEEN_WORDS, np.uint64), blank_tokens(work.packed)


def _folded(event: Event) -> Event:
    parts = None
    if event.email is not None:
        from stream_mdl.features.mail import sections  # slow to import, and only mail needs it

        parts = [(section, fold(text)) for section, text in sections(event.email)]
    return msgspec.structs.replace(event, text=event.text and fold(event.text), email=parts)


@inline
def _events_in(packed: Array) -> tuple[int, int]:
    return read_count(packed, read_count(packed, 0)[1])


@inline
def _is_unready(packed: Array, text_at: int, mail_at: int) -> bool:
    """Whether Python has mail to parse, or text to fold."""
    return mail_at > 0 or (text_at > 0 and needs_folding(packed, *read_string(packed, text_at)))


@kernel
def _find_unready(packed: Array, unused_request: Array, unready: Array) -> int:
    """Note the number, start and end of each unready event."""
    (events, start), count = _events_in(packed), 0
    for number in range(events):
        end, _, text_at, mail_at = _read_fields(packed, start, unused_request[0])
        if _is_unready(packed, text_at, mail_at):
            unready[count, 0], unready[count, 1], unready[count, 2] = number, start, end
            count += 1
        start = end
    return count


@kernel
def read_events(work: Work, seen: Array, tokens: Tokens, is_ready: bool) -> bool:
    """Fill blank work, with scratch that may be used again.

    What `pack` gave is ready. Otherwise it stops at an event that needs `pack`, and returns false.
    """
    position, end = _events_in(work.packed)[1], 0
    for request in work.requests:
        position, map_at, text_at, mail_at = _read_fields(work.packed, position, request)
        if not is_ready and _is_unready(work.packed, text_at, mail_at):
            return False
        request.first = end
        if request.kind == Kind.CONTENT:
            bag = open_bag(work, seen, end)
            at = add_map(bag, empty(bag), map_at) if map_at else empty(bag)
            end = close(bag, _add_texts(bag, at, tokens, text_at, mail_at))
        request.end = end
    return True


@inline
def _add_texts(bag: Bag, at: Filled, tokens: Tokens, text_at: int, mail_at: int) -> Filled:
    packed = bag.work.packed
    sections, position = read_count(packed, mail_at) if mail_at else (0, 0)
    for number in range(0 if text_at else 1, sections + 1):
        if number == 0:
            section, span = TEXT_SECTION, read_string(packed, text_at)
        else:
            section, span = _read_section(packed, position)
            position = span[1]
        at = add_text(bag, at, tokens, span, section)
    return at


@inline
def _read_section(packed: Array, position: int) -> tuple[int, tuple[int, int]]:
    section, position = read_integer(packed, read_count(packed, position)[1])
    return section, read_string(packed, position)


@inline
def _skip_mail(packed: Array, position: int) -> int:
    if is_string(packed, position):
        return read_string(packed, position)[1]
    sections, position = read_count(packed, position)
    for _ in range(sections):
        position = _read_section(packed, position)[1][1]
    return position


@inline
def _read_fields(packed: Array, position: int, request: Record) -> tuple[int, int, int, int]:
    """Fill in the request. Return where the event ends, and where its three contents start."""
    request.weight, request.known_group = 1.0, -1
    map_at = text_at = mail_at = 0
    control = Kind.REJECTED
    fields, position = read_count(packed, position)
    for _ in range(fields):
        start, position = read_string(packed, position)
        field = signed(packed[start]) << 8 | position - start
        if field == _DOMAIN:
            start, position = read_string(packed, position)
            request.name_start, request.name_length = start, position - start
            request.identity = hash_bytes(packed, start, position)
        elif field == _TEXT:
            text_at, position = position, read_string(packed, position)[1]
        elif field == _FEATURES:
            map_at, position = position, skip_map(packed, position)
        elif field == _EMAIL:
            mail_at, position = position, _skip_mail(packed, position)
        elif field == _ID:
            name, position = _hash_id(packed, position)
            request.key = max(join(request.identity, name), U64(1))
        else:
            value, position = read_number(packed, position)
            if field == _LABEL:
                request.label = value
            elif field == _WEIGHT:
                request.weight = value
            elif field == _FORGET:
                control = Kind.FORGET if value else control
            elif control == Kind.REJECTED:
                control = Kind.PAUSE if field == _PAUSE else Kind.PAUSE_ALL
                request.label = 1 if value else -1
    if control != Kind.REJECTED:
        request.kind = control.value
    elif map_at or text_at or mail_at:
        request.kind = Kind.CONTENT.value
    elif request.key:
        request.kind = Kind.LATE_LABEL.value
    return position, map_at, text_at, mail_at


@inline
def _hash_id(packed: Array, position: int) -> tuple[U64, int]:
    """A hash from the last byte to the first, so that 42 and "42" easily come out the same."""
    state = EMPTY_HASH
    if is_string(packed, position):
        start, end = read_string(packed, position)
        for at in range(end - 1, start - 1, -1):
            state = absorb(state, packed[at])
        return state, end
    number, end = read_integer(packed, position)
    digits = U64(-number if number < 0 else number)
    while True:
        state = absorb(state, _ZERO + signed(digits % U64(10)))
        digits //= U64(10)
        if not digits:
            return absorb(state, _MINUS) if number < 0 else state, end
