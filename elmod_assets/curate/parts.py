"""Reading the documents that are left: a shard of text, joined with the narrow shards beside it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import polars as pl
import xxhash

from elmod_assets.crawl.url_masking import with_masked_urls
from elmod_assets.store.funnel import PASSED
from elmod_assets.store.manifest import Manifest
from elmod_assets.store.mapping import ShardWriter, Task
from elmod_assets.store.shard import Shard
from elmod_assets.text.spans import SPANS, Span, applied, apply

_SPAN_COLUMNS = ("cuts", "masks")
_CARRIED = ("fwe_de", "topic", "parent_id", "quality", "too_short")


@dataclass(frozen=True)
class Part:
    """All that is stored about the documents of one shard of text."""

    text: Shard
    beside: tuple[Shard, ...]
    findings: Shard | None = None  # like those beside it, but a document without a row passes

    @property
    def name(self) -> str:
        return self.text.name

    @property
    def digests(self) -> list[str]:
        return [shard.digest for shard in (self.text, *self.beside, self.findings) if shard]

    def left(self) -> pl.DataFrame:
        """The documents that no stage dropped, with their spans and scores, but without reading text."""
        frame = _passed(self.text).with_columns(spans=pl.lit([], SPANS))
        for shard in self.beside:
            frame = frame.join(_passed(shard), "doc_id", maintain_order="left")
            if own := [name for name in _SPAN_COLUMNS if name in frame.columns]:
                frame = frame.with_columns(spans=pl.concat_list("spans", *own)).drop(own)
        if self.findings:
            found = self.findings.read("doc_id", "reason", "cuts")
            frame = frame.join(found, "doc_id", "left", maintain_order="left").filter(PASSED)
            frame = frame.with_columns(spans=pl.concat_list("spans", pl.col("cuts").fill_null([])))
            frame = frame.drop("reason", "cuts")
        return frame

    def batches(
        self,
        *columns: str,
        where: pl.Expr | None = None,
        how: Callable[[str, list[Span]], str] = apply,
        taken_down: bool = False,
    ) -> Iterator[pl.DataFrame]:
        """Those documents with their spans applied. `columns` are read from the shard of text too.

        With `taken_down`, those whose text a takedown has emptied are among them.
        """
        left = self.left() if where is None else self.left().filter(where)
        for batch in self.text.batches("doc_id", "text", *columns) if left.height else ():
            batch = batch if taken_down else batch.filter(pl.col("text") != "")
            if (batch := batch.join(left, "doc_id", maintain_order="left")).height:
                batch = with_masked_urls(batch)  # format 1 stored them as they came
                yield batch.with_columns(text=applied(batch["text"], batch["spans"], how)).drop("spans")


def _passed(shard: Shard) -> pl.DataFrame:
    frame = shard.read("doc_id", "reason", *_SPAN_COLUMNS, *_CARRIED)
    return frame.filter(PASSED).drop("reason") if "reason" in frame.columns else frame


def parts_of(manifests: Sequence[Manifest], places: Sequence[int] | None = None) -> list[Part]:
    """Of all shards, or of those at some places. The first manifest is that of the text."""
    rows = zip(*(manifest.shards(places) for manifest in manifests), strict=True)
    return [Part(text, tuple(beside)) for text, *beside in rows]


def part_tasks(work: Callable[[Part, ShardWriter], None], parts: Iterable[Part]) -> list[Task]:
    return [Task(part.name, part.digests, partial(work, part)) for part in parts]


def shard_tasks(work: Callable[[Shard, ShardWriter], None], manifest: Manifest) -> list[Task]:
    return [Task(shard.name, shard.digest, partial(work, shard)) for shard in manifest.shards()]


def draws(ids: pl.Series, seed: int) -> pl.Series:
    """For each document a number from 0 up to 1 that only its id and the seed decide."""
    return pl.Series([xxhash.xxh3_64_intdigest(i.encode(), seed) / 2**64 for i in ids], dtype=pl.Float64)


def beginning(text: str, words: int) -> str:
    """At most this many words, and up to the end of a sentence if one is near."""
    rest = text.split(maxsplit=words)[words:]
    if not rest:
        return text
    start = text[: -len(rest[0])]
    end = max(start.rfind(mark) for mark in (". ", "! ", "? ", "\n"))
    return start[: end + 1 if end > len(start) / 2 else None].rstrip()
