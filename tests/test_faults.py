import json
import os
import shutil
import subprocess
import tarfile

import pytest
from faults import RUN, fresh_home, outcome, receipts, survive_kills, write_crawls
from support import ELMOD, EVERYTHING, NO_LLM, ROOT, build, elmod, make_home, prose, reasons, sql, write_warc

from elmod_assets.crawl.extract import EXTRACTED
from elmod_assets.curate.dedup.stage import DEDUPLICATED
from elmod_assets.curate.filters import FILTERED
from elmod_assets.lineage.history import explain
from elmod_assets.lineage.trace import trace_step
from elmod_assets.store.home import Home
from elmod_assets.store.stage import Catalog
from elmod_assets.tokens.sources import CRAWLED
from elmod_assets.tokens.tokenize import TOKENIZED


@pytest.fixture(scope="module")
def crawls(tmp_path_factory):
    return write_crawls(tmp_path_factory.mktemp("crawls"), files=2, rows=60)


def test_a_run_that_is_killed_at_any_moment_is_finished_by_the_next(tmp_path, crawls):
    survive_kills(tmp_path, crawls, 2 if EVERYTHING else 1)


def test_two_runs_at_once_keep_no_duplicate_and_build_what_one_would(tmp_path, crawls):
    home = make_home(tmp_path / "both", NO_LLM).home.path
    commands = [
        [ELMOD, "run", *inputs, "--until", "exclusions", "--home", home] for inputs in crawls.values()
    ]
    runs = [
        subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) for command in commands
    ]
    assert [run.wait() for run in runs] == [0, 0], [run.stderr.read() for run in runs]
    both, query = make_home(home), "FROM corpus ORDER BY doc_id"
    one = make_home(tmp_path / "one", NO_LLM, crawls={name: crawls[name] for name in both.crawls})
    assert sql(both, query) == sql(build(one, "exclusions"), query)
    assert sql(both, "SELECT count(*) - count(DISTINCT text), count(DISTINCT crawl) FROM corpus") == [(0, 2)]


def test_a_page_that_crashes_its_worker_is_recorded_and_the_rest_of_its_shard_is_kept(tmp_path):
    texts = {f"http://a.example/{n}": prose(n) + " Absturz." * (n == 2) for n in range(4)}
    warc, home = write_warc(tmp_path / "a.warc.gz", texts), make_home(tmp_path / "home", NO_LLM).home.path
    environment = os.environ | {"PYTHONPATH": str(ROOT / "tests" / "data" / "crashing")}
    elmod(home, "run", warc, "--until", "extracted_shards", "--workers", 1, env=environment)
    assert list(reasons(make_home(home)).values()) == [None, None, "crashed_parser", None]


def _flip(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def test_damaged_and_missing_shards_are_noticed_and_built_again_alone(tmp_path, crawls, monkeypatch):
    monkeypatch.setattr("elmod_assets.crawl.packing.SMALLEST", 1 << 16)
    catalog = build(make_home(fresh_home(tmp_path, crawls)), "mixed_token_stream")
    expected = outcome(tmp_path)
    text, verdicts, copies, tokens = (
        catalog.need(stage, "a").shards()[1]
        for stage in (EXTRACTED, FILTERED, DEDUPLICATED, TOKENIZED[CRAWLED])
    )

    def rebuilt_by(action):
        before = receipts(tmp_path)
        action()
        return {path for path, time in receipts(tmp_path).items() if before.get(path, time) != time}

    verdicts.path.write_bytes(verdicts.path.read_bytes()[:-9])
    copies.side(".parquet").unlink()
    assert rebuilt_by(lambda: elmod(tmp_path, *RUN)) == {verdicts.receipt, copies.receipt}
    _flip(tokens.side(".bin"))
    assert rebuilt_by(lambda: elmod(tmp_path, *RUN, "--verify")) == {tokens.receipt}
    assert outcome(tmp_path) == expected
    _flip(text.path)
    reads_text = Catalog(catalog.home, catalog.home.recipe(settings=["filters.line.keywords.zeche=[]"]))
    assert rebuilt_by(lambda: build(reads_text, "filtered_shards")) <= {text.receipt}
    assert outcome(tmp_path) == expected


def test_a_home_of_a_newer_format_is_refused_untouched(sample):
    (sample.home.path / "elmod.json").write_text(json.dumps({"format_version": 3}))
    before = {path: path.stat().st_mtime_ns for path in sample.home.path.rglob("*")}
    for command in (["run"], ["gc"], ["deploy", "ray=auto"], ["forget", "a.example", "--yes"]):
        assert "format version 3; update ELMOD" in elmod(sample.home.path, *command, status=1).stderr
    assert {path: path.stat().st_mtime_ns for path in sample.home.path.rglob("*")} == before


def test_a_home_of_format_version_1_opens_whole_and_can_be_built_on(tmp_path, crawls):
    with tarfile.open(ROOT / "tests" / "data" / "home-version-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    recorded = json.loads((tmp_path / "expected.json").read_bytes())
    catalog = Catalog(home := Home.at(tmp_path / "home"), home.recipe())
    for query, rows in recorded["queries"].items():
        assert [list(row) for row in sql(catalog, query)] == rows != []
    assert [row["doc_id"] for row in trace_step(catalog, 1)] == recorded["step"]
    assert explain(catalog, recorded["taken_down"])[0]["taken_down"]
    assert "Everything is up to date." in elmod(home.path, "run", "--until", "evaluation", "--verify").stdout
    shutil.copytree(crawls["a"][0], tmp_path / "a")
    later = build(make_home(home.path, crawls={"sample": [], "a": [tmp_path / "a"]}), "exclusions")
    assert later.need(DEDUPLICATED, "a").facts["against"] == ["sample"]


def test_plan_projects_a_whole_crawl_from_some_of_its_files(tmp_path, crawls):
    home = make_home(tmp_path, NO_LLM).home.path
    assert "Once a few files are built" in elmod(home, "plan", *crawls["a"]).stdout
    elmod(home, "run", *crawls["a"], "--max-files", 2, "--until", "exclusions")
    (whole,) = (
        row["whole_crawl"] for row in json.loads(elmod(home, "plan", "--json").stdout) if "whole_crawl" in row
    )
    stored = sum(path.stat().st_size for path in home.glob("store/*/a/*") if path.suffix not in ("", ".json"))
    assert (whole["files"], whole["measured_on"], whole["up_to"]) == (4, "2 files of a", "exclusions")
    assert whole["store_gb"] == pytest.approx(2 * stored / 1e9)
    assert whole["cpu_hours"] > 0 < whole["input_gb"]
    crawl, total = json.loads(elmod(home, "plan", "--until", "exclusions", "--totals", "--json").stdout)
    assert (crawl["part"], crawl["basis"]) == ("crawls: 2 files", "measured up to exclusions")
    assert (total["store_gb"], total["download_gb"]) == (pytest.approx(stored / 1e9), 0)
    assert total["stored_files"] == len([path for path in home.glob("store/*/a/*") if path.suffix]) - 1
