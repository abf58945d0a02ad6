from elmod_assets import plots
from elmod_assets.assets.events import Built, Metadata
from elmod_assets.assets.factory import asset_in
from elmod_assets.assets.metadata import counts, funnel, image, throughput, verdicts
from elmod_assets.curate.dedup.stage import DedupFacts
from elmod_assets.store.funnel import steps, with_prefix

asset = asset_in("curate")


@asset
def filtered_shards(built: Built) -> Metadata:
    """Line, document, URL and profanity rules.

    Every signal is stored, so a new threshold reads no WARC file.
    """
    reasons = {reason: n for step in steps([built.manifest]) for reason, n in step.dropped.items()}
    return {
        **funnel(built),
        "drop_reasons_plot": image(plots.bars("Documents dropped, by reason", reasons)),
        **verdicts(built),
        "lines_cut": counts(built.manifest, "cut", "rule", "lines"),
    }


@asset
def deduplicated_shards(built: Built) -> Metadata:
    """Exact copies, near copies and repeated passages, within the crawl and against earlier sources."""
    return {
        **funnel(built),
        **verdicts(built),
        "passages_cut": built.manifest.count("cut:repeated_passage"),
        "earlier_sources": ", ".join(DedupFacts.of(built.manifest).against) or "none",
    }


@asset
def anonymized_shards(built: Built) -> Metadata:
    """Where e-mail addresses, phone numbers, identifiers and secrets are to be masked."""
    manifest = built.manifest
    total = sum(with_prefix(manifest.counts, "masked").values())
    return {
        "spans": total,
        "by_entity": counts(manifest, "masked", "entity", "spans"),
        **throughput(manifest),
    }


@asset
def decontaminated_shards(built: Built) -> Metadata:
    """Drops documents that hold an item of a benchmark."""
    return {**funnel(built), **verdicts(built)}


@asset
def exclusions(built: Built) -> Metadata:
    """Drops what `lists.exclude`, a refreshed blocklist, a takedown or a robots.txt covers."""
    return {**funnel(built), **verdicts(built)}
