"""The stage that reads conversations, masks them, and drops those that hold a benchmark's item."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl

from elmod_assets.crawl.extract import file_key
from elmod_assets.crawl.inputs import InputFile, list_inputs, listing_has_changed, stamps_of
from elmod_assets.crawl.locations import Opener
from elmod_assets.crawl.tables import is_table, place_name, read_rows
from elmod_assets.curate.benchmarks import BENCHMARKS
from elmod_assets.curate.decontaminate import HOLDS_AN_ITEM, item_index
from elmod_assets.curate.masking.masker import Masker
from elmod_assets.curate.masking.stage import masker_of
from elmod_assets.errors import BadFile, ElmodError
from elmod_assets.instruct.shapes import Unusable, conversation_of, variants
from elmod_assets.recipe.curation import Decontamination
from elmod_assets.recipe.release import Conversations
from elmod_assets.store.build import Job
from elmod_assets.store.funnel import ADDS_UP, VERDICT, adds_up, decision, tally, with_verdict
from elmod_assets.store.manifest import Check, Manifest, total_counts
from elmod_assets.store.mapping import ShardWriter, Task
from elmod_assets.store.shard import Shard
from elmod_assets.store.stage import Catalog, Output, Stage
from elmod_assets.text.lines import count_words

STAGES = ("read", "decontaminate")
ALL_USABLE = "all_rows_usable"
MESSAGES = pl.List(pl.Struct({"role": pl.String, "content": pl.String}))
_ORIGIN = {"source": pl.String(), "file": pl.String(), "line": pl.Int64()}
SCHEMA = pl.Schema(VERDICT | _ORIGIN | {"messages": MESSAGES})  # null for one that is dropped
_BATCH, _ROWS_NAMED = 2000, 5


@dataclass(frozen=True)
class _Work:
    masker: Masker
    items: Path
    decontamination: Decontamination
    opener: Opener

    def _rows(self, source: Conversations, file: InputFile) -> Iterator[tuple[int, str | None, Any]]:
        for line, row in read_rows(file.location, self.opener):
            for variant in variants(row) if row else ():
                try:
                    yield line, None, [message._asdict() for message in conversation_of(variant, source)]
                except Unusable as error:
                    yield line, str(error), []

    def _masked(self, messages: pl.Series) -> pl.Series:
        turns = messages.to_frame().with_row_index().explode("messages", empty_as_null=True)
        turns = turns.unnest("messages").with_columns(pl.col("content").fill_null(""))
        turns = turns.with_columns(content=self.masker.masked(turns["content"]))
        grouped = turns.group_by("index", maintain_order=True).agg(messages=pl.struct("role", "content"))
        return grouped["messages"]

    def __call__(self, name: str, source: Conversations, file: InputFile, out: ShardWriter) -> None:
        rows, index = self._rows(source, file), item_index(self.items, self.decontamination)
        schema = pl.Schema({"line": pl.Int64(), "problem": pl.String(), "messages": MESSAGES})
        rules = [
            (pl.col("problem").is_not_null(), decision(STAGES[0], pl.col("problem"))),
            (pl.col("item").is_not_null() & self.decontamination.enabled, HOLDS_AN_ITEM),
        ]
        while batch := list(islice(rows, _BATCH)):
            frame = pl.DataFrame(batch, schema, orient="row")
            texts = frame["messages"].list.eval(pl.element().struct["content"]).list.join("\n")
            frame = with_verdict(frame.with_columns(*index.matches(texts)), rules).with_columns(
                doc_id=pl.format(f"{file_key(name, file.name)}-{{}}", pl.row_index() + out.counts["rows"]),
                words=count_words(texts),
                source=pl.lit(name),
                file=pl.lit(file.name),
                messages=pl.when(pl.col("reason").is_null()).then(self._masked(frame["messages"])),
            )
            out.counts["rows"] += frame.height
            tally(out.counts, frame, STAGES)
            out.write(frame)
        if not out.counts["rows"]:
            raise BadFile("has no rows")


def _files(catalog: Catalog) -> list[tuple[str, Conversations, InputFile]]:
    sources = catalog.recipe.instruct.in_use.items()
    return [(name, own, file) for name, own in sources for file in list_inputs(own.paths, is_table).files]


def _all_usable(files: list[tuple[str, Conversations, InputFile]], shards: list[Shard]) -> Check:
    notes = []
    for (name, source, file), shard in zip(files, shards, strict=True):
        if bad := int(shard.counts["rows"] - shard.counts[f"out:{STAGES[0]}"]):
            rows = shard.read("line", "stage", "reason").filter(stage=STAGES[0]).head(_ROWS_NAMED).rows()
            places = ", ".join(f"{place_name(file.location)} {line} ({why})" for line, _, why in rows)
            notes.append(f"{file.location} has {bad:,} unusable of {shard.counts['rows']:,} rows: {places}")
            notes[-1] += " and more" * (bad > _ROWS_NAMED)
            if bad > source.max_bad_share * shard.counts["rows"]:
                fix = f"repair them, or set its columns or max_bad_share under instruct.sources.{name}"
                return Check(name=ALL_USABLE, passed=False, description=f"{notes[-1]}; {fix}.", gate=True)
    description = f"{'; '.join(notes[:_ROWS_NAMED])}. They are left out." if notes else "Every row is usable."
    return Check(name=ALL_USABLE, passed=not notes, description=description)


def _build(job: Job) -> Output:
    files, benchmarks, masker = _files(job.catalog), job.input(BENCHMARKS), masker_of(job.catalog)
    work = _Work(masker, benchmarks.stored("items"), job.recipe.decontamination, Opener(job.recipe.download))
    tasks = [
        Task(
            file.location,
            (name, file.name, file.stamp, source.question_column, source.answer_column),
            partial(work, name, source, file),
        )
        for name, source, file in files
    ]
    mapped = job.map(tasks, SCHEMA, (masker.settings, job.recipe.decontamination, benchmarks.digest))
    for location, cause in mapped.bad_files.items():
        raise ElmodError(f"{location} {cause}; fix that, or take it out of instruct.sources.")
    rows = int(total_counts(mapped.shards)["rows"])
    facts = {
        "stages": STAGES,
        "sources": [name for name, _, _ in files],
        "stamps": stamps_of([file for _, _, file in files]),
    }
    checks = [_all_usable(files, mapped.shards), adds_up(mapped.shards, STAGES, rows)]
    return Output(mapped.shards, facts=facts, checks=checks)


def kept_by_source(manifest: Manifest) -> dict[str, int]:
    kept = dict.fromkeys(manifest.facts["sources"], 0)
    for name, shard in zip(manifest.facts["sources"], manifest.shards(), strict=True):
        kept[name] += int(shard.counts[f"out:{STAGES[-1]}"])
    return kept


def _settings(catalog: Catalog, _: str) -> object:
    recipe = catalog.recipe
    sources = {n: own.model_dump(exclude={"weight", "licence"}) for n, own in recipe.instruct.in_use.items()}
    return sources, masker_of(catalog).settings, recipe.decontamination


def _outdated(catalog: Catalog, manifest: Manifest) -> bool:
    inputs = [path for source in catalog.recipe.instruct.in_use.values() for path in source.paths]
    return listing_has_changed(
        inputs, lambda: [file for _, _, file in _files(catalog)], manifest.facts["stamps"]
    )


INSTRUCTIONS = Stage(
    "instruction_data",
    1,
    _settings,
    _build,
    needs=(BENCHMARKS,),
    checks=(ALL_USABLE, ADDS_UP),
    outdated=_outdated,
)
