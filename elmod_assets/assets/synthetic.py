from elmod_assets.assets.events import Built, Metadata
from elmod_assets.assets.factory import asset_in
from elmod_assets.assets.metadata import counts, verdicts
from elmod_assets.synthetic.checks import WriterFacts
from elmod_assets.synthetic.translation_scores import ProxyFacts

asset = asset_in("synthetic")


@asset
def rephrased_corpus(built: Built) -> Metadata:
    """Documents of middling score, rewritten by an LLM, then checked, masked and scored again."""
    manifest, metadata = built.manifest, verdicts(built)
    if kept := metadata["documents_out"]:
        sums = {"mean_score_before": "sum:parent_score", "mean_score_after": "sum:fwe_de"}
        metadata |= {name: round(manifest.counts[key] / kept, 2) for name, key in sums.items()}
    tokens = {name: manifest.count(name) for name in ("tokens_in", "tokens_out")}
    return {
        "model": WriterFacts.of(manifest).model,
        **metadata,
        **tokens,
        "styles": counts(manifest, "style", "style"),
    }


@asset
def translated_corpus(built: Built) -> Metadata:
    """A corpus in the target language, chunk by chunk. A document with a failed chunk is dropped."""
    manifest = built.manifest
    return {
        "model": WriterFacts.of(manifest).model,
        **verdicts(built),
        **{name: manifest.count(name) for name in ("tokens", "chunks")},
        "routes": counts(manifest, "route", "route"),
        "failed_chunks": counts(manifest, "failed_chunks", "reason", "chunks"),
    }


@asset
def translation_quality_model(built: Built) -> Metadata:
    """A boosted proxy for COMETKiwi's or people's scores, with its correlation on held-out labels. Pinned."""
    return ProxyFacts.of(built.manifest).model_dump(exclude={"stamp"})


@asset
def translation_scores(built: Built) -> Metadata:
    """Each translation's estimated quality, its split, and a flag if it is far shorter than its source."""
    manifest = built.manifest
    return {
        **{n: manifest.count(n) for n in ("documents", "too_short")},
        "splits": counts(manifest, "from", "from"),
    }
