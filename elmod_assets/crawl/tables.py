"""Reading rows from JSONL, Parquet, Arrow, CSV and YAML, and documents from plain text."""

import csv
import json
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, groupby
from pathlib import Path
from typing import Any, BinaryIO, TextIO

import pyarrow as pa
import pyarrow.parquet as pq

from elmod_assets.crawl.inputs import format_of
from elmod_assets.crawl.locations import Opener, as_text, suffixes, text_errors
from elmod_assets.crawl.record import Record
from elmod_assets.crawl.stretches import Stretch, batches_in, lines_in
from elmod_assets.errors import BadFile
from elmod_assets.recipe.curation import Extract
from elmod_assets.recipe.yaml_file import parse

Row = dict[str, Any]
MAX_LINE_CHARACTERS = 256 << 20
_ROWS_AT_ONCE = 256
_SEPARATED = (".csv", ".tsv")
_ARROW_FILE = b"ARROW1"


def _lines(text: TextIO, first: int = 1) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_CHARACTERS), ""), first):
        if len(line) == MAX_LINE_CHARACTERS:
            raise BadFile(f"has over {MAX_LINE_CHARACTERS >> 20} million characters in line {number}")
        yield number, line


def _json_values(text: TextIO, first: int = 1) -> Iterator[tuple[int, Any]]:
    lines = ((number, line) for number, line in _lines(text, first) if line.strip())
    for place, (number, line) in enumerate(lines):
        # One JSON array rather than an object a line.
        is_array = (place, first) == (0, 1) and line.lstrip().startswith("[")
        try:
            if is_array:
                yield from enumerate(json.loads(line + text.read(MAX_LINE_CHARACTERS), strict=False), 1)
            else:
                # Files joined with cat have a byte-order mark in their middle.
                yield number, json.loads(line.lstrip("\ufeff"), strict=False)
        except json.JSONDecodeError as error:
            at = number + (error.lineno - 1 if is_array else 0)
            raise BadFile(f"is not valid JSON in line {at} ({error.msg.removesuffix(' at')})") from None
        except RecursionError:
            raise BadFile(f"is nested too deeply in line {number}") from None


def _separated(text: TextIO, bare_tabs: Callable[[], bool]) -> Iterator[tuple[int, Any]]:
    """Yields each row of a CSV or TSV file with its line's number. The first line shows the separator.

    If that is a tab, `bare_tabs` says whether a quote is part of the text.
    """
    lines = (line for _, line in _lines(text))
    blank = 0
    for header in lines:
        if header.strip(" \t,;\n"):
            break
        blank += 1
    else:
        return
    separator = max("\t;,", key=header.count)
    is_bare = separator == "\t" and bare_tabs()
    quoting: Any = csv.QUOTE_NONE if is_bare else csv.QUOTE_MINIMAL
    csv.field_size_limit(MAX_LINE_CHARACTERS)
    reader = csv.reader(
        chain([header], lines), delimiter=separator, quoting=quoting, strict=True, skipinitialspace=True
    )
    start = blank + 1
    try:
        names = next(reader)
        start = blank + reader.line_num + 1  # a row is known by its first line
        for cells in reader:
            has_surplus = any(cells[len(names) :])
            is_broken_by_quote = is_bare and len(cells) < len(names) and '"' in "".join(cells)
            if has_surplus or is_broken_by_quote:
                raise csv.Error(f"it has {len(cells)} cells for {len(names)} columns")
            if any(map(str.strip, cells)):
                yield start, dict(zip(names, cells, strict=False))
            start = blank + reader.line_num + 1
    except csv.Error as error:
        raise BadFile(f"is no valid table in line {start} ({error})") from None


def _has_stray_quotes(location: str, opener: Opener) -> bool:
    """Returns whether a TSV file has quotes that do not enclose cells, which only the whole file tells.

    Spreadsheets quote cells between tabs, and data sets such as MLQE-PE do not.
    """
    with opener.open_text(location) as text:
        try:
            deque(_separated(text, lambda: False), maxlen=0)
        except BadFile:
            return True
    return False


def is_table(location: str) -> bool:
    return format_of(location) in ("jsonl", "parquet", "arrow") or suffixes(location)[0] in _SEPARATED


def place_name(location: str) -> str:
    """Returns what the numbers of the file's rows count: "line" or "row"."""
    return "line" if suffixes(location)[0] in (*_SEPARATED, ".jsonl", ".ndjson", ".jsonlines", "") else "row"


def _parquet_batches(stream: BinaryIO, stretch: Stretch | None) -> Iterator[Any]:
    file = pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
    return batches_in(file, stretch, _ROWS_AT_ONCE) if stretch else file.iter_batches(_ROWS_AT_ONCE)


def _arrow_batches(stream: BinaryIO) -> Iterator[Any]:
    """Reads Arrow's stream format, which `datasets` writes, or its file format, which Polars writes."""
    is_file = stream.read(len(_ARROW_FILE)) == _ARROW_FILE
    stream.seek(0)
    if is_file:
        file = pa.ipc.open_file(stream)
        return map(file.get_batch, range(file.num_record_batches))
    return pa.ipc.open_stream(stream)


def read_values(location: str, opener: Opener, stretch: Stretch | None = None) -> Iterator[tuple[int, Any]]:
    """Yields each row of a table in any format as it is, with its line or row number."""
    kind, first = format_of(location), stretch.first if stretch else 1
    if kind in ("parquet", "arrow"):
        with opener.open(location, seekable=True) as file:
            try:
                parts = _parquet_batches(file, stretch) if kind == "parquet" else _arrow_batches(file)
                rows = (part.to_pylist(maps_as_pydicts="lossy") for part in parts)
                yield from enumerate(chain.from_iterable(rows), first)
            except (pa.ArrowException, OSError, OverflowError, UnicodeDecodeError) as error:
                raise BadFile(f"is cut off, corrupt or not {kind.title()} ({error})") from None
    elif stretch:
        with opener.open(location), text_errors():  # opening it says if it is gone
            yield from _json_values(as_text(lines_in(Path(location), stretch)), first)
    else:
        with opener.open_text(location) as text:
            suffix = suffixes(location)[0]
            if suffix in (".yaml", ".yml"):
                yield from enumerate(parse(text.read(), location) or [], 1)
            elif suffix in _SEPARATED:
                yield from _separated(text, partial(_has_stray_quotes, location, opener))
            else:
                yield from _json_values(text)


def read_rows(location: str, opener: Opener, stretch: Stretch | None = None) -> Iterator[tuple[int, Row]]:
    """Yields each row with its line or row number, and with its column names in lower case."""
    for number, value in read_values(location, opener, stretch):
        if not isinstance(value, dict):
            raise BadFile(f"has no columns in row {number}; each row must be an object")
        yield number, with_plain_names(value)


def with_plain_names(row: dict[Any, Any]) -> Row:
    return {str(key).strip().lower(): cell for key, cell in row.items()}


def column(row: Row, name: str, number: int) -> Any:
    if name.lower() not in row:
        raise BadFile(f"has no column `{name}` in row {number}, only {', '.join(list(row)[:12]) or 'none'}")
    return row[name.lower()]


def score_in(row: Row, name: str, number: int, highest: int) -> float:
    """Returns the row's score, which may have a decimal point or a decimal comma."""
    given = str(column(row, name, number)).strip()
    with suppress(ValueError):
        if 0 <= (score := float(given.replace(",", "."))) <= highest:
            return score
    raise BadFile(
        f"has the score {given[:20] or 'missing'} in row {number}, which is no number from 0 to {highest}"
    )


def encodable(text: str) -> str:
    """Returns the text without halves of surrogate pairs, which JSON can spell and UTF-8 cannot."""
    return text if text.isascii() else text.encode("utf-8", "ignore").decode()


def sized(record: Record, text: str, max_bytes: int) -> Record:
    """Gives the record its text, or drops it as too large."""
    may_be_too_large = 4 * len(text) > max_bytes  # a character has at most four bytes
    if may_be_too_large and (size := len(text.encode())) > max_bytes:
        return record.drop("too_large", size, max_bytes)
    record.text = text
    return record


def _documents(text: TextIO, split: str) -> Iterator[list[tuple[int, str]]]:
    """Returns the numbered lines of each document: one line, or all up to the next blank one."""
    if split == "line":
        return ([(number, line)] for number, line in _lines(text) if line.strip())
    groups = groupby(_lines(text), key=lambda numbered: bool(numbered[1].strip()))
    return (list(group) for has_text, group in groups if has_text)


def read_plain(location: str, opener: Opener, settings: Extract) -> Iterator[Record]:
    limit = settings.max_page_bytes
    with opener.open_text(location) as text:
        if settings.split == "file":
            content = text.read(limit + 1)
            if len(content.encode()) > limit:
                raise BadFile(f"is over {limit:,} bytes, too long for one document (set split to line)")
            yield Record(1, text=content)
            return
        for lines in _documents(text, settings.split):
            first_number, _ = lines[0]
            yield sized(Record(first_number), "".join(line for _, line in lines), limit)
