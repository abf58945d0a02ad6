"""How busy rephrasing keeps a server with 64 slots that each take the same time.

PYTHONPATH=tests python -m benchmarks.llm [SECONDS_PER_REPLY]
"""

import sys
import tempfile
import threading
import time
from pathlib import Path

from llm_server import llm_server
from support import prose

from benchmarks.generated import write_crawl
from benchmarks.homes import build, new_home

SLOTS = 64


def main(latency: float = 0.5) -> None:
    slots, reply = threading.Semaphore(SLOTS), prose(0, 200)

    def answer(_: object) -> str:
        with slots:
            time.sleep(latency)
        return reply

    with llm_server(answer) as server, tempfile.TemporaryDirectory() as scratch:
        llm, rephrase = (
            {"base_url": server.url, "concurrency": SLOTS},
            {"token_budget": None, "min_score": 0, "below_score": 5},
        )
        crawl = write_crawl(Path(scratch, "crawl"), 4000, 200, per_file=100)
        build(new_home(scratch, {"llm": llm, "rephrase": rephrase}, crawl), "rephrased_corpus")
    starts, ends = zip(*server.answered, strict=True)
    print(f"{len(starts):,} replies, {len(starts) * latency / SLOTS / (max(ends) - min(starts)):.1%} busy")


if __name__ == "__main__":
    main(*map(float, sys.argv[1:2]))
