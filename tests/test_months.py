"""A home that lives for months, as a state machine.

`python tests/test_months.py MINUTES` draws new histories for that long.
"""

import json
import random
import shutil
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test
from llm_server import llm_server
from support import EVERYTHING, NO_LLM, REPHRASE_ALL, build, make_home, prose, sql, traces_of, write_jsonl

from elmod_assets.lineage.collect import collect
from elmod_assets.lineage.forget import scope_of, take_down
from elmod_assets.store import files

FILES = st.sampled_from(["a/1.jsonl", "a/2.jsonl", "a/3.jsonl", "b/1.jsonl", "b/2.jsonl"])
BODIES, NUMBERS = st.integers(0, 5), st.integers(0, 999)
KINDS = st.sampled_from(["own", "copy", "near copy", "passage", "short"])
MOMENTS = st.none() | st.integers(0, 40)
CORPUS = "SELECT doc_id, url, text, fwe_de FROM corpus ORDER BY doc_id"
STEPS = Counter()


class Killed(BaseException):
    pass


@contextmanager
def killed_at(moment):
    """From this write on, none succeeds."""
    writes, publish = Counter(), files.publish

    def failing(*arguments):
        writes["done"] += 1
        if moment is not None and writes["done"] > moment:
            STEPS["killed"] += 1
            raise Killed
        publish(*arguments)

    with patch.object(files, "publish", failing), suppress(Killed):
        yield


def rewritten(body):
    """It keeps the first word, by which a page is known."""
    source = body["messages"][-1]["content"]
    return f"{source.split()[0]} {prose(source)}"


class Months(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.stack = ExitStack()
        self.folder = Path(self.stack.enter_context(tempfile.TemporaryDirectory()))
        self.server = self.stack.enter_context(llm_server(rewritten))
        self.rows, self.pages, self.forgotten, self.banned = {}, 0, set(), set()
        self.settings = {"mix": {"min_score": 0}, "tokenizer": {"vocab_size": 400}}
        self.crawls = {name: [self.folder / "in" / name] for name in "ab"}
        for name in ("a/1.jsonl", "b/1.jsonl"):
            self.write(name, [self.page(kind, body) for body, kind in enumerate(["own", "copy", "passage"])])
        llm = {"rephrase": REPHRASE_ALL, "llm": {"base_url": self.server.url, "model": "any"}}
        self.catalog = make_home(self.folder / "home", NO_LLM, self.settings, llm, crawls=self.crawls)

    def teardown(self):
        self.stack.close()

    def page(self, kind, body):
        self.pages += 1
        mark, common = f"Kennwort{self.pages}x", prose(f"common {body}", 160)
        texts = {
            "own": f"{mark} {prose(self.pages)}",
            "copy": common,
            "near copy": f"{mark} {common}",
            "passage": f"{mark} {prose(self.pages)}\n{common}",
            "short": f"{mark} {prose(self.pages, 80)}",
        }
        return {"url": f"http://site{self.pages % 4}.example/{self.pages}", "text": texts[kind]}

    def write(self, name, rows):
        self.rows[name] = rows
        write_jsonl(self.folder / "in" / name, rows)

    def use(self, section, values):
        self.settings[section] = values
        self.catalog = make_home(self.catalog.home.path, {section: values})

    @rule(name=FILES, kind=KINDS, body=BODIES, at=NUMBERS)
    def add(self, name, kind, body, at):
        rows = list(self.rows.get(name, ()))
        rows.insert(at % (len(rows) + 1), self.page(kind, body))
        self.write(name, rows)

    @rule(name=FILES, kind=KINDS, body=BODIES, at=NUMBERS)
    def edit(self, name, kind, body, at):
        if rows := self.rows.get(name):
            rows[at % len(rows)]["text"] = self.page(kind, body)["text"]
            self.write(name, rows)

    @rule(name=FILES, seed=NUMBERS)
    def reorder(self, name, seed):
        if rows := self.rows.get(name):
            self.write(name, random.Random(seed).sample(rows, len(rows)))

    @rule(name=FILES, at=NUMBERS)
    def remove(self, name, at):
        if len(rows := self.rows.get(name, ())) > 1:
            self.write(name, [row for row in rows if row is not rows[at % len(rows)]])
        elif rows and sum(other[0] == name[0] for other in self.rows) > 1:
            del self.rows[name]
            (self.folder / "in" / name).unlink()

    @rule(words=st.sampled_from([20, 100, 130]))
    def move_a_threshold(self, words):
        self.use("filters", {"document": {"min_words": words}})

    @rule(sites=st.sets(st.integers(0, 3), max_size=2))
    def exclude(self, sites):
        self.use("lists", {"exclude": [f"site{site}.example" for site in sorted(sites)]})

    @rule(at=NUMBERS, moment=MOMENTS)
    def forget(self, at, moment):
        rows = [row for rows in self.rows.values() for row in rows]
        row = rows[at % len(rows)]
        others = "\n".join(text for _, url, text, _ in sql(self.catalog, CORPUS) if url != row["url"])
        is_stored = not self.catalog.takedowns.urls & {row["url"].removeprefix("http://")}
        with killed_at(moment and moment + 5):  # by then the request is on record
            take_down(self.catalog, scope_of(self.catalog, [row["url"]]).wanted)
        self.forgotten.add(row["url"])
        if is_stored and not any(line[-100:] in others for line in row["text"].splitlines()):
            self.banned.add(row["text"].splitlines()[-1])
        assert row["url"] not in {url for _, url, _, _ in sql(self.catalog, CORPUS)}

    @rule(name=FILES, kind=KINDS, body=BODIES, moment=st.integers(0, 80))
    def kill_a_run(self, name, kind, body, moment):
        self.add(name, kind, body, 0)
        with killed_at(moment):
            build(self.catalog, "tokenized_shards")
        sql(self.catalog, CORPUS)

    @rule(agreed=st.booleans())
    def gc(self, agreed):
        before = sql(self.catalog, CORPUS)
        collect(self.catalog, old_models=False, dry_run=False, may_lose=lambda _: agreed)
        assert sql(self.catalog, CORPUS) == before

    def fresh_corpus(self):
        """Of a new home with the same inputs, settings and takedowns."""
        home, path = self.catalog.home, Path(tempfile.mkdtemp(dir=self.folder))
        fresh = make_home(path, NO_LLM, self.settings, crawls=self.crawls)
        self.catalog.takedowns.model_copy(update={"blanked": {}}).write(fresh.home)
        if self.catalog.takedowns.phrases:
            shutil.copytree(home.folder("takedowns"), fresh.home.folder("takedowns"))
        corpus = sql(build(fresh, "fwe_de_scores"), CORPUS)
        shutil.rmtree(path)
        return corpus

    @invariant()
    def nothing_is_lost_brought_back_or_paid_for_twice(self):
        STEPS["steps"] += 1
        corpus = sql(build(self.catalog, "tokenized_shards"), CORPUS)
        assert corpus == self.fresh_corpus()
        assert not [line for line in self.banned for _, _, text, _ in corpus if line in text]
        for row in (row for rows in self.rows.values() for row in rows if row["url"] in self.forgotten):
            if (mark := row["text"].split()[0]).startswith("Kennwort"):
                assert traces_of(self.catalog.home, mark) == []
        asked = Counter(json.dumps(body["messages"]) for body in self.server.requests)
        assert set(asked.values()) == {1}


def live(**how):
    quiet = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
    run_state_machine_as_test(Months, settings=settings(phases=[Phase.generate], **quiet, **how))


def test_a_home_stays_equal_to_a_fresh_build_whatever_happens_to_it():
    live(max_examples=3 if EVERYTHING else 2, stateful_step_count=10, derandomize=True)
    assert STEPS["steps"] > (15 if EVERYTHING else 5)


if __name__ == "__main__":
    end = time.monotonic() + 60 * float(sys.argv[1])
    while time.monotonic() < end:
        live(max_examples=3, stateful_step_count=20, derandomize=False)
        print(dict(STEPS), flush=True)
