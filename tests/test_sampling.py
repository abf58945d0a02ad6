import polars as pl
from hypothesis import given
from hypothesis import strategies as st
from support import NO_LLM, build, make_home, prose, sql, write_jsonl

from elmod_assets.crawl import packing
from elmod_assets.curate import sampling
from elmod_assets.curate.corpus import FINAL
from elmod_assets.curate.sampling import Population, _apportion, portions


@given(st.integers(0, 10**12), st.lists(st.integers(0, 10**10)))
def test_quotas_add_up_and_follow_the_sizes(total, sizes):
    quotas = _apportion(total, sizes)
    assert sum(quotas) == min(total, sum(sizes))
    for quota, size in zip(quotas, sizes, strict=True):
        assert 0 <= quota <= size
        assert abs(quota * sum(sizes) - size * sum(quotas)) <= sum(sizes)


def test_a_sample_has_its_size_and_reads_only_ten_times_that(tmp_path, monkeypatch):
    monkeypatch.setattr(packing, "SMALLEST", 1)
    monkeypatch.setattr(sampling, "_FEWEST_SHARDS", 1)
    files = [
        write_jsonl(tmp_path / f"{file}.jsonl", {f"{file}/{n}": prose(f"{file}/{n}") for n in range(10)})
        for file in range(8)
    ]
    catalog = build(make_home(tmp_path / "home", NO_LLM, crawls={"own": files}), "exclusions")
    corpus, population = (
        dict(sql(catalog, "SELECT doc_id, text FROM corpus")),
        Population.of(catalog, "own", FINAL),
    )

    def drawn(wanted, seed):
        batches = [batch for own in portions([population], wanted, seed) for batch in own.batches()]
        return dict(pl.concat(batches).select("doc_id", "text").rows())

    assert (population.counted.shard_count, len(portions([population], 2, 0))) == (8, 2)
    assert len(drawn(25, 0)) == 25 and drawn(25, 0).items() < corpus.items()
    assert drawn(25, 0) == drawn(25, 0) != drawn(25, 1)
    assert drawn(1000, 0) == corpus
