"""What the sensors share: their pace, and runs that are tried a bounded number of times."""

import time
from collections.abc import Callable, Iterable

import dagster as dg

from elmod_assets.assets.factory import CRAWLS
from elmod_assets.assets.jobs import CRAWL_ASSETS
from elmod_assets.curate.exclusions import EXCLUSIONS, awaiting_opt_outs
from elmod_assets.errors import ElmodError, store_errors
from elmod_assets.resources.store import StoreResource, close_dead_runs
from elmod_assets.store.files import fingerprint
from elmod_assets.store.home import Home
from elmod_assets.store.stage import Catalog
from elmod_assets.synthetic.rephrase import REPHRASED_CORPUS
from elmod_assets.work import Work, pending

_GOAL = "elmod/goal"  # the same on every attempt at one thing
_SLOWEST_TICK = 30
Tick = Callable[[dg.SensorEvaluationContext, Catalog], dg.SensorResult]


def _tick_seconds() -> int:
    try:
        return min(_SLOWEST_TICK, Home.at().recipe().crawl.poll_seconds)
    except ElmodError:  # every tick will say what is wrong
        return _SLOWEST_TICK


def sensor_for(job: object, running: bool = True) -> Callable[[Tick], dg.SensorDefinition]:
    def define(tick: Tick) -> dg.SensorDefinition:
        status = dg.DefaultSensorStatus.RUNNING if running else dg.DefaultSensorStatus.STOPPED

        def evaluate(context: dg.SensorEvaluationContext, store: StoreResource) -> dg.SensorResult:
            try:
                close_dead_runs(store.catalog.home, context.instance)
                with store_errors():
                    return tick(context, store.catalog)
            except ElmodError as error:
                raise dg.Failure(str(error)) from None

        options = {
            "name": tick.__name__,
            "description": tick.__doc__,
            "minimum_interval_seconds": _tick_seconds(),
        }
        return dg.sensor(job=job, default_status=status, **options)(evaluate)  # type: ignore[arg-type]

    return define


def attempt(
    context: dg.SensorEvaluationContext,
    catalog: Catalog,
    goal: str,
    work: Iterable[Work],
    crawl: str | None = None,
) -> list[dg.RunRequest]:
    """A run, unless one is under way, has succeeded, has failed too often, or has only just failed."""
    settings = catalog.recipe.crawl
    earlier = context.instance.get_run_records(dg.RunsFilter(tags={_GOAL: goal}))
    if len(earlier) >= settings.run_attempts or any(
        r.dagster_run.status != dg.DagsterRunStatus.FAILURE for r in earlier
    ):
        return []
    if earlier and time.time() - (earlier[0].end_time or 0) < min(
        settings.poll_seconds, 60 * 2 ** len(earlier)
    ):
        return []
    keys = [dg.AssetKey(item.node.name) for item in work]
    request = dg.RunRequest(
        f"{goal}:{len(earlier) + 1}", tags={_GOAL: goal}, partition_key=crawl, asset_selection=keys
    )
    return [request] if keys else []


def build_crawls(
    context: dg.SensorEvaluationContext,
    catalog: Catalog,
    crawls: Iterable[str],
    note: str,
    known: Iterable[str] = (),
    cursor: str | None = None,
) -> dg.SensorResult:
    """Gives the home's crawls and `known` a partition, and `crawls` a run."""
    partitions = set(context.instance.get_dynamic_partitions(CRAWLS.name or ""))
    new = [name for name in dict.fromkeys([*catalog.crawls, *known]) if name not in partitions]
    # Rephrasing costs money, so it needs a budget to follow unasked.
    names = CRAWL_ASSETS - (
        {REPHRASED_CORPUS.name} if catalog.recipe.rephrase.token_budget is None else set()
    )
    requests = []
    for crawl in (crawl for crawl in crawls if crawl in catalog.crawls):
        goal = f"{crawl}:{fingerprint(catalog.registry.crawls[crawl])[:8]}"
        requests += attempt(context, catalog, goal, _lazily(catalog, names, crawl), crawl)
    # A crawl's robots.txt records count for the others too, whoever built those.
    for crawl in awaiting_opt_outs(catalog):
        if not any(request.partition_key == crawl for request in requests):
            goal = f"{crawl}:opt-outs:{catalog.fingerprint(EXCLUSIONS, crawl)}"
            requests += attempt(context, catalog, goal, _lazily(catalog, names, crawl), crawl)
    additions = [CRAWLS.build_add_request(new)] if new else []
    return dg.SensorResult(requests, None if requests else note, cursor, additions)


def _lazily(catalog: Catalog, names: set[str], crawl: str) -> Iterable[Work]:
    """A tick has 60 s, and most of 120 crawls are long done."""
    yield from pending(catalog, names, [crawl])
