"""Homes, inputs and servers for the tests."""

import hashlib
import json
import os
import random
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from functools import cache
from http.server import ThreadingHTTPServer
from pathlib import Path

import numpy as np
import polars as pl
import psutil
import pytest

from elmod_assets import direct
from elmod_assets.export.web import wllama
from elmod_assets.lineage.views import connect
from elmod_assets.recipe.fields import merge
from elmod_assets.recipe.load import Draft
from elmod_assets.sample.pack import page_html, pages, warc_record
from elmod_assets.store.build import Builder
from elmod_assets.store.home import Home
from elmod_assets.store.registry import CrawlEntry, changing_registry
from elmod_assets.store.stage import Catalog
from elmod_assets.tokens import bpe
from elmod_assets.tokens.mix import MIX
from elmod_assets.tokens.uses import uses_between

ROOT = Path(__file__).parent.parent
DATA = ROOT.parent / "shared" / "data"
ELMOD = str(Path(sys.executable).with_name("elmod"))
EVERYTHING = bool(
    os.environ.get("ELMOD_TEST_EVERYTHING")
)  # then nothing may be skipped for want of a program
NO_LLM = {"rephrase": {"token_budget": 0}, "code": {"max_files": 4}, "export": {"formats": []}}
# Has every document rephrased, and lets `prose` pass for a rewrite.
REPHRASE_ALL = {"token_budget": None, "min_score": 0, "below_score": 5, "check_content": False}
SPAM = "Rabatt und Gewinn gibt es im Kasino."
REAL = NO_LLM | {
    "crawl": {"index_url": f"{DATA}/mirror/collinfo.json", "data_url": f"{DATA}/mirror"},
    "lists": {
        "blocklist": {"source": f"{DATA}/lists/ut1/blacklists", "categories": ["gambling", "fakenews"]},
        "profanity": [f"{DATA}/lists/ldnoobw/de", f"{DATA}/lists/ldnoobw/en"],
    },
}


def make_home(path, *changes, crawls=None):
    """A home on the demo recipe, or the home that is there, with changes to its recipe and more crawls."""
    home = Home.at(path)
    draft = home.draft()
    for change in changes:
        draft = Draft(draft.extends, merge(draft.changes, json.loads(json.dumps(change, default=str))))
    home.create(draft)
    home.use(draft)
    with changing_registry(home) as registry:
        for name, inputs in (crawls or {}).items():
            registry.crawls[name] = CrawlEntry(inputs=[str(given) for given in inputs])
    return Catalog(home, home.recipe())


def build(catalog, *assets, workers=1):
    direct.build(Builder(catalog, workers), *assets)
    return catalog


def all_uses(catalog):
    mix = catalog.need(MIX)
    return uses_between(mix, catalog.home, [(0, sum(tokens for _, tokens in mix.facts["ranges"].values()))])


def curated(folder, *inputs, changes=None, until="exclusions"):
    return build(make_home(folder / "home", NO_LLM, changes or {}, crawls={"own": inputs}), until)


def sql(catalog, query):
    catalog.reload()
    return connect(catalog).connection.execute(query).fetchall()


def reasons(catalog):
    return dict(sql(catalog, "SELECT url, reason FROM documents"))


def elmod(home, *arguments, status=0, **options):
    command = [ELMOD, *map(str, arguments), "--home", str(home)]
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def stored_files(home, *stages):
    """Each file with its date and content, to see what was rewritten."""
    roots = [home.path / "store" / stage for stage in stages] or [home.path / "store"]
    files = (path for root in roots for path in root.rglob("*") if path.is_file())
    return {path: (path.stat().st_mtime_ns, hashlib.sha1(path.read_bytes()).hexdigest()) for path in files}


def traces_of(home, phrase):
    """Every file that holds the phrase: as it is, in Parquet, in SQLite, or in any tokenizer's ids."""
    tokenizers = [bpe.load(path) for path in home.folder("tokenizer").glob("*.json")]
    found = []
    for path in (path for path in home.path.rglob("*") if path.is_file()):
        forms = [path.read_bytes().decode("utf-8", "ignore")]
        if path.suffix == ".parquet" and ".tmp" not in path.suffixes:  # a kill may have cut that off
            forms.append(str(pl.read_parquet(path).rows()))
        elif path.suffix == ".bin":
            forms += [tokenizer.decode(np.fromfile(path, "<u2").tolist()) for tokenizer in tokenizers]
        elif path.suffix == ".sqlite":
            forms.append("".join(sqlite3.connect(path).iterdump()))
        found += [path] * any(phrase in form for form in forms)
    return found


@cache
def _german_words():
    return " ".join(page["text"] for page in pages() if "score" in page and len(page) == 4).split()


def prose(seed, words=120):
    """Passes for German with the filters and the scorer, and shares no passage with another seed's."""
    drawn = random.Random(seed).choices(_german_words(), k=words)
    return "\n".join(" ".join(drawn[at : at + 40]).rstrip(".,:") + "." for at in range(0, words, 40))


def page(text, title="Eine Seite", **more):
    return page_html({"title": title, "text": text, **more}).encode()


def write_warc(path, texts):
    """`texts` maps each URL to its text, or to its page as bytes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(
        b"".join(warc_record(u, t if isinstance(t, bytes) else page(t)) for u, t in texts.items())
    )
    return path


def manual_blocks(page, language):
    """The code blocks of a page of the manual."""
    blocks = (ROOT / "docs" / page).read_text("utf-8").split(f"```{language}\n")[1:]
    return [block.partition("```")[0] for block in blocks]


def train_fasttext(path):
    import fasttext

    texts = [" ".join(prose(n, 40).split()) for n in range(200)]
    lines = [f"__label__prose {text}\n__label__spam {text} {SPAM}\n" for text in texts]
    (examples := path.with_suffix(".txt")).write_text("".join(lines), encoding="utf-8")
    model = fasttext.train_supervised(str(examples), dim=8, epoch=50, lr=1, thread=1, verbose=0)
    model.save_model(str(path))
    return model


def write_jsonl(path, rows):
    rows = [{"url": url, "text": text} for url, text in rows.items()] if isinstance(rows, dict) else rows
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows), encoding="utf-8")
    return path


@contextmanager
def serving(handler):
    class Server(ThreadingHTTPServer):
        request_queue_size = 256

        def handle_error(self, request, client_address):
            """Clients hang up on purpose here."""

    with Server(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def free_port():
    """One whose successor is free too."""
    while True:
        with socket.create_server(("127.0.0.1", 0)) as first, socket.socket() as second:
            port = first.getsockname()[1]
            try:
                second.bind(("127.0.0.1", port + 1))
                return port
            except OSError:
                continue


def wait_for(condition, seconds=240, pause=0.2):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(pause)
    return result


def cannot(why):
    (pytest.fail if EVERYTHING else pytest.skip)(why)


def program(name):
    return shutil.which(name) or cannot(f"{name} is not installed")


def need_wllama():
    if wllama.missing():
        cannot("wllama is not fetched; run tests/fetch_models.py")


def family(pid):
    """A process that a test started, and all that it has started in turn."""
    with suppress(psutil.NoSuchProcess):
        return [pid, *(child.pid for child in psutil.Process(pid).children(recursive=True))]
    return []


def kill_family(pid):
    for member in family(pid):
        with suppress(ProcessLookupError):
            os.kill(member, signal.SIGKILL)


@contextmanager
def browser_page(**device):
    """It can reach nothing but loopback, also as `lan.test`. `page.requested` lists what it asked for."""
    from playwright.sync_api import sync_playwright

    rules = "MAP lan.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    options = [f"--host-resolver-rules={rules}", "--no-proxy-server"]
    executable = program("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=options)
        tab = browser.new_page(**device or {"viewport": {"width": 1440, "height": 900}})
        tab.set_default_timeout(90_000)
        tab.requested = []
        tab.on("request", lambda request: tab.requested.append(request.url))
        yield tab
        browser.close()


def screenshot(tab, name):
    if folder := os.environ.get("ELMOD_SCREENSHOTS"):
        tab.screenshot(path=f"{folder}/{name}.png")
