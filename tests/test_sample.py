from itertools import pairwise

import pytest
from support import reasons, sql

from elmod_assets.curate.line_rules import line_rules
from elmod_assets.curate.rules import RULES
from elmod_assets.recipe.curation import LineFilter
from elmod_assets.sample.pack import pages


def test_each_planted_page_meets_the_fate_that_it_was_written_for(built_sample):
    assert reasons(built_sample) == {page["url"]: page.get("expect") for page in pages()}


def test_every_rule_has_a_planted_case():
    planted = {name for page in pages() for name in (page.get("expect"), *page.get("cuts", ()))}
    off_by_default = {"few_stop_words"}
    assert {rule.name for rule in RULES} | set(line_rules(LineFilter())) <= planted | off_by_default


@pytest.mark.parametrize(("key", "action"), [("cuts", "cut"), ("masks", "mask")])
def test_planted_lines_are_cut_and_planted_details_masked(built_sample, key, action):
    query = (
        "SELECT DISTINCT url, rule FROM documents JOIN decisions USING (doc_id) WHERE kept AND "
        f"action = '{action}'"
    )
    assert set(sql(built_sample, query)) == {(p["url"], rule) for p in pages() for rule in p.get(key, ())}


def test_the_funnel_agrees_with_the_documents(built_sample):
    funnel = sql(built_sample, "SELECT stage, documents_in, documents_out FROM funnel")
    dropped = dict(sql(built_sample, "SELECT stage, count(*) FROM documents GROUP BY 1"))
    assert funnel[0][1] == len(pages())
    assert all(before[2] == after[1] for before, after in pairwise(funnel))
    assert all(came - left == dropped.get(stage, 0) for stage, came, left in funnel)
    assert sql(built_sample, "SELECT count(*) FROM corpus") == [(funnel[-1][2],)]


def test_the_corpus_has_final_text_and_only_extracted_has_the_rest(built_sample):
    final, raw = (
        " ".join(t for (t,) in sql(built_sample, f"SELECT text FROM {v}")) for v in ("corpus", "extracted")
    )
    for gone in ("buero@musikschule.example", "JETZT MITMACHEN", "DE89"):
        assert gone in raw
        assert gone not in final
    assert final.count("Kurse aus der Vergangenheit") == 1
    assert "Wer wir sind" not in raw
    assert "es gibt sie nicht" not in raw
