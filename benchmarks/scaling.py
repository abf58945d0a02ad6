"""How time and memory grow with the input, on generated documents of 250 words.

python -m benchmarks.scaling size [DOCUMENTS]      each stage at that size and at ten times it
python -m benchmarks.scaling crawls [DOCUMENTS]    twenty crawls of that size, one after the other
python -m benchmarks.scaling file FOLDER           the folder's WARC files, repeated in one file of 1 GB
"""

import itertools
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.generated import write_crawl
from benchmarks.homes import add_crawl, build, new_home
from benchmarks.measuring import in_own_process
from elmod_assets.crawl.extract import EXTRACTED
from elmod_assets.curate.dedup.stage import DEDUPLICATED
from elmod_assets.graph import NODES, upstream

SETTINGS = {
    "rephrase": {"token_budget": 0},
    "mix": {"min_score": 0, "optional": ["english", "code", "rephrased"]},
}
ASSETS = [name for name in NODES if name in upstream("data_card")]


def _stage(folder: str, asset: str) -> float:
    with tempfile.TemporaryDirectory() as warm_up:
        build(new_home(warm_up, SETTINGS), asset)
    started = time.monotonic()
    build(new_home(folder), asset)
    return time.monotonic() - started


def size(documents: str = "50000") -> None:
    shown = [name for name in ASSETS if NODES[name].per_crawl or "token" in name or name == "data_card"]
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
        for folder, count in ((small, int(documents)), (large, 10 * int(documents))):
            new_home(folder, SETTINGS, write_crawl(Path(folder, "crawl"), count, 250))
        for asset in shown[1:]:
            (first, _), (second, peak) = (in_own_process(_stage, folder, asset) for folder in (small, large))
            print(
                f"{asset:24}{first:7.2f} s{second:7.2f} s{second / first:6.1f} times{peak:7,} MB", flush=True
            )


def crawls(documents: str = "25000") -> None:
    with tempfile.TemporaryDirectory() as folder:
        catalog = new_home(folder, SETTINGS)
        for number in range(1, 21):
            add_crawl(
                catalog,
                name := f"c{number}",
                write_crawl(Path(folder, name), int(documents), 250, seed=number),
            )
            started = time.monotonic()
            build(catalog, "exclusions", "fwe_de_scores", "topic_labels")
            seconds, choosing = time.monotonic() - started, catalog.need(DEDUPLICATED, name).seconds
            earlier = sum(catalog.need(DEDUPLICATED, c).count("in:deduplicate") for c in catalog.crawls[:-1])
            print(
                f"{name:4}{seconds - choosing:6.2f} s and {choosing:.2f} s to deduplicate against {earlier:,}"
            )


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
    {"size": size, "crawls": crawls, "file": file}[sys.argv[1]](*sys.argv[2:])
