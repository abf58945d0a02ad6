"""The table `pages` that the browser's queries read: the view `documents`, with signals and a few more."""

import re

from elmod_assets.crawl.urls import HOST
from elmod_assets.curate.corpus import DROPPING
from elmod_assets.curate.filters import FILTERED
from elmod_assets.lineage.sql_text import literal, quoted
from elmod_assets.tokens.sources import DERIVED as WRITTEN_BY_MODELS

# Columns of `documents` that are no measure of a text, or that the index has no use for.
_LEFT_OUT = {"bucket", "date", "offset", "truncated", "source_id", "metadata"}
CORE = ("doc_id", "crawl", "url", "kept", "stage", "reason", "duplicate_of", "topic")
SCORE = "fwe_de"
WORDS = "words"
FILTER_WORDS = "filter_words"  # as the filters counted them, before repeated passages were cut
REACHED_FILTERS = f"{FILTER_WORDS} >= 0"  # for any other record the column is null
_NUMBER = re.compile("DOUBLE|FLOAT|U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?")


def is_number(sql_type: str) -> bool:
    return bool(_NUMBER.fullmatch(sql_type))


def _computed(schema: str = "") -> dict[str, str]:
    """Returns the SQL of each column that `pages` adds to those of the views."""
    others = (stage for stage in (*DROPPING, *WRITTEN_BY_MODELS) if stage is not FILTERED)
    steps = ", ".join(literal(step) for stage in others for step in stage.steps)
    return {
        "domain": f"nullif(lower(regexp_extract(url, '{HOST}', 1)), '')",
        "draw": "hash(documents.doc_id)",  # a fixed random order
        FILTER_WORDS: "signals.words",
        "failed_rules": f"""(SELECT count(*) FROM {schema}decisions WHERE decisions.doc_id = documents.doc_id
            AND action = 'drop' AND decisions.stage NOT IN ({steps}))""",
        # Texts that agree in every signal are taken for exact copies.
        "likeness": "hash(*COLUMNS(signals.* EXCLUDE (doc_id, crawl)))",
    }


HELPER_COLUMNS = set(_computed()) - {FILTER_WORDS}  # no measures of a text


def for_the_index(documents: dict[str, str], signals: dict[str, str]) -> str:
    """Returns the SELECT list of the index, given the two views' columns with their SQL types."""
    selected = [
        f"documents.{quoted(name)}"
        for name, kind in documents.items()
        if name in CORE or (is_number(kind) and name not in _LEFT_OUT)
    ]
    selected += [
        f"signals.{quoted(name)}"
        for name, kind in signals.items()
        if is_number(kind) and name not in documents
    ]
    selected += [f"{sql} AS {name}" for name, sql in _computed().items()]
    return ", ".join(selected)


def over_the_views(query: str, measures: list[str], corpus: str | None) -> str:
    """Returns a query of `pages` as `elmod sql` takes it, with only those joins that it needs."""
    schema = f"{quoted(corpus)}." if corpus else ""
    named = set(re.findall(r"\w+", query))
    columns = ["documents.*"]
    columns += [f"{sql} AS {name}" for name, sql in _computed(schema).items() if name in named]
    if named & (set(measures) - {SCORE, WORDS, FILTER_WORDS}):
        columns.append("signals.* EXCLUDE (doc_id, crawl, words)")
    listed = ",\n        ".join(columns)
    join = f" LEFT JOIN {schema}signals USING (doc_id)" if "signals." in listed else ""
    return f"WITH pages AS (\n    SELECT {listed}\n    FROM {schema}documents{join}\n)\n{query}"
