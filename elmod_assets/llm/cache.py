"""The replies in the store, by model, prompt and settings.

replies/journals/BUILD/TASK/   a file for each reply of a task that is at work, or was killed
replies/packs/NUMBER.parquet   the replies of a finished task
replies/index/                 from a request's key, and from a document's id, to its packs
replies/origins/ID.parquet     the URL and the text's hash of documents whose text `gc` has deleted
"""

import uuid
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import batched
from pathlib import Path

import polars as pl

from elmod_assets.llm.index import PackIndex, Unreadable, hashes_of, read_sorted, write_sorted
from elmod_assets.llm.journal import Entry, Journal, Record
from elmod_assets.llm.messages import Request
from elmod_assets.store.files import (
    each,
    entries,
    fingerprint,
    remove,
    subfolders,
    write_text,
)
from elmod_assets.store.home import Home

FORMAT_1 = "format-1"  # stands for the build in the records of a migrated home
_RECORD = pl.Schema(
    dict.fromkeys(("doc_id", "key", "build", "text"), pl.String())
    | {"tokens_in": pl.Int64(), "tokens_out": pl.Int64(), "failure": pl.String()}
)
_ORIGIN = pl.Schema(dict.fromkeys(("term", "doc_id", "url", "text_hash"), pl.String()))
_GROUP_ROWS = 256
_PACKS_AT_ONCE = 32
_ORIGINS_IN_A_FILE = 500_000
_ORIGIN_GROUP_ROWS = 4096

Origin = tuple[str, str | None, str]  # a document's id, its URL and the hash of its text
Terms = Callable[[str | None, str], Iterable[str]]  # from those last two, what a takedown may look up


def key_of(model: str, request: Request) -> str:
    return fingerprint(model, replace(request, doc_id=""))


def cache_path(home: Home) -> Path:
    return home.store / "replies"


def _index_entries(pack: int, records: Sequence[Record] | Sequence[Entry]) -> pl.DataFrame:
    names = {own.doc_id for own in records} | {own.key for own in records if not own.is_link}
    return hashes_of(names).to_frame().with_columns(pack=pl.lit(pack, pl.UInt64))


def _files_in(folder: Path) -> list[Path]:
    return [folder / name for name in entries(folder) if not name.startswith(".")]


class ReplyCache:
    def __init__(self, folder: Path) -> None:
        self._folder, self._index = folder, PackIndex(folder / "index")
        self._index_marker = folder / "index" / "complete"
        self._new_origins: list[tuple[str, *Origin]] = []  # each under a term

    def builds_with_journals(self) -> list[str]:
        return subfolders(self.journals_folder)

    @property
    def journals_folder(self) -> Path:
        return self._folder / "journals"

    def journals_of(self, build: str) -> list[Journal]:
        folder = self.journals_folder / build
        return [Journal(folder / task) for task in subfolders(folder)]

    def _journal_entries(self) -> list[tuple[Journal, Entry]]:
        journals = [journal for build in self.builds_with_journals() for journal in self.journals_of(build)]
        return [(journal, entry) for journal in journals for entry in journal.entries()]

    def _pack_path(self, pack: int) -> Path:
        return self._folder / "packs" / f"{pack:016x}.parquet"

    def _all_packs(self) -> list[int]:
        return [int(path.stem, 16) for path in _files_in(self._folder / "packs")]

    def _read_pack(self, pack: int, hashes: pl.Series | None = None) -> list[Record]:
        rows = read_sorted(self._pack_path(pack), hashes)
        return [] if rows is None else [Record(*row) for row in rows.drop("hash").iter_rows()]

    def write_pack(self, pack: int, records: Sequence[Record]) -> None:
        if records:
            rows = pl.DataFrame(records, _RECORD, orient="row")
            write_sorted(self._pack_path(pack), rows.insert_column(0, hashes_of(rows["key"])), _GROUP_ROWS)
        else:
            remove(self._pack_path(pack))

    def index_journals(self, journals: dict[int, Journal]) -> None:
        """Enters each journal under the number of its future pack. The caller holds the index's lock.

        This comes before the packs are written, so a kill leaves no pack that a takedown cannot find.
        """
        self.complete_index()
        if journals:
            self._index.add(pl.concat(_index_entries(pack, own.entries()) for pack, own in journals.items()))

    def pack_journal(self, pack: int, journal: Journal) -> None:
        self.write_pack(pack, journal.records())
        remove(journal.folder)

    def lacks_index(self) -> bool:
        return not self._index_marker.exists() and bool(self._all_packs())

    def complete_index(self) -> None:
        """Builds the index from the packs, if it is new or was deleted."""
        if not self._index_marker.exists():
            for packs in batched(self._all_packs(), _PACKS_AT_ONCE, strict=False):
                self._index.add(pl.concat(_index_entries(pack, self._read_pack(pack)) for pack in packs))
            write_text(self._index_marker, "")

    def _packs_with(self, names: Collection[str]) -> list[int]:
        """Returns the packs that may hold these keys or documents: without an index, all."""
        if not names:
            return []
        if not self._index_marker.exists():
            return self._all_packs()
        return self._index.find(hashes_of(names))["pack"].unique().sort().to_list()

    def _records_in(self, packs: list[int], keys: set[str]) -> list[Record]:
        hashes = hashes_of(keys)
        found = each(lambda pack: self._read_pack(pack, hashes), packs, self._folder)
        return [record for records in found for record in records if record.key in keys]

    def replies_to(self, keys: set[str]) -> list[Record]:
        """Returns the packed records that hold a reply to one of these keys."""
        return [record for record in self._records_in(self._packs_with(keys), keys) if not record.is_link]

    def known_askers(self, asked: set[tuple[str, str]]) -> set[tuple[str, str]]:
        """Of these pairs of a document's id and a key, returns those that have a packed record."""
        packs = self._packs_with({doc_id for doc_id, _ in asked})
        records = self._records_in(packs, {key for _, key in asked})
        return asked & {(record.doc_id, record.key) for record in records}

    def has_format_1(self) -> bool:
        return (self._folder / FORMAT_1).exists()

    def mark_format_1(self) -> None:
        write_text(self._folder / FORMAT_1, "")

    def _read_or_delete(self, pack: int) -> list[Record]:
        """A damaged pack cannot be searched, so a takedown deletes it."""
        try:
            return self._read_pack(pack)
        except Unreadable:
            remove(self._pack_path(pack))
            return []

    def forget(self, doc_ids: Iterable[str]) -> int:
        """Deletes every reply that these documents have asked for, and returns how many there were."""
        ids, in_journals = set(doc_ids), self._journal_entries()
        keys = {entry.key for _, entry in in_journals if entry.doc_id in ids}
        for pack in self._packs_with(ids):
            keys.update(record.key for record in self._read_or_delete(pack) if record.doc_id in ids)
        # Links stay. They hold no text, and they let a takedown that was killed find the rest.
        deleted = set[str]()
        for journal, entry in in_journals:
            if entry.key in keys and not entry.is_link:
                journal.add(Record(entry.doc_id, entry.key, ""))
                remove(journal.folder / entry.name)
                deleted.add(entry.key)
        for pack in self._packs_with(keys):
            records = self._read_or_delete(pack)
            if doomed := {own.key for own in records if own.key in keys and not own.is_link}:
                kept = [Record(own.doc_id, own.key, "") if own.key in doomed else own for own in records]
                self.write_pack(pack, kept)
                deleted |= doomed
        return len(deleted)

    @cached_property
    def _askers_in_journals(self) -> set[str]:
        return {entry.doc_id for _, entry in self._journal_entries()}

    def note_origins(self, documents: Iterable[Origin], terms: Terms) -> None:
        """Lets a takedown find the replies of documents whose text is about to be deleted.

        Those that never asked are left out. `close` stores the last of them.
        """
        origins = list(documents)
        if not self.lacks_index():
            hashes = hashes_of(doc_id for doc_id, _, _ in origins)
            is_indexed = hashes.is_in(self._index.find(hashes)["hash"].implode())
            origins = [
                origin
                for origin, indexed in zip(origins, is_indexed, strict=True)
                if indexed or origin[0] in self._askers_in_journals
            ]
        for doc_id, url, text_hash in origins:
            self._new_origins += [(term, doc_id, url, text_hash) for term in terms(url, text_hash)]
        if len(self._new_origins) >= _ORIGINS_IN_A_FILE:
            self._store_origins()

    def _store_origins(self) -> None:
        if self._new_origins:
            rows = pl.DataFrame(self._new_origins, _ORIGIN, orient="row")
            rows = rows.insert_column(0, hashes_of(rows["term"])).drop("term")
            write_sorted(self._folder / "origins" / f"{uuid.uuid4().hex}.parquet", rows, _ORIGIN_GROUP_ROWS)
            self._new_origins = []

    def origins(self, terms: Collection[str]) -> Iterator[Origin]:
        """Yields those that were noted under one of the terms."""
        hashes = hashes_of(terms)
        for path in _files_in(self._folder / "origins"):
            if (rows := read_sorted(path, hashes)) is not None:
                yield from rows.drop("hash").unique().iter_rows()

    def close(self) -> None:
        self._store_origins()
