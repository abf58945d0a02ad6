import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import web_text
from elmod_assets.curate.signals import measure
from elmod_assets.quality.linear import load
from elmod_assets.quality.scorer import STARTER
from elmod_assets.recipe.language import load_language
from elmod_assets.recipe.load import Draft
from elmod_assets.sample.pack import pages
from elmod_assets.text.traits import BUCKETS, trait_matrix, weighted_traits

GERMAN = load_language("de").filters
SPAM = next(page["text"] for page in pages() if page.get("expect") == "junk")
SHOP = """# Wanderrucksack Talblick 28

Der Rucksack ist für Tagestouren gedacht. Sein Rücken aus Netz hält Abstand zum Körper, sodass man auch
bergauf wenig schwitzt. In das Hauptfach passen eine Jacke, die Brotzeit und eine Trinkblase.

- Volumen: 28 Liter
- Gewicht: 940 g
- Preis: 79,90 €

Die Regenhülle steckt im Boden und lässt sich zum Trocknen abnehmen."""
TABLE = "Die Pegel im März:\n\n| Ort | Stand | Vortag |\n| --- | --- | --- |\n" + "\n".join(
    f"| Messstelle {n} | {200 + 7 * n},5 cm | {190 + 9 * n},0 cm |" for n in range(20)
)
FORUM = """hallo zusammen, mein Rad knackt seit gestern beim treten, aber nur bergauf. hat jemand ne Idee??

Hatte ich auch mal. Bei mir wars das Pedal, einfach rausschrauben, fetten und wieder rein :)

danke, probier ich morgen aus! Tretlager hab ich erst im Mai gewechselt, das sollte es also nicht sein..."""
SWISS = """Der Gemeinderat hat an der Sitzung vom Montag beschlossen, das Trottoir an der Bahnhofstrasse zu
verbreitern. Wer sein Velo dort parkiert, muss ab Mai mit einer Busse von 40 Franken rechnen. Allfällige
Einsprachen sind innert dreissig Tagen an die Kanzlei zu richten."""
AUSTRIAN = """Heuer beginnen die Arbeiten am Spital schon im Jänner, wie der Landeshauptmann am Dienstag bei
einem Lokalaugenschein sagte. Die Anrainer bekommen in den nächsten Wochen einen Brief, und die Stiege zur
Ordination bleibt bis zum Feber gesperrt."""


def junk(*texts, filters=GERMAN):
    return measure(pl.Series(texts), filters, [])["junk"].to_list()


@pytest.mark.parametrize("text", [SHOP, TABLE, FORUM, SWISS, AUSTRIAN])
def test_ordinary_text_that_is_no_article_stays(text):
    assert junk(text)[0] < GERMAN.document.max_junk < junk(SPAM)[0]


def test_the_paper_and_other_languages_find_no_junk():
    for filters in (Draft("paper", {}).resolve().filters, load_language("en").filters):
        assert junk(SPAM, filters=filters) == [0]


def test_markup_line_breaks_and_swiss_spelling_are_no_traits():
    rows = trait_matrix(pl.Series(["## Die große\n\n**Straße**, 12 m", "Die grosse Strasse, 12 m"]))
    assert rows[0].nnz > 0 == (rows[0] != rows[1]).nnz


@given(st.lists(st.tuples(st.text(), st.integers(1, 800)), min_size=1, max_size=20))
def test_any_text_is_weighed_as_its_row_is_and_whatever_its_neighbours(repeats):
    texts = pl.Series([text * times for text, times in repeats] + ["ß" * 9000, "!" * 749])
    weights = np.random.default_rng(0).random(BUCKETS, np.float32)
    sums = weighted_traits(texts, weights)
    assert sums == pytest.approx(trait_matrix(texts) @ weights, rel=1e-3)
    assert sums[len(repeats) - 1] == weighted_traits(texts.slice(len(repeats) - 1, 1), weights)[0]


def test_the_starter_gives_a_text_and_its_first_half_about_the_same(data):
    texts = pl.read_ndjson(data / "pages" / "news_de.jsonl.zst")["text"]
    scorer = load(STARTER / "scorer.npz")
    gap = scorer.predict(texts) - scorer.predict(texts.str.head(texts.str.len_chars() // 2))
    assert abs(gap.mean()) < 0.15


def test_on_held_out_web_text_most_junk_goes_and_most_good_text_is_found(data):
    texts = web_text.texts_in(data)
    judged = texts.with_columns(junk=web_text.junk_filter(texts)[1] > GERMAN.document.max_junk)
    assert judged.filter(pl.col("kind").is_in(web_text.JUNK_KINDS))["junk"].mean() > 0.5
    assert judged.filter(kind="prose")["junk"].mean() < 0.05
    good = web_text.starter_scorer(texts)[1].filter(pl.col("score") >= 2, set=web_text.WEB)
    assert (good["fwe_de"] >= 2).mean() > 0.5
