import itertools
import random
import unicodedata

import msgspec
import pytest

from stream_mdl.events import Event
from stream_mdl.features import characters
from stream_mdl.features.characters import fold
from stream_mdl.features.extract import extract, pack
from stream_mdl.work import MAX_EVENT_FEATURES
from tests.features.text_oracle import folded, plain_features
from tests.support.models import feed, small


def features(counts=False, **content):
    work = extract([Event("a", **content)], counts=counts)
    end = work.requests["end"][0]
    values = work.values[:end].tolist() if counts else [1] * end
    return dict(zip(work.hashes[:end].tolist(), values, strict=True))


@pytest.mark.parametrize(
    "text", ["Crème Brûlée, s'il vous plaît", "Straße ΟΔΟΣ Привет", "한국어 ǅ"]
)
def test_case_and_composition_do_not_matter(text):
    forms = [text.upper(), text.lower(), unicodedata.normalize("NFD", text)]
    assert all(features(text=form) == features(text=text) for form in forms)


def test_every_character_is_packed_in_its_folded_form():
    texts = [f"a{chr(code)}e" for code in [*range(0x80, 0xD800), *range(0xE000, 0x20000)]]
    texts.append("".join(text[1] for text in texts if is_settled(text[1])))
    packed, _ = msgspec.msgpack.decode(pack([Event("a", text) for text in texts]))
    assert [event["text"] for event in packed] == list(map(folded, texts))


def is_settled(character):
    return any(first <= ord(character) <= last for first, last in characters._SETTLED_RANGES)


@pytest.mark.parametrize("counts", [False, True])
def test_the_kernel_agrees_with_a_plain_tokeniser(counts):
    rng = random.Random(0)
    pieces = [*"ab Z9_'\u2019.,!-[{\n\0\x7fé語。😀ΩЖ\xa0…", *" " * 8, " not ", "n't ", " cannot "]
    pieces += ["x" * 7, "y" * 8, "z" * 70]
    lengths = [rng.choice((0, 1, 9, 60, 700, 4000)) for _ in range(400)]
    texts = ["".join(rng.choices(pieces, k=length)) for length in lengths]
    work = extract([Event("a", text) for text in texts], counts=counts, origins=True)
    names = {}
    for text, (first, end) in zip(texts, work.requests[["first", "end"]].tolist(), strict=True):
        expected = plain_features(text, counts)
        assert end - first == len(expected)
        for at, (name, (shown, count)) in enumerate(expected.items(), first):
            start, stop, _ = work.origins[at].tolist()
            assert work.packed[start:stop].tobytes().decode() == shown
            assert names.setdefault(name, work.hashes[at]) == work.hashes[at]
            assert not counts or work.values[at] == count
    assert len(set(names.values())) > len(names) - 2  # one pair may share a hash by chance


def test_words_that_differ_in_two_places_or_in_length_have_different_hashes():
    words = {"x" * length for length in range(1, 40)}
    for first, second in itertools.combinations(range(24), 2):
        for length in {8, 16, 24} - set(range(second + 1)):
            letters = ["x"] * length
            for letters[first], letters[second] in itertools.product("9aby", repeat=2):
                words.add("".join(letters))
    work = extract([Event("a", word) for word in words])
    assert len(set(work.hashes[work.requests["first"]].tolist())) == len(words)


def test_tokens_past_the_limit_of_a_text_are_left_out():
    assert features(text="- " * 4096 + "late") == features(text="- " * 9)
    assert features(text="- " * 4095 + "late") != features(text="- " * 9)


@pytest.mark.parametrize("words", ["tiếng việt ", "한국어입니다", "がぎぐ漢字ぱぴ", "ёлка йод "])
def test_composition_does_not_matter_in_a_long_text(words):
    assert fold(unicodedata.normalize("NFD", words * 999)) == words * 999


def test_a_record_full_of_accents_does_not_wedge_the_worker():
    """As one run, sorting these would take Python many minutes."""
    assert len(fold("x" + "\u0301" * 250_000 + "\u0316" * 250_000)) == 500_001


def test_an_ascii_word_is_the_same_feature_beside_other_scripts():
    assert features(text="Don't PANIC").keys() <= features(text="don\u2019t panic é 語").keys()


@pytest.mark.parametrize("text", ["这个产品很好", "これはいいです", "สินค้าดีมาก"])
def test_scripts_without_spaces_yield_several_features(text):
    assert len(features(text=text)) >= len(text)


@pytest.mark.parametrize(
    ("good", "bad"), [("great", "awful"), ("👍", "👎"), ("❤️", "☹"), ("好", "差")]
)
def test_one_word_or_emoji_can_be_learned(good, bad):
    model = small()
    model.learn_many([good, bad] * 5, [1, -1] * 5)
    assert model.predict_many([good, bad]) == [True, False]


def test_word_order_matters_through_pairs():
    assert features(text="not bad good") != features(text="bad not good")


def test_counts_count_and_presence_does_not():
    assert sorted(features(counts=True, text="spam spam spam").values()) == [2, 3]
    assert features(text="spam spam spam") == features(text="spam spam spam spam")
    assert sorted(features(counts=True, features={"a": -2.5, "b": 0.0}).values()) == [-2.5]


def test_a_zero_is_an_absent_feature():
    assert features(features={"a": 1.0, "b": 0.0}) == features(features={"a": 1.0})


def test_enormous_content_is_capped_whatever_its_order():
    names = [f"w{number}" for number in range(50_000)]
    assert len(features(text=" ".join(names))) == MAX_EVENT_FEATURES
    forward = features(features=dict.fromkeys(names, 1.0))
    assert forward == features(features=dict.fromkeys(reversed(names), 1.0))
    assert MAX_EVENT_FEATURES / 2 < len(forward) <= MAX_EVENT_FEATURES


def test_a_measurement_beside_uninformative_text_is_learned():
    rng = random.Random(0)
    scores = [rng.random() for _ in range(4000)]
    events = [
        {
            "domain": f"d{rng.randrange(10)}",
            "text": " ".join(f"w{rng.randrange(500)}" for _ in range(30)),
            "features": {"reputation": score},
            "label": score < 0.6,
        }
        for score in scores
    ]
    outcomes = feed(small(), events)[2000:]
    assert (outcomes["predicted"] != outcomes["graded"]).mean() < 0.1


def test_an_integer_id_is_its_digits():
    numbers = [
        sign * (2**bits + step) for bits in range(63) for step in (-1, 0) for sign in (1, -1)
    ]
    numbers = sorted({*numbers, -(2**63), 2**63 - 1})
    keys = [
        extract([Event("a", id=form(n), label=1) for n in numbers]).requests["key"].tolist()
        for form in (int, str)
    ]
    assert keys[0] == keys[1]
    assert len(set(keys[0])) == len(numbers)


def test_an_event_has_the_same_features_alone_as_in_any_batch():
    rng = random.Random(0)

    def text(most):
        return "".join(rng.choices("ab C!'é語😀\n\0", k=rng.choice((0, 1, 31, 32, 255, 256, most))))

    contents = [
        {
            "text": rng.choice((None, text(70_000))),
            "email": rng.choice((None, f"Subject: {text(9)}\n\n{text(500)}")),
            "features": {
                text(40): rng.uniform(-9, 9) for _ in range(rng.choice((0, 1, 15, 16, 40)))
            },
        }
        for _ in range(200)
    ]
    work = extract([Event("a", **content) for content in contents])
    for request, content in zip(work.requests, contents, strict=True):
        assert work.hashes[request["first"] : request["end"]].tolist() == list(features(**content))
