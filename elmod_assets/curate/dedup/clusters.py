"""Connected components of documents that share keys, in a graph that no one task could hold.

Each task has the links of every nth document, and replaces them with links to the earliest document that it
can reach. That is repeated until nothing changes: the Hash-to-Min algorithm of Rastogi et al. (2013).
"""

from functools import partial

import numpy as np
import polars as pl

from elmod_assets.curate.dedup.exchange import Exchange, Partition

LINKS = pl.Schema({"doc": pl.Int64(), "other": pl.Int64()})  # `other` is the earlier one


def _to_earliest(links: pl.DataFrame) -> pl.DataFrame:
    """Returns a link from each document to the earliest of its component, but for that one itself."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    docs, nodes = np.unique(links.to_numpy(), return_inverse=True)
    graph = coo_array((np.ones(links.height, np.bool_), tuple(nodes.T)), shape=(len(docs), len(docs)))
    _, components = connected_components(graph, directed=False)
    _, earliest = np.unique(components, return_index=True)
    return pl.DataFrame({"doc": docs, "other": docs[earliest[components]]}).filter(
        pl.col("doc") != pl.col("other")
    )


def _contract(partition: Partition, first_own: int, tasks: int) -> pl.DataFrame:
    """Sends each new link to the tasks of both its ends.

    If any link has changed, one row goes to an extra partition, which tells the driver to go on.
    """
    links = partition.read().filter(pl.col("other") >= first_own).unique()
    contracted = _to_earliest(links)
    of_doc, of_other = pl.col("doc") % tasks, pl.col("other") % tasks
    changed = links.join(contracted, ["doc", "other"], "anti").head(1)
    return pl.concat(
        [
            contracted.with_columns(partition=of_doc),
            contracted.filter(of_doc != of_other).with_columns(partition=of_other),
            changed.with_columns(partition=pl.lit(tasks, pl.Int64)),
        ]
    )


def cluster(exchange: Exchange, links: list[Partition], first_own: int) -> list[Partition]:
    """Returns links from each document to the earliest of its cluster, in the partitions of both ends.

    A document's partition is the remainder of its number. Links to documents before `first_own` join no
    clusters, since what became of those documents is settled.
    """
    tasks = len(links)

    def one_round(links: list[Partition]) -> tuple[list[Partition], bool]:
        calls = [partial(_contract, own, first_own, tasks) for own in links if not own.is_empty]
        *contracted, changes = exchange.shuffle(calls, LINKS, tasks + 1)
        return contracted, not changes.is_empty

    # The first round proves nothing, since it sees a link at only one end. But a single task sees all.
    links, _ = one_round(links)
    has_changed = tasks > 1
    while has_changed:
        links, has_changed = one_round(links)
    return links
