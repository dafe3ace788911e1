import email
import random
import tarfile
from email.message import EmailMessage
from encodings.aliases import aliases

import pytest

from producers.source import Source
from stream_mdl.features.mail import Section, sections
from stream_mdl.features.mail_parts import leaves, parse
from stream_mdl.pipeline import Pipeline
from stream_mdl.settings import ModelSettings, Policy


def read(raw):
    found = sections(raw)
    for _, text in found:
        text.encode()  # a lone surrogate would stop the whole batch
    return {section.name.lower(): " ".join(text.split()) for section, text in found}


def full_message():
    message = EmailMessage()
    message["Received"] = "from relay.example ([192.0.2.1]) by mx.example id 7; 1 Jan 2024 10:00"
    message["From"] = "Zoë <zoe@sender.example>"
    message["To"] = "bob@recipient.example"
    message["Subject"] = "Grüße aus Köln"
    message.set_content("Plain café http://plain.example/a", charset="latin-1", cte="base64")
    message.add_alternative(
        "<style>p {x: y}</style><p>Vi<!-- z -->sible &amp; <a href='https://bank@html.example/b'>"
        "привет</a>",
        subtype="html",
        charset="koi8-r",
        cte="quoted-printable",
    )
    message.add_attachment(b"secret words", "application", "zip", filename="Überweisung.pdf.exe")
    return message.as_bytes()


@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_each_part_of_a_message_reaches_its_section(newline):
    assert read(full_message().replace(b"\n", newline)) == {
        "subject": "Grüße aus Köln",
        "sender": "Zoë <zoe@sender.example>",
        "recipient": "bob@recipient.example",
        "received": "mx.example 192.0.2.1 relay.example",
        "link_hosts": "plain.example html.example",
        "attachments": "application/zip exe",
        "format": "multipart/mixed text/plain iso-8859-1 base64 text/html koi8-r quoted-printable",
        "text": "Visible & привет Plain café http://plain.example/a",
    }


@pytest.mark.parametrize(
    "verdict",
    [
        b"X-Spam-Status: Yes,\n\tscore=9 from http://filter.example",
        b"x-spam-flag : YES",
        b"X-Keywords: Junk",
        b"X-Status: D",
        b"X-Gmail-Labels: Spam",
        b"X-Bogosity: Spam",
    ],
)
def test_a_filters_verdict_changes_nothing(verdict):
    raw = full_message()
    assert read(verdict + b"\n" + raw) == read(raw)
    assert read(b"Broken line\n" + verdict + b"\n\nHi") == read("Broken line\n\nHi")


@pytest.mark.parametrize(
    "tag",
    [
        "[SPAM]",
        "*****SPAM*****",
        "{Spam?}",
        "[SPAM: 7.2]",
        "***SPAM(5.3)***",
        "*** SPAM ***",
        "[Likely spam]",
    ],
)
def test_a_verdict_in_the_subject_is_left_out(tag):
    assert read(f"Subject: {tag} spam and eggs\n\n")["subject"] == "spam and eggs"


@pytest.mark.parametrize(
    "header",
    [
        b'To: "',
        b"Content-Type: text/plain; name*",
        b"Content-Type: text/plain; charset=no-such-thing",
        b"Content-Type: text/plain; charset=punycode",
        b"Content-Type: text/plain; charset=hex",
        b"Content-Type: text/plain; charset=\0",
        b"Content-Type: nonsense",
        b"Content-Type: multipart/mixed",
        b"Content-Type: multipart/mixed; boundary=absent",
        b"Content-Transfer-Encoding: unheard-of",
        b"From: =?utf-8?b?A?= =?x?q?=?= \xff",
        b"From j\xf6rg Mon Jan  1 10:00:00 2024",
        b"not a header",
    ],
)
def test_a_malformed_header_does_not_lose_the_message(header):
    found = read(header + b"\nSubject: Hello\n\nThe body")
    assert found["subject"] == "Hello"
    assert found["text"].endswith("The body")


@pytest.mark.parametrize(
    ("raw", "text"),
    [
        ("Just some words", "Just some words"),
        ("Subject: x\nno blank line", "no blank line"),
        ("Content-Type: text/plain; charset=latin-1\n\ncafé", "café"),
        (b"Subject: x\n\ncaf\xe9 noir", "café noir"),
        ("Subject: x\n\nlone \ud800", "lone ?"),
        (b"Content-Transfer-Encoding: base64\n\naGVsbG8\n!!", "hello"),
        ("Subject: x\n\n" + " " * 10_000 + "padded", "padded"),
        ("Content-Type: message/rfc822\n\nSubject: inner\n\nforwarded", "forwarded"),
        (
            "Content-Type: multipart/mixed; boundary=b\n\n--b\n"
            "Content-Type: multipart/mixed; boundary=b2\n\n--b2\n\ninner\n--b2--\n--b\n\nunclosed",
            "inner unclosed",
        ),
    ],
)
def test_the_text_is_found_however_it_is_wrapped(raw, text):
    assert read(raw)["text"] == text


def test_no_charset_makes_a_message_fail():
    body = random.Random(0).randbytes(300) + b"+2AA- \\ud800 \x1b$B\x1b(J\x1b.J\x1bN~{"
    for charset in aliases:
        assert read(
            b"Subject: s\nContent-Type: text/plain; charset=%s\n\n" % charset.encode() + body
        )


def test_damaged_messages_never_raise():
    rng, whole = random.Random(0), full_message()
    for _ in range(2000):
        raw = bytearray(whole)
        for _ in range(rng.randrange(1, 8)):
            at = rng.randrange(len(raw) + 1)
            raw[at : at + rng.randrange(20)] = rng.choice((rng.randbytes(3), b"\n", b'"', b"=?"))
        assert len(read(bytes(raw))) > 1


def hostile_messages(size):
    """Each would take hours at a megabyte if some step were quadratic or recursive."""
    html = b"Content-Type: text/html\n\n"
    multipart = b"Content-Type: multipart/mixed; boundary=b\n\n"
    runs = {
        html: [b"<", b"<a ", b"<!--", b"<style", b"&#9", b"://a", b"://" + b"a" * 90, b" "],
        multipart: [b"--b\n", b"--b\n\nx\n", b"--bb\n", b"--b\n" + multipart, b"--b\n" + html],
        b"Subject: ": [b"=?", b"=?a?q?", b"=?a?b?x?= ", b"*", b"[ ", b"\n ", b" "],
        b"Received: ": [b" from", b" ", b"[1.", b"\nReceived: by x"],
        b"Content-Type: a/b": [b";", b"; ", b';a="', b";a", b" "],
        b"": [b"Content-Type: message/rfc822\n\n", b"a", b"a\n", b"a: b\n", b"\r", b"\xe4\xb8"],
    }
    for start, units in runs.items():
        for unit in units:
            yield b"To: me\n" + start + unit * (size // len(unit))


def test_huge_hostile_messages_give_small_sections():
    for raw in hostile_messages(1 << 20):
        found = sections(raw)
        assert (Section.RECIPIENT, "me") in found
        assert sum(len(text) for _, text in found) < 10_000


def test_real_mail_has_the_text_that_the_standard_library_finds(corpora):
    compared = differing = 0
    with tarfile.open(corpora / "spamassassin_raw.tar.gz") as archive:
        messages = [archive.extractfile(member).read() for member in archive if member.isfile()]
    for raw in messages:
        assert "sender" in read(raw) or "received" in read(raw)
        ours = b" ".join(
            part.text(len(raw)).encode("ascii", "ignore") for part in leaves(parse(raw))
        )
        for part in email.message_from_bytes(raw).walk():
            body = part.get_payload(decode=True) if part.get_content_maintype() == "text" else None
            if body and body.isascii() and b"\x1b" not in body:  # not ISO-2022
                compared += 1
                differing += b"".join(body.split()) not in b"".join(ours.split())
    assert len(messages) == 6046
    assert compared > 5000
    assert differing <= 1  # the standard library leaves one broken base64 body undecoded


def test_real_mail_is_learned_with_few_errors(corpora):
    pipeline = Pipeline(ModelSettings(), Policy())
    for chunk in Source((str(corpora / "spamassassin_raw.tar.gz"),), shuffle=True).chunks():
        pipeline.learn(pipeline.prepare(chunk.batch.events))
    assert pipeline.totals.labelled == 6046
    assert pipeline.totals.errors < 0.013 * 6046  # bogofilter's, at its best cut-off
