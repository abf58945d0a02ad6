"""dolma's Gopher filter and exact deduplication, by its three commands. Start-up is a pass over one document.

python with_dolma.py filter JSONL_FOLDER SCRATCH
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path


def curate(lines: list[str], scratch: Path) -> tuple[float, float]:
    (scratch / "documents").mkdir(parents=True)
    (scratch / "tokenizers" / "punkt" / "PY3").mkdir(
        parents=True
    )  # or it would download what it does not use here
    (scratch / "documents" / "all.jsonl").write_text("".join(lines), encoding="utf-8")
    documents = [f"{scratch}/documents/*.jsonl"]
    bloom = {
        "file": f"{scratch}/bloom",
        "read_only": False,
        "estimated_doc_count": 100_000,
        "desired_false_positive_rate": 1e-6,
    }
    exact = {"name": "copies", "documents": {"attribute_name": "copy", "key": "$.text"}}
    excluded = [
        "$@.attributes[?(@.copy && @.copy[0] && @.copy[0][2] >= 1.0)]",
        "$.attributes[?(@.gopher__gopher_v1__word_count && @.gopher__gopher_v1__word_count[0][2] < 50)]",
    ]
    stream = {"name": "corpus", "documents": documents, "attributes": ["gopher", "copies"]}
    stream |= {
        "output": {"path": f"{scratch}/corpus", "max_size_in_bytes": 1 << 30},
        "filter": {"exclude": excluded},
    }
    commands = {
        "tag": {"documents": documents, "taggers": ["gopher_v1"], "experiment": "gopher"},
        "dedupe": {"documents": documents, "dedupe": exact, "bloom_filter": bloom},
        "mix": {"streams": [stream]},
    }
    cpu, wall = sum(os.times()[:4]), time.monotonic()
    for name, settings in commands.items():
        (config := scratch / f"{name}.json").write_text(json.dumps(settings | {"processes": 1}))
        command = [Path(sys.executable).with_name("dolma"), "-c", config, name]
        subprocess.run(command, check=True, stdout=sys.stderr, env=os.environ | {"NLTK_DATA": str(scratch)})
    return sum(os.times()[:4]) - cpu, time.monotonic() - wall


if __name__ == "__main__":
    _, folder, scratch = sys.argv[1:]
    lines = [line for path in sorted(Path(folder).iterdir()) for line in path.open(encoding="utf-8")]
    first, second = curate(lines[:1], Path(scratch, "first")), curate(lines, Path(scratch, "second"))
    print(json.dumps({"cpu": second[0] - first[0], "wall": second[1] - first[1], "kept": None}))
