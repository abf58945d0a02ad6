"""The assets for all data beside the crawls: other corpora, benchmarks and conversations."""

from elmod_assets.assets.events import Built, Metadata
from elmod_assets.assets.factory import asset_in
from elmod_assets.assets.metadata import funnel_rows, reason_rows, table
from elmod_assets.curate.benchmarks import BenchmarkFacts
from elmod_assets.curate.corpus import funnel_of
from elmod_assets.instruct.data import kept_by_source
from elmod_assets.store.funnel import steps

asset = asset_in("sources")


def _corpora(built: Built) -> Metadata:
    corpora = [manifest.source for manifest in built.manifests if manifest.source]
    funnels = {corpus: funnel_of(built.catalog, corpus) for corpus in corpora}
    rows = [row for corpus, funnel in funnels.items() for row in funnel_rows(funnel, corpus=corpus)]
    reasons = [row for corpus, funnel in funnels.items() for row in reason_rows(funnel, corpus=corpus)]
    return {
        "documents_in": sum(funnel[0].documents_in for funnel in funnels.values()),
        "documents_out": sum(funnel[-1].documents_out for funnel in funnels.values()),
        "words_out": sum(funnel[-1].words_out for funnel in funnels.values()),
        "funnel": table(rows),
        "drop_reasons": table(reasons),
    }


@asset
def english_corpus(built: Built) -> Metadata:
    """English text, through the same stages as a crawl."""
    return _corpora(built)


@asset
def code_corpus(built: Built) -> Metadata:
    """Source code: deduplicated, masked and decontaminated, but spared the rules for prose."""
    return _corpora(built)


@asset
def extra_corpora(built: Built) -> Metadata:
    """The recipe's further corpora. One in the target language is deduplicated with the crawls."""
    return _corpora(built)


@asset
def benchmarks(built: Built) -> Metadata:
    """The items of every benchmark that the model is evaluated on. Pinned."""
    items = BenchmarkFacts.of(built.manifest).items
    return {
        "items": sum(items.values()),
        "tasks": table({"task": task, "items": n} for task, n in items.items()),
    }


@asset
def instruction_data(built: Built) -> Metadata:
    """Conversations to fine-tune on, masked and decontaminated. The view `instructions` has every row."""
    funnel = steps([built.manifest])
    kept = kept_by_source(built.manifest)
    return {
        "documents_in": funnel[0].documents_in,
        "documents_out": funnel[-1].documents_out,
        "sources": table({"source": name, "conversations": n} for name, n in kept.items()),
        "drop_reasons": table(reason_rows(funnel)),
    }
