"""Time and peak memory of deduplication, from text to verdicts, on generated documents of 250 words.

python -m benchmarks.deduplication 100000 1000000
"""

import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from benchmarks.generated import write_crawl
from benchmarks.homes import build, new_home
from elmod_assets.curate.corpus import funnel_of
from elmod_assets.curate.dedup.stage import DEDUPLICATED


def prepare(scratch: str, documents: int) -> None:
    build(
        new_home(scratch, {}, write_crawl(Path(scratch, "crawl"), documents, 250)),
        "filtered_shards",
        workers=None,
    )


def measure(scratch: str) -> str:
    with tempfile.TemporaryDirectory() as warm_up:
        build(new_home(warm_up), "deduplicated_shards")
    started = time.monotonic()
    catalog = build(new_home(scratch), "deduplicated_shards")
    seconds, step = time.monotonic() - started, funnel_of(catalog, "own")[-1]
    # ru_maxrss would count the parent's memory too.
    status = Path("/proc/self/status").read_text()
    peak = (
        int(status.split("VmHWM:")[1].split()[0])
        if "VmHWM" in status
        else resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    )
    passages = catalog.need(DEDUPLICATED, "own").count("cut:repeated_passage")
    return (
        f"{step.documents_in:,} documents: {seconds:.1f} s, {peak >> 10:,} MB at the peak; "
        f"{step.dropped}, {passages:,} passages"
    )


if __name__ == "__main__":
    for size in map(int, sys.argv[1:]):
        with tempfile.TemporaryDirectory() as folder:
            prepare(folder, size)
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                print(process.submit(measure, folder).result(), flush=True)
