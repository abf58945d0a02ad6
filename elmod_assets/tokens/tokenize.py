"""The stages that turn each shard of text into a file of token ids, with an index beside it."""

from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from elmod_assets.curate.corpus import corpus_parts
from elmod_assets.curate.parts import Part, part_tasks
from elmod_assets.model.stream import TOKEN_TYPES, token_suffix
from elmod_assets.recipe import learning
from elmod_assets.store.files import local
from elmod_assets.store.job import Job
from elmod_assets.store.mapping import ShardWriter
from elmod_assets.store.stage import Catalog, Output, Stage
from elmod_assets.tokens import bpe
from elmod_assets.tokens.encoder import encoder_of
from elmod_assets.tokens.sources import CORPUS, CRAWLED, REWRITTEN, SCORED_CORPUS, TRANSLATIONS, Kind
from elmod_assets.tokens.tokenizer import TOKENIZER, TokenizerFacts

SCHEMA = pl.Schema(
    {
        "doc_id": pl.String,
        "root_id": pl.String,  # the document that it was derived from, or itself
        "start": pl.Int64,
        "tokens": pl.Int64,  # with the start token
        "fwe_de": pl.Float64,
        "pad_id": pl.UInt16,  # what a takedown overwrites its tokens with
    }
)


def _tokenize(path: Path, settings: learning.Tokenizer, taken: pl.Expr, part: Part, out: ShardWriter) -> None:
    encoder = encoder_of(local(path))
    tokenizer = encoder.tokenizer
    start = np.array([tokenizer.token_to_id(bpe.START)], np.uint32)
    file = out.side(suffix := token_suffix(tokenizer.get_vocab_size()))
    for batch in part.batches(where=taken):
        encoded = encoder.encode(bpe.normalized(batch["text"], settings))
        sizes = np.array([len(ids) + 1 for ids in encoded])
        tokens = np.concatenate([part for ids in encoded for part in (start, ids)])
        file.write(tokens.astype(TOKEN_TYPES[suffix]).data)
        index = batch.with_columns(
            root_id=pl.coalesce("^parent_id$", "doc_id"),
            fwe_de=pl.coalesce("^fwe_de$", pl.lit(None, pl.Float64)),
            start=out.counts["tokens"] + sizes.cumsum() - sizes,
            tokens=sizes,
            pad_id=tokenizer.token_to_id(bpe.PAD),
        )
        out.counts.update(tokens=int(sizes.sum()), documents=batch.height)
        out.write(index)


def _stage(name: str, kind: Kind) -> Stage:
    def settings(catalog: Catalog, source: str) -> object:
        recipe = catalog.recipe
        if kind is SCORED_CORPUS:
            return recipe.tokenizer.normalize, source in recipe.extra and recipe.extra[source].min_score
        taken = {
            CRAWLED: (recipe.mix.min_score, recipe.mix.max_score),
            TRANSLATIONS: recipe.mix.min_translation_quality,
        }
        return recipe.tokenizer.normalize, taken.get(kind)

    def build(job: Job) -> Output:
        tokenizer = job.input(TOKENIZER)
        work = partial(
            _tokenize, tokenizer.stored("tokenizer"), job.recipe.tokenizer, kind.taken(job.recipe, job.source)
        )
        parts = corpus_parts(job.catalog, job.source, kind.stages)
        tasks = part_tasks(work, parts)
        is_wide = TokenizerFacts.of(tokenizer).pad_id > np.iinfo(np.uint16).max
        schema = pl.Schema(SCHEMA | {"pad_id": pl.UInt32()}) if is_wide else SCHEMA
        return Output(
            job.map(tasks, (tokenizer.digest, settings(job.catalog, job.source)), schema=schema).shards
        )

    return Stage(name, 1, settings, build, per_source=True, needs=(*kind.stages, TOKENIZER), schema=SCHEMA)


TOKENIZED = {
    CRAWLED: _stage("tokenized_shards", CRAWLED),
    REWRITTEN: _stage("tokenized_rewrites", REWRITTEN),
    TRANSLATIONS: _stage("tokenized_translations", TRANSLATIONS),
    CORPUS: _stage("tokenized_corpora", CORPUS),
    SCORED_CORPUS: _stage("tokenized_scored_corpora", SCORED_CORPUS),
}
