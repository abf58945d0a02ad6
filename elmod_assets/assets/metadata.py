"""Pieces of metadata. They hold counts and links, and never a document's text or address."""

from collections.abc import Iterable, Mapping
from typing import Any

import dagster as dg
import polars as pl

from elmod_assets import plots
from elmod_assets.assets.events import Built, Metadata
from elmod_assets.curate.corpus import funnel_of
from elmod_assets.lineage.address import explorer_url
from elmod_assets.store.funnel import Step, steps, with_prefix
from elmod_assets.store.manifest import Manifest

_EXAMPLES = 3


def table(rows: Iterable[Mapping[str, Any]]) -> dg.MetadataValue:
    records = [
        dg.TableRecord({k: round(v, 4) if isinstance(v, float) else v for k, v in row.items()})
        for row in rows
    ]
    return dg.MetadataValue.table(records) if records else dg.MetadataValue.text("none")


def counts(manifest: Manifest, prefix: str, name: str, unit: str = "documents") -> dg.MetadataValue:
    return table({name: key, unit: count} for key, count in with_prefix(manifest.counts, prefix).items())


def image(png: bytes) -> dg.MetadataValue:
    return dg.MetadataValue.md(plots.markdown_image(png))


def funnel_rows(funnel: Iterable[Step], **leading: str) -> list[dict[str, Any]]:
    return [
        leading | {name: value for name, value in vars(step).items() if name != "dropped"} for step in funnel
    ]


def reason_rows(funnel: Iterable[Step], **leading: str) -> list[dict[str, Any]]:
    return [
        {**leading, "stage": step.stage, "reason": reason, "documents": n}
        for step in funnel
        for reason, n in step.dropped.items()
    ]


def throughput(manifest: Manifest) -> Metadata:
    return {
        "shards": manifest.shard_count,
        "reused_shards": manifest.reused_shards,
        "cpu_seconds": round(manifest.counts.get("cpu_seconds", 0.0), 2),
    }


def browser_link(built: Built) -> dg.MetadataValue:
    """To the crawl's documents, where each bar of the same histograms leads to its own."""
    return dg.MetadataValue.url(f"{explorer_url(built.catalog.home)}/corpus?crawl={built.crawl}")


def _examples(built: Built) -> dg.MetadataValue:
    base = explorer_url(built.catalog.home)
    first = [shard.read("doc_id", "reason") for shard in built.manifest.shards()[:4]]
    by_reason = (
        pl.concat(first).group_by(pl.col("reason").fill_null("kept")).agg(pl.col("doc_id").head(_EXAMPLES))
    )
    lines = [
        f"- `{reason}`: " + ", ".join(f"[{i}]({base}/document/{i})" for i in ids)
        for reason, ids in sorted(by_reason.rows())
    ]
    return dg.MetadataValue.md("\n".join(lines) or "none")


def verdicts(built: Built) -> Metadata:
    """For a stage that drops documents."""
    manifest = built.manifest
    own = steps([manifest])
    return {
        "documents_in": own[0].documents_in,
        "documents_out": own[-1].documents_out,
        "words_out": own[-1].words_out,
        "drop_reasons": table(reason_rows(own)),
        "examples": _examples(built),
        "documents_per_second": round(own[0].documents_in / max(manifest.seconds, 1e-3), 1),
        **throughput(manifest),
    }


def funnel(built: Built) -> Metadata:
    """Of the crawl, as far as it is built."""
    so_far = funnel_of(built.catalog, built.crawl)
    left = {"came in": so_far[0].documents_in} | {
        f"after {step.stage}": step.documents_out for step in so_far
    }
    return {
        "funnel": table(funnel_rows(so_far)),
        "funnel_plot": image(plots.bars(f"Documents of {built.crawl}", left)),
        "explorer": dg.MetadataValue.url(f"{explorer_url(built.catalog.home)}/crawl/{built.crawl}"),
    }
