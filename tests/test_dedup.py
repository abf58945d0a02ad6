import gzip
import itertools
import json
import random
import textwrap
import threading
import uuid
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from datasketch import MinHash
from hypothesis import given
from hypothesis import strategies as st
from support import NO_LLM, build, curated, make_home, prose, reasons, sql, stored_files, write_jsonl

from elmod_assets.curate.dedup import index, minhash, segments, stage
from elmod_assets.curate.dedup.clusters import LINKS, cluster
from elmod_assets.curate.dedup.copies import find_copies
from elmod_assets.curate.dedup.exchange import Exchange
from elmod_assets.curate.dedup.numbering import numbered
from elmod_assets.curate.dedup.passages import find_repeats
from elmod_assets.curate.dedup.signatures import SEGMENT_COLUMNS, SIGNATURES
from elmod_assets.curate.dedup.stage import DEDUP_INDEX, DEDUPLICATED
from elmod_assets.curate.screening import SCREENING
from elmod_assets.lineage.collect import collect
from elmod_assets.recipe.curation import Dedup
from elmod_assets.sample.pack import pages
from elmod_assets.store.build import Builder
from elmod_assets.store.mapping import write_shard
from elmod_assets.store.pool import Pool
from elmod_assets.store.registry import changing_registry
from elmod_assets.store.stage import Catalog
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


class SmallTasks(Exchange):
    """Takes `memory_mb` for a number of keys, so that a few documents make many tasks."""

    def rows_per_task(self, rows):
        return self.memory_mb


TOY = Dedup(permutations=8, bands=3, rows=2, min_similarity=0.75, min_passage_bytes=100)


def toy_document(chance, doc_id, values):
    """Its hashes are drawn from few values, so that documents form chains, clusters and crowded bands."""
    hashes = [chance.randrange(8) for _ in range(chance.randrange(6))]
    short = [chance.randrange(values) for _ in range(8)]
    if chance.random() < 0.6:  # as if from one template
        short[:2] = 0, 0
    row = {"doc_id": doc_id, "exact": [chance.randrange(900) << 54, chance.randrange(2)], "hashes": hashes}
    row["minhash"] = np.array(short, "<u2").tobytes()
    return dict.fromkeys(SEGMENT_COLUMNS, [60] * len(hashes)) | row


def one_by_one(documents):
    """The copies and the repeated passages, found with dictionaries. A toy's window is two segments."""
    survivors, owners, copies, repeats = defaultdict(list), {}, {}, defaultdict(list)
    for doc in documents:
        own, best = np.frombuffer(doc["minhash"], "<u2"), 0
        keys = [("exact", doc["exact"][0]), *((band, *own[2 * band : 2 * band + 2]) for band in range(3))]
        for key in keys:
            for other in survivors[key][::-1][:64]:
                if key[0] == "exact":
                    alike = 2 if other["exact"] == doc["exact"] else 0
                else:
                    alike = (own == np.frombuffer(other["minhash"], "<u2")).mean()
                if alike >= TOY.min_similarity and alike > best:
                    best, copies[doc["doc_id"]] = alike, (other["doc_id"], min(alike, 1))
        if best:
            continue
        for key in keys:
            survivors[key].append(doc)
        for first, window in enumerate(itertools.pairwise(doc["hashes"])):
            if (owner := owners.setdefault(window, doc["doc_id"])) != doc["doc_id"]:
                found = repeats[doc["doc_id"]]
                if found and first <= found[-1][1]:
                    found[-1][1] = first + 2
                else:
                    found.append([first, first + 2, owner])
    return copies, repeats


def stored(folder, rows, schema):
    def write(out):
        for batch in itertools.batched(rows, 25, strict=False):
            out.write(pl.DataFrame(batch, schema))
        out.counts.update(documents=len(rows), segments=sum(len(row.get("hashes", ())) for row in rows))

    return write_shard(write, folder / uuid.uuid4().hex, schema)


@pytest.mark.parametrize(("seed", "values"), list(enumerate([3, 5, 9, 9, 14, 30])))
def test_tasks_of_any_size_find_what_one_pass_with_dictionaries_finds(tmp_path, monkeypatch, seed, values):
    monkeypatch.setattr(index, "_KEYS_PER_ROW_GROUP", 50)
    chance, documents, earlier = random.Random(seed), [], []
    copies, repeats = {}, defaultdict(list)
    for source in range(3):
        exchange = SmallTasks(Pool(1).run, tmp_path, chance.choice([100, 300, 10**6]))
        shards = [
            [toy_document(chance, f"{source}/{n}/{row}", values) for row in range(chance.choice([0, 30, 60]))]
            for n in range(5)
        ]
        signed = [stored(tmp_path, rows, SIGNATURES.schema) for rows in shards]
        own = numbered(signed, len(documents))
        documents += itertools.chain(*shards)
        found = find_copies(exchange, TOY, own, earlier)
        for doc, survivor, _, alike in pl.concat(shard.read() for shard in found).iter_rows():
            copies[documents[doc]["doc_id"]] = survivor, alike
        for shard in find_repeats(exchange, 100, own, earlier, found):
            for doc, *passage in shard.read().iter_rows():
                repeats[documents[doc]["doc_id"]].append(passage)
        dropped = [{"doc_id": copy, "duplicate_of": survivor} for copy, (survivor, _) in copies.items()]
        verdicts = stored(tmp_path, dropped, pl.Schema({"doc_id": pl.String, "duplicate_of": pl.String}))
        writers = index.shard_writers(exchange, TOY, signed, [verdicts] * len(signed))
        indexed = [write_shard(work, tmp_path / uuid.uuid4().hex, index.SCHEMA) for work in writers]
        earlier.append(numbered(indexed, own[0].first))
    assert (copies, repeats) == one_by_one(documents)
    assert copies
    assert repeats


@pytest.mark.parametrize("tasks", [1, 2, 7])
def test_a_long_chain_of_links_becomes_one_cluster(tmp_path, tasks):
    order = random.Random(tasks).sample(range(300), 300)
    chains = order[:200], sorted(order[200:])
    pairs = [(max(pair), min(pair)) for chain in chains for pair in itertools.pairwise(chain)]
    links = pl.DataFrame(pairs, LINKS, orient="row").with_columns(partition=pl.col("doc") % tasks)
    exchange = Exchange(Pool(1).run, tmp_path, 16)
    found = cluster(exchange, exchange.shuffle([lambda: links], LINKS, tasks), first_own=0)
    expected = {(doc, min(chain)) for chain in chains for doc in chain if doc != min(chain)}
    assert {link for partition in found for link in partition.read().iter_rows()} == expected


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


def add_copy(catalog, name):
    """Adds a crawl with a copy of `prose(1)`, and returns how many exact copies are dropped from it."""
    path = write_jsonl(catalog.home.path.with_name(f"{name}.jsonl"), {name: prose(1)})
    built = build(make_home(catalog.home.path, crawls={name: [path]}), "deduplicated_shards")
    return built.need(DEDUPLICATED, name).count("dropped:deduplicate:exact_duplicate")


def test_a_new_crawl_reads_only_the_index_of_an_earlier_one_and_repairs_it(tmp_path):
    catalog = curated(tmp_path, write_jsonl(tmp_path / "a.jsonl", {"first": prose(1)}))

    def overwrite(stage):
        for path in catalog.home.folder(stage, "own").glob("*.parquet"):
            path.write_bytes(b"unreadable")

    assert not catalog.find(DEDUP_INDEX, "own")
    overwrite("extracted_shards")
    assert add_copy(catalog, "b") == 1
    (keys,) = catalog.home.folder(DEDUP_INDEX.name, "own").glob("*.copies")
    whole = keys.read_bytes()
    keys.write_bytes(whole[:100] + bytes(8) + whole[108:])
    assert add_copy(catalog, "c") == 1
    assert keys.read_bytes() == whole
    overwrite("signatures")
    before = stored_files(catalog.home, "signatures").items()
    assert add_copy(catalog, "d") == 1
    assert before <= stored_files(catalog.home, "signatures").items()


def test_gc_keeps_an_index_until_it_is_out_of_date(tmp_path):
    catalog = curated(tmp_path, write_jsonl(tmp_path / "a.jsonl", {"first": prose(1)}))
    add_copy(catalog, "b")
    indexed = stored_files(catalog.home, DEDUP_INDEX.name)
    collect(build(catalog, "exclusions"), old_models=False, dry_run=False)
    assert stored_files(catalog.home, DEDUP_INDEX.name) == indexed != {}
    later = make_home(catalog.home.path, {"dedup": {"scope": "crawl", "shingle_words": 4}})
    collect(build(later, "exclusions"), old_models=False, dry_run=False)
    assert stored_files(catalog.home, DEDUP_INDEX.name) == {}
    assert len(list(catalog.home.folder("signatures", "own").glob("*.parquet"))) == 1


def test_a_corpus_that_keeps_its_repeated_passages_still_owns_them(tmp_path):
    texts = {
        name: {f"{name}{n}": f"{prose(f'{name}{n}', 400)}\n\n{DISCLAIMER}" for n in "12"} for name in "xy"
    }
    extra = {name: {"paths": write_jsonl(tmp_path / f"{name}.jsonl", own)} for name, own in texts.items()}
    extra["x"]["deduplicate_passages"] = False
    catalog = curated(tmp_path, write_jsonl(tmp_path / "a.jsonl", {"a": prose(1)}), changes={"extra": extra})
    corpus = sql(build(catalog, "extra_corpora"), CORPUS)
    assert [url for _, url, text in corpus if DISCLAIMER in text] == ["x1", "x2"]


@pytest.mark.parametrize(("scope", "against"), [("all", ["a"]), ("crawl", [])])
def test_a_run_waits_only_for_the_crawls_that_it_is_compared_with(tmp_path, monkeypatch, scope, against):
    crawls = {name: [write_jsonl(tmp_path / f"{name}.jsonl", {name: prose(1)})] for name in "ab"}
    home = make_home(tmp_path / "home", NO_LLM, {"dedup": {"scope": scope}}, crawls=crawls).home
    build(Catalog(home, home.recipe()), "filtered_shards")
    first_has_begun, first_may_end = threading.Event(), threading.Event()

    def stall_the_first(*arguments):
        if not first_has_begun.is_set():
            first_has_begun.set()
            first_may_end.wait(60)
        return find_copies(*arguments)

    def deduplicate(crawl):
        def report(message):
            if scope == "all" and message == "signatures b: 1 of 1 shards":
                first_may_end.set()

        builder = Builder(Catalog(home, home.recipe()), 1, report=report)
        builder.make(SCREENING, crawl)
        return builder.make(DEDUPLICATED, crawl)[0]

    monkeypatch.setattr(stage, "find_copies", stall_the_first)
    with ThreadPoolExecutor(1) as thread:
        first = thread.submit(deduplicate, "a")
        assert first_has_begun.wait(60)
        assert deduplicate("b").facts["against"] == against
        assert first_may_end.is_set() == (scope == "all")
        first_may_end.set()
        assert first.result().facts["against"] == []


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
