"""Deduplication: its cost as crawls add up, the driver's memory, and its results against another version.

python -m benchmarks.dedup crawls [DOCUMENTS]     twenty crawls of that size, one after the other
python -m benchmarks.dedup driver [DOCUMENTS]     the driver's peak for that many short documents, and ten times
python -m benchmarks.dedup compare CHECKOUT [MIRROR]    the same crawls with this code and with that
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
import xxhash

from benchmarks.generated import url_of
from benchmarks.homes import add_crawl, build, new_home
from benchmarks.measuring import cpu_seconds, in_own_process
from elmod_assets.curate.dedup.stage import DEDUPLICATED
from elmod_assets.sample.pack import pages
from elmod_assets.store.registry import CrawlEntry, changing_registry
from elmod_assets.store.stage import STAGES, Catalog

PER_FILE = 5000
REAL_CRAWL = 100_000_000  # documents


def _drawn(crawl: int, file: int, words: int) -> np.ndarray:
    return np.random.default_rng([crawl, file]).integers(0, 1 << 30, (PER_FILE, words))


def write_crawl(folder: Path, crawl: int, documents: int, words: int) -> Path:
    """One document in ten is a copy, one a near copy, and one shares a passage.

    Their originals are spread evenly over all crawls so far, so no part of an index can go unread.
    """
    vocabulary = pl.Series(
        " ".join(page["text"] for page in pages() if "score" in page and len(page) == 4).split()
    )
    folder.mkdir(parents=True)
    files, rows = documents // PER_FILE, np.arange(PER_FILE)
    for file in range(files):
        drawn, chance = _drawn(crawl, file, words), np.random.default_rng([crawl, file, 1])
        originals, origins = np.empty_like(drawn), chance.integers(0, crawl + 1, PER_FILE)
        for origin in range(crawl + 1):
            picked = 10 * chance.integers(0, PER_FILE // 10, np.count_nonzero(origins == origin))
            originals[origins == origin] = _drawn(origin, int(chance.integers(files)), words)[picked]
        for kind, shared in ((1, slice(None)), (2, slice(1, None)), (3, slice(words // 2))):
            drawn[kind::10, shared] = originals[kind::10, shared]
        texts = vocabulary[drawn.ravel() % len(vocabulary)].reshape(drawn.shape).arr.join(" ")
        urls = [url_of(number) for number in (file * PER_FILE + rows).tolist()]
        pl.DataFrame({"url": urls, "text": texts}).write_parquet(folder / f"{file:06}.parquet")
    return folder


def _deduplicate(catalog: Catalog) -> float:
    """Returns the CPU seconds of the signatures, the index of the crawl before, and the choice."""
    build(catalog, "filtered_shards")
    started = time.process_time()
    build(catalog, "deduplicated_shards")
    return time.process_time() - started


def crawls(documents: str = "50000") -> None:
    size, totals, choices = int(documents), [], []
    with tempfile.TemporaryDirectory() as folder:
        for catalog, count, each in (
            (new_home(Path(folder, "warm")), 2, PER_FILE),
            (new_home(folder), 20, size),
        ):
            totals, choices = [], []
            for number in range(count):
                inputs = write_crawl(catalog.home.path.with_name(name := f"c{number + 1}"), number, each, 250)
                add_crawl(catalog, name, inputs)
                totals.append(_deduplicate(catalog))
                choices.append(catalog.need(DEDUPLICATED, name).counts["cpu_seconds"])
                if count == 20:
                    print(
                        f"{name:4}{totals[-1]:6.2f} CPU s, of which {choices[-1]:.2f} to choose", flush=True
                    )
        index = catalog.need(STAGES["dedup_index"], "c19")
    keys = (index.count("keys.copies") + index.count("keys.passages")) / size
    print(f"An index has {keys:.0f} keys and {index.count('stored_bytes') / size:.0f} bytes a document.")
    slope, start = np.polyfit(np.arange(1, 20), totals[1:], 1)
    print(f"The 20th costs {totals[19] / totals[1]:.2f} times the 2nd; on a line through all,", end=" ")
    print(f"{(start + 19 * slope) / (start + slope):.2f}.")
    print(
        f"{1e6 * start / size:.1f} s for a million new documents, {1e6 * slope / size:.2f} s for a million earlier."
    )
    second, last = ((start + earlier * slope) / size * REAL_CRAWL / 3600 for earlier in (1, 119))
    print(f"At {REAL_CRAWL:,} a crawl: {second:.1f} CPU hours for the 2nd, and {last:.1f} for the 120th.")


def _driver(folder: str) -> tuple[int, float]:
    started = cpu_seconds()
    build(new_home(folder), "deduplicated_shards", workers=2)
    peak = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) >> 10
    return peak, cpu_seconds() - started


def driver(documents: str = "100000") -> None:
    """Two crawls, so that the index is built and probed too."""
    for count in (int(documents), 10 * int(documents)):
        with tempfile.TemporaryDirectory() as folder:
            catalog = new_home(folder)
            for number in range(2):
                add_crawl(catalog, f"c{number}", write_crawl(Path(folder, f"c{number}"), number, count, 60))
            build(catalog, "filtered_shards")
            (peak, seconds), largest = in_own_process(_driver, folder)
            print(f"2 x {count:,}: driver {peak:,} MB, largest process {largest:,} MB, {seconds:.1f} CPU s")


def verdicts(folder: str, memory_mb: str, workers: str) -> None:
    """Deduplicates the folder's home, and prints for each crawl its counts and a hash of every column."""
    home = new_home(folder).home
    catalog = Catalog(home, home.recipe(settings=[f"dedup.memory_mb={memory_mb}"]))
    build(catalog, "deduplicated_shards", workers=int(workers))
    for crawl in catalog.crawls:
        manifest = catalog.need(DEDUPLICATED, crawl)
        rows = pl.concat(shard.read() for shard in manifest.shards())
        counts = {
            name: n for name, n in sorted(manifest.counts.items()) if name.startswith(("dropped", "cut"))
        }
        print(
            crawl,
            rows.height,
            manifest.fingerprint,
            xxhash.xxh3_64_hexdigest(rows.write_ndjson().encode()),
            counts,
        )


def _compare_on(catalog: Catalog, checkout: str) -> None:
    build(catalog, "filtered_shards")
    results = []
    for code, memory_mb, workers in ((checkout, 2048, 1), (".", 2048, 1), (".", 16, 2), (".", 64, 1)):
        with tempfile.TemporaryDirectory() as copy:
            shutil.copytree(catalog.home.path, Path(copy, "home"))
            command = [sys.executable, __file__, "verdicts", copy, str(memory_mb), str(workers)]
            environment = os.environ | {"PYTHONPATH": str(Path(code).resolve())}
            results.append(subprocess.check_output(command, env=environment, text=True))
        outcome = "the same" if results[-1] == results[0] else "DIFFERENT"
        print(f"{memory_mb} MB, {workers} workers: {outcome}" if results[1:] else results[0], flush=True)


def compare(checkout: str, mirror: str | None = None) -> None:
    with tempfile.TemporaryDirectory() as folder:
        catalog = new_home(folder)
        for number in range(3):
            add_crawl(catalog, f"c{number}", write_crawl(Path(folder, f"c{number}"), number, 40_000, 250))
        _compare_on(catalog, checkout)
        if mirror:
            data = Path(mirror).resolve()
            urls = {"index_url": f"{data}/collinfo.json", "data_url": str(data), "max_files": None}
            catalog = new_home(Path(folder, "real"), {"crawl": urls})
            with changing_registry(catalog.home) as registry:
                registry.crawls |= {path.name: CrawlEntry() for path in sorted(data.glob("crawl-data/*"))}
            catalog.reload()
            _compare_on(catalog, checkout)


if __name__ == "__main__":
    {"crawls": crawls, "driver": driver, "compare": compare, "verdicts": verdicts}[sys.argv[1]](*sys.argv[2:])
