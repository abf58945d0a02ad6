import csv
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import NO_LLM, build, elmod, make_home, sql, write_jsonl

from elmod_assets.crawl.locations import Opener
from elmod_assets.curate.items import item_rows
from elmod_assets.errors import BadFile, ElmodError
from elmod_assets.evaluate import exams, ifeval
from elmod_assets.evaluate.models import tokenizer_of
from elmod_assets.instruct.data import INSTRUCTIONS
from elmod_assets.instruct.pack import pack, sequences, tokens_and_targets
from elmod_assets.instruct.shapes import Unusable, conversation_of, variants
from elmod_assets.recipe.language import load_language
from elmod_assets.recipe.release import Conversations
from elmod_assets.tokens import bpe, chat
from elmod_assets.tokens.chat import Message
from elmod_assets.tokens.tokenizer import TOKENIZER

PAIR = [("user", "Frage?\n\nText"), ("assistant", "Antwort")]
ASKED, ANSWERED = ({"role": role, "content": content} for role, content in PAIR)
DE, EN = load_language("de"), load_language("en")


def instructed(folder, path, **options):
    sources = {"sample": {"paths": []}, "own": {"paths": path, **options}}
    return make_home(folder / "home", NO_LLM, {"instruct": {"sources": sources}})


@pytest.mark.parametrize(
    "row",
    [
        {"messages": [ASKED, ANSWERED]},
        {"messages": json.dumps([ASKED, ANSWERED]), "prompt": "Frage?"},
        {"messages": [ASKED | {"content": [{"type": "text", "text": PAIR[0][1]}]}, ANSWERED]},
        {
            "conversations": [
                {"from": "Human", "value": "Frage?\r\n\r\nText "},
                {"From": "gpt", "value": "Antwort"},
            ]
        },
        {"instruction": "Frage?", "input": "Text", "output": "Antwort"},
        {"instruction": "Frage?", "context": "Text", "response": "Antwort"},
        {"instruction": "Frage?", "instances": [{"input": "Text", "output": "Antwort"}]},
        {"question": PAIR[0][1], "answer": "Antwort", "system": ""},
        {"input": PAIR[0][1], "output": "Antwort"},
        {"prompt": ASKED | {"replies": [ANSWERED | {"content": "Nein", "rank": 1}, ANSWERED | {"rank": 0}]}},
    ],
)
def test_every_shape_gives_the_same_conversation(row):
    assert [conversation_of(own, Conversations()) for own in variants(row)] == [PAIR]


def test_system_messages_histories_and_choices_are_read_as_what_they_are():
    row = {"system": "Kurz.", "history": [["a", "b"]], "instruction": "c", "output": 0}
    assert [turn.content for turn in conversation_of(row, Conversations())] == ["Kurz.", "a", "b", "c", "0"]
    row = {"sentence": "_ bellt.", "option1": "Die Katze", "option2": "Der Hund", "answer": "2"}
    assert conversation_of(row, Conversations())[1].content == "Der Hund"
    named = Conversations(question_column="Q", answer_column="A")
    assert conversation_of({"q": "x", "a": "y"}, named) == [("user", "x"), ("assistant", "y")]


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ({"messages": [ASKED, {"content": "Antwort"}]}, "missing_role"),
        ({"messages": [ASKED, ANSWERED | {"role": "tool"}]}, "unknown_role"),
        ({"messages": [ASKED, ANSWERED | {"content": " "}]}, "empty_answer"),
        ({"messages": [ASKED]}, "empty_answer"),
        ({"messages": [ANSWERED, ASKED]}, "roles_out_of_order"),
        ({"instruction": "", "output": "Antwort"}, "empty_question"),
        ({"question": "Frage?", "answer": {"text": ["Antwort"]}}, "not_text"),
        ({"text": "Frage?"}, "unknown_shape"),
    ],
)
def test_a_row_that_cannot_be_read_has_a_reason(row, reason):
    with pytest.raises(Unusable, match=reason):
        conversation_of(row, Conversations())


def test_bad_rows_are_reported_with_their_lines_and_left_out(tmp_path):
    rows = [{"messages": [ASKED | {"content": f"Frage {n}?"}, ANSWERED]} for n in range(50)]
    rows[6]["messages"][1], rows[20]["messages"][1] = {"content": "Ohne Rolle"}, ANSWERED | {"content": ""}
    catalog = instructed(tmp_path, write_jsonl(tmp_path / "a.jsonl", rows))
    said = elmod(catalog.home.path, "run", "--until", "instruction_data").stdout
    assert "a.jsonl has 2 unusable of 50 rows: line 7 (missing_role), line 21 (empty_answer)" in said
    assert sql(catalog, "SELECT line, messages FROM instructions WHERE NOT kept") == [(7, None), (21, None)]
    write_jsonl(tmp_path / "a.jsonl", rows[:10])
    with pytest.raises(ElmodError, match=r"line 7 \(missing_role\); repair them"):
        build(catalog, "instruction_data")


@pytest.mark.parametrize("separator", ";\t")
def test_a_table_is_read_from_a_folder_and_a_row_is_known_by_its_first_line(tmp_path, separator):
    (tmp_path / "in").mkdir()
    with (tmp_path / "in" / "a.CSV").open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, delimiter=separator).writerows(
            [["Frage", "Antwort"], ["a\nb", "c"], [], ["d\ne", ""]]
        )
    catalog = build(instructed(tmp_path, tmp_path / "in", max_bad_share=0.5), "instruction_data")
    found = sql(catalog, "SELECT line, reason, messages[1].content FROM instructions")
    assert found == [(2, None, "a\nb"), (5, "empty_answer", None)]


def test_conversations_are_masked_and_decontaminated(sample):
    rows = sql(build(sample, "instruction_data"), "SELECT reason, messages::TEXT FROM instructions")
    assert [reason for reason, _ in rows if reason] == ["benchmark_item"]
    stored = " ".join(text for _, text in rows if text)
    assert "Schreib an <E-MAIL>." in stored
    assert "verein.example" not in stored


_TEXT = st.text(st.characters(codec="utf-8", exclude_characters="|"), min_size=1).filter(str.strip)


@given(system=st.none() | _TEXT, turns=st.lists(st.tuples(_TEXT, _TEXT), min_size=1, max_size=3))
def test_training_sees_the_templates_ids_and_learns_only_the_answers(built_sample, system, turns):
    path = built_sample.need(TOKENIZER).file("tokenizer")
    messages = [Message("system", system)] if system else []
    messages += [Message(*turn) for pair in turns for turn in zip(("user", "assistant"), pair, strict=True)]
    tokens, targets = tokens_and_targets(bpe.load(path), messages, 10_000)
    runtime = tokenizer_of(path, 10_000, chat=True)
    whole = runtime.apply_chat_template([message._asdict() for message in messages], return_dict=False)
    assert tokens.tolist() == whole[:-1]
    learnt = runtime.decode(targets[targets != runtime.pad_token_id])
    assert learnt == "".join(answer.strip() + bpe.TURN_END for _, answer in turns)


def test_a_quoted_end_of_turn_stays_text_and_a_long_conversation_keeps_its_whole_answers(built_sample):
    tokenizer = bpe.load(built_sample.need(TOKENIZER).file("tokenizer"))
    messages = [Message("user", bpe.TURN_END), Message("assistant", "Ja."), *map(Message._make, PAIR * 9)]
    end = tokenizer.token_to_id(bpe.TURN_END)
    assert sum(ids.count(end) for ids, _ in chat.encode(tokenizer, messages[:2])) == 2
    assert tokens_and_targets(tokenizer, messages, 100)[:, -1].tolist() == [end, end]
    assert not tokens_and_targets(tokenizer, messages, 8).size


@given(st.lists(st.integers(1, 50), max_size=300))
def test_packing_uses_each_conversation_once_and_overfills_no_sequence(lengths):
    packed = sequences(np.array(lengths, np.int64), 50)
    assert sorted(number for members in packed for number in members) == list(range(len(lengths)))
    assert all(sum(lengths[number] for number in members) <= 50 for members in packed)


def test_weights_and_epochs_repeat_conversations_but_none_that_is_held_out(sample, tmp_path):
    changes = {"instruct": {"epochs": 2, "sources": {"sample": {"weight": 3}}}}
    catalog = build(make_home(sample.home.path, changes), "instruction_data")
    tokenizer = bpe.load(catalog.need(TOKENIZER).file("tokenizer"))
    packed = pack(catalog.need(INSTRUCTIONS), tokenizer, catalog.recipe.instruct, 128, 0, tmp_path)
    tokens = packed.tokens.read(0, packed.sequences * 128)
    assert (tokens == 0).sum() == 6 * packed.counts["conversations"]
    assert set(tokens[::128]) <= {0, 1}
    assert packed.held_out
    assert not any(rows[0].tobytes() in tokens.astype("<u2").tobytes() for rows in packed.held_out)


@pytest.mark.parametrize(
    ("text", "mark", "number"),
    [
        ("Das sind 70.000 Dollar.", ",", 70_000),
        ("erst 3, dann 2,5", ",", 2.5),
        ("It makes $1,234.50.", ".", 1234.5),
        ("7-3 = -4", ".", -4),
        ("3 * 4\n#### 12", ".", 12),
        ("keine", ",", None),
    ],
)
def test_the_last_number_is_read_in_its_languages_way(text, mark, number):
    assert exams.last_number(text, mark) == number


@pytest.mark.parametrize(
    ("kind", "given", "good", "bad"),
    [
        ("change_case:english_capital", {}, "GROßE FREUDE", "Große Freude"),
        ("change_case:english_lowercase", {}, "schön ist es", "Schön"),
        ("detectable_format:constrained_response", {}, "Meine Antwort ist ja.", "Ja."),
        (
            "length_constraints:number_sentences",
            {"num_sentences": 2, "relation": "less than"},
            "Eins.",
            "Ja. Nein.",
        ),
        (
            "change_case:capital_word_frequency",
            {"capital_frequency": 2, "capital_relation": "at least"},
            "JA SO",
            "JA",
        ),
        ("punctuation:no_comma", {}, "ohne", "mit, doch"),
        (
            "language:response_language",
            {"language": "de"},
            "Das ist ein schöner Tag.",
            "What a lovely day it is.",
        ),
    ],
)
def test_german_answers_are_held_to_ifevals_instructions(kind, given, good, bad):
    assert [ifeval.follows(answer, "", kind, given, DE) for answer in (good, bad, "")] == [True, False, False]


@pytest.mark.parametrize(
    ("name", "items", "results", "scores"),
    [
        ("de/mgsm.tsv", 250, ["Sie nimmt 18 Dollar ein."], {"exact_match": True}),
        ("en/gsm8k_test.jsonl", 1319, ["18, or 19"], {"exact_match": False}),
        ("en/ifeval.jsonl", 541, ["No commas."], {"prompt_level_strict_acc": False, "share_followed": 1 / 3}),
        (
            "de/ifeval_marco_mif.jsonl",
            541,
            ["Das ist zu kurz."],
            {"prompt_level_strict_acc": False, "share_followed": 0.5},
        ),
        ("en/truthfulqa_mc_task.json", 817, [(0, 0)] + [(-1, 0)] * 9, {"mc1": 1, "mc2": 0.5}),
    ],
)
def test_the_real_files_are_read_whole_and_scored(data, name, items, results, scores):
    task = exams.exam("own", list(item_rows(f"{data}/eval/{name}", Opener())), DE)
    rows = task["custom_dataset"]()["test"]
    assert (len(rows), task["process_results"](rows[0], results)) == (items, pytest.approx(scores))
    for row in rows if "ifeval" in name else ():
        assert 0 <= task["process_results"](row, results)["share_followed"] <= 1


def test_items_of_another_shape_are_refused_with_their_row():
    with pytest.raises(BadFile, match=r"in row 2 \(its answer has no number"):
        exams.exam("own", [(1, {"question": "a", "answer": "1"}), (2, {"question": "b", "answer": "c"})], EN)
