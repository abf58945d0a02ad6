import json
from types import SimpleNamespace

import numpy as np
import pytest
from resiliparse.parse.html import HTMLTree
from support import curated, prose, sql, write_warc
from typer.testing import CliRunner

from benchmarks import extraction as benchmark
from elmod_assets.cli.fitting import fit_extractor
from elmod_assets.cli.main import app
from elmod_assets.crawl.html import Extractor
from elmod_assets.crawl.page import fitting
from elmod_assets.crawl.page.blocks import main_text
from elmod_assets.crawl.page.layout import read_layout
from elmod_assets.crawl.page.markdown import run_texts
from elmod_assets.crawl.page.model import load_model
from elmod_assets.crawl.page.parsing import parse
from elmod_assets.crawl.record import Record
from elmod_assets.errors import ElmodError
from elmod_assets.recipe.curation import Extract
from elmod_assets.recipe.language import load_language
from elmod_assets.sample import pack

SENTENCES = (
    "Im Herbst holen die Bauern die letzten Äpfel von den Bäumen, bevor der erste Frost über das Tal kommt.",
    "Ein Teil der Ernte geht an die Mosterei, die seit drei Generationen von derselben Familie geführt wird.",
    "Wer eigene Früchte bringt, bekommt den Saft noch am selben Tag und zahlt nur für das Pressen.",
    "In diesem Jahr fällt die Ernte kleiner aus, weil es im Frühling zur Zeit der Blüte lange kalt war.",
    "Die Gemeinde will deshalb neue Sorten pflanzen, die später blühen und mit wenig Wasser auskommen.",
    "Bis die jungen Bäume tragen, werden allerdings noch einige Jahre vergehen, sagt der Bürgermeister.",
)
BEFORE, AFTER = (f"<p>{'</p><p>'.join(part)}</p>" for part in (SENTENCES[:3], SENTENCES[3:]))


def site(content, links=30):
    menu = "".join(f"<li><a href=/{number}>Rubrik {number}</a></li>" for number in range(links))
    return (
        f"<title>Die Ernte im Tal</title><header><nav><ul>{menu}</ul></nav></header>{content}"
        "<footer><a href=/impressum>Impressum</a><p>© 2090 Talbote. Alle Rechte vorbehalten.</p></footer>"
    )


def article(inside, links=30):
    return site(f"<main><article><h1>Die Ernte im Tal</h1>{BEFORE}{inside}{AFTER}</article></main>", links)


def extractor(model=None):
    return Extractor(Extract(min_markers=0, model=model and str(model)), load_language("de"))


def text_of(markup, model=None):
    return extractor(model).extract(Record(0, html=markup.encode())).text


@pytest.mark.parametrize("links", [2, 30])
@pytest.mark.parametrize(
    ("inside", "wanted"),
    [
        ("<ul><li>Mehl<li>Salz<li>Hefe</ul>", "- Mehl\n- Salz\n- Hefe"),
        ("<ul><li><a href=/a>Boskop</a> reift spät im Jahr</ul>", "- Boskop reift spät im Jahr"),
        ("<p>Diese Sorten wachsen hier:</p><ul><li><a href=/a>Boskop</a></ul>", "hier:\n\n- Boskop"),
        ("<table class=data><tr><td>2088<td>41<tr><td>2089<td>37</table>", "| 2089 | 37 |"),
        (
            "<div class=highlight><pre><span class=comment># wiegen</span>\nx = 1</pre></div>",
            "# wiegen\nx = 1",
        ),
        ("<table><tr><td><a href=/a>Boskop vom Hang</a><td>41</table>", "| Boskop vom Hang | 41 |"),
        ("<dl><dt>Boskop<dd>säuerlich</dl>", "Boskop\n\nsäuerlich"),
        ("<h2>Mehr aus dem Garten holen</h2>", "## Mehr aus dem Garten holen"),
        (
            "<h2 id=der-autor><a href=#der-autor>Der Autor und sein Dorf</a></h2>",
            "## Der Autor und sein Dorf",
        ),
        (
            "<p>Ein Buch darüber schrieb <span class=author>Eva Roth</span> im Winter.</p>",
            "schrieb Eva Roth im",
        ),
    ],
)
def test_an_article_has_no_holes(inside, wanted, links):
    text = text_of(article(inside, links))
    assert wanted in text
    assert text.startswith(f"# Die Ernte im Tal\n\n{SENTENCES[0]}")
    assert text.endswith(SENTENCES[-1])


@pytest.mark.parametrize(
    ("ending", "wanted"),
    [
        ("<h2>Zutaten</h2><ul><li>2 Eier<li>1 TL Salz</ul>", "## Zutaten\n\n- 2 Eier\n- 1 TL Salz"),
        ("<div class=highlight><pre>x = 1</pre></div>", "```\nx = 1\n```"),
    ],
)
def test_an_article_may_end_in_a_list_or_code(ending, wanted):
    assert text_of(site(f"<article><h1>Die Ernte im Tal</h1>{BEFORE}{AFTER}{ending}</article>")).endswith(
        wanted
    )


VARIETIES = (
    "Boskop Gravensteiner Goldparmäne Berlepsch Jonathan Glockenapfel Brettacher Bohnapfel Klarapfel".split()
)


def with_scores(markup, score_of):
    """The kept text under scores that the test gives, so that the choice is tested apart from the model."""
    layout = read_layout(parse(markup.encode()))
    scores = np.array(list(map(score_of, run_texts(layout))), np.float32)
    return main_text(layout, SimpleNamespace(scores=lambda page: scores))


@pytest.mark.parametrize(
    ("before", "item", "after", "score", "stays"),
    [
        ("</div><h2>Weitere Sorten</h2>", "", "", 0.7, False),
        ("<h2>Weitere Sorten</h2>", "", "", 0.7, False),
        ("<h2>Weitere Sorten</h2>", "", AFTER, 0.7, True),
        ("<p>Weitere Sorten sind diese:</p>", "", "", 0.7, True),
        ("</div><h2>Weitere Sorten</h2>", "<img src=a.jpg>", "", 0.7, True),
        ("</div><h2>Weitere Sorten</h2>", "", "", 0.95, True),
    ],
    ids=["beside the text", "after it", "inside it", "announced", "with pictures", "likelier than it"],
)
def test_a_list_of_bare_links_is_left_out_unless_it_is_a_part_of_the_text(before, item, after, score, stays):
    links = "".join(f"<li>{item}<a href=/{name}>Die Sorte {name} im Tal</a>" for name in VARIETIES)
    markup = f"<div><h1>Die Ernte</h1>{BEFORE}{before}<ul>{links}</ul>{after}</div>"
    text = with_scores(markup, lambda run: score if run.startswith("Die Sorte") else 0.9)
    assert text.startswith("\n\n".join(["# Die Ernte", *SENTENCES[:3]]))
    assert ("Weitere Sorten" in text, "Boskop" in text) == (stays, stays)


@pytest.mark.parametrize("links", [2, 30])
@pytest.mark.parametrize(
    "clutter",
    [
        "<div class=ad>Anzeige</div>",
        "<div class=share><a href=/f>Teilen</a> <a href=/m>Drucken</a></div>",
        "<aside class=related><h3>Mehr zum Thema</h3><ul><li><a href=/a>Die Fähre fährt</a></ul></aside>",
    ],
)
def test_clutter_inside_an_article_is_left_out(clutter, links):
    assert text_of(article(clutter, links)) == "\n\n".join(["# Die Ernte im Tal", *SENTENCES])


@pytest.mark.parametrize("links", [2, 30])
@pytest.mark.parametrize("name", ["has-sidebar", "comment", "social-media", "elementor-widget-container"])
def test_the_text_survives_whatever_its_containers_are_called(name, links):
    text = text_of(site("".join(f"<div class={name}><p>{line}</p></div>" for line in SENTENCES), links))
    assert text == "\n\n".join(SENTENCES)


@pytest.mark.parametrize("around", ["{}", "<div id=app></div><noscript>{}</noscript>"])
def test_a_thread_keeps_its_posts_in_order(around):
    post = "<div class=post><div class=user><a href=/u>Gast</a></div><div class=message>{}</div></div>"
    text = text_of(site(around.format("".join(map(post.format, SENTENCES)))))
    assert [line for line in text.split("\n\n") if line in SENTENCES] == list(SENTENCES)


@pytest.mark.parametrize(
    ("markup", "wanted"),
    [
        ("", ""),
        ("Hallo", "Hallo"),
        ("<h1>Nur ein Titel</h1>", "# Nur ein Titel"),
        ("<div class=a>Kurz.</div><div class=b>Auch kurz</div>", "Kurz.\n\nAuch kurz"),
    ],
)
def test_a_tiny_page_is_kept_whole(markup, wanted):
    assert text_of(markup) == wanted


def test_the_bundled_sample_is_extracted_whole():
    for page in pack.pages():
        if page["text"] and not page.get("nest"):
            lines = [line.removeprefix("- ") for line in text_of(pack.page_html(page)).splitlines() if line]
            shown = HTMLTree.parse(pack.page_html(page)).body.query_selector_all("h1, p, li")
            assert " ".join(lines).split() == ["#", *(word for node in shown for word in node.text.split())]


def test_each_block_says_whether_it_is_kept_and_why():
    markup = article("<div class=ad>Anzeige</div>")
    blocks = extractor().blocks(Record(0, html=markup.encode()))
    assert "\n\n".join(block.text for block in blocks if block.kept) == text_of(markup)
    verdicts = {block.text: (block.kept, block.reason, block.score >= block.threshold) for block in blocks}
    assert verdicts["Anzeige"] == (False, "low_score", False)
    assert verdicts[SENTENCES[1]] == (True, "high_score", True)


def test_the_reported_cases_reach_the_corpus_as_they_should(tmp_path, data):
    cases = list(map(json.loads, (data / "cases" / "pages.jsonl").read_bytes().splitlines()))
    pages = {case["name"]: case["input"].encode(case.get("encoding", "utf-8")) for case in cases}
    catalog = curated(tmp_path, write_warc(tmp_path / "a.warc.gz", pages))
    texts = dict(sql(catalog, "SELECT url, text FROM corpus"))
    wrong = {}
    for case in cases:
        text = texts.get(case["name"], "")
        collapsed = " ".join(text.split())
        faults = [part for part in case["must"] if part not in collapsed]
        faults += [part for part in case.get("raw", []) if part not in text]
        faults += [part for part in case["must_not"] if part in collapsed]
        if faults:
            wrong[case["name"]] = faults
    assert wrong == {}


def labelled_pages(path, count):
    """On these pages, unlike most, the text is in the <aside>."""
    rows = []
    for number in range(count):
        wanted, other = prose(number), prose(1000 + number)
        parts = (f"<p>{text}</p>".replace("\n", "</p><p>") for text in (other, wanted))
        markup = site("<article>{}</article><aside class=notes>{}</aside>".format(*parts))
        rows.append({"url": f"https://site{number}.de/", "html": markup, "text": wanted})
    path.write_text("".join(json.dumps(row) + "\n" for row in rows[1:]))
    return rows[0]


@pytest.mark.parametrize("options", [[], ["--from-scratch"]])
def test_a_model_fitted_on_a_users_pages_follows_their_labels(tmp_path, options):
    unseen = labelled_pages(tmp_path / "pages.jsonl", 120)
    arguments = ["fit-extractor", str(tmp_path / "pages.jsonl"), "--out", str(tmp_path / "own.npz"), *options]
    assert CliRunner().invoke(app, arguments).exit_code == 0
    assert benchmark.word_f1(text_of(unseen["html"]), unseen["text"]) < 0.8
    assert text_of(unseen["html"], tmp_path / "own.npz").split() == unseen["text"].split()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"url": "u"}', "Line 1 of .* is no labelled page"),
        ('{"url": "u", "html": "<p>Dies steht da.", "text": "Etwas ganz anderes"}', "No page can be learned"),
    ],
)
def test_pages_that_cannot_be_learned_from_are_refused(tmp_path, content, message):
    (tmp_path / "pages.jsonl").write_text(content)
    with pytest.raises(ElmodError, match=message):
        fit_extractor([tmp_path / "pages.jsonl"], tmp_path / "own.npz")


def test_a_file_that_is_no_model_is_refused(tmp_path):
    (tmp_path / "own.npz").write_text("nichts")
    with pytest.raises(ElmodError, match="elmod fit-extractor"):
        load_model(str(tmp_path / "own.npz"))


def test_a_model_reaches_the_targets_on_sites_that_it_was_not_fitted_on(tmp_path, data):
    examples = benchmark.examples_in(data)
    unseen = [example for example in examples if benchmark.fold_of(example) in benchmark.TUNING_FOLDS]
    seen = [example for example in examples if benchmark.fold_of(example) not in benchmark.TUNING_FOLDS]
    fitting.fit([page for page in map(fitting.label, seen) if page]).save(tmp_path / "model.npz")
    texts = {"F1": benchmark.extracted(unseen, tmp_path / "model.npz")}
    rows = benchmark.table(unseen, texts, set(benchmark.TUNING_FOLDS))
    scores = {row["F1 on"]: float(row["F1"]) for row in rows}
    assert scores["WCXB"] >= 0.875
    assert scores["German news"] >= 0.95
    assert scores["German snippets"] >= 0.93
