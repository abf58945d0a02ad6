import dagster as dg

from elmod_assets.assets.factory import Built, Metadata, asset_in

asset = asset_in("release")


@asset
def data_card(built: Built) -> Metadata:
    """Sources, filters, opt-outs, masking and the mix, as a Hugging Face card."""
    path = built.manifest.file("card")
    body = path.read_text("utf-8").split("---\n", 2)[2]
    return {"path": dg.MetadataValue.path(path), "card": dg.MetadataValue.md(body)}
