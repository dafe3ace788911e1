"""Checked events from the values that Python callers pass."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import msgspec
import numpy as np

from stream_mdl.errors import Refused
from stream_mdl.events import DECODE_ERRORS, LABELS, MAX_NAME_BYTES, Event, normalise, rejection_for

Input: TypeAlias = str | Mapping[str, Any] | Event
Label: TypeAlias = bool | int | float | str

DEFAULT_DOMAIN = "default"
_FIELDS = ("domain", "text", "email", "features", "id")
_RARE_FIELDS = frozenset(_FIELDS[2:])


def event_of(x: Input) -> Event:
    """Only the domain, the id and the content are taken from `x`."""
    # The usual input needs no conversion.
    if type(x) is dict and (len(x) == 2 or _RARE_FIELDS.isdisjoint(x)):
        domain, text = x.get("domain"), x.get("text")
        if type(domain) is str and type(text) is str:
            try:
                if (text.isascii() or text.encode()) and 0 < len(domain.encode()) <= MAX_NAME_BYTES:
                    return Event(domain, text)
            except UnicodeError as error:
                raise Refused(rejection_for(error).detail) from None
    if isinstance(x, str):
        x = {"text": x}
    elif isinstance(x, Event):
        x = msgspec.structs.asdict(x)
    elif not isinstance(x, Mapping):
        raise Refused(f"an input must be a text or a mapping; got `{type(x).__name__}`")
    event = _converted({name: x[name] for name in _FIELDS if name in x})
    if event.domain is None:
        event.domain = DEFAULT_DOMAIN
    return require_valid(event)


def inputs_of(xs: Iterable[Input]) -> list[Input]:
    """Iterating over these would yield characters, keys or column names, as if they were texts."""
    if isinstance(xs, str | Mapping) or hasattr(xs, "columns"):
        raise Refused(f"give a list of texts or mappings, not a `{type(xs).__name__}`")
    return list(xs)


def domain_of(name: str | int) -> str:
    return str(require_valid(_converted({"domain": name, "forget": True})).domain)


def lesson_of(x: Input, label: Label, weight: float | None = None) -> Event:
    event = event_of(x)
    if type(label) in (bool, int) and weight is None and label in LABELS:
        event.label = LABELS[label]
        return event
    given = _converted({"label": label, "weight": weight})
    if given.label is None:
        raise Refused("the label must be given")
    event.label, event.weight = given.label, given.weight
    return require_valid(event)


def require_valid(event: Event) -> Event:
    try:
        normalise(event)
    except DECODE_ERRORS as error:
        raise Refused(rejection_for(error).detail) from None
    return event


def _converted(fields: dict[str, Any]) -> Event:
    """By way of the wire format, so that Python's values meet the same rules as records."""
    try:
        return _decode(_encode(fields))
    except (*DECODE_ERRORS, OverflowError) as error:
        raise Refused(rejection_for(error).detail) from None


def _unwrapped(value: object) -> object:
    if isinstance(value, np.generic):
        return value.item()
    raise Refused(f"an input cannot hold a `{type(value).__name__}`")


_encode = msgspec.msgpack.Encoder(enc_hook=_unwrapped).encode
_decode = msgspec.msgpack.Decoder(Event).decode
