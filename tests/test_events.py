import contextlib
import itertools
import json
import random

import msgpack
import msgspec
import numpy as np
import pytest

from stream_mdl.events import Decoder, PlainEvent
from tests.support.bad_records import BAD_RECORDS, GOOD
from tests.support.models import small

ENCODERS = [msgpack.packb, lambda value: json.dumps(value).encode()]


@pytest.mark.parametrize(("record", "reason"), BAD_RECORDS.values(), ids=BAD_RECORDS.keys())
def test_a_bad_record_is_rejected_without_quoting_it(record, reason):
    batch = Decoder().decode([record, msgpack.packb(GOOD)])
    assert list(batch.rejections) == [0]
    assert batch.rejections[0].reason == reason
    assert "private" not in batch.rejections[0].detail
    assert batch.events[1].text == GOOD["text"]


@pytest.mark.parametrize("encode", ENCODERS)
def test_every_spelling_of_a_label(encode):
    spellings = {1: [1, 1.0, True, "spam", "Positive"], -1: [-1, 0, False, "HAM", "negative"]}
    for sign, labels in spellings.items():
        batch = Decoder().decode([encode({**GOOD, "label": label}) for label in labels])
        assert [(event.label, type(event.label)) for event in batch.events] == [(sign, int)] * 5


@pytest.mark.parametrize("encode", ENCODERS)
def test_the_domain_is_digits_for_an_integer_and_else_the_key(encode):
    records = [{"domain": 42, "text": ""}, {"text": "", "unknown": [{}]}, {"text": ""}]
    batch = Decoder().decode(list(map(encode, records)), [b"other", "ключ".encode(), b"\xff"])
    assert [event.domain for event in batch.events] == ["42", "ключ", None]
    assert list(batch.rejections) == [2]


def test_json_may_start_with_a_byte_order_mark():
    batch = Decoder().decode([json.dumps(GOOD).encode("utf-8-sig")])
    assert batch.events[0].text == GOOD["text"]


def test_no_mangled_record_raises_or_harms_the_model():
    rng = random.Random(0)
    values = [
        None,
        True,
        False,
        0,
        1,
        -1,
        2**63 - 1,
        2**64 - 1,
        0.5,
        "",
        "spam",
        "é" * 40,
        [],
        {"a": 2},
    ]
    names = [
        "domain",
        "text",
        "email",
        "features",
        "label",
        "id",
        "weight",
        "forget",
        "pause",
        "pause_all",
    ]
    whole = {**GOOD, "id": 5, "features": {"x": 0.5}, "email": "Subject: hi\n\nthere", "weight": 2}
    records = []
    for _ in range(20_000):
        changes = {name: rng.choice(values) for name in rng.sample(names, rng.randrange(3))}
        record = bytearray(rng.choice(ENCODERS)({**whole, **changes}))
        for _ in range(rng.randrange(3)):
            record[rng.randrange(len(record))] = rng.randrange(256)
        records.append(bytes(record))
    batch, pipeline = Decoder().decode(records), small().pipeline
    job = pipeline.learn(pipeline.prepare(batch.events))
    assert 2000 < len(batch.rejections) < 18_000
    assert pipeline.totals.rejected - pipeline.totals.unmatched == len(batch.rejections)
    assert np.isfinite(job.outcomes["probability"]).all()


def test_whatever_decodes_as_a_plain_event_is_left_alone_by_the_check():
    choices = {
        "domain": ["a", "", "\U0001f600" * 63, "\U0001f600" * 64, 7, None],
        "text": ["hi", "", None],
        "email": [None, "x", 5],
        "label": [1, -1, 0, True, 1.0, "spam", None],
        "id": [None, 7, "x" * 1000, "x" * 1001],
    }
    plain = 0
    for values in itertools.product(*choices.values()):
        line = msgspec.json.encode(dict(zip(choices, values, strict=True)))
        with contextlib.suppress(msgspec.ValidationError):
            fields = msgspec.structs.astuple(msgspec.json.decode(line, type=PlainEvent))
            (checked,), rejections = Decoder().decode([line])
            assert (repr(msgspec.structs.astuple(checked)), rejections) == (repr(fields), {})
            plain += 1
    assert plain == 2 * 2 * 3 * 3
