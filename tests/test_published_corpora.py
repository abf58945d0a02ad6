"""Corpora as their makers publish them, and what of their rows reaches the views."""

import bz2
import gzip
import json
import lzma
import zlib
from compression import zstd
from datetime import UTC, datetime

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import build, curated, make_home, prose, reasons, sql, traces_of, write_jsonl, write_warc

from elmod_assets import open_home
from elmod_assets.crawl.inputs import list_inputs
from elmod_assets.crawl.locations import Opener
from elmod_assets.crawl.reading import read_records
from elmod_assets.crawl.rows import iso_date
from elmod_assets.crawl.stretches import stretches_of
from elmod_assets.errors import BadFile, ElmodError
from elmod_assets.lineage.forget import scope_of, take_down
from elmod_assets.lineage.views import connect
from elmod_assets.recipe.curation import Extract
from elmod_assets.recipe.load import load_recipe

TEXTS = [prose(n) for n in range(3)]
LINES = [json.dumps({"text": text}).encode() + b"\n" for text in TEXTS]
URL, TIME = "https://a.example/seite", "2020-03-01T10:00:00Z"


def long_window(data):
    """Streamed, as the Reddit dumps are, so that the frame asks for its whole window."""
    compressor = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 31})
    return compressor.compress(data) + compressor.flush()


COMPRESSED = {
    "a.jsonl.zst": long_window,
    "RC_2023-01.zst": long_window,
    "a.jsonl.xz": lzma.compress,
    "a.jsonl.bz2": bz2.compress,
    "a.jsonl.gzip": gzip.compress,
    "part-00000.json.deflate": zlib.compress,
}


def records(path, stretch=None, **settings):
    return list(read_records(str(path), Opener(), Extract(**settings), False, stretch))


@pytest.mark.parametrize("name", COMPRESSED)
def test_every_codec_is_read_also_in_several_frames_and_a_cut_off_file_is_refused(tmp_path, name):
    content = b"".join(map(COMPRESSED[name], LINES))
    (tmp_path / name).write_bytes(content)
    assert [file.name for file in list_inputs([str(tmp_path)]).files] == [name]
    assert [record.text for record in records(tmp_path / name)] == TEXTS
    (tmp_path / name).write_bytes(content[:-20])
    with pytest.raises(BadFile, match="cut off"):
        records(tmp_path / name)


def test_plain_text_and_warc_are_read_from_xz(tmp_path):
    (tmp_path / "de.txt.xz").write_bytes(lzma.compress("\n\n".join(TEXTS).encode()))
    assert [record.text.strip() for record in records(tmp_path / "de.txt.xz", split="blank_line")] == TEXTS
    plain = gzip.decompress(write_warc(tmp_path / "a.warc.gz", {URL: TEXTS[0]}).read_bytes())
    (tmp_path / "a.warc.xz").write_bytes(lzma.compress(plain))
    assert [record.url for record in records(tmp_path / "a.warc.xz")] == [URL]


def test_a_large_dump_without_a_suffix_is_shared_out_and_its_last_row_may_lack_text(tmp_path, monkeypatch):
    monkeypatch.setattr("elmod_assets.crawl.stretches.STRETCH_BYTES", 100)
    (path := tmp_path / "RC_2023-01.zst").write_bytes(long_window(b"".join(LINES) + b'{"id": 4}\n'))
    found = [record for stretch in stretches_of(path, None) for record in records(path, stretch)]
    assert [(record.offset, record.text) for record in found] == [*enumerate([*TEXTS, None], 1)]


def test_parquet_and_arrow_of_other_writers_give_what_jsonl_does(tmp_path):
    row = {"text": TEXTS[0], "url": URL, "date": TIME, "tags": {"a": 1}, "n": 0.5}
    table = pa.table(
        {
            "TEXT": [TEXTS[0].encode()],
            "url": pa.array([URL]).dictionary_encode(),
            "date": pa.array([datetime.fromisoformat(TIME)], pa.timestamp("ns")),
            "tags": pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int64())),
            "n": [0.5],
            "missing": [float("nan")],
            "image": [b"\xff\xd8"],
            "__index_level_0__": [7],
        }
    )
    pq.write_table(
        table, tmp_path / "a.parquet.gzip", compression="gzip", use_deprecated_int96_timestamps=True
    )
    pl.DataFrame([row]).write_ipc(tmp_path / "a.arrow")
    expected = records(write_jsonl(tmp_path / "a.jsonl", [row]))
    assert expected[0].metadata == '{"n":0.5,"tags":{"a":1}}'
    assert records(tmp_path / "a.parquet.gzip") == records(tmp_path / "a.arrow") == expected


@pytest.mark.parametrize(
    "columns",
    [
        {"url": URL, "date": TIME},
        {"u": URL, "ts": TIME},
        {"url": URL, "timestamp": "2020/03/01 10:00:00"},
        {"warc_headers": {"warc-target-uri": URL, "warc-date": TIME}},
        {"meta": {"warc_headers": {"warc-target-uri": URL, "warc-date": TIME}}},
        {"added": "2023-01-01", "created": "2020-03-01T11:00:00.000+01:00", "metadata": {"url": URL}},
        {"meta": json.dumps({"url": URL, "date_download": TIME})},
        {"url": URL, "created_utc": 1583056800},
    ],
    ids=["fineweb", "hplt", "culturax", "oscar", "oscar on the hub", "dolma", "redpajama", "reddit"],
)
def test_the_address_and_the_date_are_found(tmp_path, columns):
    (record,) = records(write_jsonl(tmp_path / "a.jsonl", [{"text": "Hallo"} | columns]))
    assert (record.url, record.date) == (URL, TIME)


def test_a_column_that_only_has_such_a_name_stays_metadata(tmp_path):
    (record,) = records(write_jsonl(tmp_path / "a.jsonl", [{"text": "Hallo", "u": "erika", "ts": 5}]))
    assert (record.url, record.date, record.metadata) == (None, None, '{"ts":5,"u":"erika"}')


def test_rows_shaped_like_published_ones_keep_their_address_and_date(data):
    columns = {"c4-*": "text", "dolma*": "text", "hplt*": "text", "oscar*": "content", "rpv2*": "raw_content"}
    for pattern, column in columns.items():
        record = records(next(data.glob(f"cases/files/{pattern}")), text_column=column)[0]
        assert record.url.startswith("https://") and datetime.fromisoformat(record.date).year > 2019


@given(st.integers(10**8, 4 * 10**9), st.sampled_from([1, 10**3, 10**6, 10**9]), st.sampled_from([int, str]))
def test_an_epoch_in_any_unit_is_the_same_time(seconds, unit, kind):
    assert iso_date(kind(seconds * unit)) == f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"


def test_a_date_is_respelt_or_else_stays_metadata(tmp_path):
    dates = ["Sun, 01 Mar 2020 10:00:00 GMT", "01.03.2020 10:00", "01.03.2020", "erika@firma.de"]
    found = records(write_jsonl(tmp_path / "a.jsonl", [{"text": "Hallo", "date": own} for own in dates]))
    assert [record.date for record in found] == [TIME, TIME, "2020-03-01", None]
    assert found[3].metadata == '{"date":"erika@firma.de"}'


def test_digits_that_spell_a_date_are_no_epoch():
    assert list(map(iso_date, (20200301100000, 20200301, 2020, "gestern"))) == [
        TIME,
        "2020-03-01",
        None,
        None,
    ]


@pytest.fixture(scope="module")
def with_metadata(tmp_path_factory):
    folder = tmp_path_factory.mktemp("metadata")
    author = {"mail": "erika@example.org", "Telefon": "030 23125 123", "seen": [f"{URL}?pwd=geheim"]}
    rows = [
        {"id": 1.0, "body": "Kein Text"},
        {"id": "max@example.org", "url": URL, "text": TEXTS[0], "Licence": "CC-BY", "author": author},
        ["kein", "Objekt"],
        {"text": 5},
        {
            "url": "https://b.example/",
            "text": TEXTS[1],
            "metadata": {"title": "Zaunkönig", "views": 12345678},
        },
    ]
    return curated(folder, write_jsonl(folder / "a.jsonl", rows))


def test_a_row_without_text_is_dropped_with_its_line(with_metadata):
    assert sql(with_metadata, 'SELECT source_id FROM documents WHERE "offset" = 1') == [("1",)]
    query = (
        "SELECT \"offset\", reason, detail FROM documents JOIN decisions USING (doc_id) WHERE action = 'drop'"
    )
    assert sorted(sql(with_metadata, query)) == [
        (line, "no_text", f"line {line} has no text as `text`") for line in (1, 3, 4)
    ]


@pytest.mark.parametrize("view", ["documents", "corpus"])
def test_the_id_and_the_other_columns_reach_the_views_masked(with_metadata, view):
    rows = sql(with_metadata, f"SELECT source_id, metadata FROM {view} WHERE url IS NOT NULL ORDER BY url")
    author = {"mail": "<E-MAIL>", "Telefon": "<PHONE NUMBER>", "seen": [f"{URL}?pwd=<SECRET>"]}
    assert [(source_id, json.loads(metadata)) for source_id, metadata in rows] == [
        ("<E-MAIL>", {"licence": "CC-BY", "author": author}),
        (None, {"title": "Zaunkönig", "views": 12345678}),
    ]


def test_sql_keeps_columns_of_one_name_and_lists_only_views(with_metadata):
    database = connect(with_metadata)
    assert database.rows("SELECT 1 AS a, 2 AS a, 3 AS a_1") == [{"a": 1, "a_2": 2, "a_1": 3}]
    tables = [row["name"] for row in database.rows("SHOW TABLES")]
    assert "documents" in tables and not any("table" in name or name == "frame" for name in tables)


def test_a_file_in_lists_exclude_is_read_and_followed(with_metadata, tmp_path):
    (blocked := tmp_path / "blocked.txt").write_bytes("# ours\r\n\r\nA.example\r\n".encode("utf-8-sig"))
    catalog = make_home(with_metadata.home.path, {"lists": {"exclude": [blocked]}})
    assert reasons(build(catalog, "exclusions"))[URL] == "excluded"
    blocked.write_text("c.example\n")
    assert reasons(build(catalog, "exclusions"))[URL] is None
    blocked.unlink()
    with pytest.raises(ElmodError, match=r"blocked.txt does not exist; fix that, or change lists.exclude"):
        build(catalog, "exclusions")
    make_home(catalog.home.path, {"lists": {"exclude": []}})


def test_lists_exclude_tells_a_file_from_an_address(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files, addresses = (
        ["blocked.txt", "lists/a.txt", "./mine", "domains"],
        ["a.example/robots.txt", ".a.example", "ru"],
    )
    (tmp_path / "domains").touch()
    listed = load_recipe("demo", [f"lists.exclude={files + addresses}"]).lists.exclude
    assert listed == [*(str(tmp_path / name) for name in files), *addresses]


def test_a_file_is_refused_where_it_would_be_taken_for_a_word(tmp_path):
    with pytest.raises(ElmodError, match=r"filters.profanity.harmless takes no file such as mine.txt"):
        open_home(tmp_path, settings={"filters.profanity.harmless": "mine.txt"}).plan()


def test_a_takedown_erases_the_metadata(with_metadata):
    catalog = build(with_metadata, "exclusions")
    assert traces_of(catalog.home, "Zaunkönig")
    take_down(catalog, scope_of(catalog, ["b.example"]).wanted)
    assert traces_of(catalog.home, "Zaunkönig") == []
