"""The parts of a raw mail message that the model reads, each as text of its own kind.

Only the headers named here are read. So no filter's verdict (X-Spam-*, X-Keywords, X-Status and
whatever else a site adds) can leak into the features.
"""

import html
import re
from enum import IntEnum
from functools import lru_cache

from stream_mdl.features.mail_parts import Part, decode_words, leaves, parse


class Section(IntEnum):
    """The same word is a different feature in each section. Snapshots depend on the numbers."""

    SUBJECT = 1
    TEXT = 2  # of plain and HTML parts: a word means the same in both
    FORMAT = 3
    LINK_HOSTS = 4
    ATTACHMENTS = 5
    SENDER = 6
    RECEIVED = 7
    RECIPIENT = 8
    MAILER = 9


# In characters. An event's features are capped and taken in this order, so the body comes last.
_LIMITS = {
    Section.SUBJECT: 200,
    Section.SENDER: 200,
    Section.RECIPIENT: 150,
    Section.MAILER: 200,
    Section.RECEIVED: 400,
    Section.LINK_HOSTS: 200,
    Section.ATTACHMENTS: 150,
    Section.FORMAT: 100,
    Section.TEXT: 3000,
}
_HEADERS = {
    Section.SENDER: ("from", "reply-to", "return-path"),
    Section.RECIPIENT: ("to", "cc"),
    Section.MAILER: ("x-mailer", "user-agent"),
}
_MAX_TEXT_BYTES = 1 << 14
_MAX_HTML_BYTES = 1 << 17  # styles and markup come first, and can be most of a message

# No pattern can fail after a long scan and then retry it, which keeps the time linear.
_VERDICT_TAG = re.compile(
    r"[\[{*]{1,5} ?(?:possible |probable |likely |suspected )?(?:spam|junk)"
    r"[-?:=()\d. ]{0,12}[\]}*]+",  # some filters add their score
    re.I,
)
_RELAY = re.compile(r" (?:from|by) +([^\s;]+)|\[([\d.]{7,15})\]")
_LINK_HOST = re.compile(r"://(?:[^\s/@<>\"']{0,80}@)?([\w.%-]{1,100})")
_UNSEEN = re.compile(r"<(?:!--.*?(?:-->|\Z)|(style|script)\b.*?(?:</\1>?|\Z))", re.I | re.S)
_TAG = re.compile(r"<[^<>]*+>")
_ENTITY = re.compile(r"&#?\w{1,10};?")
_unescape = lru_cache(maxsize=1024)(html.unescape)


def sections(raw: bytes | str) -> list[tuple[Section, str]]:
    """A message's sections that are not empty, the short and telling ones first.

    >>> [(kind.name, text) for kind, text in sections("Subject: Hi\\n\\nSee you")]
    [('SUBJECT', 'Hi'), ('FORMAT', 'text/plain'), ('TEXT', 'See you')]
    """
    data = raw.encode(errors="replace") if isinstance(raw, str) else raw
    message = parse(data.removeprefix(b"\xef\xbb\xbf").lstrip())
    found = _header_sections(message) | _body_sections(message)
    return [
        (section, text)
        for section, limit in _LIMITS.items()
        if (text := found[section].strip()[:limit])
    ]


def _header_sections(message: Part) -> dict[Section, str]:
    found = {
        section: decode_words(" ".join(map(message.header, names)))
        for section, names in _HEADERS.items()
    }
    found[Section.SUBJECT] = _VERDICT_TAG.sub("", decode_words(message.header("subject")))
    relays = _RELAY.findall(message.header("received"))
    # The hosts nearest to the sender stand last, and say most.
    found[Section.RECEIVED] = _distinct([name or address for name, address in reversed(relays)])
    return found


def _body_sections(message: Part) -> dict[Section, str]:
    plain, marked_up, attachments = [], [], []
    formats = [message.media_type] if message.media_type.startswith("multipart/") else []
    for part in leaves(message):
        if part.media_type.startswith("text/html"):
            marked_up.append(part.text(_MAX_HTML_BYTES))
        elif part.media_type.startswith(("text/", "message/")):
            plain.append(part.text(_MAX_TEXT_BYTES))
        if (name := part.file_name) or not part.media_type.startswith("text/"):
            attachments += [part.media_type, name.rpartition(".")[2][:10]]
        else:
            formats += [part.media_type, part.charset, part.transfer_encoding]
    text, markup = "\n".join(plain), "\n".join(marked_up)[:_MAX_HTML_BYTES]
    return {
        Section.TEXT: _squeezed(f"{_visible_text(markup)} {text}" if markup else text),
        Section.FORMAT: _distinct(formats),
        Section.LINK_HOSTS: _distinct(_LINK_HOST.findall(text) + _LINK_HOST.findall(markup)),
        Section.ATTACHMENTS: _distinct(attachments),
    }


def _visible_text(markup: str) -> str:
    text = _TAG.sub(" ", _UNSEEN.sub("", markup)).replace("&nbsp;", " ")
    return _ENTITY.sub(lambda entity: _unescape(entity[0]), text)


def _squeezed(text: str) -> str:
    """Enough words to fill the limit, so that padding with blanks hides nothing."""
    return " ".join(text.split(maxsplit=_LIMITS[Section.TEXT] // 4))


def _distinct(words: list[str]) -> str:
    return " ".join(dict.fromkeys(words))
