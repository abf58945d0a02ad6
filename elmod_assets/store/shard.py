"""A stored shard: reading it, and telling whether it is whole."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from elmod_assets.errors import ElmodError
from elmod_assets.store.files import (
    entries,
    file_digest,
    fingerprint,
    is_remote,
    opened,
    read_json,
    write_json,
)

PARQUET = {"compression": "zstd", "write_statistics": ["doc_id"], "write_page_checksum": True}


@dataclass(frozen=True)
class Shard:
    """A Parquet file, perhaps with side files. Its receipt, written last, says that it is whole."""

    name: str  # of the input file that it descends from
    stem: Path  # its folder and the fingerprint of what it was made from
    digest: str  # of what it holds; later stages depend on this alone
    counts: dict[str, float]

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
        except (OSError, pa.ArrowException):
            if finished(self.name, self.stem, verify=True):
                raise
            raise Damaged(self) from None

    def read(self, *columns: str) -> pl.DataFrame:
        """Those of the columns that it has, or all."""
        with self.parquet() as file:
            own = [name for name in columns if name in file.schema_arrow.names]
            return pl.DataFrame(file.read(own or None, use_threads=False))

    def batches(self, *columns: str) -> Iterator[pl.DataFrame]:
        """The batches as they were written, so memory does not grow with the shard."""
        with self.parquet() as file:
            for group in range(file.num_row_groups):
                yield pl.DataFrame(file.read_row_group(group, columns or None, use_threads=False))


class Damaged(ElmodError):
    def __init__(self, shard: Shard) -> None:
        super().__init__(shard)
        self.shard = shard

    def __str__(self) -> str:
        return f"{self.shard.path} is damaged or missing; `elmod run --verify` builds it again."


def digest_of(files: list[Path]) -> str:
    return fingerprint([file_digest(path) for path in files])


def finished(name: str, stem: Path, verify: bool = False) -> Shard | None:
    """If its files have the sizes on its receipt; with `verify`, the content too."""
    try:
        receipt = read_json(stem.with_suffix(".json"))
        files = {stem.with_suffix(suffix): size for suffix, size in receipt["sizes"].items()}
        whole = all(path.stat().st_size == size for path, size in files.items())
        expected = receipt.get("tombstone") or receipt["digest"]
        whole = whole and (not verify or expected in (True, digest_of(list(files))))
        return Shard(name, stem, receipt["digest"], receipt["counts"]) if whole else None
    except (FileNotFoundError, ValueError, KeyError):
        return None


def stored_shards(folder: Path) -> Iterator[Shard]:
    """Every shard in a stage's folder, whatever recipe it was made for. Their names are not known."""
    names = entries(folder)
    for stem in (name.removesuffix(".parquet") for name in names if name.endswith(".parquet")):
        if not stem.startswith("."):
            digest = read_json(folder / f"{stem}.json")["digest"] if f"{stem}.json" in names else ""
            yield Shard("", folder / stem, digest, {})


def entomb(shard: Shard) -> None:
    """Says that a takedown has changed the files. The digest stays, so nothing downstream is rebuilt."""
    if shard.receipt.exists():
        receipt = read_json(shard.receipt)
        files = {suffix: shard.side(suffix) for suffix in receipt["sizes"]}
        sizes = {suffix: path.stat().st_size for suffix, path in files.items()}
        write_json(shard.receipt, receipt | {"sizes": sizes, "tombstone": digest_of(list(files.values()))})
