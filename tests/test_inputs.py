import gzip
import json

import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import NO_LLM, build, curated, make_home, prose, reasons, sql, write_jsonl, write_warc

from elmod_assets.crawl.extract import EXTRACTED
from elmod_assets.crawl.inputs import InputFile, spread
from elmod_assets.errors import ElmodError

TEXTS = [prose(n) for n in range(3)]
LINES = [json.dumps({"text": text}, ensure_ascii=False) for text in TEXTS]
CLEAN = "\n".join(LINES).encode()
WET = "WARC/1.0\r\nWARC-Type: conversion\r\nContent-Type: text/plain\r\nContent-Length: %d\r\n\r\n%s\r\n\r\n"
FILES = {
    "clean.jsonl": CLEAN,
    "saved on windows.JSONL": ("\r\n\r\n".join(LINES) + "\r\n \r\n").encode("utf-8-sig"),
    "capitals.jsonl": CLEAN.replace(b'"text"', b'"Text"'),
    "array.json": json.dumps([{"text": text} for text in TEXTS], indent=2).encode(),
    "a.jsonl.gz": gzip.compress(CLEAN),
    "a.jsonl.zst": pa.compress(CLEAN, "zstd", asbytes=True),
    "a.warc.wet.gz": gzip.compress("".join(WET % (len(t.encode()), t) for t in TEXTS).encode()),
    "a.txt": "\n\n\n".join(TEXTS).replace("\n", "\r\n").encode("utf-8-sig"),
}


def texts(catalog):
    return [
        text
        for (text,) in sql(
            catalog, 'SELECT text FROM corpus JOIN documents USING (doc_id) ORDER BY file, "offset"'
        )
    ]


@pytest.mark.parametrize("name", FILES)
def test_text_reads_the_same_from_every_kind_of_file(tmp_path, name):
    (tmp_path / name).write_bytes(FILES[name])
    assert texts(curated(tmp_path, tmp_path / name, changes={"extract": {"split": "blank_line"}})) == TEXTS


def test_parquet_and_a_saved_hugging_face_data_set_are_read_by_their_text_column(tmp_path):
    import datasets

    pl.DataFrame({"content": TEXTS[:1]}).write_parquet(tmp_path / "a.parquet")
    datasets.Dataset.from_dict({"content": TEXTS[1:]}).save_to_disk(tmp_path / "set")
    catalog = curated(
        tmp_path, tmp_path / "a.parquet", tmp_path / "set", changes={"extract": {"text_column": "content"}}
    )
    assert sorted(texts(catalog)) == sorted(TEXTS)


def test_dclms_nested_address_is_found_and_an_email_in_it_is_not_stored(tmp_path):
    row = {
        "text": TEXTS[0],
        "metadata": {"WARC-Target-URI": "http://me:secret@a.example/?to=erika%40example.org"},
    }
    assert reasons(curated(tmp_path, write_jsonl(tmp_path / "a.jsonl", [row]))) == {
        "http://a.example/?to=<E-MAIL>": None
    }


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN + b'\n{"text": "abgebro', "not valid JSON in line 4"),
        (CLEAN.replace(b'"text"', b'"body"'), "no column `text` in line 1, only body"),
        (CLEAN.decode().encode("cp1252"), "not UTF-8"),
    ],
    ids=range(3),
)
def test_a_faulty_file_is_refused_with_its_cause(tmp_path, content, cause):
    (tmp_path / "a.jsonl").write_bytes(content)
    with pytest.raises(ElmodError, match=cause):
        curated(tmp_path, tmp_path / "a.jsonl")


def test_a_cut_off_file_stops_its_crawl_unless_allowed_and_the_other_files_work_is_kept(tmp_path):
    write_warc(tmp_path / "in" / "good.warc.gz", {"good": TEXTS[0]})
    bad = write_warc(tmp_path / "in" / "bad.warc.gz", {"first": TEXTS[1], "second": TEXTS[2]})
    whole = bad.read_bytes()
    bad.write_bytes(whole[:-200])
    with pytest.raises(ElmodError, match=r"bad.warc.gz is cut off .* crawl.max_bad_files=1"):
        curated(tmp_path, tmp_path / "in")
    catalog = build(make_home(tmp_path / "home", {"crawl": {"max_bad_files": 1}}), "exclusions")
    facts = catalog.need(EXTRACTED, "own").facts
    assert (list(facts["bad_files"]), facts["reused_shards"]) == ([str(bad)], 1)
    assert list(reasons(catalog)) == ["good"]
    with pytest.raises(ElmodError, match="is cut off"):
        build(make_home(tmp_path / "home", {"crawl": {"max_bad_files": 0}}), "exclusions")
    bad.write_bytes(whole)
    assert len(reasons(build(catalog, "exclusions"))) == 3


@given(st.integers(1, 2000), st.integers(1, 40))
def test_max_files_spreads_over_the_crawl_and_a_higher_limit_only_adds(count, limit):
    files = [InputFile(f"{n:05}", "") for n in range(count)]
    places = [int(file.name) for file in spread(files, limit)]
    assert len(places) == min(count, limit)
    assert set(spread(files, limit)) <= set(spread(files, limit + 1))
    assert (
        max(b - a for a, b in zip(places, [*places[1:], count], strict=True)) <= 4 * count / len(places) + 1
    )


def test_a_third_language_needs_no_code(tmp_path):
    from support import ROOT

    manual = (ROOT / "docs" / "languages.md").read_text("utf-8")
    (tmp_path / "fr.yaml").write_text(manual.split("```yaml\n")[1].split("```")[0], "utf-8")
    french = (
        "Les abeilles vivent dans une ruche et cherchent le nectar des fleurs pour nourrir leurs larves. "
        "Elles sont très utiles, car elles transportent le pollen d'une plante à une autre. Pour "
        "visiter notre "
        "rucher avec votre classe, appelez le 01 99 00 12 34 ou écrivez à ecole (arobase) example "
        "(point) fr. "
        "Nous vous accueillons du printemps jusqu'à la fin de l'été, et la visite dure environ deux heures."
    )
    warc = write_warc(tmp_path / "a.warc.gz", {"fr": french, "de": TEXTS[0]})
    catalog = build(
        make_home(tmp_path / "home", NO_LLM, {"language": tmp_path / "fr.yaml"}, crawls={"own": [warc]}),
        "exclusions",
    )
    assert reasons(catalog) == {"fr": None, "de": "few_marker_words"}
    assert "appelez le <PHONE NUMBER> ou écrivez à <E-MAIL>. Nous" in texts(catalog)[0]
