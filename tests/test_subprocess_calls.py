import os
import signal
import subprocess
import sys

import psutil
import pytest
from support import curated, prose, reasons, wait_for, write_warc

from elmod_assets.crawl import html
from elmod_assets.crawl.page.parsing import parse
from elmod_assets.crawl.page.runs import split_into_runs
from elmod_assets.crawl.page.tree import read_tree
from elmod_assets.curate.masking import checksums
from elmod_assets.errors import ElmodError
from elmod_assets.store.subprocess_calls import Subprocess, SubprocessCrashed, subprocess_for

PARSING = parse.__module__
MODULES = "[name for name, module in __import__('sys').modules.items() if module]"


def test_only_a_call_that_ends_the_process_each_time_counts_as_a_crash():
    parser = Subprocess(PARSING)
    os.kill(parser.call(os.getpid), signal.SIGKILL)
    assert parser.call(parse, b"<p>a").body == b"<body><p>a</p></body>"
    with pytest.raises(SubprocessCrashed):
        parser.call(os._exit, 1)
    with pytest.raises(ValueError, match="invalid literal"):
        parser.call(int, "a")
    assert parser.call(int, "1") == 1
    assert parser.cpu_seconds > 0


def test_a_process_that_cannot_start_is_not_blamed_on_the_page(tmp_path, monkeypatch):
    (tmp_path / "resiliparse.py").write_text("raise SystemExit(1)")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ElmodError, match="did not start"):
        Subprocess(PARSING).call(parse, b"<p>a")


def test_the_parsers_process_loads_no_large_library():
    loaded = Subprocess(PARSING).call(eval, MODULES)
    assert "resiliparse" in loaded
    assert {"numpy", "numba", "polars", "pyarrow", "pydantic"}.isdisjoint(loaded)


def test_presidio_confirms_numbers_without_loading_torch():
    cards = ("4111 1111 1111 1111", "4111 1111 1111 1112")
    assert [checksums.is_confirmed("CreditCardRecognizer", card) for card in cards] == [True, False]
    loaded = subprocess_for(checksums.__name__).call(eval, MODULES)
    assert "presidio_analyzer" in loaded
    assert {"torch", "transformers"}.isdisjoint(loaded)


def test_the_process_ends_when_its_parent_is_killed():
    program = (
        "import os, elmod_assets.store.subprocess_calls as module\n"
        "print(module.Subprocess('os').call(os.getpid), flush=True)\n"
        "input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program], **pipes) as parent:
        child = psutil.Process(int(parent.stdout.readline()))
        parent.kill()

    def has_ended():
        try:
            return child.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    assert wait_for(has_ended, 30, 0.02)


def test_a_wrong_index_in_a_compiled_loop_drops_just_that_page(tmp_path, monkeypatch):
    def read_layout(parsed):
        if b"Absturz" in parsed.body:
            tree = read_tree(parsed.body)
            split_into_runs(tree._replace(html=tree.html[:20]))  # its nodes point past the end
        return real(parsed)

    real = html.read_layout
    monkeypatch.setattr(html, "read_layout", read_layout)
    warc = write_warc(tmp_path / "a.warc.gz", {"bad": prose(1) + " Absturz.", "good": prose(2)})
    assert reasons(curated(tmp_path, warc, until="extracted_shards")) == {
        "bad": "crashed_parser",
        "good": None,
    }
