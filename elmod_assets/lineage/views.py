"""The SQL views: DuckDB, in memory, over a recipe's Parquet files."""

import glob
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, cast

import duckdb
import polars as pl
import pyarrow as pa

from elmod_assets.crawl.extract import EXTRACTED
from elmod_assets.crawl.identity import KEY_LENGTH, key_of
from elmod_assets.crawl.reading import EXTRACTOR
from elmod_assets.crawl.takedowns import TAKEDOWN, blanked_ids
from elmod_assets.crawl.url_masking import masked_ids, masked_urls
from elmod_assets.curate.corpus import funnel_of
from elmod_assets.curate.decontaminate import DECONTAMINATED
from elmod_assets.curate.dedup.stage import DEDUPLICATED
from elmod_assets.curate.exclusions import EXCLUSIONS
from elmod_assets.curate.filters import FILTERED
from elmod_assets.curate.masking.columns import MASKED_ON_READING
from elmod_assets.curate.masking.stage import ANONYMIZED, masker_of
from elmod_assets.errors import ElmodError
from elmod_assets.evaluate.chat_stage import CHAT_EVALUATION
from elmod_assets.evaluate.stage import EVALUATION, EvaluationFacts
from elmod_assets.instruct.data import INSTRUCTIONS
from elmod_assets.lineage.label_view import labels_query
from elmod_assets.lineage.reading import readable
from elmod_assets.lineage.sql_text import literal, quoted
from elmod_assets.quality.scores import BUCKETS, SCORES, TOPIC_LABELS
from elmod_assets.recipe.yaml_file import nearest
from elmod_assets.store.files import is_remote
from elmod_assets.store.shard import Damaged, Shard, finished
from elmod_assets.store.stage import Catalog, Stage
from elmod_assets.synthetic.rephrase import REPHRASED_CORPUS
from elmod_assets.synthetic.translate import TRANSLATED_CORPUS
from elmod_assets.synthetic.translation_scores import TRANSLATION_SCORES
from elmod_assets.text.spans import applied

# Each stage's files, under the name by which the views know them.
_STORED = {
    "e": EXTRACTED,
    "f": FILTERED,
    "d": DEDUPLICATED,
    "m": ANONYMIZED,
    "c": DECONTAMINATED,
    "x": EXCLUSIONS,
    "s": SCORES,
    "t": TOPIC_LABELS,
    "r": REPHRASED_CORPUS,
    "l": TRANSLATED_CORPUS,
    "q": TRANSLATION_SCORES,
}
_URL_COLUMNS = ("url", "source_id")
_ABOUT_THE_VIEWS = ("show", "information_schema", "duckdb_", "sqlite_", "pg_")
_HIDDEN_SCHEMA = "_internal"  # no corpus can have this name
_SPANS = 'STRUCT("start" UINTEGER, "end" UINTEGER, "rule" VARCHAR)[]'


def _with_crawl(table: str) -> str:
    return f"{{{table}}} JOIN {{files}} ON left({table}.doc_id, {KEY_LENGTH}) = files.key"


def _joins(tables: str) -> str:
    return " ".join(f"LEFT JOIN {{{table}}} ON {table}.doc_id = e.doc_id" for table in tables)


def _fired(table: str, doc_id: str = "doc_id") -> str:
    return (
        f"SELECT {doc_id} AS doc_id, unnest(decisions, recursive := true), 'drop', NULL, NULL FROM "
        f"{{{table}}}"
    )


def _spans(table: str, column: str, stage: str, action: str) -> str:
    return f"""SELECT doc_id, '{stage}', span.rule, NULL, NULL, NULL, '{action}', span.start, span."end"
        FROM (SELECT doc_id, unnest({column}) AS span FROM {{{table}}})"""


def _kept(reason: str) -> str:
    """Null until the last stage has judged the document."""
    return f"CASE WHEN {reason} IS NOT NULL THEN false WHEN x.doc_id IS NOT NULL THEN true END"


def _masked(column: str, table: str) -> str:
    return f"masked_on_reading({{maskers}}, crawl, '{column}', {table}.{column}) AS {column}"


_ORIGIN = f"{_masked('source_id', 'e')}, {_masked('metadata', 'e')}"
_REASON = "coalesce(e.reason, f.reason, d.reason, c.reason, x.reason)"
_DECISIONS = [
    *map(_fired, "efdcx"),
    _fired("r", "parent_id"),
    _fired("l", "parent_id"),
    _spans("f", "cuts", "line", "cut"),
    _spans("d", "cuts", "deduplicate", "cut"),
    _spans("m", "masks", "anonymize", "mask"),
]
_VIEWS = {
    "documents": f"""
        SELECT e.doc_id, crawl, {{url}}, {_kept(_REASON)} AS kept,
            coalesce(e.stage, f.stage, d.stage, c.stage, x.stage) AS stage, {_REASON} AS reason,
            duplicate_of, fwe_de, topic, {[*BUCKETS, BUCKETS[-1]]}[floor(fwe_de)::INT + 1] AS bucket,
            coalesce(d.words, f.words, e.words) AS words, e.date, file, e."offset", truncated, {_ORIGIN}
        FROM {_with_crawl("e")} {_joins("fdcxst")}""",
    "decisions": f"""
        SELECT doc_id, stage, rule, value, threshold, detail, action, "start"::BIGINT AS "start",
            "end"::BIGINT AS "end"
        FROM ({" UNION ALL ".join(_DECISIONS)}) AS fired(doc_id, stage, rule, value, threshold,
            detail, action, "start", "end")""",
    "signals": f"""
        SELECT f.doc_id, crawl, f.* EXCLUDE (doc_id, stage, reason, decisions,
            cuts) FROM {_with_crawl("f")}""",
    "extracted": f"""
        SELECT e.doc_id, crawl, url, text, with_spans(text, f.cuts) AS cleaned
        FROM {_with_crawl("e")} {_joins("f")} WHERE e.reason IS NULL""",
    "corpus": f"""
        SELECT e.doc_id, crawl, {{url}},
            with_spans(text, f.cuts || d.cuts || masks) AS text, fwe_de, topic, e.date, {_ORIGIN}
        FROM {_with_crawl("e")} {_joins("fdmxst")} WHERE x.doc_id IS NOT NULL AND x.reason IS NULL""",
    "clusters": """
        SELECT duplicate_of AS doc_id,
            count(*) + 1 AS size FROM {d} WHERE duplicate_of IS NOT NULL GROUP BY 1""",
    "rephrased": f"""
        SELECT r.doc_id, parent_id, crawl, {{url}}, style, {_kept("coalesce(r.reason, x.reason)")} AS kept,
            coalesce(r.reason, x.reason) AS reason, parent_score, fwe_de, text
        FROM {_with_crawl("r")} LEFT JOIN {{x}} ON x.doc_id = parent_id""",
    "translated": f"""
        SELECT l.doc_id, parent_id, crawl, {{url}}, {_masked("source_id", "l")}, route,
            {_kept("coalesce(l.reason, x.reason)")} AS kept,
            coalesce(l.reason, x.reason) AS reason, untranslated_share, length_ratio,
            quality, split, too_short, text
        FROM {_with_crawl("l")} LEFT JOIN {{x}} ON x.doc_id = parent_id LEFT JOIN {{q}} ON q.doc_id
            = l.doc_id""",
}
_INTERNAL = {
    "texts": f"SELECT doc_id, crawl, text FROM {_with_crawl('e')} WHERE text IS NOT NULL",
    "masks": "SELECT doc_id FROM {m}",
    "urls": "SELECT doc_id, url FROM {e}",
}
_FUNNEL = {"crawl": pl.String, "stage": pl.String} | dict.fromkeys(
    ("documents_in", "documents_out", "words_out"), pl.Int64
)
_RESULTS = dict.fromkeys(("checkpoint", "task", "metric"), pl.String) | dict.fromkeys(
    ("value", "stderr", "chance"), pl.Float64
)


def _with_spans(texts: pa.ChunkedArray, spans: pa.ChunkedArray) -> pa.Array:
    return applied(pl.Series(texts), pl.Series(spans)).to_arrow()


def _masked_urls(urls: pa.ChunkedArray) -> pa.Array:
    return masked_urls(pl.Series(urls)).to_arrow()


def _masked_ids(ids: pa.ChunkedArray) -> pa.Array:
    return masked_ids(pl.Series(ids)).to_arrow()


def _masked_on_reading(
    catalogs: list[Catalog], numbers: Any, sources: Any, columns: Any, values: Any
) -> pa.Array:
    """All rows of one call have the same catalog and the same column. DuckDB passes no row with a NULL."""
    frame = pl.DataFrame({"source": pl.Series(sources), "value": pl.Series(values)}).with_row_index()
    masked = frame["value"].clone()
    for (source,), own in frame.group_by("source"):
        mask, catalog = MASKED_ON_READING[columns[0].as_py()], catalogs[numbers[0].as_py()]
        masked.scatter(own["index"], mask(masker_of(catalog, source), own["value"]))
    return masked.to_arrow()


def _distinct(names: list[str]) -> list[str]:
    """A second column of the same name gets a number, as in DuckDB's subqueries."""
    found: list[str] = []
    for name in names:
        numbered = (f"{name}_{n}" for n in count(1) if f"{name}_{n}" not in (*names, *found))
        found.append(next(numbered) if name in found else name)
    return found


def _with_masked_urls(table: str, stage: Stage) -> str:
    masked = ", ".join(f"masked_{name}({name}) AS {name}" for name in _URL_COLUMNS if name in stage.schema)
    return f"(SELECT * REPLACE ({masked}) FROM {table})"


def target_sources(catalog: Catalog) -> list[str]:
    """The crawls, and the corpora in their language."""
    language = catalog.profile().language.code
    return [
        *catalog.crawls,
        *(name for name in catalog.corpora if catalog.profile(name).language.code == language),
    ]


@contextmanager
def _naming_damage() -> Iterator[None]:
    try:
        yield
    except duckdb.Error as error:
        for name in re.findall(r"""["'](/.+?/store/.+?\.parquet)["']""", str(error)):
            if not finished("", Path(name).with_suffix(""), verify=True):
                raise Damaged(Path(name)) from None
        raise


@contextmanager
def query_errors() -> Iterator[None]:
    """For a query that a user has written."""
    try:
        yield
    except duckdb.Error as error:
        raise ElmodError(" ".join(str(error).partition("\n\nLINE")[0].split())) from None


class Database:
    def __init__(self) -> None:
        settings = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
        self.connection = duckdb.connect(config=dict(settings))
        self.connection.execute("SET enable_progress_bar = false")
        self.connection.create_function(
            "with_spans", _with_spans, ["VARCHAR", _SPANS], "VARCHAR", type="arrow"
        )  # type: ignore[call-overload]
        for name, mask in zip(_URL_COLUMNS, (_masked_urls, _masked_ids), strict=True):
            self.connection.create_function(f"masked_{name}", mask, ["VARCHAR"], "VARCHAR", type="arrow")  # type: ignore[call-overload]
        self.connection.create_function(
            "masked_on_reading",
            partial(_masked_on_reading, catalogs := list[Catalog]()),
            ["INTEGER", "VARCHAR", "VARCHAR", "VARCHAR"],
            "VARCHAR",
            type="arrow",
        )  # type: ignore[call-overload]
        self.connection.execute(f"CREATE SCHEMA {_HIDDEN_SCHEMA}")
        self._catalogs, self._tables = catalogs, 0

    @_naming_damage()
    def kept(self, query: str) -> str:
        """Returns the name of a table with the query's rows. SHOW TABLES does not list it."""
        self._tables += 1
        self.connection.execute(f"CREATE TABLE {_HIDDEN_SCHEMA}.table_{self._tables} AS {query}")
        return f"{_HIDDEN_SCHEMA}.table_{self._tables}"

    def table(self, frame: pl.DataFrame) -> str:
        self.connection.register("frame", frame.to_arrow())
        name = self.kept("FROM frame")
        self.connection.unregister("frame")
        return name

    def stored(self, shards: list[Shard], stage: Stage, by_name: bool = False) -> str:
        """`by_name` allows files with different columns, but reads each one's footer first."""
        return self.parquet([shard.path for shard in shards], stage.schema, by_name)

    def parquet(self, files: list[Path], schema: pl.Schema, by_name: bool = False) -> str:
        paths = ", ".join(literal(glob.escape(str(file))) for file in files)
        if not paths:
            return self.table(pl.DataFrame(schema=schema))
        if is_remote(path := files[0]) and not self.connection.filesystem_is_registered("s3"):
            self.connection.register_filesystem(cast(Any, path).fs)
        return f"read_parquet([{paths}], hive_partitioning = false, union_by_name = {by_name})"

    def queries(
        self,
        catalog: Catalog,
        sources: list[str],
        ids: Collection[str] | None = None,
        keys: Collection[str] | None = None,
        views: Collection[str] = (*_VIEWS, *_INTERNAL),
    ) -> dict[str, str]:
        """The views' SQL. It can be narrowed to some documents, or to the input files with some keys."""
        templates = {view: sql for view, sql in (_VIEWS | _INTERNAL).items() if view in views}
        if not templates:
            return {}
        read = {"e", *(table for table in _STORED for sql in templates.values() if f"{{{table}}}" in sql)}
        keys = keys if ids is None else set(map(key_of, ids))
        files: list[tuple[str, str, str]] = []
        shards: dict[str, list[Shard]] = {table: [] for table in _STORED}
        taken: list[str] = []
        has_older_text = False
        for source in sources:
            extracted = catalog.find(EXTRACTED, source)
            pieces = extracted.pieces(keys) if extracted else []
            places = sorted({at for at, _ in pieces})
            files += [(piece.key, source, piece.file) for _, piece in pieces]
            has_older_text |= any(piece.extractor < EXTRACTOR for _, piece in pieces)
            for table, stage in _STORED.items():
                if places and table in read and (manifest := catalog.find(stage, source)):
                    shards[table] += manifest.shards(places)
            taken += blanked_ids(catalog.takedowns, source, {shard.digest for shard in shards["e"]})
        formats = {own.format for source in sources if (own := catalog.find(FILTERED, source))}
        has_own_signals = any(catalog.profile(source).filters.signals for source in sources)
        differ = {"e": has_older_text, "f": len(formats) > 1 or has_own_signals}
        tables = {
            table: self.stored(own, _STORED[table], differ.get(table, False)) for table, own in shards.items()
        }
        if has_older_text:  # perhaps none of its shards has `metadata`
            tables["e"] = f"(FROM {tables['e']} UNION ALL BY NAME FROM {self.stored([], EXTRACTED)})"
        tables["files"] = self.table(
            pl.DataFrame(files, dict.fromkeys(("key", "crawl", "file"), pl.String), orient="row")
        )
        if taken:  # the exclusions may be older than a takedown
            is_taken = f"doc_id IN (FROM {self.table(pl.DataFrame({'doc_id': taken}))})"
            tables["x"] = f"""(SELECT * REPLACE (if({is_taken}, '{TAKEDOWN}', reason) AS reason,
                if({is_taken}, '{EXCLUSIONS.steps[0]}', stage) AS stage) FROM {tables["x"]})"""
        for table in set(_STORED) - {"q"} if ids else ():
            wanted = f"{'parent_id' if table in 'rl' else 'doc_id'} IN ({', '.join(map(literal, ids or ()))})"
            tables[table] = f"(FROM {tables[table]} WHERE {wanted})"
        if has_older_text:  # format 1 stored URLs as they came
            tables |= {table: _with_masked_urls(tables[table], _STORED[table]) for table in "erl"}
        named = {table: f"{source} AS {table}" for table, source in tables.items()}
        self._catalogs.append(catalog)
        named["maskers"], named["url"] = str(len(self._catalogs) - 1), "url"
        if catalog.recipe.masking.own:
            named["url"] = f"masked_on_reading({named['maskers']}, crawl, 'url', url) AS url"
        return {view: sql.format(**named) for view, sql in templates.items()}

    @_naming_damage()
    def add_views(
        self, schema: str, catalog: Catalog, sources: list[str], wanted: Collection[str] = tuple(_VIEWS)
    ) -> None:
        steps = [
            (source, *list(vars(step).values())[:4])
            for source in sources
            for step in funnel_of(catalog, source)
        ]
        views = self.queries(catalog, sources, views=wanted)
        views["funnel"] = f"FROM {self.table(pl.DataFrame(steps, _FUNNEL, orient='row'))}"
        self.connection.execute(f"CREATE SCHEMA IF NOT EXISTS {quoted(schema)}")
        for name, sql in views.items():
            self.connection.execute(f"CREATE VIEW {quoted(schema)}.{name} AS {sql}")

    @_naming_damage()
    def rows(self, sql: str, *parameters: object, limit: int | None = None) -> list[dict[str, Any]]:
        cursor = self.connection.execute(sql, parameters)
        names = _distinct([column[0] for column in cursor.description])
        return [
            dict(zip(names, row, strict=True))
            for row in (cursor.fetchmany(limit) if limit else cursor.fetchall())
        ]

    @_naming_damage()
    def frame(self, sql: str, *parameters: object) -> pl.DataFrame:
        if (result := self.connection.sql(sql, params=parameters or None)) is None:  # as after COPY
            return pl.DataFrame()
        table = result.to_arrow_table()
        return pl.DataFrame(table.rename_columns(_distinct(table.column_names)))


def _views_for(query: str) -> list[str]:
    """Those views over shards that the query may need, since making one lists all its shards."""
    words = set(re.findall(r"\w+", query.lower()))
    named = [view for view in _VIEWS if view in words]
    is_about_the_views = any(word.startswith(_ABOUT_THE_VIEWS) for word in words)
    return named if (named or "funnel" in words) and not is_about_the_views else list(_VIEWS)


def connect(catalog: Catalog, query: str = "", only: Collection[str] = ()) -> Database:
    """The views of the target language, and a schema of the same views for each other corpus.

    With `only`, they hold just these crawls and corpora.
    """
    catalog = readable(catalog)
    if unknown := sorted(set(only) - set(catalog.sources)):
        raise ElmodError(
            f"The home has no crawl {unknown[0]}; did you mean {nearest(unknown[0], catalog.sources)}?"
        )
    database, main, wanted = Database(), target_sources(catalog), _views_for(query)
    schemas = {"main": main} | {corpus: [corpus] for corpus in catalog.corpora if corpus not in main}
    for schema, sources in schemas.items():
        database.add_views(schema, catalog, [own for own in sources if own in only or not only], wanted)
    measured = filter(None, map(catalog.newest, (EVALUATION, CHAT_EVALUATION)))
    results = pl.DataFrame(
        [row for manifest in measured for row in EvaluationFacts.of(manifest).results], _RESULTS
    )
    database.connection.execute(f"CREATE VIEW evaluations AS FROM {database.table(results)}")
    conversations = catalog.find(INSTRUCTIONS)
    stored = database.stored(conversations.shards() if conversations else [], INSTRUCTIONS)
    database.connection.execute(f"CREATE VIEW instructions AS SELECT *, reason IS NULL AS kept FROM {stored}")
    database.connection.execute(f"CREATE VIEW labels AS {labels_query(catalog, database.parquet)}")
    return database
