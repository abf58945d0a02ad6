"""The stage that gathers labels for the scorer: from a file, from a judge, or from both."""

import json
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any

import polars as pl

from elmod_assets.crawl.inputs import has_changed, stamp_of
from elmod_assets.crawl.locations import Opener, required
from elmod_assets.crawl.tables import column, read_rows, score_in
from elmod_assets.crawl.takedowns import cover
from elmod_assets.crawl.url_masking import with_masked_urls
from elmod_assets.crawl.urls import canonical
from elmod_assets.curate.corpus import FINAL, corpus_parts
from elmod_assets.curate.exclusions import EXCLUSIONS
from elmod_assets.curate.masking.stage import masker_of
from elmod_assets.curate.parts import beginning, sample
from elmod_assets.errors import BadFile, ElmodError, NotBuilt
from elmod_assets.llm.client import ANSWERED, all_answered, open_model
from elmod_assets.llm.messages import NO_REPLY, Reply, Request
from elmod_assets.quality.held_out import keys_of
from elmod_assets.recipe.fields import BUNDLED
from elmod_assets.store.funnel import documents_out
from elmod_assets.store.job import Job
from elmod_assets.store.manifest import Check, Manifest
from elmod_assets.store.stage import Catalog, Facts, Output, Stage

TOPICS = """business culture education entertainment environment food health history home law politics
    religion science sport technology travel other""".split()
SCHEMA = pl.Schema(
    dict.fromkeys(("doc_id", "url", "text"), pl.String())
    | {"score": pl.Float64(), "topic": pl.String(), "reason": pl.String()}  # why there is no score
)
READABLE = "replies_readable"
REPLACED = "replaced"
_REPLY_TOKENS = 160
_REPLY = {
    "type": "object",
    "properties": {
        "reason": {"type": "string", "maxLength": 200},
        "score": {"type": "integer", "enum": [0, 1, 2, 3, 4, 5]},
        "topic": {"type": "string", "enum": TOPICS},
    },
    "required": ["reason", "score", "topic"],
    "additionalProperties": False,
}
Label = tuple[str | None, str | None, str, float | None, str | None, str | None]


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


def judgement(reply: Reply) -> tuple[float | None, str | None, str | None]:
    """The score and the topic, or the reason why there are none. Servers may ignore the schema."""
    if reply.failure:
        return None, None, reply.failure
    answer = reply.answer
    try:
        parsed: Any = json.loads(answer[answer.index("{") : answer.rindex("}") + 1], strict=False)
        score, topic = parsed["score"], str(parsed.get("topic")).strip().lower()
    except ValueError, KeyError, RecursionError:
        return None, None, "invalid_json"
    if type(score) not in (int, float) or score not in range(6):
        return None, None, "invalid_score"
    return float(score), topic if topic in TOPICS else None, None


def _rubric(catalog: Catalog) -> str:
    return catalog.profile().language.prompts.judge.replace("{topics}", ", ".join(TOPICS))


def _judged(job: Job, counts: Counter[str]) -> Iterator[Label]:
    catalog, settings = job.catalog, job.recipe.quality
    crawls = {crawl: manifest for crawl in catalog.crawls if (manifest := catalog.find(EXCLUSIONS, crawl))}
    if not sum(map(documents_out, crawls.values())):
        raise NotBuilt("The judge needs documents, but no crawl is curated yet; build one first.")
    if not _rubric(catalog):
        raise ElmodError(
            f"The language {job.recipe.language} has no prompts.judge; add one, or set quality.labels."
        )
    parts = [part for crawl in crawls for part in corpus_parts(catalog, crawl, FINAL)]
    share = settings.judged_documents / sum(map(documents_out, crawls.values()))
    drawn = pl.concat(sample(parts, 1.2 * share + 0.01, job.recipe.seed)).head(settings.judged_documents)
    requests = (
        Request(doc_id, _rubric(catalog), beginning(text, settings.judge_words), _REPLY_TOKENS, 0, 0, _REPLY)
        for doc_id, text in drawn.select("doc_id", "text").iter_rows()
    )
    with open_model(settings.judge_llm or job.recipe.llm, catalog.home, job.spending) as judge:
        for done, (url, (request, reply)) in enumerate(
            zip(drawn["url"], judge.replies(requests), strict=True), 1
        ):
            score, topic, failure = judgement(reply)
            counts.update({"judged": 1, "tokens_in": reply.tokens_in, "tokens_out": reply.tokens_out})
            job.progress(done, drawn.height, "documents")
            yield request.doc_id, url, request.text, score, topic, failure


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
    stands = ~pl.any_horizontal(
        pl.col(name).is_in(own[name].implode()).fill_null(False) for name in ("key", "page")
    )
    judged = judged.with_columns(
        score=pl.when(stands).then("score"), reason=pl.when(stands).then("reason").otherwise(pl.lit(REPLACED))
    )
    return pl.concat([own, judged]).drop("key", "page")


def _build(job: Job) -> Output:
    settings, counts = job.recipe.quality, Counter[str]()
    rows: list[Label] = []
    if settings.labels:
        with required(settings.labels, "quality.labels"):
            rows += islice(read_labels(settings.labels, Opener(job.recipe.download)), settings.max_labels)
            if not rows:
                raise BadFile("has no labels")
    if settings.judged_documents:
        rows += _judged(job, counts)
    labels = pl.DataFrame(rows, SCHEMA, orient="row")
    labels = labels.filter(~cover(job.catalog.takedowns, labels["url"], labels["text"]))
    path = job.scratch() / "labels.parquet"
    labels = with_masked_urls(labels).with_columns(text=masker_of(job.catalog).masked(labels["text"]))
    failures = Counter(labels["reason"].drop_nulls())
    labels = corrected(labels, settings.judge_words)
    labels.write_parquet(path)
    facts = LabelFacts(
        labels=labels["score"].count(),
        scores=dict(sorted(Counter(str(int(score)) for score in labels["score"].drop_nulls()).items())),
        failures=failures,
        stamp=stamp_of(settings.labels),
        **counts,
    )
    description = f"{failures.total():,} of {counts['judged']:,} replies of the judge are unreadable"
    mostly_read = 2 * failures.total() <= counts["judged"]
    description += "." if mostly_read else "; name a stronger model in quality.judge_llm or llm."
    check = Check(name=READABLE, passed=mostly_read, description=description, gate=True)
    return Output(files={"labels": path}, facts=facts, checks=[check, all_answered(failures[NO_REPLY])])


def _settings(catalog: Catalog, _: str) -> object:
    settings, recipe = catalog.recipe.quality, catalog.recipe
    model = (settings.judge_llm or recipe.llm).model
    judging = (settings.judged_documents, settings.judge_words, model, _rubric(catalog), recipe.seed)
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
