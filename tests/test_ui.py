"""`elmod ui` with its real daemon, web server and a real browser."""

import json
import os
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler
from pathlib import Path

import dagster as dg
import httpx
from support import (
    ELMOD,
    NO_LLM,
    REAL,
    ROOT,
    browser_page,
    build,
    elmod,
    free_port,
    make_home,
    prose,
    screenshot,
    serving,
    stored_files,
    wait_for,
    write_jsonl,
)

from elmod_assets.graph import NODES
from elmod_assets.tokens.mix import MIX

FIRST, SECOND = "CC-MAIN-2090-01", "CC-MAIN-2090-05"


def processes_of(home):
    found = []
    for path in Path("/proc").glob("[0-9]*/environ"):
        try:
            found += [path] * (f"ELMOD_HOME={home}\0".encode() in path.read_bytes())
        except OSError:
            continue
    return found


@contextmanager
def ui(home):
    port = free_port()
    with subprocess.Popen(
        [ELMOD, "ui", "--home", home, "--port", str(port)], stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            assert f"http://127.0.0.1:{port}" in process.stdout.readline()
            yield f"http://127.0.0.1:{port}", dg.DagsterInstance.from_config(str(home / "dagster"))
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 0
    wait_for(lambda: not processes_of(home), 30)


def succeeded(instance, job):
    runs = instance.get_runs(dg.RunsFilter(job_name=job))
    assert not [run for run in runs if run.is_failure]
    return runs and all(run.is_success for run in runs)


def test_the_daemon_builds_a_newly_listed_crawl_and_the_mix_follows(tmp_path, data):
    mirror = tmp_path / "mirror"
    mirror.mkdir()
    (mirror / "crawl-data").symlink_to(data / "mirror" / "crawl-data")
    (mirror / "collinfo.json").write_text(json.dumps([{"id": FIRST}, {"id": "CC-MAIN-2089-50"}]))
    with serving(partial(SimpleHTTPRequestHandler, directory=mirror)) as url:
        crawl = {"index_url": f"{url}/collinfo.json", "data_url": url, "poll_seconds": 2}
        catalog = make_home(tmp_path / "home", REAL, {"crawl": crawl})
        elmod(catalog.home.path, "run", "--crawl", FIRST, "--until", "data_card")
        before = stored_files(catalog.home)
        with ui(catalog.home.path) as (url, instance):
            runs = instance.get_runs_count()
            wait_for(lambda: "CC-MAIN-2089-50" in instance.get_dynamic_partitions("crawl"))
            assert instance.get_runs_count() == runs
            shutil.copy(data / "mirror" / "collinfo.json", mirror)
            wait_for(lambda: succeeded(instance, "build_crawl") and succeeded(instance, "build_mix"))
            assert instance.get_runs_count() == runs + 2
            assert shows_the_plan(url, catalog.home.path)["tokenizer", None] == "built"
    catalog.reload()
    assert catalog.need(MIX).facts["crawls"] == [FIRST, SECOND]
    after = stored_files(catalog.home)
    assert before.items() <= after.items()
    assert not [
        p
        for p in after.keys() - before.keys()
        if {FIRST, "tokenizer", "fwe_de_model"} & set(p.parts) and "dedup_index" not in p.parts
    ]
    for pinned in ("tokenizer", "fwe_de_model"):
        assert len(instance.fetch_materializations(dg.AssetKey(pinned), limit=5).records) == 1
    assert not catalog.home.folder("base_checkpoint").exists()


def ask(url, query):
    reply = httpx.post(f"{url}/graphql", json={"query": query}, trust_env=False, timeout=240).json()
    assert "errors" not in reply, reply
    return reply["data"]


def shown(url):
    """For each asset and partition, what the UI's own queries give: built, out of date or missing."""
    crawls = ask(url, '{assetNodeOrError(assetKey: {path: "exclusions"}) {... on AssetNode {partitionKeys}}}')
    crawls = crawls["assetNodeOrError"]["partitionKeys"]
    query = """{assetNodes {assetKey {path} isPartitioned staleStatus
        assetPartitionStatuses {... on DefaultPartitionStatuses {materializedPartitions}}}}"""
    states, words = {}, {"FRESH": "built", "STALE": "out of date", "MISSING": "missing"}
    for node in ask(url, query)["assetNodes"]:
        (name,) = node["assetKey"]["path"]
        if not node["isPartitioned"]:
            states[name, None] = words[node["staleStatus"]]
            continue
        query = f"""{{assetNodeOrError(assetKey: {{path: "{name}"}})
            {{... on AssetNode {{staleStatusByPartition(partitions: {json.dumps(crawls)})}}}}}}"""
        details = ask(url, query)["assetNodeOrError"]["staleStatusByPartition"]
        green = node["assetPartitionStatuses"]["materializedPartitions"]
        for crawl, status in zip(crawls, details, strict=True):
            states[name, crawl] = words[status] if (crawl in green) == (status == "FRESH") else "at odds"
    return states


def shows_the_plan(url, home, seconds=240):
    """Waits until it does, and returns what it shows."""
    rows = json.loads(elmod(home, "plan", "--json").stdout)
    plan, deadline = {(row["asset"], row["crawl"]): row["action"] for row in rows}, time.monotonic() + seconds
    actions = {"built": "reuse", "out of date": "build", "missing": "build"}
    while True:
        time.sleep(4)  # about one tick; asking more often would only slow the sensor down
        states = shown(url)
        # A crawl that the index lists has a partition before the home has the crawl.
        states = {key: state for key, state in states.items() if key in plan or state != "missing"}
        told = {key: actions.get(state, state) for key, state in states.items()}
        if told == plan or time.monotonic() > deadline:
            assert told == plan
            return states


def go_through_changes(tab, url, instance, home):
    selector = 'repositoryName: "__repository__", repositoryLocationName: "elmod_assets.definitions"'
    selector += ', sensorName: "mix_sensor"'
    query = f"{{sensorOrError(sensorSelector: {{{selector}}}) {{... on Sensor {{id}}}}}}"
    ask(
        url,
        f'mutation {{stopSensor(id: "{ask(url, query)["sensorOrError"]["id"]}") {{__typename}}}}',
    )
    files = {
        name: write_jsonl(
            home.parent / f"{name}.jsonl",
            {f"https://{name}{n}.example/": prose(name + str(n), 80 + 40 * n) for n in range(9)},
        )
        for name in "ab"
    }
    make_home(home, crawls={name: [path] for name, path in files.items()})
    tab.goto(f"{url}/locations/elmod_assets.definitions/jobs/build_all/playground")
    tab.get_by_role("button", name="Launch Run").click()
    tab.wait_for_url("**/runs/**")
    tab.goto("about:blank")
    wait_for(lambda: succeeded(instance, "build_all"))
    states = shows_the_plan(url, home)
    assert (states["mixed_token_stream", None], states["base_checkpoint", None]) == ("built", "missing")
    assert instance.get_dynamic_partitions("crawl") == ["a", "b"]

    elmod(home, "forget", "a2.example", "--yes")
    assert shows_the_plan(url, home)["mixed_token_stream", None] == "out of date"

    write_jsonl(files["b"], {"https://new.example/": prose("new")})
    states = shows_the_plan(url, home)
    assert [states["exclusions", crawl] for crawl in "ab"] == ["built", "out of date"]
    assert (states["tokenizer", None], states["mixed_token_stream", None]) == ("built", "out of date")
    tab.goto(f"{url}/assets/exclusions?view=partitions&partition=b")
    tab.get_by_text("Out of date, as").first.wait_for()
    tab.get_by_text("Missing (1)").wait_for()
    screenshot(tab, "out-of-date-partition")
    tab.goto(f"{url}/assets/mixed_token_stream")
    tab.get_by_text("Unsynced").first.wait_for()
    screenshot(tab, "out-of-date-asset")
    tab.goto("about:blank")

    elmod(home, "remove", "b")
    shows_the_plan(url, home)
    assert instance.get_dynamic_partitions("crawl") == ["a"]
    make_home(home, {"filters": {"document": {"min_words": 100}}})
    states = shows_the_plan(url, home)
    assert (states["extracted_shards", "a"], states["filtered_shards", "a"]) == ("built", "out of date")
    make_home(home, {"filters": {"document": {"min_words": 50}}, "lists": {"exclude": ["a1.example"]}})
    states = shows_the_plan(url, home)
    assert (states["filtered_shards", "a"], states["exclusions", "a"]) == ("built", "out of date")


def test_clicks_build_the_home_and_after_each_kind_of_change_the_ui_shows_the_plan(tmp_path):
    catalog = make_home(tmp_path / "home", NO_LLM, {"crawl": {"poll_seconds": 4}, "mix": {"min_score": 0}})
    elmod(catalog.home.path, "run", "--until", "extracted_shards")
    build(catalog, "url_blocklist", "profanity_list")
    with ui(catalog.home.path) as (url, instance), browser_page() as tab:
        tab.goto(f"{url}/assets/filtered_shards")
        tab.get_by_role("button", name="Materialize").click()
        dialog = tab.get_by_role("dialog")
        dialog.get_by_role("button", name="All", exact=True).click()
        dialog.get_by_role("button", name="Launch").click()
        wait_for(lambda: instance.get_runs_count() == 2 and succeeded(instance, None))
        assert instance.get_runs()[-1].job_name == "build_extracted_shards_of_sample"
        tab.goto(f"{url}/assets/filtered_shards?view=partitions&partition=sample")
        tab.get_by_text("funnel_plot").first.wait_for()
        screenshot(tab, "asset")
        assert tab.get_by_text("too_few_words").count()
        tab.get_by_role("row").filter(has_text="funnel_plot").get_by_text("Show Markdown").click()
        plot = tab.locator("img[src^='data:image/png']").first
        wait_for(lambda: plot.evaluate("image => image.naturalWidth") > 500, 20)
        screenshot(tab, "plot")
        explorer = tab.locator("a[href$='/crawl/sample']").first.get_attribute("href")
        assert "too_few_words" in httpx.get(explorer, trust_env=False).text
        go_through_changes(tab, url, instance, catalog.home.path)
        assert all(request.startswith((url, "data:", "blob:")) for request in tab.requested)


def test_dagster_dev_loads_the_workspace(tmp_path):
    port, environment = (
        free_port(),
        os.environ | {"ELMOD_HOME": str(tmp_path), "DAGSTER_HOME": str(make_home(tmp_path).home.dagster)},
    )
    command = [Path(ELMOD).with_name("dagster"), "dev", "-w", ROOT / "workspace.yaml", "-p", str(port)]

    def assets():
        try:
            reply = httpx.post(
                f"http://127.0.0.1:{port}/graphql",
                json={"query": "{assetNodes {assetKey {path}}}"},
                trust_env=False,
            )
        except httpx.TransportError:
            return None
        return {node["assetKey"]["path"][0] for node in reply.json()["data"]["assetNodes"]}

    with subprocess.Popen(command, env=environment, cwd=tmp_path, process_group=0) as process:
        try:
            assert wait_for(assets) == set(NODES)
        finally:
            os.killpg(process.pid, signal.SIGKILL)
