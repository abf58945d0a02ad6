"""How time and memory grow with the input, on generated documents.

python -m benchmarks.scaling size [DOCUMENTS...]    each stage at each size, with two workers
python -m benchmarks.scaling file FOLDER            the folder's WARC files, repeated in one file of 1 GB
"""

import itertools
import os
import sys
import tempfile
from pathlib import Path

from benchmarks.generated import write_crawl
from benchmarks.homes import build, new_home
from benchmarks.measuring import cpu_seconds, in_own_process, peak_of
from elmod_assets.crawl.extract import EXTRACTED
from elmod_assets.graph import NODES, upstream

SETTINGS = {
    "rephrase": {"token_budget": 0},
    "mix": {"min_score": 0, "optional": ["english", "code", "rephrased"]},
}
WORDS = 60  # of a document
ASSETS = [name for name in NODES if name in upstream("data_card")]


def _stage(folder: str, asset: str) -> tuple[float, int]:
    """Returns the CPU seconds with those of the two workers, and this process's own peak in MB."""
    with tempfile.TemporaryDirectory() as warm_up:
        build(new_home(warm_up, SETTINGS), asset)
    started = cpu_seconds()
    build(new_home(folder), asset, workers=2)
    return cpu_seconds() - started, peak_of(os.getpid())


def size(*given: str) -> None:
    counts = [int(count) for count in given] or [100_000, 1_000_000]
    shown = [name for name in ASSETS if NODES[name].per_crawl or "token" in name or name == "data_card"]
    for count in counts:
        with tempfile.TemporaryDirectory() as folder:
            new_home(folder, SETTINGS, write_crawl(Path(folder, "crawl"), count, WORDS))
            print(f"{count:,} documents: CPU time, the driver's peak, and the largest process's")
            for asset in shown[1:]:
                (seconds, driver), largest = in_own_process(_stage, folder, asset)
                print(f"{asset:24}{seconds:8.1f} s{driver:7,} MB{largest:7,} MB", flush=True)


def _curate(folder: str) -> int:
    return build(new_home(folder), "exclusions").need(EXTRACTED, "own").count("records")


def file(source: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        with (path := Path(folder, "large.warc.gz")).open("wb") as large:
            for part in itertools.cycle(sorted(Path(source).rglob("*.warc.gz"))):
                if large.write(part.read_bytes()) and large.tell() > 1e9:
                    break
        new_home(folder, SETTINGS, path)
        pages, peak = in_own_process(_curate, folder)
        print(f"{pages:,} pages, and {peak:,} MB in the largest process")


if __name__ == "__main__":
    {"size": size, "file": file}[sys.argv[1]](*sys.argv[2:])
