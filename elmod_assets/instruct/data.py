"""The stage that reads conversations, masks them, and drops those that hold a benchmark's item."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import batched
from pathlib import Path
from typing import Any

import polars as pl

from elmod_assets.crawl.identity import Namer, file_key
from elmod_assets.crawl.inputs import InputFile, inputs_have_changed, list_inputs, statuses_of
from elmod_assets.crawl.locations import Opener
from elmod_assets.crawl.survey import surveyed
from elmod_assets.crawl.tables import is_table, place_name, read_rows
from elmod_assets.crawl.takedowns import TAKEDOWN, text_hash
from elmod_assets.curate.benchmarks import BENCHMARKS
from elmod_assets.curate.decontaminate import HOLDS_AN_ITEM, item_index
from elmod_assets.curate.masking.masker import Masker
from elmod_assets.curate.masking.stage import masker_of
from elmod_assets.curate.phrases import echoes, read_phrases
from elmod_assets.errors import BadFile, ElmodError
from elmod_assets.instruct.shapes import Unusable, conversation_of, variants
from elmod_assets.recipe.curation import Decontamination
from elmod_assets.recipe.release import Conversations
from elmod_assets.store.funnel import ADDS_UP, VERDICT, adds_up, decision, tally, with_verdict
from elmod_assets.store.job import Job
from elmod_assets.store.manifest import Check, Manifest, total_counts
from elmod_assets.store.mapping import ShardWriter, Task
from elmod_assets.store.shard import Shard
from elmod_assets.store.stage import Catalog, Facts, Output, Stage
from elmod_assets.text.lines import count_words

_READ = "read"
_DECONTAMINATE = "decontaminate"
STEPS = (_READ, _DECONTAMINATE)  # the steps of its funnel
ALL_USABLE = "all_rows_usable"
MESSAGES = pl.List(pl.Struct({"role": pl.String, "content": pl.String}))
_ORIGIN = {"source": pl.String(), "file": pl.String(), "line": pl.Int64()}
SCHEMA = pl.Schema(VERDICT | _ORIGIN | {"messages": MESSAGES})  # a dropped conversation has no messages
_BATCH_ROWS = 2000
_ROWS_NAMED = 5  # in a warning about unusable ones


class InstructionFacts(Facts):
    sources: list[str]  # the source of each shard
    files: list[list[Any]] = []  # the input file of each shard
    statuses: dict[str, str] = {}  # of the local inputs

    def files_of(self, source: str | None = None) -> list[InputFile]:
        """Returns the input files of one source, or of all."""
        pairs = zip(self.sources, self.files, strict=False)
        return [InputFile.from_row(row) for name, row in pairs if source is None or name == source]


def text_of(messages: pl.Series) -> pl.Series:
    """Returns each conversation as one text."""
    return messages.list.eval(pl.element().struct["content"]).list.join("\n")


def taken_down(messages: pl.Series, hashes: set[str], phrases: Path | None) -> pl.Series:
    """Returns for each masked conversation whether it was taken down, or quotes a text that was."""
    texts = text_of(messages)
    quoting = {echo.row for echo in echoes(texts, read_phrases(phrases))}
    found = [row in quoting or bool(text and text_hash(text) in hashes) for row, text in enumerate(texts)]
    return pl.Series(found, dtype=pl.Boolean)


@dataclass(frozen=True)
class _FileTask:
    """Turns one file of conversations into a shard. It is sent to the workers."""

    masker: Masker
    items: Path
    decontamination: Decontamination
    opener: Opener
    taken_hashes: set[str]
    taken_phrases: Path | None

    def _rows(self, source: Conversations, file: InputFile) -> Iterator[tuple[int, str | None, Any]]:
        """Yields for each conversation its line, why it is unusable or else None, and its messages."""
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
        index = item_index(self.items, self.decontamination)
        schema = pl.Schema({"line": pl.Int64(), "problem": pl.String(), "messages": MESSAGES})
        rules = [
            (pl.col("problem").is_not_null(), decision(_READ, pl.col("problem"))),
            (pl.col("taken"), decision(_READ, TAKEDOWN)),
            (pl.col("item").is_not_null() & self.decontamination.enabled, HOLDS_AN_ITEM),
        ]
        namer = Namer(file_key(name, file.name))
        for batch in batched(self._rows(source, file), _BATCH_ROWS, strict=False):
            frame = pl.DataFrame(list(batch), schema, orient="row")
            texts = text_of(frame["messages"])
            masked = self._masked(frame["messages"])
            taken = taken_down(masked, self.taken_hashes, self.taken_phrases)
            frame = with_verdict(frame.with_columns(*index.matches(texts), taken=taken), rules).with_columns(
                doc_id=pl.Series([namer.id_of("", text.encode()) for text in texts]),
                words=count_words(texts),
                source=pl.lit(name),
                file=pl.lit(file.name),
                messages=pl.when(pl.col("reason").is_null()).then(masked),
            )
            out.counts["rows"] += frame.height
            tally(out.counts, frame, STEPS)
            out.write(frame)
        if not out.counts["rows"]:
            raise BadFile("has no rows")


def _paths(catalog: Catalog) -> list[str]:
    return [path for source in catalog.recipe.instruct.in_use.values() for path in source.paths]


def _files(job: Job) -> list[tuple[str, Conversations, InputFile]]:
    """Returns each input file after the name and the settings of its source."""
    last = job.catalog.find(INSTRUCTIONS) or next(reversed(Manifest.all_in(job.folder)), None)
    found = []
    for name, source in job.recipe.instruct.in_use.items():
        before = InstructionFacts.of(last).files_of(name) if last else []
        files = surveyed(job, list_inputs(source.paths, is_table, before).files, before)
        found += [(name, source, file) for file in files]
    return found


def _all_usable(files: list[tuple[str, Conversations, InputFile]], shards: list[Shard]) -> Check:
    """Warns of unusable rows, and stops the build if a file has more of them than its source allows."""
    notes = []
    for (name, source, file), shard in zip(files, shards, strict=True):
        unusable = shard.read("line", "stage", "reason").filter(pl.col("reason") != TAKEDOWN, stage=_READ)
        if unusable.is_empty():
            continue
        rows = unusable.head(_ROWS_NAMED).rows()
        places = ", ".join(f"{place_name(file.location)} {line} ({why})" for line, _, why in rows)
        note = f"{file.location} has {unusable.height:,} unusable of {shard.counts['rows']:,} rows: {places}"
        if unusable.height > _ROWS_NAMED:
            note += " and more"
        if unusable.height > source.max_bad_share * shard.counts["rows"]:
            fix = f"repair them, or set its columns or max_bad_share under instruct.sources.{name}"
            return Check(name=ALL_USABLE, passed=False, description=f"{note}; {fix}.", gate=True)
        notes.append(note)
    description = f"{'; '.join(notes[:_ROWS_NAMED])}. They are left out." if notes else "Every row is usable."
    return Check(name=ALL_USABLE, passed=not notes, description=description)


def _build(job: Job) -> Output:
    catalog = job.catalog
    statuses = statuses_of(_paths(catalog), is_table)
    files = _files(job)
    benchmarks = job.input(BENCHMARKS)
    masker = masker_of(catalog)
    read_file = _FileTask(
        masker,
        benchmarks.stored("items"),
        job.recipe.decontamination,
        Opener(job.recipe.download),
        catalog.takedowns.texts,
        catalog.takedowns.phrases_file(catalog.home),
    )
    tasks = [
        Task(
            file.location,
            (name, file.name, file.stamp, source.question_column, source.answer_column),
            partial(read_file, name, source, file),
        )
        for name, source, file in files
    ]
    mapped = job.map(tasks, (masker.settings, job.recipe.decontamination, benchmarks.digest))
    for location, cause in mapped.bad_files.items():
        raise ElmodError(f"{location} {cause}; fix that, or take it out of instruct.sources.")
    rows = int(total_counts(mapped.shards)["rows"])
    facts = InstructionFacts(
        sources=[name for name, _, _ in files], files=[list(file) for _, _, file in files], statuses=statuses
    )
    checks = [_all_usable(files, mapped.shards), adds_up(mapped.shards, STEPS, rows)]
    return Output(mapped.shards, facts=facts, checks=checks)


def kept_by_source(manifest: Manifest) -> dict[str, int]:
    """Returns how many conversations of each source are kept."""
    sources = InstructionFacts.of(manifest).sources
    kept = dict.fromkeys(sources, 0)
    for name, shard in zip(sources, manifest.shards(), strict=True):
        kept[name] += int(shard.counts[f"out:{_DECONTAMINATE}"])
    return kept


def _settings(catalog: Catalog, _: str) -> object:
    recipe = catalog.recipe
    sources = {
        name: source.model_dump(exclude={"weight", "licence"})
        for name, source in recipe.instruct.in_use.items()
    }
    return sources, masker_of(catalog).settings, recipe.decontamination


def _outdated(catalog: Catalog, manifest: Manifest) -> bool:
    return inputs_have_changed(_paths(catalog), is_table, InstructionFacts.of(manifest).statuses)


INSTRUCTIONS = Stage(
    "instruction_data",
    2,
    _settings,
    _build,
    needs=(BENCHMARKS,),
    schema=SCHEMA,
    steps=STEPS,
    facts=InstructionFacts,
    checks=(ALL_USABLE, ADDS_UP),
    outdated=_outdated,
)
