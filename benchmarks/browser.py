"""How soon a web export starts in Chromium, and how fast it writes, with each of wllama's two builds.

python -m benchmarks.browser DIR
"""

import argparse
import shutil
import tempfile
import threading
import time
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

# Without JSPI, which Safari lacks, the page takes the other build.
BUILDS = {"standard": "", "compat": "delete WebAssembly.Suspending"}
TOKENS = 32
ENOUGH = f"""() => parseInt(document.querySelector("#log small")?.textContent) >= {TOKENS}
    || document.getElementById("stop").hidden"""


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_: object) -> None:
        """The figures are the only output."""


def _visit(tab: Page, url: str) -> str:
    tab.goto(url, wait_until="commit")
    button = tab.locator("#start:visible, #problem:visible").text_content()
    if tab.locator("#problem").is_visible():
        return button
    started = time.perf_counter()
    tab.locator("#start").click()
    tab.locator("#composer:visible, #problem:visible").wait_for()
    seconds = time.perf_counter() - started
    if problem := tab.locator("#problem").text_content():
        return problem
    tab.locator("#text").fill("Wo liegt Köln?")
    tab.locator("#send").click()
    while not tab.evaluate(ENOUGH):
        time.sleep(0.5)
    figures = tab.locator("#log small, #problem:visible").text_content()
    return f"'{button}' took {seconds:.0f} s; {tab.locator('#status').text_content()}; {figures}"


def time_page(folder: Path) -> None:
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=folder)) as server,
        tempfile.TemporaryDirectory(dir=folder.parent) as profile,  # a private window has little storage
        sync_playwright() as playwright,
        playwright.chromium.launch_persistent_context(
            profile, executable_path=shutil.which("chromium"), viewport={"width": 390, "height": 844}
        ) as browser,
    ):
        threading.Thread(target=server.serve_forever, daemon=True).start()
        browser.set_default_timeout(600_000)
        for build, script in BUILDS.items():
            with browser.new_page() as tab:
                tab.add_init_script(script)
                print(f"{build}: {_visit(tab, f'http://127.0.0.1:{server.server_port}/')}", flush=True)
        server.shutdown()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="DIR")
    time_page(parser.parse_args().folder.resolve())
