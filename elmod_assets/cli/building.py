"""`elmod run` and `elmod plan`."""

from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from elmod_assets.cli import options as o
from elmod_assets.cli.terminal import say, show_json, show_table, warn

if TYPE_CHECKING:
    from elmod_assets.store.stage import Catalog

# The exit status of a run that is complete but for bad files that the recipe allows, or unanswered requests.
SOMETHING_LEFT_OUT = 3


def _say_if_a_run_is_open(catalog: Catalog) -> None:
    from elmod_assets.tokens.kept import kept_mix
    from elmod_assets.tokens.mix import MixFacts

    if (mix := kept_mix(catalog)) and not catalog.recipe.training.anneal_from:
        say(
            f"A training run has not ended. It goes on from its last checkpoint, with the text of "
            f"{', '.join(MixFacts.of(mix).crawls)}; `elmod refresh mixed_token_stream` gives it up."
        )


def run(
    inputs: o.Inputs = None,
    crawl: o.CrawlOption = None,
    max_files: o.MaxFiles = None,
    recipe: o.RecipeOption = None,
    settings: o.SetOption = None,
    until: o.Until = None,
    workers: o.Workers = None,
    verify: Annotated[
        bool,
        Option("--verify", help="Reads every stored file and local input, to find damage and edits."),
    ] = False,
    home: o.HomeOption = None,
) -> None:
    """Builds what is missing or out of date, and prints the funnel."""
    from elmod_assets.cli.request import Request
    from elmod_assets.cli.summary import failed_checks, show_results
    from elmod_assets.crawl.extract import ALL_READ
    from elmod_assets.llm.client import ANSWERED
    from elmod_assets.tokens.mix import MIX

    request = Request.checked(home, inputs or [], crawl or [], max_files, recipe, settings or [], until)
    catalog = request.catalog
    # The funnel often shows why a later stage has too little.
    runner = request.run(workers, verify, on_failure=lambda: show_results(catalog, request.assets))
    show_results(catalog, request.assets)
    say(
        f"Built {len(runner.built)} assets in {catalog.home.path}."
        if runner.built
        else "Everything is up to date."
    )
    if MIX.name in request.assets:
        _say_if_a_run_is_open(catalog)
        if not catalog.find(MIX):
            say("The text has changed since this model's run began; the next `elmod run` trains a new model.")
    if runner.recipe or runner.settings:
        say(
            "This is a variant. The views show it with the same --recipe and --set; `elmod use` "
            "makes it the home's."
        )
    for name, why in runner.failed.items():
        warn(f"{name} is left out, until it builds or you `elmod remove` it: {why}")
    if runner.failed or any(
        check.name in (ALL_READ, ANSWERED) for _, check in failed_checks(catalog, request.assets)
    ):
        raise Exit(1 if runner.failed else SOMETHING_LEFT_OUT)


def plan(
    inputs: o.Inputs = None,
    crawl: o.CrawlOption = None,
    max_files: o.MaxFiles = None,
    recipe: o.RecipeOption = None,
    settings: o.SetOption = None,
    until: o.Until = None,
    workers: o.Workers = None,
    home: o.HomeOption = None,
    json: o.JsonOption = False,
    only_totals: Annotated[bool, Option("--totals", help="Says only what the whole recipe costs.")] = False,
) -> None:
    """Says what `run` would build, reuse and download. It changes nothing."""
    from elmod_assets.cli.request import Request
    from elmod_assets.cli.summary import show_input_notices
    from elmod_assets.crawl.snapshot import RAW
    from elmod_assets.lineage.projection import projection
    from elmod_assets.lineage.totals import totals

    request = Request.checked(home, inputs or [], crawl or [], max_files, recipe, settings or [], until)
    catalog = request.catalog
    if only_totals:
        show = show_json if json else show_table
        show(totals(catalog, request.assets))
        return
    rows = request.plan()
    whole = {crawl: projection(catalog, crawl) for crawl in catalog.crawls}
    if json:
        show_json(
            [row | {"whole_crawl": whole[row["crawl"]]} if row["asset"] == RAW.name else row for row in rows]
        )
        return
    show_table(rows)
    show_input_notices(catalog)
    _say_if_a_run_is_open(catalog)
    if projected := list(filter(None, whole.values())):
        show_table(projected, "Each whole crawl, at the measured rates")
    show_table(
        totals(catalog, request.assets), f"Totals up to {until or 'the end'}, including what is built already"
    )
    if None in whole.values():
        say("\nOnce a few files are built, as with --max-files 4, their rates replace the usual ones.")
