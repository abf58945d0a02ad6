"""CPU time per page from WARC to a filtered, deduplicated and masked corpus, in one process.

    python -m benchmarks.curation FOLDER_OF_WARC_FILES

The first round pays for imports and compiling, and is reported apart. The figure is the median of three more.
"""

import statistics
import sys
import tempfile
import time

from benchmarks.homes import build, new_home
from elmod_assets.crawl.extract import EXTRACTED
from elmod_assets.curate.corpus import funnel_of

ASSETS = ("extracted_shards", "filtered_shards", "deduplicated_shards", "anonymized_shards")


def one_round(folder: str) -> tuple[dict[str, float], int, int]:
    seconds = {}
    with tempfile.TemporaryDirectory() as scratch:
        catalog = build(new_home(scratch, {}, folder), "url_blocklist", "profanity_list")
        for asset in ASSETS:
            started = time.process_time()
            build(catalog, asset)
            seconds[asset] = time.process_time() - started
        return (
            seconds,
            catalog.need(EXTRACTED, "own").count("records"),
            funnel_of(catalog, "own")[-1].documents_out,
        )


def main(folder: str) -> None:
    first, pages, kept = one_round(folder)
    rounds = [one_round(folder)[0] for _ in range(3)]
    for asset in ASSETS:
        print(f"{asset:22}{1000 * statistics.median(r[asset] for r in rounds) / pages:6.2f} ms a page")
    total = statistics.median(sum(r.values()) for r in rounds)
    print(f"{'all':22}{1000 * total / pages:6.2f} ms a page, for {pages:,} pages of which {kept:,} are kept")
    print(f"start-up: {sum(first.values()) - total:.1f} s")


if __name__ == "__main__":
    main(sys.argv[1])
