"""Seeded samples of the corpus. The driver picks shards by their counts, and workers draw the documents."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from elmod_assets.curate.exclusions import EXCLUSIONS
from elmod_assets.curate.parts import Part, draws, parts_of
from elmod_assets.store.funnel import documents_out, steps, steps_of
from elmod_assets.store.manifest import Manifest
from elmod_assets.store.stage import Catalog, Stage

# A shard may hold few sites, so a sample takes a little of many shards.
_READ_PER_DRAWN = 10
_FEWEST_SHARDS = 32


@dataclass(frozen=True)
class Population:
    """The documents of one source that some stages have left."""

    manifests: list[Manifest]  # the first is that of the text

    @classmethod
    def of(cls, catalog: Catalog, source: str, stages: Sequence[Stage]) -> Self:
        return cls([catalog.need(stage, source) for stage in stages])

    @property
    def counted(self) -> Manifest:
        """The output whose counts say what is left."""
        return next((own for own in self.manifests if own.stage == EXCLUSIONS.name), self.manifests[0])

    @property
    def documents(self) -> int:
        return documents_out(self.counted)

    @property
    def words(self) -> int:
        return steps([self.counted])[-1].words_out


@dataclass(frozen=True)
class Portion:
    """What one shard gives to a sample. It holds no text, so it can be sent to a worker."""

    part: Part
    documents: int
    seed: int

    def batches(self, *columns: str) -> Iterator[pl.DataFrame]:
        """Reads the documents with the lowest draws, as `Part.batches` does."""
        ids = self.part.left()["doc_id"]
        drawn = ids[draws(ids, self.seed).arg_sort()[: self.documents]]
        return self.part.batches(*columns, where=pl.col("doc_id").is_in(drawn.implode()))


def _apportion(total: int, sizes: Sequence[int]) -> list[int]:
    """Splits `total` into whole numbers in proportion to the sizes. None is above its size."""
    available = sum(sizes)
    total, shares, passed, given = min(total, available), [], 0, 0
    for size in sizes:
        passed += size
        shares.append(total * passed // max(1, available) - given)
        given += shares[-1]
    return shares


def _portions_of(population: Population, wanted: int, fewest_shards: int, seed: int) -> list[Portion]:
    counted = population.counted
    shards, last_step = counted.shards(), counted.steps[-1:]
    sizes = np.array([steps_of(shard.counts, last_step)[0].documents_out for shard in shards])
    order = draws(pl.Series([shard.name for shard in shards]), seed).arg_sort().to_numpy()
    order = order[sizes[order] > 0]
    enough = int(np.searchsorted(sizes[order].cumsum(), wanted * _READ_PER_DRAWN)) + 1
    places = order[: max(enough, fewest_shards)].tolist()
    quotas = _apportion(wanted, sizes[places].tolist())
    parts = parts_of(population.manifests, places)
    return [Portion(part, quota, seed) for part, quota in zip(parts, quotas, strict=True) if quota]


def portions(populations: Sequence[Population], wanted: int, seed: int) -> list[Portion]:
    """A sample of `wanted` documents, or of all if there are fewer. Each source gives its share."""
    quotas = _apportion(wanted, [population.documents for population in populations])
    return [
        portion
        for population, quota in zip(populations, quotas, strict=True)
        if quota
        for portion in _portions_of(population, quota, _FEWEST_SHARDS * quota // sum(quotas), seed)
    ]
