"""An index from 64-bit hashes to the packs that hold them, for billions of entries on a disk or in a bucket.

It is a tree of sorted Parquet files. New entries go into the root. A file that grows too large hands its
entries to 16 children, by the next four bits of their hashes. So a look-up reads one row group on each level,
and two billion entries take four levels.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from elmod_assets.errors import ElmodError
from elmod_assets.store.files import each, opened, publishing
from elmod_assets.store.index import rows_with_hashes

SCHEMA = pl.Schema({"hash": pl.UInt64(), "pack": pl.UInt64()})
MAX_FILE_ROWS = 1 << 19
_GROUP_ROWS = 4096
_MAX_DEPTH = 8  # ends the descent of entries that all have one hash
_READ_TRIES = 3  # in a bucket, a read fails if another run replaces the file meanwhile


class Unreadable(ElmodError):
    """A file of the stored replies, or of their index, is damaged."""


def hashes_of(names: Iterable[str]) -> pl.Series:
    return pl.Series("hash", [xxhash.xxh3_64_intdigest(name.encode()) for name in names], pl.UInt64)


def write_sorted(path: Path, rows: pl.DataFrame, group_rows: int) -> None:
    """Writes rows whose first column is `hash`, so that `read_sorted` can find some of them."""
    with publishing(path) as file:
        pq.write_table(
            rows.sort("hash", maintain_order=True).to_arrow(),
            file,
            row_group_size=group_rows,
            compression="zstd",
            use_dictionary=False,
            write_statistics=["hash"],
            write_page_checksum=True,
        )


def _read(path: Path, hashes: pl.Series | None) -> pl.DataFrame:
    with opened(path) as stream:
        file = pq.ParquetFile(stream, page_checksum_verification=True)
        if hashes is None:
            return pl.DataFrame(file.read(use_threads=False))
        return rows_with_hashes(file, hashes)


def read_sorted(path: Path, hashes: pl.Series | None = None) -> pl.DataFrame | None:
    """Returns the rows with these hashes, or all rows. Returns None if there is no such file."""
    for _ in range(_READ_TRIES):
        try:
            return _read(path, hashes)
        except FileNotFoundError:
            return None
        except OSError, pa.ArrowException:
            path.read_bytes()  # raises the store's own error, if it is the store that fails
    raise Unreadable(f"{path} is damaged; restore it from a backup, or delete it to give up what it holds.")


def _by_child(node: str, rows: pl.DataFrame) -> dict[str, pl.DataFrame]:
    digit = pl.col("hash") // (1 << (60 - 4 * len(node))) % 16
    groups = rows.with_columns(digit=digit).partition_by("digit", as_dict=True, include_key=False)
    return {f"{node}{value:x}": group for (value,), group in groups.items()}


@dataclass(frozen=True)
class PackIndex:
    """A node is named by the hexadecimal digits that its hashes begin with. The root has none."""

    folder: Path

    def _path(self, node: str) -> Path:
        return self.folder / f"{node or 'root'}.parquet"

    def _rows(self, node: str, hashes: pl.Series | None = None) -> pl.DataFrame | None:
        try:
            return read_sorted(self._path(node), hashes)
        except Unreadable:
            raise Unreadable(
                f"{self._path(node)} is damaged; delete the folder {self.folder} and run again, "
                "which builds it anew and loses no reply."
            ) from None

    def _matches(self, wanted: dict[str, pl.DataFrame], node: str) -> pl.DataFrame | None:
        return self._rows(node, wanted[node]["hash"])

    def find(self, hashes: pl.Series) -> pl.DataFrame:
        """Returns the entries with these hashes. It reads from the root down, the way that entries move."""
        found, level = [SCHEMA.to_frame()], {"": hashes.unique().to_frame("hash")} if len(hashes) else {}
        while level:
            matches = each(partial(self._matches, level), list(level), self.folder)
            children: dict[str, pl.DataFrame] = {}
            for (node, wanted), rows in zip(level.items(), matches, strict=True):
                if rows is not None:
                    found.append(rows)
                    children |= _by_child(node, wanted)
            level = children
        return pl.concat(found).unique()

    def add(self, entries: pl.DataFrame, node: str = "") -> None:
        """Only one process may add at a time. Adding an entry again changes nothing."""
        stored = self._rows(node)
        rows = (entries if stored is None else pl.concat([stored, entries])).unique()
        if rows.height > MAX_FILE_ROWS and len(node) < _MAX_DEPTH:
            # The children come first, so that a kill loses nothing.
            for child, own in _by_child(node, rows).items():
                self.add(own, child)
            rows = rows.clear()
        write_sorted(self._path(node), rows, _GROUP_ROWS)
