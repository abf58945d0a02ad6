"""Documents by number. They are counted through all sources, so the lower number is the earlier document."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from elmod_assets.curate.dedup.exchange import Exchange, Partition, with_partition
from elmod_assets.store.mapping import runs_of
from elmod_assets.store.shard import Shard
from elmod_assets.text.words import Positions


@dataclass(frozen=True)
class NumberedShard:
    """A shard of signatures or of an index. Both have a row for each document."""

    shard: Shard
    first: int  # the number of the document in its first row

    def count(self, name: str) -> int:
        return int(self.shard.counts.get(name, 0))

    @property
    def end(self) -> int:
        return self.first + self.count("documents")

    def batches(self, *columns: str) -> Iterator[pl.DataFrame]:
        """Yields the columns, with each document's number as `doc`."""
        first = self.first
        for batch in self.shard.batches(*columns):
            yield batch.hstack([pl.Series("doc", np.arange(first, first + batch.height))])
            first += batch.height

    def take(self, docs: Positions, columns: list[str]) -> Iterator[pl.DataFrame]:
        """Like `batches`, but reads only the row groups that hold one of these sorted numbers."""
        with self.shard.parquet() as file:
            first = self.first
            for group in range(file.num_row_groups):
                end = first + file.metadata.row_group(group).num_rows
                if len(wanted := between(docs, first, end)):
                    rows = pl.DataFrame(file.read_row_group(group, columns, use_threads=False))
                    yield rows[wanted - first].with_columns(doc=wanted)
                first = end


Group = list[NumberedShard]  # neighbouring shards that one task reads


def between(docs: Positions, first: int, end: int) -> Positions:
    """Returns those of the sorted numbers that are at least `first` and less than `end`."""
    return docs[np.searchsorted(docs, first) : np.searchsorted(docs, end)]


def numbered(shards: Iterable[Shard], first: int) -> list[NumberedShard]:
    found = []
    for shard in shards:
        found.append(NumberedShard(shard, first))
        first = found[-1].end
    return found


def grouped(
    shards: list[NumberedShard], keys: Callable[[NumberedShard], int], exchange: Exchange
) -> list[Group]:
    """Splits the shards into groups whose keys fit one task. `keys` says how many a shard has at most."""
    return list(runs_of(shards, keys, exchange.rows_per_task(sum(map(keys, shards)))))


def firsts_of(groups: Sequence[Group]) -> Positions:
    return np.array([group[0].first for group in groups], np.int64)


def place_of(docs: pl.Series, firsts: Positions) -> Positions:
    """Returns for each document which shard or group holds it, given the first number of each."""
    return np.searchsorted(firsts, docs.to_numpy(), side="right") - 1


def by_shard(rows: pl.DataFrame, group: Group) -> pl.DataFrame:
    """Gives each row the partition of the group's shard that holds its `doc`."""
    firsts = np.array([shard.first for shard in group])
    return with_partition(rows, place_of(rows["doc"], firsts))


# A request for columns of a document, and the partition that the answer is to go to.
REQUESTS = pl.Schema({"doc": pl.Int64(), "reply_to": pl.Int64()})


@dataclass(frozen=True)
class Lookup:
    """Fetches columns of any documents, of this source or of earlier ones.

    The tasks take the groups in turn, so that their number does not grow with the earlier sources.
    """

    groups: list[Group]  # all shards, in order
    tasks: int

    @property
    def address(self) -> Callable[[pl.DataFrame], pl.DataFrame]:
        """A function that gives each request the partition of the task that can answer it."""
        return partial(_address, firsts_of(self.groups), self.tasks)

    def answer(self, exchange: Exchange, requests: list[Partition], schema: pl.Schema) -> list[Partition]:
        """Returns the columns of `schema` for the requested documents, partitioned by `reply_to`."""
        columns = [name for name in schema if name != "doc"]
        calls = [
            partial(_answer, self.groups[task :: self.tasks], partition, columns)
            for task, partition in enumerate(requests)
            if not partition.is_empty
        ]
        return exchange.shuffle(calls, schema, self.tasks)


def _address(firsts: Positions, tasks: int, requests: pl.DataFrame) -> pl.DataFrame:
    return with_partition(requests, place_of(requests["doc"], firsts) % tasks)


def _answer(groups: list[Group], partition: Partition, columns: list[str]) -> pl.DataFrame:
    requests = partition.read().unique()
    docs = requests["doc"].unique().sort().to_numpy()
    found = [
        rows
        for group in groups
        for shard in group
        if len(between(docs, shard.first, shard.end))
        for rows in shard.take(docs, columns)
    ]
    return requests.join(pl.concat(found), "doc").rename({"reply_to": "partition"})
