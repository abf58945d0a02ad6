"""The stage that translates a corpus into the target language, keeping its ids and boundaries."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import polars as pl

from elmod_assets.curate.corpus import FINAL, corpus_parts
from elmod_assets.curate.masking.masker import Masker
from elmod_assets.curate.masking.stage import masker_of
from elmod_assets.curate.parts import Part, draws, part_tasks
from elmod_assets.errors import ElmodError
from elmod_assets.llm.asking import Slice, asking_for
from elmod_assets.llm.client import ANSWERED, LanguageModel, all_answered
from elmod_assets.llm.messages import NO_REPLY
from elmod_assets.recipe.learning import Translation
from elmod_assets.store.funnel import VERDICT, decision, tally, with_verdict
from elmod_assets.store.job import Job
from elmod_assets.store.manifest import total_counts
from elmod_assets.store.mapping import ShardWriter
from elmod_assets.store.stage import Catalog, Output, Stage
from elmod_assets.synthetic import checks
from elmod_assets.synthetic.checks import WriterFacts
from elmod_assets.synthetic.chunks import route
from elmod_assets.synthetic.translator import Document, Translator
from elmod_assets.text.lines import count_words

STEPS = ("translate",)
SCHEMA = pl.Schema(
    VERDICT
    | dict.fromkeys(("parent_id", "url", "date", "source_id", "route", "text"), pl.String())
    | dict.fromkeys(("untranslated_share", "length_ratio"), pl.Float64())
)
CHILD_SUFFIX = "-t"
_MEASURED = {
    "text": pl.String,
    "failure": pl.String,
    "chunk": pl.String,
    "untranslated_share": pl.Float64,
    "length_ratio": pl.Float64,
}


def _measured(document: Document) -> tuple[Any, ...]:
    """Returns the columns of `_MEASURED`. The failure is that of the first chunk that failed."""
    prose = sum(len(piece.text) for piece in document.pieces if piece.translate)
    failure = chunk = None
    if not prose:
        failure = "nothing_to_translate"
    elif document.failures:
        place = min(document.failures)
        failure = document.failures[place]
        chunk = f"the chunk at character {sum(len(piece.text) for piece in document.pieces[:place])}"
    translated = document.characters(document.written)
    ratio = sum(map(len, document.written.values())) / translated if translated else None
    return document.text, failure, chunk, 1 - translated / max(1, prose), ratio


def _drawn(batch: pl.DataFrame, settings: Translation, seed: int) -> pl.DataFrame:
    return batch.filter(draws(batch["doc_id"], seed + 2) < settings.share)


def _count_documents(part: Part) -> int:
    return part.left().height


def _ask(translator: Translator, seed: int, model: LanguageModel, slices: list[Slice[Part]]) -> None:
    """Only fetches the replies. A request depends on the reply before it, so it translates to do that."""
    translator, everything = replace(translator, model=model), pl.col("doc_id").is_not_null()
    for own in slices:
        for batch in own.shard.batches(where=own.of(everything)):
            drawn = _drawn(batch, translator.settings, seed)
            translator.translate(dict(drawn.select("doc_id", "text").rows()))


def _write(translator: Translator, masker: Masker, seed: int, part: Part, out: ShardWriter) -> None:
    settings, share = translator.settings, pl.col("untranslated_share")
    for batch in part.batches("url", "date", "source_id"):
        batch = _drawn(batch, settings, seed)
        documents, tokens = translator.translate(dict(batch.select("doc_id", "text").rows()))
        measured = pl.DataFrame([_measured(document) for document in documents], _MEASURED, orient="row")
        texts = masker.masked(measured["text"].str.normalize("NFC"))
        routes = pl.Series([route(text, settings) for text in batch["text"]], dtype=pl.String)
        frame = batch.with_columns(
            *measured.drop("text"),
            text=texts,
            words=count_words(texts),
            route=routes,
            parent_id="doc_id",
            doc_id=pl.col("doc_id") + CHILD_SUFFIX,
        )
        limit = settings.max_untranslated_share
        dropped = decision(STEPS[0], pl.col("failure"), share, limit, pl.col("chunk"))
        frame = with_verdict(frame, [((share > limit) | (share == 1), dropped)])
        tally(out.counts, frame, STEPS)
        out.counts.update(f"route:{name}" for name in routes)
        out.counts.update(
            f"failed_chunks:{why}" for document in documents for why in document.failures.values()
        )
        out.counts.update(tokens=tokens, chunks=sum(len(d.written) + len(d.failures) for d in documents))
        out.write(frame.with_columns(pl.when(pl.col("reason").is_null()).then("text")))


def _settings(catalog: Catalog, source: str) -> object:
    recipe = catalog.recipe
    prompts = catalog.profile().language.prompts.model_dump(
        include={"translate", "translate_on", "preambles", "refusals"}
    )
    model = (recipe.translation.llm or recipe.llm).model
    return (
        recipe.translation.model_dump(exclude={"llm"}),
        model,
        prompts,
        recipe.seed,
        masker_of(catalog).settings,
    )


def _build(job: Job) -> Output:
    catalog, settings, language = job.catalog, job.recipe.translation, job.catalog.profile().language
    if job.profile.language.code in (None, language.code):
        raise ElmodError(f"{job.source} is not prose in another language; change translation.source.")
    if not language.prompts.translate and settings.sentence_prefix is None:
        raise ElmodError(f"The language {job.recipe.language} has no prompts.translate; add one.")
    llm = settings.llm or job.recipe.llm
    parts, seed = corpus_parts(catalog, job.source, FINAL), job.recipe.seed
    with asking_for(job, llm) as asking:
        translator = Translator(settings, str(job.profile.language.code), language, asking.stored)
        tasks = part_tasks(partial(_write, translator, masker_of(catalog), seed), parts)
        is_stored = job.is_stored(tasks, _settings(catalog, job.source))
        new = [part for part, stored in zip(parts, is_stored, strict=True) if not stored]
        sizes = job.run([partial(_count_documents, part) for part in new], asking.pool)
        asking.ask(partial(_ask, translator, seed), list(zip(new, sizes, strict=True)))
    shards = job.map(tasks, _settings(catalog, job.source), asking.pool).shards
    total = total_counts(shards)
    usable = checks.usable(total, STEPS, f"translations by {llm.model}", "translation.llm")
    return Output(
        shards, facts=WriterFacts(model=llm.model), checks=[usable, all_answered(_unanswered(total))]
    )


def _unanswered(counts: Mapping[str, float]) -> int:
    return int(counts.get(f"failed_chunks:{NO_REPLY}", 0))


TRANSLATED_CORPUS = Stage(
    "translated_corpus",
    2,
    _settings,
    _build,
    per_source=True,
    needs=FINAL,
    schema=SCHEMA,
    steps=STEPS,
    facts=WriterFacts,
    incomplete=_unanswered,
    checks=(checks.USABLE, ANSWERED),
)
