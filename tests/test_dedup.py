import gzip
import json
import random
import textwrap

import numpy as np
import polars as pl
import pytest
from datasketch import MinHash
from hypothesis import given
from hypothesis import strategies as st
from support import NO_LLM, build, curated, make_home, prose, reasons, sql, stored_files, write_jsonl

from elmod_assets.curate.dedup import minhash, segments
from elmod_assets.curate.dedup.members import Member
from elmod_assets.curate.dedup.piles import rows_in
from elmod_assets.curate.dedup.shuffle import Shuffle
from elmod_assets.sample.pack import pages
from elmod_assets.store.pool import Pool
from elmod_assets.store.registry import changing_registry
from elmod_assets.text.words import Words

DISCLAIMER = next(page["append"].strip() for page in pages() if "sparplan" in page["url"])
CORPUS = "SELECT crawl, url, text FROM corpus ORDER BY ALL"


def similarity(a, b):
    first, second = ({*zip(*(t.lower().split()[k:] for k in range(5)), strict=False)} for t in (a, b))
    return len(first & second) / len(first | second)


def altered(text, changes, seed=0):
    words, chance = text.split(" "), random.Random(seed)
    for place in chance.sample(range(len(words)), changes):
        words[place] = f"anders{chance.randrange(10**6)}"
    return " ".join(words)


def survivors(catalog):
    return dict(
        sql(catalog, "SELECT d.url, s.url FROM documents d JOIN documents s ON d.duplicate_of = s.doc_id")
    )


@given(st.lists(st.text("abß Ä", min_size=1, max_size=60), min_size=1, max_size=3))
def test_the_kernel_gives_datasketchs_signatures(texts):
    shingles = Words.of(texts).ngrams(5, whole_if_short=True)
    for number, ours in enumerate(minhash.signatures(shingles, 128)):
        theirs = MinHash(128, hashfunc=lambda value: int(value) & 0xFFFFFFFF)
        theirs.update_batch(shingles.hashes[shingles.bounds[number] : shingles.bounds[number + 1]])
        assert (ours == theirs.hashvalues).all()


@given(st.lists(st.lists(st.integers(0, 40), max_size=30), min_size=3, max_size=6), st.booleans())
def test_a_shuffle_in_many_small_tasks_finds_what_a_dictionary_finds(tmp_path_factory, shards, to_first):
    def keyed(member):
        values = np.array(shards[member.number], np.uint64)
        keys = (values * np.uint64(0x9E3779B97F4A7C15)).view(np.int64)
        yield np.stack([keys, np.arange(len(keys)) + (member.number << 32), values.view(np.int64)], axis=1)

    seen, expected = {}, {}
    for doc, value in ((n << 32 | at, v) for n, own in enumerate(shards) for at, v in enumerate(own)):
        if value in seen and doc >> 32 >= 2:
            expected[doc] = seen[value]
        seen[value] = seen.get(value, doc) if to_first else doc
    members = [Member(number, None) for number in range(len(shards))]
    shuffle = Shuffle(Pool(1).run, tmp_path_factory.mktemp("piles"), 2000, members[:2], members[2:])
    groups = shuffle.links(keyed, lambda member: len(shards[member.number]), to_first, lambda rows: rows)
    links = [row for _, pile in groups for row in rows_in(pile).tolist()]
    assert {doc: other for doc, _, other in links if doc >> 32 >= 2} == expected


@given(st.text("aü.\n ", max_size=80))
def test_segments_cover_every_word_and_end_on_word_boundaries(text):
    split = segments.split(pl.Series([text]))
    ends = split.characters.cumsum().tolist()
    assert [len(text[a:b].split()) for a, b in zip([0, *ends], ends, strict=False)] == split.words.tolist()
    assert split.words.sum() == len(text.split())


def test_pairs_planted_in_real_text_are_told_apart_within_and_across_crawls(tmp_path, data):
    with gzip.open(data / "text_de" / "klexikon.jsonl.gz") as file:
        texts = [" ".join(json.loads(line)["text"].split()[:400]) for line in file]
    texts = [text for text in texts if text.count(" ") >= 250][:1200]
    crawls = [{f"original/{n}": text for n, text in enumerate(texts)}, {}]
    planted = {}
    for n, text in enumerate(texts):
        for kind, share in (("near", 0.009), ("far", 0.06)):
            copy = altered(text, int(share * text.count(" ")), f"{kind}{n}")
            crawls[n % 2][f"{kind}/{n}"], planted[f"{kind}/{n}"] = copy, similarity(text, copy)
    inputs = {
        name: [write_jsonl(tmp_path / f"{name}.jsonl", rows)] for name, rows in zip("ab", crawls, strict=True)
    }
    catalog = build(make_home(tmp_path / "home", NO_LLM, crawls=inputs), "deduplicated_shards")
    entered, removed = (
        {
            url
            for (url,) in sql(
                catalog, "SELECT url FROM documents WHERE reason IS NULL OR stage = 'deduplicate'"
            )
        },
        survivors(catalog),
    )
    pairs = {url: s for url, s in planted.items() if {url, "original/" + url.partition("/")[2]} <= entered}
    near, far = (
        [url in removed for url, s in pairs.items() if test(s)]
        for test in (lambda s: s >= 0.9, lambda s: s <= 0.6)
    )
    print(f"removed: {sum(near)} of {len(near)} near pairs, {sum(far)} of {len(far)} far ones")
    assert min(len(near), len(far)) > 500
    assert np.mean(near) >= 0.99
    assert np.mean(far) < 0.001


def test_repeats_in_the_second_real_crawl_name_their_survivors_in_the_first(real):
    query = """
        SELECT s.crawl, s.url = d.url, s.kept FROM documents d JOIN documents earlier USING (url)
        LEFT JOIN documents s ON s.doc_id = d.duplicate_of
        WHERE d.crawl = 'CC-MAIN-2090-05' AND earlier.crawl = 'CC-MAIN-2090-01' AND earlier.kept"""
    rows = sql(real, query)
    assert len(rows) >= 15
    assert set(rows) == {("CC-MAIN-2090-01", True, True)}


def test_a_chain_of_similar_documents_does_not_lose_its_far_end(tmp_path):
    words = prose(1, 1200).split()
    chain = {str(n): " ".join(words[40 * n : 600 + 40 * n]) for n in range(12)}
    changes = {"dedup": {"min_passage_bytes": None}}
    catalog = curated(tmp_path, write_jsonl(tmp_path / "a.jsonl", chain), changes=changes)
    found = survivors(catalog)
    assert 4 < len(found) < 10
    assert not found.keys() & set(found.values())
    assert all(similarity(chain[copy], chain[survivor]) > 0.65 for copy, survivor in found.items())


def test_an_extra_german_corpus_is_deduplicated_against_the_crawls_unless_the_scope_is_a_crawl(tmp_path):
    extra = {
        "extra": {
            "fineweb": {"paths": write_jsonl(tmp_path / "x.jsonl", {"copy": prose(1), "new": prose(2)})}
        }
    }
    catalog = curated(tmp_path, write_jsonl(tmp_path / "a.jsonl", {"first": prose(1)}), changes=extra)
    assert survivors(build(catalog, "extra_corpora")) == {"copy": "first"}
    assert (
        survivors(
            build(make_home(catalog.home.path, {"dedup": {"scope": "crawl"}}), "exclusions", "extra_corpora")
        )
        == {}
    )


def test_a_disclaimer_stays_once_wherever_it_stands_and_a_short_quote_everywhere(tmp_path):
    quote = DISCLAIMER[:300]
    places = ["{0}\n{1}\n{2}", "{1}\n\n{0}", "{0} {1} {2}", "{0}\n\n> {1}"]
    rows = [
        {
            f"{c}{n}": p.format(prose(f"{c}{n}", 400), DISCLAIMER, prose(f"{n}{c}"))
            for n, p in enumerate(places)
        }
        for c in "ab"
    ]
    rows[1]["quote"] = f"{prose(9)}\n{quote}"
    inputs = {
        name: [write_jsonl(tmp_path / f"{name}.jsonl", own)] for name, own in zip("ab", rows, strict=True)
    }
    texts = dict(
        sql(
            build(make_home(tmp_path / "home", NO_LLM, crawls=inputs), "exclusions"),
            "SELECT url, text FROM corpus",
        )
    )
    assert texts.pop("a0") == rows[0]["a0"]
    assert texts.pop("quote") == rows[1]["quote"]
    for url, text in texts.items():
        assert text.split() == (rows[0] | rows[1])[url].replace(DISCLAIMER, "").replace("> ", "").split()
    assert len(texts) == 7


def _files(folder, seeds):
    """Files that share exact copies, near copies and a passage."""
    for seed in seeds:
        chance = random.Random(seed)
        texts = (
            altered(prose(chance.randrange(25), 300), chance.choice([0, 1, 90]), seed) for _ in range(12)
        )
        rows = {f"{seed}/{n}": text + f"\n{DISCLAIMER}" * (n % 5 == 0) for n, text in enumerate(texts)}
        write_jsonl(folder / f"{seed}.jsonl", rows)
    return [folder]


def test_adding_enlarging_and_removing_crawls_gives_what_a_fresh_build_does(tmp_path):
    crawls = {
        name: _files(tmp_path / name, seeds) for name, seeds in {"a": [2], "b": [3, 4], "c": [5]}.items()
    }

    def fresh(folder, names, workers=1):
        home = make_home(tmp_path / folder, NO_LLM, crawls={name: crawls[name] for name in names})
        return sql(build(home, "exclusions", workers=workers), CORPUS)

    for name in crawls:
        catalog = build(make_home(tmp_path / "home", NO_LLM, crawls={name: crawls[name]}), "exclusions")
    assert sql(catalog, CORPUS) == fresh("two workers", "abc", workers=2)
    kept = stored_files(catalog.home, "signatures", "extracted_shards")
    _files(tmp_path / "a", [1])
    assert sql(build(catalog, "exclusions"), CORPUS) == fresh("enlarged", "abc")
    assert {f for f in kept.items() if "manifests" not in f[0].parts} <= stored_files(catalog.home).items()
    with changing_registry(catalog.home) as registry:
        del registry.crawls["a"]
    assert sql(build(catalog, "exclusions"), CORPUS) == fresh("removed", "bc")
    assert {"exact_duplicate", "near_duplicate"} <= set(reasons(catalog).values())


def test_a_new_crawl_reads_no_text_of_an_earlier_one(tmp_path):
    catalog = curated(tmp_path, write_jsonl(tmp_path / "a.jsonl", {"first": prose(1)}))
    for path in catalog.home.folder("extracted_shards", "own").glob("*.parquet"):
        path.write_bytes(b"unreadable")
    second = make_home(
        catalog.home.path, crawls={"b": [write_jsonl(tmp_path / "b.jsonl", {"copy": prose(1)})]}
    )
    from elmod_assets.curate.dedup.stage import DEDUPLICATED

    assert (
        build(second, "deduplicated_shards")
        .need(DEDUPLICATED, "b")
        .count("dropped:deduplicate:exact_duplicate")
        == 1
    )


@pytest.fixture
def benchmarks(data):
    names = [
        "okapi_arc_test.json",
        "okapi_arc_validation.json",
        "okapi_mmlu_val.json",
        "okapi_truthfulqa_validation.json",
        "belebele.jsonl",
    ]
    return {"decontamination": {"also": [data / "eval" / "de" / name for name in names]}}


def test_benchmark_items_are_found_rewrapped_and_recased_and_named(tmp_path, data, benchmarks):
    items = json.loads((data / "eval" / "de" / "okapi_arc_test.json").read_bytes())
    items = [item for item in items if len(item["instruction"].split()) >= 8][::20]
    spellings = (
        str.lower,
        str.title,
        lambda text: textwrap.fill(text, 45, break_long_words=False).replace(",", ""),
    )
    rows = {
        i["id"]: f"{prose(n, 200)} {spellings[n % 3](i['instruction'])} {prose(1000 + n)}"
        for n, i in enumerate(items, 1)
    }
    catalog = curated(tmp_path, write_jsonl(tmp_path / "a.jsonl", rows), changes=benchmarks)
    found = dict(
        sql(
            catalog,
            "SELECT url, detail FROM documents JOIN decisions USING (doc_id) WHERE rule = 'benchmark_item'",
        )
    )
    assert found.keys() == rows.keys()
    assert sum(detail.endswith(url) for url, detail in found.items()) >= 0.95 * len(rows)


def test_decontamination_spares_a_childrens_encyclopedia(tmp_path, data, benchmarks):
    catalog = curated(tmp_path, data / "text_de" / "klexikon.jsonl.gz", changes=benchmarks)
    ((came, left),) = sql(
        catalog, "SELECT documents_in, documents_out FROM funnel WHERE stage = 'decontaminate'"
    )
    print(f"{came - left} of {came} dropped")
    assert came > 500
    assert (came - left) / came < 0.005
