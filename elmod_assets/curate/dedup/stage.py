"""The stage that picks survivors. It reads signatures, its own and earlier sources', and no text."""

import uuid
from dataclasses import replace
from functools import partial

import polars as pl

from elmod_assets.curate.dedup import copies, passages
from elmod_assets.curate.dedup.copies import EXACT_COPY, NEAR_COPY
from elmod_assets.curate.dedup.members import Member
from elmod_assets.curate.dedup.owners import owners_of
from elmod_assets.curate.dedup.passages import REPEATED_PASSAGE
from elmod_assets.curate.dedup.piles import Pile, Rows, rows_in
from elmod_assets.curate.dedup.shuffle import Shuffle
from elmod_assets.curate.dedup.signatures import SIGNATURES, read_segments
from elmod_assets.curate.filters import FILTERED
from elmod_assets.curate.parts import Part
from elmod_assets.curate.screening import SCREENING, fewest_words, read_findings, screened_parts
from elmod_assets.recipe.profile import Profile
from elmod_assets.store.files import remove
from elmod_assets.store.funnel import (
    ADDS_UP,
    PASSED,
    VERDICT,
    adds_up,
    decision,
    documents_out,
    tally,
    with_verdict,
)
from elmod_assets.store.job import Job
from elmod_assets.store.mapping import ShardWriter, Task
from elmod_assets.store.registry import changing_registry
from elmod_assets.store.stage import Catalog, Facts, Output, Stage
from elmod_assets.text.spans import SPANS, by_document

STAGES = ("deduplicate",)
SCHEMA = pl.Schema(
    VERDICT | {"duplicate_of": pl.String(), "cuts": SPANS, "passage_owners": pl.List(pl.String)}
)
_COMPARED = {
    **dict.fromkeys(("doc_id", "duplicate_of", "level"), pl.String()),
    "similarity": pl.Float64(),
    "repeats": SPANS,
    "passage_owners": pl.List(pl.String),
    "cut": pl.Int64(),  # words
}


class DedupFacts(Facts):
    against: list[str]  # the earlier sources


def earlier_sources(catalog: Catalog, source: str) -> list[str]:
    """Those in the same language that were ingested before it, and are built."""
    if catalog.recipe.dedup.scope == "crawl":
        return []
    ingested, language = catalog.registry.ingested, catalog.profile(source).language.code
    before = ingested[: ingested.index(source)] if source in ingested else ingested
    in_use = set(catalog.sources)
    alike = (name for name in before if name in in_use and catalog.profile(name).language.code == language)
    return [name for name in alike if catalog.find(DEDUPLICATED, name)]


def _settings(catalog: Catalog, source: str) -> object:
    earlier = [catalog.need(DEDUPLICATED, name).digest for name in earlier_sources(catalog, source)]
    profile = catalog.profile(source)
    return profile.dedup.model_dump(exclude={"memory_mb"}), fewest_words(profile), earlier


def _take_a_place(job: Job) -> None:
    job.catalog.reload()
    job.input(SCREENING)
    with changing_registry(job.catalog.home) as registry:
        if job.source not in registry.ingested:
            registry.ingested.append(job.source)


def _compared(member: Member, repeated: Rows, owners: Rows) -> pl.DataFrame:
    """For each document with a signature: what it is a copy of, and which passages it repeats."""
    found, frames = copies.verdicts(member, owners), [pl.DataFrame(schema=_COMPARED)]
    for ids, segments in read_segments(member.signatures):
        numbers = member.numbers(ids)
        frame = pl.DataFrame({"doc_id": ids, "number": numbers})
        frame = frame.join(found, "number", "left", maintain_order="left").drop("number")
        if len(repeated) and (cuts := passages.cuts(repeated, numbers, segments, owners)).height:
            per_document = cuts.group_by("doc").agg(passage_owners="owner", cut=pl.col("words").sum())
            frame = frame.with_row_index("doc").join(per_document, "doc", "left", maintain_order="left")
            frame = frame.with_columns(repeats=by_document(cuts, len(ids))).drop("doc")
        frames.append(frame)
    return pl.concat(frames, how="diagonal_relaxed")


def _write(
    profile: Profile, member: Member, repeated: Pile, owners: Pile, part: Part, out: ShardWriter
) -> None:
    """A document that the screening has found was not compared. It passes here, and is excluded later."""
    level, first_had, survivor = pl.col("level"), pl.col("passage_owners"), pl.col("duplicate_of")
    threshold, min_words = profile.dedup.min_similarity, fewest_words(profile)
    rules = [
        (level == EXACT_COPY, decision(STAGES[0], EXACT_COPY, detail=survivor)),
        (level == NEAR_COPY, decision(STAGES[0], NEAR_COPY, pl.col("similarity"), threshold, survivor)),
        (
            (first_had.list.len() > 0) & (pl.col("words") < max(1, min_words)),
            decision(STAGES[0], REPEATED_PASSAGE, pl.col("words"), min_words, first_had.list.first()),
        ),
    ]
    frame = part.beside[0].read("doc_id", "words", "reason").filter(PASSED).drop("reason")
    screened = read_findings(part.findings).filter(PASSED).select("doc_id", "cuts", taken="words")
    for found in (_compared(member, rows_in(repeated), rows_in(owners)), screened):
        frame = frame.join(found, "doc_id", "left", maintain_order="left")
    frame = frame.with_columns(pl.col("cuts", "repeats", "passage_owners").fill_null([]))
    frame = frame.with_columns(
        cuts=pl.concat_list("repeats", "cuts"),  # in the order of their owners
        words=(pl.col("words").cast(pl.Int64) - pl.sum_horizontal("cut", "taken")).clip(0),
    )
    out.counts.update(f"cut:{cut['rule']}" for cut in frame["cuts"].explode(empty_as_null=False))
    frame = with_verdict(frame, rules)
    tally(out.counts, frame, STAGES)
    out.write(frame)


def _hands_on(batch: pl.DataFrame) -> pl.DataFrame:
    return batch.select("doc_id", "reason", "words", "cuts")


def _shuffle(job: Job, sources: list[str]) -> Shuffle:
    catalog, earlier = job.catalog, list[Member]()
    for name in (*sources, job.source):
        job.make(SIGNATURES, name)
    for name in sources:
        for signatures, verdicts in zip(
            *(catalog.need(s, name).shards() for s in (SIGNATURES, DEDUPLICATED)), strict=True
        ):
            earlier.append(Member(len(earlier), signatures, verdicts))
    own = [Member(number, shard) for number, shard in enumerate(job.input(SIGNATURES).shards(), len(earlier))]
    remove(job.shared_scratch)
    # A folder of its own, since workers of a run that was killed may still be writing to theirs.
    folder = job.shared_scratch / uuid.uuid4().hex
    return Shuffle(job.run, folder, job.profile.dedup.memory_mb << 20, earlier, own)


def _build(job: Job) -> Output:
    settings, sources = job.profile.dedup, earlier_sources(job.catalog, job.source)
    shuffle = _shuffle(job, sources)
    shuffle = replace(shuffle, own=copies.with_copies(shuffle, settings))
    repeated = passages.repeated_windows(shuffle, size) if (size := settings.min_passage_bytes) else {}
    owners = owners_of(shuffle, repeated)
    tasks = [
        Task(
            part.name,
            (job.fingerprint, part.name),
            partial(
                _write, job.profile, member, repeated.get(member.number, []), owners[member.number], part
            ),
        )
        for member, part in zip(shuffle.own, screened_parts(job), strict=True)
    ]
    shards = job.map(tasks).shards
    checks = [adds_up(shards, STAGES, documents_out(job.input(FILTERED)))]
    return Output(shards, facts=DedupFacts(against=sources), checks=checks)


DEDUPLICATED = Stage(
    "deduplicated_shards",
    2,
    _settings,
    _build,
    per_source=True,
    needs=(FILTERED, SCREENING),
    schema=SCHEMA,
    hands_on=_hands_on,
    steps=STAGES,
    facts=DedupFacts,
    checks=(ADDS_UP,),
    prepare=_take_a_place,
    lock="deduplication",
)
