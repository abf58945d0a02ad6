"""Generated crawls, far larger than any that fits into a repository."""

from pathlib import Path

import numpy as np
import polars as pl

from elmod_assets.sample.pack import pages

_ENGLISH = (
    "This page is written in another language, and so it is dropped before anything else happens to it."
)


def url_of(number: int) -> str:
    return f"https://www.site{number % 50_021}.example/artikel/{number * 7919 % 100_003}/seite-{number}.html"


def write_crawl(
    folder: Path, records: int, words: int, german_every: int = 1, per_file: int = 25_000, seed: int = 0
) -> Path:
    """Of the German documents, one in ten is a copy, one in ten a near copy, and one in ten shares a
    passage.
    """
    vocabulary = pl.Series(
        " ".join(page["text"] for page in pages() if "score" in page and len(page) == 4).split()
    )
    folder.mkdir(parents=True)
    for first in range(0, records, per_file):
        numbers = np.arange(first, min(records, first + per_file))
        german = numbers[numbers % german_every == 0]
        drawn = np.random.default_rng(first + seed).integers(0, len(vocabulary), (len(german), words))
        # From the first file, so that copies meet across files.
        originals = np.random.default_rng(0).integers(0, len(vocabulary), drawn.shape)[
            np.arange(len(german)) // 10 * 10
        ]
        kind = np.arange(len(german)) % 10
        drawn[kind == 1], drawn[kind == 2, 1:] = originals[kind == 1], originals[kind == 2, 1:]
        drawn[kind == 3, : words // 2] = originals[kind == 3, : words // 2]
        texts = vocabulary[drawn.ravel()].reshape(drawn.shape).arr.join(" ")
        every = pl.Series([_ENGLISH] * len(numbers)).scatter(german - first, texts)
        pl.DataFrame({"url": [url_of(n) for n in numbers.tolist()], "text": every}).write_parquet(
            folder / f"{first:09}.parquet"
        )
    return folder
