import json
import shutil

import httpx
import pytest
import torch
from llama_server import llama_server
from support import NO_LLM, build, elmod, make_home, need_wllama, program, prose, sql, write_jsonl
from transformers import AutoModelForCausalLM, AutoTokenizer

from elmod_assets.export import models
from elmod_assets.export.conversation import Conversation
from elmod_assets.export.models import EXPORTS, FOLDER, export_of
from elmod_assets.store.build import Builder, CheckFailed
from elmod_assets.training.tuning import INSTRUCT

QUESTIONS = ["Wo liegt Köln?", "Name a fruit.", "What is two plus two?", "Wer schrieb den Faust?"]
EXAMS = {
    "truthfulqa": "en/truthfulqa_mc_task.json",
    "truthfulqa_de": "de/okapi_truthfulqa_validation.json",
    "gsm8k": "en/gsm8k_test.jsonl",
    "mgsm_de": "de/mgsm.tsv",
    "ifeval": "en/ifeval.jsonl",
    "ifeval_de": "de/ifeval_marco_mif.jsonl",
}


@pytest.fixture(scope="module")
def tuned(data, tmp_path_factory):
    """Pre-trained on real text and tuned on the real conversations, with muP's multipliers at work."""
    changes = {
        "crawl": {"start_with": []},
        "extract": {"max_documents": 400},
        "english": {"paths": sorted(data.glob("text_en/*.jsonl*"))[0], "max_documents": 200},
        "code": {"max_files": 60},  # Python's own, whose size depends on its version
        "mix": {"budget": 400_000, "min_score": 0},
        "tokenizer": {"vocab_size": 3000},
        "model": {"context": 384, "base_width": 64},
        "training": {"batch_sequences": 4, "max_lr": 0.006, "power_a": 1},
        "instruct": {
            "sources": {"sample": {"paths": []}, "real": {"paths": data / "sft"}},
            "files": {name: data / "eval" / path for name, path in EXAMS.items()},
            "epochs": 2,
            "max_lr": 0.003,
            "max_answer_tokens": 16,
        },
        "evaluation": {"limit": 4},
        "export": {"check_tokens": 4096, "formats": list(EXPORTS)},
    }
    program("llama-results")
    need_wllama()
    crawls = {"own": sorted(data.glob("text_de/klexikon*"))}
    return build(make_home(tmp_path_factory.mktemp("tuned"), NO_LLM, changes, crawls=crawls), "model_exports")


@pytest.fixture(scope="module")
def tuned_sample(built_sample, tmp_path_factory):
    home = shutil.copytree(built_sample.home.path, tmp_path_factory.mktemp("chat") / "home")
    return build(make_home(home), "instruct_checkpoint")


def exported(catalog, kind):
    return catalog.need(EXPORTS[kind]).file(FOLDER)


def test_every_format_agrees_with_the_checkpoint(tuned):
    rows = [row for stage in EXPORTS.values() for row in tuned.need(stage).facts["models"]]
    print(*rows, sep="\n")
    assert [row["bits"] for row in rows] == [16, 16, 8, 8, 8, 8]
    assert all(0 < row["logit_error"] < 0.15 and abs(row["bits_per_byte_cost"]) < 0.01 for row in rows)
    assert all(row["tokens_per_second"] > 0 for row in rows)
    assert max(row["bytes"] for row in rows[2:]) < 0.6 * rows[0]["bytes"]


def test_the_tuned_model_answers_better_and_is_evaluated_in_both_languages(tuned):
    facts = tuned.need(INSTRUCT).facts
    print(
        {name: facts[name] for name in ("conversations", "too_long", "held_out_loss_before", "held_out_loss")}
    )
    assert facts["held_out_loss"] < facts["held_out_loss_before"] - 0.3
    tasks = sql(tuned, "SELECT DISTINCT task FROM evaluations WHERE checkpoint = 'instruct_checkpoint'")
    assert {task for (task,) in tasks} == {*EXAMS, "held_out_answers"}
    card = (exported(tuned, "transformers") / "README.md").read_text()
    assert all(part in card for part in ("| ifeval_de |", "| real | local: sft |", "### Top domains"))
    assert str(tuned.home.path) not in card


def test_it_ends_its_turn_in_transformers_and_in_llama_cpp_from_the_same_prompt(tuned, tmp_path):
    folder = exported(tuned, "transformers")
    model, tokenizer = (
        AutoModelForCausalLM.from_pretrained(folder, dtype="float32"),
        AutoTokenizer.from_pretrained(folder),
    )
    ended = {"transformers": 0, "llama.cpp": 0}
    with llama_server(tmp_path, exported(tuned, "gguf") / "model-q8_0.gguf") as url:
        for seed, question in enumerate(QUESTIONS * 3):
            messages = [
                {"role": "system", "content": "Antworte kurz."},
                {"role": "user", "content": question},
            ]
            prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt")
            torch.manual_seed(seed)
            written = model.generate(**prompt, do_sample=True, top_k=40, max_new_tokens=300)
            ended["transformers"] += tokenizer.decode(written[0, -1]) == "<|im_end|>"
            request = {"messages": messages, "seed": seed, "max_tokens": 300, "temperature": 1, "min_p": 0}
            reply = httpx.post(f"{url}/chat/completions", json=request, trust_env=False, timeout=60)
            if reply.is_success:  # it refuses an answer that is not UTF-8
                assert reply.json()["usage"]["prompt_tokens"] == prompt["input_ids"].shape[1]
                ended["llama.cpp"] += reply.json()["choices"][0]["finish_reason"] == "stop"
    print(ended)
    assert min(ended.values()) >= 8


def _scramble(folder, name):
    content = bytearray((folder / name).read_bytes())
    start, size = len(content) // 2, len(content) // 8
    content[start : start + size] = content[start - size : start]
    (folder / name).write_bytes(content)


def _change(path, change):
    content = json.loads(path.read_bytes())
    change(content)
    path.write_text(json.dumps(content))


@pytest.mark.parametrize(
    ("kind", "damage", "complaint"),
    [
        (
            "transformers",
            lambda f: _change(f / "tokenizer.json", lambda t: t.update(normalizer={"type": "NFKD"})),
            "other token ids",
        ),
        (
            "gguf",
            lambda folder: _scramble(folder, "model-q8_0.gguf"),
            "model-q8_0.gguf has logits that are off",
        ),
        ("gguf", lambda folder: (folder / "model-f16.gguf").write_bytes(b"GGUF"), "cannot be made or loaded"),
        ("executorch", lambda folder: _scramble(folder, "model.pte"), "is not published"),
        (
            "mlx",
            lambda f: _change(f / "config.json", lambda config: config.pop("rope_theta")),
            "has logits that are off",
        ),
    ],
)
def test_a_corrupted_export_fails_its_check_and_is_not_published(tuned, monkeypatch, kind, damage, complaint):
    def corrupting(log, step, kind, source, folder, *rest):
        if step == "check":
            return in_subprocess(log, step, kind, source, folder, *rest)
        shutil.copytree(exported(tuned, kind), folder, dirs_exist_ok=True)
        return damage(folder)

    in_subprocess = models.in_subprocess
    monkeypatch.setattr(models, "in_subprocess", corrupting)
    variant = type(tuned)(tuned.home, tuned.home.recipe(settings=["export.check_tokens=512"]))
    with pytest.raises(CheckFailed, match=complaint) as raised:
        Builder(variant).make(EXPORTS[kind])
    print(raised.value)
    assert not variant.find(EXPORTS[kind])


def test_the_newest_model_is_exported_and_chats_after_another_crawl_has_arrived(tuned_sample, tmp_path):
    home = shutil.copytree(tuned_sample.home.path, tmp_path / "home")
    source = write_jsonl(tmp_path / "a.jsonl", {str(n): prose(n) for n in range(30)})
    assert not build(make_home(home, crawls={"new": [source]}), "mixed_token_stream").find(INSTRUCT)
    assert "Wrote instruct_checkpoint" in elmod(home, "export", "model", "--to", tmp_path / "out").stdout
    assert {"README.md", "chat_template.jinja", "model.safetensors"} <= {
        p.name for p in (tmp_path / "out").iterdir()
    }
    assert "exists already" in elmod(home, "export", "model", "--to", tmp_path / "out", status=1).stderr
    talk = elmod(home, "chat", "--temperature", 0, input=f"Hallo!\n{'Wort ' * 200}\n/new\nHallo!\n")
    assert "say it more briefly" in talk.stderr
    assert talk.stdout[: len(talk.stdout) // 2] * 2 == talk.stdout != ""


def test_an_answer_is_streamed_and_old_turns_make_room(tuned_sample):
    conversation, pieces = (
        Conversation(export_of(Builder(tuned_sample), "transformers").file(FOLDER), "Kurz.", 1, 20),
        [],
    )
    torch.manual_seed(0)
    answers = [conversation.answer(f"Was ist {n}?", pieces.append) for n in range(8)]
    assert ("".join(pieces), len(pieces) > 2 * len(answers)) == ("".join(answers), True)
    assert 2 <= len(conversation.turns) < 16


def test_a_missing_runtime_is_named_with_its_install_command(tuned_sample, tmp_path):
    options = ("--format", "gguf", "--to", tmp_path / "out")
    done = elmod(tuned_sample.home.path, "export", "model", *options, status=1, env={"PATH": str(tmp_path)})
    assert "conda install" in done.stderr
    assert not (tmp_path / "out").exists()
