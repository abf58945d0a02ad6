"""What has been taken down, and so must never be stored again."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel

from elmod_assets.store.files import fingerprint
from elmod_assets.store.home import Home

_FILE = "takedowns.json"
PHRASES = "takedowns"  # a folder of the store


class Takedowns(BaseModel):
    urls: set[str] = set()  # in their canonical spelling
    domains: set[str] = set()  # with their subdomains
    texts: set[str] = set()  # hashes, for documents without a URL and for copies
    phrases: str | None = None  # the file with hashes of their wording, which finds near copies and passages
    blanked: dict[str, dict[str, list[str]]] = {}  # source -> digest of a shard of text -> ids
    conversations: set[str] = set()  # ids of those that were blanked
    scrubbed: bool = True  # whether every stored file has been gone through since the last addition
    finished: bool = True  # and whether that was while no run could write the text again
    purged: bool = True  # false if a bucket did not let its old versions of files be deleted

    @classmethod
    def read(cls, home: Home) -> Self:
        return home.read(_FILE, cls)

    def write(self, home: Home) -> None:
        home.write(_FILE, self)

    @property
    def key(self) -> str | None:
        """A hash of what they cover in documents, if anything."""
        covered = [sorted(self.urls), sorted(self.domains), sorted(self.texts), self.phrases]
        return fingerprint(covered) if any(covered) else None

    def phrases_file(self, home: Home) -> Path | None:
        return home.folder(PHRASES) / self.phrases if self.phrases else None
