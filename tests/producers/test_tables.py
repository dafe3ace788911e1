import csv
import io
import random

import pytest

from stream_mdl.errors import Refused
from stream_mdl.events import MAX_RECORD_BYTES
from stream_mdl.mapping import FieldMap
from tests.producers.reading import events, outline, rows, write

CLEAN = 'domain,text,label\nbooks,"Café, ""très""\nbon",spam\n007,plain,ham\n'
AS_SAVED = {
    "clean": CLEAN,
    "byte order mark": "\ufeff" + CLEAN,
    "semicolons": 'domain;text;label\nbooks;"Café, ""très""\nbon";spam\n007;plain;ham\n',
    "tabs": 'domain\ttext\tlabel\nbooks\t"Café, ""très""\nbon"\tspam\n007\tplain\tham\n',
    "title": "Export; text, of May\n\n" + CLEAN,
    "separator hint": "sep=,\n" + CLEAN,
    "capitals": CLEAN.replace("domain,text,label", "Domain, TEXT ,Label").replace("spam", "SPAM"),
    "empty rows": CLEAN.replace("007", ",,\n\n007") + ",,\n",
    "two exports joined": CLEAN.replace("007", "domain,text,label\n007"),
    "trailing separators": CLEAN.replace("am\n", "am,\n"),
    "totals": CLEAN + "Total,,2\n,,\n",
    "totals under the text": CLEAN + ",TOTAL:,1\n",
    "subtotals": CLEAN.replace("007", "Subtotal,,1\n007") + "Grand total\n",
    "windows": CLEAN.replace("am\n", "am\r\n").replace("label\n", "label\r\n"),
}


@pytest.mark.parametrize("form", AS_SAVED)
def test_a_table_as_people_save_it_reads_like_a_clean_one(tmp_path, form):
    read = events(write(tmp_path / "a.csv", AS_SAVED[form]))
    assert [(event.domain, event.text, event.label) for event in read] == [
        ("books", 'Café, "très"\nbon', 1),
        ("007", "plain", -1),
    ]


def test_whatever_a_csv_writer_wrote_is_read_back(tmp_path):
    rng = random.Random(0)
    for _ in range(200):
        texts = ["<" + "".join(rng.choices('a é",;|\t\n', k=8)) + ">" for _ in range(5)]
        table = io.StringIO()
        writer = csv.writer(table, delimiter=rng.choice(",;\t|"), quoting=rng.choice((0, 1)))
        writer.writerows([("text", "label"), *((text, 1) for text in texts)])
        assert [e.text for e in events(write(tmp_path / "a.csv", table.getvalue()))] == texts


def test_a_long_review_is_read_and_one_over_the_limit_costs_only_its_row(tmp_path):
    long, huge = "x" * 200_000, "y" * 3 * MAX_RECORD_BYTES
    path = write(tmp_path / "a.csv", f'text,label\n"{long}",1\n"{huge}",1\nlast,0\n')
    assert outline(rows(path)) == [(2, long), (3, "malformed"), (4, "last")]


def test_bad_rows_are_named_by_their_first_line(tmp_path):
    table = 'text,label\n"two\nlines",1\nodd,maybe\none,comma,1\n"open,1\nfine,0\n"also\nfine",1\n'
    assert outline(rows(write(tmp_path / "a.csv", table))) == [
        (2, "two\nlines"),
        (4, "unknown_label"),
        (5, "malformed"),
        (6, "malformed"),
        (7, "fine"),
        (8, "also\nfine"),
    ]


def test_quotation_marks_in_unquoted_tsv_are_text(tmp_path):
    texts = ['"Great" buy', '"never closed', "plain", '"nor this', 'a 5" disk', "last"]
    path = write(tmp_path / "a.tsv", "label\ttext\n" + "".join(f"1\t{text}\n" for text in texts))
    assert [event.text for event in events(path)] == texts


def test_a_table_without_a_header_is_read_by_column_number(tmp_path):
    path = write(tmp_path / "sms", "ham\tOk, see you, bye\nspam\tWin, now\n")
    read = events(path, fields=FieldMap(text=("2",), label="1"))
    assert [(e.domain, e.text, e.label) for e in read] == [
        ("sms", "Ok, see you, bye", -1),
        ("sms", "Win, now", 1),
    ]


def test_ratings_and_measurements_may_have_decimal_commas(tmp_path):
    path = write(tmp_path / "a.csv", "Title;Body;Stars;Age\nA;b;4,5;0,5\nC;d;3;\nE;f;1;2\n")
    fields = FieldMap(text=("title", "body"), features=("age",), label="stars", boundary=3)
    assert [(e.text, e.features, e.label) for e in events(path, fields=fields)] == [
        ("A\nb", {"age": 0.5}, 1),
        ("C\nd", {}, None),
        ("E\nf", {"age": 2}, -1),
    ]


def test_an_email_column_beside_a_text_is_not_a_message(tmp_path):
    (event,) = events(write(tmp_path / "a.csv", "email,text,label\nme@example.org,hi,1\n"))
    assert (event.email, event.text) == (None, "hi")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        (FieldMap(text=("reveiw",)), "no column 'reveiw'; its columns are 'review', 'a', 'A'"),
        (FieldMap(), "no column 'text'; .* give --text-column"),
        (FieldMap(text=("review",), label="a"), "several columns named 'a'"),
    ],
)
def test_a_wrong_column_is_refused_with_the_cause(tmp_path, fields, message):
    with pytest.raises(Refused, match=message):
        rows(write(tmp_path / "a.csv", "My reviews\nreview;a;A\nx;1;1\n"), fields=fields)


def test_another_encoding_is_named_as_the_cause_and_can_be_given(tmp_path):
    windows = write(tmp_path / "a.csv", CLEAN.encode("cp1252"))
    wide = write(tmp_path / "b.csv", CLEAN.encode("utf-16"))
    assert "--encoding" in rows(windows)[0].rejection.detail
    with pytest.raises(Refused, match="--encoding"):
        rows(wide)
    clean = events(write(tmp_path / "c.csv", CLEAN))
    assert events(windows, encoding="cp1252") == events(wide, encoding="utf-16") == clean


def test_a_table_without_labels_says_so(tmp_path, caplog):
    assert events(write(tmp_path / "a.csv", "text,stars\nx,5\n"))[0].label is None
    assert "--label-column" in caplog.text


def test_a_table_in_another_encoding_is_refused_and_does_not_lose_its_accented_rows(tmp_path):
    lines = "text,label\n" + ("plain,1\n" * 20 + "café,0\n") * 10
    with pytest.raises(Refused, match=r"line 22, and 9 more of 210 .* --encoding"):
        rows(write(tmp_path / "a.csv", lines.encode("cp1252")))


def test_stars_without_a_boundary_are_refused_and_one_star_is_not_learned_as_positive(tmp_path):
    path = write(tmp_path / "a.csv", "text,label\n" + "a,1\nb,3\nc,5\n" * 10)
    with pytest.raises(Refused, match="--rating-boundary"):
        rows(path)
    read = rows(path, fields=FieldMap(positive=("5",), negative=("1",)))
    assert [row.event.label for row in read if not row.rejection] == [-1, 1] * 10


@pytest.mark.parametrize(
    ("body", "warning"),
    [("", "no events"), ("a,\n", "no event has a label"), ("a,ham\n", "every label is negative")],
)
def test_a_table_that_can_teach_nothing_says_why(tmp_path, caplog, body, warning):
    events(write(tmp_path / "a.csv", "text,label\n" + body))
    assert warning in caplog.text


def test_a_weight_beside_a_users_own_columns_counts_only_when_it_is_named(tmp_path):
    path = write(tmp_path / "a.csv", "text,label,weight\nA heavy pan,1,2.5\n")
    maps = FieldMap(), FieldMap(text=("text",)), FieldMap(text=("text",), weight="weight")
    assert [events(path, fields=fields)[0].weight for fields in maps] == [2.5, None, 2.5]


def test_total_may_be_a_text_or_an_account(tmp_path):
    path = write(tmp_path / "a.csv", "domain,text,label\n7,Total,1\nTotal,1,0\nTotal,fuel,1\n")
    assert outline(rows(path)) == [(2, "Total"), (3, "1"), (4, "fuel")]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (
            ["1,234.5", "1,234,567", "1 234", "1'234.5", "2.500"],
            [1234.5, 1234567, 1234, 1234.5, 2.5],
        ),
        (["1.234,5", "1\u202f234,5", "0,125", "-1234,567"], [1234.5, 1234.5, 0.125, -1234.567]),
        (["1,234", "0,5", "2.500"], ["1,234 in 'price' is ambiguous", 0.5, "2.500 in 'price' is"]),
        (["12 kg"], ["`price` is not a number"]),
    ],
)
def test_a_number_is_read_as_a_spreadsheet_shows_it_or_else_named(tmp_path, cells, expected):
    path = write(tmp_path / "a.csv", "price\n" + "".join(f'"{cell}"\n' for cell in cells))
    for row, value in zip(rows(path, fields=FieldMap(features=("price",))), expected, strict=True):
        if isinstance(value, str):
            assert row.rejection.detail.startswith(value)
        else:
            assert row.event.features == {"price": value}


def test_a_later_file_in_another_encoding_is_refused_too(tmp_path):
    write(tmp_path / "a.csv", "text,label\n" + "a,1\nb,0\n" * 3000)
    write(tmp_path / "b.csv", ("text,label\n" + "café,0\n" * 10).encode("cp1252"))
    with pytest.raises(Refused, match=r"b.csv, line 2, .* --encoding"):
        rows(tmp_path)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "email,message,label\nme@example.org,hi,1\n", "addresses in 'email'"),
        ("a.jsonl", '{"email": "me@example.org", "body": "hi"}', "addresses in 'email'"),
        ("a.xlsx", "PK\x03\x04", "save the sheet as CSV"),
        ("renamed.csv", "PK\x03\x04", "save the sheet as CSV"),
        ("a.jsonl", '[{"text": "hi"}]', "one JSON document"),
    ],
)
def test_a_file_that_is_not_what_it_seems_is_refused(tmp_path, name, content, message):
    with pytest.raises(Refused, match=message):
        rows(write(tmp_path / name, content))
