"""The manifest: written last, it commits a stage's output."""

from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, PrivateAttr

from elmod_assets.store.files import entries, local, read_json, write_json, write_text
from elmod_assets.store.shard import Shard

# A listing is named by its content, so it never changes.
_listing = lru_cache(16)(lambda path: read_json(local(path)))


class Check(BaseModel):
    name: str
    passed: bool
    description: str
    gate: bool = False  # if it fails, nothing is committed


class Manifest(BaseModel):
    stage: str
    source: str | None
    fingerprint: str  # of what it was made from; its address
    digest: str  # of what it and the outputs it sits beside hold
    recipe: str  # a hash of the one that it was first built for
    run_id: str | None
    finished: float  # Unix time
    seconds: float
    inputs: dict[str, str]  # stage -> fingerprint
    counts: dict[str, float]  # summed over the shards
    shard_list: str  # a file of its own, since a crawl has 100,000 shards and a sensor needs none of them
    files: dict[str, str]
    facts: dict[str, Any]
    checks: list[Check]
    _folder: Path = PrivateAttr()

    @classmethod
    def read(cls, folder: Path, fingerprint: str) -> Self | None:
        try:
            manifest = cls.model_validate_json(
                local(folder / "manifests" / f"{fingerprint}.json").read_bytes()
            )
        except FileNotFoundError:
            return None
        manifest._folder = folder
        return manifest

    @classmethod
    def all_in(cls, folder: Path) -> list[Self]:
        """Of every recipe, oldest first."""
        names = (name.partition(".")[0] for name in entries(folder / "manifests") if name.count(".") == 1)
        return sorted(filter(None, (cls.read(folder, name) for name in names)), key=lambda m: m.finished)

    def commit(self, folder: Path, shards: list[Shard]) -> None:
        self._folder = folder
        listing = folder / "manifests" / self.shard_list
        if not listing.exists():
            write_json(
                listing, [(shard.name, shard.stem.name, shard.digest, shard.counts) for shard in shards]
            )
        write_text(folder / "manifests" / f"{self.fingerprint}.json", self.model_dump_json(indent=1))

    def names(self) -> list[str]:
        return [row[0] for row in _listing(self._folder / "manifests" / self.shard_list)]

    def shards(self, places: Iterable[int] | None = None) -> list[Shard]:
        rows = _listing(self._folder / "manifests" / self.shard_list)
        rows = rows if places is None else [rows[place] for place in places]
        return [Shard(name, self._folder / stem, digest, counts) for name, stem, digest, counts in rows]

    def stored(self, name: str) -> Path:
        """Where the file is in the store. A task takes this, and calls `local` on its own machine."""
        return self._folder / self.files[name]

    def file(self, name: str) -> Path:
        return local(self.stored(name))

    def count(self, key: str) -> int:
        return int(self.counts.get(key, 0))


def total_counts(shards: Iterable[Shard]) -> dict[str, float]:
    total: Counter[str] = Counter()
    for shard in shards:
        total.update(shard.counts)
    return dict(total)
