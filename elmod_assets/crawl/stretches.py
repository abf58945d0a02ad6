"""Cutting a large JSONL or Parquet file into stretches, so that all workers can share it."""

import io
from collections.abc import Iterator
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from elmod_assets.crawl.locations import decompressed, suffixes, text_errors
from elmod_assets.errors import BadFile

STRETCH_BYTES = 32 << 20
FIRST_BYTES = 4096  # that tell a file's format
_LONGEST_LINE = 1 << 30  # in bytes; more than the reader accepts
_MOST_CUTS = 8  # of one row group, since each reader has to decode the rows before its own
_BEST_COMPRESSION = 16  # of text; a smaller compressed file cannot fill a stretch
_CHUNK = 1 << 22


class Stretch(NamedTuple):
    start: int  # in JSONL the decompressed bytes, in Parquet the rows
    end: int
    first: int  # the number of its first line or row
    digest: str = ""  # of its lines; without one, it changes whenever its file does


def begins_with_object(data: bytes) -> bool:
    """Whether a file's first bytes are those of JSONL."""
    return data[:FIRST_BYTES].lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{")


def _jsonl_stretches(path: Path) -> Iterator[Stretch]:
    start, line = 0, 1
    with path.open("rb") as stream, text_errors():
        file = decompressed(stream, path.name)
        while data := file.read(STRETCH_BYTES):
            if not start and not begins_with_object(data):
                return  # one JSON array, or no JSON at all
            data += file.readline(_LONGEST_LINE)
            yield Stretch(start, start + len(data), line, xxhash.xxh3_128_hexdigest(data)[:24])
            start, line = start + len(data), line + data.count(b"\n")


def _parquet_stretches(path: Path) -> Iterator[Stretch]:
    metadata, cuts, rows, size = pq.read_metadata(path), [0], 0, 0
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        size += group.total_byte_size
        parts = min(_MOST_CUTS, size // STRETCH_BYTES)
        cuts += [rows + group.num_rows * part // parts for part in range(1, parts + 1)]
        rows += group.num_rows
        if parts:
            size = 0
    return (Stretch(start, end, start + 1) for start, end in pairwise([*cuts, rows]) if end > start)


def stretches_of(path: Path, kind: str | None) -> list[Stretch]:
    """Returns the file's stretches, or none if it is read whole. Its reader reports any damage."""
    kind = kind or "jsonl"  # if its name does not say, its first bytes do
    is_compressed = kind == "parquet" or suffixes(path.name)[1]
    smallest = STRETCH_BYTES // _BEST_COMPRESSION if is_compressed else STRETCH_BYTES
    if kind not in ("jsonl", "parquet") or path.stat().st_size <= smallest:
        return []
    try:
        found = list(_jsonl_stretches(path) if kind == "jsonl" else _parquet_stretches(path))
    except OSError, BadFile, pa.ArrowException:
        return []
    return found if len(found) > 1 else []


# A compressed file has no seeking. A worker gets its stretches in order, and goes on from the last one.
_left_open: dict[tuple[Path, int], tuple[BinaryIO, int]] = {}


def lines_in(path: Path, stretch: Stretch) -> BinaryIO:
    """Returns the decompressed bytes of one stretch of a JSONL file."""
    if not suffixes(path.name)[1]:
        with path.open("rb") as plain:
            plain.seek(stretch.start)
            return io.BytesIO(plain.read(stretch.end - stretch.start))
    edition = path, path.stat().st_ctime_ns
    file, position = _left_open.pop(edition, (None, 0))
    _left_open.clear()
    if not file or position > stretch.start:
        file, position = decompressed(path.open("rb"), path.name), 0
    while position < stretch.start and (skipped := file.read(min(_CHUNK, stretch.start - position))):
        position += len(skipped)
    data = file.read(stretch.end - stretch.start)
    _left_open[edition] = file, position + len(data)
    return io.BytesIO(data)


def batches_in(file: pq.ParquetFile, stretch: Stretch, size: int) -> Iterator[Any]:
    """Yields the rows of one stretch of a Parquet file, `size` at a time."""
    bounds = [0, *accumulate(file.metadata.row_group(n).num_rows for n in range(file.num_row_groups))]
    groups = [
        n for n, (low, high) in enumerate(pairwise(bounds)) if low < stretch.end and high > stretch.start
    ]
    row = bounds[groups[0]] if groups else 0
    for batch in file.iter_batches(size, groups):
        if row >= stretch.end:
            return
        yield batch[max(0, stretch.start - row) : stretch.end - row]
        row += len(batch)
