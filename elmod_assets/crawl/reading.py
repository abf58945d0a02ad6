"""Reading input files into shards of text. Small files share one, and a large one is read in stretches."""

from collections import Counter
from collections.abc import Callable, Iterator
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
from elmod_assets.store.processes import Apart, Crashed
from elmod_assets.store.shard import Piece, Shard
from elmod_assets.store.takedowns import Takedowns

if TYPE_CHECKING:
    from elmod_assets.crawl.html import Extractor

# Raise it when a page would give other text. Stored text stays until `elmod refresh extracted_shards`.
EXTRACTOR = 3
_SMALL_FILE, _SMALL_FILES_AT_ONCE = 1 << 20, 4 << 20  # bytes


class Portion(NamedTuple):
    """What becomes one piece: an input file, or a stretch of it."""

    file: InputFile
    number: int
    stretch: Stretch | None
    key: str
    address: str


Outcome = tuple[Shard | None, dict[str, str]]  # and for each bad file's name, the cause


def has_pages(location: str, code: bool) -> bool:
    return format_of(location, code) in ("warc", "wacz", "html", None)


def _holds_json(location: str, opener: Opener) -> bool:
    with opener.open(location) as stream, text_errors():
        return begins_with_object(decompressed(stream, location).read(FIRST_BYTES))


def _size_in_batch(record: Record) -> float:
    return max(len(record.text or "") + len(record.metadata or ""), BATCH_BYTES / BATCH_ROWS)


def read_records(
    location: str, opener: Opener, settings: Extract, code: bool, stretch: Stretch | None = None
) -> Iterator[Record]:
    from elmod_assets.crawl.rows import read_table
    from elmod_assets.crawl.saved_pages import read_html, read_wacz
    from elmod_assets.crawl.tables import read_plain
    from elmod_assets.crawl.warc import read_warc, warc_stream

    if ".wat" in location.lower()[-8:]:
        raise BadFile("is a WAT file, which holds no pages; use the WARC or WET file")
    if (kind := format_of(location, code)) in ("wacz", "html"):
        yield from (read_wacz if kind == "wacz" else read_html)(location, opener, settings)
    elif kind == "warc" or not (kind or _holds_json(location, opener)):
        with opener.open(location) as stream, text_errors():
            yield from read_warc(warc_stream(stream, location), settings.max_page_bytes)
    elif kind == "plain":
        yield from read_plain(location, opener, settings)
    else:
        yield from read_table(location, opener, settings, stretch)


def _guarded(process: Apart, extractor: Extractor, record: Record) -> Record:
    try:
        return process.call(extractor.extract, record)
    except Crashed:
        return record.drop("crashed_parser")


@dataclass(frozen=True)
class Reader:
    settings: Extract
    language: Language
    opener: Opener
    takedowns: Takedowns  # no part of an address: what is stored already is blanked where it lies


@dataclass
class _Reading:
    """Of a few small files, or of one other portion."""

    reader: Reader
    portions: list[Portion]
    careful: bool  # a slower way, which survives a page that crashes the parser
    bad: dict[str, str] = field(default_factory=dict)
    last_offset: int = 0

    @cached_property
    def _extract(self) -> Callable[[Record], Record]:
        from elmod_assets.crawl.html import Extractor

        extractor = Extractor(self.reader.settings, self.reader.language)
        return partial(_guarded, Apart(), extractor) if self.careful else extractor.extract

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
            return self.last_offset * has_pages(file.location, False)
        return file.size // max(1, len(file.stretches))

    def _write(self, out: ShardWriter) -> None:
        from elmod_assets.crawl.documents import to_documents

        rows, weights = Counter[str](), Counter[str]()
        for records in runs_of(self._records(), _size_in_batch, BATCH_BYTES):
            add_rows(out, batch := to_documents(records, self.reader.language, self.reader.takedowns))
            for record, size in zip(records, stored_bytes(batch), strict=True):
                rows[key := key_of(record.doc_id)] += 1
                weights[key] += size + ROW_WEIGHT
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


def _size(portion: Portion) -> float:
    size = portion.file.size
    is_small = size is not None and size <= _SMALL_FILE and local_path(portion.file.location)
    return (size or 0) + 1024 if is_small else float("inf")


def read(job: Job, reader: Reader, portions: list[Portion]) -> tuple[list[Shard], dict[str, str]]:
    """The new shards, and for each bad file's name the cause."""
    groups = list(runs_of(portions, _size, _SMALL_FILES_AT_ONCE))
    risky = any(has_pages(portion.file.location, reader.language.code is None) for portion in portions)
    outcomes: dict[int, Outcome] = {}
    for careful in (False, True):
        waiting = [place for place in range(len(groups)) if place not in outcomes]
        calls = [partial(_Reading(reader, groups[place], careful).into, job.folder) for place in waiting]
        for position, outcome in job.pool.attempts(calls, risky):
            if not isinstance(outcome, Crashed):
                outcomes[waiting[position]] = outcome
                job.progress(len(outcomes), len(groups))
            elif careful:
                raise worker_died()
    ordered = [outcomes[place] for place in range(len(groups))]
    bad = {name: cause for _, own in reversed(ordered) for name, cause in own.items()}  # a file's first cause
    return [shard for shard, _ in ordered if shard], bad
