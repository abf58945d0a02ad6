from elmod_assets import plots
from elmod_assets.assets.factory import Built, Metadata, asset_in
from elmod_assets.assets.metadata import counts, image, table, throughput
from elmod_assets.quality.labels import LabelFacts
from elmod_assets.quality.scorer import ScorerFacts
from elmod_assets.store.funnel import with_prefix

asset = asset_in("quality")


@asset
def judge_labels(built: Built) -> Metadata:
    """Educational scores from 0 to 5 to fit the scorer on: from a file, or from an LLM as judge. Pinned."""
    facts = LabelFacts.of(built.manifest)
    return {
        **facts.model_dump(include={"labels", "judged", "tokens_in", "tokens_out"}),
        "scores": table({"score": score, "labels": n} for score, n in facts.scores.items()),
        "failures": table({"reason": reason, "replies": n} for reason, n in facts.failures.items()),
    }


@asset
def fwe_de_model(built: Built) -> Metadata:
    """The calibrated scorer and the topic model, with figures on sites that they have not seen. Pinned."""
    facts = ScorerFacts.of(built.manifest)
    confusion = image(plots.matrix("Held-out documents", facts.confusion, "label", "score, rounded down"))
    return facts.model_dump(exclude_none=True) | {"confusion": confusion}


@asset
def fwe_de_scores(built: Built) -> Metadata:
    """Each document's educational score, from 0 to 5."""
    manifest, threshold = built.manifest, built.catalog.recipe.mix.min_score
    documents, words = (
        {float(step): n for step, n in with_prefix(manifest.counts, p).items()}
        for p in ("scored", "scored_words")
    )
    total = max(1, sum(words.values()))
    return {
        "documents": sum(documents.values()),
        **{
            f"words_from_{k}": round(sum(n for step, n in words.items() if step >= k) / total, 3)
            for k in (1, 2, 3)
        },
        "scores_plot": image(plots.histogram("Documents by score", documents, 0.5, threshold)),
        **throughput(manifest),
    }


@asset
def extra_scores(built: Built) -> Metadata:
    """The scores and topics of the extra corpora that are in the crawls' language."""
    rows = (
        {"corpus": manifest.source, "topic": topic, "documents": documents}
        for manifest in built.manifests
        for topic, documents in with_prefix(manifest.counts, "topic").items()
    )
    return {"topics": table(rows)}


@asset
def topic_labels(built: Built) -> Metadata:
    """Each document's topic, by which the mix can weight."""
    plot = image(plots.bars("Documents by topic", with_prefix(built.manifest.counts, "topic")))
    return {
        "topics": counts(built.manifest, "topic", "topic"),
        "topics_plot": plot,
        **throughput(built.manifest),
    }
