"""Carrying results over from the last build, so that only new or changed documents go through a model."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial

import polars as pl

from elmod_assets.curate.corpus import FINAL, corpus_parts
from elmod_assets.curate.parts import Part, parts_of
from elmod_assets.store.job import Job
from elmod_assets.store.manifest import Manifest
from elmod_assets.store.mapping import ShardWriter, Task
from elmod_assets.store.shard import Damaged, Shard

Earlier = Sequence[tuple[Part, Shard]]  # documents as they were, and their results
Predict = Callable[[pl.Series], pl.Series]
PREDICTED = "predicted"  # the count of documents that went through the model
_TEXT_HASH = pl.col("text").hash().alias("text_hash")


def _last_results(job: Job) -> Earlier:
    """Returns those of the newest build with the same method whose inputs are still stored."""
    alike = [manifest for manifest in Manifest.all_in(job.folder) if manifest.method == job.method]
    for last in reversed(alike):
        inputs = [job.catalog.input_of(last, stage) for stage in FINAL if stage.name in last.inputs]
        if all(inputs):
            with suppress(Damaged):
                return list(zip(parts_of(list(filter(None, inputs))), last.shards(), strict=True))
    return []


def carrying_tasks(job: Job, work: Callable[[Part, Earlier, ShardWriter], None]) -> list[Task]:
    """Returns a task for each shard. It gets the earlier shards that share an input file with its own."""
    earlier, places = _last_results(job), defaultdict[str, list[int]](list)
    for place, (part, _) in enumerate(earlier):
        for piece in part.text.pieces:
            places[piece.key].append(place)
    tasks = []
    for part in corpus_parts(job.catalog, job.source):
        own = sorted({place for piece in part.text.pieces for place in places[piece.key]})
        tasks.append(Task(part.name, part.digests, partial(work, part, [earlier[place] for place in own])))
    return tasks


def predictions(
    predict: Predict, column: str, part: Part, earlier: Earlier, out: ShardWriter
) -> Iterator[pl.DataFrame]:
    """Yields the part's documents with `column`. It is predicted unless the same text had a value before."""
    known = []
    for before, results in earlier:
        with suppress(Damaged):
            values = results.read("doc_id", column)
            known += [batch.select("doc_id", _TEXT_HASH).join(values, "doc_id") for batch in before.batches()]
    carried = pl.concat(known).unique(["doc_id", "text_hash"]) if known else None
    for batch in part.batches("url"):
        if carried is None:
            new, batch = batch, batch.with_columns(predict(batch["text"]).alias(column))
        else:
            keys = ["doc_id", "text_hash"]
            batch = batch.with_columns(_TEXT_HASH).join(carried, keys, "left", maintain_order="left")
            if (new := batch.filter(pl.col(column).is_null())).height:
                batch = batch.update(new.select("doc_id", predict(new["text"]).alias(column)), on="doc_id")
        out.counts[PREDICTED] += new.height
        yield batch
