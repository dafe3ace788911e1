"""The wire schema: events in, predictions and rejections out."""

from codecs import BOM_UTF8
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from operator import attrgetter
from typing import Annotated, Any, Literal, NamedTuple, get_args

import msgspec
from msgspec import Meta, Struct, field

MAX_RECORD_BYTES = 1 << 20
MAX_NAME_BYTES = 255
MAX_ID_CHARACTERS = 1000
MAX_FEATURES = 100_000
MAX_FEATURE_VALUE = 1e15
MAX_WEIGHT = 100.0

Reason = Literal[
    "empty",
    "too_large",
    "too_deep",
    "malformed",
    "invalid_field",
    "missing_domain",
    "unknown_label",
    "no_content",
    "unknown_id",
    "skipped",
]
REASONS: tuple[Reason, ...] = get_args(Reason)

# Integers stay within 64 bits so that every id can be echoed in MessagePack.
Integer = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]
Name = Integer | str
FeatureValue = Annotated[float, Meta(ge=-MAX_FEATURE_VALUE, le=MAX_FEATURE_VALUE)]


class Event(Struct, gc=False, omit_defaults=True):
    """One record of the input topic. docs/events.md describes the fields."""

    domain: Name | None = None
    text: str | None = None
    email: Any = None  # str or bytes; msgspec cannot express that union, so `check` does
    features: Annotated[dict[str, FeatureValue], Meta(max_length=MAX_FEATURES)] | None = None
    label: bool | int | float | str | None = None
    id: Name | None = None
    weight: Annotated[float, Meta(ge=0, le=MAX_WEIGHT)] | None = None
    forget: bool | None = None
    pause: bool | None = None
    pause_all: bool | None = None


class PlainEvent(Event, gc=False):
    """The usual event. Whatever decodes as one needs no `check`."""

    domain: Annotated[str, Meta(min_length=1, max_length=MAX_NAME_BYTES // 4)] = field()
    text: str = field()
    email: None = None
    label: Literal[1, -1] | None = None
    id: Integer | Annotated[str, Meta(max_length=MAX_ID_CHARACTERS)] | None = None


class Rejection(NamedTuple):
    """Why a record was not used. The detail never quotes message text."""

    reason: Reason
    detail: str


class BadRecord(Exception):
    """Raised with a `Rejection`'s fields while one record is turned into an event."""


class Batch(NamedTuple):
    """Checked events, one for each record. A rejected record's place holds an empty event.

    Every other event has a `str` domain and a label of 1, -1 or None.
    """

    events: list[Event]
    rejections: dict[int, Rejection]


LABELS: Mapping[object, int] = {
    **dict.fromkeys((1, "1", "+1", "true", "spam", "positive"), 1),
    **dict.fromkeys((-1, 0, "-1", "0", "false", "ham", "negative"), -1),
}


def sign_of(label: bool | int | float | str) -> int:
    """1 or -1 for any accepted spelling of a label."""
    sign = LABELS.get(label.strip().lower() if isinstance(label, str) else label)
    if sign is None:
        raise BadRecord(
            "unknown_label",
            "the label must be 1, true, spam or positive; or -1, 0, false, ham or negative",
        )
    return sign


def check(events: list[Event], rejections: dict[int, Rejection] | None = None) -> Batch:
    """Normalise typed events in place, and reject those that make no sense."""
    rejections = rejections or {}
    # The usual event needs no repair, and spotting that inline is much faster than a call.
    unusual = [
        position
        for position, e in enumerate(events)
        if not (
            type(e.domain) is str
            and 0 < len(e.domain) <= MAX_NAME_BYTES // 4
            and e.text is not None
            and e.email is None
            and (type(e.id) is not str or len(e.id) <= MAX_ID_CHARACTERS)
            and (e.label is None or (type(e.label) is int and (e.label == 1 or e.label == -1)))
        )
    ]
    for position in unusual:
        if position not in rejections:
            try:
                normalise(events[position])
            except BadRecord as bad:
                events[position], rejections[position] = Event(), Rejection(*bad.args)
    return Batch(events, rejections)


def normalise(event: Event) -> None:
    if event.pause_all is not None:
        # The order is for the whole model, and nothing else in its record is checked or used.
        event.domain = event.text = event.email = event.features = event.label = event.id = None
        event.forget = event.pause = None
        return
    if event.domain is None or event.domain == "":
        raise BadRecord("missing_domain", "the event names no domain, and its record has no key")
    event.domain = str(event.domain)
    if len(event.domain.encode()) > MAX_NAME_BYTES:
        raise BadRecord("too_large", f"the domain is longer than {MAX_NAME_BYTES} bytes")
    if isinstance(event.id, str) and len(event.id) > MAX_ID_CHARACTERS:
        raise BadRecord("too_large", f"the id is longer than {MAX_ID_CHARACTERS} characters")
    if event.label is not None:
        event.label = sign_of(event.label)
    if event.email is not None and not isinstance(event.email, str | bytes):
        raise BadRecord("invalid_field", "`email` must be a string or bytes")
    if not is_usable(event):
        raise BadRecord(
            "no_content", "the event has no `text`, `email` or `features`, nor `id` with `label`"
        )


def has_content(event: Event) -> bool:
    return event.text is not None or event.email is not None or event.features is not None


def is_usable(event: Event) -> bool:
    """It has content, or is a late label, or gives an order."""
    if has_content(event) or (event.id is not None and event.label is not None):
        return True
    return bool(event.forget) or event.pause is not None or event.pause_all is not None


def is_json(record: bytes) -> bool:
    """No MessagePack map starts with a byte below 0x80, or with a byte order mark."""
    return not 0x80 <= record[0] < BOM_UTF8[0]


DECODE_ERRORS = (BadRecord, msgspec.MsgspecError, RecursionError, UnicodeError)


def rejection_for(error: Exception) -> Rejection:
    """The rejection for one of `DECODE_ERRORS`."""
    if isinstance(error, BadRecord):
        return Rejection(*error.args)
    if isinstance(error, RecursionError):
        return Rejection("too_deep", "the record is nested too deeply")
    if isinstance(error, UnicodeError):
        return Rejection("malformed", "a string is not valid UTF-8")
    if isinstance(error, msgspec.ValidationError):
        return Rejection("invalid_field", str(error))
    if str(error).endswith("(byte 0)"):  # as Avro and Protobuf records are
        return Rejection("malformed", "it is neither JSON nor MessagePack")
    return Rejection("malformed", str(error))


class Decoder:
    """Turns MessagePack or JSON records into a batch.

    `convert` builds the event from a record whose fields have other names.
    """

    def __init__(
        self,
        convert: Callable[[dict[str, Any]], Event] | None = None,
        max_record_bytes: int = MAX_RECORD_BYTES,
    ) -> None:
        shape: Any = dict[str, Any] if convert else Event
        self._json = msgspec.json.Decoder(shape).decode
        self._msgpack = msgspec.msgpack.Decoder(shape).decode
        self._convert = convert
        self._max_record_bytes = max_record_bytes

    def decode(
        self, values: Sequence[bytes | None], keys: Sequence[bytes | None] | None = None
    ) -> Batch:
        if not self._convert and (usual := self._decode_usual(values)):
            return check(usual)
        events: list[Event] = []
        rejections: dict[int, Rejection] = {}
        for position, value in enumerate(values):
            try:
                if not value:
                    raise BadRecord("empty", "the record has no value")
                if len(value) > self._max_record_bytes:
                    raise BadRecord("too_large", f"over {self._max_record_bytes} bytes")
                if is_json(value):
                    event = self._json(value.removeprefix(BOM_UTF8))
                else:
                    event = self._msgpack(value)
                if self._convert:
                    event = self._convert(event)
                if event.domain is None and keys and (key := keys[position]):
                    event.domain = key.decode()
            except DECODE_ERRORS as error:
                event, rejections[position] = Event(), rejection_for(error)
            events.append(event)
        return check(events, rejections)

    def _decode_usual(self, values: Sequence[Any]) -> list[Event] | None:
        """Sound records in one encoding, each naming its domain, need no Python of their own."""
        if values and all(values) and max(map(len, values)) <= self._max_record_bytes:
            with suppress(*DECODE_ERRORS):
                events = list(map(self._json if is_json(values[0]) else self._msgpack, values))
                if all(map(attrgetter("domain"), events)):
                    return events
        return None
