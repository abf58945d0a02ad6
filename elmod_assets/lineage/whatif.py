"""What other thresholds would gain and lose, without building anything."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from elmod_assets.crawl.extract import EXTRACTED
from elmod_assets.crawl.lists import PROFANITY_LIST, profanity_of
from elmod_assets.curate.filters import FILTERED, schema_of
from elmod_assets.curate.own_signals.stage import OWN_SIGNALS
from elmod_assets.curate.parts import draws
from elmod_assets.curate.rules import document_rules, measuring_settings, own_signals
from elmod_assets.curate.signals import measure
from elmod_assets.errors import ElmodError, NotBuilt
from elmod_assets.lineage.history import Lookup
from elmod_assets.quality.scores import SCORES
from elmod_assets.recipe.curation import Filters
from elmod_assets.recipe.settings import Recipe
from elmod_assets.store.funnel import documents_out, with_verdict
from elmod_assets.store.shard import Shard
from elmod_assets.store.stage import Catalog

_EXAMPLES = 3
_SAMPLE = 20_000  # documents whose lines are measured again
_SCORE_RULE = "min_score"


@dataclass
class Outcome:
    documents: int = 0
    kept_before: int = 0
    kept_after: int = 0
    words_before: int = 0
    words_after: int = 0
    reasons_after: dict[str, int] = field(default_factory=dict)
    rules: list[dict[str, Any]] = field(default_factory=list)
    exact: bool = True
    note: str = ""


def _judged_again(shard: Shard, filters: Filters) -> pl.DataFrame:
    """Returns a filtered shard's verdicts under other thresholds, with the old reason as `before`."""
    frame = shard.read().match_to_schema(schema_of(filters), missing_columns="insert", extra_columns="ignore")
    frame = frame.with_columns(before="reason", words_before="words")
    return with_verdict(frame, document_rules(filters))


def _measured_again(catalog: Catalog, crawl: str, filters: Filters, share: float) -> Iterator[pl.DataFrame]:
    """Yields the verdicts on a share of the crawl's documents, with their signals computed anew."""
    profanity = profanity_of(catalog.need(PROFANITY_LIST))
    texts = catalog.need(EXTRACTED, crawl).shards()
    pairs = list(zip(texts, catalog.need(FILTERED, crawl).shards(), strict=True))
    opened = pairs[:: max(1, int(0.1 / share))]  # of a large crawl, only some shards
    for text, signals in opened:
        stored = signals.read("doc_id", "blocked", "opt_out", "reason", "words", *own_signals(filters))
        stored = stored.rename({"reason": "before", "words": "words_before"})
        sampled = stored.filter(draws(stored["doc_id"], 0) < share * len(pairs) / len(opened))
        for batch in text.batches("doc_id", "text"):
            batch = batch.join(sampled, "doc_id")
            if batch.height:
                measured = batch.with_columns(*measure(batch["text"], filters, profanity))
                yield with_verdict(measured, document_rules(filters))


def _judged_by_score(catalog: Catalog, crawl: str, new: Recipe) -> Iterator[pl.DataFrame]:
    """Yields the verdicts of `mix.min_score` on the crawl's documents, under the old and the new recipe."""

    def reason(recipe: Recipe) -> pl.Expr:
        return pl.when(pl.col("fwe_de") < recipe.mix.min_score).then(pl.lit(_SCORE_RULE))

    scored = catalog.need(SCORES, crawl).shards()
    for scores, verdicts in zip(scored, catalog.need(FILTERED, crawl).shards(), strict=True):
        frame = scores.read().join(verdicts.read("doc_id", "words"), "doc_id")
        yield frame.with_columns(before=reason(catalog.recipe), reason=reason(new), words_before="words")


def _add_totals(outcome: Outcome, frame: pl.DataFrame) -> None:
    words_before = frame["words_before"].filter(frame["before"].is_null())
    words_after = frame["words"].filter(frame["reason"].is_null())
    outcome.documents += frame.height
    outcome.kept_before += len(words_before)
    outcome.kept_after += len(words_after)
    outcome.words_before += int(words_before.cast(pl.Int64).sum())
    outcome.words_after += int(words_after.cast(pl.Int64).sum())


def _changes_by_rule(frame: pl.DataFrame) -> pl.DataFrame:
    """Returns for each rule the documents and words that are gained or lost, and some of their ids."""
    was_kept = pl.col("before").is_null()
    is_kept = pl.col("reason").is_null()
    grouped = frame.filter(was_kept != is_kept).group_by(
        rule=pl.coalesce("before", "reason"),
        change=pl.when(is_kept).then(pl.lit("gained")).otherwise(pl.lit("lost")),
    )
    return grouped.agg(
        documents=pl.len(),
        words=pl.when(is_kept).then("words").otherwise("words_before").cast(pl.Int64).sum(),
        examples=pl.col("doc_id").head(_EXAMPLES),
    )


def _compare(catalog: Catalog, frames: Iterable[pl.DataFrame]) -> Outcome:
    """Sums up frames that have each document's old reason as `before`, and its new one as `reason`."""
    outcome = Outcome()
    reasons: Counter[str] = Counter()
    changes: dict[tuple[str, str], dict[str, Any]] = {}
    for frame in frames:
        _add_totals(outcome, frame)
        reasons.update(dict(frame["reason"].drop_nulls().value_counts().rows()))
        for row in _changes_by_rule(frame).to_dicts():
            key = row["rule"], row["change"]
            if so_far := changes.get(key):
                row["documents"] += so_far["documents"]
                row["words"] += so_far["words"]
                row["examples"] = (so_far["examples"] + row["examples"])[:_EXAMPLES]
            changes[key] = row
    lookup = Lookup(catalog, [doc_id for row in changes.values() for doc_id in row["examples"]])
    urls = {row["doc_id"]: row["url"] for row in lookup.documents()}
    for _, row in sorted(changes.items()):
        examples = [{"doc_id": doc_id, "url": urls[doc_id]} for doc_id in row["examples"]]
        outcome.rules.append(row | {"examples": examples})
    outcome.reasons_after = dict(reasons.most_common())
    return outcome


def _with_other_filters(catalog: Catalog, crawls: list[str], new: Recipe) -> Outcome:
    variant = Catalog(catalog.home, new, catalog.registry)
    filters = variant.profile().filters
    stored_signals = OWN_SIGNALS.settings(catalog, crawls[0])
    if any(signal not in stored_signals for signal in OWN_SIGNALS.settings(variant, crawls[0])):
        raise ElmodError("`whatif` moves only the min and max of a stored signal; use `elmod diff --set`.")
    if measuring_settings(catalog.recipe.filters) == measuring_settings(filters):
        shards = (shard for crawl in crawls for shard in catalog.need(FILTERED, crawl).shards())
        outcome = _compare(catalog, (_judged_again(shard, filters) for shard in shards))
        outcome.note = "From stored signals, and exact for the filter."
    else:
        total = sum(documents_out(catalog.need(EXTRACTED, crawl)) for crawl in crawls)
        share = min(1, _SAMPLE / max(1, total))
        frames = (frame for crawl in crawls for frame in _measured_again(catalog, crawl, filters, share))
        outcome = _compare(catalog, frames)
        outcome.exact = outcome.documents == total
        outcome.note = (
            f"This changes what is measured, so it was recomputed on a sample: {outcome.documents:,} "
            f"of {total:,} documents."
        )
    outcome.note += (
        " It does not account for deduplication, decontamination, exclusions or scores, which come later."
    )
    return outcome


def whatif(catalog: Catalog, new: Recipe) -> Outcome:
    """Compares the catalog's recipe with one that has other filters, or another `mix.min_score`."""
    old = catalog.recipe
    by_score = new.mix.min_score != old.mix.min_score
    may_differ: dict[str, Any] = {"mix": {"min_score"}} if by_score else {"filters": True, "signals": True}
    if old.model_dump(exclude=may_differ) != new.model_dump(exclude=may_differ):
        raise ElmodError(
            "`whatif` takes settings under filters and signals, or mix.min_score alone; for others use "
            "`elmod diff --set` or `elmod plan --set`."
        )
    stage = SCORES if by_score else FILTERED
    crawls = [crawl for crawl in catalog.crawls if catalog.find(stage, crawl)]
    if not crawls:
        raise NotBuilt(f"No crawl has {stage.name} yet; run `elmod run` first.")
    if not by_score:
        return _with_other_filters(catalog, crawls, new)
    frames = (frame for crawl in crawls for frame in _judged_by_score(catalog, crawl, new))
    outcome = _compare(catalog, frames)
    outcome.note = "From stored scores. It does not account for exclusions, cut passages or rephrasing."
    return outcome
