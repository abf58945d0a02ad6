"""`elmod run` and `elmod plan`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from elmod_assets.cli import options as o
from elmod_assets.cli.terminal import say, show_json, show_table, warn
from elmod_assets.errors import ElmodError

if TYPE_CHECKING:
    from elmod_assets.recipe.load import Draft
    from elmod_assets.store.registry import CrawlEntry
    from elmod_assets.store.stage import Catalog

# The exit status of a run that is complete but for bad files that the recipe allows, or unanswered requests.
SOMETHING_LEFT_OUT = 3


@dataclass
class _Request:
    catalog: Catalog  # as if the crawls were registered
    draft: Draft
    crawls: dict[str, CrawlEntry]
    assets: set[str]


def _request(
    home: str | None,
    inputs: list[str],
    crawls: list[str],
    max_files: int | None,
    recipe: str | None,
    settings: list[str],
    until: str | None,
) -> _Request:
    """Checks everything that can be checked before the home is touched."""
    from elmod_assets.crawl.naming import requested
    from elmod_assets.graph import NODES, node_named, upstream
    from elmod_assets.migration import migrate
    from elmod_assets.recipe.load import Draft
    from elmod_assets.store.home import Home
    from elmod_assets.store.stage import Catalog

    migrate(found := Home.at(home))
    draft = Draft.read(recipe) if recipe else found.draft("laptop" if inputs or crawls else "demo")
    draft = draft.with_settings(settings)
    assets = upstream(node_named(until).name) if until else set(NODES)
    catalog = Catalog(found, draft.resolve())
    added = requested(inputs, crawls, max_files, catalog.registry, catalog.recipe)
    catalog.registry.crawls.update(added)
    catalog.check_names()
    if not catalog.crawls and any(NODES[name].per_crawl for name in assets):
        raise ElmodError("There is no crawl to build; name input files, or a crawl with --crawl.")
    return _Request(catalog, draft, added, assets)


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
    from elmod_assets.cli.runner import Runner
    from elmod_assets.cli.summary import failed_checks, show_results
    from elmod_assets.crawl.extract import ALL_READ, EXTRACTED
    from elmod_assets.lineage.scrub import finish_takedowns
    from elmod_assets.llm.client import ANSWERED
    from elmod_assets.store.damage import discard_damaged
    from elmod_assets.store.files import entries
    from elmod_assets.store.registry import changing_registry
    from elmod_assets.tokens.mix import MIX
    from elmod_assets.work import distrust_changed_inputs, manifests_of, record_current

    request = _request(home, inputs or [], crawl or [], max_files, recipe, settings or [], until)
    catalog, is_first = request.catalog, not request.catalog.home.recipe_file.exists()
    catalog.home.create(request.draft)
    with changing_registry(catalog.home) as registry:
        new = [name for name in request.crawls if name not in registry.crawls]
        registry.crawls.update(request.crawls)
    finish_takedowns(catalog.home)
    catalog.release()
    for path in discard_damaged(catalog.home, manifests_of(catalog, request.assets), verify):
        warn(f"{path} is damaged or missing, and is built again.")
    if verify:
        distrust_changed_inputs(catalog)
    catalog.reload()
    is_variant = catalog.home.recipe() != catalog.recipe if recipe or settings else False
    runner = (
        Runner(catalog, recipe, settings or [], workers) if is_variant else Runner(catalog, workers=workers)
    )
    try:
        runner.build(request.assets, required=request.crawls)
    except ElmodError:
        show_results(catalog, request.assets)  # the funnel often shows why a later stage has too little
        # What never got started must not stand in the way of the next try.
        folders = {name: catalog.home.folder(EXTRACTED.name, name) for name in catalog.crawls}
        started = {name for name, at in folders.items() if any(n.endswith(".json") for n in entries(at))}
        with changing_registry(catalog.home) as registry:
            registry.crawls = {
                name: e for name, e in registry.crawls.items() if name in started or name not in new
            }
        if is_first and not started:
            catalog.home.recipe_file.unlink()
        raise
    record_current(catalog)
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
    if is_variant:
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
) -> None:
    """Says what `run` would build, reuse and download. It changes nothing."""
    from elmod_assets.cli.costs import plan_rows
    from elmod_assets.cli.summary import show_input_notices
    from elmod_assets.crawl.snapshot import RAW
    from elmod_assets.lineage.projection import projection
    from elmod_assets.work import pending

    request = _request(home, inputs or [], crawl or [], max_files, recipe, settings or [], until)
    catalog = request.catalog
    rows = plan_rows(catalog, request.assets, pending(catalog, request.assets, catalog.crawls))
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
    if None in whole.values():
        say("\nOnce a few files are built, as with --max-files 4, this also says what a whole crawl costs.")
