"""What the sensors share: their pace, and runs that are tried a bounded number of times."""

import time
from collections.abc import Callable, Iterable

import dagster as dg

from elmod_assets.assets.factory import CRAWLS
from elmod_assets.assets.jobs import CRAWL_ASSETS
from elmod_assets.assets.making import failing_plainly
from elmod_assets.curate.exclusions import EXCLUSIONS, awaiting_opt_outs
from elmod_assets.errors import ElmodError, store_errors
from elmod_assets.resources.store import StoreResource, close_dead_runs
from elmod_assets.store.files import fingerprint
from elmod_assets.store.home import Home
from elmod_assets.store.stage import Catalog
from elmod_assets.synthetic.rephrase import REPHRASED_CORPUS
from elmod_assets.work import Work, pending

_GOAL = "elmod/goal"  # the same on every attempt at one thing
_DONE = _HAS_RUN, _UP_TO_DATE = "has had its run", "is up to date"
Tick = Callable[[dg.SensorEvaluationContext, Catalog], dg.SensorResult]


def _tick_seconds(slowest: int) -> int:
    try:
        return min(slowest, Home.at().recipe().crawl.poll_seconds)
    except ElmodError:  # every tick will say what is wrong
        return slowest


def sensor_for(job: object, running: bool = True, slowest: int = 30) -> Callable[[Tick], dg.SensorDefinition]:
    def define(tick: Tick) -> dg.SensorDefinition:
        status = dg.DefaultSensorStatus.RUNNING if running else dg.DefaultSensorStatus.STOPPED
        seconds = _tick_seconds(slowest)

        def evaluate(context: dg.SensorEvaluationContext, store: StoreResource) -> dg.SensorResult:
            with failing_plainly():
                close_dead_runs(store.catalog.home, context.instance)
                with store_errors():
                    result = tick(context, store.catalog)
            if not result.skip_reason:
                return result
            note = f"{result.skip_reason.skip_message} The next tick is in {seconds} s."
            return dg.SensorResult(None, note, result.cursor, result.dynamic_partitions_requests)

        options = {"name": tick.__name__, "description": tick.__doc__, "minimum_interval_seconds": seconds}
        return dg.sensor(job=job, default_status=status, **options)(evaluate)  # type: ignore[arg-type]

    return define


def attempt(
    context: dg.SensorEvaluationContext,
    catalog: Catalog,
    goal: str,
    work: Iterable[Work],
    crawl: str | None = None,
) -> dg.RunRequest | str:
    """Returns a run, or says why there is none."""
    settings = catalog.recipe.crawl
    earlier = context.instance.get_run_records(dg.RunsFilter(tags={_GOAL: goal}))
    if any(not record.dagster_run.is_finished for record in earlier):
        return "is being built"
    if any(record.dagster_run.is_success for record in earlier):
        return _HAS_RUN
    if not (keys := [dg.AssetKey(item.node.name) for item in work]):
        return _UP_TO_DATE
    if any(record.dagster_run.status == dg.DagsterRunStatus.CANCELED for record in earlier):
        return "had its run cancelled, and waits for you to launch one"
    if len(earlier) >= settings.run_attempts:
        return f"has failed {len(earlier)} times, which is all that crawl.run_attempts allows"
    if earlier:
        due = (earlier[0].end_time or 0) + min(settings.poll_seconds, 60 * 2 ** len(earlier))
        if time.time() < due:
            return f"has failed, and is tried again in {due - time.time():,.0f} s"
    tags = {_GOAL: goal, "until": keys[-1].path[0]}
    return dg.RunRequest(f"{goal}:{len(earlier) + 1}", tags=tags, partition_key=crawl, asset_selection=keys)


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
    outcomes: dict[str, dg.RunRequest | str] = {}
    for crawl in (crawl for crawl in crawls if crawl in catalog.crawls):
        goal = f"{crawl}:{fingerprint(catalog.registry.crawls[crawl])[:8]}"
        outcomes[crawl] = attempt(context, catalog, goal, _lazily(catalog, names, crawl), crawl)
    # A crawl's robots.txt records count for the others too, whoever built those.
    for crawl in awaiting_opt_outs(catalog):
        if not isinstance(outcomes.get(crawl), dg.RunRequest):
            goal = f"{crawl}:opt-outs:{catalog.fingerprint(EXCLUSIONS, crawl)}"
            outcomes[crawl] = attempt(context, catalog, goal, _lazily(catalog, names, crawl), crawl)
    requests = [outcome for outcome in outcomes.values() if isinstance(outcome, dg.RunRequest)]
    waiting = [f"{c} {why}." for c, why in outcomes.items() if isinstance(why, str) and why not in _DONE]
    additions = [CRAWLS.build_add_request(new)] if new else []
    return dg.SensorResult(requests, None if requests else " ".join([note, *waiting]), cursor, additions)


def _lazily(catalog: Catalog, names: set[str], crawl: str) -> Iterable[Work]:
    """A tick has 60 s, and most of 120 crawls are long done."""
    yield from pending(catalog, names, [crawl])
