"""The assets from text to the token stream that is trained on."""

from elmod_assets import plots
from elmod_assets.assets.events import Built, Metadata
from elmod_assets.assets.factory import asset_in
from elmod_assets.assets.metadata import image, table
from elmod_assets.tokens.mix import MixFacts
from elmod_assets.tokens.tokenizer import TokenizerFacts

asset = asset_in("tokens")


@asset
def tokenizer(built: Built) -> Metadata:
    """Byte-level BPE, trained on a seeded sample. Pinned."""
    facts = TokenizerFacts.of(built.manifest)
    return {
        "vocab_size": facts.vocab_size,
        "fitted_on": ", ".join(facts.fitted_on),
        "sample": table({"source": name, "words": n} for name, n in facts.sample_words.items()),
        "tokens_per_word": table({"tokenizer": name, **row} for name, row in facts.tokens_per_word.items()),
    }


@asset
def tokenized_shards(built: Built) -> Metadata:
    """Token ids of every source that the mix draws on. A new crawl tokenizes only itself."""
    rows = [
        {
            "stage": manifest.stage,
            "source": manifest.source,
            "documents": manifest.count("documents"),
            "tokens": manifest.count("tokens"),
        }
        for manifest in built.manifests
    ]
    return {"tokens": sum(manifest.count("tokens") for manifest in built.manifests), "sources": table(rows)}


@asset
def mixed_token_stream(built: Built) -> Metadata:
    """The seeded order in which documents are trained on, with a stable and an annealing phase."""
    facts = MixFacts.of(built.manifest)
    tokens = {f"{row.phase}, {row.source}": row.tokens for row in facts.table}
    left_out = [crawl for crawl in built.catalog.crawls if crawl not in facts.crawls]
    return {
        **facts.model_dump(include={"tokens", "documents", "most_uses"}),
        "asked_and_got": table(row.model_dump() for row in facts.table),
        "tokens_plot": image(plots.bars("Tokens by phase and source", tokens)),
        "crawls": ", ".join(facts.crawls),
        "crawls_left_out": ", ".join(left_out) or "none",
        "crawls_not_rephrased": ", ".join(facts.not_rephrased) or "none",
    }
