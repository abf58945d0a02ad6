"""The summaries of all the sources of a mix, with what one source's depends on in the others."""

from collections import defaultdict

import polars as pl

from elmod_assets.crawl.identity import root_of
from elmod_assets.curate.dedup.stage import DEDUPLICATED
from elmod_assets.curate.parts import draws
from elmod_assets.errors import NotBuilt
from elmod_assets.recipe.settings import GERMAN
from elmod_assets.store.job import Job
from elmod_assets.store.shard import Shard
from elmod_assets.tokens.copies import Copies
from elmod_assets.tokens.feeds import Feed
from elmod_assets.tokens.runs import KEYS, VALIDATION_SEED, Summary, summarize


def _also_held_out(summaries: list[Summary]) -> dict[str, list[str]]:
    """Ids by crawl or corpus. Where chance holds out none of a source, its lowest draw is held out."""
    found = defaultdict(list)
    for name in dict.fromkeys(summary.feed.name for summary in summaries):
        own = [summary for summary in summaries if summary.feed.name == name]
        if any(summary.shard.read("held_out")["held_out"].any() for summary in own):
            continue
        lowest, documents = [], 0
        for summary in own:
            for table in summary.tables:
                ids = table.read()["doc_id"]
                frame = pl.DataFrame({"draw": draws(ids, VALIDATION_SEED), "doc_id": ids})
                lowest += [(*row, summary.feed.source) for row in frame.bottom_k(1, by="draw").rows()]
                documents += len(ids)
        if documents > 1:
            _, doc_id, source = min(lowest)
            if root_of(doc_id) == doc_id:  # a derived document only follows its parent
                found[source].append(doc_id)
    return found


def _copies(job: Job, summaries: list[Summary]) -> Copies | None:
    if not job.recipe.mix.cluster_weights:
        return None
    crawls = [summary for summary in summaries if summary.feed.name == GERMAN]
    deduplicated = [m for own in crawls for m in own.feed.manifests if m.stage == DEDUPLICATED.name]
    return Copies(job, deduplicated, {own.feed.source: own.shard.side(KEYS) for own in crawls})


def summaries_of(job: Job, feeds: list[Feed]) -> tuple[list[Summary], list[Shard]]:
    """Returns a summary for each feed, and all shards that the mix is to keep."""
    if not feeds:
        raise NotBuilt(
            "tokenized_shards is missing or out of date; materialize it first, or use `elmod run`."
        )
    plain = [summarize(job, feed, []) for feed in feeds]
    also_held_out, copies = _also_held_out(plain), _copies(job, plain)
    final = []
    for summary in plain:
        ids, own_copies = also_held_out[summary.feed.source], copies if summary.feed.name == GERMAN else None
        final.append(summarize(job, summary.feed, ids, own_copies) if ids or own_copies else summary)
    shards = {shard.stem: shard for summary in plain + final for shard in (summary.shard, *summary.tables)}
    return final, list(shards.values())
