"""What a variant's corpus gains, loses and changes, once both it and the home's own are built."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from elmod_assets.crawl.extract import EXTRACTED
from elmod_assets.crawl.urls import host_of
from elmod_assets.curate.exclusions import EXCLUSIONS
from elmod_assets.errors import NotBuilt
from elmod_assets.graph import NODES
from elmod_assets.lineage.database import Database
from elmod_assets.lineage.views import view_queries
from elmod_assets.quality.scores import SCORES
from elmod_assets.recipe.settings import Recipe
from elmod_assets.store.stage import Catalog
from elmod_assets.tokens.sources import CRAWLED, SCORED_CORPUS

Row = dict[str, Any]
GAINED, LOST, CHANGED = "gained", "lost", "changed"
_EXAMPLES = 3  # for each reason
_TOP_DOMAINS = 20


@dataclass
class Difference:
    sources: list[str] = field(default_factory=list)
    documents_before: int = 0
    documents_after: int = 0
    words_before: int = 0
    words_after: int = 0
    by_score: bool = False  # whether a document counts only if the mix takes it for its score
    # In both lists, `words` counts the words that are gained, and is negative where they are lost.
    by_reason: list[Row] = field(default_factory=list)
    by_domain: list[Row] = field(default_factory=list)


def _score_settings(recipe: Recipe) -> object:
    """Returns the settings that decide the documents' scores, and which scores the mix takes."""
    minima = {name: corpus.min_score for name, corpus in recipe.extra.items() if corpus.min_score is not None}
    signal = recipe.signals.get(recipe.quality.signal or "")
    measure = signal.model_dump(exclude={"min", "max"}) if signal else None
    return recipe.quality, measure, recipe.mix.min_score, recipe.mix.max_score, minima


def _differ_in_scoring(own: Catalog, variant: Catalog) -> bool:
    return _score_settings(own.recipe) != _score_settings(variant.recipe)


def assets_to_compare(own: Catalog, variant: Catalog) -> list[str]:
    """Returns the assets to build for the variant. It skips corpora that the home has not built yet."""
    by_score = _differ_in_scoring(own, variant)
    last = SCORES if by_score else EXCLUSIONS
    for crawl in own.crawls:
        if not all(own.current(stage, crawl) for stage in (EXCLUSIONS, last)):
            raise NotBuilt(f"{crawl} is not up to date; run `elmod run --until {last.name}` first.")
    names = [last.name]
    for node in NODES.values():
        is_needed = node.of_corpora and (by_score or SCORES not in node.stages)
        if is_needed and all(own.current(*unit) for unit in node.units(own)):
            names.append(node.name)
    return names


def _score_reason(recipe: Recipe, source: str) -> pl.Expr:
    """Returns the name of the bound for which the mix leaves a score out, or null if it takes the score."""
    if source not in recipe.corpora:
        is_low = pl.col("fwe_de") < recipe.mix.min_score
        bound = pl.when(is_low).then(pl.lit("min_score")).otherwise(pl.lit("max_score"))
        return pl.when(~CRAWLED.taken(recipe, source)).then(bound)
    if recipe.corpora[source].min_score is None:
        return pl.lit(None, pl.String)
    return pl.when(~SCORED_CORPUS.taken(recipe, source)).then(pl.lit("min_score"))


def _verdict_table(database: Database, catalog: Catalog, source: str, by_score: bool, key: str) -> str:
    """Returns a table with a row for each document: its verdict, its spans and a hash of its final text."""
    views = view_queries(database, catalog, [source] if source in catalog.sources else [])
    scores = pl.DataFrame(schema={"fwe_de": pl.Float64})
    if by_score:
        scores = database.frame(f"SELECT DISTINCT fwe_de FROM ({views['documents']})")
    left_out = scores.with_columns(score_reason=_score_reason(catalog.recipe, source)).drop_nulls()
    return database.table_of_query(
        f"""SELECT {key} AS key, doc_id, url, coalesce(reason, score_reason) AS reason,
            words::BIGINT AS words, text, coalesce(spans, []) AS spans
        FROM ({views["documents"]})
        LEFT JOIN {database.table_of_frame(left_out)} USING (fwe_de)
        LEFT JOIN (SELECT doc_id, hash(text) AS text FROM ({views["corpus"]})) USING (doc_id)
        LEFT JOIN (SELECT doc_id, list({{'rule': rule, 'start': "start", 'end': "end"}}) AS spans
            FROM ({views["decisions"]}) WHERE action != 'drop' GROUP BY 1) USING (doc_id)"""
    )


def _matching_key(catalog: Catalog, source: str) -> str:
    """Returns the SQL for a value that a document has under both recipes."""
    extracted = catalog.find(EXTRACTED, source)
    # Format 1 numbered documents by their place, and they get other ids when they are read again.
    if extracted and any(piece.extractor == 1 for _, piece in extracted.pieces()):
        return """file || ' ' || "offset" """
    return "doc_id"


def _kept_totals(database: Database, table: str) -> tuple[int, int]:
    """Returns how many documents and words of a verdict table are kept."""
    (row,) = database.rows(
        f"SELECT count(*) AS documents, coalesce(sum(words), 0) AS words FROM {table} WHERE reason IS NULL"
    )
    return row["documents"], row["words"]


def _changes(own: Catalog, variant: Catalog, source: str, outcome: Difference) -> pl.DataFrame:
    """Returns the source's documents that are gained, lost or changed, and adds its totals to `outcome`."""
    database = Database()
    key = _matching_key(own, source)
    before = _verdict_table(database, own, source, outcome.by_score, key)
    after = _verdict_table(database, variant, source, outcome.by_score, key)
    documents, words = _kept_totals(database, before)
    outcome.documents_before += documents
    outcome.words_before += words
    documents, words = _kept_totals(database, after)
    outcome.documents_after += documents
    outcome.words_after += words
    # For a changed text: a rule that cuts or masks a span under only one of the recipes.
    differing_rule = """list_min(list_transform(
        list_filter(a.spans || b.spans, lambda span: NOT (span IN a.spans AND span IN b.spans)),
        lambda span: span.rule))"""
    return database.frame(
        f"""SELECT a.key IS NOT NULL AND a.reason IS NULL AS was_kept,
            b.key IS NOT NULL AND b.reason IS NULL AS is_kept,
            CASE WHEN NOT was_kept THEN '{GAINED}' WHEN is_kept THEN '{CHANGED}' ELSE '{LOST}' END AS change,
            coalesce(a.reason, b.reason, if(was_kept AND is_kept, NULL, 'not_read'), {differing_rule},
                'extraction') AS reason,
            coalesce(a.doc_id, b.doc_id) AS doc_id, coalesce(b.url, a.url) AS url,
            if(is_kept, b.words, 0) - if(was_kept, a.words, 0) AS words
        FROM {before} a FULL JOIN {after} b USING (key)
        WHERE was_kept != is_kept OR (is_kept AND a.text != b.text)"""
    )


def _comparable_sources(own: Catalog, variant: Catalog, by_score: bool) -> Iterator[str]:
    """Yields the sources that are built for each recipe that has them."""
    for source in dict.fromkeys([*own.sources, *variant.sources]):
        sides = [catalog for catalog in (own, variant) if source in catalog.sources]
        needs_scores = by_score and source in (*sides[0].crawls, *sides[0].recipe.scored_corpora)
        if all(catalog.find(SCORES if needs_scores else EXCLUSIONS, source) for catalog in sides):
            yield source


def _by_reason(changes: pl.DataFrame) -> list[Row]:
    grouped = changes.group_by("change", "reason").agg(
        documents=pl.len(), words=pl.sum("words"), examples=pl.struct("doc_id", "url").head(_EXAMPLES)
    )
    return grouped.sort("change", "documents", "reason", descending=[False, True, False]).to_dicts()


def _by_domain(changes: pl.DataFrame) -> list[Row]:
    counts = {name: (pl.col("change") == name).sum() for name in (GAINED, LOST, CHANGED)}
    grouped = changes.group_by(domain=host_of(pl.col("url"))).agg(**counts, words=pl.sum("words"))
    ranked = grouped.sort(pl.sum_horizontal(*counts), "domain", descending=[True, False], nulls_last=True)
    return ranked.head(_TOP_DOMAINS).to_dicts()


def difference(own: Catalog, variant: Catalog) -> Difference:
    """Compares the variant's corpus with the home's own."""
    by_score = _differ_in_scoring(own, variant)
    sources = list(_comparable_sources(own, variant, by_score))
    if not sources:
        raise NotBuilt("The home has no corpus yet; run `elmod run --until exclusions` first.")
    outcome = Difference(sources, by_score=by_score)
    changes = pl.concat(_changes(own, variant, source, outcome) for source in sources).sort("doc_id")
    outcome.by_reason = _by_reason(changes)
    outcome.by_domain = _by_domain(changes)
    return outcome
