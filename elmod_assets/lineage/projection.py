"""What a whole crawl would cost, from the rates that the home has measured on some of its files."""

from typing import Any

from elmod_assets.crawl.extract import EXTRACTED
from elmod_assets.crawl.snapshot import RAW, RawFacts, list_source
from elmod_assets.curate.corpus import CURATION
from elmod_assets.curate.dedup.signatures import SIGNATURES
from elmod_assets.curate.own_signals.stage import OWN_SIGNALS
from elmod_assets.quality.scores import SCORES, TOPIC_LABELS
from elmod_assets.store.stage import Catalog
from elmod_assets.tokens.sources import CRAWLED
from elmod_assets.tokens.tokenize import TOKENIZED

_STAGES = (*CURATION, SIGNATURES, OWN_SIGNALS, SCORES, TOPIC_LABELS, TOKENIZED[CRAWLED])


def _measured(catalog: Catalog, crawl: str) -> str | None:
    """Itself, or else the largest built crawl that comes from the same kind of place."""
    alike = [
        c for c in catalog.crawls if bool(catalog.origin(c).inputs) == bool(catalog.origin(crawl).inputs)
    ]
    built = {
        c: RawFacts.of(catalog.need(RAW, c)).files
        for c in alike
        if (m := catalog.find(EXTRACTED, c)) and m.count("stored_bytes")
    }
    return crawl if crawl in built else max(built, key=built.__getitem__, default=None)


def projection(catalog: Catalog, crawl: str) -> dict[str, Any] | None:
    """It covers the stages that are built for the measured crawl, and no LLM's work."""
    if not (sample := _measured(catalog, crawl)):
        return None
    raw, measured = catalog.find(RAW, crawl), RawFacts.of(catalog.need(RAW, sample)).files
    files = RawFacts.of(raw).available if raw else list_source(catalog, crawl)[1]
    manifests = [manifest for stage in _STAGES if (manifest := catalog.find(stage, sample))]
    scale = files / measured

    def total(name: str) -> float:
        return scale * sum(manifest.counts.get(name, 0) for manifest in manifests)

    return {
        "crawl": crawl,
        "files": files,
        "cpu_hours": total("cpu_seconds") / 3600,
        "store_gb": total("stored_bytes") / 1e9,
        "input_gb": total("input_bytes") / 1e9,
        "up_to": [m.stage for m in manifests if m.stage not in (SIGNATURES.name, OWN_SIGNALS.name)][-1],
        "measured_on": f"{measured:,} files of {sample}",
    }
