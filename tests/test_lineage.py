import json

import pytest
import yaml
from llm_server import llm_server
from support import (
    NO_LLM,
    REPHRASE_ALL,
    build,
    curated,
    elmod,
    make_home,
    page,
    prose,
    reasons,
    sql,
    stored_files,
    traces_of,
    write_jsonl,
    write_warc,
)

from elmod_assets.curate.filters import FILTERED
from elmod_assets.errors import ElmodError
from elmod_assets.export.data_card import DATA_CARD
from elmod_assets.graph import upstream
from elmod_assets.lineage import forget, scrub
from elmod_assets.lineage.collect import collect
from elmod_assets.lineage.explorer.app import create_app
from elmod_assets.lineage.history import explain
from elmod_assets.lineage.trace import trace_step, trace_text
from elmod_assets.lineage.whatif import whatif
from elmod_assets.store.funnel import steps
from elmod_assets.store.runs import running
from elmod_assets.store.stage import Catalog
from elmod_assets.store.takedowns import Takedowns
from elmod_assets.tokens import bpe
from elmod_assets.tokens.mix import MIX, stream_of
from elmod_assets.tokens.tokenizer import TOKENIZER
from elmod_assets.training.phases import BASE, steps_of
from elmod_assets.work import pending

MARKER = "Zwiebelkönig verschenkt heute siebzehn Gummistiefel"


def variant(catalog, *settings):
    return Catalog(catalog.home, catalog.home.recipe(settings=settings))


@pytest.mark.parametrize(
    "pasted",
    [
        "https://wandern.example/hochmoor",
        "http://www.wandern.example/hochmoor/#karte",
        " WANDERN.example:443/hochmoor ",
    ],
)
def test_explain_finds_a_url_however_it_is_pasted(built_sample, pasted):
    (row,) = explain(built_sample, pasted)
    assert {"rule": "capital_line", "text": "JETZT MITMACHEN"} in row["cuts"]
    assert explain(built_sample, row["doc_id"]) == [row]
    with open(row["location"], "rb") as file:  # noqa: PTH123
        file.seek(row["offset"])
        assert file.read(2) == b"\x1f\x8b"


def test_explain_tells_of_languages_clusters_and_training(built_sample):
    (foreign,), (copy,) = (
        explain(built_sample, url) for url in ("reisen.example/en/welcome", "abschreiber.example/wasser")
    )
    assert (foreign["stage"], foreign["decisions"][0]["detail"], foreign["pieces"]) == ("language", "en", [])
    assert copy["cluster"] == [copy["duplicate_of"], copy["doc_id"]]
    assert copy["decisions"][0]["value"] >= copy["decisions"][0]["threshold"] == 0.8
    uses = [
        use
        for (url,) in sql(built_sample, "SELECT url FROM corpus WHERE fwe_de >= 2")
        for use in explain(built_sample, url)[0]["uses"]
    ]
    german = sum(row["tokens"] for row in built_sample.need(MIX).facts["table"] if row["source"] == "german")
    assert sum(use["tokens"] for use in uses if ":" not in use["phase"]) == german
    assert explain(built_sample, "wandern.example/anderswo") == []


def test_a_step_is_traced_to_exactly_the_tokens_that_it_reads(built_sample):
    mix, tokenizer = built_sample.need(MIX), bpe.load(built_sample.need(TOKENIZER).file("tokenizer"))
    phases = steps_of(mix, built_sample.recipe.training.batch_sequences, built_sample.recipe.model.context)
    for step, positions in (
        (3, phases["stable"].positions(2)),
        (phases["stable"].count + 1, phases["anneal"].positions(0)),
    ):
        rows = trace_step(built_sample, step)
        read = [
            tokenizer.decode(stream_of(mix, built_sample.home).read(at, 128).tolist()) for at in positions
        ]
        assert sum(row["tokens"] for row in rows) == 8 * 128
        assert all(any(row["excerpt"].strip("\ufffd") in text for text in read) for row in rows)
    with pytest.raises(ElmodError, match="There is no step 0"):
        trace_step(built_sample, 0)


def test_a_phrase_is_found_in_any_wrapping_but_a_masked_one_is_not(built_sample):
    for phrase, hits in (
        ("MEHR als\n500 arten", 1),
        ("uns an <E-MAIL> oder", 1),
        ("buero@musikschule", 0),
        ("(.*", 0),
    ):
        assert len(trace_text(built_sample, phrase, 10)[0]) == hits


@pytest.mark.parametrize(
    "change",
    [
        "filters.document.min_words=300",
        "filters.document.max_bullet_share=0.1",
        "filters.line.max_repeated_share=0.05",
        "filters.url.honour_opt_outs=false",
        "filters.spare_structure=false",
    ],
)
def test_whatif_gives_the_counts_of_the_real_rerun(real, change):
    other = variant(real, change)
    outcome = whatif(real, other.recipe)
    rerun = steps(build(other, "filtered_shards").need(FILTERED, crawl) for crawl in other.crawls)
    last = [step for step in rerun if step.stage == "profanity"]
    assert (outcome.kept_after, outcome.words_after) == (
        sum(s.documents_out for s in last),
        sum(s.words_out for s in last),
    )
    assert outcome.reasons_after == {
        r: sum(s.dropped.get(r, 0) for s in rerun) for step in rerun for r in step.dropped
    }
    net = sum(row["documents"] * (1 if row["change"] == "gained" else -1) for row in outcome.rules)
    assert net == outcome.kept_after - outcome.kept_before != 0
    assert ("on a sample" in outcome.note) == ("spare_structure" in change)
    assert "does not account for deduplication" in outcome.note


def test_a_spam_site_is_found_from_a_step_forgotten_everywhere_and_kept_out(tmp_path):
    def spam(n):
        return f"{prose(f'spam{n}', 80)} {MARKER}. {prose(f'more{n}', 80)}"

    pages = {f"https://gut{n}.example/": prose(n) for n in range(30)}
    pages |= {f"https://shop.spam.example/{n}": spam(n) for n in range(6)} | {
        "https://kopie.example/": spam(0)
    }
    with llm_server(
        lambda body: prose(body["messages"][-1]["content"][:80]) + f" {MARKER}." * (MARKER in str(body))
    ) as server:
        changes = {
            "llm": {"base_url": server.url},
            "rephrase": REPHRASE_ALL,
            "quality": {"labels": None},
            "mix": {"min_score": 0},
        }
        catalog = make_home(
            tmp_path / "home", NO_LLM, changes, crawls={"one": [write_warc(tmp_path / "1.warc.gz", pages)]}
        )
        home = build(catalog, "base_checkpoint").home
        build(
            variant(catalog, "extract.trim_boilerplate=false", "tokenizer.vocab_size=600"),
            "mixed_token_stream",
        )
        elmod(home.path, "export", "corpus", "--to", tmp_path / "out.parquet")
        traced = (
            row
            for step in range(1, 20)
            for row in json.loads(elmod(home.path, "trace", "--step", step, "--json").stdout)
        )
        assert next(row for row in traced if "spam.example" in (row["url"] or ""))
        assert any(
            row["parent_id"] and "spam.example" in row["url"] for row in trace_text(catalog, MARKER, 50)[0]
        )
        assert {".parquet", ".bin"} == {path.suffix for path in traces_of(home, MARKER)}

        before = stored_files(home)
        assert (
            "1 more are copies" in elmod(home.path, "forget", "spam.example", input="y\nn\n", status=1).stdout
        )
        assert stored_files(home) == before
        said = elmod(home.path, "forget", "spam.example", input="y\ny\n").stdout
        assert f"base_checkpoint {catalog.need(BASE).fingerprint}" in said
        assert "out.parquet" in said
        assert traces_of(home, MARKER) == []
        catalog.release()
        assert (
            next(work.node.name for work in pending(catalog, upstream("evaluation"), catalog.crawls))
            == "tokenized_shards"
        )
        assert sum(row["tokens"] for row in trace_step(catalog, 1)) == 8 * 128

        elmod(home.path, "refresh", "mixed_token_stream")
        again = {
            "http://www.spam.example/neu": spam(9),
            "https://noch-eine-kopie.example/": spam(0),
            "https://neu.example/": prose(99),
        }
        catalog = build(
            make_home(home.path, crawls={"two": [write_warc(tmp_path / "2.warc.gz", again)]}), "data_card"
        )
    assert traces_of(home, MARKER) == []
    assert [reasons(catalog)[url] for url in (*again, "https://shop.spam.example/3")] == [
        "takedown",
        "takedown",
        None,
        "takedown",
    ]
    assert sql(catalog, "SELECT count(*) FROM corpus") == [(31,)]
    assert not [use for use in explain(catalog, "shop.spam.example/3")[0]["uses"] if use["current"]]


def test_an_interrupted_takedown_finishes_on_the_next_run(sample, monkeypatch):
    phrase = "500 Arten von Wildbienen"
    with monkeypatch.context() as patch:
        patch.setattr(scrub, "pad_tokens", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            forget.take_down(sample, forget.scope_of(sample, ["https://tierwelt.example/bienen"]).wanted)
    assert [path.suffix for path in traces_of(sample.home, phrase)] == [".bin"]
    elmod(sample.home.path, "run", "--until", "exclusions")
    assert traces_of(sample.home, phrase) == []
    assert Takedowns.read(sample.home).finished


def test_a_document_without_a_url_is_forgotten_by_id_and_a_url_takes_only_its_page(sample):
    ((doc_id,),) = sql(sample, "SELECT doc_id FROM english.corpus WHERE text LIKE 'Bread rises%'")
    scope = forget.scope_of(sample, [doc_id, "https://geldtipps.example/", "geldtipps.example/sparplan"])
    assert sorted(scope.documents["url"].fill_null("")) == ["", "https://geldtipps.example/sparplan"]
    forget.take_down(sample, scope.wanted)
    assert traces_of(sample.home, "Bread rises because") == []
    with pytest.raises(ElmodError, match="no URL, domain or document id"):
        forget.scope_of(sample, ["de"])


def test_gc_frees_variants_but_not_a_checkpoints_lineage_or_anything_during_a_run(sample, tmp_path):
    home = build(sample, "base_checkpoint").home
    needed, traced = stored_files(home), trace_step(sample, 2)
    build(variant(sample, "filters.document.min_words=70"), "mixed_token_stream")
    with running(home, "busy"), pytest.raises(ElmodError, match="is at work"):
        collect(sample, old_models=False, dry_run=False)
    assert (
        collect(sample, old_models=False, dry_run=True)
        == collect(sample, old_models=False, dry_run=False)
        != {}
    )
    assert {path: own[1] for path, own in stored_files(home).items()} == {
        path: own[1] for path, own in needed.items()
    }

    rows = {str(n): prose(n) for n in range(40)}
    moved_on = build(
        make_home(home.path, crawls={"own": [write_jsonl(tmp_path / "a.jsonl", rows)]}), "tokenized_shards"
    )
    collect(moved_on, old_models=False, dry_run=False)
    assert [(row["doc_id"], row["excerpt"]) for row in trace_step(moved_on, 2)] == [
        (r["doc_id"], r["excerpt"]) for r in traced
    ]
    assert any(home.folder("extracted_shards", "sample").glob("*.parquet"))


def test_the_data_card_has_the_stores_figures_and_no_local_path(built_sample):
    card = built_sample.need(DATA_CARD).file("card").read_text("utf-8")
    assert yaml.safe_load(card.split("---\n")[1])["language"] == ["de", "en", "code"]
    ((words,),) = sql(built_sample, "SELECT sum(words) FROM documents WHERE kept AND url LIKE '%naturkunde%'")
    for expected in (
        f"| naturkunde.example | {words} |",
        "dropped: 1 for this reason",
        "| iban | 1 |",
        "PSF-2.0",
        "claims no compliance",
    ):
        assert expected in card
    assert str(built_sample.home.path.parent) not in card


def test_a_saved_page_is_explained_block_by_block_masked_and_not_once_it_is_forgotten(tmp_path):
    html = page(f"{prose(1)}\nSchreiben Sie an anna.berg@post.example, wenn Sie mitkommen wollen.")
    (saved := tmp_path / "saved").mkdir()
    (saved / "a.html").write_bytes(
        html.replace(b"<head>", b'<head><link rel="canonical" href="http://a.example/">')
    )
    catalog = curated(tmp_path, saved)
    (row,) = json.loads(elmod(catalog.home.path, "explain", "a.example", "--page", "--json").stdout)
    kept = "\n\n".join(block["text"] for block in row["blocks"] if block["kept"])
    assert sql(catalog, "SELECT text FROM corpus") == [(kept,)]
    assert "<E-MAIL>" in kept
    assert not all(block["kept"] for block in row["blocks"])
    assert (
        "&lt;E-MAIL&gt;"
        in create_app(catalog.home).test_client().get(f"/document/{row['doc_id']}/blocks").text
    )
    forget.take_down(catalog, forget.scope_of(catalog, ["a.example"]).wanted)
    assert "taken down" in elmod(catalog.home.path, "explain", "a.example", "--page", status=1).stderr


@pytest.mark.parametrize("umlauts", [300, 301])
def test_an_excerpt_shows_the_phrase_after_any_number_of_umlauts(tmp_path, umlauts):
    text = f"{prose(1)}\n{'ä ' * umlauts}Hier steht das Gesuchte.\n{prose(2)}"
    catalog = curated(tmp_path, write_jsonl(tmp_path / "a.jsonl", {"a": text}), until="extracted_shards")
    assert "Hier steht das Gesuchte." in trace_text(catalog, "das gesuchte", 5)[0][0]["excerpt"]
