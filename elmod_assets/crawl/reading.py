"""Reading input files into shards of text. Small files share one, and a large one is read in stretches."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from elmod_assets.crawl.identity import Namer, key_of
from elmod_assets.crawl.inputs import InputFile, format_of
from elmod_assets.crawl.locations import Opener, decompressed, local_path, text_errors
from elmod_assets.crawl.record import Record
from elmod_assets.crawl.stretches import FIRST_BYTES, Stretch, begins_with_object
from elmod_assets.crawl.text_shards import (
    BATCH_BYTES,
    BATCH_ROWS,
    ROW_WEIGHT,
    add_rows,
    stored_bytes,
    write_text_shard,
)
from elmod_assets.errors import BadFile
from elmod_assets.recipe.curation import Extract
from elmod_assets.recipe.language import Language
from elmod_assets.store.files import fingerprint
from elmod_assets.store.job import Job
from elmod_assets.store.mapping import ShardWriter, runs_of
from elmod_assets.store.pool import worker_died
from elmod_assets.store.processes import Crashed
from elmod_assets.store.shard import Piece, Shard
from elmod_assets.store.subprocess_calls import SubprocessCrashed, subprocess_for
from elmod_assets.store.takedowns import Takedowns

if TYPE_CHECKING:
    from elmod_assets.crawl.html import Extractor

# Raise it when a page would give other text. Stored text stays until `elmod refresh extracted_shards`.
EXTRACTOR = 3
_PARSING = "elmod_assets.crawl.page.parsing"  # it runs in a subprocess, which a page may crash
_SMALL_FILE, _SMALL_FILES_AT_ONCE = 1 << 20, 4 << 20  # bytes


class Portion(NamedTuple):
    """What becomes one piece: an input file, or a stretch of it."""

    file: InputFile
    number: int
    stretch: Stretch | None
    key: str
    address: str


Outcome = tuple[Shard | None, dict[str, str]]  # what was written, and for each bad file's name the cause


def has_pages(location: str, code: bool) -> bool:
    """Returns whether the file may hold HTML. One whose name tells no format may be a WARC file."""
    return format_of(location, code) in ("warc", "wacz", "html", None)


def _holds_json(location: str, opener: Opener) -> bool:
    with opener.open(location) as stream, text_errors():
        return begins_with_object(decompressed(stream, location).read(FIRST_BYTES))


def _size_in_batch(record: Record) -> float:
    """Returns the record's characters, or at least a size at which BATCH_ROWS fill a batch."""
    return max(len(record.text or "") + len(record.metadata or ""), BATCH_BYTES / BATCH_ROWS)


def read_records(
    location: str, opener: Opener, settings: Extract, code: bool, stretch: Stretch | None = None
) -> Iterator[Record]:
    """Yields the pages or rows of a file in any format. With `code`, source files are plain text."""
    from elmod_assets.crawl.rows import read_table
    from elmod_assets.crawl.saved_pages import read_html, read_wacz
    from elmod_assets.crawl.tables import read_plain
    from elmod_assets.crawl.warc import read_warc, warc_stream

    if ".wat" in location.lower()[-8:]:
        raise BadFile("is a WAT file, which holds no pages; use the WARC or WET file")
    kind = format_of(location, code)
    if kind is None:
        kind = "jsonl" if _holds_json(location, opener) else "warc"
    if kind == "wacz":
        yield from read_wacz(location, opener, settings)
    elif kind == "html":
        yield from read_html(location, opener, settings)
    elif kind == "warc":
        with opener.open(location) as stream, text_errors():
            yield from read_warc(warc_stream(stream, location), settings.max_page_bytes)
    elif kind == "plain":
        yield from read_plain(location, opener, settings)
    else:
        yield from read_table(location, opener, settings, stretch)


@dataclass(frozen=True)
class Reader:
    settings: Extract
    language: Language
    opener: Opener
    takedowns: Takedowns  # no part of an address: what is stored already is blanked where it lies


@dataclass
class _Reading:
    """Reads a few small files, or one other portion, into one shard."""

    reader: Reader
    portions: list[Portion]
    bad: dict[str, str] = field(default_factory=dict)
    last_offset: int = 0

    @cached_property
    def _extractor(self) -> Extractor:
        from elmod_assets.crawl.html import Extractor

        return Extractor(self.reader.settings, self.reader.language, subprocess_for(_PARSING).call)

    def _extract(self, record: Record) -> Record:
        try:
            return self._extractor.extract(record)
        except SubprocessCrashed:
            return record.drop("crashed_parser")
        except IndexError as error:  # from the bounds checks of the compiled loops
            return record.drop("crashed_parser", detail=str(error))

    def _records_of(self, portion: Portion) -> Iterator[Record]:
        reader, namer = self.reader, Namer(portion.key)
        is_code = reader.language.code is None
        records = read_records(
            portion.file.location, reader.opener, reader.settings, is_code, portion.stretch
        )
        for record in islice(records, reader.settings.max_documents):
            content = record.html or (record.text or "").encode()
            record.doc_id = namer.id_of(f"{record.url} {record.date} {record.source_id}", content)
            self.last_offset = record.offset
            yield record if record.html is None else self._extract(record)

    def _records(self) -> Iterator[Record]:
        if len(self.portions) == 1:
            yield from self._records_of(self.portions[0])
            return
        for portion in self.portions:
            try:
                yield from list(self._records_of(portion))  # nothing of a bad file may get into the shard
            except BadFile as error:
                self.bad[portion.file.name] = str(error)

    def _input_bytes(self, file: InputFile) -> int:
        if file.size is None:  # a download has no size, but a WARC record knows where in its file it begins
            return self.last_offset if has_pages(file.location, code=False) else 0
        return file.size // max(1, len(file.stretches))

    def _write(self, out: ShardWriter) -> None:
        from elmod_assets.crawl.documents import to_documents

        rows, weights = Counter[str](), Counter[str]()
        parser = subprocess_for(_PARSING)
        seconds_before = parser.cpu_seconds
        for records in runs_of(self._records(), _size_in_batch, BATCH_BYTES):
            batch = to_documents(records, self.reader.language, self.reader.takedowns)
            add_rows(out, batch)
            for record, size in zip(records, stored_bytes(batch), strict=True):
                key = key_of(record.doc_id)
                rows[key] += 1
                weights[key] += size + ROW_WEIGHT
        out.counts["cpu_seconds"] += parser.cpu_seconds - seconds_before  # type: ignore[assignment]
        for file, _, _, key, address in self.portions:
            if file.name not in self.bad:
                size = self._input_bytes(file)
                out.pieces.append(Piece(key, file.name, address, EXTRACTOR, rows[key], weights[key], size))
                out.counts["input_bytes"] += size

    def into(self, folder: Path) -> Outcome:
        stem = folder / fingerprint("read", EXTRACTOR, [portion.address for portion in self.portions])
        try:
            return write_text_shard(self._write, stem), self.bad
        except BadFile as error:
            return None, {self.portions[0].file.name: str(error)}


def _size_in_group(portion: Portion) -> float:
    """Returns the room that it takes among small local files. Any other portion is read alone."""
    size = portion.file.size
    if size is None or size > _SMALL_FILE or not local_path(portion.file.location):
        return float("inf")
    return size + 1024  # so that empty files count too


def read(job: Job, reader: Reader, portions: list[Portion]) -> tuple[list[Shard], dict[str, str]]:
    """Reads the portions on the workers. Returns the new shards, and for each bad file's name the cause."""
    groups = list(runs_of(portions, _size_in_group, _SMALL_FILES_AT_ONCE))
    calls = [partial(_Reading(reader, group).into, job.folder) for group in groups]
    outcomes: dict[int, Outcome] = {}
    for position, outcome in job.pool.attempts(calls):
        if isinstance(outcome, Crashed):
            raise worker_died()
        outcomes[position] = outcome
        job.progress(len(outcomes), len(groups))
    shards, bad = [], dict[str, str]()
    for position in range(len(groups)):
        shard, causes = outcomes[position]
        if shard:
            shards.append(shard)
        bad = causes | bad  # a file keeps its first cause
    return shards, bad
