"""Making Dagster's UI show what `elmod plan` says. What runs have reported stays."""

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
_ENDED = [dg.DagsterRunStatus[name] for name in ("SUCCESS", "FAILURE", "CANCELED")]


@dataclass
class Status:
    to_build: int
    corrected: int = 0
    state: str | None = None  # a hash of the plan and of Dagster's events; None if time ran out


def _latest(instance: dg.DagsterInstance, node: Node, crawls: set[str]) -> dict[str, dg.EventLogRecord]:
    """The last materialization for each of the crawls that has one."""
    key, found = dg.AssetKey(node.name), dict[str, dg.EventLogRecord]()
    wanted = crawls & instance.get_materialized_partitions(key) if node.per_crawl else crawls
    while missing := sorted(wanted - found.keys()):
        only = dg.AssetRecordsFilter(key, missing if node.per_crawl else None)
        if not (records := instance.fetch_materializations(only, min(len(missing), _EVENTS_AT_ONCE)).records):
            break
        for record in records:
            found.setdefault(record.partition_key or NO_SOURCE, record)
    return found


def _later_run(
    instance: dg.DagsterInstance, work: Work, last: dg.EventLogRecord | None
) -> dg.DagsterRun | None:
    """The run that has set out to build it since its last materialization."""
    planned = instance.get_latest_planned_materialization_info(
        dg.AssetKey(work.node.name), work.crawl or None
    )
    is_later = planned and (not last or planned.storage_id > last.storage_id)
    return instance.get_run_by_id(planned.run_id) if planned and is_later else None


def _report(instance: dg.DagsterInstance, event: Event) -> None:
    """Dagster's table has room for one result without a run for each check and partition."""
    storage, row = instance.event_log_storage, AssetCheckExecutionsTable.c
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
    """Whether Dagster had to be told. `built` is None for work that the plan would build."""
    shown, run = last and last.asset_materialization, _later_run(instance, work, last)
    if run and not run.is_finished:
        return False
    has_failed = bool(run and run.is_failure)
    if built:
        if not {manifest.run_id for manifest in built.manifests}.isdisjoint(live_runs(built.catalog.home)):
            return False  # that run is about to report it
        if shown and not has_failed and built.is_told_by(shown, inputs):
            return False
        events = built.events(inputs, reused=True)
    elif shown and not has_failed and not says_out_of_date(shown):
        events = [out_of_date(shown)]
    else:
        return False
    newest = _latest(instance, work.node, {work.crawl}).get(work.crawl)
    if (newest and newest.storage_id) == (last and last.storage_id):  # or a run has reported meanwhile
        for event in events:
            _report(instance, event)
    return True


def _to_look_at(
    instance: dg.DagsterInstance, node: Node, plan: dict[Work, Built | None]
) -> Iterator[tuple[Work, Built | None, dg.EventLogRecord | None, dict[str, str]]]:
    """Leaves out the partitions that are shown rightly, without a query for each."""
    crawls, inputs = [work.crawl for work in plan], input_versions(instance, node)
    latest = _latest(instance, node, set(crawls))
    statuses = (
        instance.get_status_by_partition(dg.AssetKey(node.name), crawls, CRAWLS) if node.per_crawl else {}
    )
    failed = {crawl for crawl, status in (statuses or {}).items() if status and status.name == "FAILED"}
    for work, built in plan.items():
        shown = (last := latest.get(work.crawl)) and last.asset_materialization
        if built:
            is_right = bool(
                shown and node.per_crawl and work.crawl not in failed and built.is_told_by(shown, inputs)
            )
        else:
            is_right = not shown or says_out_of_date(shown)
        if not is_right:
            yield work, built, last, inputs


def _show_partitions(instance: dg.DagsterInstance, node: Node, built: list[str]) -> None:
    """The bar and the list of an asset's partitions know no "unsynced", and one partition cannot be wiped.

    They are drawn from a cached set, so one that is out of date is taken out of it. Its events stay.
    """
    key = dg.AssetKey(node.name)
    status = instance.get_status_by_partition(key, [], CRAWLS)  # brings the cache up to date
    for record in instance.get_asset_records([key]) if status is not None else ():
        subset = CRAWLS.empty_subset().with_partition_keys(built).serialize()
        if (cache := record.asset_entry.cached_status) and (
            cache.serialized_materialized_partition_subset != subset
        ):
            instance.update_asset_cached_status_data(
                key, cache._replace(serialized_materialized_partition_subset=subset)
            )


def _keep_partitions(instance: dg.DagsterInstance, catalog: Catalog) -> None:
    """A removed crawl loses its partition, unless the index lists it. One that was added by hand stays."""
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


def show_plan(
    instance: dg.DagsterInstance, catalog: Catalog, seconds: float, state: str | None = None
) -> Status:
    """It stops after about `seconds`, and a later call goes on. `state` is that of the call before."""
    deadline = time.monotonic() + seconds
    with catalog.home.lock("status"):
        catalog.release()
        _keep_partitions(instance, catalog)
        todo = set(pending(catalog, NODES, catalog.crawls))
        plan = {w: None if w in todo else _built(catalog, w) for w in all_work(catalog, set(NODES))}
        entries = [record.asset_entry for record in instance.get_asset_records()]
        now = fingerprint(
            [(work.crawl, built and built.key) for work, built in plan.items()],
            sorted(entry.last_materialization_storage_id or 0 for entry in entries),
            instance.get_runs_count(dg.RunsFilter(statuses=_ENDED)),
            explorer_url(catalog.home),
            sorted(live_runs(catalog.home)),
        )
        status = Status(len(todo), state=now)
        for node in NODES.values():
            own = {work: built for work, built in plan.items() if work.node is node}
            if now != state and status.state:
                for doubtful in _to_look_at(instance, node, own):
                    status.corrected += _correct(instance, *doubtful)
                    if status.corrected and time.monotonic() > deadline:
                        status.state = None
                        break
            if node.per_crawl:
                _show_partitions(instance, node, [work.crawl for work, built in own.items() if built])
    return status
