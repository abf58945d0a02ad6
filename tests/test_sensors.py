import gzip
import json
import os
import re
import subprocess
import sys
import time

import dagster as dg
import pytest
from faults import format_1_home
from support import NO_LLM, build, make_home, prose, sql, stored_files, write_jsonl, write_warc

from elmod_assets.assets.events import says_out_of_date
from elmod_assets.assets.status import show_plan
from elmod_assets.curate.dedup.stage import DEDUPLICATED
from elmod_assets.definitions import ASSETS, defs
from elmod_assets.lineage import address
from elmod_assets.lineage.explorer.app import create_app
from elmod_assets.migration import migrate
from elmod_assets.resources.store import StoreResource
from elmod_assets.store.home import Home
from elmod_assets.store.runs import live_runs
from elmod_assets.store.stage import Catalog


@pytest.fixture
def instance():
    with dg.instance_for_test({"telemetry": {"enabled": False}}) as instance:
        yield instance


def tick(name, catalog, instance, cursor=None):
    resources = {"store": StoreResource(home=str(catalog.home.path))}
    with dg.build_sensor_context(
        instance, cursor, definitions=defs, resources=resources, instance_ref=instance.get_ref()
    ) as context:
        return defs.resolve_sensor_def(name).evaluate_tick(context)


def publish(mirror, *crawls, files=True):
    (mirror / "collinfo.json").write_text(json.dumps([{"id": crawl} for crawl in reversed(crawls)]))
    for crawl in crawls if files else ():
        write_warc(mirror / "crawl-data" / crawl / "0.warc.gz", {crawl: prose(crawl)})
        (mirror / "crawl-data" / crawl / "warc.paths.gz").write_bytes(
            gzip.compress(f"crawl-data/{crawl}/0.warc.gz".encode())
        )


@pytest.fixture
def watching(tmp_path):
    crawl = {
        "index_url": tmp_path / "collinfo.json",
        "data_url": tmp_path,
        "poll_seconds": 1,
        "run_attempts": 2,
    }
    return make_home(tmp_path / "home", {"crawl": crawl, "rephrase": {"token_budget": None}})


def test_the_first_tick_registers_without_runs_and_a_new_crawl_waits_for_its_files(
    tmp_path, watching, instance
):
    old = ["CC-MAIN-2012", *(f"CC-MAIN-2080-{n:03}" for n in range(120))]
    publish(tmp_path, *old, files=False)
    first = tick("crawl_sensor", watching, instance)
    assert first.run_requests == []
    assert "CC-MAIN-2012 is stored as ARC" in first.skip_message
    assert set(first.dynamic_partitions_requests[0].partition_keys) == {"sample", *old[1:]}
    publish(tmp_path, *old, "CC-MAIN-2090-05", files=False)
    assert "its files are not there yet" in tick("crawl_sensor", watching, instance).skip_message
    publish(tmp_path, "CC-MAIN-2090-05")
    assert "not yet time" in tick("crawl_sensor", watching, instance, str(time.time() + 60)).skip_message
    (request,) = tick("crawl_sensor", watching, instance).run_requests
    assets = {key.to_user_string() for key in request.asset_selection}
    assert request.partition_key == "CC-MAIN-2090-05"
    assert {"raw_snapshot", "fwe_de_scores"} <= assets
    assert "rephrased_corpus" not in assets


def test_an_index_that_fails_is_not_asked_again_at_the_next_tick(watching, instance):
    catalog = make_home(watching.home.path, {"crawl": {"poll_seconds": 3600}})
    failed = tick("crawl_sensor", catalog, instance)
    assert "collinfo.json does not exist" in failed.skip_message
    assert "not yet time" in tick("crawl_sensor", catalog, instance, failed.cursor).skip_message


def test_a_failed_run_is_tried_again_a_bounded_number_of_times(tmp_path, watching, instance):
    publish(tmp_path, "CC-MAIN-2090-01")
    tick("crawl_sensor", watching, instance)
    publish(tmp_path, "CC-MAIN-2090-01", "CC-MAIN-2090-05")
    keys = []
    for _ in range(3):
        for request in tick("crawl_sensor", watching, instance).run_requests:
            run = instance.add_run(dg.DagsterRun("build_crawl", tags=request.tags))
            assert tick("crawl_sensor", watching, instance).run_requests == []
            instance.report_run_failed(run)
            keys.append(request.run_key)
            time.sleep(1.1)
    assert len(keys) == len(set(keys)) == 2
    assert "CC-MAIN-2090-05 has failed 2 times" in tick("crawl_sensor", watching, instance).skip_message


def test_the_demo_does_not_watch_the_index(tmp_path, instance):
    assert "not watched" in tick("crawl_sensor", make_home(tmp_path / "home"), instance).skip_message


def test_the_inbox_waits_until_a_folder_has_stopped_changing(tmp_path, instance):
    catalog = make_home(
        tmp_path / "home", NO_LLM, {"crawl": {"inbox": tmp_path / "inbox", "inbox_settle_seconds": 1}}
    )
    folder, cursor = tmp_path / "inbox" / "Mai 2090", None

    def settled():
        nonlocal cursor
        first = tick("inbox_sensor", catalog, instance, cursor)
        assert first.run_requests == []
        time.sleep(1.05)
        second = tick("inbox_sensor", catalog, instance, first.cursor)
        cursor = second.cursor
        return [request.partition_key for request in second.run_requests]

    os.utime(write_warc(folder / "a.warc.gz", {"a": prose(1)}), (0, 0))
    unfinished = write_warc(folder / "b.warc.gz.part", {"b": prose(2)})
    assert settled() == []
    unfinished.rename(folder / "b.warc.gz")
    assert settled() == ["Mai-2090"]


def latest(instance, asset):
    return instance.get_latest_materialization_event(dg.AssetKey(asset)).asset_materialization


def launch(instance, catalog, job, assets=None, crawl=None, **store):
    """As the UI does."""
    return defs.resolve_job_def(job).execute_in_process(
        {
            "resources": {
                "store": {"config": {"home": str(catalog.home.path), **store}},
                "compute": {"config": {"workers": 1}},
            }
        },
        instance,
        crawl,
        raise_on_error=False,
        asset_selection=assets and [dg.AssetKey(asset) for asset in assets],
    )


def failure_of(result):
    (event,) = result.get_step_failure_events()
    return event.event_specific_data.error.message


def test_only_its_own_job_fits_a_pinned_asset_again(sample, instance):
    before = stored_files(sample.home, "tokenizer")
    assert launch(instance, sample, "build_mix", ["tokenizer"]).success
    assert stored_files(sample.home, "tokenizer") == before
    assert launch(instance, sample, "refresh_tokenizer").success
    assert latest(instance, "tokenizer").metadata["reused"].value is False
    assert all(spec.description for asset in ASSETS for spec in asset.check_specs)


def test_a_variant_leaves_the_assets_alone_and_links_follow_the_port(sample, instance):
    instance.add_dynamic_partitions("crawl", ["sample"])
    assets, settings = ["filtered_shards", "deduplicated_shards"], ["filters.document.min_words=100"]
    assert launch(instance, sample, "build_crawl", assets, "sample").success
    own = latest(instance, "deduplicated_shards")
    assert launch(instance, sample, "build_crawl", assets, "sample", settings=settings).success
    assert latest(instance, "deduplicated_shards") == own
    assert Catalog(sample.home, sample.home.recipe(settings=settings)).find(DEDUPLICATED, "sample")

    make_home(sample.home.path, {"filters": {"document": {"min_words": 100}}})
    address.remember(sample.home, address.Addresses(port=4000))
    show_plan(instance, make_home(sample.home.path), seconds=600)
    now = latest(instance, "deduplicated_shards").metadata
    assert now["documents_out"].value < own.metadata["documents_out"].value
    assert now["explorer"].value == "http://127.0.0.1:4001/crawl/sample"
    assert show_plan(instance, make_home(sample.home.path), seconds=600).corrected == 0


def test_a_change_can_be_undone_again_and_again(sample, instance):
    for words in (50, 100, 50, 100, 50):
        catalog = make_home(sample.home.path, {"filters": {"document": {"min_words": words}}})
        assert bool(show_plan(instance, catalog, 600).corrected)
        assert says_out_of_date(latest(instance, "exclusions")) == (words == 100)


def test_the_mix_does_not_lose_a_crawl_and_the_sample_does_not_come_back(sample, instance, tmp_path):
    files = {
        c: [write_jsonl(tmp_path / f"{c}.jsonl", {f"{c}{n}": prose(f"{c}{n}") for n in range(9)})]
        for c in "ab"
    }
    catalog = build(
        make_home(sample.home.path, {"mix": {"min_score": 0}}, crawls=files), "mixed_token_stream"
    )
    write_jsonl(tmp_path / "b.jsonl", {"new": prose("new")})
    build(catalog, "extracted_shards")
    wanted = "The mix would lose what is out of date: b;"
    assert wanted in failure_of(launch(instance, catalog, "build_mix", ["mixed_token_stream"]))
    assert re.search(f"{wanted}.* next tick is in \\d+ s", tick("mix_sensor", catalog, instance).skip_message)
    instance.add_dynamic_partitions("crawl", ["sample"])
    assert "only stands in" in failure_of(
        launch(instance, catalog, "build_crawl", ["raw_snapshot"], "sample")
    )
    assert make_home(catalog.home.path).crawls == ["a", "b"]


def test_a_home_of_format_version_1_shows_whole_in_both_uis(tmp_path, instance):
    migrate(home := Home.at(format_1_home(tmp_path)))
    catalog = Catalog(home, home.recipe())
    show_plan(instance, catalog, seconds=600)
    assert latest(instance, "annealed_checkpoint").metadata["loss"].value > 0
    client = create_app(home, index_seconds=None).test_client()
    for path in ("/signals", "/crawl/sample", "/crawl/sample/domains", "/training", "/corpus?crawl=english"):
        assert client.get(path).status_code == 200
    ((kept,),) = sql(catalog, "SELECT count(*) FROM corpus")
    assert f'id="total">{kept}<' in client.get("/corpus").text


def test_training_follows_the_mix_once_and_a_killed_run_is_closed(sample, instance):
    assert tick("mix_sensor", sample, instance).run_requests == []
    (request,) = tick("training_sensor", sample, instance).run_requests
    assert dg.AssetKey("evaluation") in request.asset_selection
    run = instance.add_run(
        dg.DagsterRun("build_model", tags=request.tags, status=dg.DagsterRunStatus.STARTED)
    )
    assert tick("training_sensor", sample, instance).run_requests == []
    dying = (
        "import os, sys; from elmod_assets.store.home import Home; from elmod_assets.store.runs "
        "import running\n"
        "with running(Home.at(sys.argv[1]), sys.argv[2]): os._exit(9)"
    )
    subprocess.run([sys.executable, "-c", dying, sample.home.path, run.run_id])
    assert live_runs(sample.home) == []
    tick("mix_sensor", sample, instance)
    assert instance.get_run_by_id(run.run_id).status == dg.DagsterRunStatus.FAILURE
