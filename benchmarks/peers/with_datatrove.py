"""datatrove on ELMOD's steps. It prints what a second pass cost, after one over a few documents.

python with_datatrove.py trafilatura|resiliparse WARC_FOLDER SCRATCH
python with_datatrove.py minhash JSONL_FOLDER SCRATCH

In its favour: no sentence counting, no repetition or profanity filter, no integrated blocklist, Resiliparse's
language test instead of fastText, and files that are not compressed.
"""

import json
import multiprocessing
import os
import sys
import time

from datatrove.pipeline import dedup, filters
from datatrove.pipeline.dedup.minhash import MinhashConfig
from datatrove.pipeline.extractors import Trafilatura
from datatrove.pipeline.extractors.base import BaseExtractor
from datatrove.pipeline.formatters import PIIFormatter
from datatrove.pipeline.readers import JsonlReader, WarcReader
from datatrove.pipeline.writers import JsonlWriter
from resiliparse.extract.html2text import extract_plain_text
from resiliparse.parse.lang import detect_fast
from spacy.lang.de.stop_words import STOP_WORDS
from tldextract import TLDExtract

CONFIG = MinhashConfig(n_grams=5, num_buckets=16, hashes_per_bucket=8)


class Resiliparse(BaseExtractor):
    name = "Resiliparse"

    def __init__(self):
        super().__init__(timeout=60)

    def extract(self, text):
        return extract_plain_text(text, main_content=True)


def run(*steps, rank=0, tasks=1):
    data = None
    for step in steps:
        data = step(data, rank, tasks)
    return sum(1 for _ in data or ())


def cluster(texts, scratch):
    run(texts, dedup.MinhashDedupSignature(f"{scratch}/signatures", CONFIG, "deu"))
    for rank in range(CONFIG.num_buckets):
        buckets = dedup.MinhashDedupBuckets(f"{scratch}/signatures", f"{scratch}/buckets", config=CONFIG)
        run(buckets, rank=rank, tasks=CONFIG.num_buckets)
    run(dedup.MinhashDedupCluster(f"{scratch}/buckets", f"{scratch}/remove", CONFIG))


def curate(kind, folder, scratch, limit):
    if kind == "minhash":
        return cluster(JsonlReader(folder, limit=limit), scratch)
    urls = filters.URLFilter(extra_domains=["casino.example"], use_integrated_lists=False)
    urls.tldextractor = TLDExtract(suffix_list_urls=())
    run(
        WarcReader(folder, glob_pattern="**/*.warc.gz", limit=limit),
        urls,
        Trafilatura(timeout=60) if kind == "trafilatura" else Resiliparse(),
        filters.LambdaFilter(lambda document: detect_fast(document.text[:20_000])[0] == "de"),
        filters.C4QualityFilter(filter_no_terminal_punct=False, min_num_sentences=-1, min_words_per_line=-1),
        filters.GopherQualityFilter(
            max_avg_word_length=19, max_non_alpha_words_ratio=0.6, stop_words=list(STOP_WORDS), language="deu"
        ),
        JsonlWriter(f"{scratch}/filtered", compression=None),
    )
    cluster(JsonlReader(f"{scratch}/filtered"), scratch)
    survivors = JsonlReader(f"{scratch}/filtered"), dedup.MinhashDedupFilter(f"{scratch}/remove")
    return run(*survivors, PIIFormatter(), JsonlWriter(f"{scratch}/corpus", compression=None))


if __name__ == "__main__":
    # Its extractor runs in a child process. A fork server would hide that CPU time, and import all again.
    multiprocessing.set_start_method("fork")
    kind, folder, scratch = sys.argv[1:]
    curate(kind, folder, f"{scratch}/first", 100)
    cpu, wall = sum(os.times()[:4]), time.monotonic()
    kept = curate(kind, folder, f"{scratch}/second", -1)
    print(json.dumps({"cpu": sum(os.times()[:4]) - cpu, "wall": time.monotonic() - wall, "kept": kept}))
