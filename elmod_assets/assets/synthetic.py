from elmod_assets.assets.factory import Built, Metadata, asset_in
from elmod_assets.assets.metadata import counts, verdicts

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
        "model": manifest.facts["model"],
        **metadata,
        **tokens,
        "styles": counts(manifest, "style", "style"),
    }
