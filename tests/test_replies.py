import math
import shutil
from contextlib import closing
from unittest.mock import patch

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from llm_server import llm_server

from elmod_assets.errors import ElmodError
from elmod_assets.llm import cache, index
from elmod_assets.llm.asking import slices_of
from elmod_assets.llm.cache import ReplyCache
from elmod_assets.llm.client import Allowance, LanguageModel, OutOfTokens
from elmod_assets.llm.index import PackIndex
from elmod_assets.llm.journal import Journal, Record
from elmod_assets.llm.messages import Request
from elmod_assets.llm.stored import StoredReplies
from elmod_assets.recipe.learning import Llm
from elmod_assets.synthetic.translation_labels import even_shares


def journal_with(replies, task, *records):
    journal = Journal(replies.journals_folder / "build" / str(task))
    for record in records:
        journal.add(record)
    return journal


def store(replies, pack, *records):
    journal = journal_with(replies, pack, *records)
    replies.index_journals({pack: journal})
    replies.pack_journal(pack, journal)


def texts(replies, *keys):
    return sorted(record.text for record in replies.replies_to(set(keys)))


def test_the_index_finds_each_entry_after_it_has_split_and_reads_one_file_a_level(tmp_path, monkeypatch):
    monkeypatch.setattr(index, "MAX_FILE_ROWS", 200)
    monkeypatch.setattr(index, "_GROUP_ROWS", 16)
    packs, hashes = PackIndex(tmp_path), np.random.default_rng(0).integers(0, 2**64, 4000, np.uint64)
    hashes[:2], hashes[2:300] = (0, 2**64 - 1), hashes[300]  # the extremes, and one hash in many packs
    entries = pl.DataFrame({"hash": hashes, "pack": range(len(hashes))}, index.SCHEMA)
    for batch in entries.iter_slices(700):
        packs.add(batch)
    assert packs.find(entries["hash"]).sort("pack").equals(entries)
    assert packs.find(pl.Series([12345], dtype=pl.UInt64)).is_empty()
    assert len(list(tmp_path.iterdir())) > 100
    with patch.object(index, "read_sorted", wraps=index.read_sorted) as read:
        assert packs.find(entries["hash"][-1:])["pack"].to_list() == [3999]
    assert read.call_count <= 4


def test_a_takedown_opens_only_its_packs_and_reaches_shared_and_unpacked_replies(tmp_path):
    replies = ReplyCache(tmp_path)
    for pack in range(8):
        store(replies, pack, *(Record(f"d{pack}{n}", f"k{pack}{n}", "b", f"text {pack}{n}") for n in (0, 1)))
    store(replies, 8, Record("copy", "k30", "b"))
    journal = journal_with(
        replies, 9, Record("new", "k9", "b", "text 9"), Record("other", "k10", "b", "text")
    )
    with patch.object(cache, "read_sorted", wraps=cache.read_sorted) as read:
        assert replies.forget(["copy", "new"]) == 2
    assert {int(call.args[0].stem, 16) for call in read.call_args_list} == {3, 8}
    assert texts(replies, "k30", "k31") == ["text 31"]
    assert [record.text for record in journal.records() if record.text] == ["text"]


def test_a_damaged_index_is_named_and_built_again_without_losing_a_reply(tmp_path):
    store(replies := ReplyCache(tmp_path), 1, Record("a", "key", "b", "text"))
    (tmp_path / "index" / "root.parquet").write_bytes(b"PAR1")
    with pytest.raises(ElmodError, match=r"delete the folder .*index and run again"):
        texts(replies, "key")
    shutil.rmtree(tmp_path / "index")
    assert (replies.lacks_index(), texts(replies, "key")) == (True, ["text"])
    replies.complete_index()
    assert (replies.lacks_index(), texts(replies, "key")) == (False, ["text"])


def test_origins_are_kept_only_of_documents_that_asked_and_are_found_by_their_terms(tmp_path):
    with closing(ReplyCache(tmp_path)) as replies:
        store(replies, 1, Record("a", "k1", "b", "text"))
        journal_with(replies, 2, Record("b", "k2", "b", "text"))
        replies.note_origins([(name, f"{name}.example", name * 2) for name in "abc"], lambda *terms: terms)
    assert sorted(doc_id for doc_id, _, _ in replies.origins(["aa", "bb", "cc"])) == ["a", "b"]
    assert list(replies.origins(["bb", "b.example", "cc"])) == [("b", "b.example", "bb")]


def ask(folder, server, texts, tokens=math.inf):
    """Runs one task, with the same journal each time."""
    stored, journal = StoredReplies(folder, "m", "build", False), journal_with(ReplyCache(folder), 0)
    requests = [Request(f"d{n}", "", text, max_tokens=483, temperature=0) for n, text in enumerate(texts)]
    with closing(LanguageModel(Llm(base_url=server.url), stored, journal, Allowance(2, tokens))) as model:
        return [reply.text for reply in model.replies(requests)]


def test_a_request_is_sent_once_for_all_documents_that_ask_it_and_goes_with_any_of_them(tmp_path):
    with llm_server(lambda body: body["messages"][-1]["content"].upper()) as server:
        assert ask(tmp_path, server, "abba") == list("ABBA")
    assert len(server.requests) == 2
    assert ReplyCache(tmp_path).forget(["d2"]) == 1


def test_a_task_that_starts_again_is_charged_for_its_replies_and_for_those_that_were_in_flight(tmp_path):
    with llm_server(lambda body: "reply") as server:
        ask(tmp_path, server, "ab")
        # A reply takes 400 tokens, and a request can take 500: 2 * 400 + 2 * 500 are gone already.
        with pytest.raises(OutOfTokens):
            ask(tmp_path, server, "abcdefgh", tokens=3100)
    assert len(server.requests) == 2 + 3


@given(
    st.lists(st.tuples(st.integers(0, 30), st.integers(1, 30)), max_size=5),
    st.lists(st.integers(1, 9), min_size=1, max_size=6),
)
def test_slices_hold_each_chosen_row_once_whatever_size_a_shard_is_given(shards, weights):
    frames = [pl.select(row=pl.int_range(2 * rows) + 100 * n) for n, (rows, _) in enumerate(shards)]
    runs = list(slices_of([(frame, size) for frame, (_, size) in zip(frames, shards, strict=True)], weights))
    is_even = pl.col("row") % 2 == 0
    sliced = [row for run in runs for own in run for row in own.shard.filter(own.of(is_even))["row"]]
    assert sliced == [row for frame in frames for row in frame.filter(is_even)["row"]]
    total = sum(size for _, size in shards)
    for run, weight in zip(runs, weights, strict=True):
        assert sum(own.end - own.start for own in run) == pytest.approx(total * weight / sum(weights), abs=1)


@given(st.integers(0, 60), st.lists(st.integers(0, 20), max_size=6))
def test_even_shares_add_up_and_differ_only_where_a_size_is_too_small(total, sizes):
    shares = even_shares(total, sizes)
    assert sum(shares) == min(total, sum(sizes))
    assert all(
        share == size or max(shares) - 1 <= share < size for share, size in zip(shares, sizes, strict=True)
    )
