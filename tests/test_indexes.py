import polars as pl
import pytest
from support import NO_LLM, build, make_home, prose, sql, write_jsonl

from elmod_assets.crawl import packing
from elmod_assets.crawl.extract import EXTRACTED
from elmod_assets.crawl.url_index import PAGES, URL_INDEX
from elmod_assets.errors import ElmodError
from elmod_assets.lineage import scrub
from elmod_assets.lineage.forget import consequences, scope_of, with_duplicates
from elmod_assets.lineage.history import explain
from elmod_assets.lineage.scrub import finish_takedowns
from elmod_assets.lineage.views import connect
from elmod_assets.store import index
from elmod_assets.store.manifest import Manifest
from elmod_assets.store.shard import Shard
from elmod_assets.store.takedowns import Takedowns

FILES, PAGES_IN_A_FILE = 6, 10


def url(file, page):
    return f"https://blog.site{file}.example/{page}"


@pytest.fixture
def home(tmp_path, monkeypatch):
    """Each file is a shard and a site. The last page of every second file is the same."""
    monkeypatch.setattr(packing, "SMALLEST", 1)
    monkeypatch.setattr(index, "_FEWEST_ROWS", 15)
    monkeypatch.setattr(index, "_ROW_GROUP", 4)
    files = []
    for file in range(FILES):
        rows = [{"url": url(file, n), "text": prose(url(file, n))} for n in range(PAGES_IN_A_FILE)]
        rows[-1]["text"] = prose(file if file % 2 else "copied")
        files.append(write_jsonl(tmp_path / f"{file}.jsonl", rows))
    only = {"german": 1}
    mix = {"mix": {"min_score": 0, "weights": only, "anneal_weights": only}, "tokenizer": {"weights": only}}
    return make_home(tmp_path / "home", NO_LLM, mix, crawls={"a": files[:4], "b": files[4:]})


@pytest.fixture
def opened(monkeypatch):
    """The Parquet files that have been opened, by their stage."""
    found, parquet = {}, Shard.parquet

    def counted(shard):
        found.setdefault(shard.path.parent.parent.name, set()).add(shard.path)
        return parquet(shard)

    monkeypatch.setattr(Shard, "parquet", counted)
    return found


def test_look_ups_find_every_page_and_open_one_file_of_each_index(home, opened):
    build(home, "exclusions")
    assert home.need(URL_INDEX, "a").shard_count == 4
    for address, doc_id in sql(home, "SELECT url, doc_id FROM documents WHERE crawl = 'a'"):
        term = address.removeprefix("https://")
        assert PAGES.ids(home.home, home.need(EXTRACTED, "a"), [term]) == ([doc_id], 1)
    opened.clear()
    (copy,) = explain(home, url(2, 9))
    assert (copy["cluster_size"], len(copy["cluster"])) == (3, 3)
    assert (len(opened["url_index"]), len(opened["copy_index"]), len(opened["extracted_shards"])) == (2, 2, 1)


def test_a_query_lists_only_the_shards_that_it_can_need(home, monkeypatch):
    build(home, "exclusions")
    listed, rows = set(), Manifest._rows
    monkeypatch.setattr(Manifest, "_rows", lambda own: listed.add((own.stage, own.source)) or rows(own))
    assert connect(home, "FROM funnel").rows("FROM funnel") and not listed
    query = "SELECT count(*) AS pages FROM Signals"
    assert connect(home, query, ["b"]).rows(query) == [{"pages": 20}]
    assert listed == {("extracted_shards", "b"), ("filtered_shards", "b")}
    sizes = {
        crawl: connect(home, "FROM clusters", [crawl]).rows("SELECT size FROM clusters") for crawl in "ab"
    }
    assert sizes == {"a": [{"size": 3}], "b": []}
    with pytest.raises(ElmodError, match="no crawl c"):
        connect(home, query, ["c"])


def test_a_takedown_blanks_by_way_of_the_indexes_and_in_shards_that_nothing_lists(home, opened, monkeypatch):
    monkeypatch.setattr(scrub, "remember", lambda *_: None)  # the search for its wording reads all text
    build(home, "mixed_token_stream")
    first = home.need(EXTRACTED, "a").shards()[1]
    unlisted = first.stem.with_name("0" * 24)  # as a killed run leaves it
    for suffix in (".parquet", ".json"):
        first.side(suffix).copy(unlisted.with_suffix(suffix))
    opened.clear()
    scope = scope_of(home, ["site1.example"])
    assert len(scope.ids) == PAGES_IN_A_FILE and consequences(home, scope)["mixes"]
    Takedowns(domains={"site1.example"}, scrubbed=False, finished=False).write(home.home)
    finish_takedowns(home.home)
    assert opened["extracted_shards"] == {first.path, unlisted.with_suffix(".parquet")}
    assert len(opened["tokenized_shards"]) == 1
    for path in opened["extracted_shards"]:
        assert set(pl.read_parquet(path)["text"]) == {""}

    copies = with_duplicates(home, scope_of(home, [url(2, 9)]))
    assert sorted(copies.documents["url"]) == [url(file, 9) for file in (0, 2, 4)]
