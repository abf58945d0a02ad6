"""The stage that picks survivors. It reads signatures, its own and earlier sources', and no text."""

import uuid
from dataclasses import replace
from functools import partial
from pathlib import Path

import polars as pl

from elmod_assets.crawl.extract import file_key
from elmod_assets.curate.dedup import copies, passages
from elmod_assets.curate.dedup.copies import EXACT_COPY, NEAR_COPY
from elmod_assets.curate.dedup.members import Member
from elmod_assets.curate.dedup.passages import REPEATED_PASSAGE
from elmod_assets.curate.dedup.piles import Pile, rows_in
from elmod_assets.curate.dedup.shuffle import Shuffle
from elmod_assets.curate.dedup.signatures import SIGNATURES, read_segments
from elmod_assets.curate.filters import FILTERED
from elmod_assets.recipe.profile import Profile
from elmod_assets.store.build import Job
from elmod_assets.store.files import remove, write_text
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
from elmod_assets.store.mapping import ShardWriter, Task
from elmod_assets.store.registry import changing_registry
from elmod_assets.store.shard import Shard
from elmod_assets.store.stage import Catalog, Output, Stage
from elmod_assets.text.spans import SPANS, by_document

STAGES = ("deduplicate",)
SCHEMA = pl.Schema(
    VERDICT | {"duplicate_of": pl.String(), "cuts": SPANS, "passage_owners": pl.List(pl.String)}
)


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
    return catalog.profile(source).dedup.model_dump(exclude={"memory_mb"}), earlier


def _take_a_place(job: Job) -> None:
    job.catalog.reload()
    job.input(SIGNATURES)
    with changing_registry(job.catalog.home) as registry:
        if job.source not in registry.ingested:
            registry.ingested.append(job.source)


def _write(
    profile: Profile, keys: Path, member: Member, repeated: Pile, filtered: Shard, out: ShardWriter
) -> None:
    words = filtered.read("words", "reason").filter(PASSED)["words"].cast(pl.Int64)
    min_words = profile.filters.document.min_words if profile.filters.document.enabled else 1
    level, owners, survivor = pl.col("level"), pl.col("passage_owners"), pl.col("duplicate_of")
    threshold = profile.dedup.min_similarity
    rules = [
        (level == EXACT_COPY, decision(STAGES[0], EXACT_COPY, detail=survivor)),
        (level == NEAR_COPY, decision(STAGES[0], NEAR_COPY, pl.col("similarity"), threshold, survivor)),
        (
            (owners.list.len() > 0) & (pl.col("words") < max(1, min_words)),
            decision(STAGES[0], REPEATED_PASSAGE, pl.col("words"), min_words, owners.list.first()),
        ),
    ]
    done, found, windows = 0, copies.verdicts(member, keys), rows_in(repeated)
    for ids, segments in read_segments(member.signatures):
        numbers = member.numbers(ids)
        frame = pl.DataFrame({"number": numbers}).join(found, "number", "left", maintain_order="left")
        frame = frame.with_columns(ids, words.slice(done, len(ids)))
        frame = frame.with_columns(cuts=pl.lit([], SPANS), passage_owners=pl.lit([], pl.List(pl.String)))
        if len(windows) and (cuts := passages.cuts(windows, numbers, segments, keys)).height:
            per_document = cuts.group_by("doc").agg("owner", cut=pl.col("words").sum())
            frame = frame.with_row_index("doc").join(per_document, "doc", "left", maintain_order="left")
            frame = frame.with_columns(
                cuts=by_document(cuts, len(ids)),
                passage_owners=pl.coalesce("owner", owners),
                words=(pl.col("words") - pl.col("cut").fill_null(0)).clip(0),
            )
            out.counts[f"cut:{REPEATED_PASSAGE}"] += cuts.height
        frame = with_verdict(frame, rules)
        tally(out.counts, frame, STAGES)
        out.write(frame)
        done += len(ids)


def _shuffle(job: Job, sources: list[str], keys: Path) -> Shuffle:
    """Writes the file that turns a document's number back into its id."""
    catalog, earlier, names = job.catalog, list[Member](), list[str]()
    for name in sources:
        for signatures, verdicts in zip(
            *(catalog.need(s, name).shards() for s in (SIGNATURES, DEDUPLICATED)), strict=True
        ):
            earlier.append(Member(len(earlier), signatures, verdicts))
            names.append(file_key(name, signatures.name))
    own = [Member(number, shard) for number, shard in enumerate(job.input(SIGNATURES).shards(), len(earlier))]
    write_text(keys, "".join([*names, *(file_key(job.source, member.signatures.name) for member in own)]))
    return Shuffle(job.run, keys.parent, job.profile.dedup.memory_mb << 20, earlier, own)


def _build(job: Job) -> Output:
    settings, sources = job.profile.dedup, earlier_sources(job.catalog, job.source)
    remove(job.shared_scratch)
    # A folder of its own, since workers of a run that was killed may still be writing to theirs.
    keys = job.shared_scratch / uuid.uuid4().hex / "file-keys"
    shuffle = _shuffle(job, sources, keys)
    shuffle = replace(shuffle, own=copies.with_copies(shuffle, settings))
    repeated = passages.repeated_windows(shuffle, size) if (size := settings.min_passage_bytes) else {}
    tasks = [
        Task(
            filtered.name,
            (job.fingerprint, filtered.name),
            partial(_write, job.profile, keys, member, repeated.get(member.number, []), filtered),
        )
        for member, filtered in zip(shuffle.own, job.input(FILTERED).shards(), strict=True)
    ]
    shards = job.map(tasks, SCHEMA).shards
    checks = [adds_up(shards, STAGES, documents_out(job.input(FILTERED)))]
    return Output(shards, facts={"stages": STAGES, "against": sources}, checks=checks)


DEDUPLICATED = Stage(
    "deduplicated_shards",
    1,
    _settings,
    _build,
    per_source=True,
    needs=(FILTERED, SIGNATURES),
    checks=(ADDS_UP,),
    prepare=_take_a_place,
    lock="deduplication",
)
