"""Single stages against the libraries they rest on, two workers against one, and what a page costs to store.

python -m benchmarks.stages WARC_FOLDER
"""

import shutil
import sys
import tempfile
import time
import timeit
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.homes import build, new_home
from benchmarks.measuring import cpu_seconds
from elmod_assets.crawl.extract import EXTRACTED
from elmod_assets.curate.corpus import FINAL, corpus_parts
from elmod_assets.curate.masking.stage import masker_of
from elmod_assets.store.build import Builder
from elmod_assets.store.files import remove, size_of
from elmod_assets.store.shard import PARQUET
from elmod_assets.store.stage import Catalog
from elmod_assets.tokens import bpe
from elmod_assets.tokens.sources import CRAWLED
from elmod_assets.tokens.tokenize import TOKENIZED
from elmod_assets.tokens.tokenizer import TOKENIZER

SETTINGS = {"rephrase": {"token_budget": 0}, "mix": {"min_score": 0}, "tokenizer": {"vocab_size": 16_000}}
COPIES = 40  # of the input, for two workers


def cpu_time(work) -> float:
    """Returns the best of three."""
    return min(timeit.repeat(work, timer=time.process_time, repeat=3, number=1))


def masking(catalog: Catalog, texts: pl.Series) -> None:
    import tldextract
    from presidio_analyzer import predefined_recognizers as stock

    tldextract.extract = tldextract.TLDExtract(suffix_list_urls=())
    kinds = (
        stock.EmailRecognizer,
        stock.PhoneRecognizer,
        stock.IbanRecognizer,
        stock.CreditCardRecognizer,
        stock.IpRecognizer,
    )
    recognizers, masker = [kind() for kind in kinds], masker_of(catalog)
    theirs = cpu_time(
        lambda: [r.analyze(text, r.supported_entities, None) for text in texts for r in recognizers]
    )
    ours = cpu_time(lambda: masker.masked(texts))
    print(
        f"Masking: {1000 * ours / len(texts):.2f} ms a document; Presidio takes {theirs / ours:.0f} "
        "times that"
    )


def tokenizing(catalog: Catalog) -> None:
    texts = [
        text
        for part in corpus_parts(catalog, "own", FINAL)
        for batch in part.batches()
        for text in batch["text"]
    ]
    tokenizer, stage = bpe.load(catalog.need(TOKENIZER).file("tokenizer")), TOKENIZED[CRAWLED]

    def ours() -> None:
        remove(catalog.home.folder(stage.name))
        Builder(catalog, 1).make(stage, "own")

    own = cpu_time(ours)
    for call in (tokenizer.encode_batch, tokenizer.encode_batch_fast):
        bare = cpu_time(lambda call=call: [encoding.ids for encoding in call(texts)])
        print(f"Tokenizing, from the store to the store: {own / bare:.2f} times {call.__name__}")


def storage(catalog: Catalog, texts: pl.Series) -> None:
    """Other pages leave rows in two stages only. Their share is measured by writing those rows alone."""

    shards = catalog.need(EXTRACTED, "own").shards()
    total = sum(size_of(path) for path in catalog.home.store.glob("*/own") if "tokenized" not in str(path))
    rows = pl.concat(shard.read() for shard in shards).filter(pl.col("text").is_null())
    pq.write_table(
        rows.to_arrow(), sink := pa.BufferOutputStream(), use_dictionary=False, store_schema=False, **PARQUET
    )
    others = sink.tell() + 10 * rows.height  # with the index of URLs
    text = 0
    for shard in shards:
        with shard.parquet() as file:
            place = [column.path for column in file.schema].index("text")
            text += sum(
                file.metadata.row_group(n).column(place).total_compressed_size
                for n in range(file.num_row_groups)
            )
    print(
        f"Stored: {text / len(texts):,.0f} bytes of text and "
        f"{(total - text - others) / len(texts):,.0f} more a German page,",
        end=" ",
    )
    print(f"and {others / rows.height:.0f} bytes any other")


def workers(folder: Path, scratch: Path) -> None:
    (scratch / "large").mkdir()
    with (scratch / "large" / "0.warc.gz").open("wb") as file:
        file.writelines(path.read_bytes() for path in sorted(folder.rglob("*.warc.gz")))
    for number in range(1, COPIES):
        shutil.copy(file.name, scratch / "large" / f"{number}.warc.gz")
    seconds = []
    for count in (1, 2):
        build(new_home(scratch / f"warm-{count}", {}, folder), "anonymized_shards", workers=count)
        started, cpu = time.monotonic(), cpu_seconds()
        build(new_home(scratch / str(count), {}, scratch / "large"), "anonymized_shards", workers=count)
        seconds.append(time.monotonic() - started)
        print(f"{count} workers: {seconds[-1]:.1f} s, and {cpu_seconds() - cpu:.1f} s of CPU")
    print(f"Two workers are {seconds[0] / seconds[1]:.2f} times as fast as one")


def main(folder: Path, scratch: Path) -> None:
    workers(folder, scratch)
    # As one file, since one of Common Crawl's has some 30,000 pages and each stage's file a footer.
    catalog = build(new_home(scratch, SETTINGS, scratch / "large" / "0.warc.gz"), "tokenized_shards")
    texts = pl.concat(
        shard.read("text")["text"].drop_nulls() for shard in catalog.need(EXTRACTED, "own").shards()
    )
    masking(catalog, texts)
    tokenizing(catalog)
    storage(catalog, texts)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(sys.argv[1]), Path(name))
