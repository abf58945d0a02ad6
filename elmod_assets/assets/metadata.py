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

_EXAMPLES = 3  # for each reason
_EXAMPLE_SHARDS = 4  # that are read to find them


def table(rows: Iterable[Mapping[str, Any]]) -> dg.MetadataValue:
    records = [
        dg.TableRecord(
            {name: round(cell, 4) if isinstance(cell, float) else cell for name, cell in row.items()}
        )
        for row in rows
    ]
    return dg.MetadataValue.table(records) if records else dg.MetadataValue.text("none")


def counts(manifest: Manifest, prefix: str, name: str, unit: str = "documents") -> dg.MetadataValue:
    """Returns a table of the manifest's counts under a prefix. `name` and `unit` head its columns."""
    return table({name: key, unit: count} for key, count in with_prefix(manifest.counts, prefix).items())


def image(png: bytes) -> dg.MetadataValue:
    return dg.MetadataValue.md(plots.markdown_image(png))


def funnel_rows(funnel: Iterable[Step], **leading: str) -> list[dict[str, Any]]:
    """Returns a row for each step of the funnel, which begins with the columns `leading`."""
    return [
        leading | {name: value for name, value in vars(step).items() if name != "dropped"} for step in funnel
    ]


def reason_rows(funnel: Iterable[Step], **leading: str) -> list[dict[str, Any]]:
    """Returns a row for each reason of each step, which begins with the columns `leading`."""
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
    """Links to the crawl's documents in the explorer, where a histogram's bars can be clicked."""
    return dg.MetadataValue.url(f"{explorer_url(built.catalog.home)}/corpus?crawl={built.crawl}")


def _examples(built: Built) -> dg.MetadataValue:
    """Lists links to a few kept documents, and to a few for each reason to drop one."""
    base = explorer_url(built.catalog.home)
    rows = pl.concat(shard.read("doc_id", "reason") for shard in built.manifest.shards()[:_EXAMPLE_SHARDS])
    by_reason = rows.group_by(pl.col("reason").fill_null("kept")).agg(pl.col("doc_id").head(_EXAMPLES))
    lines = [
        f"- `{reason}`: " + ", ".join(f"[{doc_id}]({base}/document/{doc_id})" for doc_id in ids)
        for reason, ids in sorted(by_reason.rows())
    ]
    return dg.MetadataValue.md("\n".join(lines) or "none")


def verdicts(built: Built) -> Metadata:
    """Returns the metadata of a stage that drops documents: how many, why, and examples."""
    manifest = built.manifest
    stage_steps = steps([manifest])
    return {
        "documents_in": stage_steps[0].documents_in,
        "documents_out": stage_steps[-1].documents_out,
        "words_out": stage_steps[-1].words_out,
        "drop_reasons": table(reason_rows(stage_steps)),
        "examples": _examples(built),
        "documents_per_second": round(stage_steps[0].documents_in / max(manifest.seconds, 1e-3), 1),
        **throughput(manifest),
    }


def funnel(built: Built) -> Metadata:
    """Returns the crawl's funnel as far as it is built, as a table, a plot and a link."""
    so_far = funnel_of(built.catalog, built.crawl)
    left = {"came in": so_far[0].documents_in}
    left |= {f"after {step.stage}": step.documents_out for step in so_far}
    return {
        "funnel": table(funnel_rows(so_far)),
        "funnel_plot": image(plots.bars(f"Documents of {built.crawl}", left)),
        "explorer": dg.MetadataValue.url(f"{explorer_url(built.catalog.home)}/crawl/{built.crawl}"),
    }
