"""Numbers as spreadsheets show them."""

import re
from dataclasses import dataclass

from stream_mdl.events import BadRecord

# 1,234 fits the first two, so it is read as neither.
_DECIMAL_COMMA = re.compile(r"[-+]?(\d+|[1-9]\d{0,2}([.\s']\d{3})+),\d+")
_DECIMAL_POINT = re.compile(r"[-+]?[1-9]\d{0,2}([,\s']\d{3})+(\.\d+)?")
_THOUSANDS_POINTS = re.compile(r"[-+]?[1-9]\d{0,2}(\.\d{3})+")


@dataclass
class Numbers:
    """The columns of one table that may hold numbers."""

    names: list[str]
    has_decimal_commas: bool = False

    def make_plain(self, record: dict[str, str]) -> None:
        for name in self.names:
            cell = record[name]
            if cell.isalnum():
                continue
            by_comma, by_point = _DECIMAL_COMMA.fullmatch(cell), _DECIMAL_POINT.fullmatch(cell)
            if (by_comma and by_point) or (
                self.has_decimal_commas and _THOUSANDS_POINTS.fullmatch(cell)
            ):
                raise BadRecord(
                    "invalid_field",
                    f"{cell} in {name!r} is ambiguous: save numbers with no thousands separator, "
                    "and with a decimal point",
                )
            if by_comma:
                record[name] = re.sub(r"[.\s']", "", cell).replace(",", ".")
                self.has_decimal_commas = True
            elif by_point:
                record[name] = re.sub(r"[,\s']", "", cell)
