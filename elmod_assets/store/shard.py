"""A stored shard: reading it, and telling whether it is whole."""

from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from elmod_assets.errors import ElmodError
from elmod_assets.store.files import (
    CutOff,
    entries,
    file_digest,
    fingerprint,
    is_remote,
    opened,
    read_json,
    write_json,
)

PARQUET = {"compression": "zstd", "write_statistics": ["doc_id", "hash"], "write_page_checksum": True}
ADDED_COLUMNS = {"metadata": pl.String}  # null where an earlier release has written the shard


class Piece(NamedTuple):
    """An input file, or a stretch of a large one, whose rows lie together in a shard of text."""

    key: str  # the first half of its documents' ids
    file: str
    address: str  # a hash of what it was made from; empty if that is not known
    extractor: int  # the version that read it
    rows: int
    weight: int  # about the bytes that its rows take in memory
    input_bytes: int


@dataclass(frozen=True)
class Shard:
    """A Parquet file, perhaps with side files. Its receipt, written last, says that it is whole."""

    name: str  # of the first input file that it descends from
    stem: Path  # its folder and the fingerprint of what it was made from
    digest: str  # of what it hands on; later stages depend on this alone
    counts: dict[str, float]
    pieces: tuple[Piece, ...] = ()  # of a shard of extracted text

    @property
    def path(self) -> Path:
        return self.side(".parquet")

    @property
    def receipt(self) -> Path:
        return self.side(".json")

    def side(self, suffix: str) -> Path:
        return self.stem.with_suffix(suffix)

    @contextmanager
    def parquet(self) -> Iterator[pq.ParquetFile]:
        try:
            with opened(self.path) if is_remote(self.path) else pa.OSFile(str(self.path)) as file:
                yield pq.ParquetFile(file, page_checksum_verification=True)
        except OSError, pa.ArrowException:
            if finished(self.name, self.stem, verify=True):
                raise
            raise Damaged(self.path) from None

    def read(self, *columns: str) -> pl.DataFrame:
        """Reads those of the columns that the shard has. Without any, it reads all."""
        with self.parquet() as file:
            own = [name for name in columns if name in file.schema_arrow.names]
            return pl.DataFrame(file.read(own or None, use_threads=False))

    def values_at(self, column: str, rows: list[int]) -> list[Any]:
        """Reads only the row groups that these rows are in."""
        values, first = dict[int, Any](), 0
        with self.parquet() as file:
            for group in range(file.num_row_groups):
                end = first + file.metadata.row_group(group).num_rows
                if own := [row for row in rows if first <= row < end]:
                    read = file.read_row_group(group, [column], use_threads=False)[column]
                    values |= {row: read[row - first].as_py() for row in own}
                first = end
        return [values[row] for row in rows]

    def batches(self, *columns: str) -> Iterator[pl.DataFrame]:
        """The batches as they were written, so memory does not grow with the shard."""
        with self.parquet() as file:
            lacking = [name for name in columns if name in ADDED_COLUMNS.keys() - file.schema_arrow.names]
            own = [name for name in columns if name not in lacking]
            for group in range(file.num_row_groups):
                batch = pl.DataFrame(file.read_row_group(group, own or None, use_threads=False))
                yield batch.with_columns(pl.lit(None, ADDED_COLUMNS[name]).alias(name) for name in lacking)


class Damaged(ElmodError):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.path = path

    def __str__(self) -> str:
        return f"{self.path} is damaged or missing; `elmod run --verify` builds it again."


def checksum_of(files: list[Path]) -> str:
    return fingerprint([file_digest(path) for path in files])


def write_receipt(shard: Shard, sizes: dict[str, int], checksum: str) -> None:
    content = {"digest": shard.digest, "counts": shard.counts, "pieces": shard.pieces}
    write_json(shard.receipt, content | {"sizes": sizes, "checksum": checksum})


def finished(name: str, stem: Path, verify: bool = False) -> Shard | None:
    """Returns the shard if its files have the sizes on its receipt, and with `verify` the content too."""
    try:
        receipt = read_json(stem.with_suffix(".json"))
        files = {stem.with_suffix(suffix): size for suffix, size in receipt["sizes"].items()}
        whole = all(path.stat().st_size == size for path, size in files.items())
        if whole and verify:
            whole = receipt.get("checksum", receipt["digest"]) == checksum_of(list(files))
        pieces = tuple(Piece(*piece) for piece in receipt.get("pieces", ()))
        return Shard(name, stem, receipt["digest"], receipt["counts"], pieces) if whole else None
    except FileNotFoundError, CutOff, KeyError, TypeError:
        return None


def stored_shards(folder: Path, but_for: Container[str] = ()) -> Iterator[Shard]:
    """Every shard in a stage's folder, whatever recipe it was made for. Their names are not known.

    `but_for` has the file names, without a suffix, of those that are not wanted.
    """
    for name in entries(folder):
        stem_name = name.removesuffix(".parquet")
        if stem_name != name and not name.startswith(".") and stem_name not in but_for:
            stem, digest = folder / stem_name, ""
            with suppress(FileNotFoundError, CutOff):
                digest = read_json(stem.with_suffix(".json"))["digest"]
            yield Shard("", stem, digest, {})


def update_receipt(shard: Shard) -> None:
    """Records the files as a takedown has changed them. The digest stays, so nothing later is rebuilt."""
    with suppress(FileNotFoundError, CutOff):
        receipt = read_json(shard.receipt)
        files = {suffix: shard.side(suffix) for suffix in receipt["sizes"]}
        sizes = {suffix: path.stat().st_size for suffix, path in files.items()}
        write_json(shard.receipt, receipt | {"sizes": sizes, "checksum": checksum_of(list(files.values()))})
