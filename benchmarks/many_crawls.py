"""Sensor ticks and pages of the UI in a home with 130 small crawls, and one of Common Crawl's full size.

PYTHONPATH=tests python -m benchmarks.many_crawls WARC_PATHS_GZ
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import dagster as dg
from support import ELMOD, browser_page, elmod, free_port, prose, screenshot, wait_for, write_jsonl
from test_ui import shows_the_plan

from benchmarks.homes import add_crawl, build, new_home
from elmod_assets import definitions  # noqa: F401  (the assets describe their outputs)
from elmod_assets.assets.status import show_plan
from elmod_assets.crawl.snapshot import RAW
from elmod_assets.resources.store import StoreResource
from elmod_assets.sensors.crawls import crawl_sensor
from elmod_assets.sensors.downstream import mix_sensor, training_sensor
from elmod_assets.store.build import Builder
from elmod_assets.tokens.mix import MIX

LARGE = "CC-MAIN-2090-50"


@contextmanager
def timed(what: str):
    started = time.monotonic()
    yield
    print(f"{what}: {time.monotonic() - started:.1f} s", flush=True)


def main(folder: Path, paths: str) -> None:
    (folder / "crawl-data" / LARGE).mkdir(parents=True)
    shutil.copy(paths, folder / "crawl-data" / LARGE / "warc.paths.gz")
    names = [f"crawl-{number:03}" for number in range(130)]
    (folder / "collinfo.json").write_text(json.dumps([{"id": name} for name in (LARGE, *names)]))
    index = {"index_url": str(folder / "collinfo.json"), "data_url": str(folder), "max_files": None}
    catalog = new_home(folder, {"crawl": index, "rephrase": {"token_budget": 0}, "mix": {"min_score": 0}})
    for name in names:
        add_crawl(
            catalog,
            name,
            write_jsonl(folder / f"{name}.jsonl", {f"{n}": prose(name + str(n)) for n in range(9)}),
        )
    with timed("building them"):
        build(catalog, "data_card")
    with timed("elmod run with nothing to do"):
        elmod(catalog.home.path, "run", "--until", "data_card")
    with timed("listing the large crawl"):
        print(Builder(catalog).make(RAW, LARGE)[0].facts["files"], "files")
    instance = dg.DagsterInstance.from_config(str(catalog.home.dagster))
    with timed("telling Dagster of every asset and partition"):
        state = show_plan(instance, catalog, seconds=3600).state
    for look in ("a look after new events", "a look after none"):
        with timed(look):
            state = show_plan(instance, catalog, 3600, state).state
    for sensor in (crawl_sensor, mix_sensor, training_sensor):
        resources = {"store": StoreResource(home=str(catalog.home.path))}
        with timed(sensor.name), dg.build_sensor_context(instance, resources=resources) as context:
            sensor.evaluate_tick(context)

    port, tokens = free_port(), catalog.need(MIX).fingerprint
    with subprocess.Popen([ELMOD, "ui", "--port", str(port), "--home", catalog.home.path], stdout=-1) as ui:
        try:
            ui.stdout.readline()
            pages = {
                f"{port}/asset-groups": "curate",
                f"{port}/assets/filtered_shards?view=partitions": "crawl-0",
                f"{port + 1}/": "crawl-129",
            }
            with browser_page() as tab:
                for address, text in pages.items():
                    with timed(address.partition("/")[2] or "the explorer"):
                        tab.goto(f"http://127.0.0.1:{address}")
                        tab.get_by_text(text).first.wait_for()
                    screenshot(tab, text)
                tab.goto("about:blank")
                for words in (100, 50):
                    elmod(catalog.home.path, "use", "--set", f"filters.document.min_words={words}")
                    with timed(f"from min_words={words} until the UI shows the plan"):
                        shows_the_plan(f"http://127.0.0.1:{port}", catalog.home.path, 3600)
            write_jsonl(folder / "crawl-129.jsonl", {"new": prose("new")})
            elmod(catalog.home.path, "run", "--until", "topic_labels", "--set", f"crawl.exclude={LARGE}")
            elmod(catalog.home.path, "run", "--until", "rephrased_corpus", "--set", f"crawl.exclude={LARGE}")
            with timed("from a changed crawl to the sensor's new mix"):
                mix = wait_for(lambda: catalog.reload() or catalog.find(MIX), pause=3)
            assert (mix.fingerprint != tokens, mix.facts["crawls"]) == (True, names)
        finally:
            ui.terminate()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name), sys.argv[1])
