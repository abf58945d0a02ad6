"""Replies on disk, by model, prompt and settings."""

import sqlite3
import threading
from collections.abc import Iterable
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

    def forget(self, doc_ids: Iterable[str]) -> int:
        query = "DELETE FROM replies WHERE key IN (SELECT key FROM askers WHERE doc_id = ?)"
        with self._lock, self._database:
            return self._database.executemany(query, [(doc_id,) for doc_id in doc_ids]).rowcount

    def close(self) -> None:
        with self._lock:
            self._database.close()
