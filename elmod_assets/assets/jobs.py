"""The jobs that the sensors launch."""

import dagster as dg

from elmod_assets.assets.factory import KEEP_PINNED
from elmod_assets.graph import upstream

CRAWL_ASSETS = upstream("rephrased_corpus", "topic_labels")
MIX_ASSETS = upstream("data_card") - CRAWL_ASSETS
MODEL_ASSETS = upstream("model_exports") - CRAWL_ASSETS - MIX_ASSETS

crawl_job = dg.define_asset_job(
    "build_crawl", sorted(CRAWL_ASSETS), run_tags=KEEP_PINNED, description="Curates and scores one crawl."
)
mix_job = dg.define_asset_job(
    "build_mix", sorted(MIX_ASSETS), run_tags=KEEP_PINNED, description="Brings the mix up to date."
)
model_job = dg.define_asset_job(
    "build_model", sorted(MODEL_ASSETS), run_tags=KEEP_PINNED, description="Trains, evaluates and exports."
)
