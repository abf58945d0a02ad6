"""The view `labels`: what the scorer was fitted on, beside the scores that it gave on held-out sites."""

from elmod_assets.lineage.database import Database
from elmod_assets.quality import held_out, labels
from elmod_assets.quality.scorer import SCORER
from elmod_assets.store.stage import Catalog


def labels_query(database: Database, catalog: Catalog) -> str:
    """Returns the view's SQL. `held_out` is null unless the scorer was fitted on these very labels."""
    given = catalog.find(labels.LABELS)
    scorer = catalog.find(SCORER)
    label_files = [given.stored("labels")] if given else []
    score_files = []
    if given and scorer and "held_out" in scorer.files:
        is_fitted_on_these = scorer.input_digests.get(labels.LABELS.name) == given.digest
        if is_fitted_on_these:
            score_files.append(scorer.stored("held_out"))
    # The union with an empty table adds the columns that a file of format 1 lacks.
    return f"""
        WITH given AS (
            SELECT row_number() OVER () - 1 AS label, * FROM {database.parquet(label_files, labels.SCHEMA)}
        ), scores AS (
            FROM {database.parquet([], held_out.SCHEMA)}
            UNION ALL BY NAME FROM {database.parquet(score_files, held_out.SCHEMA)}
        )
        SELECT doc_id, masked_url(given.url) AS url, if(doc_id IS NULL, 'file', 'judge') AS source, score,
            fwe_de AS held_out, topic, reason, text
        FROM given LEFT JOIN scores USING (label) WHERE text != ''"""
