"""A recipe's own signals and masks."""

import json
import pickle
import re

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import build, curated, make_home, manual_blocks, prose, reasons, sql, train_fasttext, write_jsonl

from elmod_assets import mask
from elmod_assets.curate import filters
from elmod_assets.curate.masking.columns import masked_metadata
from elmod_assets.curate.masking.stage import masker_of
from elmod_assets.curate.own_signals.measures import measure_of
from elmod_assets.curate.own_signals.stage import OWN_SIGNALS
from elmod_assets.curate.rules import RULES
from elmod_assets.errors import ElmodError
from elmod_assets.lineage.collect import collect
from elmod_assets.lineage.forget import scope_of
from elmod_assets.lineage.history import explain
from elmod_assets.lineage.whatif import whatif
from elmod_assets.recipe.load import load_recipe
from elmod_assets.recipe.signals import TAKEN_NAMES, Signal
from elmod_assets.store.stage import Catalog

RULE = """from pathlib import Path

def ads(documents):
    with Path(__file__).with_name("calls").open("a") as calls:
        calls.write("ads ")
    return documents["text"].str.count_matches("Rabatt")
"""
AD, UNSURE, PLAIN = (f"https://{name}.example/" for name in ("ad", "unsure", "plain"))
ROWS = [
    {"url": AD, "text": prose(0) + " Rabatt auf Rabatt, nur heute Rabatt.", "Language_Score": 0.95},
    {"url": UNSURE, "text": prose(1), "language_score": "0.5"},
    {"url": PLAIN, "text": prose(2) + " Ihre Nummer ist KD-123456.", "kunde": "KD-123456"},
    {"url": "https://plain.example/KD-654321", "id": "KD-654321", "text": prose(3), "language_score": 7},
]
FRAME = pl.DataFrame(
    {"doc_id": list("abcde"), "url": [AD] * 5, "text": ["1", "2", "3", "vier", "5"], "metadata": [None] * 5}
)


@pytest.fixture
def catalog(tmp_path):
    (tmp_path / "rules.py").write_text(RULE)
    signals = {
        "ads": {"call": f"{tmp_path}/rules.py:ads", "max": 2},
        "noted": {"call": f"{tmp_path}/other.py:ads"},
        "shop": {"words": ["RABATT", "nur heute"], "max": 0.5},
        "lid": {"column": "language_score", "min": 0.9},
    }
    (tmp_path / "other.py").write_text(RULE.replace('"ads "', '"noted "'))
    return curated(tmp_path, write_jsonl(tmp_path / "a.jsonl", ROWS), changes={"signals": signals})


def test_each_kind_is_stored_drops_by_its_name_and_is_explained(catalog):
    query = "SELECT url, ads, noted, shop * s.words, lid FROM signals s JOIN documents USING (doc_id)"
    assert sorted(sql(catalog, query))[:2] == [
        (AD, 3, 3, pytest.approx(5, 0.1), 0.95),
        (PLAIN, 0, 0, 0, None),
    ]
    assert {url: reasons(catalog)[url] for url in (AD, UNSURE, PLAIN)} == {
        AD: "ads",
        UNSURE: "lid",
        PLAIN: None,
    }
    assert sql(catalog, "SELECT documents_in, documents_out FROM funnel WHERE stage = 'signals'") == [(4, 2)]
    (history,) = explain(catalog, AD)
    own = {row["rule"]: (row["value"], row["threshold"], row["setting"]) for row in history["signals"]}
    assert (own["ads"], own["noted"]) == ((3, 2, "signals.ads.max"), (3, None, None))
    assert history["cluster_size"] is None
    outcome = whatif(catalog, catalog.home.recipe(settings=["signals.ads.max=3", "signals.lid=null"]))
    assert [(row["rule"], row["change"]) for row in outcome.rules] == [("ads", "gained"), ("lid", "gained")]
    with pytest.raises(ElmodError, match="only the min and max"):
        whatif(catalog, catalog.home.recipe(settings=["signals.shop.words=billig"]))


def test_a_threshold_measures_nothing_again_and_an_edit_only_its_signal(catalog, tmp_path, monkeypatch):
    (tmp_path / "a.jsonl").unlink()
    (calls := tmp_path / "calls").write_text("")
    monkeypatch.setattr(filters, "measure", None)
    changes = {"signals": {"ads": {"max": 3}}, "filters": {"document": {"min_words": 60}}}
    catalog = build(make_home(catalog.home.path, changes), "exclusions")
    collect(catalog, old_models=False, dry_run=False)
    assert (reasons(catalog)[AD], calls.read_text()) == (None, "")
    (tmp_path / "rules.py").write_text(RULE.replace('"Rabatt")', '"Rabatt") + 1'))
    assert (reasons(build(catalog, "exclusions"))[AD], calls.read_text()) == ("ads", "ads ")
    (tmp_path / "rules.py").unlink()
    assert reasons(catalog)[AD] == "ads"
    with pytest.raises(ElmodError, match=r"rules.py cannot be read .* signals.ads"):
        build(catalog, "exclusions")


def test_a_damaged_signal_is_measured_again(catalog):
    catalog.need(OWN_SIGNALS, "own").shards()[0].path.write_bytes(b"cut off")
    catalog = build(make_home(catalog.home.path, {"signals": {"ads": {"max": 1}}}), "exclusions")
    assert reasons(catalog)[AD] == "ads"


def test_a_signal_can_be_the_score_and_a_column_that_nobody_has_is_reported(catalog):
    changes = {"quality": {"signal": "lid"}, "signals": {"lid": {"min": None}, "typo": {"column": "lnag"}}}
    catalog = build(make_home(catalog.home.path, changes), "fwe_de_scores")
    assert sql(catalog, "SELECT fwe_de FROM corpus ORDER BY url") == [(0,), (5,), (0.5,)]
    (check,) = (check for check in catalog.need(filters.FILTERED, "own").checks if not check.passed)
    assert "has a value for typo" in check.description


def called(tmp_path, body):
    (tmp_path / "rules.py").write_bytes(
        f"import polars as pl\r\ndef f(d):\r\n    {body}\r\n".encode("utf-8-sig")
    )
    return measure_of("x", Signal(call=f"{tmp_path}/rules.py:f"))


@pytest.mark.parametrize(
    "body",
    [
        "return [len(t) > 1 for t in d['text']]",
        "return pl.col('text').str.len_chars() > 1",
        "return d.select(pl.col('text') == 'vier')",
        "return (d['text'] == 'vier').to_numpy()",
        "return (0 if len(t) == 1 else 1.0 for t in d['text'])",
    ],
)
def test_a_function_may_answer_in_any_usual_form_and_needs_no_file_on_the_worker(tmp_path, body):
    sent = pickle.dumps(called(tmp_path, body))
    (tmp_path / "rules.py").unlink()
    assert pickle.loads(sent)(FRAME).to_list() == [0, 0, 0, 1, 0]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            "return [int(t) for t in d['text']]",
            r"line 3, raised ValueError .* on the document d \(https://ad",
        ),
        ("return [float('Erika ' + t) for t in d['text']]", r"float: …\) on the document a "),
        ("return {}['licence']", r"raised KeyError \('licence'\)"),
        ("raise ValueError('@'.join(['erika', 'firma.de']) + ' is odd')", r"ValueError \(… is odd\)"),
        ("return [1 for t in d['text'] if t != '2']", r"line 2, returned 0 numbers for the document b "),
        ("return d['text']", "line 2, returned a Series that is no list of numbers for the document a "),
        ("return [1, 'x', 3, 4, 5][: len(d)]", "no list of numbers"),
        ("pass", "returned a NoneType"),
        ("return (", "line 3, raised SyntaxError"),
    ],
)
def test_a_faulty_function_is_named_with_its_line_and_the_document(tmp_path, body, message):
    with pytest.raises(ElmodError, match=f"signals.x: f in {tmp_path}/rules.py, .*{message}"):
        called(tmp_path, body)(FRAME)


def test_a_function_of_a_package_and_a_file_of_words_are_found(tmp_path, monkeypatch):
    (package := tmp_path / "teams_rules").mkdir()
    (package / "__init__.py").write_text("FACTOR = 2")
    (package / "text.py").write_text("from . import FACTOR\ndef f(d): return [FACTOR] * len(d)")
    monkeypatch.syspath_prepend(tmp_path)
    assert measure_of("x", Signal(call="teams_rules.text:f"))(FRAME).sum() == 10
    (tmp_path / "words.txt").write_bytes("# Zahlen\r\nVier \r\n\r\n".encode("utf-8-sig"))
    assert measure_of("x", Signal(words=f"{tmp_path}/words.txt"))(FRAME).to_list() == [0, 0, 0, 1, 0]


def test_a_column_is_found_inside_objects_and_lists_and_must_be_a_number():
    frame = FRAME.head(1).with_columns(metadata=pl.lit('{"lid": {"Prob": [0.5], "label": "de"}}'))
    assert measure_of("x", Signal(column="metadata.lid.prob.0"))(frame).item() == 0.5
    with pytest.raises(ElmodError, match=r"lid.label of the document a .* no number"):
        measure_of("x", Signal(column="lid.label"))(frame)


def test_fasttext_gives_the_probability_of_its_label(tmp_path):
    model = train_fasttext(path := tmp_path / "spam.bin")
    texts = ["Rabatt Gewinn\nKasino", prose(7)]
    values = measure_of("x", Signal(classifier=str(path), label="spam"))(pl.DataFrame({"text": texts}))
    assert values[0] == pytest.approx(model.predict(["Rabatt Gewinn Kasino"])[1][0][0], abs=1e-4)
    assert values[0] > 0.5 > values[1]
    with pytest.raises(ElmodError, match=r"Set signals.x.label to one of .*spam"):
        measure_of("x", Signal(classifier=str(path), label="ham"))(FRAME)
    path.write_text("no model")
    with pytest.raises(ElmodError, match="is no fastText classifier"):
        measure_of("x", Signal(classifier=str(path), label="spam"))(FRAME)


@pytest.mark.parametrize("labels", [["fine", "toxic"], ["score"]])
def test_a_transformer_gives_what_its_pipeline_does(tmp_path, labels):
    import transformers as t

    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    config = t.BertConfig(**sizes, vocab_size=7, id2label=dict(enumerate(labels)), initializer_range=1.0)
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "gut", "schlecht"]
    t.set_seed(0)
    t.BertTokenizer({word: n for n, word in enumerate(words)}, model_max_length=512).save_pretrained(tmp_path)
    t.BertForSequenceClassification(config).save_pretrained(tmp_path)
    frame = pl.DataFrame({"text": ["gut " * 900, "schlecht", "gut schlecht"]})
    signal = Signal(classifier=str(tmp_path), label="TOXIC" if len(labels) > 1 else None)
    how = {"top_k": None, "truncation": True, "function_to_apply": "softmax" if signal.label else "none"}
    answers = t.pipeline("text-classification", str(tmp_path))(frame["text"].to_list(), **how)
    expected = [own["score"] for answer in answers for own in answer if own["label"] == labels[-1]]
    assert measure_of("x", signal)(frame).to_list() == pytest.approx(expected, abs=1e-4)
    t.BertModel(config).save_pretrained(tmp_path)
    with pytest.raises(ElmodError, match="is not trained to classify"):
        measure_of("x", signal)(frame)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("signals.junk={column: a}", "name of a built-in"),
        ("signals.My-Rule={column: a}", "small letters"),
        ("signals.x={max: 1}", "exactly one of"),
        ("signals.x={call: rules.py}", "FILE.py:FUNCTION"),
        ("signals.x={column: a, min: 2, max: 1}", "drop every document"),
        ("signals.x={column: a, maxx: 1}", "did you mean signals.x.max"),
        ("quality.signal=x", "add that under `signals`"),
        ("masking.own.X={pattern: '('}", "no regular expression"),
        ("english.min_score=2", "only extra corpora"),
    ],
)
def test_a_wrong_setting_is_refused_with_its_cause(setting, message):
    with pytest.raises(ElmodError, match=re.escape(message)):
        load_recipe("demo", [setting])


def test_no_signal_can_take_a_built_in_name():
    assert {*filters.SCHEMA, *(rule.name for rule in RULES)} <= TAKEN_NAMES


def test_an_own_pattern_is_masked_in_text_metadata_id_and_url(catalog):
    own = {"masking": {"own": {"customer": {"pattern": r"KD-\d{6}"}}}}
    catalog = build(make_home(catalog.home.path, own), "exclusions")
    shown = str(sql(catalog, "FROM corpus"))
    assert shown.count("<CUSTOMER>") == 4 and "KD-" not in shown + str(sql(catalog, "FROM documents"))
    assert ("<CUSTOMER>", "CUSTOMER") in explain(catalog, PLAIN)[0]["pieces"]
    assert len(explain(catalog, ROWS[-1]["url"])) == 1
    ((masked,),) = sql(catalog, "SELECT url FROM corpus WHERE url LIKE '%<CUSTOMER>%'")
    with pytest.raises(ElmodError, match=r"<CUSTOMER> hides a part of .* doc_id"):
        scope_of(catalog, [masked])


def test_the_manuals_presidio_recognizer_masks_names(tmp_path, monkeypatch):
    import spacy

    monkeypatch.chdir(tmp_path)
    # A real pipeline that knows one name, in a folder that spaCy takes for the model of that name.
    pipeline = spacy.blank("de")
    pipeline.add_pipe("entity_ruler").add_patterns([{"label": "PER", "pattern": "Erika Mustermann"}])
    pipeline.to_disk("de_core_news_sm")
    (tmp_path / "names.py").write_text(manual_blocks("own.md", "python")[2])
    (tmp_path / "recipe.yaml").write_text(manual_blocks("own.md", "yaml")[1])
    masker = masker_of(Catalog(make_home(tmp_path / "home").home, load_recipe("recipe.yaml")))
    text = "Erika Mustermann (KD-123456) schreibt an max@example.org."
    assert masker.mask(text) == "<NAME> (<CUSTOMER>) schreibt an <E-MAIL>."


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return [(0, 99)]", r"returned \(0, 99\)"),
        ("return text", "no list"),
        ("yield 1 / 0", "line 2, raised Zero"),
    ],
)
def test_a_faulty_masking_function_stops_the_work(tmp_path, body, message):
    (tmp_path / "a.py").write_text(f"def f(text):\n    {body}")
    with pytest.raises(ElmodError, match=f"masking.own.X: .*{message}"):
        mask("Hallo", own={"X": {"call": f"{tmp_path}/a.py:f"}})


WORDS = st.sampled_from(["a@example.org", "KD-123456", 'ein "Wort"', "\\", "\n", "Straße", "E-MAIL"])
TEXT = st.lists(WORDS, max_size=4).map(" ".join)
VALUES = st.recursive(
    TEXT | st.integers(0, 9999) | st.booleans(),
    lambda own: st.lists(own) | st.dictionaries(TEXT, own),
    max_leaves=5,
)


@pytest.fixture(scope="module")
def masker(tmp_path_factory):
    own = {"masking": {"own": {"CODE": {"pattern": r"[A-Z]{2,}(-\d+)?"}}}}
    return masker_of(make_home(tmp_path_factory.mktemp("masker"), own))


def test_a_number_is_a_cards_only_if_its_column_says_so(masker):
    content = pl.Series([json.dumps({"simhash": 4111111111111111, "cardNo": 4111111111111111})])
    assert masked_metadata(masker, content).item() == '{"simhash":4111111111111111,"cardNo":"<CREDIT CARD>"}'


@given(st.dictionaries(TEXT, VALUES, max_size=3))
def test_masked_metadata_is_json_without_the_data_and_masking_it_again_changes_nothing(masker, content):
    once = masked_metadata(masker, pl.Series([json.dumps(content), None]))
    assert isinstance(json.loads(once[0]), dict) and once[1] is None
    assert "@" not in once[0] and "KD-" not in once[0]
    assert masked_metadata(masker, once).equals(once)
