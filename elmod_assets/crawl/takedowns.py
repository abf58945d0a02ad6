"""What has been taken down, and so must never be stored again."""

from typing import Self

import polars as pl
import xxhash
from pydantic import BaseModel

from elmod_assets.crawl.urls import canonical, covering
from elmod_assets.store.files import write_text
from elmod_assets.store.home import Home

TAKEDOWN = "takedown"


def text_hash(text: str) -> str:
    return xxhash.xxh3_128_hexdigest(text.encode())


class Takedowns(BaseModel):
    urls: set[str] = set()  # in their canonical spelling
    domains: set[str] = set()  # with their subdomains
    texts: set[str] = set()  # hashes, for documents without a URL and for copies
    blanked: dict[str, dict[str, list[str]]] = {}  # source -> digest of a shard of text -> ids
    finished: bool = True  # whether every stored file has been gone through since the last addition

    @classmethod
    def read(cls, home: Home) -> Self:
        path = home.path / "takedowns.json"
        return cls.model_validate_json(path.read_bytes()) if path.exists() else cls()

    def write(self, home: Home) -> None:
        write_text(home.path / "takedowns.json", self.model_dump_json(indent=1))

    def covers_url(self, url: str | None) -> bool:
        if not url or not (self.urls or self.domains):
            return False
        return canonical(url) in self.urls or not self.domains.isdisjoint(covering(url))

    def cover(self, urls: pl.Series, texts: pl.Series) -> pl.Series:
        found = pl.Series([self.covers_url(url) for url in urls.to_list()], dtype=pl.Boolean)
        if self.texts:
            found |= pl.Series(
                [bool(text) and text_hash(text) in self.texts for text in texts], dtype=pl.Boolean
            )
        return found
