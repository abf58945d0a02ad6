"""The stage that gathers labels for the scorer: from a file, from a judge, or from both."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path

import polars as pl

from elmod_assets.crawl.inputs import has_changed, stamp_of
from elmod_assets.crawl.locations import Opener, required
from elmod_assets.crawl.tables import column, read_rows, score_in
from elmod_assets.crawl.takedowns import cover
from elmod_assets.crawl.url_masking import with_masked_urls
from elmod_assets.crawl.urls import canonical
from elmod_assets.curate.exclusions import EXCLUSIONS
from elmod_assets.curate.masking.masker import Masker
from elmod_assets.curate.masking.stage import masker_of
from elmod_assets.errors import BadFile
from elmod_assets.llm.client import ANSWERED, all_answered
from elmod_assets.llm.messages import NO_REPLY
from elmod_assets.quality.held_out import keys_of
from elmod_assets.quality.judge import JudgedSample, Label, judge_sample, rubric_of
from elmod_assets.recipe.fields import BUNDLED
from elmod_assets.recipe.settings import Recipe
from elmod_assets.store.job import Job
from elmod_assets.store.manifest import Check, Manifest
from elmod_assets.store.pool import Pool
from elmod_assets.store.stage import Catalog, Facts, Output, Stage
from elmod_assets.store.takedowns import Takedowns

SCHEMA = pl.Schema(
    dict.fromkeys(("doc_id", "url", "text"), pl.String())
    | {"score": pl.Float64(), "topic": pl.String(), "reason": pl.String()}  # why there is no score
)
READABLE = "replies_readable"
REPLACED = "replaced"


class LabelFacts(Facts):
    labels: int
    scores: dict[str, int]  # how often each was given
    failures: dict[str, int]  # of the judge, by their reason
    stamp: str | None  # of the file
    judged: int = 0
    tokens_in: int = 0
    tokens_out: int = 0


def read_labels(location: str, opener: Opener) -> Iterator[Label]:
    is_sample = location.startswith(BUNDLED)  # whose planted faults have no score
    for number, row in read_rows(location, opener):
        if not row or (is_sample and "score" not in row):
            continue
        text, score = column(row, "text", number), score_in(row, "score", number, 5)
        if not isinstance(text, str) or not text.strip():
            raise BadFile(f"has no text in row {number}")
        topic = str(row.get("topic") or "").strip().lower() or None
        yield None, row.get("url") and str(row["url"]), text, score, topic, None


def _labels_in_file(recipe: Recipe) -> Iterator[Label]:
    settings = recipe.quality
    if settings.labels:
        with required(settings.labels, "quality.labels"):
            rows = islice(read_labels(settings.labels, Opener(recipe.download)), settings.max_labels)
            if not (first := next(rows, None)):
                raise BadFile("has no labels")
            yield first
            yield from rows


def corrected(labels: pl.DataFrame, judge_words: int) -> pl.DataFrame:
    """A label from the file replaces the judge's for the same text or URL, and inherits what it lacks."""
    is_judged = pl.col("doc_id").is_not_null()
    if labels["doc_id"].null_count() in (0, labels.height):
        return labels
    pages = labels["url"].map_elements(canonical, pl.String)
    labels = labels.with_columns(keys_of(labels["text"], judge_words), page=pages)
    own, judged = labels.filter(~is_judged), labels.filter(is_judged)
    for name in ("key", "page"):
        known = judged.select(name, known_url="url", known_topic="topic").unique(name, keep="first")
        own = own.join(known, name, "left", maintain_order="left").with_columns(
            url=pl.coalesce("known_url", "url"), topic=pl.coalesce("topic", "known_topic")
        )
        own = own.drop("known_url", "known_topic")
    is_kept = ~pl.any_horizontal(
        pl.col(name).is_in(own[name].implode()).fill_null(False) for name in ("key", "page")
    )
    judged = judged.with_columns(
        score=pl.when(is_kept).then("score"),
        reason=pl.when(is_kept).then("reason").otherwise(pl.lit(REPLACED)),
    )
    return pl.concat([own, judged]).drop("key", "page")


def _write_labels(
    recipe: Recipe, takedowns: Takedowns, masker: Masker, sample: JudgedSample | None, path: Path
) -> LabelFacts:
    settings, counts = recipe.quality, Counter[str]()
    rows = list(_labels_in_file(recipe))
    if sample:
        rows += sample.labels(counts)
    labels = pl.DataFrame(rows, SCHEMA, orient="row")
    labels = labels.filter(~cover(takedowns, labels["url"], labels["text"]))
    labels = with_masked_urls(labels).with_columns(text=masker.masked(labels["text"]))
    failures = Counter(labels["reason"].drop_nulls())
    labels = corrected(labels, settings.judge_words)
    labels.write_parquet(path)
    return LabelFacts(
        labels=labels["score"].count(),
        scores=dict(sorted(Counter(str(int(score)) for score in labels["score"].drop_nulls()).items())),
        failures=failures,
        stamp=stamp_of(settings.labels),
        **counts,
    )


def _mostly_readable(facts: LabelFacts) -> Check:
    unreadable = sum(facts.failures.values())
    passed = 2 * unreadable <= facts.judged
    description = f"{unreadable:,} of {facts.judged:,} replies of the judge are unreadable"
    description += "." if passed else "; name a stronger model in quality.judge_llm or llm."
    return Check(name=READABLE, passed=passed, description=description, gate=True)


def pool_for_labels(job: Job) -> Pool:
    """Returns where all labels are held at once: outside the driver, if documents are among them."""
    return job.pool.one_process() if job.recipe.quality.judged_documents else Pool(1)


def _build(job: Job) -> Output:
    sample, path = None, job.scratch() / "labels.parquet"
    if job.recipe.quality.judged_documents:
        for _ in _labels_in_file(job.recipe):  # a fault in the file is named before the judge is paid
            pass
        sample = judge_sample(job)
    write = partial(_write_labels, job.recipe, job.catalog.takedowns, masker_of(job.catalog), sample, path)
    (facts,) = job.run([write], pool_for_labels(job))
    checks = [_mostly_readable(facts), all_answered(facts.failures.get(NO_REPLY, 0))]
    return Output(files={"labels": path}, facts=facts, checks=checks)


def _settings(catalog: Catalog, _: str) -> object:
    settings, recipe = catalog.recipe.quality, catalog.recipe
    model = (settings.judge_llm or recipe.llm).model
    judging = (settings.judged_documents, settings.judge_words, model, rubric_of(catalog), recipe.seed)
    return settings.labels, settings.max_labels, settings.judged_documents and judging


def _outdated(catalog: Catalog, manifest: Manifest) -> bool:
    facts = LabelFacts.of(manifest)
    return NO_REPLY in facts.failures or has_changed(catalog.recipe.quality.labels, facts.stamp)


LABELS = Stage(
    "judge_labels",
    1,
    _settings,
    _build,
    after=(EXCLUSIONS,),
    pinned=True,
    facts=LabelFacts,
    checks=(READABLE, ANSWERED),
    outdated=_outdated,
)
