"""The stage that drops documents which hold a benchmark item, whatever its case, wrapping or punctuation."""

from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import polars as pl

from elmod_assets.crawl.extract import EXTRACTED
from elmod_assets.curate.benchmarks import BENCHMARKS
from elmod_assets.curate.dedup.stage import DEDUPLICATED
from elmod_assets.curate.filters import FILTERED
from elmod_assets.curate.masking.stage import ANONYMIZED
from elmod_assets.curate.parts import Part, part_tasks, parts_of
from elmod_assets.recipe.curation import Decontamination
from elmod_assets.store.files import local
from elmod_assets.store.funnel import ADDS_UP, VERDICT, adds_up, decision, documents_out, tally, with_verdict
from elmod_assets.store.job import Job
from elmod_assets.store.mapping import ShardWriter
from elmod_assets.store.stage import Output, Stage
from elmod_assets.text.markup import without_markup, without_scripts
from elmod_assets.text.words import Words

STEPS = ("decontaminate",)
_WORDS_IN_MARKUP = r"(?m)^[ >]*[0-9]+[.)] |\]\("  # an item's number, or a link's target
HOLDS_AN_ITEM = decision(STEPS[0], "benchmark_item", pl.col("overlap"), pl.col("needed"), pl.col("item"))


class ItemIndex:
    """The n-grams of `shortest` words in each item's question and passage, and how many a match needs."""

    def __init__(self, items: pl.DataFrame, shortest: int, ngram_words: int, min_overlap: float) -> None:
        self._n = shortest
        name = pl.format("{}/{}", "task", "id").alias("item")
        question = pl.col("question")
        answered = pl.concat_str(
            question, pl.col("choices").list.get("answer"), separator=" ", ignore_nulls=True
        )
        is_short = pl.Series(Words.of(without_scripts(items["question"])).lengths < shortest)
        asked = items.select(name, text=pl.when(is_short).then(answered).otherwise(question))
        texts = pl.concat([asked, items.select(name, text="passage")]).with_row_index("part")
        grams = Words.of(without_scripts(texts["text"])).ngrams(shortest)
        pairs = pl.DataFrame({"gram": grams.hashes, "part": grams.owners.astype(np.uint32)}).unique()
        total = pl.len().over("part")
        needed = pl.min_horizontal(total, pl.max_horizontal(ngram_words - shortest + 1, min_overlap * total))
        self._pairs = pairs.with_columns(total=total, needed=needed / total).join(texts.drop("text"), "part")
        self._grams = np.unique(grams.hashes)

    def matches(self, texts: pl.Series) -> pl.DataFrame:
        """Returns for each text the item that it holds most of, or nulls."""
        texts = without_scripts(texts)
        # What looks like markup can be part of an item, so such a text is searched with it and without.
        marked = texts.str.contains(_WORDS_IN_MARKUP).arg_true()
        grams = Words.of(pl.concat([texts, without_markup(texts[marked])])).ngrams(self._n)
        hit = np.flatnonzero(grams.positions_in(self._grams) >= 0)
        text_rows = np.append(np.arange(len(texts)), marked.to_numpy())
        docs = text_rows[np.searchsorted(grams.bounds, hit, side="right") - 1]
        best = (
            pl.DataFrame({"doc": docs, "gram": grams.hashes[hit]})
            .unique()
            .join(self._pairs, "gram")
            .group_by("doc", "part", "item", "needed")
            .agg(overlap=pl.len() / pl.col("total").first())
            .filter(pl.col("overlap") >= pl.col("needed"))
            .sort("overlap", "part", descending=[True, False])
            .unique("doc", keep="first")
        )
        every = pl.DataFrame({"doc": np.arange(len(texts))})
        return every.join(best, "doc", "left", maintain_order="left").select("item", "overlap", "needed")


@lru_cache(1)
def _index(items: Path, shortest: int, ngram_words: int, min_overlap: float) -> ItemIndex:
    return ItemIndex(pl.read_parquet(local(items), glob=False), shortest, ngram_words, min_overlap)


def item_index(items: Path, settings: Decontamination) -> ItemIndex:
    return _index(items, settings.min_item_words, settings.ngram_words, settings.min_overlap)


def _check(items: Path, settings: Decontamination, part: Part, out: ShardWriter) -> None:
    index = item_index(items, settings)
    words = part.beside[-1].read("doc_id", "words")
    for batch in part.batches(taken_down=True):
        batch = batch.with_columns(*index.matches(batch["text"])).join(words, "doc_id", maintain_order="left")
        verdicts = with_verdict(batch, [(pl.col("item").is_not_null() & settings.enabled, HOLDS_AN_ITEM)])
        tally(out.counts, verdicts, STEPS)
        out.write(verdicts)


def _build(job: Job) -> Output:
    settings, benchmarks = job.recipe.decontamination, job.input(BENCHMARKS)
    work = partial(_check, benchmarks.stored("items"), settings)
    # Before masking: a placeholder would hide an item that has a phone number in it.
    parts = parts_of([job.input(stage) for stage in (EXTRACTED, FILTERED, DEDUPLICATED)])
    tasks = part_tasks(work, parts)
    shards = job.map(tasks, (settings, benchmarks.digest)).shards
    checks = [adds_up(shards, STEPS, documents_out(job.input(DEDUPLICATED)))]
    return Output(shards, checks=checks)


DECONTAMINATED = Stage(
    "decontaminated_shards",
    2,
    lambda catalog, _: catalog.recipe.decontamination.model_dump(exclude={"also"}),
    _build,
    per_source=True,
    needs=(EXTRACTED, FILTERED, DEDUPLICATED, ANONYMIZED, BENCHMARKS),
    schema=pl.Schema(VERDICT),
    steps=STEPS,
    checks=(ADDS_UP,),
)
