"""Reads flags, numbers and times, and refuses those that could mean two things."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import polars as pl

from bellcert._errors import MAX_SAMPLES
from bellcert._logs.files import is_blank

_FLAGS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "1.0"), 1),
    **dict.fromkeys(("false", "f", "no", "n", "0", "0.0", "", "none"), 0),
}
_EITHER_WAY = r"^[-+−]?[1-9]\d{0,2}([.,]\d{3})+$"  # 1,250 is 1¼ or 1250
_NAME_THE_MARK = "which can be read in two ways. Name the decimal mark: decimal='.' or decimal=','"
_NUMBER = re.compile(r"[-+−]?\d*[.,]?\d+([eE][-+]?\d+)?")
_DAY_AND_MONTH = re.compile(r"\d\d?([-/.])\d\d?\1\d\d(\d\d)?\b")
_COMMON_ISO = (
    "%Y-%m-%d",
    "%Y-%m-%d %H:%M:%S%.f",
    "%Y-%m-%dT%H:%M:%S%.f",
    "%Y-%m-%dT%H:%M:%S%.f%#z",
)
_MOMENT = pl.Datetime("us", "UTC")


class BadValue(Exception):
    """The value at `position` in a column cannot be used."""

    def __init__(self, position: int, complaint: str) -> None:
        self.position, self.complaint = position, complaint


def refuse(wrong: pl.Series, complaint: str) -> None:
    if wrong.any():
        raise BadValue(wrong.arg_true()[0], complaint)


def flag(value: Any) -> int:
    """1 for true and 0 for false. A blank is false."""
    try:
        return _FLAGS[str(value).strip(' \t"').lower()]
    except KeyError:
        raise ValueError("which is not a flag. Write true or false, 1 or 0, yes or no") from None


class Numbers:
    """Reads a column of numbers. Unless `decimal` is given, the first fractions show the mark."""

    def __init__(self, decimal: str | None) -> None:
        self._mark, self._given = decimal, decimal is not None

    def real(self, column: pl.Series) -> pl.Series:
        """Floats, null where blank."""
        if column.dtype.is_numeric() or column.dtype == pl.Boolean:
            return column.cast(pl.Float64)
        text = column.cast(pl.String)
        numbers = text.cast(pl.Float64, strict=False)
        plain = numbers.null_count() == text.null_count()
        if self._mark is None and not plain and _shows_decimal_comma(text):
            self._mark = ","
        elif self._mark is None and text.str.contains(".", literal=True).any():
            self._mark = "."
        if plain and self._mark != ",":
            return numbers
        numbers = self._standard(text).cast(pl.Float64, strict=False)
        refuse(
            numbers.is_null() & ~is_blank(text),
            "which is not a number. Correct it, or set decimal= if it has a comma or a point",
        )
        return numbers

    def counts(self, column: pl.Series) -> pl.Series:
        if column.dtype == pl.String and not self._given:
            refuse(
                column.str.strip_chars().str.contains(_EITHER_WAY),
                _NAME_THE_MARK,
            )
        counts = self.real(column)
        valid = counts.is_between(0, MAX_SAMPLES) & (counts == counts.floor())
        refuse(~valid.fill_null(False), "which is not a number of steps. Give 0, 1, 2, …")
        return counts.cast(pl.Int64)

    def _standard(self, text: pl.Series) -> pl.Series:
        mark, other = (",", ".") if self._mark == "," else (".", ",")
        text = text.str.strip_chars().str.replace("−", "-", literal=True)
        # Thousands are certain if the mark is given or follows them, or if spaces set them apart.
        fraction = rf"([{mark}]\d*){'?' if self._given else ''}"
        for between, tail in ((f"[{other}]", fraction), (r"[\s']", rf"([{mark}]\d*)?")):
            grouped = text.str.contains(rf"^[-+]?[1-9]\d{{0,2}}({between}\d{{3}})+{tail}$")
            text = text.str.replace_all(between, "").zip_with(grouped, text)
        # Swapping the marks leaves a comma, which no number has, wherever the wrong one was used.
        return text.str.replace_many([mark, other], [".", ","])


class Times:
    """Reads a column of times as numbers in the same order."""

    def __init__(self, time_format: str | None, decimal: str | None) -> None:
        self._format, self._numbers = time_format, Numbers(decimal)
        self.are_numbers: bool | None = None

    def __call__(self, column: pl.Series) -> pl.Series:
        refuse(is_blank(column), "but every row needs a time. Fill it in")
        if column.dtype.is_temporal():
            return column.to_physical()
        if column.dtype.is_numeric() and self._format is None:
            self.are_numbers = True
            return column.cast(pl.Int64 if column.dtype.is_integer() else pl.Float64)
        text = column.cast(pl.String)
        if self.are_numbers is None:
            self.are_numbers = not self._format and bool(_NUMBER.fullmatch(text[0].strip()))
        if not self.are_numbers:
            return self._moments(text.str.strip_chars()).to_physical()
        whole = text.str.strip_chars().cast(pl.Int64, strict=False)  # floats blur nanoseconds
        return self._numbers.real(text) if whole.has_nulls() else whole

    def _moments(self, text: pl.Series) -> pl.Series:
        """Python defines what a time means; polars is a faster way to the same for most."""
        for pattern in [self._format] if self._format else _COMMON_ISO:
            if "%f" in pattern:  # which polars takes for a count of nanoseconds
                continue
            with suppress(pl.exceptions.PolarsError):
                fast = text.str.to_datetime(pattern, time_unit="us", time_zone="UTC")
                if (fast.dt.year() >= 1000).all():  # polars takes 01-02-03 for the year 1
                    return fast
        moments = {}
        for value in text.unique(maintain_order=True):
            try:
                moments[value] = self._moment(value)
            except ValueError:
                refuse(text == value, self._complaint(value))
        return text.replace_strict(moments, return_dtype=_MOMENT)

    def _moment(self, text: str) -> datetime:
        if self._format:
            moment = datetime.strptime(text, self._format)
        else:
            moment = datetime.fromisoformat(text.replace("/", "-"))
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)

    def _complaint(self, text: str) -> str:
        if self._format:
            return f"which does not fit time_format={self._format!r}. Correct one or the other"
        if not (date := _DAY_AND_MONTH.match(text)):
            return "which is neither a number nor an ISO 8601 date. Describe it with time_format="
        mark, year = date[1], "%Y" if date[2] else "%y"
        clock = ("", " %H:%M", " %H:%M:%S")[min(text.count(":"), 2)]
        return (
            "and such dates can be read in two ways. Pass "
            f"time_format='%d{mark}%m{mark}{year}{clock}' if the day comes first, or "
            f"time_format='%m{mark}%d{mark}{year}{clock}' if the month does"
        )


def _shows_decimal_comma(text: pl.Series) -> bool:
    commas = text.str.contains(r",[^.]*$")  # in 1,250.5 the mark is the point
    if text.filter(commas).str.strip_chars().str.contains(_EITHER_WAY).all():
        refuse(commas, _NAME_THE_MARK)
    return bool(commas.any())
