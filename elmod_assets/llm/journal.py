"""Replies that have just arrived. Each is a small file, so a kill loses only the requests in flight."""

import json
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from elmod_assets.llm.messages import Reply
from elmod_assets.store.files import each, entries, publishing, write_text

_REPLY, _LINK, _ATTEMPT = "reply", "link", "attempt"


class Record(NamedTuple):
    """A document has asked the request with this key.

    A record without a text is a link: the reply was stored for another document that asked the same.
    """

    doc_id: str
    key: str
    build: str  # the id of the stage's build that stored it
    text: str | None = None
    tokens_in: int = 0
    tokens_out: int = 0
    failure: str | None = None

    @property
    def is_link(self) -> bool:
        return self.text is None

    @property
    def reply(self) -> Reply:
        return Reply(self.text or "", self.tokens_in, self.tokens_out, self.failure)


class Entry(NamedTuple):
    """What the name of a record's file says."""

    doc_id: str
    key: str
    is_link: bool

    @property
    def name(self) -> str:
        return f"{self.doc_id}.{self.key}.{_LINK if self.is_link else _REPLY}"


@dataclass(frozen=True)
class Journal:
    """The records of one task, until they are packed."""

    folder: Path

    def begin(self) -> int:
        """Notes that the task starts, and returns how often it has started before."""
        earlier = sum(name.endswith(_ATTEMPT) and not name.startswith(".") for name in entries(self.folder))
        write_text(self.folder / f"{uuid.uuid4().hex}.{_ATTEMPT}", "")
        return earlier

    def add(self, record: Record) -> None:
        name = Entry(record.doc_id, record.key, record.is_link).name
        with publishing(self.folder / name, flush=False) as file:
            file.write(json.dumps(record, ensure_ascii=False).encode())

    def entries(self) -> list[Entry]:
        names = [name.split(".") for name in entries(self.folder) if not name.startswith(".")]
        return [Entry(parts[0], parts[1], parts[2] == _LINK) for parts in names if parts[-1] != _ATTEMPT]

    def _read(self, entry: Entry) -> Record | None:
        try:
            return Record(*json.loads((self.folder / entry.name).read_bytes()))
        except FileNotFoundError, ValueError:  # it was taken down, or a power cut has left it empty
            return None

    def records(self) -> list[Record]:
        return [record for record in each(self._read, self.entries(), self.folder) if record]
