"""Recognizing a labelled text, so that it gets the score of a scorer that has not seen it."""

from functools import lru_cache
from pathlib import Path

import polars as pl
import xxhash

from elmod_assets.curate.parts import beginning

# `label` is a row of the labels. A file of format 1 has only `url` and `fwe_de`.
SCHEMA = pl.Schema({"label": pl.UInt32(), "url": pl.String(), "key": pl.UInt64(), "fwe_de": pl.Float64()})


def keys_of(texts: pl.Series, judge_words: int) -> pl.Series:
    """Returns for each text a hash of the beginning that the judge reads, without its white space."""
    beginnings = ("".join(beginning(text, judge_words).split()) for text in texts)
    return pl.Series("key", [xxhash.xxh3_64_intdigest(own.encode()) for own in beginnings], pl.UInt64)


@lru_cache(1)
def read_held_out(path: Path) -> pl.DataFrame:
    return pl.read_parquet(path, glob=False).match_to_schema(SCHEMA, missing_columns="insert")


def with_held_out(documents: pl.DataFrame, held_out: pl.DataFrame, judge_words: int) -> pl.DataFrame:
    """Replaces `fwe_de` where a label has the document's URL or, which counts more, its text."""
    documents = documents.with_columns(keys_of(documents["text"], judge_words))
    for name in ("url", "key"):
        own = held_out.select(name, "fwe_de").join(
            documents.select(name), name, "semi", maintain_order="left"
        )
        documents = documents.update(own.unique(name, keep="first"), on=name)
    return documents.drop("key")
