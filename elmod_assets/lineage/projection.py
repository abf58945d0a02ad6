"""What a source would cost, at the rates that the home has measured, or else at usual ones."""

import math
from dataclasses import dataclass
from typing import Any

from elmod_assets.crawl.extract import EXTRACTED
from elmod_assets.crawl.packing import LARGEST
from elmod_assets.crawl.snapshot import RAW, RawFacts
from elmod_assets.curate.corpus import CURATION
from elmod_assets.curate.dedup.signatures import SIGNATURES
from elmod_assets.curate.dedup.stage import DEDUP_INDEX
from elmod_assets.curate.own_signals.stage import OWN_SIGNALS
from elmod_assets.lineage.input_sizes import input_size
from elmod_assets.quality.scores import SCORES, TOPIC_LABELS
from elmod_assets.store.manifest import Manifest
from elmod_assets.store.stage import SAMPLE, Catalog
from elmod_assets.tokens.tokenize import TOKENIZED

_ON_DEMAND = (SIGNATURES, DEDUP_INDEX, OWN_SIGNALS)
_STAGES = (*CURATION, *_ON_DEMAND, SCORES, TOPIC_LABELS, *TOKENIZED.values())
_FILES_OF_A_SHARD = 2  # with its receipt
_SHARDS_AT_FULL_SIZE = 32  # a source with fewer has smaller ones


@dataclass(frozen=True)
class Cost:
    input_gb: float
    cpu_hours: float
    store_gb: float
    stored_files: float

    def times(self, factor: float) -> Cost:
        return Cost(*(value * factor for value in vars(self).values()))


# For a gigabyte of input, up to the tokens. docs/running.md says where they come from.
_USUAL_FOR_A_CRAWL = Cost(input_gb=1, cpu_hours=50 / 3600, store_gb=0.008, stored_files=3)
_USUAL_FOR_A_CORPUS = Cost(input_gb=1, cpu_hours=500 / 3600, store_gb=2.5, stored_files=900)


def measured_source(catalog: Catalog, source: str) -> str | None:
    """Itself, or for a crawl else the largest built crawl that comes from the same kind of place."""

    def is_built(own: str) -> bool:
        return bool((text := catalog.find(EXTRACTED, own)) and text.count("stored_bytes"))

    if is_built(source):
        return source
    is_published = not catalog.origin(source).inputs
    others = [crawl for crawl in catalog.crawls if crawl != SAMPLE] if source in catalog.crawls else []
    alike = [own for own in others if is_published != bool(catalog.origin(own).inputs) and is_built(own)]
    return max(alike, key=lambda own: files_built(catalog, own), default=None)


def files_built(catalog: Catalog, source: str) -> int:
    return RawFacts.of(catalog.need(RAW, source)).files


def _built(catalog: Catalog, source: str) -> list[Manifest]:
    return [manifest for stage in _STAGES if (manifest := catalog.find(stage, source))]


def _shards(text: Manifest, scale: float) -> float:
    if scale <= 1 or text.shard_count >= _SHARDS_AT_FULL_SIZE:
        return text.shard_count * scale
    weight = scale * sum(piece.weight for _, piece in text.pieces())
    return max(text.shard_count, weight / LARGEST)


def _measured_cost(catalog: Catalog, measured: str, files: int) -> Cost:
    manifests, scale = _built(catalog, measured), files / files_built(catalog, measured)
    text = catalog.need(EXTRACTED, measured)

    def total(name: str) -> float:
        return scale * sum(manifest.counts.get(name, 0) for manifest in manifests)

    stages = sum(manifest.shard_count for manifest in manifests) / text.shard_count
    return Cost(
        input_gb=total("input_bytes") / 1e9,
        cpu_hours=total("cpu_seconds") / 3600,
        store_gb=total("stored_bytes") / 1e9,
        stored_files=math.ceil(_FILES_OF_A_SHARD * stages * _shards(text, scale)),
    )


def cost_of(catalog: Catalog, source: str) -> tuple[Cost | None, str]:
    """Returns the cost of the files that the recipe takes, and what it is based on."""
    size, is_published = input_size(catalog, source), not catalog.origin(source).inputs
    if measured := measured_source(catalog, source):
        return _measured_cost(
            catalog, measured, size.files
        ), f"measured up to {_last_stage(catalog, measured)}"
    if size.bytes is None and not is_published:
        return None, "size unknown"
    usual = _USUAL_FOR_A_CRAWL if source in catalog.crawls else _USUAL_FOR_A_CORPUS
    return usual.times(size.files if size.bytes is None else size.bytes / 1e9), "usual rates"


def _last_stage(catalog: Catalog, source: str) -> str:
    return [stage.name for stage in _STAGES if stage not in _ON_DEMAND and catalog.find(stage, source)][-1]


def projection(catalog: Catalog, crawl: str) -> dict[str, Any] | None:
    """For all files of the crawl. It covers the stages that are built, and no LLM's work."""
    if not (measured := measured_source(catalog, crawl)):
        return None
    files = input_size(catalog, crawl).available
    cost = _measured_cost(catalog, measured, files)
    return {
        "crawl": crawl,
        "files": files,
        "cpu_hours": cost.cpu_hours,
        "store_gb": cost.store_gb,
        "input_gb": cost.input_gb,
        "up_to": _last_stage(catalog, measured),
        "measured_on": f"{files_built(catalog, measured):,} files of {measured}",
    }
