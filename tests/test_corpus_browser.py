"""The explorer's answers, held against the views and against rebuilds. test_explorer.py has the browser."""

import html
import json
import random
import re
import shutil
import unicodedata
from urllib.parse import urlencode

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import NO_LLM, build, curated, make_home, prose, sql, write_jsonl, write_warc

from elmod_assets.curate.filters import FILTERED
from elmod_assets.curate.masking.stage import masker_of
from elmod_assets.lineage import address, history
from elmod_assets.lineage.explorer import figures, scales
from elmod_assets.lineage.explorer.app import create_app
from elmod_assets.lineage.explorer.reasons import meaning
from elmod_assets.lineage.forget import scope_of, take_down
from elmod_assets.lineage.search import by_text
from elmod_assets.lineage.views import connect
from elmod_assets.store.funnel import documents_out
from elmod_assets.store.stage import Catalog


def client_of(catalog):
    return create_app(catalog.home, index_seconds=None).test_client()


def get(client, path, **arguments):
    reply = client.get(f"{path}?{urlencode(arguments)}" if arguments else path, follow_redirects=True)
    assert reply.status_code == 200, reply.text[-600:]
    assert reply.headers["Cache-Control"] == "no-store"
    return reply.text


def ids_on(page):
    return re.findall(r'class="url" href="/document/([^"]+)"', page)


def total_on(page):
    return int(re.search(r'id="total">([\d,]+)', page)[1].replace(",", ""))


def sql_on(page):
    return html.unescape(re.search(r'id="sql"[^>]*>(.*?)</pre>', page, re.DOTALL)[1])


def all_ids(client, **arguments):
    found, page = [], get(client, "/corpus", **arguments)
    while link := re.search(r'rel="next" href="([^"]+)"', page):
        found, page = found + ids_on(page), get(client, html.unescape(link[1]))
    found += ids_on(page)
    assert len(found) == total_on(page)
    return found


def test_random_queries_give_what_their_sql_and_the_views_give(real):
    client, database, draw = client_of(real), connect(real), random.Random(17)
    narrowings = [
        ({"show": "kept"}, "kept"),
        ({"show": "dropped"}, "NOT kept"),
        ({"crawl": "CC-MAIN-2090-05"}, "d.crawl = 'CC-MAIN-2090-05'"),
        ({"topic": "politics"}, "topic = 'politics'"),
        ({"reason": "exact_duplicate"}, "reason = 'exact_duplicate'"),
        ({"domain": "https://www.DE/"}, r"regexp_matches(url, '^\w+://[^/]*\.de(/|$)')"),
        ({"from.fwe_de": "0.7", "below.fwe_de": "2.5"}, "fwe_de >= 0.7 AND fwe_de < 2.5"),
        ({"below.words": "300"}, "d.words < 300"),
        ({"signal": "stop_word_share", "from": "0.1"}, "stop_word_share >= 0.1"),
    ]
    for first, condition in narrowings:
        second, other = draw.choice(narrowings[2:])
        order = {"sort": draw.choice(["", "random", "words", "junk"]), "order": draw.choice(["asc", "desc"])}
        page = get(client, "/corpus", **{"show": "all"} | first | second | order)
        joined = "documents d LEFT JOIN signals USING (doc_id)"
        (wanted,) = database.rows(f"SELECT count(*) AS n FROM {joined} WHERE {condition} AND {other}")
        assert total_on(page) == wanted["n"]
        assert ids_on(page) == [row["doc_id"] for row in database.rows(sql_on(page))]
    wanted = database.rows("SELECT doc_id FROM documents WHERE kept AND words < 200")
    found = all_ids(client, sort="random", seed=3, **{"below.words": 200})
    assert sorted(found) == sorted(row["doc_id"] for row in wanted)
    assert ids_on(get(client, "/corpus", sort="random", seed=4, **{"below.words": 200})) != found[:25]
    for row in database.rows("SELECT DISTINCT stage, reason FROM documents WHERE NOT kept"):
        assert not meaning(real, real.crawls[0], row["stage"], row["reason"]).sentence.startswith("The rule")


def test_a_bar_leads_to_as_many_documents_as_it_counts(built_sample):
    client = client_of(built_sample)
    for path, every in (("/signals", 11), ("/corpus?from.fwe_de=1.2&below.words=130", 1)):
        bars = re.findall(r'<a href="([^"]+)" data-count="(\d+)"', get(client, path))[::every]
        assert len(bars) > 4
        assert [total_on(get(client, html.unescape(link))) for link, _ in bars] == [int(n) for _, n in bars]


@pytest.mark.parametrize(
    "query",
    [
        "from.words=nan",
        "from.words=1,5",
        'from.x";--=1',
        "from=3",
        "sort=url;",
        "page=0",
        "page=²",
        "show=both",
        "topci=law",
        "topic=%00",
        "setting=mix.min_score",
        "setting=seed&to=1",
    ],
)
def test_a_query_that_makes_no_sense_is_refused(built_sample, query):
    assert client_of(built_sample).get(f"/corpus?{query}").status_code == 400


@pytest.mark.parametrize(
    ("setting", "value", "complaint"),
    [
        ("filters.document.min_words", -5, "greater than or equal to 0"),
        ("filters.document.min_words", 2.5, "a valid integer"),
        ("filters.document.max_junk", 7, "less than or equal to 1"),
        ("mix.min_score", 9, "less than or equal to 5"),
    ],
)
def test_a_threshold_that_a_recipe_would_refuse_is_refused(built_sample, setting, value, complaint):
    client = client_of(built_sample)
    moved = f"setting={setting}&to={value}"
    for path in (f"/signals?{setting}={value}", f"/effect?{moved}", f"/corpus?{moved}"):
        reply = client.get(path)
        assert reply.status_code == 400
        assert f"{setting} cannot be {value}: it should be {complaint}" in reply.text


def test_a_slider_ends_at_values_that_are_accepted(built_sample):
    client = client_of(built_sample)
    sliders = re.findall(r"data-edges='(.+?)' data-effect=\"(.+?)\"", get(client, "/signals"))
    assert len(sliders) > 10
    for edges, link in sliders:
        first, *_, last = json.loads(edges)
        for value in (first, last):
            get(client, f"{html.unescape(link)}&to={value}")


def test_the_sliders_documents_are_those_that_a_rebuild_loses_and_gains(real, tmp_path):
    shutil.copytree(real.home.path, tmp_path / "home")
    home, client = make_home(tmp_path / "home").home, client_of(real)
    kept = "SELECT doc_id FROM documents WHERE kept"
    before, passed = set(sql(real, kept)), sum(documents_out(real.need(FILTERED, c)) for c in real.crawls)
    changes = {
        "filters.document.min_words": 150,
        "filters.line.max_repeated_share": 0.9,
        "filters.document.max_junk": 0.2,
    }
    for setting, value in changes.items():
        page = get(client, "/effect", setting=setting, to=value)
        counts = {name: int(n) for name, n in re.findall(r'data-change="(\w+)"[^>]*><b>(\d+)', page)}
        other = build(Catalog(home, home.recipe(settings=[f"{setting}={value}"])), "exclusions")
        after = set(sql(other, kept))
        assert after != before
        for change, wanted in (("lost", before - after), ("gained", after - before)):
            assert {(i,) for i in all_ids(client, setting=setting, to=value, change=change)} == wanted
            assert counts[change] == len(wanted)
        now = sum(documents_out(other.need(FILTERED, crawl)) for crawl in other.crawls)
        assert counts["newly_passed"] - counts["newly_dropped"] == now - passed


@given(st.floats(-50, 0), st.floats(0, 1e7), st.sampled_from([0, 0.005, 0.45, 3, 50]), st.booleans())
def test_a_slider_spans_every_value_in_few_steps(low, high, threshold, whole):
    edges = scales.edges(low, high, threshold, whole)
    assert edges == sorted(set(edges))
    assert threshold in edges
    assert edges[0] <= low + 1e-6
    assert edges[-1] >= high * (1 - 1e-9)
    assert 2 <= len(edges) <= 50


def test_the_index_follows_a_rebuild_and_keeps_no_old_files(tmp_path):
    catalog = curated(tmp_path, write_jsonl(tmp_path / "a.jsonl", {"https://a.example/": prose(1)}))
    client = client_of(catalog)
    assert total_on(get(client, "/corpus")) == 1
    (first,) = (catalog.home.path / "copies" / "explorer").iterdir()
    write_jsonl(tmp_path / "a.jsonl", {"https://a.example/": prose(1), "https://bücher.example/": prose(2)})
    build(catalog, "exclusions")
    assert total_on(get(client, "/corpus")) == 2
    assert total_on(get(client, "/corpus", domain="Bücher.example")) == 1
    assert not first.exists()


def test_a_recipes_own_signal_narrows_and_has_a_slider_and_a_sentence(tmp_path):
    texts = {f"https://{n}.example/": prose(n) + " Rabatt" * (3 * n) + "." for n in range(4)}
    changes = {"signals": {"score": {"words": ["rabatt"], "max": 0.03}}}
    catalog = curated(tmp_path, write_jsonl(tmp_path / "a.jsonl", texts), changes=changes)
    client = client_of(catalog)
    page = get(client, "/corpus", reason="score", sort="score", **{"from.score": 0.06})
    assert ids_on(page) == [row["doc_id"] for row in connect(catalog).rows(sql_on(page))] != []
    assert "Its signal score is above the maximum." in page
    assert 'id="signals.score.max"' in get(client, "/signals")
    assert len(all_ids(client, setting="signals.score.max", to=0.06, change="gained")) == 1


def phrases_are_found(catalog, texts, draw, count):
    for doc_id, text in draw.choices(texts, k=count):
        odd = [found.start() for found in re.finditer(r"[^\x00-\x7f]|<[A-Z]", text)] or [0]
        start = max(0, draw.choice(odd) - draw.randrange(-3, 25))
        if not (phrase := text[start : start + draw.randrange(25, 90)].strip()):
            continue
        typed = draw.choice([phrase, unicodedata.normalize("NFD", phrase), phrase.replace(" ", "\n ")])
        found = {row["doc_id"]: row["excerpt"] for row in by_text(catalog, typed, limit=2000).rows}
        assert " ".join(phrase.split()) in found.get(doc_id, ""), ascii(typed)


def masked_texts(catalog):
    frame = connect(catalog).connection.execute("SELECT doc_id, text FROM extracted ORDER BY 1").fetchall()
    return [(doc_id, masker_of(catalog).mask(text)) for doc_id, text in frame[:150]]


def test_any_phrase_with_umlauts_emoji_or_masked_spans_finds_its_document(tmp_path):
    draw = random.Random(3)
    extras = [
        "Größe",
        "👩‍👩‍👧",
        "🙂ß",
        "„Übel“",
        "erika@example.org",
        "Tel. 030 12345678",
        "(a+b)*",
        "İstanbul",
    ]
    texts = {
        f"https://{n}.example/": " ".join(
            f"{word} {draw.choice(extras)}" if draw.random() < 0.1 else word for word in prose(n).split(" ")
        )
        for n in range(8)
    }
    catalog = curated(tmp_path, write_jsonl(tmp_path / "a.jsonl", texts), until="extracted_shards")
    phrases_are_found(catalog, masked_texts(catalog), draw, 120)
    assert not by_text(catalog, "erika@example").rows


@pytest.mark.parametrize("quotes", ['""', "''", "„“", "“”", "»«"])
def test_a_phrase_in_quotes_finds_what_it_finds_without(built_sample, quotes):
    client = client_of(built_sample)
    ((text,),) = sql(built_sample, "SELECT text FROM corpus ORDER BY doc_id LIMIT 1")
    phrase = " ".join(text.split()[20:24])
    found = ids_on(get(client, "/search", q=phrase))
    assert found
    assert ids_on(get(client, "/search", q=f"{quotes[0]}{phrase}{quotes[1]}")) == found


def test_phrases_of_real_pages_and_urls_with_tracking_parameters_find_them(real):
    phrases_are_found(real, masked_texts(real), random.Random(5), 20)
    for doc_id, url in sql(
        real, "SELECT doc_id, url FROM documents WHERE kept ORDER BY '?' IN url DESC, 1 LIMIT 2"
    ):
        pasted = f"{url}{'&' if '?' in url else '?'}utm_source=Brief&fbclid=IwAR_x#oben"
        assert doc_id in [row["doc_id"] for row in history.find(real, pasted)]


def test_after_a_takedown_no_page_shows_the_text_or_what_others_repeat_of_it(tmp_path):
    taken = "\n".join(line.replace(" ", " Zwölfzeichen ", 3) for line in prose(1, 240).splitlines())
    texts = {
        "https://gone.example/?utm_medium=x": taken,
        "https://copy.example/": taken + " Ende.",
        "https://quote.example/": f"{taken.splitlines()[1]}\n{prose(2, 280)}",
        "https://other.example/": prose(3),
    }
    crawls = {"own": [write_warc(tmp_path / "a.warc.gz", texts)]}
    changes = {"dedup": {"min_passage_bytes": 200}, "mix": {"min_score": 0}}
    catalog = build(make_home(tmp_path / "home", NO_LLM, changes, crawls=crawls), "fwe_de_scores")
    client, ids = (
        client_of(catalog),
        [i for (i,) in sql(catalog, 'SELECT doc_id FROM documents ORDER BY "offset"')],
    )
    assert ids_on(get(client, "/search", q="gone.example/?utm_campaign=y")) == ids[:1]
    token = re.search(r'name="token" value="(\w+)"', get(client, f"/document/{ids[0]}"))[1]
    assert client.post(f"/document/{ids[0]}/review", data={"score": 2, "token": token}).status_code == 303
    paths = ["/corpus?show=all", "/search?q=zeichen", "/reviews/labels.jsonl"]
    paths += [f"/document/{doc_id}{more}" for doc_id in ids[:3] for more in ("", "/blocks")]
    assert all("Zwölfzeichen" in client.get(path).text for path in paths)
    take_down(catalog, scope_of(catalog, ["gone.example"]).wanted)
    assert [path for path in paths if "Zwölfzeichen" in client.get(path).text] == []
    assert prose(2, 280).splitlines()[2][:30] in html.unescape(get(client, f"/document/{ids[2]}"))


def test_behind_a_proxy_links_name_the_public_addresses(sample):
    public = address.Addresses(dagster="https://example.org/runs", explorer="https://example.org/read")
    address.remember(sample.home, public)
    page = client_of(sample).get("/corpus", base_url=public.explorer).text
    links = re.findall(r'(?:href|src|action)="([^"#]+)"', page)
    assert {link for link in links if not link.startswith("/read/")} == {public.dagster}


@pytest.mark.parametrize("steps", [3, 40, 5000])
def test_noise_in_the_loss_is_no_spike_and_a_spike_is(steps):
    def found(losses):
        return [row["step"] for row in figures.spikes([{"step": n, "loss": v} for n, v in enumerate(losses)])]

    for seed in range(20):
        falling = 3 + 6 * np.exp(-8 * np.arange(steps) / steps)
        losses = falling * (1 + np.random.default_rng(seed).normal(0, 0.02, steps))
        assert found(losses.tolist()) == []
        losses[steps * 3 // 4] += 3
        assert found(losses.tolist()) == ([steps * 3 // 4] if steps > 3 else [])
