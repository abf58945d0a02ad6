"""Writing the final corpus out of the store."""

import shutil
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq

from elmod_assets.curate.corpus import FINAL, corpus_parts
from elmod_assets.curate.masking.stage import masker_of
from elmod_assets.errors import ElmodError, NotBuilt
from elmod_assets.export import megatron
from elmod_assets.export.corpus_card import Written, write_card
from elmod_assets.export.destination import check_free, filling, record_export
from elmod_assets.export.shares import SCHEMA, Slice, even_shares
from elmod_assets.quality.scores import SCORES, TOPIC_LABELS
from elmod_assets.recipe.learning import Tokenizer
from elmod_assets.store.files import publishing
from elmod_assets.store.pool import Pool
from elmod_assets.store.stage import Catalog, Stage
from elmod_assets.tokens import bpe
from elmod_assets.tokens.tokenizer import TOKENIZER


def _write(path: Path, kind: str, slices: list[Slice]) -> Written:
    written, schema = Written(), SCHEMA.to_arrow(compat_level=pl.CompatLevel.oldest())
    with (
        publishing(path) as file,
        pq.ParquetWriter(file, schema, compression="zstd") if kind == "parquet" else nullcontext() as writer,
    ):
        for own in slices:
            for batch in own.batches():
                if writer:
                    writer.write_table(batch.to_arrow())
                else:
                    file.write(batch.write_ndjson().encode())
                written.count(own.source, batch)
    return written


def _tokens(prefix: Path, slices: list[Slice], tokenizer: Path, settings: Tokenizer) -> int:
    texts = (
        bpe.normalized(b["text"], settings) for own in slices for b in own.part.batches(where=own.wanted)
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


def _slices(catalog: Catalog, source: str, min_score: float | None) -> list[Slice]:
    extra, masker = _scoring(catalog, source), masker_of(catalog, source)
    if min_score is not None and SCORES not in extra:
        if source in catalog.corpora and source not in catalog.recipe.scored_corpora:
            raise ElmodError(f"{source} gets no scores; export it without --min-score.")
        asset = "extra_scores" if source in catalog.corpora else SCORES.name
        raise NotBuilt(
            f"{SCORES.name} of {source} is missing or out of date; use `elmod run --until {asset}`."
        )
    return [
        Slice(source, part, masker, min_score) for part in corpus_parts(catalog, source, (*FINAL, *extra))
    ]


def _write_folder(folder: Path, kind: str, shares: list[list[Slice]], pool: Pool) -> Written:
    paths = [folder / f"train-{number:05}-of-{len(shares):05}.{kind}" for number in range(len(shares))]
    total = Written()
    for written in pool.run(
        [partial(_write, path, kind, own) for path, own in zip(paths, shares, strict=True)]
    ):
        total += written
    return total


def export_corpus(
    catalog: Catalog,
    sources: list[str],
    kind: str,
    to: Path,
    min_score: float | None,
    pool: Pool,
    file_mb: float,
) -> int:
    """To one file if `to` ends as the format does, and otherwise to a folder. Returns the documents."""
    by_source = {source: _slices(catalog, source, min_score) for source in sources}
    slices = [own for source in by_source.values() for own in source]
    check_free(to)
    tokenizer = catalog.need(TOKENIZER).checked("tokenizer") if kind == "megatron" else None
    record_export(catalog.home, to, sources)
    if to.suffix.lower() == f".{kind}" and not to.is_dir():
        with filling(to, as_file=True) as unfinished:
            return _write(unfinished / to.name, kind, slices).documents.total()
    with filling(to) as unfinished:
        if tokenizer:
            shutil.copy(tokenizer, unfinished / "tokenizer.json")
            settings = catalog.recipe.tokenizer
            return sum(
                pool.run(
                    [
                        partial(_tokens, unfinished / s, own, tokenizer, settings)
                        for s, own in by_source.items()
                    ]
                )
            )
        written = _write_folder(unfinished, kind, even_shares(slices, file_mb * 1e6, pool), pool)
        write_card(unfinished, kind, catalog, list(by_source), min_score, written)
        return written.documents.total()
