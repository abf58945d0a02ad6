import json
import math
import subprocess
import sys

import dagster as dg
import polars as pl
import pytest
import torch
from fetch_models import GPT2
from support import DATA, build, elmod, make_home, prose, sql, write_jsonl

from elmod_assets.crawl.locations import Opener
from elmod_assets.curate.items import read_items
from elmod_assets.curate.masking.accounts import _remainder
from elmod_assets.curate.masking.masker import Masker
from elmod_assets.definitions import defs
from elmod_assets.errors import ElmodError
from elmod_assets.evaluate import models
from elmod_assets.evaluate.compression import bits_per_byte
from elmod_assets.evaluate.probe import probe_items
from elmod_assets.experiments.definition import FOLDER, assignments, load_experiment
from elmod_assets.experiments.run import summarize
from elmod_assets.model.shape import Shape
from elmod_assets.recipe.language import load_language
from elmod_assets.recipe.load import load_recipe
from elmod_assets.tokens.tokenizer import TOKENIZER

TASK = """
task: arc_local
dataset_path: json
dataset_kwargs: {data_files: {test: ITEMS}}
test_split: test
output_type: multiple_choice
doc_to_text: "Question: {{question}}\\nAnswer:"
doc_to_target: "{{choices.label.index(answerKey)}}"
doc_to_choice: "{{choices.text}}"
metric_list: [{metric: acc, aggregation: mean}, {metric: acc_norm, aggregation: mean}]
"""


@pytest.mark.parametrize(
    ("name", "first_answer"),
    [
        ("en/arc_easy_validation.jsonl", "cellular telephone"),
        ("en/arc_easy_test_olmes.jsonl", "Sunlight is the source"),
        ("en/mmlu_validation.jsonl", "4"),
        ("en/winogrande_validation.jsonl", "Maria"),
        ("de/okapi_arc_test.json", "Die Wärme geht von ihrer Hand"),
    ],
)
def test_items_are_read_from_each_data_sets_own_shape(data, name, first_answer):
    items = list(read_items(str(DATA / "eval" / name), Opener()))
    assert items[0].choices[items[0].answer].startswith(first_answer)
    assert all(item.answer is not None and not item.question.endswith("Answer:") for item in items)


def test_our_result_for_gpt2_equals_that_of_lm_evals_own_command(sample, tmp_path, data, monkeypatch):
    monkeypatch.setenv("HF_DATASETS_CACHE", str(tmp_path / "cache"))
    items, limit = data / "eval" / "en" / "arc_easy_validation.jsonl", 12
    (tmp_path / "tasks").mkdir()
    (tmp_path / "tasks" / "arc.yaml").write_text(TASK.replace("ITEMS", str(items)))
    command = f"-m lm_eval run --model hf --model_args pretrained={GPT2} --device cpu".split()
    command += ["--batch_size", "16", "--limit", str(limit)]
    subprocess.run(
        [
            sys.executable,
            *command,
            "--tasks",
            "arc_local",
            "--include_path",
            tmp_path / "tasks",
            "--output_path",
            tmp_path / "out",
        ],
        check=True,
    )
    theirs = json.loads(next((tmp_path / "out").rglob("results*.json")).read_bytes())["results"]["arc_local"]
    evaluation = {
        "files": {"from_file": items},
        "tasks": ["arc_local"],
        "as_cloze": {"as_cloze": "arc_local"},
        "task_folders": [tmp_path / "tasks"],
        "texts": {"given": write_jsonl(tmp_path / "a.jsonl", {"u": prose(1)})},
        "baselines": [GPT2],
        "limit": limit,
        "validation_tokens": 500,
    }
    catalog = build(make_home(sample.home.path, {"evaluation": evaluation}), "evaluation")
    for task in ("from_file", "arc_local", "as_cloze"):
        ours = sql(
            catalog,
            f"SELECT metric, value, stderr, chance FROM evaluations WHERE checkpoint = '{GPT2}' AND "
            f"task = '{task}'",
        )
        assert sorted(ours) == [
            (m, theirs[f"{m},none"], theirs[f"{m}_stderr,none"], pytest.approx(0.25, abs=0.01))
            for m in ("acc", "acc_norm")
        ]
    assert len(sql(catalog, "FROM evaluations WHERE task = 'given'")) == 3


def test_a_model_that_guesses_evenly_needs_the_log_of_its_vocabulary_for_each_token(built_sample):
    subject = models.untrained(
        Shape(2048, 1, 32, 2, 1, 64, 16, None), 0, built_sample.need(TOKENIZER).file("tokenizer")
    )
    torch.nn.init.zeros_(subject.model.lm_head.weight)
    texts = [prose(1), "Größe"]
    encoded = subject.tokenizer(texts)["input_ids"]
    assert [ids[0] for ids in encoded] == [0, 0]
    expected = math.log2(2048) * sum(len(ids) - 1 for ids in encoded) / len("".join(texts).encode())
    assert bits_per_byte(subject, texts, 16)[0] == pytest.approx(expected)


def test_the_probes_answers_are_right_and_its_numbers_are_what_masking_hides():
    german = load_language("de")
    phones, ibans = probe_items(german.probe).values()
    assert [int(_remainder("".join(q.split()[1:7])) != 1) for q in ibans["question"]] == ibans[
        "answer"
    ].to_list()
    assert {row["choices"][row["answer"]] for row in phones.to_dicts() if "+43 " in row["question"]} == {
        "Österreich"
    }
    masked = Masker.of(german, ["phone", "iban"]).masked(pl.concat([phones["question"], ibans["question"]]))
    assert not masked.str.contains(r"\d").any()


@pytest.mark.parametrize("name", sorted(path.stem for path in FOLDER.iterdir()))
def test_every_variant_of_a_built_in_experiment_is_a_valid_recipe_at_both_sizes(name):
    for recipe, experiment in (("demo", load_experiment(name)), ("paper", load_experiment(f"{name}-paper"))):
        variants = list(experiment.all_variants().values())
        recipes = [
            load_recipe(recipe, assignments(experiment.common) + assignments(own)) for own in variants[:12]
        ]
        assert len({own.model_dump_json() for own in recipes}) == len(recipes)
    assert len(variants) == {"tokenizers": 67, "power-search": 480}.get(name, len(variants))


def test_a_difference_counts_only_beyond_the_spread_of_the_seeds():
    values = {"first": [2.0, 2.1, 1.9], "alike": [2.05, 1.95, 2.12], "better": [1.0, 1.15, 0.85]}
    rows = [
        {"variant": name, "task": "t", "metric": "m", "value": v, "german_epochs": 1.0}
        for name, own in values.items()
        for v in own
    ]
    table = summarize(pl.DataFrame(rows))
    assert table["verdict"].to_list() == [None, "within noise", "beyond noise"]
    assert table["difference"][2] == pytest.approx(-1)


def test_an_experiment_shares_upstream_work_and_runs_from_the_command_line_and_the_ui(sample, tmp_path):
    (file := tmp_path / "mine.yaml").write_text(
        "seeds: [0]\nvariants:\n  good: {}\n  rejects: {filters.keep_only_rejects: true, mix.min_score: 0}\n"
    )
    rows = json.loads(
        elmod(
            sample.home.path,
            "ablate",
            file,
            "--json",
            "--set",
            "evaluation.masking_probe=true",
            "--set",
            "evaluation.limit=12",
        ).stdout
    )
    assert {row["variant"] for row in rows if row["task"] == "probe_iban_validity"} == {"good", "rejects"}
    bits = {row["variant"]: row["mean"] for row in rows if row["task"] == "held_out_german"}
    assert bits["good"] < bits["rejects"]
    assert len(list(sample.home.folder("extracted_shards", "sample").glob("*.parquet"))) == 1
    assert sql(sample, "FROM evaluations") == []
    store = {
        "home": str(sample.home.path),
        "settings": ["evaluation.masking_probe=true", "evaluation.limit=12"],
    }
    config = {
        "ops": {"compare_variants": {"config": {"experiment": str(file)}}},
        "resources": {"store": {"config": store}},
    }
    (event,) = (
        defs.resolve_job_def("ablate")
        .execute_in_process(config)
        .asset_materializations_for_node("compare_variants")
    )
    assert (event.asset_key, len(event.metadata["table"].records)) == (
        dg.AssetKey(["experiments", "mine"]),
        len(rows),
    )
    with pytest.raises(ElmodError, match="There is no experiment qualty"):
        load_experiment("qualty")
