"""How quickly a large home answers: look-ups, the explorer's pages and `elmod explain`.

    python -m benchmarks.lineage FOLDER [RECORDS]

One record in twenty is German. The folder is kept, so a second run builds nothing.
"""

import shutil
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
    seconds, cpu = [], time.process_time()
    for attempt in range(7):
        started = time.perf_counter()
        assert call(attempt)
        seconds.append(time.perf_counter() - started)
    cpu = (time.process_time() - cpu) / len(seconds)
    median, slowest, cpu = (1000 * value for value in (statistics.median(seconds), max(seconds), cpu))
    print(f"{name:64} median {median:5.0f} ms, slowest {slowest:5.0f} ms, CPU {cpu:5.0f} ms", flush=True)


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
    client = create_app(home, index_seconds=None).test_client()
    shutil.rmtree(index := home.path / "copies" / "explorer", ignore_errors=True)
    started, cpu = time.perf_counter(), time.process_time()
    client.get("/corpus")
    size = sum(path.stat().st_size for path in index.iterdir())
    seconds, cpu = time.perf_counter() - started, time.process_time() - cpu
    print(f"the browser's index: {seconds:.0f} s, CPU {cpu:.0f} s, {size / 1e6:.0f} MB")
    pages = [
        "/",
        "/corpus",
        "/corpus?sort=random&seed=5",
        "/corpus?sort=fwe_de&page=400",
        "/corpus?from.fwe_de=1&from.words=100&below.junk=0.2&sort=stop_word_share",
        "/corpus?reason=near_duplicate&crawl=own",
        "/corpus?show=dropped",
        "/corpus?show=all&sort=random&seed=5",
        "/corpus?show=all&sort=words",
        "/corpus?show=all&domain=site80.example",
        "/corpus?setting=filters.document.max_junk&to=0.1&change=lost",
        "/corpus?setting=filters.document.max_junk&to=0.1&change=gained",
        "/effect?setting=filters.document.max_junk&to=0.1",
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
        report(page[:63], lambda _, page=page: client.get(page).status_code == 200)
    command = [Path(sys.executable).with_name("elmod"), "explain", "--home", home.path]
    report("elmod explain", lambda n: subprocess.run([*command, urls[n]], capture_output=True, check=True))


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
