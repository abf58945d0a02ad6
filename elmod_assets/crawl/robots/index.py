"""Finding a host's newest robots.txt, and whether it bars a crawler from a URL."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
import polars as pl
import xxhash

from elmod_assets.crawl.robots.records import host_in
from elmod_assets.store.files import local
from elmod_assets.store.manifest import Manifest

if TYPE_CHECKING:
    from protego import Protego

HOSTS, RULES = "hosts", "rules"


def _hashes(texts: Iterable[str]) -> np.ndarray:
    return np.fromiter((xxhash.xxh3_64_intdigest(text.encode()) for text in texts), np.uint64)


def write_index(batches: Iterable[pl.DataFrame], folder: Path) -> tuple[dict[str, Path], int]:
    """Writes the index of each host's newest record. Returns its files and the number of hosts.

    Of two records of one time, the later in order counts.
    """
    files = {HOSTS: folder / "hosts.npy", RULES: folder / "rules.txt"}
    parts = [np.empty((4, 0), np.uint64)]
    with files[RULES].open("wb") as stream:
        stream.write(b"\n")  # an empty file cannot be mapped
        for batch in batches:
            places = {}
            for rules in batch["rules"].unique(maintain_order=True):
                start = stream.tell()
                places[rules] = start, stream.write(rules.encode())
            starts, sizes = np.array([places[rules] for rules in batch["rules"]], np.uint64).reshape(-1, 2).T
            times = batch["time"].to_numpy().astype(np.uint64)
            parts.append(np.array([_hashes(batch["host"]), times, starts, sizes]))
    table = np.concatenate(parts, axis=1)
    keys, times, _, _ = table
    newest_first = np.lexsort((times, keys))[::-1]
    _, firsts = np.unique(keys[newest_first], return_index=True)
    np.save(files[HOSTS], np.ascontiguousarray(table[:, newest_first[firsts]]))
    return files, len(firsts)


@dataclass(frozen=True)
class RobotsIndex:
    """The files of an index. All workers map the same ones."""

    hosts: Path  # four rows: sorted hashes, times, and the start and size of each host's rules
    rules: Path

    @classmethod
    def of(cls, manifest: Manifest) -> Self:
        return cls(manifest.stored(HOSTS), manifest.stored(RULES))


def _newest_rules(indexes: Sequence[RobotsIndex], hosts: Sequence[str]) -> dict[str, str]:
    """Returns the rules of each host that has a record, from the index that has its newest."""
    wanted, newest = _hashes(hosts), np.zeros(len(hosts), np.uint64)
    found: dict[str, str] = {}
    for index in indexes:
        keys, times, starts, sizes = np.load(local(index.hosts), mmap_mode="r")
        rules = np.memmap(local(index.rules), mode="r").data
        closest = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
        for hit in np.flatnonzero((keys[closest] == wanted) & (times[closest] >= newest)).tolist():
            at = closest[hit]
            newest[hit] = times[at]
            found[hosts[hit]] = str(rules[starts[at] : starts[at] + sizes[at]], "utf-8")
    return found


@lru_cache(4096)
def _parsed(rules: str) -> Protego:
    from protego import Protego

    return Protego.parse(rules)


def _www_twin(host: str) -> str:
    return host.removeprefix("www.") if host.startswith("www.") else f"www.{host}"


def barred_agents(
    indexes: Sequence[RobotsIndex], agents: Sequence[str], urls: Sequence[str | None]
) -> list[str | None]:
    """Returns for each URL the first agent that may not fetch it. Each index must have a host.

    A host without a record takes that of its twin with or without `www.`, to which it mostly redirects.
    """
    hosts = [host_in(url) if url else None for url in urls]
    named = set(filter(None, hosts))
    rules = _newest_rules(indexes, sorted(named | set(map(_www_twin, named))))

    def barred(url: str | None, host: str | None) -> str | None:
        if not url or not host:
            return None
        host_rules = rules.get(host, rules.get(_www_twin(host)))
        if not host_rules:
            return None
        address = url.strip() if "://" in url else f"//{url.strip()}"
        return next((agent for agent in agents if not _parsed(host_rules).can_fetch(address, agent)), None)

    return list(map(barred, urls, hosts, strict=True))
