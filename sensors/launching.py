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
_HAS_RUN = "has had its run"
_UP_TO_DATE = "is up to date"
Tick = Callable[[dg.SensorEvaluationContext, Catalog], dg.SensorResult]


def _tick_seconds(slowest: int) -> int:
    try:
        return min(slowest, Home.at().recipe().crawl.poll_seconds)
    except ElmodError:  # every tick will say what is wrong
        return slowest


def sensor_for(job: object, running: bool = True, slowest: int = 30) -> Callable[[Tick], dg.SensorDefinition]:
    """Returns a decorator that makes a sensor of a function. `slowest` is the longest pause, in seconds."""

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
            return dg.SensorResult(
                skip_reason=note,
                cursor=result.cursor,
                dynamic_partitions_requests=result.dynamic_partitions_requests,
            )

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
    """Returns a request for a run that builds the work, or else the end of a sentence on why there is none.

    Runs with the same `goal` are attempts at one thing. After each failure the wait doubles.
    """
    settings = catalog.recipe.crawl
    earlier = context.instance.get_run_records(dg.RunsFilter(tags={_GOAL: goal}))
    if any(not record.dagster_run.is_finished for record in earlier):
        return "is being built"
    if any(record.dagster_run.is_success for record in earlier):
        return _HAS_RUN
    keys = [dg.AssetKey(item.node.name) for item in work]
    if not keys:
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
    """Requests a run for each of `crawls` that needs one. The home's crawls and `known` get partitions."""
    partitions = set(context.instance.get_dynamic_partitions(CRAWLS.name or ""))
    new = [name for name in dict.fromkeys([*catalog.crawls, *known]) if name not in partitions]
    names = set(CRAWL_ASSETS)
    if catalog.recipe.rephrase.token_budget is None:  # rephrasing costs money, so it needs a budget
        names.discard(REPHRASED_CORPUS.name)
    outcomes: dict[str, dg.RunRequest | str] = {}
    for crawl in crawls:
        if crawl in catalog.crawls:
            goal = f"{crawl}:{fingerprint(catalog.registry.crawls[crawl])[:8]}"
            outcomes[crawl] = attempt(context, catalog, goal, _pending_lazily(catalog, names, crawl), crawl)
    # A crawl's robots.txt records count for the others too, whoever built those.
    for crawl in awaiting_opt_outs(catalog):
        if not isinstance(outcomes.get(crawl), dg.RunRequest):
            goal = f"{crawl}:opt-outs:{catalog.fingerprint(EXCLUSIONS, crawl)}"
            outcomes[crawl] = attempt(context, catalog, goal, _pending_lazily(catalog, names, crawl), crawl)
    requests = []
    notes = [note]
    for crawl, outcome in outcomes.items():
        if isinstance(outcome, dg.RunRequest):
            requests.append(outcome)
        elif outcome not in (_HAS_RUN, _UP_TO_DATE):
            notes.append(f"{crawl} {outcome}.")
    return dg.SensorResult(
        run_requests=requests,
        skip_reason=None if requests else " ".join(notes),
        cursor=cursor,
        dynamic_partitions_requests=[CRAWLS.build_add_request(new)] if new else [],
    )


def _pending_lazily(catalog: Catalog, names: set[str], crawl: str) -> Iterable[Work]:
    """Finds the crawl's pending work only if it is asked for. A tick has 60 s, and most crawls are done."""
    yield from pending(catalog, names, [crawl])
