"""The SQL of the views over shards, as templates that `views.view_queries` fills in.

A name in braces stands for a stage's shards (see `TABLES`), or for one of these:

    files     a table of the input files: the key that their documents' ids begin with, the crawl, the name
    url       the column `url`, with the recipe's own masking applied
    catalog   the number that the SQL function `masked_on_reading` takes
"""

from elmod_assets.crawl.extract import EXTRACTED
from elmod_assets.crawl.identity import KEY_LENGTH
from elmod_assets.curate.decontaminate import DECONTAMINATED
from elmod_assets.curate.dedup.stage import DEDUPLICATED
from elmod_assets.curate.exclusions import EXCLUSIONS
from elmod_assets.curate.filters import FILTERED
from elmod_assets.curate.masking.stage import ANONYMIZED
from elmod_assets.quality.scores import BUCKETS, SCORES, TOPIC_LABELS
from elmod_assets.synthetic.rephrase import REPHRASED_CORPUS
from elmod_assets.synthetic.translate import TRANSLATED_CORPUS
from elmod_assets.synthetic.translation_scores import TRANSLATION_SCORES

TABLES = {
    "extracted": EXTRACTED,
    "filtered": FILTERED,
    "deduplicated": DEDUPLICATED,
    "anonymized": ANONYMIZED,
    "decontaminated": DECONTAMINATED,
    "exclusions": EXCLUSIONS,
    "scores": SCORES,
    "topics": TOPIC_LABELS,
    "rephrased": REPHRASED_CORPUS,
    "translated": TRANSLATED_CORPUS,
    "translation_scores": TRANSLATION_SCORES,
}
DERIVED_TABLES = ("rephrased", "translated")  # their column `parent_id` names the extracted document
_DROPPING_TABLES = ("extracted", "filtered", "deduplicated", "decontaminated", "exclusions")


def _with_crawl(table: str) -> str:
    """Returns a FROM clause that gives each row of the table its `crawl` and its `file`."""
    return f"{{{table}}} JOIN {{files}} ON left({table}.doc_id, {KEY_LENGTH}) = files.key"


def _extracted_with(*tables: str) -> str:
    """Returns a FROM clause with every extracted document, beside its rows in the other tables."""
    joins = [f"LEFT JOIN {{{table}}} ON {table}.doc_id = extracted.doc_id" for table in tables]
    return " ".join([_with_crawl("extracted"), *joins])


def _drops(table: str, id_column: str = "doc_id") -> str:
    """Returns a query with a row of `decisions` for each rule of the table that has dropped a document."""
    return f"""SELECT {id_column} AS doc_id, unnest(decisions, recursive := true), 'drop', NULL, NULL
        FROM {{{table}}}"""


def _spans(table: str, column: str, stage: str, action: str) -> str:
    """Returns a query with a row of `decisions` for each span that is cut or masked."""
    return f"""SELECT doc_id, '{stage}', span.rule, NULL, NULL, NULL, '{action}', span.start, span."end"
        FROM (SELECT doc_id, unnest({column}) AS span FROM {{{table}}})"""


def _of_dropping_stage(column: str) -> str:
    """Returns the `stage` or the `reason` from the first table that has dropped the document."""
    return "coalesce(" + ", ".join(f"{table}.{column}" for table in _DROPPING_TABLES) + ")"


def _kept(reason: str) -> str:
    """Returns the column `kept`, which is null while a document is still on its way through the stages."""
    return f"CASE WHEN {reason} IS NOT NULL THEN false WHEN exclusions.doc_id IS NOT NULL THEN true END"


def _masked(table: str, column: str) -> str:
    return f"masked_on_reading({{catalog}}, crawl, '{column}', {table}.{column}) AS {column}"


_REASON = _of_dropping_stage("reason")
_REPHRASED_REASON = "coalesce(rephrased.reason, exclusions.reason)"
_TRANSLATED_REASON = "coalesce(translated.reason, exclusions.reason)"
# The highest score falls into the last bucket too. DuckDB's lists count from 1.
_BUCKET = f"{[*BUCKETS, BUCKETS[-1]]}[floor(fwe_de)::INT + 1]"
_DECISIONS = [
    *(_drops(table) for table in _DROPPING_TABLES),
    *(_drops(table, "parent_id") for table in DERIVED_TABLES),
    _spans("filtered", "cuts", "line", "cut"),
    _spans("deduplicated", "cuts", "deduplicate", "cut"),
    _spans("anonymized", "masks", "anonymize", "mask"),
]

VIEWS = {
    "documents": f"""
        SELECT extracted.doc_id, crawl, {{url}}, {_kept(_REASON)} AS kept,
            {_of_dropping_stage("stage")} AS stage, {_REASON} AS reason,
            duplicate_of, fwe_de, topic, {_BUCKET} AS bucket,
            coalesce(deduplicated.words, filtered.words, extracted.words) AS words,
            extracted.date, file, extracted."offset", truncated,
            {_masked("extracted", "source_id")}, {_masked("extracted", "metadata")}
        FROM {_extracted_with("filtered", "deduplicated", "decontaminated", "exclusions", "scores", "topics")}
        """,
    "decisions": f"""
        SELECT doc_id, stage, rule, value, threshold, detail, action,
            "start"::BIGINT AS "start", "end"::BIGINT AS "end"
        FROM ({" UNION ALL ".join(_DECISIONS)})
            AS fired(doc_id, stage, rule, value, threshold, detail, action, "start", "end")""",
    "signals": f"""
        SELECT filtered.doc_id, crawl, filtered.* EXCLUDE (doc_id, stage, reason, decisions, cuts)
        FROM {_with_crawl("filtered")}""",
    "extracted": f"""
        SELECT extracted.doc_id, crawl, url, text, with_spans(text, filtered.cuts) AS cleaned
        FROM {_extracted_with("filtered")}
        WHERE extracted.reason IS NULL""",
    "corpus": f"""
        SELECT extracted.doc_id, crawl, {{url}},
            with_spans(text, filtered.cuts || deduplicated.cuts || masks) AS text, fwe_de, topic,
            extracted.date, {_masked("extracted", "source_id")}, {_masked("extracted", "metadata")}
        FROM {_extracted_with("filtered", "deduplicated", "anonymized", "exclusions", "scores", "topics")}
        WHERE exclusions.doc_id IS NOT NULL AND exclusions.reason IS NULL""",
    "clusters": """
        SELECT duplicate_of AS doc_id, count(*) + 1 AS size
        FROM {deduplicated}
        WHERE duplicate_of IS NOT NULL GROUP BY 1""",
    "rephrased": f"""
        SELECT rephrased.doc_id, parent_id, crawl, {{url}}, style,
            {_kept(_REPHRASED_REASON)} AS kept, {_REPHRASED_REASON} AS reason, parent_score, fwe_de, text
        FROM {_with_crawl("rephrased")}
        LEFT JOIN {{exclusions}} ON exclusions.doc_id = parent_id""",
    "translated": f"""
        SELECT translated.doc_id, parent_id, crawl, {{url}}, {_masked("translated", "source_id")}, route,
            {_kept(_TRANSLATED_REASON)} AS kept, {_TRANSLATED_REASON} AS reason,
            untranslated_share, length_ratio, quality, split, too_short, text
        FROM {_with_crawl("translated")}
        LEFT JOIN {{exclusions}} ON exclusions.doc_id = parent_id
        LEFT JOIN {{translation_scores}} ON translation_scores.doc_id = translated.doc_id""",
}
# `history.Lookup` reads these. `elmod sql` does not have them.
INTERNAL_VIEWS = {
    "texts": f"SELECT doc_id, crawl, text FROM {_with_crawl('extracted')} WHERE text IS NOT NULL",
    "masks": "SELECT doc_id FROM {anonymized}",
    "urls": "SELECT doc_id, url FROM {extracted}",
}
