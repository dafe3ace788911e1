import mailbox
import os
import tarfile
from collections import Counter

import pytest

from producers.source import Source
from stream_mdl.errors import Refused
from stream_mdl.events import MAX_RECORD_BYTES
from stream_mdl.mapping import FieldMap
from tests.producers.reading import events, outline, rows, write

MESSAGE = b"From: a@example.org\nSubject: Hi\n\nHello\n"
SEPARATOR = b"From a@example.org Mon Jan  1 10:00:00 2024\n"


def census(read):
    return Counter((event.domain, event.label) for event in read)


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(
    ("name", "domain", "label"),
    [
        ("spam/1.eml", "mail", 1),
        ("HAM/2024/1", "mail", -1),
        ("ann/Spam/1.txt", "ann", 1),
        ("ann/ham/spam.eml", "ann", -1),
        ("spam/spam/1", "mail", 1),
        ("easy_ham_2/1", "mail", -1),
        ("not-spam/1", "mail", -1),
        ("ann/Maildir/.Junk/cur/1:2,S", "ann", 1),
        ("ann/Maildir/new/1", "ann", None),
        ("ann/.Sent/cur/1", "ann", None),
        ("ann/Maildir/.INBOX.Spam/cur/1", "ann", 1),
        ("ann/.Spam.2024/cur/1", "ann", 1),
        ("ann/[Gmail].sbd/Spam", "ann", 1),
        ("ann/[Gmail]/Spam/cur/1", "ann", 1),
        ("ann/Junk.sbd/2024", "ann", 1),
        ("ann/Inbox.sbd/Tours", "ann", None),
        ("ann/Inbox/1.eml", "ann", None),
        ("ann/INBOX/Spam/1.eml", "ann", 1),
        ("ann/INBOX/Junk.mbox/mbox", "ann", 1),
        ("ann/spam.mbox", "ann", 1),
        ("ann/Junk", "ann", 1),
        ("ann/Junk Email.mbox", "ann", 1),
        ("ann/Junk.mbox/mbox", "ann", 1),
        ("ann/INBOX.mbox/mbox", "ann", None),
        ("ann/Sent", "ann", None),
        ("ann.mbox", "ann", None),
        ("dovecot-users/ham/1", "dovecot-users", -1),
        (os.fsdecode(b"caf\xe9/ham/1"), "caf\\xe9", -1),
    ],
)
def test_the_path_gives_the_domain_and_the_label(tmp_path, name, domain, label, packed):
    path = tmp_path / "mail"
    write(path / name, SEPARATOR + MESSAGE)
    for clutter in ("spam/.DS_Store", "ann/tmp/1.2.host", "ann/dovecot-uidlist", ".git/ham/x"):
        write(path / clutter, MESSAGE)
    if packed:
        with tarfile.open(tmp_path / "mail.tar.gz", "w:gz") as archive:
            archive.add(path, ".")
        path = tmp_path / "mail.tar.gz"
    (event,) = events(path)
    assert (event.domain, event.label) == (domain, label)
    assert event.email.endswith(MESSAGE)


def test_label_folders_can_be_given_one_by_one_and_under_other_names(tmp_path):
    for name in ("ann/INBOX/1.eml", "ann/spam/1.eml"):
        write(tmp_path / name, MESSAGE)
    read = events(
        tmp_path / "ann/INBOX", tmp_path / "ann/spam", fields=FieldMap(negative=("inbox",))
    )
    assert census(read) == {("ann", -1): 1, ("ann", 1): 1}


def test_spam_beside_an_unlabelled_inbox_is_refused_before_any_event_goes_on(tmp_path):
    write(tmp_path / "ann/Inbox", (SEPARATOR + MESSAGE) * 20_000)
    write(tmp_path / "ann/Junk", SEPARATOR + MESSAGE)
    with pytest.raises(Refused, match=r"ann/Inbox has none.*--negative Inbox"):
        next(Source((str(tmp_path),)).chunks())
    assert census(events(tmp_path / "ann/Junk")) == {("ann", 1): 1}


def test_a_maildir_says_when_its_inbox_has_no_label(tmp_path, caplog):
    box = mailbox.Maildir(tmp_path / "ann")
    for folder in (box, box.add_folder("Spam"), box.add_folder("Ham")):
        folder.add(MESSAGE)
    assert census(events(tmp_path / "ann")) == {("ann", None): 1, ("ann", 1): 1, ("ann", -1): 1}
    assert "has no label" in caplog.text


def test_a_maildirs_inbox_is_labelled_by_the_name_inbox(tmp_path):
    box = mailbox.Maildir(tmp_path / "ann")
    box.add(MESSAGE)
    box.add_folder("Spam").add(MESSAGE)
    box.add_folder("Sent").add(MESSAGE)
    read = events(tmp_path / "ann", fields=FieldMap(negative=("INBOX",)))
    assert census(read) == {("ann", -1): 1, ("ann", 1): 1, ("ann", None): 1}


def test_a_folder_of_unknown_files_is_refused(tmp_path):
    write(tmp_path / "notes.txt", "nothing here")
    with pytest.raises(Refused, match="no file in a known format"):
        rows(tmp_path)


def test_a_link_back_to_its_own_folder_adds_nothing(tmp_path):
    write(tmp_path / "ham/1.eml", MESSAGE)
    (tmp_path / "ham/again").symlink_to(tmp_path)
    assert len(events(tmp_path)) == 1


@pytest.mark.parametrize("damage", ["cut", "overwritten"])
def test_a_damaged_archive_is_refused_not_read_in_part(tmp_path, damage):
    with tarfile.open(tmp_path / "a.tar", "w", format=tarfile.USTAR_FORMAT) as archive:
        for number in range(40):
            archive.add(write(tmp_path / "1.eml", MESSAGE), f"ham/{number}.eml")
    whole = (tmp_path / "a.tar").read_bytes()
    broken = whole[:2570] if damage == "cut" else whole[:2048] + b"x" * 512 + whole[2560:]
    with pytest.raises(Refused, match="damaged"):
        rows(write(tmp_path / "a.tar", broken))


@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_an_mbox_is_split_at_separators_and_nowhere_else(tmp_path, newline):
    wordy = b"Subject: x\n\nFrom here on\nNote: this is text\n>From the start\n\n"
    content = SEPARATOR + wordy + b"From j\xf6rg\n" + MESSAGE + b"From - Tue Jan 02 9:00:00 2024\n"
    read = rows(write(tmp_path / "box", (content + b"Status: R\n").replace(b"\n", newline)))
    assert [(row.line, row.event.email.replace(newline, b"\n")) for row in read] == [
        (1, wordy.replace(b">From", b"From")),
        (8, MESSAGE),
        (13, b"Status: R\n"),
    ]


def test_a_message_with_a_huge_attachment_is_cut_to_fit_a_record(tmp_path):
    write(tmp_path / "ham/1.eml", MESSAGE + b"AAAA\n" * 500_000)
    write(
        tmp_path / "spam.mbox", SEPARATOR + MESSAGE + b"A" * 3_000_000 + b"\n" + SEPARATOR + MESSAGE
    )
    read = events(tmp_path)
    assert len(read) == 3
    assert all(e.email.startswith(MESSAGE) and len(e.email) < MAX_RECORD_BYTES for e in read)


def test_svmlight_has_comments_queries_and_bad_lines(tmp_path):
    path = write(tmp_path / "a", "# made\n+1 qid:7 1:2 5:.5 # x\n-1 2:1\n\n0 3:1\n1 4\n1 4:nan\n")
    read = rows(path)
    assert [(row.event.features, row.event.label) for row in read[:3]] == [
        ({"1": 2, "5": 0.5}, 1),
        ({"2": 1}, -1),
        ({"3": 1}, None),
    ]
    assert outline(read[3:]) == [(6, "malformed"), (7, "invalid_field")]
    assert rows(path, fields=FieldMap(domain="qid"))[0].event.domain == "7"


def test_an_svmlight_zero_is_negative_unless_that_turns_out_ambiguous(tmp_path):
    assert [e.label for e in events(write(tmp_path / "a.svm", "0 1:1\n1 1:1\n"))] == [-1, 1]
    with pytest.raises(Refused, match="line 2"):
        rows(write(tmp_path / "b.svm", "0 1:1\n-1 1:1\n"))


def test_blitzers_tagged_reviews_need_not_be_xml(tmp_path):
    review = "<review>\n<rating>\n{}\n</rating>\n<review_text>\n{}\n</review_text>\n</review>\n"
    content = review.format(2.0, "A & <b>\n<i>") + "<review>\n" + review.format(4.0, "good")
    read = rows(write(tmp_path / "books/all.review", content))
    assert outline(read) == [(1, "A & <b>\n<i>"), (10, "malformed"), (11, "good")]
    assert [row.event.label for row in read] == [-1, None, 1]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("formats/enron-spam", {"enron1": (8, 7), "enron2": (8, 8)}),
        ("formats/ecml2006", {"task_a_u00_eval_lab": (44, 48), "task_b_u00_eval_lab": (33, 44)}),
        ("formats/processed_acl", {"books": (20, 20), "kitchen": (20, 20)}),
        ("formats/sorted_data_acl", {"books": (25, 25), "kitchen_&_housewares": (25, 25)}),
        ("spamassassin_raw.tar.gz", {"spamassassin_raw": (4150, 1896)}),
    ],
)
def test_public_corpora_are_read_as_published(corpora, name, expected):
    found = census(events(corpora / name))
    assert {domain: (found[domain, -1], found[domain, 1]) for domain, _ in found} == expected


def test_amazon_reviews_are_labelled_by_their_stars(corpora):
    fields = FieldMap(text=("summary", "reviewText"), label="overall", boundary=3)
    read = events(corpora / "formats/amazon_books_2014.json", fields=fields)
    assert Counter(event.label for event in read) == {1: 25, -1: 2, None: 3}


def test_a_gmail_export_is_labelled_by_its_folders_but_not_by_a_senders_header(tmp_path, caplog):
    tops = [
        b"X-GM-THRID: 1\r\nX-Gmail-Labels: Unread,\r\n Spam\r\n",
        b"X-GM-THRID: 2\nX-Gmail-Labels: Inbox,Opened\n",
        b"X-GM-THRID: 3\nX-Gmail-Labels: Sent\n",
        b"Received: by example.org\nX-Gmail-Labels: Ham\n",
    ]
    path = write(tmp_path / "all.mbox", b"".join(SEPARATOR + top + MESSAGE for top in tops))
    read = events(path, fields=FieldMap(negative=("inbox",)))
    assert [event.label for event in read] == [1, -1, None, None]
    assert not caplog.text
    with pytest.raises(Refused, match="every label is positive"):
        events(path)
