"""The stage that stores all that deduplication needs to know of a document, so that it never reads text."""

from functools import partial

import numpy as np
import polars as pl
import pyarrow as pa
import xxhash

from elmod_assets.crawl.extract import EXTRACTED
from elmod_assets.curate.dedup import minhash, segments
from elmod_assets.curate.dedup.segments import Segments
from elmod_assets.curate.filters import FILTERED
from elmod_assets.curate.parts import Part, part_tasks
from elmod_assets.curate.screening import SCREENING, screened_parts
from elmod_assets.store.job import Job
from elmod_assets.store.mapping import ShardWriter
from elmod_assets.store.stage import Catalog, Output, Stage
from elmod_assets.text.markup import without_markup
from elmod_assets.text.spans import blank
from elmod_assets.text.words import Hashes, Words

SEGMENT_COLUMNS = Segments._fields[1:]
SCHEMA = pl.Schema(
    {
        "doc_id": pl.String(),
        "exact": pl.List(pl.UInt64),  # XXH3 of 128 bits
        # The lower 16 bits of each MinHash value. They agree by chance once in 65,536 times.
        "minhash": pl.Binary(),
        **dict.fromkeys(SEGMENT_COLUMNS, pl.List(pl.UInt32)),
    }
)


def _as_lists(values: np.ndarray, bounds: np.ndarray) -> pl.Series:
    # Given NumPy's arrays, Arrow would import pandas, which takes 40 MB.
    return pl.Series(
        pa.LargeListArray.from_arrays(pl.Series(bounds).to_arrow(), pl.Series(values).to_arrow())
    )


def _sign(shingle_words: int, permutations: int, part: Part, out: ShardWriter) -> None:
    for batch in part.batches(how=blank):
        plain = without_markup(batch["text"])
        shingles = Words.of(plain).ngrams(shingle_words, whole_if_short=True)
        short = minhash.signatures(shingles, permutations).astype("<u2")
        split = segments.split(batch["text"])
        # Cut lines and markup are white space here, which must not tell two equal texts apart.
        unspaced = (text.translate(None, b" \t\n") for text in plain.cast(pl.Binary))
        exact = np.frombuffer(b"".join(map(xxhash.xxh3_128_digest, unspaced)), "<u8").reshape(-1, 2)
        lists = {name: _as_lists(getattr(split, name), split.bounds) for name in SEGMENT_COLUMNS}
        out.counts["documents"] += batch.height
        out.counts["segments"] += len(split.hashes)
        out.write(
            batch.with_columns(exact=pl.Series(exact), minhash=pl.Series([*map(bytes, short)]), **lists)
        )


def _flat(column: pl.Series) -> np.ndarray:
    return column.explode(empty_as_null=False).to_numpy(writable=True)


def exact_hashes(rows: pl.DataFrame) -> Hashes:
    """Returns the two halves of each document's hash."""
    return _flat(rows["exact"]).reshape(-1, 2)


def minhashes(rows: pl.DataFrame) -> minhash.ShortSignatures:
    values = pl.Array(pl.UInt16, len(rows["minhash"][0]) // 2)
    return rows["minhash"].bin.reinterpret(dtype=values, endianness="little").to_numpy(writable=True)


def segments_of(rows: pl.DataFrame) -> Segments:
    bounds = np.append(0, np.cumsum(rows["hashes"].list.len().to_numpy(), dtype=np.int64))
    return Segments(bounds, *(_flat(rows[name]) for name in SEGMENT_COLUMNS))


def _settings(catalog: Catalog, source: str) -> tuple[int, int]:
    return catalog.recipe.dedup.shingle_words, catalog.recipe.dedup.permutations


def _build(job: Job) -> Output:
    settings = _settings(job.catalog, job.source)
    tasks = part_tasks(partial(_sign, *settings), screened_parts(job))
    return Output(job.map(tasks, settings).shards)


# Built when a deduplication needs it.
SIGNATURES = Stage(
    "signatures", 2, _settings, _build, per_source=True, needs=(EXTRACTED, FILTERED, SCREENING), schema=SCHEMA
)
