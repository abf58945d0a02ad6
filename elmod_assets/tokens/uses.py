"""Which documents a mix has at some positions, and at which positions it has some documents.

A mix of format 1 lists every use in its file `uses`. In a later one they are computed.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import numpy as np
import polars as pl

from elmod_assets.crawl.identity import key_of, root_of
from elmod_assets.model.stream import Run, Stream
from elmod_assets.store.home import Home
from elmod_assets.store.keys import places_by_key
from elmod_assets.store.manifest import Manifest
from elmod_assets.store.shard import Shard
from elmod_assets.tokens.mix import MIX, MixFacts, stream_of
from elmod_assets.tokens.runs import KEYS

_USES = pl.Schema(
    dict.fromkeys(("phase", "source", "doc_id", "root_id"), pl.String)
    | {"length": pl.Int64, "position": pl.Int64}
)
_ENTRIES_AT_ONCE = 1_000_000


def _table(home: Home, stream: Stream, number: int) -> Shard:
    return Shard("", home.folder(MIX.name) / Path(stream.file_list[number]["path"]).stem, "", {})


def _frame(mix: Manifest, home: Home, stream: Stream, runs: Iterable[tuple[int, Run]]) -> pl.DataFrame:
    """`runs` has entries' numbers, each with those of its documents that are wanted."""
    by_table, rows = defaultdict[int, list[tuple[int, int, int]]](list), []
    for entry, run in runs:
        by_table[int(stream.entries[entry]["table"])] += zip(
            run.rows.tolist(), run.lengths.tolist(), run.positions.tolist(), strict=True
        )
    ranges = MixFacts.of(mix).ranges.items()
    for number, uses in by_table.items():
        ids = _table(home, stream, number).values_at("doc_id", [row for row, _, _ in uses])
        for doc_id, (_, length, position) in zip(ids, uses, strict=True):
            phase = next(name for name, (start, tokens) in ranges if start <= position < start + tokens)
            rows.append(
                (phase, stream.file_list[number]["source"], doc_id, root_of(doc_id), length, position)
            )
    return pl.DataFrame(rows, _USES, orient="row").unique("position").sort("position")


def uses_between(mix: Manifest, home: Home, ranges: Iterable[tuple[int, int]]) -> pl.DataFrame:
    """Returns a row for each use of a document that has a token in one of these ranges of the stream."""
    stream = stream_of(mix, home)
    entries = [(entry, start, end) for start, end in ranges for entry in stream.entries_between(start, end)]
    if not stream.has_runs:
        wanted = sorted({entry for entry, _, _ in entries})
        return pl.scan_parquet(mix.file("uses"), glob=False).select(pl.all().gather(wanted)).collect()
    runs = ((entry, stream.run(entry).between(start, end)) for entry, start, end in entries)
    return _frame(mix, home, stream, runs)


def _rows_of(home: Home, stream: Stream, roots: Collection[str]) -> dict[int, np.ndarray]:
    """By the number of each table that has some: the rows of these documents and their children."""
    first_tables, found, keys = dict[str, int](), {}, set(map(key_of, roots))
    for number, table in enumerate(stream.file_list):
        first_tables.setdefault(table["summary"], number)
    is_wanted = pl.col("doc_id").str.replace(r"-[a-z]$", "").is_in(list(roots))
    for summary, first in first_tables.items():
        for place in {place for _, place in places_by_key(home.folder(MIX.name) / f"{summary}{KEYS}", keys)}:
            ids = _table(home, stream, first + place).read()
            found[first + place] = ids.select(pl.arg_where(is_wanted)).to_series().to_numpy()
    return found


def _runs_with(stream: Stream, rows: dict[int, np.ndarray]) -> Iterator[tuple[int, Run]]:
    for start in range(0, len(stream.entries) if rows else 0, _ENTRIES_AT_ONCE):
        tables = stream.entries["table"][start : start + _ENTRIES_AT_ONCE]
        for entry in (start + np.flatnonzero(np.isin(tables, list(rows)))).tolist():
            _, _, table, first_row, count, _ = stream.entries[entry].item()
            before, up_to_end = rows[table].searchsorted([first_row, first_row + count])
            if up_to_end > before:
                run = stream.run(entry)
                yield entry, run.only(np.isin(run.rows, rows[table][before:up_to_end]))


def uses_in(mix: Manifest, home: Home, roots: Collection[str]) -> pl.DataFrame:
    """Returns a row for each use of these documents, and of those that were derived from them."""
    stream = stream_of(mix, home)
    if not stream.has_runs:
        listed = pl.scan_parquet(mix.file("uses"), glob=False)
        return listed.filter(pl.col("root_id").is_in(list(roots))).collect()
    return _frame(mix, home, stream, _runs_with(stream, _rows_of(home, stream, roots)))
