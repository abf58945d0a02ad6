"""Deduplication: its cost as crawls add up, the driver's memory, and its results against another version.

python -m benchmarks.dedup crawls [DOCUMENTS]       twenty crawls of that size, one after the other
python -m benchmarks.dedup driver [DOCUMENTS]       the driver's peak at that size and at ten times it
python -m benchmarks.dedup compare FOLDER [MIRROR]  the verdicts of this code and of the checkout in FOLDER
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
from elmod_assets.curate.dedup.signatures import SIGNATURES
from elmod_assets.curate.dedup.stage import DEDUPLICATED
from elmod_assets.sample.pack import pages
from elmod_assets.store.build import Builder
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


def _with_crawls(folder: str, count: int, documents: int, words: int) -> Catalog:
    """Returns a home with that many generated crawls, filtered."""
    catalog = new_home(folder, {"filters": {"document": {"junk_model": None}}})
    for number in range(count):
        name = f"c{number + 1}"
        add_crawl(catalog, name, write_crawl(Path(folder, name), number, documents, words))
    return build(catalog, "filtered_shards")


def _again(catalog: Catalog, number: int) -> tuple[float, float]:
    """Builds a crawl's signatures, the index of the crawl before, and its verdicts anew.

    Returns the CPU seconds of it all, and those of the tasks alone, which grow with the documents.
    """
    crawl = f"c{number}"
    units = [(SIGNATURES, crawl), (STAGES["dedup_index"], f"c{number - 1}"), (DEDUPLICATED, crawl)]
    for stage, source in units:
        shutil.rmtree(catalog.home.folder(stage.name, source))
    catalog.reload()
    started = time.process_time()
    Builder(catalog, 1).make(DEDUPLICATED, crawl)
    return time.process_time() - started, sum(catalog.need(*unit).counts["cpu_seconds"] for unit in units)


def crawls(documents: str = "25000") -> None:
    """The index is named by a string, since `compare` runs this file with code that has none."""
    size, numbers = int(documents), [2, 11, 20]
    with tempfile.TemporaryDirectory() as folder:
        catalog = build(_with_crawls(folder, 20, size, 250), "deduplicated_shards")
        # In turns, so that a busy moment of the machine does not fall on one of them alone.
        total, tasks = np.median([[_again(catalog, n) for n in numbers] for _ in range(7)], axis=0).T
        index = catalog.need(STAGES["dedup_index"], "c19")
    for number, seconds, in_tasks in zip(numbers, total, tasks, strict=True):
        print(
            f"Crawl {number:2}: {seconds:.2f} CPU s, {in_tasks:.2f} in tasks, {seconds / total[0]:.2f} times"
        )
    keys = index.count("keys.copies") + index.count("keys.passages")
    print(
        f"An index has {keys / size:.0f} keys and {index.count('stored_bytes') / size:.0f} bytes a document."
    )
    per_earlier, per_new = np.polyfit(np.array(numbers) - 1, tasks / size, 1)
    print(f"A million new documents cost {1e6 * per_new:.0f} s, a million earlier {1e6 * per_earlier:.2f} s.")
    for number in (2, 120):
        hours = (per_new + (number - 1) * per_earlier) * REAL_CRAWL / 3600
        print(f"Projected for crawl {number}, at {REAL_CRAWL:,} documents each: {hours:.1f} CPU hours")


def _driver(folder: str) -> tuple[int, float]:
    started = cpu_seconds()
    build(new_home(folder), "deduplicated_shards", workers=2)
    peak = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) >> 10
    return peak, cpu_seconds() - started


def driver(documents: str = "100000") -> None:
    """They are in two crawls, so that the index is built and probed too."""
    for count in (int(documents), 10 * int(documents)):
        with tempfile.TemporaryDirectory() as folder:
            _with_crawls(folder, 2, count // 2, 60)
            (peak, seconds), largest = in_own_process(_driver, folder)
            print(f"{count:,}: driver {peak:,} MB, largest process {largest:,} MB, {seconds:.1f} CPU s")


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
    results = []
    for code, memory_mb, workers in ((checkout, 2048, 1), (".", 2048, 1), (".", 16, 2)):
        with tempfile.TemporaryDirectory() as copy:
            shutil.copytree(catalog.home.path, Path(copy, "home"))
            command = [sys.executable, __file__, "verdicts", copy, str(memory_mb), str(workers)]
            environment = os.environ | {"PYTHONPATH": str(Path(code).resolve())}
            results.append(subprocess.check_output(command, env=environment, text=True))
        outcome = "the same" if results[-1] == results[0] else "DIFFERENT"
        print(f"{memory_mb} MB, {workers} workers: {outcome}" if results[1:] else results[0], flush=True)


def compare(checkout: str, mirror: str | None = None) -> None:
    with tempfile.TemporaryDirectory() as folder:
        _compare_on(_with_crawls(folder, 3, 30_000, 250), checkout)
        if mirror:
            data = Path(mirror).resolve()
            urls = {"index_url": f"{data}/collinfo.json", "data_url": str(data), "max_files": None}
            catalog = new_home(Path(folder, "real"), {"crawl": urls})
            with changing_registry(catalog.home) as registry:
                registry.crawls |= {path.name: CrawlEntry() for path in sorted(data.glob("crawl-data/*"))}
            _compare_on(build(catalog, "filtered_shards"), checkout)


if __name__ == "__main__":
    {"crawls": crawls, "driver": driver, "compare": compare, "verdicts": verdicts}[sys.argv[1]](*sys.argv[2:])
