"""What a signal of one Polars expression costs beside the filter, and what masking metadata costs.

python -m benchmarks.signals [DOCUMENTS]
"""

import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import polars as pl

from benchmarks.generated import write_crawl
from benchmarks.homes import build, new_home
from elmod_assets.curate.filters import FILTERED
from elmod_assets.curate.own_signals.stage import OWN_SIGNALS
from elmod_assets.lineage.views import connect
from elmod_assets.store.build import Builder
from elmod_assets.store.stage import Catalog

RULE = 'def ads(documents):\n    return documents["text"].str.count_matches("(?i)jetzt kaufen|nur heute")\n'
WORDS = 400


def _cpu_seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def _with_fineweb_columns(folder: Path) -> None:
    number = pl.int_range(pl.len())
    for path in folder.iterdir():
        pl.read_parquet(path).with_columns(
            id=pl.format("<urn:uuid:{}>", pl.col("url").hash()),
            dump=pl.lit("CC-MAIN-2024-10"),
            file_path=pl.format("s3://commoncrawl/crawl-data/CC-MAIN-2024-10/warc/{}.warc.gz", number),
            language_score=1 - number / 1e6,
            minhash_cluster_size=number % 100,
        ).write_parquet(path)


def main(documents: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        (rules := Path(name, "rules.py")).write_text(RULE)
        _with_fineweb_columns(inputs := write_crawl(Path(name, "in"), documents, WORDS))
        catalog = build(new_home(name, {}, inputs), "extracted_shards", "url_blocklist", "profanity_list")
        shutil.rmtree(inputs)
        whole = _cpu_seconds(lambda: Builder(catalog, 1).make(FILTERED, "own"))
        print(f"the filter on {documents:,} documents of {WORDS} words: {whole:.2f} s")
        settings = [f"signals.ads={{call: '{rules}:ads', max: 2}}"]
        builder = Builder(Catalog(catalog.home, catalog.home.recipe(settings=settings)), 1)
        for step, stage in (("measuring the signal", OWN_SIGNALS), ("judging again with it", FILTERED)):
            seconds = _cpu_seconds(lambda stage=stage: builder.make(stage, "own"))
            print(f"{step}: {seconds:.2f} s, {seconds / whole:.1%}")
        database = connect(catalog)
        seconds = _cpu_seconds(lambda: database.rows("SELECT max(metadata), max(source_id) FROM documents"))
        print(f"masking all ids and metadata: {seconds:.2f} s")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100_000)
