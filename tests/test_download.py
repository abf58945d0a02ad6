import gzip
import json
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler

import pytest
from support import NO_LLM, build, make_home, prose, serving, sql, write_warc

from elmod_assets.crawl.commoncrawl import expand, warc_files
from elmod_assets.crawl.locations import Opener
from elmod_assets.errors import BadFile, ElmodError
from elmod_assets.recipe.curation import Crawl, Download

CRAWL = "CC-MAIN-2090-01"
QUICK = {"first_wait_seconds": 0.01, "max_wait_seconds": 0.02, "pause_seconds": 0.3, "attempts": 6}


@pytest.fixture
def mirror(tmp_path):
    root = tmp_path / "mirror"
    paths = [f"crawl-data/{CRAWL}/warc/{n}.warc.gz" for n in range(3)]
    for path in paths:
        write_warc(root / path, {f"http://a.example/{path}/{n}": prose(f"{path}{n}") for n in range(10)})
    (root / "crawl-data" / CRAWL / "warc.paths.gz").write_bytes(gzip.compress("\n".join(paths).encode()))
    (root / "collinfo.json").write_text(
        json.dumps([{"id": i} for i in ("CC-MAIN-2090-05", CRAWL, "CC-MAIN-2012")])
    )
    return root


def faulty(root, faults, log):
    """Answers the requests for each WARC file with these faults in turn, and then properly."""
    asked = Counter()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            fault = [*faults, None][min(asked[self.path], len(faults))] if ".warc.gz" in self.path else None
            asked[self.path] += 1
            log.append((time.time(), fault, dict(self.headers)))
            if isinstance(fault, int) or not (root / self.path[1:]).is_file():
                return self.send_error(fault or 404)
            start = 0 if fault == "no range" else int(self.headers.get("Range", "bytes=0-")[6:-1])
            body = (root / self.path[1:]).read_bytes()[start:]
            self.send_response(206 if start else 200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            if fault == "corrupt":
                body = body[:500] + bytes(50) + body[550:]
            self.wfile.write(body[: len(body) // 3] if fault in ("broken", "no range") else body)

        def log_message(self, *_):
            pass

    return Handler


def corpus(folder, url):
    changes = {"crawl": {"data_url": url}, "download": QUICK}
    return sql(
        build(make_home(folder, NO_LLM, changes, crawls={CRAWL: []}), "exclusions"), "FROM corpus ORDER BY 1"
    )


@pytest.mark.parametrize("faults", [[503, "broken", 403, "broken", 503, "no range", 429], ["corrupt"]])
def test_a_troubled_download_gives_the_corpus_of_a_clean_one(tmp_path, mirror, faults):
    log = []
    with serving(faulty(mirror, faults, log)) as url:
        troubled = corpus(tmp_path / "troubled", url)
    assert troubled == corpus(tmp_path / "clean", str(mirror))
    assert len(troubled) == 30
    assert all(headers["User-Agent"].startswith("ELMOD/") for *_, headers in log)
    assert any("Range" in headers for *_, headers in log) == ("broken" in faults)


def test_one_workers_403_pauses_the_others(tmp_path, mirror):
    log, pause = [], tmp_path / "pause"
    refused, other = (Opener(Download(**QUICK | {"attempts": 1}), pause) for _ in range(2))
    with serving(faulty(mirror, [403], log)) as url:
        with (
            pytest.raises(BadFile, match="403"),
            refused.open(f"{url}/crawl-data/{CRAWL}/warc/0.warc.gz") as stream,
        ):
            stream.read()
        with other.open(f"{url}/collinfo.json") as stream:
            stream.read()
    assert log[1][0] - log[0][0] >= 0.28


def test_a_server_that_stays_down_is_named(tmp_path, mirror):
    with (
        serving(faulty(mirror, [503] * 99, [])) as url,
        pytest.raises(ElmodError, match=r"6 attempts \(HTTP 503\)"),
    ):
        corpus(tmp_path / "home", url)


def test_latest_and_all_pass_over_arc_crawls_and_those_without_files(mirror):
    with serving(faulty(mirror, [], [])) as url:
        settings = Crawl(index_url=f"{url}/collinfo.json", data_url=url)
        assert expand(["latest"], settings, Opener()) == expand(["all"], settings, Opener()) == [CRAWL]
        for crawl, cause in (("CC-MAIN-2012", "stored as ARC"), ("CC-MAIN-2090-05", "try later")):
            with pytest.raises(ElmodError, match=cause):
                warc_files(crawl, settings, Opener())


@pytest.mark.parametrize("status", [403, 503])
def test_latest_does_not_take_a_refusal_for_a_crawl_that_is_not_published(mirror, status):
    class Refusing(faulty(mirror, [], [])):
        def do_GET(self):
            self.send_error(status) if "2090-05" in self.path else super().do_GET()

    with serving(Refusing) as url, pytest.raises(ElmodError, match=f"HTTP {status}.*2090-05 is published"):
        expand(
            ["latest"], Crawl(index_url=f"{url}/collinfo.json", data_url=url), Opener(Download(attempts=1))
        )
