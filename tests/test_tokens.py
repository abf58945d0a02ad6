import struct
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from fetch_models import GPT2
from hypothesis import assume, given
from hypothesis import strategies as st
from llm_server import llm_server
from support import NO_LLM, REPHRASE_ALL, all_uses, build, elmod, make_home, prose, sql, write_jsonl

from elmod_assets.crawl import packing
from elmod_assets.curate.parts import draws
from elmod_assets.errors import ElmodError
from elmod_assets.llm.hub import pretrained_tokenizer
from elmod_assets.model.stream import Steps
from elmod_assets.recipe.learning import Mix, Tokenizer
from elmod_assets.tokens import bpe, runs
from elmod_assets.tokens.allot import Allotment, asked_shares
from elmod_assets.tokens.encoder import Encoder, _merges_follow_from_ids
from elmod_assets.tokens.mix import MIX, stream_of
from elmod_assets.tokens.tokenizer import TOKENIZER
from elmod_assets.tokens.uses import uses_in
from elmod_assets.tokens.weights import with_weights

TEXTS = [prose(n) + " Größe 1234567 Öl 😀" for n in range(30)]


def trained(folder, **settings):
    bpe.train(TEXTS, Tokenizer(vocab_size=700, **settings)).save(str(folder / "tokenizer.json"))
    return bpe.load(folder / "tokenizer.json")


@pytest.fixture(scope="module", params=[None, 128], ids=["bytes", "the paper's alphabet"])
def tokenizer(request, tmp_path_factory):
    return trained(tmp_path_factory.mktemp("tokenizer"), alphabet=request.param)


@given(st.lists(st.text() | st.sampled_from([*bpe.SPECIAL, "Größe", "10³", "\r\n  "])).map("".join))
def test_any_text_round_trips_and_none_becomes_a_special_token(tokenizer, text):
    (ids,) = bpe.encode(tokenizer, pl.Series([text]))
    assert tokenizer.decode(ids) == text
    assert min(ids, default=99) >= len(bpe.SPECIAL)


AWKWARD = [
    " ",
    " ",
    "  ",
    "\n",
    "\r\n",
    "\t",
    "\u00a0",
    "\u2003",
    "\x1f",
    "'s",
    "Größe",
    "der",
    "1234",
    ".",
    "!?",
]


@pytest.fixture(scope="module", params=["ours", "the paper's alphabet", "GPT-2's"])
def encoder(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("encoder")
    trained(folder, alphabet=None if request.param == "ours" else 128)
    if request.param == "GPT-2's":
        pretrained_tokenizer(GPT2, "").backend_tokenizer.save(str(folder / "gpt2.json"))
    found = Encoder(folder / ("gpt2.json" if request.param == "GPT-2's" else "tokenizer.json"))
    assert bool(found.fast) == (request.param != "GPT-2's")
    return found


@given(
    st.lists(st.lists(st.text(max_size=3) | st.sampled_from(AWKWARD + bpe.SPECIAL)).map("".join), min_size=1)
)
def test_the_fast_encoder_gives_the_tokenizers_own_ids(encoder, texts):
    texts = pl.Series(texts)
    assert [ids.tolist() for ids in encoder.encode(texts)] == bpe.encode(encoder.tokenizer, texts)


def test_it_does_so_for_a_million_spaces_too(tmp_path):
    tokenizer, texts = trained(tmp_path), pl.Series([" " * 10**6 + "x"])
    assert Encoder(tmp_path / "tokenizer.json").encode(texts)[0].tolist() == bpe.encode(tokenizer, texts)[0]


def test_tiktoken_is_not_used_where_it_would_join_what_no_merge_joins():
    vocabulary = {"a": 0, "b": 1, "c": 2, "bc": 3, "ab": 4, "abc": 5}
    assert _merges_follow_from_ids(vocabulary, [("b", "c"), ("a", "b"), ("a", "bc")])
    assert not _merges_follow_from_ids(vocabulary, [("b", "c"), ("a", "b"), ("ab", "c")])
    assert not _merges_follow_from_ids(vocabulary, [("a", "b"), ("b", "c"), ("ab", "c")])


@pytest.mark.parametrize(("group", "pieces"), [(3, ["123", "456", "7"]), (1, list("1234567"))])
def test_digits_are_grouped_from_the_left(tmp_path, group, pieces):
    assert trained(tmp_path, digit_group=group).encode("1234567").tokens == pieces


def test_the_papers_variant_keeps_umlauts_and_fills_its_vocabulary(tokenizer):
    assert bpe.normalized(pl.Series(["Gro\u0308ße ﬁ x\u0301"]), Tokenizer(normalize=True))[0] == "Größe fi x"
    assert (len(tokenizer.encode(" Größe").ids), tokenizer.get_vocab_size()) == (1, 700)


def test_tokens_per_word_stand_beside_gpt2s_whose_tokenizer_can_be_used_instead(sample):
    catalog = build(
        make_home(sample.home.path, {"tokenizer": {"compare_with": [GPT2], "pretrained": GPT2}}),
        "mixed_token_stream",
    )
    facts = catalog.need(TOKENIZER).facts
    assert facts["tokens_per_word"]["ours"] == facts["tokens_per_word"][GPT2]
    assert facts["tokens_per_word"][GPT2]["german"] > 2 > facts["tokens_per_word"][GPT2]["english"]


SHARES = st.fixed_dictionaries(
    {"german": st.floats(0.1, 1), "english": st.floats(0.1, 1), "code": st.sampled_from([0, 0.1, 1])}
)


@given(st.integers(0, 999), SHARES, SHARES, st.integers(1, 5), st.sampled_from([1, 3]))
def test_shares_are_met_no_document_passes_its_cap_and_the_budget_is_the_largest(
    seed, stable, anneal, epochs, boost
):
    chance = np.random.default_rng(seed)
    sources = np.repeat(["german", "english", "code"], chance.integers(10, 60, 3))
    documents = pl.DataFrame(
        {
            "source": sources,
            "tokens": chance.integers(200, 3000, len(sources)),
            "fwe_de": chance.uniform(2, 5, len(sources)),
        }
    )
    documents = documents.with_row_index("row").with_columns(
        weight=pl.when(pl.col("row") % 2 == 0, source="german").then(boost).otherwise(1)
    )
    mix = Mix(weights=stable, anneal_weights=anneal, max_epochs=epochs)
    allotment = Allotment(documents, mix, set())
    entries = allotment.entries(seed)
    assert entries["row"].unique_counts().max() <= epochs
    assert entries.equals(allotment.entries(seed))
    other = mix.model_copy(update={"anneal_weights": stable, "anneal_best_share": 0.1})
    alike = Allotment(documents, other, set()).entries(seed)
    assert alike.filter(phase="stable").equals(entries.filter(phase="stable"))
    with pytest.raises(ElmodError, match="allows") as refusal:
        Allotment(documents, other.model_copy(update={"budget": 10**9}), set())
    largest = int(str(refusal.value).partition("allows ")[2].split()[0].replace(",", ""))
    assert largest - 10 <= alike["length"].sum() <= largest + 1
    for phase, shares in asked_shares(mix).items():
        own = entries.filter(phase=phase)
        assume(own["length"].sum() > 1000)
        assert all(
            abs(own.filter(source=s)["length"].sum() / own["length"].sum() - share) < 0.005
            for s, share in shares.items()
        )
    per_token = [
        entries.join(documents, "row").filter(source="german", weight=w)["length"].sum()
        / documents.filter(source="german", weight=w)["tokens"].sum()
        for w in (1, boost)
    ]
    assert per_token[1] / per_token[0] == pytest.approx(boost, rel=0.02)
    assert entries.filter(phase="anneal")["length"].sum() <= 0.1001 * entries["length"].sum()


@given(st.integers(0, 50), st.integers(2, 3000), st.integers(1, 6), st.integers(1, 9))
def test_the_steps_read_each_sequence_of_their_range_once(start, tokens, sequences, context):
    steps = Steps(start, tokens, sequences, context)
    positions = sorted(at for step in range(steps.count) for at in steps.positions(step))
    assert positions == list(range(start, start + steps.count * sequences * context, context))
    assert all(at + context + 1 <= start + tokens for at in positions)


@pytest.mark.parametrize("share", [0.001, 0.2])
def test_no_validation_document_or_its_child_is_trained_on_and_the_stream_holds_the_corpus(tmp_path, share):
    source = write_jsonl(tmp_path / "a.jsonl", {str(n): prose(n) for n in range(60)})
    with llm_server(lambda body: prose(body["messages"][-1]["content"])) as server:
        changes = {
            "llm": {"base_url": server.url},
            "rephrase": REPHRASE_ALL,
            "mix": {"min_score": 0, "validation_share": share},
        }
        catalog = build(
            make_home(tmp_path / "home", NO_LLM, changes, crawls={"own": [source]}), "mixed_token_stream"
        )
    mix, tokenizer = catalog.need(MIX), bpe.load(catalog.need(TOKENIZER).file("tokenizer"))
    uses = all_uses(catalog)
    held_out, trained_on = (
        uses.filter(pl.col("phase").str.starts_with("validation") == wanted) for wanted in (True, False)
    )
    assert set(held_out["source"]) == set(trained_on["source"]) == {"german", "rephrased", "english", "code"}
    assert not set(held_out["root_id"]) & set(trained_on["root_id"])
    texts = dict(
        sql(
            catalog,
            " UNION ".join(
                f"SELECT doc_id, text FROM {v}"
                for v in ("corpus", "rephrased", "english.corpus", "code.corpus")
            ),
        )
    )
    whole = stream_of(mix, catalog.home).read(0, uses["length"].sum())
    for doc_id, position, length in uses.select("doc_id", "position", "length").rows():
        assert (
            whole[position : position + length].tolist() == [0, *tokenizer.encode(texts[doc_id]).ids][:length]
        )


def test_runs_of_many_documents_in_many_tables_keep_every_rule_of_the_mix(tmp_path, monkeypatch):
    monkeypatch.setattr(packing, "SMALLEST", 1)
    monkeypatch.setattr(runs, "_TABLE_DOCUMENTS", 70)
    monkeypatch.setattr(runs, "_FEWEST_RUNS", 16)
    monkeypatch.setattr(runs, "_IDS_AT_ONCE", 9)
    files = [
        write_jsonl(tmp_path / f"{file}.jsonl", {f"{file}/{n}": prose(f"{file}/{n}") for n in range(30)})
        for file in range(8)
    ]
    only = {"german": 1}
    settings = {"min_score": 0, "weights": only, "anneal_weights": only, "validation_share": 0.1}
    catalog = build(make_home(tmp_path / "home", NO_LLM, {"mix": settings}, crawls={"own": files}), MIX.name)
    mix, home, uses = catalog.need(MIX), catalog.home, all_uses(catalog)
    stream, tokenizer = stream_of(mix, home), bpe.load(catalog.need(TOKENIZER).file("tokenizer"))
    assert len(stream.file_list) == 4 and 3 * len(stream.entries) < uses.height
    assert uses["position"].to_list() == (uses["length"].cum_sum() - uses["length"]).to_list()
    texts, whole = dict(sql(catalog, "SELECT doc_id, text FROM corpus")), stream.read(0, uses["length"].sum())
    tokens = {doc_id: [0, *tokenizer.encode(text).ids] for doc_id, text in texts.items()}
    assert whole.tolist() == [
        t for i, length in uses.select("doc_id", "length").rows() for t in tokens[i][:length]
    ]
    chance = np.random.default_rng(0)
    for at in chance.integers(0, len(whole) - 500, 20).tolist():
        assert (stream.read(at, 500) == whole[at : at + 500]).all()
    some = chance.choice(list(texts), 20).tolist()
    assert uses_in(mix, home, some).equals(uses.filter(pl.col("doc_id").is_in(some)))

    held_out = uses.filter(phase="validation:german")["doc_id"]
    ids, trained = pl.Series(list(texts)), uses.filter(pl.col("phase") != "validation:german")["doc_id"]
    assert sorted(held_out) == sorted(ids.filter(draws(ids, runs.VALIDATION_SEED) < 0.1))
    assert set(trained) == set(ids) - set(held_out)
    assert (mix.facts["documents"], mix.facts["most_uses"]) == (trained.n_unique(), 4)
    assert trained.unique_counts().max() == 4
    neighbours = set(pairwise(trained))
    assert len(neighbours) > 0.6 * len(trained), "each epoch has another order within a run"

    # Another seed, or fewer tokens, needs nothing but the stored counts.
    monkeypatch.setattr(runs, "_tasks", None)
    other = build(make_home(home.path, {"mix": {"seed": 1, "budget": 20_000}}), MIX.name)
    fewer = all_uses(other)
    assert fewer.filter(phase="validation:german")["doc_id"].equals(held_out)
    assert fewer["doc_id"][:20].to_list() != uses["doc_id"][:20].to_list()
    facts = other.need(MIX).facts
    assert facts["documents"] == fewer["doc_id"].n_unique() - len(held_out) < trained.n_unique()


def test_annealing_prefers_high_scores_and_a_topic_or_bucket_can_be_weighted_out(sample, tmp_path):
    changes = {"mix": {"min_score": 0, "topic_weights": {"politics": 0}, "bucket_weights": {"poor": 0}}}
    catalog = build(make_home(sample.home.path, changes), "mixed_token_stream")
    all_uses(catalog).write_parquet(uses := tmp_path / "uses.parquet")
    used = f"FROM '{uses}' JOIN documents USING (doc_id) WHERE phase NOT LIKE 'validation%'"
    assert sql(catalog, f"SELECT bool_or(topic = 'politics' OR bucket = 'poor') {used}") == [(False,)]
    means = dict(sql(catalog, f"SELECT phase, avg(fwe_de) {used} GROUP BY 1"))
    assert means["anneal"] > means["stable"]


def test_a_document_is_repeated_by_its_copies_in_all_crawls_and_never_past_max_epochs(tmp_path):
    copies = {n: (1, 2, 6)[n % 3] for n in range(60)}
    first = {f"a/{n}": prose(n) for n in copies}
    second = {f"b/{n}/{copy}": prose(n) for n, size in copies.items() for copy in range(1, size)}
    crawls = {
        name: [write_jsonl(tmp_path / f"{name}.jsonl", pages)]
        for name, pages in [("a", first), ("b", second)]
    }
    only = {"german": 1}
    mix = {"min_score": 0, "weights": only, "anneal_weights": only, "cluster_weights": {2: 2, 5: 9}}
    catalog = build(make_home(tmp_path / "home", NO_LLM, {"mix": mix}, crawls=crawls), "mixed_token_stream")
    all_uses(catalog).write_parquet(path := tmp_path / "uses.parquet")
    uses = f"SELECT doc_id, count(*) AS uses FROM '{path}' GROUP BY 1"
    found = (
        f"SELECT coalesce(size, 1), median(uses), max(uses) FROM ({uses}) LEFT JOIN clusters USING (doc_id)"
    )
    rows = sql(catalog, f"{found} GROUP BY 1 ORDER BY 1")
    assert [row[:2] for row in rows] == [(1, 1), (2, 2), (6, 4)]
    assert max(row[2] for row in rows) == 4


@given(st.lists(st.tuples(st.integers(0, 50), st.integers(1, 999)), min_size=1, max_size=200))
def test_a_rising_curve_never_weighs_a_lower_score_higher_and_leaves_other_sources_alone(rows):
    german = [(str(n), "german", tokens, score / 10) for n, (score, tokens) in enumerate(rows)]
    frame = pl.DataFrame(
        [*german, ("x", "english", 9, None)], ["doc_id", "source", "tokens", "fwe_de"], orient="row"
    )
    mix = Mix(score_curve={100: 7, 40: 0})
    weighted = with_weights(frame.with_columns(subject_weight=1.0, cluster_weight=1.0), mix)
    assert weighted["weight"][-1] == 1
    by_score = weighted[:-1].sort("fwe_de", "weight", descending=[False, True])["weight"]
    assert by_score.is_sorted() and 0 < by_score[-1] <= mix.max_epochs


def test_the_curve_is_read_at_percentiles_of_tokens():
    frame = pl.DataFrame({"doc_id": list("abc"), "tokens": [840, 110, 50], "fwe_de": [2.0, 3.0, 4.0]})
    frame = frame.with_columns(source=pl.lit("german"), subject_weight=1.0, cluster_weight=1.0)
    weights = with_weights(frame, Mix(score_curve={0: 0, 100: 4}))["weight"]
    assert weights.to_list() == pytest.approx([1.7, 3.5, 3.9])


def test_a_required_source_without_text_is_refused_by_name(sample):
    with pytest.raises(ElmodError, match="too little text from english"):
        build(make_home(sample.home.path, {"english": {"paths": []}}), "mixed_token_stream")


def test_the_megatron_export_indexes_the_final_corpus(sample, tmp_path):
    elmod(sample.home.path, "export", "corpus", "--format", "megatron", "--to", tmp_path / "out")
    index, tokens = (
        (tmp_path / "out" / "sample.idx").read_bytes(),
        np.fromfile(tmp_path / "out" / "sample.bin", "<u2"),
    )
    magic, version, dtype, count, documents = struct.unpack_from("<9sQBQQ", index)
    assert (magic, version, dtype, documents, len(index)) == (
        b"MMIDIDX\0\0",
        1,
        8,
        count + 1,
        34 + 20 * count + 8,
    )
    sizes, offsets = (
        np.frombuffer(index, "<i4", count, 34),
        np.frombuffer(index, "<i8", count, 34 + 4 * count),
    )
    tokenizer = bpe.load(tmp_path / "out" / "tokenizer.json")
    texts = [
        tokenizer.decode(tokens[at // 2 :][:size].tolist(), False)
        for at, size in zip(offsets, sizes, strict=True)
    ]
    assert sorted(texts) == sorted(text + bpe.START for (text,) in sql(sample, "SELECT text FROM corpus"))


def test_a_model_whose_tokenizer_is_not_on_disk_gets_no_empty_one(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "gpt2"}')
    with pytest.raises(ElmodError, match="it has no tokenizer"):
        pretrained_tokenizer(str(tmp_path), "evaluation.baselines")
