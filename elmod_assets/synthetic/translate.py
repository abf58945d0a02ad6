"""The stage that translates a corpus into the target language, keeping its ids and boundaries."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import polars as pl

from elmod_assets.curate.corpus import FINAL, corpus_parts
from elmod_assets.curate.masking.masker import Masker
from elmod_assets.curate.masking.stage import masker_of
from elmod_assets.curate.parts import Part, draws, part_tasks
from elmod_assets.errors import ElmodError
from elmod_assets.llm.client import ANSWERED, all_answered, open_model
from elmod_assets.llm.messages import NO_REPLY
from elmod_assets.store.funnel import VERDICT, decision, tally, with_verdict
from elmod_assets.store.job import Job
from elmod_assets.store.manifest import total_counts
from elmod_assets.store.mapping import ShardWriter
from elmod_assets.store.pool import Pool
from elmod_assets.store.stage import Catalog, Output, Stage
from elmod_assets.synthetic import checks
from elmod_assets.synthetic.checks import WriterFacts
from elmod_assets.synthetic.chunks import route
from elmod_assets.synthetic.translator import Document, Translator
from elmod_assets.text.lines import count_words

STAGES = ("translate",)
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
    prose = sum(len(piece.text) for piece in document.pieces if piece.translate)
    place = min(document.failures, default=None)
    failure = "nothing_to_translate" if not prose else None if place is None else document.failures[place]
    where = (
        None
        if place is None
        else f"the chunk at character {sum(len(p.text) for p in document.pieces[:place])}"
    )
    done = document.characters(document.written)
    ratio = sum(map(len, document.written.values())) / done if done else None
    return document.text, failure, where, 1 - done / max(1, prose), ratio


def _translate(translator: Translator, masker: Masker, seed: int, part: Part, out: ShardWriter) -> None:
    settings, share = translator.settings, pl.col("untranslated_share")
    for batch in part.batches("url", "date", "source_id"):
        batch = batch.filter(draws(batch["doc_id"], seed + 2) < settings.share)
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
        dropped = decision(STAGES[0], pl.col("failure"), share, limit, pl.col("chunk"))
        frame = with_verdict(frame, [((share > limit) | (share == 1), dropped)])
        tally(out.counts, frame, STAGES)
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
    with open_model(llm, catalog.home, job.spending) as model:
        translator = Translator(settings, str(job.profile.language.code), language, model)
        work = partial(_translate, translator, masker_of(catalog), job.recipe.seed)
        tasks = part_tasks(work, corpus_parts(catalog, job.source, FINAL))
        shards = job.map(tasks, _settings(catalog, job.source), Pool(1)).shards
    total = total_counts(shards)
    usable = checks.usable(total, STAGES, f"translations by {llm.model}", "translation.llm")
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
    steps=STAGES,
    facts=WriterFacts,
    incomplete=_unanswered,
    checks=(checks.USABLE, ANSWERED),
)
