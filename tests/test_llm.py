import json
import shutil
import sqlite3
import subprocess
import tarfile
import threading
import time
from collections import Counter
from contextlib import closing

import polars as pl
import pytest
from llama_server import llama_server
from llm_server import llm_server
from support import (
    ELMOD,
    NO_LLM,
    REPHRASE_ALL,
    ROOT,
    build,
    elmod,
    free_port,
    kill_family,
    make_home,
    prose,
    sql,
    traces_of,
    wait_for,
    write_jsonl,
)

from elmod_assets.errors import ElmodError
from elmod_assets.lineage.collect import collect
from elmod_assets.lineage.forget import scope_of, take_down
from elmod_assets.llm.cache import ReplyCache, cache_path
from elmod_assets.llm.messages import Request
from elmod_assets.llm.server import Servers
from elmod_assets.migration import migrate
from elmod_assets.quality.judge import TOPICS
from elmod_assets.quality.labels import LABELS
from elmod_assets.recipe.fields import merge
from elmod_assets.recipe.learning import Llm
from elmod_assets.recipe.load import Draft
from elmod_assets.store.home import Home
from elmod_assets.store.stage import Catalog
from elmod_assets.synthetic.rephrase import REPHRASED_CORPUS

ENGLISH = (
    "The river runs through the old town, and in spring it often rises above its banks after number {} days. "
)


def rephrasing(tmp_path, url, names, *changes):
    """Every document is rephrased, and begins with its name."""
    rows = {name: f"{name} {prose(name)} Schreiben Sie an erika@example.org." for name in names}
    settings = {
        "llm": {"base_url": url, "retries": 2},
        "rephrase": REPHRASE_ALL | {"max_input_words": 500},
    }
    source = tmp_path / "a.jsonl"
    return make_home(
        tmp_path / "home",
        NO_LLM,
        settings,
        *changes,
        crawls={"own": [source if source.exists() else write_jsonl(source, rows)]},
    )


def name_in(body):
    return body["messages"][-1]["content"].split()[0]


def test_no_bad_reply_reaches_the_corpus_and_each_has_its_reason(tmp_path):
    good, asked = prose("gut"), Counter()
    replies = {
        "fein": (good, None),
        "denkend": (f"<think>Let me think about erika.</think>\n{good}", None),
        "plaudernd": (f"Gerne! Hier ist der Text:\n\n---\n{good}", None),
        "wackelig": (good, None),
        "stockend": (good, None),
        "verratend": (f"{good} Fragen an max@example.org.", None),
        "grübelnd": ("<think>" + good, "too_short"),
        "englisch": ("".join(ENGLISH.format(n) for n in range(4)), "other_language"),
        "abdriftend": (good + "\n" + "".join(ENGLISH.format(n) for n in range(2)), "other_language"),
        "kreisend": (good + " Das Wasser fließt immer im Kreis." * 20, "loop"),
        "abgebrochen": ((good, "length"), "cut_off"),
        "weigernd": (f"Es tut mir leid, aber das geht nicht. {good}", "refusal"),
        "knapp": ("Das Wasser ist für die Pflanzen und die Tiere sehr wichtig.", "too_short"),
        "abschreibend": (prose("abschreibend"), "mere_copy"),
        "kaputt": (500, "no_reply"),
        "verstummt": (good, "no_reply"),
        "unlesbar": (b"<html>Bad Gateway", "no_reply"),
        "überlang": (400, "request_rejected"),
    }

    def answer(body):
        asked[name := name_in(body)] += 1
        if name == "verstummt" or (name == "stockend" and asked[name] == 1):
            time.sleep(2)
        return [429, 503][asked[name] - 1] if name == "wackelig" and asked[name] < 3 else replies[name][0]

    with llm_server(answer) as server:
        changes = {"llm": {"timeout_seconds": 1, "model": "Qwen/Qwen3-8B"}}
        catalog = build(rephrasing(tmp_path, server.url, replies, changes), "rephrased_corpus")
    assert dict(sql(catalog, "SELECT url, reason FROM rephrased")) == {
        name: own[1] for name, own in replies.items()
    }
    decided = sql(
        catalog, "SELECT url, rule FROM documents JOIN decisions d USING (doc_id) WHERE d.stage = 'rephrase'"
    )
    assert {(name, own[1]) for name, own in replies.items() if own[1]} <= set(decided)
    assert {text for (text,) in sql(catalog, "SELECT text FROM rephrased")} == {
        None,
        good,
        f"{good} Fragen an <E-MAIL>.",
    }
    assert "erika@" not in json.dumps(server.requests)
    assert server.requests[0]["chat_template_kwargs"] == {"enable_thinking": False}


def test_killed_midway_the_stage_repeats_no_request_whose_reply_was_stored(tmp_path):
    names, go_on = [f"nummer{n}" for n in range(30)], threading.Event()

    def answer(body):
        if len(server.requests) > 12:
            go_on.wait(60)
        return prose(name_in(body) + "neu")

    def stored():
        cache = ReplyCache(cache_path(catalog.home))
        return sum(len(own.records()) for b in cache.builds_with_journals() for own in cache.journals_of(b))

    with llm_server(answer) as server:
        catalog = build(rephrasing(tmp_path, server.url, names), "fwe_de_scores")
        with subprocess.Popen(
            [ELMOD, "run", "--until", "rephrased_corpus", "--home", catalog.home.path]
        ) as process:
            wait_for(lambda: len(server.answered) >= 9 and len(server.requests) == len(server.answered) + 4)
            wait_for(lambda: stored() == len(server.answered))
            kill_family(process.pid)
        before, first = stored(), len(server.requests)
        go_on.set()
        build(catalog, "rephrased_corpus")
    assert before >= 9
    assert len({body["messages"][0]["content"] for body in server.requests}) == 5
    assert len(server.requests) - first == len(names) - before
    assert sql(catalog, "SELECT count(*) FROM rephrased WHERE kept") == [(30,)]
    assert stored() == 0


def test_as_many_requests_are_in_flight_as_the_server_has_slots_and_no_more_with_two_workers(tmp_path):
    together = threading.Barrier(16, timeout=30)

    def answer(body):
        together.wait()
        return prose(1)

    with llm_server(answer) as server:
        build(
            rephrasing(tmp_path, server.url, map(str, range(64)), {"llm": {"concurrency": 16}}),
            "rephrased_corpus",
            workers=2,
        )
    assert (
        max(sum(start <= moment < end for start, end in server.answered) for moment, _ in server.answered)
        == 16
    )


@pytest.mark.parametrize("concurrency", [1, 8])
def test_a_crawls_budget_is_kept_and_picks_the_same_documents_at_any_concurrency(tmp_path, concurrency):
    with llm_server(lambda body: prose(1)) as server:
        changes = {"llm": {"concurrency": concurrency}, "rephrase": {"token_budget": 2400}}
        catalog = build(rephrasing(tmp_path, server.url, map(str, range(10)), changes), "rephrased_corpus")
    assert [reason for (reason,) in sql(catalog, "SELECT reason FROM rephrased")] == [None] * 5 + [
        "over_budget"
    ] * 5
    assert len(server.requests) == 5


def test_a_runs_budget_stops_it_and_the_next_run_goes_on_from_there(tmp_path, monkeypatch):
    monkeypatch.setenv("ELMOD_LLM_API_KEY", "sesame")
    with llm_server(lambda body: prose(1)) as server:
        catalog = build(
            rephrasing(tmp_path, server.url, map(str, range(8)), {"llm": {"run_token_budget": 2400}}),
            "fwe_de_scores",
        )
        plan = {
            row["asset"]: row["cost"] for row in json.loads(elmod(catalog.home.path, "plan", "--json").stdout)
        }
        assert plan["rephrased_corpus"].startswith("up to about 4,")
        with pytest.raises(ElmodError, match="paid for 2,000 tokens"):
            build(catalog, "rephrased_corpus")
        more = write_jsonl(tmp_path / "b.jsonl", {f"b{n}": prose(f"b{n}") for n in range(8)})
        make_home(catalog.home.path, crawls={"more": [more]})
        stopped = elmod(catalog.home.path, "run", "--until", "rephrased_corpus", "--workers", 1, status=1)
    assert "paid for 2,000 tokens" in stopped.stderr
    catalog.reload()
    assert catalog.find(REPHRASED_CORPUS, "own"), "and the second crawl had only what the first left"
    assert [body["key"] for body in server.requests] == ["Bearer sesame"] * 10
    assert not [
        path for path in catalog.home.path.rglob("*") if path.is_file() and b"sesame" in path.read_bytes()
    ]


@pytest.mark.parametrize(
    ("status", "cause"), [(401, "refuses the key"), (404, "does not serve"), (503, "start the server")]
)
def test_a_server_that_serves_nothing_is_an_error_and_no_empty_corpus(tmp_path, status, cause):
    with llm_server(lambda body: status) as server, pytest.raises(ElmodError, match=cause):
        build(rephrasing(tmp_path, server.url, "abc"), "rephrased_corpus")


def test_an_unreadable_judgement_is_a_counted_failure_and_never_a_score(tmp_path):
    replies = {
        "schlicht": ('{"score": 3, "topic": "Science"}', 3),
        "umzäunt": (
            '<think>{"score": 5}</think>```json\n{"reason": "gut", "score": 2, "topic": "x"}\n```',
            2,
        ),
        "null": ('{"score": 0}', 0),
        "kommazahl": ('{"score": 4.0}', 4),
        "eins": ('{"score": 1}', 1),
        "prosa": ("Ich gebe 4 Punkte.", None),
        "zuviel": ('{"score": 7}', None),
        "wahr": ('{"score": true}', None),
        "offen": (('{"score": 3, "reason": "Der', "length"), None),
    }
    with llm_server(lambda body: replies[name_in(body)][0]) as server:
        manifest = build(
            rephrasing(tmp_path, server.url, replies, {"quality": {"judged_documents": 50}}), "judge_labels"
        ).need(LABELS)
    assert dict(pl.read_parquet(manifest.file("labels")).select("url", "score").rows()) == {
        n: own[1] for n, own in replies.items()
    }
    assert manifest.facts["failures"] == {"invalid_json": 1, "invalid_score": 2, "cut_off": 1}


def test_judge_and_rephraser_run_against_a_real_llama_server(tmp_path):
    with llama_server(tmp_path) as url:
        changes = {"llm": {"base_url": url}, "quality": {"judged_documents": 4, "judge_words": 40}}
        judged = build(make_home(tmp_path / "judging", changes), "judge_labels").need(LABELS)
        changes = {"llm": {"base_url": url}, "rephrase": {"max_output_tokens": 60}}
        rephrased = build(make_home(tmp_path / "rephrasing", changes), "rephrased_corpus").need(
            REPHRASED_CORPUS, "sample"
        )
    labels = pl.read_parquet(judged.file("labels")).drop_nulls("score")
    assert labels.height >= 2
    assert set(labels["topic"]) <= set(TOPICS)
    assert rephrased.count("tokens_out") > 0
    assert rephrased.count("out:rephrase") == 0 < rephrased.count("in:rephrase")


def ask_once(answer, text):
    """Returns the reply, and what the server said if it failed."""
    with (
        llm_server(answer) as log,
        closing(Servers(Llm(base_url=log.url, model="m", retries=0), slots=1)) as servers,
    ):
        reply = servers.start(Request("a", "Fasse zusammen.", text, 50, 0), lambda reply: None)()
    return reply, servers.errors.get(log.url, "")


@pytest.mark.parametrize(
    ("read", "words", "failure"), [(2050, 3000, "request_rejected"), (2050, 1000, None), (4500, 3000, None)]
)
def test_a_prompt_that_the_server_has_cut_in_silence_is_noticed(read, words, failure):
    completion = {"choices": [{"message": {"content": "Gut."}}], "usage": {"prompt_tokens": read}}
    reply, error = ask_once(lambda body: json.dumps(completion).encode(), prose(1, words))
    assert (reply.failure, "only 2,050 tokens" in error) == (failure, bool(failure))


def test_a_servers_own_words_are_shown_without_the_key(monkeypatch):
    monkeypatch.setenv("ELMOD_LLM_API_KEY", "sesame")
    refusal = 400, json.dumps({"error": {"message": "Key sesame may\nsend only 512 tokens."}}).encode()
    assert ask_once(lambda body: refusal, "Text")[1] == "Key … may send only 512 tokens"


@pytest.mark.parametrize("fault", ["refuses connections", "hangs", 503, 404])
def test_servers_share_the_requests_and_one_that_is_down_loses_none(fault):
    released = threading.Event()

    def fail(body):
        return released.wait(30) and 500 if fault == "hangs" else fault

    def answer(body):
        time.sleep(0.01)
        return name_in(body)

    with llm_server(answer) as first, llm_server(answer) as second, llm_server(fail) as broken:
        down = f"http://127.0.0.1:{free_port()}/v1" if fault == "refuses connections" else broken.url
        settings = Llm(base_url=[down, first.url, second.url], retries=0, timeout_seconds=1)
        with closing(Servers(settings, slots=6)) as servers:
            waits = [servers.start(Request("a", "", str(n), 50, 0), lambda reply: None) for n in range(60)]
            assert [wait().text for wait in waits] == [str(n) for n in range(60)]
        released.set()
    assert list(servers.errors) == [down]
    assert len(broken.requests) <= 8
    assert len(first.requests) + len(second.requests) == 60
    assert min(len(first.requests), len(second.requests)) >= 15


def test_workers_share_both_budgets_and_rewrite_what_one_process_does(tmp_path, monkeypatch):
    monkeypatch.setattr("elmod_assets.crawl.packing.SMALLEST", 1 << 12)
    monkeypatch.setattr("elmod_assets.llm.asking.TASK_DOCUMENTS", 10)
    for file in range(6):
        rows = {f"n{file}x{n}": f"n{file}x{n} {prose(f'{file} {n}')}" for n in range(20)}
        write_jsonl(tmp_path / "in" / f"{file}.jsonl", rows)
    query = "SELECT doc_id, reason, style, text FROM rephrased ORDER BY doc_id"
    with llm_server(lambda body: prose(name_in(body))) as server:
        llm, rephrase = {"base_url": server.url, "concurrency": 16}, REPHRASE_ALL | {"token_budget": 36_400}
        changes = [NO_LLM, {"llm": llm, "rephrase": rephrase}]
        one = build(make_home(tmp_path / "one", *changes, crawls={"own": [tmp_path / "in"]}), "fwe_de_scores")
        shutil.copytree(one.home.path, tmp_path / "two")
        expected, asked = sql(build(one, "rephrased_corpus"), query), sorted(map(name_in, server.requests))
        server.requests.clear()
        two = make_home(tmp_path / "two", {"llm": {"run_token_budget": 16_200}})
        with pytest.raises(ElmodError, match="paid for 16,000 tokens"):
            build(two, "rephrased_corpus", workers=2)
        assert len(server.requests) == 40
        two = build(
            make_home(two.home.path, {"llm": {"run_token_budget": None}}), "rephrased_corpus", workers=2
        )
        assert sql(two, query) == expected
        # Other shards, and a budget that reaches ten more documents.
        monkeypatch.setattr("elmod_assets.crawl.packing.SMALLEST", 1 << 30)
        write_jsonl(tmp_path / "in" / "6.jsonl", {"last": prose("last")})
        assert sorted(map(name_in, server.requests)) == asked
        two = build(make_home(two.home.path, {"rephrase": {"token_budget": 40_400}}), "rephrased_corpus")
    assert (one.need(REPHRASED_CORPUS, "own").shard_count, two.need(REPHRASED_CORPUS, "own").shard_count) == (
        6,
        1,
    )
    # Each reply takes 400 tokens, and a request can take more than that.
    assert len(asked) == 90 == sum(reason != "over_budget" for _, reason, _, _ in expected)
    assert len(server.requests) == len(set(map(name_in, server.requests))) == 100


def test_the_replies_of_format_1_are_migrated_whatever_their_style_and_a_takedown_reaches_them(tmp_path):
    with tarfile.open(ROOT / "tests" / "data" / "home-version-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    shutil.copytree(tmp_path / "home", tmp_path / "asked")
    with llm_server(lambda body: prose(1)) as server:
        # The stored home has no replies. A copy shows what it would have asked.
        llm, rephrase = {"base_url": server.url, "model": "m"}, REPHRASE_ALL | {"styles": ["blog"]}
        for name in ("asked", "home"):
            draft = (home := Home.at(tmp_path / name)).draft()
            home.use(Draft(draft.extends, merge(draft.changes, {"llm": llm, "rephrase": rephrase})))
        asked = build(Catalog(copy := Home.at(tmp_path / "asked"), copy.recipe()), "rephrased_corpus")
        pairs = pl.read_parquet(cache_path(asked.home) / "packs").select("doc_id", "key").rows()
        with closing(sqlite3.connect(home.path / "store" / "replies.sqlite")) as database, database:
            database.executemany("INSERT INTO askers VALUES (?, ?)", pairs)
            replies = [(key, prose(doc_id)) for doc_id, key in pairs]
            database.executemany("INSERT INTO replies VALUES (?, ?, 30, 10, NULL)", replies)
        server.requests.clear()
        migrate(home)
        catalog = build(
            make_home(home.path, {"rephrase": {"styles": ["dialogue", "blog"]}}), "rephrased_corpus"
        )
    assert server.requests == []
    rows = sql(catalog, "SELECT parent_id, style, text FROM rephrased WHERE kept")
    assert len(rows) > 5
    assert rows == [(doc_id, "blog", prose(doc_id)) for doc_id, _, _ in rows]
    assert not (home.path / "store" / "replies.sqlite").exists()
    doc_id, _, text = rows[0]
    assert len(traces_of(home, text[:100])) == 2
    take_down(catalog, scope_of(catalog, [doc_id]).wanted)
    assert traces_of(home, text[:100]) == []


def test_a_takedown_reaches_the_reply_to_a_text_that_gc_has_deleted(tmp_path):
    pages = {f"http://site{n}.example/": f"name{n} {prose(n)}" for n in range(3)}
    with llm_server(lambda body: f"Antwort{name_in(body)} {prose(1)}") as server:
        write_jsonl(tmp_path / "a.jsonl", pages)
        catalog = build(rephrasing(tmp_path, server.url, ()), "rephrased_corpus")
        write_jsonl(tmp_path / "a.jsonl", dict(list(pages.items())[2:]))
        collect(build(catalog, "rephrased_corpus"), old_models=False, dry_run=False, may_lose=lambda _: True)
    assert traces_of(catalog.home, pages["http://site0.example/"][:60]) == []
    assert len(traces_of(catalog.home, "Antwortname0")) == 1
    take_down(catalog, scope_of(catalog, ["site0.example"]).wanted)
    assert [len(traces_of(catalog.home, f"Antwortname{n}")) for n in range(3)] == [0, 1, 2]
