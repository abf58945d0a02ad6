"""The table `pages` that the browser's queries read: the view `documents`, with signals and a few more."""

import re

from elmod_assets.crawl.urls import HOST
from elmod_assets.curate.corpus import DROPPING
from elmod_assets.curate.filters import FILTERED
from elmod_assets.lineage.sql_text import literal, quoted
from elmod_assets.tokens.sources import DERIVED as WRITTEN_BY_MODELS

# Those of `documents` that are no measure of a text, or that the index has no use for.
_LEFT_OUT = {"bucket", "date", "offset", "truncated", "source_id", "metadata"}
CORE = ("doc_id", "crawl", "url", "kept", "stage", "reason", "duplicate_of", "topic")
SCORE, WORDS = "fwe_de", "words"
FILTER_WORDS = "filter_words"  # as the filters counted them, before repeated passages were cut
_NUMBER = re.compile("DOUBLE|FLOAT|U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?")


def is_number(sql_type: str) -> bool:
    return bool(_NUMBER.fullmatch(sql_type))


def _derived(schema: str = "") -> dict[str, str]:
    others = (stage for stage in (*DROPPING, *WRITTEN_BY_MODELS) if stage is not FILTERED)
    steps = ", ".join(literal(step) for stage in others for step in stage.steps)
    return {
        "domain": f"nullif(lower(regexp_extract(url, '{HOST}', 1)), '')",
        "draw": "hash(documents.doc_id)",
        FILTER_WORDS: "signals.words",
        "failed_rules": f"""(SELECT count(*) FROM {schema}decisions WHERE decisions.doc_id = documents.doc_id
            AND action = 'drop' AND decisions.stage NOT IN ({steps}))""",
        # Texts that agree in every signal are taken for exact copies.
        "likeness": "hash(*COLUMNS(signals.* EXCLUDE (doc_id, crawl)))",
    }


DERIVED = set(_derived()) - {FILTER_WORDS}


def for_the_index(documents: dict[str, str], signals: dict[str, str]) -> str:
    """Returns the SELECT list. Takes the columns of the two views, with their types."""
    own = [n for n, kind in documents.items() if n in CORE or (is_number(kind) and n not in _LEFT_OUT)]
    more = [name for name, kind in signals.items() if is_number(kind) and name not in documents]
    return ", ".join(
        [
            *(f"documents.{quoted(name)}" for name in own),
            *(f"signals.{quoted(name)}" for name in more),
            *(f"{sql} AS {name}" for name, sql in _derived().items()),
        ]
    )


def over_the_views(query: str, measures: list[str], corpus: str | None) -> str:
    """Returns a query of `pages` as `elmod sql` takes it, with only those joins that it needs."""
    schema, words = f"{quoted(corpus)}." if corpus else "", set(re.findall(r"\w+", query))
    columns = ["documents.*", *(f"{sql} AS {n}" for n, sql in _derived(schema).items() if n in words)]
    if words & set(measures) - {SCORE, WORDS, FILTER_WORDS}:
        columns.append("signals.* EXCLUDE (doc_id, crawl, words)")
    listed = ",\n        ".join(columns)
    join = f" LEFT JOIN {schema}signals USING (doc_id)" if "signals." in listed else ""
    return f"WITH pages AS (\n    SELECT {listed}\n    FROM {schema}documents{join}\n)\n{query}"
