"""The stage that turns files into text, and decides on each page's language. Text is stored here alone."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING

import polars as pl

from elmod_assets.crawl.inputs import InputFile, format_of
from elmod_assets.crawl.locations import Opener, local_path
from elmod_assets.crawl.record import Record
from elmod_assets.crawl.snapshot import RAW, files_of
from elmod_assets.crawl.takedowns import Takedowns
from elmod_assets.errors import BadFile
from elmod_assets.recipe.curation import Extract
from elmod_assets.recipe.language import Language
from elmod_assets.store.build import Job
from elmod_assets.store.files import fingerprint
from elmod_assets.store.funnel import ADDS_UP, VERDICT, adds_up, tally
from elmod_assets.store.manifest import Check, Manifest, total_counts
from elmod_assets.store.mapping import ShardWriter, Task
from elmod_assets.store.processes import Apart, Crashed
from elmod_assets.store.stage import Catalog, Output, Stage

if TYPE_CHECKING:
    from elmod_assets.crawl.html import Extractor

STAGES = ("extract", "language")
SCHEMA = pl.Schema(
    VERDICT
    | {
        "url": pl.String(),
        "date": pl.String(),
        "offset": pl.UInt64(),
        "source_id": pl.String(),
        "truncated": pl.Boolean(),
        "opt_out": pl.String(),
        "text": pl.String(),  # null for a page that is dropped here
    }
)
ALL_READ = "all_files_read"
# Later stages hold one batch in memory at a time.
_BATCH_CHARACTERS, _BATCH_RECORDS = 8 << 20, 50_000


def file_key(source: str, name: str) -> str:
    """The first half of a document's id. The second is its place in the file."""
    return fingerprint(source, name)[:16]


def _is_warc(location: str, code: bool) -> bool:
    return format_of(location, code) in ("warc", None)


def read_records(location: str, opener: Opener, settings: Extract, code: bool) -> Iterator[Record]:
    from elmod_assets.crawl.tables import read_plain, read_table
    from elmod_assets.crawl.warc import read_warc

    if ".wat" in location.lower()[-8:]:
        raise BadFile("is a WAT file, which holds no pages; use the WARC or WET file")
    if _is_warc(location, code):
        with opener.open(location) as stream:
            yield from read_warc(stream, settings.max_page_bytes)
    else:
        yield from (read_plain if format_of(location, code) == "plain" else read_table)(
            location, opener, settings
        )


def _guarded(process: Apart, extractor: "Extractor", record: Record) -> Record:
    try:
        return process.call(extractor.extract, record)
    except Crashed:
        return record.drop("crashed_parser")


@dataclass(frozen=True)
class _Work:
    source: str
    settings: Extract
    language: Language
    opener: Opener
    takedowns: Takedowns  # no part of the fingerprint: what is stored already is blanked where it lies

    def __call__(self, file: InputFile, careful: bool, out: ShardWriter) -> None:
        from elmod_assets.crawl.documents import to_documents
        from elmod_assets.crawl.html import Extractor

        key = file_key(self.source, file.name)
        extractor = Extractor(self.settings, self.language)
        for records in self._batches(
            file, partial(_guarded, Apart(), extractor) if careful else extractor.extract
        ):
            place = pl.int_range(pl.len()) + int(out.counts["records"])
            batch = to_documents(records, self.language, self.takedowns).with_columns(
                doc_id=pl.format(f"{key}-{{}}", place)
            )
            out.counts["records"] += len(records)
            tally(out.counts, batch, STAGES)
            out.write(batch)
            # A download has no size, but a WARC record knows where in its file it begins.
            out.counts["input_bytes"] = file.size or records[-1].offset * _is_warc(file.location, False)

    def _batches(self, file: InputFile, extract: Callable[[Record], Record]) -> Iterator[list[Record]]:
        records = read_records(file.location, self.opener, self.settings, self.language.code is None)
        batch: list[Record] = []
        characters = 0
        for record in islice(records, self.settings.max_documents):
            batch.append(record if record.html is None else extract(record))
            characters += len(batch[-1].text or "")
            if characters > _BATCH_CHARACTERS or len(batch) == _BATCH_RECORDS:
                yield batch
                batch, characters = [], 0
        if batch:
            yield batch


def _settings(catalog: Catalog, source: str) -> object:
    profile = catalog.profile(source)
    return profile.extract, profile.language.model_dump(include={"code", "markers"})


def _build(job: Job) -> Output:
    profile, settings = job.profile, _settings(job.catalog, job.source)
    is_common_crawl = not job.catalog.origin(job.source).inputs
    opener = (
        Opener.patient(job.catalog.home, job.recipe.download)
        if is_common_crawl
        else Opener(job.recipe.download)
    )
    work = _Work(job.source, profile.extract, profile.language, opener, job.catalog.takedowns)
    files = {file.name: file for file in files_of(job.input(RAW))}
    tasks = [
        Task(
            name,
            (job.source, name, file.stamp),
            partial(work, file, False),
            partial(work, file, True) if _is_warc(file.location, profile.language.code is None) else None,
        )
        for name, file in files.items()
    ]
    mapped = job.map(tasks, SCHEMA, settings)
    if any(not local_path(files[name].location) for name in mapped.bad_files):
        # It may have been damaged on the way.
        reused, mapped = mapped.reused, job.map(tasks, SCHEMA, settings)
        job.reused_shards = reused
    bad_files = {files[name].location: cause for name, cause in mapped.bad_files.items()}
    return Output(
        mapped.shards,
        facts={"stages": STAGES, "bad_files": bad_files, "bad_names": list(mapped.bad_files)},
        checks=[
            _all_read(job, bad_files, len(files)),
            adds_up(mapped.shards, STAGES, int(total_counts(mapped.shards).get("records", 0))),
        ],
        digest=fingerprint([(shard.name, shard.digest) for shard in mapped.shards]),
    )


def _all_read(job: Job, bad_files: dict[str, str], files: int) -> Check:
    if not bad_files:
        return Check(name=ALL_READ, passed=True, description=f"All {files:,} files were read to their end.")
    causes = "; ".join(f"{location} {cause}" for location, cause in islice(bad_files.items(), 5))
    causes += f"; and {len(bad_files) - 5:,} more files are bad" * (len(bad_files) > 5)
    if len(bad_files) <= job.profile.max_bad_files and len(bad_files) < files:
        return Check(name=ALL_READ, passed=False, description=f"Left out of {job.source}: {causes}.")
    section = {True: f"extra.{job.source}", False: job.source}[job.source in job.recipe.extra]
    setting = f"{section if job.source in job.recipe.corpora else 'crawl'}.max_bad_files={len(bad_files)}"
    fix = "replace it" if len(bad_files) == 1 else "replace them"
    fix += f", or go on without by setting {setting}" * (len(bad_files) < files)
    return Check(name=ALL_READ, passed=False, description=f"{causes}; {fix}.", gate=True)


def _outdated(catalog: Catalog, manifest: Manifest) -> bool:
    """Bad files get another try with every run."""
    return bool(manifest.facts["bad_files"])


EXTRACTED = Stage(
    "extracted_shards",
    1,
    _settings,
    _build,
    per_source=True,
    needs=(RAW,),
    checks=(ALL_READ, ADDS_UP),
    outdated=_outdated,
)
