"""The manifest: written last, it commits a stage's output."""

from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, PrivateAttr, ValidationError

from elmod_assets.store.files import (
    CutOff,
    content_name,
    entries,
    fingerprint,
    local,
    publishing,
    read_json,
    write_json,
    write_text,
)
from elmod_assets.store.keys import key_table, places_by_key
from elmod_assets.store.shard import Damaged, Piece, Shard

TOMBSTONE = ".tombstone"  # beside a file that a takedown has changed: the name that it would have now


@lru_cache(16)  # a listing is named by its content, so it never changes
def _listing(path: Path) -> list[list[Any]]:
    try:
        return read_json(local(path))
    except FileNotFoundError, CutOff:
        raise Damaged(path) from None


class Check(BaseModel):
    name: str
    passed: bool
    description: str
    gate: bool = False  # if it fails, nothing is committed


class Manifest(BaseModel):
    """What a stage has built from some inputs.

    It is stored under its fingerprint, where a refresh replaces it, and under its edition, where it stays.
    """

    stage: str
    source: str | None
    fingerprint: str  # of what it was made from; its address
    digest: str  # of what it and the outputs it sits beside hand on
    recipe: str  # a hash of the one that it was first built for
    run_id: str | None
    finished: float  # Unix time
    seconds: float
    inputs: dict[str, str]  # stage -> fingerprint
    input_digests: dict[str, str] = {}
    format: int = 2  # of the home when it was built
    method: str | None = None  # outputs with the same one give the same text the same result
    counts: dict[str, float]  # summed over the shards
    shard_list: str  # a file of its own, since a crawl has many shards and a sensor needs none of them
    files: dict[str, str]
    facts: dict[str, Any]
    checks: list[Check]
    _folder: Path = PrivateAttr()

    @classmethod
    def _parse(cls, folder: Path, name: str) -> Self:
        manifest = cls.model_validate_json(local(folder / "manifests" / name).read_bytes())
        manifest._folder = folder
        return manifest

    @classmethod
    def _parse_all(cls, folder: Path, beginning: str) -> list[Self]:
        found = {}
        for name in entries(folder / "manifests"):
            if name.startswith(beginning) and name.count(".") == 1:
                with suppress(FileNotFoundError, ValidationError):
                    manifest = cls._parse(folder, name)
                    found[manifest.edition] = manifest
        return sorted(found.values(), key=lambda manifest: manifest.finished)

    @classmethod
    def read(cls, folder: Path, fingerprint: str, digest: str | None = None) -> Self | None:
        """Returns the newest manifest with the fingerprint, or the one with this digest.

        If its file is damaged, the second copy is read.
        """
        try:
            return cls._parse(folder, f"{fingerprint}-{digest}.json" if digest else f"{fingerprint}.json")
        except FileNotFoundError:
            return None
        except ValidationError:
            copies = [m for m in cls._parse_all(folder, fingerprint) if digest in (None, m.digest)]
            return copies[-1] if copies else None

    @classmethod
    def all_in(cls, folder: Path) -> list[Self]:
        """Returns the manifests of every recipe, oldest first."""
        return cls._parse_all(folder, "")

    @property
    def edition(self) -> str:
        return f"{self.fingerprint}-{self.digest}"

    @property
    def listing(self) -> Path:
        return self._folder / "manifests" / self.shard_list

    @property
    def _key_table(self) -> Path:
        return self.listing.with_suffix(".keys")

    @property
    def shard_count(self) -> int:
        return self.facts["shards"]

    @property
    def reused_shards(self) -> int:
        return self.facts["reused_shards"]

    @property
    def steps(self) -> list[str]:
        """Those steps of the funnel that it has counted."""
        return list(self.facts.get("stages", ()))

    def commit(self, folder: Path, shards: list[Shard]) -> None:
        self._folder = folder
        if shards and not self.listing.exists():
            if keys := [(piece.key, place) for place, shard in enumerate(shards) for piece in shard.pieces]:
                with publishing(self._key_table) as file:
                    file.write(key_table(keys))
            write_json(self.listing, [(s.name, s.stem.name, s.digest, s.counts, s.pieces) for s in shards])
        self.save()

    def save(self) -> None:
        for name in (self.edition, self.fingerprint):
            write_text(self._folder / "manifests" / f"{name}.json", self.model_dump_json(indent=1))

    def _rows(self) -> list[list[Any]]:
        return _listing(self.listing) if self.shard_count else []

    def pieces(self, keys: Collection[str] | None = None) -> list[tuple[int, Piece]]:
        """Returns all pieces, or those with these keys, each with the place of its shard."""
        places: Iterable[int] = range(self.shard_count)
        if keys is not None:
            with suppress(FileNotFoundError):  # the listing has them too, but is far larger
                places = sorted({place for _, place in places_by_key(self._key_table, keys)})
        rows = self._rows() if places else []
        found = ((place, Piece(*piece)) for place in places for piece in rows[place][4])
        return [(place, piece) for place, piece in found if keys is None or piece.key in keys]

    def file_names(self) -> list[str]:
        """Returns the file names of its shards, without a suffix."""
        return [row[1] for row in self._rows()]

    def shards(self, places: Iterable[int] | None = None) -> list[Shard]:
        rows = self._rows()
        rows = rows if places is None else [rows[place] for place in places]
        return [
            Shard(name, self._folder / stem, digest, counts, tuple(Piece(*p) for own in rest for p in own))
            for name, stem, digest, counts, *rest in rows
        ]

    def stored(self, name: str) -> Path:
        """Where the file is in the store. A task takes this, and calls `local` on its own machine."""
        return self._folder / self.files[name]

    def file(self, name: str) -> Path:
        return local(self.stored(name))

    def is_whole(self, name: str) -> bool:
        """Reads the file or folder, and returns whether its content still has its name."""
        path = self.stored(name)
        try:
            found = content_name(path)
            return found == path.name or found == path.with_suffix(TOMBSTONE).read_text()
        except FileNotFoundError:
            return False

    def checked(self, name: str) -> Path:
        if not self.is_whole(name):
            raise DamagedFile(self.stored(name))
        return self.file(name)

    def count(self, key: str) -> int:
        return int(self.counts.get(key, 0))


class DamagedFile(Damaged):
    """A stored model or list is damaged. Making it again may take days, so the user decides."""


def listing_name(shards: list[Shard]) -> str:
    return fingerprint([(s.name, s.stem.name, s.digest, s.pieces) for s in shards]) + ".shards.json"


def total_counts(shards: Iterable[Shard]) -> dict[str, float]:
    total: Counter[str] = Counter()
    for shard in shards:
        total.update(shard.counts)
    return dict(total)
