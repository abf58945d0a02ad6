import sys

import numpy as np
import pytest
from fetch_models import TRANSLATOR
from hypothesis import given
from hypothesis import strategies as st
from llm_server import llm_server
from support import NO_LLM, build, make_home, prose, sql, traces_of, write_jsonl

from benchmarks.translation import proxy
from elmod_assets.errors import ElmodError
from elmod_assets.lineage import forget
from elmod_assets.lineage.history import explain
from elmod_assets.llm.messages import estimate_tokens
from elmod_assets.recipe.learning import Translation
from elmod_assets.synthetic.chunks import output_budget, pieces_of, route, sections
from elmod_assets.synthetic.proxy import Proxy
from elmod_assets.synthetic.translation_scores import TRANSLATION_MODEL
from elmod_assets.tokens.mix import MIX

CODE = "```sh\nls -l  # the list\n\nexit\n```"
PARTS = [
    "It rains. ",
    "Dr. Who is here! ",
    '"Why?" ',
    "word ",
    "x" * 70,
    "\n",
    "\n\n",
    f"\n{CODE}\n",
    "\n\n    indented\n",
    "12 ",
    "```",
]


def english(seed, sentences):
    things = "river mountain forest village bridge harbour meadow castle garden market school library".split()
    drawn = np.random.default_rng(seed).choice(things, (sentences, 3))
    return " ".join(
        f"The {a} lies beyond the {b}, and from there you can walk to the {c} in {n + 2} hours."
        for n, (a, b, c) in enumerate(drawn)
    )


def german_for(body):
    """As long as the source, and with as many paragraphs."""
    return "\n\n".join(
        " ".join(prose(p, 400).split())[: len(p) + 5].strip()
        for p in body["messages"][-1]["content"].split("\n\n")
    )


def translating(tmp_path, texts, translation, *changes):
    rows = [{"id": name, "url": f"https://en.example/{name}", "text": text} for name, text in texts.items()]
    unfiltered = {"line": {"enabled": False}, "document": {"enabled": False}}
    corpus = {
        "paths": write_jsonl(tmp_path / "en.jsonl", rows),
        "filters": unfiltered,
        "deduplicate_passages": False,
    }
    return make_home(
        tmp_path / "home",
        NO_LLM,
        {"english": corpus, "translation": {"source": "english"} | translation},
        *changes,
    )


@given(st.lists(st.sampled_from(PARTS), max_size=30), st.integers(16, 60), st.sampled_from([None, ""]))
def test_pieces_cover_the_source_exactly_once_and_chunks_respect_the_budget(parts, budget, prefix):
    text, settings = "".join(parts), Translation(chunk_tokens=budget, long_tokens=80, sentence_prefix=prefix)
    pieces = pieces_of(text, settings, "en")
    assert "".join(piece.text for piece in pieces) == text
    assert all(estimate_tokens(len(piece.text)) <= budget for piece in pieces if piece.translate)
    assert [place for section in sections(pieces, settings) for place in section] == [
        n for n, p in enumerate(pieces) if p.translate
    ]
    assert "```" in parts or not any("ls -l" in piece.text for piece in pieces if piece.translate)


def test_routes_and_the_output_budget_at_their_boundaries():
    settings = Translation(
        short_tokens=10, chunk_tokens=20, long_tokens=30, alpha=1.5, beta=4, max_output_tokens=40
    )
    assert [route("x" * n, settings) for n in (29, 30, 59, 60, 89, 90)] == [
        "short",
        "medium",
        "medium",
        "long",
        "long",
        "overflow",
    ]
    assert [output_budget("x" * n, settings) for n in (30, 900)] == [21, 40]


def test_a_failed_chunk_drops_its_document_and_each_chunk_gets_the_one_before_as_context(tmp_path):
    faults = {
        "halved": (lambda good, _: good[:40], "much_shorter"),
        "echoed": (lambda _, source: source, "untranslated"),
        "looping": (lambda good, _: "und dann noch einmal " * 15, "loop"),
        "endless": (lambda good, _: (good, "length"), "cut_off"),
        "failing": (lambda *_: 500, "no_reply"),
    }
    texts = {
        name: f"{english(n, 6)}\n\n{CODE}\n\nThis is {name}. {english(n + 50, 3)}"
        for n, name in enumerate(["fine", *faults])
    }

    def answer(body):
        source = body["messages"][-1]["content"]
        fault = next((own[0] for name, own in faults.items() if f"This is {name}" in source), None)
        return fault(german_for(body), source) if fault else german_for(body)

    with llm_server(answer) as server:
        catalog = translating(
            tmp_path, texts, {"chunk_tokens": 120, "llm": {"base_url": server.url, "retries": 1}}
        )
        build(catalog, "translated_corpus")
    rows = {
        name: rest for name, *rest in sql(catalog, "SELECT source_id, reason, text FROM english.translated")
    }
    _, text = rows.pop("fine")
    assert rows == {name: [own[1], None] for name, own in faults.items()}
    assert text.count(f"\n\n{CODE}\n\n") == 1
    assert "beyond" not in text
    first, second = (
        next(b for b in server.requests if b["messages"][-1]["content"].startswith(start))
        for start in (texts["fine"][:200], "This is fine")
    )
    assert "endet so" not in first["messages"][0]["content"]
    assert second["messages"][0]["content"].endswith(text.partition(f"\n\n{CODE}")[0][-50:])
    budgets = [body["max_tokens"] for body in server.requests if "This is endless" in str(body)]
    assert budgets == [budgets[0], 2 * budgets[0]]
    assert explain(catalog, "en.example/halved")[0]["decisions"][0]["detail"].startswith(
        "the chunk at character"
    )


def test_t5_translates_sentence_by_sentence_and_keeps_paragraphs_code_and_ids(tmp_path):
    text = (
        f"The house is very small. The children are playing in the garden.\n\n{CODE}\n\nWe have "
        "bought a new car for the family."
    )
    settings = {"llm": {"model": TRANSLATOR}, "sentence_prefix": "translate English to German: "}
    catalog = build(translating(tmp_path, {"a": text}, settings), "translated_corpus")
    ((doc_id, parent_id, source_id, german),) = sql(
        catalog, "SELECT doc_id, parent_id, source_id, text FROM english.translated"
    )
    before, after = german.split(f"\n\n{CODE}\n\n")
    assert (doc_id, source_id) == (f"{parent_id}-t", "a")
    assert ("Haus" in before, "Garten" in before, "Familie" in after) == (True, True, True)


def test_the_proxy_beats_length_alone_and_ranks_damaged_translations_lower(data):
    figures = proxy(*(str(data / "qe" / f"{name}.ende.df.short.tsv") for name in ("train", "test20")))
    assert figures["proxy pearsonr"] > figures["length only pearsonr"] + 0.1
    assert min(value for name, value in figures.items() if "ranks lower" in name) > 0.98


def test_scored_translations_enter_the_mix_and_go_with_their_source(tmp_path, data):
    texts = {str(n): english(n, 8) for n in range(20)}
    changes = {
        "translation_quality": {"labels": data / "qe" / "train.ende.df.short.tsv"},
        "mix": {"weights": {"german": 0.8, "translated": 0.2}, "min_translation_quality": 0},
    }

    def answer(body):
        return german_for(body)[: 450 if texts["3"] in str(body) else None]

    with llm_server(answer) as server:
        catalog = build(translating(tmp_path, texts, {"llm": {"base_url": server.url}}, changes), "data_card")
    assert sql(catalog, "SELECT source_id FROM english.translated WHERE too_short") == [("3",)]
    assert sql(
        catalog,
        "SELECT bool_and(split IS NOT DISTINCT FROM list_max([s FOR s IN [.5, .55, .6]::DOUBLE[] IF "
        "s <= quality])) FROM english.translated",
    ) == [(True,)]
    (row,) = (row for row in catalog.need(MIX).facts["table"] if row["source"] == "translated")
    assert row["got"] == pytest.approx(row["asked"], abs=0.005)
    assert not [use for use in explain(catalog, "en.example/3")[0]["uses"] if use["doc_id"].endswith("-t")]
    query = "SELECT text FROM english.translated WHERE source_id = '5'"
    ((text,),) = sql(catalog, query)
    forget.take_down(catalog, forget.scope_of(catalog, ["https://en.example/5"]).wanted)
    assert sql(catalog, query) == traces_of(catalog.home, text.splitlines()[0]) == []


def test_the_pilot_goes_through_a_comet_command_and_its_failure_is_named(tmp_path):
    (script := tmp_path / "scorer.py").write_text(
        "import json, sys\n"
        "given = dict(zip(sys.argv[1::2], sys.argv[2::2]))\n"
        "rows = [{'COMET': min(1, len(line) / 900)} for line in open(given['-t'], encoding='utf-8')]\n"
        "json.dump({given['-t']: rows}, open(given['--to_json'], 'w'))"
    )
    texts = {str(n): english(n, 2 + n % 9) for n in range(130)}
    with llm_server(german_for) as server:
        settings = {"llm": {"base_url": server.url}}
        catalog = translating(
            tmp_path,
            texts,
            settings,
            {"translation_quality": {"comet_command": [sys.executable, "missing.py"]}},
        )
        with pytest.raises(ElmodError, match=r"gave no scores \(.*missing.py"):
            build(catalog, "translation_scores")
    changes = {"translation_quality": {"comet_command": [sys.executable, script], "pilot_documents": 120}}
    model = build(make_home(catalog.home.path, changes), "translation_scores").need(TRANSLATION_MODEL)
    assert (model.facts["labels"], model.facts["spearman"] > 0.8) == (120, True)
    assert Proxy.load(model.file("proxy")).value.shape[0] == 200
