"""ELMOD with one worker. It prints the median of three passes, after one that pays for the imports.

python -m benchmarks.peers.with_elmod corpus WARC_FOLDER SCRATCH
python -m benchmarks.peers.with_elmod minhash|filter JSONL_FOLDER SCRATCH
"""

import json
import sys
import time
from pathlib import Path

from benchmarks.homes import build, new_home
from benchmarks.measuring import cpu_seconds
from elmod_assets.curate.corpus import FINAL, corpus_parts

# What is built before the clock starts, and what while it runs.
STEPS = {
    "corpus": (["url_blocklist", "profanity_list"], "anonymized_shards"),
    "minhash": (["filtered_shards"], "deduplicated_shards"),
    "filter": (["url_blocklist", "profanity_list"], "deduplicated_shards"),
}
UNFILTERED = {"filters": {name: {"enabled": False} for name in ("line", "document", "profanity")}}


def curate(kind: str, folder: str, scratch: Path) -> dict:
    changes = UNFILTERED | {"dedup": {"min_passage_bytes": None}} if kind == "minhash" else {}
    catalog, kept = build(new_home(scratch, changes, folder), *STEPS[kind][0]), 0
    cpu, wall = cpu_seconds(), time.monotonic()
    build(catalog, STEPS[kind][1])
    stages = FINAL[:4] if kind == "corpus" else FINAL[:3]  # up to masking, or up to deduplication
    parts = [] if kind == "minhash" else corpus_parts(catalog, "own", stages)
    with (scratch / "corpus.jsonl").open("wb") as file:
        for part in parts:
            for batch in part.batches("url"):
                batch.write_ndjson(file)
                kept += batch.height
    return {"cpu": cpu_seconds() - cpu, "wall": time.monotonic() - wall, "kept": kept or None}


if __name__ == "__main__":
    kind, folder, scratch = sys.argv[1:]
    curate(kind, folder, Path(scratch, "first"))
    first = cpu_seconds()
    passes = sorted((curate(kind, folder, Path(scratch, f"{n}")) for n in range(3)), key=lambda p: p["cpu"])
    print(json.dumps(passes[1] | {"start_up": first - passes[1]["cpu"]}))
