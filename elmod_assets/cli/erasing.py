"""The commands that delete."""

from contextlib import suppress
from typing import Annotated

from typer import Abort, Argument, Option, confirm

from elmod_assets.cli import options as o
from elmod_assets.cli.terminal import say, show_table
from elmod_assets.errors import ElmodError

_SHOWN = 20


def forget(
    targets: Annotated[list[str], Argument(metavar="URL|DOMAIN|DOC_ID...")],
    yes: Annotated[bool, Option("--yes", help="Does not ask.")] = False,
    duplicates: Annotated[
        bool | None, Option(help="Whether their copies elsewhere go too. Default: ask.")
    ] = None,
    home: o.HomeOption = None,
) -> None:
    """Removes documents from every stored file, and keeps them out of future crawls."""
    from elmod_assets.lineage.forget import consequences, scope_of, take_down, with_duplicates
    from elmod_assets.tokens.kept import kept_mix

    catalog = o.open_catalog(home)
    scope = scope_of(catalog, targets)
    show_table(scope.documents.head(_SHOWN).to_dicts(), f"{scope.documents.height:,} stored documents match")
    wider = with_duplicates(catalog, scope)
    if (copies := wider.documents.join(scope.documents, "doc_id", "anti")).height:
        show_table(copies.head(_SHOWN).to_dicts(), f"{copies.height:,} more are copies of them")
        if duplicates is None:
            duplicates = not yes and confirm("Take the copies down too?")
        say(
            "The copies go too."
            if duplicates
            else "The copies keep their stored text; --duplicates takes it too. Those that are dropped "
            "stay out of the corpus; if one is the original, first add this site to lists.exclude and run."
        )
    scope = wider if duplicates else scope
    effects = consequences(catalog, scope)
    say(
        f"\nWith them go {effects['derived']:,} derived documents, stored LLM replies, and tokens in "
        f"{len(effects['mixes'])} mixes."
    )
    if not yes:
        confirm("Remove their text for good?", abort=True)
    finished = take_down(catalog, scope.wanted)
    done = "Removed, and" if scope.documents.height else "Nothing stored matches, but it is"
    say(f"{done} kept out of future crawls.")
    if effects["mixes"] and kept_mix(catalog):
        say(
            "The training run goes on without this text. To train anew from step 0, "
            "run `elmod refresh mixed_token_stream`."
        )
    elif effects["mixes"]:
        say("The mix is out of date.")
    if not finished:
        say("A run is at work. What it writes meanwhile is removed when it ends.")
    if not catalog.takedowns.purged:
        raise ElmodError(
            "The bucket did not allow deleting old versions of its files, which may hold the text; "
            "grant the permissions in docs/deployment.md, and run this command again."
        )
    for kind, what in (("checkpoints", "were trained on them"), ("exports", "may hold them")):
        if effects[kind]:
            say(f"These {kind} {what}, and are not changed:\n  " + "\n  ".join(effects[kind]))


def gc(
    dry_run: Annotated[bool, Option("--dry-run", help="Only says what it would free.")] = False,
    old_models: Annotated[
        bool, Option("--old-models", help="Frees all checkpoints but the recipe's newest too.")
    ] = False,
    yes: Annotated[bool, Option("--yes", help="Deletes text whose input is gone without asking.")] = False,
    home: o.HomeOption = None,
) -> None:
    """Frees outputs that neither the home's recipe, its last build nor a checkpoint's lineage uses."""
    from elmod_assets.lineage.collect import OnlyCopy, collect

    def may_lose(copies: list[OnlyCopy]) -> bool:
        title = "Text that no build uses, and whose input is gone or has changed"
        show_table([copy._asdict() for copy in copies], title)
        with suppress(Abort):
            if yes or (not dry_run and confirm("Delete this text for good?")):
                return True
        say("This text stays; --yes deletes it.")
        return False

    freed = collect(o.open_catalog(home), old_models, dry_run, may_lose)
    if freed:
        show_table([{"stage": stage, "bytes": size} for stage, size in freed.items()])
    say(f"{'Would free' if dry_run else 'Freed'} {sum(freed.values()) / 1e6:,.1f} MB.")
