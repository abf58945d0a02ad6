"""The SQL views of a home: which of its files each one reads, and a database that has them all."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field

import polars as pl

from elmod_assets.crawl.extract import EXTRACTED
from elmod_assets.crawl.identity import key_of
from elmod_assets.crawl.reading import EXTRACTOR
from elmod_assets.crawl.takedowns import TAKEDOWN, blanked_ids
from elmod_assets.curate.corpus import funnel_of
from elmod_assets.curate.exclusions import EXCLUSIONS
from elmod_assets.curate.filters import FILTERED
from elmod_assets.errors import ElmodError
from elmod_assets.evaluate.chat_stage import CHAT_EVALUATION
from elmod_assets.evaluate.stage import EVALUATION, results_of
from elmod_assets.instruct.data import INSTRUCTIONS
from elmod_assets.lineage.database import Database
from elmod_assets.lineage.label_view import labels_query
from elmod_assets.lineage.reading import readable
from elmod_assets.lineage.sql_text import literal, quoted
from elmod_assets.lineage.view_sql import DERIVED_TABLES, INTERNAL_VIEWS, TABLES, VIEWS
from elmod_assets.recipe.yaml_file import nearest
from elmod_assets.store.shard import Shard
from elmod_assets.store.stage import Catalog

# How the words begin with which a query asks what views there are.
_ABOUT_THE_VIEWS = ("show", "information_schema", "duckdb_", "sqlite_", "pg_")
_FILES = pl.Schema({"key": pl.String, "crawl": pl.String, "file": pl.String})
_FUNNEL = pl.Schema(
    {
        "crawl": pl.String,
        "stage": pl.String,
        "documents_in": pl.Int64,
        "documents_out": pl.Int64,
        "words_out": pl.Int64,
    }
)
_EVALUATIONS = pl.Schema(
    {
        "checkpoint": pl.String,
        "task": pl.String,
        "metric": pl.String,
        "value": pl.Float64,
        "stderr": pl.Float64,
        "chance": pl.Float64,
    }
)


def target_sources(catalog: Catalog) -> list[str]:
    """Returns the crawls, and the corpora that are in the crawls' language."""
    language = catalog.profile().language.code
    corpora = [name for name in catalog.corpora if catalog.profile(name).language.code == language]
    return catalog.crawls + corpora


@dataclass
class _Stored:
    """What the store holds of the documents that are asked for."""

    shards: dict[str, list[Shard]]  # by table
    files: list[tuple[str, str, str]] = field(default_factory=list)  # rows of the table `files`
    taken_down: list[str] = field(default_factory=list)  # ids
    has_older_text: bool = False  # from an earlier extractor


def _find_stored(
    catalog: Catalog, sources: list[str], tables: set[str], keys: Collection[str] | None
) -> _Stored:
    """Lists the shards of these tables. With `keys`, only the shards that hold those input files."""
    stored = _Stored({table: [] for table in TABLES})
    for source in sources:
        extracted = catalog.find(EXTRACTED, source)
        pieces = extracted.pieces(keys) if extracted else []
        stored.files += [(piece.key, source, piece.file) for _, piece in pieces]
        stored.has_older_text |= any(piece.extractor < EXTRACTOR for _, piece in pieces)
        if places := sorted({place for place, _ in pieces}):
            for table in tables:
                if manifest := catalog.find(TABLES[table], source):
                    stored.shards[table] += manifest.shards(places)
        digests = {shard.digest for shard in stored.shards["extracted"]}
        stored.taken_down += blanked_ids(catalog.takedowns, source, digests)
    return stored


def _signal_columns_may_differ(catalog: Catalog, sources: list[str]) -> bool:
    formats = {manifest.format for source in sources if (manifest := catalog.find(FILTERED, source))}
    return len(formats) > 1 or any(catalog.profile(source).filters.signals for source in sources)


def _with_takedowns(database: Database, exclusions: str, ids: list[str]) -> str:
    """Marks these documents as taken down, since the stored exclusions may be older than a takedown."""
    is_taken = f"doc_id IN (FROM {database.table_of_frame(pl.DataFrame({'doc_id': ids}))})"
    return f"""(SELECT * REPLACE (
        if({is_taken}, '{TAKEDOWN}', reason) AS reason,
        if({is_taken}, '{EXCLUSIONS.steps[0]}', stage) AS stage
    ) FROM {exclusions})"""


def _only_documents(table: str, sql: str, ids: Collection[str]) -> str:
    if table == "translation_scores":  # it has no `parent_id`, and its join with `translated` narrows it
        return sql
    column = "parent_id" if table in DERIVED_TABLES else "doc_id"
    return f"(FROM {sql} WHERE {column} IN ({', '.join(map(literal, ids))}))"


def _with_masked_urls(table: str, sql: str) -> str:
    columns = [name for name in ("url", "source_id") if name in TABLES[table].schema]
    masked = ", ".join(f"masked_{name}({name}) AS {name}" for name in columns)
    return f"(SELECT * REPLACE ({masked}) FROM {sql})"


def view_queries(
    database: Database,
    catalog: Catalog,
    sources: list[str],
    ids: Collection[str] | None = None,
    keys: Collection[str] | None = None,
    views: Collection[str] = (*VIEWS, *INTERNAL_VIEWS),
) -> dict[str, str]:
    """Returns each view's SQL over the sources' shards, to be run in this database.

    `ids` narrows the views to some documents, and `keys` to the input files with those keys.
    """
    templates = {view: sql for view, sql in (VIEWS | INTERNAL_VIEWS).items() if view in views}
    if not templates:
        return {}
    if ids is not None:
        keys = {key_of(doc_id) for doc_id in ids}
    used = {table for table in TABLES for sql in templates.values() if "{" + table + "}" in sql}
    stored = _find_stored(catalog, sources, used | {"extracted"}, keys)

    by_name = {"extracted": stored.has_older_text, "filtered": _signal_columns_may_differ(catalog, sources)}
    tables = {
        table: database.table_of_shards(shards, TABLES[table], by_name.get(table, False))
        for table, shards in stored.shards.items()
    }
    if stored.has_older_text:  # perhaps none of its shards has `metadata`
        empty = database.table_of_shards([], EXTRACTED)
        tables["extracted"] = f"(FROM {tables['extracted']} UNION ALL BY NAME FROM {empty})"
    if stored.taken_down:
        tables["exclusions"] = _with_takedowns(database, tables["exclusions"], stored.taken_down)
    if ids:
        tables = {table: _only_documents(table, sql, ids) for table, sql in tables.items()}
    if stored.has_older_text:  # format 1 stored URLs as they came
        for table in ("extracted", *DERIVED_TABLES):
            tables[table] = _with_masked_urls(table, tables[table])
    tables["files"] = database.table_of_frame(pl.DataFrame(stored.files, _FILES, orient="row"))

    named = {table: f"{sql} AS {table}" for table, sql in tables.items()}
    number = database.register_catalog(catalog)
    url = f"masked_on_reading({number}, crawl, 'url', url) AS url" if catalog.recipe.masking.own else "url"
    return {view: sql.format(**named, catalog=number, url=url) for view, sql in templates.items()}


def _funnel(catalog: Catalog, sources: list[str]) -> pl.DataFrame:
    rows = [
        (source, step.stage, step.documents_in, step.documents_out, step.words_out)
        for source in sources
        for step in funnel_of(catalog, source)
    ]
    return pl.DataFrame(rows, _FUNNEL, orient="row")


def _add_schema(
    database: Database,
    schema: str,
    catalog: Catalog,
    every: list[str],
    only: Collection[str],
    views: list[str],
) -> None:
    """Creates a schema with these views of the sources, and with their funnel."""
    sources = [source for source in every if source in only] if only else every
    queries = view_queries(database, catalog, sources, views=views)
    if only and "clusters" in views:  # a document has its copies in any source
        clusters = view_queries(database, catalog, every, views=["clusters"])["clusters"]
        documents = view_queries(database, catalog, sources, views=["urls"])["urls"]
        queries["clusters"] = f"FROM ({clusters}) SEMI JOIN ({documents}) USING (doc_id)"
    queries["funnel"] = f"FROM {database.table_of_frame(_funnel(catalog, sources))}"
    database.connection.execute(f"CREATE SCHEMA IF NOT EXISTS {quoted(schema)}")
    for name, query in queries.items():
        database.create_view(f"{quoted(schema)}.{name}", query)


def _add_home_views(database: Database, catalog: Catalog) -> None:
    """Creates the views that belong to no source."""
    results = results_of(catalog.newest(stage) for stage in (EVALUATION, CHAT_EVALUATION))
    database.create_view(
        "evaluations", f"FROM {database.table_of_frame(pl.DataFrame(results, _EVALUATIONS))}"
    )
    conversations = catalog.find(INSTRUCTIONS)
    table = database.table_of_shards(conversations.shards() if conversations else [], INSTRUCTIONS)
    database.create_view("instructions", f"SELECT *, reason IS NULL AS kept FROM {table}")
    database.create_view("labels", labels_query(database, catalog))


def _views_needed_by(query: str) -> list[str]:
    """Returns the views over shards that the query may read. Creating one lists all its shards."""
    words = set(re.findall(r"\w+", query.lower()))
    if any(word.startswith(_ABOUT_THE_VIEWS) for word in words):
        return list(VIEWS)
    named = [view for view in VIEWS if view in words]
    return named if named or "funnel" in words else list(VIEWS)


def connect(catalog: Catalog, query: str = "", only: Collection[str] = ()) -> Database:
    """Returns a database with the views of the target language, and a schema for each other corpus.

    With a `query`, it may lack views that the query does not name. With `only`, the views hold just those
    crawls and corpora.
    """
    catalog = readable(catalog)
    if unknown := sorted(set(only) - set(catalog.sources)):
        raise ElmodError(
            f"The home has no crawl {unknown[0]}; did you mean {nearest(unknown[0], catalog.sources)}?"
        )
    database = Database()
    views = _views_needed_by(query)
    main = target_sources(catalog)
    schemas = {"main": main} | {corpus: [corpus] for corpus in catalog.corpora if corpus not in main}
    for schema, sources in schemas.items():
        _add_schema(database, schema, catalog, sources, only, views)
    _add_home_views(database, catalog)
    return database
