"""Events from records that have a user's own field names and label values."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import msgspec

from stream_mdl.errors import Refused
from stream_mdl.events import LABELS, MAX_NAME_BYTES, BadRecord, Event, is_usable

UNKNOWN_LABEL = (
    "the label is not a known one: list yours with --positive and --negative, "
    "or for star ratings give --rating-boundary"
)
_CONTROLS = ("forget", "pause", "pause_all")


@dataclass(frozen=True)
class FieldMap:
    """Where a record keeps each part of an event. A dot reaches into a nested map or list.

    A part that is not named is found under its usual key, and one named "" is not read.
    Naming any of `text`, `email` and `features` turns the others of the three off.

    >>> fields = FieldMap(domain="user.id", text=("title", "body"), label="stars", boundary=3)
    >>> event = fields.convert({"user": {"id": "a"}, "title": "Good", "body": "Buy", "stars": 5})
    >>> event.domain, event.text.split(), event.label
    ('a', ['Good', 'Buy'], 1)
    """

    domain: str | None = None
    text: tuple[str, ...] = ()
    email: str | None = None
    features: tuple[str, ...] = ()
    label: str | None = None
    id: str | None = None
    weight: str | None = None
    positive: tuple[str, ...] = ()
    negative: tuple[str, ...] = ()
    boundary: float | None = None

    def __post_init__(self) -> None:
        if self.boundary is not None and (self.positive or self.negative):
            raise Refused("give either --rating-boundary or --positive and --negative, not both")
        if self.boundary is not None and not math.isfinite(self.boundary):
            raise Refused("--rating-boundary must be a finite number")
        if both := _spellings(self.positive) & _spellings(self.negative):
            raise Refused(f"the label {min(map(str, both))!r} is both --positive and --negative")

    @property
    def named(self) -> list[str]:
        """The fields that the user asked for by name."""
        names = (self.domain, *self.text, self.email, *self.features, self.label)
        return [name for name in (*names, self.id, self.weight) if name]

    @property
    def names_content(self) -> bool:
        return bool(self.text or self.email or self.features)

    def convert(self, record: dict[str, Any]) -> Event:
        """The record's event, still to be passed through `events.check`."""
        parts = {
            part: lookup(record, name) if "." in name else record.get(name)
            for part, name in self._single_fields
        }
        if self.text:
            parts["text"] = self._joined_text(record)
        if self.features:
            parts["features"] = self._merged_features(record)
        parts["label"] = self.sign(parts.get("label"))
        for optional in ("id", "weight", "features"):
            if parts.get(optional) == "":
                parts[optional] = None
        for control in _CONTROLS:
            if type(record.get(control)) is bool:
                parts[control] = record[control]
                if parts.get("domain") is None:  # our own commands know only the usual key
                    parts["domain"] = record.get("domain")
        event = msgspec.convert(parts, Event, strict=False)
        if self.names_content and not is_usable(event):
            names = " or ".join(f"`{n}`" for n in (*self.text, self.email, *self.features) if n)
            raise BadRecord("no_content", f"the record has no {names}, and is no late label")
        return event

    def sign(self, label: object) -> int | None:
        """1 or -1; None for no label, and for a rating that is exactly on the boundary."""
        if label is None or (spelling := _label_spelling(str(label)[:MAX_NAME_BYTES])) == "":
            return None
        if self.boundary is not None:
            if not isinstance(spelling, float):
                raise BadRecord("unknown_label", "the rating is not a number")
            return (spelling > self.boundary) - (spelling < self.boundary) or None
        if spelling not in self._signs:
            raise BadRecord("unknown_label", UNKNOWN_LABEL)
        return self._signs[spelling]

    def given_sign(self, label: str) -> int | None:
        """Like `sign`, but only for the values in `positive` and `negative`."""
        return self._given_signs.get(_spelling(label))

    @cached_property
    def _given_signs(self) -> dict[str | float, int]:
        sides = {1: self.positive, -1: self.negative}
        return {label: sign for sign in sides for label in _spellings(sides[sign])}

    @cached_property
    def _signs(self) -> Mapping[str | float, int]:
        """A side for which the user gave no values keeps its usual spellings."""
        sides = {1: self.positive, -1: self.negative}
        usual = {_spelling(label): sign for label, sign in LABELS.items() if not sides[sign]}
        return usual | self._given_signs

    @cached_property
    def _single_fields(self) -> list[tuple[str, str]]:
        names = {"domain": self.domain, "label": self.label, "id": self.id, "weight": self.weight}
        if self.email:
            names["email"] = self.email
        if not self.names_content:
            names |= dict.fromkeys(("text", "email", "features"))
        return [(part, name or part) for part, name in names.items() if name != ""]

    def _joined_text(self, record: dict[str, Any]) -> str | None:
        texts = [text for name in self.text if (text := lookup(record, name)) is not None]
        if len(texts) == 1 and type(texts[0]) is str:
            return texts[0]
        if not all(isinstance(text, str | int | float) for text in texts):
            raise BadRecord("invalid_field", "a text field holds neither text nor a number")
        return "\n".join(map(str, texts)) if texts else None

    def _merged_features(self, record: dict[str, Any]) -> dict[str, Any] | None:
        features: dict[str, Any] = {}
        values = {name: v for name in self.features if (v := lookup(record, name)) is not None}
        for name, value in values.items():
            if isinstance(value, dict):
                features |= value
            elif value != "":
                features[name] = number = _spelling(value)
                if isinstance(number, str):
                    raise BadRecord("invalid_field", f"`{name}` is not a number")
        return features if values else None


def lookup(record: dict[str, Any], name: str) -> Any:
    """The value under a key, or at a dotted path; None where there is none."""
    if "." not in name or name in record:
        return record.get(name)
    value: Any = record
    for step in name.split("."):
        if isinstance(value, dict):
            value = value.get(step)
        elif isinstance(value, list) and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        else:
            return None
    return value


def _spelling(value: object) -> str | float:
    """One form for all ways to write a value: `1`, `1.0` and `"+1"`; `"Spam "` and `"SPAM"`."""
    text = str(value).strip().casefold()
    try:
        number = float(text)
    except ValueError:
        return text
    return number if math.isfinite(number) else text


_label_spelling = lru_cache(maxsize=256)(_spelling)  # a stream has few


def _spellings(values: Iterable[str]) -> set[str | float]:
    """Each value may also be a list with commas."""
    return {_spelling(part) for value in values for part in (value, *value.split(","))}
