"""The browser's index: for each shard of text, its rows of `pages` in one Parquet file. It holds no text.

The views join seven tables on ids, which takes seconds for ten million records. A file is written when it is
first wanted, and named by the outputs that it was made from, so it is never out of date.
"""

import threading
import uuid
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any

import polars as pl

from elmod_assets.crawl.extract import EXTRACTED
from elmod_assets.curate.corpus import CURATION
from elmod_assets.errors import store_errors
from elmod_assets.lineage.database import Database
from elmod_assets.lineage.explorer import columns
from elmod_assets.lineage.sql_text import literal
from elmod_assets.lineage.views import view_queries
from elmod_assets.quality.scores import SCORES, TOPIC_LABELS
from elmod_assets.store.files import fingerprint
from elmod_assets.store.stage import Catalog

Row = dict[str, Any]
BEGINNING = 3000  # characters of a text within which the index knows the cuts
_VERSION = 1
_MOST_RECORDS = 20_000_000  # in all; beyond that, shards are taken at even distances
_SMALL = 300_000  # records of a source that is always taken whole
_GROUP_ROWS = 16384
_PLACES = ("place", "row", "part", "part_row")  # of its text in the store, and of its row in the index
_PLACE_IN_INDEX = "file_index AS part, file_row_number AS part_row"


@dataclass(frozen=True)
class Part:
    """One file of the index."""

    source: str
    place: int  # of its shard
    path: Path


def _parts(catalog: Catalog) -> list[Part]:
    """Returns the files that the home's index should have now."""
    texts = {source: text for source in catalog.sources if (text := catalog.find(EXTRACTED, source))}
    large_sources = sum(text.count("records") > _SMALL for text in texts.values())
    records_per_source = max(_SMALL, _MOST_RECORDS // max(1, large_sources))
    folder = catalog.home.path / "copies" / "explorer"
    parts = []
    for source, text in sorted(texts.items()):
        outputs = [catalog.find(stage, source) for stage in (*CURATION, SCORES, TOPIC_LABELS)]
        key = fingerprint(
            _VERSION,
            source,
            [output and output.edition for output in outputs],
            catalog.takedowns.blanked.get(source),
            catalog.recipe.masking,
        )
        places = range(0, text.shard_count, 1 + text.count("records") // records_per_source)
        parts += [Part(source, place, folder / f"{key}-{place}.parquet") for place in places]
    return parts


def _types(database: Database, view: str) -> dict[str, str]:
    return {row["column_name"]: row["column_type"] for row in database.rows(f"DESCRIBE {view}")}


def _write(catalog: Catalog, part: Part) -> None:
    database = Database()
    (shard,) = catalog.need(EXTRACTED, part.source).shards([part.place])
    row_numbers = database.table_of_frame(shard.read("doc_id").with_row_index("row"))
    queries = view_queries(database, catalog, [part.source], keys={piece.key for piece in shard.pieces})
    for view in ("documents", "signals", "decisions"):
        database.create_view(view, queries[view])
    selected = columns.for_the_index(_types(database, "documents"), _types(database, "signals"))
    unfinished = part.path.with_name(f".{uuid.uuid4().hex}.tmp")
    with store_errors():
        part.path.parent.mkdir(parents=True, exist_ok=True)
        # In this order, a query for documents that reached the filters skips most groups of
        # rows, and one for a domain compares each name once.
        database.rows(f"""
            COPY (
                SELECT {selected}, {part.place} AS place, row, cuts
                FROM documents JOIN {row_numbers} USING (doc_id) LEFT JOIN signals USING (doc_id)
                LEFT JOIN (
                    SELECT doc_id, list({{'start': "start", 'end': "end", 'rule': rule}}) AS cuts
                    FROM decisions WHERE action = 'cut' AND "start" < {BEGINNING} GROUP BY doc_id
                ) USING (doc_id)
                ORDER BY signals.words IS NULL, domain
            ) TO {literal(str(unfinished))}
            (FORMAT parquet, COMPRESSION zstd, ROW_GROUP_SIZE {_GROUP_ROWS})""")
        unfinished.replace(part.path)


@dataclass
class Pages:
    """The index of some sources, as far as it is written."""

    database: Database
    sources: list[str]
    parts: list[Part]  # those that are written
    wanted: int  # how many parts there will be
    shards: int  # how many the sources have; a large source has fewer parts than shards

    @cached_property
    def _cursor(self) -> Any:
        cursor = self.database.connection.cursor()
        table = self.database.parquet([part.path for part in self.parts], pl.Schema(), by_name=True)
        cursor.execute(f"CREATE TEMPORARY VIEW pages AS SELECT *, {_PLACE_IN_INDEX} FROM {table}")
        return cursor

    def execute(self, statement: str) -> None:
        self._cursor.execute(statement)

    def frame(self, query: str) -> pl.DataFrame:
        return pl.DataFrame(self._cursor.sql(query).to_arrow_table())

    def rows(self, query: str) -> list[Row]:
        return self.frame(query).to_dicts()

    def at(self, places: list[tuple[int, int]], selected: str) -> list[Row]:
        """Returns the rows at these pairs of `part` and `part_row`, reading only their row groups."""
        queries = ["FROM pages WHERE false"]  # it gives the union every column
        for (part, _), group in groupby(sorted(places), lambda place: (place[0], place[1] // _GROUP_ROWS)):
            rows = [row for _, row in group]
            table = self.database.parquet([self.parts[part].path], pl.Schema())
            queries.append(f"""SELECT *, {part} AS part, file_row_number AS part_row FROM {table}
                WHERE part_row BETWEEN {rows[0]} AND {rows[-1]} AND list_contains({rows}, part_row)""")
        every = " UNION ALL BY NAME ".join(queries)
        found = self.rows(f"SELECT {selected}, part, part_row FROM ({every})")
        return sorted(found, key=lambda row: places.index((row["part"], row["part_row"])))

    @cached_property
    def measures(self) -> list[str]:
        """The numeric columns that a query can narrow and sort by."""
        described = self.rows("DESCRIBE pages") if self.parts else []
        numbers = (row["column_name"] for row in described if columns.is_number(row["column_type"]))
        return [name for name in numbers if name not in {*columns.CORE, *columns.HELPER_COLUMNS, *_PLACES}]


class Index:
    """Writes the index's files in a background thread, which goes on after a request has been answered."""

    def __init__(self) -> None:
        self._database = Database()
        self._database.connection.execute("SET GLOBAL parquet_metadata_cache = true")
        self._writer = ThreadPoolExecutor(1)
        self._lock = threading.Lock()
        self._writing: dict[Path, Future[None]] = {}

    def close(self) -> None:
        """Cancels the files that it has not begun to write."""
        self._writer.shutdown(cancel_futures=True)

    def _start(self, catalog: Catalog, wanted: list[Part], current: set[Path]) -> dict[Part, Future[None]]:
        """Queues the wanted parts that are missing, and deletes or cancels those that are not `current`."""
        with self._lock:
            missing = [part for part in wanted if not part.path.exists()]
            if missing:
                for path in set(missing[0].path.parent.glob("*.parquet")) - current:
                    path.unlink(missing_ok=True)
            for path, future in list(self._writing.items()):
                if future.done() or (path not in current and future.cancel()):
                    del self._writing[path]
            for part in missing:
                if part.path not in self._writing:
                    self._writing[part.path] = self._writer.submit(_write, catalog, part)
            return {part: self._writing[part.path] for part in missing}

    def pages(self, catalog: Catalog, sources: list[str], seconds: float | None) -> Pages:
        """Returns the sources' index. It waits `seconds` for missing files, or longer if it has none."""
        every = _parts(catalog)
        wanted = [part for part in every if part.source in sources]
        writing = self._start(catalog, wanted, {part.path for part in every})
        wait(writing.values(), seconds)
        if writing and len(writing) == len(wanted):
            writing[wanted[0]].result()
        for future in writing.values():
            if future.done() and not future.cancelled():
                future.result()  # raises if the writing has failed
        shards = sum(text.shard_count for source in sources if (text := catalog.find(EXTRACTED, source)))
        ready = [part for part in wanted if part.path.exists()]
        return Pages(self._database, sources, ready, len(wanted), shards)
