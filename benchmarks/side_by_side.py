"""ELMOD and its peers on the same input and the same steps, one after the other. `make bench` runs this.

python -m benchmarks.side_by_side WARC_FOLDER --datatrove PYTHON [--dolma PYTHON]

The second input is made from the first: its pages in other languages five times, and German ones up to 5%.
"""

import argparse
import gzip
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
from fastwarc.warc import ArchiveIterator, WarcRecordType
from resiliparse.extract.html2text import extract_plain_text
from resiliparse.parse.encoding import bytes_to_str, detect_encoding

from benchmarks.homes import build, new_home
from elmod_assets.cli.terminal import show_table
from elmod_assets.lineage.views import connect
from elmod_assets.sample.pack import warc_record
from elmod_assets.store.processes import ONE_THREAD

PEERS = Path(__file__).parent / "peers"


def pages_in(folder: Path):
    for path in sorted(folder.rglob("*.warc.gz")):
        with path.open("rb") as file:
            for record in ArchiveIterator(file, WarcRecordType.response):
                yield record.headers["WARC-Target-URI"], record.reader.read()


def _record(url: str, body: bytes) -> bytes:
    """With the header by which Common Crawl spares its readers guessing the type."""
    head, _, rest = gzip.decompress(warc_record(url, body)).partition(b"\r\n")
    return gzip.compress(head + b"\r\nWARC-Identified-Payload-Type: text/html\r\n" + rest, 6)


def other_inputs(folder: Path, scratch: Path) -> tuple[Path, Path]:
    """WARC files with 5% German pages, and the German pages' text as JSONL."""
    rows = connect(build(new_home(scratch, {}, folder), "extracted_shards")).rows(
        "SELECT url, text FROM extracted"
    )
    (texts := scratch / "texts").mkdir()
    lines = (json.dumps(row | {"id": row["url"], "source": "web"}) + "\n" for row in rows)
    (texts / "all.jsonl").write_text("".join(lines), encoding="utf-8")
    german_urls = {row["url"] for row in rows}
    german, others = [], []
    for url, body in pages_in(folder):
        (german if url in german_urls else others).append(_record(url, body))
    others *= 5
    mixed = others + german[: len(others) // 19]
    random.Random(0).shuffle(mixed)
    (rare := scratch / "rare").mkdir()
    (rare / "all.warc.gz").write_bytes(b"".join(mixed))
    return rare, texts


def measure(command: list, kind: str, folder: Path) -> dict:
    """The peak is that of all its processes together."""
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile("w+") as log:
        before, peak = sum(os.times()[2:4]), 0
        options = {"stdout": subprocess.PIPE, "stderr": log, "env": os.environ | ONE_THREAD}
        with psutil.Popen([*command, kind, folder, scratch], **options) as process:
            while process.poll() is None:
                with suppress(psutil.Error):
                    peak = max(peak, sum(p.memory_info().rss for p in (process, *process.children(True))))
                time.sleep(0.2)
            if process.returncode:
                log.seek(0)
                sys.exit(log.read()[-3000:])
            result = json.loads(process.stdout.read().splitlines()[-1])
    return {"start_up": sum(os.times()[2:4]) - before - result["cpu"], "peak": peak} | result


def compare(title: str, folder: Path, count: int, runs: dict) -> None:
    results = {name: measure(*run, folder) for name, run in runs.items()}
    rows = [
        {
            "": name,
            "CPU ms each": 1000 * result["cpu"] / count,
            "times ELMOD's": result["cpu"] / results["ELMOD"]["cpu"],
            "wall s": result["wall"],
            "start-up CPU s": result["start_up"],
            "peak MB": result["peak"] >> 20,
            "kept": result["kept"],
        }
        for name, result in results.items()
    ]
    show_table(rows, f"{title}: {count:,}")


def in_libraries(folder: Path) -> tuple[int, float, float]:
    """The pages, the CPU time of reading them with FastWARC, and that of Resiliparse's parsing as well."""
    started = time.process_time()
    count, reading = sum(1 for _ in pages_in(folder)), time.process_time() - started
    for _, body in pages_in(folder):
        extract_plain_text(bytes_to_str(body, detect_encoding(body)), main_content=True)
    return count, reading, time.process_time() - started - reading


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--datatrove", help="The Python of its environment.")
    parser.add_argument("--dolma")
    options = parser.parse_args()
    ours = [sys.executable, "-m", "benchmarks.peers.with_elmod"]
    datatrove, dolma = (
        [options.datatrove, PEERS / "with_datatrove.py"],
        [options.dolma, PEERS / "with_dolma.py"],
    )

    def installed(runs: dict) -> dict:
        return {name: run for name, run in runs.items() if run[0][0] and Path(run[0][0]).exists()}

    with tempfile.TemporaryDirectory() as scratch:
        rare, texts = other_inputs(options.folder, Path(scratch))
        runs = {
            "ELMOD": (ours, "corpus"),
            "datatrove": (datatrove, "trafilatura"),
            "datatrove with Resiliparse": (datatrove, "resiliparse"),
        }
        for title, folder in (
            ("From WARC to corpus, pages", options.folder),
            ("With 5% German, pages", rare),
        ):
            count, reading, parsing = in_libraries(folder)
            compare(title, folder, count, installed(runs))
            print(
                f"FastWARC alone takes {1000 * reading / count:.2f} ms, and "
                f"{1000 * parsing / count:.2f} with Resiliparse on every page."
            )
        count = len((texts / "all.jsonl").read_bytes().splitlines())
        compare(
            "From text to MinHash clusters, documents",
            texts,
            count,
            installed({"ELMOD": (ours, "minhash"), "datatrove": (datatrove, "minhash")}),
        )
        compare(
            "Filter and deduplicate, documents",
            texts,
            count,
            installed({"ELMOD": (ours, "filter"), "dolma": (dolma, "filter")}),
        )


if __name__ == "__main__":
    main()
