"""The commands that only read."""

import sys
from typing import Annotated, Any

from typer import Argument, Option

from elmod_assets.cli import options as o
from elmod_assets.cli.terminal import say, show_changes, show_json, show_table, warn
from elmod_assets.display import cell
from elmod_assets.errors import ElmodError

_ROWS_SHOWN = 1000
_FACTS_SHOWN = ("doc_id", "crawl", "date", "location", "offset", "words", "fwe_de", "topic", "duplicate_of")
_BYTES_MASKED_AT_ONCE = 1 << 22


def sql(
    query: Annotated[
        str, Argument(help="Over documents, decisions, extracted, corpus, funnel and the other views.")
    ],
    crawl: Annotated[
        list[str] | None, Option(help="Only this crawl or corpus, so that no other's shards are opened.")
    ] = None,
    json: o.JsonOption = False,
    recipe: o.RecipeOption = None,
    settings: o.SetOption = None,
    home: o.HomeOption = None,
) -> None:
    """Runs a DuckDB query over the home's views."""
    from elmod_assets.lineage.database import query_errors
    from elmod_assets.lineage.views import connect

    database = connect(o.read_catalog(home, recipe, settings), query, crawl or ())
    with query_errors():
        rows = database.rows(query, limit=None if json else _ROWS_SHOWN + 1)
    if json:
        show_json(rows)
        return
    show_table(rows[:_ROWS_SHOWN])
    if len(rows) > _ROWS_SHOWN:
        say(f"These are the first {_ROWS_SHOWN:,} rows; --json gives all.")


def _only(rows: list[dict[str, Any]], *columns: str) -> list[dict[str, Any]]:
    """Returns the rows with just these columns."""
    return [{column: row[column] for column in columns} for row in rows]


def _verdict(row: dict[str, Any]) -> str:
    if row["reason"]:
        verdict = f"dropped at {row['stage']}: {row['reason']}"
    elif row["kept"]:
        verdict = "kept"
    else:
        verdict = "not judged yet"
    if row["taken_down"]:
        verdict += "; its text was taken down"
    return verdict


def _show_history(row: dict[str, Any]) -> None:
    say(f"{cell(row['url'] or row['doc_id'])}\n  {_verdict(row)}")
    facts = {name: row[name] for name in _FACTS_SHOWN}
    facts |= {"cluster": ", ".join(row["cluster"]) or None, "run": list(row["runs"].values())[-1]}
    for name, value in facts.items():
        if value is not None:
            say(f"  {name:<13}{value if name == 'offset' else cell(value)}")
    sections = {
        "Decisions": _only(
            row["decisions"], "stage", "action", "rule", "value", "threshold", "detail", "start", "end"
        ),
        "Signals": _only(row["signals"], "rule", "value", "threshold", "setting"),
        "Cut": row["cuts"],
        "Derived from it": _only(row["children"], "doc_id", "style", "kept", "reason", "fwe_de"),
        "Used in": _only(row["uses"], "doc_id", "mix", "current", "phase", "times", "checkpoints"),
        "Blocks of the page": _only(row.get("blocks", []), "kept", "reason", "score", "text"),
    }
    for title, rows in sections.items():
        if rows:
            show_table(rows, title)
    say()


def explain(
    document: Annotated[str, Argument(metavar="URL|DOC_ID")],
    page: Annotated[
        bool, Option("--page", help="Reads the page again, and shows which blocks are kept.")
    ] = False,
    json: o.JsonOption = False,
    recipe: o.RecipeOption = None,
    settings: o.SetOption = None,
    home: o.HomeOption = None,
) -> None:
    """Tells a document's whole history, for each time that it came in."""
    from elmod_assets.lineage import history

    catalog = o.read_catalog(home, recipe, settings)
    rows = history.explain(catalog, document)
    if page:
        from elmod_assets.lineage.page import blocks_of

        for row in rows:
            row["blocks"] = blocks_of(catalog, row)
    if json:
        show_json([{name: value for name, value in row.items() if name != "pieces"} for row in rows])
    else:
        for row in rows:
            _show_history(row)
    if not rows:
        from elmod_assets.crawl.urls import check_findable

        check_findable(document)
        raise ElmodError(
            f"No built crawl has {document}; look for it with `elmod sql` in the view documents."
        )


def anonymize(
    language: Annotated[str, Option(help="de, en, code, or a language file.")] = "de",
    recipe: o.RecipeOption = None,
    settings: o.SetOption = None,
    home: o.HomeOption = None,
) -> None:
    """Masks standard input to standard output. It needs no home, but adds `masking.own` if there is one."""
    from elmod_assets.curate.masking.masker import Masker
    from elmod_assets.recipe.curation import Masking
    from elmod_assets.recipe.language import load_language
    from elmod_assets.store.home import Home

    own = Home.at(home).recipe(recipe, settings or ()).masking.own
    masker = Masker.of(load_language(language), Masking().entities, own)
    while lines := sys.stdin.buffer.readlines(_BYTES_MASKED_AT_ONCE):
        try:
            sys.stdout.buffer.write(masker.mask(b"".join(lines).decode()).encode())
        except UnicodeDecodeError:
            raise ElmodError(
                "The input is not UTF-8 text; convert it first, for example with iconv."
            ) from None


def trace(
    step: Annotated[int | None, Option(metavar="N", help="A training step, counted from 1.")] = None,
    text: Annotated[str | None, Option(metavar="PHRASE", help="A phrase, in any case and wrapping.")] = None,
    limit: Annotated[int, Option(min=1, help="The most documents to find for a phrase.")] = 100,
    json: o.JsonOption = False,
    recipe: o.RecipeOption = None,
    settings: o.SetOption = None,
    home: o.HomeOption = None,
) -> None:
    """Finds the documents behind a training step or a phrase."""
    from elmod_assets.lineage.trace import trace_step, trace_text

    if (step is None) == (text is None):
        raise ElmodError("Give either --step or --text.")
    catalog = o.read_catalog(home, recipe, settings)
    if step is not None:
        rows = trace_step(catalog, step)
        has_more = False
        columns = ("source", "tokens")
    else:
        rows, has_more = trace_text(catalog, text or "", limit)
        columns = ("reason", "times_in_mix")
    if json:
        show_json(rows)
    else:
        show_table(_only(rows, "doc_id", "url", *columns, "excerpt"))
    if has_more:
        warn(f"These are the first {limit:,} documents; raise --limit for more.")


def whatif(
    changes: Annotated[
        list[str],
        Argument(metavar="KEY=VALUE...", help="Settings under filters and signals, or mix.min_score."),
    ],
    json: o.JsonOption = False,
    recipe: o.RecipeOption = None,
    settings: o.SetOption = None,
    home: o.HomeOption = None,
) -> None:
    """Says what other thresholds would gain and lose, without a rebuild."""
    from elmod_assets.lineage import whatif

    catalog = o.read_catalog(home, recipe, settings)
    outcome = whatif.whatif(catalog, catalog.home.recipe(recipe, [*(settings or ()), *changes]))
    if json:
        show_json(outcome)
        return
    say(f"Documents kept: {outcome.kept_before:,} -> {outcome.kept_after:,} of {outcome.documents:,}")
    say(f"Words kept:     {outcome.words_before:,} -> {outcome.words_after:,}")
    show_changes(outcome.rules, "By rule")
    say(f"\n{outcome.note}")
