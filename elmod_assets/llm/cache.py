"""Replies on disk, by model, prompt and settings."""

import sqlite3
import threading
from collections.abc import Iterable, Iterator
from dataclasses import astuple, replace
from pathlib import Path

from elmod_assets.llm.messages import Reply, Request
from elmod_assets.store.files import fingerprint

_SETUP = """
    PRAGMA secure_delete = ON;
    CREATE TABLE IF NOT EXISTS replies (
        key TEXT PRIMARY KEY, text TEXT, tokens_in INTEGER, tokens_out INTEGER, failure TEXT
    );
    CREATE TABLE IF NOT EXISTS askers (doc_id TEXT, key TEXT, PRIMARY KEY (doc_id, key)) WITHOUT ROWID;
    -- Of askers whose text `gc` has deleted, so that a takedown still finds their replies.
    CREATE TABLE IF NOT EXISTS origins (doc_id TEXT PRIMARY KEY, url TEXT, text_hash TEXT) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS format_1 (key TEXT PRIMARY KEY) WITHOUT ROWID;
"""


def key_of(model: str, request: Request) -> str:
    return fingerprint(model, replace(request, doc_id=""))


class ReplyCache:
    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._database = sqlite3.connect(path, timeout=600, check_same_thread=False)
        self._database.executescript(_SETUP)
        self._lock = threading.Lock()

    def get(self, key: str, doc_id: str) -> Reply | None:
        query = "SELECT text, tokens_in, tokens_out, failure FROM replies WHERE key = ?"
        with self._lock, self._database:
            if row := self._database.execute(query, [key]).fetchone():
                self._database.execute("INSERT OR IGNORE INTO askers VALUES (?, ?)", [doc_id, key])
        return Reply(*row) if row else None

    def put(self, key: str, doc_id: str, reply: Reply) -> None:
        with self._lock, self._database:
            self._database.execute(
                "INSERT OR REPLACE INTO replies VALUES (?, ?, ?, ?, ?)", [key, *astuple(reply)]
            )
            self._database.execute("INSERT OR IGNORE INTO askers VALUES (?, ?)", [doc_id, key])

    def is_from_format_1(self, key: str) -> bool:
        with self._lock:
            return bool(self._database.execute("SELECT 1 FROM format_1 WHERE key = ?", [key]).fetchone())

    def mark_as_format_1(self) -> None:
        with self._lock, self._database:
            self._database.execute("INSERT OR IGNORE INTO format_1 SELECT key FROM replies")

    def note_origins(self, documents: Iterable[tuple[str, str | None, str]]) -> None:
        """From rows of an id, a URL and the hash of a text. Those that never asked are left out."""
        query = """INSERT OR REPLACE INTO origins
            SELECT ?1, ?2, ?3 WHERE EXISTS (SELECT 1 FROM askers WHERE doc_id = ?1)"""
        with self._lock, self._database:
            self._database.executemany(query, documents)

    def origins(self) -> Iterator[tuple[str, str | None, str]]:
        return self._database.execute("SELECT doc_id, url, text_hash FROM origins")

    def forget(self, doc_ids: Iterable[str]) -> int:
        query = "DELETE FROM replies WHERE key IN (SELECT key FROM askers WHERE doc_id = ?)"
        with self._lock, self._database:
            return self._database.executemany(query, [(doc_id,) for doc_id in doc_ids]).rowcount

    def close(self) -> None:
        with self._lock:
            self._database.close()
