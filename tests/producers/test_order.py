import json
import random

import pytest

from tests.producers.reading import events, write, write_lines


@pytest.fixture
def corpus(tmp_path):
    """Sorted by domain and then by label. Each text is the event's number."""
    labels = [(d, label) for d, n in (("a", 3000), ("b", 300)) for label in [1] * n + [-1] * n]
    records = [{"domain": d, "label": y, "text": str(n)} for n, (d, y) in enumerate(labels)]
    return write_lines(tmp_path / "a.jsonl", records)


def numbers(read):
    return [int(event.text) for event in read]


def test_a_shuffle_keeps_every_event_and_depends_only_on_the_seed(corpus):
    first, again, other = (numbers(events(corpus, shuffle=True, seed=seed)) for seed in (1, 1, 2))
    assert first == again != other
    assert sorted(first) == list(range(6600))
    assert 3000 < sum(first[:1000]) / 1000 < 3600


def test_interleaving_spreads_each_domain_over_the_stream_in_its_own_order(corpus):
    read = events(corpus, interleave=True)
    assert numbers(event for event in read if event.domain == "a") == list(range(6000))
    assert numbers(event for event in read if event.domain == "b") == list(range(6000, 6600))
    assert 95 <= sum(event.domain == "b" for event in read[:1100]) <= 105


def test_files_sorted_by_label_are_shuffled_unless_that_is_turned_off(corpus, caplog):
    assert events(corpus, seed=1) == events(corpus, seed=1, shuffle=True)
    assert numbers(events(corpus, shuffle=False)) == list(range(6600))
    assert "add --shuffle" not in caplog.text


@pytest.mark.parametrize("first", [16_380, 30_000])
def test_sorting_is_mended_when_the_second_label_comes_late(tmp_path, first):
    lines = (f"{n},{n < first}\n" for n in range(40_000))
    read = events(write(tmp_path / "a.csv", "text,label\n" + "".join(lines)))
    assert sorted(numbers(read)) == list(range(40_000))
    assert {event.label for event in read[:100]} == {1, -1}


def test_a_stream_that_only_starts_with_one_label_keeps_its_order(tmp_path):
    rng = random.Random(0)
    lines = (f"{n},{n > 17_000 and rng.random() < 0.1}\n" for n in range(60_000))
    path = write(tmp_path / "a.csv", "text,label\n" + "".join(lines))
    assert numbers(events(path)) == list(range(60_000))


@pytest.mark.parametrize("case", ["interleaved", "piped", "late label", "order"])
def test_a_sorted_stream_that_must_keep_its_order_is_pointed_out_once(
    corpus, caplog, monkeypatch, case
):
    last = {"late label": {"id": 1, "label": 1}, "order": {"forget": True}}.get(case, {"text": "0"})
    write(corpus, corpus.read_text() + json.dumps({"domain": "b", **last}))
    with corpus.open() as stdin:
        monkeypatch.setattr("sys.stdin", stdin)
        read = events("-" if case == "piped" else corpus, interleave=case == "interleaved")
    assert numbers(event for event in read if event.domain == "a") == list(range(6000))
    assert caplog.text.count("add --shuffle") == 1


@pytest.mark.parametrize("share", [0, 0.02, 0.5])
@pytest.mark.parametrize("size", [4, 30, 3000])
def test_random_order_is_not_called_sorted(tmp_path, caplog, share, size):
    rng = random.Random(0)
    records = [{"domain": n % 7, "text": "", "label": rng.random() < share} for n in range(size)]
    read = events(write_lines(tmp_path / "a.jsonl", records))
    assert [int(event.domain) for event in read] == [n % 7 for n in range(size)]
    assert "sorted" not in caplog.text


def test_a_delayed_label_follows_its_event_with_its_weight(tmp_path):
    records = [
        {"text": "a", "label": 1, "id": "own", "weight": 2},
        {"text": "b"},
        {"text": "c", "label": 0},
        {"text": "d"},
    ]
    read = events(write_lines(tmp_path / "a.jsonl", records), label_delay=2)
    made_up = read[2].id
    assert made_up is not None
    assert [(e.text, e.id, e.label, e.weight) for e in read] == [
        ("a", "own", None, None),
        ("b", None, None, None),
        ("c", made_up, None, None),
        (None, "own", 1, 2),
        ("d", None, None, None),
        (None, made_up, -1, None),
    ]


def test_withholding_drops_a_share_of_the_labels_and_no_event(corpus):
    read = events(corpus, withhold_labels=0.75, shuffle=True)
    assert len(read) == 6600
    assert 1500 < sum(event.label is not None for event in read) < 1800
