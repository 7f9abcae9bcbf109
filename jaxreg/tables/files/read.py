"""Open a DataFrame or a file as a table of named columns, whole or a chunk at a time."""

import contextlib
import csv
import itertools
import os
import re
import zipfile
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from jaxreg.errors import JaxregError, import_extra
from jaxreg.tables.names import find_columns, loosely
from jaxreg.tables.progress import progress_bar

STREAM_BYTES = 2**28  # of text, beyond which a file is read in chunks
STREAM_CELLS = 50_000_000  # likewise, of Parquet
CHUNK_CELLS = 2_000_000
HEAD_ROWS = 100  # in which to find the separator and the header


@dataclass(frozen=True)
class Format:
    """What a file leaves unsaid. All of it is worked out, unless the file is ambiguous."""

    encoding: str = "utf-8-sig"
    separator: str | None = None
    decimal: str | None = None
    date_format: str | None = None
    sheet: str | None = None
    categorical: Sequence[str] = ()
    stream: bool | None = None


@dataclass(frozen=True)
class Table:
    names: list[str]
    chunks: Callable[[], Iterator[pd.DataFrame]]  # whose columns are numbered from 0
    streamed: bool = False
    separator: str | None = None
    first_line: int | None = None  # of the file, on which row 0 stands
    hint: str = ""  # for when a column is not found

    def find(self, wanted: Sequence[object]) -> list[int]:
        return find_columns(wanted, self.names, self.hint)

    def locate(self, row: Any) -> str:
        line = "" if self.first_line is None else f" (line {row + self.first_line} of the file)"
        return f"row {row!r}{line}" if isinstance(row, str) else f"row {row}{line}"


def hints_at_thousands(cells: Collection[str]) -> bool:
    """Whether 1.200 stands beside 850: whoever wrote decimals so would have written 1.2."""
    return all(any(re.fullmatch(p, c) for c in cells) for p in (r"-?\d+", r"-?[1-9]\d{0,2}\.\d\d0"))


def open_table(data: Any, wanted: Sequence[object], form: Format) -> Table:
    """`wanted` names some of the columns, which tells the header from any titles above it."""
    if isinstance(data, pd.DataFrame):
        return _loaded(data.columns, data)
    if not isinstance(data, str | os.PathLike):
        raise JaxregError(f"data must be a DataFrame or a path, not {type(data).__name__}")
    path = Path(data).expanduser()
    kind = path.suffix.lower()
    if kind in (".xls", ".ods", ".gz", ".zip"):
        raise JaxregError(f"{kind} files are not read; save the table as plain CSV or .xlsx")
    reader = {".xlsx": _excel, ".xlsm": _excel, ".parquet": _parquet, ".pq": _parquet}.get(
        kind, _text
    )
    with _reading(path):
        return reader(path, wanted, form)


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except JaxregError:
        raise
    except UnicodeError as error:
        raise JaxregError(
            f"{str(path)!r} is not {getattr(error, 'encoding', 'valid')} text; "
            "set the encoding option, for example to latin-1, cp1252 or utf-16"
        ) from error
    except (OSError, ValueError, LookupError, csv.Error, zipfile.BadZipFile) as error:
        cause = getattr(error, "strerror", None) or str(error).strip()
        raise JaxregError(f"cannot read {str(path)!r}: {cause}") from error


def _loaded(names: Any, frame: pd.DataFrame, **details: Any) -> Table:
    numbered = frame.set_axis(range(frame.shape[1]), axis=1)
    return Table([str(name) for name in names], lambda: iter([numbered]), **details)


def _excel(path: Path, wanted: Sequence[object], form: Format) -> Table:
    import_extra("openpyxl", "files")
    sheet = pd.read_excel(
        path,
        form.sheet or 0,
        header=None,
        dtype=object,
        keep_default_na=False,
        na_values=[""],
        engine="openpyxl",
    )
    head = sheet.head(HEAD_ROWS).fillna("").map(lambda cell: str(cell).strip()).to_numpy().tolist()
    header = _find_header(head, wanted)
    body = sheet.iloc[header + 1 :].reset_index(drop=True).infer_objects()
    return _loaded(
        head[header],
        _without_empty_rows(body),
        first_line=header + 2,
        hint="; for another sheet, set the sheet option",
    )


def _parquet(path: Path, wanted: Sequence[object], form: Format) -> Table:
    parquet = import_extra("pyarrow.parquet", "files")
    with parquet.ParquetFile(path) as file:
        n, names = file.metadata.num_rows, list(file.schema_arrow.empty_table().to_pandas())
        if not (n * len(names) > STREAM_CELLS if form.stream is None else form.stream):
            return _loaded(names, file.read().to_pandas())

    def chunks() -> Iterator[pd.DataFrame]:
        done = 0
        with (
            _reading(path),
            parquet.ParquetFile(path) as file,
            progress_bar("Reading", True, n) as show,
        ):
            for batch in file.iter_batches(CHUNK_CELLS // len(names) + 1):
                chunk = batch.to_pandas().set_axis(range(len(names)), axis=1)
                yield chunk.set_axis(range(done, done + len(chunk)))
                show(done := done + len(chunk))

    return Table([str(name) for name in names], chunks, streamed=True)


def _text(path: Path, wanted: Sequence[object], form: Format) -> Table:
    with path.open(encoding=form.encoding) as file:
        lines = list(itertools.islice(file, HEAD_ROWS))
    separator = _find_separator(lines, wanted, form.separator)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    head, ends = [], []
    for row in reader:
        head.append([cell.strip().lstrip("\ufeff") for cell in row])
        ends.append(reader.line_num)
    header = _find_header(head, wanted)
    names, first_line = head[header], ends[header] + 1
    width = max(map(len, head[header:])) + 1  # one spare, to catch a row that is too long

    # pandas parses plain numbers fastest, but would settle 1.234 without seeing the other columns.
    commas = any(re.search(r"\d,\d", cell) for row in head[header + 1 :] for cell in row)
    as_text = {loosely(name) for name in form.categorical}
    dtype: Any = {i: str for i, name in enumerate(names) if loosely(name) in as_text}
    points = any(map(hints_at_thousands, itertools.zip_longest(*head[header + 1 :], fillvalue="")))
    if commas or points or separator == ";" or form.decimal == ",":
        dtype = str
    size = path.stat().st_size
    streamed = size > STREAM_BYTES if form.stream is None else form.stream

    def chunks() -> Iterator[pd.DataFrame]:
        with (
            _reading(path),
            path.open(encoding=form.encoding) as file,
            progress_bar("Reading", size > 2**24, size if streamed else None) as show,
        ):
            for _ in range(first_line - 1):
                file.readline()
            for chunk in pd.read_csv(
                file,
                sep=separator,
                names=range(width),
                index_col=False,
                dtype=dtype,
                keep_default_na=False,
                na_values=[""],
                skipinitialspace=True,
                skip_blank_lines=False,
                low_memory=False,
                chunksize=CHUNK_CELLS // width + 1 if streamed else 2**31 - 1,
            ):
                extra = _without_empty_rows(chunk.iloc[:, len(names) :])
                if len(extra):
                    raise JaxregError(
                        f"line {extra.index[0] + first_line} has more cells than the header on "
                        f"line {first_line - 1}; name each column, and quote any {separator!r}"
                    )
                yield _without_empty_rows(chunk.iloc[:, : len(names)])
                show(os.lseek(file.fileno(), 0, os.SEEK_CUR))

    hint = "; if that should be several, set the separator option" * (len(names) == 1)
    table = Table(names, chunks, streamed, separator, first_line, hint)
    loaded = [] if streamed else list(chunks())
    return table if streamed else replace(table, chunks=lambda: iter(loaded))


def _find_separator(lines: list[str], wanted: Sequence[object], given: str | None) -> str:
    """The one that splits most lines alike. Commas come last, as they also stand in numbers."""
    if given is not None:
        given = given.replace("\\t", "\t")
        if len(given) != 1:
            raise JaxregError(f"separator must be one character, not {given!r}")
        return given

    if len(wanted) == 1 and _is_one_column(lines, wanted[0]):
        return "\t"

    def agreement(separator: str) -> int:
        rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)

    # A trailing separator may be on the header alone, which costs the true one a line.
    best = max("\t;|,", key=lambda separator: agreement(separator) - (separator == ","))
    return best if agreement(best) else ","


def _is_one_column(lines: list[str], name: object) -> bool:
    """Whether the name heads a column of its own, and is no title above a wider header."""
    found = [line for line in map(loosely, lines) if loosely(name) in line]
    return bool(found) and all(line.strip('"') == loosely(name) for line in found)


def _find_header(head: list[list[str]], wanted: Sequence[object]) -> int:
    """The row with the most wanted names, of those that are too full to be a title."""
    filled = [sum(map(bool, row)) for row in head]
    if not any(filled):
        raise JaxregError("the file has no table at its start")
    names = {loosely(name) for name in wanted}
    candidates = [i for i, count in enumerate(filled) if count >= min(2, max(filled))]
    return max(
        candidates,
        key=lambda i: (len(names & set(map(loosely, head[i]))), 2 * filled[i] > max(filled)),
    )


def _without_empty_rows(frame: pd.DataFrame) -> pd.DataFrame:
    empty = frame[frame.select_dtypes(exclude=["object", "str"]).isna().all(axis=1)]
    for column in frame.select_dtypes(["object", "str"]):
        empty = empty[empty[column].fillna("").astype(str).str.strip() == ""]
    return frame.drop(empty.index)
