"""The commands that change what a home builds."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument

from elmod_assets.cli import options as o
from elmod_assets.cli.terminal import say, warn
from elmod_assets.errors import ElmodError

if TYPE_CHECKING:
    from elmod_assets.store.stage import Catalog


def _what_is_pending(catalog: Catalog) -> str:
    from elmod_assets.graph import NODES
    from elmod_assets.work import pending

    stale = dict.fromkeys(work.node.name for work in pending(catalog, NODES, catalog.crawls))
    return f"`elmod run` will build: {', '.join(stale)}." if stale else "Everything is up to date."


def use(
    recipe: Annotated[
        str | None, Argument(metavar="[NAME|FILE]", help="Default: the home's present recipe.")
    ] = None,
    settings: o.SetOption = None,
    home: o.HomeOption = None,
) -> None:
    """Changes the home's recipe, and says what that puts out of date."""
    from elmod_assets.migration import migrate
    from elmod_assets.recipe.load import Draft
    from elmod_assets.store.home import Home
    from elmod_assets.store.stage import Catalog
    from elmod_assets.work import record_current

    found = Home.at(home)
    migrate(found)
    draft = (Draft.read(recipe) if recipe else found.draft()).with_settings(settings or ())
    catalog = Catalog(found, draft.resolve())
    catalog.check_names()
    found.create(draft)
    found.use(draft)
    record_current(catalog)
    say(f"The recipe is in {found.recipe_file}.\n{_what_is_pending(catalog)}")


def refresh(
    asset: Annotated[
        str, Argument(help="A pinned asset, extracted_shards, filtered_shards or mixed_token_stream.")
    ],
    workers: o.Workers = None,
    home: o.HomeOption = None,
) -> None:
    """Fits or downloads a pinned asset again, redoes an old release's work, or gives up a training run."""
    from elmod_assets.cli.runner import Runner
    from elmod_assets.crawl.extract import EXTRACTED
    from elmod_assets.curate.filters import FILTERED
    from elmod_assets.graph import NODES, node_named
    from elmod_assets.store.build import Builder
    from elmod_assets.store.stage import NO_SOURCE
    from elmod_assets.tokens.kept import give_up_run
    from elmod_assets.tokens.mix import MIX

    node = node_named(asset)
    catalog = o.open_catalog(home)
    stage = node.stages[0]
    if stage is MIX:
        give_up_run(catalog)
        catalog.reload()
        say(f"No training run keeps an earlier mix now. {_what_is_pending(catalog)}")
        return
    if not node.pinned and stage not in (EXTRACTED, FILTERED):
        pinned = ", ".join(name for name, other in NODES.items() if other.pinned)
        raise ElmodError(
            f"{asset} is not pinned, so `elmod run` keeps it up to date; the pinned assets are {pinned}."
        )
    for crawl in catalog.crawls if node.per_crawl else [NO_SOURCE]:
        Runner(catalog, workers=workers).materialize([node.name], crawl, refresh=True)
    if not node.pinned:
        builder = Builder(catalog, workers, report=warn)
        with builder.running():
            for corpus in catalog.corpora:
                if catalog.find(stage, corpus):
                    builder.make(stage, corpus, refresh=True)
    say(f"Refreshed {asset}. {_what_is_pending(catalog)}")


def remove(
    crawl: Annotated[str, Argument(help="One of the home's crawls.")], home: o.HomeOption = None
) -> None:
    """Takes a crawl out of the home. Its files stay until `elmod gc`."""
    from elmod_assets.store.builds import drop_builds, read_builds
    from elmod_assets.store.registry import changing_registry
    from elmod_assets.store.stage import NO_SOURCE
    from elmod_assets.tokens.kept import kept_mix
    from elmod_assets.tokens.mix import MixFacts

    catalog = o.open_catalog(home)
    # A source can also be left over from an earlier build, such as a corpus that the recipe no longer has.
    is_left_over = crawl in read_builds(catalog.home).heads.keys() - {NO_SOURCE, *catalog.sources}
    with changing_registry(catalog.home) as registry:
        if not (registry.crawls.pop(crawl, None) or is_left_over):
            raise ElmodError(
                f"The home has no crawl {crawl}; it has {', '.join(registry.crawls) or 'none of its own'}."
            )
        registry.ingested = [name for name in registry.ingested if name != crawl]
    drop_builds(catalog.home, crawl)
    say(f"Removed {crawl}. `elmod run` brings back the documents that were dropped as copies of its own.")
    if (mix := kept_mix(catalog)) and crawl in MixFacts.of(mix).crawls:
        warn("The training run goes on with its text; `elmod refresh mixed_token_stream` gives the run up.")
