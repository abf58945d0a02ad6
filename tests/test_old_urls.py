"""Format 1 stored URLs as they came. Nothing may show them."""

import json
import tarfile

import polars as pl
import pytest
from support import ROOT, curated, elmod, prose, sql, write_jsonl

from elmod_assets.crawl.urls import host_of
from elmod_assets.lineage.forget import scope_of
from elmod_assets.lineage.history import explain
from elmod_assets.store.home import Home
from elmod_assets.store.shard import stored_shards, update_receipt
from elmod_assets.store.stage import Catalog

PAGE = "naturkunde.example/wasserkreislauf"
QUERY = "?an=h.maier%25401und1.de&pw=geheim7"
LEAKY, MASKED = f"https://h.maier:geheim7@{PAGE}{QUERY}", f"https://{PAGE}?an=<E-MAIL>&pw=<SECRET>"


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    folder = tmp_path_factory.mktemp("old")
    with tarfile.open(ROOT / "tests" / "data" / "home-version-1.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    store = folder / "home" / "store"
    for shard in stored_shards(store / "extracted_shards" / "sample"):
        is_page = pl.col("url") == f"https://{PAGE}"
        leaky = {name: pl.when(is_page).then(pl.lit(LEAKY)).otherwise(name) for name in ("url", "source_id")}
        shard.read().with_columns(**leaky).write_parquet(shard.path)
        update_receipt(shard)
    return Catalog(home := Home.at(folder / "home"), home.recipe())


@pytest.mark.parametrize("view", ["documents", "extracted", "corpus"])
def test_a_view_masks_an_old_url(old, view):
    rows = sql(old, f"FROM {view} WHERE url = '{MASKED}'")
    assert len(rows) == 1
    assert "geheim7" not in str(rows)


def test_an_export_masks_an_old_url(old, tmp_path):
    elmod(old.home.path, "export", "corpus", "--to", tmp_path / "all.jsonl", "--workers", 1)
    assert MASKED in [json.loads(line)["url"] for line in (tmp_path / "all.jsonl").read_bytes().splitlines()]


def test_an_old_url_is_found_as_it_was_and_shown_masked(old):
    assert [row["url"] for row in explain(old, LEAKY)] == [MASKED]
    assert scope_of(old, [LEAKY]).documents["url"].to_list() == [MASKED]


def test_a_login_is_not_counted_as_a_domain():
    assert pl.select(host_of(pl.lit(LEAKY))).item() == "naturkunde.example"


def test_a_url_or_an_address_that_serves_as_a_rows_id_is_masked_too(tmp_path):
    rows = [{"id": own, "text": prose(n)} for n, own in enumerate((LEAKY, "max@web.de", "teil?pw=7"))]
    catalog = curated(tmp_path, write_jsonl(tmp_path / "rows.jsonl", rows), until="extracted_shards")
    assert sql(catalog, 'SELECT source_id FROM documents ORDER BY "offset"') == [
        (MASKED,),
        ("<E-MAIL>",),
        ("teil?pw=7",),
    ]
