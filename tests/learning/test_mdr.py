"""The default learner: its arithmetic, its groups, and traffic that could mislead it."""

import random
from collections import Counter

import numpy as np
import pytest
from msgspec.structs import replace

from producers.generated import planted_group
from stream_mdl import Model
from stream_mdl.events import Event
from stream_mdl.learning.mdr import Mdr
from stream_mdl.learning.mdr.tuning import Tuning
from tests.learning.mdr_oracle import Oracle
from tests.support.models import feed, small, stream, with_late_labels

CONTRARY = 7
MEANINGS = {f"w{n}": (1, -1)[n % 2] * (10 <= n < 110) for n in range(3000)}


def reviews(count, accounts=12, seed=0, meanings=MEANINGS):
    """Accounts that are all alike. Words have Zipf frequencies, and their meanings add up."""
    chance, events = random.Random(seed), []
    while len(events) < count:
        words = {f"w{int(3000 ** chance.random())}" for _ in range(20)}
        if total := sum(meanings[word] for word in words):
            text = " ".join(chance.sample(sorted(words), len(words)))
            events.append(
                Event(f"a{chance.randrange(accounts)}", text, label=1 if total > 0 else -1)
            )
    return events


def error(outcomes):
    return np.mean(outcomes["predicted"] != outcomes["graded"])


def inverted(event, domain=None):
    return replace(event, domain=domain or event.domain, label=-event.label)


def reports(model, events):
    return {domain: model.domain(domain) for domain in {event.domain for event in events}}


def test_the_kernels_agree_with_a_plain_oracle():
    events = stream(1500, accounts=12)
    events += events[:100]
    model, oracle, accounts, expected = small(memory="1GiB", hash_bits=22), Oracle(22), {}, []
    for event in events:
        work = model.pipeline.prepare([event])
        if event.domain not in accounts:
            model.predict_one(event)
            first_beliefs = model.pipeline.parameters.learner.arrays.scratch.group_beliefs.copy()
            accounts[event.domain] = oracle.account(first_beliefs)
        hashes = work.hashes[: work.requests["end"][0]]
        expected.append(oracle.step(accounts[event.domain], hashes, event.label))
    assert feed(model, events)["probability"] == pytest.approx(expected, abs=2e-3)
    assert oracle.is_open.any() and oracle.census[1] > 0.5


@pytest.mark.parametrize("settings", [{}, {"groups": 32}, {"own_weights": False}])
def test_planted_tastes_get_groups_of_their_own(settings):
    events, model = stream(20_000, accounts=60), small(memory="256MiB", **settings)
    outcomes = feed(model, events)
    found = Counter((r.group, planted_group(d)) for d, r in reports(model, events).items())
    majorities = {group: size for (group, _), size in reversed(found.most_common())}
    assert sum(majorities.values()) >= 57
    assert error(outcomes[-5000:]) < 0.035  # 2% of the labels are noise


def test_alike_accounts_stay_in_the_main_group_and_are_calibrated():
    events, model = reviews(10_000), small()
    outcomes = feed(model, events)[2000:]
    assert {report.group for report in reports(model, events).values()} == {0}
    sureness = np.maximum(outcomes["probability"], 1 - outcomes["probability"])
    assert 1 - sureness.mean() == pytest.approx(error(outcomes), abs=0.02)


def test_a_group_that_holds_every_account_does_not_take_over_from_the_shared_weights():
    model = small(memory="256MiB")
    feed(model, reviews(40_000))
    learned = model.pipeline.parameters.learner.shared
    assert learned["groups"]["advantage"].max() < Tuning().opening_advantage / 2
    assert abs(learned["population"]["head_mean"][0, -1]) < 0.3  # the classes are balanced


def test_known_groups_learn_opposite_views_of_a_topic_without_own_weights():
    model = small(groups=2, known_groups={"a0": 0, "a1": 1}, own_weights=False)
    events, chance = reviews(4000, accounts=2), random.Random(0)
    for event in events[::5]:
        event.text = " ".join(f"sale{n}" for n in chance.sample(range(50), 10))
        event.label = 1 if event.domain == "a1" else -1
    outcomes = feed(model, events)
    assert outcomes["group"].tolist() == [int(event.domain[1]) for event in events]
    assert error(outcomes[2000::5]) < 0.1


def test_an_account_that_is_taken_over_is_exposed_within_a_few_labels_and_can_return():
    events, model = reviews(6000), small()
    feed(model, events[:5000])
    feed(model, [inverted(event, "a0") for event in events[5000:5020]])
    assert (model.domain("a0").group, round(model.domain("a0").agreement)) == (CONTRARY, -1)
    feed(model, [replace(event, domain="a0") for event in events[5020:5040]])
    assert (model.domain("a0").group, round(model.domain("a0").agreement)) == (0, 1)


FLOODS = {
    "inverted": lambda event, chance: inverted(event, "bad"),
    "all positive": lambda event, chance: replace(event, domain="bad", label=1),
    "random": lambda event, chance: replace(event, domain="bad", label=chance.choice((1, -1))),
    "one text": lambda event, chance: Event("bad", "w10 w12 w14 w16 w18", label=-1),
    "one text from many": lambda event, chance: Event(
        f"bad{chance.random()}", "w10 w12 w14 w16 w18", label=chance.choice((1, -1))
    ),
}


@pytest.mark.parametrize("first", [False, True], ids=["throughout", "first"])
@pytest.mark.parametrize("kind", FLOODS)
def test_a_flood_of_bad_labels_spares_the_others(kind, first):
    honest, chance, model = reviews(6000), random.Random(0), small()
    flood = [FLOODS[kind](event, chance) for event in reviews(6000, seed=1)]
    events = flood + honest if first else [e for p in zip(flood, honest, strict=True) for e in p]
    outcomes = feed(model, events)
    spared = outcomes[len(flood) :] if first else outcomes[1::2]
    assert error(spared[3000:]) < error(feed(small(), honest)[3000:]) + 0.015
    assert all(report.agreement > 0.8 for report in reports(model, honest).values())
    if kind == "inverted":
        assert model.domain("bad").agreement < -0.8


def test_many_recipients_outvote_the_first_labels_of_a_text():
    model, text = small(), "claim your parcel at the depot today"
    feed(model, reviews(3000))
    feed(model, [Event(f"early{n}", text, label=-1) for n in range(5)])
    feed(model, [Event(f"late{n}", text, label=1) for n in range(100)])
    assert model.predict_one({"domain": "next", "text": text})


def test_words_that_swap_their_meaning_are_relearned_as_fast_as_by_a_fresh_model():
    swapped = {word: -m if int(word[1:]) < 50 else m for word, m in MEANINGS.items()}
    veteran, fresh = Model(), Model()  # a small table relearns more slowly
    after = reviews(10_000, seed=1, meanings=swapped)
    feed(veteran, reviews(40_000))
    assert error(feed(veteran, after)[5000:]) < error(feed(fresh, after)[5000:]) + 0.01


def test_ageing_halves_the_evidence_and_keeps_what_was_learned(monkeypatch):
    events, young = reviews(5000), small()
    monkeypatch.setattr(Mdr, "tuning", Tuning(ageing_period=4000))
    aged = small()
    for model in young, aged:
        feed(model, events[:4000])
    gains = [m.pipeline.parameters.learner.shared["weights"]["gain"] for m in (young, aged)]
    np.testing.assert_array_equal(*gains)
    feed(aged, [Event("a0", "", label=1, weight=1e-9)] * 4000)
    np.testing.assert_allclose(gains[1], gains[0] / 2, atol=1e-5)
    assert error(feed(aged, events[4000:])) < error(feed(young, events[4000:])) + 0.01


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("every", [50, 2000], ids=["promptly", "in bursts"])
def test_complaints_alone_do_not_turn_the_model_upside_down(every, seed):
    events, model = reviews(14_000, accounts=2, seed=seed), small(memory="256MiB")
    feed(model, events[:2000])
    frozen = np.array(model.predict_many(events[-2000:])) != [e.label > 0 for e in events[-2000:]]
    wrong = []
    for start in range(2000, len(events), every):
        batch = list(enumerate(events[start : start + every], start))
        answers = feed(model, [replace(e, label=None, id=n) for n, e in batch])["predicted"]
        wrong += (answers != [e.label for _, e in batch]).tolist()
        missed = [pair for pair, bad in zip(batch, wrong[-every:], strict=True) if bad]
        feed(model, [Event(e.domain, label=e.label, id=n) for n, e in missed])
    assert np.mean(wrong[-2000:]) < frozen.mean()
    assert model.domain("a0").agreement > 0.8


def test_a_fair_sample_of_late_labels_still_exposes_an_inverted_account():
    events = [inverted(e) if e.domain == "a0" else e for e in reviews(10_000)]
    records, model = with_late_labels(events, delay=200), small(memory="256MiB")
    feed(model, [record for record in records if record.text or record.id % 4 == 0])
    assert {d for d, r in reports(model, events).items() if r.group == CONTRARY} == {"a0"}


@pytest.mark.parametrize(
    ("text", "is_negated"),
    [
        ("it is not very good", True),
        ("it ISN'T good", True),
        ("it is not, good", False),
        ("why not\ngood", False),
        ("not that it is so good", False),
    ],
)
def test_a_negation_marks_the_next_few_words_of_its_clause(text, is_negated):
    def features(text):
        work = small().pipeline.prepare([Event("a", "x " * 8 + text)])
        return set(work.hashes[: work.requests["end"][0]].tolist())

    plain_good = features("so good") & features("too good") - features("")
    assert len(plain_good) == 1
    assert plain_good.isdisjoint(features(text)) == is_negated
