"""Making Dagster's UI show what `elmod plan` says. It adds events, and keeps those that runs reported."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

import dagster as dg
from dagster._core.storage.event_log import SqlEventLogStorage
from dagster._core.storage.event_log.schema import AssetCheckExecutionsTable

from elmod_assets.assets.events import Built, Event, input_versions, out_of_date, says_out_of_date
from elmod_assets.assets.factory import CRAWLS
from elmod_assets.crawl.snapshot import RAW
from elmod_assets.graph import NODES, Node
from elmod_assets.lineage.address import explorer_url
from elmod_assets.store.files import fingerprint
from elmod_assets.store.runs import live_runs
from elmod_assets.store.stage import NO_SOURCE, SAMPLE, Catalog
from elmod_assets.work import Work, all_work, pending

_EVENTS_AT_ONCE = 150
_ENDED = [dg.DagsterRunStatus.SUCCESS, dg.DagsterRunStatus.FAILURE, dg.DagsterRunStatus.CANCELED]
Plan = dict[Work, Built | None]  # None for work that is missing or out of date


@dataclass
class Status:
    to_build: int  # assets and partitions
    corrected: int = 0  # those that Dagster showed wrongly
    state: str | None = None  # a hash of the plan and of Dagster's events; None if time ran out


def _latest(instance: dg.DagsterInstance, node: Node, crawls: set[str]) -> dict[str, dg.EventLogRecord]:
    """Returns the last materialization for each of the crawls that has one."""
    key = dg.AssetKey(node.name)
    wanted = crawls & instance.get_materialized_partitions(key) if node.per_crawl else crawls
    found: dict[str, dg.EventLogRecord] = {}
    while missing := sorted(wanted - found.keys()):
        only = dg.AssetRecordsFilter(key, missing if node.per_crawl else None)
        records = instance.fetch_materializations(only, min(len(missing), _EVENTS_AT_ONCE)).records
        if not records:
            break
        for record in records:
            found.setdefault(record.partition_key or NO_SOURCE, record)
    return found


def _later_run(
    instance: dg.DagsterInstance, work: Work, last: dg.EventLogRecord | None
) -> dg.DagsterRun | None:
    """Returns the run that has set out to build the work since its last materialization, if there is one."""
    key = dg.AssetKey(work.node.name)
    planned = instance.get_latest_planned_materialization_info(key, work.crawl or None)
    if planned and (not last or planned.storage_id > last.storage_id):
        return instance.get_run_by_id(planned.run_id)
    return None


def _report(instance: dg.DagsterInstance, event: Event) -> None:
    """Reports an event outside any run.

    Dagster's table has room for only one such result of a check and partition, so that is deleted first.
    """
    storage = instance.event_log_storage
    row = AssetCheckExecutionsTable.c
    if isinstance(event, dg.AssetCheckEvaluation) and isinstance(storage, SqlEventLogStorage):
        earlier = AssetCheckExecutionsTable.delete().where(
            row.asset_key == event.asset_key.to_string(),
            row.check_name == event.check_name,
            row.partition == event.partition,
            row.run_id == "",
        )
        with storage.index_connection() as connection:
            connection.execute(earlier)
    instance.report_runless_asset_event(event)


def _correct(
    instance: dg.DagsterInstance,
    work: Work,
    built: Built | None,
    last: dg.EventLogRecord | None,
    inputs: dict[str, str],
) -> bool:
    """Reports what Dagster must be told about the work, and returns whether there was anything.

    `built` is None for work that is missing or out of date.
    """
    shown = last.asset_materialization if last else None
    run = _later_run(instance, work, last)
    if run and not run.is_finished:
        return False
    has_failed = bool(run and run.is_failure)
    if built:
        if {manifest.run_id for manifest in built.manifests} & set(live_runs(built.catalog.home)):
            return False  # that run is about to report it
        if shown and not has_failed and built.is_shown_by(shown, inputs):
            return False
        events = built.events(inputs, reused=True)
    elif shown and not has_failed and not says_out_of_date(shown):
        events = [out_of_date(shown)]
    else:
        return False
    newest = _latest(instance, work.node, {work.crawl}).get(work.crawl)
    if (newest and newest.storage_id) == (last and last.storage_id):  # no run has reported meanwhile
        for event in events:
            _report(instance, event)
    return True


def _failed_partitions(instance: dg.DagsterInstance, node: Node, crawls: list[str]) -> set[str]:
    if not node.per_crawl:
        return set()
    statuses = instance.get_status_by_partition(dg.AssetKey(node.name), crawls, CRAWLS) or {}
    return {crawl for crawl, status in statuses.items() if status and status.name == "FAILED"}


def _correct_asset(instance: dg.DagsterInstance, node: Node, plan: Plan) -> Iterator[bool]:
    """Corrects one partition of an asset at a time, and yields whether Dagster had it wrong.

    It skips the partitions that are shown rightly, without a query for each.
    """
    crawls = [work.crawl for work in plan]
    inputs = input_versions(instance, node)
    latest = _latest(instance, node, set(crawls))
    failed = _failed_partitions(instance, node, crawls)
    for work, built in plan.items():
        last = latest.get(work.crawl)
        shown = last.asset_materialization if last else None
        if not shown:
            is_right = not built
        elif built:
            is_right = node.per_crawl and work.crawl not in failed and built.is_shown_by(shown, inputs)
        else:
            is_right = says_out_of_date(shown)
        if not is_right:
            yield _correct(instance, work, built, last, inputs)


def _show_partitions(instance: dg.DagsterInstance, node: Node, built: list[str]) -> None:
    """Makes the bar and the list of an asset's partitions show only these as materialized.

    They know no "unsynced", and one partition cannot be wiped. So this edits the cached set that they are
    drawn from, and the events stay.
    """
    key = dg.AssetKey(node.name)
    if instance.get_status_by_partition(key, [], CRAWLS) is None:  # the call brings the cache up to date
        return
    subset = CRAWLS.empty_subset().with_partition_keys(built).serialize()
    for record in instance.get_asset_records([key]):
        cache = record.asset_entry.cached_status
        if cache and cache.serialized_materialized_partition_subset != subset:
            corrected = cache._replace(serialized_materialized_partition_subset=subset)
            instance.update_asset_cached_status_data(key, corrected)


def _sync_partitions(instance: dg.DagsterInstance, catalog: Catalog) -> None:
    """Gives each crawl a partition, and deletes those of removed crawls that the index does not list.

    A partition that was added by hand stays.
    """
    name = CRAWLS.name or ""
    known = set(instance.get_dynamic_partitions(name))
    if new := [crawl for crawl in catalog.crawls if crawl not in known]:
        instance.add_dynamic_partitions(name, new)
    listed = catalog.registry.listed.get(catalog.recipe.crawl.index_url, ())
    once_in_use = {SAMPLE, *instance.get_materialized_partitions(dg.AssetKey(RAW.name))}
    for crawl in (known & once_in_use) - {*catalog.crawls, *listed}:
        instance.delete_dynamic_partition(name, crawl)


def _built(catalog: Catalog, work: Work) -> Built:
    manifests = [catalog.need(*unit) for unit in work.node.units(catalog, work.crawl)]
    return Built(catalog, work.crawl, manifests, work.node.name)


def _state_of(instance: dg.DagsterInstance, catalog: Catalog, plan: Plan) -> str:
    """Returns a hash that changes whenever there may be something to correct."""
    entries = [record.asset_entry for record in instance.get_asset_records()]
    return fingerprint(
        [(work.crawl, built and built.key) for work, built in plan.items()],
        sorted(entry.last_materialization_storage_id or 0 for entry in entries),
        instance.get_runs_count(dg.RunsFilter(statuses=_ENDED)),
        explorer_url(catalog.home),
        sorted(live_runs(catalog.home)),
    )


def show_plan(
    instance: dg.DagsterInstance, catalog: Catalog, seconds: float, state: str | None = None
) -> Status:
    """Corrects what Dagster shows. It stops after about `seconds`, and a later call goes on.

    `state` is that of the call before. While it stays the same, no event is looked at.
    """
    deadline = time.monotonic() + seconds
    with catalog.home.lock("status"):
        catalog.release()
        _sync_partitions(instance, catalog)
        todo = set(pending(catalog, NODES, catalog.crawls))
        plan = {
            work: None if work in todo else _built(catalog, work) for work in all_work(catalog, set(NODES))
        }
        status = Status(len(todo), state=_state_of(instance, catalog, plan))
        for node in NODES.values():
            of_node = {work: built for work, built in plan.items() if work.node is node}
            if status.state and status.state != state:
                for was_wrong in _correct_asset(instance, node, of_node):
                    if was_wrong:
                        status.corrected += 1
                    if status.corrected and time.monotonic() > deadline:
                        status.state = None
                        break
            if node.per_crawl:
                _show_partitions(instance, node, [work.crawl for work, built in of_node.items() if built])
    return status
