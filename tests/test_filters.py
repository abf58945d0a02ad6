import gzip
import tarfile
from functools import partial
from http.server import SimpleHTTPRequestHandler

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import build, curated, make_home, prose, reasons, serving, sql, stored_files, write_jsonl

from elmod_assets.crawl.lists import URL_BLOCKLIST
from elmod_assets.curate.rules import RULES
from elmod_assets.curate.signals import measure
from elmod_assets.errors import ElmodError
from elmod_assets.recipe.load import load_recipe
from elmod_assets.store.build import Builder
from elmod_assets.text.lines import measure_lines
from elmod_assets.text.spans import apply, pieces

FILTERS, PAPER = load_recipe("demo").filters, load_recipe("paper").filters
URLS = {
    "https://bad.example/": "blocklist",
    "http://WWW.Shop.BAD.example:8080/x": "blocklist",
    "https://mixed.example/casino/roulette?x=1": "blocklist",
    "https://xn--bcher-kva.example/": "blocklist",
    "https://notbad.example/": None,
    "https://bad.example.org/bad.example": None,
    "https://mixed.example/casinos-in-der-kunst": None,
}


def signals(text, profanity=(), filters=FILTERS):
    return measure(pl.Series([text]), filters, profanity).row(0, named=True)


def cut_by(text, filters=FILTERS):
    return [cut["rule"] for cut in signals(text, filters=filters)["cuts"]]


def dropped_for(text, filters=FILTERS):
    measured = measure(pl.Series([text]), filters, ())
    return [rule.name for rule in RULES if measured.select(rule.fires(filters)).item()]


@pytest.mark.parametrize(
    ("line", "rule"),
    [
        ("12 | 345", "digit_line"),
        ("Im Jahr 2024", None),
        ("JETZT KAUFEN", "capital_line"),
        ("Die NATO und die EU", None),
        ("Bitte JavaScript im Browser aktivieren", "keyword_line"),
        ("Drucken oder per E-Mail senden", "keyword_line"),
        ("Die Teilenummer wird sie beeindrucken", None),
        ("Mehr anzeigen", "keyword_line"),
        ("Mehrere Tage später", None),
        ("Wir wollen viel mehr als das", None),
    ],
)
def test_the_papers_rules_cut_a_line_by_its_rule_alone(line, rule):
    assert cut_by(f"{prose(1)}\n{line}", PAPER) == [rule] * bool(rule)


def test_the_papers_rules_cut_short_lines_only_in_runs_of_three():
    assert cut_by(f"Eins\nZwei\n{prose(1)}", PAPER) == []
    assert cut_by(f"Eins\n\nZwei\n• Drei\n{prose(1)}", PAPER) == ["short_lines"] * 3


@pytest.mark.parametrize(
    ("clutter", "rules"),
    [
        ("1 2 3 4 5", ["digit_line"]),
        ("JETZT KAUFEN", ["capital_line"]),
        ("Start\n\nKontakt\n\nImpressum", ["short_lines"] * 3),
        ("Bitte JavaScript im Browser aktivieren", ["keyword_line"]),
        ("Mehr anzeigen", ["keyword_line"]),
    ],
)
def test_clutter_is_cut_after_the_text_but_not_within_it(clutter, rules):
    assert cut_by(f"{prose(1)}\n\n{clutter}") == rules
    assert cut_by(f"{prose(1)}\n\n{clutter}\n\n{prose(2)}") == []


def test_a_paragraph_is_cut_as_a_repeat_only_right_after_itself():
    refrain = "Und der Wind weht über das Feld."
    assert cut_by(f"{prose(1)}\n\n{refrain}\n\n{refrain}") == ["repeated_line"]
    assert cut_by(f"{refrain}\n\n{prose(1)}\n\n{refrain}") == []


def _each(template, count):
    return "".join(template.format(n=n, text=prose(n, 14)) for n in range(1, count + 1)).strip()


STRUCTURES = {
    "table": "| Jahr | Menge |\n| --- | --- |\n" + _each("| {n} | 1.{n} |\n| 0 | 0 |\n", 900),
    "code": "```\n" + _each("if (x_{n}) {{\n    MAX_SIZE = NEXT_SIZE;\n\n    1\n}}\n", 30) + "\n```",
    "formulas": _each("$$\nx_{n} = 1\n$$\n\n$$1 + 1 = 2$$\n\n", 30),
    "recipe": "## Teig\n\n- Mehl\n- Salz\n- 250\n- Zucker\n\n## Guss\n\n- Zucker\n- Salz\n  - Zimt",
    "interview": _each("Frage:\n\n{text}\n\nHUBER MAIER:\n\nJa.\n\n", 12),
    "thread": _each("Gast\n\nBeiträge: 12\n\n> Wer weiß etwas über den alten Ofen?\n\n{text}\n\n", 12),
    "law": _each("§ {n}\n\n({n}) Für § 12 Abs. 3, 4 und § {n} Nr. 7 gilt § 9.\n\n(weggefallen)\n\n", 12),
    "poem": "Wind\nWelle\nWolke\nWind",
    "figures": "1914\n\n12,50\n\nWeniger ist mehr.",
}


@pytest.mark.parametrize("kind", STRUCTURES)
def test_a_text_is_neither_cut_nor_dropped_for_its_shape(kind):
    text = f"{prose(100)}\n\n{STRUCTURES[kind]}"
    assert (cut_by(text), dropped_for(text)) == ([], [])
    assert cut_by(text, PAPER)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("| a | b |\n| --- | --- |\n" + _each("| {n} | 1.{n} |\n", 90), "few_letter_words"),
        (_each("- Die Hose in Größe{n}\n", 40), "bullet_lines"),
        (
            _each("Das ist der beste Laden in der Stadt.\n\nUnd hier ist Nummer {n}.\n\n", 20),
            "repeated_lines",
        ),
        (f"{prose(1, 40)}\n\n" + _each("Ware{n}\n\n", 60) + f"\n\n{prose(2, 40)}", "cluttered"),
    ],
)
def test_markup_does_not_save_a_page_without_text(text, reason):
    assert reason in dropped_for(text)


def test_a_text_in_dialect_is_dropped_but_not_one_that_quotes_it():
    saying = "Dat is nich so eenfach, as ik dacht harr, un dor warrt ook nix mehr vun."
    assert dropped_for(f"{prose(1, 40)}\n{saying}") == ["dialect"]
    assert dropped_for(f"{prose(1, 300)}\n{saying}") == []


def test_a_cut_leaves_the_blank_lines_of_code_alone():
    assert apply("a\n\nweg\n\n```\nx\n\n\ny\n```", [(3, 7, "digit_line")]) == "a\n\n```\nx\n\n\ny\n```"


def test_profanity_counts_whole_words_and_phrases_that_are_not_harmless_in_the_language():
    listed = ["arsch", "dick", "blöde kuh"]
    assert signals("Der Barsch ist dick und die Kuh blöde", listed)["profanity_share"] == 0
    assert signals("Du ARSCH, du blöde Kuh", listed)["profanity_share"] == 3 / 5


@given(st.lists(st.text("aÄ1. \n\t€😀", max_size=30), min_size=1, max_size=4))
def test_lines_are_measured_where_python_finds_them(texts):
    lines = measure_lines(pl.Series(texts), markdown=False)
    found = [
        (texts[doc][start:end].removesuffix("\n"), words)
        for doc, start, end, words in lines.select("doc", "start", "end", "words").rows()
    ]
    assert found == [(line, len(line.split())) for text in texts for line in text.split("\n") if line.strip()]


@given(
    st.lists(
        st.tuples(st.integers(0, 25), st.integers(1, 8), st.sampled_from(["email", "digit_line"])), max_size=6
    )
)
def test_no_character_of_a_span_survives_however_spans_overlap(drawn):
    text, spans = "abcdefghijklmnopqrstuvwxyz", [(start, start + size, rule) for start, size, rule in drawn]
    covered, masked = (
        {c for start, end, rule in spans if rule in rules for c in text[start:end]}
        for rules in (("email", "digit_line"), ("email",))
    )
    assert apply(text, spans).replace("<E-MAIL>", "") == "".join(c for c in text if c not in covered)
    assert "".join(piece for piece, _ in pieces(text, spans)).replace("<E-MAIL>", "") == "".join(
        c for c in text if c not in masked
    )


@pytest.fixture
def ut1(tmp_path):
    folder = tmp_path / "blacklists" / "gambling"
    folder.mkdir(parents=True)
    (folder / "domains").write_bytes("\ufeffBad.example\r\n\r\n# a comment\r\nbücher.example\r\n".encode())
    (folder / "urls").write_text("mixed.example/casino/\n")
    return folder.parent


@pytest.fixture
def pages(tmp_path):
    return write_jsonl(tmp_path / "a.jsonl", {url: prose(url) for url in URLS})


def test_the_publishers_archive_blocks_domains_subdomains_and_prefixes(tmp_path, ut1, pages):
    with tarfile.open(tmp_path / "blacklists.tar.gz", "w:gz") as archive:
        archive.add(ut1, "blacklists")
    with serving(partial(SimpleHTTPRequestHandler, directory=tmp_path)) as url:
        changes = {"lists": {"blocklist": {"source": f"{url}/blacklists.tar.gz"}}}
        assert reasons(curated(tmp_path, pages, changes=changes)) == URLS


@pytest.mark.parametrize("name", ["domains.0", "domains.gz"])
def test_a_category_that_a_mirror_has_split_or_compressed_is_read(tmp_path, ut1, pages, name):
    for file in ut1.glob("*/domains"):
        content = file.read_bytes()
        file.rename(file.with_name(name)).write_bytes(gzip.compress(content) if "gz" in name else content)
    assert reasons(curated(tmp_path, pages, changes={"lists": {"blocklist": {"source": ut1}}})) == URLS


@pytest.mark.parametrize(
    ("lists", "cause"),
    [
        ({"blocklist": {"source": "missing"}}, "does not exist"),
        ({"blocklist": {"source": "a.jsonl"}}, "not a whole archive"),
        ({"blocklist": {"source": "blacklists", "categories": ["gamblin"]}}, "did you mean gambling"),
        ({"profanity": ["missing"]}, "does not exist"),
        ({"profanity": ["empty"]}, "is not a list"),
    ],
)
def test_a_list_that_cannot_be_had_is_an_error(tmp_path, ut1, pages, lists, cause):
    (tmp_path / "empty").write_text("\n")
    home = make_home(tmp_path, {"lists": lists}, crawls={"own": [pages]})
    with pytest.raises(ElmodError, match=cause):
        build(home, "filtered_shards")


def test_a_list_is_pinned_and_its_refresh_excludes_without_filtering_again(tmp_path, ut1, pages):
    catalog = curated(
        tmp_path, pages, changes={"lists": {"blocklist": {"source": ut1}}}, until="fwe_de_scores"
    )
    before = stored_files(catalog.home, "extracted_shards", "filtered_shards")
    (ut1 / "gambling" / "domains").write_text("notbad.example\n")
    assert reasons(build(catalog, "fwe_de_scores")) == URLS
    Builder(catalog).make(URL_BLOCKLIST, refresh=True)
    catalog = build(
        make_home(catalog.home.path, {"lists": {"exclude": ["https://mixed.example/"]}}), "fwe_de_scores"
    )
    later = {
        "https://notbad.example/": "blocked_later",
        "https://mixed.example/casinos-in-der-kunst": "excluded",
    }
    assert reasons(catalog) == URLS | later
    assert sql(catalog, "SELECT count(*) FROM corpus") == [(1,)]
    assert stored_files(catalog.home, "extracted_shards", "filtered_shards") == before
