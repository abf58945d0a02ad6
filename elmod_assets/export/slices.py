"""The documents of an export, and how they are divided into files of even size."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import accumulate, pairwise

import polars as pl

from elmod_assets.crawl.text_shards import stored_bytes
from elmod_assets.curate.masking.columns import MASKED_ON_READING
from elmod_assets.curate.masking.masker import Masker
from elmod_assets.curate.parts import Part
from elmod_assets.store.pool import Pool

SCHEMA = pl.Schema(
    dict.fromkeys(("doc_id", "crawl", "url", "date", "text"), pl.String)
    | {"fwe_de": pl.Float64, "topic": pl.String, "source_id": pl.String, "metadata": pl.String}
)


@dataclass(frozen=True)
class Slice:
    """The documents of one part that are exported."""

    source: str
    part: Part
    masker: Masker
    min_score: float | None
    bounds: tuple[float, float] | None = None  # takes only the documents that begin between these bytes

    @property
    def wanted(self) -> pl.Expr:
        return pl.lit(True) if self.min_score is None else pl.col("fwe_de") >= self.min_score

    def _sizes(self) -> pl.DataFrame:
        """Returns the id and the size in bytes of each wanted document, in order."""
        ids = self.part.left().filter(self.wanted).select("doc_id")
        batches = self.part.text.batches("doc_id", "text", "metadata")
        sizes = [batch.select("doc_id", size=stored_bytes(batch).cast(pl.Int64)) for batch in batches]
        frame = pl.concat([pl.DataFrame(schema={"doc_id": pl.String, "size": pl.Int64}), *sizes])
        return frame.join(ids, "doc_id", maintain_order="left")

    def size(self) -> int:
        return int(self._sizes()["size"].sum())

    def batches(self) -> Iterator[pl.DataFrame]:
        where = self.wanted
        if self.bounds:
            begins = pl.col("size").cum_sum() - pl.col("size")
            ids = self._sizes().filter(begins.is_between(*self.bounds, closed="left"))["doc_id"]
            where = pl.col("doc_id").is_in(ids.implode())
        for batch in self.part.batches("url", "date", "source_id", "metadata", where=where):
            masked = (mask(self.masker, batch[name]) for name, mask in MASKED_ON_READING.items())
            batch = batch.with_columns(*masked, crawl=pl.lit(self.source))
            yield batch.match_to_schema(SCHEMA, missing_columns="insert")


def split_into_files(slices: list[Slice], most_bytes: float, pool: Pool) -> list[list[Slice]]:
    """Returns the slices for each of one or more files, whose sizes differ by at most two documents."""
    offsets = list(accumulate(pool.run([piece.size for piece in slices]), initial=0))
    total = offsets[-1]
    count = max(1, math.ceil(total / most_bytes))
    file_starts = [math.ceil(Fraction(number * total, count)) for number in range(count + 1)]
    files: list[list[Slice]] = [[] for _ in range(count)]
    for piece, (start, end) in zip(slices, pairwise(offsets), strict=True):
        if start == end:
            continue
        first = start * count // total
        last = (end - 1) * count // total
        if first == last:
            files[first].append(piece)
            continue
        for number in range(first, last + 1):
            bounds = (file_starts[number] - start, file_starts[number + 1] - start)
            files[number].append(replace(piece, bounds=bounds))
    return [file for file in files if file] or [[]]
