import gzip
import json
import os
import subprocess
import sys
import time

import dagster as dg
import pytest
from support import NO_LLM, make_home, prose, write_warc

from elmod_assets.definitions import defs
from elmod_assets.resources.store import StoreResource
from elmod_assets.store.runs import live_runs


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
