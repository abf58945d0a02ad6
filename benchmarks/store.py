"""What the shape of the input, and a moved threshold, cost.

python -m benchmarks.store files|huge|threshold FOLDER
"""

import json
import random
import resource
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from elmod_assets.quality.carrying import PREDICTED
from elmod_assets.quality.scores import SCORES
from elmod_assets.sample.pack import pages
from elmod_assets.store.home import Home
from elmod_assets.store.stage import Catalog

_WORDS = " ".join(page["text"] for page in pages() if "score" in page and len(page) == 4).split()


def _row(seed: int, lines: int) -> str:
    chance = random.Random(seed)
    text = "\n".join(" ".join(chance.choices(_WORDS, k=40)).rstrip(".,:") + "." for _ in range(lines))
    return json.dumps({"url": f"http://site.example/{seed}", "text": text}, ensure_ascii=False) + "\n"


def _write(path: Path, rows: Iterator[str]) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8") as file:
        file.writelines(rows)
    return path


def _elmod(home: Path, *arguments: object) -> dict[str, float]:
    """Workers are children of the command, so their CPU time counts."""
    command = [str(Path(sys.executable).with_name("elmod")), *map(str, arguments), "--home", str(home)]
    before, started = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.monotonic()
    subprocess.run(command, check=True, capture_output=True)
    cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    return {"cpu_seconds": round(cpu, 1), "seconds": round(time.monotonic() - started, 1)}


def files(folder: Path) -> None:
    _write(folder / "one" / "all.jsonl", (_row(n, 10) for n in range(600)))
    for n in range(600):
        _write(folder / "many" / f"{n}.jsonl", iter([_row(n, 10)]))
    for number, name in enumerate(["one", "one", "many"]):  # the first compiles the kernels
        cost = _elmod(
            home := folder / f"home-{number}",
            "run",
            folder / name,
            "--recipe",
            "demo",
            "--until",
            SCORES.name,
        )
        print(name, cost, sum(path.is_file() for path in (home / "store").rglob("*")), "stored files")


def huge(folder: Path) -> None:
    path = _write(folder / "huge.jsonl", (_row(n, 25) for n in range(300_000)))
    cost = _elmod(
        folder / "home", "run", path, "--recipe", "demo", "--until", "filtered_shards", "--workers", 2
    )
    print(
        f"{path.stat().st_size / 1e9:.2f} GB", cost, f"{cost['cpu_seconds'] / cost['seconds']:.2f} cores busy"
    )


def threshold(folder: Path) -> None:
    path, home = _write(folder / "a.jsonl", (_row(n, 4 if n else 2) for n in range(100_000))), folder / "home"
    for words in (100, 101, 60):
        _elmod(home, "use", "demo", "--set", f"filters.document.min_words={words}")
        cost = _elmod(home, "run", path, "--until", SCORES.name)
        found = Home.at(home)
        scores = Catalog(found, found.recipe()).need(SCORES, "a")
        new = [s for s in scores.shards() if s.receipt.stat().st_mtime > time.time() - cost["seconds"]]
        print(f"min_words={words}", cost, sum(s.counts[PREDICTED] for s in new), "documents scored")


if __name__ == "__main__":
    {"files": files, "huge": huge, "threshold": threshold}[sys.argv[1]](Path(sys.argv[2]))
