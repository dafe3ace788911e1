"""The user's files that the docs' examples name."""

import csv
import gzip
import mailbox
from email.message import EmailMessage

import msgspec

from producers.generated import generated


def write_example_files(folder):
    events = list(generated(200, accounts=1))
    spam, ham = ([_message(e) for e in events if e.label == label] for label in (1, -1))
    for name in ("mail/ann", "old-mail", "new-mail", "held-out"):
        _write_mbox(folder / name / "Junk", spam)
        _write_mbox(folder / name / ("Inbox" if name == "mail/ann" else "Ham"), ham)
    _write_mbox(folder / "takeout.mbox", map(_message, events))
    (folder / "message.eml").write_bytes(bytes(spam[0]))
    (folder / "unlabelled.jsonl").write_text('{"domain": "shopper-1", "text": "Lunch?"}\n')
    lines = msgspec.json.Encoder().encode_lines(events)
    (folder / "reviews.jsonl.gz").write_bytes(gzip.compress(lines))
    with (folder / "reviews.csv").open("w", newline="") as table:
        rows = (("pans", e.text[:20], e.text, 3 + 2 * e.label) for e in events)
        csv.writer(table).writerows([("product", "title", "body", "stars"), *rows])


def _message(event):
    message = EmailMessage()
    message["X-Gmail-Labels"] = "Spam" if event.label > 0 else "Inbox"
    message["From"], message["To"] = "sender@example.org", "inbox@example.net"
    message["Subject"] = event.text[:20]
    message.set_content(event.text)
    return message


def _write_mbox(path, messages):
    path.parent.mkdir(parents=True, exist_ok=True)
    box = mailbox.mbox(path)
    for message in messages:
        box.add(message)
    box.close()
