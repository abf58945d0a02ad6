"""What a run in the UI may not do by accident."""

from elmod_assets.errors import ElmodError
from elmod_assets.recipe.settings import GERMAN
from elmod_assets.store.builds import read_builds
from elmod_assets.store.stage import NO_SOURCE, SAMPLE, Catalog
from elmod_assets.tokens.kept import kept_mix
from elmod_assets.tokens.mix import MIX, MixFacts
from elmod_assets.tokens.sources import CRAWLED, mix_weights, ready_crawls
from elmod_assets.tokens.tokenize import TOKENIZED


def refuse_the_sample(catalog: Catalog, crawl: str) -> None:
    if crawl == SAMPLE and SAMPLE not in catalog.crawls and catalog.registry.crawls:
        raise ElmodError("The sample only stands in until a home has crawls of its own; choose one of those.")


def refuse_to_lose_crawls(catalog: Catalog, tokenized: bool = True) -> None:
    """Raises if a new mix would lack a crawl that the last one had, and that the home still has.

    With `tokenized` off, a crawl that is curated and scored counts as ready for the mix.
    """
    last = read_builds(catalog.home).manifest(catalog.home, MIX.name, NO_SOURCE)
    if not last or kept_mix(catalog) or not mix_weights(catalog.recipe).get(GERMAN):
        return
    ready = set(ready_crawls(catalog))
    if tokenized:
        ready = {crawl for crawl in ready if catalog.find(TOKENIZED[CRAWLED], crawl)}
    not_ready = set(catalog.crawls) - ready
    if lost := [crawl for crawl in MixFacts.of(last).crawls if crawl in not_ready]:
        raise ElmodError(
            f"The mix would lose what is out of date: {', '.join(lost)}; launch the job build_all or use "
            "`elmod run`, or give a crawl up with `elmod remove`."
        )
