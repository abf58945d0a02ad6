"""`elmod ui` with its real daemon, web server and a real browser."""

import json
import os
import shutil
import signal
import subprocess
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
    elmod,
    free_port,
    make_home,
    screenshot,
    serving,
    stored_files,
    wait_for,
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
        with ui(catalog.home.path) as (_, instance):
            runs = instance.get_runs_count()
            wait_for(lambda: "CC-MAIN-2089-50" in instance.get_dynamic_partitions("crawl"))
            assert instance.get_runs_count() == runs
            shutil.copy(data / "mirror" / "collinfo.json", mirror)
            wait_for(lambda: succeeded(instance, "build_crawl") and succeeded(instance, "build_mix"))
            assert instance.get_runs_count() == runs + 2
    catalog.reload()
    assert catalog.need(MIX).facts["crawls"] == [FIRST, SECOND]
    after = stored_files(catalog.home)
    assert before.items() <= after.items()
    assert not [
        p for p in after.keys() - before.keys() if {FIRST, "tokenizer", "fwe_de_model"} & set(p.parts)
    ]
    for pinned in ("tokenizer", "fwe_de_model"):
        assert len(instance.fetch_materializations(dg.AssetKey(pinned), limit=5).records) == 1
    assert not catalog.home.folder("base_checkpoint").exists()


def test_a_click_on_materialize_builds_an_asset_whose_page_shows_the_funnel_and_plots(tmp_path):
    catalog = make_home(tmp_path / "home", NO_LLM)
    elmod(catalog.home.path, "run", "--until", "extracted_shards")
    elmod(catalog.home.path, "run", "--until", "url_blocklist")
    elmod(catalog.home.path, "run", "--until", "profanity_list")
    with ui(catalog.home.path) as (url, instance), browser_page() as tab:
        tab.goto(f"{url}/assets/filtered_shards")
        tab.get_by_role("button", name="Materialize").click()
        dialog = tab.get_by_role("dialog")
        dialog.get_by_role("button", name="All", exact=True).click()
        dialog.get_by_role("button", name="Launch").click()
        wait_for(lambda: instance.get_runs_count() == 4 and succeeded(instance, None))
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
