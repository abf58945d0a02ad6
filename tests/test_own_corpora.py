"""From a team's corpus to its export: the manual's walk-through, `diff`, the library and extra corpora."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from support import (
    ELMOD,
    NO_LLM,
    ROOT,
    SPAM,
    all_uses,
    build,
    curated,
    make_home,
    manual_blocks,
    prose,
    sql,
    train_fasttext,
    write_jsonl,
)

from elmod_assets import ElmodError, extract, mask, open_home, score
from elmod_assets.export.corpus import export_corpus
from elmod_assets.export.data_card import DATA_CARD
from elmod_assets.lineage.diff import assets_to_compare, difference
from elmod_assets.lineage.forget import scope_of, take_down
from elmod_assets.recipe import reference
from elmod_assets.store.pool import Pool
from elmod_assets.store.stage import Catalog
from elmod_assets.tokens import bpe
from elmod_assets.tokens.mix import MIX, stream_of
from elmod_assets.tokens.tokenizer import TOKENIZER


def fineweb_row(number, ending="", language_score=0.99):
    return {
        "text": f"{prose(number)} {ending}".strip(),
        "id": f"<urn:uuid:{number:08}>",
        "dump": "CC-MAIN-2024-10",
        "url": f"https://site{number}.example/",
        "date": "2024-02-21T10:00:00Z",
        "file_path": "s3://commoncrawl/crawl-data/CC-MAIN-2024-10/segments/1707947473347.0/warc/a.warc.gz",
        "language": "deu",
        "language_score": language_score,
        "minhash_cluster_size": 3,
        "licence": f"CC-BY-{number}.0",
    }


def test_the_manuals_walk_through(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    rows = [
        fineweb_row(1),
        fineweb_row(2, "Das gilt nur heute."),
        fineweb_row(3, "Jetzt kaufen, sagt er. " * 3),
    ]
    rows += [
        fineweb_row(4, language_score=0.5),
        fineweb_row(5, f"{SPAM} " * 4),
    ]
    Path("fineweb").mkdir()
    pl.DataFrame(rows).write_parquet("fineweb/000_00000.parquet")
    train_fasttext(tmp_path / "spam.bin")
    rule, loading, _ = manual_blocks("own.md", "python")
    Path("rules.py").write_text(rule)
    Path("recipe.yaml").write_text(manual_blocks("own.md", "yaml")[0])
    environment = os.environ | {"PATH": f"{Path(ELMOD).parent}:{os.environ['PATH']}"}
    done = subprocess.run(
        ["sh", "-ec", *manual_blocks("own.md", "sh")], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    printed = " ".join(done.stdout.split())
    assert "1 ads, 1 lid, 1 spam" in printed and "Documents: 2 -> 1" in printed
    assert "lost ads 1 -124 https://site2.example/" in printed
    exec(loading, found := {})
    assert found["licences"] == ["CC-BY-1.0", "CC-BY-2.0"]
    assert found["corpus"]["source_id"] == [row["id"] for row in rows[:2]]
    assert json.loads(found["corpus"][0]["metadata"]).items() == rows[0].items() - {
        (name, rows[0][name]) for name in ("text", "id", "url", "date")
    }
    card = Path("corpus/README.md").read_text()
    assert "2 documents with 244 words" in card and "ads max 2.0, spam max 0.5, lid min 0.9" in card


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    """A crawl of bare texts, and an extra corpus with all columns."""
    folder = tmp_path_factory.mktemp("scored")
    crawl = write_jsonl(folder / "a.jsonl", [{"text": prose(n, 80 + 40 * (n % 3))} for n in range(100, 130)])
    extra = write_jsonl(folder / "b.jsonl", [fineweb_row(n, "Schreibt an a@example.org.") for n in range(30)])
    catalog = curated(folder, crawl, changes={"extra": {"web": {"paths": [extra]}}}, until="fwe_de_scores")
    return build(catalog, "extra_scores", "topic_labels")


def median_score(catalog, source):
    return sql(catalog, f"SELECT median(fwe_de) FROM corpus WHERE crawl = '{source}'")[0][0]


def test_an_extra_corpus_is_scored_like_a_crawl_and_the_mix_takes_it_by_its_min_score(scored):
    texts, scores, topics = zip(
        *sql(scored, "SELECT text, fwe_de, topic FROM corpus WHERE crawl = 'web'"), strict=True
    )
    assert len(texts) == 30 and all(topics) and list(scores) == pytest.approx(score(texts))
    minimum, weights = median_score(scored, "web"), "{german: 0.5, web: 0.5}"
    settings = [f"{key}={weights}" for key in ("mix.weights", "mix.anneal_weights", "tokenizer.weights")]
    settings += [f"extra.web.min_score={minimum}", "mix.min_score=0", "mix.optional=[]", "english.paths=[]"]
    settings += [
        "code.paths=[]",
        "tokenizer.vocab_size=300",
        "signals.lid={column: language_score, min: 0.5}",
    ]
    variant = build(Catalog(scored.home, scored.home.recipe(settings=settings)), "data_card")
    used = set(all_uses(variant).filter(source="web")["doc_id"])
    good = sql(scored, f"SELECT doc_id FROM corpus WHERE crawl = 'web' AND fwe_de >= {minimum}")
    assert used and used <= {doc_id for (doc_id,) in good} and len(good) == 15
    assert "lid min 0.5" in variant.need(DATA_CARD).file("card").read_text()


@pytest.mark.parametrize("kind", ["parquet", "jsonl"])
def test_an_export_has_even_files_that_datasets_loads_and_a_card_of_its_own_counts(scored, tmp_path, kind):
    import datasets

    minimum = min(median_score(scored, source) for source in ("own", "web"))
    count = export_corpus(scored, ["own", "web"], kind, tmp_path / "out", minimum, Pool(1), 0.01)
    loaded = datasets.load_dataset(str(tmp_path / "out"), split="train", cache_dir=tmp_path / "cache")
    columns = ", ".join(loaded.column_names)
    if kind == "jsonl":  # `datasets` reads a time in JSON, and spells it its own way
        columns = columns.replace("date", "date::TIMESTAMP::VARCHAR")
    expected = sql(scored, f"SELECT {columns} FROM corpus WHERE fwe_de >= {minimum}")
    assert (
        sorted(tuple(row.values()) for row in loaded) == sorted(expected)
        and 30 <= count == len(expected) < 60
    )
    read = pl.read_parquet if kind == "parquet" else pl.read_ndjson
    size = pl.sum_horizontal(pl.col("text", "metadata").cast(pl.String).str.len_bytes())
    sizes = [read(path).select(size).to_series() for path in tmp_path.glob(f"out/*.{kind}")]
    assert len(sizes) > 2 and np.ptp([own.sum() for own in sizes]) <= 2 * pl.concat(sizes).max()
    card = (tmp_path / "out" / "README.md").read_text()
    assert f"{count} documents with {sum(len(text.split()) for text in loaded['text']):,} words" in card
    assert f"a score of {minimum} or more" in card and "| web | email | 30 |" in card


def compared(catalog, *settings):
    variant = Catalog(catalog.home, catalog.home.recipe(settings=settings))
    build(variant, *assets_to_compare(catalog, variant))
    outcome = difference(catalog, variant)
    assert outcome.words_after - outcome.words_before == sum(row["words"] for row in outcome.by_reason)
    return outcome, {(row["change"], row["reason"]): row["documents"] for row in outcome.by_reason}


def test_diff_follows_a_change_through_all_stages(tmp_path):
    texts = {
        "https://a.example/": prose(1),
        "https://b.example/": prose(1),
        "https://c.example/": prose(2, 40),
    }
    texts["https://d.example/"] = prose(3) + " Schreibt an a@example.org."
    catalog = curated(tmp_path, write_jsonl(tmp_path / "a.jsonl", texts))
    before = sql(catalog, "FROM documents ORDER BY url")
    settings = "lists.exclude=a.example", "filters.document.min_words=30", "masking.entities=[]"
    outcome, by_reason = compared(catalog, *settings)
    assert by_reason == {
        ("lost", "excluded"): 1,
        ("gained", "exact_duplicate"): 1,
        ("gained", "too_few_words"): 1,
        ("changed", "email"): 1,
    }
    assert (outcome.documents_before, outcome.documents_after) == (2, 3)
    assert outcome.by_domain[0] == {
        "domain": "a.example",
        "gained": 0,
        "lost": 1,
        "changed": 0,
        "words": -120,
    }
    assert sql(catalog, "FROM documents ORDER BY url") == before


def test_diff_applies_the_score_if_the_variant_moves_it(scored):
    outcome, by_reason = compared(scored, f"extra.web.min_score={median_score(scored, 'web')}")
    assert outcome.by_score and by_reason == {("lost", "min_score"): 15}
    assert compared(scored, "extra.web.max_documents=20")[1] == {("lost", "not_read"): 10}


def test_the_manuals_program_runs_and_imports_dagster_only_to_run(sample):
    program = manual_blocks("library.md", "python")[0].replace(
        "funnel = ", "home.sql('FROM funnel'); import sys; assert 'dagster' not in sys.modules\nfunnel = "
    )
    program = program.replace('"elmod-home"', repr(str(sample.home.path)))
    program += "import json; print(json.dumps([text, to_build, history[0]['reason'], short['words'].max()]))"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    text, to_build, reason, longest = json.loads(done.stdout.splitlines()[-1])
    assert text == "Die Imkerin zeigt jeder Klasse, wie Bienen leben. Schreiben Sie an <E-MAIL>."
    assert (to_build[0], reason) == ("filtered_shards", "too_few_words") and 50 <= longest < 80


def test_the_library_gives_what_a_run_does_and_says_what_is_wrong(built_sample, tmp_path):
    html = f'<meta charset="iso-8859-1"><p>Größe: {prose(1, 40)}</p>'
    assert extract(html) == extract(html.encode("latin-1", "xmlcharrefreplace")) == f"Größe: {prose(1, 40)}"
    assert (extract(""), mask(""), score([])) == ("", "", [])
    corpus = (home := open_home(built_sample.home.path)).sql("FROM corpus")
    assert score(corpus["text"]) == pytest.approx(corpus["fwe_de"].to_list())
    with pytest.raises(ElmodError, match="nothing does not exist"):
        home.sql("FROM nothing")
    with pytest.raises(ElmodError, match="There is no home"):
        open_home(tmp_path / "new").explain("a.example")


def test_a_tokenizer_of_over_65536_entries_reaches_the_stream_the_export_and_a_takedown(tmp_path):
    from tokenizers import Tokenizer
    from transformers import PreTrainedTokenizerFast

    from elmod_assets.recipe import learning

    content = json.loads(bpe.train([prose(0)], learning.Tokenizer(vocab_size=400)).to_str())
    tokens = [*(f"<filler {n}>" for n in range(70_000)), *content["model"]["vocab"]]
    content["model"]["vocab"] = {
        token: n for n, token in enumerate(t for t in tokens if t not in bpe.SPECIAL)
    }
    wide = Tokenizer.from_str(json.dumps(content | {"added_tokens": []}))
    PreTrainedTokenizerFast(tokenizer_object=wide).save_pretrained(tmp_path / "wide")
    texts, weights = {f"https://site{n}.example/": prose(n) for n in range(12)}, {"german": 1}
    changes = {"tokenizer": {"pretrained": tmp_path / "wide", "weights": weights}}
    changes |= {"mix": {"min_score": 0, "weights": weights, "anneal_weights": weights, "optional": []}}
    changes |= {"english": {"paths": []}, "code": {"paths": []}}
    catalog = make_home(
        tmp_path / "home", NO_LLM, changes, crawls={"own": [write_jsonl(tmp_path / "a.jsonl", texts)]}
    )
    mix = build(catalog, MIX.name).need(MIX)
    tokenizer, stream = bpe.load(catalog.need(TOKENIZER).file("tokenizer")), stream_of(mix, catalog.home)
    length = all_uses(catalog)["length"][0]
    first = tokenizer.decode(stream.read(0, length).tolist())
    assert stream.read(0, length).min() >= 70_000 and first in texts.values()
    export_corpus(catalog, ["own"], "megatron", tmp_path / "out", None, Pool(1), 1)
    index = (tmp_path / "out" / "own.idx").read_bytes()
    sizes, offsets = np.frombuffer(index, "<i4", 12, 34), np.frombuffer(index, "<i8", 12, 34 + 4 * 12)
    last = np.fromfile(tmp_path / "out" / "own.bin", "<i4", sizes[-1], offset=offsets[-1])
    assert index[17] == 4 and tokenizer.decode(last.tolist()) == prose(11)  # Megatron's code for int32
    take_down(catalog, scope_of(catalog, [url for url, text in texts.items() if text == first]).wanted)
    assert set(stream.read(0, length)) == {tokenizer.token_to_id(bpe.PAD)}


def test_the_page_of_settings_is_what_the_types_give():
    page = (ROOT / "docs" / "settings.md").read_text("utf-8")
    assert page == reference.page(), "run python -m elmod_assets.recipe.reference > docs/settings.md"
    assert "| `signals.NAME.max` | number or null | `null` | a document with more is dropped |" in page
