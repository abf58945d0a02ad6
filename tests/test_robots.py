import gzip
import json
from functools import partial
from http.server import SimpleHTTPRequestHandler

import dagster as dg
import pytest
from support import (
    NO_LLM,
    build,
    make_home,
    prose,
    reasons,
    serving,
    sql,
    stored_files,
    write_jsonl,
    write_warc,
)
from test_sensors import tick

from elmod_assets import direct
from elmod_assets.crawl.locations import Opener
from elmod_assets.crawl.robots.index import HOSTS, RULES, RobotsIndex, barred_agents, write_index
from elmod_assets.crawl.robots.records import read_robots
from elmod_assets.crawl.robots.stage import ROBOTS
from elmod_assets.errors import ElmodError
from elmod_assets.graph import NODES
from elmod_assets.migration.outputs import _without_robots_records
from elmod_assets.recipe.curation import Robots
from elmod_assets.store.build import Builder
from elmod_assets.store.registry import CrawlEntry, changing_registry

BARS = "User-agent: GPTBot\nDisallow: /"
OLD, NEW = "CC-MAIN-2090-01", "CC-MAIN-2090-05"


def record(url, text="", year=2090, status=200, headers="Content-Type: text/plain"):
    body = text if isinstance(text, bytes) else text.encode()
    block = f"HTTP/1.1 {status} -\r\n{headers}\r\n\r\n".encode() + body
    url = url if "://" in url else f"https://{url}/robots.txt"
    head = (
        f"WARC/1.0\r\nWARC-Type: response\r\nWARC-Date: {year}-01-01T00:00:00Z\r\nWARC-Target-URI: {url}\r\n"
        f"Content-Type: application/http; msgtype=response\r\nContent-Length: {len(block)}\r\n\r\n"
    )
    return gzip.compress(head.encode() + block + b"\r\n\r\n")


def barred(folder, records, *urls):
    (path := folder / "robots.warc.gz").write_bytes(b"".join(records))
    files, _ = write_index([read_robots(str(path), Opener())], folder)
    return barred_agents([RobotsIndex(files[HOSTS], files[RULES])], Robots().agents, urls)


def publish(mirror, crawl, hosts, *files):
    """A crawl with a page on each host, and a file for each list of records."""
    folder = mirror / "crawl-data" / crawl
    write_warc(folder / "0.warc.gz", {f"https://{host}/{crawl}": prose(host + crawl) for host in hosts})
    (folder / "warc.paths.gz").write_bytes(gzip.compress(f"crawl-data/{crawl}/0.warc.gz".encode()))
    for number, records in enumerate(files):
        (folder / f"robots-{number}.warc.gz").write_bytes(b"".join(records))
    if paths := "\n".join(f"crawl-data/{crawl}/robots-{number}.warc.gz" for number in range(len(files))):
        (folder / "robotstxt.paths.gz").write_bytes(gzip.compress(paths.encode()))


def home_on(folder, *changes, crawls=(OLD,)):
    crawl = {"crawl": {"data_url": folder, "index_url": folder / "collinfo.json"}}
    return make_home(folder / "home", NO_LLM, crawl, *changes, crawls={name: [] for name in crawls})


def opted_out(catalog):
    return sorted(url.removeprefix("https://") for url, why in reasons(catalog).items() if why == "opt_out")


@pytest.mark.parametrize(
    ("text", "path", "agent"),
    [
        (BARS, "/a", "GPTBot"),
        ("\ufeffuser-agent: claudebot # Anthropic\r\ndisallow: /\r\n", "/", "ClaudeBot"),
        (BARS.encode("utf-16"), "/a", "GPTBot"),
        (b"# f\xfcr alle\rUser-agent: Bingbot\r\rUser-agent: CCBot\rDisallow: /", "", "CCBot"),
        ("User-agent: *\nDisallow: /", "/a", "GPTBot"),
        ("User-agent: *\nDisallow: /admin/", "/a", None),
        ("User-agent: GPTBot\nDisallow:", "/a", None),
        ("User-agent: Googlebot\nDisallow: /\nUser-agent: AhrefsBot\nDisallow: /", "/a", None),
        ("User-agent: bot\nDisallow: /\nUser-agent: Applebot\nDisallow: /x", "/a", None),
        ("User-agent: CCBot/2.0\nDisallow: /", "/a", "CCBot"),
        (BARS + "\nAllow: /frei/", "/frei/a", None),
        ("User-agent: GPTBot\nDisallow: /*.php$", "/a/b.php", "GPTBot"),
        ("User-agent: GPTBot\nDisallow: /bücher", "/b%C3%BCcher/1", "GPTBot"),
        ("User-agent: GPTBot\nCrawl-delay: 5\n\nUser-agent: Bingbot\nDisallow: /", "/a", None),
        ("<html><body>Seite nicht gefunden</body></html>", "/a", None),
    ],
)
def test_rules_are_read_as_sites_write_them(tmp_path, text, path, agent):
    assert barred(tmp_path, [record("a.example", text)], f"https://a.example{path}") == [agent]


def test_a_record_counts_for_its_host_and_for_a_twin_that_has_none(tmp_path):
    records = [record("www.a.example", BARS), record("www.b.example", BARS), record("b.example")]
    records.append(record("xn--bcher-kva.example", BARS))
    covered = ["http://A.example:8080/x", "www.b.example/x", "https://bücher.example/"]
    others = ["https://blog.a.example/x", "https://b.example/x", "http://[broken", None]
    assert barred(tmp_path, records, *covered, *others) == ["GPTBot"] * 3 + [None] * 4


def test_a_missing_file_lifts_an_opt_out_and_an_error_does_not(tmp_path):
    statuses = (200, 404, 403, 503, 301)
    records = [record(f"{status}.example", year=2091, status=status) for status in statuses]
    records += [record(f"{status}.example", BARS) for status in statuses]
    urls = (f"https://{status}.example/" for status in statuses)
    assert barred(tmp_path, records, *urls) == [None, None, "GPTBot", "GPTBot", "GPTBot"]


def test_a_redirect_gives_its_target_to_the_host_that_was_asked(tmp_path):
    records = [
        record("a.example", status=301, headers="Location: https://cdn.example/a/robots.txt"),
        record("https://cdn.example/a/robots.txt", BARS),
        record("loop.example", status=302, headers="Location: /robots.txt"),
    ]
    urls = (f"https://{host}.example/" for host in ("a", "cdn", "loop"))
    assert barred(tmp_path, records, *urls) == ["GPTBot", None, None]


def test_the_newest_record_counts_for_an_older_crawl_and_rebuilds_none_of_its_curation(tmp_path):
    hosts = ["stays.example", "later.example", "lifted.example", "always.example"]
    publish(tmp_path, OLD, hosts, [record(host, BARS) for host in hosts[2:]])
    catalog, said = home_on(tmp_path), []
    direct.build(Builder(catalog, 1, report=said.append), "exclusions")
    assert opted_out(catalog) == [f"always.example/{OLD}", f"lifted.example/{OLD}"]
    assert any("cost 50.0% of the documents and 50.0% of the words" in line for line in said)
    before = stored_files(catalog.home, "deduplicated_shards", "anonymized_shards")
    publish(tmp_path, NEW, hosts[3:], [record(hosts[1], BARS, 2091)], [record(hosts[2], year=2091)])
    catalog = build(home_on(tmp_path, crawls=[NEW]), "exclusions")
    assert opted_out(catalog) == [f"always.example/{OLD}", f"always.example/{NEW}", f"later.example/{OLD}"]
    assert before.items() <= stored_files(catalog.home, "deduplicated_shards", "anonymized_shards").items()
    details = sql(catalog, "SELECT DISTINCT stage, detail FROM decisions WHERE rule = 'opt_out'")
    assert details == [("exclude", "robots.txt bars GPTBot")]
    assert sql(catalog, "SELECT count(*) FROM corpus") == [(2,)]
    ignoring = home_on(tmp_path, {"filters": {"url": {"honour_opt_outs": False}}})
    assert opted_out(build(ignoring, "exclusions")) == []


def test_the_sensors_apply_newer_records_to_older_crawls_before_the_mix_follows(tmp_path):
    publish(tmp_path, OLD, ["a.example", "b.example"])
    publish(tmp_path, NEW, ["c.example"], [record("a.example", BARS)])
    (tmp_path / "collinfo.json").write_text(json.dumps([{"id": NEW}, {"id": OLD}]))
    catalog = build(home_on(tmp_path), "topic_labels", "fwe_de_scores")
    with changing_registry(catalog.home) as registry:
        registry.crawls[NEW] = CrawlEntry(by_sensor=True)
    catalog.reload()
    with dg.instance_for_test({"telemetry": {"enabled": False}}) as instance:

        def run(crawl):
            requests = tick("crawl_sensor", catalog, instance).run_requests
            (request,) = (own for own in requests if own.partition_key == crawl)
            names = [key.to_user_string() for key in request.asset_selection]
            for unit in (unit for name in names for unit in NODES[name].units(catalog, crawl)):
                Builder(catalog, 1).make(*unit)
            return set(names)

        run(NEW)
        assert OLD in tick("mix_sensor", catalog, instance).skip_message
        assert {"exclusions", "fwe_de_scores"} <= run(OLD)
        assert tick("mix_sensor", catalog, instance).run_requests
    assert opted_out(catalog) == [f"a.example/{OLD}"]


def test_a_file_of_ones_own_covers_corpora_too_and_is_read_again_when_it_changes(tmp_path):
    publish(tmp_path, OLD, ["a.example", "b.example"], [record("a.example", BARS)])
    (own := tmp_path / "robots.csv").write_text(
        f'url,text,date\nb.example,"{BARS}",\na.example,,2089-01-01\n'
    )
    corpus = write_jsonl(tmp_path / "more.jsonl", {"https://b.example/more": prose(1)})
    changes = {"lists": {"robots": {"files": own}}, "extra": {"more": {"paths": corpus}}}
    catalog = build(home_on(tmp_path, changes), "exclusions", "extra_corpora")
    assert opted_out(catalog) == [f"a.example/{OLD}", f"b.example/{OLD}", "b.example/more"]
    own.write_text("Host;Text\nb.example;User-agent: GPTBot\\nDisallow: /more\na.example;\n")
    assert opted_out(build(home_on(tmp_path), "exclusions", "extra_corpora")) == ["b.example/more"]
    own.write_text("url,text\nhttps://a.example/robots.txt,\n")
    assert opted_out(build(home_on(tmp_path), "exclusions", "extra_corpora")) == []
    own.write_text("url,text,date\na.example,,gestern\n")
    with pytest.raises(ElmodError, match=r"date in .* 2 .* lists\.robots\.files"):
        build(home_on(tmp_path), "exclusions")


def test_a_crawl_may_lack_records_but_a_damaged_file_of_them_stops_it(tmp_path):
    publish(tmp_path, OLD, ["a.example"])
    publish(tmp_path, NEW, ["a.example"], [record("a.example", BARS)], [record("b.example", BARS)[:-20]])
    with serving(partial(SimpleHTTPRequestHandler, directory=tmp_path)) as url:

        def hosts(crawl, max_files=None, published="max_files"):
            crawls = {"data_url": url, "max_files": max_files}
            catalog = home_on(tmp_path, {"crawl": crawls, "lists": {"robots": {"published": published}}})
            return Builder(catalog, 1).make(ROBOTS, crawl)[0].facts["hosts"]

        assert (hosts(OLD), hosts(NEW, 1), hosts(NEW, published="none")) == (0, 1, 0)
        with pytest.raises(ElmodError, match=r"robots-1\.warc\.gz is cut off .* lists\.robots\.published"):
            hosts(NEW, 1, "all")


def test_a_migrated_crawl_is_up_to_date_without_its_records_until_they_are_refreshed(tmp_path):
    publish(tmp_path, OLD, ["a.example"], [record("a.example", BARS)])
    _without_robots_records(catalog := home_on(tmp_path), OLD)
    assert catalog.current(ROBOTS, OLD).facts["hosts"] == 0
    assert Builder(catalog, 1).make(ROBOTS, OLD, refresh=True)[0].facts["hosts"] == 1
