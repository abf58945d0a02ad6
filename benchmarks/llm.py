"""The stages that use an LLM, against servers on loopback. Run it with PYTHONPATH=tests.

python -m benchmarks.llm busy [WORKERS]         how busy rephrasing keeps two servers of 32 slots
python -m benchmarks.llm judge [DOCUMENTS]      the driver's peak for 2,000 judged, at that size and ten times
python -m benchmarks.llm rephrase [DOCUMENTS]   likewise, with every document rephrased
python -m benchmarks.llm index [REPLIES]        the cost of a look-up among that many and ten times as many
"""

import json
import sys
import tempfile
import threading
import time
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from llm_server import llm_server
from support import prose

from benchmarks.generated import write_crawl
from benchmarks.homes import build, new_home
from benchmarks.measuring import cpu_seconds, in_own_process
from elmod_assets.llm.index import PackIndex
from elmod_assets.quality.labels import LABELS
from elmod_assets.synthetic.rephrase import REPHRASED_CORPUS

SLOTS, SECONDS_PER_REPLY = 64, 0.5
REPHRASE_ALL = {"token_budget": None, "min_score": 0, "below_score": 5}
SHORT = {"filters": {"document": {"enabled": False}}}


def busy(workers: int = 2) -> None:
    reply = prose(0, 200)

    def answer(slots: threading.Semaphore, _: object) -> str:
        with slots:
            time.sleep(SECONDS_PER_REPLY)
        return reply

    with (
        llm_server(partial(answer, threading.Semaphore(SLOTS // 2))) as first,
        llm_server(partial(answer, threading.Semaphore(SLOTS // 2))) as second,
        tempfile.TemporaryDirectory() as scratch,
    ):
        changes = {
            "llm": {"base_url": [first.url, second.url], "concurrency": SLOTS},
            "rephrase": REPHRASE_ALL,
        }
        crawl = write_crawl(Path(scratch, "crawl"), 4000, 200, per_file=100)
        build(new_home(scratch, changes, crawl), "rephrased_corpus", workers=workers)
    starts, ends = zip(*first.answered, *second.answered, strict=True)
    share = len(starts) * SECONDS_PER_REPLY / SLOTS / (max(ends) - min(starts))
    # Workers start at different times, since each has to import the libraries first.
    first_quarter, third_quarter = np.quantile(ends, [0.25, 0.75])
    steady = len(ends) / 2 * SECONDS_PER_REPLY / SLOTS / (third_quarter - first_quarter)
    print(f"{len(starts):,} replies, {share:.1%} busy in all and {steady:.1%} in the middle half")


def _as_driver(folder: str, asset: str) -> tuple[int, float]:
    """Returns the driver's own peak in MB, and the CPU seconds of it and its workers."""
    started = cpu_seconds()
    build(new_home(folder), asset, workers=2)
    peak = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) >> 10
    return peak, cpu_seconds() - started


def _driver_peak(asset: str, before: str, changes: dict, reply: str, documents: int) -> None:
    for count in (documents, 10 * documents):
        with llm_server(lambda _: reply) as server, tempfile.TemporaryDirectory() as folder:
            settings = SHORT | changes | {"llm": {"base_url": server.url}}
            build(new_home(folder, settings, write_crawl(Path(folder, "crawl"), count, 30)), before)
            (peak, seconds), _ = in_own_process(_as_driver, folder, asset)
        requests = len(server.requests)
        print(f"{count:9,} documents{requests:8,} requests{peak:5} MB{seconds:6.1f} CPU seconds", flush=True)


def judge(documents: int = 100_000) -> None:
    changes = {"quality": {"judged_documents": 2000, "labels": None}}
    _driver_peak(LABELS.name, "exclusions", changes, json.dumps({"score": 2}), documents)


def rephrase(documents: int = 5000) -> None:
    _driver_peak(REPHRASED_CORPUS.name, "fwe_de_scores", {"rephrase": REPHRASE_ALL}, prose(0, 60), documents)


def index(replies: int = 2_000_000) -> None:
    """A reply has two entries, for its key and its document. They are added in rounds of 32 tasks."""
    chance, round_entries = np.random.default_rng(0), 2 * 32 * 10_000
    for count in (replies, 10 * replies):
        with tempfile.TemporaryDirectory() as folder:
            packs, started = PackIndex(Path(folder)), time.process_time()
            for pack in range(2 * count // round_entries):
                hashes = pl.Series("hash", chance.integers(0, 2**64, round_entries, np.uint64))
                packs.add(hashes.to_frame().with_columns(pack=pl.lit(pack, pl.UInt64)))
            adding, started = time.process_time() - started, time.process_time()
            assert packs.find(hashes[:1000]).height == 1000
            finding, files = time.process_time() - started, len(list(Path(folder).iterdir()))
        print(f"{count:12,} replies{files:5} files{adding:6.1f} s to add all{finding:6.2f} s to find 1,000")


if __name__ == "__main__":
    commands = {"busy": busy, "judge": judge, "rephrase": rephrase, "index": index}
    commands[sys.argv[1] if sys.argv[1:] else "busy"](*map(int, sys.argv[2:]))
