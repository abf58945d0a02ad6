"""What a variant's corpus gains, loses and changes, once both are built to their last stage."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from elmod_assets.crawl.extract import EXTRACTED
from elmod_assets.crawl.urls import host_of
from elmod_assets.curate.exclusions import EXCLUSIONS
from elmod_assets.errors import NotBuilt
from elmod_assets.graph import NODES
from elmod_assets.lineage.views import Database
from elmod_assets.quality.scores import SCORES
from elmod_assets.recipe.settings import Recipe
from elmod_assets.store.stage import Catalog

Row = dict[str, Any]
GAINED, LOST, CHANGED = "gained", "lost", "changed"
_EXAMPLES, _DOMAINS = 3, 20


@dataclass
class Difference:
    sources: list[str] = field(default_factory=list)
    documents_before: int = 0
    documents_after: int = 0
    words_before: int = 0
    words_after: int = 0
    by_score: bool = False  # whether a document counts only if the mix takes it for its score
    # Their `words` are those gained, and negative where they are lost.
    by_reason: list[Row] = field(default_factory=list)
    by_domain: list[Row] = field(default_factory=list)


def _scoring(recipe: Recipe) -> object:
    minima = {name: own.min_score for name, own in recipe.extra.items() if own.min_score is not None}
    signal = recipe.signals.get(recipe.quality.signal or "")
    measure = signal and signal.model_dump(exclude={"min", "max"})
    return recipe.quality, measure, recipe.mix.min_score, recipe.mix.max_score, minima


def assets_to_compare(own: Catalog, variant: Catalog) -> list[str]:
    """Returns those that the variant needs. A corpus is left out if the home has not built it yet."""
    by_score = _scoring(own.recipe) != _scoring(variant.recipe)
    last = SCORES if by_score else EXCLUSIONS
    for crawl in own.crawls:
        if not all(own.current(stage, crawl) for stage in (EXCLUSIONS, last)):
            raise NotBuilt(f"{crawl} is not up to date; run `elmod run --until {last.name}` first.")
    names = [last.name]
    for node in (
        node for node in NODES.values() if node.of_corpora and (by_score or SCORES not in node.stages)
    ):
        if all(own.current(*unit) for unit in node.units(own)):
            names.append(node.name)
    return names


def _reason(catalog: Catalog, source: str, by_score: bool) -> str:
    recipe = catalog.recipe
    corpus = recipe.corpora.get(source)
    low, high = (corpus.min_score, None) if corpus else (recipe.mix.min_score, recipe.mix.max_score)
    bounds = [("<", low, "min_score"), (">=", high, "max_score")] if by_score else []
    tests = [f"if(fwe_de {sign} {at}::DOUBLE, '{name}', NULL)" for sign, at, name in bounds if at is not None]
    return f"coalesce({', '.join(['reason', *tests])})"


def _side(database: Database, catalog: Catalog, source: str, by_score: bool, key: str) -> str:
    """Returns a table with a row for each document: its verdict, and its final text as a hash."""
    views = database.queries(catalog, [source] if source in catalog.sources else [])
    return database.kept(
        f"""SELECT {key} AS key, d.doc_id, d.url, {_reason(catalog, source, by_score)} AS reason,
            words::BIGINT AS words, text, coalesce(spans, []) AS spans
        FROM ({views["documents"]}) d
        LEFT JOIN (SELECT doc_id, hash(text) AS text FROM ({views["corpus"]})) USING (doc_id)
        LEFT JOIN (SELECT doc_id, list({{'rule': rule, 'start': "start", 'end': "end"}}) AS spans
            FROM ({views["decisions"]}) WHERE action != 'drop' GROUP BY 1) USING (doc_id)"""
    )


def _changes(own: Catalog, variant: Catalog, source: str, outcome: Difference) -> pl.DataFrame:
    database, extracted = Database(), own.find(EXTRACTED, source)
    # Format 1 numbered documents by their place, and they get other ids when they are read again.
    is_numbered = extracted and any(piece.extractor == 1 for _, piece in extracted.pieces())
    key = """file || ' ' || "offset" """ if is_numbered else "d.doc_id"
    before, after = (_side(database, catalog, source, outcome.by_score, key) for catalog in (own, variant))
    sums = "SELECT count(*) AS documents, coalesce(sum(words), 0) AS words FROM {} WHERE reason IS NULL"
    (old,), (new,) = (database.rows(sums.format(table)) for table in (before, after))
    outcome.documents_before += old["documents"]
    outcome.documents_after += new["documents"]
    outcome.words_before += old["words"]
    outcome.words_after += new["words"]
    return database.frame(
        f"""SELECT a.key IS NOT NULL AND a.reason IS NULL AS was_kept,
            b.key IS NOT NULL AND b.reason IS NULL AS is_kept,
            CASE WHEN NOT was_kept THEN '{GAINED}' WHEN is_kept THEN '{CHANGED}' ELSE '{LOST}' END AS change,
            coalesce(a.reason, b.reason, if(was_kept AND is_kept, NULL, 'not_read'), list_min(list_transform(
                list_filter(a.spans || b.spans, lambda s: NOT (s IN a.spans AND s IN b.spans)),
                lambda s: s.rule)), 'extraction') AS reason,
            coalesce(a.doc_id, b.doc_id) AS doc_id, coalesce(b.url, a.url) AS url,
            if(is_kept, b.words, 0) - if(was_kept, a.words, 0) AS words
        FROM {before} a FULL JOIN {after} b USING (key)
        WHERE was_kept != is_kept OR (is_kept AND a.text != b.text)"""
    )


def _compared(own: Catalog, variant: Catalog, by_score: bool) -> Iterator[str]:
    """Yields the sources that are built for each recipe that has them."""
    for source in dict.fromkeys([*own.sources, *variant.sources]):
        sides = [catalog for catalog in (own, variant) if source in catalog.sources]
        needs_scores = by_score and source in (*sides[0].crawls, *sides[0].recipe.scored_corpora)
        if all(catalog.find(SCORES if needs_scores else EXCLUSIONS, source) for catalog in sides):
            yield source


def difference(own: Catalog, variant: Catalog) -> Difference:
    outcome = Difference(by_score=_scoring(own.recipe) != _scoring(variant.recipe))
    sources = list(_compared(own, variant, outcome.by_score))
    if not sources:
        raise NotBuilt("The home has no corpus yet; run `elmod run --until exclusions` first.")
    outcome.sources = sources
    changes = pl.concat(_changes(own, variant, source, outcome) for source in sources).sort("doc_id")
    change, words = pl.col("change"), pl.col("words").sum()
    examples = pl.struct("doc_id", "url").head(_EXAMPLES)
    by_reason = changes.group_by("change", "reason").agg(documents=pl.len(), words=words, examples=examples)
    outcome.by_reason = by_reason.sort(
        "change", "documents", "reason", descending=[False, True, False]
    ).to_dicts()
    counts = {name: (change == name).sum() for name in (GAINED, LOST, CHANGED)}
    by_domain = changes.group_by(domain=host_of(pl.col("url"))).agg(**counts, words=words)
    by_domain = by_domain.sort(
        pl.sum_horizontal(*counts), "domain", descending=[True, False], nulls_last=True
    )
    outcome.by_domain = by_domain.head(_DOMAINS).to_dicts()
    return outcome
