import shutil
from functools import partial

import polars as pl
import pytest
from support import (
    NO_LLM,
    build,
    curated,
    make_home,
    prose,
    reasons,
    sql,
    stored_files,
    write_jsonl,
    write_warc,
)

from elmod_assets.crawl.robots.stage import ROBOTS
from elmod_assets.graph import NODES, upstream
from elmod_assets.store.mapping import Task, map_shards
from elmod_assets.store.pool import Pool
from elmod_assets.store.stage import Catalog
from elmod_assets.tokens.mix import MIX
from elmod_assets.work import pending

SCHEMA = pl.Schema({"doc_id": pl.String})


def stale(catalog, until="data_card"):
    catalog.reload()
    return [work.node.name for work in pending(catalog, upstream(until), catalog.crawls)]


def test_an_interrupted_stage_keeps_its_finished_shards_and_shows_no_half_one(tmp_path):
    ran = []

    def work(number, fails, out):
        ran.append(number)
        out.write(pl.DataFrame({"doc_id": [str(number)]}))
        if number == fails:
            raise KeyboardInterrupt

    def run(fails):
        tasks = [Task(str(n), n, partial(work, n, fails)) for n in range(4)]
        return map_shards(tasks, SCHEMA, tmp_path, "salt", Pool(1), lambda *_: None)

    with pytest.raises(KeyboardInterrupt):
        run(fails=2)
    assert len(list(tmp_path.glob("*.parquet"))) == 2
    assert [shard.read()["doc_id"][0] for shard in run(fails=None).shards] == list("0123")
    assert ran == [0, 1, 2, 2, 3]


def test_a_second_build_writes_nothing(sample):
    before = stored_files(sample.home)
    assert stale(sample) == []
    assert stored_files(build(sample, "data_card").home) == before


def test_a_new_threshold_rebuilds_from_the_filter_on_and_reads_no_warc(tmp_path):
    warc = write_warc(
        tmp_path / "a.warc.gz", {"http://a.example/": prose(1, 80), "http://b.example/": prose(2, 200)}
    )
    catalog = curated(tmp_path, warc)
    warc.unlink()
    before = stored_files(catalog.home, "extracted_shards")
    catalog = make_home(catalog.home.path, {"filters": {"document": {"min_words": 100}}})
    assert stale(catalog, "exclusions")[0] == "filtered_shards"
    assert reasons(build(catalog, "exclusions")) == {
        "http://a.example/": "too_few_words",
        "http://b.example/": None,
    }
    assert stored_files(catalog.home, "extracted_shards") == before


def test_a_changed_input_file_is_read_again(tmp_path):
    source = write_jsonl(tmp_path / "a.jsonl", {"http://a.example/": prose(1)})
    catalog = curated(tmp_path, source)
    write_jsonl(source, {"http://b.example/": prose(2)})
    assert list(reasons(build(catalog, "exclusions"))) == ["http://b.example/"]


def test_a_variant_shares_work_and_leaves_the_homes_own_outputs_current(sample):
    variant = Catalog(sample.home, sample.home.recipe(settings=["mix.min_score=3.7"]))
    assert stale(variant) == ["tokenized_shards", "mixed_token_stream", "data_card"]
    assert build(variant, "data_card").need(MIX).facts["tokens"] < sample.need(MIX).facts["tokens"]
    assert stale(sample) == []


def test_a_new_crawl_rewrites_nothing_and_a_crawl_that_is_not_built_is_left_out(tmp_path):
    first, second = (
        write_jsonl(
            tmp_path / f"{n}.jsonl", {f"http://{n}.example/{i}": prose((n, i).__repr__()) for i in range(30)}
        )
        for n in "ab"
    )
    catalog = build(
        make_home(tmp_path / "home", NO_LLM, {"mix": {"min_score": 0}}, crawls={"a": [first]}),
        "mixed_token_stream",
    )
    before = stored_files(catalog.home)
    catalog = make_home(catalog.home.path, crawls={"b": [second]})
    assert catalog.need(MIX).facts["crawls"] == ["a"]
    assert not {"tokenizer", "fwe_de_model"} & set(stale(catalog))
    assert build(catalog, "mixed_token_stream").need(MIX).facts["crawls"] == ["a", "b"]
    after = stored_files(catalog.home)
    assert before.items() <= after.items()
    assert not [
        path
        for path in after.keys() - before.keys()
        if {"a", "tokenizer", "fwe_de_model"} & set(path.parts[-4:]) and "dedup_index" not in path.parts
    ]


def test_a_home_can_be_moved(sample, tmp_path):
    corpus = sql(sample, "FROM corpus ORDER BY doc_id")
    moved = make_home(shutil.move(sample.home.path, tmp_path / "it's [moved]"))
    assert stale(moved) == []
    assert sql(moved, "FROM corpus ORDER BY doc_id") == corpus


def test_each_asset_comes_after_all_that_its_stages_read():
    order = list(NODES)
    for node in NODES.values():
        assert all(order.index(dep) < order.index(node.name) for dep in node.deps)
        made = {stage for name in upstream(node.name) for stage in NODES[name].stages}
        if not node.reads_crawls:  # a corpus takes the crawls' robots.txt records, and waits for none
            made.add(ROBOTS)
        assert {need for stage in node.stages for need in (*stage.needs, *stage.after)} <= made
