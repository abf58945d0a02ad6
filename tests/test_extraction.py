import gzip
import io
import re
import unicodedata

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from resiliparse.extract.html2text import extract_plain_text
from support import DATA, build, curated, page, prose, reasons, sql, write_warc

from benchmarks.long_pages import SHAPES
from elmod_assets.crawl import prescan
from elmod_assets.crawl.html import Extractor
from elmod_assets.crawl.page.tidy import tidy
from elmod_assets.crawl.record import Record
from elmod_assets.crawl.warc import read_warc
from elmod_assets.errors import BadFile
from elmod_assets.recipe.curation import Extract
from elmod_assets.recipe.language import load_language
from elmod_assets.sample.pack import warc_record
from elmod_assets.store.stage import Catalog

TEXT = (
    "Die Bären mögen süße Äpfel, und sie fressen sie für ihr Leben gern. „Schön“, sagt der Wärter.\n"
    + prose(0)
)
ARTICLE = "".join(f"<p>{line}</p>" for line in prose(1, 200).split("\n"))


def extracted(body, **settings):
    record = Record(0, html=f"<html><body>{body}</body></html>".encode())
    return Extractor(Extract(**settings), load_language("de")).extract(record)


def read(content):
    return list(read_warc(io.BytesIO(content), 1 << 24))


def test_a_german_page_gives_the_same_text_in_every_encoding(tmp_path):
    markup = page(TEXT).decode()
    pages = {
        **{name: markup.replace("utf-8", name).encode(name) for name in ("utf-8", "windows-1252", "utf-16")},
        "wrongly declared": markup.encode("cp1252"),
        "with a mark": markup.encode("utf-8-sig"),
        "numeric entities": markup.encode("ascii", "xmlcharrefreplace"),
        "named entities": markup.replace("ä", "&auml;")
        .replace("ü", "&uuml;")
        .replace("ß", "&szlig;")
        .encode(),
        "decomposed": unicodedata.normalize("NFD", markup).encode(),
        "soft hyphens": markup.replace("fressen", "fres&shy;s\u200ben").encode(),
    }
    catalog = curated(tmp_path, write_warc(tmp_path / "a.warc.gz", pages), until="extracted_shards")
    texts = dict(sql(catalog, "SELECT url, text FROM extracted"))
    assert texts == dict.fromkeys(pages, "# Eine Seite\n\n" + TEXT.replace("\n", "\n\n"))


@pytest.mark.parametrize("declared_by", ["server", "page"])
def test_iso_8859_15_keeps_its_euro_sign(declared_by):
    head = '<meta charset="ISO-8859-15">' * (declared_by == "page")
    record = Record(0, html=f"{head}<p>Das Œuvre kostet 5 €.</p>{ARTICLE}".encode("iso8859-15", "replace"))
    record.charset = "iso-8859-15" if declared_by == "server" else None
    assert "Das Œuvre kostet 5 €." in Extractor(Extract(), load_language("de")).extract(record).text


def test_without_trimming_the_text_is_resiliparses_main_content():
    body = f"<nav><a href=/>Start</a></nav><h1>Titel</h1>{ARTICLE}<p>10<sup>3</sup></p>"
    assert extracted(body, trim_boilerplate=False).text == extract_plain_text(body, main_content=True)


def test_a_language_file_with_the_word_lists_of_the_name_rules_still_loads(tmp_path):
    (tmp_path / "fr.yaml").write_text("code: fr\nfurniture: [pub]\nend_of_article: [lire aussi]\n")
    assert load_language(str(tmp_path / "fr.yaml")).code == "fr"


@pytest.mark.parametrize(("start", "piece"), SHAPES)
def test_a_page_with_markup_repeated_many_times_gives_text(start, piece):
    assert extracted(ARTICLE + start + piece * 20_000).text


@pytest.mark.parametrize("trim", [True, False])
def test_a_list_of_50_000_options_leaves_the_text_as_it_is(trim):
    wanted = extracted(ARTICLE, trim_boilerplate=trim).text
    options = "<option value=1>Wahl</option>" * 50_000
    assert extracted(f"{ARTICLE}<select>{options}</select>", trim_boilerplate=trim).text == wanted


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("<div>" * 30_000, "too_deep"),
        ("<b><i>" * 2000, "too_deep"),
        ("<p " + " ".join(f"a{n}" for n in range(5000)) + ">", "too_many_attributes"),
        ("<span/>" * 30_000, "too_deep"),
        ("<table><tr><td>" * 2000, "too_deep"),
        ("<div>" * 500, None),
        ("<table>" + "<tr><td><font size=2>alt<td><b>offen" * 2000 + "</table>", None),
        ("<svg>" + "<path d='M0'/>" * 3000 + "</svg>", None),
        ("<p>Ein Absatz<li>ohne Ende<br>" * 3000, None),
        ("<script>" + "'<div>'" * 3000 + "</script><!--" + "<div>" * 3000 + "-->", None),
    ],
    ids=range(10),
)
def test_only_pages_past_the_limits_are_dropped_for_their_shape(body, reason):
    assert extracted(ARTICLE + body).reason == reason


@given(
    st.lists(
        st.sampled_from([*"<>/=\"' a-!", "<a href", "<h1", "</a>", "<script", " class=ad", "<!--", "<ad>"])
    )
)
def test_tidying_any_markup_stays_within_its_buffer(pieces):
    markup = "".join(pieces).encode()
    assert len(tidy(markup).html) <= 4 * len(markup)


def test_a_page_past_the_size_limit_is_dropped_with_its_size(tmp_path):
    warc = write_warc(tmp_path / "a.warc.gz", {"big": prose(1, 2000), "small": prose(2)})
    catalog = curated(tmp_path, warc, changes={"extract": {"max_page_bytes": 5000}})
    assert reasons(catalog) == {"big": "too_large", "small": None}
    assert sql(catalog, "SELECT value > 5000, threshold FROM decisions") == [(True, 5000)]


def test_opt_outs_in_headers_and_tags_are_honoured(tmp_path):
    kinds = {
        "TDM-Reservation: 1": "opt_out",
        "X-Robots-Tag: noindex, NoAI": "opt_out",
        '<meta name="ROBOTS" content="noai, noimageai">': "opt_out",
        "TDM-Reservation: 0": None,
        '<meta name="robots" content="noimageai">': None,
    }
    records = [
        warc_record(str(n), page(prose(n), head=kind))
        if "<" in kind
        else warc_record(str(n), page(prose(n)), headers=kind)
        for n, kind in enumerate(kinds)
    ]
    (tmp_path / "a.warc.gz").write_bytes(b"".join(records))
    assert list(reasons(curated(tmp_path, tmp_path / "a.warc.gz")).values()) == list(kinds.values())


@pytest.mark.parametrize("codec", [None, "gzip", "zstd", "lz4"])
def test_a_warc_is_read_in_any_codec_and_noticed_wherever_it_is_cut_off(codec):
    plain = [gzip.decompress(warc_record(f"http://{n}.example/", page(prose(n, 40)))) for n in range(2)]
    members = [pa.compress(record, codec, asbytes=True) if codec else record for record in plain]
    whole = b"".join(members)
    assert [record.url for record in read(whole)] == ["http://0.example/", "http://1.example/"]
    # The last bytes of a record are its blank lines or a checksum, and the page is whole without them.
    for size in (*range(0, len(members[0]) - 12, 29), *range(len(members[0]) + 1, len(whole) - 12, 29)):
        with pytest.raises(BadFile):
            read(whole[:size])


@pytest.mark.parametrize("encoding", ["utf-16le", "UTF-16BE"])
def test_utf_16_without_a_mark_is_read_as_the_server_declares_it(encoding):
    (record,) = read(
        warc_record(
            "u", page(TEXT).decode().encode(encoding), headers=f"Content-Type: text/html; charset={encoding}"
        )
    )
    assert "„Schön“, sagt der Wärter" in Extractor(Extract(), load_language("de")).extract(record).text


def test_chunked_and_compressed_bodies_are_decoded():
    body = gzip.compress(page(TEXT))
    chunked = b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body)
    headers = "Content-Type: text/html\r\nContent-Encoding: gzip\r\nTransfer-Encoding: chunked"
    bodies = (chunked, body, page(TEXT), body[:10] + b"\xff" * 200)
    *readable, broken = read(b"".join(warc_record("u", b, headers=headers) for b in bodies))
    assert [record.html for record in readable] == [page(TEXT)] * 3
    assert broken.reason == "unreadable_body"


@pytest.mark.parametrize("path", sorted(DATA.glob("warc/*/*.*arc*")), ids=lambda path: path.name)
def test_files_of_other_tools_give_the_pages_that_warcio_finds_or_are_refused(path):
    from warcio import ArchiveIterator

    refused = {
        "clipped.warc.gz": "cut off",
        "warc.paths.gz": "not a WARC",
        "example-trunc.warc": "cut off or corrupt",
    }
    cause = "ARC file" if ".arc" in path.name else refused.get(path.name)
    if cause:
        with pytest.raises(BadFile, match=cause):
            read(path.read_bytes())
        return
    content = path.read_bytes()
    ours = read(content)
    plain = pa.input_stream(path).read() if path.suffix == ".gz" else content
    plain = path.with_suffix("").read_bytes() if path.suffix == ".lz4" else plain
    kinds = ("response", "resource", "revisit", "conversion")
    theirs = [
        record.content_stream().read()
        for record in ArchiveIterator(io.BytesIO(plain))
        if record.rec_type in kinds
    ]
    assert len(ours) == len(theirs)
    assert all(record.html == body for record, body in zip(ours, theirs, strict=True) if record.html)


def test_the_look_at_the_raw_bytes_loses_at_most_one_kept_document_in_500(real):
    unspared = build(Catalog(real.home, real.home.recipe(settings=["extract.min_markers=0"])), "exclusions")
    ours, every = (set(sql(own, "SELECT doc_id FROM documents WHERE kept")) for own in (real, unspared))
    assert len(every - ours) <= len(every) / 500


@given(
    st.lists(
        st.sampled_from(["und", "für", "a", "achtmal8", "neunmal_9", "x" * 61, " ", "<", ">", "\n", "."]),
        max_size=80,
    )
)
def test_the_prescan_counts_the_markers_that_splitting_finds(pieces):
    markers, content = ["und", "für", "a", "achtmal8"], "".join(pieces)
    found = prescan.count_markers(np.frombuffer(content.encode(), np.uint8), prescan.marker_table(markers), 9)
    assert found == len(set(re.split(r"[\s<>]", content)[:-1]) & set(markers))
