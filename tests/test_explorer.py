import html
import json
import os
import threading
from contextlib import contextmanager

import dagster as dg
import pytest
from llm_server import llm_server
from support import (
    NO_LLM,
    REPHRASE_ALL,
    browser_page,
    build,
    elmod,
    make_home,
    prose,
    screenshot,
    sql,
    write_jsonl,
)
from werkzeug.serving import make_server

from elmod_assets.crawl.locations import Opener
from elmod_assets.lineage.explorer.app import create_app
from elmod_assets.quality.labels import read_labels


@contextmanager
def explorer(catalog):
    server = make_server("127.0.0.1", 0, create_app(catalog.home, None), threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        with browser_page() as tab:
            yield tab, f"http://127.0.0.1:{server.server_port}"
            assert all(
                request.startswith(f"http://127.0.0.1:{server.server_port}/") for request in tab.requested
            )
    finally:
        server.shutdown()


def fit_both_widths(tab, url, pages):
    for name, path in pages.items():
        tab.set_viewport_size({"width": 360, "height": 1100})
        assert tab.goto(url + path).ok
        screenshot(tab, f"phone-{name}")
        assert tab.evaluate("document.documentElement.scrollWidth") == 360, name
        tab.set_viewport_size({"width": 1440, "height": 900})
        if os.environ.get("ELMOD_SCREENSHOTS"):
            tab.reload()
            screenshot(tab, f"wide-{name}")


def test_from_the_funnel_to_a_reason_a_document_and_its_duplicate(real):
    with explorer(real) as (tab, url):
        tab.goto(url)
        screenshot(tab, "overview")
        tab.get_by_role("link", name="CC-MAIN-2090-05").click()
        screenshot(tab, "funnel")
        tab.get_by_role("link", name="exact_duplicate").click()
        screenshot(tab, "reason")
        tab.locator("a.url").first.click()
        screenshot(tab, "duplicate")
        own, beside = tab.locator(".text").all_inner_texts()
        assert own == beside != ""
        tab.locator("a.url").first.click()
        assert tab.locator("dl .tag").inner_text() == "kept"
        tab.get_by_role("link", name="CC-MAIN-2090-01").click()

        tab.get_by_role("link", name="Domains").click()
        screenshot(tab, "domains")
        tab.get_by_role("link", name="Signals").click()
        card = tab.locator("form[id='filters.document.min_words']")
        for _ in range(4):  # from 50 by 70, 100 and 150
            card.get_by_role("slider").press("ArrowRight")
        tab.wait_for_url("**min_words=200**")
        screenshot(tab, "signals")
        query = "SELECT count(*) FROM documents WHERE kept AND words < 200 AND crawl = 'CC-MAIN-2090-01'"
        ((expected,),) = sql(real, query)
        card.get_by_role("link", name=f"{expected} documents").first.press("Enter")
        tab.wait_for_url("**change=lost**")
        assert tab.locator("#total").inner_text() == str(expected)

        tab.get_by_role("link", name="Corpus").press("Enter")
        tab.get_by_label("Score from").fill("1")
        tab.get_by_label("Sort by").select_option("words")
        tab.get_by_label("Domain").fill("de")
        tab.keyboard.press("Enter")
        tab.wait_for_url("**/corpus?show=kept&domain=de&from.fwe_de=1&sort=words&order=desc")
        tab.get_by_role("group", name="Histogram of fwe_de").locator("a").first.focus()
        tab.keyboard.press("ArrowRight")
        expected = tab.locator(":focus").get_attribute("data-count")
        tab.keyboard.press("Enter")
        tab.wait_for_url("**below.fwe_de=2**")
        assert tab.locator("#total").inner_text() == expected != "0"
        assert len(sql(real, tab.locator("#sql").inner_text())) == tab.locator("a.url").count()

        tab.goto(url)
        tab.keyboard.press("/")
        tab.keyboard.type("klimawandel")
        tab.keyboard.press("Enter")
        tab.wait_for_url("**/search**")
        screenshot(tab, "search")
        assert tab.locator("a.url").count() > 5
        document = tab.locator("a.url").first.get_attribute("href")
        crawl = "/crawl/CC-MAIN-2090-01"
        pages = {
            "overview": "/",
            "corpus": "/corpus",
            "dropped": "/corpus?show=dropped&sort=junk&from.junk=0.1",
            "signals": "/signals?filters.line.max_cut_share=0.5",
            "funnel": crawl,
            "reason": f"{crawl}/stage/document?reason=junk",
            "domains": f"{crawl}/domains",
            "search": "/search?q=Deutschland",
            "document": document,
            "blocks": f"{document}/blocks",
        }
        fit_both_widths(tab, url, pages)


def test_the_loss_curve_leads_to_a_steps_documents_and_an_original_stands_beside_its_rewrite(
    sample, tmp_path
):
    with llm_server(lambda body: prose(body["messages"][-1]["content"][:50])) as server:
        changes = {"llm": {"base_url": server.url}, "rephrase": REPHRASE_ALL | {"below_score": 2}}
        catalog = build(make_home(sample.home.path, changes), "base_checkpoint")
    with explorer(catalog) as (tab, url):
        tab.goto(f"{url}/training")
        screenshot(tab, "training")
        tab.locator(".loss rect").nth(4).click()
        screenshot(tab, "step")
        assert tab.locator("h1").inner_text().startswith("Step 5, loss")
        assert tab.locator("a.url").count() >= 3
        tab.goto(f"{url}/search?q=www.wandern.example/hochmoor/")
        screenshot(tab, "document")
        assert "JETZT MITMACHEN" in "".join(tab.locator("del").all_inner_texts())
        assert tab.locator(".text").count() == 2
        tab.goto(f"{url}/search?q=https://musikschule.example/anmeldung")
        assert len(tab.locator("mark").all_inner_texts()) == 5

        tab.get_by_role("button", name="4", exact=True).press("Enter")
        tab.get_by_role("link", name="All your labels").click()
        with tab.expect_download() as download:
            tab.get_by_role("link", name="Download the labels").click()
        download.value.save_as(path := tmp_path / download.value.suggested_filename)
        ((address, text),) = sql(catalog, "SELECT url, text FROM corpus WHERE url LIKE '%musikschule%'")
        assert list(read_labels(str(path), Opener(catalog.recipe.download))) == [
            (None, address, text, 4, None, None)
        ]
        pages = {"labels": "/reviews", "training": "/training", "step": "/step/5"}
        fit_both_widths(tab, url, pages | {"copy": "/search?q=https://abschreiber.example/wasser"})


def test_a_long_list_is_paged_without_a_gap(real):
    client, seen, path = (
        create_app(real.home).test_client(),
        [],
        "/crawl/CC-MAIN-2090-01/stage/language?reason=few_marker_words",
    )
    while path:
        text = client.get(path).text
        seen += [part.partition('"')[0] for part in text.split('href="/document/')[1:]]
        path = html.unescape(text.partition('rel="next" href="')[2].partition('"')[0])
    query = "SELECT doc_id FROM documents WHERE crawl = 'CC-MAIN-2090-01' AND reason = 'few_marker_words'"
    assert sorted(seen) == sorted(doc_id for (doc_id,) in sql(real, query))


def test_it_takes_no_form_from_elsewhere_and_answers_only_to_its_own_name(built_sample):
    client = create_app(built_sample.home).test_client()
    assert client.get("/", headers={"Host": "rebound.example"}).status_code == 400
    assert client.post("/").status_code == 405
    assert client.post("/document/x/review", data={"score": 1, "token": "geraten ä"}).status_code == 403
    assert [client.get(path).status_code for path in ("/crawl/none", "/document/x", "/step/99999")] == [
        404
    ] * 3


@pytest.mark.parametrize("until", ["filtered_shards", "data_card"])
def test_hostile_pages_stay_inert_and_masked_everywhere(tmp_path, until):
    hostile = '[red]rot[/red] <script>document.title="owned"</script> ![x](http://127.0.0.1:9/x.png)'
    hostile += " \x1b]0;owned\x07"
    private, short = "erika@example.org", prose(3, 40)
    long = f"{prose(1, 300)} {hostile} {private}\nPOST AN {private.upper()} SCHREIBEN"
    rows = {
        "javascript:alert(1)//\x1b[2J<img src=x onerror=alert(1)>": long,
        f"https://![x](y)<b>.example/?to={private}": f"{short} {private} {hostile}",
        "https://![x](y)<b>.example/kept": prose(2, 300),
    }
    catalog = make_home(
        tmp_path / "home",
        NO_LLM,
        {"mix": {"min_score": 0}},
        crawls={"own": [write_jsonl(tmp_path / "a.jsonl", rows)]},
    )
    home = catalog.home.path
    shown = [elmod(home, "run", "--until", until).stdout, elmod(home, "trace", "--text", "owned").stdout]
    ids = [doc_id for (doc_id,) in sql(catalog, 'SELECT doc_id FROM documents ORDER BY "offset"')]
    shown += [elmod(home, "explain", doc_id, *more).stdout for doc_id in ids[:2] for more in ([], ["--json"])]
    shown += [
        elmod(home, "sql", "FROM corpus").stdout,
        elmod(home, "whatif", "filters.document.min_words=5").stdout,
    ]
    assert "[red]rot[/red]" in shown[1]
    assert json.loads(shown[5])[0]["reason"] == "too_few_words"
    instance = dg.DagsterInstance.from_config(str(home / "dagster"))
    logged = "".join(str(event) for run in instance.get_runs() for event in instance.all_logs(run.run_id))
    assert not [text for text in ("owned", "![x]", "<b>", "javascript:") if text in logged]
    with explorer(catalog) as (tab, url):
        tab.on("dialog", lambda dialog: pytest.fail(dialog.message))
        for path in (
            *(f"/document/{i}" for i in ids[:2]),
            "/search?q=owned",
            "/corpus?show=all&sort=words",
            "/corpus?domain=<script>'&topic=<img src=x>",
            "/crawl/own/domains?at_least=1",
            "/crawl/own/stage/profanity",
        ):
            assert tab.goto(url + path).ok
            assert not tab.locator("main script, main img, a[href^='javascript']").count()
            shown.append(tab.content())
    assert "&lt;script&gt;document.title" in shown[-6]
    assert "\x1b" not in "".join(shown)
    assert private not in "".join([*shown, logged]).lower()
