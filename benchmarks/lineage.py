"""How quickly a large home answers: look-ups, the explorer's pages and `elmod explain`.

    python -m benchmarks.lineage FOLDER [RECORDS]

One record in twenty is German. The folder is kept, so a second run builds nothing.
"""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.generated import url_of, write_crawl
from benchmarks.homes import build, new_home
from elmod_assets.lineage import history
from elmod_assets.lineage.explorer.app import create_app
from elmod_assets.store.stage import Catalog


def report(name: str, call: Callable[[int], object]) -> None:
    seconds = []
    for attempt in range(7):
        started = time.perf_counter()
        assert call(attempt)
        seconds.append(time.perf_counter() - started)
    print(
        f"{name:48} median {1000 * statistics.median(seconds):5.0f} ms, slowest {1000 * max(seconds):5.0f} ms"
    )


def main(folder: Path, records: int = 10_000_000) -> None:
    crawl = (
        folder / "crawl"
        if (folder / "crawl").exists()
        else write_crawl(folder / "crawl", records, 120, german_every=20)
    )
    catalog = build(new_home(folder, {}, crawl), "fwe_de_scores", "topic_labels", workers=None)
    home, urls = catalog.home, [url_of(n * records // 140 * 20) for n in range(7)]
    ids = [history.find(catalog, url)[0]["doc_id"] for url in urls]
    for name, wanted in (("URL", urls), ("id", ids)):
        report(
            f"look-up by {name}",
            lambda n, wanted=wanted: history.find(Catalog(home, catalog.recipe), wanted[n]),
        )
    client = create_app(home).test_client()
    pages = [
        "/",
        "/crawl/own",
        "/crawl/own/signals",
        "/crawl/own/domains",
        "/crawl/own/stage/language?reason=other_language",
    ]
    pages += [
        "/crawl/own/stage/exclude",
        f"/document/{ids[3]}",
        "/search?q=site77.example",
        "/search?q=kommt nirgends vor",
    ]
    for page in pages:
        report(page[:47], lambda _, page=page: client.get(page).status_code == 200)
    command = [Path(sys.executable).with_name("elmod"), "explain", "--home", home.path]
    report("elmod explain", lambda n: subprocess.run([*command, urls[n]], capture_output=True, check=True))


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
