"""The documents of a kept mix that have been taken down, excluded, blocked or opted out since it was made."""

from pathlib import Path

import numpy as np
import polars as pl

from elmod_assets.curate.exclusions import EXCLUSIONS, OPT_OUT
from elmod_assets.curate.screening import SCHEMA, SCREENING
from elmod_assets.store.job import Job
from elmod_assets.store.manifest import Manifest
from elmod_assets.tokens.feeds import feeds_behind
from elmod_assets.tokens.mix import MIX
from elmod_assets.tokens.uses import uses_in


def _findings(screening: Manifest | None) -> pl.DataFrame:
    shards = [shard for shard in screening.shards() if shard.counts.get("documents")] if screening else []
    frames = [pl.DataFrame(schema=SCHEMA), *(shard.read() for shard in shards)]
    return pl.concat(frame.select("doc_id", "reason", "words") for frame in frames)


def _opted_out(exclusions: Manifest) -> list[str]:
    shards = (shard for shard in exclusions.shards() if any(name.endswith(OPT_OUT) for name in shard.counts))
    verdicts = (shard.read("doc_id", "reason") for shard in shards)
    return [doc_id for frame in verdicts for doc_id in frame.filter(reason=OPT_OUT)["doc_id"]]


def write_skipped(job: Job) -> str | None:
    """Returns the file for `Plan.skipped`. A document that has only lost a passage is skipped whole."""
    catalog, mix, ids = job.catalog, job.input(MIX), list[str]()
    exclusions = {feed.source: feed.manifests[1] for feed in feeds_behind(catalog, mix)}
    for source in exclusions.keys() & set(catalog.sources):
        then, now = catalog.input_of(exclusions[source], SCREENING), catalog.need(SCREENING, source)
        if not then or then.digest != now.digest:
            found = _findings(now)
            ids += found.join(_findings(then), found.columns, "anti", nulls_equal=True)["doc_id"].to_list()
        if (newest := catalog.need(EXCLUSIONS, source)).digest != exclusions[source].digest:
            ids += _opted_out(newest)
    if not ids:
        return None
    uses = uses_in(mix, catalog.home, ids)
    ranges = uses.select("position", end=pl.col("position") + pl.col("length"))
    if ranges.is_empty():
        return None
    np.save(path := Path(job.scratch(), "skipped.npy"), ranges.to_numpy().flatten())
    return str(path)
