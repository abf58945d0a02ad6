import json
import random

import pytest
from llm_server import llm_server
from support import NO_LLM, build, make_home, sql, write_jsonl

from elmod_assets.quality.scorer import SCORER
from elmod_assets.sample.pack import pages

LESSONS, CHATTER = (
    " ".join(page["text"] for page in pages() if page.get("score") in scores).split()
    for scores in ((3, 4), (0, 1))
)


@pytest.fixture
def judged(tmp_path):
    """Forty texts, of which every third has no URL. The judge takes one lesson for chatter."""
    rows = [
        {"text": " ".join([f"Nummer{n}", *random.Random(n).choices(LESSONS if n % 2 else CHATTER, k=120)])}
        | ({"url": f"https://s{n}.example/?an=a@example.org"} if n % 3 else {})
        for n in range(40)
    ]

    def answer(body):
        n = int(body["messages"][-1]["content"].split()[0].removeprefix("Nummer"))
        return json.dumps({"score": 0 if n == 1 else 3 * (n % 2), "topic": "science"})

    with llm_server(answer) as server:
        changes = {
            "llm": {"base_url": server.url},
            "quality": {"judged_documents": 40, "judge_words": 80},
            "filters": {"document": {"enabled": False}},
        }
        crawls = {"own": [write_jsonl(tmp_path / "rows.jsonl", rows)]}
        yield build(make_home(tmp_path / "home", NO_LLM, changes, crawls=crawls), "fwe_de_scores"), rows


def test_each_labelled_document_has_the_held_out_score_that_the_view_shows(judged):
    catalog, _ = judged
    pairs = sql(catalog, "SELECT held_out, fwe_de FROM labels JOIN corpus USING (doc_id)")
    assert len(pairs) == 40
    assert all(held_out == score is not None for held_out, score in pairs)
    (worst,) = sql(catalog, "SELECT url FROM labels ORDER BY abs(held_out - score) DESC LIMIT 1")
    assert worst == ("https://s1.example/?an=<E-MAIL>",)


def test_a_users_label_replaces_the_judges_by_its_text_or_its_url(judged, tmp_path):
    catalog, rows = judged
    ((shown,),) = sql(catalog, "SELECT text FROM labels WHERE text LIKE 'Nummer3 %'")
    own = [
        {"text": rows[1]["text"], "score": 4},
        {"text": shown, "score": 5},
        {"text": "Nummer2 als Auszug", "url": rows[2]["url"].replace("https://", "http://www."), "score": 1},
    ]
    changes = {"quality": {"labels": write_jsonl(tmp_path / "own.jsonl", own)}}
    catalog = build(make_home(catalog.home.path, changes), "fwe_de_scores")
    query = "SELECT text[:7], source, score, reason, topic FROM labels WHERE text SIMILAR TO 'Nummer[123] .*'"
    assert sorted(sql(catalog, query)) == [
        row
        for n, score in ((1, 4), (2, 1), (3, 5))
        for row in (
            (f"Nummer{n}", "file", score, None, "science"),
            (f"Nummer{n}", "judge", None, "replaced", "science"),
        )
    ]
    assert catalog.need(SCORER).facts["labels"] == 40


def test_the_view_is_empty_where_the_starter_scores(built_sample):
    assert sql(built_sample, "FROM labels") == []
