"""What a file's path and first bytes say: its format, and its events' domain and label."""

import codecs
import re
from functools import lru_cache

from producers.files.entry import Entry, Options
from producers.files.walk import MAILDIR_FOLDERS, File
from stream_mdl.errors import Refused
from stream_mdl.mapping import FieldMap

_SUFFIXES = {
    **dict.fromkeys(("jsonl", "ndjson", "json"), "jsonl"),
    **dict.fromkeys(("csv", "tsv", "tab"), "csv"),
    **dict.fromkeys(("mbox", "mbx"), "mbox"),
    **dict.fromkeys(("svm", "svmlight", "libsvm", "tf"), "svmlight"),
    "eml": "eml",
    "review": "blitzer",
}
_BEGINNINGS = {
    "jsonl": re.compile(rb'\{\s*"'),
    "mbox": re.compile(rb"From .*\n[\w-]+:"),
    "eml": re.compile(
        rb"(?=[\w-]+:)(?:[^\r\n]+\r?\n)*?(?:from|received|return-path|message-id|content-type):",
        re.I,
    ),
    "blitzer": re.compile(rb"<review>|.*#label#:"),
    "svmlight": re.compile(
        rb"(?:#.*\n)*+[-+]?[\d.]+(?:[ \t]+\w+:[-+.\deE]+)++\s*?(?:[#\n]|\w*:?$)"
    ),
}
_LABEL_NAME = re.compile(
    r"(?:(spam|junk(?: e-?mail)?|positive|pos)|(?:easy_|hard_)?ham|no[nt][ _-]?spam|negative|neg)"
    r"(?:_\d)?",
    re.I,
)
_MAILBOX_NAMES = ("inbox", "sent", "drafts", "trash", "archive", "archives")  # never an account's
_NEST = re.compile(r".*\.sbd|\[(gmail|google mail)\]", re.I)  # holds further mail folders
_PACKED = {
    b"PK\x03\x04": "a zip archive or a workbook: unpack it, or save the sheet as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel or Outlook file: save a sheet as CSV, or mail as .eml",
    b"!BDN": "an Outlook store: convert it to mbox files",
    b"PAR1": "Parquet: save it as CSV or JSON Lines",
    b"\x28\xb5\x2f\xfd": "compressed with zstd: unpack it, or pipe it in",
}
_UTF_16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_HOLDS_ONE_EVENT = ("eml", "text")
_LABELLED_BY_PATH = (*_HOLDS_ONE_EVENT, "mbox", "blitzer")


class Layout:
    """Reads paths as [domain/]{ham,spam}/... Two places never share a domain by accident."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._places: dict[str, tuple[str, ...]] = {}

    def entry(self, file: File) -> Entry | None:
        """None for a file that a folder holds but that is in no known format."""
        if file.parts[-1] == "mbox" and file.parts[-2:][0].endswith(".mbox"):  # from Apple Mail
            file = file._replace(parts=file.parts[:-1])
        stem, dot, suffix = file.parts[-1].rpartition(".")
        stem, suffix = (stem, suffix.lower()) if dot and stem else (file.parts[-1], "")
        folders = _without_maildir(file.parts[:-1])
        place, label = self._labelled_folder(folders, file.root)
        in_maildir = len(folders) < len(file.parts) - 1
        if label is None and in_maildir and place == folders:
            label = self._options.fields.given_sign("inbox")
        is_prose = self._options.only_content and not self._options.fields.names_content
        may_be_text = label is not None or in_maildir or is_prose
        kind = self._options.format or _format(file, suffix, may_be_text, in_maildir)
        if kind is None:
            return None
        if kind not in _LABELLED_BY_PATH:
            place, label = (*folders, stem), None
        elif kind not in _HOLDS_ONE_EVENT and (own_label := self._label(stem)):
            place, label = folders, own_label
        elif label is None and kind == "mbox":
            is_one_of_many = stem.lower() in _MAILBOX_NAMES and not file.is_named
            place = folders if is_one_of_many else (*folders, stem)
        if kind in _LABELLED_BY_PATH:
            place = _above_mail_folders(place)
        while label and place and self._label(place[-1]):  # as a domain, it would leak the label
            place = place[:-1]
        return Entry(file.name, file.stream, kind, suffix, self._domain(place), label, file.is_pipe)

    def _labelled_folder(
        self, folders: tuple[str, ...], root: int
    ) -> tuple[tuple[str, ...], int | None]:
        """The innermost folder that names a label, and the place above it."""
        for depth in reversed(range(max(min(root, len(folders) - 1), 0), len(folders))):
            if label := self._label(folders[depth]):
                return folders[:depth], label
        return folders[:-1] if folders and folders[-1].startswith(".") else folders, None

    def _label(self, name: str) -> int | None:
        """A Maildir writes a folder inside another as `.INBOX.Spam`; Thunderbird adds `.sbd`."""
        if not name.startswith("."):
            return folder_label(name.removesuffix(".sbd"), self._options.fields)
        names = name[1:], *reversed(name[1:].split("."))
        signs = (folder_label(part, self._options.fields) for part in names)
        return next(filter(None, signs), None)

    def _domain(self, place: tuple[str, ...]) -> str:
        """The shortest end of the path that no other place has taken."""
        place = tuple(part for part in place if part.lower() not in ("maildir", "/")) or ("mail",)
        names = ("/".join(place[-length:]) for length in range(1, len(place) + 1))
        free = (name for name in names if self._places.setdefault(name, place) == place)
        return next(free, "/" + "/".join(place))


def folder_label(name: str, fields: FieldMap) -> int | None:
    if sign := fields.given_sign(name):
        return sign
    usual = _LABEL_NAME.fullmatch(name)
    return None if usual is None else 1 if usual[1] else -1


@lru_cache(maxsize=1)  # files come folder by folder
def _above_mail_folders(place: tuple[str, ...]) -> tuple[str, ...]:
    """The account, where its folders lie inside one another. As domains they would leak labels."""
    nests = (depth for depth, part in enumerate(place) if _NEST.fullmatch(part))
    place = place[: next(nests, len(place))]
    return place[:-1] if place and place[-1].lower() == "inbox" else place


def _without_maildir(folders: tuple[str, ...]) -> tuple[str, ...]:
    return folders[:-1] if folders and folders[-1] in MAILDIR_FOLDERS else folders


def _format(file: File, suffix: str, may_be_text: bool, in_maildir: bool) -> str | None:
    head = file.stream.peek().removeprefix(codecs.BOM_UTF8).lstrip()
    if packed := _PACKED.get(head[:4]):
        if file.is_named or suffix in _SUFFIXES:
            raise Refused(f"{file.name} is {packed}")
        return None
    is_json = _SUFFIXES.get(suffix) == "jsonl"
    if is_json and re.match(rb"\[\s*\{|\{\s*\n", head):
        raise Refused(
            f"{file.name} is one JSON document, not an object on each line: "
            "convert an array with `jq -c '.[]'`"
        )
    if is_json and head.startswith(_UTF_16_MARKS):
        raise Refused(f"{file.name} is UTF-16, and JSON must be UTF-8: save it as that")
    if suffix in _SUFFIXES:
        return _SUFFIXES[suffix]
    for kind, beginning in _BEGINNINGS.items():
        if beginning.match(head):
            return "eml" if kind == "mbox" and in_maildir else kind
    if may_be_text:
        return "text"
    if file.is_named:
        return "jsonl" if b"\n{" in head or head[:1] in b"{" else "csv"
    return None
