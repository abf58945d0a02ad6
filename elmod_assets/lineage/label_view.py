"""The view `labels`: what the scorer was fitted on, beside the scores that it gave on held-out sites."""

from collections.abc import Callable
from pathlib import Path

import polars as pl

from elmod_assets.quality import held_out, labels
from elmod_assets.quality.scorer import SCORER
from elmod_assets.store.stage import Catalog

Reader = Callable[[list[Path], pl.Schema], str]  # returns the SQL of a table of these Parquet files


def labels_query(catalog: Catalog, read: Reader) -> str:
    given, scorer = catalog.find(labels.LABELS), catalog.find(SCORER)
    label_files = [given.stored("labels")] if given else []
    score_files = []
    if given and scorer and "held_out" in scorer.files:
        is_fitted_on_these = scorer.input_digests.get(labels.LABELS.name) == given.digest
        score_files = [scorer.stored("held_out")] if is_fitted_on_these else []
    # The union adds the columns that a file of format 1 lacks.
    return f"""
        WITH given AS (SELECT row_number() OVER () - 1 AS label, * FROM {read(label_files, labels.SCHEMA)}),
        scores AS (FROM {read([], held_out.SCHEMA)}
            UNION ALL BY NAME FROM {read(score_files, held_out.SCHEMA)})
        SELECT doc_id, masked_url(given.url) AS url, if(doc_id IS NULL, 'file', 'judge') AS source, score,
            fwe_de AS held_out, topic, reason, text
        FROM given LEFT JOIN scores USING (label) WHERE text != ''"""
