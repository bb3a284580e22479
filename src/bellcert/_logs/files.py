"""Opens tables as people save them, and hands out their rows in batches."""

import csv
import gzip
import os
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, TextIO, TypeVar

import fastexcel
import polars as pl

from bellcert._errors import InputError

BATCH_ROWS = 1 << 19
BLOCK_CHARACTERS = 1 << 22
_HEADER_SEARCH_ROWS = 100
_SEPARATORS = ",;\t|"
_UNREADABLE = (OSError, EOFError, csv.Error, pl.exceptions.PolarsError, fastexcel.FastExcelError)

_Batch = TypeVar("_Batch")
Read = Callable[[list[int]], Iterator[pl.DataFrame]]


@dataclass(frozen=True)
class Sheet:
    """A table that has been opened but not read.

    Attributes
    ----------
    first_row
        The number of the row below the header: as a spreadsheet shows it in a file of text or
        cells, and 0 in a frame.
    typed
        Whether columns have types of their own. If not, every value is text.
    read
        Gives the columns at some positions, in batches.
    """

    name: str
    header: Sequence[str]
    first_row: int
    typed: bool
    read: Read

    def batches(self, positions: list[int]) -> Iterator[tuple[int, pl.DataFrame]]:
        """Each batch with the number of its first row."""
        row = self.first_row
        with _reading(self.name), read_ahead(self.read(positions)) as frames:
            for frame in frames:
                yield row, frame
                row += frame.height

    def error(self, row: int, complaint: str, kind: type[InputError] = InputError) -> InputError:
        counting = " (counting from 0)" if self.typed else ""
        return kind(f"Row {row} of {self.name}{counting} {complaint}.")


def open_sheet(
    data: Any,
    expected: Collection[str],
    *,
    encoding: str = "utf-8",
    separator: str | None = None,
    sheet: str | None = None,
) -> Sheet:
    """Open a path or a frame. The header is the row with most of the `expected` column names."""
    if not isinstance(data, str | os.PathLike):
        return _open_frame(data)
    path, names = Path(data).expanduser(), set(map(plain_name, expected))
    if not path.exists():
        raise InputError(f"There is no file {path}; check the path.")
    with _reading(path.name):
        if path.is_dir() or path.suffix.lower() in (".parquet", ".pq"):
            return _open_lazy(path.name, pl.scan_parquet(path, glob=False))
        if path.suffix.lower() in (".xlsx", ".xlsm", ".xls", ".ods"):
            return _open_workbook(path, names, sheet)
        return _open_text(path, names, encoding, separator)


def read_text_table(path: str | os.PathLike[str], *, encoding: str = "utf-8") -> pl.DataFrame:
    """A small table with a `state` column: trimmed text, null where blank, lower-case headers."""
    sheet = open_sheet(path, ("state", "action"), encoding=encoding)
    positions = [position for position, name in enumerate(sheet.header) if name]
    names = [sheet.header[position].lower() for position in positions]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"{sheet.name} has two columns named {repeated[0]!r}; rename one.")
    frames = [frame for _, frame in sheet.batches(positions)]
    if not frames:
        raise InputError(f"{sheet.name} has no rows below its header.")
    with _reading(sheet.name):
        text = pl.concat(frames).select(pl.all().cast(pl.String).str.strip_chars())
    text.columns = names
    return text.select(pl.all().replace("", None)).filter(pl.any_horizontal(pl.all().is_not_null()))


@contextmanager
def read_ahead(batches: Iterator[_Batch]) -> Iterator[Iterator[_Batch]]:
    """The same batches, of which another thread prepares the next while one is in use."""

    def prepared() -> Iterator[_Batch]:
        coming = thread.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = thread.submit(next, batches, None)
            yield batch

    with ThreadPoolExecutor(1) as thread:
        yield prepared()


def plain_name(name: str) -> str:
    """A column name without its letter case, spaces and punctuation."""
    return "".join(filter(str.isalnum, name.casefold())) or name.strip()


def is_blank(column: pl.Series) -> pl.Series:
    if column.dtype == pl.String and (column < "!").any():  # which spares most columns the strip
        return (column.str.strip_chars() == "").fill_null(True)
    return column.is_nan().fill_null(True) if column.dtype.is_float() else column.is_null()


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        raise InputError(
            f"{name} is not text in the encoding given ({error}). Name its encoding with "
            "encoding=, such as cp1252 or utf-16."
        ) from None
    except _UNREADABLE as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{name} cannot be read as a table: {cause:.200}") from None


def _header_score(cells: Sequence[str | None], expected: set[str]) -> tuple[int, int]:
    """With no expected name in sight, the widest row wins, so that a message can show it."""
    names = [plain_name(cell) for cell in cells if cell and cell.strip()]
    return len(expected.intersection(names)), len(names)


def _open_frame(data: Any) -> Sheet:
    pandas = sys.modules.get("pandas")
    if pandas is not None and isinstance(data, pandas.DataFrame):
        indexed = [name for name in data.index.names if name not in (None, *data.columns)]
        frame = data.reset_index(indexed) if indexed else data
        header = [str(name) for name in frame.columns]
        return Sheet("the frame", header, 0, True, partial(_read_pandas, frame))
    if not isinstance(data, pl.DataFrame | pl.LazyFrame):
        raise InputError(
            f"A log is the path of a file, or a polars or pandas frame, not {data!r:.100}."
        )
    return _open_lazy("the frame", data.lazy())


def _read_pandas(frame: Any, positions: list[int]) -> Iterator[pl.DataFrame]:
    for start in range(0, len(frame), BATCH_ROWS):
        batch = frame.iloc[start : start + BATCH_ROWS]
        yield pl.DataFrame({str(p): _from_pandas(batch.iloc[:, p]) for p in positions})


def _from_pandas(column: Any) -> pl.Series:
    if isinstance(column.iloc[0], tuple):  # polars' lists hold one type, and a state may mix them
        return pl.Series(column.tolist(), dtype=pl.Object)
    try:
        return pl.Series(column)
    except (TypeError, ValueError):
        raise InputError(
            f"Column {column.name!r} of the frame mixes types. Convert it with astype(str)."
        ) from None


def _open_lazy(name: str, frame: pl.LazyFrame) -> Sheet:
    def read(positions: list[int]) -> Iterator[pl.DataFrame]:
        for batch in frame.select(pl.nth(positions)).collect_batches(chunk_size=BATCH_ROWS):
            yield batch.rechunk()

    return Sheet(name, frame.collect_schema().names(), 0, True, read)


def _open_workbook(path: Path, expected: set[str], sheet: str | None) -> Sheet:
    book = fastexcel.read_excel(path)
    if sheet is not None and sheet not in book.sheet_names:
        raise InputError(f"{path.name} has no sheet {sheet!r}; sheet= takes {book.sheet_names}.")
    found = {}
    for name in book.sheet_names if sheet is None else [sheet]:
        cells = _cells_as_text(book, name)
        scores = [_header_score(row, expected) for row in cells.head(_HEADER_SEARCH_ROWS).rows()]
        if scores:
            found[name] = max(scores)[0], scores.index(max(scores)), cells
    if not found:
        raise InputError(f"{path.name} is empty.")
    most = max(matches for matches, _, _ in found.values())
    best = [name for name in found if found[name][0] >= min(most, 2)]
    if len(best) > 1:
        raise InputError(f"{path.name} has the sheets {best}; choose one with sheet=.")
    _, above, cells = found[best[0]]
    header = [(cell or "").strip() for cell in cells.row(above)]
    body = cells.slice(above + 1)
    return Sheet(path.name, header, above + 2, False, lambda positions: iter([body[:, positions]]))


def _cells_as_text(book: fastexcel.ExcelReader, name: str) -> pl.DataFrame:
    load = partial(book.load_sheet, name, header_row=None, skip_rows=0)
    text, numbers = load(dtypes="string").to_polars(), load(dtypes="float").to_polars()
    # fastexcel rounds to nine decimals when it turns a number into text.
    return text.with_columns(
        pl.when(column.cast(pl.Float64, strict=False) != exact)
        .then(exact.cast(pl.String))
        .otherwise(column)
        .alias(column.name)
        for column, exact in zip(text, numbers, strict=True)
    )


def _open_text(path: Path, expected: set[str], encoding: str, separator: str | None) -> Sheet:
    if separator is not None and len(separator.encode()) != 1:
        raise InputError(f"separator= must be one ASCII character, not {separator!r}.")
    try:
        with _text(path, encoding) as file:
            lines = [line.lstrip("\ufeff") for line in islice(file, _HEADER_SEARCH_ROWS)]
    except LookupError:
        raise InputError(f"encoding= must be one such as cp1252, not {encoding!r}.") from None
    candidates = [
        ([cell.strip() for cell in cells], mark, number)
        for number, line in enumerate(lines, 1)
        for mark in separator or _SEPARATORS
        for cells in csv.reader([line], delimiter=mark, skipinitialspace=True)
        if line.strip()
    ]
    if not candidates:
        raise InputError(f"{path.name} is empty.")
    header, mark, number = max(candidates, key=lambda found: _header_score(found[0], expected))

    def read(positions: list[int]) -> Iterator[pl.DataFrame]:
        with _text(path, encoding) as file:
            row = len(list(islice(file, number))) + 1
            for block in _blocks(file):
                frame = _parse_block(sheet, row, block, mark, positions)
                row += frame.height
                yield frame

    sheet = Sheet(path.name, header, number + 1, False, read)
    return sheet


def _text(path: Path, encoding: str) -> TextIO:
    if path.suffix.lower() == ".gz":
        return gzip.open(path, "rt", encoding=encoding)
    return path.open(encoding=encoding)


def _blocks(file: TextIO) -> Iterator[str]:
    """Whole rows, a few megabytes at a time. A line break between quotes ends no row."""
    while block := file.read(BLOCK_CHARACTERS):
        parts = [block, file.readline()]
        quotes = sum(part.count('"') for part in parts if '"' in part)
        while quotes % 2 and (line := file.readline()):
            parts.append(line)
            quotes += line.count('"')
        yield "".join(parts)


def _parse_block(
    sheet: Sheet, row: int, block: str, separator: str, positions: list[int]
) -> pl.DataFrame:
    width = len(sheet.header)
    try:
        fields = pl.scan_csv(
            block.encode(),
            has_header=False,
            separator=separator,
            schema={str(position): pl.String for position in range(width + 1)},
            missing_columns="insert",
            extra_columns="ignore",
            truncate_ragged_lines=True,
        )
        frame = fields.select(pl.nth([*positions, width])).collect()
    except pl.exceptions.ComputeError:
        odd = (number for number, line in enumerate(block.split("\n")) if line.count('"') % 2)
        if (offset := next(odd, None)) is None:
            raise
        complaint = 'has a stray quote ("). Put its field in quotes, and double the quote itself'
        raise sheet.error(row + offset, complaint) from None
    surplus = frame.drop_in_place(str(width))
    if surplus.count() and not (blank := is_blank(surplus)).all():
        raise sheet.error(
            row + blank.not_().arg_true()[0],
            f"has more fields than the {width} of the header. Put values that contain "
            f"{separator!r} in quotes, or name the right separator=",
        )
    return frame
