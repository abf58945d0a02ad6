"""Writing the final corpus out of the store."""

import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq

from elmod_assets.curate.corpus import FINAL, corpus_parts
from elmod_assets.curate.parts import Part
from elmod_assets.errors import NotBuilt
from elmod_assets.export import megatron
from elmod_assets.export.destination import check_free, filling, record_export
from elmod_assets.quality.scores import SCORES, TOPIC_LABELS
from elmod_assets.recipe.learning import Tokenizer
from elmod_assets.store.files import publishing
from elmod_assets.store.pool import Pool
from elmod_assets.store.stage import Catalog, Stage
from elmod_assets.tokens import bpe
from elmod_assets.tokens.tokenizer import TOKENIZER

SCHEMA = pl.Schema(
    dict.fromkeys(("doc_id", "crawl", "url", "date", "text"), pl.String)
    | {"fwe_de": pl.Float64, "topic": pl.String}
)


def _batches(source: str, part: Part, min_score: float | None) -> Iterator[pl.DataFrame]:
    for batch in part.batches(
        "url", "date", where=None if min_score is None else pl.col("fwe_de") >= min_score
    ):
        yield batch.with_columns(crawl=pl.lit(source)).match_to_schema(SCHEMA, missing_columns="insert")


def _write(path: Path, kind: str, parts: list[tuple[str, Part]], min_score: float | None) -> int:
    batches, documents = (batch for source, part in parts for batch in _batches(source, part, min_score)), 0
    with publishing(path) as file:
        writer = (
            pq.ParquetWriter(file, SCHEMA.to_arrow(compat_level=pl.CompatLevel.oldest()), compression="zstd")
            if kind == "parquet"
            else None
        )
        for batch in batches:
            writer.write_table(batch.to_arrow()) if writer else file.write(batch.write_ndjson().encode())
            documents += batch.height
        if writer:
            writer.close()
    return documents


def _tokens(
    prefix: Path, parts: list[Part], min_score: float | None, tokenizer: Path, settings: Tokenizer
) -> int:
    texts = (
        bpe.normalized(batch["text"], settings) for part in parts for batch in _batches("", part, min_score)
    )
    loaded = bpe.load(tokenizer)
    end = [loaded.token_to_id(bpe.START)]
    documents = (ids + end for batch in texts for ids in bpe.encode(loaded, batch))
    return megatron.write(prefix, documents, loaded.get_vocab_size())


def _scoring(catalog: Catalog, source: str) -> tuple[Stage, ...]:
    """Those that have seen the corpus as it is."""
    corpus = {stage.name: catalog.need(stage, source).digest for stage in FINAL}
    found = ((stage, catalog.find(stage, source)) for stage in (SCORES, TOPIC_LABELS))
    return tuple(
        stage
        for stage, own in found
        if own and all(own.input_digests.get(name, d) == d for name, d in corpus.items())
    )


def export_corpus(
    catalog: Catalog, sources: list[str], kind: str, to: Path, min_score: float | None, pool: Pool
) -> int:
    """To one file if `to` ends as the format does, and otherwise to a folder with a file for each shard."""
    parts: list[tuple[str, Part]] = []
    for source in sources:
        extra = _scoring(catalog, source)
        if min_score is not None and SCORES not in extra:
            raise NotBuilt(f"{SCORES.name} of {source} is missing or out of date; use `elmod run`.")
        parts += [(source, part) for part in corpus_parts(catalog, source, (*FINAL, *extra))]
    check_free(to)
    tokenizer = catalog.need(TOKENIZER).checked("tokenizer") if kind == "megatron" else None
    record_export(catalog.home, to, sources)
    if to.suffix.lower() == f".{kind}" and not to.is_dir():
        with filling(to, as_file=True) as unfinished:
            return _write(unfinished / to.name, kind, parts, min_score)
    with filling(to) as unfinished:
        if tokenizer:
            shutil.copy(tokenizer, unfinished / "tokenizer.json")
            own = {source: [part for name, part in parts if name == source] for source in sources}
            calls = [
                partial(_tokens, unfinished / s, own[s], min_score, tokenizer, catalog.recipe.tokenizer)
                for s in sources
            ]
        else:
            calls = [
                partial(_write, unfinished / f"{n:06}-{p[0]}.{kind}", kind, [p], min_score)
                for n, p in enumerate(parts)
            ]
        return sum(pool.run(calls))
