"""The bounded tables, against plain dictionaries."""

import random
from collections import Counter

import numpy as np
import pytest

from stream_mdl import Model, Refused
from stream_mdl.events import Event
from stream_mdl.learning import own
from stream_mdl.learning.domains import partitions_of
from stream_mdl.transport.partitioner import partition_of
from tests.support.models import feed, small, stream


def held_bytes(model):
    usage = model.pipeline.parameters.usage()
    return usage.shared_bytes + usage.domain_bytes + usage.own_bytes + usage.waiting_bytes


def fresh_words(count, domain, seed=0):
    rng = random.Random(seed)
    return [
        {
            "domain": domain(number),
            "text": " ".join(f"w{rng.getrandbits(40)}" for _ in range(20)),
            "label": rng.choice((1, -1)),
            "id": number,
        }
        for number in range(count)
    ]


def test_every_domain_has_its_own_counts_as_the_table_grows():
    rng = random.Random(1)
    names = ["".join(rng.choices("aé語 \n\0", k=rng.randrange(1, 80))) for _ in range(3000)]
    events = [{"domain": rng.choice(names), "text": "x", "label": 1} for _ in range(10_000)]
    model = small()
    feed(model, events)
    expected = Counter(event["domain"] for event in events)
    assert {name: model.domain(name).labelled for name in expected} == expected
    assert model.pipeline.parameters.usage().domains == len(expected)

    table = model.pipeline.parameters.domains
    rows = np.flatnonzero(table.living)
    compiled = partitions_of(table.common[rows], table.arrays.names, 12).tolist()
    assert compiled == [partition_of(name.encode(), 12) for name in table.names(rows)]


def test_own_weights_lose_nothing_while_the_table_can_grow():
    events = fresh_words(3000, lambda number: f"d{number % 7}")
    together = Model(learner="separate", memory="128MiB")
    outcomes = feed(together, events + events)
    alone = Model(learner="separate", memory="128MiB")
    expected = feed(alone, events[::7] + events[::7])["probability"]
    usage = together.pipeline.parameters.usage()
    work = together.pipeline.prepare([Event(e["domain"], e["text"]) for e in events])
    spans = work.requests[["identity", "first", "end"]].tolist()
    features = {
        (domain, h) for domain, first, end in spans for h in work.hashes[first:end].tolist()
    }
    assert (usage.own_weights, usage.evicted_weights) == (len(features), 0)
    assert len(features) > 140_000
    mine = [event["domain"] == "d0" for event in events + events]
    assert outcomes["probability"][mine].tolist() == expected.tolist()


def entries_of(rows, tags):
    entries = np.zeros(len(tags), own.ENTRY)
    entries["key"] = np.uint64(rows) << np.uint64(32) | np.uint64(tags)
    entries["mean"], entries["gain"] = np.arange(len(tags)), 1
    return entries


@pytest.mark.parametrize("budget", [9_000_000, 16 << 20])
def test_own_weights_are_all_found_after_each_split_and_renumbering(budget):
    chance, table, rows = np.random.default_rng(0), own.OwnWeights(budget), np.arange(9, dtype="u4")
    tags = chance.choice(2**32, 65_000, replace=False)
    entries = entries_of(chance.integers(1, 9, len(tags)), tags)
    for part in np.array_split(entries, 30):
        table.absorb(part, rows, rows > 0)
    new_rows = np.array([0, 1, 0, 2, 3, 0, 4, 5, 6], "u4")
    table.renumber(new_rows)
    owners = new_rows[entries["key"] >> np.uint64(32)]
    kept = entries_of(owners, tags)[owners > 0]
    held = table.arrays.entries
    assert sorted(held[held["key"] > 0].tolist()) == sorted(kept.tolist())
    table.absorb(kept, rows, rows > 0)  # one that was not found would be added again
    assert (table.count, table.evicted) == (len(kept), 0)


def test_own_weights_that_all_aim_at_one_segment_do_not_wedge_the_table():
    table, rows = own.OwnWeights(16 << 20), np.arange(2, dtype="u4")
    table.absorb(entries_of(1, np.arange(6000) << 16), rows, rows > 0)
    assert table.evicted > 0
    assert table.count + table.evicted == 6000


@pytest.mark.parametrize("name_length", [8, 250])
def test_a_full_budget_drops_idle_domains_and_keeps_busy_and_paused_ones(name_length):
    def name(number):
        return "busy" if number % 10 == 0 else str(number).rjust(name_length, "x")

    model = small(memory="2MiB")
    feed(model, [{"domain": "idle", "text": "hi"}, {"domain": "hostile", "pause": True}])
    feed(model, fresh_words(20_000, name))
    usage = model.pipeline.parameters.usage()
    assert held_bytes(model) <= 2 << 20
    assert usage.evicted_weights > 0
    assert usage.evicted_domains + usage.domains == 18_000 + 3
    assert model.domain("idle") is None
    assert model.domain("hostile").paused
    assert model.domain("busy").labelled == 2000
    assert model.domain(name(19_999)).labelled == 1


def test_a_weight_in_use_outlives_a_flood_of_fresh_words():
    model = small(learner="separate", memory="1MiB")
    lessons = [{"domain": "a", "text": text, "label": text} for text in ("spam", "ham")] * 5
    for round_ in range(20):
        feed(model, lessons + fresh_words(100, lambda _: "flood", round_))
    assert model.pipeline.parameters.usage().evicted_weights > 40_000
    assert model.predict_proba_one({"domain": "a", "text": "spam"})[True] > 0.7


def test_a_domain_costs_at_most_256_bytes():
    model = small()
    feed(model, [{"domain": f"account-{number:07}", "text": ""} for number in range(1000)])
    assert model.pipeline.parameters.usage().domain_bytes <= 256 * 1000


@pytest.mark.parametrize("memory", ["64MiB", "256MiB"])
def test_a_model_opens_with_another_budget_and_answers_the_same(memory, tmp_path):
    model, events = Model(memory="128MiB", hash_bits=14), stream(2000)
    feed(model, events)
    model.save(tmp_path)
    loaded = Model.load(tmp_path, memory=memory)
    assert loaded.predict_proba_many(events) == model.predict_proba_many(events)


def test_a_model_opens_with_far_too_little_memory_by_dropping_the_idle(tmp_path):
    model = Model(memory="128MiB", hash_bits=10)
    feed(model, fresh_words(10_000, str))
    model.save(tmp_path)
    loaded = Model.load(tmp_path, memory="1MiB")
    feed(loaded, [{"domain": "new", "text": "hello"}])
    assert held_bytes(loaded) <= 1 << 20
    assert loaded.domain("0") is None
    assert loaded.domain("9999").labelled == 1


def test_a_shared_table_that_does_not_fit_is_refused_by_name():
    with pytest.raises(Refused, match="hash-bits = 24 needs memory of at least"):
        small(hash_bits=24)
