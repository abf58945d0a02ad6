import polars as pl
import pytest
from llm_server import llm_server
from support import NO_LLM, REPHRASE_ALL, build, make_home, sql, write_jsonl

from benchmarks import rewrites
from elmod_assets.recipe.language import load_language
from elmod_assets.sample.pack import pages
from elmod_assets.synthetic.content import findings_of
from elmod_assets.synthetic.verdicts import instruction_of

GERMAN = load_language("de")


def findings(text, source=""):
    return findings_of(text, source, instruction_of("blog", GERMAN), GERMAN)


@pytest.mark.parametrize(
    ("text", "source", "new"),
    [
        ("Es sind 12 500 Stück, also gut 13.000.", "12.500 Stück", []),
        ("Im Jahr 1990", "im Jahr 1987", ["1990"]),
        ("Es kostet 2,3 Millionen.", "1,4 Millionen", ["2.3"]),
        ("Es sind 3,5 Prozent von 20.", "3,47 Prozent von 19,8", []),
        ("Am 14. März 2090", "am 14.03.2090", []),
        ("## Kapitel 14\n\n15. Es gibt 3 Wege.", "drei Wege", []),
        ("Es sind " + "7" * 5000, "7" * 5000, []),
    ],
)
def test_a_number_is_new_unless_the_source_has_it_or_it_rounds_one(text, source, new):
    assert findings(text, source).new_numbers == new


def test_a_name_is_new_unless_the_source_has_it_or_it_is_a_speakers():
    assert findings("Er zog von Hamburg nach Spanien.", "der Hamburger Hafen").new_names == ["Spanien"]
    assert findings("Anna: Wie geht das?\nLehrer: Ganz einfach, Anna.").new_names == []


@pytest.mark.parametrize(
    ("text", "is_wrong"),
    [
        ("Sie zahlen das gleiche Betrag.", True),
        ("Er wohnt in einem Hafenstadt.", True),
        ("Sie zahlen den gleichen Betrag.", False),
        ("Die Lehrer kommen.", False),
        ("Es ist ein Gerät, das Wärme erzeugt.", False),
        ("Das ist ein Tank, in dem Luft ist.", False),
        ("Das Wärme-Netz wächst.", False),
    ],
)
def test_an_article_must_fit_its_noun_and_a_pronoun_is_no_article(text, is_wrong):
    assert bool(findings(text).wrong_article_share) == is_wrong
    assert findings(text, text).wrong_article_share == 0


def test_talk_about_a_text_is_allowed_where_the_source_has_it():
    talk = "Den Artikel habe ich etwas gekürzt."
    assert findings(talk).task_talk
    assert not findings(talk, talk).task_talk
    assert not findings("In diesem Beitrag zeige ich dir, wie Regen entsteht.").task_talk
    assert findings("Möchtest du, dass ich noch eine kürzere Version erstelle?").task_talk
    assert findings("Let me know if you need more.").task_talk
    assert not findings("Lehrerin: Möchtest du, dass ich dir den Regen erkläre?").task_talk
    assert findings("Es zeigt neugierigen Laien Schritt für Schritt die Sache.").task_talk


def test_a_rewrite_that_strays_is_not_stored_and_has_its_reason(tmp_path):
    cases = {case["kind"]: case["text"] for case in rewrites.written_cases() if case["page"] == "strom"}
    cases["garbled"] = cases["good"] + " Das Spannung ist wichtig."
    cases["script"] = cases["good"] + " Das ist 非常重要 für alle."
    source = next(page["text"] for page in pages() if page["url"].endswith("/strom"))
    rows = write_jsonl(tmp_path / "a.jsonl", {"https://a.example/": source})
    found = {}
    with llm_server(lambda body: cases[body["model"]]) as server:
        for kind in cases:
            llm, rephrase = {"base_url": server.url, "model": kind}, REPHRASE_ALL | {"check_content": True}
            catalog = make_home(
                tmp_path / "home", NO_LLM, {"llm": llm, "rephrase": rephrase}, crawls={"a": [rows]}
            )
            (found[kind],) = sql(build(catalog, "rephrased_corpus"), "SELECT reason, text FROM rephrased")
    assert found == {
        "good": (None, cases["good"]),
        "other subject": ("other_subject", None),
        "garbled": ("wrong_articles", None),
        "script": ("other_language", None),
        "talk": ("task_talk", None),
        "number": ("new_numbers", None),
        "name": ("new_names", None),
    }


def test_most_planted_faults_are_found_and_few_good_rewrites_are_lost():
    cases = pl.DataFrame(rewrites.written_cases()).with_columns(failure=pl.lit(None, pl.String))
    passed = dict(rewrites.judged(cases).group_by("kind").agg(pl.col("reason").is_null().mean()).rows())
    assert passed.pop("good") >= 0.9
    assert max(passed.values()) <= 0.35
