"""Writing the final corpus out of the store."""

import shutil
from contextlib import nullcontext
from functools import partial
from itertools import chain
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq

from elmod_assets.curate.corpus import FINAL, corpus_parts
from elmod_assets.curate.masking.stage import masker_of
from elmod_assets.errors import ElmodError, NotBuilt
from elmod_assets.export import megatron
from elmod_assets.export.corpus_card import Written, write_card
from elmod_assets.export.destination import check_free, filling, record_export
from elmod_assets.export.slices import SCHEMA, Slice, split_into_files
from elmod_assets.quality.scores import SCORES, TOPIC_LABELS
from elmod_assets.recipe.learning import Tokenizer
from elmod_assets.store.files import publishing
from elmod_assets.store.pool import Pool
from elmod_assets.store.stage import Catalog, Stage
from elmod_assets.tokens import bpe
from elmod_assets.tokens.tokenizer import TOKENIZER


def _write_file(path: Path, kind: str, slices: list[Slice]) -> Written:
    written = Written()
    schema = SCHEMA.to_arrow(compat_level=pl.CompatLevel.oldest())
    with (
        publishing(path) as file,
        pq.ParquetWriter(file, schema, compression="zstd") if kind == "parquet" else nullcontext() as writer,
    ):
        for piece in slices:
            for batch in piece.batches():
                if writer:
                    writer.write_table(batch.to_arrow())
                else:
                    file.write(batch.write_ndjson().encode())
                written.count(piece.source, batch)
    return written


def _write_tokens(prefix: Path, slices: list[Slice], tokenizer_file: Path, settings: Tokenizer) -> int:
    """Writes one of Megatron's data sets, and returns how many documents it has."""
    tokenizer = bpe.load(tokenizer_file)
    end = [tokenizer.token_to_id(bpe.START)]
    batches = (batch for piece in slices for batch in piece.part.batches(where=piece.wanted))
    texts = (bpe.normalized(batch["text"], settings) for batch in batches)
    documents = (ids + end for batch in texts for ids in bpe.encode(tokenizer, batch))
    return megatron.write(prefix, documents, tokenizer.get_vocab_size())


def _current_scoring_stages(catalog: Catalog, source: str) -> tuple[Stage, ...]:
    """Returns the stages of scores and topics whose output was made from the source's corpus as it is."""
    digests = {stage.name: catalog.need(stage, source).digest for stage in FINAL}
    current = []
    for stage in (SCORES, TOPIC_LABELS):
        manifest = catalog.find(stage, source)
        if manifest and all(
            manifest.input_digests.get(name, digest) == digest for name, digest in digests.items()
        ):
            current.append(stage)
    return tuple(current)


def _slices(catalog: Catalog, source: str, min_score: float | None) -> list[Slice]:
    scoring = _current_scoring_stages(catalog, source)
    masker = masker_of(catalog, source)
    if min_score is not None and SCORES not in scoring:
        if source in catalog.corpora and source not in catalog.recipe.scored_corpora:
            raise ElmodError(f"{source} gets no scores; export it without --min-score.")
        asset = "extra_scores" if source in catalog.corpora else SCORES.name
        raise NotBuilt(
            f"{SCORES.name} of {source} is missing or out of date; use `elmod run --until {asset}`."
        )
    parts = corpus_parts(catalog, source, (*FINAL, *scoring))
    return [Slice(source, part, masker, min_score) for part in parts]


def _write_folder(folder: Path, kind: str, files: list[list[Slice]], pool: Pool) -> Written:
    tasks = [
        partial(_write_file, folder / f"train-{number:05}-of-{len(files):05}.{kind}", kind, slices)
        for number, slices in enumerate(files)
    ]
    total = Written()
    for written in pool.run(tasks):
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
    """Writes the sources' documents, and returns how many there are.

    They go into one file if `to` ends as the format does, and otherwise into a folder.
    """
    by_source = {source: _slices(catalog, source, min_score) for source in sources}
    slices = list(chain.from_iterable(by_source.values()))
    check_free(to)
    tokenizer = catalog.need(TOKENIZER).checked("tokenizer") if kind == "megatron" else None
    record_export(catalog.home, to, sources)
    if to.suffix.lower() == f".{kind}" and not to.is_dir():
        with filling(to, as_file=True) as unfinished:
            return _write_file(unfinished / to.name, kind, slices).documents.total()
    with filling(to) as unfinished:
        if tokenizer:
            shutil.copy(tokenizer, unfinished / "tokenizer.json")
            tasks = [
                partial(_write_tokens, unfinished / source, of_source, tokenizer, catalog.recipe.tokenizer)
                for source, of_source in by_source.items()
            ]
            return sum(pool.run(tasks))
        written = _write_folder(unfinished, kind, split_into_files(slices, file_mb * 1e6, pool), pool)
        write_card(unfinished, kind, catalog, list(by_source), min_score, written)
        return written.documents.total()
