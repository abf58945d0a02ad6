"""What other thresholds would gain and lose, without building anything."""

from collections import Counter
from collections.abc import Iterator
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


def judged_again(shard: Shard, filters: Filters) -> pl.DataFrame:
    """A filtered shard under other thresholds, with `before` and `words_before` beside the verdict."""
    frame = shard.read().match_to_schema(schema_of(filters), missing_columns="insert", extra_columns="ignore")
    frame = frame.with_columns(before="reason", words_before="words")
    return with_verdict(frame, document_rules(filters))


def _measured_again(catalog: Catalog, crawl: str, filters: Filters, share: float) -> Iterator[pl.DataFrame]:
    profanity = profanity_of(catalog.need(PROFANITY_LIST))
    pairs = list(zip(*(catalog.need(stage, crawl).shards() for stage in (EXTRACTED, FILTERED)), strict=True))
    every = max(1, int(0.1 / share))  # of a large crawl, only some files are opened
    for text, signals in pairs[::every]:
        stored = signals.read(
            "doc_id", "blocked", "opt_out", "reason", "words", *own_signals(filters)
        ).rename({"reason": "before", "words": "words_before"})
        stored = stored.filter(draws(stored["doc_id"], 0) < share * len(pairs) / len(pairs[::every]))
        for batch in text.batches("doc_id", "text"):
            if (batch := batch.join(stored, "doc_id")).height:
                yield with_verdict(
                    batch.with_columns(*measure(batch["text"], filters, profanity)), document_rules(filters)
                )


def _by_score(catalog: Catalog, crawl: str, new: Recipe) -> Iterator[pl.DataFrame]:
    def reason(recipe: Recipe) -> pl.Expr:
        return pl.when(pl.col("fwe_de") < recipe.mix.min_score).then(pl.lit(_SCORE_RULE))

    for scores, verdicts in zip(
        *(catalog.need(stage, crawl).shards() for stage in (SCORES, FILTERED)), strict=True
    ):
        frame = scores.read().join(verdicts.read("doc_id", "words"), "doc_id")
        yield frame.with_columns(before=reason(catalog.recipe), reason=reason(new), words_before="words")


def compare(catalog: Catalog, frames: Iterator[pl.DataFrame]) -> Outcome:
    outcome, reasons = Outcome(), Counter[str]()
    changes: dict[tuple[str, str], dict[str, Any]] = {}
    was_kept, is_kept, c = pl.col("before").is_null(), pl.col("reason").is_null(), pl.col
    for frame in frames:
        sums = frame.select(
            documents=pl.len(),
            kept_before=was_kept.sum(),
            kept_after=is_kept.sum(),
            words_before=c("words_before").filter(was_kept).cast(pl.Int64).sum(),
            words_after=c("words").filter(is_kept).cast(pl.Int64).sum(),
        )
        for name, value in sums.row(0, named=True).items():
            setattr(outcome, name, getattr(outcome, name) + value)
        reasons.update(dict(frame["reason"].drop_nulls().value_counts().rows()))
        changed = frame.filter(was_kept != is_kept).group_by(
            pl.coalesce("before", "reason"), is_kept.alias("gained")
        )
        words = pl.when(is_kept).then("words").otherwise("words_before").cast(pl.Int64).sum()
        for rule, gained, documents, own_words, ids in changed.agg(
            pl.len(), words, c("doc_id").head(_EXAMPLES)
        ).rows():
            key = rule, "gained" if gained else "lost"
            row = changes.setdefault(
                key, {"rule": rule, "change": key[1], "documents": 0, "words": 0, "examples": []}
            )
            row.update(documents=row["documents"] + documents, words=row["words"] + own_words)
            row["examples"] = (row["examples"] + ids)[:_EXAMPLES]
    lookup = Lookup(catalog, [doc_id for row in changes.values() for doc_id in row["examples"]])
    urls = {row["doc_id"]: row["url"] for row in lookup.documents()}
    outcome.rules = [
        row | {"examples": [{"doc_id": i, "url": urls[i]} for i in row["examples"]]}
        for _, row in sorted(changes.items())
    ]
    outcome.reasons_after = dict(reasons.most_common())
    return outcome


def whatif(catalog: Catalog, new: Recipe) -> Outcome:
    old = catalog.recipe
    by_score = new.mix.min_score != old.mix.min_score
    ignored: dict[str, Any] = {"mix": {"min_score"}} if by_score else {"filters": True, "signals": True}
    if old.model_dump(exclude=ignored) != new.model_dump(exclude=ignored):
        raise ElmodError(
            "`whatif` takes settings under filters and signals, or mix.min_score alone; for others use "
            "`elmod diff --set` or `elmod plan --set`."
        )
    crawls = [crawl for crawl in catalog.crawls if catalog.find(SCORES if by_score else FILTERED, crawl)]
    if not crawls:
        raise NotBuilt(f"No crawl has {(SCORES if by_score else FILTERED).name} yet; run `elmod run` first.")
    if by_score:
        outcome = compare(catalog, (frame for crawl in crawls for frame in _by_score(catalog, crawl, new)))
        outcome.note = "From stored scores. It does not account for exclusions, cut passages or rephrasing."
        return outcome
    variant = Catalog(catalog.home, new, catalog.registry)
    filters, measured = variant.profile().filters, OWN_SIGNALS.settings(catalog, crawls[0])
    if any(signal not in measured for signal in OWN_SIGNALS.settings(variant, crawls[0])):
        raise ElmodError("`whatif` moves only the min and max of a stored signal; use `elmod diff --set`.")
    if measuring_settings(old.filters) != measuring_settings(filters):
        total = sum(documents_out(catalog.need(EXTRACTED, crawl)) for crawl in crawls)
        share = min(1, _SAMPLE / max(1, total))
        outcome = compare(
            catalog, (f for crawl in crawls for f in _measured_again(catalog, crawl, filters, share))
        )
        outcome.exact = outcome.documents == total
        outcome.note = (
            f"This changes what is measured, so it was recomputed on a sample: {outcome.documents:,} "
            f"of {total:,} documents."
        )
    else:
        shards = (shard for crawl in crawls for shard in catalog.need(FILTERED, crawl).shards())
        outcome = compare(catalog, (judged_again(shard, filters) for shard in shards))
        outcome.note = "From stored signals, and exact for the filter."
    outcome.note += (
        " It does not account for deduplication, decontamination, exclusions or scores, which come later."
    )
    return outcome
