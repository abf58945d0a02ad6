"""Packing small pieces of text into shards of a useful size.

A shard ends after a piece that a hash picks, so a new or changed file leaves the other shards as they are.
"""

from collections.abc import Iterator
from functools import partial
from itertools import groupby
from pathlib import Path

import polars as pl

from elmod_assets.crawl.identity import KEY_LENGTH
from elmod_assets.crawl.takedowns import TAKEDOWN
from elmod_assets.crawl.text_shards import (
    BATCH_BYTES,
    BATCH_ROWS,
    SCHEMA,
    STEPS,
    add_rows,
    stored_bytes,
    write_text_shard,
)
from elmod_assets.store.files import fingerprint, remove
from elmod_assets.store.funnel import decision, with_verdict
from elmod_assets.store.job import Job
from elmod_assets.store.mapping import ShardWriter, runs_of
from elmod_assets.store.shard import Piece, Shard

Stored = tuple[Piece, Shard]
SMALLEST, LARGEST = 8 << 20, 64 << 20  # what a shard is meant to weigh, in a small and in a large source
_SHARDS_WANTED = 16  # at least, so that a small source keeps its workers busy


def grouped(pieces: list[Stored]) -> Iterator[list[Stored]]:
    """Yields the pieces of each shard, in their order."""
    share = sum(piece.weight for piece, _ in pieces) // _SHARDS_WANTED
    power_of_two = (1 << share.bit_length()) // 2  # rounded down, so that it rarely changes with the input
    target = min(LARGEST, max(SMALLEST, power_of_two))
    group, total = list[Stored](), 0
    for piece, shard in pieces:
        stands_alone = 4 * piece.weight >= target
        if group and (stands_alone or total + piece.weight > 2 * target):
            yield group
            group, total = [], 0
        group.append((piece, shard))
        total += piece.weight
        draw = int(piece.key, 16) / 16**KEY_LENGTH  # from 0 to 1
        if stands_alone or draw < piece.weight / target:
            yield group
            group, total = [], 0
    if group:
        yield group


def _rows(group: list[Stored]) -> Iterator[pl.DataFrame]:
    """Yields the rows of the pieces, from the shards that hold them now."""
    for _, run in groupby(group, lambda stored: stored[1].stem):
        pieces, (shard, *_) = zip(*run, strict=True)
        wanted = pl.col("doc_id").str.head(KEY_LENGTH).is_in([piece.key for piece in pieces])
        yield from (batch.filter(wanted) for batch in shard.batches(*SCHEMA))


def _without_blanks(batch: pl.DataFrame) -> pl.DataFrame:
    """Gives each document that a takedown has emptied the verdict that reading it anew would give."""
    blank = (pl.col("text") == "").fill_null(False)
    if not batch.select(blank.any()).item():
        return batch
    taken = with_verdict(batch.filter(blank), [(pl.lit(True), decision(STEPS[0], TAKEDOWN))])
    return batch.update(
        taken.with_columns(text=None, words=0).cast(batch.schema), "doc_id", include_nulls=True
    )


def _copy(group: list[Stored], out: ShardWriter) -> None:
    def size(batch: pl.DataFrame) -> float:
        return max(int(stored_bytes(batch).sum()), batch.height * BATCH_BYTES / BATCH_ROWS)

    for batches in runs_of(_rows(group), size, BATCH_BYTES):
        add_rows(out, _without_blanks(pl.concat(batches, rechunk=True)))
    for piece, shard in group:
        out.pieces.append(piece)
        out.counts["input_bytes"] += piece.input_bytes
        share = (1 + piece.input_bytes) / sum(1 + other.input_bytes for other in shard.pieces)
        out.counts["cpu_seconds"] += shard.counts["cpu_seconds"] * share  # type: ignore[assignment]


def _pack(group: list[Stored], folder: Path) -> Shard:
    stem = folder / fingerprint("packed", [(piece.address, piece.extractor) for piece, _ in group])
    return write_text_shard(partial(_copy, group), stem)


def pack(job: Job, pieces: list[Stored], stored: list[Shard]) -> list[Shard]:
    """Returns shards with these pieces, in this order. One that is `stored` already is taken as it is."""
    known = {shard.pieces: shard for shard in stored}
    groups = {tuple(piece for piece, _ in group): group for group in grouped(pieces)}
    calls = [partial(_pack, group, job.folder) for contents, group in groups.items() if contents not in known]
    known |= {shard.pieces: shard for shard in job.pool.run(calls)}
    return [known[contents] for contents in groups]


def remove_merged(stored: list[Shard], packed: list[Shard], listed: set[Path]) -> None:
    """Removes the shards that were only a step on the way: no manifest lists them, and they are packed."""
    safe = {piece for shard in packed for piece in shard.pieces}
    needed = listed | {shard.stem for shard in packed}
    for shard in stored:
        if shard.stem not in needed and safe.issuperset(shard.pieces):
            remove(shard.receipt)
            remove(shard.path)
