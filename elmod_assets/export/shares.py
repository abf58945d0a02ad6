"""Cutting the corpus into shares of even size, each of which becomes one file of an export."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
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
    bounds: tuple[float, float] | None = None  # only those that begin between these bytes of it

    @property
    def wanted(self) -> pl.Expr:
        return pl.lit(True) if self.min_score is None else pl.col("fwe_de") >= self.min_score

    def _sizes(self) -> pl.DataFrame:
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


def even_shares(slices: list[Slice], most_bytes: float, pool: Pool) -> list[list[Slice]]:
    """Returns one or more, in order. Their sizes differ by no more than two documents do."""
    ends = list(accumulate(pool.run([own.size for own in slices]), initial=0))
    count = max(1, math.ceil(ends[-1] / most_bytes))
    shares: list[list[Slice]] = [[] for _ in range(count)]
    for own, (start, end) in zip(slices, pairwise(ends), strict=True):
        numbers = range(start * count // ends[-1], (end - 1) * count // ends[-1] + 1) if end > start else ()
        for number in numbers:
            low, high = (-(-n * ends[-1] // count) - start for n in (number, number + 1))
            shares[number].append(replace(own, bounds=(low, high)) if len(numbers) > 1 else own)
    return [share for share in shares if share] or [[]]
